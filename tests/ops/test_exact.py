"""Exact float operations and integer intrinsics."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tests.support import (
    FLOATS,
    all_pairs,
    apply,
    apply_each,
    assert_same,
    bfloat16,
    bits,
    edge_values,
    every_value,
    kernel_of,
    random_bits,
)

pytestmark = pytest.mark.usefixtures("engine")

HALVES = [np.float16, bfloat16]
FLOAT32 = np.concatenate(
    [edge_values(np.float32), np.float32([0.49999997, 2**23 - 0.5, -4.5]), random_bits(np.float32, 500)]
)


def doubles(array):
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64)


def half_away(x):
    return math.floor(abs(Fraction(x)) + Fraction(1, 2))


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_to_whole_numbers_and_classes(dtype):
    x = FLOAT32 if dtype is np.float32 else every_value(dtype)
    rules = {"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc, "rint": round, "round": half_away}
    tests = {"isnan": math.isnan, "isinf": math.isinf, "isfinite": math.isfinite}
    numbers = doubles(x).tolist()
    expected = [[math.copysign(rule(v), v) if math.isfinite(v) else v for v in numbers] for rule in rules.values()]
    expected += [list(map(test, numbers)) for test in tests.values()]
    assert_same(apply_each([f"simt.{name}(x)" for name in rules | tests], dtype, x=x), np.array(expected).astype(dtype))


def test_rounding_to_int64_saturates():
    x = np.array([2.5, -2.5, 3.5, np.nan, np.inf, -1e30], np.float32)
    calls = [f"pl.simt.{name}(x, dtype=pl.DT_INT64)" for name in ("rint", "round")]
    ends = [0, 2**63 - 1, -(2**63)]
    assert apply_each(calls, np.int64, strict=True, x=x).tolist() == [[2, -2, 4, *ends], [3, -3, 4, *ends]]


@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_rounds_once(dtype):
    rng, info = np.random.default_rng(0), ml_dtypes.finfo(dtype)
    # Products of odd numbers that land on or beside a tie, with addends far too small to matter except as a nudge.
    a, b = (rng.integers(0, 1 << (info.nmant + 1) // 2 + extra, 1500) * 2.0 + 1 for extra in (0, -1))
    c = rng.choice([0, 1, -1], 1500) * rng.choice([float(info.smallest_subnormal), 2.0**-14, 1], 1500)
    edges = edge_values(dtype)
    a, b, c = (np.concatenate([each.astype(dtype), rng.choice(edges, 1500)]) for each in (a, b, c))
    result = apply("pl.simt.fma(a, b, c)", dtype, strict=True, a=a, b=b, c=c)
    with np.errstate(all="ignore"):
        loose = doubles(a) * doubles(b) + doubles(c)
        plain = np.isfinite(loose.astype(dtype)) & (loose != 0)
        assert_same(result[~plain], loose[~plain].astype(dtype))
        neighbours = [doubles(np.nextafter(result, dtype(end))) for end in (-np.inf, np.inf)]
    for at in np.flatnonzero(plain):
        true = Fraction(float(a[at])) * Fraction(float(b[at])) + Fraction(float(c[at]))
        error = abs(Fraction(float(result[at])) - true)
        rival = min(abs(Fraction(each[at]) - true) for each in neighbours if np.isfinite(each[at]))
        assert error < rival or (error == rival and bits(result)[at] % 2 == 0)


@pytest.mark.parametrize("dtype", HALVES)
def test_nan_aware_operations_on_halves(dtype):
    a, b = all_pairs(edge_values(dtype), edge_values(dtype))
    relations = {"equ": operator.eq, "ltu": operator.lt, "leu": operator.le, "gtu": operator.gt, "geu": operator.ge}
    calls = [f"pl.simt.{name}(a, b)" for name in ("min_nan", "max_nan", *relations)]
    calls.append("pl.simt.fma_relu(a, pl.simt.cast(1.0, a.dtype), pl.simt.cast(0.0, a.dtype))")
    expected = []
    for pair in zip(doubles(a).tolist(), doubles(b).tolist(), strict=True):
        unordered = any(map(math.isnan, pair))
        ordered = [math.nan] * 2 if unordered else sorted(pair, key=lambda v: (v, math.copysign(1, v)))
        expected.append(
            [*ordered, *(unordered or test(*pair) for test in relations.values()), 0 if pair[0] <= 0 else pair[0]]
        )
    assert_same(apply_each(calls, dtype, a=a, b=b), np.array(expected).T.astype(dtype))


def or_nan(function):
    def guarded(*operands):
        try:
            return function(*operands)
        except ValueError:
            return math.nan

    return guarded


def test_float32_functions_of_two():
    a, b = all_pairs(FLOAT32[:60], FLOAT32[:60])
    rules = {
        "fmod": or_nan(math.fmod),
        "remainder": or_nan(math.remainder),
        "fdim": lambda x, y: 0.0 if x <= y else x - y,
        "copysign": math.copysign,
        "nextafter": lambda x, y: x if x == y else float(np.nextafter(np.float32(x), np.float32(y))),
    }
    with np.errstate(all="ignore"):
        expected = np.array([list(map(rule, a.tolist(), b.tolist())) for rule in rules.values()]).astype(np.float32)
    assert_same(apply_each([f"pl.simt.{name}(a, b)" for name in rules], np.float32, strict=True, a=a, b=b), expected)


def test_exponents_and_signs():
    x, numbers = FLOAT32, doubles(FLOAT32).tolist()
    logb = [math.frexp(v)[1] - 1 if v and math.isfinite(v) else abs(v) if v else -math.inf for v in numbers]
    ilogb = [int(v) if math.isfinite(v) else 2**31 - 1 if v > 0 else -(2**31) for v in logb]
    clamped = [min(v, 1) if v > 0 else 0 for v in numbers]
    assert_same(
        apply_each(["simt.logb(x)", "simt.saturate(x)"], np.float32, x=x), np.array([logb, clamped], np.float32)
    )
    assert apply_each(["simt.ilogb(x)", "simt.signbit(x)"], np.int64, x=x).tolist() == [ilogb, (bits(x) >> 31).tolist()]


@pytest.mark.parametrize("name, dtype", [("ldexp", np.int32), ("scalbn", np.int64)])
def test_scaling_reaches_subnormals_and_infinity(name, dtype):
    exponents = np.concatenate([edge_values(dtype), np.array([-150, -149, -130, 127, 128, 276, -277], dtype)])
    x, n = all_pairs(FLOAT32[:60], exponents)
    with np.errstate(all="ignore"):
        expected = (doubles(x) * 2.0 ** np.clip(n, -500, 500)).astype(np.float32)
    assert_same(apply(f"pl.simt.{name}(x, n)", np.float32, strict=True, x=x, n=n), expected)


def signed_24(number, dtype):
    return int.from_bytes((number % 2**24).to_bytes(3, "little"), "little", signed=dtype is np.int32)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integer_intrinsics(dtype):
    values = np.concatenate([edge_values(dtype), random_bits(dtype, 15)])
    a, b = all_pairs(values, values)
    width, signed = np.iinfo(dtype).bits, np.iinfo(dtype).min < 0
    rules = {"mul_hi(a, b)": lambda x, y: x * y // 2**width}
    if signed:
        rules["clz(a)"] = lambda x, y: width - (x % 2**width).bit_length()
        rules["ffs(a)"] = lambda x, y: (x & -x).bit_length()
    else:
        rules["brev(a)"] = lambda x, y: sum((x >> k & 1) << width - 1 - k for k in range(width))
    if width == 32:
        rules["mul24(a, b)"] = lambda x, y: int(np.int64(signed_24(x, dtype) * signed_24(y, dtype)).astype(dtype))
        rules["mul_i32_to_i64(a, b)"] = operator.mul
        rules["hadd(a, b)"] = lambda x, y: (x + y) >> 1
        rules["rhadd(a, b)"] = lambda x, y: (x + y + 1) >> 1
        rules["sad(a, b, pl.simt.cast(a, pl.DT_UINT32))"] = lambda x, y: (abs(x - y) + x) % 2**32
    if dtype is np.uint32:
        rules["byte_perm(a, b, b)"] = lambda x, y: sum(
            ((y << 32 | x) >> 8 * (y >> 4 * k & 7) & 255) << 8 * k for k in range(4)
        )
    results = apply_each(
        [f"pl.simt.{call}" for call in rules], np.int64 if signed else np.uint64, strict=True, a=a, b=b
    )
    assert results.tolist() == [list(map(rule, a.tolist(), b.tolist())) for rule in rules.values()]


def test_pythons_math_module_works_on_run_time_values():
    body = "out[0], out[1], out[2] = math.floor(x[0]) // 2, round(x[0]), math.isnan(x[0]) + math.copysign(4, x[0])"
    out = np.zeros(3, np.float32)
    kernel_of("x, out", body, math=math)[1](np.array([-2.5], np.float32), out)
    assert out.tolist() == [-2, -2, -4]
