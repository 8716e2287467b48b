"""Tiles: views of a core's one byte-addressed Unified Buffer. Valid shapes and cursors are run-time state."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from simtjit.dtypes import RAW_BYTE, DType
from simtjit.errors import Refusal
from simtjit.frontend.vocabulary import Form
from simtjit.ir.nodes import Memory, Space
from simtjit.outer.library import (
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
from simtjit.semantics.site import UB_BYTES, Site
from simtjit.semantics.values import ArrayView, Axes, Handle, Kind, Size, constant_integer, describe, is_literal
from simtjit.vendor_errors import (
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

    def attribute(self, site: Site, name: str) -> Any:
        return getattr(self, name) if name in vars(self) else super().attribute(site, name)

    @property
    def bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.size

    def checked(self, site: Site) -> TileType:
        if self.target_memory not in (MemorySpace.Vec, None):
            raise Refusal(
                NotSupported, f"simtjit does not simulate the Cube core, or its Tiles in {self.target_memory}"
            )
        shape = tuple(map(constant_integer, self.shape)) if isinstance(self.shape, (tuple, list)) else ()
        if len(shape) != 2 or not all(each is not None and each > 0 for each in shape):
            raise Refusal(
                InvalidShape, "a Tile's shape is two positive constants", "set a run-time size with `pl.set_validshape`"
            )
        if site.dtype(self.dtype).bits < 8 or self.layout not in (None, "ND", "DN"):
            raise Refusal(NotSupported, "simtjit's Tiles have the layout ND or DN, and elements of 8 bits or more")
        valid = (-1, -1) if self.valid_shape is None else self.valid_shape
        if not isinstance(valid, (tuple, list)) or len(valid) != 2 or 0 in valid:
            raise Refusal(InvalidShape, "`valid_shape` is two positive constants; -1 leaves one settable")
        valid = tuple(fixed(each, "a valid size", -1, most or 0) for each, most in zip(valid, shape, strict=True))
        pad = self.pad if isinstance(self.pad, TilePad) else TilePad(fixed(self.pad or 0, "`pad`", 0, 3))
        return TileType(shape=shape, dtype=self.dtype, valid_shape=valid, layout=self.layout or "ND", pad=pad)


@dataclass(frozen=True)
class Tile(Kind):
    """The view's `extra` holds where its valid shape is kept, and its mutexes as the bits of a number."""

    type: TileType
    is_slice: bool = False

    def describe(self, view: ArrayView) -> str:
        return "a Tile"

    def attribute(self, site: Site, view: ArrayView, name: str) -> Any:
        if name == "valid_shape":
            return Axes(valid_shape(site, view))
        if name == "shape" and not site.simt:
            return Axes(map(item_of, view.shape))
        return super().attribute(site, view, name)

    def subscript(self, site: Site, view: ArrayView, indices: tuple[Any, ...]) -> Any:
        if not any(isinstance(each, slice) for each in indices):
            return indexing.read(site, view, indices)
        if site.simt:
            raise Refusal(InvalidOperation, "SIMT code cannot slice a Tile", "index single elements")
        if len(indices) != 2 or not all(isinstance(each, slice) and each.step in (None, 1) for each in indices):
            raise Refusal(InvalidShape, "a window of a Tile is `tile[r0:r1, c0:c1]`")
        starts, lengths = zip(*(_clamped(site, *each) for each in zip(indices, view.shape, strict=True)), strict=True)
        return _with_valid_shape(
            site, window(site, view, starts, lengths), Tile(replace(self.type, valid_shape=(-1, -1)), True), lengths
        )

    def enter_simt(self, site: Site, view: ArrayView) -> None:
        if self.is_slice or self.type.layout != "ND":
            category = InvalidOperation if self.is_slice else InvalidFormat
            raise Refusal(category, "a SIMT function takes only whole Tiles of ND layout")

    def use_on(self, site: Site, view: ArrayView, pipe: str) -> None:
        if view.extra[1] != 0:
            site.builder.effect("pipe_event", indexing.size_value(view.extra[1]), event="auto_mutex", pipes=(pipe,))


NAMES["TileType"] = TileType


def _clamped(site: Site, part: slice, length: Size) -> tuple[Any, Any]:
    def within(end: Any, low: Any) -> Any:
        site.integer(end, "the end of a slice")
        return operators.binary(site, "min", operators.binary(site, "max", end, low), item_of(length))

    start = within(0 if part.start is None else part.start, 0)
    return start, operators.binary(
        site, "subtract", within(item_of(length) if part.stop is None else part.stop, start), start
    )


