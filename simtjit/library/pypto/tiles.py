"""Tiles: views of the chip's byte-addressed memories. Valid shapes and cursors are run-time state."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

from simtjit.frontend.python.vocabulary import Macro
from simtjit.ir.operation import TileName
from simtjit.library.pypto.library import (
    expect,
    fixed,
    form,
    item_of,
    read_state,
    reserve_state,
    size,
    write_state,
)
from simtjit.library.pypto.tile_types import ALIGNMENT, ROOMS, TileType
from simtjit.semantics import indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Axes, Handle, describe, is_literal
from simtjit.semantics.views import ArrayView, Size
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import (
    InvalidArgument,
    InvalidFormat,
    InvalidOperation,
    InvalidShape,
    InvalidTile,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
)

MUTEX_IDS, AUTOMATIC_IDS = 32, 31  # those that `"auto"` takes come after those that users can name
PHASE_MUTEX = MUTEX_IDS + AUTOMATIC_IDS


@dataclass(frozen=True, kw_only=True)
class TileView(ArrayView):
    type: TileType
    state: Size  # where its valid shape is kept
    mutexes: Size  # as the bits of a number
    is_slice: bool = False

    SIZES = (*ArrayView.SIZES, "state", "mutexes")

    def describe(self) -> str:
        return "a Tile"

    def own_state(self, context: TypingContext) -> tuple[str, int]:
        return "state", 2

    def as_array(self) -> ArrayView:
        """Return its elements, whose use takes no mutex."""
        return ArrayView(self.memory, self.shape, self.strides, self.offset, self.extent, tile=self.tile)

    def attribute(self, context: TypingContext, name: str) -> Any:
        if name == "valid_shape":
            return Axes(valid_shape(context, self))
        if name == "shape" and not context.simt:
            return Axes(map(item_of, self.shape))
        return super().attribute(context, name)

    def subscript(self, context: TypingContext, indices: tuple[Any, ...]) -> Any:
        if not any(isinstance(each, slice) for each in indices):
            return indexing.read(context, self, indices)
        if context.simt:
            raise Refusal(InvalidOperation, "SIMT code cannot slice a Tile", "index single elements")
        if self.type.space != "Vec":
            raise Refusal(NotSupported, "simtjit does not slice the Cube core's Tiles", "pass `offset` to `pl.move`")
        if len(indices) != 2 or not all(isinstance(each, slice) and each.step in (None, 1) for each in indices):
            raise Refusal(InvalidShape, "a window of a Tile is `tile[r0:r1, c0:c1]`")
        starts, lengths = zip(
            *(_clamped(context, *each) for each in zip(indices, self.shape, strict=True)), strict=True
        )
        part = window(context, self, starts, lengths)
        apply = functools.partial(operators.binary, context)
        with context.builder.uncounted():  # so that no saved baseline sees a slice grow
            axes = zip(starts, lengths, valid_shape(context, self), strict=True)
            valid = [
                apply("min", length, apply("max", apply("subtract", end, start), 0)) for start, length, end in axes
            ]
        return _with_valid_shape(
            context, replace(part, type=replace(self.type, valid_shape=(-1, -1)), is_slice=True), valid
        )

    def enter_simt(self, name: str, function: str) -> None:
        if self.is_slice or self.type.layout != "ND" or self.type.space != "Vec":
            category = InvalidOperation if self.is_slice else InvalidFormat
            raise Refusal(category, "a SIMT function takes only whole Tiles of ND layout, in the Unified Buffer")

    def use_on(self, context: TypingContext, pipe: str) -> None:
        space, is_cube = self.type.space, context.core.is_cube
        if pipe == "S" and space != "Vec":
            raise Refusal(InvalidOperation, f"scalar code cannot reach the elements of a Tile in `{space}`")
        if is_cube != (pipe == "FIX" if space == "Vec" else pipe != "MTE3"):
            own, other = ("Cube", "vector") if is_cube else ("vector", "Cube")
            problem = f"this is work for a {other} core, but a {own} core runs it"
            raise Refusal(InvalidOperation, problem, f"put it under `with pl.section_{other.lower()}():`")
        if self.mutexes != 0:
            context.builder.effect("pipe_event", indexing.size_value(self.mutexes), event="auto_mutex", pipes=(pipe,))


def _clamped(context: TypingContext, part: slice, length: Size) -> tuple[Any, Any]:
    def within(end: Any, low: Any) -> Any:
        context.integer(end, "the end of a slice")
        return operators.binary(context, "min", operators.binary(context, "max", end, low), item_of(length))

    start = within(0 if part.start is None else part.start, 0)
    return start, operators.binary(
        context, "subtract", within(item_of(length) if part.stop is None else part.stop, start), start
    )


def window(context: TypingContext, tile: TileView, starts: Any, lengths: Any) -> TileView:
    """Return part of a Tile. `starts` must be within it; accesses stay checked against the Tile's end."""
    shift: Any = 0
    for start, stride in zip(starts, tile.strides, strict=True):
        shift = operators.binary(context, "add", shift, operators.binary(context, "multiply", stride, start))
    left = operators.binary(context, "max", operators.binary(context, "subtract", item_of(tile.extent or 0), shift), 0)
    shape = tuple(size(context, each, "a size") for each in lengths)
    return replace(indexing.advanced(context, tile, shift), shape=shape, extent=size(context, left, ""))


