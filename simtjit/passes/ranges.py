"""Value ranges. A fact holds for the lanes that are active where it is stated, and only for those."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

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
    outputs_of,
    walk,
)
from simtjit.ir.ranges import FALSE, SMALL, TRUE, Range
from simtjit.ops.arithmetic import Add, Subtract
from simtjit.ops.bits import And, Invert, Or
from simtjit.ops.checks import RequireBelow
from simtjit.ops.compare import Ordering, Select
from simtjit.ops.convert import Convert
from simtjit.support.dtypes import BOOL

Relation = tuple[Value, Value, int]  # `a + gap <= b`
_LOOKAHEAD = 8


class Ranges:
    """`of` has each integer value's range where it is defined; `at` has the operands' where they are used."""

    def __init__(self, program: Program) -> None:
        self.of: dict[Value, Range] = dict(program.known)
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
            return result_range(node, tuple(self._current(each, lookahead - 1) for each in node.operands))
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
                    self._leave(statement)
        end = region.end
        if isinstance(end, Jump):
            self._arriving.setdefault(end.target, []).append([self._current(each) for each in end.operands])
        elif isinstance(end, If):
            self.at[end] = (self._current(end.condition),)
            self._region(end.then, tuple(self._relations(end.condition, True)))
            self._region(end.otherwise, tuple(self._relations(end.condition, False)))
        elif isinstance(end, Loop):
            self._loop(end)
        self._narrowed = outer

    def _leave(self, block: Block) -> None:
        for value, *ranges in zip(block.values, *self._arriving.pop(block, ()), strict=True):
            if ranges and _is_whole(value):
                self.of[value] = Range.around(*(end for each in ranges for end in each))

    def _apply(self, node: Apply) -> None:
        self.at[node] = ranges = tuple(self._current(each) for each in node.operands)
        if node.result is not None and _is_whole(node.result):
            self.of[node.result] = result_range(node, ranges)
        elif node.is_a(RequireBelow):
            self._narrow(node.operands[0], 0, ranges[1].high - 1)

    def _narrow(self, value: Value, low: int, high: int) -> None:
        known = self._current(value)
        narrowed = Range(max(known.low, low), min(known.high, high))
        if narrowed.low > narrowed.high:  # no lane gets here
            return
        self._narrowed[value] = narrowed
        source = self._definitions.get(value)
        converts_integer = source is not None and source.is_a(Convert) and source.operands[0].dtype.integer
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
        if isinstance(node.op, Ordering) and node.operands[0].dtype.integer:
            a, b = node.operands
            yield (a, b, int(not node.op.inclusive)) if holds else (b, a, int(node.op.inclusive))
        elif node.is_a(Invert):
            yield from self._relations(node.operands[0], not holds, depth - 1)
        elif node.is_a(And if holds else Or):
            for operand in node.operands:
                yield from self._relations(operand, holds, depth - 1)
        elif node.is_a(Select):
            taken = {TRUE: 1, FALSE: 2}.get(self._current(node.operands[0], _LOOKAHEAD))
            if taken:
                yield from self._relations(node.operands[taken], holds, depth - 1)

    def _loop(self, loop: Loop) -> None:
        """Guess that the carried integers stay small, and keep the guesses that hold."""
        self._bound_counters(loop)
        firsts = {a: self._current(b) for a, b in zip(loop.values, loop.initial, strict=True) if a.dtype.integer}
        for place, value in enumerate(loop.values):
            if value in firsts and value not in self.of:
                later = (self._current(jump.operands[place], _LOOKAHEAD) for jump in self._jumps[loop])
                self.of[value] = Range.around(*firsts[value], *(end for each in later for end in each))
        safe = {value: self.of[value] for value in firsts if not self.of[value].fits_32_bits}
        modest = [end for each in firsts.values() if each.fits_32_bits for end in each]
        if sum(isinstance(node, Loop) for node in walk(loop)) > 1:  # nested guesses would take exponential time
            safe = {}
        guesses = {value: Range.around(*SMALL, *modest) for value in safe if firsts[value].fits_32_bits}
        guesses = {value: guess for value, guess in guesses.items() if guess.fits(value.dtype)}
        while True:
            self.of.update(guesses)
            self._arriving[loop] = []
            self._region(loop.body, ())
            wrong = [
                value
                for value, *ranges in zip(loop.values, *self._arriving[loop], strict=True)
                if value in guesses and Range.around(*guesses[value], *itertools.chain(*ranges)) != guesses[value]
            ]
            if not wrong:
                return
            for value in wrong:
                self.of[value] = safe[value]
                del guesses[value]
            for node in itertools.islice(walk(loop), 1, None):
                for value in outputs_of(node):
                    self.of.pop(value, None)

    def _bound_counters(self, loop: Loop) -> None:
        """Find values that step one way while the loop's test bounds them, and so cannot wrap."""
        test, jumps = loop.body.end, self._jumps[loop]
        if not isinstance(test, If) or not jumps or not set(jumps) <= _jumps_at_end(test.then):
            return
        relations = list(self._relations(test.condition, True))
        for value, first, *following in zip(loop.values, loop.initial, *(each.operands for each in jumps), strict=True):
            updates = [self._definitions.get(each) for each in following]
            update = updates[0]
            if update is None or not update.is_a(Add, Subtract) or update.operands[0] is not value:
                continue
            if any(each is None or (each.op, each.operands) != (update.op, update.operands) for each in updates):
                continue
            start, step = self._current(first), self._current(update.operands[1], _LOOKAHEAD)
            step = step if update.is_a(Add) else Range(-step.high, -step.low)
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


def result_range(node: Apply, ranges: tuple[Range, ...]) -> Range:
    bounds = node.op.bounds(node, ranges) if all(map(_is_whole, node.operands)) else None
    found = bounds if bounds is not None and bounds.fits(node.dtype) else Range.of(node.dtype)
    return found if node.span is None else found.within(node.span)


def _jumps_at_end(region: Region) -> set[Jump]:
    return {node for node in walk(region.end) if isinstance(node, Jump)} if region.end else set()
