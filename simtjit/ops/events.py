"""Events among the cores of an outer kernel."""

from __future__ import annotations

from typing import NamedTuple

from simtjit.execution.launch import Problem
from simtjit.ir.nodes import Apply
from simtjit.ir.operation import Effect
from simtjit.ir.signatures import Signature
from simtjit.ops.registry import Operator, register
from simtjit.support.dtypes import INT64
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg

EVENT_IDS = 16
GENERATIONS = 16  # of one event that can be under way: a card's counters end at 15
BARRIER = "grid barrier"  # the channel of `sync_all`


@register("core_event")
class CoreEvent(Operator):
    """Give each peer one count of an event, or take one from each. `simtjit.passes.events` builds it from counters."""

    class Attrs(NamedTuple):
        event: str  # "set" or "wait"
        pipe: str
        channel: str  # each has counters of its own
        core: str
        peers: tuple[str, ...]  # in the block

        @property
        def spans_grid(self) -> bool:
            """Whether the same cores of every other block are peers too."""
            return self.channel.startswith("grid")

    signature, effect = Signature((INT64,)), Effect.ACTS


@register("stall")
class Stall(Operator):
    """Let other cores and blocks run. If none can, the attributes say what this waits for; the operand is a detail."""

    Attrs, signature, effect = Problem, Signature((INT64,)), Effect.ACTS
    suspends = yields = True

    def lower(self, emit: Emitter, node: Apply, detail: Reg) -> None:
        emit.give_way(node, detail)
