"""Moves of some lanes of a run of consecutive elements, and what is known of the memory around them."""

from __future__ import annotations

from typing import NamedTuple

from llvmlite import ir

from simtjit.support.dtypes import INT64, UNSIGNED, WARP_SIZE, DType
from simtjit.vector import moves
from simtjit.vector.code import Code, Pointer
from simtjit.vector.reg import Reg, llvm_type, type_suffix

MARGIN = 1024  # bytes


class Array(NamedTuple):
    """It `is_private` if no other host thread uses it, nor the `MARGIN` on either side of it."""

    base: Pointer
    extent: Reg | None = None  # if known, a number of elements that all exist and that include every valid offset
    is_private: bool = False

    def view(self, dtype: DType) -> Array:
        return self._replace(base=self.base.view(dtype))


def has_mask_registers(code: Code) -> bool:
    return code.has("avx512bw") and code.has("avx512vl")


def masked_load(first: Pointer, active: Reg, otherwise: Reg | None = None) -> Reg:
    """Read as many elements as `active` has lanes, and touch none of those that it leaves out."""
    code, kind = first.code, llvm_type(first.dtype, active.lanes)
    rest = kind(None) if otherwise is None else otherwise.value
    name = f"llvm.masked.load.{type_suffix(kind)}.p0"
    return Reg(code, code.call(name, kind, first.value, ir.IntType(32)(1), active.value, rest), first.dtype)


def masked_store(first: Pointer, active: Reg, lanes: Reg) -> None:
    name = f"llvm.masked.store.{type_suffix(lanes.value.type)}.p0"
    first.code.call(name, ir.VoidType(), lanes.value, first.value, ir.IntType(32)(1), active.value)


def load_some(array: Array, start: Reg, mask: Reg, otherwise: Reg | None) -> Reg:
    """Give lane `n` of `mask`, which may be 0, the element `start + n`. The other lanes keep `otherwise`."""
    code, first, active = start.code, array.base + start, mask.as_lanes()
    if has_mask_registers(code) or moves.has_masked_moves("load", first):
        return masked_load(first, active, otherwise)

    def out_of_line() -> Reg:
        result = code.buffer(0, first.dtype)
        with code.when(mask.ne(0)):
            _move_consecutive("load", first, mask, result)
        return result.load(WARP_SIZE)

    if array.extent is None:
        loaded = out_of_line()
    else:
        is_inside = start.ge(0) & (start.to(INT64) + WARP_SIZE).le(array.extent)
        loaded = code.choose_fast(is_inside, lambda: first.load(WARP_SIZE), out_of_line)
    return loaded if otherwise is None else active.select(loaded, otherwise)


def store_some(array: Array, start: Reg, mask: Reg, value: Reg) -> None:
    code, first = start.code, array.base + start
    if has_mask_registers(code):
        masked_store(first, mask.as_lanes(), value.spread())
        return
    with code.when(mask.ne(0)):
        if array.is_private:
            first.blend(mask.as_lanes(), value)
        else:
            _move_consecutive("store", first, mask, code.spill(0, value))


def _move_consecutive(direction: str, first: Pointer, mask: Reg, lanes: Pointer) -> None:
    raw = UNSIGNED[first.dtype.bits]  # routines move bits, so dtypes of one width share them
    first.code.routine(moves.move_consecutive, direction, first.view(raw), mask, lanes.view(raw))
