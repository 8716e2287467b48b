"""Ascend C's names, for relaxed kernels. Operators stay Python's, so `//` floors."""

from __future__ import annotations

from typing import Any

import numpy as _np

from simtjit import dtypes as _dtypes
from simtjit.frontend.vocabulary import BuiltinVariable as _BuiltinVariable
from simtjit.ops import OPS as _OPS
from simtjit.ops import Intrinsic as _Intrinsic
from simtjit.runtime.kernel import Kernel as _Kernel
from simtjit.semantics.values import Dim3 as _Dim3

int8_t, int16_t, int32_t, int64_t = _np.int8, _np.int16, _np.int32, _np.int64
uint8_t, uint16_t, uint32_t, uint64_t = _np.uint8, _np.uint16, _np.uint32, _np.uint64
half, half2 = _np.float16, _dtypes.HALF2.numpy
make_half2 = _Intrinsic("make_half2")

dim3 = _Dim3
threadIdx = _BuiltinVariable("threadIdx", _OPS["thread_idx"])
blockIdx = _BuiltinVariable("blockIdx", _OPS["block_idx"])
blockDim = _BuiltinVariable("blockDim", _OPS["block_dim"])
gridDim = _BuiltinVariable("gridDim", _OPS["grid_dim"])
warpSize = _np.int32(_dtypes.WARP_SIZE)

laneid = _Intrinsic("lane_id", "laneid")
lanemask_eq = _Intrinsic("lanemask_eq")
lanemask_lt = _Intrinsic("lanemask_lt")
lanemask_le = _Intrinsic("lanemask_le")
lanemask_gt = _Intrinsic("lanemask_gt")
lanemask_ge = _Intrinsic("lanemask_ge")

asc_shfl = _Intrinsic("warp_shfl", "asc_shfl", ["var"])
asc_shfl_up = _Intrinsic("warp_shfl_up", "asc_shfl_up", ["var"])
asc_shfl_down = _Intrinsic("warp_shfl_down", "asc_shfl_down", ["var"])
asc_shfl_xor = _Intrinsic("warp_shfl_xor", "asc_shfl_xor", ["var"])
asc_all = _Intrinsic("warp_all", "asc_all")
asc_any = _Intrinsic("warp_any", "asc_any")
asc_ballot = _Intrinsic("warp_ballot", "asc_ballot")
asc_activemask = _Intrinsic("warp_active_mask", "asc_activemask")
asc_reduce_add = _Intrinsic("warp_reduce_add", "asc_reduce_add")
asc_reduce_max = _Intrinsic("warp_reduce_max", "asc_reduce_max")
asc_reduce_min = _Intrinsic("warp_reduce_min", "asc_reduce_min")

asc_syncthreads = _Intrinsic("syncthreads", "asc_syncthreads")
asc_atomic_add = _Intrinsic("atomic_add", "asc_atomic_add")


def asc_vf_call(kernel: _Kernel, threads: _Dim3 | int, /, *args: Any, **kwargs: Any) -> None:
    """Run one block of `kernel`, from the host."""
    kernel[1, threads](*args, **kwargs)


def __getattr__(name: str) -> Any:
    if name == "bfloat16_t":  # importing ml_dtypes takes over a second
        return _dtypes.BF16.numpy.type
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
