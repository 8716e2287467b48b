"""Tile arithmetic. The result Tile comes first, and only the valid region is computed."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

from simtjit.ir.nodes import Value, constant
from simtjit.library.pypto.library import choices, expect, fixed, form
from simtjit.library.pypto.parts import (
    Bits,
    Part,
    bytes_for,
    compute,
    part_at,
    retyped,
    run,
    smaller,
    valid_part,
    with_strides,
)
from simtjit.library.pypto.tile_types import TilePad
from simtjit.library.pypto.tiles import TileView, as_tile
from simtjit.ops.tiles.formulas import FORMULAS, Step
from simtjit.ops.tiles.maps import Input
from simtjit.semantics import operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import RoundMode, is_scalar
from simtjit.support.dtypes import BOOL, FP16, FP32, INT8, INT16, INTEGERS_32, UINT8, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidShape, InvalidType, NotSupported

FillPadMode = choices("FillPadMode", "NORMAL EXPAND INPLACE")
QuantMode = choices("QuantMode", "SYM ASYM")

_FOR_FLOATS, _FOR_INTEGERS = ("exp", "log", "sqrt", "rsqrt", "recip"), ("and", "xor", "shl", "shr")

# Each is its parameters, and then its stages. In a stage, `x = y f z g` stores `g(f(y, z))` in `x`.
# A parameter with a `?` is a Tile or a scalar, one with a `!` a scalar, and `tmp` is scratch that stays untouched.
ELEMENTWISE = {
    **{name: ("out a b?", f"out = a {name} b") for name in ("add", "sub", "mul", "div", "shl", "shr")},
    **{name: ("out a", f"out = a {name}") for name in ("relu", "neg", "abs", *_FOR_FLOATS)},
    "and_": ("out a b?", "out = a and b"),
    "xor": ("out a b? tmp", "out = a xor b"),
    "addc": ("out a b c", "out = a add b add c"),
    "expands": ("out s!", "out = s"),
    "add_relu": ("out a b", "a = a add b", "out = a relu"),
    "sub_relu": ("out a b", "a = a sub b", "out = a relu"),
    "mul_add_dst": ("out a b", "a = a mul b", "out = a add out"),
    "fused_mul_add": ("out a b", "a = a mul out", "out = a add b"),
    "fused_mul_add_relu": ("out a b", "a = a mul out add b", "out = a relu"),
}
THEN_CAST = {"add_relu_cast": "a = a add b relu", "sub_relu_cast": "a = a sub b relu", "mul_cast": "a = a mul b"}
_SPELLINGS = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}", "and": "{} & {}"}
_SPELLINGS |= {"xor": "{} ^ {}", "shl": "{} << {}", "shr": "{} >> {}", "neg": "-{}", "recip": "1 / {}"}


def one_dtype(*tiles: Any) -> DType:
    """Return the dtype of these Tiles of the Unified Buffer, which must have arithmetic."""
    dtypes = list(dict.fromkeys(as_tile(tile, space="Vec").memory.dtype for tile in tiles))
    if len(dtypes) > 1:
        raise Refusal(
            InvalidType, f"these Tiles must share one dtype, but are {' and '.join(map(str, dtypes))}", "use `pl.cast`"
        )
    if dtypes[0].kind == "opaque" or dtypes[0] is BOOL:
        raise Refusal(NotSupported, f"Tiles of {dtypes[0]} have no arithmetic")
    return dtypes[0]


def of_dtype(tile: Any, role: str, *dtypes: DType) -> TileView:
    if as_tile(tile, role, "Vec").memory.dtype not in dtypes:
        raise Refusal(InvalidType, f"{role} must be {' or '.join(map(str, dtypes))}, not {tile.memory.dtype}")
    return tile


def _operands(context: TypingContext, tiles: list[Any], b: Any) -> tuple[DType, Any]:
    """Return the common dtype, and `b` as an input."""
    dtype = one_dtype(*tiles, *(() if is_scalar(b) else (b,)))
    return dtype, context.stored(b, dtype) if is_scalar(b) else b


def _step(formula: str, dtype: DType) -> Step:
    if formula in (_FOR_INTEGERS if dtype.floating else _FOR_FLOATS):
        kind = "integers" if dtype.floating else "floats"
        raise Refusal(InvalidType, f"`pl.{formula.replace('and', 'and_')}` takes Tiles of {kind}")
    return Step(formula, dtype)


def _stage(context: TypingContext, stage: str, region: Part, named: dict[str, Any]) -> None:
    target, _, *words = stage.split()
    steps = [_step(word, named[target].memory.dtype) for word in words if word in FORMULAS]
    compute(context, region.of(named[target]), [named[word] for word in words if word not in FORMULAS], steps)


def _described(stage: str) -> str:
    target, _, text, *words = stage.split()
    while words:
        formula = words.pop(0)
        others = [words.pop(0) for _ in range(FORMULAS[formula].arity - 1)]
        text = _SPELLINGS.get(formula, formula + "({})").format(text, *others)
    return f"`{target} = {text}`"


def _elementwise(parameters: str, *stages: str) -> Callable[..., None]:
    marks = {each.rstrip("?!"): each[-1] for each in parameters.split()}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(name, kind) for name in ("context", *marks)], return_annotation="None"
    )

    def call(*args: Any, **kwargs: Any) -> None:
        named = signature.bind(*args, **kwargs).arguments
        context = named.pop("context")
        as_tile(named.pop("tmp", named["out"]), "`tmp`" if "tmp" in marks else "the result")
        scalars = [
            name for name, item in named.items() if marks[name] == "!" or (marks[name] == "?" and is_scalar(item))
        ]
        tiles = [item for name, item in named.items() if name not in scalars]
        dtype = one_dtype(*tiles) if "a" in named else as_tile(tiles[0], space="Vec").memory.dtype
        named |= {name: context.stored(named[name], dtype) for name in scalars}
        region = valid_part(context, named["out"])
        for stage in stages:
            _stage(context, stage, region, named)

    call.__signature__ = signature  # type: ignore[attr-defined]
    either = " `b` is a Tile or a scalar." * ("?" in parameters)
    call.__doc__ = f"For each element: {', and then '.join(map(_described, stages))}.{either}"
    return call


def _then_cast(
    stage: str, context: TypingContext, out: Any, a: Any, b: Any, *, target_type: Any, mode: Any = RoundMode.CAST_ROUND
) -> None:
    one_dtype(a, b)
    of_dtype(out, "the result, like `target_type`,", context.dtype(target_type))
    _stage(context, stage, valid_part(context, out), {"a": a, "b": b})
    _cast(context, out, a, mode=mode)


def _binary(formula: str, context: TypingContext, out: Any, a: Any, b: Any) -> None:
    dtype, b = _operands(context, [out, a], b)
    compute(context, valid_part(context, out), [a, b], [Step(formula, dtype)])


def _along(context: TypingContext, out: Any, a: Any, tmp: Any, dim: Any) -> tuple[Part, Part]:
    """Return the result and the input of a reduction, turned so that it runs along rows."""
    as_tile(tmp, "`tmp`")
    source = valid_part(context, a)
    if fixed(dim, "`dim`", 0, 1):
        return Part(out, 1, source.columns).transposed, source.transposed
    return Part(out, source.rows, 1), source


def _reduce(formula: str, context: TypingContext, out: Any, a: Any, tmp: Any, *, dim: Any = 0) -> None:
    step = Step(formula, one_dtype(out, a))
    result, source = _along(context, out, a, tmp, dim)
    run(context, "tile_reduce", [result], [source], setting=step)


def _locate(is_largest: bool, context: TypingContext, out: Any, a: Any, tmp: Any, *, dim: Any = 0) -> None:
    one_dtype(a)
    result, source = _along(context, of_dtype(out, "the result", *INTEGERS_32), a, tmp, dim)
    run(context, "tile_locate", [result], [source], setting=is_largest)


def _extreme(formula: str, context: TypingContext, out: Any, a: Any, b: Any, *, dim: Any = None) -> None:
    _binary(formula, context, out, a, b) if dim is None else _reduce(formula, context, out, a, b, dim=dim)


def _repeated(v: TileView, dim: int = 0) -> TileView:
    """View a Tile's first column in every column; with `dim`, its first row in every row."""
    return with_strides(v, 0, v.strides[1]) if dim else with_strides(v, v.strides[0], 0)


