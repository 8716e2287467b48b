"""Compiles a program, and runs its launches on worker threads."""

from __future__ import annotations

import ctypes
import functools
import math
import time
from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from simtjit.backend import abi, native
from simtjit.backend.grid import ENTRY
from simtjit.backend.module import lower
from simtjit.backend.turns import Turns
from simtjit.backend.worker_frames import WorkerFrames
from simtjit.backend.workers import Job, pool
from simtjit.ir.launch import GRACE_AFTER_FAULT, TIMED_OUT, Launch, Outcome, Shape, fault_at
from simtjit.ir.nodes import Program
from simtjit.ir.stalls import digest
from simtjit.ops import written_memories
from simtjit.ops.threads import MAX_THREADS
from simtjit.passes.pipeline import optimise
from simtjit.passes.versions import Ordinary

# Amounts of work, in the units of `Op.cost`.
WORK_PER_WORKER = 100_000  # less is done sooner than another thread can wake
WORK_BETWEEN_SIGNALS = 4_000_000  # what the calling thread does before it lets Python run

MAX_CLAIM = 16
WAIT_SLICE = 0.1  # seconds; not every platform interrupts a wait for a signal


class Compiled:
    def __init__(self, program: Program, disabled: Collection[str], seeded: bool, ordinary: Ordinary) -> None:
        self.program = optimise(program, disabled, ordinary)
        self.lowered = lower(self.program, native.cpu_features(), "uniformity" in disabled, seeded)
        self.native = native.load(self.lowered.llvm, ENTRY, self.lowered.symbols)

    def run(self, launch: Launch) -> Outcome:
        return _Run(self, launch).outcome()


class _Run:
    def __init__(self, compiled: Compiled, launch: Launch) -> None:
        self.compiled, self.launch = compiled, launch
        grid, lowered, blocks = launch.grid, compiled.lowered, launch.grid.block_count
        count = int(min(launch.workers, launch.window, 1 + blocks * lowered.work / WORK_PER_WORKER))
        shares = [len(range(first, launch.window, count)) if lowered.takes_turns else 1 for first in range(count)]
        self.workers = [WorkerFrames(lowered, share) for share in shares]
        most = min(MAX_CLAIM, blocks // (16 * count), WORK_BETWEEN_SIGNALS // int(min(lowered.work, 2**20)))
        self.claim = max(1, most)
        self.indices = _thread_indices(grid.block)
        self.orders = None if launch.seed is None else np.array(launch.warp_order() + launch.block_order(), np.int64)
        self.record = (ctypes.c_int64 * (abi.PARAMETERS + len(launch.words)))()
        self.record[abi.BLOCK_LIMIT :] = [
            *(blocks, self.claim, self.indices.ctypes.data, launch.window),
            0 if self.orders is None else self.orders.ctypes.data,
            *(grid.threads, blocks, math.prod(grid.block), *grid.block, *grid.blocks, *launch.words),
        ]
        self.deadline = time.monotonic() + (launch.timeout or math.inf)
        self.unstarted: int | None = None  # the first block that a cancellation kept from starting

    def outcome(self) -> Outcome:
        lowered = self.compiled.lowered
        if lowered.takes_turns:
            self._drive(Turns(self.workers, self._call, self._memory_state).work, claims=0)
        else:
            # The calling thread must stay able to take Ctrl-C, so it runs blocks only if they are sure to be short.
            self._drive(self._call, claims=int(WORK_BETWEEN_SIGNALS / (lowered.work * self.claim)))
        faults = [fault for worker in self.workers for fault in worker.faults()]
        if not faults and self.unstarted is not None:
            faults.append(fault_at(self.compiled.program.position, TIMED_OUT, self.unstarted, 0, ()))
        late = [position for worker in self.workers for position in worker.late_barriers()]
        return Outcome(faults, late, [line for worker in self.workers for line in worker.printed()])

    def _call(self, worker: WorkerFrames, budget: int = 1 << 62) -> bool:
        return bool(self.compiled.native.entry(ctypes.addressof(self.record), worker.address, budget))

    def _memory_state(self) -> bytes:
        spans = self.launch.spans(self.compiled.program)
        written = (spans[memory][0] for memory in written_memories(self.compiled.program))
        return digest([self.record, *written])

    def _time_left(self) -> float:
        """Cancel the launch if its time is up. Return how long to wait before asking again."""
        now, blocks, record = time.monotonic(), self.launch.grid.block_count, self.record
        if self.compiled.lowered.takes_turns and record[abi.BLOCK_LIMIT] < blocks:
            self.deadline = min(self.deadline, now + GRACE_AFTER_FAULT)
        if now >= self.deadline and record[abi.BLOCK_LIMIT]:
            record[abi.BLOCK_LIMIT], self.unstarted = 0, min(record[abi.NEXT_TICKET], blocks - 1)
        return max(0.001, min(WAIT_SLICE, self.deadline - now))

    def _drive(self, work: Callable[[WorkerFrames], object], claims: int) -> None:
        """Run until the blocks are done or cancelled. However this ends, no worker is still running afterwards."""
        jobs = [Job(functools.partial(work, worker)) for worker in self.workers[1 if claims else 0 :]]
        try:
            for job in jobs:
                pool.start(job)
            while claims and self._call(self.workers[0], claims):
                self._time_left()
            for job in jobs:
                while not job.finished.wait(self._time_left()):
                    pass
                job.raise_failure()
        except BaseException:
            while True:
                try:
                    self.record[abi.BLOCK_LIMIT] = 0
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
