"""Python's `//` and `%`, and C's `/` and `%`. No host divides vectors of integers."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import ClassVar, NamedTuple

import numpy as np

from simtjit.ir.nodes import Apply, known_integer
from simtjit.ir.ranges import Range
from simtjit.ir.signatures import INTEGER, NUMBER, Signature
from simtjit.ops.integers import high_product
from simtjit.ops.registry import IN_SOFTWARE, Lanes, Operator, Warp, register
from simtjit.support.dtypes import FP64, INT32, UINT32, UINT64, WARP_SIZE
from simtjit.vector import floats
from simtjit.vector.code import Code, Pointer
from simtjit.vector.emitter import Emitter
from simtjit.vector.moves import RUN
from simtjit.vector.reg import Reg


class Division(Operator):
    """A separate check rules out an integer zero in active lanes."""

    ignores_width = True
    cost = 30
    part: ClassVar[int]  # 0 for the quotient, 1 for the remainder

    def cycles_on_chip(self, node: Apply) -> int:
        return IN_SOFTWARE if known_integer(node.operands[1]) is None else 2


class FlooredDivision(Division):
    """Python's `divmod`. A float zero gives NaN."""

    signature = Signature((NUMBER, NUMBER), NUMBER)

    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        if node.dtype.floating:
            return floats.in_fp32(lambda a, b: _float_divmod(a, b)[self.part], left, right)
        return _floored(left, right, self.part)

    def reference(self, warp: Warp, node: Apply, left: Lanes, right: Lanes) -> Lanes:
        if node.dtype.floating:
            result = np.divmod(left.astype(np.float32), right.astype(np.float32))[self.part]
            return np.where(right == 0, np.float32("nan"), result).astype(node.dtype.numpy)
        pairs = zip(left.tolist(), right.tolist(), strict=True)
        return np.array([node.dtype.wrap(divmod(a, b or 1)[self.part]) for a, b in pairs], node.dtype.numpy)


