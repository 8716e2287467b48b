"""CPU torch has few operations on wide unsigned integers. These stand in for the rest, on npu tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

Function = Callable[..., Any]

_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)
_MODULAR = {"add", "sub", "mul", "neg", "sum", "cumsum", "lshift", "invert", "bitwise_not", "flip", "setitem", "where"}
_IN_NUMPY: dict[str, Function] = {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"floordiv": np.floor_divide, "floor_divide": np.floor_divide, "mod": np.remainder, "remainder": np.remainder},
    **{"rshift": np.right_shift, "bitwise_right_shift": np.right_shift, "maximum": np.maximum, "minimum": np.minimum},
}
_REDUCTIONS_IN_NUMPY: dict[str, Function] = {"max": np.max, "min": np.min}


def call(func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    try:
        result = func(*args, **kwargs)
    except (NotImplementedError, RuntimeError) as error:
        if "UInt" not in str(error):
            raise
        return _emulated(func, args, kwargs, error)
    if result is NotImplemented and any(getattr(each, "dtype", None) in _UNSIGNED for each in args):
        return _emulated(func, args, kwargs, TypeError(f"{func.__name__} does not take these operands"))
    return result


def _emulated(func: Function, args: Any, kwargs: dict[str, Any], error: Exception) -> Any:
    leaves, name = tree_leaves((args, kwargs)), func.__name__.strip("_")
    dtypes = [each if isinstance(each, torch.dtype) else getattr(each, "dtype", None) for each in leaves]
    unsigned = next((dtype for dtype in dtypes if dtype in _UNSIGNED), None)
    longest = [each for each in leaves if isinstance(each, torch.Tensor) and each.dtype is torch.uint64]
    fits = name in _MODULAR or name[1:] in _MODULAR or all((each.view(torch.int64) >= 0).all() for each in longest)
    if unsigned is not None and fits:
        is_mixed = torch.int64 in dtypes and name not in ("getitem", "gather", "index_select")
        return _through_int64(func, args, kwargs, None if is_mixed else unsigned)
    table = _IN_NUMPY if len(args) == 2 else _REDUCTIONS_IN_NUMPY if len(args) == 1 else {}
    if kwargs or name not in table or func.__name__ == f"{name}_":
        raise error
    return torch.from_numpy(
        np.asarray(table[name](*(each.numpy() if torch.is_tensor(each) else each for each in args)))
    )


def _through_int64(func: Function, args: Any, kwargs: dict[str, Any], unsigned: torch.dtype | None) -> Any:
    def widened(item: Any) -> Any:
        if isinstance(item, torch.Tensor):
            return item.to(torch.int64) if item.dtype in _UNSIGNED else item
        return torch.int64 if isinstance(item, torch.dtype) and item in _UNSIGNED else item

    (wide_args, wide_kwargs), name = tree_map(widened, (args, kwargs)), func.__name__.strip("_")
    result = func(*wide_args, **wide_kwargs)
    if args and isinstance(args[0], torch.Tensor) and (result is wide_args[0] or name == "setitem"):
        args[0].copy_(wide_args[0])
        return None if result is None else args[0]
    if unsigned is None or name.startswith("arg") or name in ("nonzero", "count_nonzero", "searchsorted"):
        return result
    if isinstance(result, tuple):  # values, and then indices
        return type(result)([result[0].to(unsigned), *result[1:]])
    return result.to(unsigned) if isinstance(result, torch.Tensor) and result.dtype is torch.int64 else result
