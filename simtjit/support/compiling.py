"""What compiling needs of the whole process: one lock, and room to recurse."""

from __future__ import annotations

import functools
import importlib
import logging  # noqa: F401  # numba imports it; see `_before_fork`
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Held around translation and every use of LLVM, so that a fork never copies either half done.
compile_lock = threading.RLock()
_limit_lock = threading.RLock()
# A child must not inherit one of these from a thread that it does not have. numba's joins them once it is imported.
fork_locks: list[Any] = [_limit_lock]
_taken: list[Any] = []


def _before_fork() -> None:
    """Of a fork handler that is registered during this wait, only the second half runs. So compiling registers none."""
    compile_lock.acquire()
    for lock in reversed(fork_locks.copy()):
        lock.acquire()
        _taken.append(lock)


def _after_fork() -> None:
    while _taken:
        _taken.pop().release()
    compile_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)

EXTRA_FRAMES = 4000  # enough for the deepest kernel that the front end accepts
_users: set[object] = set()
_raised_limit = 0


@functools.cache
def imported(module: str) -> Any:
    """A child that is forked while another thread imports a module can never finish that import."""
    with compile_lock:
        return importlib.import_module(module)


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Raise Python's recursion limit, so that how deep a kernel may be does not depend on who launches it."""
    global _raised_limit
    user = object()
    try:
        with _limit_lock:
            if not _users:
                _raised_limit = sys.getrecursionlimit() + EXTRA_FRAMES
                sys.setrecursionlimit(_raised_limit)
            _users.add(user)
        yield
    finally:
        with _limit_lock:
            _users.discard(user)
            if not _users and sys.getrecursionlimit() == _raised_limit:
                sys.setrecursionlimit(_raised_limit - EXTRA_FRAMES)
