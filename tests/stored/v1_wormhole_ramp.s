.kdsl 1
.target wormhole cycle_budget=10000000
.kernel "ramp" file="stored_kernels.py" line=27 elementwise
.param x f32[40] at=0
.param top float default=2.0
.param out f32[40] at=160 role=output
.let f32_1 = convert(top) to=f32             ;@stored_kernels.py:28

    sfpconfig L11, 0x0, 1                    ;@stored_kernels.py:27
    sfploadi L0, 0, 0x7f                     ;@stored_kernels.py:27
    sfploadi L0, 10, 0xffff                  ;@stored_kernels.py:27
    sfpconfig L12, 0x0, 0                    ;@stored_kernels.py:27
    sfploadi L0, 0, [f32_1.hi]               ;@stored_kernels.py:28
    sfploadi L0, 10, [f32_1.lo]              ;@stored_kernels.py:28
    .rows 40, 32, i                          ;@stored_kernels.py:27
    .unpack [dst.row], x, i                  ;@stored_kernels.py:27
    sfpload L1, 3, 3, [dst.row]              ;@stored_kernels.py:27
    sfpmad L2, L0, L11, L1, 0                ;@stored_kernels.py:28
    sfpadd L3, L10, L1, L0, 0                ;@stored_kernels.py:28
    sfpsetcc L2, 0, 0                        ;@stored_kernels.py:28
    sfpiadd L2, L12, 0, 0                    ;@stored_kernels.py:28
    sfpmul L3, L1, L1, L9, 0                 ;@stored_kernels.py:28
    sfpencc 0, 0, 0, 0                       ;@stored_kernels.py:28
    sfpstore L3, 4, 3, [dst.row+64]          ;@stored_kernels.py:27
    .pack [dst.row+64], out, i               ;@stored_kernels.py:27
    .end                                     ;@stored_kernels.py:27
