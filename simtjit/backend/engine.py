"""Compiles a program, and runs its launches on worker threads."""

from __future__ import annotations

import ctypes
import functools
import math
import time
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simtjit.backend import abi, native
from simtjit.backend.module import ENTRY, lower
from simtjit.backend.workers import Job, pool
from simtjit.ir.launch import TIMED_OUT, Fault, Grid, Outcome, Shape, fault_at
from simtjit.ir.nodes import Program
from simtjit.ops.threads import MAX_THREADS
from simtjit.passes.pipeline import optimise

# Amounts of work, in the units of `Op.cost`.
WORK_PER_WORKER = 100_000  # less is done sooner than another thread can wake
WORK_BETWEEN_SIGNALS = 4_000_000  # what the calling thread does before it lets Python run

MAX_CLAIM = 16
WAIT_SLICE = 0.1  # seconds; not every platform interrupts a wait for a signal


class Compiled:
    def __init__(self, program: Program, disabled: Collection[str]) -> None:
        self.program = optimise(program, disabled)
        self.lowered = lower(self.program, native.cpu_features(), assume_varying="uniformity" in disabled)
        self.native = native.load(self.lowered.llvm, ENTRY)

    def run(self, grid: Grid, words: Sequence[int], workers: int, timeout: float | None) -> Outcome:
        blocks, work = grid.block_count, self.lowered.work
        workers = int(min(workers, blocks, 1 + blocks * work / WORK_PER_WORKER))
        claim = max(1, min(MAX_CLAIM, blocks // (16 * workers), WORK_BETWEEN_SIGNALS // int(min(work, 2**20))))
        indices = _thread_indices(grid.block)
        record = (ctypes.c_int64 * (abi.PARAMETERS + len(words)))()
        geometry = (grid.threads, math.prod(grid.block), *grid.block, *grid.blocks)
        record[abi.BLOCK_LIMIT :] = [blocks, claim, indices.ctypes.data, *geometry, *words]
        frames = [_WorkerFrame(self, record) for _ in range(workers)]
        # The calling thread must stay able to take Ctrl-C, so it runs blocks only if they are sure to be short.
        claims = int(WORK_BETWEEN_SIGNALS / (work * claim))
        _drive(frames, record, claims, None if timeout is None else time.monotonic() + timeout)
        faults = [fault for frame in frames if (fault := frame.fault(blocks))]
        late = [place for place, flag in self.lowered.late_flags.items() if any(frame.bytes[flag] for frame in frames)]
        return Outcome(min(faults, key=_precedence, default=None), late)


def _precedence(fault: Fault) -> tuple[bool, int]:
    """A block that was only told to stop does not hide the fault that told it."""
    return fault.kind == "timeout", fault.block


class _WorkerFrame:
    def __init__(self, compiled: Compiled, record: Any) -> None:
        self.compiled, self.record = compiled, record
        raw = np.empty(compiled.lowered.frame_size + abi.FRAME_ALIGNMENT, np.uint8)
        start = raw.ctypes.data
        self.address = start + -start % abi.FRAME_ALIGNMENT
        self.bytes = raw[self.address - start :]
        self.head = (ctypes.c_int64 * abi.HEAD_WORDS).from_address(self.address)
        self.head[abi.FAULT_SITE], self.head[abi.FAULT_BLOCK] = 0, -1
        for flag in compiled.lowered.late_flags.values():
            self.bytes[flag] = 0

    def run(self, claims: int = 1 << 62) -> bool:
        return bool(self.compiled.native.entry(ctypes.addressof(self.record), self.address, claims))

    def fault(self, blocks: int) -> Fault | None:
        site, block, thread, *words = self.head
        if site:
            position, problem, dtypes = self.compiled.lowered.sites[site - 1]
            details = [
                np.array([word], np.int64).view(dtype.numpy)[0] for word, dtype in zip(words, dtypes, strict=False)
            ]
            return fault_at(position, problem, block, thread, details)
        return fault_at(self.compiled.program.position, TIMED_OUT, block, 0, ()) if 0 <= block < blocks else None


def _drive(frames: list[_WorkerFrame], record: Any, claims: int, deadline: float | None) -> None:
    """Run until the blocks are done or cancelled. However this ends, no worker is still running afterwards."""
    jobs = [Job(frame.run) for frame in frames[1 if claims else 0 :]]

    def time_left() -> float:
        if deadline is not None and time.monotonic() >= deadline:
            record[abi.BLOCK_LIMIT] = 0
        return WAIT_SLICE if deadline is None else max(0.001, min(WAIT_SLICE, deadline - time.monotonic()))

    try:
        for job in jobs:
            pool.start(job)
        while claims and frames[0].run(claims):
            time_left()
        for job in jobs:
            while not job.finished.wait(time_left()):
                pass
    except BaseException:
        while True:
            try:
                record[abi.BLOCK_LIMIT] = 0
                for job in jobs:
                    job.settle()
                break
            except BaseException:  # a second Ctrl-C must not free the arrays under a worker
                continue
        raise


@functools.lru_cache(maxsize=64)
def _thread_indices(block: Shape) -> NDArray[np.uint32]:
    """Lanes past the end of the block never run; wrapping keeps their entries in range all the same."""
    threads = np.arange(MAX_THREADS) % math.prod(block)
    return np.array(np.unravel_index(threads, block, order="F"), np.uint32)
