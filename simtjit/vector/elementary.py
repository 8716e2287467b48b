"""Roots, powers, lengths and the error functions, as vector code on FP32. `*_wide` works in FP64."""

from __future__ import annotations

import functools
import math
import operator

from simtjit.support.dtypes import FP32, FP64, INT32
from simtjit.vector.exponentials import exp, exp_wide
from simtjit.vector.floats import copy_sign, is_nan, nearest_even
from simtjit.vector.logarithms import log_wide
from simtjit.vector.reg import Reg
from simtjit.vector.series import fused, polynomial

RCBRT_BITS = 0x54A2FA8C  # less a third of a number's bits, this is within 4% of its reciprocal cube root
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


def cbrt(x: Reg) -> Reg:
    """Refine a guess at the reciprocal, which needs no division, and then the root. A cube gives its exact root."""
    is_tiny = abs(x).lt(2.0**-90)  # the last step's residue must not be subnormal
    size = abs(x) * is_tiny.select(x.like(2.0**60), 1.0)
    y = (RCBRT_BITS - (size.signed_bits().to(FP32) * (1 / 3)).to(INT32)).view(FP32)
    error = fused(size * y * y, -y, 1.0)
    y = fused(y * error, polynomial(error, (1 / 3, 2 / 9, 14 / 81)), y)
    root = size * (y * y)
    root = fused(fused(root * root, -root, size), y * y * (1 / 3), root) * is_tiny.select(x.like(2.0**-20), 1.0)
    return (x + x).eq(x).select(x, copy_sign(root, x))


def rcbrt(x: Reg) -> Reg:
    return 1.0 / cbrt(x)


def power(x: Reg, y: Reg) -> Reg:
    """FP64 keeps a power that FP32 can hold exact."""
    size = abs(x)
    plain = exp_wide(log_wide(size) * y.to(FP64)).to(FP32)

    def with_special_lanes() -> Reg:
        magnitude, whole = size.eq(1.0).select(1.0, plain), nearest_even(y).eq(y)
        odd = whole & nearest_even(y * 0.5).ne(y * 0.5)
        undefined = (x.lt(0.0) & size.lt(math.inf) & ~whole) | (is_nan(y) & x.ne(1.0))
        return y.eq(0.0).select(1.0, undefined.select(math.nan, odd.select(copy_sign(magnitude, x), magnitude)))

    return x.code.choose((x.gt(0.0) & ~is_nan(plain)).ballot().eq(-1), lambda: plain, with_special_lanes, likely=True)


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
    tail = t * polynomial(t, ERFCX_SERIES) * exp_wide(-(size * size))
    return x.lt(0.0).select(2.0 - tail, tail)


def erfc(x: Reg) -> Reg:
    return _erfc_wide(x.to(FP64)).to(FP32)


def normcdf(x: Reg) -> Reg:
    return (0.5 * _erfc_wide(x.to(FP64) * -math.sqrt(0.5))).to(FP32)
