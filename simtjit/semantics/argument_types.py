"""What compiled code assumes about an argument. Each kind declares its own parameter, and the kernel's view of it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Memory, Space, Value
from simtjit.ir.parameters import ArrayParameter, Parameter, ScalarParameter
from simtjit.semantics.indexing import size_value
from simtjit.semantics.structs import Struct, StructView
from simtjit.semantics.values import Record, Scalar
from simtjit.semantics.views import ArrayView, PointerView, Size, VectorType
from simtjit.support.dtypes import INT64, DType


class Declared(NamedTuple):
    parameter: Parameter | None  # a constant has none, and a record only those of its `fields`
    item: Any
    fields: Sequence[Declared] = ()

    @property
    def parameters(self) -> list[Parameter]:
        own = [] if self.parameter is None else [self.parameter]
        return own + [parameter for each in self.fields for parameter in each.parameters]


class ScalarType(NamedTuple):
    dtype: DType

    def declare(self, builder: Builder, name: str) -> Declared:
        value = Value(self.dtype, name)
        return Declared(ScalarParameter(value), Scalar.of(value))


class ArrayType(NamedTuple):
    """An array whose sizes are read at run time, and whose axes are each checked."""

    dtype: DType
    rank: int
    is_contiguous: bool
    vector: VectorType | None = None  # if set, the last axis runs over the members of a short vector

    def declare(self, builder: Builder, name: str) -> Declared:
        array = _array(name, self.dtype, self.rank, is_flat=False, is_dense=self.is_contiguous)
        shape: tuple[Size, ...] = array.shape
        if self.vector is not None:
            shape = (*shape[:-1], self.vector.places)
        strides = _dense_strides(builder, shape) if self.is_contiguous else array.strides
        axes = self.rank - (self.vector is not None)
        return Declared(array, ArrayView(array.memory, shape[:axes], strides[:axes], vector=self.vector))


class TensorType(NamedTuple):
    """A dense array of which only the length is checked. `shape` has None for each size that is read at run time."""

    dtype: DType
    shape: tuple[int | None, ...]
    is_null: bool = False
    layout: str = "ND"

    def declare(self, builder: Builder, name: str) -> Declared:
        array = _array(name, self.dtype, len(self.shape))
        shape = tuple(passed if fixed is None else fixed for fixed, passed in zip(self.shape, array.shape, strict=True))
        strides = _dense_strides(builder, shape)
        view = ArrayView(array.memory, shape, strides, extent=array.length, is_null=self.is_null, layout=self.layout)
        return Declared(array, view)


class PointerType(NamedTuple):
    dtype: DType
    is_null: bool = False

    def declare(self, builder: Builder, name: str) -> Declared:
        array = _array(name, self.dtype, 0)
        return Declared(array, PointerView(array.memory, extent=array.length, is_null=self.is_null))


class StructType(NamedTuple):
    struct: Struct

    def declare(self, builder: Builder, name: str) -> Declared:
        array = _array(name, INT64, 0)
        return Declared(array, StructView(array.memory, struct=self.struct))


@dataclass(frozen=True)
class ConstantType:
    """Values that have one `key` compile to the same code."""

    key: Hashable
    value: Any = field(compare=False)

    def declare(self, builder: Builder, name: str) -> Declared:
        return Declared(None, self.value)


@dataclass(frozen=True)
class RecordType:
    """A tuple, a named tuple or a dataclass. Its fields are parameters of their own."""

    kind: type[Any]
    names: tuple[str, ...] | None  # None for a plain tuple
    fields: tuple[ArgumentType, ...]

    def labels(self, name: str) -> list[str]:
        return labels_of(name, self.names, len(self.fields))

    def declare(self, builder: Builder, name: str) -> Declared:
        parts = [each.declare(builder, label) for each, label in zip(self.fields, self.labels(name), strict=True)]
        items = [each.item for each in parts]
        if issubclass(self.kind, tuple):
            item = tuple.__new__(tuple if self.names is None else self.kind, items)
        else:
            item = Record.of(self.kind, dict(zip(self.names or (), items, strict=True)))
        return Declared(None, item, parts)


def constants_in(name: str, argument: ArgumentType) -> Iterator[tuple[str, Any]]:
    if isinstance(argument, ConstantType):
        yield name, argument.value
    elif isinstance(argument, RecordType):
        for label, each in zip(argument.labels(name), argument.fields, strict=True):
            yield from constants_in(label, each)


def labels_of(name: str, names: Sequence[str] | None, count: int) -> list[str]:
    """Return how messages spell the fields of the argument `name`."""
    return [f"{name}[{place}]" for place in range(count)] if names is None else [f"{name}.{each}" for each in names]


ArgumentType = ScalarType | ArrayType | TensorType | PointerType | StructType | ConstantType | RecordType


def _array(name: str, dtype: DType, rank: int, is_flat: bool = True, is_dense: bool = True) -> ArrayParameter:
    length, *shape = (Value(INT64, f"{name}.size") for _ in range(rank + 1))
    strides = tuple(Value(INT64, f"{name}.stride") for _ in range(rank))
    return ArrayParameter(Memory(name, Space.GLOBAL, dtype, is_dense=is_dense), length, tuple(shape), strides, is_flat)


def _dense_strides(builder: Builder, shape: Sequence[Size]) -> tuple[Size, ...]:
    strides: list[Size] = [1]
    for size in reversed(shape[1:]):
        stride = strides[0]
        if isinstance(size, int) and isinstance(stride, int):
            strides.insert(0, size * stride)
        else:
            strides.insert(0, size if stride == 1 else builder.binary("multiply", size_value(size), stride))
    return tuple(strides[: len(shape)])
