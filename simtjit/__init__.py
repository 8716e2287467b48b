"""A JIT-accelerated warp simulator: runs Ascend 950 SIMT kernels on any CPU."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from simtjit.errors import CompileError, Error, HazardError, KernelFault, LaunchError, PortabilityWarning
from simtjit.settings import options

if TYPE_CHECKING:
    from simtjit import simt
    from simtjit.debugger.tracing import trace
    from simtjit.host.imports import install
    from simtjit.profiler.profiles import load_profile, profile
    from simtjit.profiler.storage import FormatError
    from simtjit.runtime.decorators import kernel
    from simtjit.runtime.kernel import Kernel
    from simtjit.sanitizer.report import sanitize

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "Error",
    "FormatError",
    "HazardError",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "PortabilityWarning",
    "install",
    "kernel",
    "load_profile",
    "options",
    "profile",
    "sanitize",
    "simt",
    "trace",
]

# Every pytest run imports this package for its plugin, so the compiler and NumPy load only on first use.
_HOMES = {
    "install": "host.imports",
    "kernel": "runtime.decorators",
    "Kernel": "runtime.kernel",
    "sanitize": "sanitizer.report",
    "trace": "debugger.tracing",
    "profile": "profiler.profiles",
    "load_profile": "profiler.profiles",
    "FormatError": "profiler.storage",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"simtjit.{_HOMES[name]}"), name)
    if name in ("simt", "language", "asc"):
        return importlib.import_module(f"simtjit.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