def _expand(formula: str, context: TypingContext, out: Any, a: Any, v: Any, *, dim: Any = 0) -> None:
    _binary(formula, context, out, a, _repeated(as_tile(v), fixed(dim, "`dim`", 0, 1)))


def _older_reduction(formula: str, dim: int, context: TypingContext, out: Any, a: Any, tmp: Any) -> None:
    _reduce(formula, context, out, a, tmp, dim=dim)


def _older_expansion(formula: str, dim: int, context: TypingContext, out: Any, a: Any, v: Any) -> None:
    _expand(formula, context, out, a, v, dim=dim)


def _margins(context: TypingContext, tile: TileView, outer: Any, inner: Any) -> list[Part]:
    """Return the parts of the size `outer` that lie to the right of the size `inner`, and below it."""
    rows, columns = (operators.binary(context, "subtract", *each) for each in zip(outer, inner, strict=True))
    return [
        part_at(context, tile, (0, inner[1]), (inner[0], columns)),
        part_at(context, tile, (inner[0], 0), (rows, outer[1])),
    ]


def _partial(formula: str, context: TypingContext, out: Any, a: Any, b: Any) -> None:
    step, (_, *whole) = Step(formula, one_dtype(out, a, b)), valid_part(context, out)
    sizes = [smaller(context, whole, valid_part(context, each)[1:]) for each in (a, b)]
    both = smaller(context, *sizes)
    compute(context, Part(out, *both), [a, b], [step])
    for source, size in zip((a, b), sizes, strict=True):
        for target, part in zip(*(_margins(context, each, size, both) for each in (out, source)), strict=True):
            compute(context, target, [part.view])


