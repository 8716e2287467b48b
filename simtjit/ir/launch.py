"""What an engine is given for a launch, and what it reports back."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from simtjit.errors import Position

Shape = tuple[int, int, int]


class Grid(NamedTuple):
    """`threads` is less than the blocks hold when the last one is short."""

    blocks: Shape
    block: Shape
    threads: int

    @property
    def block_count(self) -> int:
        return math.prod(self.blocks)

    def threads_in(self, number: int) -> int:
        size = math.prod(self.block)
        return min(size, self.threads - number * size)


class Fault(NamedTuple):
    kind: str
    message: str
    advice: str
    position: Position
    block: int
    thread: int


class Outcome(NamedTuple):
    fault: Fault | None
    late_barriers: Sequence[Position]  # barriers that opened after some threads had returned


def fault_at(position: Position, problem: Mapping[str, Any], block: int, thread: int, details: Sequence[Any]) -> Fault:
    message = problem["message"].format(*map(str, details))
    return Fault(problem["kind"], message, problem["advice"], position, block, thread)


_BARRIER_ADVICE = "call `syncthreads` where every thread of the block reaches it, the same number of times"
BARRIER_SKIPPED = {
    "kind": "barrier-divergence",
    "message": "only some of a warp's running threads reach this barrier",
    "advice": _BARRIER_ADVICE,
}
BARRIERS_DIFFER = {
    "kind": "barrier-divergence",
    "message": "this warp waits here while another waits at a different barrier",
    "advice": _BARRIER_ADVICE,
}
TIMED_OUT = {
    "kind": "timeout",
    "message": "the launch was still running when its time ran out",
    "advice": "check that the kernel's loops end, or raise the `timeout` option",
}
