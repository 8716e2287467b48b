"""Where a storage is: on the device, or pinned. All are the CPU's, so an attribute says which."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from simtjit.compat import devices, memory
from simtjit.tools.sanitizer.unwritten import is_sanitizing, leave_unwritten

_RECYCLED_BYTES = 1 << 16  # up to here, new memory holds the heap's leftovers; larger blocks tend to be zeros


def device_index(storage: Any) -> int | None:
    return getattr(storage, "_npu_index", None)


def placed(storage: Any, index: int) -> Any:
    """Return the storage, or a copy if it is not aligned, as the device's."""
    if storage.data_ptr() % memory.ALIGNMENT:
        padded = np.empty(storage.nbytes() + memory.ALIGNMENT, np.uint8)
        aligned = torch.from_numpy(padded[-padded.ctypes.data % memory.ALIGNMENT :][: storage.nbytes()])
        storage = aligned.untyped_storage().copy_(storage)
    mark(storage, index)
    return storage


def leave_empty(tensor: Any) -> None:
    """A small tensor gets poison even while the sanitizer is off, since a test may switch that on afterwards."""
    if tensor.layout is torch.strided and tensor.numel():
        storage = tensor.untyped_storage()
        if storage.nbytes() <= _RECYCLED_BYTES or is_sanitizing():
            leave_unwritten(storage, storage.data_ptr(), storage.nbytes(), str(tensor.dtype).removeprefix("torch."))


def mark(storage: Any, index: int) -> None:
    if device_index(storage) is None:
        memory.count(storage)
    storage._npu_index = index


def location_of(storage: Any) -> str | None:
    """For `torch.save`, whose files are then like a card's."""
    return None if device_index(storage) is None else f"npu:{device_index(storage)}"


def restore(storage: Any, location: str) -> Any:
    """For `torch.load`, which has applied `map_location`."""
    return placed(storage, devices.index_of(location)) if location.partition(":")[0] == "npu" else None


def pin_memory(tensor: Any, device: Any = None) -> Any:
    if not tensor.is_cpu:
        raise RuntimeError(f"cannot pin a tensor on {tensor.device}: only dense CPU tensors can be pinned")
    return tensor if is_pinned(tensor) else pinned(tensor.clone())


def pinned(tensor: Any) -> Any:
    tensor.untyped_storage()._is_pinned = True
    return tensor


def is_pinned(tensor: Any, device: Any = None) -> bool:
    return tensor.layout is torch.strided and hasattr(tensor.untyped_storage(), "_is_pinned")
