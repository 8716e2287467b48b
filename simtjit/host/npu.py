"""`torch.npu`. A launch has finished when it returns, so streams and events have nothing to wait for."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from simtjit.host.platform import get_platform_info

DEVICE_NAME = "Ascend950PR_9579 (simtjit)"

_state = SimpleNamespace(device=0, stream=None)
on_set_device: list[Callable[[], None]] = []


class Stream:
    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.npu_stream = id(self)

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def wait_stream(self, stream: Stream) -> None:
        pass

    def wait_event(self, event: Event) -> None:
        pass


class Event:
    """Its times are the host's, and say nothing about the chip."""

    def __init__(self, enable_timing: bool = False, **options: Any) -> None:
        self._time = 0.0

    def record(self, stream: Stream | None = None) -> None:
        self._time = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: Event) -> float:
        return (end._time - self._time) * 1e3


_DEFAULT_STREAM = Stream()


def default_stream(device: Any = None) -> Stream:
    return _DEFAULT_STREAM


def current_stream(device: Any = None) -> Stream:
    return _state.stream or _DEFAULT_STREAM


@contextlib.contextmanager
def stream(chosen: Stream | None) -> Iterator[None]:
    previous, _state.stream = _state.stream, chosen
    try:
        yield
    finally:
        _state.stream = previous


def index_of(device: Any) -> int:
    """Return the number in an int, in a string such as "npu:1", or in a `torch.device`."""
    name, _, number = f"npu:{device}".partition(":") if isinstance(device, int) else str(device or "npu").partition(":")
    if name != "npu" or (number and not number.isdigit()):
        raise RuntimeError(f"{device!r} is not an npu device")
    return int(number) if number else _state.device


def set_device(device: Any) -> None:
    _state.device = index_of(device)
    for action in on_set_device:
        action()


@contextlib.contextmanager
def device(chosen: Any) -> Iterator[None]:
    previous = current_device()
    set_device(chosen)
    try:
        yield
    finally:
        set_device(previous)


def current_device() -> int:
    return _state.device


def device_count() -> int:
    return 1


def is_available() -> bool:
    return True


def get_device_name(device: Any = None) -> str:
    return DEVICE_NAME


def get_soc_version() -> int:
    return 260


def get_device_limit(device: Any = None) -> dict[str, int]:
    chip = get_platform_info()
    return {"cube_core_num": chip.cube_core_num, "vector_core_num": chip.vector_core_num}


def get_device_properties(device: Any = None) -> Any:
    return SimpleNamespace(name=DEVICE_NAME, **get_device_limit())


def memory_reserved(device: Any = None) -> int:
    return 0


def synchronize(device: Any = None) -> None:
    pass


def empty_cache() -> None:
    pass


def manual_seed(seed: int) -> None:
    """Random npu tensors come from the CPU's generator."""
    import torch

    torch.default_generator.manual_seed(seed)


def _is_in_bad_fork() -> bool:
    """torch asks this before it seeds a device."""
    return False


is_initialized, get_stream_limit, manual_seed_all, init = is_available, get_device_limit, manual_seed, empty_cache
memory_allocated = max_memory_allocated = memory_reserved
