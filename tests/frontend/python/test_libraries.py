"""NumPy's, `operator`'s and `math`'s functions, numba's, other libraries' dtypes, and arrays from outside."""

import math
import operator
import warnings

import ml_dtypes
import numpy as np
import pytest

import simtjit
from tests.support import all_pairs, apply, assert_same, bfloat16, define, every_value, kernel_of

FLOATS = np.float32([-np.inf, -7.5, -2.5, -1, -0.25, -0.0, 0, 0.375, 1, 1.5, 2.5, 10, np.inf, np.nan])
INTEGERS = np.int64([-1250, -15, -7, -1, 1, 2, 3, 12, 25, 35, 2**40])
UNARY = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh
    arctanh rint round floor ceil trunc fix isnan isinf isfinite sign signbit positive negative square reciprocal abs
    fabs degrees radians deg2rad rad2deg logical_not nan_to_num conj
""".split()  # noqa: SIM905
BINARY = """
    add subtract multiply true_divide power float_power fmod minimum maximum fmin fmax hypot arctan2 copysign heaviside
    logaddexp logaddexp2 logical_and logical_or logical_xor equal not_equal less less_equal greater greater_equal
    isclose
""".split()  # noqa: SIM905
ON_INTEGERS = "floor_divide mod fmod gcd bitwise_and bitwise_or bitwise_xor minimum maximum".split()  # noqa: SIM905
NAMES = {"math": math, "operator": operator}


def assert_like_python(expressions, dtype, a, b, number=lambda v: v):
    lines = "\n".join(f"out[{row}, i] = {each}" for row, each in enumerate(expressions))
    out = np.zeros((len(expressions), len(a)), dtype)
    kernel_of("a_, b_, out", f"a, b = a_[i], b_[i]\n{lines}", **NAMES)[len(a)](a, b, out)
    for row, expression in zip(out, expressions, strict=True):
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            scopes = ({"np": np, **NAMES, "a": number(u), "b": number(v)} for u, v in zip(a, b, strict=True))
            expected = np.array([eval(expression, scope) for scope in scopes], dtype)
        np.testing.assert_allclose(row, expected, rtol=2e-6 * (dtype is np.float32), err_msg=expression)


@pytest.mark.usefixtures("engine")
def test_numpys_functions_on_floats():
    others = "np.clip(a, -1, b); np.clip(a, None, 2); np.where(a > 0, a, b); np.round(a, 1)"
    others += "; round(a, -1) if abs(a) < 99 else 0"
    others += (
        "; np.modf(a)[0]; np.modf(a)[1]; np.frexp(a)[0]; np.frexp(a)[1]; np.ldexp(a, 3); np.sum((a, b)); np.max([a, b])"
    )
    expressions = [*(f"np.{f}(a)" for f in UNARY), *(f"np.{f}(a, b)" for f in BINARY), *others.split("; ")]
    assert_like_python(expressions, np.float32, *all_pairs(FLOATS, FLOATS))


@pytest.mark.usefixtures("engine")
def test_numpys_functions_on_integers():
    unary = [f"np.{f}(a)" for f in ("sign", "abs", "invert", "floor", "round", "square", "reciprocal", "isnan")]
    others = "np.invert(a > 0); np.round(a, -1); np.divmod(a, b)[1]; np.left_shift(a, 3)"
    others += "; np.clip(a, -5, 5); np.lcm(a % 99, b)"
    expressions = [*unary, *(f"np.{f}(a, b)" for f in ON_INTEGERS), *others.split("; ")]
    assert_like_python(expressions, np.int64, *all_pairs(INTEGERS, INTEGERS))


@pytest.mark.usefixtures("engine")
def test_operator_and_math():
    binary = "add sub floordiv mod and_ or_ xor lt le eq ne ge gt iadd isub".split()  # noqa: SIM905
    expressions = [
        *(f"operator.{f}(a, b)" for f in binary),
        *(f"operator.{f}(a)" for f in ("neg", "inv", "not_", "abs")),
    ]
    expressions += [
        "math.gcd(a, b, 30)",
        "math.lcm(a % 99, b)",
        "math.isqrt(abs(a * 99))",
        "a.bit_count()",
        "round(a, -2)",
    ]
    expressions += ["math.prod([a, 3, b % 5])", "operator.getitem((a, b), a & 1)"]
    assert_like_python(expressions, np.int64, *all_pairs(INTEGERS, INTEGERS), int)
    expressions = (
        "math.degrees(a); math.log(abs(a) + 1, 3); math.hypot(a, b, 2); math.dist((a, 1), (b, 3)); math.modf(a)[0]"
    )
    expressions += "; math.frexp(a)[1]; math.isclose(a, b, abs_tol=0.6); operator.truediv(a, 4); round(a, 2)"
    assert_like_python(expressions.split("; "), np.float32, *all_pairs(FLOATS[1:-2], FLOATS[1:-2]), float)


@pytest.mark.usefixtures("engine")
def test_the_statistics_of_a_row():
    x = np.random.default_rng(0).normal(size=(6, 9)).astype(np.float32)
    x[1, 4], x[2, [2, 7]] = np.nan, np.nan
    names = ["sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "nanmin", "nanmax"]
    names += ["nansum", "nanprod", "nanmean", "count_nonzero"]
    out = np.zeros((6, len(names)), np.float32)
    kernel_of("x, out", f"out[i, :] = {', '.join(f'np.{name}(x[i])' for name in names)}")[6](x, out)
    np.testing.assert_allclose(out.T, [getattr(np, name)(x, axis=1) for name in names], rtol=1e-5)


@pytest.mark.usefixtures("engine")
def test_a_number_has_numpys_methods():
    x = np.float32([-2.75, 0.1, 300.5])
    assert_same(apply("v.astype(np.float16).astype('float32').item()", np.float32, v=x), x.astype("f2").astype("f4"))
    assert_same(apply("v.view(np.int32).view(np.uint32)", np.int64, v=x), x.view(np.uint32).astype(np.int64))


def test_a_ufunc_on_arrays_says_what_to_do():
    for call in ("np.sin(x)", "np.sin(x[0], x)", "np.add(x[0], 1, dtype=np.int8)"):
        with pytest.raises(simtjit.CompileError, match="call it on each element"):
            kernel_of("x", f"v = {call}")[1](np.zeros(2, np.float32))


@pytest.mark.usefixtures("engine")
def test_numbas_functions_are_inlined():
    numba = pytest.importorskip("numba")
    source = """
        @numba.njit
        def total(row):
            s = numba.int32(0)
            for j in numba.prange(len(row)):
                s += halved(row[j])
            return s

        @numba.njit("int8(int16)")
        def halved(v):
            return v // 2

        @numba.vectorize
        def twice(v):
            return 2 * v
        """
    names, x = define(source, numba=numba), np.int32([[1, 400, 70000], [-5, 6, 7]])
    kernel_of("x, out", "out[i] = twice(total(x[i]))", **names)[2](x, out := np.zeros(2, np.int64))
    assert out.tolist() == (2 * (x.astype(np.int16) // 2).astype(np.int8).sum(axis=1)).tolist()


@pytest.mark.usefixtures("engine")
def test_torchs_dtypes_and_tensors():
    torch = pytest.importorskip("torch")
    table, x, out = (
        torch.tensor([[1.5, 2], [3, 4]]).bfloat16().T,
        np.float32([1.001, 300.7]),
        np.zeros((2, 3), np.float32),
    )
    body = """
        own = simt.local_array(1, dtype)
        own[0] = x[i]
        out[i, :] = simt.cast(x[i], torch.bfloat16), own[0], TABLE[i, 0] + torch.finfo(own.dtype).bits
        """
    kernel_of("x, dtype, out", body, torch=torch, TABLE=table)[2](x, torch.half, out)
    assert out.T.tolist() == [x.astype(bfloat16).tolist(), x.astype(np.float16).tolist(), [17.5, 18]]
    for odd in (torch.ones(2, device="meta"), torch.ones(2).to_sparse()):
        with pytest.raises(simtjit.CompileError, match="cannot be read"):
            kernel_of("x", "x[0] = TABLE[0]", TABLE=odd)[1](x)
    with pytest.raises(simtjit.CompileError, match="no float64"):
        kernel_of("x", "x[0].astype(torch.float64)", torch=torch)[1](x)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("fp8", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_fp8_converts_as_ml_dtypes_does(fp8):
    codes, numbers = np.arange(256, dtype=np.uint8).view(fp8), every_value(np.float16)[::37].astype(np.float32)
    for expression in ("v", "float(v)", "v.astype(np.float32)"):
        assert_same(apply(expression, np.float32, v=codes), codes.astype(np.float32))
    with np.errstate(all="ignore"):
        expected = numbers.astype(fp8).astype(np.float32)
    assert_same(apply("v", fp8, v=numbers).astype(np.float32), expected)
    with pytest.raises(simtjit.CompileError, match=r"as `float\(v\)` does"):
        apply("v * 2", np.float32, v=codes)


@pytest.mark.usefixtures("engine")
def test_a_global_array_is_a_table():
    names = {
        "GRID": np.arange(12).reshape(3, 4).T,
        "WEIGHTS": np.array([0.1, 0.2]),
        "PAIR": (np.array([True, False]), 1),
    }
    body = "out[i] = GRID[i, 1:].sum() + WEIGHTS[i % 2] + PAIR[0][i // 2] + sum([w for w in WEIGHTS])"
    k, out = kernel_of("out", body, **names), np.zeros(4, np.float32)
    for _ in range(3):
        for _ in range(2):
            k[4](out)
            expected = [eval(body.partition("=")[2], {**names, "i": i}) for i in range(4)]
            np.testing.assert_allclose(out, expected, rtol=1e-6)
        names["GRID"][2, 1] += 100
        names["PAIR"][0][1] ^= True
    with pytest.raises(simtjit.KernelFault, match="of `GRID`, whose size is 4"):
        k[5](out)


def test_an_element_of_a_table_can_be_a_size():
    body = "out[0] = len(simt.local_array(SIZES[1, 0], np.int8)) + len([0] * SIZES[0, 1])"
    kernel_of("out", body, SIZES=np.int32([[1, 20], [300, 4]]))[1](out := np.zeros(1, np.int32))
    assert out[0] == 320


@pytest.mark.parametrize(
    "body, message",
    [
        ("SMALL[0] = 1", "`SMALL` is an array from outside"),
        ("SMALL[1:].view(np.uint32)[0] = 1", "read-only"),
        ("simt.atomic_add(SMALL[0], 1)", "read-only"),
        ("(SMALL if i else x)[0] = 1", "read-only"),
        ("x[0] = LARGE[0]", "has 65540 bytes"),
        ("x[0] = TEXT[0]", "the chip has no"),
    ],
)
def test_what_a_table_cannot_do(body, message):
    names = {"SMALL": np.zeros(16384, np.int32), "LARGE": np.zeros(16385, np.int32), "TEXT": np.array(["a"])}
    with pytest.raises(simtjit.CompileError, match=message):
        kernel_of("x", body, **names)[1](np.zeros(1, np.int32))