def _compare(relation: str, context: TypingContext, mask: Any, a: Any, b: Any) -> None:
    (_, b), source = _operands(context, [a], b), valid_part(context, a)
    bits = Part(_as_mask(context, mask), source.rows, bytes_for(context, source.columns))
    others, scalars = ([], [b]) if isinstance(b, Value) else ([source.of(b)], [])
    run(context, "tile_compare", [bits], [source, *others], scalars, relation)


def _as_mask(context: TypingContext, mask: Any) -> TileView:
    return retyped(context, of_dtype(mask, "the mask", UINT8, INT8, BOOL), UINT8)


for _name, _row in ELEMENTWISE.items():
    form(_name, *[f"{_name}s"] * (_name in ("add", "sub", "mul", "div")))(_elementwise(*_row))
for _name, _stage_text in THEN_CAST.items():
    _doc = f"For each element: {_described(_stage_text)}, and then cast `a` into `out`."
    form(_name, doc=_doc)(functools.partial(_then_cast, _stage_text))
for _formula in ("add", "sub", "mul", "div", "min", "max"):
    _name = {"min": "minimum", "max": "maximum"}.get(_formula, _formula)
    _doc = f"As `pl.{_name}`, where `v` has one value for each row of `a`; with `dim=1`, for each column."
    form(f"expand_{_formula}", doc=_doc)(functools.partial(_expand, _formula))
    for _dim, _axis in enumerate(("row", "col")):
        _doc = f"The older name of `pl.expand_{_formula}` with `dim={_dim}`."
        form(f"{_axis}_expand_{_formula}", doc=_doc)(functools.partial(_older_expansion, _formula, _dim))
for _formula, _name in {"add": "sum", "min": "minimum", "max": "maximum"}.items():
    for _dim, _axis in enumerate(("row", "col")):
        _doc = f"The older name of `pl.{_name}` with `dim={_dim}`."
        form(f"{_axis}_{_name[:3]}", doc=_doc)(functools.partial(_older_reduction, _formula, _dim))
for _formula in ("min", "max"):
    _doc = f"Put the {_formula}imum of `a` and `b` in `out`. With `dim`, reduce `a` as `pl.sum` does; `b` is scratch."
    form(f"{_formula}imum", doc=_doc)(functools.partial(_extreme, _formula))
    _doc = f"Put in `out` the position of each row's first {_formula}imum; with `dim=1`, of each column's."
    form(f"arg{_formula}", doc=_doc)(functools.partial(_locate, _formula == "max"))
form("sum", doc="Sum each row of `a` into `out`; with `dim=1`, each column.")(functools.partial(_reduce, "add"))
for _formula in ("add", "mul", "min", "max"):
    _doc = f"Take `{_formula}` where `a` and `b` are both valid, and copy where only one is."
    form(f"part{_formula}", doc=_doc)(functools.partial(_partial, _formula))
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _doc = f"Set a bit of `mask` for each element where `a {_symbol} b`. `b` is a Tile or a scalar."
    form(_name, doc=_doc)(functools.partial(_compare, _name))


@form("select")
def _select(context: TypingContext, out: Any, mask: Any, a: Any, b: Any, tmp: Any) -> None:
    """Take `a` where the element's bit of `mask` is set, and else `b`, which is a Tile or a scalar."""
    as_tile(tmp, "`tmp`")
    dtype, b = _operands(context, [out, a], b)
    compute(context, valid_part(context, out), [Bits(_as_mask(context, mask)), a, b], [Step("select", dtype)])


@form("axpy")
def _axpy(context: TypingContext, out: Any, a: Any, s: Any) -> None:
    """For each element: `out = out + a * s`, for a scalar `s`. A float32 `out` may have a float16 `a`."""
    dtype, source = one_dtype(out), one_dtype(a)
    if (source, dtype) != (FP16, FP32):
        one_dtype(out, a)
    factor = context.builder.convert(context.stored(s, source), dtype)
    compute(context, valid_part(context, out), [a, factor, out], [Step(each, dtype) for each in ("cast", "mul", "add")])


