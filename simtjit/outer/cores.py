"""Sections, block numbers, and synchronisation within and among cores."""

from __future__ import annotations

import functools
from typing import Any

from simtjit.dtypes import INT64
from simtjit.errors import Refusal
from simtjit.frontend.vocabulary import Form, VectorSection, steps
from simtjit.ir.nodes import Value, constant
from simtjit.outer.library import NAMES, SYSTEM, choices, expect, fixed, form
from simtjit.semantics.site import Site
from simtjit.semantics.values import Scalar, is_literal
from simtjit.vendor_errors import InvalidArgument, InvalidVal

PipeType = choices("PipeType", "S V M MTE1 MTE2 MTE3 FIX ALL")
SyncCoreType = choices("SyncCoreType", "MIX AIV_ONLY AIC_ONLY")
choices("SyncAllMode", "HARD SOFT")
choices("CacheLine", "SINGLE_CACHE_LINE ENTIRE_DATA_CACHE")
choices("DcciDst", "AUTO CACHELINE_ALL CACHELINE_UB CACHELINE_OUT CACHELINE_ATOMIC")
choices("MemDsb", "ALL DDR")

NAMES["range"] = Form("range", steps, outer_only=False)
form("section_vector")(lambda site: VectorSection())
form("get_block_idx")(lambda site: site.apply("geometry", INT64, name="block"))
form("get_block_num")(lambda site: site.apply("geometry", INT64, name="blocks"))

# A kernel that uses only vector cores has one of them in each block.
form("get_subblock_idx")(lambda site: Scalar.of(constant(0, INT64)))
form("get_subblock_num")(lambda site: Scalar.of(constant(1, INT64)))


def _number(site: Site, item: Any, role: str, highest: int) -> Value:
    return site.integer(fixed(item, role, 0, highest) if is_literal(item) else item, role)


def _flag(event: str, site: Site, *, set_pipe: Any, wait_pipe: Any, event_id: Any) -> None:
    pipes = [expect(each, PipeType, "a pipe").name for each in (set_pipe, wait_pipe)]
    if pipes[0] == pipes[1] or "ALL" in pipes:
        raise Refusal(
            InvalidVal, "a flag needs two different pipes, neither of them `ALL`", "use `pl.system.bar_all()`"
        )
    site.builder.effect("pipe_event", _number(site, event_id, "`event_id`", 15), event=event, pipes=tuple(pipes))


def _mutex(event: str, site: Site, *, pipe: Any, mutex_id: Any) -> None:
    pipes = (expect(pipe, PipeType, "`pipe`").name,)
    site.builder.effect("pipe_event", _number(site, mutex_id, "`mutex_id`", 31), event=event, pipes=pipes)


def _drain(pipe: str, site: Site) -> None:
    site.builder.effect("pipe_event", event="drain", pipes=(pipe,))


for _name, _event in {"sync_src": "set", "sync_dst": "wait"}.items():
    form(_name, into=SYSTEM)(functools.partial(_flag, _event))
for _event in ("lock", "unlock"):
    form(f"mutex_{_event}", into=SYSTEM)(functools.partial(_mutex, _event))
for _pipe in ("ALL", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"):
    form(f"bar_{_pipe.lower()}", into=SYSTEM)(functools.partial(_drain, _pipe))
form("nop", "set_next_task_start", "wait_pre_task_end", into=SYSTEM)(lambda site: None)
form("dcci", into=SYSTEM)(lambda site, target, offset=None, *, cache_line=None, dst=None: None)
form("dsb", into=SYSTEM)(lambda site, *, scope=None: site.builder.effect("threadfence"))


@form("sync_all", into=SYSTEM)
def _sync_all(site: Site, *workspaces: Any, core_type: Any = SyncCoreType.MIX, mode: Any = None) -> None:
    if expect(core_type, SyncCoreType, "`core_type`") is not SyncCoreType.AIV_ONLY:
        advice = "pass `core_type=pl.SyncCoreType.AIV_ONLY`"
        raise Refusal(
            InvalidArgument, f"`sync_all` with {core_type.name} waits for Cube cores, and there are none", advice
        )
    _drain("ALL", site)
    site.builder.effect("grid_sync")
