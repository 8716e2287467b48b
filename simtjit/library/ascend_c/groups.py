"""`cooperative_groups`. They are `simt`'s, with C's prototypes, short last tiles, and more ways to partition."""

from __future__ import annotations

import functools
import inspect
from types import ModuleType
from typing import Any, ClassVar

from simtjit.ir.nodes import Value, constant
from simtjit.library.ascend_c import large_tiles
from simtjit.library.ascend_c.library import NAMES, Call, as_dtype, as_predicate, choose, run
from simtjit.ops import OPS, Intrinsic, Visibility
from simtjit.ops.groups import METHODS, expect_group
from simtjit.ops.memory import Nominal
from simtjit.ops.shuffles import WIDTHS, require_valid_width
from simtjit.semantics import operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Group, Scalar, constant_integer, is_literal
from simtjit.support.dtypes import INT32, UINT32, UINT64, WARP_SIZE, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidVal


def _taking(method: Call, *dtypes: DType | None) -> Call:
    @functools.wraps(method)
    def converted(context: TypingContext, group: Group, *items: Any) -> Any:
        typed = (as_dtype(context, item, dtype) if dtype else item for item, dtype in zip(items, dtypes, strict=True))
        return method(context, group, *typed)

    return converted


def _voting(method: Call) -> Call:
    return functools.wraps(method)(
        lambda context, group, predicate: method(context, group, as_predicate(context, predicate))
    )


def _as_long(method: Call) -> Call:
    return lambda context, group: as_dtype(context, method(context, group), UINT64)


def _tile_size(context: TypingContext, group: Group) -> Scalar:
    """The last tile of a block may be short. In an array's shape, this is the size of a whole one."""
    with context.builder.uncounted():
        present = as_dtype(context, run(context, "popcount", group.members), UINT64)
        whole = as_dtype(context, group.size, UINT64)
        size = choose(context, Scalar.of(_divides_the_block(context, context.convert(whole, UINT32))), whole, present)
    return Nominal(size.value, UINT64, group.size) if is_literal(group.size) else size


def _divides_the_block(context: TypingContext, lanes: Value) -> Value:
    """It folds for blocks of whole warps, so that a tile's size is a constant and loops over it unroll."""
    builder = context.builder
    threads = builder.apply("lanes_past_whole_warps", UINT32)
    return builder.compare("eq", builder.binary("and", threads, builder.binary("subtract", lanes, 1)), 0)


def _with_prototypes(methods: dict[str, Call], *giving_long: str) -> dict[str, Call]:
    parameters: dict[str, tuple[DType | None, ...]] = {
        **dict.fromkeys(("shfl_up", "shfl_down", "shfl_xor"), (None, UINT32)),
        "shfl": (None, INT32),
    }
    typed = {name: _taking(method, *parameters.get(name, ())) for name, method in methods.items()}
    typed |= {name: _voting(methods[name]) for name in ("any", "all", "ballot") if name in methods}
    return typed | {name: _as_long(methods[name]) for name in giving_long}


class CGroup(Group):
    """The `size` of a block is the most threads that its scratch memory serves, if it has any."""

    methods: ClassVar[dict[str, dict[str, Call]]] = {
        **METHODS,
        "tile": _with_prototypes(METHODS["tile"] | {"size": _tile_size}, "thread_rank"),
        "coalesced": _with_prototypes(
            METHODS["coalesced"], "size", "thread_rank", "meta_group_rank", "meta_group_size"
        ),
        "large tile": _with_prototypes(large_tiles.METHODS, "size", "thread_rank"),
    }


def _ask(context: TypingContext, group: Group, question: str) -> Value:
    return context.convert(CGroup.methods[group.kind][question](context, group), UINT32)


def _tiles_in(context: TypingContext, threads: Value, lanes: Value) -> Value:
    builder = context.builder
    return builder.binary("floor_divide", builder.binary("add", threads, builder.binary("subtract", lanes, 1)), lanes)


def _bits(context: TypingContext, first: Value, last: Value) -> Value:
    """Return a mask of the lanes from `first` to `last`."""
    builder, ones = context.builder, constant(-1, UINT32)
    to_last = builder.binary("shift_right", ones, builder.binary("subtract", constant(WARP_SIZE - 1, UINT32), last))
    return builder.binary("and", builder.binary("shift_left", ones, first), to_last)


