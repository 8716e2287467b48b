"""Reads and writes a local's cells. An access of another width shifts and joins them, which covers unions."""

from __future__ import annotations

from collections.abc import Iterator

from simtjit.cpp.llvm.types import DOUBLE, Type
from simtjit.cpp.translation import doubles
from simtjit.cpp.translation.addresses import Addresses
from simtjit.cpp.translation.items import Cell, Cells, Item, Origins, Traced, origins_of, traced
from simtjit.ir.nodes import Value, constant
from simtjit.support.dtypes import BOOL, FP32, UNSIGNED, DType

WIDEST = 8


def overlapping(cells: Cells, start: int, size: int) -> list[int]:
    near = range(start - WIDEST + 1, start + size)
    offsets = (each for each in near if each in cells) if len(near) < len(cells) else sorted(cells)
    return [each for each in offsets if start - cells[each].size < each < start + size]


def aligned_runs(start: int, stop: int, widest: int = WIDEST) -> Iterator[tuple[int, int]]:
    """Cut bytes into runs that an integer can hold, each aligned to its size."""
    while start < stop:
        size = min(start & -start or widest, 1 << ((stop - start).bit_length() - 1), widest)
        yield start, size
        start += size


class CellAccess(Addresses):
    def as_dtype(self, item: Item, dtype: DType, size: int) -> Value:
        """Return the bits that `size` bytes hold as a value of `dtype`."""
        value = item if isinstance(item, Value) else item.value if isinstance(item, Traced) else self.address_of(item)
        if value.dtype is dtype or (dtype is BOOL and value.dtype.integer):
            return self.builder.convert(value, dtype)
        if size == DOUBLE.size and dtype is FP32:
            return doubles.from_bits(self.builder, value)
        if size == DOUBLE.size and value.dtype is FP32:
            value = doubles.to_bits(self.builder, value)
        return self.builder.bitcast(value, dtype)

    def number(self, item: Item, kind: Type) -> Value:
        """An integer keeps the sign that it has."""
        value = item.value if isinstance(item, Traced) else item
        if isinstance(value, Value) and value.dtype.integer and kind.dtype.integer:
            return value
        return self.as_dtype(item, kind.dtype, kind.size)

    def read(self, cells: Cells, start: int, size: int) -> Item | None:
        """Return None if nothing set these bytes. Where only some are set, the others are padding, and count as 0."""
        cell = cells.get(start)
        if cell is not None and cell.size == size:
            return cell.item
        builder, dtype, offsets = self.builder, UNSIGNED[8 * size], overlapping(cells, start, size)
        total: Value = constant(0, dtype)
        origins: Origins = frozenset()
        for offset in offsets:
            length, item = cells[offset]
            bits = self.as_dtype(item, UNSIGNED[8 * length], length)
            part = builder.convert(builder.binary("shift_right", bits, 8 * max(start - offset, 0)), dtype)
            total = builder.binary("or", total, builder.binary("shift_left", part, 8 * max(offset - start, 0)))
            origins |= origins_of(item)
        return traced(total, origins) if offsets else None

    def _runs(self, cells: Cells, start: int, stop: int) -> Cells:
        items = ((offset, size, self.read(cells, offset, size)) for offset, size in aligned_runs(start, stop))
        return {offset: Cell(size, item) for offset, size, item in items if item is not None}

    def sliced(self, cells: Cells, start: int, size: int) -> Cells:
        """Return a stretch of the cells, with offsets from its start."""
        taken: Cells = {}
        for offset in overlapping(cells, start, size):
            end = offset + cells[offset].size
            is_whole = start <= offset and end <= start + size
            taken |= (
                {offset: cells[offset]} if is_whole else self._runs(cells, max(offset, start), min(end, start + size))
            )
        return {offset - start: cell for offset, cell in taken.items()}

    def pasted(self, cells: Cells, start: int, size: int, new: Cells) -> Cells:
        """Return the cells with a stretch replaced."""
        result = dict(cells)
        for offset in overlapping(cells, start, size):
            end = offset + result.pop(offset).size
            result |= self._runs(cells, offset, start) | self._runs(cells, start + size, end)
        result.update((start + offset, cell) for offset, cell in new.items())
        return result
