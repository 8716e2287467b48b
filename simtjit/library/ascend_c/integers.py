"""Integer intrinsics."""

from __future__ import annotations

import functools
from typing import Any

from simtjit.library.ascend_c.library import alias, as_dtype, declare, run
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import dtype_of, is_literal
from simtjit.support.dtypes import INT32, INT64, INTEGERS_32, SIGNED, UINT32, UINT64, UNSIGNED, DType


def c_width(*items: Any) -> int:
    """Return the width of the overload that C would choose, where a literal that fits is an `int`."""
    fits = [INT32.lowest <= item <= UINT32.highest if is_literal(item) else dtype_of(item).bits <= 32 for item in items]
    return 32 if all(fits) else 64


def _overloaded(op: str, family: dict[int, DType], context: TypingContext, *items: Any) -> Any:
    dtype = family[c_width(*items)]
    return run(context, op, *(as_dtype(context, item, dtype) if dtype_of(item).integer else item for item in items))


for _name, _op, _family in (
    ("popc", "popcount", UNSIGNED),
    ("clz", "clz", SIGNED),
    ("ffs", "ffs", SIGNED),
    ("brev", "brev", UNSIGNED),
):
    declare(
        f"__{_name}", "x", f"`simt.{_op}` on a 32- or 64-bit integer.", functools.partial(_overloaded, _op, _family)
    )


def _wide_product(context: TypingContext, x: Any, y: Any) -> Any:
    dtype = UINT32 if UINT32 in (dtype_of(x), dtype_of(y)) else INT32
    return run(context, "mul_i32_to_i64", as_dtype(context, x, dtype), as_dtype(context, y, dtype))


declare("__mul_i32toi64", "x y", "`simt.mul_i32_to_i64`; unsigned if either operand is uint32.", _wide_product)
alias("__byte_perm", "byte_perm", "x y s", UINT32, UINT32, UINT32)
alias("__sad", "sad", "x y z", INT32, INT32, UINT32)
alias("__usad", "sad", "x y z", UINT32, UINT32, UINT32)
alias("abs", "abs", "x")
alias("labs", "abs", "x", INT64)
alias("llabs", "abs", "x", INT64)
_OF_TWO = {
    "mul_hi": {"__mulhi": INT32, "__umulhi": UINT32, "__mul64hi": INT64, "__umul64hi": UINT64},
    "mul24": {"__mul24": INT32, "__umul24": UINT32},
    "hadd": {"__uhadd": UINT32},  # `__hadd` also adds halves
    "rhadd": {"__rhadd": INT32, "__urhadd": UINT32},
    **{op: {f"u{op}": UINT32, f"ll{op}": INT64, f"ull{op}": UINT64} for op in ("min", "max")},
}
for _op, _names in _OF_TWO.items():
    for _name, _dtype in _names.items():
        alias(_name, _op, "x y", _dtype, _dtype)


def _extreme(op: str, context: TypingContext, *items: Any) -> Any:
    """Beside a 32-bit integer, a literal that fits takes its dtype."""
    for dtype in {dtype_of(item) for item in items} & set(INTEGERS_32):
        if any(type(item) is int and dtype.lowest <= item <= dtype.highest for item in items):
            return run(context, op, *(as_dtype(context, item, dtype) for item in items))
    return run(context, op, *items)


for _op in ("min", "max"):
    declare(_op, "x y", f"`simt.{_op}`; a literal does not widen a 32-bit integer.", functools.partial(_extreme, _op))
