"""Tiles of several warps. They meet at a counter in shared memory, so the rest of the block need not take part."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from simtjit.ir.nodes import Memory, Space, Value, constant
from simtjit.library.ascend_c.library import Call, run
from simtjit.ops.groups import shuffled
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Group, Scalar, constant_integer, describe
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import ALL_LANES, INT32, INT64, UINT32, WARP_SIZE, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, InvalidVal

MAX_THREADS = 2048
MAX_WARPS = MAX_THREADS // WARP_SIZE
SIZES = (64, 128, 256, 512, 1024, 2048)


@dataclass(frozen=True)
class Scratch:
    max_threads: int


def block_tile_memory(context: TypingContext, max_threads: Any = 1024, /) -> Scratch:
    """Declare the scratch memory for large tiles, in a block of at most `max_threads`."""
    number = constant_integer(max_threads)
    if number is None or number not in range(WARP_SIZE, MAX_THREADS + 1, WARP_SIZE):
        problem = f"`max_threads` must be a constant multiple of 32 up to {MAX_THREADS}, not {describe(max_threads)}"
        raise Refusal(InvalidVal, problem)
    return Scratch(number)


def _shared(context: TypingContext, role: str, dtype: DType) -> Memory:
    name = f"block_tile_memory.{role}"
    return context.memory((name, dtype), lambda: Memory(name, Space.SHARED, dtype, MAX_WARPS, shape=(MAX_WARPS,)))


def _thread(context: TypingContext) -> Value:
    return context.builder.convert(context.builder.apply("linear_thread_idx", UINT32), INT64)


def prepare(context: TypingContext, scratch: Any) -> int:
    """Clear the counters, and return how many threads `scratch` serves. An argument's own bytes are not used."""
    if isinstance(scratch, ArrayView) and scratch.memory.space is not Space.LOCAL:
        scratch = Scratch(MAX_THREADS)
    if not isinstance(scratch, Scratch):
        advice = "declare it with `cooperative_groups.block_tile_memory(max_threads)`"
        raise Refusal(InvalidType, f"expected scratch memory, not {describe(scratch)}", advice)
    builder, thread = context.builder, _thread(context)
    threads = builder.apply("geometry", UINT32, name="block_size")
    problem = f"the block has {{0}} threads, but its `block_tile_memory` is for {scratch.max_threads}"
    context.require(
        builder.compare("le", threads, scratch.max_threads), "out-of-bounds", problem, "enlarge it", threads
    )
    builder.effect("syncthreads")  # tiles of an earlier call may still be counting
    with builder.when(builder.compare("lt", thread, MAX_WARPS)):
        builder.effect("store", thread, constant(0, INT32), memory=_shared(context, "arrivals", INT32))
    builder.effect("syncthreads")
    return scratch.max_threads


def check_partition(context: TypingContext, parent: Group, size: int) -> None:
    if size not in SIZES:
        raise Refusal(InvalidVal, f"a tile's size is a power of two up to {MAX_THREADS}, not {size}")
    if parent.size is None:
        advice = "make the block with `this_thread_block(block_tile_memory())`"
        raise Refusal(InvalidVal, f"a tile of {size} threads needs scratch memory", advice)
    if parent.kind != "block" and size > parent.size:
        raise Refusal(InvalidVal, f"a tile of {size} threads does not fit in one of {parent.size}")
    builder = context.builder
    threads = builder.apply("geometry", UINT32, name="block_size")
    divides = builder.compare("eq", builder.binary("and", threads, size - 1), 0)
    problem = f"tiles of {size} threads do not divide a block of {{0}}"
    context.require(divides, "bad-shuffle-width", problem, "launch a multiple of the tile's size", threads)


def _is_first_lane(context: TypingContext) -> Value:
    return context.builder.compare("eq", context.builder.apply("lane_id", INT32), 0)


def _sync(context: TypingContext, group: Group) -> None:
    builder, warps, arrivals = context.builder, group.size // WARP_SIZE, _shared(context, "arrivals", INT32)
    is_whole = builder.compare("eq", builder.apply("warp_active_mask", UINT32), ALL_LANES)
    problem = f"only some lanes of a warp reach this call on a tile of {group.size} threads"
    context.require(is_whole, "barrier-divergence", problem, "make the call where all of the tile's threads reach it")
    # Tiles are numbered as the nodes of a binary tree, so those of every size have counters of their own.
    counter = builder.binary("floor_divide", builder.binary("add", _thread(context), MAX_THREADS), group.size)
    builder.effect("threadfence_block")
    with builder.when(_is_first_lane(context)):
        before = builder.apply("atomic_add", INT32, counter, constant(1, INT32), memory=arrivals)
        with builder.uncounted():  # a quick warp may arrive at the next meeting before a slow one has left this one
            turn = builder.convert(builder.compare("ne", builder.binary("and", before, warps), 0), INT64)
            meeting = builder.binary("add", builder.binary("multiply", counter, 2), turn)
        builder.effect("warps_meet", meeting, arrives=True, counters=arrivals)
        last = builder.binary("or", before, warps - 1)

        def lacks_some() -> Value:
            arrived = builder.apply("atomic_add", INT32, counter, constant(0, INT32), memory=arrivals)
            return builder.compare("le", builder.binary("subtract", arrived, last), 0)

        with builder.repeat_while(lacks_some):
            pass
        builder.effect("warps_meet", meeting, arrives=False, counters=arrivals)
    builder.effect("threadfence_block")
    builder.effect("lanes_meet", constant(ALL_LANES, UINT32))


def _rank(context: TypingContext, group: Group) -> Scalar:
    return Scalar.of(context.builder.binary("and", _thread(context), group.size - 1))


def _first_warp(context: TypingContext, group: Group) -> Value:
    return context.builder.binary(
        "floor_divide", context.builder.binary("and", _thread(context), -group.size), WARP_SIZE
    )


def _exchange(
    context: TypingContext, group: Group, gives: Value, value: Value, slot: Value, *sources: Value
) -> list[Value]:
    """The threads that `gives` selects store `value` in their `slot`; then all read the slots `sources`."""
    builder, slots = context.builder, _shared(context, f"{value.dtype}_slots", value.dtype)
    with builder.when(gives):
        builder.effect("store", slot, value, memory=slots)
    _sync(context, group)
    taken = [builder.apply("load", value.dtype, each, memory=slots) for each in sources]
    _sync(context, group)
    return taken


def _shuffle(context: TypingContext, group: Group, value: Any, src_rank: Scalar, /) -> Scalar:
    builder, operand, slot = context.builder, shuffled(context, value), _first_warp(context, group)
    source = builder.binary("and", context.convert(src_rank, INT64), group.size - 1)
    (first_choice,) = _exchange(
        context, group, builder.compare("eq", _rank(context, group).value, 0), source, slot, slot
    )
    problem, advice = "a large tile's threads must shuffle from one rank, not {0} and {1}", "exchange through an array"
    agrees = builder.compare("eq", source, first_choice)
    context.require(agrees, "bad-shuffle-width", problem, advice, first_choice, source)
    (taken,) = _exchange(
        context, group, builder.compare("eq", _rank(context, group).value, source), operand, slot, slot
    )
    return Scalar.of(taken)


def _vote(op: str, context: TypingContext, group: Group, predicate: Scalar, /) -> Scalar:
    builder, first, own = context.builder, _first_warp(context, group), run(context, op, predicate).value
    warps, lane = group.size // WARP_SIZE, builder.convert(builder.apply("lane_id", INT32), INT64)
    sources = (
        builder.binary("add", first, builder.binary("and", builder.binary("add", lane, start), warps - 1))
        for start in range(0, warps, WARP_SIZE)
    )
    slot = builder.binary("floor_divide", _thread(context), WARP_SIZE)
    votes = _exchange(context, group, _is_first_lane(context), own, slot, *sources)
    return run(context, op, Scalar.of(builder.binary("and" if op == "warp_all" else "or", votes[0], votes[-1])))


METHODS: dict[str, Call] = {
    "size": lambda context, group: group.size,
    "thread_rank": _rank,
    "sync": _sync,
    "meta_group_rank": lambda context, group: group.meta_rank,
    "meta_group_size": lambda context, group: group.meta_size,
    "shfl": _shuffle,
    "any": functools.partial(_vote, "warp_any"),
    "all": functools.partial(_vote, "warp_all"),
}
