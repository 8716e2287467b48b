"""Host objects as kernel arguments. Arrays are passed by address and never copied."""

from __future__ import annotations

import contextlib
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from simtjit.dtypes import BOOL, BY_NAME, FP32, INT64, UINT64, DType, from_numpy, to_bits
from simtjit.errors import Refusal
from simtjit.frontend.functions import Marked
from simtjit.frontend.program import ArgumentType, ArrayType, stand_in
from simtjit.ir.ranges import MAX_EXTENT
from simtjit.semantics.values import Record
from simtjit.vendor_errors import InvalidFormat, InvalidShape, InvalidType, OutOfRange


class Argument(NamedTuple):
    type: ArgumentType
    words: tuple[int, ...]
    writable: bool = False
    owner: Any = None  # keeps the memory alive for the launch


class Array(NamedTuple):
    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    contiguous: bool
    writable: bool
    owner: Any


def argument_for(function: Marked, name: str, given: Any) -> Argument:
    record = Record.named(given.dtype) if isinstance(given, np.ndarray) and not function.strict else None
    if record is not None:
        return _short_vectors(name, given, record)
    array = array_of(name, given)
    if array is None:
        argument = scalar_argument(name, given)
    else:
        argument = _passed(array, _dense(name, array).shape if function.strict else (None,) * len(array.shape))
    if function.strict:
        function.check_family(name, stand_in(name, argument.type))
    return argument


def _short_vectors(name: str, given: np.ndarray[Any, Any], record: Record) -> Argument:
    members = array_of(name, given[..., None].view(record.element.numpy))
    assert members is not None
    argument = _passed(members, ())
    return argument._replace(
        type=ArrayType(members.dtype, (*[None] * given.ndim, record.places), members.contiguous, record)
    )


def _passed(array: Array, static_shape: tuple[int | None, ...]) -> Argument:
    words = (array.address, math.prod(array.shape), *array.shape, *array.strides)
    return Argument(ArrayType(array.dtype, static_shape, array.contiguous), words, array.writable, array.owner)


def scalar_argument(name: str, given: Any) -> Argument:
    if isinstance(given, (bool, float)):
        dtype = BOOL if isinstance(given, bool) else FP32
    elif isinstance(given, int):
        if not INT64.lowest <= given <= UINT64.highest:
            raise Refusal(OutOfRange, f"the integer `{name}` does not fit in 64 bits", "mask it, or pass a float")
        dtype = INT64 if given <= INT64.highest else UINT64
    elif isinstance(given, np.generic):
        return Argument(_element_dtype(name, given.dtype), (int.from_bytes(given.tobytes(), "little"),))
    else:
        advice = "pass `np.array(...)`" if isinstance(given, (list, tuple)) else "pass an array or a number"
        raise Refusal(InvalidType, f"`{name}` is {kind_of(given)}, which a kernel cannot take", advice)
    return Argument(dtype, (to_bits(given, dtype),))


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
    raise Refusal(InvalidType, f"`{name}` is {given}, and the chip has no {given}", advice)


def array_of(name: str, given: Any) -> Array | None:
    if isinstance(given, np.ndarray):
        array = _from_numpy(name, given)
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


def _from_numpy(name: str, given: np.ndarray[Any, Any]) -> Array:
    dtype, flags = _element_dtype(name, given.dtype), given.flags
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


def _from_dlpack(name: str, given: Any) -> Array:
    try:
        array = _from_numpy(name, np.from_dlpack(given))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Refusal(InvalidType, f"`{name}` cannot be shared with the CPU: {error}", "pass a NumPy array") from None
    # NumPy takes the first protocol's arrays as read-only. It has no such flag, so read-only producers refuse it.
    with contextlib.suppress(BufferError, RuntimeError, TypeError):
        if not array.writable:
            given.__dlpack__()
            return array._replace(writable=True)
    return array


def _from_torch(name: str, given: Any) -> Array:
    """Go by the address: bfloat16 and tensors that require gradients pass through neither NumPy nor DLPack."""
    check_plain_tensor(name, given)
    spelled = str(given.dtype).removeprefix("torch.")
    if spelled not in BY_NAME:
        advice = f"pass `{name}.float()`, which is float32"
        raise Refusal(InvalidType, f"`{name}` is {spelled}, and the chip has no {spelled}", advice)
    if not given.data_ptr() and given.numel():
        raise Refusal(InvalidType, f"`{name}` has no memory of its own", f"pass `{name}.clone()`")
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
