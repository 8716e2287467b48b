"""The decorators of both levels of the language."""

from __future__ import annotations

import enum
import functools
import warnings
from collections.abc import Callable
from typing import Any, overload

from simtjit.frontend.annotations import Ptr, Tensor
from simtjit.frontend.python.program import PythonSource
from simtjit.frontend.python.wrappers import unwrapped
from simtjit.frontend.source import Role
from simtjit.runtime.kernel import Kernel
from simtjit.runtime.variants import Variants
from simtjit.semantics.dialects import STRICT
from simtjit.support.callers import caller_position
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidType, InvalidVal, NotSupported

Function = Callable[..., Any]

_NO_EFFECT = ("name", "sanitizer", "compile_timeout", "sk_cap")

Kernel._source_of = PythonSource


class NpuArch(enum.Enum):
    DAV_1001 = "1001"
    DAV_2201 = "2201"
    DAV_3510 = "3510"
    DAV_9201 = "9201"
    DAV_UNKNOWN = "unknown"

    def __str__(self) -> str:
        return self.value


def normalize_arch(arch: Any) -> NpuArch:
    name = "3510" if arch is None else str(arch).strip().lower()
    if name == "a5":
        warnings.warn('the architecture "a5" is now called "3510"', DeprecationWarning, stacklevel=3)
    try:
        return NpuArch({"a2": "2201", "a3": "2201", "a5": "3510", "a6": "9201"}.get(name, name))
    except ValueError:
        raise _refused(InvalidVal, f"there is no architecture {arch!r}", "leave `arch` out") from None


@overload
def kernel(function: Function, /, *, max_threads: int = 1024) -> Kernel: ...
@overload
def kernel(*, max_threads: int = 1024) -> Callable[[Function], Kernel]: ...
def kernel(function: Function | None = None, /, *, max_threads: int = 1024) -> Any:
    """Make a function a relaxed kernel. `max_threads` is the largest block, and the block of `k[n](...)`."""
    return _decorate(function, lambda function: Kernel(function, Role.RELAXED, max_threads))


def vector_function(function: Function | None = None, /, *, mode: Any = None, max_threads: Any = None) -> Any:
    """With `mode="simt"`, make an entry if `max_threads` is given, and a helper function if not."""
    if function is None and mode is None and max_threads is None:
        raise _refused(NotSupported, "`vector_function()` needs a mode", 'write `mode="simt"`')
    _check_mode(mode, max_threads)
    role = Role.SIMD if mode != "simt" else Role.HELPER if max_threads is None else Role.ENTRY
    return _decorate(function, lambda function: Kernel(function, role, max_threads))


def simt_function(function: Function | None = None, /, *, max_threads: Any = None) -> Any:
    """The older spelling of `vector_function(mode="simt")`."""
    return vector_function(function, mode="simt", max_threads=max_threads)


def jit(
    function: Function | None = None,
    /,
    *,
    mode: Any = None,
    max_threads: Any = None,
    arch: Any = None,
    auto_mutex: Any = True,
    tiling_key: Any = None,
    datatype: Any = None,
    pipeline: Any = None,
    **others: Any,
) -> Any:
    """Make an outer kernel or, with `mode="simt"` and `max_threads`, a standalone SIMT kernel."""
    _check_mode(mode, max_threads)
    for name in others.keys() - _NO_EFFECT:
        raise _refused(InvalidArgument, f"`jit` has no keyword `{name}`", "remove it")
    if not isinstance(auto_mutex, bool) or not isinstance(datatype or {}, dict):
        raise _refused(InvalidType, "`auto_mutex` must be a bool, and `datatype` a dict", "")
    if mode == "simt" and (tiling_key or datatype or pipeline is not None or others.get("sanitizer")):
        raise _refused(
            InvalidArgument, "a standalone kernel takes no `tiling_key`, `datatype`, `pipeline` or `sanitizer`", ""
        )
    chip = normalize_arch(arch)
    lacks = (
        "software pipelining (`pipeline=`)"
        if pipeline is not None
        else ""
        if chip is NpuArch.DAV_3510
        else f"the architecture {chip}"
    )

    def decorate(function: Function) -> Any:
        if isinstance(function, Kernel) and function.role is Role.OUTER:  # the vendor's passes it on, as plain Python
            return function
        if mode != "simt" and callable(function) and not _has_kernel_annotation(function):
            return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))
        role = Role.STANDALONE if mode == "simt" else Role.OUTER
        return Kernel(function, role, max_threads, Variants(tiling_key, datatype or {}), auto_mutex, lacks)

    return _decorate(function, decorate)


def _has_kernel_annotation(function: Function) -> bool:
    """A postponed annotation may be one, unless it is plainly a builtin type."""
    annotations = getattr(function, "__annotations__", {}).values()
    plain = ("int", "float", "bool", "str", "None")
    return any(
        each not in plain if isinstance(each, str) else isinstance(each, (Tensor, Ptr, DType)) for each in annotations
    )


def _decorate(function: Function | None, decorate: Callable[[Function], Any]) -> Any:
    return functools.partial(_decorate, decorate=decorate) if function is None else decorate(unwrapped(function))


def _check_mode(mode: Any, max_threads: Any) -> None:
    if mode not in (None, "simd", "simt"):
        raise _refused(InvalidVal, f"there is no mode {mode!r}", 'write `mode="simt"`')
    if max_threads is not None and mode != "simt":
        raise _refused(InvalidVal, "`max_threads` is for SIMT functions", 'add `mode="simt"`')


def _refused(category: Any, problem: str, advice: str) -> Exception:
    position = caller_position()
    assert position is not None
    return STRICT.compile_error(Refusal(category, problem, advice), position)
