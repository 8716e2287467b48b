"""Conversions between dtypes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from simtjit.ir.nodes import Apply
from simtjit.ir.ranges import Range
from simtjit.ir.signatures import NUMBER, SCALAR, VALUE, Signature
from simtjit.ops import exact
from simtjit.ops.registry import Lanes, Op, Operator, Warp, register
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import RoundMode, Scalar, describe, dtype_of
from simtjit.support.dtypes import BF16, BOOL, FP16, FP32, HALVES, SCALARS, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, NotSupported
from simtjit.vector import floats, rounding
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


@register("convert")
class Convert(Operator):
    """Integers keep their low bits. Floats round to nearest even, and saturate toward zero into integers."""

    signature = Signature((SCALAR.any,), SCALAR)

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return floats.convert(value, node.dtype)

    def reference(self, warp: Warp, node: Apply, value: Lanes) -> Lanes:
        source, target = node.operands[0].dtype, node.dtype
        if target.floating:
            # The chip takes 64-bit integers through FP32, so they round twice on the way to 16 bits.
            return exact.rounded(exact.doubles(value.astype(np.float32) if source.bits == 64 else value), target)
        if not source.floating or target is BOOL:
            return value.astype(target.numpy)
        return _saturated(value, target, RoundMode.CAST_TRUNC)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        low, high = ranges[0]
        return Range(int(not low <= 0 <= high), int((low, high) != (0, 0))) if node.dtype is BOOL else ranges[0]

    def cycles_on_chip(self, node: Apply) -> int:
        """Most changes of an integer's width are the front end's own, around an index."""
        return 0 if node.dtype.integer and node.operands[0].dtype.integer else 1


def _saturated(value: Lanes, target: DType, mode: RoundMode) -> Lanes:
    numbers = (0 if math.isnan(each) else each for each in exact.doubles(value).tolist())
    clamped = (min(max(each, target.lowest), target.highest) for each in numbers)
    return np.array([exact.to_whole(each, mode) for each in clamped], target.numpy)


_LETTERS = dict(zip("NRAFCZO", RoundMode, strict=True))

# The modes that the chip has for each pair. Integers are named by their width.
_MODES: dict[int | DType, dict[int | DType, str]] = {
    8: {8: "N", 16: "N", 32: "N"},
    16: {8: "N", 16: "N", 32: "N", FP16: "RFCZ", BF16: "RFCZ"},
    32: {8: "N", 16: "N", 32: "N", FP16: "RAFCZ", BF16: "RAFCZ", FP32: "NRAFCZ"},
    FP16: {8: "Z", 16: "RFCZ", 32: "RAFCZ", FP16: "N", BF16: "RAFCZ", FP32: "N"},
    BF16: {8: "Z", 16: "RFCZ", 32: "RAFCZ", FP16: "RAFCZ", BF16: "N", FP32: "N"},
    FP32: {32: "NRAFCZ", FP16: "NRAFCZO", BF16: "NRAFCZ", FP32: "N"},
}


def cast_modes(source: DType, target: DType) -> list[RoundMode]:
    row, column = (min(dtype.bits, 32) if dtype.integer else dtype for dtype in (source, target))
    return [_LETTERS[letter] for letter in _MODES.get(row, {}).get(column, "")]


@register("cast")
class Cast(Op):
    """Convert `value` to `dtype`.

    Integers keep their low bits. A float saturates into an integer, and NaN gives 0. Overflow into a float gives
    infinity in every mode. The default mode rounds toward zero into an integer, and to nearest even into a float.
    """

    class Attrs(NamedTuple):
        mode: RoundMode

    signature = Signature((NUMBER.any,), NUMBER)
    cost = 15

    def call(self, context: TypingContext, value: Any, dtype: Any, *, mode: Any = RoundMode.CAST_NONE) -> Scalar:
        result = self._converted(context, value, dtype, mode)
        context.explicit.add(result.value)
        return result

    def _converted(self, context: TypingContext, value: Any, dtype: Any, mode: Any) -> Scalar:
        source, target = dtype_of(value), context.dtype(dtype)
        if not isinstance(mode, RoundMode):
            raise Refusal(InvalidType, f"`mode` must be a `pl.RoundMode`, not {describe(mode)}")
        modes = cast_modes(source, target)
        if mode not in modes and (not context.dialect.extends_operations or mode is not RoundMode.CAST_NONE):
            advice = "write `1 if b else 0`, or compare with 0" if BOOL in (source, target) else "go through int32"
            advice = f"pass `mode=` one of {', '.join(each.name for each in modes)}" if modes else advice
            raise Refusal(NotSupported, f"there is no cast from {source} to {target} with {mode.name}", advice)
        if source is target:
            return context.scalar(value)
        if source not in SCALARS or target not in SCALARS:
            return Scalar.of(context.convert(value, target))
        if mode in (RoundMode.CAST_NONE, RoundMode.CAST_RINT if target.floating else RoundMode.CAST_TRUNC):
            return Scalar.of(context.builder.convert(context.scalar(value).value, target))
        return context.apply(self.name, target, context.value(value), mode=mode)

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return rounding.convert(value, node.dtype, node.attrs.mode)

    def reference(self, warp: Warp, node: Apply, value: Lanes) -> Lanes:
        return (_saturated if node.dtype.integer else exact.cast_to_float)(value, node.dtype, node.attrs.mode)


@register("bitcast")
class Bitcast(Op):
    """Return the same bits as `dtype`. One side is a float and the other an integer of its width."""

    signature = Signature((VALUE.any,), VALUE, relation=lambda source, target: source.size == target.size)

    def call(self, context: TypingContext, value: Any, dtype: Any) -> Scalar:
        source, target = dtype_of(value), context.dtype(dtype)
        if source.bits != target.bits:
            raise Refusal(InvalidType, f"{source} and {target} differ in width", "convert with `simt.cast` first")
        is_listed = any(a in (*HALVES, FP32) and b.integer for a, b in ((source, target), (target, source)))
        if not is_listed and (
            not context.dialect.extends_operations
            or (source in SCALARS and target in SCALARS)
            or BOOL in (source, target)
        ):
            raise Refusal(NotSupported, f"there is no bitcast from {source} to {target}", "use `simt.cast`")
        return context.apply(self.name, target, context.value(value))

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return value.view(node.dtype)

    def reference(self, warp: Warp, node: Apply, value: Lanes) -> Lanes:
        return exact.raw(value).view(node.dtype.numpy)
