"""Python's objects, or a host program's bytes, as a C++ function's arguments. A struct is passed member by member."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from simtjit.cpp.llvm.debug import CType
from simtjit.cpp.llvm.types import POINTER, Type
from simtjit.cpp.structs import Struct, TensorList, contents_of, is_laid_out_as, number_for, numpy_dtype
from simtjit.cpp.translation.control import Control
from simtjit.cpp.translation.copies import pieces_of
from simtjit.cpp.translation.items import NULL, Allocation, Cell, Local, Pointer, Stored
from simtjit.ir.nodes import Memory, Space, Value
from simtjit.ir.parameters import ArrayParameter, ArrayWords, Parameter, ScalarParameter
from simtjit.runtime.arguments import array_of, kind_of
from simtjit.support.dtypes import FP32, FP64, INT8, INT64, SCALARS, UINT8, UINT64, UNSIGNED, DType, from_numpy, to_bits
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidFormat, InvalidType, OutOfRange

MAX_STRUCT_BYTES = 32 * 1024


class Declared(NamedTuple):
    """A parameter as the source has it."""

    name: str
    type: CType
    by_value: Type | None


class Extent(NamedTuple):
    """An allocation that a launch can reach."""

    address: int
    size: int
    name: str
    is_writable: bool = True
    owner: Any = None  # keeps it alive


class DevicePointer(NamedTuple):
    """A host program's pointer. `allocation` is None unless it leads into device memory."""

    address: int
    allocation: Extent | None


class Packed(NamedTuple):
    """A host program's number or struct, with a way to resolve the pointers in it."""

    content: bytes
    resolve: Any


# What compiled code assumes of an argument.


class NumberType(NamedTuple):
    dtype: DType


class PointerType(NamedTuple):
    dtype: DType
    is_vector: bool = False  # of one axis, for which the native launch has room
    has_offset: bool = False


class NoMemory(NamedTuple):
    is_null: bool


class StructType(NamedTuple):
    members: tuple[tuple[int, str, NumberType | PointerType | NoMemory], ...]  # each with its offset and its name


CppType = NumberType | PointerType | NoMemory | StructType


class Passed(NamedTuple):
    type: CppType
    words: tuple[int, ...] = ()
    extents: tuple[Extent, ...] = ()


def passed(parameter: Declared, given: Any) -> Passed:
    name, kind, by_value = parameter
    if by_value is not None:
        return _struct(name, kind, by_value, given)
    if isinstance(given, Packed):
        bits = int.from_bytes(given.content, "little")
        return _pointer(name, kind.element, given.resolve(bits)) if kind.kind == "pointer" else _bits(kind, bits)
    if kind.kind == "pointer":
        return _pointer(name, kind.element, given)
    if kind.dtype is None:
        raise Refusal(InvalidType, f"a launch cannot pass `{name}`, which is no number, pointer or plain struct")
    dtype = FP32 if kind.dtype is FP64 else kind.dtype
    return Passed(NumberType(dtype), (to_bits(number_for(name, dtype, given), dtype),))


def _bits(kind: CType, bits: int) -> Passed:
    return Passed(NumberType(kind.dtype if kind.dtype and kind.dtype is not FP64 else UINT64), (bits,))


def _struct(name: str, kind: CType, layout: Type, given: Any) -> Passed:
    if layout.size > MAX_STRUCT_BYTES:
        problem = f"`{name}` has {layout.size} bytes, and an argument can have {MAX_STRUCT_BYTES}"
        raise Refusal(OutOfRange, problem, "pass a pointer to it")
    raw, pointers = (None, {}) if isinstance(given, Packed) else contents_of(name, numpy_dtype(kind), given)
    content, members = given.content if raw is None else raw.tobytes(), list[tuple[int, str, Passed]]()
    for offset, leaf in pieces_of(layout, 0, layout.size):
        bits, declared = int.from_bytes(content[offset : offset + leaf.size], "little"), kind.scalar_at(offset)
        if (
            declared is not None
            and declared.kind == "pointer"
            and (raw is None or offset in pointers or not bits)
            and leaf is POINTER
            and not layout.has_union
        ) or (declared is not None and offset in pointers):
            label, target = name + kind.path_to(offset), given.resolve(bits) if raw is None else pointers.get(offset)
            members.append((offset, label, _pointer(label, declared.element, target)))
        elif declared is not None and declared.size == leaf.size and not layout.has_union:
            members.append((offset, name, _bits(declared, bits)))
        else:
            members.append((offset, name, Passed(NumberType(UNSIGNED[8 * leaf.size]), (bits,))))
    types: Any = tuple((offset, label, each.type) for offset, label, each in members)
    words = tuple(word for _, _, each in members for word in each.words)
    return Passed(StructType(types), words, tuple(extent for _, _, each in members for extent in each.extents))


