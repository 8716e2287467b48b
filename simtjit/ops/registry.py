"""How an operation is declared. Its doc, type rule, signature, lowering and reference semantics sit in one class."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from simtjit.ir.nodes import Apply, Memory
from simtjit.ir.operation import OPERATIONS, Operation
from simtjit.support.dtypes import DType
from simtjit.support.errors import Error
from simtjit.support.lazy import cached_property
from simtjit.support.public_names import Public

Lanes = NDArray[Any]  # 32 values; those of inactive lanes mean nothing

IN_SOFTWARE = 40  # the `chip_cycles` of what the chip has no instruction for


class Visibility(enum.Enum):
    INTERNAL = enum.auto()  # reached through syntax, or made by a pass
    VENDOR = enum.auto()  # in `pl.simt` and `simtjit.simt`
    RELAXED = enum.auto()  # in `simtjit.simt` only


class Warp(Protocol):
    """What the reference interpreter offers to an operation."""

    active: NDArray[np.bool_]
    thread_count: int  # of the next `Threads` that this scalar code starts

    def geometry(self, name: str) -> int: ...

    def locate(self, memory: Memory, offsets: Lanes) -> tuple[NDArray[Any], Lanes]:
        """Return a flat array, and the place in it of each lane's element."""

    def fault(self, node: Apply, lanes: NDArray[np.bool_], *details: Lanes) -> None:
        """End the block if any of `lanes` is active."""

    def record(self, node: Apply, *values: Lanes) -> None:
        """Keep each active lane's values, to be printed."""


class Op(Operation):
    """An operation as users see it too. The class's docstring is their documentation.

    A named one defines `call(context, ...)`: its parameters and its type rule. That appends IR and returns the result.
    """

    visibility: ClassVar[Visibility] = Visibility.VENDOR
    dtypes: ClassVar[tuple[DType, ...]] = ()  # what strict code may pass
    takes_element: ClassVar[bool] = False  # `a[i]` as first argument names the element and does not load it

    call: Callable[..., Any]

    def call_signature(self) -> inspect.Signature:
        parameters = list(inspect.signature(self.call).parameters.values())[1:]
        return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


class Operator(Op):
    visibility = Visibility.INTERNAL


OPS = cast("dict[str, Op]", OPERATIONS)
OpClass = TypeVar("OpClass", bound=type[Op])


def register(name: str) -> Callable[[OpClass], OpClass]:
    def add(op: OpClass) -> OpClass:
        assert name not in OPS
        op.name = name
        OPS[name] = op()
        return op

    return add


class Intrinsic(Public):
    """A name that kernels can call. The arguments of `pointers` arrive as `Element`s."""

    def __init__(
        self,
        name: str,
        call: Callable[..., Any],
        signature: inspect.Signature | Callable[[], inspect.Signature],
        doc: str,
        visibility: Visibility,
        pointers: frozenset[str] = frozenset(),
        takes_element: bool = False,
    ) -> None:
        self.__name__, self._signature, self.__doc__ = name, signature, doc
        self.call, self.visibility, self.pointers, self.takes_element = call, visibility, pointers, takes_element

    @cached_property
    def __signature__(self) -> inspect.Signature:
        """A program uses few of the names, and making every signature would slow its start."""
        return self._signature() if callable(self._signature) else self._signature

    @staticmethod
    def of(op: Op) -> Intrinsic:
        doc = inspect.getdoc(op) or ""
        return Intrinsic(op.name, op.call, op.call_signature, doc, op.visibility, takes_element=op.takes_element)

    def __repr__(self) -> str:
        return f"<simtjit operation {self.__name__}{self.__signature__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Error(f"`{self.__name__}` runs only inside a kernel; decorate the function with `@simtjit.kernel`")


def intrinsics(*visibilities: Visibility) -> dict[str, Intrinsic]:
    return {name: Intrinsic.of(op) for name, op in OPS.items() if op.visibility in visibilities}
