"""What the operations on windows share: their operands, and how each engine sees a window."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from simtjit.execution.launch import Problem
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Memory, Value
from simtjit.ir.operation import Access, Effect, TileName
from simtjit.ir.signatures import VALUE, Signature
from simtjit.ops.registry import Lanes, Operator, Warp
from simtjit.ops.tiles.scripts import Script, Term
from simtjit.support.dtypes import WARP_SIZE, DType

Array = NDArray[Any]
Require = Callable[[Array, int, Problem], None]  # faults unless all the numbers are from 0 to below the limit
WORDS = 5  # the operands of a window: its offset, rows and columns, and the strides of a row and of a column


class Side(NamedTuple):
    memory: Memory
    tile: TileName | None
    writes: bool

    def __repr__(self) -> str:
        return f"@{self.memory.name}"


@dataclass(frozen=True)
class Window:
    """A window as an expansion sees it."""

    side: Side
    offset: Term
    rows: Term
    columns: Term
    pitch: Term
    step: Term

    @property
    def dtype(self) -> DType:
        return self.side.memory.dtype

    @property
    def transposed(self) -> Window:
        return Window(self.side, self.offset, self.columns, self.rows, self.step, self.pitch)

    def _place(self, row: Term | int, column: Term | int) -> Value:
        place = self.offset
        for index, stride in ((row, self.pitch), (column, self.step)):
            if not stride.is_exactly(0) and not place.like(index).is_exactly(0):
                place += index if stride.is_exactly(1) else stride * index
        return place.value

    def __getitem__(self, at: tuple[Term | int, Term | int]) -> Term:
        builder, (memory, tile, _) = self.offset.builder, self.side
        return Term(builder, builder.apply("load", self.dtype, self._place(*at), memory=memory, tile=tile))

    def __setitem__(self, at: tuple[Term | int, Term | int], element: Term) -> None:
        self.update("store", at, element)

    def update(self, op: str, at: tuple[Term | int, Term | int], element: Term) -> None:
        self.offset.builder.effect(op, self._place(*at), element.value, memory=self.side.memory, tile=self.side.tile)


class WindowOperation(Operator):
    """The operands are those of each side's window, and then any scalars. Separate checks cover the windows.

    A subclass defines these, which take the `setting`, the windows and the scalars:

    - `meaning(require, ...)`, on NumPy views.
    - `spell_out(script, ...)`, the code of one warp. It shares no arithmetic with `meaning`.
    """

    class Attrs(NamedTuple):
        sides: tuple[Side, ...]
        pipe: str
        setting: Any = None

    signature = Signature(rest=VALUE.any)
    effect = Effect.ACTS
    cost = 20_000
    lanes: ClassVar[int] = WARP_SIZE  # that run its expansion

    meaning: Callable[..., None]
    spell_out: Callable[..., None]

    def accesses(self, node: Apply) -> Sequence[Access]:
        return [Access(memory, None, not writes, writes, tile) for memory, tile, writes in node.attrs.sides]

    def reference(self, warp: Warp, node: Apply, *operands: Lanes) -> None:
        def require(numbers: Array, limit: int, problem: Problem) -> None:
            for number in numbers[(numbers < 0) | (numbers >= limit)][:1]:
                details = (np.full(WARP_SIZE, each) for each in (number, limit))
                warp.fault(replace(node, attrs=problem), warp.active, *details)

        windows, scalars = split(node, [each[:1] for each in operands])
        views = [_view(warp, side.memory, *(int(each[0]) for each in words)) for side, words in windows]
        self.meaning(require, node.attrs.setting, *views, *(each.reshape(1, 1) for each in scalars))

    def expand_whole(self, builder: Builder, node: Apply, operands: Sequence[Value]) -> None:
        script = Script(builder)
        windows, scalars = split(node, list(map(script.term, operands)))
        with script.threads(node.attrs.pipe, self.lanes):
            self.spell_out(script, node.attrs.setting, *(Window(side, *words) for side, words in windows), *scalars)


def split(node: Apply, operands: Sequence[Any]) -> tuple[list[tuple[Side, Sequence[Any]]], Sequence[Any]]:
    """Return each side with its operands, and the scalars."""
    sides = node.attrs.sides
    return [(side, operands[WORDS * at :][:WORDS]) for at, side in enumerate(sides)], operands[WORDS * len(sides) :]


def in_turns(shape: tuple[int, ...], is_ordered: bool) -> list[tuple[slice, slice]]:
    """Return the pieces in which a warp goes through a region; or, unless the order shows, the whole of it."""
    rows, columns = shape
    if not is_ordered:
        return [(slice(0, rows), slice(0, columns))]
    return [(slice(i, i + 1), slice(j, j + WARP_SIZE)) for i in range(rows) for j in range(0, columns, WARP_SIZE)]


def _view(warp: Warp, memory: Memory, offset: int, rows: int, columns: int, pitch: int, step: int) -> Array:
    elements, (first,) = warp.locate(memory, np.array([offset]))
    raw = elements.view(f"u{elements.itemsize}")[first:]  # `as_strided` knows only NumPy's own dtypes
    return as_strided(raw, (rows, columns), (pitch * raw.itemsize, step * raw.itemsize)).view(elements.dtype)
