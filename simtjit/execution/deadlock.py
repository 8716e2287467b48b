"""Tells deadlock from slow progress: the schedule is deterministic, so a state that comes back does so for ever."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterable
from typing import Any

MAX_REMEMBERED = 4096
MAX_CYCLE = 80  # sweeps


def digest(buffers: Iterable[Any]) -> bytes:
    hasher = hashlib.sha1(usedforsecurity=False)
    for buffer in buffers:
        hasher.update(buffer)
    return hasher.digest()


class History:
    """Digests of the states that waiting blocks have been in."""

    def __init__(self) -> None:
        self._seen: set[bytes] = set()

    def repeats(self, state: bytes) -> bool:
        if state in self._seen:
            return True
        if len(self._seen) == MAX_REMEMBERED:
            self._seen.clear()
        self._seen.add(state)
        return False


class Judge:
    """Looks at memory too, which can be large; so it spends at most a fifth of the time doing that."""

    def __init__(self, sweep: Callable[[], bool], blocks: Callable[[], bytes], memory: Callable[[], bytes]) -> None:
        self._sweep, self._blocks, self._memory = sweep, blocks, memory
        self._next_turn = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_turn

    def finds_deadlock(self) -> bool:
        """Nothing else may be running. `sweep` gives each block a turn, and says whether any is still waiting."""
        start, blocks, memory = time.monotonic(), self._blocks(), self._memory()
        stuck = False
        for _ in range(MAX_CYCLE):
            if not self._sweep():
                break
            if self._blocks() == blocks:
                stuck = self._memory() == memory
                break
        self._next_turn = start + 5 * (time.monotonic() - start)
        return stuck
