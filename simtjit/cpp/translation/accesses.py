"""Loads and stores of one scalar. Each is checked against the allocation that its pointer came from."""

from __future__ import annotations

from typing import NamedTuple

from simtjit.cpp.llvm import types
from simtjit.cpp.llvm.types import POINTER, Type
from simtjit.cpp.translation.addresses import size_of
from simtjit.cpp.translation.folding import outside_threads
from simtjit.cpp.translation.items import (
    ANYWHERE,
    NULL,
    Address,
    Allocation,
    Builtin,
    Cell,
    Held,
    Item,
    Local,
    Pointer,
    Spill,
    Stored,
    Table,
    options_of,
    origins_of,
    traced,
)
from simtjit.cpp.translation.joins import Joins
from simtjit.cpp.translation.state import literal
from simtjit.ir.nodes import Constant, Memory, Space, Value, constant, known_integer
from simtjit.support.dtypes import BOOL, INT64, SCALARS, UINT32, UNSIGNED, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidOperation, NotSupported, OutOfRange

MAX_LOCAL_BYTES = 32 * 1024  # of one array that a run-time index reaches
GUARD_ADVICE = "guard the access with an `if`, or launch fewer threads"


class Place(NamedTuple):
    """An element, and the first one past its allocation."""

    memory: Memory
    offset: Value
    end: Value