@register("floor_divide")
class FloorDivide(FlooredDivision):
    right_identity = 1
    part = 0

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        left, right = ranges
        if right.low < 0 or right.high == 0:
            return None
        return Range.around(*(a // max(b, 1) for a in left for b in right))


@register("modulo")
class Modulo(FlooredDivision):
    part = 1

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        left, right = ranges
        if right.low < 0 or right.high == 0:
            return None
        return Range(0, right.high - 1 if left.low < 0 else min(left.high, right.high - 1))


class TruncatedDivision(Division):
    """C's. The lowest value over -1 wraps. Where neither operand can be negative, `simplify` makes it `floored`."""

    signature = Signature((INTEGER, INTEGER), INTEGER)
    floored: ClassVar[str]

    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        if not node.dtype.signed:
            return _floored(left, right, self.part)
        if node.dtype.bits < 64 or (right.known is not None and right.known > 0):
            return _truncated_divmod(left, right)[self.part]
        size = left.with_bits(_floored(abs(left).bits(), abs(right).bits(), self.part))
        return (left if self.part else left ^ right).lt(0).select(-size, size)

    def reference(self, warp: Warp, node: Apply, left: Lanes, right: Lanes) -> Lanes:
        pairs = list(zip(left.tolist(), right.tolist(), strict=True))
        quotients = (int(Fraction(a, b or 1)) for a, b in pairs)
        results = ((quotient, a - quotient * b)[self.part] for quotient, (a, b) in zip(quotients, pairs, strict=True))
        return np.array(list(map(node.dtype.wrap, results)), node.dtype.numpy)


@register("truncated_divide")
class TruncatedDivide(TruncatedDivision):
    right_identity = 1
    part, floored = 0, "floor_divide"

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        left, right = ranges
        if right.low < 0:
            return Range.around(*left, -left.low, -left.high)
        return Range.around(*(int(Fraction(a, max(b, 1))) for a in left for b in right))


@register("truncated_modulo")
class TruncatedModulo(TruncatedDivision):
    part, floored = 1, "modulo"

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        left, most = ranges[0], max(*map(abs, ranges[1]), 1) - 1
        return Range(max(min(left.low, 0), -most), min(max(left.high, 0), most))


@register("reciprocal")
class Reciprocal(Operator):
    """The multiplier with which `quotient` divides by a UINT32, after Granlund and Montgomery. 0 counts as 1."""

    class Attrs(NamedTuple):
        dividend_bits: int  # 31 or 32

    signature = Signature((UINT32,), UINT32)
    cost = 20

    def lower(self, emit: Emitter, node: Apply, divisor: Reg) -> Reg:
        divisor = divisor.at_least(1)
        wide, power = divisor.to(UINT64), 1 << _ceiling_log2(divisor).to(UINT64)
        if node.attrs.dividend_bits == 31:
            return (((power << 31) + (wide - 1)) / wide).to(UINT32)
        return (((power - wide) << 32) / wide + 1).to(UINT32)


@register("ceiling_log2")
class CeilingLog2(Operator):
    signature = Signature((UINT32,), UINT32)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range(0, 32)

    def lower(self, emit: Emitter, node: Apply, number: Reg) -> Reg:
        return _ceiling_log2(number.at_least(1))


@register("quotient")
class Quotient(Operator):
    """From a UINT32, and its divisor's `reciprocal` and `ceiling_log2`. The divisor has no more bits than it."""

    Attrs, signature = Reciprocal.Attrs, Signature((UINT32,) * 3, UINT32)
    cost = 4

    def lower(self, emit: Emitter, node: Apply, dividend: Reg, multiplier: Reg, shift: Reg) -> Reg:
        if node.attrs.dividend_bits == 31 and not dividend.lanes:
            return ((dividend.to(UINT64) * multiplier.to(UINT64)) >> (shift + 31).to(UINT64)).to(UINT32)
        if node.attrs.dividend_bits == 31:
            return high_product(dividend + dividend, multiplier) >> (shift & 31)
        high, first = high_product(dividend, multiplier), shift.at_most(1)
        return (high + ((dividend - high) >> first)) >> (shift - first)


def _ceiling_log2(positive: Reg) -> Reg:
    return 32 - (positive - 1).intrinsic("ctlz", flag=False)


def _floored(left: Reg, right: Reg, part: int) -> Reg:
    code, dtype = left.code, left.dtype
    if dtype.bits == 64 and left.lanes and not right.lanes:
        lanes = code.spill(0, left)
        code.routine(_long_by_one_divisor, part, lanes, right)
        return lanes.load(WARP_SIZE)
    if dtype.bits == 64 and right.lanes:
        return code.out_of_line((_long_quotient, _long_modulo)[part], dtype, left, right)
    if dtype is UINT32 and left.lanes and not right.lanes and right.known is None:
        return _by_reciprocal(left, right.at_least(1))[part]
    return _integer_divmod(left, right)[part]


def _truncated_divmod(left: Reg, right: Reg) -> tuple[Reg, Reg]:
    # LLVM leaves a zero divisor, and the lowest value over -1, undefined in inactive lanes too.
    dtype = left.dtype
    if right.known is not None and right.known > 0:
        quotient = left / right
    else:
        divisor = (right.eq(0) | right.eq(-1) if dtype.signed else right.eq(0)).select(1, right)
        if left.lanes or right.lanes:  # doubles hold 32 bits exactly
            quotient = (left.to(FP64) / divisor.to(FP64)).to(UINT32 if dtype is UINT32 else INT32).to(dtype)
        else:
            quotient = left / divisor
        if dtype.signed:
            quotient = right.eq(-1).select(-left, quotient)
    return quotient, left - quotient * right


def _integer_divmod(left: Reg, right: Reg) -> tuple[Reg, Reg]:
    dtype, (quotient, remainder) = left.dtype, _truncated_divmod(left, right)
    if not dtype.signed:
        return quotient, remainder
    rounded_up = remainder.ne(0) & (remainder ^ right).lt(0)
    return quotient - rounded_up.to(dtype), rounded_up.select(remainder + right, remainder)


def _by_reciprocal(left: Reg, right: Reg) -> tuple[Reg, Reg]:
    """Barrett's reduction by a positive scalar: the first quotient is too small by one at most."""
    negative = left >> (left.dtype.bits - 1) if left.dtype.signed else left.like(0)  # ~(~a // b) is a // b
    size, divisor = (left ^ negative).bits(), right.bits()
    quotient = high_product(size, divisor.like(-1) / divisor)
    remainder = size - quotient * divisor
    is_short = remainder.ge(divisor)
    quotient, remainder = quotient + is_short.to(size.dtype), is_short.select(remainder - divisor, remainder)
    return left.with_bits(quotient) ^ negative, (left.with_bits(remainder) ^ negative) + (right & negative)


def _long_by_one_divisor(code: Code, part: int, lanes: Pointer, right: Reg) -> None:
    def small() -> None:
        lanes.store(_by_reciprocal(lanes.load(WARP_SIZE).to(UINT32), right.to(UINT32))[part].to(right.dtype))

    def large() -> None:
        with code.count(WARP_SIZE, RUN) as start:
            (lanes + start).store(_by_reciprocal((lanes + start).load(RUN), right)[part])

    def one_by_one() -> None:
        with code.count(WARP_SIZE) as lane:
            (lanes + lane).store(_integer_divmod((lanes + lane).load(), right)[part])

    is_large = ((lanes.load(WARP_SIZE) | right).bits() >> 32).ne(0).any()
    code.choose(right.gt(0), lambda: code.choose(is_large, large, small, None), one_by_one, None)


def _long_divmod(left: Reg, right: Reg, part: int) -> Reg:
    code = left.code

    def through_doubles() -> Reg:
        a, b = left.to(INT32), right.to(INT32).at_least(1)
        quotient = (a.to(FP64) / b.to(FP64)).to(INT32)
        return (quotient, a - quotient * b)[part].to(left.dtype)

    def one_by_one() -> Reg:
        return code.lane_by_lane(lambda a, b: _integer_divmod(a, b)[part], left.dtype, left, right)

    small = (left | right).bits().le(INT32.highest).ballot().eq(-1)
    return code.choose(small, through_doubles, one_by_one, None)


def _long_quotient(left: Reg, right: Reg) -> Reg:
    return _long_divmod(left, right, 0)


def _long_modulo(left: Reg, right: Reg) -> Reg:
    return _long_divmod(left, right, 1)


def fmod(left: Reg, right: Reg) -> Reg:
    return left.code.call_c_per_lane("fmodf", left, right)


def _float_divmod(left: Reg, right: Reg) -> tuple[Reg, Reg]:
    remainder = fmod(left, right)
    quotient = (left - remainder) / right
    wrong_sign = remainder.ne(0.0) & (right.lt(0.0) ^ remainder.lt(0.0))
    quotient = wrong_sign.select(quotient - 1.0, quotient)
    zero = left.like(0.0)
    modulo = remainder.eq(0.0).select(floats.copy_sign(zero, right), wrong_sign.select(remainder + right, remainder))
    whole = floats.floor(quotient)
    whole = (quotient - whole).gt(0.5).select(whole + 1.0, whole)
    return quotient.eq(0.0).select(floats.copy_sign(zero, left / right), whole), modulo
