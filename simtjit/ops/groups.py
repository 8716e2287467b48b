"""Cooperative groups. A handle is a few scalars, and its methods are built from the warp operations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Value, constant
from simtjit.ir.operation import Scope
from simtjit.ir.signatures import Signature
from simtjit.ops.registry import OPS, Lanes, Op, Visibility, Warp, register
from simtjit.ops.shuffles import SHUFFLED, WIDTHS, require_valid_width
from simtjit.ops.threads import fact
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Group, Scalar, describe, dtype_of, is_literal
from simtjit.support.dtypes import BOOL, INT32, INT64, INTEGERS_32, INTEGERS_64, UINT32, UINT64, WARP_SIZE
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidOperation, InvalidType, InvalidVal, NotSupported

IN_WARP = ("tile", "coalesced")


@register("this_thread_block")
class ThisThreadBlock(Op):
    """Return the group of the block's threads."""

    def call(self, context: TypingContext) -> Group:
        return Group("block")


@register("this_grid")
class ThisGrid(Op):
    """Return the group of all threads. Its `sync()` needs a grid of at most `cores` blocks."""

    def call(self, context: TypingContext) -> Group:
        if context.launches_entries:
            advice = 'make it a standalone kernel, with `@pl.jit(mode="simt", max_threads=N)`'
            raise Refusal(NotSupported, "an entry has no grid group", advice)
        return Group("grid")


@register("tiled_partition")
class TiledPartition(Op):
    """Return the aligned run of `size` lanes around the caller, active or not. `parent` is a block or a larger tile."""

    def call(self, context: TypingContext, parent: Any, size: Any, /) -> Group:
        expect_group(parent, "block", "tile")
        builder, number = context.builder, context.integer(size, "`size`")
        margin = 0 if context.dialect.extends_operations else 1
        too_large = is_literal(parent.size) and is_literal(size) and size + margin > parent.size
        if is_literal(size) and (size not in WIDTHS or too_large):
            problem = f"a tile has 1, 2, 4, 8, 16 or 32 lanes, and fewer than its parent; not {size}"
            raise Refusal(InvalidVal, problem)
        lanes, parent_size = builder.convert(number, UINT32), _size(context, parent).value
        if not is_literal(size):
            require_valid_width(context, number)
        if parent.kind == "tile":
            problem, advice = "a tile of {0} lanes does not fit in one of {1}", "make it smaller than its parent"
            context.require(
                builder.compare("le", lanes, parent_size), "bad-shuffle-width", problem, advice, lanes, parent_size
            )
        first = builder.binary("and", _lane(context), builder.apply("negate", UINT32, lanes))
        run = builder.binary(
            "shift_right", constant(-1, UINT32), builder.binary("subtract", constant(32, UINT32), lanes)
        )
        rank, count = (
            builder.binary("floor_divide", each, lanes) for each in (_rank(context, parent).value, parent_size)
        )
        members, rank_item, count_item = map(Scalar.of, (builder.binary("shift_left", run, first), rank, count))
        return Group("tile", members, size if is_literal(size) else Scalar.of(lanes), rank_item, count_item)


@register("coalesced_threads")
class CoalescedThreads(Op):
    """Return the group of the lanes that are active at this call."""

    def call(self, context: TypingContext) -> Group:
        rank, count = (Scalar.of(constant(number, UINT32)) for number in (0, 1))
        return Group("coalesced", context.apply("warp_active_mask", UINT32), None, rank, count)


@register("binary_partition")
class BinaryPartition(Op):
    """Return the members of a tile or coalesced group whose `predicate` has the caller's truth value."""

    def call(self, context: TypingContext, group: Any, predicate: Any, /) -> Group:
        expect_group(group, *IN_WARP)
        builder, truth = context.builder, _predicate(context, predicate)
        yes, no = (_votes(context, group, side) for side in (truth, builder.apply("invert", BOOL, truth)))
        splits = builder.binary("and", builder.compare("ne", yes, 0), builder.compare("ne", no, 0))
        rank = builder.convert(builder.binary("and", splits, truth), UINT32)
        count = builder.binary("add", builder.convert(splits, UINT32), 1)
        return Group("coalesced", Scalar.of(builder.select(truth, yes, no)), None, Scalar.of(rank), Scalar.of(count))


