"""`pypto_pro.runtime.platform`: the simulated chip."""

from __future__ import annotations

from typing import Any, NamedTuple

from simtjit.runtime.decorators import NpuArch, normalize_arch
from simtjit.semantics.cores import UB_BYTES
from simtjit.support.settings import setting
from simtjit.support.vendor_errors import KeyNotFound

__all__ = ["NpuArch", "PlatformInfo", "get_memory_limit", "get_platform_info", "normalize_arch"]

_MEMORY_LIMITS = {"Vec": UB_BYTES, "Mat": 524288, "Left": 65536, "Right": 65536, "Acc": 262144}


class PlatformInfo(NamedTuple):
    soc_version: str
    arch: NpuArch
    cube_core_num: int
    vector_core_num: int
    core_num: int  # the Cube count


def get_platform_info(force_refresh: bool = False) -> PlatformInfo:
    cores = setting("cores")
    cubes = max(cores // 2, 1)
    return PlatformInfo("DAV_3510", NpuArch.DAV_3510, cubes, cores, cubes)


def get_memory_limit(arch: Any, space: Any) -> int:
    """Return the bytes that Tiles may take in one of a core's memories."""
    name = getattr(space, "name", space)
    if normalize_arch(arch) is not NpuArch.DAV_3510 or name not in _MEMORY_LIMITS:
        raise KeyNotFound(f"simtjit knows no limit for {name!r} on {arch}")
    return _MEMORY_LIMITS[name]