def _pointer(name: str, element: CType, given: Any) -> Passed:
    if given is None:
        return Passed(NoMemory(is_null=True))
    if isinstance(given, DevicePointer):
        return _of_the_host(name, element, given)
    takes_any = element.kind == "void" or element.dtype is UINT8  # GM_ADDR is a pointer to uint8_t
    if isinstance(given, TensorList) and (takes_any or element.dtype in (INT64, UINT64)):
        return _tensor_list(name, given)
    inner: tuple[Extent, ...] = ()
    if isinstance(given, Struct):
        given, inner = _with_addresses(name, given)
    extent, dtype, shape = _array(name, given)
    while element.kind == "array":
        element = element.element
    is_text = element.name == "char" and dtype in (INT8.numpy, UINT8.numpy)
    is_members = element.only_dtype is not None and element.only_dtype.numpy == dtype
    if not (takes_any or is_text or is_members or is_laid_out_as(dtype, numpy_dtype(element))):
        wanted = element.dtype or element.name or "pointers"
        advice = (
            f"pass `{name}.astype(...)`" if element.dtype else "make the array with the dtype `module.struct(name)`"
        )
        raise Refusal(InvalidType, f"`{name}` points to {wanted}, but the array holds {dtype}", advice)
    own = (element.only_dtype if dtype.names else None) or from_numpy(dtype)
    own = own if own is not None and own in SCALARS and not extent.size % own.size else UINT8
    length, is_vector = extent.size // own.size, len(shape) == 1 and dtype.itemsize == own.size
    words = ArrayWords(extent.address, length, (length,) * is_vector, (1,) * is_vector)
    return Passed(PointerType(own, is_vector), words.in_order(), (extent, *inner))


def _array(name: str, given: Any) -> tuple[Extent, np.dtype[Any], tuple[int, ...]]:
    is_raw = isinstance(given, np.ndarray) and from_numpy(given.dtype) is None and given.dtype.isnative
    if is_raw and not given.dtype.hasobject and given.flags.c_contiguous and not isinstance(given, np.ma.MaskedArray):
        return Extent(given.ctypes.data, given.nbytes, name, given.flags.writeable, given), given.dtype, given.shape
    array = None if is_raw and not given.flags.c_contiguous else array_of(name, given)
    if array is None and not is_raw:
        advice = "pass `np.array(...)`" if isinstance(given, (list, tuple)) else "pass an array, or None"
        raise Refusal(InvalidType, f"`{name}` is a pointer, but is given {kind_of(given)}", advice)
    if array is None or not array.contiguous:
        raise Refusal(InvalidFormat, f"`{name}` is not C-contiguous", f"pass `np.ascontiguousarray({name})`")
    size = math.prod(array.shape) * array.dtype.size
    return Extent(array.address, size, name, array.writable, array.owner), array.dtype.numpy, array.shape


def _with_addresses(name: str, given: Struct) -> tuple[np.ndarray[Any, Any], tuple[Extent, ...]]:
    """A struct that is passed by address holds its arrays' addresses."""
    raw, pointers = contents_of(name, given._dtype, given)
    extents = list[Extent]()
    for offset, target in pointers.items():
        member = _pointer(f"{name}+{offset}", CType("void", "void"), target)
        raw[offset : offset + 8] = np.array(member.words[:1] or [0], np.uint64).view(np.uint8)
        extents += member.extents
    return np.asarray(given), tuple(extents)


def _tensor_list(name: str, given: TensorList) -> Passed:
    """Its words: the addresses' byte offset; each tensor's rank (their count is above it) and shape; the addresses."""
    tensors = [_array(f"{name}[{place}]", each) for place, each in enumerate(given.arrays)]
    shapes = [word for _, _, shape in tensors for word in (len(tensors) << 32 | len(shape), *(shape or [0]))]
    words = np.array([8 + 8 * len(shapes), *shapes, *(each.address for each, _, _ in tensors)], np.uint64)
    own = Extent(words.ctypes.data, words.nbytes, name, True, words)
    return Passed(PointerType(UINT64), (own.address, words.size), (own, *(each for each, _, _ in tensors)))


def _of_the_host(name: str, element: CType, given: DevicePointer) -> Passed:
    """The memory is the whole allocation, wherever in it the pointer starts."""
    if given.allocation is None:
        return Passed(NoMemory(is_null=not given.address))
    start, size = given.allocation[:2]
    dtype, offset = element.only_dtype, given.address - start
    dtype = dtype if dtype is not None and dtype in SCALARS and not (size | offset) % dtype.size else UINT8
    words = start, size // dtype.size, *[offset // dtype.size] * bool(offset)
    return Passed(PointerType(dtype, has_offset=bool(offset)), words, (given.allocation._replace(name=name),))


class Receiver:
    """Declares the parameters of a program, and gives the items that they stand for."""

    def __init__(self, declared: list[Declared], types: list[CppType]) -> None:
        self.parameters: list[Parameter] = []
        self._structs: dict[Local, dict[int, Cell]] = {}
        self._items = [
            self._declare(each.name, kind, each.by_value) for each, kind in zip(declared, types, strict=True)
        ]

    def items(self, translator: Control) -> list[Any]:
        translator.cells.update(self._structs.items())
        return self._items

    def _declare(self, name: str, kind: CppType, layout: Type | None = None) -> Any:
        if isinstance(kind, NumberType):
            self.parameters.append(ScalarParameter(value := Value(kind.dtype, name)))
            return value
        if isinstance(kind, NoMemory):
            return Pointer(NULL if kind.is_null else Allocation(name))
        if isinstance(kind, StructType):
            assert layout is not None
            local, sizes = Local(name, layout, is_per_thread=False), dict(pieces_of(layout, 0, layout.size))
            self._structs[local] = {
                at: Cell(sizes[at].size, self._declare(label, each)) for at, label, each in kind.members
            }
            return Pointer(local)
        memory, length = Memory(name, Space.GLOBAL, kind.dtype, is_dense=True), Value(INT64, f"{name}.size")
        axes = ((Value(INT64, f"{name}.{each}"),) * kind.is_vector for each in ("size", "stride"))
        self.parameters.append(ArrayParameter(memory, length, next(axes), next(axes), is_flat=True))
        terms = ((self._declare(f"{name}.offset", NumberType(INT64)), kind.dtype.size),) if kind.has_offset else ()
        return Pointer(Stored(name, memory, length), terms=terms)
