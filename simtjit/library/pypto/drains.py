"""Copies out of an `Acc` Tile, which may scale and convert on the way."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, NamedTuple

from simtjit.ir.nodes import Constant, Value, constant
from simtjit.library.pypto.library import choices, expect, write_state
from simtjit.library.pypto.parts import compute, copy, part_at, require_within, retyped, valid_part, with_strides
from simtjit.library.pypto.tile_types import ALIGNMENT
from simtjit.library.pypto.tiles import TileView, as_tile, window
from simtjit.ops.tiles.formulas import SIGNED_AT, Step
from simtjit.semantics import indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, describe, dtype_of, is_scalar
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import BF16, FP16, FP32, HF8, INT8, INT32, INT64, INTEGERS_64, UINT32, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidShape, InvalidType, NotSupported

AccToVecMode = choices("AccToVecMode", "SingleModeVec0 SingleModeVec1 DualModeSplitM DualModeSplitN")
ReluPreMode = choices("ReluPreMode", "NoRelu NormalRelu")

STRIP_ROWS, MAX_SCALES = 16, 512
# The last step, by the two dtypes and whether there is a scale.
_CONVERSIONS = {
    **{(FP32, each, False): "cast" for each in (FP32, FP16, BF16)},
    (INT32, INT32, False): "cast",
    (FP32, FP32, True): "cast",
    **{(each, FP16, True): "limit_to_half" for each in (FP32, INT32)},
    **{(each, INT8, True): "quantise" for each in (FP32, INT32)},
    (FP32, HF8, True): "hf8",
}


class Drain(NamedTuple):
    acc: TileView
    dtype: DType
    has_relu: bool
    scale: Value | TileView | None

    @property
    def is_plain(self) -> bool:
        return self.dtype is self.acc.memory.dtype and self.scale is None

    def run(self, context: TypingContext, target: ArrayView, starts: Any, lengths: Any, adds: bool = False) -> None:
        """Drain the part at `starts` to the top left of `target`."""
        source = part_at(context, self.acc, starts, lengths)
        if self.is_plain and not self.has_relu and not adds:
            return copy(context, "FIX", target, source)
        inputs: list[Any] = [source.view]
        steps = [Step("not_negative", source.dtype)] * self.has_relu
        word: Any = constant(1 << SIGNED_AT, INT64)
        if isinstance(self.scale, TileView):
            word = with_strides(window(context, self.scale, (0, starts[1]), (1, lengths[1])), 0, 1)
        if self.scale is not None:
            inputs.append(self.scale if isinstance(self.scale, Value) else word)
            steps += [Step("cast", FP32), Step("mul" if isinstance(self.scale, Value) else "scale", FP32)]
        steps.append(Step(_CONVERSIONS[source.dtype, self.dtype, self.scale is not None], self.dtype))
        inputs += [word] * (steps[-1].formula == "quantise")
        return compute(context, source.of(target), inputs, steps, "FIX", adds)


def drain_of(context: TypingContext, acc: TileView, dtype: DType, relu_pre_mode: Any, scale: Any) -> Drain:
    has_relu = relu_pre_mode is not None and expect(relu_pre_mode, ReluPreMode, "the mode") is ReluPreMode.NormalRelu
    factor, source = None if scale is None else _factor(context, scale), acc.memory.dtype
    if (source, dtype, scale is not None) not in _CONVERSIONS:
        would_do = (source, dtype, scale is None) in _CONVERSIONS
        problem = f"a drain {'without' if scale is None else 'with'} a scale cannot turn {source} into {dtype}"
        advice = ("pass `scale=`" if scale is None else "leave `scale` out") if would_do else "use `pl.cast` afterwards"
        raise Refusal(InvalidType, problem, advice)
    return Drain(acc, dtype, has_relu, factor)


def _factor(context: TypingContext, scale: Any) -> Value | TileView:
    if isinstance(scale, TileView):
        rows, columns = as_tile(scale, "a Tile of scales", "Scaling").type.shape
        if scale.memory.dtype not in INTEGERS_64:
            problem = f"a Tile of scales holds int64 words, not {scale.memory.dtype}"
            raise Refusal(InvalidType, problem, "make them with `torch_npu.npu_trans_quant_param`")
        if rows != 1 or columns % STRIP_ROWS or columns > MAX_SCALES:
            raise Refusal(InvalidShape, f"a Tile of scales is one row, of a multiple of 16 up to {MAX_SCALES}")
        return retyped(context, scale, INT64)
    dtype = dtype_of(scale) if is_scalar(scale) else None
    if dtype is not None and (dtype.integer or dtype.floating) and isinstance(context.value(scale), Constant):
        return context.convert(scale, FP32)
    if dtype is FP32:
        return context.value(scale)
    if dtype in (INT32, INT64):
        return context.builder.apply("bitcast", FP32, context.convert(scale, UINT32))
    advice = "pass a constant, a float32, the bits of one in an integer, or a Tile in `Scaling`"
    raise Refusal(InvalidType, f"{describe(scale)} cannot be a scale", advice)


def drain_to_buffer(context: TypingContext, ub: TileView, drain: Drain, mode: Any, offset: Any) -> None:
    """The halves are those of the valid shape, rounded up. That size stays in `acc`, as it does on a card."""
    acc, apply = drain.acc, functools.partial(operators.binary, context)
    targets = [
        replace(ub, memory=context.alias(each, ub.memory.dtype, "Tile")) for each in context.core.cluster.buffers
    ]
    mode, (_, *size) = expect(mode or AccToVecMode.SingleModeVec0, AccToVecMode, "the mode"), valid_part(context, acc)
    if offset != (0, 0):
        require_within(context, acc, offset, size)
    if mode.value < len(targets):
        require_within(context, ub, (0, 0), size)
        return drain.run(context, targets[mode.value], offset, size)
    if not drain.is_plain:
        raise Refusal(InvalidArgument, "a split drain can neither scale nor change the dtype", "use a single mode")
    axis, unit = (0, 1) if mode is AccToVecMode.DualModeSplitM else (1, STRIP_ROWS)
    half = apply("multiply", apply("floor_divide", apply("add", size[axis], 2 * unit - 1), 2 * unit), unit)
    middle = apply("min", half, size[axis])
    for target, start, stop in zip(targets, (0, middle), (middle, size[axis]), strict=True):
        starts, lengths = list(offset), list(size)
        starts[axis], lengths[axis] = apply("add", offset[axis], start), apply("subtract", stop, start)
        require_within(context, ub, (0, 0), lengths)
        drain.run(context, target, starts, lengths)
    return write_state(context, acc.state, axis, apply("min", apply("multiply", half, 2), acc.shape[axis]))


def strip_width(tensor: ArrayView) -> int:
    """An NZ Tensor is upright strips of 32 bytes, one after another. Return their width in elements."""
    width, shape = ALIGNMENT // tensor.memory.dtype.size, [each for each in tensor.shape if isinstance(each, int)]
    if not len(shape) == len(tensor.shape) == 2 or shape[0] % STRIP_ROWS or shape[1] % width:
        raise Refusal(NotSupported, f"this NZ Tensor needs a constant shape, in multiples of [{STRIP_ROWS}, {width}]")
    return width


def drain_to_strips(context: TypingContext, tensor: ArrayView, offsets: Any, drain: Drain, adds: bool) -> None:
    width, builder, apply = strip_width(tensor), context.builder, functools.partial(operators.binary, context)
    shape, source = tensor.shape, valid_part(context, drain.acc)
    if offsets != (0, 0):
        raise Refusal(NotSupported, "a store to an NZ Tensor takes only the offsets [0, 0]")
    require_within(context, tensor, offsets, source[1:])
    with builder.count(0, context.integer(source.columns, ""), width) as first:
        column = Scalar.of(first)
        strip = with_strides(indexing.advanced(context, tensor, apply("multiply", column, shape[0])), width, 1)
        lengths = source.rows, apply("min", apply("subtract", source.columns, column), width)
        drain.run(context, strip, (0, column), lengths, adds)
