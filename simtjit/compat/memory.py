"""`torch.npu`'s memory queries. They count the storage of live device tensors; nothing is cached."""

from __future__ import annotations

import weakref
from types import SimpleNamespace
from typing import Any

ALIGNMENT = 512
TOTAL_BYTES = 128 << 30  # nominal: the host's memory is the real limit
_SEGMENT = 2 << 20  # the step in which memory is reserved

_bytes = SimpleNamespace(current=0, peak=0)


def count(storage: Any) -> None:
    size = -(-storage.nbytes() // ALIGNMENT) * ALIGNMENT
    _add(size)
    weakref.finalize(storage, _add, -size).atexit = False


def _add(size: int) -> None:
    _bytes.current += size
    _bytes.peak = max(_bytes.peak, _bytes.current)


def memory_allocated(device: Any = None) -> int:
    return _bytes.current


def max_memory_allocated(device: Any = None) -> int:
    return _bytes.peak


def memory_reserved(device: Any = None) -> int:
    return -(-_bytes.current // _SEGMENT) * _SEGMENT


def max_memory_reserved(device: Any = None) -> int:
    return -(-_bytes.peak // _SEGMENT) * _SEGMENT


def reset_peak_memory_stats(device: Any = None) -> None:
    _bytes.peak = _bytes.current


def mem_get_info(device: Any = None) -> tuple[int, int]:
    return max(TOTAL_BYTES - memory_reserved(), 0), TOTAL_BYTES


def memory_stats(device: Any = None) -> dict[str, int]:
    allocated, reserved = (memory_allocated(), max_memory_allocated()), (memory_reserved(), max_memory_reserved())
    stats = {"num_alloc_retries": 0, "num_ooms": 0}
    for name, (current, peak) in {"active": allocated, "allocated": allocated, "reserved": reserved}.items():
        stats |= {f"{name}_bytes.all.current": current, f"{name}_bytes.all.peak": peak}
    return stats


def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
    return "".join(f"{name:28}{value:>16,}\n" for name, value in memory_stats().items())


def empty_cache() -> None:
    pass


memory_cached, max_memory_cached = memory_reserved, max_memory_reserved
reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats
