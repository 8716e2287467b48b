"""Compiles a program, and runs its launches on worker threads."""

from __future__ import annotations

import ctypes
import functools
import heapq
import math
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from simtjit.backend.codegen import abi
from simtjit.backend.executor import privatisation
from simtjit.backend.executor.watchdog import Watchdog
from simtjit.backend.executor.worker_frames import WorkerFrames
from simtjit.backend.executor.workers import Job, pool
from simtjit.backend.jit import loader
from simtjit.backend.jit.builds import Recipe as Recipe
from simtjit.backend.jit.builds import build
from simtjit.execution.deadlock import digest
from simtjit.execution.launch import GRACE_AFTER_FAULT, TIMED_OUT, Launch, Outcome, Shape, fault_at
from simtjit.execution.stop_report import explain_interrupt
from simtjit.ir.nodes import Memory, Program, Threads, walk
from simtjit.ir.usage import written_memories
from simtjit.ops.threads import MAX_THREADS
from simtjit.support.lazy import cached_property
from simtjit.support.progress import Progress

# Amounts of work, in the units of `Op.cost`.
WORK_PER_WORKER = 100_000  # less is done sooner than another thread can wake
WORK_BETWEEN_SIGNALS = 4_000_000  # what the calling thread does before it lets Python run

MAX_CLAIM = 16
WAIT_SLICE = 0.1  # seconds; not every platform interrupts a wait for a signal


# ctypes releases the GIL for the length of the call.
_ENTRY_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class Compiled:
    def __init__(self, program: Program, recipe: Recipe) -> None:
        built = build(program, recipe)
        self.program, self.recipe, self.layout = program, recipe, built.layout
        self.block_function = loader.address_of(built.symbol)
        self.entry = _ENTRY_TYPE(loader.address_of(built.layout.entry))
        self.prints = any(point.prints for point in built.layout.points)
        self.takes_turns = built.layout.parks or recipe.seeded
        for memory in built.layout.summed_in(program):  # so that no launch stops to compile
            privatisation.adder(memory.dtype.bits)

    @cached_property
    def written(self) -> list[Memory]:
        return list(written_memories(self.program))

    @cached_property
    def widest(self) -> int:
        """The threads of the largest block that a launch can ask for."""
        launches = (node for node in walk(self.program.root) if isinstance(node, Threads) and node.shape is None)
        return max((node.max_threads for node in launches), default=1)

    @cached_property
    def spare_frame(self) -> WorkerFrames:
        """For launches that hold the GIL from start to end."""
        return WorkerFrames(self.layout, 1)

    def run(self, launch: Launch) -> tuple[Outcome, float]:
        """Return the work that it took too."""
        prepared = Run(self, launch)
        prepared.drive()
        return prepared.outcome(), prepared.work()


class LaunchRecord:
    """A launch record, and the tables that it points to."""

    def __init__(self, compiled: Compiled, launch: Launch, claim: int) -> None:
        grid = launch.grid
        self._indices, indices_address = _thread_indices(grid.block)
        self.words = words = (ctypes.c_int64 * (abi.PARAMETERS + len(launch.words)))()
        self.address = ctypes.addressof(words)
        words[abi.BLOCK_LIMIT], words[abi.CLAIM], words[abi.WINDOW] = grid.block_count, claim, launch.window
        words[abi.THREAD_INDICES], words[abi.BLOCK_FUNCTION] = indices_address, compiled.block_function
        words[abi.FRAME_SIZE], words[abi.PARAMETERS :] = compiled.layout.frame_size // 8, list(launch.words)
        for name, size in grid.facts().items():
            words[abi.GEOMETRY[name]] = size
        self.grid_memory = np.zeros(compiled.layout.grid_words, np.int64)
        words[abi.GRID_MEMORY] = self.grid_memory.ctypes.data
        if launch.seed is not None:
            self._orders = np.array(launch.warp_order() + launch.block_order(), np.int64)
            words[abi.ORDERS] = self._orders.ctypes.data


