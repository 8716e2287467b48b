"""Positions in running Python code, for messages that have no syntax tree to go by."""

from __future__ import annotations

import linecache
import sys
from types import CodeType, FrameType, FunctionType

from simtjit.support.errors import Position


def first_line(function: FunctionType) -> Position:
    """Return a position for the function that does not need its source."""
    return _whole_line(function.__code__, function.__code__.co_firstlineno)


def caller_position() -> Position | None:
    """Return the innermost line now running that is not simtjit's own. Under the command, there may be none."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "simtjit":
        if frame.f_globals["__name__"] == "simtjit.cli":
            return None
        frame = frame.f_back
    return frame and _whole_line(frame.f_code, frame.f_lineno)


def _whole_line(code: CodeType, lineno: int) -> Position:
    text = linecache.getline(code.co_filename, lineno).rstrip("\n")
    return Position(code.co_filename, lineno, len(text) - len(text.lstrip()), text, code.co_name)
