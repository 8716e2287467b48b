"""Tensors on the "npu" device: ordinary CPU storage, under a subclass that reports the device.

A function mode turns a request for that device into one for the CPU, so torch's own kernels do all the work.
"""

from __future__ import annotations

import copy
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device
from torch.utils._pytree import tree_leaves
from torch.utils.backend_registration import rename_privateuse1_backend

from simtjit.host import npu, unsigned

ALIGNMENT = 512

Function = Callable[..., Any]


class NpuTensor(torch.Tensor):
    _index = 0

    @classmethod
    def __torch_function__(cls, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _run(func, args, kwargs or {})

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"{self.cpu()!r}".removesuffix(")") + f", device='npu:{self._index}')"

    def __format__(self, spec: str) -> str:
        return format(self.cpu(), spec) if spec or not self.dim() else repr(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return copy.deepcopy(self.detach().cpu()).to(self.device).requires_grad_(self.requires_grad)


class _Mode(TorchFunctionMode):
    def __torch_function__(self, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (
            kwargs.get("device") is None
            and _is_npu(default_device.CURRENT_DEVICE)
            and func in default_device._device_constructors()
        ):
            kwargs = {**kwargs, "device": default_device.CURRENT_DEVICE}
        asks_for_npu = _is_npu(kwargs.get("device")) or (func is torch.Tensor.to and any(map(_is_npu, args[1:])))
        return (
            _run(func, args, kwargs) if asks_for_npu and func is not torch._C._nn._parse_to else func(*args, **kwargs)
        )


def _is_npu(item: Any) -> bool:
    return isinstance(item, NpuTensor) or (
        isinstance(item, (str, torch.device)) and str(item).partition(":")[0] == "npu"
    )


def _is_device(item: Any) -> bool:
    return isinstance(item, (str, torch.device, torch.Tensor))


def _run(func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run on the CPU, and put the results on the device that torch would have chosen."""
    with torch._C.DisableTorchFunction():
        inputs = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        source = next((each._index for each in inputs if isinstance(each, NpuTensor)), None)
        attribute = getattr(getattr(func, "__self__", None), "__name__", None) if func.__name__ == "__get__" else None
        if attribute in ("device", "is_cpu") or func is torch.Tensor.get_device:
            return torch.device("npu", source or 0) if attribute == "device" else False if attribute else source
        requested = "cpu" if func is torch.Tensor.cpu else kwargs.get("device")
        if func is torch.Tensor.to and len(args) > 1 and _is_device(args[1]):
            requested = args[1]
            args = (
                (args[0], "cpu", *args[2:]) if not isinstance(requested, torch.Tensor) and _is_npu(requested) else args
            )
        target = source if requested is None else _index_of(requested)
        if "device" in kwargs and target is not None:
            kwargs = {**kwargs, "device": "cpu"}
        result = unsigned.call(func, args, kwargs)
        is_transfer = requested is not None and func in (
            torch.Tensor.to,
            torch.Tensor.cpu,
            torch.as_tensor,
            torch.asarray,
        )
        if is_transfer and target != getattr(args[0], "_index", None) and _shares_memory(result, args[0]):
            result = result.clone()  # a test may keep one side as its reference while a kernel overwrites the other
        for each in tree_leaves(result) if target is not None else ():
            if type(each) is torch.Tensor and not any(each is given for given in inputs):
                _adopt(each, target, is_new=not any(_shares_memory(each, given) for given in inputs))
        return result


def _index_of(device: Any) -> int | None:
    if isinstance(device, torch.Tensor):
        return getattr(device, "_index", None)
    return npu.index_of(device) if _is_npu(device) else None


def _shares_memory(result: torch.Tensor, given: Any) -> bool:
    if not isinstance(given, torch.Tensor):
        return isinstance(given, np.ndarray)
    is_dense = result.layout is given.layout is torch.strided
    return is_dense and result.untyped_storage().data_ptr() == given.untyped_storage().data_ptr()


def _adopt(tensor: Any, index: int | None, is_new: bool) -> None:
    if (
        is_new
        and tensor.layout is torch.strided
        and tensor.numel()
        and tensor._base is None
        and tensor.data_ptr() % ALIGNMENT
    ):
        storage = tensor.untyped_storage()
        padded = np.empty(storage.nbytes() + ALIGNMENT, np.uint8)
        aligned = torch.from_numpy(padded[-padded.ctypes.data % ALIGNMENT :][: storage.nbytes()]).untyped_storage()
        aligned.copy_(storage)
        tensor.data = torch.empty(0, dtype=tensor.dtype).set_(
            aligned, tensor.storage_offset(), tensor.shape, tensor.stride()
        )
    tensor.__class__, tensor._index = NpuTensor, index


_CpuGenerator = torch.Generator


class _AnyGenerator(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _CpuGenerator)


class _Generator(metaclass=_AnyGenerator):
    """Random npu tensors are made on the CPU, so their generators are CPU ones."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return _CpuGenerator("cpu" if _is_npu(device) else device)


_threads = threading.local()


def _activate() -> None:
    """Modes belong to a thread. Others get this one from `set_device`, which a card needs them to call too."""
    if not getattr(_threads, "has_mode", False):
        _threads.has_mode = True
        _Mode().__enter__()  # type: ignore[no-untyped-call]


def _to_npu(self: Any, device: Any = None, non_blocking: bool = False) -> Any:
    _activate()
    return self.to(f"npu:{npu.index_of(device)}")


def extend_torch() -> None:
    rename_privateuse1_backend("npu")  # lets `torch.device` parse the name
    torch.npu = sys.modules["torch.npu"] = npu  # type: ignore[attr-defined]
    torch.Tensor.npu = torch.nn.Module.npu = _to_npu  # type: ignore[attr-defined]
    torch.Tensor.is_npu = property(lambda self: isinstance(self, NpuTensor))  # type: ignore[attr-defined]
    torch.Generator = _Generator  # type: ignore[misc]
    npu.on_set_device.append(_activate)
    _activate()
