import itertools
import math
import operator
import warnings

import ml_dtypes
import numpy as np
import pytest
from oracle import assert_same, fused, line_of
from plain import agree, assert_alike

import kdsl

INTEGERS = [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64]
TYPES = [bool, int, float, np.bool_, *INTEGERS, np.float16, np.float32, np.float64]
NAMES = "add sub mul truediv floordiv mod lshift rshift and_ or_ xor eq ne lt le gt ge"
BINARY = [getattr(operator, name) for name in NAMES.split()]
BINARY += [np.minimum, np.fmax, np.fmod, np.add, np.copysign, np.logical_xor, np.less]
UNARY = [operator.neg, operator.pos, operator.invert, operator.not_, abs, int, float, bool, round]
UNARY += [math.floor, math.ceil, math.isnan, np.sqrt, np.rint, np.trunc, np.sign, np.square]
UNARY += [np.abs, np.signbit, np.isfinite, np.bitwise_count, np.float32, np.logical_not]


def on_reference(function, **options):
    return kdsl.kernel(function, target="reference", **options)


def results(functions, *numbers):
    """What Python gives, for each function that takes these numbers."""
    found = {}
    for function in functions:
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                found[function] = function(*numbers)
        except TypeError:
            pass
    return found


def check_all(functions, *numbers):
    want = results(functions, *numbers)
    if len(numbers) == 1:
        got = on_reference(lambda fs, x: tuple(f(x) for f in fs))(tuple(want), *numbers)
    else:
        got = on_reference(lambda fs, x, y: tuple(f(x, y) for f in fs))(tuple(want), *numbers)
    assert dict(zip(want, map(repr, got))) == {f: repr(value) for f, value in want.items()}


@pytest.mark.parametrize("left", TYPES)
def test_binary_operations_on_every_pair_of_types(left):
    for right in TYPES:
        check_all(BINARY, left(7), right(3))


@pytest.mark.parametrize("t", TYPES)
def test_unary_operations_on_every_type(t):
    check_all(UNARY, t(6.5))
    if t in (int, float, np.int8, np.float32):
        check_all(UNARY, t(-2.5))


def test_narrow_floats_promote_as_ml_dtypes_has_it():
    for narrow in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn):
        for other in (int, float, np.int8, np.int16, np.float16, np.float32, ml_dtypes.bfloat16):
            agree(lambda a, b: (a + b, b * a, a < b), narrow(1.5), other(2))


def test_integers_compare_and_choose_by_their_true_values():
    def extremes(t):
        return [t(np.iinfo(t).min), t(np.iinfo(t).max)]

    numbers = [-1, 300, 2**40, *itertools.chain(*map(extremes, INTEGERS))]
    compare = on_reference(
        lambda a, b: (a < b, a <= b, a == b, a != b, a > 300, -1 >= a, a < 2**70)
    )
    for a, b in itertools.product(numbers, numbers):
        assert_alike(compare(a, b), compare.py_func(a, b))
    assert_alike(on_reference(lambda x, n: min(x, n))(np.int8(100), 300), np.int8(100))
    assert_alike(on_reference(lambda x, n: max(x, n))(np.uint64(2**63), -1), np.uint64(2**63))


def test_powers():
    for x in (3, 2.5, np.int8(7), np.float32(1.7), np.float64(-0.0), np.float32(-np.inf)):
        agree(lambda x: (x**2, x**1, pow(x, 0)), x)
    agree(lambda x, n: (x**n, 2**n, n**-1), np.int32(7), 13)
    agree(lambda x, n: x**n, np.int32(7), -1)
    for x in (2.0, -0.0, -np.inf):
        agree(lambda x: x**0.5, np.float32(x))


def test_weak_integers_wrap_into_their_partner():
    assert_alike(on_reference(lambda x, n: x + n)(np.uint8(1), 300), np.uint8(45))


