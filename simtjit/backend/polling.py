"""Decides which loops must look at the cancel flag."""

from __future__ import annotations

import math

from simtjit.dtypes import WARP_SIZE
from simtjit.ir.launch import MAX_WARPS
from simtjit.ir.nodes import Apply, Loop, Node, Program, Space, Threads, memories_of, nodes_of, regions_of
from simtjit.ops import OPS

MAX_UNPOLLED_WORK = 100_000  # in the units of `Op.cost`: well under a millisecond of arithmetic


class Polling:
    """`work` bounds the cost of one block, and is infinite if any loop is `polled`."""

    def __init__(self, program: Program) -> None:
        self.polled: set[Loop] = set()
        poison = sum(
            memory.count * (MAX_WARPS if memory.space is Space.LOCAL else 1 / WARP_SIZE)
            for memory in memories_of(program.root)
        )
        self.work = poison + self._work(program.root)

    def _work(self, node: Node) -> float:
        if isinstance(node, Apply):
            return OPS[node.op].cost
        once = 1 + sum(self._work(inner) for region in regions_of(node) for inner in nodes_of(region))
        if isinstance(node, Threads):
            return once * math.ceil(node.max_threads / WARP_SIZE)
        if not isinstance(node, Loop):
            return once
        if node.max_trips is not None and once * (node.max_trips + 1) <= MAX_UNPOLLED_WORK:
            return once * (node.max_trips + 1)
        self.polled.add(node)
        return math.inf
