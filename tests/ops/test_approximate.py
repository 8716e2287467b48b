"""Approximate functions against double precision: every 16-bit input, and a wide sample of float32."""

import math
import sys

import mpmath
import numpy as np
import pytest
import scipy.special

import simtjit
from simtjit.ops import special
from tests.support import (
    all_pairs,
    apply,
    apply_each,
    assert_same,
    bfloat16,
    bits,
    edge_values,
    every_value,
    random_bits,
)

pytestmark = pytest.mark.usefixtures("engine")

IN_16_BITS = {
    **{name: getattr(np, name) for name in ("sqrt", "exp", "exp2", "log", "log2", "log10", "sin", "cos", "tanh")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp10": scipy.special.exp10,
}
IN_FLOAT32 = {
    **IN_16_BITS,
    **{name: getattr(np, name) for name in ("expm1", "log1p", "cbrt", "tan", "sinh", "cosh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "normcdf": scipy.special.ndtr,
}
# The float32 values that are closest to a multiple of pi / 2, small and large.
HARD_TO_REDUCE = [math.pi, math.pi / 2, 252.8982086181640625, 10741887 * 2.0**11, 16367173 * 2.0**72]


def float32_sample():
    moderate = np.linspace(-110, 95, 8001)
    others = np.concatenate([HARD_TO_REDUCE, moderate, moderate / 25, 1 + moderate / 1000]).astype(np.float32)
    return np.concatenate([edge_values(np.float32), random_bits(np.float32, 8000), others])


def ulps_off(actual, true):
    """Return the largest distance from the correctly rounded result. NaN and the sign must match exactly."""
    with np.errstate(all="ignore"):
        nearest = true.astype(actual.dtype)
        assert (np.isnan(actual) == np.isnan(nearest)).all()
        numbers = ~np.isnan(nearest)
    return np.abs(bits(actual)[numbers].astype(np.int64) - bits(nearest)[numbers]).max()


def in_doubles(function, *operands):
    with np.errstate(all="ignore"):
        return function(*(each.astype(np.float64) for each in operands))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_every_16_bit_input(dtype):
    x, functions = every_value(dtype), {**IN_16_BITS, "rcp": np.reciprocal}
    results = apply_each([f"pl.simt.{name}(x)" for name in functions], dtype, strict=True, x=x)
    for result, (name, function) in zip(results, functions.items(), strict=True):
        assert ulps_off(result, in_doubles(function, x)) <= (0 if name in ("sqrt", "rcp") else 1), name


@pytest.mark.parametrize("name", IN_FLOAT32)
def test_float32(name):
    x = float32_sample()
    result = apply(f"pl.simt.{name}(x)", np.float32, strict=True, x=x)
    assert ulps_off(result, in_doubles(IN_FLOAT32[name], x)) <= (0 if name == "sqrt" else 3)


@pytest.mark.parametrize("call", ["sin(x)", "tan(x)", "log(x)", "log1p(x)", "asinh(x)", "pow(x, 1.7)"])
def test_a_lanes_result_does_not_depend_on_its_neighbours(call):
    x = np.linspace(0.001, 1000, 640, dtype=np.float32)
    beside_odd = np.where(np.arange(640) % 32, x, np.resize(np.float32([1e30, np.inf, -1e30]), 640))
    alone, together = (apply(f"simt.{call}", np.float32, x=each).reshape(-1, 32)[:, 1:] for each in (x, beside_odd))
    assert_same(together, alone)


@pytest.mark.parametrize(
    "name, function",
    [("pow", np.power), ("atan2", np.arctan2), ("hypot", np.hypot), ("rhypot", lambda a, b: 1 / np.hypot(a, b))],
)
def test_functions_of_two(name, function):
    a, b = all_pairs(edge_values(np.float32), edge_values(np.float32))
    rng = np.random.default_rng(0)
    a = np.concatenate([a, rng.uniform(-1, 4, 3000), 1 + rng.normal(size=3000) * 1e-4]).astype(np.float32)
    b = np.concatenate([b, rng.normal(size=3000) * 30, rng.normal(size=3000) * 3e5]).astype(np.float32)
    assert ulps_off(apply(f"simt.{name}(a, b)", np.float32, a=a, b=b), in_doubles(function, a, b)) <= (
        3 if name == "atan2" else 1
    )


WHOLE = np.arange(1.0, 256)


@pytest.mark.parametrize(
    "call, x, expected",
    [
        ("cbrt(x)", -(WHOLE**3), -WHOLE),
        ("cbrt(x)", 8.0 ** (WHOLE[:90] - 50), 2.0 ** (WHOLE[:90] - 50)),
        ("pow(x, 3.0)", WHOLE, WHOLE**3),
        ("pow(3.0, x)", WHOLE[:15], 3 ** WHOLE[:15]),
        ("pow(x, 0.5)", WHOLE**2, WHOLE),
        ("exp2(x)", WHOLE - 150, 2 ** (WHOLE - 150)),
        ("log2(x)", 2 ** (WHOLE - 150), WHOLE - 150),
        ("exp10(x)", WHOLE[:10], 10 ** WHOLE[:10]),
        ("log10(x)", 10 ** WHOLE[:10], WHOLE[:10]),
        ("tanh(x)", WHOLE + 9, WHOLE**0),
        *((f"{name}(x)", [0], [1]) for name in ("cos", "cosh", "exp")),
        *((f"{name}(x)", [1], [0]) for name in ("acos", "acosh", "log")),
    ],
)
def test_a_whole_answer_is_exact(call, x, expected):
    assert_same(apply(f"simt.{call}", np.float32, x=np.array(x, np.float32)), np.array(expected, np.float32))


def test_norms_do_not_overflow_and_infinity_beats_nan():
    a, b = np.array([[2e37, np.inf, 0], [4e37, np.nan, 0]], np.float32)
    calls = ["simt.norm3d(a, b, b)", "simt.norm4d(a, a, a, a)", "simt.rnorm3d(b, a, b)", "simt.rnorm4d(a, a, a, a)"]
    expected = [[6e37, np.inf, 0], [4e37, np.inf, 0], [1 / 6e37, 0, np.inf], [1 / 4e37, 0, np.inf]]
    np.testing.assert_allclose(apply_each(calls, np.float32, a=a, b=b), expected, rtol=3e-7)


def test_half_turn_functions():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.arange(-20, 20) / 4, rng.normal(size=500) * 9, [1e-30, 2**23 + 1, 3e38]]).astype(np.float32)
    sine, cosine, tangent = apply_each(["simt.sinpi(x)", "simt.cospi(x)", "simt.tanpi(x)"], np.float32, x=x)
    true_sine, true_cosine = (np.array([float(f(v)) for v in x.tolist()]) for f in (mpmath.sinpi, mpmath.cospi))
    true_sine = np.where(true_sine == 0, np.copysign(0, x), true_sine)
    assert ulps_off(sine, true_sine) <= 1 and ulps_off(cosine, true_cosine) <= 1
    assert ulps_off(tangent, in_doubles(np.divide, true_sine, true_cosine)) <= 3
    assert np.isnan(apply("simt.sinpi(x) + simt.cospi(x)", np.float32, x=np.array([np.inf, np.nan], np.float32))).all()


INF, NAN = math.inf, math.nan
SPECIAL = {
    "erfcx(x)": (lambda x: mpmath.exp(x * x) * mpmath.erfc(x), (-5, 50), {-INF: INF, INF: 0}),
    "erfinv(x)": (mpmath.erfinv, (-0.999, 0.999), {-1: -INF, 1: INF, 2: NAN}),
    "erfcinv(x)": (lambda x: mpmath.erfinv(1 - x), (0.001, 1.9), {0: INF, 2: -INF, -1: NAN}),
    "normcdfinv(x)": (lambda x: 2**0.5 * mpmath.erfinv(2 * x - 1), (0.001, 0.99), {0: -INF, 1: INF, 2: NAN}),
    "tgamma(x)": (mpmath.gamma, (-9.7, 30), {0.0: INF, -INF: NAN, -3: NAN, INF: INF, 40: INF}),
    "lgamma(x)": (lambda x: mpmath.log(abs(mpmath.gamma(x))), (-9.7, 300), {0: INF, INF: INF, -INF: INF, -2: INF}),
    "j0(x)": (mpmath.j0, (-40, 40), {INF: 0, -INF: 0}),
    "j1(x)": (mpmath.j1, (-40, 41), {INF: 0, -INF: 0}),
    "jn(5, x)": (lambda x: mpmath.besselj(5, x), (-40, 41), {INF: 0, -INF: 0}),
    "jn(-1, x)": (lambda x: NAN, (1, 2), {INF: NAN}),
    "y0(x)": (lambda x: mpmath.bessely(0, x), (0.1, 40), {0: -INF, -1: NAN, INF: 0}),
    "y1(x)": (lambda x: mpmath.bessely(1, x), (0.1, 40), {0: -INF, -1: NAN, INF: 0}),
    "yn(3, x)": (lambda x: mpmath.bessely(3, x), (0.1, 40), {0: -INF, -1: NAN, INF: 0}),
    "cyl_bessel_i0(x)": (lambda x: mpmath.besseli(0, x), (-50, 50), {INF: INF, -INF: INF, 200: INF}),
    "cyl_bessel_i1(x)": (lambda x: mpmath.besseli(1, x), (-50, 51), {INF: INF, -INF: -INF, -200: -INF}),
}


@pytest.mark.parametrize("call", SPECIAL)
def test_special_functions(call):
    function, interval, points = SPECIAL[call]
    ordinary = np.linspace(*interval, 14, dtype=np.float32).tolist()
    x = np.array([*ordinary, *points, NAN], np.float32)
    expected = [*(float(function(each)) for each in ordinary), *points.values(), NAN]
    np.testing.assert_allclose(apply(f"simt.{call}", np.float32, x=x), expected, rtol=1e-5)


def test_without_scipy_a_special_function_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special.cython_special", None)
    special._address.cache_clear()
    with pytest.raises(simtjit.CompileError, match="pip install"):
        apply("simt.j0(x)", np.float32, x=np.ones(1, np.float32))
    assert apply("simt.erf(x)", np.float32, x=np.zeros(1, np.float32))[0] == 0