def test_sixty_four_bit_literals_wait_for_their_partner():
    def hashes(data):
        fnv, crc, mixed = 0xCBF29CE484222325, np.uint64(1), 0
        for x in data:
            fnv = (fnv ^ x) * 0x100000001B3
            crc = (crc >> 1) ^ (0xC96C5795D7870F42 if crc & 1 else 0)
            mixed = mixed * 0x9E3779B97F4A7C15 + x
        return fnv, crc, mixed

    agree(hashes, np.arange(9, dtype=np.uint64))


def test_a_variable_takes_its_promotion_before_the_loop():
    @on_reference
    def total(a):
        acc = 0
        for x in a:
            acc += x
        return acc

    assert_alike(total(np.zeros(0, np.float32)), np.float32(0))


def test_a_narrow_accumulator_is_warned_of():
    @on_reference
    def total(a):
        s, best, wraps = 0, 0, np.uint8(0)
        for x in a:
            s += x
            best, wraps = max(best, x), wraps + x
        return s

    with pytest.warns(RuntimeWarning, match=r"`s`.*uint8.*256.*np\.int64") as caught:
        assert total(np.full(3, 100, np.uint8)) == 44
    assert [warning.lineno for warning in caught] == [line_of(total, "s += x")]


def test_what_fuses(rng):
    def forms(a, b, c):
        product, d = a * b, c
        d -= a * b
        return (a * b + c, c + a * b, a * b - c, d), (product + c, a * b + c * c, -(a * b) + c)

    for a, b, c in rng.uniform(1, 2, (20, 3)).astype(np.float32):
        once, twice = on_reference(forms)(a, b, c)
        assert_same(once, [fused(a, b, c), fused(a, b, c), fused(a, b, -c), fused(-a, b, c)])
        assert_same(twice, forms(a, b, c)[1])
        agree(lambda a, b, c: a * b + c, a, b, np.float64(c))
        assert_same(
            on_reference(lambda a, b, c: a * b + c)(a, b, np.float64(c)),
            a * b + float(c) * np.float64(1),
        )


def test_math_works_in_its_arguments_float_type():
    root = on_reference(lambda x: math.sqrt(x))
    assert_alike(root(np.float32(2)), np.sqrt(np.float32(2)))
    assert_alike(root(np.int8(2)), math.sqrt(2))
    assert math.isnan(root(-1.0))
    agree(lambda x: (math.frexp(x), math.ldexp(x, 3), math.modf(x), math.degrees(x)), -12.75)


def test_functions_that_are_short_programs():
    for a, b in itertools.product([0, 12, -18, 2**62 - 1], [0, 1, -30]):
        check_all([math.gcd, np.gcd, lambda a, b: (math.isqrt(abs(a)), a.bit_length())], a, b)
    check_all([math.lcm, np.lcm, lambda a, b: (math.factorial(a), b.bit_count())], 12, -18)
    for a, b in itertools.product([0.0, -1.0, 1e-9, 1 + 1e-12, math.inf, math.nan], repeat=2):
        check_all([math.nextafter, math.isclose, np.isclose], a, b)
        check_all([np.nextafter, lambda a, b: (np.nan_to_num(a), a.item())], *np.float32([a, b]))
    assert on_reference(lambda a, b: np.logaddexp(a, b))(1.0, 3.0) == pytest.approx(3.126928011)


def test_nothing_traps_even_at_compile_time():
    assert_alike(on_reference(lambda: (1 / 0, 1 // 0, np.int8(1e9)))(), (math.inf, 0, np.int8(127)))


def test_built_ins_mean_the_same_outside_a_kernel():
    def bits(x, y):
        counts = kdsl.ctz(x), kdsl.clz(x), kdsl.popcount(x), kdsl.ctz(40)
        return counts, kdsl.bitcast(y, np.uint32), kdsl.fma(y, 3, y)

    agree(bits, np.int16(40), np.float32(0.1))
    agree(bits, np.arange(5, dtype=np.uint8), np.ones(2, np.float32))
    assert bits(np.int16(40), np.float32(1)) == ((3, 10, 2, 3), 0x3F800000, 4)


def test_printf(capsys):
    def show(x):
        kdsl.printf("%5.1f%%\n", x)

    show(2.5)
    on_reference(show)(np.float32(2.5))
    assert capsys.readouterr().out == "  2.5%\n" * 2
