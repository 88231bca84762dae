"""z3 proves each rewrite that a rule makes of many small ops. No `return` may go untried."""

from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np
import pytest
import z3
from formulas import LANEWISE, Formulas, example, resized, traced, unreached_rewrites

from kdsl.backend.passes.analysis.intervals import between
from kdsl.backend.passes.core import rules
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.fold import Simplifier
from kdsl.backend.passes.simplify import _RANGE_RULES
from kdsl.backend.target import Capabilities
from kdsl.ir import ops
from kdsl.ir.builder import Builder
from kdsl.ir.errors import NOWHERE, Fault
from kdsl.ir.nodes import FALSE, TRUE, Op, Value, const
from kdsl.ir.types import BOOL, I8, I16, I32, I64, INT, U8, U16, U32, U64, Buffer

NOT_ABOUT_INTEGERS = {
    rules.multiply_by_exact_reciprocal,
    rules.drop_neutral_addend,
    rules.overlap_by_identity,
    rules.distance_to_itself,
}
CONTEXT = Context(Capabilities("prover", frozenset({I64}), has=lambda op: True))
FAULT = Fault(IndexError, "")
build = Builder()


def edges(t):
    low, high = t.limits
    return sorted({n for n in (low, -1, 0, 1, 2, 7, 8, high) if low <= n <= high})


@cache
def variables(t):
    return Value(t, name="x"), Value(t, name="y")


def make(kind, *args, **attrs):
    """The op, or None if its operands do not suit it."""
    try:
        return Op(kind, args, attrs, kind.result_types(*(x.type for x in args), **attrs), NOWHERE)
    except TypeError:
        return None


@cache
def leaves(t):
    return [*variables(t), *(const(t, n) for n in edges(t))]


@cache
def compounds(t):
    """Values of this type that one op has made."""
    x, y = variables(t)
    pairs = [(x, y), (x, const(t, 1 if t.is_bool else 100))]
    made = [make(kind, *args) for kind in LANEWISE for args in [(x,), *pairs]]
    if t is BOOL:
        made += [make(kind, *variables(u)) for kind in ops.COMPARISONS for u in (I8, U8)]
    slow = (ops.floordiv, ops.mod, ops.clz, ops.ctz, ops.shl, ops.shr)
    return [op.result for op in made if op and op.result.type is t and op.kind not in slow]


def arithmetic(kind):
    for t in (BOOL, I8, U8, INT):
        (x, y), near = variables(t), leaves(t)[: 4 if t is INT else None]
        yield from (make(kind, value) for value in (x, *compounds(t)))
        yield from (make(kind, *pair) for pair in product(leaves(t), [x, y]))
        for simple, compound in product(near, compounds(t)):
            if t is not INT or compound.kind in (ops.add, ops.sub):
                yield from (make(kind, simple, compound), make(kind, compound, simple))
        numbers = edges(t) if t.bits > 8 else range(t.limits[0], t.limits[1] + 1)
        yield from (make(kind, x, const(t, n)) for n in numbers)
    vector = I8.vector(2)
    spread = [build.splat(x, 2) for x in variables(I8)]
    yield make(kind, spread[0])
    for other in spread[1], const(vector, 3), const(vector, [-128, 0]), Value(vector):
        yield make(kind, spread[0], other)


def choices(kind):
    flag = Value(BOOL, name="c")
    for t in (BOOL, I8, U8):
        x, y = variables(t)
        arms = [x, y, const(t, 0), const(t, 1), build(kind, flag, x, y), flag]
        tests = [build(how, *pair) for how in ops.COMPARISONS for pair in ((x, y), (y, x))]
        for condition in flag, build(ops.not_, flag), TRUE, FALSE:
            yield from (make(kind, condition, *pair) for pair in product(arms, repeat=2))
        yield from (make(kind, test, x, y) for test in tests)


def conversions(kind):
    types = (BOOL, I8, U8, I16, U16, INT, U64)
    how = [{}, {"saturate": True}] if kind is ops.convert else [{}]
    for source, middle, to in product(types, repeat=3):
        x = variables(source.vector(4) if kind is ops.reinterpret else source)[0]
        if kind is ops.reinterpret and {BOOL, INT, U64} & {source, middle, to}:
            continue
        for first, second in product(how, repeat=2):
            if not ((first and middle is BOOL) or (second and to is BOOL)):
                inner = make(kind, x, to=middle, **first)
                yield inner and make(kind, inner.result, to=to, **second)
    counters = build(ops.add, build.splat(variables(I16)[0], 2), const(I16.vector(2), [1, 300]))
    yield from (make(kind, counters, to=to) for to in types)
    yield from (make(kind, counters, to=to, **how[-1]) for to in types[1:])


def across_lanes(kind):
    for t in (BOOL, I8):
        x, same = Value(t.vector(2)), build.splat(variables(t)[0], 2)
        mixed = [build(by, *pair) for by in (ops.and_, ops.or_) for pair in ((same, x), (x, same))]
        for vector in x, same, const(x.type, [0, 1]), *mixed:
            yield make(kind, vector, variables(INT)[0]) if kind is ops.extract else None
            for by in (ops.and_, ops.or_, ops.xor, ops.min_, ops.max_, ops.add, ops.mul):
                yield make(kind, vector, by=by) if kind is ops.reduce else None


