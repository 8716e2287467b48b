"""`load` and `store`: copies between a Tile's valid region and a Tensor."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from simtjit.ir.nodes import constant
from simtjit.library.pypto.drains import drain_of, drain_to_strips
from simtjit.library.pypto.library import choices, expect, form, item_of
from simtjit.library.pypto.parts import Part, compute, copy, valid_part, with_strides
from simtjit.library.pypto.pointers import current_strides, flat, in_global_memory
from simtjit.library.pypto.products import STPhase, phased
from simtjit.library.pypto.tile_types import ALIGNMENT
from simtjit.library.pypto.tiles import TileView, as_tile, valid_shape
from simtjit.semantics import indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, is_literal
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import BF16, FP16, FP32, INT8, INT16, INT32, INT64, RAW_BYTE
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidShape,
    InvalidVal,
    NotSupported,
    OutOfRange,
)

AtomicType = choices("AtomicType", "AtomicNone AtomicAdd")


def tensor_window(context: TypingContext, tensor: Any, offsets: Any, order: Any) -> ArrayView:
    """Return a 2-D view whose first element is at `offsets`, and whose axes are the Tensor's `order`."""
    rank = len(in_global_memory(tensor).shape)
    if rank and tensor.layout != "ND":
        raise Refusal(NotSupported, f"simtjit does not implement Tensors of {tensor.layout} layout here")
    if not rank or not isinstance(offsets, tuple) or len(offsets) != rank:
        raise Refusal(InvalidShape, f"`offsets` needs one entry for each of the Tensor's {rank} axes")
    strides = tensor.copy_strides or tensor.strides
    for offset, length, stride in zip(offsets, tensor.shape, strides, strict=True):
        if is_literal(offset) and (offset < 0 or (isinstance(length, int) and offset >= length)):
            raise Refusal(InvalidVal if offset < 0 else OutOfRange, f"the offset {offset} is outside its axis")
        start = Scalar.of(context.integer(offset, "an offset"))
        tensor = indexing.advanced(context, tensor, operators.binary(context, "multiply", start, item_of(stride)))
    steps = [tensor.shape[0] if axis is None else strides[axis] for axis in _axes(rank, order)]
    steps = current_strides(context, tensor, steps)
    return replace(tensor, shape=(indexing.UNKNOWN_LENGTH,) * 2, strides=tuple(steps), copy_strides=())


def _axes(rank: int, order: Any) -> tuple[Any, ...]:
    if order is None:
        return (None, 0) if rank == 1 else (rank - 2, rank - 1)
    valid = isinstance(order, tuple) and all(type(axis) is int and 0 <= axis < rank for axis in order)
    if not valid or len(order) != 2 or order[0] == order[1]:
        raise Refusal(InvalidArgument, "`order` names two different axes of the Tensor")
    return order


def _window_for(context: TypingContext, tile: Any, tensor: Any, offsets: Any, order: Any, by_tiles: bool) -> ArrayView:
    description = as_tile(tile).type
    line = description.shape[not description.is_column_major] * description.dtype.size
    if line % ALIGNMENT and description.space == "Vec":
        problem = f"a Tile that is loaded or stored needs rows of a multiple of {ALIGNMENT} bytes, not {line}"
        raise Refusal(InvalidShape, problem, "pad the Tile, and set its valid shape")
    if by_tiles and isinstance(offsets, tuple) and offsets:
        scales = dict(zip(_axes(len(offsets), order), tile.shape, strict=True))
        offsets = tuple(
            operators.binary(context, "multiply", item_of(scales.get(axis, 1)), each)
            for axis, each in enumerate(offsets)
        )
    return tensor_window(context, tensor, offsets, order)


def _space_of(tile: Any, name: str, *allowed: str) -> str:
    if (space := as_tile(tile).type.space) not in allowed:
        problem = f"`pl.{name}` takes a Tile in `{allowed[0]}` or `{allowed[1]}`, not in `{space}`"
        raise Refusal(InvalidOperation, problem, "reach the other memories with `pl.move`")
    return space


def _load(by_tiles: bool, context: TypingContext, tile: Any, tensor: Any, offsets: Any, *, order: Any = None) -> None:
    space = _space_of(tile, "load", "Vec", "Mat")
    source = _window_for(context, tile, tensor, offsets, order, by_tiles)
    shape = valid_shape(context, tile)
    copy(context, "MTE2", tile, Part(source, *shape))
    if space == "Vec" and not tile.is_slice:
        _poison_row_ends(context, tile, shape)


