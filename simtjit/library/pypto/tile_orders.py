"""Tile operations that rearrange, count and sort elements."""

from __future__ import annotations

import functools
from typing import Any

from simtjit.ir.nodes import Constant
from simtjit.library.pypto.library import expect, fixed, form, item_of
from simtjit.library.pypto.parts import (
    Part,
    compute,
    copy,
    part_at,
    require_within,
    retyped,
    run,
    valid_part,
    with_strides,
)
from simtjit.library.pypto.tile_maths import of_dtype, one_dtype
from simtjit.library.pypto.tile_types import ALIGNMENT
from simtjit.library.pypto.tiles import TileView, as_tile
from simtjit.ops.tiles.reductions import BYTE_VALUES
from simtjit.ops.tiles.sorting import RUN, Merging
from simtjit.semantics import operators
from simtjit.semantics.context import TypingContext
from simtjit.support.dtypes import FP16, FP32, INT16, INT32, INT64, UINT8, UINT16, UINT32, UNSIGNED, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidFormat, InvalidType, NotSupported

_INDICES = (INT16, UINT16, INT32, UINT32)
_GREATER = 4  # as `cmp_mode`
_PATTERNS = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}  # the first column, the step
_MERGED_RUNS, _RUN_UNIT = 4, 64


def _as_bits(context: TypingContext, *tiles: Any) -> list[TileView]:
    """Return Tiles of one width, as unsigned integers."""
    widths = {as_tile(each, space="Vec").memory.dtype.bits for each in tiles}
    if len(widths) > 1:
        raise Refusal(InvalidType, "the elements of these Tiles must have one width", "use `pl.cast`")
    return [retyped(context, each, UNSIGNED[each.memory.dtype.bits]) for each in tiles]


def _flat(tile: TileView) -> Part:
    return Part(with_strides(tile, 0, 1), 1, item_of(tile.extent or 0))


def _whole(out: TileView) -> TileView:
    if out.is_slice:
        raise Refusal(NotSupported, "this operation writes by flat position, so its result cannot be a slice")
    return out


def _in_units(context: TypingContext, part: Part, dtype: DType) -> Part:
    """Return the same bytes of each row, as whole elements of another dtype."""
    if isinstance(part.view, TileView) and part.view.strides[1] == 1:
        size = operators.binary(context, "multiply", part.columns, part.dtype.size)
        columns = operators.binary(context, "floor_divide", size, dtype.size)
        return Part(retyped(context, part.view, dtype), part.rows, columns)
    raise Refusal(InvalidFormat, "this operation takes Tiles of ND layout")


def _ceiling(context: TypingContext, count: Any, unit: int) -> Any:
    return operators.binary(context, "floor_divide", operators.binary(context, "add", count, unit - 1), unit)


@form("transpose")
def _transpose(context: TypingContext, out: Any, a: Any) -> None:
    """Put the transpose of the valid region of `a` in `out`, which is another Tile."""
    out, a = _as_bits(context, out, a)
    source = valid_part(context, a).transposed
    require_within(context, out, (0, 0), source[1:])
    copy(context, "V", out, source, must_be_apart=True)


@form("gather")
def _gather(context: TypingContext, out: Any, a: Any, index: Any, *more: Any, **options: Any) -> None:
    """Take from `a` the elements at the flat positions in `index`.

    As `gather(out, a, k, count, tmp, cmp_mode=, offset=)`, list where each row of `a` equals its element of `k`; with
    `cmp_mode=4`, where it is greater. `count` gets each list's bytes.
    """
    more = (*more, *([options.pop("tmp")] if "tmp" in options else []))
    if len(more) > 2 or options.keys() - ({"cmp_mode", "offset"} if len(more) == 2 else set()):
        raise Refusal(InvalidArgument, "`pl.gather` takes `(out, a, index, tmp)`, or `(out, a, k, count, tmp, ...)`")
    for each in more:
        as_tile(each)
    if len(more) == 2:
        return _find(context, out, a, index, more[0], **options)
    out, a = _as_bits(context, out, a)
    result, flat = valid_part(context, out), _flat(a)
    inputs = [flat, result.of(of_dtype(index, "`index`", *_INDICES))]
    return run(context, "tile_gather", [result], inputs, setting=0, apart=[flat])


