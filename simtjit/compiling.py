"""What compiling needs of the whole process: one lock, and room to recurse."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Held around translation and every use of LLVM, so that a fork never copies either half done.
compile_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compile_lock.acquire, after_in_parent=compile_lock.release, after_in_child=compile_lock.release
    )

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
        _users.add(user)
        limit = sys.getrecursionlimit()
        if limit != _raised_limit:
            _raised_limit = limit + EXTRA_FRAMES
            sys.setrecursionlimit(_raised_limit)
        yield
    finally:
        _users.discard(user)
        if not _users and sys.getrecursionlimit() == _raised_limit:
            sys.setrecursionlimit(_raised_limit - EXTRA_FRAMES)
