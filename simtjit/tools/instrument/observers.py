"""Loads an observer, and reserves the memory that it works in."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import sys
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from simtjit.backend.jit import builds
from simtjit.support.errors import Error
from simtjit.tools.instrument.observer_compiler import define
from simtjit.vector.code import routine_name

_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0  # Python names it only from 3.13 on


@functools.cache
def address_of_observer(observer: Callable[..., int]) -> int:
    return builds.build_function(routine_name(observer), lambda unit, symbol: define(unit, symbol, observer))


class Arena:
    """Zeroed memory that lasts as long as this object. The system provides only the pages that are written."""

    def __init__(self) -> None:
        self._held: list[object] = []

    def reserve(self, words: int, will_fill: int = 0) -> int:
        """The first `will_fill` words get large pages."""
        try:
            return self._map(max(words, 1) * 8, will_fill * 8)
        except (OSError, OverflowError) as error:
            raise Error(
                f"cannot reserve {words * 8 >> 20} MiB of address space to observe this launch: {error}"
            ) from None

    def reserve_up_to(self, rows: int, length: int) -> tuple[int, int]:
        """Return an address and how many rows fit there. Some systems limit even untouched memory."""
        while rows > 1 << 16:
            with contextlib.suppress(OSError):
                return self._map(rows * length * 8, will_fill=0), rows
            rows //= 8
        return self.reserve(rows * length), rows

    def table(self, content: Sequence[Sequence[int]] | Sequence[int] | NDArray[np.int64]) -> NDArray[np.int64]:
        self._held.append(table := np.array(content, np.int64))
        return table

    def _map(self, size: int, will_fill: int) -> int:
        memory = mmap.mmap(-1, size) if sys.platform == "win32" else mmap.mmap(-1, size, mmap.MAP_PRIVATE | _NO_RESERVE)
        with contextlib.suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_NOHUGEPAGE)
            if will_fill:
                memory.madvise(mmap.MADV_HUGEPAGE, 0, will_fill)
        self._held.append(memory)
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))
