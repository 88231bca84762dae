.kdsl 1
.target wormhole cycle_budget=10000000
.kernel "wormhole" file="stored_kernels.py" line=32 elementwise
.param x f32[40] at=0
.param out f32[40] at=160 role=output

    .rows 40, 32, i, i_row1                  ;@stored_kernels.py:32
    .unpack [dst.row], x, i                  ;@stored_kernels.py:32
    sfpload L0, 3, 3, [dst.row]              ;@stored_kernels.py:32
    .unpack [dst.row+2], x, i_row1           ;@stored_kernels.py:32
    sfpload L1, 3, 3, [dst.row+2]            ;@stored_kernels.py:32
    sfpdivp2 L2, L0, 1, 1                    ;@stored_kernels.py:33
    sfpdivp2 L3, L1, 1, 1                    ;@stored_kernels.py:33
    sfpmad L0, L2, L0, L10, 0                ;@stored_kernels.py:33
    sfpmad L1, L3, L1, L10, 0                ;@stored_kernels.py:33
    sfpstore L0, 4, 3, [dst.row+64]          ;@stored_kernels.py:32
    .pack [dst.row+64], out, i               ;@stored_kernels.py:32
    .row 1                                   ;@stored_kernels.py:32
    sfpstore L1, 4, 3, [dst.row+66]          ;@stored_kernels.py:32
    .pack [dst.row+66], out, i_row1          ;@stored_kernels.py:32
    .end                                     ;@stored_kernels.py:32
