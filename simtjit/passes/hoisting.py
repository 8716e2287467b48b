"""Computes once for the block what is the same in all its warps, such as a tile's position."""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.ir.nodes import Apply, Program, Region, Threads, Value, outputs_of, walk
from simtjit.ops import OPS, Effect
from simtjit.ops.threads import depends_on_warp
from simtjit.passes.rewriter import Rewriter


def hoist(program: Program) -> Program:
    return _Hoister(program).run()


class _Hoister(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.outside: Region | None = None
        self.per_warp: set[Value] = set()

    def threads(self, source: Threads) -> None:
        self.outside, self.per_warp = self.builder.region, {each for node in walk(source) for each in outputs_of(node)}
        super().threads(source)
        self.outside = None

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if self.outside is None or not self.per_warp.isdisjoint(node.operands) or not _is_the_same_for_all(node):
            return super().apply(node, operands)
        self.per_warp.discard(node.result)
        with self.builder.inside(self.outside):
            return super().apply(node, operands)


def _is_the_same_for_all(node: Apply) -> bool:
    op = OPS[node.op]
    if node.op == "expect" or depends_on_warp(node):
        return False
    return op.effect is Effect.PURE and op.is_uniform(node, [True] * len(node.operands))
