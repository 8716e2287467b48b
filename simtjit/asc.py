"""Ascend C's names, for relaxed kernels. Operators stay Python's, so `//` floors."""

from __future__ import annotations

import re as _re
from typing import Any

from simtjit.ascend import DEFERRED as _DEFERRED
from simtjit.ascend import NAMES as _NAMES
from simtjit.runtime.kernel import Kernel as _Kernel

globals().update(_NAMES)
# `import *` must not replace the host's own builtins, which kernels can call anyway.
__all__ = [name for name in (*_NAMES, *_DEFERRED, "asc_vf_call") if name not in ("abs", "min", "max")]


def asc_vf_call(kernel: _Kernel, threads: Any, /, *args: Any, **kwargs: Any) -> None:
    """Run one block of `kernel` from the host. `threads` is a `dim3` or an integer."""
    kernel[1, threads](*args, **kwargs)


def __getattr__(name: str) -> Any:
    if name in _DEFERRED:
        return _DEFERRED[name]()
    mangled = _re.fullmatch(r"_[^_]\w*?(__\w+)", name)  # inside a class, Python spells `__hadd` as `_Class__hadd`
    if mangled and mangled[1] in _NAMES:
        return _NAMES[mangled[1]]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_NAMES, *_DEFERRED, "asc_vf_call"]
