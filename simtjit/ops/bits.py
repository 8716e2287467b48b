"""Bitwise operators, shifts and bit counts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtjit.ir.nodes import Apply
from simtjit.ir.ranges import Range
from simtjit.ir.signatures import INTEGER, LOGICAL, Signature
from simtjit.ops.registry import Lanes, Operator, Warp, register
from simtjit.support.dtypes import BOOL
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


def _within_width(ranges: Sequence[Range]) -> Range:
    """Return the range of numbers that need no more bits than the operands do."""
    top = 1 << max((~end if end < 0 else end).bit_length() for each in ranges for end in each)
    return Range(-top if any(each.low < 0 for each in ranges) else 0, top - 1)


class Bitwise(Operator):
    signature = Signature((LOGICAL, LOGICAL), LOGICAL)
    commutes = keeps_low_bits = True


@register("and")
class And(Bitwise):
    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        return left & right

    def reference(self, warp: Warp, node: Apply, left: Lanes, right: Lanes) -> Lanes:
        return np.bitwise_and(left, right)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        highs = [each.high for each in ranges if each.low >= 0]
        return Range(0, min(highs)) if highs else _within_width(ranges)


@register("or")
class Or(Bitwise):
    right_identity = 0

    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        return left | right

    def reference(self, warp: Warp, node: Apply, left: Lanes, right: Lanes) -> Lanes:
        return np.bitwise_or(left, right)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        widest = _within_width(ranges)
        return widest if widest.low < 0 else Range(max(each.low for each in ranges), widest.high)


@register("xor")
class Xor(Bitwise):
    right_identity = 0

    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        return left ^ right

    def reference(self, warp: Warp, node: Apply, left: Lanes, right: Lanes) -> Lanes:
        return np.bitwise_xor(left, right)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return _within_width(ranges)


@register("invert")
class Invert(Operator):
    """`~` on an integer, `not` on a BOOL."""

    signature = Signature((LOGICAL,), LOGICAL)
    keeps_low_bits = True

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return ~value

    def reference(self, warp: Warp, node: Apply, value: Lanes) -> Lanes:
        return np.invert(value)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        ones = -1 if node.dtype.signed else 1 if node.dtype is BOOL else node.dtype.highest
        return Range(ones - ranges[0].high, ones - ranges[0].low)


class Shift(Operator):
    """The count is taken modulo the width, which keeps inactive lanes defined. A separate check covers active ones."""

    signature = Signature((INTEGER, INTEGER), INTEGER)
    right_identity = 0

    def counts(self, node: Apply, count: Range) -> Range:
        return count if 0 <= count.low <= count.high < node.dtype.bits else Range(0, node.dtype.bits - 1)


@register("shift_left")
class ShiftLeft(Shift):
    keeps_low_bits = True  # for counts below the narrower width, as with `ignores_width` below

    def lower(self, emit: Emitter, node: Apply, value: Reg, count: Reg) -> Reg:
        return value << (count & (node.dtype.bits - 1))

    def reference(self, warp: Warp, node: Apply, value: Lanes, count: Lanes) -> Lanes:
        return np.left_shift(value, count % node.dtype.bits)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range.around(*(end << count for end in ranges[0] for count in self.counts(node, ranges[1])))


@register("shift_right")
class ShiftRight(Shift):
    ignores_width = True

    def lower(self, emit: Emitter, node: Apply, value: Reg, count: Reg) -> Reg:
        return value >> (count & (node.dtype.bits - 1))

    def reference(self, warp: Warp, node: Apply, value: Lanes, count: Lanes) -> Lanes:
        return np.right_shift(value, count % node.dtype.bits)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range.around(*(end >> count for end in ranges[0] for count in self.counts(node, ranges[1])))