@register("lanes_past_whole_warps")
class LanesPastWholeWarps(Op):
    """The block's size modulo 32, as a UINT32. It is a constant 0 where the block is known to be whole warps."""

    signature = Signature((), UINT32)
    chip_cycles = 2
    visibility = Visibility.INTERNAL

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value:
        if scope.threads and scope.threads.has_whole_rows:
            return constant(0, UINT32)
        return builder.convert(builder.binary("and", fact(builder, scope, "block_size"), WARP_SIZE - 1), UINT32)

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        return np.full(WARP_SIZE, warp.geometry("block_size") % WARP_SIZE, np.uint32)


def expect_group(item: Any, *kinds: str) -> None:
    if not isinstance(item, Group) or item.kind not in kinds:
        raise Refusal(InvalidType, f"expected a {' or '.join(kinds)} group, not {describe(item)}")


def _predicate(context: TypingContext, item: Any) -> Value:
    if not context.dialect.converts_implicitly and dtype_of(item) not in (BOOL, *INTEGERS_32, *INTEGERS_64):
        raise Refusal(InvalidType, f"a predicate is bool or a 32- or 64-bit integer, not {dtype_of(item)}")
    return context.truth(item)


def _lane(context: TypingContext) -> Value:
    return context.builder.convert(context.builder.apply("lane_id", INT32), UINT32)


def _votes(context: TypingContext, group: Group, truth: Value) -> Value:
    return context.builder.binary("and", context.builder.apply("warp_ballot", UINT32, truth), group.members.value)


def _count(context: TypingContext, mask: Value) -> Scalar:
    return Scalar.of(context.builder.convert(context.builder.apply("popcount", INT32, mask), UINT32))


def _size(context: TypingContext, group: Group) -> Scalar:
    if group.kind == "coalesced":
        return _count(context, group.members.value)
    if group.kind == "tile":
        return Scalar.of(context.convert(group.size, UINT32))
    return (
        context.apply("geometry", UINT64, name="threads")
        if group.kind == "grid"
        else context.apply("geometry", UINT32, name="block_size")
    )


def _rank(context: TypingContext, group: Group) -> Scalar:
    builder = context.builder
    if group.kind == "coalesced":
        lower = builder.convert(builder.apply("lanemask_lt", INT32), UINT32)
        return _count(context, builder.binary("and", group.members.value, lower))
    if group.kind == "tile":
        return Scalar.of(
            builder.binary("and", _lane(context), builder.binary("subtract", _size(context, group).value, 1))
        )
    if group.kind == "grid":
        return Scalar.of(builder.convert(builder.apply("global_thread_idx", INT64), UINT64))
    return context.apply("linear_thread_idx", UINT32)


def _sync(context: TypingContext, group: Group) -> None:
    context.builder.effect({"block": "syncthreads", "grid": "grid_sync"}.get(group.kind, "threadfence_block"))
    if group.kind in IN_WARP:
        context.builder.effect("lanes_meet", group.members.value)


def _shuffle(direction: int, context: TypingContext, group: Group, value: Any, control: Any, /) -> Scalar:
    """`direction` is 0 to read the member of rank `control`, else the sign of a move by `control` ranks."""
    builder, operand, amount = context.builder, shuffled(context, value), context.integer(control, "a rank or delta")
    size, rank = (builder.convert(each(context, group).value, INT64) for each in (_size, _rank))
    if direction:
        target = builder.binary("add" if direction > 0 else "subtract", rank, amount)
        exists = builder.compare("lt", builder.convert(target, UINT64), builder.convert(size, UINT64))
        target = builder.select(exists, target, rank)
    elif group.kind == "tile":
        target = builder.binary("and", amount, builder.binary("subtract", size, 1))
    else:
        target = builder.binary("modulo", amount, size)
    if group.kind == "coalesced":
        target = builder.apply("nth_set_bit", UINT32, group.members.value, builder.convert(target, UINT32))
    width = builder.convert(size, INT32) if group.kind == "tile" else constant(WARP_SIZE, INT32)
    return context.apply("warp_shfl", operand.dtype, operand, builder.convert(target, INT32), width)


