"""A digest of all that a program means. Where its source stands is left out, so moving a kernel keeps its code."""

from __future__ import annotations

import hashlib
from typing import Any

from simtjit.ir.nodes import Apply, Block, Constant, Loop, Memory, Program, Region, Threads, Value, walk
from simtjit.support.errors import Position


class Fingerprint:
    """Programs with one `digest` have `positions` and `attributes` that correspond, place by place."""

    def __init__(self, program: Program) -> None:
        self._numbers: dict[Any, int] = {}
        self._positions: dict[Position, int] = {}
        nodes = list(walk(program.root))
        # Every field is taken, so that a new one cannot be forgotten.
        fields = ({**vars(program), "name": None}, *map(vars, nodes))
        text = repr([[self._spelled(each) for each in named.values()] for named in fields] + [*map(type, nodes)])
        self.digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
        self.positions = list(self._positions)
        self.attributes = [node.attrs for node in nodes if isinstance(node, Apply)]

    def _spelled(self, item: Any) -> Any:
        if isinstance(item, Constant):
            return item.dtype, item.bits
        if isinstance(item, (Value, Block, Loop, Threads, Memory)):
            if item in self._numbers:
                return f"#{self._numbers[item]}"
            self._numbers[item] = len(self._numbers)
            return item.dtype if isinstance(item, Value) else isinstance(item, Memory) and self._spelled(vars(item))
        if isinstance(item, Position):
            return self._positions.setdefault(item, len(self._positions))
        if isinstance(item, Region):
            return len(item.statements), self._numbered(item)
        if isinstance(item, (list, tuple, frozenset)):
            return type(item).__name__, [self._spelled(each) for each in item]
        if isinstance(item, dict):
            return [(self._spelled(key), self._spelled(value)) for key, value in item.items()]
        return item

    def _numbered(self, region: Region) -> list[Any]:
        """Number a region's targets where they stand, so that a jump to one is told from a jump to another."""
        return [
            self._spelled(each) for each in (*region.statements, region.end) if isinstance(each, (Block, Loop, Threads))
        ]
