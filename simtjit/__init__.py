"""A JIT-accelerated warp simulator: runs Ascend 950 SIMT kernels on any CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

from simtjit import simt
from simtjit.compat import install
from simtjit.errors import CompileError, Error, KernelFault, LaunchError, PortabilityWarning
from simtjit.frontend.functions import Role
from simtjit.runtime.kernel import Kernel
from simtjit.settings import options

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "Error",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "PortabilityWarning",
    "install",
    "kernel",
    "options",
    "simt",
]


@overload
def kernel(function: Callable[..., Any], /, *, max_threads: int = 1024) -> Kernel: ...
@overload
def kernel(*, max_threads: int = 1024) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Callable[..., Any] | None = None, /, *, max_threads: int = 1024) -> Any:
    """Make a function a relaxed kernel. `max_threads` is the largest block, and the block of `k[n](...)`."""
    if function is None:
        return lambda function: Kernel(function, Role.RELAXED, max_threads)
    return Kernel(function, Role.RELAXED, max_threads)
