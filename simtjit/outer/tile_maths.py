"""Tile arithmetic. The result Tile comes first, and only the valid region is computed."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from simtjit.dtypes import BOOL, FP32, DType
from simtjit.errors import Refusal
from simtjit.frontend.vocabulary import Form
from simtjit.ir.nodes import Constant, constant
from simtjit.ops import OPS
from simtjit.outer import tile_kernels
from simtjit.outer.library import choices, expect, fixed, form
from simtjit.outer.tiles import TilePad, as_tile, type_of, valid_shape
from simtjit.semantics import operators
from simtjit.semantics.site import Site
from simtjit.semantics.values import ArrayView, RoundMode, Scalar, is_scalar
from simtjit.vendor_errors import InvalidArgument, InvalidShape, InvalidType, NotSupported

FillPadMode = choices("FillPadMode", "NORMAL EXPAND INPLACE")

Combine = Callable[[Site, Any, Any], Any]


def run(site: Site, kernel: Callable[..., None], *args: Any, pipe: str = "V") -> None:
    """Callables among `args` take the site first, and become functions that the kernel can call."""
    site.run_on_pipe(pipe, kernel, [Form("", each, outer_only=False) if callable(each) else each for each in args])


def _one_dtype(*tiles: ArrayView) -> DType:
    dtypes = list(dict.fromkeys(tile.memory.dtype for tile in tiles))
    if len(dtypes) > 1:
        raise Refusal(
            InvalidType, f"these Tiles must share one dtype, but are {' and '.join(map(str, dtypes))}", "use `pl.cast`"
        )
    if dtypes[0].kind == "opaque" or dtypes[0] is BOOL:
        raise Refusal(NotSupported, f"Tiles of {dtypes[0]} have no arithmetic")
    return dtypes[0]


def _combiner(op: str) -> Combine:
    def combine(site: Site, a: Scalar, b: Scalar) -> Any:
        if op != "divide" or a.dtype.floating:
            return operators.binary(site, op, a, b)
        return operators.truncated_quotient(site, a, b)

    return combine


def _map(site: Site, out: ArrayView, function: Combine, a: Any, b: Any = 0) -> None:
    rows, columns = valid_shape(site, out)
    run(
        site,
        tile_kernels.elementwise,
        out,
        rows,
        columns,
        function,
        a,
        b,
        tuple(isinstance(each, ArrayView) for each in (a, b)),
    )


def _binary(op: str, site: Site, out: Any, a: Any, b: Any) -> None:
    dtype = _one_dtype(as_tile(out), as_tile(a), *(() if is_scalar(b) else (as_tile(b),)))
    _map(site, out, _combiner(op), a, Scalar.of(site.stored(b, dtype)) if is_scalar(b) else b)


def _transposed(tile: ArrayView) -> ArrayView:
    return replace(tile, shape=tile.shape[::-1], strides=tile.strides[::-1])


def _reduce(op: str, site: Site, out: Any, a: Any, tmp: Any, *, dim: Any = 0) -> None:
    _one_dtype(as_tile(out), as_tile(a))
    as_tile(tmp, "`tmp`")
    rows, columns = valid_shape(site, a)
    if fixed(dim, "`dim`", 0, 1):
        out, a, rows, columns = _transposed(out), _transposed(a), columns, rows
    run(site, tile_kernels.reduce_rows, out, rows, columns, _combiner(op), a)


def _extreme(op: str, site: Site, out: Any, a: Any, b: Any, *, dim: Any = None) -> None:
    _binary(op, site, out, a, b) if dim is None else _reduce(op, site, out, a, b, dim=dim)


def _expand(op: str, site: Site, out: Any, a: Any, v: Any, *, dim: Any = 0) -> None:
    _one_dtype(as_tile(out), as_tile(a), as_tile(v))
    strides = (0, v.strides[1]) if fixed(dim, "`dim`", 0, 1) else (v.strides[0], 0)
    _map(site, out, _combiner(op), a, replace(v, strides=strides))


for _name, _op in {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}.items():
    form(_name, f"{_name}s")(functools.partial(_binary, _op))
    form(f"expand_{_name}")(functools.partial(_expand, _op))
for _op in ("min", "max"):
    form(f"{_op}imum")(functools.partial(_extreme, _op))
    form(f"expand_{_op}")(functools.partial(_expand, _op))
form("sum")(functools.partial(_reduce, "add"))


@form("exp")
def _exp(site: Site, out: Any, a: Any) -> None:
    if not _one_dtype(as_tile(out), as_tile(a)).floating:
        raise Refusal(InvalidType, "`pl.exp` takes Tiles of floats")
    _map(site, out, lambda site, x, _: OPS["exp"].call(site, x), a)


@form("expands")
def _expands(site: Site, out: Any, s: Any) -> None:
    _map(site, out, lambda site, x, _: x, Scalar.of(site.stored(s, as_tile(out).memory.dtype)))


@form("cast")
def _cast(site: Site, out: Any, a: Any, *, mode: Any = RoundMode.CAST_ROUND) -> None:
    target, source = _one_dtype(as_tile(out)), _one_dtype(as_tile(a))
    if out.shape != a.shape:
        raise Refusal(InvalidShape, "the Tiles of a cast must have one shape")
    if expect(mode, RoundMode, "`mode`") is RoundMode.CAST_ODD and (source.name, target.name) != ("float32", "float16"):
        raise Refusal(InvalidArgument, "`CAST_ODD` is only for float32 to float16")
    is_plain = mode is RoundMode.CAST_NONE or source is target or not (source.floating or target.floating)

    def convert(site: Site, x: Scalar, _: Any) -> Scalar:
        if is_plain or (source.floating and target is FP32):
            return Scalar.of(site.builder.convert(x.value, target))
        return site.apply("cast", target, x.value, mode=mode)

    _map(site, out, convert, a)


@form("fillpad")
def _fillpad(site: Site, out: Any, a: Any, *, mode: Any = FillPadMode.NORMAL) -> None:
    dtype, pad = _one_dtype(as_tile(out), as_tile(a)), type_of(out).pad
    if expect(mode, FillPadMode, "`mode`") is not FillPadMode.EXPAND and out.shape != a.shape:
        raise Refusal(InvalidShape, "the Tiles must have one shape", "pass `mode=pl.FillPadMode.EXPAND`")
    if pad is TilePad.null:
        raise Refusal(InvalidArgument, "the result Tile has no `pad` value", "declare it with `pad=pl.TilePad.zero`")
    ends = (-math.inf, math.inf) if dtype.floating else (dtype.lowest, dtype.highest)
    filler: Constant = constant({TilePad.zero: 0, TilePad.min: ends[0], TilePad.max: ends[1]}[pad], dtype)
    run(site, tile_kernels.pad, replace(out, kind=None), *valid_shape(site, a), a, Scalar.of(filler))
