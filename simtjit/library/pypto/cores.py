"""Sections, block numbers, and synchronisation within a core."""

from __future__ import annotations

import functools
from typing import Any

from simtjit.frontend.python.vocabulary import Macro, Section, steps
from simtjit.ir.nodes import Value, constant
from simtjit.library.pypto.library import NAMES, SYSTEM, choices, expect, fixed, form
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, is_literal
from simtjit.support.dtypes import INT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidVal

PipeType = choices("PipeType", "S V M MTE1 MTE2 MTE3 FIX ALL")
choices("CacheLine", "SINGLE_CACHE_LINE ENTIRE_DATA_CACHE")
choices("DcciDst", "AUTO CACHELINE_ALL CACHELINE_UB CACHELINE_OUT CACHELINE_ATOMIC")
choices("MemDsb", "ALL DDR")

NAMES["range"] = Macro(
    "range", steps, outer_only=False, doc="Count in a `for` loop, with Python's one to three bounds."
)
form("section_vector", doc="Mark the body of a `with` as code for the vector cores.")(lambda context: Section(False))
form("section_cube", doc="Mark the body of a `with` as code for the Cube cores.")(lambda context: Section(True))
form("get_block_num", doc="Count the launch's blocks.")(lambda context: context.apply("geometry", INT64, name="blocks"))


@form("get_block_idx")
def _get_block_idx(context: TypingContext) -> Scalar:
    """Return this core's number among the launch's cores of its kind."""
    return Scalar.of(
        context.core.among_its_kind(context.builder, context.builder.apply("geometry", INT64, name="block"))
    )


@form("get_subblock_idx")
def _get_subblock_idx(context: TypingContext) -> Scalar:
    """Return this core's number among its block's cores of its kind."""
    return Scalar.of(constant(context.core.place, INT64))


@form("get_subblock_num")
def _get_subblock_num(context: TypingContext) -> Scalar:
    """Count the block's cores of this kind: 2 on a vector core of a kernel with a Cube section, and else 1."""
    return Scalar.of(constant(context.core.kin, INT64))


def number_of(context: TypingContext, item: Any, role: str, highest: int) -> Value:
    return context.integer(fixed(item, role, 0, highest) if is_literal(item) else item, role)


def _flag(event: str, context: TypingContext, *, set_pipe: Any, wait_pipe: Any, event_id: Any) -> None:
    pipes = [expect(each, PipeType, "a pipe").name for each in (set_pipe, wait_pipe)]
    if pipes[0] == pipes[1] or "ALL" in pipes:
        raise Refusal(
            InvalidVal, "a flag needs two different pipes, neither of them `ALL`", "use `pl.system.bar_all()`"
        )
    context.builder.effect(
        "pipe_event", number_of(context, event_id, "`event_id`", 15), event=event, pipes=tuple(pipes)
    )


def _mutex(event: str, context: TypingContext, *, pipe: Any, mutex_id: Any) -> None:
    pipes = (expect(pipe, PipeType, "`pipe`").name,)
    context.builder.effect("pipe_event", number_of(context, mutex_id, "`mutex_id`", 31), event=event, pipes=pipes)


def drain(pipe: str, context: TypingContext) -> None:
    context.builder.effect("pipe_event", event="drain", pipes=(pipe,))


_system = functools.partial(form, into=SYSTEM)
_system("sync_src", doc="Raise a flag once `set_pipe` has done its earlier work.")(functools.partial(_flag, "set"))
_system("sync_dst", doc="Hold `wait_pipe` until `sync_src` has raised the flag.")(functools.partial(_flag, "wait"))
for _event in ("lock", "unlock"):
    _system(f"mutex_{_event}", doc=f"{_event.title()} a mutex on behalf of `pipe`.")(functools.partial(_mutex, _event))
for _pipe in ("ALL", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"):
    _doc = f"Wait for the earlier work of {'every pipe' if _pipe == 'ALL' else f'the pipe {_pipe}'}."
    _system(f"bar_{_pipe.lower()}", doc=_doc)(functools.partial(drain, _pipe))
_system("nop", "set_next_task_start", "wait_pre_task_end", doc="Do nothing in simtjit.")(lambda context: None)


@_system("dcci")
def _dcci(context: TypingContext, target: Any, offset: Any = None, *, cache_line: Any = None, dst: Any = None) -> None:
    """Write back and drop cached data on the chip. Here it does nothing."""


@_system("dsb")
def _dsb(context: TypingContext, *, scope: Any = None) -> None:
    """Order this core's earlier memory accesses before its later ones."""
    context.builder.effect("threadfence")
