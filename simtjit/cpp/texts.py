"""The user's files as they were when they were loaded, so that reports quote the lines that were compiled."""

from __future__ import annotations

import linecache
import os
import re
from dataclasses import dataclass, field
from typing import Any

from simtjit.support.errors import Position
from simtjit.support.lazy import cached_property


@dataclass
class Text:
    name: str  # its path as the user would write it, or `<source ...>` for a string
    content: bytes

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "content": self.content}

    @cached_property
    def lines(self) -> list[bytes]:
        lines = re.split(rb"\r\n|\r|\n", self.content)
        # The debugger lists lines from there. An entry with no time is never read again.
        linecache.cache[self.name] = len(self.content), None, [f"{_shown(each)}\n" for each in lines], self.name
        return lines


@dataclass
class Texts:
    files: dict[str, Text] = field(default_factory=dict)  # by `identity`
    _spellings: dict[str, str] = field(default_factory=dict)

    @cached_property
    def everything(self) -> bytes:
        """It is for after compiling, when no file can be added."""
        return b"\n".join(each.content for each in self.files.values())

    def find(self, filename: str) -> Text | None:
        if filename not in self._spellings:
            self._spellings[filename] = identity(filename)
        return self.files.get(self._spellings[filename])

    def position(
        self, filename: str, line: int, column: int, function: str, caller: Position | None
    ) -> Position | None:
        """Return None for a file that is not the user's. `column` counts bytes, from 1."""
        text = self.find(filename)
        if text is None or not line:
            return None
        raw = text.lines[line - 1] if line <= len(text.lines) else b""
        characters = len(_shown(raw[: column - 1])) if column else len(raw) - len(raw.lstrip())
        return Position(text.name, line, characters, _shown(raw), function, caller)


def identity(filename: str) -> str:
    return os.path.basename(filename) if filename.endswith(">") else os.path.realpath(filename)


def _shown(raw: bytes) -> str:
    return raw.decode(errors="replace")
