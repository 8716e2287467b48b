"""An array from outside a relaxed kernel is a read-only table, which is compiled into it."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

import numpy as np

from simtjit.semantics.context import TypingContext
from simtjit.semantics.indexing import dense_view
from simtjit.semantics.values import named_dtype
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import BOOL, FP32
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, OutOfRange

MAX_TABLE_BYTES = 64 * 1024


def table_of(array: Any, context: TypingContext, name: str) -> ArrayView:
    if id(array) not in context.tables:
        context.tables[id(array)] = array, _read(array, context, name)
    return context.tables[id(array)][1]


def _read(array: Any, context: TypingContext, name: str) -> ArrayView:
    is_tensor = isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))
    if not (is_tensor or isinstance(array, np.ndarray)) or isinstance(array, np.ma.MaskedArray):
        raise Refusal(
            InvalidType, f"a kernel cannot use a `{type(array).__name__}` from outside", "pass it as an argument"
        )
    is_double = str(array.dtype).endswith("float64")  # it is rounded, as a Python float is
    dtype = FP32 if is_double else named_dtype(array.dtype)
    assert dtype is not None
    if (size := math.prod(array.shape) * dtype.size) > MAX_TABLE_BYTES:
        problem = f"`{name}` has {size} bytes, and an array from outside a kernel can have at most {MAX_TABLE_BYTES}"
        raise Refusal(OutOfRange, problem, "pass it as an argument")
    try:
        _, shape, raw = context.watch(functools.partial(_contents, array, is_tensor))
    except (RuntimeError, TypeError) as error:  # torch's, for a tensor that is sparse or has no data
        raise Refusal(InvalidType, f"`{name}` cannot be read: {error}", "use a dense tensor in CPU memory") from None
    with np.errstate(over="ignore"):
        elements = np.frombuffer(raw, np.float64).astype(np.float32) if is_double else np.frombuffer(raw, np.uint8)
    bits = (elements != 0 if dtype is BOOL else elements).view(f"u{dtype.size}").tolist()
    return dense_view(context.table(dtype, tuple(bits or [0]), name), shape)


def _contents(array: Any, is_tensor: bool) -> tuple[Any, ...]:
    if is_tensor:
        raw = array.detach().cpu().reshape(-1).contiguous().view(sys.modules["torch"].uint8).numpy()
    return array.dtype, tuple(array.shape), (raw if is_tensor else array).tobytes()
