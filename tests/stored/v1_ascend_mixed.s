.kdsl 1
.target ascend cycle_budget=10000000 fast_math=false
.kernel "mixed" file="stored_kernels.py" line=12
.param alpha float
.param x f32[40] at=0
.param counts i32[40] at=160
.param at int default=-1
.param weights f32[3] at=320 name="WEIGHTS" role=global
.data weights 0x3f000000, 0xbfa00000, 0x40400000
.let float_2 = sub(float(1.0), alpha)        //@stored_kernels.py:14
.let f32_3 = convert(float_2) to=f32         //@stored_kernels.py:14
.let fits(at) by=convert to=i32              //@stored_kernels.py:21
.let i32_4 = convert(at) to=i32              //@stored_kernels.py:21
.fault fault_0 MachineError "a loop went on past its bound of 6 trips" //@stored_kernels.py:17
.fault fault_1 AssertionError "not the seventh" verbatim //@stored_kernels.py:21
.fault fault_2 IndexError "index {0} is out of bounds for axis 0 of `x`, with shape ({1},)" //@stored_kernels.py:22
.returns (i32, array1, none)

    vld.f32 v0 = [x], dist=NORM_B32          //@stored_kernels.py:14
    vdup.f32 v1 = 0.0                        //@stored_kernels.py:14
    update_mask.u8 p0 = 160                  //@stored_kernels.py:14
    vsel.f32 v0 = v0, v1, p0                 //@stored_kernels.py:14
    s.ld.f32 s0 = [weights+2]                //@stored_kernels.py:14
    vdup.f32 v1 = s0                         //@stored_kernels.py:14
    vaxpy.f32 v0 = v1, v0, f32_3             //@stored_kernels.py:14
    vsts.f32 [x], v0, p0, dist=NORM_B32      //@stored_kernels.py:14
    vld.i32 v0 = [counts], dist=NORM_B32     //@stored_kernels.py:16
    vdup.i32 v1 = 0                          //@stored_kernels.py:16
    vsel.i32 v0 = v0, v1, p0                 //@stored_kernels.py:16
    update_mask.u32 p1 = 40                  //@stored_kernels.py:17
    vdup.i32 v2 = 0                          //@stored_kernels.py:17
    vdup.i32 v3 = 1                          //@stored_kernels.py:17
    loop l0 = 6, end_2                       //@stored_kernels.py:17
loop_1:
    vcmps.i32 p2 = v0, 1, op=gt              //@stored_kernels.py:17
    pand.u8 p1 = p1, p2                      //@stored_kernels.py:17
    vshrs.i32 v0 = v0, 1                     //@stored_kernels.py:18
    vsel.i32 v4 = v3, v1, p1                 //@stored_kernels.py:17
    vadd.i32 v2 = v2, v4                     //@stored_kernels.py:17
    next l0, loop_1                          //@stored_kernels.py:17
end_2:
    vcmps.i32 p2 = v0, 1, op=gt, free=true   //@stored_kernels.py:17
    pand.u8 p1 = p1, p2, free=true           //@stored_kernels.py:17
    pnot.u8 p1 = p1, free=true               //@stored_kernels.py:17
    .lanes 64                                //@stored_kernels.py:17
    update_mask.u32 p2 = 64, free=true       //@stored_kernels.py:17
    p2? .check fault_0, bool, p1             //@stored_kernels.py:17
    mem_bar.u8 between=VLD_VST               //@stored_kernels.py:20
    vsts.i32 [counts], v2, p0, dist=NORM_B32 //@stored_kernels.py:20
    s.ne.i32 s0 = i32_4, 7, free=true        //@stored_kernels.py:21
    .check fault_1, bool, s0                 //@stored_kernels.py:21
    .index s0 = fault_2, i32, i32_4, 40, 40  //@stored_kernels.py:22
    mem_bar.u8 between=VST_LD                //@stored_kernels.py:22
    s.ld.f32 s1 = [x+s0], free=true          //@stored_kernels.py:22
    .printf "x=%.2f\n", f32, s1              //@stored_kernels.py:22
    s.ld.i32 s0 = [counts+s0]                //@stored_kernels.py:23
    .result 0, i32, s0                       //@stored_kernels.py:12
    .result 1, f32, [x]                      //@stored_kernels.py:12
    .result 2, i32, 1                        //@stored_kernels.py:12
    .result 3, i32, 39                       //@stored_kernels.py:12
    .result 4, i32, 1                        //@stored_kernels.py:12
    halt                                     //@stored_kernels.py:12
