.kdsl 1
.target wormhole cycle_budget=10000000
.kernel "mixed" file="stored_kernels.py" line=12
.param alpha float
.param x f32[40] at=0
.param counts i32[40] at=160
.param at int default=-1
.param weights f32[3] at=320 name="WEIGHTS" role=global
.data weights 0x3f000000, 0xbfa00000, 0x40400000
.let float_2 = sub(float(1.0), alpha)        ;@stored_kernels.py:14
.let f32_3 = convert(float_2) to=f32         ;@stored_kernels.py:14
.let fits(at) by=convert to=i32              ;@stored_kernels.py:21
.let i32_4 = convert(at) to=i32              ;@stored_kernels.py:21
.fault fault_0 MachineError "the loop is still running after the 6 trips that kdsl.bounded promised; raise the bound" ;@stored_kernels.py:17
.fault fault_1 AssertionError "not the seventh" verbatim ;@stored_kernels.py:21
.fault fault_2 IndexError "index {0} is out of bounds for axis 0 of `x`, with shape ({1},)" ;@stored_kernels.py:22
.returns (i32, array1, none)

    sfploadi L0, 0, [f32_3.hi]               ;@stored_kernels.py:14
    sfploadi L0, 10, [f32_3.lo]              ;@stored_kernels.py:14
    .rows 40, 32, i, i_row1                  ;@stored_kernels.py:13
    .unpack [dst.row], x, i                  ;@stored_kernels.py:14
    sfpload L1, 3, 3, [dst.row]              ;@stored_kernels.py:14
    .unpack [dst.row+2], x, i_row1           ;@stored_kernels.py:14
    sfpload L2, 3, 3, [dst.row+2]            ;@stored_kernels.py:14
    .unpack [dst.row+64], weights, 2         ;@stored_kernels.py:14
    sfpload L3, 3, 3, [dst.row+64]           ;@stored_kernels.py:14
    .unpack [dst.row+66], weights, 2         ;@stored_kernels.py:14
    sfpload L4, 3, 3, [dst.row+66]           ;@stored_kernels.py:14
    sfpmad L1, L1, L0, L3, 0                 ;@stored_kernels.py:14
    sfpmad L2, L2, L0, L4, 0                 ;@stored_kernels.py:14
    sfpstore L1, 4, 3, [dst.row+128]         ;@stored_kernels.py:14
    .pack [dst.row+128], x, i                ;@stored_kernels.py:14
    .row 1                                   ;@stored_kernels.py:14
    sfpstore L2, 4, 3, [dst.row+130]         ;@stored_kernels.py:14
    .pack [dst.row+130], x, i_row1           ;@stored_kernels.py:14
    .end                                     ;@stored_kernels.py:13
    .rows 40, 32, i1, i1_row1                ;@stored_kernels.py:15
    .unpack [dst.row+192], counts, i1        ;@stored_kernels.py:16
    sfpload L0, 4, 3, [dst.row+192]          ;@stored_kernels.py:16
    .unpack [dst.row+194], counts, i1_row1   ;@stored_kernels.py:16
    sfpload L2, 4, 3, [dst.row+194]          ;@stored_kernels.py:16
    sfpmov L3, L9, 0                         ;@stored_kernels.py:17
    sfpmov L4, L9, 0                         ;@stored_kernels.py:17
    replay 0, 4, 1, 1                        ;@stored_kernels.py:17
    sfpsetcc L0, 0, 4                        ;@stored_kernels.py:17
    sfpiadd L1, L0, -2, 9                    ;@stored_kernels.py:17
    sfpshft L0, L0, -1, 1                    ;@stored_kernels.py:18
    sfpiadd L3, L3, 1, 5                     ;@stored_kernels.py:19
    .loop 4, trip                            ;@stored_kernels.py:17
    replay 0, 4, 0, 0                        ;@stored_kernels.py:17
    .end                                     ;@stored_kernels.py:17
    sfpsetcc L0, 0, 4                        ;@stored_kernels.py:17
    sfpiadd L1, L0, -2, 9                    ;@stored_kernels.py:17
    sfpiadd L3, L3, 1, 5                     ;@stored_kernels.py:19
    .aside                                   ;@stored_kernels.py:17
    sfpshft L0, L0, -1, 1                    ;@stored_kernels.py:18
    sfpsetcc L0, 0, 4                        ;@stored_kernels.py:17
    sfpiadd L0, L0, -2, 9                    ;@stored_kernels.py:17
    .check fault_0, bool, 0                  ;@stored_kernels.py:17
    .end                                     ;@stored_kernels.py:17
    sfpencc 0, 0, 0, 0                       ;@stored_kernels.py:17
    .row 1                                   ;@stored_kernels.py:17
    replay 0, 4, 1, 1                        ;@stored_kernels.py:17
    sfpsetcc L2, 0, 4                        ;@stored_kernels.py:17
    sfpiadd L0, L2, -2, 9                    ;@stored_kernels.py:17
    sfpshft L2, L0, -1, 1                    ;@stored_kernels.py:18
    sfpiadd L4, L4, 1, 5                     ;@stored_kernels.py:19
    .loop 4, trip_row1                       ;@stored_kernels.py:17
    replay 0, 4, 0, 0                        ;@stored_kernels.py:17
    .end                                     ;@stored_kernels.py:17
    sfpsetcc L2, 0, 4                        ;@stored_kernels.py:17
    sfpiadd L0, L2, -2, 9                    ;@stored_kernels.py:17
    sfpiadd L4, L4, 1, 5                     ;@stored_kernels.py:19
    .aside                                   ;@stored_kernels.py:17
    sfpshft L2, L0, -1, 1                    ;@stored_kernels.py:18
    sfpsetcc L2, 0, 4                        ;@stored_kernels.py:17
    sfpiadd L0, L2, -2, 9                    ;@stored_kernels.py:17
    .check fault_0, bool, 0                  ;@stored_kernels.py:17
    .end                                     ;@stored_kernels.py:17
    sfpencc 0, 0, 0, 0                       ;@stored_kernels.py:17
    .row 0                                   ;@stored_kernels.py:20
    sfpstore L3, 4, 3, [dst.row+256]         ;@stored_kernels.py:20
    .pack [dst.row+256], counts, i1          ;@stored_kernels.py:20
    .row 1                                   ;@stored_kernels.py:20
    sfpstore L4, 4, 3, [dst.row+258]         ;@stored_kernels.py:20
    .pack [dst.row+258], counts, i1_row1     ;@stored_kernels.py:20
    .end                                     ;@stored_kernels.py:15
    .calc t1, bool, ne, i32, i32_4, 7        ;@stored_kernels.py:21
    .check fault_1, bool, t1                 ;@stored_kernels.py:21
    .calc t2, bool, lt, i32, i32_4, 40       ;@stored_kernels.py:22
    .calc t3, bool, lt, i32, i32_4, 0        ;@stored_kernels.py:22
    .calc t4, i32, add, i32, i32_4, 40       ;@stored_kernels.py:22
    .calc t5, i32, select, bool, t3, i32, t4, i32_4 ;@stored_kernels.py:22
    .calc t6, bool, le, i32, 0, t5           ;@stored_kernels.py:22
    .calc t7, bool, and, bool, t2, t6        ;@stored_kernels.py:22
    .check fault_2, bool, t7, i32, i32_4, 40 ;@stored_kernels.py:22
    .unpack [dst.row+320], x, t5             ;@stored_kernels.py:22
    sfpload L0, 3, 3, [dst.row+320]          ;@stored_kernels.py:22
    .printf "x=%.2f\n", f32, L0              ;@stored_kernels.py:22
    .unpack [dst.row+384], counts, t5        ;@stored_kernels.py:23
    sfpload L0, 4, 3, [dst.row+384]          ;@stored_kernels.py:23
    .result 0, i32, L0                       ;@stored_kernels.py:12
    .result 1, f32, [x]                      ;@stored_kernels.py:12
    .result 2, i32, 1                        ;@stored_kernels.py:12
    .result 3, i32, 39                       ;@stored_kernels.py:12
    .result 4, i32, 1                        ;@stored_kernels.py:12
