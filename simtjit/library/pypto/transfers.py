"""`load`, `store` and `move`: copies of a Tile's valid window."""

from __future__ import annotations

import functools
import inspect
import math
from dataclasses import replace
from typing import Any

from simtjit.ir.nodes import Value, constant
from simtjit.library.pypto import tile_kernels
from simtjit.library.pypto.library import choices, expect, form, item_of
from simtjit.library.pypto.pointers import flat, in_global_memory
from simtjit.library.pypto.tile_maths import run
from simtjit.library.pypto.tiles import ALIGNMENT, TileView, as_tile, valid_shape, window
from simtjit.ops import Intrinsic, Visibility
from simtjit.semantics import indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Element, Scalar, is_literal
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import BF16, FP16, FP32, INT8, INT16, INT32, INT64, RAW_BYTE
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import (
    InvalidArgument,
    InvalidShape,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
)

AtomicType = choices("AtomicType", "AtomicNone AtomicAdd")
MAX_STRIDE = 1 << 44  # times a Tile's rows or columns, it cannot overflow
_EDGE_ADVICE = "nothing is clipped: shrink the window with `pl.set_validshape`"


def tensor_window(context: TypingContext, tensor: Any, offsets: Any, order: Any) -> ArrayView:
    """Return a 2-D view whose first element is at `offsets`, and whose axes are the Tensor's `order`."""
    rank = len(in_global_memory(tensor).shape)
    if rank and tensor.layout != "ND":
        raise Refusal(NotSupported, f"simtjit does not implement Tensors of {tensor.layout} layout")
    if not rank or not isinstance(offsets, tuple) or len(offsets) != rank:
        raise Refusal(InvalidShape, f"`offsets` needs one entry for each of the Tensor's {rank} axes")
    strides = tensor.copy_strides or tensor.strides
    for offset, length, stride in zip(offsets, tensor.shape, strides, strict=True):
        if is_literal(offset) and (offset < 0 or (isinstance(length, int) and offset >= length)):
            raise Refusal(InvalidVal if offset < 0 else OutOfRange, f"the offset {offset} is outside its axis")
        start = Scalar.of(context.integer(offset, "an offset"))
        tensor = indexing.advanced(context, tensor, operators.binary(context, "multiply", start, item_of(stride)))
    steps = [tensor.shape[0] if axis is None else strides[axis] for axis in _axes(rank, order)]
    return replace(tensor, shape=(indexing.UNKNOWN_LENGTH,) * 2, strides=tuple(steps), copy_strides=())


def _axes(rank: int, order: Any) -> tuple[Any, ...]:
    if order is None:
        return (None, 0) if rank == 1 else (rank - 2, rank - 1)
    valid = isinstance(order, tuple) and all(type(axis) is int and 0 <= axis < rank for axis in order)
    if not valid or len(order) != 2 or order[0] == order[1]:
        raise Refusal(InvalidArgument, "`order` names two different axes of the Tensor")
    return order


def _checked_side(context: TypingContext, view: ArrayView, rows: Value, columns: Value) -> list[Value]:
    """Check the window's lowest and highest elements, and return its offset and strides."""
    builder, name = context.builder, view.memory.name
    start, strides = view.offset or constant(0, INT64), [indexing.size_value(each) for each in view.strides]
    ends = dict.fromkeys(("min", "max"), constant(0, INT64) if view.is_window else start)
    for count, stride in zip((rows, columns), strides, strict=True):
        limit = constant(MAX_STRIDE, INT64)
        context.require_below(
            builder.apply("abs", INT64, stride), limit, "out-of-bounds", "the stride {0} is too large", ""
        )
        reach = builder.binary("multiply", builder.binary("subtract", count, 1), stride)
        ends = {op: builder.binary("add", end, builder.binary(op, reach, 0)) for op, end in ends.items()}
    for end in ends.values():
        problem = f"this copy reaches element {{0}} of `{name}`, which has {{1}}"
        context.require_below(end, indexing.size_value(view.extent or 0), "out-of-bounds", problem, _EDGE_ADVICE)
    return [start, *strides]


def _copy(context: TypingContext, pipe: str, target: ArrayView, source: ArrayView, shape: tuple[Any, Any]) -> None:
    if target.memory.dtype.bits != source.memory.dtype.bits:
        problem = f"a copy keeps bits, so {source.memory.dtype} cannot become {target.memory.dtype}"
        raise Refusal(InvalidType, problem, "use a Tile of the same width, and then `pl.cast`")
    builder, (rows, columns) = context.builder, (context.convert(each, INT64) for each in shape)
    context.use_on(pipe, target, source)
    with builder.when(builder.compare("lt", constant(0, INT64), builder.binary("min", rows, columns))):
        sides = [*_checked_side(context, target, rows, columns), *_checked_side(context, source, rows, columns)]
        builder.effect(
            "copy",
            rows,
            columns,
            *sides,
            **target.access_attrs,
            source=source.memory,
            source_tile=source.tile,
            pipe=pipe,
        )


