.kdsl 1
.target pe cycle_budget=10000000 banks=4 placement=packed vectors=true
.kernel "ramp" file="stored_kernels.py" line=27 elementwise
.param x f32[40] at=0
.param top float default=2.0
.param out f32[40] at=80 role=output
.let f32_1 = convert(top) to=f32             //@stored_kernels.py:28

vector counter_src0_0 register(T00) = {.base=(0), .length=40, .stride=0, .step=1, .rchoasjt=1};
vector x_src1_1 register(T10) = {.base=(x+0), .length=40, .stride=1, .step=1};
vector out_dst_2 register(T20) = {.base=(out+0), .length=40, .stride=1, .step=1};

    setjt JTR0 = done_2;                     //@stored_kernels.py:27
loop_1:
    imov16 Ra = [T00];                       //@stored_kernels.py:27
    fmov32 D0 = [T10];                       //@stored_kernels.py:27
    flts P0 = D0, f32_1;                     //@stored_kernels.py:28
    fmuls D2 = D0, D0;                       //@stored_kernels.py:28
    fadds D0 = D0, f32_1;                    //@stored_kernels.py:28
    select32 [T20] = D2, D0, P0;             //@stored_kernels.py:28
    jmp loop_1;                              //@stored_kernels.py:27
done_2:
