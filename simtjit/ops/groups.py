"""Cooperative groups. A handle is a few scalars, and its methods are built from the warp operations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from simtjit.dtypes import BOOL, INT32, INT64, INTEGERS_32, INTEGERS_64, UINT32, UINT64, WARP_SIZE
from simtjit.errors import Refusal
from simtjit.ir.nodes import Value, constant
from simtjit.ops.registry import OPS, Op, register
from simtjit.ops.shuffles import SHUFFLED, WIDTHS, require_valid_width
from simtjit.semantics.site import Site
from simtjit.semantics.values import Group, Scalar, describe, dtype_of, is_literal
from simtjit.vendor_errors import InvalidOperation, InvalidType, InvalidVal, NotSupported

IN_WARP = ("tile", "coalesced")


@register("this_thread_block")
class ThisThreadBlock(Op):
    """Return the group of the block's threads."""

    def call(self, site: Site) -> Group:
        return Group("block")


@register("this_grid")
class ThisGrid(Op):
    """Return the group of all threads. Its `sync()` needs a grid of at most `cores` blocks."""

    def call(self, site: Site) -> Group:
        if site.launches_entries:
            advice = 'make it a standalone kernel, with `@pl.jit(mode="simt", max_threads=N)`'
            raise Refusal(NotSupported, "an entry has no grid group", advice)
        return Group("grid")


@register("tiled_partition")
class TiledPartition(Op):
    """Return the aligned run of `size` lanes around the caller, active or not. `parent` is a block or a larger tile."""

    def call(self, site: Site, parent: Any, size: Any, /) -> Group:
        _expect_group(parent, "block", "tile")
        builder, number = site.builder, site.integer(size, "`size`")
        too_large = is_literal(parent.size) and is_literal(size) and size + site.strict > parent.size
        if is_literal(size) and (size not in WIDTHS or too_large):
            problem = f"a tile has 1, 2, 4, 8, 16 or 32 lanes, and fewer than its parent; not {size}"
            raise Refusal(InvalidVal, problem)
        lanes, parent_size = builder.convert(number, UINT32), _size(site, parent).value
        if not is_literal(size):
            require_valid_width(site, number)
        if parent.kind == "tile":
            problem, advice = "a tile of {0} lanes does not fit in one of {1}", "make it smaller than its parent"
            site.require(
                builder.compare("le", lanes, parent_size), "bad-shuffle-width", problem, advice, lanes, parent_size
            )
        first = builder.binary("and", _lane(site), builder.apply("negate", UINT32, lanes))
        run = builder.binary(
            "shift_right", constant(-1, UINT32), builder.binary("subtract", constant(32, UINT32), lanes)
        )
        rank, count = (builder.binary("floor_divide", each, lanes) for each in (_rank(site, parent).value, parent_size))
        members, rank_item, count_item = map(Scalar.of, (builder.binary("shift_left", run, first), rank, count))
        return Group("tile", members, size if is_literal(size) else Scalar.of(lanes), rank_item, count_item)


@register("coalesced_threads")
class CoalescedThreads(Op):
    """Return the group of the lanes that are active at this call."""

    def call(self, site: Site) -> Group:
        rank, count = (Scalar.of(constant(number, UINT32)) for number in (0, 1))
        return Group("coalesced", site.apply("warp_active_mask", UINT32), None, rank, count)


@register("binary_partition")
class BinaryPartition(Op):
    """Return the members of a tile or coalesced group whose `predicate` has the caller's truth value."""

    def call(self, site: Site, group: Any, predicate: Any, /) -> Group:
        _expect_group(group, *IN_WARP)
        builder, truth = site.builder, _predicate(site, predicate)
        yes, no = (_votes(site, group, side) for side in (truth, builder.apply("invert", BOOL, truth)))
        splits = builder.binary("and", builder.compare("ne", yes, 0), builder.compare("ne", no, 0))
        rank = builder.convert(builder.binary("and", splits, truth), UINT32)
        count = builder.binary("add", builder.convert(splits, UINT32), 1)
        return Group("coalesced", Scalar.of(builder.select(truth, yes, no)), None, Scalar.of(rank), Scalar.of(count))


def _expect_group(item: Any, *kinds: str) -> None:
    if not isinstance(item, Group) or item.kind not in kinds:
        raise Refusal(InvalidType, f"expected a {' or '.join(kinds)} group, not {describe(item)}")


def _predicate(site: Site, item: Any) -> Value:
    if site.strict and dtype_of(item) not in (BOOL, *INTEGERS_32, *INTEGERS_64):
        raise Refusal(InvalidType, f"a predicate is bool or a 32- or 64-bit integer, not {dtype_of(item)}")
    return site.truth(item)


def _lane(site: Site) -> Value:
    return site.builder.convert(site.builder.apply("lane_id", INT32), UINT32)


