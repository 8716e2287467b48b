"""What an outer kernel's pipes do: copies between memories, and the flags and mutexes that order them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simtjit.ir.nodes import Apply, Memory, Space
from simtjit.ir.operation import Access, Effect, TileName
from simtjit.ir.signatures import Signature
from simtjit.ops import exact
from simtjit.ops.registry import Lanes, Operator, Warp, register
from simtjit.support.dtypes import INT64, UNSIGNED
from simtjit.vector import copies
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


@register("copy")
class Copy(Operator):
    """Copy a window of bits from `source` to `memory`, row by row. Separate checks cover both ends.

    The operands are the rows and columns, and then an offset, a row stride and a column stride for each side.
    A row moves at once if it is dense on both sides, and else element by element.
    """

    class Attrs(NamedTuple):
        memory: Memory
        source: Memory
        pipe: str
        tile: TileName | None = None
        source_tile: TileName | None = None
        is_streamed: bool = False  # a hint: it runs once in each trip of a loop

    signature = Signature((INT64,) * 8)
    chip_cycles = 20
    effect = Effect.ACTS
    cost = 20_000

    def lower(self, emit: Emitter, node: Apply, rows: Reg, columns: Reg, *sides: Reg) -> None:
        raw = UNSIGNED[node.attrs.memory.dtype.bits]
        target, source = (emit.address(each.memory).view(raw) for each in node.accesses)
        offset, pitch, step = sides[3:] if node.attrs.source.space is Space.GLOBAL else sides[:3]
        emit.note_stream(node, offset, step.eq(1).select(pitch.eq(columns).select(rows * columns, columns), 0))
        operands = rows, columns, target + sides[0], *sides[1:3], source + sides[3], *sides[4:]
        may_cross = any(a.known == 1 and b.known not in (0, 1) for a, b in ((sides[1], sides[2]), (sides[4], sides[5])))
        emit.code.routine(
            copies.transposing if may_cross and emit.allows("transposition") else copies.by_rows, *operands
        )

    def reference(self, warp: Warp, node: Apply, rows: Lanes, columns: Lanes, *sides: Lanes) -> None:
        is_dense = sides[2][0] == sides[5][0] == 1
        for row in range(rows[0]):
            (target, to), (source, start) = (
                warp.locate(access.memory, first[0] + row * pitch[0] + np.arange(columns[0]) * step[0])
                for access, (first, pitch, step) in zip(node.accesses, (sides[:3], sides[3:]), strict=True)
            )
            is_ordered = not is_dense and np.may_share_memory(
                target[to.min() : to.max() + 1], source[start.min() : start.max() + 1]
            )
            for part in range(columns[0]) if is_ordered else [slice(None)]:
                exact.raw(target)[to[part]] = exact.raw(source)[start[part]]

    def accesses(self, node: Apply) -> Sequence[Access]:
        return (
            Access(node.attrs.memory, None, reads=False, writes=True, tile=node.attrs.tile),
            Access(node.attrs.source, None, reads=True, writes=False, tile=node.attrs.source_tile),
        )


@register("pipe_event")
class PipeEvent(Operator):
    """A flag, mutex or barrier among one core's pipes. Statements run in order here, so it only marks the place."""

    class Attrs(NamedTuple):
        event: str
        pipes: tuple[str, ...]

    signature = Signature(rest=INT64)
    chip_cycles = 0
    effect = Effect.ACTS

    def lower(self, emit: Emitter, node: Apply, *numbers: Reg) -> None:
        pass

    def reference(self, warp: Warp, node: Apply, *numbers: Lanes) -> None:
        pass
