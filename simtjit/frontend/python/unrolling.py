"""A loop stays rolled unless something in it wants a constant that unrolling would give, such as a list's index."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Constant, Region, Value, known_integer
from simtjit.ir.operation import Operation
from simtjit.ops.arithmetic import Add, Multiply, Subtract
from simtjit.ops.convert import Convert
from simtjit.semantics.values import Scalar
from simtjit.support.dtypes import INT64
from simtjit.support.errors import CompileError, Position

MAX_TRIPS = 1024
MAX_TRIPS_FOR_SPEED = 64  # where a run-time value would do
MAX_DEPTH = 8  # of the expressions that are compared


class NeedsUnrolling(Exception):
    """Without an `error`, it is only a wish, and names the `loops` that would grant it."""

    def __init__(
        self, position: Position, error: CompileError | None, loops: frozenset[Position] = frozenset()
    ) -> None:
        self.position, self.error, self.loops = position, error, loops


class TracingBuilder(Builder):
    """Remembers how each value was made, to tell which are constants, or would be if some loops were unrolled."""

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

    def difference(self, first: Any, second: Any) -> int | None:
        """Subtract two integers, if their run-time terms cancel, as those of `4 * (t + 1)` and `t * 4` do."""
        terms = self._terms(first)
        terms.subtract(self._terms(second))
        return None if any(factor for term, factor in terms.items() if term is not None) else terms[None]

    def _terms(self, item: Any, depth: int = 0) -> collections.Counter[Any]:
        """Return the factor of each term. That of None is the constant."""
        value = item.value if isinstance(item, Scalar) else item
        number = known_integer(value) if isinstance(value, Value) else int(value)
        node = self._definitions.get(value)
        if number is not None or node is None or not node.is_lanewise or depth > MAX_DEPTH:
            return collections.Counter({value: 1} if number is None else {None: number})
        if (
            node.is_a(Convert)
            and node.operands[0].dtype.integer
            and node.dtype is INT64
            and node.operands[0].dtype.bits < 64
        ):
            return self._terms(node.operands[0], depth + 1)
        parts = [self._terms(each, depth + 1) for each in node.operands]
        if node.dtype is INT64 and node.is_a(Add, Subtract):
            (parts[0].update if node.is_a(Add) else parts[0].subtract)(parts[1])
            return parts[0]
        for scale, other in (parts, parts[::-1]) if node.dtype is INT64 and node.is_a(Multiply) else ():
            if set(scale) == {None}:
                return collections.Counter({term: factor * scale[None] for term, factor in other.items()})
        return collections.Counter([(node.op, node.dtype, node.attrs, *(frozenset(each.items()) for each in parts))])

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
