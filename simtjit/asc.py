"""Ascend C's names, for relaxed kernels. Operators stay Python's, so `//` floors."""

from __future__ import annotations

import re as _re
from typing import Any

from simtjit.library.ascend_c import DEFERRED as _DEFERRED
from simtjit.library.ascend_c import NAMES as _NAMES
from simtjit.library.ascend_c import UNSUPPORTED as _UNSUPPORTED
from simtjit.runtime.kernel import Kernel as _Kernel

globals().update(_NAMES)
# `import *` must not replace the host's own builtins, which kernels can call anyway.
__all__ = [name for name in (*_NAMES, *_DEFERRED, *_UNSUPPORTED, "asc_vf_call") if name not in ("abs", "min", "max")]


def asc_vf_call(kernel: _Kernel, threads: Any, /, *args: Any, **kwargs: Any) -> None:
    """Run one block of `kernel` from the host. `threads` is a `dim3` or an integer."""
    kernel[1, threads](*args, **kwargs)


def __getattr__(name: str) -> Any:
    if name in _DEFERRED:
        return _DEFERRED[name]()
    mangled = _re.fullmatch(r"_[^_]\w*?(__\w+)", name)  # inside a class, Python spells `__hadd` as `_Class__hadd`
    for table in (_NAMES, _UNSUPPORTED):
        if (plain := mangled[1] if mangled else name) in table:
            return table[plain]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_NAMES, *_DEFERRED, "asc_vf_call"]
