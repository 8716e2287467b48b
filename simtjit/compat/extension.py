"""Adds the "npu" device to torch, as importing the real `torch_npu` does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.utils import checkpoint
from torch.utils.backend_registration import rename_privateuse1_backend

from simtjit.compat import amp, devices, memory, npu, storages, streams, tensors

_BEFORE_TORCHS_OWN = 7  # a priority among the places that `torch.load` restores to
_TENSOR_KINDS = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")

# What `torch.accelerator` would ask of a backend in C++, with `torch.npu`'s name for it.
_ACCELERATOR = {
    **dict.fromkeys(("current_device_index", "current_device_idx"), "current_device"),
    **dict.fromkeys(("set_device_index", "set_device_idx"), "set_device"),
    **{"device_index": "device", "get_memory_info": "mem_get_info"},
    **{name: name for name in ("current_stream", "set_stream", "synchronize", "empty_cache", "memory_stats")},
    **{name: name for name in ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")},
    **{name: name for name in ("reset_peak_memory_stats", "reset_accumulated_memory_stats")},
}

_CpuGenerator = torch.Generator


class _AnyGenerator(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _CpuGenerator)


class _Generator(metaclass=_AnyGenerator):
    """Random npu tensors are made on the CPU, so their generators are CPU ones."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return _CpuGenerator("cpu" if tensors.names_npu(device) else device)


def _for_any_device(torchs: type, ours: type, make: Callable[..., Any]) -> type:
    """Return a `torch.Stream` or `torch.Event` that knows the device. torch itself derives classes from it."""

    class Either(type):
        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, (torchs, ours)) if cls is made else super().__instancecheck__(instance)

        def __subclasscheck__(cls, subclass: type) -> bool:
            return issubclass(subclass, (torchs, ours)) if cls is made else super().__subclasscheck__(subclass)

        def __call__(cls, *args: Any, **options: Any) -> Any:
            device = args[0] if args else options.get("device")
            if cls is not made or len(args) > 1 or "stream_id" in options:
                return super().__call__(*args, **options)
            if device is not None and not tensors.names_npu(device):
                return torchs(*args, **options)
            return make(**{**options, "device": device})

    made = Either(torchs.__name__, (torchs,), {"__module__": "torch"})
    return made


def _to_npu(self: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    tensors.activate()
    return self.to(f"npu:{devices.index_of(device)}", **options)


def _storage_to_npu(self: Any, device: Any = None, non_blocking: bool = False) -> Any:
    index = devices.index_of(device)
    return self if storages.device_index(self) == index else storages.placed(self.clone(), index)


def _typed_constructor(name: str) -> Any:
    return lambda *args, device=None: _to_npu(getattr(torch, name)(*args), device)


def extend_torch() -> None:
    rename_privateuse1_backend("npu")  # lets `torch.device` parse the name
    sys.modules.update(
        {"torch.npu": npu, "torch.npu.amp": amp, "torch.npu.memory": memory, "torch.npu.streams": streams}
    )
    backward = torch.autograd.function.BackwardCFunction
    module_of: Any = getattr(torch, "get_device_module", None)
    additions: dict[Any, dict[str, Any]] = {
        torch: {
            "npu": npu,
            "Generator": _Generator,
            "Stream": _for_any_device(torch.Stream, streams.Stream, streams.Stream),
            "Event": _for_any_device(torch.Event, streams.Event, lambda device, **options: streams.Event(**options)),
            "get_device_module": lambda device=None: module_of("npu" if device is None else device),
        },
        npu: {
            **{f"{kind}Tensor": _typed_constructor(f"{kind}Tensor") for kind in _TENSOR_KINDS},
            "default_generators": (torch.default_generator,),
            "OutOfMemoryError": torch.cuda.OutOfMemoryError,
        },
        torch.UntypedStorage: {"npu": _storage_to_npu},
        backward: {"apply": tensors.with_device_gradients(backward.apply)},
        torch.nn.Parameter: {"__new__": staticmethod(tensors.new_parameter)},
        torch.nn.Module: {"npu": _to_npu},
        torch.Tensor: {
            "npu": _to_npu,
            "is_npu": property(lambda self: isinstance(self, tensors.NpuTensor)),
            "pin_memory": storages.pin_memory,
            "is_pinned": storages.is_pinned,
            "set_": tensors.set_storage,
        },
    }
    if engine := getattr(torch.autograd, "_engine_run_backward", None):  # from torch 2.3
        additions[torch.autograd] = {"_engine_run_backward": tensors.with_the_device(engine)}
        # A checkpoint compares what its two runs saved, and the first saved it with the device switched off.
        checks = checkpoint._allowed_determinism_checks_to_fns
        checks["default"] = tensors.without_the_device(checks["default"])
    if hasattr(torch, "accelerator"):  # from torch 2.6
        additions[torch.accelerator] = {name: getattr(npu, ours) for name, ours in _ACCELERATOR.items()}
    for owner, members in additions.items():
        for name, member in members.items():
            setattr(owner, name, member)
    torch.serialization.register_package(_BEFORE_TORCHS_OWN, storages.location_of, storages.restore)
    for kind in (tensors.NpuTensor, tensors.NpuParameter):
        ForkingPickler.register(kind, tensors.reduce_for_sharing)
    devices.on_set_device.append(tensors.activate)
    tensors.activate()
