"""Events and barriers among cores, and the small memory in which a block's cores pass records."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from simtjit.ir.nodes import CUBE, VECTORS, Space, Value, constant
from simtjit.library.pypto.cores import PipeType, drain, number_of
from simtjit.library.pypto.library import SYSTEM, choices, expect, form
from simtjit.ops.events import BARRIER, EVENT_IDS
from simtjit.semantics import indexing
from simtjit.semantics.context import TypingContext
from simtjit.semantics.structs import StructView
from simtjit.semantics.values import Scalar, describe, is_scalar
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import INT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidOperation, InvalidType

SyncCoreType = choices("SyncCoreType", "MIX AIV_ONLY AIC_ONLY")
Mode = choices("CrossCoreSyncMode", "INTER_BLOCK INTER_SUBBLOCK INTRA_BLOCK UNICAST_BLOCK")
choices("SyncAllMode", "HARD SOFT")

SSBUF_BYTES = 4096


def _emit(context: TypingContext, event: str, number: Value, pipe: str, channel: str, peers: tuple[str, ...]) -> None:
    context.builder.effect(
        "core_event", number, event=event, pipe=pipe, channel=channel, core=context.core.name, peers=peers
    )


def _lacks(context: TypingContext, problem: str, advice: str) -> None:
    cluster = context.core.cluster
    cluster.lack = cluster.lack or (Refusal(InvalidArgument, problem, advice), context.builder.position)


def _cross_core(
    event: str, context: TypingContext, *, pipe: Any, event_id: Any, sync_mode: Any = Mode.INTRA_BLOCK
) -> None:
    core, builder, pipe = context.core, context.builder, expect(pipe, PipeType, "`pipe`").name
    picks_a_core = expect(sync_mode, Mode, "`sync_mode`") is Mode.UNICAST_BLOCK and core.is_cube
    ids = EVENT_IDS * (len(VECTORS) if picks_a_core else 1)
    number = number_of(context, event_id, "`event_id`", ids - 1)
    context.require_below(number, constant(ids, INT64), "out-of-bounds", "there is no event {0}; ids end below {1}", "")
    if pipe == "ALL":
        drain("ALL", context)
        pipe = "S"
    if sync_mode is Mode.INTER_BLOCK:
        kin = VECTORS if core.kin > 1 else (core.name,)
        _emit(context, event, number, pipe, "grid of Cube cores" if core.is_cube else "grid of vector cores", kin)
    elif sync_mode is Mode.INTER_SUBBLOCK and core.is_cube:
        raise Refusal(InvalidArgument, "`INTER_SUBBLOCK` is for vector cores", "put it under `pl.section_vector()`")
    elif len(core.cluster.plan.cores) == 1:
        if event == "wait":
            problem = f"this waits for other cores of the block, which has only a {core.name or 'vector core'}"
            _lacks(context, problem, "a kernel has three in each block if it has both kinds of section")
    elif sync_mode is Mode.INTER_SUBBLOCK:
        _emit(context, event, number, pipe, "pair", VECTORS)
    elif not picks_a_core:
        _emit(context, event, number, pipe, "block", VECTORS if core.is_cube else (CUBE,))
    else:
        for place, peer in enumerate(VECTORS):
            with builder.when(builder.compare("eq", builder.binary("floor_divide", number, EVENT_IDS), place)):
                _emit(context, event, builder.binary("modulo", number, EVENT_IDS), pipe, "block", (peer,))


form("set_cross_core", into=SYSTEM, doc="Signal an event to other cores, once `pipe` has done its earlier work.")(
    functools.partial(_cross_core, "set")
)
form("wait_cross_core", into=SYSTEM, doc="Hold `pipe` until other cores have signalled the event.")(
    functools.partial(_cross_core, "wait")
)


@form("sync_all", into=SYSTEM)
def _sync_all(
    context: TypingContext, *given: Any, workspaces: Any = None, core_type: Any = SyncCoreType.MIX, mode: Any = None
) -> None:
    """Wait until every core of `core_type`, in all blocks, has arrived. The workspaces stay untouched."""
    core, builder, cores = context.core, context.builder, context.core.cluster.plan.cores
    kind = expect(core_type, SyncCoreType, "`core_type`").name
    joining = tuple(each for each in cores if kind == "MIX" or (each == CUBE) == (kind == "AIC_ONLY"))
    if not joining or (kind == "MIX" and len(cores) == 1):
        absent, own = ("vector", "AIC_ONLY") if core.is_cube else ("Cube", "AIV_ONLY")
        problem = f"`sync_all` with {kind} waits for {absent} cores, and there are none"
        return _lacks(context, problem, f"pass `core_type=pl.SyncCoreType.{own}`")
    everyone = builder.binary("multiply", builder.apply("geometry", INT64, name="blocks"), len(joining))
    listed = (item for each in (*given, workspaces) for item in (each if isinstance(each, tuple) else (each,)))
    for count in (context.integer(each, "the number of cores") for each in listed if is_scalar(each)):
        is_all = builder.binary("or", builder.compare("eq", count, 0), builder.compare("eq", count, everyone))
        context.require(is_all, "assertion", "this joins all {1} cores, and cannot join {0}", "pass 0", count, everyone)
    if core.name not in joining:
        return None
    drain("ALL", context)
    if len(cores) == 1:
        return builder.effect("grid_sync")
    for event in ("set", "wait"):
        _emit(context, event, constant(core_type.value, INT64), "S", BARRIER, joining)
    return None


def _members(context: TypingContext, record: Any, offset: Any) -> Iterator[tuple[ArrayView, ArrayView]]:
    """Yield each field with its place in the small memory, where C would put it."""
    if not isinstance(record, StructView) or record.shape:
        raise Refusal(InvalidType, f"expected one `pl.struct`, not {describe(record)}")
    builder, start, used = context.builder, context.integer(offset, "the offset"), 0
    context.core.place_tile("ssbuf", 0, SSBUF_BYTES)
    for name, dtype, length in record.struct.fields:
        used += -used % dtype.size
        first, used = builder.binary("add", start, used), used + dtype.size * (length or 1)
        last = constant(max(SSBUF_BYTES - dtype.size * (length or 1) + 1, 0), INT64)
        problem = f"`{name}` would lie at byte {{0}}, which does not fit a memory of {SSBUF_BYTES}"
        context.require_below(first, last, "out-of-bounds", problem, "")
        problem = f"byte {{0}} is not aligned for the {dtype} `{name}`"
        context.require(builder.is_multiple(first, dtype.size), "out-of-bounds", problem, "", first)
        memory = context.alias(context.core.memory("ssbuf"), dtype, "ssbuf")
        place = builder.binary("floor_divide", first, dtype.size)
        yield (
            record.field_view(context, name),
            ArrayView(memory, (length or 1,), (1,), place, SSBUF_BYTES // dtype.size),
        )


def _pass_record(stores: bool, context: TypingContext, record: Any, offset: Any) -> None:
    for pair in _members(context, record, offset):
        source, target = pair if stores else pair[::-1]
        if target.memory.space is Space.GLOBAL:
            raise Refusal(InvalidOperation, "a tiling struct is read-only")
        with context.builder.count(0, source.shape[0]) as place:
            index = [Scalar.of(place)]
            indexing.store(
                context, target, indexing.locate(context, target, index), indexing.read(context, source, index)
            )


form("ssbuf_store", doc="Copy a struct to this byte of the memory that a block's cores share.")(
    functools.partial(_pass_record, True)
)
form("ssbuf_load", doc="Fill a struct from this byte of the memory that a block's cores share.")(
    functools.partial(_pass_record, False)
)
