"""A loop stays rolled unless something in it wants a constant that unrolling would give, such as a list's index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Constant, Region, Value
from simtjit.ir.operation import Operation
from simtjit.support.errors import CompileError, Position

MAX_TRIPS = 1024
MAX_TRIPS_FOR_SPEED = 64  # where a run-time value would do


class NeedsUnrolling(Exception):
    """Without an `error`, it is only a wish, and names the `loops` that would grant it."""

    def __init__(
        self, position: Position, error: CompileError | None, loops: frozenset[Position] = frozenset()
    ) -> None:
        self.position, self.error, self.loops = position, error, loops


class TracingBuilder(Builder):
    """Knows which values would be constants if some loops were unrolled."""

    def __init__(self, region: Region, position: Position) -> None:
        super().__init__(region, position)
        self._definitions: dict[Value, Apply] = {}
        self._heads: dict[Value, tuple[Position, Sequence[Value]]] = {}

    def _append(self, op: Operation, operands: tuple[Value, ...], result: Value | None, attrs: dict[str, Any]) -> None:
        super()._append(op, operands, result, attrs)
        if result is not None:
            self._definitions[result] = self.region.statements[-1]  # type: ignore[assignment]

    def note_head(self, value: Value, needs: Sequence[Value]) -> None:
        """The loop at this position carries `value`, which unrolling may make constant if `needs` are."""
        self._heads[value] = self.position, needs

    def loops_behind(self, value: Value) -> frozenset[Position]:
        """Return the loops to unroll for the value to be a constant; none if that would not do."""
        loops, pending, seen = set(), [value], {value}
        while pending:
            value, sources = pending.pop(), list[Value]()
            if value in self._heads:
                loops.add(self._heads[value][0])
                sources += self._heads[value][1]
            elif (node := self._definitions.get(value)) is not None and node.operands and node.is_lanewise:
                sources += node.operands
            elif not isinstance(value, Constant):
                return frozenset()
            pending += (each for each in sources if each not in seen)
            seen.update(sources)
        return frozenset(loops)
