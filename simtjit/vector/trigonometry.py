"""Trigonometric functions of FP32 as vector code. Arguments are reduced in full, for any finite value."""

from __future__ import annotations

import math

from simtjit.support.dtypes import FP32, FP64, INT32
from simtjit.vector.floats import copy_sign, nearest_even
from simtjit.vector.reg import Reg
from simtjit.vector.series import ROUNDER, fused, nearest_integer, odd_series, polynomial

# In r**2, after the leading term: for |r| <= pi / 4, and for the inverses up to 1 and 1 / 2.
SIN_SERIES = (-0.166666549, 0.00833217353, -0.000195166547)
COS_SERIES = (-0.5, 0.0416666467, -0.00138873614, 2.44377282e-05)
TAN_SERIES = (0.33333385, 0.133314997, 0.0541862436, 0.0206579063, 0.0123833371, -0.00178571104, 0.00526029291)
ATAN_SERIES = (
    *(-0.333331525, 0.199937686, -0.142110243, 0.106658928),
    *(-0.0755199343, 0.0432094261, -0.0163665209, 0.00292035984),
)
ASIN_SERIES = (0.166667521, 0.0749530941, 0.0454691537, 0.0241847411, 0.0421583988)

LARGE = 2.0**17  # from here on, `HALF_PI` is too short
HALF_PI = (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15)  # each piece is an FP32 value
TWO_OVER_PI = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE51  # its first 208 bits
PIECE = 26  # bits: the product of a piece and an FP32 value is exact, with room to add them


def _reduce(x: Reg) -> tuple[Reg, Reg]:
    """Return `r` within pi / 4 of 0, and an INT32 `q`, with `x == r + q * pi / 2` modulo 2 pi."""
    code, is_large = x.code, abs(x).ge(LARGE)
    (n, quadrant), rest = nearest_integer(x, 2 / math.pi), x
    for piece in HALF_PI:
        rest = fused(n, -piece, rest)
    r, q = code.cell(FP32, x.lanes, rest), code.cell(INT32, x.lanes, quadrant)
    with code.when(is_large.ballot().ne(0), likely=False):
        turns = code.out_of_line(_quarter_turns, FP64, x) if x.lanes else _quarter_turns(x)
        whole, bits = nearest_integer(turns, 1.0)
        r.set(is_large.select(((turns - whole) * (math.pi / 2)).to(FP32), rest))
        q.set(is_large.select(bits.to(INT32), quadrant))
    return r.get(), q.get()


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
    sine, cosine = odd_series(r, square, SIN_SERIES), fused(square, polynomial(square, COS_SERIES), 1.0)
    size = (quadrant << 31).lt(0).select(cosine.to(FP32), sine.to(FP32))
    return (size.signed_bits() ^ ((quadrant & 2) << 30)).view(FP32)


def sin(x: Reg) -> Reg:
    return x.eq(0.0).select(x, _sine(*_reduce(x)))


def cos(x: Reg) -> Reg:
    r, quadrant = _reduce(x)
    return _sine(r, quadrant + 1)


def tan(x: Reg) -> Reg:
    r, quadrant = _reduce(x)
    tangent = odd_series(r, r * r, TAN_SERIES)
    return x.eq(0.0).select(x, (quadrant << 31).lt(0).select(-1.0 / tangent, tangent))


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


def _angle(ratio: Reg, is_steep: Reg) -> Reg:
    """Return the arc tangent of a `ratio` from 0 to 1 or, if it `is_steep`, of its reciprocal."""
    angle = odd_series(ratio, ratio * ratio, ATAN_SERIES)
    return is_steep.select(HALF_PI[0] - (angle - HALF_PI[1]), angle)


def atan2(y: Reg, x: Reg) -> Reg:
    rise, run = abs(y), abs(x)
    is_steep = rise.gt(run)
    ratio = is_steep.select(run, rise) / is_steep.select(rise, run)
    angle = _angle(rise.eq(run).select(rise.eq(0.0).select(rise, 1.0), ratio), is_steep)
    return copy_sign(x.signed_bits().lt(0).select(math.pi - angle, angle), y)


def atan(x: Reg) -> Reg:
    size = abs(x)
    return copy_sign(_angle((1.0 / size).at_most(size), size.gt(1.0)), x)


def _arc(x: Reg) -> tuple[Reg, Reg]:
    """Return whether `abs(x)` is above 1 / 2, and then half its arc cosine, or else its arc sine."""
    size = abs(x)
    is_high = size.gt(0.5)
    square = is_high.select(fused(size, -0.5, 0.5), size * size)
    return is_high, odd_series(is_high.select(square.intrinsic("sqrt"), size), square, ASIN_SERIES)


def asin(x: Reg) -> Reg:
    is_high, arc = _arc(x)
    return copy_sign(is_high.select(fused(arc, -2.0, math.pi / 2), arc), x)


def acos(x: Reg) -> Reg:
    is_high, arc = _arc(x)
    return is_high.select(x.lt(0.0).select(fused(arc, -2.0, math.pi), arc + arc), math.pi / 2 - copy_sign(arc, x))
