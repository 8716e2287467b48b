"""Pointers as integers, and back: an integer leads to the allocation that it came from, or to the one that holds it."""

from __future__ import annotations

import functools

from simtjit.cpp.translation.items import (
    ANYWHERE,
    NULL,
    Address,
    Allocation,
    Choice,
    Held,
    Item,
    Local,
    Origins,
    Pointer,
    Stored,
    Table,
    Traced,
    Window,
    options_of,
    origins_of,
)
from simtjit.cpp.translation.state import State
from simtjit.ir.nodes import Block, Jump, Loop, Memory, Space, Value, constant, known_integer
from simtjit.support.dtypes import INT32, INT64, UINT64

ROW = 3  # words for each allocation in the heap's table
# Addresses in the Unified Buffer fit 32 bits, as on the chip. Neither range can be a real address.
_FIRST_SHARED, _FIRST_PRIVATE, _GAP = 1 << 12, 1 << 60, 1 << 10


def is_global(base: Allocation) -> bool:
    return isinstance(base, Stored) and base.memory.space is Space.GLOBAL


def size_of(base: Allocation) -> int:
    """For an allocation that is not in global memory."""
    if isinstance(base, Stored):
        return base.memory.root.count * base.memory.root.dtype.size
    return base.type.size if isinstance(base, (Local, Table)) else 0