def window(site: Site, tile: ArrayView, starts: Any, lengths: Any) -> ArrayView:
    """Return part of a Tile. `starts` must be within it; accesses stay checked against the Tile's end."""
    shift: Any = 0
    for start, stride in zip(starts, tile.strides, strict=True):
        shift = operators.binary(site, "add", shift, operators.binary(site, "multiply", stride, start))
    left = operators.binary(site, "max", operators.binary(site, "subtract", item_of(tile.extent or 0), shift), 0)
    shape = tuple(size(site, each, "a size") for each in lengths)
    return replace(indexing.advanced(site, tile, shift), shape=shape, extent=size(site, left, ""))


def as_tile(item: Any, role: str = "this argument") -> ArrayView:
    if not isinstance(item, ArrayView) or not isinstance(item.kind, Tile):
        advice = "take one with `.current()` or `.next()`" if isinstance(item, TileGroup) else ""
        raise Refusal(InvalidType, f"{role} must be a Tile, not {describe(item)}", advice)
    return item


def type_of(tile: ArrayView) -> TileType:
    assert isinstance(tile.kind, Tile)
    return tile.kind.type


def valid_shape(site: Site, tile: ArrayView) -> tuple[Any, Any]:
    return read_state(site, tile.extra[0], 0), read_state(site, tile.extra[0], 1)


def _with_valid_shape(site: Site, view: ArrayView, kind: Tile, valid: Any) -> ArrayView:
    _, state = reserve_state(site, 2)
    for axis, length in enumerate(valid):
        write_state(site, state, axis, length)
    return replace(view, kind=kind, extra=(state, *view.extra[1:]))


def _initially_valid(description: TileType) -> list[int]:
    return [whole if part < 0 else part for whole, part in zip(description.shape, description.valid_shape, strict=True)]


def _place(site: Site, description: TileType, address: Any) -> int:
    start = fixed(address, "a Tile's address", 0, UB_BYTES)
    if start % ALIGNMENT:
        raise Refusal(InvalidVal, f"a Tile's address must be a multiple of {ALIGNMENT}, not {start}")
    if start + description.bytes > UB_BYTES:
        problem = f"this Tile ends at byte {start + description.bytes}, and the Unified Buffer has {UB_BYTES} for Tiles"
        raise Refusal(OutOfRange, problem, "use a smaller Tile, or a lower address")
    buffer = site.memory("UB", lambda: Memory("UB", Space.SHARED, RAW_BYTE))
    buffer.count = max(buffer.count, start + description.bytes)
    buffer.tiles = tuple(dict.fromkeys([*buffer.tiles, (start, description.bytes)]))
    return start


def _view(site: Site, description: TileType, start: Any, state: Size, mutexes: Any) -> ArrayView:
    (rows, columns), width = description.shape, description.dtype.size
    offset = site.integer(operators.binary(site, "floor_divide", start, width), "")
    extent: Any = rows * columns
    if site.usable_ub < site.memories["UB"].count:  # the rest is the SIMT data cache
        room = operators.binary(site, "floor_divide", operators.binary(site, "subtract", site.usable_ub, start), width)
        extent = operators.binary(site, "max", operators.binary(site, "min", room, extent), 0)
    strides = (columns, 1) if description.layout == "ND" else (1, rows)
    memory, extra = site.alias(site.memories["UB"], description.dtype, "Tile"), (state, size(site, mutexes, ""))
    return ArrayView(
        memory,
        description.shape,
        strides,
        offset,
        size(site, extent, ""),
        kind=Tile(description),
        extra=extra,
        is_window=True,
        tile=("Tile", description.shape),
    )


@form("make_tile")
def _make_tile(site: Site, tile_type: Any, *, addr: Any, size: Any = None) -> ArrayView:
    description = expect(tile_type, TileType, "the type").checked(site)
    view = _view(site, description, _place(site, description, addr), 0, 0)
    return _with_valid_shape(site, view, Tile(description), _initially_valid(description))


@dataclass(frozen=True)
class TileGroup(Handle):
    """A ring of Tiles. Its state is each slot's valid shape, from `shapes` on; and the `cursor`, which views share."""

    type: TileType
    starts: tuple[int, ...]
    mutexes: tuple[int, ...]
    shapes: int
    cursor: int

    def subscript(self, site: Site, index: Any) -> ArrayView:
        site = replace(site, skipped=None)  # a bad slot is never excused: its address would go unchecked
        start, mutexes = (indexing.tuple_item(site, table, index) for table in (self.starts, self.mutexes))
        state = operators.binary(site, "add", self.shapes, operators.binary(site, "multiply", 2, index))
        return _view(site, self.type, start, size(site, state, ""), mutexes)

    def attribute(self, site: Site, name: str) -> Any:
        moves = {"next": 1, "current": 0, "previous": -1}
        if name not in moves:
            return super().attribute(site, name)

        def take(site: Site) -> ArrayView:
            slot = operators.binary(site, "add", read_state(site, self.cursor), moves[name])
            slot = operators.binary(site, "modulo", slot, len(self.starts))
            if name == "next":
                write_state(site, self.cursor, 0, slot)
            return self.subscript(site, slot)

        return Form(name, take)


