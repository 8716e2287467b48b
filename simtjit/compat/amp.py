"""`torch.npu.amp`: torch's own mixed precision, with the device filled in. It loads without torch."""

from __future__ import annotations

import importlib
from typing import Any


def _torch() -> Any:
    return importlib.import_module("torch")


def autocast(enabled: bool = True, dtype: Any = None, cache_enabled: bool = True) -> Any:
    return _torch().autocast("npu", dtype, enabled, cache_enabled)


def GradScaler(*args: Any, **kwargs: Any) -> Any:
    return _torch().amp.GradScaler("npu", *args, **kwargs)


def custom_fwd(fwd: Any = None, *, cast_inputs: Any = None) -> Any:
    return _torch().amp.custom_fwd(fwd, device_type="npu", cast_inputs=cast_inputs)


def custom_bwd(bwd: Any) -> Any:
    return _torch().amp.custom_bwd(bwd, device_type="npu")


def get_amp_supported_dtype() -> list[Any]:
    return [_torch().float16, _torch().bfloat16]


def is_autocast_enabled() -> bool:
    return _torch().is_autocast_enabled("npu")


def set_autocast_enabled(enable: bool) -> None:
    _torch().set_autocast_enabled("npu", enable)


def get_autocast_dtype() -> Any:
    return _torch().get_autocast_dtype("npu")


def set_autocast_dtype(dtype: Any) -> None:
    _torch().set_autocast_dtype("npu", dtype)
