"""`pypto_pro.runtime.platform`: the simulated chip."""

from __future__ import annotations

from typing import Any, NamedTuple

from simtjit.library.pypto.tile_types import ROOMS
from simtjit.runtime.decorators import NpuArch, normalize_arch
from simtjit.support.settings import setting
from simtjit.support.vendor_errors import KeyNotFound

__all__ = ["NpuArch", "PlatformInfo", "get_memory_limit", "get_platform_info", "normalize_arch"]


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
    if normalize_arch(arch) is not NpuArch.DAV_3510 or name not in ROOMS:
        raise KeyNotFound(f"simtjit knows no limit for {name!r} on {arch}")
    return ROOMS[name].bytes
