"""Gives the observer its memory for one launch, and then turns its tallies into counters and times for each line."""

from __future__ import annotations

import collections
import itertools
import math
from typing import NamedTuple

import numpy as np

from simtjit.execution.launch import Launch
from simtjit.frontend.source import Translation
from simtjit.ir.nodes import Apply, Memory, Space
from simtjit.ops.atomics import AtomicAdd, AtomicSub
from simtjit.ops.observation import StatementMark
from simtjit.passes.versions import takes_shape_from_launch
from simtjit.support.dtypes import WARP_SIZE
from simtjit.support.errors import Position
from simtjit.tools.instrument.observers import Arena, address_of_observer
from simtjit.tools.profiler import layout as at
from simtjit.tools.profiler import model
from simtjit.tools.profiler.events import Probe
from simtjit.tools.profiler.layout import Event
from simtjit.tools.profiler.observer import observe
from simtjit.tools.profiler.records import LaunchProfile, Line

COSTLY = 0.15  # the share of the work from which idle lanes are worth a word


class Tally(NamedTuple):
    warps: int
    lanes: int
    amount: int
    steps: int


class Tallies:
    def __init__(self, translation: Translation, probes: list[Probe], launch: Launch) -> None:
        self._translation, self._probes, self._launch = translation, probes, launch
        self._arena = arena = Arena()
        self._rows = arena.table(np.reshape([self._row(probe) for probe in probes], (-1, at.PROBE_WORDS)))
        has_queues = any(probe.event is Event.GLOBAL_ATOMIC for probe in probes)
        self._queues = arena.table(np.zeros((2, at.QUEUES if has_queues else 1), np.int64))
        state = arena.table([0] * at.STATE_WORDS)
        state[[at.OBSERVER, at.PROBES]] = address_of_observer(observe), self._rows.ctypes.data
        state[[at.SECTOR_QUEUES, at.WORD_QUEUES]] = [each.ctypes.data for each in self._queues]
        self.address = state.ctypes.data

    def _row(self, probe: Probe) -> list[int]:
        row = [0] * at.PROBE_WORDS
        row[at.EVENT], row[at.HAS_TEST] = probe.event, probe.test is not None
        if probe.event is not Event.RUN:
            memory = probe.nodes[0].accesses[0].memory
            row[at.SIZE], row[at.QUEUES_BY_WORD] = memory.dtype.size, _queues_by_word(probe)
            if memory.space is Space.GLOBAL:  # so that different arrays' first elements do not share a queue
                row[at.FIRST_QUEUE] = self._translation.program.parameters.places[memory.root] * 40503
        return row

    def profile(self) -> LaunchProfile:
        account, program, grid = _Account(self._translation, self._launch), self._translation.program, self._launch.grid
        for probe, row in zip(self._probes, self._rows[:, at.WARPS :].tolist(), strict=True):
            if row[0]:
                account.add(probe, Tally(*row))
        by_sector, by_word = self._queues.max(axis=1).tolist()
        queue_cycles = max(by_sector * model.ATOMIC_IN_SECTOR, by_word * model.ATOMIC_IN_WORD)
        spans = self._launch.spans(program)
        moved = sum(min(count, spans[memory][0].size) for (memory, _), count in account.global_bytes.items())
        parts = model.breakdown(
            account.parts, grid.block_count, not takes_shape_from_launch(program), queue_cycles, moved
        )
        lines = account.source_lines()
        return LaunchProfile(
            program.name,
            program.position.filename,
            grid.block_count,
            grid.threads,
            parts,
            max(by_sector, by_word),
            lines,
        )


def _queues_by_word(probe: Probe) -> bool:
    node = probe.nodes[0]
    return node.is_a(AtomicAdd, AtomicSub) and not probe.is_used and node.attrs.memory.dtype.size <= 4


def _issue_cycles(node: Apply) -> int:
    """Return 0 for what would be no instruction on the chip."""
    is_own = node.accesses and node.accesses[0].memory.root.is_hidden
    return 0 if is_own or not node.position.is_counted else node.op.cycles_on_chip(node)


