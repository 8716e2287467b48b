"""Rewrites thread queries and local arrays into the arithmetic that the later passes understand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from simtjit.dtypes import INT32, INT64, WARP_SIZE
from simtjit.ir.launch import Shape
from simtjit.ir.nodes import Apply, Program, Space, Threads, Value
from simtjit.ops import OPS
from simtjit.passes.rewriter import Rewriter


def expand(program: Program, block: Shape | None = None, is_ordinary: bool = False) -> Program:
    """In an ordinary launch, blocks have the shape `block` or, if that is None, rows of whole warps."""
    return _Expander(program, block, is_ordinary).run()


class _Expander(Rewriter):
    def __init__(self, program: Program, block: Shape | None, is_ordinary: bool) -> None:
        super().__init__(program)
        self.max_blocks, self.shape, self.is_ordinary = program.max_blocks, block, is_ordinary
        self.team: Threads | None = None

    def threads(self, source: Threads) -> None:
        self.team = source
        if source.shape is None:
            self.team = replace(source, shape=self.shape, has_whole_warps=self.is_ordinary and self.shape is None)
        super().threads(source)
        copy = self.targets[source]
        assert isinstance(copy, Threads)
        copy.shape, copy.has_whole_warps, self.team = self.team.shape, self.team.has_whole_warps, None

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        builder = self.builder
        if "memory" in node.attrs and node.attrs["memory"].space is Space.LOCAL:
            # A warp's copies of one element lie side by side, so a uniform index is one vector access.
            lane = builder.convert(builder.apply("lane_id", INT32), INT64)
            operands = [builder.binary("add", builder.binary("multiply", operands[0], WARP_SIZE), lane), *operands[1:]]
        return OPS[node.op].expand(builder, node, operands, self) or super().apply(node, operands)
