"""Rewrites thread queries into the arithmetic that the later passes understand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from simtjit.ir.nodes import Apply, Program, Threads, Value, constant
from simtjit.ir.operation import Scope
from simtjit.ir.ranges import Range
from simtjit.passes.padding import pitch_for, require_no_overlap
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.versions import Assumptions


def expand(program: Program, assumptions: Assumptions | None = None) -> Program:
    """With `assumptions`, the result is right only for launches that meet them."""
    if assumptions is None:
        return Expander(program, None, {}).run()
    facts = assumptions.exact.grid.facts() if assumptions.exact else {}
    known = {name: Range(size, size) for name, size in facts.items()}
    return Expander(assumptions.assumed(program), assumptions, known).run()


class Expander(Rewriter):
    def __init__(self, program: Program, assumptions: Assumptions | None, grid: Mapping[str, Range]) -> None:
        super().__init__(program)
        self.assumptions, self.scope = assumptions, Scope(program.max_blocks, grid)
        self.spans = assumptions.spans(program) if assumptions else {}
        self.values.update({each: constant(a, each.dtype) for each, (a, b) in program.known.items() if a == b})

    def threads(self, source: Threads) -> None:
        outer, assumed = self.scope, source
        if source.shape is None and self.assumptions:
            given, shape = self.assumptions, self.assumptions.block
            pitch = pitch_for(shape) if shape and given.is_padded else 0
            assumed = replace(source, shape=shape, has_whole_rows=not shape, is_ragged=given.is_ragged, pitch=pitch)
            assumed.is_flat = given.is_flat
            if pitch:
                require_no_overlap(self.builder, self.program)
        self.scope = outer._replace(threads=assumed)
        super().threads(source)
        copy = self.targets[source]
        vars(copy).update(vars(assumed), body=copy.body)
        self.scope = outer

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        builder = self.builder
        node = replace(node, span=self.spans[node]) if node in self.spans else node
        return node.op.expand(builder, node, operands, self.scope) or super().apply(node, operands)