def _poison_row_ends(context: TypingContext, tile: TileView, shape: tuple[Any, Any]) -> None:
    """The chip leaves the rest of each row's last 32-byte block undefined."""
    builder, description = context.builder, tile.type
    along = int(not description.is_column_major)
    width, (lines, used) = description.dtype.size, (shape[1 - along].value, shape[along].value)
    used = builder.binary("multiply", used, width)
    rest = builder.binary("and", builder.apply("negate", INT64, used), ALIGNMENT - 1)
    first = builder.binary("add", builder.binary("multiply", tile.offset or constant(0, INT64), width), used)
    poison, pitch = context.table(RAW_BYTE, (RAW_BYTE.poison,)), description.shape[along] * width
    sides = (first, *(constant(each, INT64) for each in (pitch, 1, 0, 0, 0)))
    with builder.when(builder.compare("ne", rest, 0)):
        builder.effect("copy", lines, rest, *sides, memory=tile.memory.root, source=poison, pipe="MTE2")


def _store(
    by_tiles: bool,
    context: TypingContext,
    tensor: Any,
    tile: Any,
    offsets: Any,
    *,
    order: Any = None,
    atomic: Any = AtomicType.AtomicNone,
    relu_pre_mode: Any = None,
    scale: Any = None,
    phase: Any = None,
) -> None:
    space, dtype = _space_of(tile, "store", "Vec", "Acc"), in_global_memory(tensor).memory.dtype
    adds = expect(atomic, AtomicType, "`atomic`") is AtomicType.AtomicAdd
    if order is not None and _axes(len(tensor.shape), order) != tuple(sorted(order)):
        raise Refusal(InvalidArgument, "only `load` can transpose, so here the order must be ascending")
    if adds and (
        dtype not in (FP32, FP16, BF16, INT8, INT16, INT32) or (space == "Vec" and tile.memory.dtype is not dtype)
    ):
        raise Refusal(NotSupported, "an atomic store needs one dtype on both sides: a float, int8, int16 or int32")
    if space == "Vec":
        if any(each is not None for each in (relu_pre_mode, scale, phase)):
            raise Refusal(InvalidArgument, "only a store from `Acc` takes `relu_pre_mode`, `scale` or `phase`")
        target, source = _window_for(context, tile, tensor, offsets, order, by_tiles), valid_part(context, tile)
        if adds:
            return compute(context, source.of(target), [tile], pipe="MTE3", adds_atomically=True)
        return copy(context, "MTE3", target, source)
    drain = drain_of(context, tile, dtype, relu_pre_mode, scale)
    if isinstance(scale, TileView) and (drain.has_relu or phase not in (None, STPhase.Unspecified)):
        raise Refusal(InvalidArgument, "a store with a Tile of scales takes neither `relu_pre_mode` nor `phase`")
    with phased(context, "FIX", phase, STPhase):
        if getattr(tensor, "layout", "") == "NZ":
            return drain_to_strips(context, tensor, offsets, drain, adds)
        target = _window_for(context, tile, tensor, offsets, order, by_tiles)
        return drain.run(context, target, (0, 0), valid_shape(context, tile), adds)


for _suffix, _by_tiles in (("", False), ("_tile", True)):
    _where = f"a Tensor at `offsets`, which count {'whole Tiles' if _by_tiles else 'elements'}"
    form(f"load{_suffix}", doc=f"Fill a Tile's valid region from {_where}.")(functools.partial(_load, _by_tiles))
    form(f"store{_suffix}", doc=f"Copy a Tile's valid region to {_where}.")(functools.partial(_store, _by_tiles))


@form("init_output")
def _init_output(context: TypingContext, tensor: Any, *, offset: Any = 0, size: Any, value: Any = 0) -> None:
    """Set `size` elements of a Tensor to `value`, from the flat `offset` on."""
    start = indexing.advanced(context, flat(in_global_memory(tensor)), offset)
    row = Part(with_strides(start, 0, 1), 1, Scalar.of(context.integer(size, "a count")))
    compute(context, row, [context.stored(value, row.dtype)], pipe="MTE3")
