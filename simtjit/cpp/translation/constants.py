"""The named constants that the debugger can show. Translation needs none of this: clang has folded them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from simtjit.cpp.llvm.module import Global, Module
from simtjit.cpp.translation.items import Table
from simtjit.cpp.translation.state import Knowledge
from simtjit.ir.nodes import Constant
from simtjit.support.dtypes import FP32

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)(.*?)(?://.*|/\*.*)?$", re.MULTILINE)
_NUMBER = re.compile(r"\s*(\w+)\s+\(?(-?0[xX][\da-fA-F]+|-?[\d.]+(?:[eE][-+]?\d+)?)[uUlLfF]*\)?\s*")


def constants_in_view(module: Module, scope: int, knowledge: Knowledge) -> dict[str, Any]:
    macros = _macros(knowledge.texts.everything.decode(errors="replace"))
    return dict(macros) | dict(_tables(knowledge)) | module.debug.constants(scope)


def _macros(text: str) -> Iterator[tuple[str, float]]:
    """Only the text is left of them, so take the plain numbers that no other directive can have changed."""
    directives = _DIRECTIVE.findall(text)
    tested = (re.findall(r"\w+", rest)[: 1 if word == "define" else None] for word, rest in directives)
    mentions = [name for names in tested for name in names]
    for found in (_NUMBER.fullmatch(rest) for word, rest in directives if word == "define"):
        if found and mentions.count(found[1]) == 1:
            is_integer = re.fullmatch(r"-?(0[xX].*|\d+)", found[2])
            with contextlib.suppress(ValueError):
                yield found[1], int(found[2], 0) if is_integer else float(found[2])


def _tables(knowledge: Knowledge) -> Iterator[tuple[str, Any]]:
    """Yield the globals that the kernel reads from memory."""
    for key, table in knowledge.allocations.items():
        symbol = key[0].symbol(key[1]) if isinstance(table, Table) and isinstance(key, tuple) else None
        if not isinstance(symbol, Global) or symbol.debug is None:
            continue
        variable, raw = symbol.module.debug.variable(symbol.debug), bytearray(table.type.size)
        for offset, (size, item) in table.cells.items():
            if isinstance(item, Constant) and size == 8 and item.dtype is FP32:  # a `double`
                raw[offset : offset + size] = np.uint32(item.bits).view(np.float32).astype(np.float64).tobytes()
            elif isinstance(item, Constant):
                raw[offset : offset + size] = item.bits.to_bytes(size, "little")
        if 0 < variable.type.size <= len(raw):
            yield variable.name, np.ndarray(1, variable.type.numpy, raw)[0]
