"""Operations that only the optimiser makes, to compute on ramps. The reference engine never meets them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from simtjit.ir.nodes import Apply
from simtjit.ir.ramps import reach
from simtjit.ir.ranges import Range
from simtjit.ops.arithmetic import Operator
from simtjit.ops.registry import register
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Ramp, Reg


@register("ramp")
class RampOp(Operator):
    """From a uniform base and five uniform steps."""

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return False

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        base, *steps = ranges
        down, up = reach([step.low for step in steps])[0], reach([step.high for step in steps])[1]
        return Range(base.low + down, base.high + up)

    def lower(self, emit: Emitter, node: Apply, base: Reg, *steps: Reg) -> Reg:
        return Ramp(base, steps)


class LaneBound(Operator):
    """A bound on every active lane's value. It is the end of the dtype's range unless the value is plainly a ramp."""

    end: ClassVar[int]

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return True

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        loosest = emit.code.constant(Range.of(node.dtype)[self.end], node.dtype)
        steps = value.known_steps() if isinstance(value, Ramp) else None
        if not isinstance(value, Ramp) or steps is None or sum(map(abs, steps)) > node.dtype.highest:
            return loosest if value.lanes else value
        ends = value.ends()
        return ends[0].le(ends[1]).select(ends[self.end], loosest)


@register("lowest_lane_value")
class LowestLaneValue(LaneBound):
    end = 0


@register("highest_lane_value")
class HighestLaneValue(LaneBound):
    end = 1


@register("distance")
class Distance(Operator):
    """`value - low` in a wider dtype. Only code in which no lane of `value` wraps may use the result."""

    def lower(self, emit: Emitter, node: Apply, value: Reg, low: Reg) -> Reg:
        return (value - low).bits().to(node.dtype)


@register("expect")
class Expect(Operator):
    """A condition that is usually true."""

    def lower(self, emit: Emitter, node: Apply, condition: Reg) -> Reg:
        return condition