def shuffles(kind):
    (x, y), same = variables(I8.vector(2)), build.splat(variables(I8)[0], 2)
    inner = [build(kind, x, pattern=(1, 0)), build(kind, x, y, pattern=(3, 0))]
    inner.append(build(kind, Value(I8.vector(4)), pattern=(2, 1)))
    for pair in product([x, same, *inner], repeat=2):
        yield from (make(kind, *pair, pattern=pattern) for pattern in product(range(4), repeat=2))


def accesses(kind):
    buffer, mask = Value(Buffer(I8)), BOOL.vector(2)
    stored = [Value(I8.vector(2))] * (kind is ops.store)
    widened = product((I8, I32, U32, INT), (I16, I32, U32, I64, U64))
    for offset in (build.convert(Value(source.vector(2)), to) for source, to in widened):
        for masks in [], [const(mask, True)], [const(mask, False)], [const(mask, [0, 1])]:
            yield make(kind, buffer, offset, *stored, *masks)


def checks(kind):
    attrs = {"fault": FAULT} if kind is ops.check else {}
    return (make(kind, condition, **attrs) for condition in (TRUE, FALSE, Value(BOOL)))


def indices(kind):
    return (make(kind, *pair, fault=FAULT) for pair in product(leaves(I8), repeat=2))


SPECIAL_OPERANDS = {
    ops.select: choices,
    ops.shuffle: shuffles,
    ops.index: indices,
    **dict.fromkeys([ops.convert, ops.bitcast, ops.reinterpret], conversions),
    **dict.fromkeys([ops.extract, ops.reduce], across_lanes),
    **dict.fromkeys([ops.load, ops.store], accesses),
    **dict.fromkeys([ops.check, ops.bail], checks),
}


@cache
def cases(kind):
    return list(filter(None, SPECIAL_OPERANDS.get(kind, arithmetic)(kind)))


def replacement(rule, op, *more):
    """The code and the results that a rule gives, and the line that gave them; or None."""
    b = Simplifier(CONTEXT)
    if rule(b, op, *more) is None:
        return None
    b = Simplifier(CONTEXT)
    result, line = traced(rule, b, op, *more)
    return b.current.ops, [result] if isinstance(result, Value) else list(result), line


def assert_impossible(failures):
    """`failures` pairs a description with a formula."""
    open_ = [(what, x) for what, formula in failures if not z3.is_false(x := z3.simplify(formula))]
    if model := example(z3.Or([formula for _, formula in open_])):
        what = next(what for what, x in open_ if z3.is_true(model.eval(x, model_completion=True)))
        raise AssertionError(f"wrong rewrite of {what} where {model}")


def prove_rule(rule, kinds):
    formulas, lines, failures = Formulas(), set(), []
    for op in (op for kind in kinds for op in cases(kind)):
        if found := replacement(rule, op):
            code, results, line = found
            lines.add(line)
            failures.append((op, formulas.differ(op, code, results)))
    assert_impossible(failures)
    assert not unreached_rewrites(rule, lines), "no case in this file reaches a rewrite"


KINDS_OF_RULE = defaultdict(list)
for kind, listed in rules.RULES.items():
    for rule in set(listed) - NOT_ABOUT_INTEGERS if kind else ():
        KINDS_OF_RULE[rule].append(kind)


@pytest.mark.parametrize("name", sorted(rule.__name__ for rule in KINDS_OF_RULE))
def test_a_rule_changes_no_bits(name):
    for rule, kinds in KINDS_OF_RULE.items():
        if rule.__name__ == name:
            prove_rule(rule, kinds)


def some_ranges(t):
    spans = [(-128, 127), (-128, -1), (-8, -1), (-9, 0), (-1, 7), (0, 0), (0, 7), (0, 8), (1, 7)]
    spans += [(7, 7), (8, 8), (8, 126), (0, 127), (0, 255), (128, 255)]
    return [x for x in (between(*span) for span in spans) if x.fits(t)] + [between(0, 6, 6)]


@cache
def lies_in(known, t, x):
    wide = resized(t, x, t.bits + 2)
    return z3.And(known.low <= wide, wide <= known.high, wide & ~known.bits == 0)


def clamped_sums(t):
    """Conversions back to `t` of a wider sum, clamped at either end, both or neither."""
    for wide, by, own in product((I16, U16), (ops.add, ops.sub, ops.mul), (I8, U8)):
        total = build(by, *(build.convert(x, wide) for x in variables(own)))
        low, high = (const(wide, max(n, wide.limits[0])) for n in t.limits)
        floored, capped = build(ops.max_, total, low), build(ops.min_, total, high)
        for value in total, floored, capped, build(ops.min_, floored, high):
            yield make(ops.convert, value, to=t)


