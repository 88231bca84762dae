.kdsl 1
.target tpc cycle_budget=10000000 index_space=none pad=0 printf_words=4096 memory_interval=4 unroll=none
.kernel "gaudi" file="stored_kernels.py" line=46
.param x f32[40] at=0
.array local f32[40] at=160
.returns array1

    .tensors [x]                             //@stored_kernels.py:46
    .result 0, f32, [local]                  //@stored_kernels.py:46
    .result 1, i32, 0                        //@stored_kernels.py:46
    .result 2, i32, 40                       //@stored_kernels.py:46
    .result 3, i32, 1                        //@stored_kernels.py:46
    ld_tnsr.f32 v0 = [x], 0, 0, 0, 0, 0      //@stored_kernels.py:48
    nop 3                                    //@stored_kernels.py:49
    add.f32 v1 = v0, v0 | st.f32 [local], 0.0, count=40 //@stored_kernels.py:49
    nop 3                                    //@stored_kernels.py:49
    mac.f32 v2 = v1, v0, 1.0                 //@stored_kernels.py:49
    nop 3                                    //@stored_kernels.py:49
    st_tnsr.f32 [local], 0, 0, 0, 0, 0, v2   //@stored_kernels.py:49
    halt                                     //@stored_kernels.py:46
