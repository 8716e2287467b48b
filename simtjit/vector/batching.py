"""Float atomics of a warp in few locked instructions.

Lanes at consecutive elements update up to 16 bytes in one compare-and-swap, and neighbours at one element update it
once. No lock is held, so that is as atomic as lane by lane against other launches, threads and processes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from llvmlite import ir

from simtjit.support.dtypes import BOOL, INT64, WARP_SIZE
from simtjit.vector.code import WORD, Code, Pointer
from simtjit.vector.reg import Reg, llvm_type

BATCH_BYTES = 16


class Update(Protocol):
    def combine(self, old: Reg, *operands: Reg) -> Reg: ...


def is_supported(code: Code) -> bool:
    return code.has("cx16") or code.has("lse")


def pays(offset: Reg, mask: Reg) -> Reg:
    """Say whether half the active lanes repeat or continue the offset before them."""
    gaps = offset - offset.pick([0, *range(WARP_SIZE - 1)])
    return ((gaps.bits().le(1).ballot() & mask).intrinsic("ctpop") * 2).gt(mask.intrinsic("ctpop"))


def update(
    code: Code, op: Update, base: Pointer, offsets: Pointer, mask: Reg, operands: Pointer, olds: Pointer
) -> None:
    count, places = BATCH_BYTES // base.dtype.size, offsets.load(WARP_SIZE)
    following = places.pick([*range(1, WARP_SIZE), WARP_SIZE - 1])
    has_next = (mask & (mask >> 1)).to(INT64)
    continued = (following.eq(places + 1) & following.gt(places)).ballot().to(INT64) & has_next
    repeated = following.eq(places).ballot().to(INT64) & has_next
    left = code.cell(INT64, initial=mask.to(INT64))
    with code.loop() as done:
        code.leave_if(left.get().eq(0), done)
        lane = left.get().lowest_bit()
        element, run = base + (offsets + lane).load(), (~(continued >> lane)).lowest_bit() + 1
        is_aligned = (Reg(code, code.builder.ptrtoint(element.value, WORD), INT64) & (BATCH_BYTES - 1)).eq(0)

        def in_batches() -> Reg:
            with code.count(run & -count, count) as at:
                (olds + lane + at).store(_swap_batch(op, element + at, (operands + lane + at).load(count)))
            return run & -count

        def at_one_element() -> Reg:
            lanes = (~(repeated >> lane)).lowest_bit() + 1

            def updated(old: Reg) -> Reg:
                current = code.cell(base.dtype, initial=old)
                with code.count(lanes) as at:
                    (olds + lane + at).store(current.get())
                    current.set(op.combine(current.get(), (operands + lane + at).load()))
                return current.get()

            replace_atomically(element, updated)
            return lanes

        served = code.choose(is_aligned & run.ge(count), in_batches, at_one_element, None)
        left.set(left.get() & (-1 << (lane + served)))


def _swap_batch(op: Update, first: Pointer, operands: Reg) -> Reg:
    """The first read may be torn, but then the swap fails."""
    code, whole, kind = first.code, ir.IntType(8 * BATCH_BYTES), llvm_type(first.dtype, operands.lanes)
    expected, builder = code.cell(first.dtype, operands.lanes, first.load(operands.lanes)), code.builder
    with code.loop() as done:
        old = expected.get()
        pair = (builder.bitcast(each.value, whole) for each in (old, op.combine(old, operands)))
        outcome = builder.cmpxchg(first.value, *pair, "seq_cst")
        code.leave_if(Reg(code, builder.extract_value(outcome, 1), BOOL), done, likely=True)
        expected.set(Reg(code, builder.bitcast(builder.extract_value(outcome, 0), kind), first.dtype))
    return expected.get()


def replace_atomically(element: Pointer, updated: Callable[[Reg], Reg]) -> Reg:
    """Store `updated(old)`, and return the old value."""
    code = element.code
    # An update that changes nothing is only this load, which must then order the caller's later accesses itself.
    expected = code.cell(element.dtype, initial=element.load_fresh("seq_cst"))
    with code.loop() as done:
        old = expected.get()
        new = updated(old)
        code.leave_if(new.bits().eq(old.bits()), done)  # so a spinning lock or a settled maximum only reads
        expected.set(element.compare_exchange(old, new))
        code.leave_if(expected.get().bits().eq(old.bits()), done, likely=True)
    return expected.get()