def ranged_cases(kind, t):
    if kind is ops.convert:
        return clamped_sums(t)
    options = {ops.index: [{"fault": FAULT}], ops.count_steps: [{}, {"inclusive": True}]}
    operands = [(*variables(t), Value(t))[:n] for n in (1, 2, 3) if kind is not ops.index or n < 3]
    return (make(kind, *args, **attrs) for args in operands for attrs in options.get(kind, [{}]))


def prove_range_rule(rule, kinds):
    formulas, lines, premises = Formulas(), set(), defaultdict(list)
    for kind, t in product(kinds, (I8, U8)):
        for op in filter(None, ranged_cases(kind, t)):
            for ranges in product(*(some_ranges(x.type) for x in op.args)):
                b = Simplifier(CONTEXT)
                if (result := rule(b, op, op.args, *ranges)) is not None:
                    shape = [(x.kind, *x.attrs) for x in b.current.ops], result.kind or result
                    premises[op, repr(shape)].append(ranges)
    failures = []
    for (op, _), alternatives in premises.items():  # ranges that led to the same code
        code, results, line = replacement(rule, op, op.args, *alternatives[0])
        lines.add(line)
        held = [
            z3.And([lies_in(known, x.type, formulas[x][0]) for known, x in zip(ranges, op.args)])
            for ranges in alternatives
        ]
        failures.append((op, z3.And(z3.Or(held), formulas.differ(op, code, results))))
    assert_impossible(failures)
    assert not unreached_rewrites(rule, lines), "no case in this file reaches a rewrite"


@pytest.mark.parametrize("rule", dict.fromkeys(_RANGE_RULES.values()), ids=lambda x: x.__name__)
def test_a_rule_that_knows_ranges_changes_no_bits(rule):
    prove_range_rule(rule, [kind for kind in _RANGE_RULES if _RANGE_RULES[kind] is rule])


@pytest.mark.parametrize("inclusive", [False, True])
def test_steps_are_counted_rightly_without_64_bit_integers(inclusive):
    narrow = Context(Capabilities("prover", frozenset({I32}), has=lambda op: True))
    op = make(ops.count_steps, *variables(I8), Value(I8), inclusive=inclusive)
    formulas, failures = Formulas(), []
    low, high, step = (resized(I8, formulas[x][0], 10) for x in op.args)
    end = high + int(inclusive)
    given = z3.And(step > 0, end <= 127, end - low <= 127)  # beyond that, a `fits` check fails
    premises = defaultdict(list)
    for ends in product(some_ranges(I8), repeat=2):
        b = Simplifier(narrow)
        result = _RANGE_RULES[op.kind](b, op, op.args, *ends, between(*I8.limits))
        held = z3.And([lies_in(known, I8, formulas[x][0]) for known, x in zip(ends, op.args)])
        premises[tuple(x.kind for x in b.current.ops)].append((held, b.current.ops, result))
    assert len(premises) == 2  # with the ends in a known order, and without
    for alternatives in premises.values():
        held, (code, *_), (result, *_) = zip(*alternatives)
        failures.append((op, z3.And(given, z3.Or(held), formulas.differ(op, code, [result]))))
    assert_impossible(failures)


def test_a_wrong_rule_is_refuted():
    def sum_is_greater(b, op):
        x, y = op.args
        if y.kind is ops.add and y.args[0] is x and y.args[1] is const(x.type, 100):
            return TRUE
        return None

    def shift_is_within_width(b, op, args, x, n):
        return b(ops.shl, *args, in_range=True) if n.low >= 0 and n.high <= 8 else None

    with pytest.raises(AssertionError, match="wrong rewrite"):
        prove_rule(sum_is_greater, [ops.lt])
    with pytest.raises(AssertionError, match="wrong rewrite"):
        prove_range_rule(shift_is_within_width, [ops.shl])


def test_a_rewrite_that_no_case_reaches_is_reported():
    def also_for_a_rare_op(b, op):
        if op.args[0].kind is ops.mulhi:
            return op.args[0]
        return rules.cancel_involution(b, op)

    with pytest.raises(AssertionError, match="no case"):
        prove_rule(also_for_a_rare_op, [ops.neg])


@pytest.mark.parametrize("kind", LANEWISE, ids=str)
def test_a_formula_means_what_its_op_does(kind):
    numbers = {t: [const(t, n) for n in (-128, -7, -1, 0, 3, 127)] for t in (I8, U8)}
    options = [{"to": BOOL}, {"to": U8}, {"to": I16}, {"to": I8, "saturate": True}]
    tried = 0
    for t, attrs in product(numbers, options if kind in (ops.convert, ops.bitcast) else [{}]):
        operands = list(product(numbers[t]))
        if not attrs:
            operands += product(numbers[t], repeat=2)
            operands += [(x, y, numbers[t][n]) for x, y in operands[6:] for n in (1, 4)]
            operands += [(flag, *numbers[t][:2]) for flag in (TRUE, FALSE)]
        for op in filter(None, (make(kind, *args, **attrs) for args in operands)):
            with np.errstate(all="ignore"):
                want = kind.evaluate(op.result.type, *(x.value for x in op.args), **attrs)
            got = z3.simplify(Formulas()[op.result][0])
            assert got.as_long() == int(want) % (1 << got.size()), op
            tried += 1
    assert tried
