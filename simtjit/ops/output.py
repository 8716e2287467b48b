"""Printing. Threads record values, and the launcher formats them when the launch has ended."""

from __future__ import annotations

from typing import Any, NamedTuple

from simtjit.ir.nodes import Apply
from simtjit.ir.operation import Effect
from simtjit.ir.signatures import VALUE, Signature
from simtjit.ops.registry import Lanes, Operator, Warp, register
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


@register("print")
class Print(Operator):
    """Print once for each active lane."""

    class Attrs(NamedTuple):
        pieces: tuple[Any, ...]  # text, and a `Placeholder` for each operand

    signature = Signature(rest=VALUE.any)
    prints = True
    effect = Effect.ACTS
    cost = 100

    def lower(self, emit: Emitter, node: Apply, *values: Reg) -> None:
        emit.record(node, *values)

    def reference(self, warp: Warp, node: Apply, *values: Lanes) -> None:
        warp.record(node, *values)
