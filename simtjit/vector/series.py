"""What the approximate functions are built from. Their coefficients, where spelled out, are minimax fits."""

from __future__ import annotations

import math
from collections.abc import Sequence

from simtjit.support.dtypes import FP32, FP64
from simtjit.vector import rounding
from simtjit.vector.reg import Operand, Reg

# Constants in two pieces. The first is short enough that its product with any exponent is exact.
LN2 = (0.693359375, math.log(2) - 0.693359375)
LOG10_2 = (0.301025390625, math.log10(2) - 0.301025390625)

# Adding one of these rounds to an integer, and leaves that integer in the sum's low bits.
ROUNDER = {FP32: 1.5 * 2**23, FP64: 1.5 * 2**52}


def fused(a: Reg, b: Operand, c: Operand) -> Reg:
    """Return `a * b + c`, the same on every host: FP32 always rounds once, and FP64, which has bits to spare, twice."""
    if a.dtype is FP64:
        return a * b + c
    operands = a, a.like(b), a.like(c)
    if rounding.has_fma(a.code) or not any(each.lanes for each in operands):
        return rounding.fma(*operands)
    return a.code.out_of_line(rounding.fma, FP32, *operands)


def polynomial(x: Reg, coefficients: Sequence[float]) -> Reg:
    """Evaluate by Horner's rule, lowest power first in `coefficients`."""
    if len(coefficients) > (4 if x.dtype is FP64 else 7):  # two short chains hide more latency
        square = x * x
        return fused(x, polynomial(square, coefficients[1::2]), polynomial(square, coefficients[0::2]))
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fused(total, x, coefficient)
    return total


def odd_series(x: Reg, square: Reg, coefficients: Sequence[float]) -> Reg:
    """Return `x + c0 * x**3 + c1 * x**5 + ...`."""
    return fused(x * square, polynomial(square, coefficients), x)


def nearest_integer(x: Reg, factor: float) -> tuple[Reg, Reg]:
    """Return the integer nearest to a moderate `x * factor`: as a float, and in the low bits of a signed integer."""
    shifted = fused(x, factor, ROUNDER[x.dtype])
    return shifted - ROUNDER[x.dtype], shifted.signed_bits()


def power_of_two(exponent: Reg) -> Reg:
    """Only the low bits of `exponent` count, and the result must be normal."""
    return ((exponent + 127) << 23).view(FP32) if exponent.dtype.bits == 32 else ((exponent + 1023) << 52).view(FP64)
