"""Builds the events among cores from counters and loops that wait. Both engines run the result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence

from simtjit.execution.launch import Problem
from simtjit.ir.nodes import CUBE, Apply, Memory, Program, Space, Value, applies
from simtjit.ops.events import BARRIER, EVENT_IDS, GENERATIONS, CoreEvent
from simtjit.ops.tiles.scripts import Script, Term
from simtjit.passes.rewriter import Rewriter
from simtjit.support.dtypes import INT64

_ADVICE = "on every path, set an event as often as it is waited for, under the same id and mode"


def build_events(program: Program) -> Program:
    return _Events(program).run() if any(node.is_a(CoreEvent) for node in applies(program.root)) else program


class _Counters:
    """Rows of counters. They start as their memory does: a block's as poison, and the grid's as 0."""

    def __init__(self, memory: Memory, length: int) -> None:
        self.memory, self._length, self._starts = memory, length, dict[Hashable, int]()

    def place(self, key: Hashable, index: Term) -> Term:
        if key not in self._starts:
            self._starts[key], self.memory.count = self.memory.count, self.memory.count + self._length
        return index + self._starts[key]

    def read(self, key: Hashable, index: Term, volatile: bool = False) -> Term:
        return self.place(key, index).apply("load", memory=self.memory, volatile=volatile)

    def advance(self, key: Hashable, index: Term) -> Term:
        """Add one, and return the count before that."""
        count = self.read(key, index)
        index.builder.effect("store", self.place(key, index).value, (count + 1).value, memory=self.memory)
        return count


class _Events(Rewriter):
    """A sender counts its sets and a receiver its waits. One host thread runs a block, so that needs no atomics."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.script = Script(self.builder)
        # Being steady keeps `waits` from adding turns of its own to the loops here.
        self.own = _Counters(Memory("events", Space.SHARED, INT64, is_hidden=True, is_steady=True), EVENT_IDS)
        self.grid = _Counters(Memory("grid_events", Space.GRID, INT64, is_steady=True), EVENT_IDS * GENERATIONS)

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if not node.is_a(CoreEvent):
            return super().apply(node, operands)
        (self._across_the_grid if node.attrs.spans_grid else self._within_the_block)(
            node, self.script.term(operands[0])
        )
        return None

    def _within_the_block(self, node: Apply, number: Term) -> None:
        event, _, channel, core, peers = node.attrs
        # A core that is far ahead lets the other catch up if it can, so that the counts stay within a card's.
        for pair in ((core, peer) for peer in peers if event == "set"):
            sets, waits = (self.own.read((each, channel, *pair), number) for each in ("set", "wait"))
            with self.script.when(sets - waits > GENERATIONS // 2):
                self.builder.effect("yield")
        for peer in peers:
            pair = (core, peer) if event == "set" else (peer, core)
            before = self.own.advance((event, channel, *pair), number)
            if event == "wait":
                count = functools.partial(self.own.read, ("set", channel, *pair), number)
                self._wait(f"event {{0}} from {'the ' * (peer == CUBE)}{peer}", number, count, before + 1)

    def _across_the_grid(self, node: Apply, number: Term) -> None:
        """A core's n-th set goes to the n-th counter of a ring, so that two of one core never stand for two cores'."""
        event, _, channel, core, peers = node.attrs
        turn = self.own.advance((event, channel, core), number) - INT64.poison
        index = number * GENERATIONS + (turn & GENERATIONS - 1)
        if event == "set":
            self.grid.place(channel, index).apply("atomic_add", 1, memory=self.grid.memory)
            return
        senders = self.script.term(self.builder.apply("geometry", INT64, name="blocks")) * len(peers)
        goal = (turn.apply("floor_divide", GENERATIONS) + 1) * senders
        awaited = "the others at this barrier" if channel == BARRIER else f"event {{0}} from the whole {channel}"
        self._wait(awaited, number, functools.partial(self.grid.read, channel, index, volatile=True), goal)

    def _wait(self, awaited: str, number: Term, count: Callable[[], Term], goal: Term) -> None:
        problem = Problem("deadlock", f"this core waits for {awaited}, and no core can go on", _ADVICE)
        with self.builder.repeat_while(lambda: (count() < goal).value):
            self.builder.effect("stall", number.value, **problem._asdict())