def _find(context: TypingContext, out: Any, a: Any, k: Any, count: Any, cmp_mode: Any = 0, offset: Any = 0) -> None:
    _as_bits(context, a, k)
    source, relation = valid_part(context, a), "gt" if fixed(cmp_mode, "`cmp_mode`", 0, 255) == _GREATER else "eq"
    lists = Part(of_dtype(out, "the result", INT32, UINT32), source.rows, item_of(out.shape[1]))
    sizes, limits = (
        Part(with_strides(each, 1, 0), source.rows, 1)
        for each in (of_dtype(count, "`count`", INT32, UINT32), retyped(context, k, one_dtype(a)))
    )
    first = context.integer(offset, "`offset`")
    run(context, "tile_find", [lists, sizes], [source, limits], [first], relation, apart=[source, limits])


@form("gatherb")
def _gatherb(context: TypingContext, out: Any, a: Any, starts: Any) -> None:
    """Fill each 32 bytes of a row of `out` from the byte of `a` that `starts` names."""
    out, a = _as_bits(context, out, a)
    result, flat = (_in_units(context, each, UINT8) for each in (valid_part(context, out), _flat(a)))
    blocks = Part(
        of_dtype(starts, "`starts`", INT32, UINT32), result.rows, _ceiling(context, result.columns, ALIGNMENT)
    )
    run(context, "tile_gather", [result], [flat, blocks], setting=ALIGNMENT.bit_length() - 1, apart=[flat])


@form("gathermask")
def _gathermask(context: TypingContext, out: Any, a: Any, *, pattern_mode: Any) -> None:
    """Keep some columns, with no gaps between rows. 1 and 2: the even or odd. 3 to 6: each fourth. 7: all."""
    (out, a), (first, step) = _as_bits(context, out, a), _PATTERNS[fixed(pattern_mode, "`pattern_mode`", 1, 7)]
    _, rows, columns = valid_part(context, a)
    kept = _ceiling(context, operators.binary(context, "subtract", columns, first), step)
    source = part_at(context, a, (0, first), (rows, kept))
    source = source.of(with_strides(source.view, a.strides[0], a.strides[1] * step))
    copy(context, "V", with_strides(_whole(out), kept, 1), source)


@form("scatter")
def _scatter(context: TypingContext, out: Any, a: Any, index: Any) -> None:
    """Clear all of `out`, and put each element of `a` at the flat position that `index` gives."""
    out, a = _as_bits(context, out, a)
    flat, positions = _flat(_whole(out)), valid_part(context, of_dtype(index, "`index`", *_INDICES))
    compute(context, flat, [Constant(flat.dtype, 0)])
    inputs = [positions.of(a), positions]
    run(context, "tile_scatter", [flat], inputs, apart=inputs)


@form("histogram")
def _histogram(context: TypingContext, out: Any, a: Any, key: Any, *, is_msb: Any) -> None:
    """Put in each row of `out` the running totals of a byte: the top one, or the lowest where the others are `key`."""
    source = valid_part(context, of_dtype(a, "`a`", UINT16, UINT32))
    totals = Part(of_dtype(out, "the result", UINT32), source.rows, BYTE_VALUES)
    inputs, key = [source], of_dtype(key, "`key`", UINT8)
    if not expect(is_msb, int, "`is_msb`"):
        for_rows = key if source.dtype is UINT16 else with_strides(key, 0, key.strides[0])
        inputs.append(Part(for_rows, source.rows, source.dtype.size - 1))
    run(context, "tile_histogram", [totals], inputs, apart=inputs)


def _sortable(*tiles: Any) -> DType:
    of_dtype(tiles[0], "a Tile to sort", FP16, FP32)
    return one_dtype(*tiles)


