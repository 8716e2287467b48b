"""Promotion and operators, against the language's rules written out in plain Python."""

import itertools
import math
import operator

import numpy as np
import pytest

import simtjit
from tests.support import (
    FLOATS,
    INTEGERS,
    RELATIONS,
    SCALARS,
    all_pairs,
    apply,
    assert_same,
    bfloat16,
    edge_values,
    kernel_of,
    random_bits,
)

pytestmark = pytest.mark.usefixtures("engine")

RING = {"+": operator.add, "-": operator.sub, "*": operator.mul}
INTEGER_OPERATORS = {
    **RING,
    **{"//": operator.floordiv, "%": operator.mod, "&": operator.and_, "|": operator.or_, "^": operator.xor},
}


def wrapped(number, dtype):
    info = np.iinfo(dtype)
    return (int(number) - info.min) % (1 << info.bits) + info.min


def promoted(left, right):
    left, right = (np.int64 if each is np.bool_ else each for each in (left, right))
    if (left in FLOATS) != (right in FLOATS):
        return np.float32
    return right if np.dtype(right).itemsize > np.dtype(left).itemsize else left


def each_of(expressions, a, b, dtype, uniform=False):
    """Evaluate expressions of `a` and `b` on vectors, or on one pair at a time in scalar code."""
    stores = [f"out[{row}, j] = {expression}" for row, expression in enumerate(expressions)]
    loop = "for j in range(len(xs)):" if uniform else "for j in (i,):"
    k = kernel_of("xs, ys, out", "\n    ".join([loop, "a, b = xs[j], ys[j]", *stores]))
    out = np.zeros((len(stores), len(a)), dtype)
    k[1 if uniform else len(a)](a, b, out)
    return out


