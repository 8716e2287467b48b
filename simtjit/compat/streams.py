"""`torch.npu`'s streams and events. A launch has finished when it returns, so they have nothing to wait for."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

from simtjit.compat import devices


class Stream:
    def __init__(self, device: Any = None, priority: int = 0, **options: Any) -> None:
        self.npu_stream = self.stream_id = id(self)
        self.priority = priority
        with devices.device(device):
            self.device_index = devices.current_device()

    @property
    def device(self) -> Any:
        import torch

        return torch.device("npu", self.device_index)

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def wait_stream(self, stream: Stream) -> None:
        pass

    def wait_event(self, event: Event) -> None:
        pass

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def __enter__(self) -> Stream:
        _thread.outer.append(_thread.stream)
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        set_stream(_thread.outer.pop())


class Event:
    """Its times are the host's, and say nothing about the chip."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, **options: Any
    ) -> None:
        self._time, self.npu_event = 0.0, id(self)

    def record(self, stream: Stream | None = None) -> None:
        self._time = time.perf_counter()

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end_event: Event) -> float:
        return (end_event._time - self._time) * 1e3


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stream: Stream | None = None
        self.outer: list[Stream | None] = []


_thread = _Thread()
_defaults: dict[int, Stream] = {}


def default_stream(device: Any = None) -> Stream:
    made = Stream(device)
    return _defaults.setdefault(made.device_index, made)


def current_stream(device: Any = None) -> Stream:
    return _thread.stream or default_stream(device)


def set_stream(stream: Stream | None) -> None:
    _thread.stream = stream


@contextlib.contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    with stream or current_stream():
        yield
