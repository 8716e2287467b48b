"""Rectangles of Tiles and Tensors, and the checked operations on them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from simtjit.ir.nodes import Value, constant
from simtjit.library.pypto.tiles import TileView, valid_shape, window
from simtjit.ops.tiles.formulas import Step
from simtjit.ops.tiles.maps import Input, Recipe
from simtjit.ops.tiles.windows import Side
from simtjit.semantics import indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import INT64, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType

MAX_STRIDE = 1 << 44  # times a Tile's rows or columns, it cannot overflow
_EDGE_ADVICE = "nothing is clipped: shrink the window with `pl.set_validshape`"


class Part(NamedTuple):
    """The top left of a 2-D view. The sizes are literals or `Scalar`s, and need not fit the view."""

    view: ArrayView
    rows: Any
    columns: Any

    @property
    def dtype(self) -> DType:
        return self.view.memory.dtype

    @property
    def transposed(self) -> Part:
        return Part(with_strides(self.view, *self.view.strides[::-1]), self.columns, self.rows)

    def of(self, view: ArrayView) -> Part:
        """Return the same region of another view."""
        return self._replace(view=view)


class Bits(NamedTuple):
    """An input that has a bit for each element."""

    mask: TileView


def valid_part(context: TypingContext, tile: TileView) -> Part:
    return Part(tile, *valid_shape(context, tile))


def part_at(context: TypingContext, tile: TileView, starts: Any, lengths: Any) -> Part:
    return Part(window(context, tile, starts, lengths), *lengths)


def require_within(context: TypingContext, tile: ArrayView, starts: Any, lengths: Any) -> None:
    for start, count, size in zip(starts, lengths, tile.shape, strict=True):
        end = context.integer(operators.binary(context, "add", start, count), "an offset")
        limit, problem = context.builder.binary("add", indexing.size_value(size), 1), "this copy ends at {0}"
        context.require_below(end, limit, "out-of-bounds", f"{problem}, on an axis of {size}", _EDGE_ADVICE)


def smaller(context: TypingContext, size: Any, other: Any) -> list[Any]:
    return [operators.binary(context, "min", *each) for each in zip(size, other, strict=True)]


def with_strides(view: Any, pitch: Any, step: Any) -> Any:
    return replace(view, strides=tuple(each.value if isinstance(each, Scalar) else each for each in (pitch, step)))


def retyped(context: TypingContext, tile: TileView, dtype: DType) -> TileView:
    """View a row-major Tile's bytes as elements of another dtype."""
    builder, old, new = context.builder, tile.memory.dtype.size, dtype.size

    def scaled(size: Any) -> Any:
        if isinstance(size, int):
            return size * old // new
        return builder.binary("floor_divide", builder.binary("multiply", size, old), new)

    memory = context.alias(tile.memory, dtype, tile.memory.name)
    if old == new:
        return replace(tile, memory=memory)
    for elements in (tile.offset or 0, tile.strides[0] if tile.shape[0] != 1 else 0) if new > old else ():
        is_aligned = builder.is_multiple(indexing.size_value(elements), new // old)
        context.require(is_aligned, "out-of-bounds", f"this Tile's rows must start on multiples of {new} bytes", "")
    strides = (scaled(tile.strides[0]), 1)
    return replace(tile, memory=memory, offset=scaled(tile.offset), extent=scaled(tile.extent), strides=strides)


def ends(context: TypingContext, part: Part) -> tuple[Value | None, Value]:
    """Return how far a part that is not empty reaches below its first element, if it can, and how far above."""
    builder, zero = context.builder, constant(0, INT64)
    below: Value | None = None
    above: Value = zero
    for count, stride in zip(part[1:], part.view.strides, strict=True):
        reach = builder.binary("multiply", builder.binary("subtract", context.convert(count, INT64), 1), stride)
        if not (isinstance(stride, int) and 0 <= stride < MAX_STRIDE):
            size, limit = builder.apply("abs", INT64, indexing.size_value(stride)), constant(MAX_STRIDE, INT64)
            context.require_below(size, limit, "out-of-bounds", "the stride {0} is too large", "")
            below = builder.binary("add", below or zero, builder.binary("min", reach, 0))
            reach = builder.binary("max", reach, 0)
        above = reach if above is zero else builder.binary("add", above, reach)
    return below, above


def _check(context: TypingContext, part: Part, noun: str) -> None:
    view, (below, above) = part.view, ends(context, part)
    reached = [above] if below is None else [below, above]
    if not view.is_window and view.offset is not None:
        reached = [context.builder.binary("add", view.offset, each) for each in (below or 0, above)]
    for end in reached:
        problem = f"this {noun} reaches element {{0}} of `{view.tile.name if view.tile else view.memory.name}`"
        limit = indexing.size_value(view.extent or 0)
        context.require_below(end, limit, "out-of-bounds", problem + ", which has {1}", _EDGE_ADVICE)


@contextlib.contextmanager
def checked(context: TypingContext, pipe: str, parts: Sequence[Part], noun: str = "operation") -> Iterator[list[Value]]:
    """Build code that runs unless a part is empty. Yield the parts' offsets, sizes and strides."""
    builder = context.builder
    context.use_on(pipe, *(each.view for each in parts))
    sizes = dict.fromkeys(context.convert(size, INT64) for each in parts for size in each[1:])
    with contextlib.nullcontext() if noun == "copy" else builder.uncounted():  # as saved baselines have it
        least = functools.reduce(functools.partial(builder.binary, "min"), sizes)
        has_elements = builder.compare("lt", constant(0, INT64), least)
    with builder.when(has_elements):
        operands = []
        for part in parts:
            _check(context, part, noun)
            operands += [indexing.size_value(part.view.offset or 0), *(context.convert(x, INT64) for x in part[1:])]
            operands += map(indexing.size_value, part.view.strides)
        yield operands


def _lines(context: TypingContext, part: Part) -> tuple[int, Value]:
    """Return the bytes between the starts of a part's dense lines, or 0 if that is no constant; and those in one."""
    part = part.transposed if _runs_down(part) else part
    (pitch, step), size = part.view.strides, part.dtype.size
    width = context.builder.binary("multiply", context.convert(part.columns, INT64), size)
    return pitch * size if isinstance(pitch, int) and step == 1 else 0, width


def _require_apart(context: TypingContext, out: Part, source: Part) -> None:
    """The parts are of Tiles, whose strides are never negative."""
    builder, spans = context.builder, []
    for part in (out, source):
        first, size = indexing.size_value(part.view.offset or 0), part.dtype.size
        last = builder.binary("add", first, ends(context, part)[1])
        spans.append([builder.binary("multiply", each, size) for each in (first, builder.binary("add", last, 1))])
    (start, stop), (other_start, other_stop) = spans
    are_apart = builder.binary("or", builder.compare("le", stop, other_start), builder.compare("le", other_stop, start))
    (pitch, width), (other_pitch, other_width) = (_lines(context, each) for each in (out, source))
    if pitch and pitch == other_pitch:  # they may lie side by side in the same rows
        gap = builder.binary("modulo", builder.binary("subtract", other_start, start), pitch)
        fits = builder.compare("le", builder.binary("add", gap, other_width), pitch)
        are_apart = builder.binary("or", are_apart, builder.binary("and", builder.compare("le", width, gap), fits))
    problem = "the result overlaps an input, which this operation cannot overwrite as it goes"
    context.require(are_apart, "assertion", problem, "give the result a Tile of its own")


def run(
    context: TypingContext,
    op: str,
    outs: Sequence[Part],
    inputs: Sequence[Part],
    scalars: Sequence[Value] = (),
    setting: Any = None,
    pipe: str = "V",
    apart: Sequence[Part] = (),
) -> None:
    """Emit one of `simtjit.ops.tiles`. No result may overlap the inputs in `apart`."""
    parts = [*outs, *inputs]
    sides = tuple(Side(each.view.memory, each.view.tile, place < len(outs)) for place, each in enumerate(parts))
    with checked(context, pipe, parts) as operands:
        for out in outs:
            for source in apart:
                _require_apart(context, out, source)
        context.builder.effect(op, *operands, *scalars, sides=sides, pipe=pipe, setting=setting)


def _runs_down(part: Part) -> bool:
    return part.view.strides[0] == 1 and part.view.strides[1] != 1


def compute(
    context: TypingContext,
    out: Part,
    inputs: Sequence[Any],
    steps: Sequence[Step] = (),
    pipe: str = "V",
    adds_atomically: bool = False,
) -> None:
    """Fill a part element by element. An input is a view, a `Value`, `Bits` or `Input.COLUMN`."""
    kinds, parts = [], []
    for each in inputs:
        kinds.append(Input.WINDOW if isinstance(each, ArrayView) else Input.SCALAR if isinstance(each, Value) else each)
        if isinstance(each, Bits):
            kinds[-1] = Input.BITS
            parts.append(Part(each.mask, out.rows, bytes_for(context, out.columns)))
        parts += [out.of(each)] if isinstance(each, ArrayView) else []
    is_thin = isinstance(out.view, TileView) and out.view.type.shape[1] == 1
    if (_runs_down(out) or is_thin) and {Input.BITS, Input.COLUMN}.isdisjoint(kinds):  # lanes take neighbours
        out, parts = out.transposed, [each.transposed for each in parts]
    scalars = [each for each in inputs if isinstance(each, Value)]
    run(context, "tile_map", [out], parts, scalars, Recipe(tuple(kinds), tuple(steps), adds_atomically), pipe)


def bytes_for(context: TypingContext, bits: Any) -> Scalar:
    builder = context.builder
    return Scalar.of(builder.binary("shift_right", builder.binary("add", context.convert(bits, INT64), 7), 3))


def copy(context: TypingContext, pipe: str, target: ArrayView, source: Part, must_be_apart: bool = False) -> None:
    if target.memory.dtype.bits != source.dtype.bits:
        problem = f"a copy keeps bits, so {source.dtype} cannot become {target.memory.dtype}"
        raise Refusal(InvalidType, problem, "use a Tile of the same width, and then `pl.cast`")
    out = source.of(target)
    if _runs_down(out) and _runs_down(source):
        out, source = out.transposed, source.transposed
    with checked(context, pipe, [out, source], "copy") as (to, rows, columns, pitch, step, start, _, _, *strides):
        if must_be_apart:
            _require_apart(context, out, source)
        attrs = {**target.access_attrs, "source": source.view.memory, "source_tile": source.view.tile, "pipe": pipe}
        context.builder.effect("copy", rows, columns, to, pitch, step, start, *strides, **attrs)
