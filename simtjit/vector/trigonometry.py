"""Trigonometric functions of FP32 as vector code. Arguments are reduced in FP64, in full for any finite value."""

from __future__ import annotations

import math

from simtjit.dtypes import FP32, FP64, INT32
from simtjit.vector.elementary import ROUNDER, sqrt
from simtjit.vector.floats import copy_sign, nearest_even, polynomial
from simtjit.vector.reg import Reg

SIN_SERIES = (-0.166666549, 0.00833217353, -0.000195166547)  # minimax in r**2, for |r| <= pi / 4
COS_SERIES = (-0.5, 0.0416666467, -0.00138873614, 2.44377282e-05)

LARGE = 2.0**20
HALF_PI = (1.5707963267341256, 6.077100506506192e-11)  # the first has 33 bits, so its multiples below LARGE are exact
TWO_OVER_PI = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE51  # its first 208 bits
PIECE = 26  # bits: the product of a piece and an FP32 value is exact, with room to add them


def _reduce(x: Reg) -> tuple[Reg, Reg]:
    """Return FP64 `r` within pi / 4 of 0, and an INT32 `q`, with `x == r + q * pi / 2` modulo 2 pi."""
    code, wide = x.code, x.to(FP64)
    is_large = abs(x).ge(LARGE)

    def with_large_lanes() -> Reg:
        turns = code.out_of_line(_quarter_turns, FP64, x) if x.lanes else _quarter_turns(x)
        return is_large.select(turns * (math.pi / 2), wide)

    wide = code.choose(is_large.ballot().eq(0), lambda: wide, with_large_lanes, likely=True)
    shifted = wide * (2 / math.pi) + ROUNDER[FP64]
    n = shifted - ROUNDER[FP64]
    return wide - n * HALF_PI[0] - n * HALF_PI[1], shifted.bits().to(INT32)


def _quarter_turns(x: Reg) -> Reg:
    """Return `x * 2 / pi` modulo 4. Whole turns are dropped from each exact partial product."""
    wide, count = x.to(FP64), TWO_OVER_PI.bit_length() // PIECE
    total = wide.like(0.0)
    for place in range(1, count + 1):
        piece = math.ldexp((TWO_OVER_PI >> (count - place) * PIECE) % (1 << PIECE), -place * PIECE)
        part = wide * piece
        total = total + (part - 4.0 * nearest_even(part * 0.25))
        total = total - 4.0 * nearest_even(total * 0.25)
    return total


def _sine(r: Reg, quadrant: Reg) -> Reg:
    """Return `sin(r + quadrant * pi / 2)`, in the precision of `r`, as FP32."""
    square = r * r
    sine = r * square * polynomial(square, SIN_SERIES) + r
    cosine = square * polynomial(square, COS_SERIES) + 1.0
    size = (quadrant << 31).lt(0).select(cosine.to(FP32), sine.to(FP32))
    return (size.signed_bits() ^ ((quadrant & 2) << 30)).view(FP32)


def sin(x: Reg) -> Reg:
    r, quadrant = _reduce(x)
    return x.eq(0.0).select(x, _sine(r.to(FP32), quadrant))


def cos(x: Reg) -> Reg:
    r, quadrant = _reduce(x)
    return _sine(r.to(FP32), quadrant + 1)


def tan(x: Reg) -> Reg:
    r, quadrant = _reduce(x)
    return x.eq(0.0).select(x, _sine(r, quadrant) / _sine(r, quadrant + 1))


def _reduce_half_turns(x: Reg) -> tuple[Reg, Reg]:
    # From 2**24 up every FP32 value is even. Infinity becomes NaN.
    wide = abs(x).lt(2.0**24).select(x, x * 0.0).to(FP64)
    shifted = wide + wide + ROUNDER[FP64]
    return (wide - (shifted - ROUNDER[FP64]) * 0.5) * math.pi, shifted.bits().to(INT32)


def sinpi(x: Reg) -> Reg:
    sine = _sine(*_reduce_half_turns(x))
    return sine.eq(0.0).select(copy_sign(sine, x), sine)


def cospi(x: Reg) -> Reg:
    r, quadrant = _reduce_half_turns(x)
    return _sine(r, quadrant + 1) + 0.0  # the addition turns -0 into +0


def tanpi(x: Reg) -> Reg:
    return sinpi(x) / cospi(x)


def _angle(y: Reg, x: Reg) -> Reg:
    """Return C's `atan2` of two FP64 values, as FP32."""
    rise, run = abs(y), abs(x)
    steep = rise.gt(run)
    small, large = steep.select(run, rise), steep.select(rise, run)
    ratio = rise.eq(run).select(rise.ne(0.0).to(FP64), small / large)
    folded = ratio.gt(math.tan(math.pi / 8))
    t = folded.select((ratio - 1.0) / (ratio + 1.0), ratio)
    angle = t * polynomial(t * t, [(-1) ** k / (2 * k + 1) for k in range(10)])
    angle = folded.select(angle + math.pi / 4, angle)
    angle = steep.select(math.pi / 2 - angle, angle)
    return copy_sign(x.signed_bits().lt(0).select(math.pi - angle, angle), y).to(FP32)


def atan2(y: Reg, x: Reg) -> Reg:
    return _angle(y.to(FP64), x.to(FP64))


def atan(x: Reg) -> Reg:
    return atan2(x, x.like(1.0))


def asin(x: Reg) -> Reg:
    wide = x.to(FP64)
    return _angle(wide, sqrt(1.0 - wide * wide))


def acos(x: Reg) -> Reg:
    wide = x.to(FP64)
    return _angle(sqrt(1.0 - wide * wide), wide)
