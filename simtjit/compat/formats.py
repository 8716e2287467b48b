"""`torch_npu`'s functions for the formats that the Cube core reads and writes."""

from __future__ import annotations

import importlib
from typing import Any

from simtjit.ops.tiles.formulas import FACTOR_BITS, SIGNED_AT
from simtjit.support.errors import Error

__all__ = ["get_npu_format", "npu_format_cast", "npu_trans_quant_param"]

PLAIN = 2


def get_npu_format(tensor: Any) -> int:
    return getattr(tensor, "_npu_format", PLAIN)


def npu_format_cast(tensor: Any, acl_format: Any) -> Any:
    """Only the label changes: the elements stay where they are."""
    if int(acl_format) == get_npu_format(tensor):
        return tensor
    labelled = tensor.view_as(tensor)
    labelled._npu_format = int(acl_format)
    return labelled


def npu_trans_quant_param(scale: Any, offset: Any = None) -> Any:
    """Return the scale words of float32 factors."""
    torch = importlib.import_module("torch")
    if offset is not None or getattr(scale, "dtype", None) != torch.float32:
        raise Error("simtjit's `npu_trans_quant_param` takes a tensor of float32 factors, and no `offset`")
    return scale.contiguous().view(torch.int32).to(torch.int64) & FACTOR_BITS | 1 << SIGNED_AT
