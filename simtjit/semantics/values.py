"""What an expression evaluates to while a kernel is translated.

A constant is the Python object itself. A tuple may mix constants with the run-time values below.
"""

from __future__ import annotations

import enum
import itertools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from simtjit.ir.nodes import Value, known_integer
from simtjit.semantics.views import ArrayView, View
from simtjit.support.dtypes import BOOL, BY_NAME, FP32, INT64, UINT64, DType, from_numpy
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidShape, InvalidType, NotSupported, OutOfRange


@dataclass(frozen=True)
class Scalar:
    """A run-time value. In strict code `value` can be an INT32 under another `dtype`, as in the vendor's C++."""

    value: Value
    dtype: DType

    @staticmethod
    def of(value: Value) -> Scalar:
        return Scalar(value, value.dtype)


class Handle:
    """An outer kernel's object that holds only constants, such as a group of Tiles."""

    only_inside_kernels = False

    def attribute(self, context: Any, name: str) -> Any:
        raise Refusal(InvalidShape, f"{describe(self)} has no attribute `{name}`")

    def subscript(self, context: Any, index: Any) -> Any:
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


class Identity(str):
    """Tells a list or a record that the kernel made from any other. Among bindings, it names the contents."""

    _serials = itertools.count()
    serial: int
    aliases: set[Identity]  # those that may be the same object, depending on the path that a lane took
    label = ""  # the first name that held it
    is_picked = False  # from a list, by a run-time index
    is_fixed = False  # it may be an object that a kernel cannot change

    def __new__(cls) -> Any:
        serial = next(cls._serials)
        identity = super().__new__(cls, f"<object {serial}>")
        identity.serial, identity.aliases = serial, set()
        return identity


class Mutable(tuple[Any, ...]):
    """The contents of an object when they were read. Without an `identity`, they cannot change."""

    identity: Identity | None = None


class Record(Mutable):
    """The fields of an instance of a dataclass, or of another class of the user's."""

    kind: type[Any]
    names: tuple[str, ...]

    @staticmethod
    def of(kind: type[Any], fields: dict[str, Any], identity: Identity | None = None) -> Record:
        record = Record(fields.values())
        record.kind, record.names, record.identity = kind, tuple(fields), identity
        return record

    @property
    def fields(self) -> dict[str, Any]:
        return dict(zip(self.names, self, strict=True))


class Deferred:
    """Code that is translated where it is used, such as a `lambda` or a generator."""

    description: str

    @property
    def held(self) -> tuple[Any, ...]:
        """What it takes along from the place where it was made."""
        raise NotImplementedError


class Listed(Mutable):
    """The items of a list, or of a set or a dict's view. Python gets them back as what they were."""

    source: Any = None  # the Python object, if there was one
    is_merged = False  # which list it is depends on the path that a lane took

    @staticmethod
    def of(items: Sequence[Any], source: Any) -> Listed:
        listed = Listed(items)
        listed.source = source
        return listed


class Mixed(Mutable):
    """The items of what is a list on one path and a tuple on another."""


def refuse_mixed(*items: Any) -> None:
    if any(isinstance(each, Mixed) for each in items):
        raise Refusal(InvalidType, "this is a list on one path and a tuple on another", "use tuples on both")


class OneShot:
    """What Python would give as an iterator. Its items can be taken once."""


class Iterated(OneShot, tuple[Any, ...]):
    """The items of a `zip`, a generator or the like."""

    names: frozenset[str] = frozenset()  # that Python would read only as the items are taken


class Backwards(OneShot, Steps):
    """A `reversed` range."""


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
        return not isinstance(item, Record) and all(map(is_constant, item))
    if isinstance(item, Steps):
        return is_constant((item.start, item.stop, item.step))
    return not isinstance(item, (Scalar, View, Deferred))


def is_sequence(item: Any) -> TypeGuard[tuple[Any, ...]]:
    return isinstance(item, tuple) and not isinstance(item, Record)


def identity_of(item: Any) -> Identity | None:
    return item.identity if isinstance(item, Mutable) else None


def class_of(item: Any) -> type[Any]:
    """Return the class that Python would see."""
    return item.kind if isinstance(item, Record) else list if isinstance(item, Listed) else type(item)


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
    advice = "index it to read one element" if isinstance(item, (View, tuple)) else ""
    advice = "a call that returns nothing has no value" if item is None else advice
    advice = "use one of its fields" if isinstance(item, Record) else advice
    raise Refusal(InvalidType, f"expected a number, not {describe(item)}", advice)


def named_dtype(item: Any) -> DType | None:
    """Return the dtype that a `pl.DT_*`, a library's dtype or Python's `int`, `float` or `bool` stands for."""
    if isinstance(item, DType):
        return item
    if item is int or item is float or item is bool:
        return dtype_of(item())
    if _is_foreign_dtype(item):
        name = str(item).removeprefix("torch.")
        if name not in BY_NAME:
            raise Refusal(NotSupported, f"the chip has no {name}", "use float32, or another kernel dtype")
        return BY_NAME[name]
    if not isinstance(item, np.dtype) and not (isinstance(item, type) and issubclass(item, np.generic)):
        return None
    try:
        dtype = from_numpy(np.dtype(item))
    except TypeError:  # an abstract type, such as np.integer
        return None
    if dtype is None:
        raise Refusal(NotSupported, f"the chip has no {np.dtype(item)}", "use np.float32, or another kernel dtype")
    return dtype


def _is_foreign_dtype(item: Any) -> bool:
    is_torchs = type(item) is getattr(sys.modules.get("torch"), "dtype", None)
    return is_torchs or type(item).__module__ == "numba.core.types.scalars"


def describe(item: Any) -> str:
    if isinstance(item, Scalar):
        return f"a run-time {item.dtype}"
    if isinstance(item, View):
        return item.describe()
    if isinstance(item, Group):
        return f"a {item.kind} group"
    if isinstance(item, OneShot):
        return "an iterator"
    if isinstance(item, Deferred):
        return item.description
    if isinstance(item, Record):
        return f"a `{item.kind.__name__}`"
    if isinstance(item, tuple):
        return f"a {'list' if isinstance(item, Listed) else 'tuple'} of {len(item)}"
    if isinstance(item, Steps):
        return "a range"
    if item is None:
        return "None"
    if isinstance(item, DType):
        return f"the dtype {item}"
    if isinstance(item, type) and issubclass(item, (np.generic, enum.Enum)):
        return f"the class `{item.__name__}`" if issubclass(item, enum.Enum) else f"`{item.__module__}.{item.__name__}`"
    if isinstance(item, (bool, float)) or (type(item) is int and item.bit_length() <= 64):
        return f"the constant {item!r}"
    if isinstance(item, str) and len(item) <= 40:
        return f"the string {item!r}"
    if type(item).__name__ == "dtype" or isinstance(item, np.dtype):  # the first is torch's
        return f"`{item!r}`"
    return f"`{item.__name__}`" if hasattr(item, "__name__") else f"a `{type(item).__name__}`"
