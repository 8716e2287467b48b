"""`torch.npu`. It loads without torch."""

# ruff: noqa: F401, F811

from __future__ import annotations

import importlib
from types import SimpleNamespace
from typing import Any

from simtjit.compat import amp, memory, streams
from simtjit.compat.amp import (
    get_amp_supported_dtype,
    get_autocast_dtype,
    is_autocast_enabled,
    set_autocast_dtype,
    set_autocast_enabled,
)
from simtjit.compat.devices import current_device, device, device_of, index_of, set_device
from simtjit.compat.memory import (
    empty_cache,
    max_memory_allocated,
    max_memory_cached,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_cached,
    memory_reserved,
    memory_stats,
    memory_summary,
    reset_max_memory_allocated,
    reset_max_memory_cached,
    reset_peak_memory_stats,
)
from simtjit.compat.platform import get_platform_info
from simtjit.compat.streams import Event, Stream, current_stream, default_stream, set_stream, stream

DEVICE_NAME = "Ascend950PR_9579 (simtjit)"

StreamContext = stream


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
    return SimpleNamespace(name=DEVICE_NAME, total_memory=memory.TOTAL_BYTES, **get_device_limit())


def is_current_stream_capturing() -> bool:
    return False


def _is_in_bad_fork() -> bool:
    """torch asks this before it seeds a device."""
    return False


is_initialized = is_bf16_supported = is_available
get_stream_limit = get_device_limit


def _generator() -> Any:
    """Random npu tensors come from the CPU's generator."""
    return importlib.import_module("torch").default_generator


def manual_seed(seed: int) -> None:
    _generator().manual_seed(seed)


def seed() -> None:
    _generator().seed()


def initial_seed() -> int:
    return _generator().initial_seed()


def get_rng_state(device: Any = "npu") -> Any:
    return _generator().get_state()


def set_rng_state(new_state: Any, device: Any = "npu") -> None:
    _generator().set_state(new_state)


def get_rng_state_all() -> list[Any]:
    return [get_rng_state()]


def set_rng_state_all(new_states: Any) -> None:
    for state in new_states:
        set_rng_state(state)


manual_seed_all, seed_all = manual_seed, seed


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


# These wait for a card or tune it, and none changes a result here.
init = synchronize = ipc_collect = reset_accumulated_memory_stats = _nothing
set_compile_mode = set_option = set_per_process_memory_fraction = set_sync_debug_mode = set_op_timeout_ms = _nothing
config = SimpleNamespace(allow_internal_format=False)
matmul, conv = SimpleNamespace(allow_hf32=False), SimpleNamespace(allow_hf32=True)


class mstx:
    """Marks for the vendor's profiler."""

    mark = range_end = staticmethod(_nothing)
    range_start = staticmethod(lambda *args, **kwargs: 0)
    mstx_range = staticmethod(lambda *args, **kwargs: lambda function: function)
