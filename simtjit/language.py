"""PyPTO Pro's `pl` namespace: `import simtjit.language as pl`. Code under its decorators is strict."""

from __future__ import annotations

import types as _types
from typing import Any as _Any

from simtjit import strict_simt as simt  # noqa: F401
from simtjit.frontend.annotations import Extent as _Extent
from simtjit.frontend.annotations import Ptr as Ptr
from simtjit.frontend.annotations import Tensor as Tensor
from simtjit.frontend.annotations import Tile as Tile
from simtjit.frontend.python.state import suggestion as _suggestion
from simtjit.frontend.python.unimplemented import Unimplemented as _Unimplemented
from simtjit.library import pypto as _outer
from simtjit.runtime.decorators import jit as jit
from simtjit.runtime.decorators import vector_function as vector_function
from simtjit.runtime.variants import TilingKeyField as TilingKeyField
from simtjit.semantics.values import RoundMode as RoundMode
from simtjit.support import dtypes as _dtypes
from simtjit.support.vendor_errors import *  # noqa: F403

DataType = _dtypes.DType
DT_BOOL = _dtypes.BOOL
DT_INT8, DT_INT16, DT_INT32, DT_INT64 = _dtypes.INT8, _dtypes.INT16, _dtypes.INT32, _dtypes.INT64
DT_UINT8, DT_UINT16, DT_UINT32, DT_UINT64 = _dtypes.UINT8, _dtypes.UINT16, _dtypes.UINT32, _dtypes.UINT64
DT_FP16, DT_BF16, DT_FP32 = _dtypes.FP16, _dtypes.BF16, _dtypes.FP32
DT_FP8E4M3FN, DT_FP8E5M2 = _dtypes.FP8
DT_FP8E8M0, DT_HF8 = _dtypes.FP8_E8M0, _dtypes.HF8
DT_INT4, DT_UINT4, DT_FP4, DT_FP4E2M1, DT_FP4E1M2, DT_HF4 = _dtypes.NIBBLES
DYNAMIC, STATIC = _Extent.DYNAMIC, _Extent.STATIC
Input, Output = "Input", "Output"  # extras in a Tensor's annotation, for the vendor's profiler

system: _Any = _types.ModuleType(f"{__name__}.system", "Synchronisation within and among cores.")
vars(system).update(_outer.SYSTEM)
mutex, kernel = system, jit  # older spellings


def __getattr__(name: str) -> _Any:
    """The outer kernel's functions; for any other name, a stand-in that lets the file import."""
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _outer.NAMES[name] if name in _outer.NAMES else _Unimplemented(f"pl.{name}", _suggestion(name, __dir__()))


def __dir__() -> list[str]:
    return [name for name in (*globals(), *_outer.NAMES) if not name.startswith("_")]


__all__ = [name for name in __dir__() if name not in ("annotations", "abs", "min", "max", "sum", "range")]
