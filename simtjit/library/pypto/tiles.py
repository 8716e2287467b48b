"""Tiles: views of a core's one byte-addressed Unified Buffer. Valid shapes and cursors are run-time state."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from simtjit.frontend.python.vocabulary import Macro
from simtjit.library.pypto.library import (
    NAMES,
    choices,
    expect,
    fixed,
    form,
    item_of,
    read_state,
    reserve_state,
    size,
    write_state,
)
from simtjit.semantics import indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.cores import UB_BYTES
from simtjit.semantics.values import Axes, Handle, constant_integer, describe, is_literal
from simtjit.semantics.views import ArrayView, Size
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import (
    InvalidArgument,
    InvalidFormat,
    InvalidOperation,
    InvalidShape,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
)

MemorySpace = choices("MemorySpace", "Vec Mat Left Right Acc Bias Scaling ScaleLeft ScaleRight DDR")
TilePad = choices("TilePad", "null zero max min")
NAMES.update({layout: layout for layout in ("ND", "DN", "NZ", "ZN", "NN", "ZZ")})
ALIGNMENT = 32
MUTEX_IDS, AUTOMATIC_IDS = 32, 31  # those that `"auto"` takes come after those that users can name


@dataclass(frozen=True, kw_only=True)
class TileType(Handle):
    """A description of a Tile. It owns no memory."""

    shape: Any
    dtype: Any
    target_memory: Any = MemorySpace.Vec
    valid_shape: Any = None
    layout: Any = None
    fractal: Any = None
    pad: Any = None
    compact: Any = None

    only_inside_kernels = True

    def attribute(self, context: TypingContext, name: str) -> Any:
        return getattr(self, name) if name in vars(self) else super().attribute(context, name)

    @property
    def bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.size

    def checked(self, context: TypingContext) -> TileType:
        if self.target_memory not in (MemorySpace.Vec, None):
            raise Refusal(
                NotSupported, f"simtjit does not simulate the Cube core, or its Tiles in {self.target_memory}"
            )
        shape = tuple(map(constant_integer, self.shape)) if isinstance(self.shape, (tuple, list)) else ()
        if len(shape) != 2 or not all(each is not None and each > 0 for each in shape):
            raise Refusal(
                InvalidShape, "a Tile's shape is two positive constants", "set a run-time size with `pl.set_validshape`"
            )
        if context.dtype(self.dtype).bits < 8 or self.layout not in (None, "ND", "DN"):
            raise Refusal(NotSupported, "simtjit's Tiles have the layout ND or DN, and elements of 8 bits or more")
        valid = (-1, -1) if self.valid_shape is None else self.valid_shape
        if not isinstance(valid, (tuple, list)) or len(valid) != 2 or 0 in valid:
            raise Refusal(InvalidShape, "`valid_shape` is two positive constants; -1 leaves one settable")
        valid = tuple(fixed(each, "a valid size", -1, most or 0) for each, most in zip(valid, shape, strict=True))
        pad = self.pad if isinstance(self.pad, TilePad) else TilePad(fixed(self.pad or 0, "`pad`", 0, 3))
        return TileType(shape=shape, dtype=self.dtype, valid_shape=valid, layout=self.layout or "ND", pad=pad)


@dataclass(frozen=True, kw_only=True)
class TileView(ArrayView):
    type: TileType
    state: Size  # where its valid shape is kept
    mutexes: Size  # as the bits of a number
    is_slice: bool = False

    SIZES = (*ArrayView.SIZES, "state", "mutexes")

    def describe(self) -> str:
        return "a Tile"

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
        if len(indices) != 2 or not all(isinstance(each, slice) and each.step in (None, 1) for each in indices):
            raise Refusal(InvalidShape, "a window of a Tile is `tile[r0:r1, c0:c1]`")
        starts, lengths = zip(
            *(_clamped(context, *each) for each in zip(indices, self.shape, strict=True)), strict=True
        )
        part = window(context, self, starts, lengths)
        return _with_valid_shape(
            context, replace(part, type=replace(self.type, valid_shape=(-1, -1)), is_slice=True), lengths
        )

    def enter_simt(self, name: str, function: str) -> None:
        if self.is_slice or self.type.layout != "ND":
            category = InvalidOperation if self.is_slice else InvalidFormat
            raise Refusal(category, "a SIMT function takes only whole Tiles of ND layout")

    def use_on(self, context: TypingContext, pipe: str) -> None:
        if self.mutexes != 0:
            context.builder.effect("pipe_event", indexing.size_value(self.mutexes), event="auto_mutex", pipes=(pipe,))


NAMES["TileType"] = TileType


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


def as_tile(item: Any, role: str = "this argument") -> TileView:
    if not isinstance(item, TileView):
        advice = "take one with `.current()` or `.next()`" if isinstance(item, TileGroup) else ""
        raise Refusal(InvalidType, f"{role} must be a Tile, not {describe(item)}", advice)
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
    start = fixed(address, "a Tile's address", 0, UB_BYTES)
    if start % ALIGNMENT:
        raise Refusal(InvalidVal, f"a Tile's address must be a multiple of {ALIGNMENT}, not {start}")
    if start + description.bytes > UB_BYTES:
        problem = f"this Tile ends at byte {start + description.bytes}, and the Unified Buffer has {UB_BYTES} for Tiles"
        raise Refusal(OutOfRange, problem, "use a smaller Tile, or a lower address")
    context.core.place_tile(start, description.bytes)
    return start


def _view(context: TypingContext, description: TileType, start: Any, state: Size, mutexes: Any) -> TileView:
    (rows, columns), width = description.shape, description.dtype.size
    offset = context.integer(operators.binary(context, "floor_divide", start, width), "")
    extent: Any = rows * columns
    if context.core.usable_bytes < context.core.buffer.count:  # the rest is the SIMT data cache
        room = operators.binary(
            context, "floor_divide", operators.binary(context, "subtract", context.core.usable_bytes, start), width
        )
        extent = operators.binary(context, "max", operators.binary(context, "min", room, extent), 0)
    strides = (columns, 1) if description.layout == "ND" else (1, rows)
    memory, mutexes = context.alias(context.core.buffer, description.dtype, "Tile"), size(context, mutexes, "")
    return TileView(
        memory,
        description.shape,
        strides,
        offset,
        size(context, extent, ""),
        tile=("Tile", description.shape),
        type=description,
        state=state,
        mutexes=mutexes,
    )


@form("make_tile")
def _make_tile(context: TypingContext, tile_type: Any, *, addr: Any, size: Any = None) -> TileView:
    """Return a Tile at byte `addr` of the Unified Buffer."""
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
    description, listed = expect(type, TileType, "`type`").checked(context), isinstance(mutex_ids, tuple)
    if not listed and (mutex_ids not in (None, "auto") or depth is None):
        raise Refusal(InvalidArgument, "a group needs a list of `mutex_ids`, or else a `depth`")
    if mutex_ids is not None and not context.core.auto_mutex:
        raise Refusal(InvalidArgument, "`mutex_ids` needs `auto_mutex=True`", "pass `mutex_ids=None` and a `depth`")
    count = fixed(len(mutex_ids) if depth is None else depth, "the number of slots", 1, UB_BYTES // ALIGNMENT)
    if not isinstance(addrs, tuple):
        addrs = [fixed(addrs, "`addrs`", 0, UB_BYTES) + slot * description.bytes for slot in range(count)]
    if len(addrs) != count or (listed and len(mutex_ids) != count):
        raise Refusal(InvalidArgument, f"`addrs` and `mutex_ids` need one entry for each of the {count} slots")
    placed = len(context.core.buffer.tiles)
    mutexes = [1 << MUTEX_IDS + (placed + slot) % AUTOMATIC_IDS if mutex_ids else 0 for slot in range(count)]
    for slot, ids in enumerate(mutex_ids if listed else ()):
        mutexes[slot] = sum(
            {1 << fixed(each, "a mutex id", 0, 31) for each in (ids if isinstance(ids, tuple) else (ids,))}
        )
    return _group(context, description, addrs, tuple(mutexes), None)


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
