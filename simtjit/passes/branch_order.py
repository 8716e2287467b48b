"""Under a schedule seed, some branches run their `else` side first."""

from __future__ import annotations

import random

from simtjit.ir.nodes import If, Program, Region, applies, nodes_of, walk
from simtjit.passes.rewriter import Rewriter
from simtjit.support.dtypes import BOOL


def orderable_branches(program: Program) -> list[If]:
    """Order can matter only where both sides touch memory. So a side that only returns stays first."""
    branches = (node for node in walk(program.root) if isinstance(node, If))
    return [each for each in branches if _touches_memory(each.then) and _touches_memory(each.otherwise)]


def _touches_memory(side: Region) -> bool:
    return any(
        each.op.prints or any(access.reads or access.writes for access in each.accesses)
        for node in nodes_of(side)
        for each in applies(node)
    )


def swapped_branches(orderable: list[If], seed: int) -> frozenset[If]:
    choices = random.Random(f"branches {seed}")
    return frozenset(branch for branch in orderable if choices.random() < 0.5)


def swap(program: Program, branches: frozenset[If]) -> Program:
    return _Swapper(program, branches).run() if branches else program


class _Swapper(Rewriter):
    def __init__(self, program: Program, branches: frozenset[If]) -> None:
        super().__init__(program)
        self.branches = branches

    def branch(self, source: If) -> None:
        if source in self.branches:
            opposite = self.builder.apply("invert", BOOL, self.new(source.condition))
            source = If(opposite, source.position, source.otherwise, source.then)
        super().branch(source)
