.kdsl 1
.target ascend cycle_budget=10000000 fast_math=false
.kernel "ascend" file="stored_kernels.py" line=37
.param x f32[40] at=0
.array local f32[40] at=160
.returns array1

    vdup.f32 v0 = 0.0                        //@stored_kernels.py:38
    update_mask.u8 p0 = 160                  //@stored_kernels.py:38
    vsts.f32 [local], v0, p0, dist=NORM_B32  //@stored_kernels.py:38
    update_mask.u32 p0 = 40                  //@stored_kernels.py:39
    vld.f32 v0 = [x], dist=NORM              //@stored_kernels.py:40
    vadd.f32 v1 = v0, v0                     //@stored_kernels.py:41
    vmul.f32 v0 = v1, v0                     //@stored_kernels.py:41
    vadds.f32 v0 = v0, 1.0                   //@stored_kernels.py:41
    mem_bar.u8 between=VST_VST               //@stored_kernels.py:41
    vsts.f32 [local], v0, p0, dist=NORM_B32  //@stored_kernels.py:41
    .result 0, f32, [local]                  //@stored_kernels.py:37
    .result 1, i32, 0                        //@stored_kernels.py:37
    .result 2, i32, 40                       //@stored_kernels.py:37
    .result 3, i32, 1                        //@stored_kernels.py:37
    halt                                     //@stored_kernels.py:37