def _tile_of_coalesced(context: TypingContext, parent: Group, size: Any) -> CGroup:
    builder, number = context.builder, context.integer(size, "`size`")
    if not is_literal(size):
        require_valid_width(context, number)
    elif size not in WIDTHS:
        raise Refusal(InvalidVal, f"a tile of a coalesced group has 1, 2, 4, 8, 16 or 32 lanes, not {size}")
    lanes, threads = builder.convert(number, UINT32), _ask(context, parent, "size")
    rank = builder.binary("floor_divide", _ask(context, parent, "thread_rank"), lanes)
    first = builder.binary("multiply", rank, lanes)
    last = builder.binary("subtract", builder.binary("min", builder.binary("add", first, lanes), threads), 1)
    ends = (builder.apply("nth_set_bit", UINT32, parent.members.value, each) for each in (first, last))
    members = builder.binary("and", parent.members.value, _bits(context, *ends))
    # A parent that fits in one tile comes back as it is, with its place in its own parent.
    splits = operators.compare(context, "gt", Scalar.of(threads), Scalar.of(lanes))
    meta_rank = choose(context, splits, Scalar.of(rank), parent.meta_rank)
    meta_size = choose(context, splits, Scalar.of(_tiles_in(context, threads, lanes)), parent.meta_size)
    return CGroup("coalesced", Scalar.of(members), None, meta_rank, meta_size)


def _tile_in_a_warp(context: TypingContext, parent: Group, size: Any) -> CGroup:
    # A large tile starts at a warp's first lane, as a block does.
    tile = run(context, "tiled_partition", parent if parent.kind == "tile" else Group("block"), size)
    with context.builder.uncounted():  # this only allows for a short last tile
        builder, lanes = context.builder, context.convert(tile.size, UINT32)
        rank = builder.binary("floor_divide", _ask(context, parent, "thread_rank"), lanes)
        count = _tiles_in(context, _ask(context, parent, "size"), lanes)
        warp_start = builder.binary("and", builder.apply("linear_thread_idx", UINT32), -WARP_SIZE)
        rest = builder.binary("subtract", builder.apply("geometry", UINT32, name="block_size"), warp_start)
        last = builder.binary("subtract", builder.binary("min", rest, WARP_SIZE), 1)
        existing = builder.binary("and", tile.members.value, _bits(context, constant(0, UINT32), last))
        members = builder.select(_divides_the_block(context, lanes), tile.members.value, existing)
    return CGroup("tile", Scalar.of(members), tile.size, Scalar.of(rank), Scalar.of(count))


def tiled_partition(context: TypingContext, parent: Any, size: Any, /) -> CGroup:
    """Cut a block, tile or coalesced group into tiles of `size` threads, by rank. The last one may be short."""
    expect_group(parent, "block", "tile", "large tile", "coalesced")
    if parent.kind == "coalesced":
        return _tile_of_coalesced(context, parent, size)
    threads = constant_integer(size)
    if threads is None or threads <= WARP_SIZE or parent.kind == "tile":
        return _tile_in_a_warp(context, parent, size)
    large_tiles.check_partition(context, parent, threads)
    rank, count = (
        context.builder.binary("floor_divide", _ask(context, parent, q), threads) for q in ("thread_rank", "size")
    )
    return CGroup("large tile", None, threads, Scalar.of(rank), Scalar.of(count))


def this_thread_block(context: TypingContext, scratch: Any = None, /) -> CGroup:
    """Return the group of the block's threads. With `scratch` it is a barrier, and the group can have large tiles."""
    return CGroup("block", size=None if scratch is None else large_tiles.prepare(context, scratch))


def _of_simt(op: str) -> Intrinsic:
    def call(context: TypingContext, *items: Any) -> CGroup:
        return CGroup(*run(context, op, *items))

    return Intrinsic(op, call, OPS[op].call_signature(), inspect.getdoc(OPS[op]) or "", Visibility.RELAXED)


def _own(function: Call) -> Intrinsic:
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    signature = inspect.Signature(parameters[1:])
    return Intrinsic(function.__name__, function, signature, function.__doc__ or "", Visibility.RELAXED)


NAMES["cooperative_groups"] = ModuleType("simtjit.asc.cooperative_groups", __doc__)
for _function in (
    *(_own(this_thread_block), _own(tiled_partition), _own(large_tiles.block_tile_memory)),
    *map(_of_simt, ("this_grid", "coalesced_threads", "binary_partition")),
):
    setattr(NAMES["cooperative_groups"], _function.__name__, _function)
