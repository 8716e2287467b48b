"""What an operation is. Its doc, signature, type rule, lowering and reference semantics sit in one class."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from simtjit.dtypes import DType
from simtjit.errors import Error, Position
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Memory, Program, Space, Threads, Value, applies
from simtjit.ir.ranges import Range
from simtjit.public_names import Public

Lanes = NDArray[Any]  # 32 values; those of inactive lanes mean nothing


class Effect(enum.Enum):
    PURE = enum.auto()  # depends only on its operands and the thread; safe in inactive lanes
    OBSERVES = enum.auto()  # depends on memory or on which lanes are active, and changes nothing
    ACTS = enum.auto()


class Visibility(enum.Enum):
    INTERNAL = enum.auto()  # reached through syntax, or made by a pass
    VENDOR = enum.auto()  # in `pl.simt` and `simtjit.simt`
    RELAXED = enum.auto()  # in `simtjit.simt` only


class Warp(Protocol):
    """What the reference interpreter offers to an operation."""

    active: NDArray[np.bool_]

    def geometry(self, name: str) -> int: ...

    def locate(self, memory: Memory, offsets: Lanes) -> tuple[NDArray[Any], Lanes]:
        """Return a flat array, and the place in it of each lane's element."""

    def fault(self, node: Apply, lanes: NDArray[np.bool_], *details: Lanes) -> None:
        """End the block if any of `lanes` is active."""

    def record(self, node: Apply, *values: Lanes) -> None:
        """Keep each active lane's values, to be printed."""


class Op:
    """An operation. The class's docstring is the user's documentation.

    A subclass defines, with the operands spelled out as parameters:

    - `call(site, ...)`: the signature and the type rule of a named operation. It appends IR and returns the result.
    - `lower(emit, node, ...)`: the vector code, from registers that may each be scalar or vector.
    - `reference(warp, node, ...)`: the meaning, on NumPy lanes. It shares no arithmetic with `lower`.
    """

    name: ClassVar[str]
    visibility: ClassVar[Visibility] = Visibility.VENDOR
    effect: ClassVar[Effect] = Effect.PURE
    dtypes: ClassVar[tuple[DType, ...]] = ()  # what strict code may pass
    cost: ClassVar[int] = 1  # roughly, in vector additions
    takes_element: ClassVar[bool] = False  # `a[i]` as first argument names the element and does not load it
    suspends: ClassVar[bool] = False

    call: Callable[..., Any]
    lower: Callable[..., Any]
    reference: Callable[..., Any]

    def signature(self) -> inspect.Signature:
        parameters = list(inspect.signature(self.call).parameters.values())[1:]
        return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        """Say whether all active lanes get one result, given the same about each operand."""
        return all(uniform)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        """Return the range of an integer result, before wrapping, when every operand is an integer."""
        return None

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value | None:
        """Build the result from simpler operations that the optimiser understands, in place of a `lower`."""
        return None


class Scope(Protocol):
    """Where an operation is being expanded."""

    max_blocks: int
    team: Threads | None


OPS: dict[str, Op] = {}
OpClass = TypeVar("OpClass", bound=type[Op])


def register(name: str) -> Callable[[OpClass], OpClass]:
    def add(op: OpClass) -> OpClass:
        assert name not in OPS
        op.name = name
        OPS[name] = op()
        return op

    return add


def acts(node: Apply) -> bool:
    return OPS[node.op].effect is Effect.ACTS


def written_memories(program: Program) -> dict[Memory, Position]:
    """Return the arguments that the program may write to, each with the first place that does."""
    written: dict[Memory, Position] = {}
    for node in applies(program.root):
        if acts(node) and "memory" in node.attrs and node.attrs["memory"].space is Space.GLOBAL:
            written.setdefault(node.attrs["memory"].root, node.position)
    return written


class Intrinsic(Public):
    """A name that kernels can call. The arguments of `pointers` arrive as `Element`s."""

    def __init__(
        self,
        name: str,
        call: Callable[..., Any],
        signature: inspect.Signature,
        doc: str,
        visibility: Visibility,
        pointers: frozenset[str] = frozenset(),
        takes_element: bool = False,
    ) -> None:
        self.__name__, self.__signature__, self.__doc__ = name, signature, doc
        self.call, self.visibility, self.pointers, self.takes_element = call, visibility, pointers, takes_element

    @staticmethod
    def of(op: Op) -> Intrinsic:
        doc = inspect.getdoc(op) or ""
        return Intrinsic(op.name, op.call, op.signature(), doc, op.visibility, takes_element=op.takes_element)

    def __repr__(self) -> str:
        return f"<simtjit operation {self.__name__}{self.__signature__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Error(f"`{self.__name__}` runs only inside a kernel; decorate the function with `@simtjit.kernel`")


def intrinsics(*visibilities: Visibility) -> dict[str, Intrinsic]:
    return {name: Intrinsic.of(op) for name, op in OPS.items() if op.visibility in visibilities}
