"""`printf`, `pto_assert`, `trap` and `dump_data`."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from dataclasses import replace
from typing import Any

from simtjit.dtypes import BOOL
from simtjit.errors import Refusal
from simtjit.frontend.vocabulary import Form
from simtjit.ir.nodes import Space, constant
from simtjit.outer import tile_kernels
from simtjit.outer.library import NAMES, expect, form, item_of
from simtjit.outer.tile_maths import run
from simtjit.outer.tiles import as_tile, valid_shape, window
from simtjit.outer.transfers import tensor_window
from simtjit.semantics import formatting, operators
from simtjit.semantics.site import Site
from simtjit.semantics.values import ArrayView, Scalar, describe, dtype_of
from simtjit.vendor_errors import InvalidArgument, InvalidShape, InvalidType

_CONVERSIONS = re.compile(r"%[-+ #0]*\d*(?:\.\d*)?(.?)", re.DOTALL)


def _where(site: Site, loc: Any) -> str:
    position = site.builder.position
    return f"[{os.path.basename(position.filename)}:{position.lineno}] " if loc else ""


def _print(site: Site, prefix: str, fmt: Any, args: tuple[Any, ...]) -> None:
    for match in _CONVERSIONS.finditer(expect(fmt, str, "the format")):
        if match[1] not in tuple("diuxfp"):
            raise Refusal(InvalidArgument, f"`pl.printf` has no `{match[0]}`", "it takes %d, %i, %u, %x, %f and %p")
    # Addresses differ from run to run, so a pointer prints as its byte offset in its allocation.
    items = [
        operators.binary(site, "multiply", item_of(each.offset or 0), each.memory.dtype.size)
        if isinstance(each, ArrayView)
        else each
        for each in args
    ]
    text = _CONVERSIONS.sub(lambda match: "0x%llx" if match[1] == "p" else match[0], fmt)
    formatting.printf(site, prefix.replace("%", "%%") + text, *items)


@form("printf")
def _printf(site: Site, fmt: Any, *args: Any, loc: Any = False) -> None:
    _print(site, _where(site, loc), fmt, args)


def _pto_assert(site: Site, source: str, cond: Any, fmt: Any = None, *args: Any, loc: Any = False) -> None:
    if dtype_of(cond) is not BOOL:
        raise Refusal(InvalidType, f"the condition must be bool, not {describe(cond)}", "compare it with 0")
    with site.builder.when(site.truth(operators.logical_not(site, cond))):
        message = "" if fmt is None else f", {expect(fmt, str, 'the format')}"
        _print(site, f"{_where(site, loc)}Assertion failed: {source}", message.removesuffix("\n") + "\n", args)


NAMES["pto_assert"] = Form("pto_assert", _pto_assert, quotes_first=True)


@form("trap")
def _trap(site: Site) -> None:
    site.require(constant(False, BOOL), "trap", "the kernel called `pl.trap()`", "")


@form("dump_data")
def _dump_data(
    site: Site,
    data: Any,
    offsets: Any = None,
    shapes: Any = None,
    *,
    workspace: Any = None,
    loc: Any = False,
    flag: Any = None,
) -> None:
    rank = len(expect(data, ArrayView, "the data").shape)
    is_tensor = data.memory.space is Space.GLOBAL
    whole = tuple(map(item_of, data.shape)) if is_tensor else valid_shape(site, as_tile(data))
    offsets, shapes = offsets or (0,) * rank, shapes or whole
    if not all(isinstance(each, tuple) and len(each) == rank for each in (offsets, shapes)):
        raise Refusal(InvalidShape, f"`offsets` and `shapes` need {rank} entries each")
    title = f"{_where(site, loc)}{'' if flag is None else f'{flag}: '}{describe(data)}, {data.memory.dtype}"
    starts = list(offsets)
    with contextlib.ExitStack() as loops:
        for axis in range(rank - 2):
            end = site.integer(operators.binary(site, "add", offsets[axis], shapes[axis]), "a size")
            starts[axis] = Scalar.of(
                loops.enter_context(site.builder.count(site.integer(offsets[axis], "an offset"), end))
            )
        part = tensor_window(site, data, tuple(starts), None) if is_tensor else _tile_window(site, data, starts, shapes)
        run(site, tile_kernels.dump, part, title, *(1, *shapes)[-2:], pipe="S")


def _tile_window(site: Site, tile: ArrayView, starts: list[Any], shapes: Any) -> ArrayView:
    clamp = functools.partial(operators.binary, site)
    inside = [
        clamp("min", clamp("max", start, 0), item_of(length)) for start, length in zip(starts, tile.shape, strict=True)
    ]
    return replace(window(site, tile, inside, shapes), kind=None)
