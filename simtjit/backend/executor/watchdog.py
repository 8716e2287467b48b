"""Watches workers whose blocks wait on memory, and ends the launch if they are deadlocked."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable

from simtjit.backend.executor.worker_frames import WorkerFrames
from simtjit.execution.deadlock import History, Judge, digest

CALL_SECONDS = 0.002  # a worker that gets nowhere comes back to Python about this often


class Watchdog:
    """`sweep(frames, budget)` runs a worker's blocks until `budget` sweeps in a row are idle; false means all ended."""

    def __init__(
        self, workers: list[WorkerFrames], sweep: Callable[[WorkerFrames, int], bool], memory: Callable[[], bytes]
    ) -> None:
        self.workers, self.sweep = workers, sweep
        self.is_deadlocked = False
        self._judge = Judge(self._sweep_all, lambda: digest(each.parked_state() for each in workers), memory)
        self._running = {worker: threading.Lock() for worker in workers}
        self._gate = threading.Lock()  # the judge holds it, so that no worker starts another call
        self._moving = set(workers)  # those whose blocks' states are still new

    def work(self, worker: WorkerFrames) -> None:
        history, budget = History(), 1
        while True:
            with self._gate:
                self._running[worker].acquire()
            try:
                start = time.perf_counter()
                if self.is_deadlocked or not self.sweep(worker, budget):
                    self._moving.discard(worker)
                    return
                swept = time.perf_counter()
                repeats = history.repeats(worker.parked_state())
            finally:
                self._running[worker].release()
            if swept - start < max(CALL_SECONDS, 8 * (time.perf_counter() - swept)):  # keep hashing a small share
                budget *= 2
            self._moving.discard(worker) if repeats else self._moving.add(worker)
            if not self._moving and self._judge.is_due():
                self._sit_in_judgement()

    def _sit_in_judgement(self) -> None:
        with self._gate, contextlib.ExitStack() as stopped:
            for running in self._running.values():
                stopped.enter_context(running)
            if not self.is_deadlocked and self._judge.is_due():
                self.is_deadlocked = self._judge.finds_deadlock()

    def _sweep_all(self) -> bool:
        return sum(self.sweep(worker, 1) for worker in self.workers) > 0