def _group(
    site: Site, description: TileType, addresses: Any, mutexes: tuple[int, ...], cursor: int | None
) -> TileGroup:
    starts = tuple(_place(site, description, each) for each in addresses)
    _, state = reserve_state(site, 2 * len(starts) + 1)
    for word, length in enumerate([*_initially_valid(description) * len(starts), len(starts) - 1]):
        write_state(site, state, word, length)
    return TileGroup(description, starts, mutexes, state, state + 2 * len(starts) if cursor is None else cursor)


@form("make_tile_group")
def _make_tile_group(
    site: Site,
    *,
    type: Any,
    addrs: Any,
    mutex_ids: Any = None,
    depth: Any = None,
    fwd_ids: Any = None,
    bwd_ids: Any = None,
) -> TileGroup:
    description, listed = expect(type, TileType, "`type`").checked(site), isinstance(mutex_ids, tuple)
    if not listed and (mutex_ids not in (None, "auto") or depth is None):
        raise Refusal(InvalidArgument, "a group needs a list of `mutex_ids`, or else a `depth`")
    if mutex_ids is not None and not site.auto_mutex:
        raise Refusal(InvalidArgument, "`mutex_ids` needs `auto_mutex=True`", "pass `mutex_ids=None` and a `depth`")
    count = fixed(len(mutex_ids) if depth is None else depth, "the number of slots", 1, UB_BYTES // ALIGNMENT)
    if not isinstance(addrs, tuple):
        addrs = [fixed(addrs, "`addrs`", 0, UB_BYTES) + slot * description.bytes for slot in range(count)]
    if len(addrs) != count or (listed and len(mutex_ids) != count):
        raise Refusal(InvalidArgument, f"`addrs` and `mutex_ids` need one entry for each of the {count} slots")
    placed = len(site.memories["UB"].tiles) if "UB" in site.memories else 0
    mutexes = [1 << MUTEX_IDS + (placed + slot) % AUTOMATIC_IDS if mutex_ids else 0 for slot in range(count)]
    for slot, ids in enumerate(mutex_ids if listed else ()):
        mutexes[slot] = sum(
            {1 << fixed(each, "a mutex id", 0, 31) for each in (ids if isinstance(ids, tuple) else (ids,))}
        )
    return _group(site, description, addrs, tuple(mutexes), None)


@form("reinterpret")
def _reinterpret(site: Site, source: Any, dtype: DType | None = None, shape: Any = None, layout: Any = None) -> Any:
    old = source.type if isinstance(source, TileGroup) else type_of(as_tile(source))
    if dtype not in (None, old.dtype) and shape is None:
        raise Refusal(InvalidArgument, "a new dtype needs a `shape` too")
    new = replace(
        old, dtype=dtype or old.dtype, shape=shape or old.shape, layout=layout or old.layout, valid_shape=None
    )
    new = new.checked(site)
    if new.bytes > old.bytes or getattr(getattr(source, "kind", None), "is_slice", False):
        raise Refusal(InvalidShape, f"the new view must lie within a whole Tile, which has {old.bytes} bytes")
    if isinstance(source, TileGroup):
        return _group(site, new, source.starts, source.mutexes, source.cursor)
    start = operators.binary(site, "multiply", item_of(source.offset), old.dtype.size)
    return _with_valid_shape(site, _view(site, new, start, 0, item_of(source.extra[1])), Tile(new), new.shape)


@form("set_validshape")
def _set_validshape(site: Site, tile: Any, shape: Any) -> None:
    slots = (
        [tile.subscript(site, slot) for slot in range(len(tile.starts))]
        if isinstance(tile, TileGroup)
        else [as_tile(tile)]
    )
    if not isinstance(shape, tuple) or len(shape) != 2:
        raise Refusal(InvalidShape, "a valid shape is `[rows, columns]`")
    for axis, (length, whole, declared) in enumerate(
        zip(shape, slots[0].shape, type_of(slots[0]).valid_shape, strict=True)
    ):
        if declared > 0 and not (is_literal(length) and length == declared):
            raise Refusal(InvalidOperation, f"axis {axis} of this Tile's valid shape is fixed", "declare it as -1")
        if is_literal(length) and isinstance(whole, int):
            fixed(length, "a valid size", 1, whole)
        # The chip's rule starts at 1. An idle core often sets 0 and then moves nothing, which is harmless.
        limit = site.builder.binary("add", indexing.size_value(whole), 1)
        problem, advice = f"the valid size {{0}} does not fit axis {axis} of the Tile", "clamp it with `pl.min`"
        site.require_below(site.integer(length, "a valid size"), limit, "out-of-bounds", problem, advice)
        for slot in slots:
            write_state(site, slot.extra[0], axis, length)
