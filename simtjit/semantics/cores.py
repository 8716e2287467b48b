"""What an outer kernel keeps in its core: the Unified Buffer, and the words that hold cursors and structs."""

from __future__ import annotations

from collections.abc import Hashable

from simtjit.ir.nodes import Memory, Space
from simtjit.support.dtypes import INT64, RAW_BYTE

UB_BYTES = 248 * 1024  # of the Unified Buffer, for Tiles
UB_BYTES_WITH_SIMT = 216 * 1024  # when the kernel launches threads, which need a data cache


class Core:
    def __init__(self, auto_mutex: bool = True, usable_bytes: int = UB_BYTES) -> None:
        self.auto_mutex, self.usable_bytes = auto_mutex, usable_bytes
        self.buffer = Memory("UB", Space.SHARED, RAW_BYTE)
        self.state = Memory("state", Space.SHARED, INT64, is_hidden=True)
        self._offsets: dict[Hashable, int] = {}

    def place_tile(self, start: int, size: int) -> None:
        self.buffer.count = max(self.buffer.count, start + size)
        self.buffer.tiles = tuple(dict.fromkeys([*self.buffer.tiles, (start, size)]))

    def reserve(self, key: Hashable, words: int) -> int:
        """Return the same words of `state` for the same key: a loop's body may be translated several times."""
        if (key, words) not in self._offsets:
            self._offsets[key, words], self.state.count = self.state.count, self.state.count + words
        return self._offsets[key, words]