def test_the_promotion_table():
    pairs = list(itertools.product(SCALARS, SCALARS))
    body = """
        for row, (left, right, common) in enumerate(PAIRS):
            a, b = left(1), right(1)
            out[row] = (a + b).dtype == common and (a / b).dtype == (common if common in FLOATS else np.float32)
        """
    out = np.zeros(len(pairs), bool)
    kernel_of("out", body, PAIRS=[(*pair, promoted(*pair)) for pair in pairs], FLOATS=FLOATS)[1](out)
    assert [pair for pair, right in zip(pairs, out, strict=True) if not right] == []


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize(
    "left, right",
    [(each, each) for each in INTEGERS]
    + [(np.int32, np.uint32), (np.uint32, np.int32), (np.int8, np.uint64), (np.uint8, np.int16), (np.bool_, np.int8)],
)
def test_integer_operators(left, right, uniform):
    common = promoted(left, right)
    a, b = all_pairs(edge_values(left), edge_values(right)[edge_values(right) != 0])
    functions = {**INTEGER_OPERATORS, **RELATIONS}
    out = each_of([f"a {symbol} b" for symbol in functions], a, b, common, uniform)
    pairs = [(wrapped(x, common), wrapped(y, common)) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    for row, (symbol, function) in zip(out, functions.items(), strict=True):
        assert row.tolist() == [wrapped(function(x, y), common) for x, y in pairs], symbol


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_division_by_constants_floors(dtype):
    divisors = [1, 2, 3, 7, 32, 100] + [-1, -4, -7] * (np.iinfo(dtype).min < 0)
    a = np.concatenate([np.arange(64, dtype=dtype), edge_values(dtype), random_bits(dtype, 64)])
    out = each_of([f"a {symbol} a.dtype({d})" for d in divisors for symbol in ("//", "%")], a, a, dtype)
    assert out.tolist() == [
        [wrapped(divmod(x, d)[part], dtype) for x in a.tolist()] for d in divisors for part in (0, 1)
    ]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts_and_unary_operators(dtype):
    a, b = all_pairs(edge_values(dtype), np.arange(np.iinfo(dtype).bits, dtype=dtype))
    out = each_of(["a << b", "a >> b", "-a", "~a", "not a", "a ** b"], a, b, dtype)
    results = [(x << y, x >> y, -x, ~x, not x, x**y) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    assert out.T.tolist() == [[wrapped(each, dtype) for each in row] for row in results]


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operators_round_in_their_own_format(dtype, uniform):
    a, b = all_pairs(edge_values(dtype), edge_values(dtype))
    a, b = (np.concatenate([each, random_bits(dtype, 500, seed)]) for seed, each in enumerate((a, b)))
    functions = {**RING, **RELATIONS}
    out = each_of([f"a {symbol} b" for symbol in [*functions, "/", "//", "%"]], a, b, dtype, uniform)

    def flushed(x):
        return np.where(abs(x) < 2.0**-126, np.copysign(0 * x, x), x) if dtype is np.float32 else x

    with np.errstate(all="ignore"):
        expected = [function(a, b) for function in functions.values()] + [flushed(flushed(a) / flushed(b))]
        expected += [np.where(b == 0, np.nan, each) for each in np.divmod(a.astype("f4"), b.astype("f4"))]
        for row, wanted in zip(out, expected, strict=True):
            assert_same(row, wanted.astype(dtype))


def test_a_product_and_a_sum_are_never_fused():
    a = np.float32(1 + 2**-12) * np.ones(32, np.float32)
    assert (apply("a * a - 1.0", np.float32, a=a) == 2**-11).all()


def nearest(number, dtype):
    """Round an integer to a float's precision, ties to even."""
    spare = max(abs(number).bit_length() - {np.float16: 11, bfloat16: 8, np.float32: 24}[dtype], 0)
    quotient, remainder = divmod(number, 1 << spare)
    return (quotient + (2 * remainder + quotient % 2 > 1 << spare)) << spare


def converted(number, source, target, implicit):
    if target is np.bool_ or (source in FLOATS and target in FLOATS):
        return number
    if target in FLOATS:
        return float(nearest(nearest(number, np.float32) if np.dtype(source).itemsize == 8 else int(number), target))
    if source in FLOATS:
        limits = np.iinfo(np.int32 if implicit and np.dtype(target).itemsize < 4 else target)
        number = 0 if math.isnan(number) else int(max(limits.min, min(number, limits.max)))
    return wrapped(number, target)


@pytest.mark.parametrize("source", SCALARS)
def test_every_conversion_by_cast_and_by_store(source):
    x = np.concatenate([np.arange(32).astype(source), edge_values(source), random_bits(source, 200)])
    outs = {f"out{number}": np.zeros((2, len(x)), target) for number, target in enumerate(SCALARS)}
    body = "\n".join(f"{out}[0, i], {out}[1, i] = simt.cast(x[i], {out}.dtype), x[i]" for out in outs)
    kernel_of(", ".join(["x", *outs]), body)[len(x)](x, *outs.values())
    with np.errstate(all="ignore"):
        numbers = (x.astype("f8") if source in FLOATS else x).tolist()
        for out, target in zip(outs.values(), SCALARS, strict=True):
            rows = [[converted(number, source, target, implicit) for number in numbers] for implicit in (False, True)]
            assert_same(out, np.array(rows, target if target in INTEGERS else "f8").astype(target))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "expression, expected",
    [
        ("u - 1", -1),
        ("u + s", 2**32 - 1),
        ("s + u", -1),
        ("s < u", 1),
        ("u > s", 0),
        ("(u + s) << 4", (2**32 - 1) << 4),
        ("~(s < u)", -2),
        ("(s < u) + (s < u)", 2),
        ("s or u", 1),
        ("s in (3, -1)", 1),
        ("s not in pl.range(-5, 5, 2)", 0),
        ("-7 // 2 + 7 % -2", -5),
        ("min(s, u)", -1),
        ("min(u, s)", 0),
        ("2 ** 10 + len((1, 2)) + int(float('2.5'))", 1028),
        ("(2.0**24 + 1 - 2.0**24) + s", 0),
    ],
)
@pytest.mark.filterwarnings("ignore:.*`or` gives a bool")
def test_literals_are_not_weakly_typed(expression, expected, strict):
    assert apply(expression, np.int64, strict, u=np.zeros(1, np.uint32), s=np.full(1, -1, np.int32))[0] == expected


@pytest.mark.parametrize(
    "expression, relaxed, strict",
    [
        ("a + b", 44, 300),
        ("a + b > a", 0, 1),
        ("(a + b) >> pl.simt.cast(1, pl.DT_UINT8)", 22, 150),
        ("(a + b) // b", 0, 3),
        ("(b - a) // a", 0, 0),
        ("(b - a) % a", 156, -100),
        ("~a", 55, -201),
        ("max(a + b, b)", 100, 100),
        ("a + b if n > 0 else b", 44, 44),
        ("(a + b, a)[0]", 44, 44),
        ("pl.simt.cast(a + b, pl.DT_UINT8)", 44, 300),
        ("pl.simt.cast(a + b, pl.DT_INT32)", 44, 300),
        ("1 << n", 2**31, -(2**31)),
        ("(1 << n) - 1", 2**31 - 1, 2**31 - 1),
        ("(1 << n) * 2", 2**32, 0),
        ("(1 << n) + n", 2**31 + 31, 31 - 2**31),
        ("pl.simt.cast(1, pl.DT_UINT64) << n", 2**31, 2**31),
    ],
)
def test_only_strict_code_has_the_leaks_of_the_emitted_cpp(expression, relaxed, strict):
    arrays = {"a": np.array([200], np.uint8), "b": np.array([100], np.uint8), "n": np.array([31], np.int32)}
    assert [apply(expression, np.int64, level, **arrays)[0] for level in (False, True)] == [relaxed, strict]


@pytest.mark.parametrize(
    "expression, strict, kind",
    [
        ("7 // (n - 32)", False, "division-by-zero"),
        ("n % (n - n * (n == 32))", True, "division-by-zero"),
        ("n << n", False, "bad-shift"),
        ("5 >> (31 - n)", False, "bad-shift"),
        ("1 << n", True, "bad-shift"),
    ],
)
def test_undefined_integer_operations_are_faults(expression, strict, kind):
    with pytest.raises(simtjit.KernelFault) as caught:
        apply(expression, np.int64, strict, n=np.array([1, 2, 32, 32], np.int32))
    assert (caught.value.kind, caught.value.thread, caught.value.lineno) == (kind, 2, 5)
