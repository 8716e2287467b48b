"""Expands each Tile operation into loops that one warp runs, which the other passes and the tools understand."""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.ir.nodes import Apply, Program, Value, applies
from simtjit.ops.tiles.windows import WindowOperation
from simtjit.passes.rewriter import Rewriter


def expand_tiles(program: Program) -> Program:
    return _Expander(program).run() if any(node.is_a(WindowOperation) for node in applies(program.root)) else program


class _Expander(Rewriter):
    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if not isinstance(node.op, WindowOperation):
            return super().apply(node, operands)
        node.op.expand_whole(self.builder, node, operands)
        return None
