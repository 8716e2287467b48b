"""Copies a run's outputs, and says how they differ from another's."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simtjit.support.dtypes import BY_NAME
from simtjit.support.settings import OptionError

SHOWN_ELEMENTS = 5


def dtype_named(name: str) -> np.dtype[Any]:
    return BY_NAME[name].numpy if name in BY_NAME else np.dtype(name)


def as_array(name: str, given: Any) -> NDArray[Any]:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(given, torch.Tensor):
        tensor, dtype = given.detach().cpu().contiguous(), dtype_named(str(given.dtype).removeprefix("torch."))
        given = tensor.reshape(-1).view(torch.uint8).numpy().view(dtype).reshape(tensor.shape)
    array = np.array(given, order="C")
    if array.dtype.name not in BY_NAME and array.dtype.name != "float64":
        raise OptionError(f"the output `{name}` is {array.dtype}; only arrays of numbers can be compared")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def differences(name: str, old: NDArray[Any], new: NDArray[Any], rtol: float, atol: float) -> Iterator[str]:
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        yield f"`{name}` was {old.dtype}{list(old.shape)}, and is {new.dtype}{list(new.shape)}"
        return
    with np.errstate(all="ignore"):
        close = np.isclose(new.astype(np.float64), old.astype(np.float64), rtol, atol, equal_nan=True)
    differing = np.argwhere(np.atleast_1d(old != new if old.dtype.kind in "biu" else ~close))
    if len(differing):
        limits = "" if old.dtype.kind in "biu" else f" beyond rtol={rtol:g}, atol={atol:g}"
        yield f"`{name}` differs{limits} in {len(differing):,} of {old.size:,} elements"
    for index in map(tuple, differing[:SHOWN_ELEMENTS].tolist()):
        was, now = (np.atleast_1d(each)[index] for each in (old, new))
        yield f"  {name}[{', '.join(map(str, index))}] was {was!s}, and is {now!s}"
