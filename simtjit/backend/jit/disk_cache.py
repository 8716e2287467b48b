"""Compiled kernels on disk. Whatever goes wrong here, the outcome is a miss.

An entry is one file: a checksum, and then the content. It appears by an atomic rename, so processes need no lock.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import simtjit
from simtjit.support.settings import IMPORTED_AT, setting

_OWN_FILE = re.compile(r"[0-9a-f]{64}\.simtjit(\.[0-9a-f]+\.tmp)?")
MEBIBYTE = 1 << 20
_CHECKSUM_BYTES = 32
_PACKAGE = Path(simtjit.__file__).parent
_room: dict[tuple[str, int], int] = {}  # for each folder and cap, the bytes that this process may add before it looks


class Entry(NamedTuple):
    last_used: float
    size: int
    path: str


def folder() -> str:
    return setting("cache_dir") or _default_folder()


def _default_folder() -> str:
    if sys.platform == "win32":
        home = os.environ.get("LOCALAPPDATA") or "~"
    elif sys.platform == "darwin":
        home = "~/Library/Caches"
    else:
        home = os.environ.get("XDG_CACHE_HOME", "")
        home = home if os.path.isabs(home) else "~/.cache"  # the specification calls a relative path invalid
    return os.path.join(os.path.expanduser(home), "simtjit")


@functools.cache
def own_version() -> str | None:
    """Return a digest of simtjit's source; None if that may not be the code that is running."""
    hasher = hashlib.sha256()
    try:
        sources = sorted(_PACKAGE.rglob("*.py"), key=str)
        for path in sources:
            hasher.update(hashlib.sha256(path.read_bytes()).digest())
        return hasher.hexdigest() if sources and not _was_edited(sources) else None
    except OSError:
        return None


def _was_edited(sources: Iterable[Path]) -> bool:
    changes = [path.stat().st_mtime for path in sources]
    return any(IMPORTED_AT <= change <= time.time() for change in changes)


def _path(folder: str, key: str) -> str:
    return os.path.join(folder, f"{key}.simtjit")


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _is_private(status: os.stat_result) -> bool:
    """An entry is machine code, so one that another user could have written is never run."""
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def read(folder: str, key: str) -> bytes | None:
    if own_version() is None:
        return None
    try:
        with open(_path(folder, key), "rb") as file:
            stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    if stored[:_CHECKSUM_BYTES] != _checksum(key, stored[_CHECKSUM_BYTES:]):
        return None
    with contextlib.suppress(OSError):
        os.utime(_path(folder, key))
    return stored[_CHECKSUM_BYTES:]


def write(folder: str, key: str, content: bytes) -> None:
    cap = int(min(setting("cache_size") * MEBIBYTE, sys.maxsize))
    temporary, stored = f"{_path(folder, key)}.{os.urandom(8).hex()}.tmp", _checksum(key, content) + content
    try:
        if len(stored) > cap or own_version() is None or _was_edited(_PACKAGE.rglob("*.py")):
            return
        os.makedirs(folder, mode=0o700, exist_ok=True)
        _make_room(folder, len(stored), cap)
        with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(stored)
        os.replace(temporary, _path(folder, key))
    except OSError:
        _remove(temporary)


def entries(folder: str) -> list[Entry]:
    """Return the cache's own files, least recently used first. The folder may hold others."""
    found = []
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        for each in listing:
            with contextlib.suppress(OSError):
                if _OWN_FILE.fullmatch(each.name):
                    found.append(Entry(each.stat().st_mtime, each.stat().st_size, each.path))
    return sorted(found)


def clear(folder: str) -> list[Entry]:
    """Return the entries that were removed."""
    return [entry for entry in entries(folder) if _remove(entry.path)]


def _remove(path: str) -> bool:
    try:
        os.remove(path)
    except OSError:
        return False
    return True


def _make_room(folder: str, size: int, cap: int) -> None:
    """Listing a full cache is slow, so a process does it once for each twentieth of the cap that it writes."""
    if _room.get((folder, cap), 0) < size:
        wanted, present = max(size, cap // 20), entries(folder)
        excess = sum(entry.size for entry in present) + wanted - cap
        for entry in present:
            if excess > 0 and _remove(entry.path):
                excess -= entry.size
        _room[folder, cap] = wanted
    _room[folder, cap] -= size
