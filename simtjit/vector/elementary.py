"""Exponentials, logarithms and their kin, as branch-free vector code on FP32. A library would run lane by lane.

The commonest functions compute in FP32. Those named `*_wide`, and their users, work in FP64 and round once.
Coefficients that are spelled out are minimax fits.
"""

from __future__ import annotations

import functools
import math
import operator

from simtjit.dtypes import FP32, FP64, UINT16, UINT32, WARP_SIZE
from simtjit.vector.floats import SMALLEST_NORMAL, copy_sign, is_nan, nearest_even, polynomial
from simtjit.vector.reg import Reg, joined

# Constants in two pieces. The first is short enough that its product with any exponent is exact.
LN2 = (0.693359375, math.log(2) - 0.693359375)
LOG10_2 = (0.301025390625, math.log10(2) - 0.301025390625)

# Adding one of these rounds to an integer, and leaves that integer in the sum's low bits.
ROUNDER = {FP32: 1.5 * 2**23, FP64: 1.5 * 2**52}

EXP_SERIES = (1.0, 1.0, 0.499999934, 0.166665205, 0.0416683899, 0.00836873577, 0.00138145577)  # |r| <= ln(2) / 2
TANH_SERIES = (-0.333332839, 0.133314912, -0.0537434953, 0.020650579, -0.00571703656)  # in x**2, for |x| <= 0.625
ERF_SERIES = (1.12837917, -0.376126258, 0.112835851, -0.0268538119, 0.00518832756, -0.000801019253, 7.85385775e-05)
LOG_ERFC_SERIES = (-1.84960552, -2.63896682, -0.843118336, -0.0415006904, 0.00989089588, -0.00182616638, 0.000185574893)
ERFCX_SERIES = (  # erfcx(x) / t in t = 2 / (2 + x), for x from 0 to 11
    *(0.282098044, 0.281988861, 0.248351638, 0.163652965, 0.151875731, -0.252869412),
    *(0.567020441, -1.11875633, 1.17151221, -0.677482399, 0.210323635, -0.0277153871),
)


def sqrt(x: Reg) -> Reg:
    return x.intrinsic("sqrt")


def rsqrt(x: Reg) -> Reg:
    return 1.0 / sqrt(x)


def rcp(x: Reg) -> Reg:
    return 1.0 / x


def to_integer(x: Reg) -> tuple[Reg, Reg]:
    """Return the integer nearest to a moderate `x`, as a float and as a signed integer of the same width."""
    shifted = x + ROUNDER[x.dtype]
    return shifted - ROUNDER[x.dtype], shifted.signed_bits() - x.like(ROUNDER[x.dtype]).signed_bits()


def _scaled_exp(r: Reg, n: Reg, exponent: Reg) -> Reg:
    """Return `exp(r) * 2**n`. `exponent` is `n` as an integer. Either way, the scaling rounds once."""
    x = polynomial(r, EXP_SERIES)
    if x.lanes == WARP_SIZE and x.code.has("avx512f"):
        return joined(list(map(_scaled_by_avx512, x.split(2), n.split(2))))
    half = exponent >> 1  # two steps reach the subnormals and infinity
    return x * ((half + 127) << 23).view(FP32) * ((exponent - half + 127) << 23).view(FP32)


def _scaled_by_avx512(x: Reg, n: Reg) -> Reg:
    every_lane, current_rounding = x.code.constant(-1, UINT16), x.code.constant(4, UINT32)
    operands = (each.value for each in (x, n, x, every_lane, current_rounding))
    return Reg(x.code, x.code.call("llvm.x86.avx512.mask.scalef.ps.512", x.value.type, *operands), FP32)


def exp(x: Reg) -> Reg:
    x = x.at_least(-104.0).at_most(89.0)
    n, exponent = to_integer(x * math.log2(math.e))
    return _scaled_exp(x - n * LN2[0] - n * LN2[1], n, exponent)


