"""What a register or a variable holds while it is translated: a number, or a pointer that knows its allocation."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from simtjit.cpp.llvm.debug import CType
from simtjit.cpp.llvm.module import Function
from simtjit.cpp.llvm.types import Type
from simtjit.ir.nodes import Memory, Value

_serials = itertools.count()


@dataclass(eq=False)
class Allocation:
    """Only global memory has real addresses. Any other allocation gets an invented one when that is asked for."""

    name: str
    serial: int = field(default_factory=_serials.__next__, init=False)  # orders sets of them alike in every run


@dataclass(eq=False)
class Stored(Allocation):
    """An argument, or an array in the Unified Buffer."""

    memory: Memory
    length: Value  # in elements of `memory`
    layout: Type | None = None  # of its elements, if it was declared with one


class Spill(NamedTuple):
    """The bytes of a local that a run-time index reaches, and that therefore live in memory."""

    start: int
    size: int
    memory: Memory


@dataclass(eq=False)
class Local(Allocation):
    """A variable or a temporary of one inlined call. Its bytes are cells, apart from its `spills`."""

    type: Type
    is_per_thread: bool
    declared: CType | None = None
    spills: list[Spill] = field(default_factory=list)

    def spills_in(self, start: int, size: int) -> list[Spill]:
        return [each for each in self.spills if each.start < start + size and start < each.start + each.size]


@dataclass(eq=False)
class Table(Allocation):
    """A global with an initial value, which kernels only read."""

    type: Type
    cells: Cells = field(default_factory=dict)


@dataclass(eq=False)
class Builtin(Allocation):
    """`threadIdx` or one of its kin."""

    queries: tuple[str, ...]  # one for each member


@dataclass(eq=False)
class Code(Allocation):
    function: Function


NULL = Allocation("nullptr")
ANYWHERE = Allocation("any allocation of the launch")  # as an origin


class Held(NamedTuple):
    """As an origin: whatever the program stores addresses of in this memory."""

    memory: Memory


Origins = frozenset[Allocation | Held]


class Traced(NamedTuple):
    """An integer that may be an address in one of its `origins`."""

    value: Value
    origins: Origins


class Window(NamedTuple):
    """The part of a memory that is a pointer's allocation, in bytes. `room` is 0 if it cannot be written."""

    start: Value
    size: Value
    room: Value


class Pointer(NamedTuple):
    """The offset in bytes is `constant` plus each INT64 of `terms` times its scale. It counts from any `window`."""

    base: Allocation
    constant: int = 0
    terms: tuple[tuple[Value, int], ...] = ()
    array: tuple[int, int] | None = None  # in a local, the start and size of the array that it points into
    window: Window | None = None

    def moved(self, constant: int, terms: tuple[tuple[Value, int], ...] = ()) -> Pointer:
        total = (self.constant + constant + (1 << 63)) % (1 << 64) - (1 << 63)
        return self._replace(constant=total, terms=self.terms + terms)


class Choice(NamedTuple):
    """One of several pointers, as the INT32 `which` says."""

    which: Value
    options: tuple[Pointer, ...]


Address = Pointer | Choice
Item = Value | Traced | Pointer | Choice  # an integer made from a pointer stays one for as long as it can


class Cell(NamedTuple):
    """A BOOL may stand for a byte, and an FP32 in eight bytes is a `double`."""

    size: int
    item: Item


Cells = dict[int, Cell]  # by offset. They do not overlap, and a dict is never changed once it is in a state


def options_of(address: Address) -> tuple[Pointer, ...]:
    return address.options if isinstance(address, Choice) else (address,)


def origins_of(item: Item) -> Origins:
    if isinstance(item, Value):
        return frozenset()
    return item.origins if isinstance(item, Traced) else frozenset(each.base for each in options_of(item)) - {NULL}


def traced(value: Value, origins: Origins) -> Item:
    return Traced(value, origins) if origins else value


def values_in(item: Item) -> Iterator[Value]:
    if isinstance(item, (Value, Traced)):
        yield item if isinstance(item, Value) else item.value
        return
    if isinstance(item, Choice):
        yield item.which
    for pointer in options_of(item):
        yield from (value for value, _ in pointer.terms)
        yield from pointer.window or ()
