"""Where Ascend C's documented results are not C's, or not those of `simt`."""

import math

import numpy as np
import pytest

import simtjit
from simtjit import asc
from tests.support import all_pairs, apply, apply_each, assert_same, bfloat16, edge_values, kernel_of

pytestmark = pytest.mark.usefixtures("engine")

PAIRS = {np.float16: asc.half2, bfloat16: asc.bfloat16x2_t}
INF, NAN, PI = math.inf, math.nan, math.pi
TINY, SUB = 2.0**-126, 2.0**-130  # the smallest normal float32 and bfloat16, and a subnormal one

# Each row is the operands and then the result.
FLOAT_CASES = {
    "expf(x)": [(-100, 0), (SUB, 1), (-87, math.exp(-87))],
    "exp2f(x)": [(-127, 0), (-126, TINY)],
    "exp10f(x)": [(-40, 0), (-37, 1e-37)],
    "expm1f(x)": [(SUB, 0), (-SUB, 0), (TINY, TINY)],
    "sqrtf(x)": [(SUB, 0), (-SUB, -0.0), (TINY, 2**-63), (-TINY, NAN)],
    "rsqrtf(x)": [(SUB, INF), (TINY, 2**63)],
    "powf(x, y)": [(-2, -127, -0.0), (SUB, 0.5, 0), (-SUB, -1, -INF), (0, SUB, 1), (2, -126, TINY)],
    "logf(x)": [(SUB, math.log(SUB))],
    "copysignf(x, y)": [(-3, -0.0, 3), (3, NAN, -3), (3, -NAN, -3), (0, -SUB, -0.0), (-3, INF, 3)],
    "rcbrtf(x)": [(-0.0, INF), (0, INF), (-INF, 0), (-8, -0.5), (NAN, NAN)],
    "atan2f(x, y)": [
        (SUB, -SUB, NAN),
        (SUB, TINY, 0),
        (-SUB, -TINY, -PI),
        (SUB, 0, PI / 2),
        (0, SUB, 0),
        (1, 1, PI / 4),
    ],
    "hypotf(x, y)": [(SUB, SUB, NAN), (0, -SUB, SUB), (SUB, TINY, TINY), (3, 4, 5), (0, NAN, NAN), (NAN, -INF, INF)],
    "rhypotf(x, y)": [(SUB, SUB, NAN), (0, 0, INF), (3e38, 3e38, 0), (1e38, 0, 0), (3, 4, 0.2)],
    "norm3df(x, y, y)": [(SUB, SUB, NAN), (SUB, 0, NAN), (0, 0, 0), (1, 2, 3), (INF, NAN, INF)],
    "rnorm4df(x, y, y, y)": [(SUB, SUB, NAN), (0, 0, INF), (1, 1, 0.5), (NAN, INF, 0)],
    "scalbnf(x, y)": [(1, -130, 0), (-1, -130, -0.0), (1, -126, TINY), (SUB, 1, 2 * SUB), (SUB, 0, SUB)],
    "scalblnf(x, y)": [(1, -130, 0), (1, 2**40, INF)],
    "ldexpf(x, y)": [(1, -130, SUB)],
    "sinpif(x)": [(2e38, NAN), (-2e38, NAN), (0.5, 1)],
    "cospif(x)": [(2e38, NAN), (1, -1)],
    "tanpif(x)": [(-2e38, NAN), (0.25, 1)],
    "sincospif(x)[1]": [(2e38, NAN), (1, -1)],
    "erfcf(x)": [(9.5, 0), (8, math.erfc(8))],
    "normcdff(x)": [(-13.5, 0), (0, 0.5)],
    "erfcxf(x)": [(3e38, 0), (0, 1)],
    "jnf(x, y)": [(2, 1e-20, 0), (0, 0, 1), (-1, 1, NAN)],
    "y1f(x)": [(1e-38, -INF), (-SUB, NAN), (TINY, -2 / PI / TINY)],
    "ynf(x, y)": [(1, 1e-38, -INF), (0, SUB, 2 / PI * (math.log(SUB / 2) + np.euler_gamma))],
}
BFLOAT16_CASES = {
    ("hexp", "h2exp"): [(-90, 0), (0, 1)],
    ("hexp2", "h2exp2"): [(-127, 0), (-126, TINY)],
    ("hexp10", "h2exp10"): [(-39, 0), (2, 100)],
    ("hsqrt", "h2sqrt"): [(SUB, 0), (TINY, 2**-63)],
    ("hrsqrt", "h2rsqrt"): [(SUB, INF), (TINY, 2**63)],
    ("hrcp", "h2rcp"): [(-TINY / 2, -INF), (2.0**127, 0), (TINY, 2.0**126)],
    ("__hdiv", "__hdivx2"): [(SUB, SUB, NAN), (-TINY, 2, -0.0), (SUB, TINY, 0), (TINY, 0.5, 2 * TINY)],
    ("__hmul", "__hmulx2"): [(TINY, 2**-4, SUB)],
}


@pytest.mark.parametrize("call", FLOAT_CASES)
def test_float_functions(call):
    *operands, expected = np.array(FLOAT_CASES[call], np.float32).T.copy()
    actual = apply(f"asc.{call}", np.float32, **dict(zip("xy", operands, strict=False)))
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("scalar, pair", BFLOAT16_CASES)
def test_bfloat16_subnormals(scalar, pair):
    *operands, expected = np.array(BFLOAT16_CASES[scalar, pair] * 2, "f8").astype(bfloat16).T.copy()
    arrays = dict(zip("xy", operands, strict=False))
    assert_same(apply(f"asc.{scalar}({', '.join(arrays)})", bfloat16, **arrays), expected)
    arrays = {name: each.view(asc.bfloat16x2_t) for name, each in arrays.items()}
    assert_same(apply(f"asc.{pair}({', '.join(arrays)})", asc.bfloat16x2_t, **arrays).view(bfloat16), expected)


