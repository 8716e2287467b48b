"""Removes values that nothing with an effect needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from simtjit.ir.nodes import Apply, If, Loop, Program, Target, Value, jumps_by_target, walk
from simtjit.ops import OPS, Effect
from simtjit.passes.rewriter import Rewriter


def remove_dead_code(program: Program) -> Program:
    return _Sweeper(program).run()


def _needed(program: Program) -> set[Value]:
    sources: dict[Value, Sequence[Value]] = {}
    pending: list[Value] = []
    for node in walk(program.root):
        if isinstance(node, If):
            pending.append(node.condition)
        elif isinstance(node, Apply) and OPS[node.op].effect is Effect.ACTS:
            pending += node.operands
        elif isinstance(node, Apply) and node.result is not None:
            sources[node.result] = node.operands
    for target, jumps in jumps_by_target(program.root).items():
        incoming = [jump.operands for jump in jumps] + ([target.initial] if isinstance(target, Loop) else [])
        for value, *operands in zip(target.values, *incoming, strict=True):
            sources[value] = operands
    needed: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in needed:
            needed.add(value)
            pending += sources.get(value, ())
    return needed


class _Sweeper(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.needed = _needed(program)

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if node.result in self.needed:
            return super().apply(node, operands)
        return super().apply(replace(node, result=None), operands) if OPS[node.op].effect is Effect.ACTS else None

    def received(self, target: Target) -> list[Value]:
        return [value for value in target.values if value in self.needed]

    def passed(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        return [self.new(each) for each, value in zip(operands, target.values, strict=True) if value in self.needed]
