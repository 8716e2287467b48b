"""Launches of a C++ function: the source's own brackets, and the allocations that its pointers can reach."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from simtjit.cpp.arguments import Extent, NumberType, PointerType, passed
from simtjit.cpp.source import DYNAMIC_BYTES, CppSource
from simtjit.execution.launch import Grid, Launch, Piece
from simtjit.frontend.source import Role
from simtjit.ir.nodes import memories_of
from simtjit.ir.parameters import ScalarParameter
from simtjit.passes.classifier import Guard
from simtjit.runtime.arguments import Argument
from simtjit.runtime.geometry import grid_of
from simtjit.runtime.kernel import Kernel
from simtjit.runtime.overloads import Overload
from simtjit.runtime.variants import NO_CHOICE, Choice
from simtjit.semantics.cores import UB_BYTES, UB_BYTES_WITH_SIMT
from simtjit.support.dtypes import UINT64
from simtjit.support.errors import Refusal
from simtjit.support.text import shown
from simtjit.support.vendor_errors import InvalidArgument, InvalidType, OutOfRange

MAX_BLOCKS = 65535
HEAP_WORDS = 4  # every program's last two parameters: all allocations as one memory, and their table


class CppKernel(Kernel):
    _source: CppSource

    def __init__(self, source: CppSource, allocations: Callable[[], Iterable[Extent]] = tuple) -> None:
        """`allocations` are those that an address may lead to, besides the arguments."""
        super().__init__(source)
        self._allocations = allocations

    def _geometry(self, sizes: tuple[Any, ...]) -> tuple[Grid, Choice]:
        source, name = self._source, self.name
        count = 1 if source.role is Role.OUTER else 2
        if len(sizes) == count + 2 and (sizes[-1] is None or hasattr(sizes[-1], "synchronize")):
            sizes = sizes[:-1]  # a stream
        if not 1 <= len(sizes) <= count + 1:
            forms = (
                ("blocks", "blocks, ub_bytes") if count == 1 else ("threads", "grid, block", "grid, block, ub_bytes")
            )
            advice = "write " + " or ".join(f"`{name}[{form}](...)`" for form in forms)
            raise Refusal(InvalidArgument, f"`{name}` is launched with {len(sizes) or 'no'} sizes in brackets", advice)
        grid, ub_bytes = grid_of(source, sizes[:count]), (*sizes[count:], 0)[0]
        if len(sizes) >= count and grid.block_count > MAX_BLOCKS:
            raise Refusal(
                OutOfRange, f"{grid.block_count} blocks are more than the limit of {MAX_BLOCKS}", "let each thread loop"
            )
        if ub_bytes is not None and (
            not isinstance(ub_bytes, (int, np.integer)) or isinstance(ub_bytes, bool) or ub_bytes < 0
        ):
            raise Refusal(InvalidType, f"the dynamic UB size must be a number of bytes, not {shown(ub_bytes)}")
        if (ub_bytes or 0) > (limit := UB_BYTES if count == 1 else UB_BYTES_WITH_SIMT):
            raise Refusal(
                OutOfRange, f"{shown(ub_bytes)} bytes of dynamic UB are more than the {limit} that a block has"
            )
        return grid, Choice(((DYNAMIC_BYTES, int(ub_bytes)),)) if ub_bytes else NO_CHOICE

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any], choice: Choice) -> list[Argument]:
        each: list[Any] = [
            *map(passed, self._source.declared, self._bound(args, kwargs)),
            (None, (0,) * HEAP_WORDS, ()),
        ]
        return [Argument(kind, words, True, extents) for kind, words, extents in each]

    def _completed(self, launch: Launch, overload: Overload, arguments: list[Argument]) -> Launch:
        extents: list[Extent] = [extent for argument in arguments for extent in argument.owner]
        for extent in extents:
            if not extent.is_writable:
                overload.refuse_writes_to(extent.name)
        if not _follows_addresses(overload):
            return launch
        merged = _merged([*extents, *self._allocations()])
        rows = [(each.address, each.size, each.size * each.is_writable) for each in merged] or [(0, 0, 0)]
        table, first = np.array(rows, np.int64), rows[0][0] & -64
        arguments[-1] = arguments[-1]._replace(owner=(Extent(0, 0, "", owner=table),))
        words = [*launch.words[:-HEAP_WORDS], first, rows[-1][0] + rows[-1][1] - first, table.ctypes.data, table.size]
        return launch._replace(words=words, pieces=[Piece(*each[:3]) for each in merged])

    def _guards(
        self, launch: Launch, overload: Overload, arguments: list[Argument], choice: Choice
    ) -> list[Guard] | None:
        """The native launch would wrap an integer that does not fit."""
        kinds: list[Any] = [each.type for each in arguments[:-1]]
        if launch.pieces or not all(
            type(each) is NumberType or (type(each) is PointerType and each.is_vector) for each in kinds
        ):
            return None
        parameters = overload.translation.program.parameters
        values = (each.value for each in parameters if isinstance(each, ScalarParameter) and each.value.dtype.integer)
        return [
            Guard(parameters.places[each], UINT64.highest, 0, each.dtype.highest)
            for each in values
            if each.dtype.bits < 64
        ]


@functools.lru_cache(maxsize=64)
def _follows_addresses(overload: Overload) -> bool:
    return any(each.is_scattered for each in memories_of(overload.translation.program.root))


def _merged(extents: list[Extent]) -> list[Extent]:
    """Allocations that overlap become one, which can be written only if all of them can. The first name stays."""
    merged: list[Extent] = []
    for each in sorted((each for each in extents if each.size), key=lambda each: each.address):
        if merged and each.address < (last := merged[-1]).address + last.size:
            size = max(last.size, each.address + each.size - last.address)
            merged[-1] = last._replace(size=size, is_writable=last.is_writable and each.is_writable)
        else:
            merged.append(each)
    return merged