class Run:
    def __init__(self, compiled: Compiled, launch: Launch) -> None:
        self.compiled, self.launch = compiled, launch
        layout, blocks = compiled.layout, launch.grid.block_count
        count = int(min(launch.workers, launch.window, 1 + blocks * layout.work / WORK_PER_WORKER))
        shares = [len(range(first, launch.window, count)) if compiled.takes_turns else 1 for first in range(count)]
        self.workers = [WorkerFrames(layout, share) for share in shares]
        most = min(MAX_CLAIM, blocks // (16 * count), WORK_BETWEEN_SIGNALS // int(min(layout.work, 2**20)))
        self.claim = max(1, most)
        self.record = LaunchRecord(compiled, launch, self.claim)
        self.deadline = time.monotonic() + (launch.timeout or math.inf)
        self.sums: privatisation.PrivateSums | None = None
        self.unstarted: int | None = None  # the first block that a cancellation may have kept from starting

    def drive(self) -> None:
        compiled = self.compiled
        self.progress = Progress(compiled.program.name, self.launch.grid.block_count)
        if compiled.layout.summed and privatisation.are_worthwhile(compiled.program, self.launch):
            launch = self.launch._replace(words=self.record.words[abi.PARAMETERS :])  # a plan fills only the record
            self.sums = privatisation.PrivateSums(compiled.program, compiled.layout, launch, self.workers)
        if compiled.takes_turns:
            self._drive(Watchdog(self.workers, self._call, self._memory_state).work, claims=0)
        else:
            # The calling thread must stay able to take Ctrl-C, so it runs blocks only if they are sure to be short.
            self._drive(self._call, claims=int(WORK_BETWEEN_SIGNALS / (compiled.layout.work * self.claim)))

    def outcome(self) -> Outcome:
        faults = [fault for worker in self.workers for fault in worker.faults()]
        if not faults and self.unstarted is not None and self._blocks_finished() < self.launch.grid.block_count:
            faults.append(fault_at(self.compiled.program.position, TIMED_OUT, self.unstarted, 0, ()))
        late = [each for worker in self.workers for each in worker.late_barriers()]
        late = [each for each in late if each.is_skipped or each._replace(is_skipped=True) not in late]
        frames = [lines for worker in self.workers for lines in worker.printed(self.launch.seed is not None)]
        return Outcome(faults, late, heapq.merge(*frames, key=lambda line: line.block) if frames else ())

    def work(self, launches: int = 1) -> float:
        """Return the work of the launches since the last call. It is a count, and so the same in every run."""
        counted = sum(worker.take_work() for worker in self.workers)
        grid, assumed = self.launch.grid, self.compiled.recipe.assumptions
        blocks = grid.block_count if assumed and assumed.block else grid.threads / self.compiled.widest
        return counted + launches * self.compiled.layout.uncounted_work * blocks

    def _blocks_finished(self) -> int:
        return sum(int(worker.heads[:, abi.FINISHED].sum()) for worker in self.workers)

    def _call(self, worker: WorkerFrames, budget: int = 1 << 62) -> bool:
        return bool(self.compiled.entry(self.record.address, worker.address, budget))

    def _memory_state(self) -> bytes:
        arguments = self.launch.contents(self.compiled.program, self.compiled.written)
        return digest([self.record.words, self.record.grid_memory, *arguments])

    def _supervise(self) -> float:
        """Show progress, and cancel the launch if it is late. Return how long to wait before doing so again."""
        now, blocks, record = time.monotonic(), self.launch.grid.block_count, self.record.words
        self.progress.update(now, record[abi.NEXT_TICKET])
        if self.sums is not None and now >= self.sums.due:
            self.sums.merge()
        if self.compiled.layout.parks and record[abi.BLOCK_LIMIT] < blocks:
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
                self._supervise()
            for job in jobs:
                while not job.finished.wait(self._supervise()):
                    pass
                job.raise_failure()
        except BaseException as interrupt:
            while True:
                try:
                    self.record.words[abi.BLOCK_LIMIT] = 0
                    for job in jobs:
                        job.settle()
                    break
                except BaseException:  # a second Ctrl-C must not free the arrays under a worker
                    continue
            stops = [fault for worker in self.workers for fault in worker.faults()]
            started, blocks = self.record.words[abi.NEXT_TICKET], self.launch.grid.block_count
            explain_interrupt(interrupt, self.compiled.program.name, stops, started, blocks)
            raise
        finally:
            if self.sums is not None:
                self.sums.merge()
                self.sums = None
            self.progress.clear()


@functools.lru_cache(maxsize=64)
def _thread_indices(block: Shape) -> tuple[NDArray[np.uint32], int]:
    """Lanes past the end of the block never run; wrapping keeps their entries in range all the same."""
    threads = np.arange(MAX_THREADS) % math.prod(block)
    table = np.array(np.unravel_index(threads, block, order="F"), np.uint32)
    return table, table.ctypes.data
