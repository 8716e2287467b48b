"""Directed rounding, and operations that must round only once."""

from __future__ import annotations

import math

from simtjit.semantics.values import RoundMode
from simtjit.support.dtypes import BF16, FP32, FP64, HALVES, INT64, UINT64, DType
from simtjit.vector import floats
from simtjit.vector.code import Code
from simtjit.vector.reg import Reg


def integral(x: Reg, mode: RoundMode) -> Reg:
    """Round FP32 or FP64 to a whole number, keeping the sign of zero."""
    if mode is RoundMode.CAST_RINT:
        return floats.nearest_even(x)
    if mode in (RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL):
        return floats.floor(x) if mode is RoundMode.CAST_FLOOR else -floats.floor(-x)
    size = floats.floor(abs(x))
    if mode is RoundMode.CAST_ROUND:
        size = (abs(x) - size).ge(0.5).select(size + 1.0, size)
    elif mode is RoundMode.CAST_ODD:
        size = abs(x).gt(size).select(2.0 * floats.floor(size * 0.5) + 1.0, size)
    return floats.copy_sign(size, x)


def to_precision(x: Reg, precision: int, lowest_exponent: int, mode: RoundMode) -> Reg:
    """Round FP64 to `precision` bits, with subnormals below `2**lowest_exponent` and no upper limit."""
    leading = (x.bits() & (0x7FF << 52)).view(FP64).at_least(2.0**lowest_exponent).at_most(2.0**200)
    unit = leading * 2.0 ** (1 - precision)
    return integral(x / unit, mode) * unit


def convert(x: Reg, dtype: DType, mode: RoundMode) -> Reg:
    if dtype.integer:
        return floats.saturate(integral(floats.widen(x), mode), dtype)
    if x.dtype.bits == 64 and dtype is not FP32:
        return convert(
            convert(x, FP32, RoundMode.CAST_RINT if (x.dtype, dtype) == (UINT64, BF16) else mode), dtype, mode
        )
    if x.dtype is FP32 and dtype in HALVES and mode is RoundMode.CAST_ROUND:
        # The lowest bit moves a tie just past its middle, and nothing else across one.
        return floats.narrow(abs(x).lt(math.inf).select(x.with_bits(x.bits() | 1), x), dtype)
    wide = _long_as_double(x) if x.dtype.bits == 64 else floats.widen(x).to(FP64)
    return floats.narrow(to_precision(wide, dtype.precision, dtype.lowest_exponent, mode).to(FP32), dtype)


def _long_as_double(x: Reg) -> Reg:
    """Fold the bits that a double cannot hold into one, so that any later rounding still sees them."""
    size = abs(x).view(UINT64)
    sticky = (size | ((size & 0x7FF) + 0x7FF)) & ~0x7FF
    wide = size.ge(1 << 53).select(sticky, size).to(FP64)
    return x.lt(0).select(-wide, wide)


def has_fma(code: Code) -> bool:
    return code.has("fma") or code.has("neon")


def fma(a: Reg, b: Reg, c: Reg) -> Reg:
    dtype = a.dtype
    if dtype is FP32 and has_fma(a.code):
        return a.intrinsic("fma", b, c)
    x, y, addend = (floats.widen(each).to(FP64) for each in (a, b, c))
    product = x * y  # exact
    total = product + addend
    from_addend = total - product
    error = (product - (total - from_addend)) + (addend - from_addend)
    # Round the sum to odd, so that narrowing it rounds as if once.
    inexact = error.lt(0.0) | error.gt(0.0)
    overshot = inexact & (error.signed_bits() ^ total.signed_bits()).lt(0)
    odd = ((total.signed_bits() - overshot.to(INT64)) | inexact.to(INT64)).view(FP64)
    return odd.to(FP32) if dtype is FP32 else floats.narrow(floats.round_to_odd(odd), dtype)
