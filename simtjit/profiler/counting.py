"""Gives the observer its memory for one launch, and then turns its tallies into counters and times for each line."""

from __future__ import annotations

import ast
import collections
import itertools
import math
from typing import NamedTuple

import numpy as np

from simtjit.dtypes import WARP_SIZE
from simtjit.errors import Position
from simtjit.frontend.program import Translation
from simtjit.ir.launch import Launch
from simtjit.ir.nodes import Apply, Memory, Space
from simtjit.observing.observers import Arena, address_of_observer
from simtjit.ops import OPS
from simtjit.ops.observation import Mark
from simtjit.passes.versions import takes_shape_from_launch
from simtjit.profiler import layout as at
from simtjit.profiler import model
from simtjit.profiler.events import Site
from simtjit.profiler.layout import Event
from simtjit.profiler.observer import observe
from simtjit.profiler.records import LaunchProfile, Line

COSTLY = 0.15  # the share of the work from which idle lanes are worth a word


class Tally(NamedTuple):
    warps: int
    lanes: int
    amount: int
    steps: int


class Tallies:
    def __init__(self, translation: Translation, sites: list[Site], launch: Launch) -> None:
        self._translation, self._sites, self._launch = translation, sites, launch
        self._arena = arena = Arena()
        self._rows = arena.table(np.reshape([self._row(site) for site in sites], (-1, at.SITE_WORDS)))
        has_queues = any(site.event is Event.GLOBAL_ATOMIC for site in sites)
        self._queues = arena.table(np.zeros((2, at.QUEUES if has_queues else 1), np.int64))
        state = arena.table([0] * at.STATE_WORDS)
        state[[at.OBSERVER, at.SITES]] = address_of_observer(observe), self._rows.ctypes.data
        state[[at.SECTOR_QUEUES, at.WORD_QUEUES]] = [each.ctypes.data for each in self._queues]
        self.address = state.ctypes.data

    def _row(self, site: Site) -> list[int]:
        row = [0] * at.SITE_WORDS
        row[at.EVENT], row[at.HAS_TEST] = site.event, site.test is not None
        if site.event is not Event.RUN:
            memory = site.nodes[0].attrs["memory"]
            row[at.SIZE], row[at.QUEUES_BY_WORD] = memory.dtype.size, _queues_by_word(site)
            if memory.space is Space.GLOBAL:  # so that different arrays' first elements do not share a queue
                row[at.FIRST_QUEUE] = self._translation.program.parameters.index(memory.root) * 40503
        return row

    def profile(self) -> LaunchProfile:
        account, program, grid = _Account(self._translation, self._launch), self._translation.program, self._launch.grid
        for site, row in zip(self._sites, self._rows[:, at.WARPS :].tolist(), strict=True):
            if row[0]:
                account.add(site, Tally(*row))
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


def _queues_by_word(site: Site) -> bool:
    node = site.nodes[0]
    return node.op in ("atomic_add", "atomic_sub") and not site.is_used and node.attrs["memory"].dtype.size <= 4


