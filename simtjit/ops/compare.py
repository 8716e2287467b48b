"""Comparisons and selection. `>` and `>=` are `<` and `<=` with the operands swapped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from simtjit.ir.nodes import Apply
from simtjit.ir.ramps import LANE_STEPS
from simtjit.ir.ranges import EITHER, FALSE, TRUE, Range
from simtjit.ir.signatures import SCALAR, VALUE, Signature
from simtjit.ops import exact
from simtjit.ops.registry import Lanes, Operator, Warp, register
from simtjit.support.dtypes import BOOL, UINT32, UINT64, WARP_SIZE
from simtjit.vector import floats
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Ramp, Reg


class Comparison(Operator):
    signature = Signature((SCALAR, SCALAR), BOOL)
    ignores_width = True
    relation: ClassVar[str]
    function: ClassVar[np.ufunc]

    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        for ramp, other in ((left, right), (right, left)):
            if self.relation in ("==", "!=") and isinstance(ramp, Ramp) and _counts_lanes(ramp) and not other.lanes:
                lane = (other - ramp.base).bits()
                equal = (lane.lt(WARP_SIZE).to(UINT32) << (lane.to(UINT32) & 31)).as_lanes()
                return equal if self.relation == "==" else ~equal
        return floats.widen(left).compare(self.relation, floats.widen(right))

    def reference(self, warp: Warp, node: Apply, left: Lanes, right: Lanes) -> Lanes:
        return self.function(left, right)


@register("eq")
class Equal(Comparison):
    relation, function = "==", np.equal

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return FALSE if _are_apart(*ranges) else TRUE if _are_one_number(*ranges) else EITHER


@register("ne")
class NotEqual(Comparison):
    relation, function = "!=", np.not_equal

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return TRUE if _are_apart(*ranges) else FALSE if _are_one_number(*ranges) else EITHER


def _are_one_number(left: Range, right: Range) -> bool:
    return left.low == left.high == right.low == right.high


def _are_apart(left: Range, right: Range) -> bool:
    return left.high < right.low or right.high < left.low


class Ordering(Comparison):
    class Attrs(NamedTuple):
        never_wraps: bool = False  # no lane of the ramp among its operands does, active or not

    inclusive: ClassVar[bool]

    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        below = _lanes_below_unwrapped if node.attrs.never_wraps else lanes_below
        if isinstance(left, Ramp) and _counts_lanes(left) and not right.lanes:
            return below(left.base, right, self.inclusive).as_lanes()
        if isinstance(right, Ramp) and _counts_lanes(right) and not left.lanes:
            return (~below(right.base, left, not self.inclusive)).as_lanes()
        ramp = left if left.lanes else right
        if not node.attrs.never_wraps or not isinstance(ramp, Ramp) or emit.code.is_cold:
            return super().lower(emit, node, left, right)
        low, high = (
            end.compare(self.relation, right) if ramp is left else left.compare(self.relation, end)
            for end in ramp.ends()
        )
        return emit.code.choose(
            low.eq(high), low.ballot, lambda: left.compare(self.relation, right).ballot(), None
        ).as_lanes()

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


def _counts_lanes(ramp: Ramp) -> bool:
    return ramp.known_steps() == LANE_STEPS


def lanes_below(base: Reg, limit: Reg, inclusive: bool) -> Reg:
    """Return, as bits, the lanes where `base + lane` is below `limit`: guards need no vector code."""
    bias = base.sign_bit if base.dtype.signed else 0
    first, bound = (each.bits() ^ bias for each in (base, limit))
    after_wrap = _lowest_lanes(bound, inclusive) << ((~first).at_most(WARP_SIZE).to(UINT64) + 1)
    return _lanes_below_unwrapped(base, limit, inclusive) | after_wrap.to(UINT32)


def _lanes_below_unwrapped(base: Reg, limit: Reg, inclusive: bool) -> Reg:
    return base.le(limit).select(_lowest_lanes((limit - base).bits(), inclusive), 0).to(UINT32)


def _lowest_lanes(count: Reg, inclusive: bool) -> Reg:
    return (1 << (count.at_most(WARP_SIZE).to(UINT64) + int(inclusive))) - 1


@register("select")
class Select(Operator):
    signature = Signature((BOOL, VALUE, VALUE), VALUE)
    keeps_low_bits = True

    def lower(self, emit: Emitter, node: Apply, condition: Reg, chosen: Reg, otherwise: Reg) -> Reg:
        return condition.select(chosen, otherwise)

    def reference(self, warp: Warp, node: Apply, condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
        return exact.where(condition, chosen, otherwise)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        condition, chosen, otherwise = ranges
        return {TRUE: chosen, FALSE: otherwise}.get(condition, Range.around(*chosen, *otherwise))