def as_tile(item: Any, role: str = "this argument", space: str | None = None) -> TileView:
    if not isinstance(item, TileView):
        advice = "take one with `.current()` or `.next()`" if isinstance(item, TileGroup) else ""
        raise Refusal(InvalidType, f"{role} must be a Tile, not {describe(item)}", advice)
    if space not in (None, item.type.space):
        raise Refusal(InvalidTile, f"{role} must be a Tile in `{space}`, not in `{item.type.space}`")
    return item


def valid_shape(context: TypingContext, tile: TileView) -> tuple[Any, Any]:
    return read_state(context, tile.state, 0), read_state(context, tile.state, 1)


def _with_valid_shape(context: TypingContext, view: TileView, valid: Any) -> TileView:
    state = reserve_state(context, 2)
    for axis, length in enumerate(valid):
        write_state(context, state, axis, length)
    return replace(view, state=state)


def _initially_valid(description: TileType) -> list[int]:
    return [whole if part < 0 else part for whole, part in zip(description.shape, description.valid_shape, strict=True)]


def _place(context: TypingContext, description: TileType, address: Any) -> int:
    room = ROOMS[description.space]
    start = fixed(address, "a Tile's address", 0, room.bytes)
    if start % room.alignment:
        raise Refusal(InvalidVal, f"a Tile's address must be a multiple of {room.alignment}, not {start}")
    if start + description.bytes > room.bytes:
        problem = f"this Tile ends at byte {start + description.bytes}, and {room.title} has {room.bytes} for Tiles"
        raise Refusal(OutOfRange, problem, "use a smaller Tile, or a lower address")
    context.core.place_tile(description.space, start, description.bytes)
    return start


def _view(context: TypingContext, description: TileType, start: Any, state: Size, mutexes: Any) -> TileView:
    (rows, columns), width = description.shape, description.dtype.size
    offset = context.integer(operators.binary(context, "floor_divide", start, width), "")
    root, usable = context.core.memory(description.space), context.core.cluster.plan.usable_bytes
    extent: Any = rows * columns
    if description.space == "Vec" and usable < root.count:  # the rest is the SIMT data cache
        room = operators.binary(context, "floor_divide", operators.binary(context, "subtract", usable, start), width)
        extent = operators.binary(context, "max", operators.binary(context, "min", room, extent), 0)
    strides = (1, rows) if description.is_column_major else (columns, 1)
    memory, mutexes = context.alias(root, description.dtype, "Tile"), size(context, mutexes, "")
    return TileView(
        memory,
        description.shape,
        strides,
        offset,
        size(context, extent, ""),
        tile=TileName("Tile", description.shape, description.is_column_major),
        type=description,
        state=state,
        mutexes=mutexes,
    )


@form("make_tile")
def _make_tile(context: TypingContext, tile_type: Any, *, addr: Any, size: Any = None) -> TileView:
    """Return a Tile at byte `addr` of its memory."""
    description = expect(tile_type, TileType, "the type").checked(context)
    view = _view(context, description, _place(context, description, addr), 0, 0)
    return _with_valid_shape(context, view, _initially_valid(description))


@dataclass(frozen=True)
class TileGroup(Handle):
    """A ring of Tiles. Its state is each slot's valid shape, from `shapes` on; and the `cursor`, which views share."""

    type: TileType
    starts: tuple[int, ...]
    mutexes: tuple[int, ...]
    shapes: int
    cursor: int

    def subscript(self, context: TypingContext, index: Any) -> TileView:
        context = replace(context, skipped=None)  # a bad slot is never excused: its address would go unchecked
        start, mutexes = (indexing.tuple_item(context, table, index) for table in (self.starts, self.mutexes))
        state = operators.binary(context, "add", self.shapes, operators.binary(context, "multiply", 2, index))
        return _view(context, self.type, start, size(context, state, ""), mutexes)

    def attribute(self, context: TypingContext, name: str) -> Any:
        moves = {"next": 1, "current": 0, "previous": -1}
        if name not in moves:
            return super().attribute(context, name)

        def take(context: TypingContext) -> TileView:
            slot = operators.binary(context, "add", read_state(context, self.cursor), moves[name])
            slot = operators.binary(context, "modulo", slot, len(self.starts))
            if name == "next":
                write_state(context, self.cursor, 0, slot)
            return self.subscript(context, slot)

        return Macro(name, take)


