"""Values that stand for some of a memory. Structs and Tiles are defined beside their operations."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeGuard

import numpy as np

from simtjit.ir.nodes import Memory, Value
from simtjit.ir.operation import TileName
from simtjit.support.dtypes import FP32, DType, from_numpy
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidShape, InvalidType, InvalidVal

if TYPE_CHECKING:
    from simtjit.semantics.context import TypingContext

Size = int | Value
STRIDE_WORDS = 3  # 1 once `pl.set_stride` has been called, and then its strides


@dataclass(frozen=True)
class VectorType:
    """The type of a short vector, such as `float3`. Its values are named tuples. Three members take four places."""

    element: DType
    count: int

    @property
    def members(self) -> str:
        return "xyzw"[: self.count]

    @property
    def places(self) -> int:
        return self.count + self.count % 2

    @property
    def numpy(self) -> np.dtype[Any]:
        formats, size = [self.element.numpy] * self.count, self.places * self.element.size
        return np.dtype({"names": list(self.members), "formats": formats, "itemsize": size})

    def of(self, members: Sequence[Any]) -> tuple[Any, ...]:
        return _SHORT_VECTORS[self.count](*members)

    @staticmethod
    def named(item: Any) -> VectorType | None:
        if not isinstance(item, np.dtype) or len(item.names or ()) not in _SHORT_VECTORS:
            return None
        element = from_numpy(item[0])
        vector = (
            VectorType(element, len(item.names or ()))
            if element is not None and (element.integer or element is FP32)
            else None
        )
        return vector if vector is not None and vector.numpy == item else None


_SHORT_VECTORS = {count: collections.namedtuple("ShortVector", list("xyzw"[:count])) for count in (2, 3, 4)}


@dataclass(frozen=True)
class View:
    """Offsets and strides count elements of `memory`. With an `extent`, accesses are checked against that count."""

    memory: Memory
    shape: tuple[Size, ...] = ()
    strides: tuple[Size, ...] = ()
    offset: Value | None = None
    extent: Size | None = None
    is_null: bool = False  # the launch passed None

    # The fields that may differ where paths join. Each is a size, or a tuple of them.
    SIZES: ClassVar[tuple[str, ...]] = ("offset", "extent", "shape", "strides")

    def describe(self) -> str:
        raise NotImplementedError

    def attribute(self, context: TypingContext, name: str) -> Any:
        raise Refusal(InvalidShape, f"{self.describe()} has no attribute `{name}` here")

    def member_to_assign(self, context: TypingContext, name: str) -> Callable[[Any], None]:
        raise Refusal(InvalidType, f"cannot assign to `{name}` of {self.describe()}")

    def subscript(self, context: TypingContext, indices: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def enter_simt(self, name: str, function: str) -> None:
        """Refuse it, unless it can be the argument `name` of a SIMT function."""
        raise Refusal(InvalidVal, f"a SIMT function cannot take {self.describe()}", "pass scalars, Tensors and Tiles")

    def own_state(self, context: TypingContext) -> tuple[str, int]:
        """Return the field that says where its words of the core's state are, and how many it has."""
        return "", 0

    def use_on(self, context: TypingContext, pipe: str) -> None:
        """Mark that an operation on `pipe` is about to use it."""


@dataclass(frozen=True)
class ArrayView(View):
    """An array or a Tensor. With no `extent`, each index is checked against its axis."""

    # For messages: its first axis among those of the array that it is a row of; None if it is another part.
    first_axis: int | None = field(default=0, compare=False)
    vector: VectorType | None = None  # if each element is a short vector of `memory`'s dtype
    layout: str = "ND"
    copy_strides: tuple[Size, ...] = ()  # those given to `pl.make_tensor`, which only `load` and `store` honour
    stride_state: Size = -1  # where `pl.set_stride` keeps those of such a view; a parameter's are found by its memory
    tile: TileName | None = field(default=None, compare=False)  # if these are a Tile's elements
    others: tuple[Memory, ...] = ()  # the other memories that it may be in, depending on the path that a lane took
    which: Size = 0  # its place in `memories`

    SIZES = (*View.SIZES, "copy_strides", "stride_state", "which")

    @property
    def memories(self) -> tuple[Memory, ...]:
        return (self.memory, *self.others)

    @property
    def label(self) -> str:
        names = " or ".join(dict.fromkeys(f"`{each.name}`" for each in self.memories))
        return names if self.first_axis is not None else f"a view of {names}"

    @property
    def is_window(self) -> bool:
        """Whether the extent counts from `offset`, and not from the start of the memory."""
        return self.tile is not None

    @property
    def access_attrs(self) -> dict[str, Any]:
        return {"memory": self.memory, "tile": self.tile}

    def describe(self) -> str:
        return self.label if self.first_axis is None else f"the array {self.label}"

    def own_state(self, context: TypingContext) -> tuple[str, int]:
        return "stride_state", STRIDE_WORDS * context.core.cluster.plan.sets_strides

    def enter_simt(self, name: str, function: str) -> None:
        if self.layout != "ND" or self.memory.dtype.bits < 8:
            raise Refusal(InvalidVal, f"`{name}` of `{function}` needs the ND layout, and elements of 8 bits or more")


@dataclass(frozen=True)
class PointerView(View):
    def describe(self) -> str:
        return f"a pointer into `{self.memory.name}`"

    def subscript(self, context: TypingContext, indices: tuple[Any, ...]) -> Any:
        raise Refusal(InvalidType, "a pointer cannot be indexed", "view it with `pl.make_tensor`")


def is_plain_array(item: Any) -> TypeGuard[ArrayView]:
    """Its attributes and subscripts are the front end's business. Any other view answers for itself."""
    return type(item) is ArrayView