def _votes(site: Site, group: Group, truth: Value) -> Value:
    return site.builder.binary("and", site.builder.apply("warp_ballot", UINT32, truth), group.members.value)


def _count(site: Site, mask: Value) -> Scalar:
    return Scalar.of(site.builder.convert(site.builder.apply("popcount", INT32, mask), UINT32))


def _size(site: Site, group: Group) -> Scalar:
    if group.kind == "coalesced":
        return _count(site, group.members.value)
    if group.kind == "tile":
        return Scalar.of(site.convert(group.size, UINT32))
    return (
        site.apply("geometry", UINT64, name="threads")
        if group.kind == "grid"
        else site.apply("geometry", UINT32, name="block_size")
    )


def _rank(site: Site, group: Group) -> Scalar:
    builder = site.builder
    if group.kind == "coalesced":
        lower = builder.convert(builder.apply("lanemask_lt", INT32), UINT32)
        return _count(site, builder.binary("and", group.members.value, lower))
    if group.kind == "tile":
        return Scalar.of(builder.binary("and", _lane(site), builder.binary("subtract", _size(site, group).value, 1)))
    if group.kind == "grid":
        return Scalar.of(builder.convert(builder.apply("global_thread_idx", INT64), UINT64))
    return site.apply("linear_thread_idx", UINT32)


def _sync(site: Site, group: Group) -> None:
    site.builder.effect({"block": "syncthreads", "grid": "grid_sync"}.get(group.kind, "threadfence_block"))


def _shuffle(direction: int, site: Site, group: Group, value: Any, control: Any, /) -> Scalar:
    """`direction` is 0 to read the member of rank `control`, else the sign of a move by `control` ranks."""
    builder, operand, amount = site.builder, _shuffled(site, value), site.integer(control, "a rank or delta")
    size, rank = (builder.convert(each(site, group).value, INT64) for each in (_size, _rank))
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
    return site.apply("warp_shfl", operand.dtype, operand, builder.convert(target, INT32), width)


def _shuffle_xor(site: Site, group: Group, value: Any, lane_mask: Any, /) -> Scalar:
    operand, mask = _shuffled(site, value), site.builder.convert(site.integer(lane_mask, "a lane mask"), INT32)
    return site.apply("warp_shfl_xor", operand.dtype, operand, mask, site.convert(group.size, INT32))


def _shuffled(site: Site, value: Any) -> Value:
    if dtype_of(value) not in SHUFFLED and not dtype_of(value).member:
        raise Refusal(InvalidType, f"a shuffle takes {', '.join(map(str, SHUFFLED))}, not {dtype_of(value)}")
    return site.value(value)


def _any(site: Site, group: Group, predicate: Any, /) -> Scalar:
    some = site.builder.compare("ne", _votes(site, group, _predicate(site, predicate)), 0)
    return Scalar.of(site.builder.convert(some, INT32))


def _all(site: Site, group: Group, predicate: Any, /) -> Scalar:
    every = site.builder.compare("eq", _votes(site, group, _predicate(site, predicate)), group.members.value)
    return Scalar.of(site.builder.convert(every, INT32))


def _ballot(site: Site, group: Group, predicate: Any, /) -> Scalar:
    builder, votes = site.builder, _votes(site, group, _predicate(site, predicate))
    if group.kind == "coalesced":
        return site.apply("compress_bits", UINT32, votes, group.members.value)
    return Scalar.of(
        builder.binary("shift_right", votes, builder.binary("subtract", _lane(site), _rank(site, group).value))
    )


def _query(op: str) -> Callable[[Site, Group], Any]:
    return lambda site, group: OPS[op].call(site)


def _fact(name: str) -> Callable[[Site, Group], Any]:
    return lambda site, group: site.apply("geometry", UINT64, name=name)


_EVERY_GROUP: dict[str, Callable[..., Any]] = {"size": _size, "thread_rank": _rank, "sync": _sync}
_WITHIN_A_WARP: dict[str, Callable[..., Any]] = {
    **_EVERY_GROUP,
    "meta_group_rank": lambda site, group: group.meta_rank,
    "meta_group_size": lambda site, group: group.meta_size,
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
        "is_valid": lambda site, group: Scalar.of(constant(True, BOOL)),
    },
    "tile": {**_WITHIN_A_WARP, "shfl_xor": _shuffle_xor},
    "coalesced": _WITHIN_A_WARP,
}
_ASCEND_C_NAMES = {"num_threads": "size", "dim_threads": "group_dim", "dim_blocks": "group_dim"}


def method(site: Site, group: Group, name: str) -> Callable[..., Any]:
    """Return a function of the site, the group and the call's arguments."""
    methods = METHODS[group.kind]
    found = methods.get(name if site.strict else _ASCEND_C_NAMES.get(name, name))
    if found is None:
        raise Refusal(InvalidOperation, f"{describe(group)} has no method `{name}`", f"it has {', '.join(methods)}")
    return found
