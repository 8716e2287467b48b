"""Unrolls short loops whose counter steers a shuffle or indexes a local array.

A shuffle by a constant is several times faster, and an array whose indices are constants can stay in registers.
"""

from __future__ import annotations

from collections.abc import Iterator

from simtjit.ir.nodes import (
    Apply,
    Block,
    If,
    Jump,
    Loop,
    Program,
    Region,
    Space,
    Target,
    Value,
    applies,
    known_integer,
    walk,
)
from simtjit.ir.ranges import FALSE, TRUE, Range
from simtjit.ir.usage import data_sources, reachable
from simtjit.passes.locals import MAX_ELEMENTS
from simtjit.passes.ranges import result_range
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.simplify import simplify

MAX_TRIPS = 32
MAX_OPERATIONS = 600  # in all the trips of one loop
MAX_GROWTH = 2000  # operations, after which no further level of a nest is unrolled


def unroll_loops(program: Program) -> Program:
    """A nest is unrolled from the outside in, since an inner loop's bounds may depend on an outer counter."""
    limit = None
    while trips := dict(_chosen(program)):
        size = sum(1 for _ in applies(program.root))
        limit = limit or size + MAX_GROWTH
        if size > limit:
            break
        program = simplify(_Unroller(program, trips).run())
    return program


def _chosen(program: Program) -> Iterator[tuple[Loop, int]]:
    inside: set[object] = set()
    for loop in walk(program.root):
        if isinstance(loop, Loop) and loop not in inside and _is_worthwhile(loop) and (trips := _trips(loop)):
            inside.update(walk(loop))
            yield loop, trips


def _is_worthwhile(loop: Loop) -> bool:
    nodes = list(applies(loop))
    if any(node.op.suspends for node in nodes) or any(isinstance(n, Loop) and n.takes_turns for n in walk(loop)):
        return False
    controls = [each for node in nodes if node.op.is_shuffle for each in node.operands[1:]]
    for node in nodes:
        if node.element and node.element.memory.space is Space.LOCAL and node.element.memory.count <= MAX_ELEMENTS:
            controls.append(node.operands[0])
    return bool(controls) and not reachable(controls, data_sources(loop)).isdisjoint(loop.values)


def _trips(loop: Loop) -> int:
    """Return how often the loop's body can start at most; 0 if that is unknown or too often."""
    trip = _Trip()
    carried = [trip.range_of(each) for each in loop.initial]
    for count in range(1, min(MAX_TRIPS, MAX_OPERATIONS // sum(1 for _ in applies(loop))) + 2):
        trip.known = dict(zip(loop.values, carried, strict=True))
        trip.follow(loop.body)
        if loop not in trip.arriving:
            return count
        carried = trip.arriving.pop(loop)
    return 0


class _Trip:
    """Runs what is constant in one trip."""

    def __init__(self) -> None:
        self.known: dict[Value, Range] = {}
        self.arriving: dict[Target, list[Range]] = {}

    def range_of(self, value: Value) -> Range:
        number = known_integer(value)
        return self.known.get(value, Range.of(value.dtype)) if number is None else Range(number, number)

    def follow(self, region: Region) -> None:
        for statement in region.statements:
            if isinstance(statement, Apply) and statement.result is not None:
                self.known[statement.result] = result_range(statement, tuple(map(self.range_of, statement.operands)))
            elif isinstance(statement, Block):
                self.follow(statement.body)
                if statement not in self.arriving:
                    return
                self.known.update(zip(statement.values, self.arriving.pop(statement), strict=True))
        end = region.end
        if isinstance(end, Jump):
            ranges = [self.range_of(each) for each in end.operands]
            pairs = zip(ranges, self.arriving.get(end.target, ranges), strict=True)
            self.arriving[end.target] = [Range.around(*new, *old) for new, old in pairs]
        elif isinstance(end, If):
            for side, never in ((end.then, FALSE), (end.otherwise, TRUE)):
                if self.range_of(end.condition) != never:
                    self.follow(side)
        elif isinstance(end, Loop):
            self.follow(end.body)


class _Unroller(Rewriter):
    """Peels the trips off the front. The loop stays behind them, for `simplify` to find that no lane gets to it."""

    def __init__(self, program: Program, trips: dict[Loop, int]) -> None:
        super().__init__(program)
        self.trips = trips

    def loop(self, source: Loop) -> Loop:
        carried = [self.new(each) for each in source.initial]
        for _ in range(self.trips.get(source, 0)):
            trip = Block(values=[Value(each.dtype, each.name) for each in source.values])
            self.values.update(zip(source.values, carried, strict=True))
            self.open(source, trip)
            self.region(source.body, trip.body)
            self.builder.region.statements.append(trip)
            carried = list(trip.values)
        copy = super().loop(source)
        copy.initial = carried
        return copy
