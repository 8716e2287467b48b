"""Whole objects: `memcpy`, `memset`, structs in registers, and the initial values of globals."""

from __future__ import annotations

from collections.abc import Iterator

from simtjit.cpp.llvm import types
from simtjit.cpp.llvm.types import Type
from simtjit.cpp.translation.accesses import Accesses
from simtjit.cpp.translation.cells import WIDEST, aligned_runs, overlapping
from simtjit.cpp.translation.items import Address, Builtin, Cell, Cells, Local, Pointer, Stored, Table
from simtjit.ir.nodes import Value, constant, known_integer
from simtjit.semantics.indexing import piece_at
from simtjit.support.dtypes import INT64, UINT8, UNSIGNED

MAX_PIECES = 1024  # a longer copy is a loop

Pieces = list[tuple[int, Type]]


def pieces_of(kind: Type, start: int, size: int) -> Pieces:
    """Return the scalars of a stretch of an object. Padding is left out, unless a union may use it."""
    pieces, end = Pieces(), start

    def raw(first: int, stop: int) -> Iterator[tuple[int, Type]]:
        return ((at - start, types.integer(length)) for at, length in aligned_runs(first, stop))

    for at, leaf in kind.leaves(start, start + size):
        pieces += raw(end, at) if kind.has_union else ()
        end = min(at + leaf.size, start + size)
        is_whole = at >= start and end == at + leaf.size and leaf.size <= WIDEST
        pieces += [(at - start, leaf)] if is_whole else raw(max(at, start), end)
    return [*pieces, *(raw(end, start + size) if kind.has_union else ())]


def _aligned(align: int, offset: int) -> int:
    return min(align, offset & -offset or align)


def _of_member(align: int, offset: int, member: Type) -> int:
    """The first stands for the whole object."""
    return min(_aligned(align, offset), member.size) if offset else align


class Copies(Accesses):
    def load_object(self, address: Address, size: int, pieces: Pieces, align: int) -> Cells:
        def action(pointer: Pointer) -> Cells:
            if self.is_in_cells(pointer, size):
                return self.sliced(self.cells_of(pointer), pointer.constant, size)
            return {
                at: Cell(
                    each.size,
                    self.load_from(
                        pointer.moved(at), each, _of_member(align, at, each), piece_at(at, each.size, size, align)
                    ),
                )
                for at, each in pieces
            }

        return self.for_each(address, action)

    def store_object(self, address: Address, size: int, pieces: Pieces, align: int, cells: Cells, name: str) -> None:
        """`name` is the source's, for a member that nothing set."""

        def action(pointer: Pointer) -> None:
            if self.is_in_cells(pointer, size):
                self.write_cells(pointer, size, cells)
                return
            for at, each in pieces:
                # A lone byte may be a struct's padding, or an empty struct.
                if each.size > 1 or overlapping(cells, at, 1):
                    item, piece = self.item_in(cells, each, at, name), piece_at(at, each.size, size, align)
                    self.store_to(pointer.moved(at), each, item, _of_member(align, at, each), may_pad=True, piece=piece)

        self.for_each(address, action)

    def _pieces(self, size: int, align: int, *sides: Address) -> Pieces:
        """Cut a copy as one of its sides is declared, or else as the chip does: by alignment."""
        pointers = [each for each in sides if isinstance(each, Pointer)]
        for base, start, terms, _, _ in pointers:
            if isinstance(base, (Local, Table)) and not terms and 0 <= start <= base.type.size - size:
                return pieces_of(base.type, start, size)
        for base in (each.base for each in pointers):
            layout = base.layout if isinstance(base, Stored) else base.type if isinstance(base, Local) else None
            while layout is not None and layout.name == "array" and layout.size > size:
                layout = layout.members[0]
            if layout is not None and layout.size == size:
                return pieces_of(layout, 0, size)
        widths = [each.base.memory.root.dtype.size for each in pointers if isinstance(each.base, Stored)]
        widest = min(align, WIDEST, *(each for each in widths if each >= 4))
        widest = 4 if any(isinstance(each.base, Builtin) for each in pointers) else widest
        return [(at, types.integer(length)) for at, length in aligned_runs(0, size, widest)]

    def _is_short(self, size: int, align: int, *sides: Address) -> bool:
        is_free = all(isinstance(each, Pointer) and self.is_in_cells(each, size) for each in sides)
        return size <= MAX_PIECES * min(align, WIDEST) or (is_free and len(sides) == 2)

    def copy(self, target: Address, source: Address, count: Value, align: int) -> None:
        size = known_integer(count)
        if size is not None and self._is_short(size, align, target, source):
            pieces, name = (
                self._pieces(size, align, target, source),
                source.base.name if isinstance(source, Pointer) else "a temporary",
            )
            self.store_object(target, size, pieces, align, self.load_object(source, size, pieces, align), name)
            return
        unit = self._unit(count, align)
        with self.builder.count(0, self._units(count, unit)) as index:
            item = self.load(self.advanced(source, index, unit.size), unit, unit.size)
            self.store(self.advanced(target, index, unit.size), unit, item, unit.size)

    def fill(self, target: Address, byte: Value, count: Value, align: int) -> None:
        size = known_integer(count)
        if size is not None and self._is_short(size, align, target):
            pieces = self._pieces(size, align, target)
            cells = {at: Cell(each.size, self._repeated(byte, each)) for at, each in pieces}
            self.store_object(target, size, pieces, align, cells, "")
            return
        unit = self._unit(count, align)
        with self.builder.count(0, self._units(count, unit)) as index:
            self.store(self.advanced(target, index, unit.size), unit, self._repeated(byte, unit), unit.size)

    def _unit(self, count: Value, align: int) -> Type:
        return types.integer(_aligned(min(align, 4), known_integer(count) or 1))

    def _units(self, count: Value, unit: Type) -> Value:
        """A count of 2**63 or more runs until it faults."""
        units = self.builder.binary("shift_right", count, unit.size.bit_length() - 1)
        return self.builder.convert(self.builder.binary("min", units, INT64.highest), INT64)

    def _repeated(self, byte: Value, kind: Type) -> Value:
        dtype = UNSIGNED[8 * kind.size]
        ones = constant(dtype.highest // UINT8.highest, dtype)
        return self.builder.binary("multiply", self.builder.convert(self.builder.convert(byte, UINT8), dtype), ones)
