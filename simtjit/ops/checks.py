"""Run-time checks. Each names the fault's `kind`, `message` and `advice` in its attributes."""

from __future__ import annotations

from simtjit.dtypes import INT64, WARP_SIZE
from simtjit.ir.nodes import Apply
from simtjit.ir.ranges import MAX_EXTENT
from simtjit.ops.arithmetic import Operator
from simtjit.ops.registry import Effect, Lanes, Warp, register
from simtjit.vector.code import Code
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Ramp, Reg

MAX_DETAILS = 6  # the values that one fault message can quote


@register("require")
class Require(Operator):
    effect = Effect.ACTS

    def lower(self, emit: Emitter, node: Apply, holds: Reg, *details: Reg) -> None:
        emit.fault(node, (~holds).ballot() & emit.mask, *details)

    def reference(self, warp: Warp, node: Apply, holds: Lanes, *details: Lanes) -> None:
        warp.fault(node, ~holds, *details)


@register("require_below")
class RequireBelow(Operator):
    """Check `0 <= number < limit`. The limit is an INT64 that is not negative; a pass may narrow the number."""

    effect = Effect.ACTS

    def lower(self, emit: Emitter, node: Apply, number: Reg, limit: Reg) -> None:
        if not isinstance(number, Ramp) or number.dtype is not INT64 or limit.lanes:
            emit.fault(node, _outside(number, limit).ballot() & emit.mask, number, limit)
            return
        ends_outside = _outside(number.base, limit) | _outside(number.lane(WARP_SIZE - 1), limit)
        could_wrap = abs(number.stride).bits().gt(MAX_EXTENT)
        with emit.code.when(ends_outside | could_wrap, likely=False):
            lanes = emit.code.routine(_ramp_outside, number.base, number.stride, limit, returns_mask=True)
            emit.fault(node, lanes & emit.mask, number, limit)

    def reference(self, warp: Warp, node: Apply, number: Lanes, limit: Lanes) -> None:
        warp.fault(node, (number < 0) | (number >= limit), number, limit)


def _outside(number: Reg, limit: Reg) -> Reg:
    if number.dtype.bits == 64:
        return number.bits().ge(limit.bits())
    last = (limit - 1).at_most(number.dtype.highest).to(number.bits().dtype)
    return number.bits().gt(last) | limit.eq(0)


def _ramp_outside(code: Code, base: Reg, stride: Reg, limit: Reg) -> Reg:
    return _outside(Ramp(base, stride), limit).ballot()
