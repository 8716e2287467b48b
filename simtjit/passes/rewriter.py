"""The skeleton of a pass: it copies a program, and subclasses change what they care about."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Block, If, Jump, Loop, Program, Region, Target, Threads, Value
from simtjit.ir.verify import verify

VERIFY_VARIABLE = "SIMTJIT_VERIFY_PASSES"  # the tests set it. Otherwise only the first and last forms are verified


class Rewriter:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.builder = Builder(Region(), program.position)
        self.values: dict[Value, Value] = {}
        self.targets: dict[Target, Target] = {}
        self.jumps: dict[Target, list[Jump]] = {}
        self.definitions: dict[Value, Apply] = {}  # of the copied operations

    def run(self) -> Program:
        result = self.rewritten()
        if os.environ.get(VERIFY_VARIABLE):
            verify(result)
        return result

    def rewritten(self) -> Program:
        root = Block()
        self.open(self.program.root, root)
        self.region(self.program.root.body, root.body)
        return replace(self.program, root=root)

    def new(self, value: Value) -> Value:
        return self.values.get(value, value)

    def region(self, source: Region, into: Region) -> None:
        with self.builder.inside(into):
            self.contents(source)

    def contents(self, source: Region) -> None:
        for statement in source.statements:
            if isinstance(statement, Apply):
                self.builder.position = statement.position
                result = self.apply(statement, [self.new(each) for each in statement.operands])
                if statement.result is not None and result is not None:
                    result.name = result.name or statement.result.name
                    self.values[statement.result] = result
            elif isinstance(statement, Block):
                self.block(statement)
                if not self.builder.reachable:
                    return
            else:
                self.threads(statement)
        if isinstance(source.end, Jump):
            target = self.targets[source.end.target]
            operands = self.passed(source.end.target, source.end.operands)
            self.jumps[target].append(jump := self.builder.jump(target, operands))
            jump.is_return = source.end.is_return
        elif isinstance(source.end, If):
            self.branch(source.end)
        elif isinstance(source.end, Loop):
            self.loop(source.end)

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        result = None if node.result is None else Value(node.dtype)
        copy = Apply(node.op, tuple(operands), result, node.attrs, node.position, node.span)
        self.builder.region.statements.append(copy)
        if result is not None:
            self.definitions[result] = copy
        return result

    def open(self, source: Target, copy: Target) -> None:
        self.targets[source], self.jumps[copy] = copy, []

    def passed(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        """Return what a jump to the copy of `target` carries."""
        return [self.new(each) for each in operands]

    def received(self, target: Target) -> list[Value]:
        """Return the values of `target` that its copy keeps."""
        return target.values

    def receive(self, source: Target, copy: Target) -> None:
        """Give `copy` the values that `passed` fills."""
        for value in self.received(source):
            self.values[value] = Value(value.dtype, value.name)
            copy.values.append(self.values[value])

    def block(self, source: Block) -> None:
        copy = Block()
        self.open(source, copy)
        self.region(source.body, copy.body)
        jumps = self.jumps[copy]
        if jumps and jumps[0] is not copy.body.end:
            self.builder.region.statements.append(copy)
            self.receive(source, copy)
        else:
            self.paste(source, copy, jumps[0].operands if jumps else None)

    def paste(self, source: Block, copy: Block, results: Sequence[Value] | None) -> None:
        """Put a block's code straight into the current region. `results` is None if no lane comes out of it."""
        self.builder.region.statements += copy.body.statements
        if results is None:
            self.builder.region.end = copy.body.end
        else:
            self.values.update(zip(self.received(source), results, strict=True))

    def threads(self, source: Threads) -> None:
        copy = replace(source, body=Region())
        self.open(source, copy)
        self.region(source.body, copy.body)
        self.builder.region.statements.append(copy)

    def branch(self, source: If) -> None:
        self.builder.region.end = copy = If(self.new(source.condition), source.position, is_written=source.is_written)
        self.region(source.then, copy.then)
        self.region(source.otherwise, copy.otherwise)

    def loop(self, source: Loop) -> Loop:
        copy = replace(source, body=Region(), values=[], initial=self.passed(source, source.initial))
        self.builder.region.end = copy
        self.open(source, copy)
        with self.builder.inside(copy.body):
            self.receive(source, copy)
            self.contents(source.body)
        return copy