@form("sort32")
def _sort32(context: TypingContext, out: Any, a: Any, index: Any, tmp: Any = None) -> None:
    """Sort each run of 32 in a row of `a`, by falling value, into records of a value and its `index`."""
    dtype, index = _sortable(out, a), retyped(context, of_dtype(index, "`index`", INT32, UINT32), UINT32)
    source = valid_part(context, retyped(context, a, UNSIGNED[dtype.bits]))
    if tmp is None:
        _require_multiple(context, source.columns, RUN, "a shorter last run needs `tmp`")
    else:
        as_tile(tmp, "`tmp`")
    words = _in_units(context, valid_part(context, out), UINT32)
    words = Part(words.view, source.rows, operators.binary(context, "multiply", source.columns, 2))
    has_rows = operators.compare(context, "gt", valid_part(context, index).rows, 1)
    pitch = operators.binary(context, "multiply", has_rows, index.strides[0])
    inputs = [source, source.of(with_strides(index, pitch, index.strides[1]))]
    run(context, "tile_sort", [words], inputs, apart=inputs)


def _require_multiple(context: TypingContext, count: Any, unit: Any, advice: str) -> None:
    numbers = [context.convert(each, INT64) for each in (count, unit)]
    is_whole = context.builder.is_multiple(*numbers)
    context.require(is_whole, "assertion", "{0} elements are not a multiple of {1}", advice, *numbers)


def _records(context: TypingContext, tile: TileView) -> Part:
    """Return the words of the records in a Tile's first row."""
    row = valid_part(context, tile)._replace(rows=1)
    _require_multiple(context, row.columns, 8 // row.dtype.size, "a record has 8 bytes")
    return _in_units(context, row, UINT32)


@form("mrgsort")
def _mrgsort(context: TypingContext, out: Any, a: Any, *, block_len: Any) -> None:
    """Merge each four runs of records in `a` into one. A run has `block_len` elements."""
    dtype, builder, apply = _sortable(out, a), context.builder, functools.partial(operators.binary, context)
    length = context.integer(block_len, "`block_len`")
    fits = builder.compare("eq", length, builder.binary("max", builder.binary("min", length, a.type.shape[1]), 1))
    context.require(fits, "assertion", "a run of {0} elements does not fit the Tile", "", length)
    _require_multiple(context, block_len, _RUN_UNIT, "`block_len` counts elements, not records")
    _require_multiple(context, valid_part(context, a).columns, apply("multiply", block_len, 4), "it merges four runs")
    source, words = _records(context, a), apply("floor_divide", item_of(length), 4 // dtype.size)
    merged = apply("multiply", words, _MERGED_RUNS)
    groups, runs = apply("floor_divide", source.columns, merged), []
    for number in range(_MERGED_RUNS):
        part = part_at(context, source.view, (0, apply("multiply", words, number)), (groups, words))  # type: ignore[arg-type]
        runs.append(part.of(with_strides(part.view, merged, 1)))
    result = Part(with_strides(_in_units(context, source.of(out), UINT32).view, merged, 1), groups, merged)
    run(context, "tile_merge", [result], runs, setting=Merging(dtype.bits), apart=[source])


@form("mrgsort2")
def _mrgsort2(context: TypingContext, out: Any, a: Any, tmp: Any, b: Any, *more: Any, exhausted: Any = False) -> None:
    """Merge two to four rows of records, keeping what fits `out`. With `exhausted`, stop when an input runs out."""
    as_tile(tmp, "`tmp`")
    if len(more) > 2:
        raise Refusal(InvalidArgument, "`pl.mrgsort2` merges at most four Tiles")
    merging = Merging(_sortable(out, a, b, *more).bits, bool(expect(exhausted, int, "`exhausted`")))
    result, *inputs = (_records(context, each) for each in (out, a, b, *more))
    run(context, "tile_merge", [result], inputs, setting=merging, apart=inputs)
