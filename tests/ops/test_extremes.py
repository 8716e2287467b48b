import numpy as np
import pytest

from tests.support import FLOATS, INTEGERS, all_pairs, apply, assert_same, bfloat16, bits, edge_values, random_bits

pytestmark = pytest.mark.usefixtures("engine")


def inputs(dtype):
    if dtype is not np.float32:
        return np.arange(1 << 16, dtype=np.uint16).view(dtype)
    moderate = np.linspace(-110, 95, 20000, dtype=dtype)
    return np.concatenate([edge_values(dtype), random_bits(dtype, 20000), moderate, 1 + moderate / 1000])


def ulps_off(actual, true):
    """Return the largest error in units of the last place. NaN and the sign must match exactly."""
    with np.errstate(all="ignore"):
        nearest = true.astype(actual.dtype)
        assert (np.isnan(actual) == np.isnan(nearest)).all()
        numbers = ~np.isnan(nearest)
    return np.abs(bits(actual)[numbers].astype(np.int64) - bits(nearest)[numbers]).max()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "name, function, fp32_ulps",
    [("exp", np.exp, 2), ("log", np.log, 2), ("sqrt", np.sqrt, 0), ("rsqrt", lambda x: 1 / np.sqrt(x), 1)],
)
def test_accuracy(name, function, fp32_ulps, dtype):
    x = inputs(dtype)
    with np.errstate(all="ignore"):
        true = function(x.astype(np.float64))
    assert ulps_off(apply(f"simt.{name}(x)", dtype, x=x), true) <= (fp32_ulps if dtype is np.float32 else 1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["min", "max"])
def test_float_extremes_ignore_nan_and_order_zeros(name, dtype):
    a, b = all_pairs(edge_values(dtype), edge_values(dtype))

    def expected(x, y):
        numbers = [each for each in (x, y) if each == each] or [x]
        signed_zero = (lambda v: (v, 0)) if dtype is np.float16 else (lambda v: (v, np.copysign(1, v)))
        return {"min": min, "max": max}[name](numbers, key=signed_zero)

    wanted = np.array(list(map(expected, a.astype("f8").tolist(), b.astype("f8").tolist()))).astype(dtype)
    assert_same(apply(f"simt.{name}(a, b)", dtype, a=a, b=b), wanted)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_extremes_abs_and_popcount(dtype):
    a, b = all_pairs(edge_values(dtype), edge_values(dtype))
    assert_same(apply("simt.min(a, b)", dtype, a=a, b=b), np.minimum(a, b))
    assert_same(apply("max(a, b)", dtype, a=a, b=b), np.maximum(a, b))
    assert_same(apply("abs(a)", dtype, a=a), np.abs(a))
    assert apply("simt.popcount(a)", np.int32, a=a).tolist() == [each.bit_count() for each in bits(a).tolist()]


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_abs_and_negation_touch_only_the_sign(dtype):
    x = inputs(dtype)
    assert (bits(apply("simt.abs(x)", dtype, x=x)) == bits(x) & 0x7FFF).all()
    assert (bits(apply("-x", dtype, x=x)) == bits(x) ^ 0x8000).all()


def test_pow():
    a, b = all_pairs(edge_values(np.float32), edge_values(np.float32))
    rng = np.random.default_rng(0)
    a = np.concatenate([a, rng.uniform(0, 4, 5000), 1 + rng.normal(size=5000) * 1e-4]).astype(np.float32)
    b = np.concatenate([b, rng.normal(size=5000) * 30, rng.normal(size=5000) * 3e5]).astype(np.float32)
    with np.errstate(all="ignore"):
        true = np.power(a.astype("f8"), b.astype("f8"))
    assert ulps_off(apply("a ** b", np.float32, a=a, b=b), true) <= 1


def test_float_functions_take_integers_in_relaxed_code():
    x = np.array([0, 1, 4, 1 << 40])
    assert apply("simt.sqrt(x)", np.float32, x=x).tolist() == [0, 1, 2, 1 << 20]