def _window_for(context: TypingContext, tile: Any, tensor: Any, offsets: Any, order: Any, by_tiles: bool) -> ArrayView:
    description = as_tile(tile).type
    line = description.shape[description.layout == "ND"] * description.dtype.size
    if line % ALIGNMENT:
        problem = f"a Tile that is loaded or stored needs rows of a multiple of {ALIGNMENT} bytes, not {line}"
        raise Refusal(InvalidShape, problem, "pad the Tile, and set its valid shape")
    if by_tiles and isinstance(offsets, tuple) and offsets:
        scales = dict(zip(_axes(len(offsets), order), tile.shape, strict=True))
        offsets = tuple(
            operators.binary(context, "multiply", item_of(scales.get(axis, 1)), each)
            for axis, each in enumerate(offsets)
        )
    return tensor_window(context, tensor, offsets, order)


def _load(by_tiles: bool, context: TypingContext, tile: Any, tensor: Any, offsets: Any, *, order: Any = None) -> None:
    source = _window_for(context, tile, tensor, offsets, order, by_tiles)
    shape = valid_shape(context, tile)
    _copy(context, "MTE2", tile, source, shape)
    if not tile.is_slice:
        _poison_row_ends(context, tile, shape)


def _poison_row_ends(context: TypingContext, tile: TileView, shape: tuple[Any, Any]) -> None:
    """The chip leaves the rest of each row's last 32-byte block undefined."""
    builder, description = context.builder, tile.type
    along = int(description.layout == "ND")
    width, (lines, used) = description.dtype.size, (shape[1 - along].value, shape[along].value)
    used = builder.binary("multiply", used, width)
    rest = builder.binary("and", builder.apply("negate", INT64, used), ALIGNMENT - 1)
    first = builder.binary("add", builder.binary("multiply", tile.offset or constant(0, INT64), width), used)
    poison, pitch = context.table(RAW_BYTE, (RAW_BYTE.poison,)), description.shape[along] * width
    sides = (first, *(constant(each, INT64) for each in (pitch, 1, 0, 0, 0)))
    with builder.when(builder.compare("ne", rest, 0)):
        builder.effect("copy", lines, rest, *sides, memory=tile.memory.root, source=poison, pipe="MTE2")


def _add_to(context: TypingContext, element: Element, value: Scalar) -> None:
    offset = indexing.locate(context, element.view, element.indices)
    context.builder.effect("atomic_add", offset, value.value, memory=element.view.memory)


_ADD = Intrinsic(
    "", _add_to, inspect.signature(lambda element, value: None), "", Visibility.INTERNAL, frozenset({"element"})
)


def _store(
    by_tiles: bool,
    context: TypingContext,
    tensor: Any,
    tile: Any,
    offsets: Any,
    *,
    order: Any = None,
    atomic: Any = AtomicType.AtomicNone,
) -> None:
    target = _window_for(context, tile, tensor, offsets, order, by_tiles)
    if order is not None and order[0] > order[1]:
        raise Refusal(InvalidArgument, "only `load` can transpose", "give `order` in rising order")
    if expect(atomic, AtomicType, "`atomic`") is AtomicType.AtomicNone:
        _copy(context, "MTE3", target, tile, valid_shape(context, tile))
    elif tile.memory.dtype is target.memory.dtype and tile.memory.dtype in (FP32, FP16, BF16, INT8, INT16, INT32):
        context.run_on_pipe("MTE3", tile_kernels.add_atomically, [_ADD, target, *valid_shape(context, tile), tile])
    else:
        raise Refusal(NotSupported, "an atomic store needs one dtype on both sides: a float, int8, int16 or int32")


for _suffix, _by_tiles in (("", False), ("_tile", True)):
    _where = f"a Tensor at `offsets`, which count {'whole Tiles' if _by_tiles else 'elements'}"
    form(f"load{_suffix}", doc=f"Fill a Tile's valid region from {_where}.")(functools.partial(_load, _by_tiles))
    form(f"store{_suffix}", doc=f"Copy a Tile's valid region to {_where}.")(functools.partial(_store, _by_tiles))


@form("move")
def _move(context: TypingContext, dst: Any, src: Any, offset: Any = None) -> None:
    """Copy one Tile to another. The smaller one's valid shape is the window, and `offset` places it in the larger."""
    into_larger = math.prod(as_tile(dst).type.shape) > math.prod(as_tile(src).type.shape)
    is_same_size = dst.type.shape == src.type.shape
    shape = valid_shape(context, src if into_larger or is_same_size else dst)
    if offset is not None:
        if not isinstance(offset, tuple) or len(offset) != 2:
            raise Refusal(InvalidShape, "`offset` is `[row, column]`")
        larger = dst if into_larger else src
        for start, length in zip(offset, larger.shape, strict=True):
            problem = "the offset {0} is outside an axis of {1}"
            context.require_below(
                context.integer(start, "an offset"), indexing.size_value(length), "out-of-bounds", problem, ""
            )
        part = window(context, larger, offset, shape)
        dst, src = (part, src) if into_larger else (dst, part)
    _copy(context, "V", dst, src, shape)


@form("init_output")
def _init_output(context: TypingContext, tensor: Any, *, offset: Any = 0, size: Any, value: Any = 0) -> None:
    """Set `size` elements of a Tensor to `value`, from the flat `offset` on."""
    view, bounds = (
        flat(in_global_memory(tensor)),
        (Scalar.of(context.integer(each, "a count")) for each in (offset, size)),
    )
    run(context, tile_kernels.fill, view, *bounds, Scalar.of(context.stored(value, view.memory.dtype)), pipe="MTE3")
