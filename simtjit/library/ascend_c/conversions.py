"""`__<from>2<to>_<mode>`, bit casts, fp8, and the short vectors."""

from __future__ import annotations

import functools
from typing import Any

from simtjit.ir.nodes import Constant, constant
from simtjit.library.ascend_c.library import NAMES, Call, as_dtype, declare, run
from simtjit.semantics import pairs
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import RoundMode, Scalar, describe
from simtjit.semantics.views import VectorType
from simtjit.support.dtypes import (
    BF16,
    FP8_E4M3,
    FP8_E5M2,
    FP16,
    FP32,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    DType,
)
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, InvalidVal

_FLOATS = {"float": FP32, "half": FP16, "bfloat16": BF16}
_TYPES = {**_FLOATS, "int": INT32, "uint": UINT32, "ll": INT64, "ull": UINT64}
_MODES = {
    "rn": (RoundMode.CAST_RINT, "rint", "to nearest even"),
    "rz": (RoundMode.CAST_TRUNC, "trunc", "toward zero"),
    "rd": (RoundMode.CAST_FLOOR, "floor", "down"),
    "ru": (RoundMode.CAST_CEIL, "ceil", "up"),
    "rna": (RoundMode.CAST_ROUND, "round", "to nearest, ties away from zero"),
    "ro": (RoundMode.CAST_ODD, "", "to odd"),
}
_SATURATING = {(FP32, FP16), (FP32, BF16), (BF16, FP16), (INT32, FP16), (UINT32, FP16)}


def _cast(target: DType, suffix: str, context: TypingContext, x: Scalar) -> Any:
    mode, to_integral, _ = _MODES[suffix]
    if x.dtype is target:
        return run(context, to_integral, x)
    return (
        as_dtype(context, x, FP32)
        if target is FP32 and x.dtype.floating
        else run(context, "cast", x, target, mode=mode)
    )


def _saturated(cast: Call, context: TypingContext, x: Scalar) -> Scalar:
    result = cast(context, x)
    builder, dtype = context.builder, result.dtype
    largest = Scalar.of(Constant(dtype, constant(float("inf"), dtype).bits - 1))
    clamped = run(context, "max", run(context, "min", result, largest), context.apply("negate", dtype, largest.value))
    return Scalar.of(builder.select(run(context, "isnan", result).value, constant(0, dtype), clamped.value))


def _float2(context: TypingContext, item: Any) -> list[Scalar]:
    if not isinstance(item, tuple) or len(item) != 2:
        raise Refusal(InvalidType, f"expected a float2, not {describe(item)}", "build one with `make_float2(x, y)`")
    return [as_dtype(context, each, FP32) for each in item]


def _pairwise(cast: Call, context: TypingContext, x: Any) -> Scalar:
    return pairs.pack(context, *(cast(context, each) for each in _float2(context, x)))


def _declare_casts(start: str, end: str) -> None:
    source, target = _TYPES[start], _TYPES[end]
    for suffix, (_, _, words) in _MODES.items():
        if suffix == "ro" and (source, target) != (FP32, FP16):
            continue
        doc = f"Round to a whole number, {words}." if source is target else f"Convert {source} to {target}, {words}."
        variants: dict[str, tuple[str, Call]] = {suffix: (doc, functools.partial(_cast, target, suffix))}
        if (source, target) in _SATURATING:
            clamping = functools.partial(_saturated, variants[suffix][1])
            variants[f"{suffix}_sat"] = f"{doc} Overflow gives the largest finite value, and NaN gives 0.", clamping
        for ending, (text, cast) in variants.items():
            declare(f"__{start}2{end}_{ending}", "x", text, cast, source)
            if source is FP32 and target in (FP16, BF16):
                text = f"`__{start}2{end}_{ending}` on each member of a float2."
                declare(f"__float22{end}2_{ending}", "x", text, functools.partial(_pairwise, cast))


for _start in _TYPES:
    for _end in _TYPES:
        if _start in _FLOATS or _end in _FLOATS:
            _declare_casts(_start, _end)
for _name in ("half", "bfloat16"):
    declare(f"__float2{_name}", "x", f"`__float2{_name}_rn`.", functools.partial(_cast, _TYPES[_name], "rn"), FP32)
    declare(f"__{_name}2float", "x", "Widen to float32, exactly.", functools.partial(_cast, FP32, "rn"), _TYPES[_name])


def _bitcast(target: DType, context: TypingContext, x: Scalar) -> Any:
    return run(context, "bitcast", x, target)


for _start, _end in (("float", "int"), ("float", "uint"), ("ushort", "half"), ("ushort", "bfloat16")):
    for _a, _b in ((_start, _end), (_end, _start)):
        _source, _target = (_TYPES.get(each, UINT16) for each in (_a, _b))
        declare(
            f"__{_a}_as_{_b}", "x", f"Return the same bits as {_target}.", functools.partial(_bitcast, _target), _source
        )

NAMES.update(__ASC_NOSAT=0, __ASC_SATFINITE=1, __ASC_E4M3=0, __ASC_E5M2=1)
_FP8 = (FP8_E4M3, FP8_E5M2)


def _encode_pair(context: TypingContext, x: Any, saturate: Any, interpretation: Any) -> Scalar:
    if type(saturate) is not int or type(interpretation) is not int or not {saturate, interpretation} <= {0, 1}:
        advice = "pass `__ASC_NOSAT` or `__ASC_SATFINITE`, and then `__ASC_E4M3` or `__ASC_E5M2`"
        raise Refusal(InvalidVal, "the saturation and the format must be constants", advice)
    builder, attrs = context.builder, {"format": _FP8[interpretation], "saturates": bool(saturate)}
    low, high = (
        builder.convert(builder.apply("encode_fp8", UINT8, each.value, **attrs), UINT16) for each in _float2(context, x)
    )
    return Scalar.of(builder.binary("or", low, builder.binary("shift_left", high, 8)))


def _decode_pair(fp8: DType, context: TypingContext, x: Scalar) -> Any:
    codes = (context.builder.convert(context.builder.binary("shift_right", x.value, shift), UINT8) for shift in (0, 8))
    return VectorType(FP32, 2).of([context.apply("decode_fp8", FP32, code, format=fp8) for code in codes])


_doc = "Round a float2 to two fp8 values in a uint16, `.x` low, to nearest even. `__ASC_SATFINITE` turns NaN into 0."
declare("__asc_cvt_float2_to_fp8x2", "x saturate interpretation", _doc, _encode_pair)
for _name, _fp8 in zip(("e4m3", "e5m2"), _FP8, strict=True):
    _doc = f"Widen the two {_name} values in a uint16 to a float2."
    declare(f"__{_name}x22float2", "x", _doc, functools.partial(_decode_pair, _fp8), UINT16)


def _make(vector: VectorType, context: TypingContext, *members: Scalar) -> Any:
    return vector.of(members)


_SIGNED = {"char": INT8, "short": INT16, "int": INT32, "long": INT64, "longlong": INT64}
_UNSIGNED = {"uchar": UINT8, "ushort": UINT16, "uint": UINT32, "ulong": UINT64, "ulonglong": UINT64}
for _name, _element in {**_SIGNED, **_UNSIGNED, "float": FP32}.items():
    for _count in (2, 3, 4):
        _record, _doc = VectorType(_element, _count), f"Return a short vector of {_count} {_element} members."
        NAMES[f"{_name}{_count}"] = _record.numpy
        _parameters = " ".join(_record.members)
        declare(f"make_{_name}{_count}", _parameters, _doc, functools.partial(_make, _record), *[_element] * _count)
