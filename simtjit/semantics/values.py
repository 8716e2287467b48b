"""What an expression evaluates to while a kernel is translated.

A constant is the Python object itself. A tuple may mix constants with the run-time values below.
"""

from __future__ import annotations

import collections
import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from simtjit.dtypes import BOOL, FP32, INT64, UINT64, DType, from_numpy
from simtjit.errors import Refusal
from simtjit.ir.nodes import Memory, Value, known_integer
from simtjit.vendor_errors import InvalidShape, InvalidType, InvalidVal, NotSupported, OutOfRange


@dataclass(frozen=True)
class Scalar:
    """A run-time value. In strict code `value` can be an INT32 under another `dtype`, as in the vendor's C++."""

    value: Value
    dtype: DType

    @staticmethod
    def of(value: Value) -> Scalar:
        return Scalar(value, value.dtype)


Size = int | Value


@dataclass(frozen=True)
class Record:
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
    def named(item: Any) -> Record | None:
        if not isinstance(item, np.dtype) or len(item.names or ()) not in _SHORT_VECTORS:
            return None
        element = from_numpy(item[0])
        record = (
            Record(element, len(item.names or ()))
            if element is not None and (element.integer or element is FP32)
            else None
        )
        return record if record is not None and record.numpy == item else None


_SHORT_VECTORS = {count: collections.namedtuple("ShortVector", list("xyzw"[:count])) for count in (2, 3, 4)}


@dataclass(frozen=True)
class ArrayView:
    """Elements of `memory`. With an `extent`, accesses are checked against that count and not axis by axis."""

    memory: Memory
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    offset: Value | None = None
    extent: Size | None = None
    first_axis: int = 0
    record: Record | None = None  # if each element is a short vector of `memory`'s dtype
    kind: Kind | None = None  # if it is not a plain array or Tensor
    extra: tuple[Size, ...] = ()  # the kind's own; for a Tensor, the strides that `load` and `store` honour
    is_window: bool = False  # the extent counts from `offset`, and not from the start of the memory
    is_null: bool = False
    layout: str = "ND"
    tile: tuple[str, tuple[int, ...]] | None = field(default=None, compare=False)  # its name and shape, for reports

    @property
    def access_attrs(self) -> dict[str, Any]:
        return {"memory": self.memory, "tile": self.tile} if self.tile else {"memory": self.memory}


class Kind:
    """What a view can be besides an array: a pointer, a Tile or a struct. `site` is a `Site`."""

    def describe(self, view: ArrayView) -> str:
        return f"a pointer into `{view.memory.name}`"

    def attribute(self, site: Any, view: ArrayView, name: str) -> Any:
        raise Refusal(InvalidShape, f"{self.describe(view)} has no attribute `{name}` here")

    def member_to_assign(self, site: Any, view: ArrayView, name: str) -> ArrayView:
        raise Refusal(InvalidType, f"cannot assign to `{name}` of {self.describe(view)}")

    def subscript(self, site: Any, view: ArrayView, indices: tuple[Any, ...]) -> Any:
        raise Refusal(InvalidType, "a pointer cannot be indexed", "view it with `pl.make_tensor`")

    def enter_simt(self, site: Any, view: ArrayView) -> None:
        raise Refusal(
            InvalidVal, f"a SIMT function cannot take {self.describe(view)}", "pass scalars, Tensors and Tiles"
        )

    def use_on(self, site: Any, view: ArrayView, pipe: str) -> None:
        """Mark that an operation on `pipe` is about to use the view."""


POINTER = Kind()


class Handle:
    """An outer kernel's object that holds only constants, such as a group of Tiles."""

    only_inside_kernels = False

    def attribute(self, site: Any, name: str) -> Any:
        raise Refusal(InvalidShape, f"{describe(self)} has no attribute `{name}`")

    def subscript(self, site: Any, index: Any) -> Any:
        raise Refusal(InvalidType, f"{describe(self)} cannot be indexed")


