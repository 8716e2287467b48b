"""Turns what the observer recorded into findings in the terms of the user's source."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from simtjit.execution.launch import LateBarrier, Launch
from simtjit.frontend.source import Translation
from simtjit.ir.nodes import Memory, Space
from simtjit.ir.operation import TileName
from simtjit.semantics.dialects import Wording
from simtjit.support.dtypes import WARP_SIZE
from simtjit.support.errors import Position, help_note
from simtjit.tools.sanitizer.events import Probe
from simtjit.tools.sanitizer.layout import SCALAR_UNIT, WARP_BITS, Event, Hazard
from simtjit.tools.sanitizer.undefined import undefined_texts, variable_of

SEVERITIES = {
    **dict.fromkeys(("race", "uninitialized-read", "undefined-shuffle", "missing-pipe-sync"), "error"),
    **dict.fromkeys(("unmatched-wait", "misaligned-access"), "error"),
    **dict.fromkeys(
        ("barrier-after-exit", "index-outside-axis", "shuffle-control-range", "shared-cache-line"), "warning"
    ),
    **dict.fromkeys(("same-value-race", "warp-synchronous"), "note"),
}
_IGNORE = r"\s*simtjit:\s*ignore\[([^\]]*)\]"
Index = int | tuple[int, ...] | None


@dataclass
class Finding:
    """The first occurrence of a problem between two lines, and how often it occurred. `str` gives its report."""

    kind: str
    kernel: str
    message: str
    filename: str
    lineno: int
    array: str | None = None
    index: Index = None
    block: int | None = None
    thread: int | None = None
    other_filename: str | None = None
    other_lineno: int | None = None
    other_block: int | None = None
    other_thread: int | None = None
    count: int = 1
    details: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    advice: str = dataclasses.field(default="", repr=False)

    @property
    def severity(self) -> str:
        return SEVERITIES[self.kind]

    @property
    def lines(self) -> frozenset[tuple[str | None, int | None]]:
        return frozenset({(self.filename, self.lineno), (self.other_filename, self.other_lineno)})

    def as_dict(self) -> dict[str, Any]:
        return {"severity": self.severity, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        more = f"{self.count - 1} more of these are not shown" if self.count > 1 else ""
        notes = (f"{self.severity} in kernel `{self.kernel}`", *self.details, help_note(self.advice), more)
        return "\n  ".join([f"{self.filename}:{self.lineno}: {self.kind}: {self.message}", *filter(None, notes)])


class Occurrence(NamedTuple):
    kind: Hazard
    probe: Probe
    other: Probe
    element: int
    place: int
    other_place: int
    times: int


class _Thread(NamedTuple):
    block: int
    warp: int
    lane: int

    @staticmethod
    def at(place: int) -> _Thread:
        return _Thread(*divmod(place // WARP_SIZE, 1 << WARP_BITS), place % WARP_SIZE)

    @property
    def number(self) -> int:
        return 0 if self.warp == SCALAR_UNIT else self.warp * WARP_SIZE + self.lane

    def describe(self, wording: Wording, probe: Probe, by_pipe: bool) -> str:
        who = (
            wording.scalar_code
            if self.warp == SCALAR_UNIT
            else f"thread {self.number} (warp {self.warp}, lane {self.lane})"
        )
        who = f"pipe {probe.pipes[0]}" if by_pipe or (probe.is_library and probe.tile) else who
        return ", ".join(filter(None, (f"block {self.block}", probe.position.core, who)))


def findings_of(
    translation: Translation, launch: Launch, occurrences: Sequence[Occurrence], late_barriers: Sequence[LateBarrier]
) -> Iterator[Finding]:
    program, comment = translation.program, translation.wording.comment
    # A read that races with the write that it was meant to see is one bug, not two.
    races = (each for each in occurrences if each.kind in (Hazard.RACE, Hazard.CORES))
    racing = {id(probe.node) for each in races for probe in (each.probe, each.other)}
    for each in occurrences:
        finding = _Describer(translation, launch, each).finding()
        is_implied = each.kind is Hazard.UNDEFINED and id(each.probe.node) in racing
        if not is_implied and not _is_ignored(comment, finding.kind, each.probe.position, each.other.position):
            yield finding
    for late in late_barriers:
        barrier = late.position
        if not _is_ignored(comment, "barrier-after-exit", barrier):
            yield Finding(
                *("barrier-after-exit", program.name, late.message),
                *(barrier.filename, barrier.lineno),
                details=(f"line {barrier.lineno}: {barrier.text.strip()}",),
                advice=f"the vendor documents a hang: {late.advice}",
            )


def _is_ignored(comment: str, kind: str, *positions: Position | None) -> bool:
    """The comment may also stand on a call that leads to either line."""
    named = (match[1].split(",") for each in positions if each for match in re.finditer(comment + _IGNORE, each.text))
    callers = [each.caller for each in positions if each and each.caller]
    return any(kind in map(str.strip, kinds) for kinds in named) or (
        bool(callers) and _is_ignored(comment, kind, *callers)
    )


class _Describer:
    def __init__(self, translation: Translation, launch: Launch, occurrence: Occurrence) -> None:
        self.program, self.wording, self.launch, self.found = (
            translation.program,
            translation.wording,
            launch,
            occurrence,
        )
        self.probe, self.other = occurrence.probe, occurrence.other
        self.thread, self.other_thread = _Thread.at(occurrence.place), _Thread.at(occurrence.other_place)
        self.array, self.index = self._element()

    def finding(self) -> Finding:
        kind, message, advice = getattr(self, f"_{self.found.kind.name.lower()}")()
        here, there = self.probe.position, self.other.position
        finding = Finding(kind, self.program.name, message, here.filename, here.lineno, self.array, self.index)
        finding.block, finding.thread, finding.count = self.thread.block, self.thread.number, self.found.times
        finding.advice, finding.details = advice, (self._line(self.probe, self.thread),)
        if self.found.kind not in (Hazard.SUSPECT, Hazard.UNMATCHED_WAIT):
            finding.other_filename, finding.other_lineno = there.filename, there.lineno
            finding.other_block, finding.other_thread = self.other_thread.block, self.other_thread.number
            lines = *finding.details, self._line(self.other, self.other_thread)
            finding.details = lines if self.found.kind is Hazard.UNDEFINED else lines[::-1]
        return finding

    def _line(self, probe: Probe, thread: _Thread) -> str:
        verbs = {Event.LOAD: "read", Event.STORE: "write", Event.ATOMIC: "atomic", Event.WAIT: "wait"}
        verb = verbs.get(probe.action) or (
            "read"
            if probe.memory or variable_of(probe)
            else "shuffle"
            if probe.node and probe.node.op.is_shuffle
            else "use"
        )
        who = thread.describe(self.wording, probe, self.found.kind in (Hazard.PIPES, Hazard.CORES))
        position = probe.position
        where = "line " if position.filename == self.probe.position.filename else f"{position.filename}:"
        called = f" (called from line {position.caller.lineno})" if position.caller else ""
        return f"{verb:7} {who}  {where}{position.lineno}{called}: {position.text.strip()}"

    def _element(self) -> tuple[str | None, Index]:
        memory, element = self.probe.memory, self.found.element
        if memory is None:
            if self.probe.suspicion and self.probe.suspicion.suspicion == "misaligned-access":
                return self.probe.suspicion.array, None
            return (self.probe.suspicion.array, element) if self.probe.suspicion else (variable_of(self.probe), None)
        if memory.root.is_scattered:
            first = self.program.parameters.passed(memory.root, self.launch.words).address
            address = first + element * memory.dtype.size
            piece = max(each for each in self.launch.pieces if each.address <= address)
            return piece.name, (address - piece.address) // memory.dtype.size
        tile = self.probe.tile
        if tile is not None:
            # The outer kernel's name is the one that a flag would be written beside.
            named = self.other.tile if self.found.kind is Hazard.PIPES and not self.probe.is_scalar else None
            return (named or tile).name, _in_tile(memory, element, tile)
        if memory.parent is not None:
            return memory.name, element
        if memory.space is not Space.GLOBAL:
            return memory.name, _unravelled(element, memory.shape)
        _, _, shape, strides = self.program.parameters.passed(memory, self.launch.words)
        return memory.name, _unravelled(element, shape) if memory.is_dense else _unstrided(element, shape, strides)

    @property
    def _named(self) -> str:
        assert self.probe.memory is not None
        space = self.wording.buffer if self.probe.memory.root.tiles else self.probe.memory.space.value
        return f"{space} `{self.array}[{', '.join(map(str, np.ravel(np.array(self.index))))}]`"

    def _race(self) -> tuple[str, str, str]:
        if self.thread.block != self.other_thread.block:
            advice = (
                f"use atomics; or publish with `{self.wording.fence}` and an atomic flag; or split the launch in two"
            )
            return "race", f"two blocks access {self._named} with nothing to order them", advice
        if self.thread.warp == self.other_thread.warp:
            advice = "let one lane store, give each its own element, or use an atomic"
            return "race", f"lanes of one store write different values to {self._named}", advice
        advice = f"call `{self.wording.barrier}` between these lines, where every thread of the block reaches it"
        if self.probe is self.other:
            advice = "give each thread its own element, or use an atomic"
        return "race", f"two warps access {self._named} with no barrier between them", advice

    def _cores(self) -> tuple[str, str, str]:
        first, second = self.other.pipes[0], self.probe.pipes[0]
        advice = (
            f"give each core its own part; or call `pl.system.set_cross_core(pipe=pl.PipeType.{first}, ...)` after the "
            f"first access, and `wait_cross_core(pipe=pl.PipeType.{second}, ...)` before the second"
        )
        return "race", f"two cores of a block access {self._named} with no event between them", advice

    def _lost_update(self) -> tuple[str, str, str]:
        message = f"lanes of one warp each read {self._named} and write it back, so all updates but one are lost"
        return "race", message, "use an atomic, or let one lane do it"

    def _unmatched_wait(self) -> tuple[str, str, str]:
        (first, second), number = self.probe.pipes, self.found.element
        message = f"pipe {second} waits for flag {number} from pipe {first}, which nothing sets, so the chip would hang"
        return "unmatched-wait", message, "on every path, set a flag as often as it is waited for"

    def _cache_line(self) -> tuple[str, str, str]:
        message = f"two cores' scalar stores reach the 64-byte line of {self._named}, and one may undo the other"
        return "shared-cache-line", message, "give each core whole lines, or store from SIMT code or with a copy"

    def _same_value(self) -> tuple[str, str, str]:
        return "same-value-race", f"unordered stores write the same bits to {self._named}", "one writer is enough"

    def _warp_synchronous(self) -> tuple[str, str, str]:
        advice = (
            f"it holds while the warp stays in lock-step; a shuffle or `{self.wording.barrier}` does not rely on that"
        )
        return "warp-synchronous", f"lanes of one warp access {self._named} with no barrier between them", advice

    def _undefined(self) -> tuple[str, str, str]:
        return undefined_texts(self.probe, self.other, self.array, lambda: self._named)

    def _pipes(self) -> tuple[str, str, str]:
        first, second = self.other.pipes[0], self.probe.pipes[0]
        advice = f"call {self.wording.pipe_flag.format(first, second)} between them, or use mutex ids"
        return "missing-pipe-sync", f"pipes {first} and {second} access {self._named} with no flag between them", advice

    def _suspect(self) -> tuple[str, str, str]:
        assert self.probe.suspicion is not None
        suspicion, _, axis = self.probe.suspicion
        if suspicion == "misaligned-access":
            message = (
                f"this access to `{self.array}` must be aligned to {axis} bytes, but is {self.found.element} past that"
            )
            return suspicion, message, "pad the rows to a multiple of the vector's size, or take the members one by one"
        if suspicion == "shuffle-control-range":
            message = f"the shuffle's control is {self.index}, of which simtjit takes the low five bits"
            return suspicion, message, "keep it from 0 to 31, such as with `% 32`"
        message = f"index {self.index} is outside axis {axis} of `{self.array}`, though inside its memory"
        return suspicion, message, "guard the access, or give the view its true shape"


def _in_tile(memory: Memory, element: int, tile: TileName) -> Index:
    size = tile.shape[0] * tile.shape[1] * memory.dtype.size
    starts = (
        start
        for start, length in memory.root.tiles
        if length >= size and 0 <= element * memory.dtype.size - start < size
    )
    place = element - max(starts, default=0) // memory.dtype.size
    return _unravelled(place, tile.shape, "F" if tile.is_column_major else "C")


def _unravelled(element: int, shape: Sequence[int], order: Literal["C", "F"] = "C") -> Index:
    if len(shape) < 2 or not 0 <= element < np.prod(shape):
        return element
    return tuple(map(int, np.unravel_index(element, shape, order)))


def _unstrided(offset: int, shape: Sequence[int], strides: Sequence[int]) -> Index:
    offset -= sum(min(stride, 0) * (size - 1) for size, stride in zip(shape, strides, strict=True))
    index = [0] * len(shape)
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
        steps = min(offset // abs(strides[axis]), shape[axis] - 1) if strides[axis] else 0
        index[axis], offset = (
            shape[axis] - 1 - steps if strides[axis] < 0 else steps,
            offset - steps * abs(strides[axis]),
        )
    return index[0] if len(index) == 1 else tuple(index)
