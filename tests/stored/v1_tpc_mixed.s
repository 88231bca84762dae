.kdsl 1
.target tpc cycle_budget=10000000 index_space=none pad=0 printf_words=4096 memory_interval=4 unroll=none
.kernel "mixed" file="stored_kernels.py" line=12
.param alpha float
.param x f32[40] at=0
.param counts i32[40] at=160
.param at int default=-1
.param weights f32[3] at=320 name="WEIGHTS" role=global
.data weights 0x3f000000, 0xbfa00000, 0x40400000
.array printf u32[4096] at=332
.array table u8[256] at=16716
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1, 0x1
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.data table 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0
.let float_2 = sub(float(1.0), alpha)        //@stored_kernels.py:14
.let f32_3 = convert(float_2) to=f32         //@stored_kernels.py:14
.let fits(at) by=convert to=i32              //@stored_kernels.py:21
.let i32_4 = convert(at) to=i32              //@stored_kernels.py:21
.fault fault_0 MachineError "a loop went on past its bound of 6 trips" //@stored_kernels.py:17
.fault fault_1 AssertionError "not the seventh" verbatim //@stored_kernels.py:21
.fault fault_2 IndexError "index {0} is out of bounds for axis 0 of `x`, with shape ({1},)" //@stored_kernels.py:22
.returns (i32, array1, none)

    .hidden "printf", [printf]               //@stored_kernels.py:12
    .arguments f32_3, i32_4                  //@stored_kernels.py:12
    .tensors [x], [counts], [weights], [printf] //@stored_kernels.py:12
    .lanes 64                                //@stored_kernels.py:17
    mov.bool vp1 = 1, free=true              //@stored_kernels.py:17
    s.cmp_neq.i32 sp1 = s1, 7, free=true     //@stored_kernels.py:21
    mov.i32 v1 = 0 | mov.i32 v2 = 0 | ld.u8 v0 = [table] | s.mov.i32 s2 = 0 //@stored_kernels.py:16
    mov.i32 v4 = 0 | mov.i32 v5 = 0 | ld.i32 v3 = [counts] //@stored_kernels.py:17
    mov.i32 v7 = 0 | mov.i32 v8 = 0 | ld.u8 v6 = [table] //@stored_kernels.py:17
    mov.i32 v9 = 0 | mov.f32 v10 = 0.0 | mov.i32 v11 = 0 //@stored_kernels.py:17
    cmp_neq.u8 vp2 = v0, 0 | s.ld.f32 s3 = [weights+2] //@stored_kernels.py:14
    ld.f32 v12 = [x]                         //@stored_kernels.py:14
    cmp_neq.u8 vp3 = v6, 0                   //@stored_kernels.py:17
    nop 1                                    //@stored_kernels.py:16
    vp2? mov.i32 v1 = v3                     //@stored_kernels.py:16
    vp2? mov.f32 v10 = v12 | s.st.u32 [printf+s2], 0xcdcdcdcd //@stored_kernels.py:14
    nop 2                                    //@stored_kernels.py:17
    cmp_less.i32 vp4 = 1, v1                 //@stored_kernels.py:17
    ash.i32 v13 = v1, -1 | s.st.u32 [printf+s2+2], 0x2e253d78 //@stored_kernels.py:18
    mac.f32 v14 = v10, s0, s3                //@stored_kernels.py:14
    nop 1                                    //@stored_kernels.py:17
    and.bool vp5 = vp3, vp4                  //@stored_kernels.py:17
    cmp_less.i32 vp6 = 1, v13 | s.st.u32 [printf+s2+3], 0xa6632 //@stored_kernels.py:17
    ash.i32 v15 = v13, -1                    //@stored_kernels.py:18
    nop 1                                    //@stored_kernels.py:17
    vp5? mov.i32 v2 = 1                      //@stored_kernels.py:17
    and.bool vp7 = vp5, vp6 | st.f32 [x], v14, count=40 //@stored_kernels.py:17
    cmp_less.i32 vp8 = 1, v15                //@stored_kernels.py:17
    ash.i32 v16 = v15, -1                    //@stored_kernels.py:18
    add.i32 v17 = v4, v2                     //@stored_kernels.py:17
    vp7? mov.i32 v5 = 1 | s.st.u32 [printf+s2+4], 0xffffffff //@stored_kernels.py:17
    and.bool vp9 = vp7, vp8                  //@stored_kernels.py:17
    cmp_less.i32 vp10 = 1, v16               //@stored_kernels.py:17
    ash.i32 v18 = v16, -1                    //@stored_kernels.py:18
    add.i32 v19 = v17, v5                    //@stored_kernels.py:17
    vp9? mov.i32 v7 = 1                      //@stored_kernels.py:17
    and.bool vp11 = vp9, vp10                //@stored_kernels.py:17
    cmp_less.i32 vp12 = 1, v18               //@stored_kernels.py:17
    ash.i32 v20 = v18, -1                    //@stored_kernels.py:18
    add.i32 v21 = v19, v7                    //@stored_kernels.py:17
    vp11? mov.i32 v8 = 1                     //@stored_kernels.py:17
    and.bool vp13 = vp11, vp12               //@stored_kernels.py:17
    ash.i32 v22 = v20, -1, free=true         //@stored_kernels.py:18
    cmp_less.i32 vp14 = 1, v22, free=true    //@stored_kernels.py:17
    cmp_less.i32 vp15 = 1, v20               //@stored_kernels.py:17
    nop 1                                    //@stored_kernels.py:17
    add.i32 v23 = v21, v8                    //@stored_kernels.py:17
    vp13? mov.i32 v9 = 1                     //@stored_kernels.py:17
    and.bool vp2 = vp13, vp15                //@stored_kernels.py:17
    nop 2                                    //@stored_kernels.py:17
    add.i32 v24 = v23, v9                    //@stored_kernels.py:17
    and.bool vp3 = vp2, vp14, free=true      //@stored_kernels.py:17
    not.bool vp3 = vp3, free=true            //@stored_kernels.py:17
    vp1? .check fault_0, bool, vp3           //@stored_kernels.py:17
    .check fault_1, bool, sp1                //@stored_kernels.py:21
    .index s4 = fault_2, i32, s1, 40, 40     //@stored_kernels.py:22
    .record f32                              //@stored_kernels.py:22
    vp2? mov.i32 v11 = 1 | s.ld.f32 s5 = [x+s4] //@stored_kernels.py:17
    nop 3                                    //@stored_kernels.py:17
    add.i32 v25 = v24, v11 | s.st.u32 [printf+s2+1], s5 | s.add.i32 s2 = s2, 4 //@stored_kernels.py:17
    nop 3                                    //@stored_kernels.py:20
    st.i32 [counts], v25, count=40           //@stored_kernels.py:20
    nop 3                                    //@stored_kernels.py:23
    s.ld.i32 s6 = [counts+s4]                //@stored_kernels.py:23
    nop 3                                    //@stored_kernels.py:12
    .result 0, i32, s6                       //@stored_kernels.py:12
    .result 1, f32, [x]                      //@stored_kernels.py:12
    .result 2, i32, 1                        //@stored_kernels.py:12
    .result 3, i32, 39                       //@stored_kernels.py:12
    .result 4, i32, 1                        //@stored_kernels.py:12
    halt                                     //@stored_kernels.py:12