class Accesses(Joins):
    def load(self, address: Address, kind: Type, align: int) -> Item:
        def action(pointer: Pointer) -> dict[int, Cell]:
            return {0: Cell(kind.size, self.load_from(pointer, kind, align))}

        cells = self.for_each(address, action)
        self.flag_load &= not _is_stored(address)
        return self.item_in(cells, kind)

    def store(self, address: Address, kind: Type, item: Item, align: int, is_volatile: bool = False) -> None:
        self.for_each(address, lambda pointer: self.store_to(pointer, kind, item, align, is_volatile=is_volatile))
        self.flag_store &= not _is_stored(address)

    def item_in(self, cells: dict[int, Cell], kind: Type, start: int = 0, name: str = "a temporary") -> Item:
        item = self.read(cells, start, kind.size)
        return self.unset(kind.dtype, name) if item is None else item

    def is_in_cells(self, pointer: Pointer, size: int) -> bool:
        base = pointer.base
        if pointer.terms or not isinstance(base, (Local, Table)) or not 0 <= pointer.constant <= base.type.size - size:
            return False
        return isinstance(base, Table) or not base.spills_in(pointer.constant, size)

    def cells_of(self, pointer: Pointer) -> dict[int, Cell]:
        return pointer.base.cells if isinstance(pointer.base, Table) else self.cells.get(pointer.base, {})

    def write_cells(self, pointer: Pointer, size: int, new: dict[int, Cell]) -> None:
        base = self._writable(pointer)
        if base in self.cells:  # or else the call that it belonged to has returned
            self.cells[base] = self.pasted(self.cells[base], pointer.constant, size, new)

    def _writable(self, pointer: Pointer) -> Local:
        base = pointer.base
        if not isinstance(base, Local):
            advice = "keep what changes in an argument, or in a `__ubuf__` array"
            raise Refusal(NotSupported, f"a kernel cannot write to the global variable `{base.name}`", advice)
        if self.builder.in_threads and not base.is_per_thread:
            problem = f"a SIMT function cannot write to `{base.name}`, a variable of the scalar code"
            raise Refusal(InvalidOperation, problem, "pass it a `__ubuf__` or `__gm__` pointer")
        return base

    def load_from(self, pointer: Pointer, kind: Type, align: int, piece: int | None = None) -> Item:
        base = pointer.base
        if self.is_in_cells(pointer, kind.size):
            return self.item_in(self.cells_of(pointer), kind, pointer.constant, base.name)
        if isinstance(base, Builtin):
            return self._builtin(base, pointer, kind)
        if (step := self._step(pointer, kind.size, align)) < kind.size:
            parts = {
                at: self.load_from(pointer.moved(at), types.integer(step), step) for at in range(0, kind.size, step)
            }
            return self.item_in({at: Cell(step, item) for at, item in parts.items()}, kind)
        place = self.locate(pointer, _in_memory(kind), writes=False)
        if place is None:
            return Constant(kind.dtype, kind.dtype.poison)
        self._note_alignment(place, kind, align)
        is_flag = self.flag_load and place.memory.is_watched
        value = self.builder.apply(
            "load", place.memory.dtype, place.offset, memory=place.memory, is_flag=is_flag, piece=piece
        )
        return traced(value, frozenset({Held(place.memory.root)} if kind.size == POINTER.size else ()))

    def store_to(self, pointer: Pointer, kind: Type, item: Item, align: int, **traits: int | None) -> None:
        if self.is_in_cells(pointer, kind.size):
            self.write_cells(pointer, kind.size, {0: Cell(kind.size, self._as_declared(pointer, kind, item))})
        elif (step := self._step(pointer, kind.size, align)) < kind.size:
            for at in range(0, kind.size, step):
                part = self.item_in({0: Cell(kind.size, item)}, types.integer(step), at)
                self.store_to(pointer.moved(at), types.integer(step), part, step, **traits)
        elif (place := self.locate(pointer, _in_memory(kind), writes=True)) is not None:
            if origins_of(item) or (kind.size == POINTER.size and not isinstance(item, (Constant, Pointer))):
                self.note_stored(place.memory, origins_of(item) or frozenset({ANYWHERE}))
            value = self.as_dtype(item, place.memory.dtype, kind.size)
            self._note_alignment(place, kind, align)
            is_flag = self.flag_store and place.memory.is_watched
            self.builder.effect("store", place.offset, value, memory=place.memory, is_flag=is_flag, **traits)

    def _note_alignment(self, place: Place, kind: Type, align: int) -> None:
        """The first member of a short vector, or of any type that is aligned to more than the member's size."""
        if align > kind.size and place.memory.is_watched:
            self.builder.effect("aligned", place.offset, of=place.memory, alignment=align)

    def _as_declared(self, pointer: Pointer, kind: Type, item: Item) -> Item:
        """A variable's integer gets the sign that the source gives it."""
        base = pointer.base
        declared = base.declared.scalar_at(pointer.constant) if isinstance(base, Local) and base.declared else None
        if declared is None or declared.dtype is None or declared.size != kind.size or not isinstance(item, Value):
            return item
        if item.dtype.integer and (
            declared.dtype.integer or (declared.dtype is BOOL and known_integer(item) in (0, 1))
        ):
            return self.builder.convert(item, declared.dtype)
        return item

    def _step(self, pointer: Pointer, size: int, align: int) -> int:
        """Return the width of the pieces in which an access is made."""
        if not isinstance(pointer.base, Local):
            return min(size, align)
        spill = self._spill(pointer.base, pointer, size, min(size, align))
        return min(spill.memory.dtype.size, size) if spill else size

    def _builtin(self, base: Builtin, pointer: Pointer, kind: Type) -> Item:
        builder, size = self.builder, 4 if len(base.queries) > 1 else 8
        if pointer.terms or not 0 <= pointer.constant <= size * len(base.queries) - kind.size:
            raise Refusal(NotSupported, f"`{base.name}` can only be read member by member")
        cells = {}
        for place in range(pointer.constant // size, (pointer.constant + kind.size - 1) // size + 1):
            query = base.queries[place]
            if query.startswith("block_dim") and not builder.in_threads:
                raise outside_threads()
            is_own = query == "thread_idx"
            dtype = UINT32 if size == 4 else INT64
            value = builder.apply(query, dtype, axis=place) if is_own else builder.apply("geometry", dtype, name=query)
            cells[place * size] = Cell(size, value)
        return self.item_in(cells, kind, pointer.constant)

    def locate(self, pointer: Pointer, dtype: DType, writes: bool, exactly: bool = False) -> Place | None:
        """Check an access, and return None if it always faults. Unless `exactly`, any dtype of that size may serve."""
        found = self.elements(pointer, dtype, writes, exactly)
        if found is None:
            return None
        memory, index, count, first = found
        self.check_index(pointer, index, count, writes)
        return Place(memory, *(self.builder.binary("add", first, each) for each in (index, count)))

    def check_index(self, pointer: Pointer, index: Value, count: Value, writes: bool, subject: str = "") -> None:
        known = known_integer(index), known_integer(count)
        if known[0] is not None and known[1] is not None and 0 <= known[0] < known[1]:
            return
        where = f"`{literal(pointer.base.name)}`, which has {{1}}"
        if pointer.base is self.knowledge.heap.allocation:
            where = f"the allocation nearest to the pointer, which has {{1}}{' that can be written' * writes}"
        elif pointer.window is not None:
            where = "its buffer, which has {1}"
        problem = f"{subject} element {{0}}, outside {where}" if subject else f"element {{0}} is outside {where}"
        self.context.require_below(index, count, "out-of-bounds", problem, "" if subject else GUARD_ADVICE)

    def elements(
        self, pointer: Pointer, dtype: DType, writes: bool, exactly: bool
    ) -> tuple[Memory, Value, Value, Value] | None:
        """Return a memory, the pointer's index in its allocation, that allocation's length, and its first element."""
        base, builder, size, zero = pointer.base, self.builder, dtype.size, constant(0, INT64)
        if writes and not isinstance(base, Stored) and type(base) is not Allocation:
            self._writable(pointer)
        if isinstance(base, Stored):
            root = base.memory.root
            fits = root.dtype is dtype or (not exactly and root.dtype.size == size and root.dtype in SCALARS[1:])
            memory = self.context.alias(root, root.dtype if fits else dtype, base.name)
            with self.uncounted():
                if (window := pointer.window) is not None:
                    count = self._whole(window.room if writes else window.size, size)
                    first = self._index(Pointer(base, terms=((window.start, 1),)), size)
                elif root.dtype.size >= size:
                    count, first = builder.binary("multiply", base.length, root.dtype.size // size), zero
                else:
                    count, first = self._whole(base.length, size // root.dtype.size), zero
            return memory, self._index(pointer, size), count, first
        if isinstance(base, Local) and (spill := self._spill(base, pointer, size, size)) is not None:
            if exactly and spill.memory.dtype is not dtype:
                raise Refusal(NotSupported, f"`{base.name}` holds {spill.memory.dtype}, and is used here as {dtype}")
            index = self._index(pointer.moved(-spill.start), size)
            return spill.memory, index, constant(spill.memory.count, INT64), zero
        if isinstance(base, Table) and pointer.terms and base.type.size >= size:
            memory = self._table(base, dtype)
            return memory, self._index(pointer, size), constant(memory.count, INT64), zero
        if base is NULL:
            self.fail("out-of-bounds", "this pointer is null, or was made from a plain number", "pass an array for it")
        elif type(base) is Allocation:
            advice = "allocate it with `aclrtMalloc`, and free it only after the launch"
            self.fail("out-of-bounds", f"`{base.name}` does not point into device memory", advice)
        else:
            self.fail("out-of-bounds", f"byte {pointer.constant} is outside `{base.name}`, which has {size_of(base)}")
        return None

    def _whole(self, count: Value, size: int) -> Value:
        return self.builder.binary("shift_right", count, size.bit_length() - 1)

    def _index(self, pointer: Pointer, size: int) -> Value:
        """Only the terms that may not be whole elements are checked for alignment, and divided."""
        builder = self.builder
        terms = [(value, scale // size) for value, scale in pointer.terms if not scale % size]
        odd, (whole, rest) = [each for each in pointer.terms if each[1] % size], divmod(pointer.constant, size)
        if odd or rest:
            with self.uncounted():
                excess = self.scaled_sum(odd, rest)
                is_aligned = builder.compare("eq", builder.binary("and", excess, size - 1), 0)
                problem = (
                    f"this pointer into `{literal(pointer.base.name)}` is not aligned for an access of {size} bytes"
                )
                self.require(is_aligned, "misaligned-access", problem, "advance it by whole elements")
                terms.insert(0, (self._whole(excess, size), 1))
        return self.scaled_sum(terms, whole)

    def _table(self, base: Table, dtype: DType) -> Memory:
        def create() -> Memory:
            items = [
                self.read(base.cells, at, dtype.size) for at in range(0, base.type.size - dtype.size + 1, dtype.size)
            ]
            numbers = [self.as_dtype(each or Constant(dtype, 0), dtype, dtype.size) for each in items]
            contents = tuple(each.bits for each in numbers if isinstance(each, Constant))
            memory = Memory(base.name, Space.TABLE, dtype, len(contents), contents)
            self.note_stored(memory, frozenset().union(*(origins_of(each) for each in items if each is not None)))
            return memory

        return self.context.memory((base, dtype), create)

    def _spill(self, local: Local, pointer: Pointer, size: int, align: int) -> Spill | None:
        """Return the memory that an access reaches, after widening it or narrowing its elements as that needs."""
        start, length = (pointer.array or (0, local.type.size)) if pointer.terms else (pointer.constant, size)
        if start < 0 or start + length > local.type.size or not length:
            if not pointer.terms or not local.type.size:
                return None
            start, length = 0, local.type.size
        touched = local.spills_in(start, length)
        first = min([start, *(each.start for each in touched)])
        end = max([start + length, *(each.start + each.size for each in touched)])
        leaves = {leaf for _, leaf in local.type.leaves(first, end)} if not touched else set()
        steps = [align, end - first, pointer.constant - first, *(each.size for each in leaves)]
        steps += (number for each in touched for number in (each.memory.dtype.size, each.start - first))
        unit = min(each & -each for each in steps if each)
        if len(touched) == 1 and touched[0][:2] == (first, end - first) and touched[0].memory.dtype.size == unit:
            return touched[0]
        if end - first > MAX_LOCAL_BYTES:
            problem = f"`{local.name}` needs {end - first} bytes, and a local array can have {MAX_LOCAL_BYTES}"
            raise Refusal(OutOfRange, problem, "keep it in `__ubuf__` or global memory")
        leaf = leaves.pop() if len(leaves) == 1 else None
        dtype = _in_memory(leaf) if leaf and leaf.size == unit else UNSIGNED[8 * unit]
        declared = local.declared.scalar_at(first) if local.declared else None
        if dtype.integer and declared and declared.dtype and declared.dtype.integer and declared.size == unit:
            dtype = declared.dtype
        space = Space.LOCAL if local.is_per_thread else Space.SHARED
        memory = Memory(local.name, space, dtype, (end - first) // unit, is_hidden=not local.is_per_thread)
        local.spills = [*(each for each in local.spills if each not in touched), Spill(first, end - first, memory)]
        self.is_stale = True
        return local.spills[-1]


def _is_stored(address: Address) -> bool:
    return any(isinstance(each.base, Stored) for each in options_of(address))


def _in_memory(kind: Type) -> DType:
    return kind.dtype if kind.dtype is not BOOL and kind.dtype.size == kind.size else UNSIGNED[8 * kind.size]
