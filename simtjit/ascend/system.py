"""Warp functions, barriers, atomics, cache hints and debugging calls."""

from __future__ import annotations

import functools
import inspect
from types import ModuleType
from typing import Any

from simtjit.ascend.library import NAMES, alias, as_dtype, declare, run
from simtjit.dtypes import BOOL, INT32, INT64, UINT32, UINT64
from simtjit.errors import Refusal
from simtjit.frontend.vocabulary import BuiltinVariable
from simtjit.ir.nodes import Constant, Memory, Space, constant
from simtjit.ops import OPS, Intrinsic, Visibility
from simtjit.semantics import formatting, indexing, operators
from simtjit.semantics.site import Site
from simtjit.semantics.values import Element, Scalar
from simtjit.vendor_errors import NotSupported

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

alias("asc_shfl", "warp_shfl", "var src_lane width=32", None, INT32)
alias("asc_shfl_up", "warp_shfl_up", "var delta width=32", None, UINT32)
alias("asc_shfl_down", "warp_shfl_down", "var delta width=32", None, UINT32)
alias("asc_shfl_xor", "warp_shfl_xor", "var lane_mask width=32", None, INT32)
alias("asc_activemask", "warp_active_mask", "")
for _name in ("all", "any", "ballot"):
    alias(f"asc_{_name}", f"warp_{_name}", "predicate")
for _name in ("add", "max", "min"):
    alias(f"asc_reduce_{_name}", f"warp_reduce_{_name}", "val")


def _unanimous(site: Site, predicate: Any) -> Any:
    every, some = (run(site, vote, predicate) for vote in ("warp_all", "warp_any"))
    return as_dtype(site, operators.compare(site, "eq", every, some), INT32)


declare("asc_uni", "predicate", "Return 1 if all active lanes agree on `predicate`, else 0.", _unanimous)

for _name in ("syncthreads", "threadfence", "threadfence_block"):
    alias(f"asc_{_name}", _name, "")


def _atomic(op: str, site: Site, address: Element, *operands: Any) -> Scalar:
    dtype = address.view.memory.dtype
    old = run(site, op, address.view, address.indices, *(as_dtype(site, each, dtype) for each in operands))
    return old or Scalar.of(Constant(dtype, dtype.poison))  # the chip's result for a 16-bit float is unreliable


for _op in OPS:
    if _op.startswith("atomic_"):
        _parameters = "*address compare val" if _op == "atomic_cas" else "*address val"
        declare(f"asc_{_op}", _parameters, f"`simt.{_op}` on the element `address`.", functools.partial(_atomic, _op))


def _global_offset(site: Site, address: Element) -> Any:
    if address.view.memory.space is not Space.GLOBAL:
        raise Refusal(NotSupported, "cache hints are for global memory", "index the array plainly")
    return indexing.locate(site, address.view, address.indices)


def _load(site: Site, address: Element) -> Any:
    return indexing.load(site, address.view, _global_offset(site, address))


def _store(site: Site, address: Element, val: Any) -> None:
    indexing.store(site, address.view, _global_offset(site, address), val)


def _nothing(site: Site, *items: Any) -> None:
    pass


for _name in ("asc_ldca", "asc_ldcg"):
    declare(_name, "*address", "Load an element of global memory. Caches are not modelled.", _load)
for _name in ("asc_stcg", "asc_stwt"):
    declare(_name, "*address val", "Store to an element of global memory. Caches are not modelled.", _store)
for _name in ("asc_dcci_single", "asc_dcci_entire"):
    declare(_name, "*address", "Do nothing: caches are not modelled.", _nothing)
declare("asc_nop", "", "Do nothing.", _nothing)


def _is_in(space: Space, site: Site, ptr: Element) -> Scalar:
    return Scalar.of(constant(ptr.view.memory.space is space, UINT32))


for _name, _space in {"__isGlobal": Space.GLOBAL, "__isUbuf": Space.SHARED, "__isLocal": Space.LOCAL}.items():
    declare(_name, "*ptr", f"Return 1 if `ptr` is in {_space.value} memory, else 0.", functools.partial(_is_in, _space))


def _trap(site: Site) -> None:
    site.require(constant(False, BOOL), "trap", "the kernel called `__trap()`", "")


def _clock(site: Site) -> Scalar:
    builder, first = site.builder, constant(0, INT64)
    counter = site.memory("clock", lambda: Memory("clock", Space.LOCAL, UINT64, 1, is_hidden=True))
    ticks = builder.binary("add", builder.apply("load", UINT64, first, memory=counter, volatile=False), 1)
    builder.effect("store", first, ticks, memory=counter, volatile=False)
    return Scalar.of(builder.binary("subtract", ticks, UINT64.poison))


declare("__trap", "", "End the launch with a `trap` fault.", _trap)
declare(
    "clock", "", "Return a uint64 that rises by one at each of the thread's calls. It does not measure time.", _clock
)
_signature = inspect.signature(lambda fmt, *args: None)
NAMES["printf"] = Intrinsic(
    "printf", formatting.printf, _signature, formatting.printf.__doc__ or "", Visibility.RELAXED
)

NAMES["cooperative_groups"] = ModuleType("simtjit.asc.cooperative_groups", "The groups of `simtjit.simt`.")
for _name in ("this_thread_block", "this_grid", "tiled_partition", "coalesced_threads", "binary_partition"):
    setattr(NAMES["cooperative_groups"], _name, Intrinsic.of(OPS[_name]))
