"""The IR as text."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from simtjit.ir.nodes import (
    Apply,
    Block,
    Constant,
    If,
    Jump,
    Loop,
    Memory,
    Node,
    Program,
    Region,
    Target,
    Value,
    known_integer,
    memories_of,
    nodes_of,
)
from simtjit.support.dtypes import FP32


def to_text(program: Program) -> str:
    return _Printer().program(program)


class _Printer:
    def __init__(self) -> None:
        self.numbers: dict[Value | Target, int] = {}
        self.lines: list[str] = []

    def program(self, program: Program) -> str:
        parameters = (
            f"@{each.name}: {each.dtype}[]" if isinstance(each, Memory) else self.definitions([each])
            for each in program.parameters.places
        )
        self.lines.append(f"program {program.name}({', '.join(parameters)})")
        for memory in memories_of(program.root):
            if memory not in program.parameters.arrays:
                self.lines.append(f"  {memory.space.value} @{memory.name}: {memory.dtype}[{memory.count}]")
        self.node(program.root, "  ")
        return "\n".join(self.lines)

    def number(self, item: Value | Target) -> int:
        return self.numbers.setdefault(item, len(self.numbers))

    def value(self, value: Value) -> str:
        if not isinstance(value, Constant):
            return f"%{value.name}{'.' if value.name else ''}{self.number(value)}"
        if value.dtype is FP32:
            return f"{value.dtype}({np.uint32(value.bits).view(np.float32)!s})"
        number = known_integer(value)
        return f"{value.dtype}({hex(value.bits) if number is None else number})"

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def definitions(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.value(value)}: {value.dtype}" for value in values)

    def region(self, heading: str, region: Region, indent: str) -> None:
        self.lines.append(f"{indent}{heading}:")
        for node in nodes_of(region):
            self.node(node, indent + "  ")

    def node(self, node: Node, indent: str) -> None:
        if isinstance(node, Apply):
            self.lines.append(f"{indent}{self.apply(node):70}  # line {node.position.lineno}")
        elif isinstance(node, Jump):
            self.lines.append(f"{indent}jump L{self.number(node.target)}({self.values(node.operands)})")
        elif isinstance(node, If):
            self.region(f"if {self.value(node.condition)}", node.then, indent)
            self.region("else", node.otherwise, indent)
        elif isinstance(node, Block):
            self.region(f"block L{self.number(node)} -> ({self.definitions(node.values)})", node.body, indent)
        elif isinstance(node, Loop):
            heading = f"loop L{self.number(node)}({self.definitions(node.values)}) from ({self.values(node.initial)})"
            self.region(heading + " in turns" * node.takes_turns, node.body, indent)
        else:
            self.region(f"threads L{self.number(node)} {node.shape or 'of the launch'}", node.body, indent)

    def apply(self, node: Apply) -> str:
        attrs = [
            f"@{value.name}" if isinstance(value, Memory) else f"{key}={value}"
            for key, value in node.attrs._asdict().items()
            if key not in ("message", "advice", "pieces", "tile", "source_tile")
            and value is not node.attrs._field_defaults.get(key, ...)
        ]
        call = f"{node.op}({', '.join([*map(self.value, node.operands), *attrs])})"
        return call if node.result is None else f"{self.definitions([node.result])} = {call}"
