"""Arguments that a declared type governs, as in `pl.jit` kernels. As on a card, only an address is passed."""

from __future__ import annotations

import dataclasses
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from simtjit.frontend.annotations import Extent, Ptr, Tensor
from simtjit.ir.parameters import ArrayWords
from simtjit.runtime.arguments import Argument, array_of, check_plain_tensor, kind_of, scalar_argument
from simtjit.semantics.argument_types import PointerType, ScalarType, StructType, TensorType
from simtjit.semantics.structs import Field, Struct
from simtjit.support.dtypes import BOOL, FP32, HALVES, HF8, INT64, UINT16, UINT32, DType, to_bits
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidFormat, InvalidShape, InvalidType, InvalidVal, NotSupported

MAX_FIELD_LENGTH = 2048
_FIELD_DTYPES = {"int": INT64, "float": FP32, "bool": BOOL}


class Storage(NamedTuple):
    address: int
    bytes: int  # from the address to the end of the allocation
    dtype: str
    shape: tuple[int, ...]
    writable: bool
    owner: Any


def annotated_argument(wanted: Any, name: str, given: Any, chosen: DType | None) -> Argument:
    """`chosen` is the dtype that the launch's variant puts in place of the declared one."""
    if isinstance(wanted, DType):
        return _scalar(name, chosen or wanted, given)
    if not isinstance(wanted, (Tensor, Ptr)):
        return _struct(name, wanted, given)
    dtype, storage = chosen or wanted.dtype, None if given is None else _storage(name, given)
    shape: tuple[int, ...]
    kind: PointerType | TensorType
    if isinstance(wanted, Ptr):
        shape, kind = (), PointerType(dtype, storage is None)
    else:
        sizes = _checked_sizes(name, wanted, dtype, storage)
        shape = tuple(real for _, real in sizes)
        static = tuple(None if size is Extent.DYNAMIC else real for size, real in sizes)
        kind = TensorType(dtype, static, storage is None, wanted.layout)
    strides = (0,) * len(shape)  # never read: they follow from the shape
    if storage is None:
        return Argument(kind, ArrayWords(0, 0, shape, strides).in_order(), True)
    if storage.address % dtype.size:
        raise Refusal(InvalidFormat, f"`{name}` is not aligned for {dtype}", "pass a copy")
    words = ArrayWords(storage.address, storage.bytes // dtype.size, shape, strides)
    return Argument(kind, words.in_order(), storage.writable, storage.owner)


def _storage(name: str, given: Any) -> Storage:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(given, torch.Tensor):
        with torch._C.DisableTorchFunction():
            check_plain_tensor(name, given)
            room = given.untyped_storage().nbytes() - given.storage_offset() * given.element_size()
            spelled = str(given.dtype).removeprefix("torch.")
            return Storage(
                given.data_ptr(), max(room, 0) if given.data_ptr() else 0, spelled, tuple(given.shape), True, given
            )
    array = array_of(name, given)
    if array is None:
        raise Refusal(
            InvalidType, f"`{name}` is annotated as a Tensor or pointer, but is {kind_of(given)}", "pass a tensor"
        )
    if not array.contiguous:
        raise Refusal(InvalidFormat, f"`{name}` is not C-contiguous", f"pass `np.ascontiguousarray({name})`")
    return Storage(array.address, array.owner.nbytes, array.dtype.name, array.shape, array.writable, array.owner)


def _checked_sizes(name: str, wanted: Tensor, dtype: DType, storage: Storage | None) -> list[tuple[Any, int]]:
    """Return each axis's annotation and its real size."""
    sizes = list(wanted.shape)
    is_open = bool(sizes) and sizes[-1] is ...
    if storage is None:
        return [
            (size, int(size is Extent.STATIC) if isinstance(size, Extent) else int(size))
            for size in sizes[: len(sizes) - is_open]
        ]
    # The vendor does not compare the dtypes that torch long lacked.
    unchecked = dtype in (UINT16, UINT32) or (dtype.kind == "opaque" and dtype is not HF8)
    if not unchecked and storage.dtype != ("uint8" if dtype is HF8 else dtype.name):
        problem = f"`{name}` is annotated as {dtype}, but holds {storage.dtype}"
        raise Refusal(InvalidType, problem, "convert the tensor, or change the annotation")
    shape = [*storage.shape[:-1], *(size * (2 if dtype.bits == 4 else 1) for size in storage.shape[-1:])]
    if is_open:
        sizes[-1:] = [Extent.STATIC] * (len(shape) - len(sizes) + 1)
    if len(sizes) == len(shape) and 0 in shape:
        raise Refusal(InvalidShape, f"`{name}` has the shape {shape}", "a Tensor has no empty axis")
    if len(sizes) != len(shape) or any(
        not isinstance(size, Extent) and size != real for size, real in zip(sizes, shape, strict=True)
    ):
        spelled = ", ".join(getattr(size, "name", str(size)) for size in sizes)
        problem = f"`{name}` is annotated with the shape [{spelled}], but has {shape}"
        raise Refusal(InvalidType, problem, "reshape the tensor, or change the annotation")
    return list(zip(sizes, shape, strict=True))


def _scalar(name: str, dtype: DType, given: Any) -> Argument:
    if dtype in HALVES or dtype.kind == "opaque":
        raise Refusal(NotSupported, f"the scalar parameter `{name}` cannot be {dtype}", "annotate it as `pl.DT_FP32`")
    number = given.item() if isinstance(given, np.generic) else given
    expected = int if dtype.integer else float if dtype.floating else bool
    if not isinstance(number, expected):
        problem = f"`{name}` is annotated as {dtype}, but is {kind_of(given)}"
        raise Refusal(InvalidType, problem, f"pass a Python `{expected.__name__}`")
    if isinstance(number, int):
        scalar_argument(name, number)  # the value wraps to the dtype, but must fit the 64 bits that are passed
    return Argument(ScalarType(dtype), (to_bits(number, dtype),))


def _field(member: dataclasses.Field[Any]) -> Field:
    spelled = member.type if isinstance(member.type, str) else getattr(member.type, "__name__", "")
    match = re.fullmatch(r"(int|float|bool)(?:\[(\d+)\])?", re.sub(r"[\s'\"]", "", spelled))
    if match is None or not 1 <= int(match[2] or 1) <= MAX_FIELD_LENGTH:
        advice = f'a field is `int`, `float`, `bool`, or an array such as "int[4]" of up to {MAX_FIELD_LENGTH}'
        raise Refusal(InvalidType, f"the field `{member.name}` cannot be {member.type}", advice)
    return Field(member.name, _FIELD_DTYPES[match[1]], int(match[2]) if match[2] else None)


def _struct(name: str, wanted: Any, given: Any) -> Argument:
    if not isinstance(given, wanted):
        is_namesake = type(given).__name__ == wanted.__name__
        advice = "the class was defined again; define the kernel again too" if is_namesake else ""
        raise Refusal(InvalidType, f"`{name}` must be a `{wanted.__name__}`, but is {kind_of(given)}", advice)
    kind = Struct(wanted.__name__, tuple(map(_field, dataclasses.fields(wanted))))
    words: list[int] = []
    for field in kind.fields:
        label, content = f"{name}.{field.name}", getattr(given, field.name)
        if field.length and (not hasattr(content, "__len__") or len(content) != field.length):
            raise Refusal(InvalidVal, f"`{label}` must hold {field.length} items")
        for item in content if field.length else [content]:
            widened = float(item) if field.dtype is FP32 and type(item) is int else item
            words += _scalar(label, field.dtype, widened).words
    buffer = np.array(words, np.uint64)
    return Argument(StructType(kind), ArrayWords(buffer.ctypes.data, buffer.size).in_order(), False, buffer)