def test_half_keeps_its_subnormals():
    calls = ["asc.hsqrt(x)", "asc.__hdiv(x, 4)", "asc.hexp2(asc.half(-20))", "asc.hrcp(asc.half(32768))"]
    assert apply_each(calls, np.float32, x=np.float16([2**-20])).ravel().tolist() == [2**-10, 2**-22, 2**-20, 2**-15]


@pytest.mark.parametrize("dtype", PAIRS)
def test_nan_in_extremes_and_in_not_equal(dtype):
    x, y = all_pairs(edge_values(dtype), edge_values(dtype))
    a, b = x.astype(np.float32), y.astype(np.float32)
    pairs = {"x": x.view(PAIRS[dtype]), "y": y.view(PAIRS[dtype])}
    of_pairs = apply_each(["asc.__hmaxx2(x, y)", "asc.__hminx2(x, y)"], PAIRS[dtype], **pairs).view(dtype)
    np.testing.assert_array_equal(of_pairs.astype(np.float32), [np.maximum(a, b), np.minimum(a, b)])
    of_scalars = apply_each(["asc.__hmax(x, y)", "asc.__hmin(x, y)", "asc.__hne(x, y)"], np.float32, x=x, y=y)
    differs = a != b if dtype is np.float16 else (a < b) | (a > b)
    np.testing.assert_array_equal(of_scalars, [np.fmax(a, b), np.fmin(a, b), differs])


def test_filling_a_bfloat16_pair():
    x = np.float32([1.01, -0.0, 3.4e38])
    calls = ["asc.__float2bfloat162_rn(x)", "asc.__bfloat162bfloat162(asc.bfloat16_t(x))"]
    assert_same(apply_each(calls, asc.bfloat16x2_t, x=x).view(bfloat16), np.array([x.astype(bfloat16).repeat(2)] * 2))


def test_norms_of_any_count():
    x = np.random.default_rng(0).normal(size=300).astype(np.float32)
    x[0], counts, out = -1.5, np.int32([-3, 0, 1, 2, 40, 300]), np.zeros((6, 4), np.float32)
    body = """
        out[i, 0], out[i, 1] = asc.normf(counts[i], x), asc.rnormf(counts[i], x[0])
        out[i, 2], out[i, 3] = asc.normf(0, x), asc.normf(290, x[i])
        """
    kernel_of("x, counts, out", body)[6](x, counts, out)
    lengths = [math.hypot(*x[: max(count, 1)]) for count in counts]
    expected = [[each, 1 / each, 1.5, math.hypot(*x[i : i + 290])] for i, each in enumerate(lengths)]
    np.testing.assert_allclose(out, expected, rtol=2e-6)
    with pytest.raises(simtjit.KernelFault, match="out-of-bounds"):
        kernel_of("x, n", "x[0] = asc.normf(n, x)")[1](x, 301)


@pytest.mark.parametrize("count", ["3", "n"])
def test_special_values_in_a_norm(count):
    x, out = np.float32([[SUB, 0, SUB], [NAN, INF, 1], [1, NAN, 1], [3e30, SUB, 4e30]]), np.zeros(4, np.float32)
    kernel_of("x, n, out", f"out[i] = asc.normf({count}, x[i, 0])")[4](x, 3, out)
    np.testing.assert_allclose(out, [NAN, INF, NAN, 5e30], rtol=1e-6)


def test_constants():
    floats = {
        **{"3PIO4": 0.75 * PI, "PIO8": PI / 8, "LNPI": math.log(PI), "SQRT_2_OVER_PI": (2 / PI) ** 0.5},
        **{"TWO_TO_M126": TINY, "TWO_TO_31": 2**31, "NORM_HUGE": 2.0**128 - 2.0**104, "TRIG_PLOSS": 105615},
    }
    calls = [f"asc.ASCRT_{name}_F" for name in floats]
    assert_same(apply_each(calls, np.float32, x=np.zeros(1, np.int8)).ravel(), np.float32([*floats.values()]))
    for name, whole in {"SQRT_HALF": 0.5**0.5, "MINUS_PIO2": -PI / 2}.items():
        parts = [float(getattr(asc, f"ASCRT_{name}_{part}_F")) for part in ("HI", "LO")]
        assert sum(parts) == pytest.approx(whole, abs=1e-14)
    assert asc.ASCRT_NEG_SIGN_BIT_U + asc.ASCRT_EXP_BIT_FLOAT_U + asc.ASCRT_MAN_BIT_FLOAT_U == 2**32 - 1
    assert asc.ASCRT_INF_U == asc.ASCRT_INT32_INF_S == np.float32(INF).view(np.int32)
    assert (asc.ASCRT_REMQUO_BITS_F, asc.ASCRT_REMQUO_MASK_F, asc.ASCRT_NAN_F_VALUE) == (3, 7, 2**31 - 1)


@pytest.mark.parametrize("name", ["__cvta_generic_to_global", "__float22hif82_rna", "__hif822half2", "hifloat8_t"])
def test_what_is_missing_imports_and_is_refused_by_name(name):
    with pytest.raises(simtjit.CompileError, match=name):
        kernel_of("x", "x[0] = function(x[0])", function=getattr(asc, name))[1](np.zeros(1, np.float32))
