"""A `double` is computed in float. In memory it has its own 64 bits, so these convert at loads and stores."""

from __future__ import annotations

import numpy as np

from simtjit.cpp.translation.folding import FoldingBuilder
from simtjit.ir.nodes import Constant, Value, constant
from simtjit.support.dtypes import FP32, INT64, UINT32, UINT64, DType

_FRACTION = (1 << 52) - 1
_SCALE = 64  # a float times this power of two is not subnormal


def from_bits(builder: FoldingBuilder, bits: Value) -> Value:
    if isinstance(bits, Constant):
        return constant(np.uint64(bits.bits).view(np.float64), FP32)
    bits = builder.convert(bits, INT64)
    exponent, fraction = (
        builder.binary("and", builder.binary("shift_right", bits, 52), 0x7FF),
        builder.binary("and", bits, _FRACTION),
    )
    digits = builder.convert(builder.binary("or", fraction, 1 << 52), FP32)
    size = builder.apply("ldexp", FP32, digits, builder.binary("subtract", exponent, 1075))
    is_nan = builder.binary("and", builder.compare("eq", exponent, 0x7FF), builder.compare("ne", fraction, 0))
    size = builder.select(is_nan, constant(np.nan, FP32), size)
    return builder.select(builder.compare("lt", bits, 0), builder.apply("negate", FP32, size), size)


def to_integer(bits: int, dtype: DType) -> Value:
    """A literal such as `1e18` keeps all its digits."""
    number = float(np.nan_to_num(np.uint64(bits).view(np.float64)))
    return constant(min(max(int(number), dtype.lowest), dtype.highest), dtype)


def to_bits(builder: FoldingBuilder, value: Value) -> Value:
    if isinstance(value, Constant):
        return Constant(UINT64, int(np.float64(np.uint32(value.bits).view(np.float32)).view(np.uint64)))

    def magnitude(of: Value) -> Value:
        return builder.binary("and", builder.convert(builder.bitcast(of, UINT32), UINT64), (1 << 31) - 1)

    def widened(bits: Value, bias: int) -> Value:
        return builder.binary("add", builder.binary("shift_left", bits, 29), bias << 52)

    size, scaled = magnitude(value), magnitude(builder.binary("multiply", value, constant(2.0**_SCALE, FP32)))
    wide = builder.select(builder.compare("lt", size, 1 << 23), widened(scaled, 896 - _SCALE), widened(size, 896))
    wide = builder.select(builder.compare("lt", size, 0xFF << 23), wide, widened(size, 0x700))
    wide = builder.select(builder.compare("eq", size, 0), size, wide)
    sign = builder.binary("shift_right", builder.convert(builder.bitcast(value, UINT32), UINT64), 31)
    return builder.binary("or", wide, builder.binary("shift_left", sign, 63))
