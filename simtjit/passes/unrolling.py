"""Unrolls short loops that steer a shuffle by their counter. A shuffle by a constant is several times faster."""

from __future__ import annotations

import itertools

from simtjit.ir.nodes import (
    Apply,
    Block,
    If,
    Loop,
    Program,
    Value,
    applies,
    jumps_by_target,
    known_integer,
    walk,
)
from simtjit.ir.ranges import Range
from simtjit.ir.usage import data_sources, reachable
from simtjit.ops import OPS
from simtjit.passes.ranges import result_range
from simtjit.passes.rewriter import Rewriter

MAX_TRIPS = 32
MAX_OPERATIONS = 400  # in all the trips


def unroll_shuffle_loops(program: Program) -> Program:
    trips = {loop: _trips(loop) for loop in walk(program.root) if isinstance(loop, Loop) and _is_worthwhile(loop)}
    return _Unroller(program, trips).run() if any(trips.values()) else program


def _is_worthwhile(loop: Loop) -> bool:
    nodes = list(itertools.islice(walk(loop), 1, None))
    if any(isinstance(node, Loop) or (isinstance(node, Apply) and OPS[node.op].suspends) for node in nodes):
        return False
    controls = [each for node in applies(loop) if node.op.startswith("warp_shfl") for each in node.operands[1:]]
    return bool(controls) and not reachable(controls, data_sources(loop)).isdisjoint(loop.values)


def _trips(loop: Loop) -> int:
    """Run the loop's constant part, and return how often its test passes; 0 if that is unknown or too often."""
    test, jumps, body = loop.body.end, jumps_by_target(loop)[loop], list(applies(loop))
    if not isinstance(test, If) or len(jumps) != 1:
        return 0
    known: dict[Value, Range] = {}

    def current(value: Value) -> Range:
        number = known_integer(value)
        return known.get(value, Range.of(value.dtype)) if number is None else Range(number, number)

    carried = loop.initial
    for trip in range(min(MAX_TRIPS, MAX_OPERATIONS // len(body)) + 1):
        known = dict(zip(loop.values, map(current, carried), strict=True))
        for node in body:
            if node.result is not None:
                known[node.result] = result_range(node, tuple(map(current, node.operands)))
        if current(test.condition).low == 0:
            return trip if current(test.condition).high == 0 else 0
        carried = jumps[0].operands
    return 0


class _Unroller(Rewriter):
    """Peels the trips off the front. The loop stays behind them, for `simplify` to find that it ends at once."""

    def __init__(self, program: Program, trips: dict[Loop, int]) -> None:
        super().__init__(program)
        self.trips = trips

    def loop(self, source: Loop) -> Loop:
        carried = [self.new(each) for each in source.initial]
        for _ in range(self.trips.get(source, 0) and self.trips[source] + 1):
            trip = Block(values=[Value(each.dtype, each.name) for each in source.values])
            self.values.update(zip(source.values, carried, strict=True))
            self.open(source, trip)
            self.region(source.body, trip.body)
            self.builder.region.statements.append(trip)
            carried = list(trip.values)
        copy = super().loop(source)
        copy.initial = carried
        return copy