def exp2(x: Reg) -> Reg:
    x = x.at_least(-151.0).at_most(129.0)
    n, exponent = to_integer(x)
    return _scaled_exp((x - n) * math.log(2), n, exponent)


def exp10(x: Reg) -> Reg:
    return _exp_wide(x.to(FP64) * math.log(10)).to(FP32)


def _expm1_parts(x: Reg) -> tuple[Reg, Reg]:
    """Return `s` and `p` with `exp(x) == s * (1 + p)`, over FP32's range and a little beyond."""
    x = x.at_least(-130.0).at_most(130.0)
    n, exponent = to_integer(x * math.log2(math.e))
    r = x - n * math.log(2)
    return ((exponent + 1023) << 52).view(FP64), r * polynomial(r, [1 / math.factorial(k) for k in range(1, 9)])


def _exp_wide(x: Reg) -> Reg:
    scale, rest = _expm1_parts(x)
    return scale * rest + scale


def _expm1_wide(x: Reg) -> Reg:
    scale, rest = _expm1_parts(x)
    return scale * rest + (scale - 1.0)


def expm1(x: Reg) -> Reg:
    return copy_sign(_expm1_wide(x.to(FP64)).to(FP32), x)


def sinh(x: Reg) -> Reg:
    grown = _expm1_wide(abs(x).to(FP64))
    return copy_sign((0.5 * (grown + grown / (grown + 1.0))).to(FP32), x)


def cosh(x: Reg) -> Reg:
    grown = _exp_wide(abs(x).to(FP64))
    return (0.5 * grown + 0.5 / grown).to(FP32)


def tanh(x: Reg) -> Reg:
    size, square = abs(x), x * x
    near_zero = size * square * polynomial(square, TANH_SERIES) + size
    twice = (size + size).at_most(20.0)  # from there on the result rounds to 1, so one step scales far enough
    n, exponent = to_integer(twice * math.log2(math.e))
    grown = polynomial(twice - n * LN2[0] - n * LN2[1], EXP_SERIES) * ((exponent + 127) << 23).view(FP32)
    return copy_sign(size.lt(0.625).select(near_zero, 1.0 - 2.0 / (grown + 1.0)), x)


def _split(x: Reg) -> tuple[Reg, Reg]:
    """Return `m` and a float `e` with `x == m * 2**e` and `m` within a factor of sqrt(2) of 1, for finite `x > 0`."""
    if x.dtype is FP64:
        exponent = (x.bits() + (x.like(1.0).bits() - x.like(math.sqrt(0.5)).bits())) >> 52
        as_float = (exponent | x.like(2.0**52).bits()).view(FP64) - (2.0**52 + 1023)
        return (x.bits() - ((exponent - 1023) << 52)).view(FP64), as_float
    tiny = x.lt(SMALLEST_NORMAL)
    bits = tiny.select(x * 2.0**23, x).signed_bits()
    exponent = (bits - x.like(math.sqrt(0.5)).signed_bits()) >> 23
    return (bits - (exponent << 23)).view(FP32), tiny.select(exponent - 23, exponent).to(FP32)


def _with_logarithm_limits(x: Reg, logarithm: Reg) -> Reg:
    limit = x.eq(0.0).select(x.like(-math.inf), x.lt(0.0).select(math.nan, x))
    return (x.gt(0.0) & x.lt(math.inf)).select(logarithm, limit)


def _log_near_one(m: Reg) -> Reg:
    """Sum the series of `2 * atanh((m - 1) / (m + 1))`, arranged so that the leading term, `m - 1`, is exact."""
    f = m - 1.0
    s = f / (m + 1.0)
    square = s * s
    return f - s * (f - square * polynomial(square, [2 / (2 * k + 3) for k in range(4 if m.dtype is FP32 else 6)]))


def log(x: Reg) -> Reg:
    m, n = _split(x)
    return _with_logarithm_limits(x, n * LN2[1] + _log_near_one(m) + n * LN2[0])


