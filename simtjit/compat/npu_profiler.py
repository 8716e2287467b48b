"""`torch_npu.profiler`. It takes the vendor's calls, and records and writes nothing: there is no card to time."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

ProfilerActivity = enum.Enum("ProfilerActivity", "CPU NPU")
ProfilerAction = enum.Enum("ProfilerAction", "NONE WARMUP RECORD RECORD_AND_SAVE")
ProfilerLevel = enum.Enum("ProfilerLevel", "Level0 Level1 Level2 Level_none")
ExportType = enum.Enum("ExportType", "Db Text")
HostSystem = enum.Enum("HostSystem", "CPU MEM DISK NETWORK OSRT")
AiCMetrics = enum.Enum(
    "AiCMetrics",
    "AiCoreNone ArithmeticUtilization L2Cache Memory MemoryAccess MemoryL0 MemoryUB PipeUtilization "
    "ResourceConflictRatio",
)


def supported_activities() -> set[Any]:
    return set(ProfilerActivity)


def supported_profiler_level() -> set[Any]:
    return set(ProfilerLevel)


def supported_ai_core_metrics() -> set[Any]:
    return set(AiCMetrics)


def supported_export_type() -> set[Any]:
    return set(ExportType)


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def schedule(*args: Any, **kwargs: Any) -> Callable[[int], Any]:
    return lambda step: ProfilerAction.NONE


def tensorboard_trace_handler(*args: Any, **kwargs: Any) -> Callable[..., None]:
    return _nothing


class _ExperimentalConfig:
    __init__ = _nothing


class profile:
    def __init__(self, **options: Any) -> None:
        self.step_num = 0

    def __enter__(self) -> profile:
        return self

    def step(self) -> None:
        self.step_num += 1

    __exit__ = start = stop = add_metadata = add_metadata_json = _nothing
    export_chrome_trace = export_stacks = export_memory_timeline = _nothing
