.kdsl 1
.target pe cycle_budget=10000000 banks=4 placement=packed vectors=true
.kernel "mixed" file="stored_kernels.py" line=12
.param alpha float
.param x f32[40] at=0
.param counts i32[40] at=80
.param at int default=-1
.param weights f32[3] at=160 name="WEIGHTS" role=global
.data weights 0x3f000000, 0xbfa00000, 0x40400000
.let float_2 = sub(float(1.0), alpha)        //@stored_kernels.py:14
.let f32_3 = convert(float_2) to=f32         //@stored_kernels.py:14
.let fits(at) by=convert to=i32              //@stored_kernels.py:21
.let i32_4 = convert(at) to=i32              //@stored_kernels.py:21
.fault fault_0 AssertionError "not the seventh" verbatim //@stored_kernels.py:21
.fault fault_1 IndexError "index {0} is out of bounds for axis 0 of `x`, with shape ({1},)" //@stored_kernels.py:22
.returns (i32, array1, none)

vector x_src1_0 register(T10) = {.base=(x+0), .length=40, .stride=1};
vector x_dst_1 register(T20) = {.base=(x+0), .length=40, .stride=1};
vector counter_src0_2 register(T00) = {.base=(0), .length=40, .stride=0, .step=1, .rchoasjt=1};
vector counts_src1_3 register(T11) = {.base=(counts+0), .length=40, .stride=1, .step=1};
vector counts_dst_4 register(T21) = {.base=(counts+0), .length=40, .stride=1, .step=1};

    ld32 D0 = [weights+4];                   //@stored_kernels.py:14
    fmov32 D2 = f32_3;                       //@stored_kernels.py:14
    fmacs [T20] = D0, [T10], D2;             //@stored_kernels.py:14
    setjt JTR0 = done_2;                     //@stored_kernels.py:15
loop_1:
    imov16 Ra = [T00];                       //@stored_kernels.py:15
    imov32 D0 = [T11];                       //@stored_kernels.py:16
    imov32 D2 = 0;                           //@stored_kernels.py:17
    .enter 0;                                //@stored_kernels.py:17
while_3:
    lt32 P0 = 1, D0;                         //@stored_kernels.py:17
    !P0? jnc done_4;                         //@stored_kernels.py:17
    .trip 0, 6;                              //@stored_kernels.py:17
    sar32 D0 = D0, 1;                        //@stored_kernels.py:18
    add32 D2 = D2, 1;                        //@stored_kernels.py:19
    jmp while_3;                             //@stored_kernels.py:17
done_4:
    imov32 [T21] = D2;                       //@stored_kernels.py:20
    jmp loop_1;                              //@stored_kernels.py:15
done_2:
    ne32 P0 = i32_4, 7;                      //@stored_kernels.py:21
    select16 R0 = 1, 0, P0;                  //@stored_kernels.py:21
    .check fault_0, bool, R0;                //@stored_kernels.py:21
    .index D0 = fault_1, i32, i32_4, 40, i16, 40; //@stored_kernels.py:22
    imul16 R0 = R0, 2;                       //@stored_kernels.py:22
    ld32 D2 = [x+R0];                        //@stored_kernels.py:22
    .printf "x=%.2f\n", f32, D2;             //@stored_kernels.py:22
    ld32 D0 = [counts+R0];                   //@stored_kernels.py:23
    .result 0, i32, D0;                      //@stored_kernels.py:12
    .result 1, f32, [x];                     //@stored_kernels.py:12
    .result 2, i16, 1;                       //@stored_kernels.py:12
    .result 3, i16, 39;                      //@stored_kernels.py:12
    .result 4, i16, 1;                       //@stored_kernels.py:12
