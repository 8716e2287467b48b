"""Numbers the pipes and flags that a kernel uses, and lays out the memory in which `pipes.py` follows them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simtjit.tools.instrument.observers import Arena
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer.events import Probe
from simtjit.tools.sanitizer.layout import Event, Hazard


class _Use(NamedTuple):
    """One pipe's accesses of one kind. They have a shadow that holds each cell's latest."""

    core: str
    pipe: str
    action: Event

    def meets(self, earlier: _Use, is_shared: bool) -> bool:
        actions = {self.action, earlier.action}
        if self.core != earlier.core:
            return actions not in ({Event.LOAD}, {Event.ATOMIC})
        # The scalar unit has its value from global memory before it issues anything else.
        is_over = not is_shared and (earlier.pipe, earlier.action) == ("S", Event.LOAD)
        return self.pipe != earlier.pipe and actions != {Event.LOAD} and not is_over


class PipeTables:
    def __init__(self, arena: Arena, cores: Sequence[str], probes: Sequence[Probe]) -> None:
        self._arena, self._cores = arena, cores
        self._pipes: list[tuple[str, str]] = []  # a core's are together, and its scalar unit is the first of them
        self._ends: dict[str, int] = {}
        for core in cores:
            used = (name for probe in probes if self._core_of(probe) == core for name in probe.pipes)
            self._pipes += ((core, name) for name in dict.fromkeys(("S", *used)))
            self._ends[core] = len(self._pipes)
        self._flags: dict[Hashable, int] = {}
        self._of_grid: dict[str, tuple[int, int]] = {}

    def _core_of(self, probe: Probe) -> str:
        return probe.position.core or self._cores[0]

    def describe(self, probe: Probe, row: list[int]) -> None:
        core = self._core_of(probe)
        row[at.PIPE], row[at.OTHER_PIPE] = (self._pipes.index((core, probe.pipes[each])) for each in (0, -1))
        row[at.CORE], row[at.END_OF_PIPES] = self._cores.index(core), self._ends[core]
        row[at.SCALAR_PIPE] = self._pipes.index((core, "S"))
        if probe.event in (Event.SET, Event.WAIT):
            key = probe.link or (core, probe.pipes)
            row[at.FIRST_FLAG] = self._flags.setdefault(key, len(self._flags) * at.EVENT_IDS)
        if probe.link and probe.link.spans_grid:
            if probe.link.channel not in self._of_grid:
                releases = at.EVENT_IDS * at.FLAG_DEPTH * at.RELEASE_WORDS * probe.link.releases
                self._of_grid[probe.link.channel] = (
                    self._arena.reserve(at.EVENT_IDS),
                    releases and self._arena.reserve(releases),
                )
            row[at.GRID_COUNTS], row[at.RELEASES] = self._of_grid[probe.link.channel]

    def marks(self, probes: Mapping[int, Probe], words: int, is_shared: bool) -> list[int]:
        """Return the address of each probe's table of marks, for one region of `words` cells; 0 if it needs none."""
        of_probes = [_Use(self._core_of(each), each.pipes[0], each.action) for each in probes.values()]
        rivals = {use: [each for each in dict.fromkeys(of_probes) if use.meets(each, is_shared)] for use in of_probes}
        shadows = {use: self._arena.reserve(words) for use in {each for found in rivals.values() for each in found}}
        if not shadows and not is_shared:
            return [0] * len(of_probes)
        tables = {}
        for use, found in rivals.items():
            table = [shadows.get(use, 0), len(found)]
            for each in found:
                hazard = Hazard.PIPES if each.core == use.core else Hazard.CORES
                is_harmless = hazard is Hazard.CORES and each.action is Event.STORE
                table += (
                    shadows[each],
                    self._pipes.index(each[:2]),
                    hazard,
                    Hazard.SAME_VALUE if is_harmless else hazard,
                )
            tables[use] = self._arena.table(table).ctypes.data
        return [tables[use] for use in of_probes]

    def complete(self, state: NDArray[np.int64], slots: int) -> None:
        count = len(self._flags) * at.EVENT_IDS
        state[[at.PIPE_COUNT, at.FLAG_COUNT, at.CORE_COUNT]] = len(self._pipes), count, len(self._cores)
        state[at.FLAGS_OF_PIPES] = self._arena.reserve(slots * count * at.FLAG_WORDS)
        state[at.SET_CLOCKS] = self._arena.reserve(slots * count * at.FLAG_DEPTH * len(self._pipes))
