"""Runs a workload's OpenCL spellings on PoCL, on one core."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.workloads import Workload

HOW_TO_INSTALL = (
    "PoCL 7 is not installed: run `micromamba create -p ~/pocl -c conda-forge pocl-cpu=7.1` and `pip install pyopencl`,"
    " and set OCL_ICD_VENDORS=~/pocl/etc/OpenCL/vendors"
)
PRELUDE = """
#pragma OPENCL FP_CONTRACT OFF
#define GID ((int)get_global_id(0))
#define TID ((int)get_local_id(0))
#define LANE (TID & 31)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLL _Pragma("unroll")
#define GRID_STRIDE(i, n) for (int i = GID; i < (n); i += get_global_size(0))
#define LOAD_HALF(p, i) ((float)((global _Float16*)p)[i])
#define STORE_HALF(p, i, v) ((global _Float16*)p)[i] = (_Float16)(v)
static inline void add_float(global float* p, float v) {
    uint old, seen = as_uint(*p);
    do old = seen; while ((seen = atomic_cmpxchg((global uint*)p, old, as_uint(as_float(old) + v))) != old);
}
"""
ALIGNMENT = 128  # bytes
C_TYPES = {
    **{"float32": "float", "float16": "half", "bfloat16": "ushort"},
    **{"int32": "int", "int64": "long", "uint8": "uchar", "uint32": "uint"},
}


@functools.cache
def queue() -> Any:
    """Return a command queue, or None if there is no PoCL. Its caches are off, so that every build is cold."""
    os.environ.update(POCL_CPU_MAX_CU_COUNT="1", POCL_KERNEL_CACHE="0", PYOPENCL_NO_CACHE="1")
    try:
        import pyopencl as cl
    except ImportError:
        return None
    try:
        platforms = [each for each in cl.get_platforms() if "PoCL" in each.version or each.name == "Oclgrind"]
    except cl.Error:
        return None
    return cl.CommandQueue(cl.Context(platforms[0].get_devices()[:1])) if platforms else None


def source(work: Workload, body: str) -> str:
    parameters = (
        f"global {C_TYPES[each.dtype.name]}* restrict {name}"
        if isinstance(each, np.ndarray)
        else f"{type(each).__name__} {name}"
        for name, each in zip(work.kernel.signature.parameters, work.arguments, strict=True)
    )
    warps = "__attribute__((intel_reqd_sub_group_size(32)))" if "sub_group" in body else ""
    return f"{PRELUDE}{warps} kernel void entry({', '.join(parameters)}) {{\n{body}\n}}"


def _aligned_bytes(array: np.ndarray) -> np.ndarray:
    """PoCL gets NumPy's memory, as simtjit does, since its own has no huge pages."""
    room = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    room[start : start + array.nbytes] = array.reshape(-1).view(np.uint8)
    return room[start : start + array.nbytes]


class Build:
    def __init__(self, work: Workload, body: str) -> None:
        import pyopencl as cl

        self.work, self.text, context = work, source(work, body), queue().context
        self.arguments = [
            cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=_aligned_bytes(each))
            if isinstance(each, np.ndarray)
            else (np.int32 if isinstance(each, int) else np.float32)(each)
            for each in work.arguments
        ]

    def compiled(self, grid: tuple[int, ...] | None = None) -> Callable[[], None]:
        import pyopencl as cl

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            entry, block = cl.Program(queue().context, self.text).build().entry, self.work.block
        threads = tuple(np.multiply(grid or self.work.grid, block).tolist())
        return lambda: entry(queue(), threads, block, *self.arguments).wait()

    def output(self) -> np.ndarray:
        import pyopencl as cl

        result = np.empty_like(self.work.arguments[-1])
        cl.enqueue_copy(queue(), result.view(np.uint8), self.arguments[-1])
        return result
