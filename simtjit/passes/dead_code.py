"""Removes values that nothing with an effect needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from simtjit.ir.nodes import Apply, Loop, Program, Target, Threads, Value, walk
from simtjit.ir.usage import acts, needed_values
from simtjit.ops.observation import StatementMark
from simtjit.passes.rewriter import Rewriter


def remove_dead_code(program: Program) -> Program:
    return _Sweeper(program).run()


class _Sweeper(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.needed = needed_values(program.root)

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if node.result in self.needed:
            return super().apply(node, operands)
        return super().apply(replace(node, result=None), operands) if acts(node) else None

    def threads(self, source: Threads) -> None:
        if any(isinstance(node, Loop) or (isinstance(node, Apply) and acts(node)) for node in walk(source)):
            super().threads(source)

    def received(self, target: Target) -> list[Value]:
        return [value for value in target.values if value in self.needed]

    def passed(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        return [self.new(each) for each, value in zip(operands, target.values, strict=True) if value in self.needed]


def without_marks(program: Program) -> Program:
    """Statement marks hold the front end's objects, which would keep the disk cache from knowing the program again."""
    return _Unmarker(program).run()


class _Unmarker(Rewriter):
    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        return None if node.is_a(StatementMark) else super().apply(node, operands)
