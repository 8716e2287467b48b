"""Warp functions, barriers, atomics, cache hints and debugging calls."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from simtjit.frontend.python.vocabulary import BuiltinVariable
from simtjit.ir.nodes import Constant, Memory, Space, constant
from simtjit.library.ascend_c.library import NAMES, alias, as_dtype, as_predicate, choose, declare, run
from simtjit.ops import OPS, Intrinsic, Visibility
from simtjit.semantics import formatting, indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Element, Scalar, dtype_of
from simtjit.support.dtypes import BOOL, INT32, INT64, INTEGERS, UINT32, UINT64, WARP_SIZE
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import NotSupported

for _name, _op in {
    "threadIdx": "thread_idx",
    "blockIdx": "block_idx",
    "blockDim": "block_dim",
    "gridDim": "grid_dim",
}.items():
    NAMES[_name] = BuiltinVariable(_name, OPS[_op])

alias("laneid", "lane_id", "")
for _relation in ("eq", "lt", "le", "gt", "ge"):
    alias(f"lanemask_{_relation}", f"lanemask_{_relation}", "")


def _as_argument(context: TypingContext, item: Any) -> Any:
    """C passes a narrower integer as an `int`."""
    return as_dtype(context, item, INT32) if dtype_of(item) in _NARROW else item


def _shuffle(op: str, context: TypingContext, var: Any, control: Scalar, width: Any) -> Any:
    own = context.scalar(_as_argument(context, var))
    moved = run(context, op, own, control, width)
    if control.dtype is not UINT32:
        return moved
    # The operation takes a delta's low five bits. It still gets the whole delta, for the sanitizer to see.
    with context.builder.uncounted():
        return choose(context, operators.compare(context, "lt", control, WARP_SIZE), moved, own)


def _vote(op: str, context: TypingContext, predicate: Any) -> Any:
    return run(context, op, as_predicate(context, predicate))


def _reduce(op: str, context: TypingContext, val: Any) -> Any:
    return run(context, op, _as_argument(context, val))


_NARROW = (BOOL, *(dtype for dtype in INTEGERS if dtype.bits < 32))
for _op, _control in {"shfl": "src_lane", "shfl_xor": "lane_mask", "shfl_up": "delta", "shfl_down": "delta"}.items():
    _doc = f"`simt.warp_{_op}`." + " Any `delta` from `width` up gives the caller's own value." * (_control == "delta")
    _call, _dtype = functools.partial(_shuffle, f"warp_{_op}"), UINT32 if _control == "delta" else INT32
    declare(f"asc_{_op}", f"var {_control} width=32", _doc, _call, None, _dtype)
alias("asc_activemask", "warp_active_mask", "")
for _name in ("all", "any", "ballot"):
    declare(f"asc_{_name}", "predicate", f"`simt.warp_{_name}` on int32.", functools.partial(_vote, f"warp_{_name}"))
for _name in ("add", "max", "min"):
    _op = f"warp_reduce_{_name}"
    declare(f"asc_reduce_{_name}", "val", f"`simt.{_op}`.", functools.partial(_reduce, _op))


def _unanimous(context: TypingContext, predicate: Any) -> Any:
    predicate = as_predicate(context, predicate)
    every, some = (run(context, vote, predicate) for vote in ("warp_all", "warp_any"))
    return as_dtype(context, operators.compare(context, "eq", every, some), INT32)


declare("asc_uni", "predicate", "Return 1 if all active lanes agree on `predicate`, else 0.", _unanimous)

for _name in ("syncthreads", "threadfence", "threadfence_block"):
    alias(f"asc_{_name}", _name, "")


def _atomic(op: str, context: TypingContext, address: Element, *operands: Any) -> Scalar:
    dtype = address.view.memory.dtype
    old = run(context, op, address.view, address.indices, *(as_dtype(context, each, dtype) for each in operands))
    return old or Scalar.of(Constant(dtype, dtype.poison))  # the chip's result for a 16-bit float is unreliable


for _op in OPS:
    if _op.startswith("atomic_"):
        _parameters = "*address compare val" if _op == "atomic_cas" else "*address val"
        declare(f"asc_{_op}", _parameters, f"`simt.{_op}` on the element `address`.", functools.partial(_atomic, _op))


def _global_offset(context: TypingContext, address: Element) -> Any:
    if any(each.space is not Space.GLOBAL for each in address.view.memories):
        raise Refusal(NotSupported, "cache hints are for global memory", "index the array plainly")
    return indexing.locate(context, address.view, address.indices)


def _load(context: TypingContext, address: Element) -> Any:
    return indexing.load(context, address.view, _global_offset(context, address))


def _store(context: TypingContext, address: Element, val: Any) -> None:
    typed = val if address.view.vector else as_dtype(context, val, address.view.memory.dtype)
    indexing.store(context, address.view, _global_offset(context, address), typed)


def _nothing(context: TypingContext, *items: Any) -> None:
    pass


for _name in ("asc_ldca", "asc_ldcg"):
    declare(_name, "*address", "Load an element of global memory. Caches are not modelled.", _load)
for _name in ("asc_stcg", "asc_stwt"):
    declare(_name, "*address val", "Store to an element of global memory. Caches are not modelled.", _store)
for _name in ("asc_dcci_single", "asc_dcci_entire"):
    declare(_name, "*address", "Do nothing: caches are not modelled.", _nothing)
declare("asc_nop", "", "Do nothing.", _nothing)


def _is_in(space: Space, context: TypingContext, ptr: Element) -> Scalar:
    if ptr.view.others:
        return indexing.in_its_memory(context, ptr.view, lambda each: _is_in(space, context, Element(each, ())))
    return Scalar.of(constant(ptr.view.memory.space is space, UINT32))


for _name, _space in {"__isGlobal": Space.GLOBAL, "__isUbuf": Space.SHARED, "__isLocal": Space.LOCAL}.items():
    declare(_name, "*ptr", f"Return 1 if `ptr` is in {_space.value} memory, else 0.", functools.partial(_is_in, _space))


def _trap(context: TypingContext) -> None:
    context.require(constant(False, BOOL), "trap", "the kernel called `__trap()`", "")


def _clock(context: TypingContext) -> Scalar:
    builder, first = context.builder, constant(0, INT64)
    counter = context.memory("clock", lambda: Memory("clock", Space.LOCAL, UINT64, 1, is_hidden=True))
    ticks = builder.binary("add", builder.apply("load", UINT64, first, memory=counter), 1)
    builder.effect("store", first, ticks, memory=counter)
    return Scalar.of(builder.binary("subtract", ticks, UINT64.poison))


declare("__trap", "", "End the launch with a `trap` fault.", _trap)
declare(
    "clock", "", "Return a uint64 that rises by one at each of the thread's calls. It does not measure time.", _clock
)
_signature = inspect.signature(lambda fmt, *args: None)
NAMES["printf"] = Intrinsic(
    "printf", formatting.printf, _signature, formatting.printf.__doc__ or "", Visibility.RELAXED
)
