"""The line that a long launch shows on a terminal."""

from __future__ import annotations

import contextlib
import shutil
import sys
import time

from simtjit.support.settings import setting

QUIET_SECONDS = 3.0
REFRESH_SECONDS = 0.25


class Progress:
    def __init__(self, kernel: str, blocks: int) -> None:
        self._kernel, self._blocks = kernel, blocks
        self._start = time.monotonic()
        self._due, self._width = self._start + QUIET_SECONDS, 0

    def update(self, now: float, started: int) -> None:
        if now >= self._due:
            self._due, started = now + REFRESH_SECONDS, min(started, self._blocks)
            share = f"{started:,} of {self._blocks:,} blocks started ({100 * started // self._blocks}%)"
            self._show(f"simtjit: `{self._kernel}`, {now - self._start:.0f} s, {share}")

    def clear(self) -> None:
        if self._width:
            self._show("")

    def _show(self, text: str) -> None:
        with contextlib.suppress(AttributeError, OSError, ValueError):  # the stream may be missing or closed
            if sys.stderr.isatty() and setting("progress"):
                text = text[: shutil.get_terminal_size().columns - 1]  # a line that wraps cannot be overwritten
                sys.stderr.write(f"\r{text:{self._width}}\r")
                sys.stderr.flush()
                self._width = max(self._width, len(text))
