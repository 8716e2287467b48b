"""Routines that copy a window. Each side is an address, a row's stride and a column's."""

from __future__ import annotations

from llvmlite import ir

from simtjit.vector.code import Code, Pointer
from simtjit.vector.reg import Reg

PATCH_BYTES = 16  # every host interleaves vectors of this size in one instruction


def by_rows(
    code: Code, rows: Reg, columns: Reg, target: Pointer, pitch: Reg, step: Reg, source: Pointer, *from_strides: Reg
) -> None:
    from_pitch, from_step = from_strides
    with code.count(rows) as row:
        to, start = target + row * pitch, source + row * from_pitch

        def whole_row() -> None:
            size = (columns * target.dtype.size).value
            code.call("llvm.memmove.p0.p0.i64", ir.VoidType(), to.value, start.value, size, ir.IntType(1)(0))

        def one_by_one() -> None:
            with code.count(columns) as column:
                (to + column * step).store((start + column * from_step).load())

        code.choose(step.eq(1) & from_step.eq(1), whole_row, one_by_one, None)


def transposing(
    code: Code, rows: Reg, columns: Reg, target: Pointer, pitch: Reg, step: Reg, source: Pointer, *from_strides: Reg
) -> None:
    """Where one side runs along rows and the other down columns, go by square patches."""
    from_pitch, from_step = from_strides
    side, turns = PATCH_BYTES // target.dtype.size, from_step.ne(1)  # so that the source runs along rows
    height, width = turns.select(columns, rows), turns.select(rows, columns)
    down, across = turns.select(step, pitch), turns.select(pitch, step)
    from_down, from_across = turns.select(from_step, from_pitch), turns.select(from_pitch, from_step)

    def in_patches() -> None:
        tall, wide = height & -side, width & -side
        with code.count(tall, side) as top, code.count(wide, side) as left:
            lines = [(source + ((top + each) * from_down + left)).load(side) for each in range(side)]
            for number, line in enumerate(_transposed(lines)):
                (target + ((left + number) * across + top)).store(line)
        for first_row, first_column, counts in (
            (tall, tall.like(0), (height - tall, width)),
            (tall.like(0), wide, (tall, width - wide)),
        ):
            to, start = target + (first_row + first_column * across), source + (first_row * from_down + first_column)
            with code.when(counts[1].ne(0)):
                code.routine(by_rows, *counts, to, down, across, start, from_down, from_across)

    def in_order() -> None:
        code.routine(by_rows, rows, columns, target, pitch, step, source, *from_strides)

    # Where elements overlap, the order decides what stays.
    gap, size = target.distance_from(source), target.dtype.size
    are_apart = gap.ge(((height - 1) * from_down + width) * size) | (-gap).ge(((width - 1) * across + height) * size)
    is_regular = from_across.eq(1) & down.eq(1) & across.ge(height) & from_down.ge(0)
    code.choose(is_regular & are_apart, in_patches, in_order, likely=True)


def _transposed(lines: list[Reg]) -> list[Reg]:
    count, half = len(lines), len(lines) // 2
    zips = [[first + each + count * other for each in range(half) for other in range(2)] for first in (0, half)]
    for _ in range(count.bit_length() - 1):
        lines = [lines[each].pick(order, lines[each + half]) for each in range(half) for order in zips]
    return lines
