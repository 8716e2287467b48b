"""The nodes of the IR.

A region is a list of statements and one ending. A value is visible in the rest of the region that defines it,
nested regions included; it gets out only as an operand of a `Jump`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any

from simtjit.ir.operation import Access, Effect, Operation
from simtjit.ir.ranges import Range
from simtjit.support.dtypes import DType, to_bits
from simtjit.support.errors import Position

if TYPE_CHECKING:
    from simtjit.ir.parameters import Parameters

_serials = itertools.count()

ONLY_CORE, CUBE, VECTORS = "", "Cube core", ("vector core 0", "vector core 1")  # as reports name a block's cores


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
    """An allocation. All but an argument have a `count` of elements."""

    name: str
    space: Space
    dtype: DType
    count: int = 0
    contents: tuple[int, ...] = ()  # the bits of a table's elements
    is_dense: bool = False  # an argument whose offsets are all below its length
    shape: tuple[int, ...] = ()  # of a declared array
    tiles: tuple[tuple[int, int], ...] = ()  # in the Unified Buffer, each Tile's first byte and length
    is_hidden: bool = False  # simtjit's own state, which the chip would keep in registers
    is_steady: bool = False  # the language says that nothing changes it during the launch, so no loop waits for that
    is_scattered: bool = False  # an argument of which only the launch's `pieces` exist
    parent: Memory | None = None  # the allocation whose bytes these are, if they are another's

    @property
    def root(self) -> Memory:
        return self.parent or self

    @property
    def is_watched(self) -> bool:
        """Whether the chip would have it in global or shared memory, which is what the tools watch."""
        return self.space in (Space.GLOBAL, Space.SHARED) and not self.root.is_hidden


@dataclass(eq=False)
class Apply:
    """Run an operation on the active lanes. `attrs` is an instance of its `Attrs`."""

    op: Operation
    operands: tuple[Value, ...]
    result: Value | None
    attrs: Any
    position: Position
    span: Range | None = None  # of its result, in the lanes that use it: a fact that its operands may not show

    @property
    def dtype(self) -> DType:
        assert self.result is not None
        return self.result.dtype

    @property
    def accesses(self) -> Sequence[Access]:
        return self.op.accesses(self)

    @property
    def element(self) -> Access | None:
        """The access of a load, a store or an atomic."""
        accesses = self.op.accesses(self)
        return accesses[0] if accesses and accesses[0].offset is not None else None

    @property
    def is_pure(self) -> bool:
        return self.op.effect is Effect.PURE

    @property
    def is_lanewise(self) -> bool:
        """Whether it is pure, and a lane's result depends on that lane's operands alone."""
        return self.is_pure and self.op.is_uniform(self, [True] * len(self.operands))

    def is_a(self, *kinds: type[Operation]) -> bool:
        """For a rule that holds of these operations in particular."""
        return isinstance(self.op, kinds)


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
    takes_turns: bool = False  # after each trip the warp lets the block's other warps run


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
    has_whole_rows: bool = False  # the x size is a multiple of the warp size
    is_ragged: bool | None = None  # if known: whether a block may end inside a warp or, given a `shape`, short of it
    pitch: int = 0  # if not 0, idle lanes pad each row of the `shape` to this length
    is_flat: bool = False  # the block is one row
    pipe: str = "V"  # of an outer kernel
    is_library: bool = False  # simtjit's own code for a Tile operation
    is_counted: bool = False  # of the one ragged row in `shape`, as many threads run as the last `thread_count` said

    @property
    def lanes(self) -> int:
        """The most lanes that a block takes up."""
        return (self.pitch or self.shape[0]) * self.shape[1] * self.shape[2] if self.shape else self.max_threads


@dataclass(eq=False)
class Jump:
    target: Target
    operands: list[Value] = field(default_factory=list)
    is_return: bool = False  # a `return` that ends threads ahead of a barrier. A pass may lose this, but not invent it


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

    Each of the `cores` runs it, and they take turns where one yields. If there are several, it is one branch on the
    fact "core", so that no two run the same code.
    """

    name: str
    position: Position
    parameters: Parameters
    root: Block
    max_blocks: int
    known: Mapping[Value, Range]  # of parameters
    small: frozenset[Memory] = frozenset()  # the arguments whose offsets all fit INT32
    cores: tuple[str, ...] = (ONLY_CORE,)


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
    used = (each.memory.root for node in applies(root) for each in node.accesses)
    return list(dict.fromkeys(used))
