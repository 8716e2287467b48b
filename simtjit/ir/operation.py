"""What an operation is. Passes and tools ask it, so that a new one is never missed. `simtjit.ops` defines them all."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from simtjit.ir.builder import Builder
    from simtjit.ir.nodes import Apply, Memory, Threads, Value
    from simtjit.ir.ranges import Range
    from simtjit.ir.signatures import Signature


class TileName(NamedTuple):
    """What reports need to know of a Tile."""

    name: str
    shape: tuple[int, ...]
    is_column_major: bool = False


class MalformedProgram(AssertionError):
    """A bug in simtjit, not in the kernel."""


class Effect(enum.Enum):
    PURE = enum.auto()  # depends only on its operands and the thread; safe in inactive lanes
    OBSERVES = enum.auto()  # depends on memory or on which lanes are active, and changes nothing
    ACTS = enum.auto()


class Access(NamedTuple):
    """One use of a memory. With an `offset`, which is then the first operand, each lane touches that one element."""

    memory: Memory
    offset: Value | None
    reads: bool
    writes: bool
    tile: TileName | None = None

    @property
    def is_atomic(self) -> bool:
        return self.reads and self.writes


class Scope(NamedTuple):
    """Where an operation is being expanded."""

    max_blocks: int
    known: Mapping[str, Range]  # of the facts about the grid, where more is known than that
    threads: Threads | None = None


class NoAttrs(NamedTuple):
    pass


class Operation:
    """A subclass defines these, with the operands spelled out as parameters:

    - `lower(emit, node, ...)`: the vector code, from registers that may each be scalar or vector.
    - `reference(warp, node, ...)`: the meaning, on NumPy lanes. It shares no arithmetic with `lower`.
    """

    name: ClassVar[str]
    signature: Signature | None = None  # None if its `call` builds it from others, so that it is never in the IR
    Attrs: ClassVar[Callable[..., Any]] = NoAttrs  # a named tuple of what is known at compile time
    effect: ClassVar[Effect] = Effect.PURE
    cost: ClassVar[int] = 1  # on the host: roughly, in vector additions
    chip_cycles: ClassVar[int] = 1  # to issue it on the chip; 0 if it is no instruction there

    suspends: ClassVar[bool] = False  # the warp's turn ends here: at a barrier, or where it `yields`
    is_barrier: ClassVar[bool] = False
    yields: ClassVar[bool] = False
    is_check: ClassVar[bool] = False  # it faults or does nothing, and its attributes are a `Problem`
    is_guard: ClassVar[bool] = False  # a check, or another test that only simtjit makes
    is_shuffle: ClassVar[bool] = False  # of its first operand, as the others steer
    prints: ClassVar[bool] = False
    is_lazy: ClassVar[bool] = False  # a vector made of scalars, which is built only where one is needed

    commutes: ClassVar[bool] = False
    right_identity: ClassVar[int | None] = None  # among integers
    keeps_low_bits: ClassVar[bool] = False  # the low bits of an integer result need only its operands' low bits
    ignores_width: ClassVar[bool] = False  # any integer dtype that holds its operands and result gives the same

    lower: Callable[..., Any]
    reference: Callable[..., Any]

    def __repr__(self) -> str:
        return self.name

    def admits(self, attrs: Any) -> bool:
        return type(attrs) is self.Attrs

    def accesses(self, node: Apply) -> Sequence[Access]:
        return ()

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        """Say whether all active lanes get one result, given the same about each operand."""
        return all(uniform)

    def needs_threads(self, node: Apply) -> bool:
        """Say whether it has no meaning in scalar code, where there is no warp and no lane."""
        return False

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        """Return the range of an integer result, before wrapping, when every operand is an integer."""
        return None

    def multiple(self, node: Apply) -> int:
        """Return a number that divides the result."""
        return 1

    def cycles_on_chip(self, node: Apply) -> int:
        return self.chip_cycles

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value | None:
        """Build the result from simpler operations that the optimiser understands, in place of a `lower`."""
        return None


OPERATIONS: dict[str, Operation] = {}


def operation(name: str | Operation) -> Operation:
    found = name if isinstance(name, Operation) else OPERATIONS.get(name)
    if found is None:
        raise MalformedProgram(f"there is no operation `{name}`")
    return found