@dataclass(frozen=True)
class Element:
    """`a[i]` where a pointer is expected: named, and not loaded."""

    view: ArrayView
    indices: tuple[Any, ...]


class Group(NamedTuple):
    """A cooperative group. Being a tuple, it crosses branches and loops as its members do."""

    kind: str
    members: Any = None  # within a warp, their lanes as a UINT32
    size: Any = None  # of a tile
    meta_rank: Any = None
    meta_size: Any = None


@dataclass(frozen=True)
class Steps:
    """A `range` or `pl.range`."""

    start: Any
    stop: Any
    step: Any


class Dim3(NamedTuple):
    """Three sizes or positions."""

    x: Any
    y: Any = 1
    z: Any = 1


class Axes(tuple[Any, ...]):
    """An array's shape or strides."""


class Keywords(tuple[Any, ...]):
    """The names and values in a `**kwargs`, which can only be passed on."""


class RoundMode(enum.Enum):
    """How `simt.cast` rounds."""

    CAST_NONE = 0
    CAST_RINT = 1
    CAST_ROUND = 2
    CAST_FLOOR = 3
    CAST_CEIL = 4
    CAST_TRUNC = 5
    CAST_ODD = 6


def is_literal(item: Any) -> bool:
    return type(item) in (bool, int, float)


def is_scalar(item: Any) -> bool:
    return isinstance(item, Scalar) or is_literal(item)


def is_constant(item: Any) -> bool:
    if isinstance(item, tuple):
        return all(map(is_constant, item))
    if isinstance(item, Steps):
        return is_constant((item.start, item.stop, item.step))
    return not isinstance(item, (Scalar, ArrayView))


def constant_integer(item: Any) -> int | None:
    """Return the number in an integer literal or in a typed constant, such as a global `np.int32`."""
    if isinstance(item, Scalar):
        return known_integer(item.value) if item.dtype.integer else None
    return item if type(item) is int else None


def dtype_of(item: Any) -> DType:
    if isinstance(item, Scalar):
        return item.dtype
    if type(item) is int:
        if not INT64.lowest <= item <= UINT64.highest:
            raise Refusal(OutOfRange, "this integer constant does not fit in 64 bits", "mask it to its low bits")
        return INT64 if item <= INT64.highest else UINT64
    if is_literal(item):
        return BOOL if type(item) is bool else FP32
    advice = "index it to read one element" if isinstance(item, (ArrayView, tuple)) else ""
    raise Refusal(InvalidType, f"expected a number, not {describe(item)}", advice)


def named_dtype(item: Any) -> DType | None:
    """Return the dtype that a `pl.DT_*`, a NumPy type or Python's `int`, `float` or `bool` stands for."""
    if isinstance(item, DType):
        return item
    if item is int or item is float or item is bool:
        return dtype_of(item())
    if not isinstance(item, np.dtype) and not (isinstance(item, type) and issubclass(item, np.generic)):
        return None
    try:
        dtype = from_numpy(np.dtype(item))
    except TypeError:  # an abstract type, such as np.integer
        return None
    if dtype is None:
        raise Refusal(NotSupported, f"the chip has no {np.dtype(item)}", "use np.float32, or another kernel dtype")
    return dtype


def describe(item: Any) -> str:
    if isinstance(item, Scalar):
        return f"a run-time {item.dtype}"
    if isinstance(item, ArrayView):
        return item.kind.describe(item) if item.kind else f"the array `{item.memory.name}`"
    if isinstance(item, Group):
        return f"a {item.kind} group"
    if isinstance(item, tuple):
        return f"a tuple of {len(item)}"
    if isinstance(item, Steps):
        return "a range"
    if item is None:
        return "None (a call that returns nothing has no value)"
    if isinstance(item, (bool, float, DType)) or (type(item) is int and item.bit_length() <= 64):
        return f"the constant {item!r}"
    return f"`{item.__name__}`" if hasattr(item, "__name__") else f"a `{type(item).__name__}`"
