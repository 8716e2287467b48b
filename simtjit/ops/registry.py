"""What an operation is. Its doc, signature, type rule, lowering and reference semantics sit in one class."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from simtjit.errors import Error
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Memory, Threads, Value
from simtjit.ir.ranges import Range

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
    cost: ClassVar[int] = 1  # roughly, in vector additions
    takes_element: ClassVar[bool] = False  # `a[i]` as first argument names the element and does not load it
    suspends: ClassVar[bool] = False

    call: Callable[..., Any]
    lower: Callable[..., Any]
    reference: Callable[..., Any]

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
    whole_rows: bool  # the block's x size is a multiple of the warp size


OPS: dict[str, Op] = {}
OpClass = TypeVar("OpClass", bound=type[Op])


def register(name: str) -> Callable[[OpClass], OpClass]:
    def add(op: OpClass) -> OpClass:
        assert name not in OPS
        op.name = name
        OPS[name] = op()
        return op

    return add


class Intrinsic:
    """A name for an operation in one of the vocabularies. `parameters` renames its parameters, in order."""

    def __init__(self, op: str, name: str = "", parameters: Sequence[str] = ()) -> None:
        self.op = OPS[op]
        self.__name__, self.__doc__ = name or op, inspect.getdoc(self.op)
        own = list(inspect.signature(self.op.call).parameters.values())[1:]
        names = [*parameters, *(each.name for each in own[len(parameters) :])]
        self.__signature__ = inspect.Signature(
            [each.replace(name=new, annotation=each.empty) for each, new in zip(own, names, strict=True)]
        )

    def __repr__(self) -> str:
        return f"<simtjit operation {self.__name__}{self.__signature__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Error(f"`{self.__name__}` runs only inside a kernel; decorate the function with `@simtjit.kernel`")


def intrinsics(*visibilities: Visibility) -> dict[str, Intrinsic]:
    return {name: Intrinsic(name) for name, op in OPS.items() if op.visibility in visibilities}