def _is_an_instruction(node: Apply) -> bool:
    """A change of an integer's width is not: most are the front end's own, around an index."""
    if isinstance(OPS[node.op], Mark) or node.op.startswith("require") or node.op == "pipe_event":
        return False
    if "memory" in node.attrs:
        return not node.attrs["memory"].root.is_hidden
    return not (node.op == "convert" and node.dtype.integer and node.operands[0].dtype.integer)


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
        missed = {
            (definition.filename, node.lineno): definition.lines[node.lineno - 1]
            for definition in self.translation.definitions
            for node in itertools.islice(ast.walk(definition.node), 1, None)
            if isinstance(node, ast.stmt) and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        }
        others = [Line(*place, text, place[1]) for place, text in missed.items() if place not in present]
        return sorted([*self.lines.values(), *others], key=lambda line: (line.filename, line.lineno, line.top_lineno))

    def spend(self, line: Line, part: str, cycles: float) -> None:
        line.estimated_us += cycles * self._us_per_cycle
        self.parts[part] += cycles * self._us_per_cycle

    def _warps_in(self, site: Site) -> int:
        return math.ceil(math.prod((site.team.shape or self.launch.grid.block) if site.team else ()) / WARP_SIZE)

    def add(self, site: Site, tally: Tally) -> None:
        if site.opens_barrier:
            self.line(site.nodes[0].position).counters["barriers"] += tally.warps
            self.spend(self.line(site.nodes[0].position), "barriers", tally.warps * model.BARRIER)
        elif site.event is Event.RUN:
            self._run(site, tally)
        else:
            node = site.nodes[0]
            line, memory = self.line(node.position), node.attrs["memory"]
            for root in (each.root for each in (memory, node.attrs.get("source")) if each):
                line.counters["shared_bytes"] += (
                    (root.space is Space.SHARED and root not in self._counted) * root.count * root.dtype.size
                )
                self._counted.add(root)
            is_library = site.team is not None and site.team.is_library
            getattr(self, "_tile_operation" if is_library else f"_{site.event.name.lower()}")(site, tally, line, memory)

    def _run(self, site: Site, tally: Tally) -> None:
        starts = collections.Counter(node.position for node in site.nodes if node.op == "statement")
        for position, count in starts.items():
            self.line(position).runs += count * tally.warps
        if site.team is not None and site.team.is_library:
            return
        instructions = [
            (node.position, node.op, model.issue_cycles(node)) for node in site.nodes if _is_an_instruction(node)
        ]
        for position, op, cycles in instructions + ([(site.test, "", 1)] if site.test else []):
            line = self.line(position)
            line.runs = line.runs or tally.warps  # a line in the middle of a statement
            line.counters["warp_instructions" if site.team else "scalar_instructions"] += tally.warps
            line.counters["lane_instructions"] += tally.lanes if site.team else 0
            line.counters["shuffles"] += tally.warps * op.startswith("warp_shfl")
            self.spend(line, "issue", tally.warps * cycles / min(model.SCHEDULERS, self._warps_in(site)))
        if site.test:
            self.line(site.test).counters["divergent_branches"] += tally.amount

    def _global(self, site: Site, tally: Tally, line: Line, memory: Memory) -> None:
        op, useful = site.nodes[0].op, tally.lanes * memory.dtype.size
        line.counters[f"global_{op}_sectors"] += tally.amount
        self.global_bytes[memory.root, op == "store"] += useful
        self.spend(line, "sectors", tally.amount * model.SECTOR)
        self.spend(line, "latency", (op == "load") * tally.warps / self._warps_in(site) * model.GLOBAL_LATENCY)
        if tally.amount >= 3 * max(tally.warps, useful / at.SECTOR_BYTES):
            each = f"each {op} of `{memory.name}` touches {tally.amount / tally.warps:.0f} sectors"
            _advise(line, f"{each}; let neighbouring lanes reach neighbouring elements, or go through shared memory")

    def _shared(self, site: Site, tally: Tally, line: Line, memory: Memory) -> None:
        line.counters["shared_conflicts"] += tally.amount - tally.warps
        self.spend(line, "banks", (tally.amount - tally.warps) * model.BANK_WAY)
        self.spend(
            line, "latency", (site.nodes[0].op == "load") * tally.warps / self._warps_in(site) * model.SHARED_LATENCY
        )
        if tally.amount >= 2 * tally.warps:
            shape = site.nodes[0].attrs.get("tile", ("", memory.shape))[1]
            _advise(line, f"{tally.amount / tally.warps:.0f}-way bank conflict; {_padding(shape, memory.dtype.size)}")

    def _global_atomic(self, site: Site, tally: Tally, line: Line, memory: Memory) -> None:
        line.counters["atomics"] += tally.lanes
        line.counters["atomic_conflicts"] += tally.lanes - tally.amount
        self.spend(line, "sectors", tally.amount * model.SECTOR)
        self.spend(line, "latency", site.is_used * tally.warps / self._warps_in(site) * model.GLOBAL_LATENCY)
        if tally.lanes >= 4 * tally.amount:
            queue = f"{tally.lanes / tally.amount:.0f} lanes of a warp queue at one sector of `{memory.name}`"
            _advise(line, f"{queue}; combine them first, in the warp or in shared memory")

    def _shared_atomic(self, site: Site, tally: Tally, line: Line, memory: Memory) -> None:
        line.counters["atomics"] += tally.lanes
        line.counters["shared_conflicts"] += tally.amount - tally.warps
        self.spend(line, "banks", tally.steps * model.BANK_WAY)

    def _copy(self, site: Site, tally: Tally, line: Line, memory: Memory) -> None:
        source, size = site.nodes[0].attrs["source"], tally.amount * memory.dtype.size
        for side, counter in ((source, "load_bytes"), (memory, "store_bytes")):
            if side.space is Space.GLOBAL:
                self._move(line, side, counter, size)
                self.spend(line, "copies", tally.warps * model.GLOBAL_LATENCY)

    def _move(self, line: Line, memory: Memory, counter: str, size: int) -> None:
        line.counters[counter] += size
        self.global_bytes[memory.root, counter == "store_bytes"] += size
        self.spend(line, "copies", size / at.SECTOR_BYTES * model.SECTOR)

    def _tile_operation(self, site: Site, tally: Tally, line: Line, memory: Memory) -> None:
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
