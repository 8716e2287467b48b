"""A worker's frames as Python sees them: their memory, and what the blocks left in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from simtjit.backend.codegen import abi
from simtjit.backend.codegen.module import Layout
from simtjit.execution.deadlock import digest
from simtjit.execution.launch import BARRIERS_DIFFER, MAX_PRINTED_WORDS, Fault, LateBarrier, Printed, fault_at


class WorkerFrames:
    """The memory is reserved for every frame, but the system provides only the pages that blocks touch."""

    def __init__(self, layout: Layout, count: int) -> None:
        self.layout = layout
        raw = np.empty(count * layout.frame_size + abi.FRAME_ALIGNMENT, np.uint8)
        start = raw.ctypes.data
        self.address = start + -start % abi.FRAME_ALIGNMENT
        self.bytes = raw[self.address - start :][: count * layout.frame_size].reshape(count, -1)
        self.heads = self.bytes.view(np.int64)[:, : abi.HEAD_WORDS]
        self.report_bytes = abi.HEAD_BYTES + len(layout.barriers)
        self.bytes[:, : self.report_bytes] = 0
        self._first = self.bytes[0].data
        self.heads[0, abi.FRAME_COUNT] = count
        self.output: list[Any] = []
        longest = max((len(point.details) for point in layout.points if point.prints), default=None)
        if longest is not None:
            self.output = [np.empty(MAX_PRINTED_WORDS + 2 + longest, np.int64) for _ in range(count)]
            self.heads[:, abi.OUTPUT] = [each.ctypes.data for each in self.output]

    def has_reports(self) -> bool:
        """For a worker with one frame."""
        return self._first[abi.STATE * 8] != abi.State.FREE or any(self._first[abi.HEAD_BYTES : self.report_bytes])

    def take_work(self) -> int:
        work, self.heads[0, abi.WORK] = int(self.heads[0, abi.WORK]), 0
        return work

    def parked_state(self) -> bytes:
        return digest(self.bytes[index] for index in np.flatnonzero(self.heads[:, abi.STATE] == abi.State.PARKED))

    def faults(self) -> Iterator[Fault]:
        """A block that is still parked when the launch ends is deadlocked, and its head says where."""
        for frame, head in zip(self.bytes, self.heads.tolist(), strict=True):
            reports = [head[abi.REPORT_POINT :]] if head[abi.STATE] != abi.State.FREE else []
            if head[abi.STATE] == abi.State.PARKED and self.layout.core_records:
                records = (frame[at:].view(np.int64)[: abi.CORE_WORDS].tolist() for at in self.layout.core_records)
                reports = [each[abi.CORE_REPORT :] for each in records if each[abi.CORE_RESUMES_AT] > 0]
            yield from (self._fault(head[abi.BLOCK], *each) for each in reports if each[0])

    def _fault(self, block: int, number: int, thread: int, *words: int) -> Fault:
        point = self.layout.points[number - 1]
        details = _decoded(point, words)
        fault = fault_at(point.position, point.attrs, block, thread, details)
        if point.attrs == BARRIERS_DIFFER:  # its detail is the place of the other barrier's byte
            fault = fault._replace(other=self.layout.barriers[details[0] - abi.HEAD_BYTES])
        return fault

    def late_barriers(self) -> list[LateBarrier]:
        flags = ((each, self.bytes[:, place]) for place, each in enumerate(self.layout.barriers, abi.HEAD_BYTES))
        return [LateBarrier(each, bool((ways & abi.RAN_OUT).any())) for each, ways in flags if ways.any()]

    def printed(self, is_shuffled: bool) -> Iterator[Iterable[Printed]]:
        """Yield each frame's lines in order of block. Most may be cut, so they are decoded only as they are taken."""
        for output, head in zip(self.output, self.heads.tolist(), strict=False):
            lines = self._lines(output[: head[abi.PRINTED_WORDS]].data)
            yield sorted(lines, key=lambda line: line.block) if is_shuffled and head[abi.FINISHED] else lines

    def _lines(self, words: Sequence[int]) -> Iterator[Printed]:
        at = 0
        while at < len(words):
            point = self.layout.points[words[at] - 1]
            end = at + 2 + len(point.details)
            yield Printed(words[at + 1], point.attrs.pieces, _decoded(point, words[at + 2 : end]))
            at = end


def _decoded(point: abi.ReportPoint, words: Sequence[int]) -> list[Any]:
    return [np.array([word], np.int64).view(dtype.numpy)[0] for word, dtype in zip(words, point.details, strict=False)]
