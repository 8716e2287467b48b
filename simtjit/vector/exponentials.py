"""Exponentials and the hyperbolic functions, as vector code on FP32. A library would run lane by lane."""

from __future__ import annotations

import math

from simtjit.support.dtypes import FP32, FP64, UINT16, UINT32, WARP_SIZE
from simtjit.vector.floats import copy_sign
from simtjit.vector.reg import Reg, joined
from simtjit.vector.series import LN2, ROUNDER, fused, nearest_integer, polynomial, power_of_two

# Both for |r| <= ln(2) / 2. The second is of (expm1(r) - r) / r**2.
EXP_SERIES = (1.0, 1.0, 0.499999934, 0.166665205, 0.0416683899, 0.00836873577, 0.00138145577)
EXPM1_SERIES = (0.49999997, 0.166665465, 0.041667439, 0.00836625323, 0.00138702849)
BEYOND_SINH = 89.5  # half its exponential overflows, and a quarter does not


def _reduce(x: Reg) -> tuple[Reg, Reg, Reg]:
    """Return `r` and both forms of an integer `n`, with `x == r + n * ln(2)`."""
    n, exponent = nearest_integer(x, math.log2(math.e))
    return fused(n, -LN2[1], fused(n, -LN2[0], x)), n, exponent


def _scaled_exp(r: Reg, n: Reg, exponent: Reg) -> Reg:
    """Return `exp(r) * 2**n`. Either way, the scaling rounds once."""
    x = polynomial(r, EXP_SERIES)
    if x.lanes == WARP_SIZE and x.code.has("avx512f"):
        return joined(list(map(_scaled_by_avx512, x.split(2), n.split(2))))
    half = exponent >> 1  # two steps reach the subnormals and infinity
    return x * power_of_two(half) * power_of_two(exponent - half)


def _scaled_by_avx512(x: Reg, n: Reg) -> Reg:
    every_lane, current_rounding = x.code.constant(-1, UINT16), x.code.constant(4, UINT32)
    operands = (each.value for each in (x, n, x, every_lane, current_rounding))
    return Reg(x.code, x.code.call("llvm.x86.avx512.mask.scalef.ps.512", x.value.type, *operands), FP32)


def exp(x: Reg) -> Reg:
    return _scaled_exp(*_reduce(x.at_least(-104.0).at_most(89.0)))


def exp2(x: Reg) -> Reg:
    x = x.at_least(-151.0).at_most(129.0)
    shifted = x + ROUNDER[FP32]
    n = shifted - ROUNDER[FP32]
    return _scaled_exp((x - n) * math.log(2), n, shifted.signed_bits())


def exp_wide(x: Reg) -> Reg:
    """`x` and the result are FP64, and are accurate over FP32's range and a little beyond."""
    x = x.at_least(-130.0).at_most(130.0)
    n, exponent = nearest_integer(x, math.log2(math.e))
    return polynomial(x - n * math.log(2), [1 / math.factorial(k) for k in range(9)]) * power_of_two(exponent)


def exp10(x: Reg) -> Reg:
    """FP64 keeps the powers of ten exact."""
    return exp_wide(x.to(FP64) * math.log(10)).to(FP32)


def _expm1(x: Reg, halvings: int) -> Reg:
    """Return `expm1(x) / 2**halvings`, for an `x` at which that neither overflows nor underflows."""
    r, _, exponent = _reduce(x)
    scale = power_of_two(exponent - halvings)
    return fused(scale, fused(r * r, polynomial(r, EXPM1_SERIES), r), scale - 2.0**-halvings)


def expm1(x: Reg) -> Reg:
    return abs(x).lt(2.0**-25).select(x, _expm1(x.at_least(-20.0).at_most(89.0), 1) * 2.0)


def sinh(x: Reg) -> Reg:
    quarter = _expm1(abs(x).at_most(BEYOND_SINH), 2)
    size = fused(quarter / (quarter + 0.25), 0.5, quarter + quarter)
    return abs(x).lt(2.0**-12).select(x, copy_sign(size, x))


def cosh(x: Reg) -> Reg:
    r, _, exponent = _reduce(abs(x).at_most(BEYOND_SINH))
    quarter = polynomial(r, EXP_SERIES) * power_of_two(exponent - 2)
    return fused(quarter, 2.0, 0.125 / quarter)


def tanh(x: Reg) -> Reg:
    grown = _expm1(abs(x).at_most(10.0) * 2.0, 0)  # from there on the result rounds to 1
    return copy_sign(grown / (grown + 2.0), x)
