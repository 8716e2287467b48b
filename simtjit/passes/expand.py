"""Rewrites thread queries and local arrays into the arithmetic that the later passes understand."""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.dtypes import INT32, INT64, WARP_SIZE
from simtjit.ir.nodes import Apply, Program, Space, Threads, Value
from simtjit.ops import OPS
from simtjit.passes.rewriter import Rewriter


def expand(program: Program, whole_rows: bool) -> Program:
    return _Expander(program, whole_rows).run()


class _Expander(Rewriter):
    def __init__(self, program: Program, whole_rows: bool) -> None:
        super().__init__(program)
        self.max_blocks, self.whole_rows = program.max_blocks, whole_rows
        self.team: Threads | None = None

    def threads(self, source: Threads) -> None:
        self.team = source
        super().threads(source)
        self.team = None

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        builder = self.builder
        if "memory" in node.attrs and node.attrs["memory"].space is Space.LOCAL:
            # A warp's copies of one element lie side by side, so a uniform index is one vector access.
            lane = builder.convert(builder.apply("lane_id", INT32), INT64)
            operands = [builder.binary("add", builder.binary("multiply", operands[0], WARP_SIZE), lane), *operands[1:]]
        return OPS[node.op].expand(builder, node, operands, self) or super().apply(node, operands)