class Addresses(State):
    def scaled_sum(self, terms: list[tuple[Value, int]], number: int) -> Value:
        builder = self.builder
        products = [builder.binary("multiply", value, scale) for value, scale in terms]
        return functools.reduce(functools.partial(builder.binary, "add"), [*products, constant(number, INT64)])

    def offset_of(self, pointer: Pointer) -> Value:
        return self.scaled_sum(list(pointer.terms), pointer.constant)

    def advanced(self, address: Address, index: Value, scale: int) -> Address:
        """`index` is an INT64. A product keeps its factor, so that bytes that count whole elements need no division."""
        while (made := self.builder.definitions.get(index)) and all(each.dtype.bits == 64 for each in made.operands):
            factor = known_integer(made.operands[-1]) if made.operands else None
            if made.op.name == "multiply" and factor is not None:
                scale *= INT64.wrap(factor)
            elif made.op.name == "shift_left" and factor is not None and 0 <= factor < 32:
                scale <<= factor
            elif made.op.name != "convert" or not made.operands[0].dtype.integer:
                break
            index = made.operands[0]
        number, index = known_integer(index), self.builder.convert(index, INT64)
        step = (0, ((index, scale),) * bool(scale)) if number is None else (number * scale, ())
        return rebuilt(address, [each.moved(*step) for each in options_of(address)])

    def start_of(self, base: Allocation) -> Value:
        if isinstance(base, Stored) and is_global(base):
            with self.uncounted():
                return self.builder.apply("address", INT64, of=base.memory)
        invented = self.knowledge.addresses
        if base is not NULL and base not in invented:
            is_shared = isinstance(base, Stored)
            peers = {each: at for each, at in invented.items() if isinstance(each, Stored) == is_shared}
            twins = [at for each, at in peers.items() if _memory_of(each) is _memory_of(base) is not None]
            end = max((at + size_of(each) for each, at in peers.items()), default=0)
            invented[base] = (
                twins[0] if twins else max(end + -end % _GAP + _GAP, _FIRST_SHARED if is_shared else _FIRST_PRIVATE)
            )
        return constant(invented.get(base, 0), INT64)

    def address_of(self, address: Address) -> Value:
        builder, numbers = self.builder, list[Value]()
        for pointer in options_of(address):
            start = builder.binary("add", self.start_of(pointer.base), pointer.window.start if pointer.window else 0)
            numbers.append(builder.binary("add", start, self.offset_of(pointer)))
        return builder.convert(self.chosen(address, numbers), UINT64)

    def chosen(self, address: Address, values: list[Value]) -> Value:
        """Return the value that goes with the option that a pointer has taken."""
        result = values[-1]
        for number, value in enumerate(values[:-1]) if isinstance(address, Choice) else ():
            result = self.builder.select(self.builder.compare("eq", address[0], number), value, result)  # type: ignore[arg-type]
        return result

    def note_stored(self, memory: Memory, origins: Origins) -> None:
        held = self.knowledge.held
        held[memory.root] = held.get(memory.root, frozenset()) | origins

    def _candidates(self, origins: Origins) -> list[Allocation]:
        """At most one is in global memory, since arguments may overlap. It comes last."""
        found, pending = set[Allocation | Held](), list(origins or [ANYWHERE])
        while pending:
            origin = pending.pop()
            if origin not in found and isinstance(origin, Held):
                held = self.consulted.setdefault(origin.memory, self.knowledge.held.get(origin.memory, frozenset()))
                pending += [*held, *[ANYWHERE] * (origin.memory.space is Space.GLOBAL)]
            found.add(origin)
        bases = sorted((each for each in found if isinstance(each, Allocation)), key=lambda each: each.serial)
        real = [each for each in bases if each is ANYWHERE or is_global(each)]
        if len(real) > 1 or ANYWHERE in real or not bases:
            real = [self.knowledge.heap.allocation]
        return [*(each for each in bases if each is not ANYWHERE and not is_global(each)), *real]

    def pointer(self, item: Item) -> Address:
        if isinstance(item, (Pointer, Choice)):
            return item
        builder = self.builder
        number = builder.convert(item.value if isinstance(item, Traced) else item, INT64)
        if (known := known_integer(number)) is not None and not origins_of(item):
            return Pointer(NULL, known)
        bases, options = self._candidates(origins_of(item)), list[Pointer]()
        which: Value = constant(len(bases) - 1, INT32)
        with self.uncounted():
            for place, base in enumerate(bases):
                if base is self.knowledge.heap.allocation:
                    options.append(self._looked_up(number))
                    continue
                offset = builder.binary("subtract", number, self.start_of(base))
                options.append(options_of(self.advanced(Pointer(base), offset, 1))[0])
                if base is not bases[-1]:
                    is_inside = builder.compare("le", builder.convert(offset, UINT64), size_of(base))
                    which = builder.select(is_inside, constant(place, INT32), which)
        return choice(which, options)

    def _looked_up(self, address: Value) -> Pointer:
        """Search for the last allocation that does not start above the address."""
        builder, heap = self.builder, self.knowledge.heap

        def word(row: Value, place: int) -> Value:
            offset = builder.binary("add", builder.binary("multiply", row, ROW), place)
            return builder.apply("load", INT64, offset, memory=heap.table.memory)

        count, first, done = Value(INT64), Value(INT64), Block(values=[Value(INT64)])
        rows = builder.binary("floor_divide", heap.table.length, ROW)
        done.body.end = loop = Loop(builder.position, values=[count, first], initial=[rows, constant(0, INT64)])
        with builder.inside(loop.body):
            branch = builder.branch(builder.compare("lt", constant(1, INT64), count))
        branch.otherwise.end = Jump(done, [first])
        with builder.inside(branch.then):
            half = builder.binary("shift_right", count, 1)
            middle = builder.binary("add", first, half)
            following = builder.select(builder.compare("le", word(middle, 0), address), middle, first)
            builder.jump(loop, [builder.binary("subtract", count, half), following])
        builder.region.statements.append(done)
        start, size, room = (word(done.values[0], place) for place in range(ROW))
        offset = builder.binary("subtract", address, start)
        window = Window(builder.binary("subtract", start, self.start_of(heap.allocation)), size, room)
        return Pointer(heap.allocation, terms=((offset, 1),), window=window)


def _memory_of(base: Allocation) -> Memory | None:
    return base.memory.root if isinstance(base, Stored) else None


def choice(which: Value, options: list[Pointer]) -> Address:
    number = known_integer(which)
    return Choice(which, tuple(options)) if number is None and len(options) > 1 else options[number or 0]


def rebuilt(address: Address, options: list[Pointer]) -> Address:
    return Choice(address.which, tuple(options)) if isinstance(address, Choice) else options[0]
