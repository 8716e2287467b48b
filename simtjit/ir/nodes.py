"""The nodes of the IR.

A region is a list of statements and one ending. A value is visible in the rest of the region that defines it,
nested regions included; it gets out only as an operand of a `Jump`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from simtjit.dtypes import DType, to_bits
from simtjit.errors import Position
from simtjit.ir.ranges import Range

_serials = itertools.count()


class Value:
    """One value per lane. `serial` grows in order of creation."""

    __slots__ = ("dtype", "name", "serial")

    def __init__(self, dtype: DType, name: str = "") -> None:
        self.dtype, self.name, self.serial = dtype, name, next(_serials)


class Constant(Value):
    """A value known at compile time. Constants are equal when their dtypes and bits are."""

    __slots__ = ("bits",)

    def __init__(self, dtype: DType, bits: int) -> None:
        super().__init__(dtype)
        self.bits = bits

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and (self.dtype, self.bits) == (other.dtype, other.bits)

    def __hash__(self) -> int:
        return hash((self.dtype, self.bits))


def constant(number: Any, dtype: DType) -> Constant:
    return Constant(dtype, to_bits(number, dtype))


def known_integer(value: Value) -> int | None:
    """Return the number in an integer or BOOL constant, and None for any other value."""
    if isinstance(value, Constant) and value.dtype.kind in ("bool", "signed", "unsigned"):
        return value.dtype.wrap(value.bits)
    return None


class Space(Enum):
    GLOBAL = "global"  # an argument
    SHARED = "shared"  # one per block
    LOCAL = "local"  # one per thread
    GRID = "grid"  # one zeroed word for each launch
    TABLE = "table"  # read-only, part of the program


@dataclass(eq=False)
class Memory:
    """An allocation. An argument has a `rank`; any other has a `count` of elements."""

    name: str
    space: Space
    dtype: DType
    count: int = 0
    contents: tuple[int, ...] = ()  # the bits of a table's elements
    rank: int = 0
    is_flat: bool = False  # an argument whose length counts, and not its shape or strides
    is_dense: bool = False  # an argument whose offsets are all below its length
    shape: tuple[int, ...] = ()  # of a declared array
    tiles: tuple[tuple[int, int], ...] = ()  # in the Unified Buffer, each Tile's first byte and length
    is_hidden: bool = False  # simtjit's own state, which the chip would keep in registers
    parent: Memory | None = None  # the allocation whose bytes these are, if they are another's

    @property
    def root(self) -> Memory:
        return self.parent or self


@dataclass(eq=False)
class Apply:
    """Run the registry's operation `op` on the active lanes."""

    op: str
    operands: tuple[Value, ...]
    result: Value | None
    attrs: Mapping[str, Any]
    position: Position

    @property
    def dtype(self) -> DType:
        assert self.result is not None
        return self.result.dtype


@dataclass(eq=False)
class Region:
    statements: list[Statement] = field(default_factory=list)
    end: Ending | None = None  # None only while the region is being built


@dataclass(eq=False)
class Block:
    """A labelled block. Lanes leave it by a `Jump`; those that jump to it rejoin after it with `values` set."""

    body: Region = field(default_factory=Region)
    values: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Loop:
    """Run `body` with `values` set to `initial`, then again for the lanes that jump to it, until none does."""

    position: Position
    body: Region = field(default_factory=Region)
    values: list[Value] = field(default_factory=list)
    initial: list[Value] = field(default_factory=list)
    counted: bool = False  # it is a `for` over a range, whose counter is the first value
    max_trips: int | None = None


@dataclass(eq=False)
class Threads:
    """Run `body` once for each thread of the block. A jump to it ends the thread.

    `shape` is the block's shape; None takes it from the launch.
    """

    position: Position
    shape: tuple[int, int, int] | None
    max_threads: int
    body: Region = field(default_factory=Region)
    values: list[Value] = field(default_factory=list)  # always empty
    has_whole_warps: bool = False  # the x size and the launch's threads are multiples of the warp size
    pipe: str = "V"  # of an outer kernel
    is_library: bool = False  # simtjit's own code for a Tile operation


@dataclass(eq=False)
class Jump:
    target: Target
    operands: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class If:
    """Send each lane into one of two regions, `then` first."""

    condition: Value
    position: Position
    then: Region = field(default_factory=Region)
    otherwise: Region = field(default_factory=Region)
    is_written: bool = False  # the test of an `if` statement or a loop, as the front end gives it


Statement = Apply | Block | Threads
Ending = Jump | If | Loop
Target = Block | Loop | Threads
Node = Statement | Ending


@dataclass(eq=False)
class Program:
    """What one block of the grid runs: scalar code, in which each `Threads` statement starts SIMT code.

    The launch supplies one word for each of `parameters`. A memory's address is followed by its length in elements,
    its shape, and its strides in elements.
    """

    name: str
    position: Position
    parameters: list[Memory | Value]
    root: Block
    max_blocks: int
    known: Mapping[Value, Range]  # of parameters
    small: frozenset[Memory] = frozenset()  # the arguments whose offsets all fit INT32


def regions_of(node: Node) -> tuple[Region, ...]:
    if isinstance(node, (Apply, Jump)):
        return ()
    return (node.then, node.otherwise) if isinstance(node, If) else (node.body,)


def nodes_of(region: Region) -> list[Node]:
    assert region.end is not None
    return [*region.statements, region.end]


def walk(root: Node) -> Iterator[Node]:
    """Yield `root` and every node inside it, in source order."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        for region in reversed(regions_of(node)):
            pending += reversed(nodes_of(region))


def applies(root: Node) -> Iterator[Apply]:
    return (node for node in walk(root) if isinstance(node, Apply))


def inputs_of(node: Node) -> tuple[Value, ...]:
    if isinstance(node, (Apply, Jump)):
        return tuple(node.operands)
    if isinstance(node, If):
        return (node.condition,)
    return tuple(node.initial) if isinstance(node, Loop) else ()


def outputs_of(node: Node) -> tuple[Value, ...]:
    if isinstance(node, Apply):
        return () if node.result is None else (node.result,)
    return tuple(node.values) if isinstance(node, (Block, Loop)) else ()


def jumps_by_target(root: Node) -> dict[Target, list[Jump]]:
    jumps: dict[Target, list[Jump]] = {}
    for node in walk(root):
        if isinstance(node, Target):
            jumps[node] = []
        elif isinstance(node, Jump) and node.target in jumps:
            jumps[node.target].append(node)
    return jumps


def memories_of(root: Node) -> list[Memory]:
    """Return the allocations that are used under `root`."""
    used = (each.root for node in applies(root) for each in node.attrs.values() if isinstance(each, Memory))
    return list(dict.fromkeys(used))
