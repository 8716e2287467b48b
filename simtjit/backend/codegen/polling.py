"""Decides which loops must look at the cancel flag."""

from __future__ import annotations

import math

from simtjit.execution.launch import MAX_WARPS
from simtjit.ir.nodes import Apply, Loop, Node, Program, Space, Threads, memories_of, nodes_of, regions_of
from simtjit.support.dtypes import WARP_SIZE

MAX_UNPOLLED_WORK = 100_000  # in the units of `Op.cost`: well under a millisecond of arithmetic


class Polling:
    """`work` bounds the cost of one block, and is infinite if any loop is `polled`.

    Such loops count their trips at run time, each at the cost that `polled` gives. `uncounted` bounds the rest.
    """

    def __init__(self, program: Program) -> None:
        self.polled: dict[Loop, int] = {}
        poison = sum(
            memory.count * (MAX_WARPS if memory.space is Space.LOCAL else 1 / WARP_SIZE)
            for memory in memories_of(program.root)
        )
        self.uncounted = poison + self._work(program.root)
        self.work = math.inf if self.polled else self.uncounted

    def _work(self, node: Node) -> int:
        if isinstance(node, Apply):
            return node.op.cost
        polled = len(self.polled)
        once = 1 + sum(self._work(inner) for region in regions_of(node) for inner in nodes_of(region))
        if isinstance(node, Threads):
            return once * math.ceil(node.lanes / WARP_SIZE)
        if not isinstance(node, Loop):
            return once
        is_bounded = node.max_trips is not None and polled == len(self.polled)
        if is_bounded and (total := once * ((node.max_trips or 0) + 1)) <= MAX_UNPOLLED_WORK:
            return total
        self.polled[node] = once
        return 0