class _Account:
    def __init__(self, translation: Translation, launch: Launch) -> None:
        self.translation, self.launch = translation, launch
        self.lines: dict[tuple[str, int, int], Line] = {}
        self.parts: dict[str, float] = collections.defaultdict(float)
        self.global_bytes: dict[tuple[Memory, bool], int] = collections.defaultdict(int)  # read, and written
        self._us_per_cycle = model.us_per_cycle(launch.grid.block_count, launch.cores)
        self._counted: set[Memory] = set()

    def line(self, position: Position) -> Line:
        top = position
        while top.filename != self.translation.program.position.filename and top.caller is not None:
            top = top.caller
        key = position.filename, position.lineno, top.lineno
        if key not in self.lines:
            self.lines[key] = Line(position.filename, position.lineno, position.text, top.lineno)
        return self.lines[key]

    def source_lines(self) -> list[Line]:
        present, total = {key[:2] for key in self.lines}, sum(line.estimated_us for line in self.lines.values())
        for line in (each for each in self.lines.values() if each.estimated_us > COSTLY * total):
            lanes = line.counters["lane_instructions"] / (line.counters["warp_instructions"] or math.nan)
            if lanes < min(WARP_SIZE, math.prod(self.launch.grid.block)) / 2:
                _advise(line, f"on average {lanes:.0f} of 32 lanes are active; give neighbouring threads like work")
        others = [Line(*each, each.lineno) for each in {*self.translation.statements()} if each[:2] not in present]
        return sorted([*self.lines.values(), *others], key=lambda line: (line.filename, line.lineno, line.top_lineno))

    def spend(self, line: Line, part: str, cycles: float) -> None:
        line.estimated_us += cycles * self._us_per_cycle
        self.parts[part] += cycles * self._us_per_cycle

    def _warps_in(self, probe: Probe) -> int:
        return math.ceil(
            math.prod((probe.threads.shape or self.launch.grid.block) if probe.threads else ()) / WARP_SIZE
        )

    def add(self, probe: Probe, tally: Tally) -> None:
        if probe.opens_barrier:
            self.line(probe.nodes[0].position).counters["barriers"] += tally.warps
            self.spend(self.line(probe.nodes[0].position), "barriers", tally.warps * model.BARRIER)
        elif probe.event is Event.RUN:
            self._run(probe, tally)
        else:
            node = probe.nodes[0]
            line, memory = self.line(node.position), node.accesses[0].memory
            for root in (each.memory.root for each in node.accesses):
                line.counters["shared_bytes"] += (
                    (root.space is Space.SHARED and root not in self._counted) * root.count * root.dtype.size
                )
                self._counted.add(root)
            is_library = probe.threads is not None and probe.threads.is_library
            getattr(self, "_tile_operation" if is_library else f"_{probe.event.name.lower()}")(
                probe, tally, line, memory
            )

    def _run(self, probe: Probe, tally: Tally) -> None:
        starts = collections.Counter(node.position for node in probe.nodes if node.is_a(StatementMark))
        for position, count in starts.items():
            self.line(position).runs += count * tally.warps
        if probe.threads is not None and probe.threads.is_library:
            return
        instructions = [
            (node.position, node.op.is_shuffle, cycles) for node in probe.nodes if (cycles := _issue_cycles(node))
        ]
        for position, is_shuffle, cycles in instructions + ([(probe.test, False, 1)] if probe.test else []):
            line = self.line(position)
            line.runs = line.runs or tally.warps  # a line in the middle of a statement
            line.counters["warp_instructions" if probe.threads else "scalar_instructions"] += tally.warps
            line.counters["lane_instructions"] += tally.lanes if probe.threads else 0
            line.counters["shuffles"] += tally.warps * is_shuffle
            self.spend(line, "issue", tally.warps * cycles / min(model.SCHEDULERS, self._warps_in(probe)))
        if probe.test:
            self.line(probe.test).counters["divergent_branches"] += tally.amount

    def _global(self, probe: Probe, tally: Tally, line: Line, memory: Memory) -> None:
        writes, useful = probe.nodes[0].accesses[0].writes, tally.lanes * memory.dtype.size
        verb = "store" if writes else "load"
        line.counters[f"global_{verb}_sectors"] += tally.amount
        self.global_bytes[memory.root, writes] += useful
        self.spend(line, "sectors", tally.amount * model.SECTOR)
        self.spend(line, "latency", (not writes) * tally.warps / self._warps_in(probe) * model.GLOBAL_LATENCY)
        if tally.amount >= 3 * max(tally.warps, useful / at.SECTOR_BYTES):
            each = f"each {verb} of `{memory.name}` touches {tally.amount / tally.warps:.0f} sectors"
            _advise(line, f"{each}; let neighbouring lanes reach neighbouring elements, or go through shared memory")

    def _shared(self, probe: Probe, tally: Tally, line: Line, memory: Memory) -> None:
        line.counters["shared_conflicts"] += tally.amount - tally.warps
        self.spend(line, "banks", (tally.amount - tally.warps) * model.BANK_WAY)
        self.spend(
            line,
            "latency",
            probe.nodes[0].accesses[0].reads * tally.warps / self._warps_in(probe) * model.SHARED_LATENCY,
        )
        if tally.amount >= 2 * tally.warps:
            shape = (probe.nodes[0].accesses[0].tile or ("", memory.shape))[1]
            _advise(line, f"{tally.amount / tally.warps:.0f}-way bank conflict; {_padding(shape, memory.dtype.size)}")

    def _global_atomic(self, probe: Probe, tally: Tally, line: Line, memory: Memory) -> None:
        line.counters["atomics"] += tally.lanes
        line.counters["atomic_conflicts"] += tally.lanes - tally.amount
        self.spend(line, "sectors", tally.amount * model.SECTOR)
        self.spend(line, "latency", probe.is_used * tally.warps / self._warps_in(probe) * model.GLOBAL_LATENCY)
        if tally.lanes >= 4 * tally.amount:
            queue = f"{tally.lanes / tally.amount:.0f} lanes of a warp queue at one sector of `{memory.name}`"
            _advise(line, f"{queue}; combine them first, in the warp or in shared memory")

    def _shared_atomic(self, probe: Probe, tally: Tally, line: Line, memory: Memory) -> None:
        line.counters["atomics"] += tally.lanes
        line.counters["shared_conflicts"] += tally.amount - tally.warps
        self.spend(line, "banks", tally.steps * model.BANK_WAY)

    def _copy(self, probe: Probe, tally: Tally, line: Line, memory: Memory) -> None:
        source, size = probe.nodes[0].attrs.source, tally.amount * memory.dtype.size
        for side, counter in ((source, "load_bytes"), (memory, "store_bytes")):
            if side.space is Space.GLOBAL:
                self._move(line, side, counter, size)
                self.spend(line, "copies", tally.warps * model.GLOBAL_LATENCY)

    def _move(self, line: Line, memory: Memory, counter: str, size: int) -> None:
        line.counters[counter] += size
        self.global_bytes[memory.root, counter == "store_bytes"] += size
        self.spend(line, "copies", size / at.SECTOR_BYTES * model.SECTOR)

    def _tile_operation(self, probe: Probe, tally: Tally, line: Line, memory: Memory) -> None:
        """The chip has other units for these than simtjit's warp: a cycle for each access, or a copy."""
        if memory.space is Space.GLOBAL:
            self._move(line, memory, "store_bytes", tally.lanes * memory.dtype.size)
        else:
            self.spend(line, "issue", tally.lanes / WARP_SIZE)


def _advise(line: Line, advice: str) -> None:
    if advice not in line.advice:
        line.advice.append(advice)


def _padding(shape: tuple[int, ...], size: int) -> str:
    """Rows that are an odd number of words long start in all the banks in turn."""
    length = (
        next(n for n in itertools.count(shape[-1]) if n * size % (2 * at.BANK_BYTES) == at.BANK_BYTES) if shape else 0
    )
    if len(shape) < 2 or length == shape[-1]:
        return "let the lanes reach words that are an odd multiple of 8 bytes apart"
    return f"pad the row to {length}"
