"""Declares `simtjit.asc` for C++. Each function's overloads and results are found by trying its type rule."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from simtjit.cpp.prototypes import PREFIX, Kind
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Memory, Region, Space, Value
from simtjit.library.ascend_c import DEFERRED, NAMES
from simtjit.library.ascend_c.library import PARAMETER_DTYPES
from simtjit.semantics.context import TypingContext
from simtjit.semantics.dialects import RELAXED
from simtjit.semantics.values import Element, Scalar
from simtjit.semantics.views import ArrayView, VectorType
from simtjit.support.dtypes import (
    BF16X2,
    FLOATS,
    FP32,
    HALF2,
    INT32,
    INTEGERS_32,
    INTEGERS_64,
    PAIRS,
    DType,
    from_numpy,
)
from simtjit.support.errors import Position, Refusal

# Templates, or plain C++, in the other headers.
ELSEWHERE = ("asc_ld", "asc_st", "asc_dcci", "__isGlobal", "__isUbuf", "__isLocal")
INTEGERS = (*INTEGERS_32, *INTEGERS_64)
OVERLOADS = [*map(Kind, (*INTEGERS, *FLOATS, *PAIRS)), Kind(FP32, 2)]
# Where the rule would take more than C++ does.
ONLY = {
    **dict.fromkeys(("asc_all", "asc_any", "asc_ballot", "asc_uni"), (INT32,)),
    **dict.fromkeys(("__mul_i32toi64",), INTEGERS_32),
    **dict.fromkeys(("__popc", "__clz", "__ffs", "__brev"), INTEGERS),
    "__hadd": (INT32, *FLOATS[:2]),
}
FIXED = {
    **dict.fromkeys(("width", "saturate", "interpretation", "dim"), Kind(INT32, is_control=True)),
    **dict.fromkeys(("exp", "quo"), Kind(INT32, is_pointer=True)),
    **dict.fromkeys(("s", "c", "iptr", "p"), Kind(FP32, is_pointer=True)),
}


def spelled(kind: Kind | None, long: str = "long") -> str:
    if kind is None:
        return "void"
    named = {HALF2: "half2", BF16X2: "bfloat16x2_t", **dict(zip(INTEGERS_64, (long, f"unsigned {long}"), strict=True))}
    return (named.get(kind.dtype) or kind.dtype.to_c_type_string()) + str(kind.members) * (kind.members > 1)


def operand(kind: Kind) -> Any:
    if kind.is_pointer:
        return Element(ArrayView(Memory("p", Space.GLOBAL, kind.dtype), (1,), (1,)), (0,))
    members = [Scalar.of(Value(kind.dtype)) for _ in range(kind.members)]
    return 1 if kind.is_control else members[0] if kind.members == 1 else tuple(members)


def result_of(name: str, kinds: list[Kind]) -> Kind | None:
    context = TypingContext(Builder(Region(), Position("", 0, 0, "", "")), RELAXED, simt=True)
    result = NAMES[name].call(context, *map(operand, kinds))
    if isinstance(result, tuple):
        return Kind(result[0].dtype, len(result))
    return result and Kind(result.dtype)


def prototypes(name: str) -> Iterator[tuple[Kind | None, list[Kind], bool]]:
    function, parameters = NAMES[name], list(inspect.signature(NAMES[name]).parameters)
    dtypes: Iterator[DType | None] = itertools.chain(PARAMETER_DTYPES[name], itertools.repeat(None))
    fixed = [
        FIXED[each] if each in FIXED and (not dtype or FIXED[each].is_control) else dtype and Kind(dtype)
        for each, dtype in zip(parameters, dtypes, strict=False)
    ]
    choices = list(map(Kind, ONLY[name])) if name in ONLY else OVERLOADS
    for choice in choices if None in fixed else choices[:1]:
        kinds = [
            kind or choice._replace(is_pointer=each in function.pointers)
            for each, kind in zip(parameters, fixed, strict=True)
        ]
        if choice.members > 1 and function.pointers and None in fixed:
            continue
        try:
            result = result_of(name, kinds)
        except Refusal:
            continue
        yield (choice if name == "__brev" else result), kinds, None in fixed


def declarations(name: str) -> Iterator[str]:
    for result, kinds, is_overloaded in prototypes(name):
        label = f"{PREFIX}{name}:{result or ''}:{','.join(map(str, kinds))}"
        has_twin = is_overloaded and any(kind.dtype in INTEGERS_64 for kind in kinds)
        for long in (
            ("long", "long long") if has_twin else ("long long" if "ll" in name.replace("mul", "") else "long",)
        ):
            listed = []
            for kind, parameter in zip(kinds, inspect.signature(NAMES[name]).parameters.values(), strict=True):
                qualifier = {"address": "volatile ", "p": "const "}.get(parameter.name, "") * kind.is_pointer
                default = f" = {parameter.default}" if isinstance(parameter.default, int) else ""
                listed.append(f"{qualifier}{spelled(kind, long)}{'*' * kind.is_pointer} {parameter.name}{default}")
            yield f'__device__ {spelled(result, long)} {name}({", ".join(listed)}) asm("{label}");'


def constant(name: str, number: Any) -> str:
    if type(number) is int:
        return f"constexpr int {name} = {number};"
    kind = spelled(Kind(from_numpy(number.dtype) or INT32))
    if number.dtype.kind in "iu":
        return f"constexpr {kind} {name} = {number};"
    bits = int(number.view(f"u{number.itemsize}"))
    return f"constexpr {kind} {name} = __builtin_bit_cast({kind}, uint{8 * number.itemsize}_t({bits:#x}));"


def header(notice: str) -> Iterator[str]:
    yield f"// {notice}\n#pragma once\n"
    everything = NAMES | {name: make() for name, make in DEFERRED.items()}
    yield from (constant(name, each) for name, each in everything.items() if isinstance(each, (int, np.generic)))
    for name in PARAMETER_DTYPES:
        is_short_vector = name.startswith("make_") and VectorType.named(NAMES.get(name.removeprefix("make_")))
        if not name.startswith(ELSEWHERE) and not is_short_vector:
            found = list(declarations(name))
            assert found, f"no overload of `{name}` was found"
            yield from found
