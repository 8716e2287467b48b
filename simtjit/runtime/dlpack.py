"""Takes a DLPack producer's memory. NumPy's importer knows no bfloat16 or fp8, nor before 2.1 the read-only flag."""

from __future__ import annotations

import contextlib
import ctypes
import weakref
from typing import Any

import numpy as np

from simtjit.support.dtypes import BY_NAME, DType

_VERSION = (1, 1)  # the first with fp8
_READ_ONLY, _IS_COPIED = 1, 2
_HOST_DEVICES = (1, 3, 11, 13)  # the CPU, pinned memory of CUDA and of ROCm, and CUDA's managed memory
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_NAMED_CODES = {(6, 8): "bool", (10, 8): "float8_e4m3fn", (12, 8): "float8_e5m2", (14, 8): "float8_e8m0fnu"}
_MAX_RANK = 64


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _Managed(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("context", ctypes.c_void_p), ("deleter", _Deleter))
    major, flags = _VERSION[0], 0


class _ManagedVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", _Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# A capsule's name, the name that marks it as consumed, and its content.
_CAPSULES = (
    (b"dltensor_versioned", b"used_dltensor_versioned", _ManagedVersioned),
    (b"dltensor", b"used_dltensor", _Managed),
)
ctypes.pythonapi.Py_IncRef(
    ctypes.py_object(_CAPSULES)
)  # a capsule only points to its name, and may outlive this module

_is_named, _content, _rename = (
    ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((f"PyCapsule_{name}", ctypes.pythonapi))
    for name, result in (("IsValid", ctypes.c_int), ("GetPointer", ctypes.c_void_p), ("SetName", ctypes.c_int))
)


class _Loan:
    """The producer's deleter runs when the last reference to this goes."""

    __array_interface__: dict[str, Any]

    def __init__(self, capsule: Any) -> None:
        for name, used, layout in _CAPSULES:
            if _is_named(capsule, name):
                address = _content(capsule, name)
                self.managed = layout.from_address(address)
                _rename(capsule, used)
                if self.managed.deleter:
                    weakref.finalize(self, self.managed.deleter, address).atexit = False
                return
        raise BufferError("its `__dlpack__` gave no unused DLPack capsule")


def borrow(producer: Any) -> tuple[np.ndarray[Any, Any], DType]:
    """Return a view of the elements' bits, and their dtype. A copy is read-only, since stores to it would be lost."""
    try:
        capsule, may_be_copy = _export(producer, copy=False), False
    except (BufferError, RuntimeError, ValueError):
        capsule, may_be_copy = _export(producer), True
    loan = _Loan(capsule)
    if loan.managed.major != _VERSION[0]:
        raise BufferError(f"it uses version {loan.managed.major} of DLPack")
    tensor = loan.managed.tensor
    if tensor.device_type not in _HOST_DEVICES:
        raise BufferError(f"it is on a device of DLPack's type {tensor.device_type}")
    if not 0 <= tensor.ndim <= _MAX_RANK or (tensor.ndim and not tensor.shape):
        raise BufferError("its DLPack capsule has no valid shape")
    dtype, shape = _dtype_of(tensor), tuple(tensor.shape[: tensor.ndim])
    if not tensor.data and 0 not in shape:
        raise BufferError("it has no memory")
    address = tensor.data + tensor.byte_offset or dtype.size  # NumPy 1.26 takes no null pointer, even with no elements
    loan.__array_interface__ = {
        "version": 3,
        "typestr": f"=u{dtype.size}",
        "data": (address, may_be_copy or bool(loan.managed.flags & (_READ_ONLY | _IS_COPIED))),
        "shape": shape,
        "strides": tuple(step * dtype.size for step in tensor.strides[: tensor.ndim]) if tensor.strides else None,
    }
    return np.asarray(loan), dtype


def _export(producer: Any, **wishes: Any) -> Any:
    """Older producers take fewer keywords."""
    for keywords in (wishes, {}) if wishes else ({},):
        with contextlib.suppress(TypeError, NotImplementedError):
            return producer.__dlpack__(max_version=_VERSION, **keywords)
    return producer.__dlpack__()


def _dtype_of(tensor: _Tensor) -> DType:
    name = _NAMED_CODES.get((tensor.code, tensor.bits), f"of DLPack's type {tensor.code}")
    if tensor.code in _FAMILIES:
        name = f"{_FAMILIES[tensor.code]}{tensor.bits}"
    if tensor.lanes != 1:
        raise BufferError(f"each of its elements is a vector of {tensor.lanes}")
    if name not in BY_NAME:
        raise BufferError(f"its elements are {name}, which the chip lacks")
    return BY_NAME[name]
