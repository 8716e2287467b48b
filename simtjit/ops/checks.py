"""Run-time checks."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from simtjit.execution.launch import Problem
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Value
from simtjit.ir.operation import Effect
from simtjit.ir.ramps import LANE_STEPS
from simtjit.ir.ranges import MAX_EXTENT, TRUE, Range
from simtjit.ir.signatures import OFFSET, VALUE, Signature
from simtjit.ops.compare import lanes_below
from simtjit.ops.registry import Lanes, Operator, Warp, register
from simtjit.support.dtypes import BOOL, INT64, UINT64
from simtjit.vector.code import Code
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Ramp, Reg, is_full

MAX_DETAILS = 6  # the values that one fault message can quote


class Check(Operator):
    Attrs, effect, chip_cycles = Problem, Effect.ACTS, 0
    is_check = is_guard = True

    def holds(self, builder: Builder, operands: Sequence[Value]) -> Value:
        """Build the condition under which it passes."""
        raise NotImplementedError

    def always_holds(self, ranges: Sequence[Range]) -> bool:
        raise NotImplementedError


@register("require")
class Require(Check):
    """Check a condition. The other operands are details for the message."""

    signature = Signature((BOOL,), rest=VALUE.any)

    def holds(self, builder: Builder, operands: Sequence[Value]) -> Value:
        return operands[0]

    def always_holds(self, ranges: Sequence[Range]) -> bool:
        return ranges[0] == TRUE

    def lower(self, emit: Emitter, node: Apply, holds: Reg, *details: Reg) -> None:
        emit.fault(node, (~holds).ballot() & emit.mask, *details)

    def reference(self, warp: Warp, node: Apply, holds: Lanes, *details: Lanes) -> None:
        warp.fault(node, ~holds, *details)


@register("require_below")
class RequireBelow(Check):
    """Check `0 <= number < limit`. The limit is an INT64 that is not negative; a pass may narrow the number."""

    signature = Signature((OFFSET, INT64))

    def holds(self, builder: Builder, operands: Sequence[Value]) -> Value:
        return builder.apply("lt", BOOL, *(builder.convert(each, UINT64) for each in operands))

    def always_holds(self, ranges: Sequence[Range]) -> bool:
        return ranges[0].low >= 0 and ranges[0].high < ranges[1].low

    def lower(self, emit: Emitter, node: Apply, number: Reg, limit: Reg) -> None:
        if not isinstance(number, Ramp) or number.dtype is not INT64 or limit.lanes:
            is_likely_inside = number.lanes and not limit.lanes and is_full(emit.mask).known
            with (
                emit.code.when(_any_outside(number, limit), likely=False)
                if is_likely_inside
                else contextlib.nullcontext()
            ):
                emit.fault(node, _outside(number, limit).ballot() & emit.mask, number, limit)
            return
        with contextlib.nullcontext() if emit.code.is_cold else emit.code.when(_in_doubt(number, limit), likely=False):
            if number.known_steps() == LANE_STEPS:
                lanes = emit.code.routine(_run_outside, number.base, limit, returns_mask=True)
            else:
                lanes = emit.code.routine(_ramp_outside, number.base, limit, *number.steps, returns_mask=True)
            emit.fault(node, lanes & emit.mask, number, limit)

    def reference(self, warp: Warp, node: Apply, number: Lanes, limit: Lanes) -> None:
        warp.fault(node, (number < 0) | (number >= limit), number, limit)


def _in_doubt(number: Ramp, limit: Reg) -> Reg:
    low, high = number.ends()
    in_doubt = _outside(low, limit) | _outside(high, limit)
    for step in number.steps:
        if step.known is None or abs(step.known) > MAX_EXTENT:  # the lanes between the ends could wrap
            in_doubt |= (step + MAX_EXTENT).bits().gt(2 * MAX_EXTENT)
    return in_doubt


def _any_outside(number: Reg, limit: Reg) -> Reg:
    """Fold the warp into one register first, which is quicker than telling the lanes apart."""
    if number.dtype.bits == 64:  # few hosts have an unsigned maximum of that width
        folded, combine = number.signed_bits() | ((limit - 1) - number.signed_bits()), Reg.__or__
    else:
        folded, combine = number.bits(), Reg.at_least
    while folded.lanes * folded.dtype.bits > 256:
        folded = combine(*folded.split(2))
    return (folded.lt(0) if number.dtype.bits == 64 else _outside(folded.view(number.dtype), limit)).any()


def _outside(number: Reg, limit: Reg) -> Reg:
    if number.dtype.bits == 64:
        return number.bits().ge(limit.bits())
    if number.dtype.signed:
        return number.bits().ge(limit.at_most(number.dtype.highest + 1).to(number.bits().dtype))
    return number.gt((limit - 1).at_most(number.dtype.highest).to(number.dtype)) | limit.eq(0)


def _ramp_outside(code: Code, base: Reg, limit: Reg, *steps: Reg) -> Reg:
    return _outside(Ramp(base, steps), limit).ballot()


def _run_outside(code: Code, base: Reg, limit: Reg) -> Reg:
    return ~lanes_below(base.bits(), limit.bits(), inclusive=False)
