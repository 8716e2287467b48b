"""Comparisons and selection. `>` and `>=` are `<` and `<=` with the operands swapped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from simtjit.dtypes import UINT32, UINT64, WARP_SIZE
from simtjit.ir.nodes import Apply
from simtjit.ir.ranges import EITHER, FALSE, TRUE, Range
from simtjit.ops import exact
from simtjit.ops.arithmetic import Operator
from simtjit.ops.registry import Lanes, Warp, register
from simtjit.vector import floats
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Ramp, Reg


class Comparison(Operator):
    relation: ClassVar[str]
    function: ClassVar[np.ufunc]

    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        return floats.widen(left).compare(self.relation, floats.widen(right))

    def reference(self, warp: Warp, node: Apply, left: Lanes, right: Lanes) -> Lanes:
        return self.function(left, right)


@register("eq")
class Equal(Comparison):
    relation, function = "==", np.equal

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return FALSE if _are_apart(*ranges) else EITHER


@register("ne")
class NotEqual(Comparison):
    relation, function = "!=", np.not_equal

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return TRUE if _are_apart(*ranges) else EITHER


def _are_apart(left: Range, right: Range) -> bool:
    return left.high < right.low or right.high < left.low


class Ordering(Comparison):
    inclusive: ClassVar[bool]

    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        if _counts_lanes(left) and not right.lanes:
            return _lanes_below(left, right, self.inclusive).as_lanes()
        if _counts_lanes(right) and not left.lanes:
            return (~_lanes_below(right, left, not self.inclusive)).as_lanes()
        return super().lower(emit, node, left, right)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        left, right = ranges
        if left.high < right.low + self.inclusive:
            return TRUE
        return FALSE if left.low >= right.high + self.inclusive else EITHER


@register("lt")
class Less(Ordering):
    relation, function, inclusive = "<", np.less, False


@register("le")
class LessOrEqual(Ordering):
    relation, function, inclusive = "<=", np.less_equal, True


def _counts_lanes(reg: Reg) -> bool:
    return isinstance(reg, Ramp) and reg.stride.known == 1


def _lanes_below(ramp: Reg, limit: Reg, inclusive: bool) -> Reg:
    """Return, as bits, the lanes where `base + lane` is below `limit`: guards need no vector code."""
    assert isinstance(ramp, Ramp)
    bias = ramp.sign_bit if ramp.dtype.signed else 0
    first, bound = (each.bits() ^ bias for each in (ramp.base, limit))

    def lowest_lanes(count: Reg) -> Reg:
        return (1 << (count.at_most(WARP_SIZE).to(UINT64) + int(inclusive))) - 1

    before_wrap = first.le(bound).select(lowest_lanes(bound - first), 0)
    after_wrap = lowest_lanes(bound) << ((~first).at_most(WARP_SIZE).to(UINT64) + 1)
    return (before_wrap | after_wrap).to(UINT32)


@register("select")
class Select(Operator):
    def lower(self, emit: Emitter, node: Apply, condition: Reg, chosen: Reg, otherwise: Reg) -> Reg:
        return condition.select(chosen, otherwise)

    def reference(self, warp: Warp, node: Apply, condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
        return exact.where(condition, chosen, otherwise)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        condition, chosen, otherwise = ranges
        return {TRUE: chosen, FALSE: otherwise}.get(condition, Range.around(*chosen, *otherwise))
