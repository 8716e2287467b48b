"""`printf`, `pto_assert`, `trap` and `dump_data`."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable
from typing import Any

from simtjit.execution.launch import MAX_PRINTED_WORDS
from simtjit.frontend.python.vocabulary import Macro
from simtjit.ir.nodes import Space, constant
from simtjit.library.pypto.cores import drain
from simtjit.library.pypto.drains import strip_width
from simtjit.library.pypto.library import NAMES, expect, form, item_of
from simtjit.library.pypto.parts import Part, checked, require_within, smaller, with_strides
from simtjit.library.pypto.tiles import TileView, as_tile, valid_shape, window
from simtjit.library.pypto.transfers import tensor_window
from simtjit.ops.tiles.scripts import Script, Term
from simtjit.ops.tiles.windows import Side, Window
from simtjit.semantics import formatting, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, describe, dtype_of
from simtjit.semantics.views import ArrayView, View
from simtjit.support.dtypes import BOOL
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidShape, InvalidType

_CONVERSIONS = re.compile(r"%[-+ #0]*\d*(?:\.\d*)?(.?)", re.DOTALL)


def _where(context: TypingContext, loc: Any) -> str:
    position = context.builder.position
    return f"[{os.path.basename(position.filename)}:{position.lineno}] " if loc else ""


def _print(context: TypingContext, prefix: str, fmt: Any, args: tuple[Any, ...]) -> None:
    for match in _CONVERSIONS.finditer(expect(fmt, str, "the format")):
        if match[1] not in tuple("diuxfp"):
            raise Refusal(InvalidArgument, f"`pl.printf` has no `{match[0]}`", "it takes %d, %i, %u, %x, %f and %p")
    # Addresses differ from run to run, so a pointer prints as its byte offset in its allocation.
    items = [
        operators.binary(context, "multiply", item_of(each.offset or 0), each.memory.dtype.size)
        if isinstance(each, View)
        else each
        for each in args
    ]
    text = _CONVERSIONS.sub(lambda match: "0x%llx" if match[1] == "p" else match[0], fmt)
    formatting.printf(context, prefix.replace("%", "%%") + text, *items)


@form("printf")
def _printf(context: TypingContext, fmt: Any, *args: Any, loc: Any = False) -> None:
    """Print with C's %d, %i, %u, %x, %f and %p. `loc` puts the file and line first."""
    _print(context, _where(context, loc), fmt, args)


def _pto_assert(context: TypingContext, source: str, cond: Any, fmt: Any = None, *args: Any, loc: Any = False) -> None:
    """Print a message if `cond` is false. The kernel goes on."""
    if dtype_of(cond) is not BOOL:
        raise Refusal(InvalidType, f"the condition must be bool, not {describe(cond)}", "compare it with 0")
    with context.builder.when(context.truth(operators.logical_not(context, cond))):
        message = "" if fmt is None else f", {expect(fmt, str, 'the format')}"
        _print(context, f"{_where(context, loc)}Assertion failed: {source}", message.removesuffix("\n") + "\n", args)


NAMES["pto_assert"] = Macro("pto_assert", _pto_assert, quotes_first=True, doc=_pto_assert.__doc__)


@form("trap")
def _trap(context: TypingContext) -> None:
    """End the launch with a fault."""
    context.require(constant(False, BOOL), "trap", "the kernel called `pl.trap()`", "")


@form("dump_data")
def _dump_data(
    context: TypingContext,
    data: Any,
    offsets: Any = None,
    shapes: Any = None,
    *,
    workspace: Any = None,
    loc: Any = False,
    flag: Any = None,
) -> None:
    """Print a Tensor or a Tile, or the part of size `shapes` that starts at `offsets`."""
    rank = len(_expect_view(data).shape)
    is_tensor = data.memory.space is Space.GLOBAL
    whole = tuple(map(item_of, data.shape)) if is_tensor else valid_shape(context, as_tile(data))
    offsets, shapes = offsets or (0,) * rank, shapes or whole
    if not all(isinstance(each, tuple) and len(each) == rank for each in (offsets, shapes)):
        raise Refusal(InvalidShape, f"`offsets` and `shapes` need {rank} entries each")
    title = f"{_where(context, loc)}{'' if flag is None else f'{flag}: '}{describe(data)}, {data.memory.dtype}"
    starts = list(offsets)
    drain("ALL", context)
    with contextlib.ExitStack() as loops:
        for axis in range(rank - 2):
            end = context.integer(operators.binary(context, "add", offsets[axis], shapes[axis]), "a size")
            starts[axis] = Scalar.of(
                loops.enter_context(context.builder.count(context.integer(offsets[axis], "an offset"), end))
            )
        with context.builder.uncounted():
            _print_items(context, f"{title}\n")
        if getattr(data, "layout", "") == "NZ":
            _dump_strips(context, data, starts, shapes)
        else:
            part = (
                tensor_window(context, data, tuple(starts), None)
                if is_tensor
                else _tile_window(context, data, starts, shapes)
            )
            size = smaller(context, (1, *shapes)[-2:], (MAX_PRINTED_WORDS,) * 2)  # the output is cut sooner
            _dump(context, Part(part, *size), size, lambda elements, i, j: elements[i, j])
    drain("ALL", context)


def _print_items(context: TypingContext, *items: Any) -> None:
    text = formatting.Text(context)
    for item in items:
        text.add(item)
    text.emit()


def _dump(context: TypingContext, part: Part, shape: Any, read: Callable[[Window, Term, Term], Term]) -> None:
    script = Script(context.builder)
    rows, columns = (script.term(context.integer(each, "a size")) for each in shape)
    with checked(context, "S", [part]) as operands, script.threads("S", 1):
        elements = Window(Side(part.view.memory, part.view.tile, writes=False), *map(script.term, operands))
        with script.count(rows) as row:
            with script.count(columns) as column:
                _print_items(context, Scalar.of(read(elements, row, column).value), " ")
            _print_items(context, "\n")


def _dump_strips(context: TypingContext, tensor: Any, starts: Any, shape: Any) -> None:
    width, (rows, columns) = strip_width(tensor), tensor.shape
    require_within(context, tensor, starts, (0, 0))
    require_within(context, tensor, starts, shape)
    top, left = (Term(context.builder, context.integer(each, "an offset")) for each in starts)

    def read(flat: Window, row: Term, column: Term) -> Term:
        within = (left + column) & width - 1
        return flat[0, (left + column - within) * rows + (top + row) * width + within]

    _dump(context, Part(with_strides(tensor, 0, 1), 1, rows * columns), shape, read)


def _expect_view(data: Any) -> View:
    if not isinstance(data, View):
        raise Refusal(InvalidType, f"the data must be a Tensor or a Tile, not {describe(data)}")
    return data


def _tile_window(context: TypingContext, tile: TileView, starts: list[Any], shapes: Any) -> ArrayView:
    clamp = functools.partial(operators.binary, context)
    inside = [
        clamp("min", clamp("max", start, 0), item_of(length)) for start, length in zip(starts, tile.shape, strict=True)
    ]
    return window(context, tile, inside, shapes).as_array()
