"""A JIT-accelerated warp simulator: runs Ascend 950 SIMT kernels on any CPU.

PYTEST_DONT_REWRITE, or pytest warns when `simtjit run -m pytest` has imported this first.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from simtjit.support.errors import CompileError, Error, HazardError, KernelFault, LaunchError, PortabilityWarning
from simtjit.support.settings import options

if TYPE_CHECKING:
    from simtjit import simt
    from simtjit.compat.imports import install
    from simtjit.cpp.loading import load
    from simtjit.cpp.structs import tensor_list
    from simtjit.frontend.annotations import Const
    from simtjit.runtime.decorators import kernel
    from simtjit.runtime.kernel import Kernel
    from simtjit.tools.debugger.tracing import trace
    from simtjit.tools.profiler.profiles import load_profile, profile
    from simtjit.tools.profiler.storage import FormatError
    from simtjit.tools.profiler.tuning import autotune
    from simtjit.tools.sanitizer.report import sanitize
    from simtjit.tools.sanitizer.unwritten import empty

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "Const",
    "Error",
    "FormatError",
    "HazardError",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "PortabilityWarning",
    "autotune",
    "empty",
    "install",
    "kernel",
    "load",
    "load_profile",
    "options",
    "profile",
    "sanitize",
    "simt",
    "tensor_list",
    "trace",
]

# Every pytest run imports this package for its plugin, so the compiler and NumPy load only on first use.
_HOMES = {
    "Const": "frontend.annotations",
    "install": "compat.imports",
    "kernel": "runtime.decorators",
    "Kernel": "runtime.decorators",
    "load": "cpp.loading",
    "tensor_list": "cpp.structs",
    "sanitize": "tools.sanitizer.report",
    "empty": "tools.sanitizer.unwritten",
    "trace": "tools.debugger.tracing",
    "profile": "tools.profiler.profiles",
    "load_profile": "tools.profiler.profiles",
    "autotune": "tools.profiler.tuning",
    "FormatError": "tools.profiler.storage",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"simtjit.{_HOMES[name]}"), name)
    if name in ("simt", "language", "asc"):
        return importlib.import_module(f"simtjit.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
