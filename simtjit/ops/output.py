"""Printing. Threads record values, and the launcher formats them when the launch has ended."""

from __future__ import annotations

from simtjit.ir.nodes import Apply
from simtjit.ops.arithmetic import Operator
from simtjit.ops.registry import Effect, Lanes, Warp, register
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


@register("print")
class Print(Operator):
    """Print once for each active lane. `pieces` holds text, and a `Field` for each operand."""

    effect = Effect.ACTS
    cost = 100

    def lower(self, emit: Emitter, node: Apply, *values: Reg) -> None:
        emit.record(node, *values)

    def reference(self, warp: Warp, node: Apply, *values: Lanes) -> None:
        warp.record(node, *values)
