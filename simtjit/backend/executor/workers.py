"""simtjit's own threads. numba's threading layers abort under concurrent launches, or after a fork."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable


class Job:
    """Work that either a pool thread or nobody runs: the launcher withdraws a job that has not started."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work = work
        self._running = threading.RLock()
        self._withdrawn = False
        self._failure: Exception | None = None
        self.finished = threading.Event()

    def run(self) -> None:
        with self._running:
            try:
                if not self._withdrawn:
                    self._work()
            except Exception as error:
                self._failure = error
            self._work = _nothing  # an idle thread must not hold on to a launch's frames

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def settle(self) -> None:
        """Return once the job is not running and never will. It is safe to call again after an interrupt."""
        self._withdrawn = True
        with self._running:
            self._work = _nothing


def _nothing() -> None:
    pass


class _Pool:
    """Every job gets a thread at once, so that a long launch never holds up another."""

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[Job]] = []

    def start(self, job: Job) -> None:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="simtjit-worker", daemon=True).start()
        inbox.put(job)

    def _serve(self, inbox: queue.SimpleQueue[Job]) -> None:
        while True:
            job = inbox.get()
            job.run()
            self._idle.append(inbox)
            job.finished.set()

    def forget_threads(self) -> None:
        self._idle.clear()


pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget_threads)
