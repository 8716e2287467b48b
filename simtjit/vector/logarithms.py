"""Logarithms and the inverse hyperbolic functions, as vector code on FP32."""

from __future__ import annotations

import math

from simtjit.support.dtypes import FP32, FP64
from simtjit.vector.floats import INFINITY_BITS, SMALLEST_NORMAL, copy_sign
from simtjit.vector.reg import Reg
from simtjit.vector.series import LOG10_2, fused, polynomial

LOG_SERIES = (  # of (log1p(f) - f) / f**2, where 1 + f is within a factor of sqrt(2) of 1
    *(-0.499999911, 0.333339483, -0.250017822, 0.199621513),
    *(-0.165701091, 0.149169251, -0.143093616, 0.0873943344),
)
SQUARE_SWAMPS_ONE = 2.0**13
_FRACTION = 1 << 23


def _limit(x: Reg) -> Reg:
    """Return the logarithm of 0, infinity, a negative number or NaN. Any other number gives 0."""
    limit = x.eq(0.0).select(x.like(-math.inf), x.lt(0.0).select(math.nan, x))
    return (x.gt(0.0) & x.lt(math.inf)).select(0.0, limit)


def _is_any_unusual(x: Reg) -> Reg:
    """Say whether some lane is not positive, normal and finite."""
    return (x.bits() - _FRACTION).ge(INFINITY_BITS - _FRACTION).ballot().ne(0)


def _exponent_field(x: Reg) -> Reg:
    """Return what to take from the bits of `x` to bring it within a factor of sqrt(2) of 1."""
    return (x.signed_bits() - x.like(math.sqrt(0.5)).signed_bits()) & -_FRACTION


def _split(x: Reg) -> tuple[Reg, Reg]:
    """Return `m` near 1 and a float `n`, with `x == m * 2**n`. If the logarithm is not finite, `n` is it."""

    def parts(normal: Reg) -> tuple[Reg, Reg]:
        field = _exponent_field(normal)
        return (normal.signed_bits() - field).view(FP32), (field >> 23).to(FP32)

    m, n = (x.code.cell(FP32, x.lanes, each) for each in parts(x))
    with x.code.when(_is_any_unusual(x), likely=False):
        is_tiny = x.lt(SMALLEST_NORMAL)
        fraction, exponent = parts(is_tiny.select(x * 2.0**23, x))
        m.set(fraction)
        n.set(is_tiny.select(exponent - 23.0, exponent) + _limit(x))
    return m.get(), n.get()


def _log1p_near_zero(f: Reg) -> Reg:
    return fused(f * f, polynomial(f, LOG_SERIES), f)


def log(x: Reg) -> Reg:
    m, n = _split(x)
    return fused(n, math.log(2), _log1p_near_zero(m - 1.0))


def log2(x: Reg) -> Reg:
    m, n = _split(x)
    return fused(_log1p_near_zero(m - 1.0), math.log2(math.e), n)


def log10(x: Reg) -> Reg:
    m, n = _split(x)
    return fused(n, LOG10_2[0], fused(_log1p_near_zero(m - 1.0), math.log10(math.e), n * LOG10_2[1]))


def log_wide(x: Reg) -> Reg:
    """Return FP64, from the series of `2 * atanh((m - 1) / (m + 1))`."""
    m, n = (each.to(FP64) for each in _split(x))
    s = (m - 1.0) / (m + 1.0)
    return s * polynomial(s * s, [2 / (2 * k + 1) for k in range(7)]) + n * math.log(2)


def _log1p(x: Reg, doublings: Reg | None = None) -> Reg:
    """Return the logarithm of `(1 + x) * 2**doublings`. The sum is formed after scaling, where it loses nothing."""
    rounded = x + 1.0
    field = _exponent_field(rounded)
    four_scales = (x.like(4.0).signed_bits() - field).view(FP32)  # the scale itself may be subnormal
    f = (x.signed_bits() - field).view(FP32) + fused(four_scales, 0.25, -1.0)
    n = (field >> 23).to(FP32)
    result = fused(n if doublings is None else n + doublings, math.log(2), _log1p_near_zero(f))
    return x.code.choose(
        _is_any_unusual(rounded), lambda: _limit(rounded).eq(0.0).select(result, _limit(rounded)), lambda: result, False
    )


def log1p(x: Reg) -> Reg:
    return copy_sign(_log1p(x), x)


def _log_of_twice_if_large(x: Reg, otherwise_less_one: Reg) -> Reg:
    is_large = x.gt(SQUARE_SWAMPS_ONE)
    return _log1p(is_large.select(x - 1.0, otherwise_less_one), is_large.select(x.like(1.0), 0.0))


def asinh(x: Reg) -> Reg:
    size = abs(x)
    root = fused(size, size, 1.0).intrinsic("sqrt")
    return copy_sign(_log_of_twice_if_large(size, fused(size, size / (root + 1.0), size)), x)


def acosh(x: Reg) -> Reg:
    less_one = x.lt(1.0).select(math.nan, x - 1.0)
    return _log_of_twice_if_large(x, less_one + fused(x, x, -1.0).intrinsic("sqrt"))


def atanh(x: Reg) -> Reg:
    size = abs(x)
    return copy_sign(0.5 * _log1p((size + size) / (1.0 - size)), x)