@form("fill_index")
def _fill_index(context: TypingContext, out: Any, start: Any) -> None:
    """Number the first row of `out`, from `start` on."""
    dtype = one_dtype(out)
    wide = FP32 if dtype.floating else dtype
    first, row = context.builder.convert(context.stored(start, dtype), wide), valid_part(context, out)._replace(rows=1)
    compute(context, row, [Input.COLUMN, first], [Step("cast", wide), Step("add", wide), Step("cast", dtype)])


@form("cast")
def _cast(context: TypingContext, out: Any, a: Any, *, mode: Any = RoundMode.CAST_ROUND) -> None:
    """Convert the Tile `a` to the dtype of `out`, rounding by `mode`."""
    target, source = one_dtype(out), one_dtype(a)
    if any(isinstance(x, int) and isinstance(y, int) and x != y for x, y in zip(out.shape, a.shape, strict=True)):
        raise Refusal(InvalidShape, "the Tiles of a cast must have one shape")
    if expect(mode, RoundMode, "`mode`") is RoundMode.CAST_ODD and (source, target) != (FP32, FP16):
        raise Refusal(InvalidArgument, "`CAST_ODD` is only for float32 to float16")
    compute(context, valid_part(context, out), [a], [Step("cast", target, mode)])


@form("quant")
def _quant(context: TypingContext, out: Any, a: Any, s: Any, *, mode: Any = QuantMode.SYM, offset: Any = None) -> None:
    """Scale each row of `a` by `s` and round it: to int8 or, with `ASYM` and plus `offset`, to uint8."""
    has_offset = expect(mode, QuantMode, "`mode`") is QuantMode.ASYM
    of_dtype(out, f"the result of {mode.name}", UINT8 if has_offset else INT8)
    per_row = [of_dtype(s, "`s`", FP32), *([of_dtype(offset, "`offset`", FP32)] if has_offset else [])]
    steps = [Step(each, FP32) for each in ("mul", "rint", "add")[: 1 + 2 * has_offset]]
    steps.append(Step("cast", out.memory.dtype, RoundMode.CAST_RINT))
    compute(context, valid_part(context, out), [of_dtype(a, "`a`", FP32), *map(_repeated, per_row)], steps)


@form("dequant")
def _dequant(context: TypingContext, out: Any, a: Any, s: Any, offset: Any) -> None:
    """For each element: `out = (a - offset) * s`, where `offset` and `s` have one value for each row."""
    per_row = (of_dtype(offset, "`offset`", FP32), of_dtype(s, "`s`", FP32))
    inputs = [of_dtype(a, "`a`", INT8, INT16), *map(_repeated, per_row)]
    steps = [Step(each, FP32) for each in ("cast", "sub", "mul")]
    compute(context, valid_part(context, of_dtype(out, "the result", FP32)), inputs, steps)


@form("fillpad")
def _fillpad(context: TypingContext, out: Any, a: Any, *, mode: Any = FillPadMode.NORMAL) -> None:
    """Copy the valid region of `a` to `out`, and fill the rest of `out` with its `pad` value."""
    dtype, pad = one_dtype(out, a), out.type.pad
    if expect(mode, FillPadMode, "`mode`") is not FillPadMode.EXPAND and out.shape != a.shape:
        raise Refusal(InvalidShape, "the Tiles must have one shape", "pass `mode=pl.FillPadMode.EXPAND`")
    if pad is TilePad.null:
        raise Refusal(InvalidArgument, "the result Tile has no `pad` value", "declare it with `pad=pl.TilePad.zero`")
    ends = (-math.inf, math.inf) if dtype.floating else (dtype.lowest, dtype.highest)
    filler = constant({TilePad.zero: 0, TilePad.min: ends[0], TilePad.max: ends[1]}[pad], dtype)
    whole = out.attribute(context, "shape")
    valid = valid_part(context, a)[1:]
    with context.builder.uncounted():  # it is one instruction on the chip
        kept = smaller(context, whole, valid)
        margins = _margins(context, out, whole, kept)
    compute(context, Part(out, *kept), [a])
    for margin in margins:
        compute(context, margin, [filler])


form("set_vec_mask", doc="Do nothing: every Tile operation sets its own mask.")(lambda context, high, low: None)
form("reset_mask", "set_mask_count", "set_mask_norm", doc="Do nothing in simtjit.")(lambda context: None)
