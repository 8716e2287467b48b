"""`half2` and `bfloat16x2_t` as their two members."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, describe
from simtjit.support.dtypes import PAIR_OF
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType


def is_pair(item: Any) -> bool:
    return isinstance(item, Scalar) and item.dtype.member is not None


def members(context: TypingContext, pair: Any) -> list[Scalar]:
    if not is_pair(pair):
        raise Refusal(
            InvalidType, f"expected a half2 or a bfloat16x2_t, not {describe(pair)}", "build one with `make_half2`"
        )
    return [context.apply("pair_member", pair.dtype.member, pair.value, member=name) for name in "xy"]


def pack(context: TypingContext, x: Scalar, y: Scalar) -> Scalar:
    return context.apply("make_pair", PAIR_OF[x.dtype], x.value, context.convert(y, x.dtype))


def each_member(context: TypingContext, function: Callable[..., Any], *pairs: Any) -> list[Any]:
    """Apply `function` to the low members of pairs of one dtype, and then to the high ones."""
    split = [members(context, pair) for pair in pairs]
    if len({pair.dtype for pair in pairs}) > 1:
        raise Refusal(InvalidType, "half2 and bfloat16x2_t do not mix", "convert their members")
    return [function(*parts) for parts in zip(*split, strict=True)]
