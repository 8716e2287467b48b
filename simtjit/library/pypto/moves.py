"""`move` and `insert`: copies between Tiles. The two memories decide what is copied, and on which pipe."""

from __future__ import annotations

import functools
import math
from typing import Any

from simtjit.library.pypto.drains import STRIP_ROWS, drain_of, drain_to_buffer
from simtjit.library.pypto.library import form
from simtjit.library.pypto.parts import Part, compute, copy, part_at, require_within, smaller, valid_part
from simtjit.library.pypto.tile_types import ALIGNMENT
from simtjit.library.pypto.tiles import TileView, as_tile
from simtjit.ops.tiles.formulas import Step
from simtjit.semantics import indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.support.dtypes import FP32, HALVES
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidOperation, InvalidShape, InvalidType


def _inside(context: TypingContext, offset: Any, shape: Any) -> Any:
    if not isinstance(offset, tuple) or len(offset) != 2:
        raise Refusal(InvalidShape, "`offset` is `[row, column]`")
    for start, length in zip(offset, shape, strict=True):
        number, problem = context.integer(start, "an offset"), "the offset {0} is outside an axis of {1}"
        context.require_below(number, indexing.size_value(length), "out-of-bounds", problem, "")
    return offset


def _one_dtype(dst: TileView, src: TileView) -> None:
    if dst.memory.dtype is not src.memory.dtype:
        raise Refusal(InvalidType, f"this copy keeps the dtype, so {src.memory.dtype} cannot become {dst.memory.dtype}")


def _within_the_buffer(context: TypingContext, dst: TileView, src: TileView, offset: Any) -> None:
    source = valid_part(context, src)
    with context.builder.uncounted():  # the instruction reads both valid shapes
        target = valid_part(context, dst)
        common = Part(src, *smaller(context, target[1:], source[1:]))
    if offset is None:
        return copy(context, "V", dst, common)
    if math.prod(dst.type.shape) > math.prod(src.type.shape):
        return copy(context, "V", part_at(context, dst, _inside(context, offset, dst.shape), source[1:]).view, source)
    size = (source if dst.type.shape == src.type.shape else target)[1:]
    return copy(context, "V", dst, part_at(context, src, _inside(context, offset, src.shape), size))


def _to_an_operand(context: TypingContext, dst: TileView, mat: TileView, offset: Any) -> None:
    """The whole Tile is copied, as far as `mat` reaches."""
    _one_dtype(dst, mat)
    apply, builder = functools.partial(operators.binary, context), context.builder
    if offset is None and dst.shape != mat.shape and dst.shape == mat.shape[::-1]:
        return copy(context, "MTE1", dst, Part(mat, *mat.shape).transposed)
    starts = (0, 0) if offset is None else _inside(context, offset, mat.shape)
    units = (STRIP_ROWS, ALIGNMENT // mat.memory.dtype.size)[:: 1 if mat.type.is_column_major else -1]
    for start, unit in zip(starts, units, strict=True) if offset is not None else ():
        number = context.integer(start, "an offset")
        problem = f"the offset {{0}} is not a multiple of {unit}, and a card would round it down"
        context.require(builder.is_multiple(number, unit), "assertion", problem, "", number)
    axes = zip(dst.shape, mat.shape, starts, strict=True)
    size = [apply("min", wanted, apply("subtract", length, start)) for wanted, length, start in axes]
    return copy(context, "MTE1", dst, part_at(context, mat, starts, size))


def _to_a_row(context: TypingContext, dst: TileView, mat: TileView, offset: Any) -> None:
    if offset is not None:
        raise Refusal(InvalidArgument, f"a move to `{dst.type.space}` takes no `offset`")
    source = Part(mat, *map(min, dst.type.shape, mat.type.shape))
    if dst.type.space == "Scaling":
        return copy(context, "FIX", dst, source)
    if source.dtype in HALVES and dst.memory.dtype is FP32:
        return compute(context, source.of(dst), [mat], [Step("cast", FP32)], "MTE1")
    _one_dtype(dst, mat)
    return copy(context, "MTE1", dst, source)


@form("insert")
def _insert(context: TypingContext, dst: Any, src: Any, offset: Any) -> None:
    """Copy the valid region of a Tile of the Unified Buffer into a `Mat` Tile. NZ into ZN transposes."""
    as_tile(dst, "the destination", "Mat")
    source, offset = valid_part(context, as_tile(src, "the source", "Vec")), offset or (0, 0)
    if (src.type.layout, dst.type.layout) == ("NZ", "ZN"):
        source, offset = source.transposed, offset[::-1] if isinstance(offset, tuple) else offset
    require_within(context, dst, _inside(context, offset, dst.shape), source[1:])
    copy(context, "MTE3", part_at(context, dst, offset, source[1:]).view, source)


_PATHS = {
    ("Vec", "Vec"): _within_the_buffer,
    ("Vec", "Mat"): _insert,
    **dict.fromkeys((("Mat", "Left"), ("Mat", "Right")), _to_an_operand),
    **dict.fromkeys((("Mat", "Bias"), ("Mat", "Scaling")), _to_a_row),
}


@form("move")
def _move(
    context: TypingContext,
    dst: Any,
    src: Any,
    offset: Any = None,
    *,
    acc_to_vec_mode: Any = None,
    relu_pre_mode: Any = None,
    scale: Any = None,
) -> None:
    """Copy one Tile to another. `offset` places the smaller in the larger. The keywords are for an `Acc` Tile."""
    path = as_tile(src).type.space, as_tile(dst).type.space
    if path == ("Acc", "Vec"):
        drain = drain_of(context, src, dst.memory.dtype, relu_pre_mode, scale)
        drain_to_buffer(context, dst, drain, acc_to_vec_mode, _inside(context, offset or (0, 0), src.shape))
    elif path not in _PATHS:
        problem = f"there is no move from `{path[0]}` to `{path[1]}`"
        raise Refusal(InvalidOperation, problem, "operands go through `Mat`, and results from `Acc` to `Vec`")
    elif any(each is not None for each in (acc_to_vec_mode, relu_pre_mode, scale)):
        raise Refusal(InvalidArgument, "only a move from `Acc` takes a mode or a scale")
    else:
        _PATHS[path](context, dst, src, offset)