def _group(
    context: TypingContext, description: TileType, addresses: Any, mutexes: tuple[int, ...], cursor: int | None
) -> TileGroup:
    starts = tuple(_place(context, description, each) for each in addresses)
    state = reserve_state(context, 2 * len(starts) + 1)
    for word, length in enumerate([*_initially_valid(description) * len(starts), len(starts) - 1]):
        write_state(context, state, word, length)
    return TileGroup(description, starts, mutexes, state, state + 2 * len(starts) if cursor is None else cursor)


@form("make_tile_group")
def _make_tile_group(
    context: TypingContext,
    *,
    type: Any,
    addrs: Any,
    mutex_ids: Any = None,
    depth: Any = None,
    fwd_ids: Any = None,
    bwd_ids: Any = None,
) -> TileGroup:
    """Return a ring of Tiles. Take one with `.next()`, `.current()`, `.previous()` or an index."""
    mutex_ids = None if mutex_ids == () else mutex_ids
    description, listed = expect(type, TileType, "`type`").checked(context), isinstance(mutex_ids, tuple)
    most = ROOMS[description.space].bytes
    if not listed and (mutex_ids not in (None, "auto") or depth is None):
        raise Refusal(InvalidArgument, "a group needs a list of `mutex_ids`, or else a `depth`")
    count = fixed(len(mutex_ids) if depth is None else depth, "the number of slots", 1, most // ALIGNMENT)
    if not isinstance(addrs, tuple):
        addrs = [fixed(addrs, "`addrs`", 0, most) + slot * description.bytes for slot in range(count)]
    if len(addrs) != count or (listed and len(mutex_ids) != count):
        raise Refusal(InvalidArgument, f"`addrs` and `mutex_ids` need one entry for each of the {count} slots")
    placed = context.core.tile_count
    mutexes = [1 << MUTEX_IDS + (placed + slot) % AUTOMATIC_IDS if mutex_ids else 0 for slot in range(count)]
    for slot, ids in enumerate(mutex_ids if listed else ()):
        mutexes[slot] = sum(
            {1 << fixed(each, "a mutex id", 0, 31) for each in (ids if isinstance(ids, tuple) else (ids,))}
        )
    return _group(context, description, addrs, tuple(each * context.core.cluster.auto_mutex for each in mutexes), None)


@form("reinterpret")
def _reinterpret(
    context: TypingContext, source: Any, dtype: DType | None = None, shape: Any = None, layout: Any = None
) -> Any:
    """View the bytes of a Tile, or of a group's Tiles, with another dtype, shape or layout."""
    old = source.type if isinstance(source, TileGroup) else as_tile(source).type
    if dtype not in (None, old.dtype) and shape is None:
        raise Refusal(InvalidArgument, "a new dtype needs a `shape` too")
    new = replace(
        old, dtype=dtype or old.dtype, shape=shape or old.shape, layout=layout or old.layout, valid_shape=None
    )
    new = new.checked(context)
    if new.bytes > old.bytes or (isinstance(source, TileView) and source.is_slice):
        raise Refusal(InvalidShape, f"the new view must lie within a whole Tile, which has {old.bytes} bytes")
    if isinstance(source, TileGroup):
        return _group(context, new, source.starts, source.mutexes, source.cursor)
    start = operators.binary(context, "multiply", item_of(source.offset), old.dtype.size)
    return _with_valid_shape(context, _view(context, new, start, 0, item_of(source.mutexes)), new.shape)


@form("set_validshape")
def _set_validshape(context: TypingContext, tile: Any, shape: Any) -> None:
    """Set the `[rows, columns]` that copies and arithmetic cover, for a Tile or for each Tile of a group."""
    slots = (
        [tile.subscript(context, slot) for slot in range(len(tile.starts))]
        if isinstance(tile, TileGroup)
        else [as_tile(tile)]
    )
    if not isinstance(shape, tuple) or len(shape) != 2:
        raise Refusal(InvalidShape, "a valid shape is `[rows, columns]`")
    for axis, (length, whole, declared) in enumerate(
        zip(shape, slots[0].shape, slots[0].type.valid_shape, strict=True)
    ):
        if declared > 0 and not (is_literal(length) and length == declared):
            raise Refusal(InvalidOperation, f"axis {axis} of this Tile's valid shape is fixed", "declare it as -1")
        if is_literal(length) and isinstance(whole, int):
            fixed(length, "a valid size", 1, whole)
        # The chip's rule starts at 1. An idle core often sets 0 and then moves nothing, which is harmless.
        limit = context.builder.binary("add", indexing.size_value(whole), 1)
        problem, advice = f"the valid size {{0}} does not fit axis {axis} of the Tile", "clamp it with `pl.min`"
        context.require_below(context.integer(length, "a valid size"), limit, "out-of-bounds", problem, advice)
        for slot in slots:
            write_state(context, slot.state, axis, length)
