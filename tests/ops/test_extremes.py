import numpy as np
import pytest

from tests.support import (
    FLOATS,
    INTEGERS,
    all_pairs,
    apply,
    assert_same,
    bfloat16,
    bits,
    edge_values,
    every_value,
)

pytestmark = pytest.mark.usefixtures("engine")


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
    x = every_value(dtype)
    assert (bits(apply("simt.abs(x)", dtype, x=x)) == bits(x) & 0x7FFF).all()
    assert (bits(apply("-x", dtype, x=x)) == bits(x) ^ 0x8000).all()


def test_float_functions_take_integers_in_relaxed_code():
    x = np.array([0, 1, 4, 1 << 40])
    assert apply("simt.sqrt(x)", np.float32, x=x).tolist() == [0, 1, 2, 1 << 20]
