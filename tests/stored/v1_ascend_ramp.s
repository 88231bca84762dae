.kdsl 1
.target ascend cycle_budget=10000000 fast_math=false
.kernel "ramp" file="stored_kernels.py" line=27 elementwise
.param x f32[40] at=0
.param top float default=2.0
.param out f32[40] at=160 role=output
.let f32_1 = convert(top) to=f32             //@stored_kernels.py:28

    vld.f32 v0 = [x], dist=NORM_B32          //@stored_kernels.py:27
    vdup.f32 v1 = 0.0                        //@stored_kernels.py:27
    update_mask.u8 p0 = 160                  //@stored_kernels.py:27
    vsel.f32 v0 = v0, v1, p0                 //@stored_kernels.py:27
    vcmps.f32 p1 = v0, f32_1, op=lt          //@stored_kernels.py:28
    vmul.f32 v1 = v0, v0                     //@stored_kernels.py:28
    vadds.f32 v0 = v0, f32_1                 //@stored_kernels.py:28
    vsel.f32 v0 = v1, v0, p1                 //@stored_kernels.py:28
    vsts.f32 [out], v0, p0, dist=NORM_B32    //@stored_kernels.py:27
    halt                                     //@stored_kernels.py:27
