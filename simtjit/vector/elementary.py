"""Elementary functions of FP32 as branch-free vector code. A library call would run once per lane."""

from __future__ import annotations

import math

from simtjit.dtypes import FP32, FP64, INT64
from simtjit.vector.floats import SMALLEST_NORMAL, copy_sign, is_nan, nearest_even, polynomial
from simtjit.vector.reg import Reg

# ln 2 in two pieces. The first is short enough that its product with any exponent is exact.
LN2_HIGH = 0.693359375
LN2_LOW = math.log(2) - LN2_HIGH

# A minimax fit of exp(r) for |r| <= ln(2) / 2.
EXP_SERIES = (1.0, 1.0, 0.499999934, 0.166665205, 0.0416683899, 0.00836873577, 0.00138145577)

# Adding one of these rounds to an integer, and leaves that integer in the sum's low bits.
ROUNDER = {FP32: 1.5 * 2**23, FP64: 1.5 * 2**52}


def sqrt(x: Reg) -> Reg:
    return x.intrinsic("sqrt")


def rsqrt(x: Reg) -> Reg:
    return 1.0 / sqrt(x)


def exp(x: Reg) -> Reg:
    x = x.at_least(-104.0).at_most(89.0)
    shifted = x * math.log2(math.e) + ROUNDER[FP32]
    n = shifted - ROUNDER[FP32]
    r = x - n * LN2_HIGH - n * LN2_LOW
    series = polynomial(r, EXP_SERIES)
    return scale(series, shifted.signed_bits() - x.like(ROUNDER[FP32]).signed_bits())


def scale(x: Reg, exponent: Reg) -> Reg:
    """Return `x * 2**exponent` for an INT32 exponent within 252 of 0. Two steps reach subnormals and infinity."""
    half = exponent >> 1
    return x * ((half + 127) << 23).view(FP32) * ((exponent - half + 127) << 23).view(FP32)


def split(x: Reg) -> tuple[Reg, Reg]:
    """Return `m` and an INT32 `e` with `x == m * 2**e` and `m` within a factor of sqrt(2) of 1, for finite `x > 0`."""
    tiny = x.lt(SMALLEST_NORMAL)
    bits = tiny.select(x * 2.0**23, x).signed_bits()
    exponent = (bits - x.like(math.sqrt(0.5)).signed_bits()) >> 23
    return (bits - (exponent << 23)).view(FP32), tiny.select(exponent - 23, exponent)


def with_logarithm_limits(x: Reg, logarithm: Reg) -> Reg:
    limit = x.eq(0.0).select(-math.inf, x.lt(0.0).select(math.nan, x))
    return (x.gt(0.0) & x.lt(math.inf)).select(logarithm, limit.to(logarithm.dtype))


def log_near_one(m: Reg, terms: int) -> Reg:
    """Sum the series of `2 * atanh((m - 1) / (m + 1))`, arranged so that the leading term, `m - 1`, is exact."""
    f = m - 1.0
    s = f / (m + 1.0)
    square = s * s
    return f - s * (f - square * polynomial(square, [2 / (2 * k + 3) for k in range(terms)]))


def log(x: Reg) -> Reg:
    m, exponent = split(x)
    n = exponent.to(FP32)
    return with_logarithm_limits(x, n * LN2_LOW + log_near_one(m, 4) + n * LN2_HIGH)


def exp2_wide(x: Reg) -> Reg:
    """Return `2**x` for FP64 `x`, to FP32's range and a little more than its precision."""
    x = x.at_least(-200.0).at_most(200.0)
    shifted = x + ROUNDER[FP64]
    series = polynomial(x - (shifted - ROUNDER[FP64]), [math.log(2) ** k / math.factorial(k) for k in range(9)])
    return series * ((shifted.view(INT64) + 1023) << 52).view(FP64)


def power(x: Reg, y: Reg) -> Reg:
    size = abs(x)
    m, exponent = split(size)
    log2 = with_logarithm_limits(size, exponent.to(FP64) + log_near_one(m.to(FP64), 6) * math.log2(math.e))
    magnitude = size.eq(1.0).select(1.0, exp2_wide(log2 * y.to(FP64)).to(FP32))
    whole = nearest_even(y).eq(y)
    odd = whole & nearest_even(y * 0.5).ne(y * 0.5)
    undefined = (x.lt(0.0) & size.lt(math.inf) & ~whole) | (is_nan(y) & x.ne(1.0))
    return y.eq(0.0).select(1.0, undefined.select(math.nan, odd.select(copy_sign(magnitude, x), magnitude)))
