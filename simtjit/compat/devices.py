"""Which device is current."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

_current = 0
on_set_device: list[Callable[[], None]] = []


def index_of(device: Any) -> int:
    """Return the number in an int, in a string such as "npu:1", or in a `torch.device`."""
    name, _, number = f"npu:{device}".partition(":") if isinstance(device, int) else str(device or "npu").partition(":")
    if name != "npu" or (number and not number.isdigit()):
        raise RuntimeError(f"{device!r} is not an npu device")
    return int(number) if number else _current


def current_device() -> int:
    return _current


def set_device(device: Any) -> None:
    """As in torch, a negative number changes nothing."""
    global _current
    _current = index_of(None if isinstance(device, int) and device < 0 else device)
    for action in on_set_device:
        action()


@contextlib.contextmanager
def device(device: Any) -> Iterator[None]:
    previous = current_device()
    set_device(device)
    try:
        yield
    finally:
        set_device(previous)


def device_of(obj: Any) -> contextlib.AbstractContextManager[None]:
    return device(obj.device if obj.is_npu else None)
