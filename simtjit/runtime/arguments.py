"""Host objects as kernel arguments. Arrays are passed by address and never copied."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from simtjit.ir.parameters import ArrayWords
from simtjit.ir.ranges import MAX_EXTENT
from simtjit.runtime import dlpack
from simtjit.semantics.argument_types import ArgumentType, ArrayType, ScalarType, TensorType
from simtjit.semantics.dialects import Dialect
from simtjit.semantics.views import VectorType
from simtjit.support.dtypes import BOOL, BY_NAME, FP32, INT64, UINT64, DType, from_numpy, to_bits
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidFormat, InvalidShape, InvalidType, OutOfRange


class Argument(NamedTuple):
    type: ArgumentType
    words: tuple[int, ...]
    writable: bool = False
    owner: Any = None  # keeps the memory alive for the launch
    read_only: tuple[str, ...] = ()  # of a record, the fields that cannot be written


class Array(NamedTuple):
    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    contiguous: bool
    writable: bool
    owner: Any


def argument_for(dialect: Dialect, name: str, given: Any) -> Argument:
    """For an argument that has its own type."""
    if type(given) in (bool, int, float):
        return scalar_argument(name, given)
    is_record = isinstance(given, np.ndarray) and given.dtype.names
    vector = VectorType.named(given.dtype) if is_record and dialect.checks_each_axis else None
    if vector is not None:
        _check_unmasked(name, given)
        given = given[..., None].view(vector.element.numpy)
    array = array_of(name, given)
    if array is None:
        return scalar_argument(name, given)
    kind: ArgumentType
    if dialect.checks_each_axis:
        kind = ArrayType(array.dtype, len(array.shape), array.contiguous, vector)
    else:
        kind = TensorType(array.dtype, _dense(name, array).shape)
    words = ArrayWords(array.address, math.prod(array.shape), array.shape, array.strides)
    return Argument(kind, words.in_order(), array.writable, array.owner)


def scalar_argument(name: str, given: Any) -> Argument:
    if isinstance(given, (bool, float)):
        dtype = BOOL if isinstance(given, bool) else FP32
    elif isinstance(given, int):
        if not INT64.lowest <= given <= UINT64.highest:
            raise Refusal(OutOfRange, f"the integer `{name}` does not fit in 64 bits", "mask it, or pass a float")
        dtype = INT64 if given <= INT64.highest else UINT64
    elif isinstance(given, np.generic):
        return Argument(ScalarType(_element_dtype(name, given.dtype)), (int.from_bytes(given.tobytes(), "little"),))
    else:
        advice = "pass `np.array(...)`" if isinstance(given, (list, tuple)) else "pass an array or a number"
        raise Refusal(InvalidType, f"`{name}` is {kind_of(given)}, which a kernel cannot take", advice)
    return Argument(ScalarType(dtype), (to_bits(given, dtype),))


def kind_of(given: Any) -> str:
    return "None" if given is None else f"a `{type(given).__name__}`"


def _element_dtype(name: str, given: np.dtype[Any]) -> DType:
    dtype = from_numpy(given)
    if dtype is not None:
        return dtype
    if not given.isnative:
        advice = f"pass `{name}.astype({name}.dtype.newbyteorder('='))`"
        raise Refusal(InvalidFormat, f"`{name}` is byte-swapped", advice)
    advice = (
        f"pass `{name}.astype(np.float32)`"
        if given.kind == "f"
        else "use bool, an integer, or a float of 32 bits or less"
    )
    if given.names:
        advice = f"pass each field as an array, such as `{name}[{given.names[0]!r}]`; a named tuple can hold them"
    raise Refusal(InvalidType, f"`{name}` is {given}, and the chip has no {given}", advice)


def array_of(name: str, given: Any) -> Array | None:
    if isinstance(given, np.ndarray):
        _check_unmasked(name, given)
        array = _from_numpy(name, given, _element_dtype(name, given.dtype))
    elif "torch" in sys.modules and isinstance(given, sys.modules["torch"].Tensor):
        with sys.modules["torch"]._C.DisableTorchFunction():  # a simulated npu tensor is then a CPU one
            array = _from_torch(name, given)
    elif hasattr(type(given), "__dlpack__"):
        array = _from_dlpack(name, given)
    else:
        return None
    if math.prod(array.shape) > MAX_EXTENT or max(array.shape, default=0) > MAX_EXTENT:
        raise Refusal(OutOfRange, f"`{name}` has more than 2**56 elements")
    if array.address % array.dtype.size and 0 not in array.shape:
        raise _misaligned(name)
    return array


def _misaligned(name: str) -> Refusal:
    return Refusal(InvalidFormat, f"the elements of `{name}` are not aligned to their size", f"pass `{name}.copy()`")


def _check_unmasked(name: str, given: np.ndarray[Any, Any]) -> None:
    if type(given) is not np.ndarray and isinstance(given, np.ma.MaskedArray):
        advice = f"pass `{name}.filled(0)`, or `{name}.data` and `np.ma.getmaskarray({name})`"
        raise Refusal(InvalidType, f"`{name}` is a masked array, and a kernel would not see its mask", advice)


def _from_numpy(name: str, given: np.ndarray[Any, Any], dtype: DType) -> Array:
    flags = given.flags
    if not flags.c_contiguous and any(
        step % dtype.size and size > 1 for step, size in zip(given.strides, given.shape, strict=True)
    ):
        raise _misaligned(name)
    strides = tuple(step // dtype.size for step in given.strides)
    return Array(given.ctypes.data, dtype, given.shape, strides, flags.c_contiguous, flags.writeable, given)


def check_plain_tensor(name: str, given: Any) -> None:
    if given.device.type != "cpu" or str(given.layout) != "torch.strided" or given.is_neg() or given.is_nested:
        advice = f"pass `{name}.cpu().to_dense().resolve_neg()`"
        raise Refusal(InvalidType, f"`{name}` is not a plain tensor in CPU memory", advice)
    if not given.numel():
        return
    try:
        room = given.untyped_storage().nbytes() if given.data_ptr() and given.untyped_storage().data_ptr() else 0
    except RuntimeError:  # a wrapper, such as those of `torch.vmap`
        room = 0
    last = sum((size - 1) * step for size, step in zip(given.shape, given.stride(), strict=True))
    needed = (given.storage_offset() + last + 1) * given.element_size()
    if not room:
        raise Refusal(InvalidType, f"`{name}` has no memory of its own", "pass a plain tensor that has storage")
    if needed > room:
        problem = f"`{name}` needs {needed} bytes of storage, but its storage has {room}"
        raise Refusal(InvalidType, problem, "pass a tensor whose storage has not been shrunk")


def _from_dlpack(name: str, given: Any) -> Array:
    try:
        return _from_numpy(name, *dlpack.borrow(given))
    except (BufferError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise Refusal(InvalidType, f"a kernel cannot take `{name}`: {error}", "pass a NumPy array") from None


def _from_torch(name: str, given: Any) -> Array:
    """Go by the address: bfloat16 and tensors that require gradients pass through neither NumPy nor DLPack."""
    check_plain_tensor(name, given)
    spelled = str(given.dtype).removeprefix("torch.")
    if spelled not in BY_NAME:
        advice = f"pass `{name}.float()`, which is float32"
        raise Refusal(InvalidType, f"`{name}` is {spelled}, and the chip has no {spelled}", advice)
    return Array(
        given.data_ptr(), BY_NAME[spelled], tuple(given.shape), given.stride(), given.is_contiguous(), True, given
    )


def _dense(name: str, array: Array) -> Array:
    if not array.contiguous:
        raise Refusal(InvalidFormat, f"`{name}` is not C-contiguous", f"pass `np.ascontiguousarray({name})`")
    if not array.shape or 0 in array.shape:
        raise Refusal(
            InvalidShape, f"`{name}` has the shape {array.shape}", "a Tensor has at least one axis, none empty"
        )
    return array
