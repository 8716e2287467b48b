"""Books a launch's tallies to its source lines: counters, times and advice."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

from simtjit.frontend.source import Translation
from simtjit.ir.nodes import Apply, Memory, Space
from simtjit.ops.division import Division
from simtjit.ops.observation import StatementMark
from simtjit.support.dtypes import WARP_SIZE
from simtjit.support.errors import Position
from simtjit.tools.profiler.events import Probe, is_inside_a_piece
from simtjit.tools.profiler.layout import SECTOR_BYTES, Count, Event
from simtjit.tools.profiler.records import Line

COSTLY = 0.15  # the share of the work from which idle lanes are worth a word


class Tally(NamedTuple):
    probe: Probe
    padding: int
    warps: int
    lanes: int
    amount: int
    padded_ways: int
    elements: int

    @property
    def node(self) -> Apply:
        return self.probe.nodes[0]

    @property
    def memory(self) -> Memory:
        return self.node.accesses[0].memory


class Instruction(NamedTuple):
    position: Position
    cycles: int
    is_shuffle: bool = False


def instructions_of(probe: Probe, is_outer: bool) -> list[Instruction]:
    """Leave out what the chip would not do. Without an outer kernel, scalar code only unpacks the arguments."""
    if probe.threads.is_library if probe.threads else not is_outer:
        return []
    found, divided = [], set[tuple[object, ...]]()
    for node in (each for each in probe.nodes if each.position.is_counted and not is_inside_a_piece(each)):
        cycles = 0 if node.accesses and node.accesses[0].memory.root.is_hidden else node.op.cycles_on_chip(node)
        if node.is_a(Division):  # a quotient and its remainder come from one division
            cycles = 2 if node.operands in divided else cycles
            divided.add(node.operands)
        found += [Instruction(node.position, cycles, node.op.is_shuffle)] * bool(cycles)
    return found + ([Instruction(probe.test, 1)] if probe.test else [])


class Account:
    def __init__(self, translation: Translation, block_size: int, is_outer: bool) -> None:
        self._translation, self._block_size, self._is_outer = translation, block_size, is_outer
        self._lines: dict[tuple[str, int, int], Line] = {}
        self._counted: set[Memory] = set()
        self._saved_ways = collections.Counter[object]()  # by padding each array
        self.global_bytes: dict[tuple[Memory, bool], int] = collections.defaultdict(int)  # read, and written

    def _line(self, position: Position) -> Line:
        top = position
        while top.filename != self._translation.program.position.filename and top.caller is not None:
            top = top.caller
        key = position.filename, position.lineno, top.lineno
        if key not in self._lines:
            self._lines[key] = Line(position.filename, position.lineno, position.text, top.lineno)
        return self._lines[key]

    def source_lines(self) -> list[Line]:
        lines = self._lines.values()
        present, total = {key[:2] for key in self._lines}, sum(line.estimated_us for line in lines)
        for line in (each for each in lines if each.estimated_us > COSTLY * total):
            lanes = line.counters["lane_instructions"] / (line.counters["warp_instructions"] or math.nan)
            if lanes < min(WARP_SIZE, self._block_size) / 2:
                _advise(line, f"on average {lanes:.0f} of 32 lanes are active; give neighbouring threads like work")
        others = [Line(*each, each.lineno) for each in {*self._translation.statements()} if each[:2] not in present]
        return sorted([*lines, *others], key=lambda line: (line.filename, line.lineno, line.top_lineno))

    def spend(self, tallies: Sequence[Tally], times: Sequence[float]) -> None:
        for (probe, *_), time in zip(tallies, times, strict=True):
            if probe.event is Event.RUN and probe.counts is None:
                parts = instructions_of(probe, self._is_outer)
            else:
                parts = [Instruction(probe.test or probe.nodes[0].position, 1)]
            cycles = sum(each.cycles for each in parts)
            for each in parts if time else ():
                self._line(each.position).estimated_us += time * each.cycles / cycles

    def count(self, tallies: Sequence[Tally]) -> None:
        for tally in (each for each in tallies if each.padding):
            self._saved_ways[_array_of(tally)] += tally.amount - tally.padded_ways
        for tally in tallies:
            probe = tally.probe
            if probe.counts in (Count.BARRIERS, Count.GRID_BARRIERS):
                self._line(tally.node.position).counters["barriers"] += tally.warps
            elif probe.event is not Event.RUN:
                self._access(tally, self._line(tally.node.position))
            elif probe.counts is None:
                self._run(probe, tally)

    def _run(self, probe: Probe, tally: Tally) -> None:
        starts = collections.Counter(node.position for node in probe.nodes if node.is_a(StatementMark))
        for position, count in starts.items():
            self._line(position).runs += count * tally.warps
        instructions = instructions_of(probe, self._is_outer)
        for position, _, is_shuffle in instructions:
            line = self._line(position)
            line.runs = line.runs or tally.warps  # a line in the middle of a statement
            line.counters["warp_instructions" if probe.threads else "scalar_instructions"] += tally.warps
            line.counters["lane_instructions"] += tally.lanes if probe.threads else 0
            line.counters["shuffles"] += tally.warps * is_shuffle
        if probe.test and instructions:
            self._line(probe.test).counters["divergent_branches"] += tally.amount

    def _access(self, tally: Tally, line: Line) -> None:
        for root in (each.memory.root for each in tally.node.accesses):
            if root.space is Space.SHARED and root not in self._counted:
                line.counters["shared_bytes"] += root.count * root.dtype.size
                self._counted.add(root)
        if tally.probe.threads is None or not tally.probe.threads.is_library:
            getattr(self, f"_{tally.probe.event.name.lower()}")(tally, line, tally.memory)
        elif tally.memory.space is Space.GLOBAL:
            counter = "store_bytes" if tally.node.accesses[0].writes else "load_bytes"
            self._move(line, tally.memory, counter, tally.lanes * tally.memory.dtype.size)
        elif tally.probe.threads.pipe in ("MTE1", "FIX") and tally.node.accesses[0].writes:  # a copy that converts
            line.counters["moved_bytes"] += tally.lanes * tally.memory.dtype.size

    def _global(self, tally: Tally, line: Line, memory: Memory) -> None:
        writes, useful = tally.node.accesses[0].writes, tally.lanes * (tally.node.attrs.piece or memory.dtype.size)
        verb = "store" if writes else "load"
        line.counters[f"global_{verb}_sectors"] += tally.amount
        self.global_bytes[memory.root, writes] += useful
        if tally.amount >= 3 * max(tally.warps, useful / SECTOR_BYTES):
            each = f"each {verb} of `{memory.name}` touches {tally.amount / tally.warps:.0f} sectors"
            _advise(line, f"{each}; let neighbouring lanes reach neighbouring elements, or go through shared memory")

    def _shared(self, tally: Tally, line: Line, memory: Memory) -> None:
        line.counters["shared_conflicts"] += tally.amount - tally.warps
        if tally.amount >= 2 * tally.warps:
            remedy = "let the lanes reach words that are an odd multiple of 8 bytes apart"
            saved = min(tally.amount - tally.padded_ways, self._saved_ways[_array_of(tally)])
            if tally.padding and 3 * saved >= tally.amount:
                tile = tally.node.accesses[0].tile
                remedy = f"pad the row to {(tile.shape if tile else memory.shape)[-1] + tally.padding}"
            _advise(line, f"{tally.amount / tally.warps:.0f}-way bank conflict; {remedy}")

    def _global_atomic(self, tally: Tally, line: Line, memory: Memory) -> None:
        line.counters["atomics"] += tally.lanes
        line.counters["atomic_conflicts"] += tally.lanes - tally.amount
        queue = f"{tally.lanes / tally.amount:.0f} lanes of a warp queue at one sector of `{memory.name}`"
        if tally.lanes >= 2 * tally.elements and tally.lanes >= 4 * tally.amount:
            _advise(line, f"{queue}; combine them first, in the warp or in shared memory")
        elif tally.lanes >= 4 * tally.amount and not tally.probe.queues_by_word:
            _advise(line, f"{queue}; keep the elements 128 bytes apart, or update them in shared memory")

    def _shared_atomic(self, tally: Tally, line: Line, memory: Memory) -> None:
        line.counters["atomics"] += tally.lanes
        line.counters["shared_conflicts"] += tally.amount - tally.warps

    def _copy(self, tally: Tally, line: Line, memory: Memory) -> None:
        for side, counter in ((tally.node.attrs.source, "load_bytes"), (memory, "store_bytes")):
            if side.space is Space.GLOBAL:
                self._move(line, side, counter, tally.amount * memory.dtype.size)
        if memory.space is tally.node.attrs.source.space is Space.SHARED:
            line.counters["moved_bytes"] += tally.amount * memory.dtype.size

    def _product(self, tally: Tally, line: Line, memory: Memory) -> None:
        line.counters["products"] += tally.warps
        line.counters["multiply_adds"] += tally.amount

    def _move(self, line: Line, memory: Memory, counter: str, size: int) -> None:
        line.counters[counter] += size
        self.global_bytes[memory.root, counter == "store_bytes"] += size


def _array_of(tally: Tally) -> object:
    return tally.node.accesses[0].tile or tally.memory


def _advise(line: Line, advice: str) -> None:
    if advice not in line.advice:
        line.advice.append(advice)
