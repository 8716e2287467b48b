"""Value ranges. A fact holds for the lanes that are active where it is stated, and only for those."""

from __future__ import annotations

from collections.abc import Iterator

from simtjit.dtypes import BOOL
from simtjit.ir.nodes import (
    Apply,
    Block,
    If,
    Jump,
    Loop,
    Program,
    Region,
    Target,
    Value,
    applies,
    jumps_by_target,
    known_integer,
    walk,
)
from simtjit.ir.ranges import FALSE, MAX_EXTENT, TRUE, Range
from simtjit.ops import OPS

Relation = tuple[Value, Value, int]  # `a + gap <= b`
_LOOKAHEAD = 8


class Ranges:
    """`of` has each integer value's range where it is defined; `at` has the operands' where they are used."""

    def __init__(self, program: Program) -> None:
        self.of: dict[Value, Range] = dict.fromkeys(program.sizes, Range(0, MAX_EXTENT))
        self.at: dict[Apply | If, tuple[Range, ...]] = {}
        self.max_trips: dict[Loop, int] = {}
        self._definitions = {node.result: node for node in applies(program.root) if node.result is not None}
        self._jumps = jumps_by_target(program.root)
        self._arriving: dict[Target, list[list[Range]]] = {}
        self._narrowed: dict[Value, Range] = {}
        self._region(program.root.body, ())

    def _current(self, value: Value, lookahead: int = 0) -> Range:
        """With `lookahead`, work out a value that the walk has not reached from its definition."""
        number = known_integer(value)
        if number is not None:
            return Range(number, number)
        found = self._narrowed.get(value) or self.of.get(value)
        if found is None and lookahead and value in self._definitions:
            node = self._definitions[value]
            return _result(node, tuple(self._current(each, lookahead - 1) for each in node.operands))
        return found or Range.of(value.dtype)

    def _region(self, region: Region, holding: tuple[Relation, ...]) -> None:
        outer, self._narrowed = self._narrowed, dict(self._narrowed)
        for relation in holding:
            self._assume(*relation)
        for statement in region.statements:
            if isinstance(statement, Apply):
                self._apply(statement)
            else:
                self._region(statement.body, ())
                if isinstance(statement, Block):
                    for value, *ranges in zip(statement.values, *self._arriving.get(statement, ()), strict=True):
                        if ranges and _is_whole(value):
                            self.of[value] = Range.around(*(end for each in ranges for end in each))
        end = region.end
        if isinstance(end, Jump):
            self._arriving.setdefault(end.target, []).append([self._current(each) for each in end.operands])
        elif isinstance(end, If):
            self.at[end] = (self._current(end.condition),)
            self._region(end.then, tuple(self._relations(end.condition, True)))
            self._region(end.otherwise, tuple(self._relations(end.condition, False)))
        elif isinstance(end, Loop):
            self._bound_counters(end)
            self._region(end.body, ())
        self._narrowed = outer

    def _apply(self, node: Apply) -> None:
        self.at[node] = ranges = tuple(self._current(each) for each in node.operands)
        if node.result is not None and _is_whole(node.result):
            self.of[node.result] = _result(node, ranges)
        elif node.op == "require_below":
            self._narrow(node.operands[0], 0, ranges[1].high - 1)

    def _narrow(self, value: Value, low: int, high: int) -> None:
        known = self._current(value)
        narrowed = Range(max(known.low, low), min(known.high, high))
        if narrowed.low > narrowed.high:  # no lane gets here
            return
        self._narrowed[value] = narrowed
        source = self._definitions.get(value)
        converts_integer = source is not None and source.op == "convert" and source.operands[0].dtype.integer
        if source is not None and converts_integer and self.at[source][0].fits(value.dtype):
            self._narrow(source.operands[0], *narrowed)

    def _assume(self, small: Value, large: Value, gap: int) -> None:
        lowest, highest = self._current(small).low, self._current(large).high
        self._narrow(small, lowest, highest - gap)
        self._narrow(large, lowest + gap, highest)

    def _relations(self, condition: Value, holds: bool, depth: int = _LOOKAHEAD) -> Iterator[Relation]:
        node = self._definitions.get(condition)
        if node is None or not depth:
            return
        if node.op in ("lt", "le") and node.operands[0].dtype.integer:
            a, b = node.operands
            yield (a, b, int(node.op == "lt")) if holds else (b, a, int(node.op == "le"))
        elif node.op == "invert":
            yield from self._relations(node.operands[0], not holds, depth - 1)
        elif node.op == ("and" if holds else "or"):
            for operand in node.operands:
                yield from self._relations(operand, holds, depth - 1)
        elif node.op == "select":
            taken = {TRUE: 1, FALSE: 2}.get(self._current(node.operands[0], _LOOKAHEAD))
            if taken:
                yield from self._relations(node.operands[taken], holds, depth - 1)

    def _bound_counters(self, loop: Loop) -> None:
        """Find values that step one way while the loop's test bounds them, and so cannot wrap."""
        test, jumps = loop.body.end, self._jumps[loop]
        if not isinstance(test, If) or len(jumps) != 1 or not _ends_with(test.then, jumps[0]):
            return
        relations = list(self._relations(test.condition, True))
        for value, first, following in zip(loop.values, loop.initial, jumps[0].operands, strict=True):
            update = self._definitions.get(following)
            if update is None or update.op not in ("add", "subtract") or update.operands[0] is not value:
                continue
            start, step = self._current(first), self._current(update.operands[1], _LOOKAHEAD)
            step = step if update.op == "add" else Range(-step.high, -step.low)
            for small, large, gap in relations:
                if small is value and step.low > 0:
                    last = self._current(large, _LOOKAHEAD).high - gap
                    reach, trips = Range(start.low, max(start.high, last + step.high)), (last - start.low) // step.low
                elif large is value and step.high < 0:
                    last = self._current(small, _LOOKAHEAD).low + gap
                    reach, trips = Range(min(start.low, last + step.low), start.high), (last - start.high) // step.high
                else:
                    continue
                if reach.fits(value.dtype):
                    self.of[value], self.max_trips[loop] = reach, max(trips + 1, 0)


def _is_whole(value: Value) -> bool:
    return value.dtype.integer or value.dtype is BOOL


def _result(node: Apply, ranges: tuple[Range, ...]) -> Range:
    bounds = OPS[node.op].bounds(node, ranges) if all(map(_is_whole, node.operands)) else None
    return bounds if bounds is not None and bounds.fits(node.dtype) else Range.of(node.dtype)


def _ends_with(region: Region, jump: Jump) -> bool:
    return region.end is not None and any(node is jump for node in walk(region.end))
