"""Tile arithmetic. The result Tile comes first, and only the valid region is computed."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from simtjit.frontend.python.vocabulary import Macro
from simtjit.ir.nodes import Constant, constant
from simtjit.library.pypto import tile_kernels
from simtjit.library.pypto.library import choices, expect, fixed, form
from simtjit.library.pypto.tiles import TilePad, TileView, as_tile, valid_shape
from simtjit.ops import OPS
from simtjit.semantics import operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import RoundMode, Scalar, is_scalar
from simtjit.support.dtypes import BOOL, FP32, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidShape, InvalidType, NotSupported

FillPadMode = choices("FillPadMode", "NORMAL EXPAND INPLACE")

Combine = Callable[[TypingContext, Any, Any], Any]


def run(context: TypingContext, kernel: Callable[..., None], *args: Any, pipe: str = "V") -> None:
    """Callables among `args` take the context first, and become functions that the kernel can call."""
    context.run_on_pipe(pipe, kernel, [Macro("", each, outer_only=False) if callable(each) else each for each in args])


def _one_dtype(*tiles: TileView) -> DType:
    dtypes = list(dict.fromkeys(tile.memory.dtype for tile in tiles))
    if len(dtypes) > 1:
        raise Refusal(
            InvalidType, f"these Tiles must share one dtype, but are {' and '.join(map(str, dtypes))}", "use `pl.cast`"
        )
    if dtypes[0].kind == "opaque" or dtypes[0] is BOOL:
        raise Refusal(NotSupported, f"Tiles of {dtypes[0]} have no arithmetic")
    return dtypes[0]


def _combiner(op: str) -> Combine:
    def combine(context: TypingContext, a: Scalar, b: Scalar) -> Any:
        if op != "divide" or a.dtype.floating:
            return operators.binary(context, op, a, b)
        return operators.truncated_quotient(context, a, b)

    return combine


def _map(context: TypingContext, out: TileView, function: Combine, a: Any, b: Any = 0) -> None:
    rows, columns = valid_shape(context, out)
    run(
        context,
        tile_kernels.elementwise,
        out,
        rows,
        columns,
        function,
        a,
        b,
        tuple(isinstance(each, TileView) for each in (a, b)),
    )


def _binary(op: str, context: TypingContext, out: Any, a: Any, b: Any) -> None:
    dtype = _one_dtype(as_tile(out), as_tile(a), *(() if is_scalar(b) else (as_tile(b),)))
    _map(context, out, _combiner(op), a, Scalar.of(context.stored(b, dtype)) if is_scalar(b) else b)


def _transposed(tile: TileView) -> TileView:
    return replace(tile, shape=tile.shape[::-1], strides=tile.strides[::-1])


def _reduce(op: str, context: TypingContext, out: Any, a: Any, tmp: Any, *, dim: Any = 0) -> None:
    _one_dtype(as_tile(out), as_tile(a))
    as_tile(tmp, "`tmp`")
    rows, columns = valid_shape(context, a)
    if fixed(dim, "`dim`", 0, 1):
        out, a, rows, columns = _transposed(out), _transposed(a), columns, rows
    run(context, tile_kernels.reduce_rows, out, rows, columns, _combiner(op), a)


def _extreme(op: str, context: TypingContext, out: Any, a: Any, b: Any, *, dim: Any = None) -> None:
    _binary(op, context, out, a, b) if dim is None else _reduce(op, context, out, a, b, dim=dim)


def _expand(op: str, context: TypingContext, out: Any, a: Any, v: Any, *, dim: Any = 0) -> None:
    _one_dtype(as_tile(out), as_tile(a), as_tile(v))
    strides = (0, v.strides[1]) if fixed(dim, "`dim`", 0, 1) else (v.strides[0], 0)
    _map(context, out, _combiner(op), a, replace(v, strides=strides))


_EXPAND_DOC = "As `pl.{}`, where `v` has one value for each row of `a`; with `dim=1`, for each column."
for _name, _op in {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}.items():
    _doc = f"{_op.title()} element by element, into `out`. `a` is a Tile, and `b` a Tile or a scalar."
    form(_name, f"{_name}s", doc=_doc)(functools.partial(_binary, _op))
    form(f"expand_{_name}", doc=_EXPAND_DOC.format(_name))(functools.partial(_expand, _op))
for _op in ("min", "max"):
    _doc = f"Put the {_op}imum of `a` and `b` in `out`. With `dim`, reduce `a` as `pl.sum` does; `b` is then scratch."
    form(f"{_op}imum", doc=_doc)(functools.partial(_extreme, _op))
    form(f"expand_{_op}", doc=_EXPAND_DOC.format(f"{_op}imum"))(functools.partial(_expand, _op))
form("sum", doc="Sum each row of `a` into `out`; with `dim=1`, each column.")(functools.partial(_reduce, "add"))


@form("exp")
def _exp(context: TypingContext, out: Any, a: Any) -> None:
    """Put the exponential of each element of `a` in `out`."""
    if not _one_dtype(as_tile(out), as_tile(a)).floating:
        raise Refusal(InvalidType, "`pl.exp` takes Tiles of floats")
    _map(context, out, lambda context, x, _: OPS["exp"].call(context, x), a)


@form("expands")
def _expands(context: TypingContext, out: Any, s: Any) -> None:
    """Fill the valid region of `out` with the scalar `s`."""
    _map(context, out, lambda context, x, _: x, Scalar.of(context.stored(s, as_tile(out).memory.dtype)))


@form("cast")
def _cast(context: TypingContext, out: Any, a: Any, *, mode: Any = RoundMode.CAST_ROUND) -> None:
    """Convert the Tile `a` to the dtype of `out`, rounding by `mode`."""
    target, source = _one_dtype(as_tile(out)), _one_dtype(as_tile(a))
    if out.shape != a.shape:
        raise Refusal(InvalidShape, "the Tiles of a cast must have one shape")
    if expect(mode, RoundMode, "`mode`") is RoundMode.CAST_ODD and (source.name, target.name) != ("float32", "float16"):
        raise Refusal(InvalidArgument, "`CAST_ODD` is only for float32 to float16")
    is_plain = mode is RoundMode.CAST_NONE or source is target or not (source.floating or target.floating)

    def convert(context: TypingContext, x: Scalar, _: Any) -> Scalar:
        if is_plain or (source.floating and target is FP32):
            return Scalar.of(context.builder.convert(x.value, target))
        return context.apply("cast", target, x.value, mode=mode)

    _map(context, out, convert, a)


@form("fillpad")
def _fillpad(context: TypingContext, out: Any, a: Any, *, mode: Any = FillPadMode.NORMAL) -> None:
    """Copy the valid region of `a` to `out`, and fill the rest of `out` with its `pad` value."""
    dtype, pad = _one_dtype(as_tile(out), as_tile(a)), out.type.pad
    if expect(mode, FillPadMode, "`mode`") is not FillPadMode.EXPAND and out.shape != a.shape:
        raise Refusal(InvalidShape, "the Tiles must have one shape", "pass `mode=pl.FillPadMode.EXPAND`")
    if pad is TilePad.null:
        raise Refusal(InvalidArgument, "the result Tile has no `pad` value", "declare it with `pad=pl.TilePad.zero`")
    ends = (-math.inf, math.inf) if dtype.floating else (dtype.lowest, dtype.highest)
    filler: Constant = constant({TilePad.zero: 0, TilePad.min: ends[0], TilePad.max: ends[1]}[pad], dtype)
    run(context, tile_kernels.pad, out.as_array(), *valid_shape(context, a), a, Scalar.of(filler))
