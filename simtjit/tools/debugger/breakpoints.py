"""Breakpoints that are set by line."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from simtjit.support.errors import Position
from simtjit.support.settings import OptionError
from simtjit.tools.debugger.expressions import parsed

_PLACE = re.compile(r"(?:(.*?):)??\s*(\d{1,20})\s*(?:,(.*))?", re.DOTALL)


class Break(NamedTuple):
    file: str  # how its path ends
    line: int
    condition: str  # may be empty

    def is_at(self, position: Position) -> bool:
        return self.line == position.lineno and os.path.normpath(position.filename).endswith(self.file)

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}" + (f" if {self.condition}" if self.condition else "")


def breaks_in(text: str, default_files: Iterable[str]) -> set[Break]:
    found = _PLACE.fullmatch(text.strip())
    if found is None:
        raise OptionError(f"a breakpoint is LINE or FILE:LINE, which `, CONDITION` may follow, not {text!r}")
    file, line, condition = found.groups()
    try:
        parsed("0" if condition is None else condition)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        problem = getattr(error, "msg", error)
        raise OptionError(f"the condition {condition.strip()!r} is not an expression: {problem}") from None
    files = [file] if file else default_files
    return {Break(each and os.path.normpath(each), int(line), (condition or "").strip()) for each in files}
