"""Conversions between dtypes, and the packing of pairs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from simtjit.dtypes import BOOL, FP16, FP32, HALF2, HALVES, UINT16, UINT32, DType
from simtjit.errors import Refusal
from simtjit.ir.nodes import Apply
from simtjit.ir.ranges import Range
from simtjit.ops import exact
from simtjit.ops.arithmetic import Operator
from simtjit.ops.registry import Lanes, Op, Warp, register
from simtjit.semantics.site import Site
from simtjit.semantics.values import RoundMode, Scalar, describe, dtype_of
from simtjit.vector import floats
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg
from simtjit.vendor_errors import InvalidType, NotSupported


@register("convert")
class Convert(Operator):
    """Integers keep their low bits. Floats round to nearest even, and saturate toward zero into integers."""

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return floats.convert(value, node.dtype)

    def reference(self, warp: Warp, node: Apply, value: Lanes) -> Lanes:
        source, target = node.operands[0].dtype, node.dtype
        if target.floating:
            # The chip takes 64-bit integers through FP32, so they round twice on the way to 16 bits.
            return exact.rounded(exact.doubles(value.astype(np.float32) if source.bits == 64 else value), target)
        if not source.floating or target is BOOL:
            return value.astype(target.numpy)
        numbers = (0 if math.isnan(each) else each for each in exact.doubles(value).tolist())
        return np.array([int(min(max(each, target.lowest), target.highest)) for each in numbers], target.numpy)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return ranges[0]


@register("cast")
class Cast(Op):
    """Convert `value` to `dtype`.

    Integers keep their low bits. A float becomes an integer toward zero, saturating, and NaN gives 0.
    Anything becomes a float to nearest even.
    """

    def call(self, site: Site, value: Any, dtype: Any, *, mode: Any = RoundMode.CAST_NONE) -> Scalar:
        source, target = dtype_of(value), site.dtype(dtype)
        if not isinstance(mode, RoundMode):
            raise Refusal(InvalidType, f"`mode` must be a `pl.RoundMode`, not {describe(mode)}")
        if mode is not RoundMode.CAST_NONE:
            raise Refusal(NotSupported, f"simtjit does not implement {mode}", "leave `mode` out")
        if site.strict and not _casts_by_default(source, target):
            advice = "write `1 if b else 0`, or compare with 0" if BOOL in (source, target) else "go through float32"
            raise Refusal(NotSupported, f"there is no default cast from {source} to {target}", advice)
        if source is target or HALF2 in (source, target):
            return site.scalar(value) if source is target else Scalar.of(site.convert(value, target))
        return Scalar.of(site.builder.convert(site.scalar(value).value, target))


def _casts_by_default(source: DType, target: DType) -> bool:
    if BOOL in (source, target):
        return False
    if source is target or (source.integer and target.integer):
        return True
    other = target if source is FP32 else source
    return FP32 in (source, target) and (other in HALVES or other.bits >= 32)


@register("make_half2")
class MakeHalf2(Operator):
    """Pack two float16 values into a `half2`; `x` is the low half."""

    def call(self, site: Site, x: Any, y: Any) -> Scalar:
        return site.apply(self.name, HALF2, site.stored(x, FP16), site.stored(y, FP16))

    def lower(self, emit: Emitter, node: Apply, x: Reg, y: Reg) -> Reg:
        return (x.bits().to(UINT32) | (y.bits().to(UINT32) << 16)).view(HALF2)

    def reference(self, warp: Warp, node: Apply, x: Lanes, y: Lanes) -> Lanes:
        return np.stack([x, y], axis=1).view(HALF2.numpy).ravel()


@register("pair_member")
class PairMember(Operator):
    def lower(self, emit: Emitter, node: Apply, pair: Reg) -> Reg:
        return (pair.bits() >> (16 if node.attrs["member"] == "y" else 0)).to(UINT16).view(node.dtype)

    def reference(self, warp: Warp, node: Apply, pair: Lanes) -> Lanes:
        return pair[node.attrs["member"]].copy()
