"""Sections, block numbers, and synchronisation within and among cores."""

from __future__ import annotations

import functools
from typing import Any

from simtjit.frontend.python.vocabulary import Macro, VectorSection, steps
from simtjit.ir.nodes import Value, constant
from simtjit.library.pypto.library import NAMES, SYSTEM, choices, expect, fixed, form
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, is_literal
from simtjit.support.dtypes import INT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidVal

PipeType = choices("PipeType", "S V M MTE1 MTE2 MTE3 FIX ALL")
SyncCoreType = choices("SyncCoreType", "MIX AIV_ONLY AIC_ONLY")
choices("SyncAllMode", "HARD SOFT")
choices("CacheLine", "SINGLE_CACHE_LINE ENTIRE_DATA_CACHE")
choices("DcciDst", "AUTO CACHELINE_ALL CACHELINE_UB CACHELINE_OUT CACHELINE_ATOMIC")
choices("MemDsb", "ALL DDR")

NAMES["range"] = Macro("range", steps, outer_only=False)
form("section_vector")(lambda context: VectorSection())
form("get_block_idx")(lambda context: context.apply("geometry", INT64, name="block"))
form("get_block_num")(lambda context: context.apply("geometry", INT64, name="blocks"))

# A kernel that uses only vector cores has one of them in each block.
form("get_subblock_idx")(lambda context: Scalar.of(constant(0, INT64)))
form("get_subblock_num")(lambda context: Scalar.of(constant(1, INT64)))


def _number(context: TypingContext, item: Any, role: str, highest: int) -> Value:
    return context.integer(fixed(item, role, 0, highest) if is_literal(item) else item, role)


def _flag(event: str, context: TypingContext, *, set_pipe: Any, wait_pipe: Any, event_id: Any) -> None:
    pipes = [expect(each, PipeType, "a pipe").name for each in (set_pipe, wait_pipe)]
    if pipes[0] == pipes[1] or "ALL" in pipes:
        raise Refusal(
            InvalidVal, "a flag needs two different pipes, neither of them `ALL`", "use `pl.system.bar_all()`"
        )
    context.builder.effect("pipe_event", _number(context, event_id, "`event_id`", 15), event=event, pipes=tuple(pipes))


def _mutex(event: str, context: TypingContext, *, pipe: Any, mutex_id: Any) -> None:
    pipes = (expect(pipe, PipeType, "`pipe`").name,)
    context.builder.effect("pipe_event", _number(context, mutex_id, "`mutex_id`", 31), event=event, pipes=pipes)


def _drain(pipe: str, context: TypingContext) -> None:
    context.builder.effect("pipe_event", event="drain", pipes=(pipe,))


for _name, _event in {"sync_src": "set", "sync_dst": "wait"}.items():
    form(_name, into=SYSTEM)(functools.partial(_flag, _event))
for _event in ("lock", "unlock"):
    form(f"mutex_{_event}", into=SYSTEM)(functools.partial(_mutex, _event))
for _pipe in ("ALL", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"):
    form(f"bar_{_pipe.lower()}", into=SYSTEM)(functools.partial(_drain, _pipe))
form("nop", "set_next_task_start", "wait_pre_task_end", into=SYSTEM)(lambda context: None)
form("dcci", into=SYSTEM)(lambda context, target, offset=None, *, cache_line=None, dst=None: None)
form("dsb", into=SYSTEM)(lambda context, *, scope=None: context.builder.effect("threadfence"))


@form("sync_all", into=SYSTEM)
def _sync_all(context: TypingContext, *workspaces: Any, core_type: Any = SyncCoreType.MIX, mode: Any = None) -> None:
    if expect(core_type, SyncCoreType, "`core_type`") is not SyncCoreType.AIV_ONLY:
        advice = "pass `core_type=pl.SyncCoreType.AIV_ONLY`"
        raise Refusal(
            InvalidArgument, f"`sync_all` with {core_type.name} waits for Cube cores, and there are none", advice
        )
    _drain("ALL", context)
    context.builder.effect("grid_sync")
