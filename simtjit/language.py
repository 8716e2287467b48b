"""PyPTO Pro's `pl` namespace: `import simtjit.language as pl`. Code under its decorators is strict."""

from __future__ import annotations

import warnings as _warnings
from collections.abc import Callable
from typing import Any

from simtjit import dtypes as _dtypes
from simtjit import strict_simt as simt  # noqa: F401
from simtjit import vendor_errors as _vendor_errors
from simtjit.errors import Refusal as _Refusal
from simtjit.frontend import outer as _outer
from simtjit.frontend.functions import Extent as _Extent
from simtjit.frontend.functions import Role as _Role
from simtjit.frontend.functions import Tensor as Tensor
from simtjit.frontend.source import caller_position as _caller_position
from simtjit.runtime.kernel import Kernel as _Kernel
from simtjit.semantics.values import RoundMode as RoundMode
from simtjit.vendor_errors import *  # noqa: F403

DataType = _dtypes.DType
DT_BOOL = _dtypes.BOOL
DT_INT8, DT_INT16, DT_INT32, DT_INT64 = _dtypes.INT8, _dtypes.INT16, _dtypes.INT32, _dtypes.INT64
DT_UINT8, DT_UINT16, DT_UINT32, DT_UINT64 = _dtypes.UINT8, _dtypes.UINT16, _dtypes.UINT32, _dtypes.UINT64
DT_FP16, DT_BF16, DT_FP32 = _dtypes.FP16, _dtypes.BF16, _dtypes.FP32
DT_FP8E4M3FN, DT_FP8E5M2 = _dtypes.FP8
DYNAMIC, STATIC = _Extent.DYNAMIC, _Extent.STATIC
ND, Input, Output = "ND", "Input", "Output"  # extras in a Tensor's annotation, none of which changes a result

range = _outer.RANGE
section_vector = _outer.SECTION_VECTOR
get_block_idx, get_block_num = _outer.GET_BLOCK_IDX, _outer.GET_BLOCK_NUM
get_subblock_idx, get_subblock_num = _outer.GET_SUBBLOCK_IDX, _outer.GET_SUBBLOCK_NUM

_NO_EFFECT = ("auto_mutex", "name", "sanitizer", "compile_timeout", "sk_cap")
_NOT_IMPLEMENTED = ("tiling_key", "datatype", "pipeline")


def vector_function(function: Callable[..., Any] | None = None, /, *, mode: Any = None, max_threads: Any = None) -> Any:
    """With `mode="simt"`, make an entry if `max_threads` is given, and a helper function if not."""
    if function is None and mode is None and max_threads is None:
        raise _refused(_vendor_errors.NotSupported, "`vector_function()` needs a mode", 'write `mode="simt"`')
    _check_mode(mode, max_threads)
    role = _Role.SIMD if mode != "simt" else _Role.HELPER if max_threads is None else _Role.ENTRY
    return _decorate(function, role, max_threads)


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    mode: Any = None,
    max_threads: Any = None,
    arch: Any = None,
    **others: Any,
) -> Any:
    """Make an outer kernel or, with `mode="simt"` and `max_threads`, a standalone SIMT kernel."""
    _check_mode(mode, max_threads)
    _check_arch(arch)
    for name, value in others.items():
        if name not in _NO_EFFECT + _NOT_IMPLEMENTED:
            raise _refused(_vendor_errors.InvalidArgument, f"`jit` has no keyword `{name}`", "remove it")
        if name in _NOT_IMPLEMENTED and value is not None:
            raise _refused(_vendor_errors.NotSupported, f"simtjit does not implement `{name}`", "remove it")
    return _decorate(function, _Role.STANDALONE if mode == "simt" else _Role.OUTER, max_threads)


def _decorate(function: Callable[..., Any] | None, role: _Role, max_threads: Any) -> Any:
    if function is None:
        return lambda function: _Kernel(function, role, max_threads)
    return _Kernel(function, role, max_threads)


def _check_mode(mode: Any, max_threads: Any) -> None:
    if mode not in (None, "simd", "simt"):
        raise _refused(_vendor_errors.InvalidVal, f"there is no mode {mode!r}", 'write `mode="simt"`')
    if max_threads is not None and mode != "simt":
        raise _refused(_vendor_errors.InvalidVal, "`max_threads` is for SIMT functions", 'add `mode="simt"`')


def _check_arch(arch: Any) -> None:
    name = "3510" if arch is None else str(arch).strip().lower()
    if name == "a5":
        _warnings.warn('`arch="a5"` is deprecated; write `arch="3510"`', DeprecationWarning, stacklevel=3)
    elif name != "3510":
        category = _vendor_errors.NotSupported if name in ("a2", "a3", "a6") else _vendor_errors.InvalidVal
        raise _refused(category, f"simtjit simulates the Ascend 950, not {arch!r}", "leave `arch` out")


def _refused(category: Any, problem: str, advice: str) -> Exception:
    position = _caller_position()
    assert position is not None
    return _Refusal(category, problem, advice).compile_error(position, strict=True)