def log2(x: Reg) -> Reg:
    m, n = _split(x)
    return _with_logarithm_limits(x, _log_near_one(m) * math.log2(math.e) + n)


def log10(x: Reg) -> Reg:
    m, n = _split(x)
    return _with_logarithm_limits(x, n * LOG10_2[1] + _log_near_one(m) * math.log10(math.e) + n * LOG10_2[0])


def _log_wide(x: Reg) -> Reg:
    """`x` is FP32 or FP64."""
    m, n = _split(x)
    return _log_near_one(m.to(FP64)) + _with_logarithm_limits(x, n).to(FP64) * math.log(2)


def _log1p_wide(x: Reg) -> Reg:
    return abs(x).lt(2.0**-26).select(x, _log_wide(x + 1.0))


def log1p(x: Reg) -> Reg:
    return _log1p_wide(x.to(FP64)).to(FP32)


def asinh(x: Reg) -> Reg:
    size = abs(x).to(FP64)
    return abs(x).lt(2.0**-13).select(x, copy_sign(_log_wide(size + sqrt(size * size + 1.0)).to(FP32), x))


def acosh(x: Reg) -> Reg:
    wide = x.to(FP64)
    return x.lt(1.0).select(math.nan, _log_wide(wide + sqrt(wide * wide - 1.0)).to(FP32))


def atanh(x: Reg) -> Reg:
    size = abs(x).to(FP64)
    return copy_sign((0.5 * _log1p_wide((size + size) / (1.0 - size))).to(FP32), x)


def _root(x: Reg, exponent: float) -> Reg:
    return copy_sign(_exp_wide(_log_wide(abs(x)) * exponent).to(FP32), x)


def cbrt(x: Reg) -> Reg:
    return _root(x, 1 / 3)


def rcbrt(x: Reg) -> Reg:
    return _root(x, -1 / 3)


def power(x: Reg, y: Reg) -> Reg:
    size = abs(x)
    magnitude = size.eq(1.0).select(1.0, _exp_wide(_log_wide(size) * y.to(FP64)).to(FP32))
    whole = nearest_even(y).eq(y)
    odd = whole & nearest_even(y * 0.5).ne(y * 0.5)
    undefined = (x.lt(0.0) & size.lt(math.inf) & ~whole) | (is_nan(y) & x.ne(1.0))
    return y.eq(0.0).select(1.0, undefined.select(math.nan, odd.select(copy_sign(magnitude, x), magnitude)))


def _length_wide(*parts: Reg) -> Reg:
    squares = (each.to(FP64) * each.to(FP64) for each in parts)
    is_infinite = functools.reduce(operator.or_, (abs(each).eq(math.inf) for each in parts))
    return is_infinite.select(math.inf, sqrt(functools.reduce(operator.add, squares)))


def length(*parts: Reg) -> Reg:
    return _length_wide(*parts).to(FP32)


def reciprocal_length(*parts: Reg) -> Reg:
    return (1.0 / _length_wide(*parts)).to(FP32)


def erf(x: Reg) -> Reg:
    size = abs(x).at_most(4.0)
    tail = 1.0 - exp(polynomial(size - 1.0, LOG_ERFC_SERIES))
    return copy_sign(size.lt(1.0).select(size * polynomial(size * size, ERF_SERIES), tail), x)


def _erfc_wide(x: Reg) -> Reg:
    size = abs(x).at_most(11.0)
    t = 2.0 / (size + 2.0)
    tail = t * polynomial(t, ERFCX_SERIES) * _exp_wide(-(size * size))
    return x.lt(0.0).select(2.0 - tail, tail)


def erfc(x: Reg) -> Reg:
    return _erfc_wide(x.to(FP64)).to(FP32)


def normcdf(x: Reg) -> Reg:
    return (0.5 * _erfc_wide(x.to(FP64) * -math.sqrt(0.5))).to(FP32)
