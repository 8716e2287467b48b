"""Operations that only the optimiser makes, to compute on ramps. The reference engine never meets them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from simtjit.ir.nodes import Apply
from simtjit.ir.operation import Effect
from simtjit.ir.ramps import reach
from simtjit.ir.ranges import Range
from simtjit.ir.signatures import INTEGER, WIDE, Signature
from simtjit.ops.registry import Operator, register
from simtjit.support.dtypes import BOOL, INT32
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Ramp, Reg, Stairs


@register("ramp")
class RampOp(Operator):
    """From a uniform base and five uniform steps."""

    signature = Signature((WIDE,) * 6, WIDE)
    is_lazy = True

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return False

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        base, *steps = ranges
        down, up = reach([step.low for step in steps])[0], reach([step.high for step in steps])[1]
        return Range(base.low + down, base.high + up)

    def lower(self, emit: Emitter, node: Apply, base: Reg, *steps: Reg) -> Reg:
        return Ramp(base, steps)

    def needs_threads(self, node: Apply) -> bool:
        return True


@register("stairs")
class StairsOp(Operator):
    """From lane 0's column, the first row's start, and how much higher the later rows' are: see `Stairs`."""

    class Attrs(NamedTuple):
        width: int

    signature = Signature((INT32, INT32), INT32, rest=INT32)
    is_lazy = True

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return False

    def lower(self, emit: Emitter, node: Apply, column: Reg, start: Reg, *rises: Reg) -> Reg:
        return Stairs(column, [start, *(start + each for each in rises)], node.attrs.width)

    def needs_threads(self, node: Apply) -> bool:
        return True


class LaneBound(Operator):
    """A bound on every active lane's value. It is the end of the dtype's range unless the value is plainly a ramp."""

    signature = Signature((INTEGER,), INTEGER)
    end: ClassVar[int]

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return True

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        loosest = emit.code.constant(Range.of(node.dtype)[self.end], node.dtype)
        if not isinstance(value, Ramp):
            return loosest if value.lanes else value
        steps, ends = value.known_steps(), value.ends()
        is_plain = ends[0].le(ends[1])
        if steps is None:  # five steps this short cannot go all the way round
            limit = 1 << node.dtype.bits - 4
            for step in value.steps:
                is_plain &= (step + limit).bits().lt(2 * limit)
        elif sum(map(abs, steps)) > node.dtype.highest:
            return loosest
        return is_plain.select(ends[self.end], loosest)

    def needs_threads(self, node: Apply) -> bool:
        return True


@register("lowest_lane_value")
class LowestLaneValue(LaneBound):
    end = 0


@register("highest_lane_value")
class HighestLaneValue(LaneBound):
    end = 1


@register("distance")
class Distance(Operator):
    """`value - low` in a wider dtype. Only code in which no lane of `value` wraps may use the result."""

    signature = Signature((INTEGER, INTEGER), WIDE)

    def lower(self, emit: Emitter, node: Apply, value: Reg, low: Reg) -> Reg:
        return (value - low).bits().to(node.dtype)


@register("expect")
class Expect(Operator):
    """Whether a condition holds in all active lanes, as it usually does. So a branch on it never parts a warp."""

    signature = Signature((BOOL,), BOOL)
    effect = Effect.OBSERVES

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return True

    def lower(self, emit: Emitter, node: Apply, condition: Reg) -> Reg:
        return (~condition.ballot() & emit.mask).eq(0) if condition.lanes else condition