def _shuffle_xor(context: TypingContext, group: Group, value: Any, lane_mask: Any, /) -> Scalar:
    operand, mask = shuffled(context, value), context.builder.convert(context.integer(lane_mask, "a lane mask"), INT32)
    return context.apply("warp_shfl_xor", operand.dtype, operand, mask, context.convert(group.size, INT32))


def shuffled(context: TypingContext, value: Any) -> Value:
    if dtype_of(value) not in SHUFFLED and not dtype_of(value).member:
        raise Refusal(InvalidType, f"a shuffle takes {', '.join(map(str, SHUFFLED))}, not {dtype_of(value)}")
    return context.value(value)


def _any(context: TypingContext, group: Group, predicate: Any, /) -> Scalar:
    some = context.builder.compare("ne", _votes(context, group, _predicate(context, predicate)), 0)
    return Scalar.of(context.builder.convert(some, INT32))


def _all(context: TypingContext, group: Group, predicate: Any, /) -> Scalar:
    every = context.builder.compare("eq", _votes(context, group, _predicate(context, predicate)), group.members.value)
    return Scalar.of(context.builder.convert(every, INT32))


def _ballot(context: TypingContext, group: Group, predicate: Any, /) -> Scalar:
    builder, votes = context.builder, _votes(context, group, _predicate(context, predicate))
    if group.kind == "coalesced":
        return context.apply("compress_bits", UINT32, votes, group.members.value)
    return Scalar.of(
        builder.binary("shift_right", votes, builder.binary("subtract", _lane(context), _rank(context, group).value))
    )


def _query(op: str) -> Callable[[TypingContext, Group], Any]:
    return lambda context, group: OPS[op].call(context)


def _fact(name: str) -> Callable[[TypingContext, Group], Any]:
    return lambda context, group: context.apply("geometry", UINT64, name=name)


_EVERY_GROUP: dict[str, Callable[..., Any]] = {"size": _size, "thread_rank": _rank, "sync": _sync}
_WITHIN_A_WARP: dict[str, Callable[..., Any]] = {
    **_EVERY_GROUP,
    "meta_group_rank": lambda context, group: group.meta_rank,
    "meta_group_size": lambda context, group: group.meta_size,
    "shfl": functools.partial(_shuffle, 0),
    "shfl_up": functools.partial(_shuffle, -1),
    "shfl_down": functools.partial(_shuffle, 1),
    "any": _any,
    "all": _all,
    "ballot": _ballot,
}
METHODS: dict[str, dict[str, Callable[..., Any]]] = {
    "block": {
        **_EVERY_GROUP,
        "thread_index": _query("thread_idx"),
        "group_index": _query("block_idx"),
        "group_dim": _query("block_dim"),
    },
    "grid": {
        **_EVERY_GROUP,
        "block_index": _query("block_idx"),
        "group_dim": _query("grid_dim"),
        "block_rank": _fact("block"),
        "num_blocks": _fact("blocks"),
        "is_valid": lambda context, group: Scalar.of(constant(True, BOOL)),
    },
    "tile": {**_WITHIN_A_WARP, "shfl_xor": _shuffle_xor},
    "coalesced": _WITHIN_A_WARP,
}
_ASCEND_C_NAMES = {"num_threads": "size", "dim_threads": "group_dim", "dim_blocks": "group_dim"}


def method(context: TypingContext, group: Group, name: str) -> Callable[..., Any]:
    """Return a function of the context, the group and the call's arguments."""
    methods = getattr(group, "methods", METHODS)[group.kind]  # Ascend C's groups bring their own
    found = methods.get(_ASCEND_C_NAMES.get(name, name) if context.dialect.extends_operations else name)
    if found is None:
        raise Refusal(InvalidOperation, f"{describe(group)} has no method `{name}`", f"it has {', '.join(methods)}")
    return found
