"""Atomic updates. The lanes of a warp go in rising order."""

from __future__ import annotations

import functools
import platform
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from simtjit.ir.nodes import Apply, Memory, Space, Value
from simtjit.ir.operation import Access, Effect, TileName
from simtjit.ir.signatures import ELEMENT, OFFSET, Signature
from simtjit.ops import exact
from simtjit.ops.arithmetic import Extreme, Max, Min
from simtjit.ops.registry import Lanes, Op, Warp, register
from simtjit.ops.warp import reduce_lanes
from simtjit.semantics.context import TypingContext
from simtjit.semantics.indexing import in_its_memory, locate, refuse_a_table
from simtjit.semantics.values import Scalar, describe, dtype_of, is_literal
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import (
    FLOATS,
    FP32,
    HALVES,
    INT64,
    INTEGERS_32,
    INTEGERS_64,
    PAIRS,
    UINT32,
    UINT64,
    WARP_SIZE,
    DType,
)
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, NotSupported
from simtjit.vector import batching, floats
from simtjit.vector.code import Pointer
from simtjit.vector.emitter import Emitter
from simtjit.vector.moves import RUN
from simtjit.vector.reg import Ramp, Reg, is_full

WORDS = (*INTEGERS_32, *INTEGERS_64)
NEEDS_ALIGNMENT = platform.machine().lower() not in ("x86_64", "amd64")


class Place(NamedTuple):
    memory: Memory
    tile: TileName | None = None


class Atomic(Op):
    signature = Signature((OFFSET, ELEMENT), ELEMENT)
    Attrs = Place
    effect = Effect.ACTS
    cost = 100
    takes_element = True
    integer_instruction: ClassVar[str | None] = None
    folds_by: ClassVar[str | None] = None  # the operation that merges integer operands
    by_member: ClassVar[bool] = True  # whether the members of a pair are combined one by one

    def combine(self, old: Reg, *operands: Reg) -> Reg:
        raise NotImplementedError

    def instruction(self, dtype: DType) -> str | None:
        """Return the `atomicrmw` operation that does `combine`, if there is one."""
        return self.integer_instruction if dtype.integer else None

    def updated(self, dtype: DType, old: Lanes, *operands: Lanes) -> Lanes:
        """The reference for `combine`, on arrays of one element."""
        raise NotImplementedError

    def call(self, context: TypingContext, target: Any, offset: Any, value: Any) -> Scalar | None:
        return self._update(context, target, offset, value)

    def _update(self, context: TypingContext, target: Any, offset: Any, *items: Any) -> Scalar | None:
        if not isinstance(target, ArrayView) or (
            not context.dialect.extends_operations and not isinstance(offset, tuple)
        ):
            problem = f"`{self.name}` needs an array element, not {describe(target)} and {describe(offset)}"
            raise Refusal(InvalidType, problem, f"write `{self.name}(a[i], v)` or `{self.name}(a, [i], v)`")
        if target.others:
            return in_its_memory(context, target, lambda each: self._update(context, each, offset, *items))
        refuse_a_table(target)
        memory = target.memory
        if memory.space is Space.LOCAL:
            raise Refusal(NotSupported, "a local array has no atomics", "no other thread sees it: update it plainly")
        allowed = [each for each in self.dtypes if memory.space is Space.GLOBAL or each.bits < 64]
        allowed += PAIRS if FP32 in allowed and context.dialect.extends_operations else ()
        if memory.dtype not in allowed or target.vector:
            problem = f"`{self.name}` in {memory.space.value} memory takes {', '.join(map(str, allowed))}"
            raise Refusal(NotSupported, f"{problem}, not {memory.dtype}", f"change the dtype of `{memory.name}`")
        place = locate(context, target, offset if isinstance(offset, tuple) else (offset,))
        if NEEDS_ALIGNMENT and memory.space is Space.GLOBAL and memory.dtype.size > memory.root.dtype.size:
            _require_aligned(context, memory)
        operands = [_operand(context, item, memory.dtype) for item in items]
        if memory.dtype in HALVES:
            context.builder.effect(self.name, place, *operands, **target.access_attrs)
            return None
        return context.apply(self.name, memory.dtype, place, *operands, **target.access_attrs)

    def accesses(self, node: Apply) -> Sequence[Access]:
        return (Access(node.attrs.memory, node.operands[0], reads=True, writes=True, tile=node.attrs.tile),)

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return False

    def lower(self, emit: Emitter, node: Apply, offset: Reg, *operands: Reg) -> Reg | None:
        memory = node.attrs.memory
        own, update = emit.private_sum(memory), functools.partial(self._lower_at, emit, node, offset, operands)
        in_place = functools.partial(update, emit.address(memory), locked=memory.space is not Space.SHARED)
        if own is None:
            return in_place()
        return emit.code.choose_fast(own.exists(), functools.partial(update, own, locked=False), in_place)

    def _lower_at(
        self, emit: Emitter, node: Apply, offset: Reg, operands: Sequence[Reg], base: Pointer, locked: bool
    ) -> Reg | None:
        code, memory, olds = emit.code, node.attrs.memory, emit.code.buffer(0, base.dtype)
        is_aggregated = not offset.lanes and emit.allows("aggregation")  # the whole warp's updates land as one
        if is_aggregated and node.result is None and self.folds_by is not None and memory.dtype.integer:
            self._apply(base + offset, [self._folded(emit, *operands)], locked)
            return None
        places, *inputs = (
            code.table(number, reg) if reg.lanes and not isinstance(reg, Ramp) else reg
            for number, reg in enumerate((offset, *operands), 1)
        )

        def keep(lane: Reg, old: Reg) -> None:
            if node.result is not None:
                (olds + lane).store(old)

        def own_element(lane: Reg) -> None:
            keep(lane, self._apply(base + _lane(places, lane), [_lane(each, lane) for each in inputs], locked))

        def one_element(old: Reg) -> Reg:
            current = code.cell(memory.dtype, initial=old)
            with code.each_bit(emit.mask) as lane:
                keep(lane, current.get())
                current.set(self._combine(current.get(), [_lane(each, lane) for each in inputs]))
            return current.get()

        def lane_by_lane() -> None:
            _for_active_lanes(emit, own_element, is_worth_unrolling=not (locked and self.instruction(base.dtype)))

        def in_batches() -> None:
            code.routine(batching.update, self, base, code.spill(1, offset), emit.mask, code.table(2, *operands), olds)

        if is_aggregated:
            _replace(base + offset, one_element, locked)
        elif locked and offset.lanes and self._is_batched(emit, base.dtype):
            code.choose(
                batching.pays(offset, emit.mask),
                in_batches,
                lane_by_lane,
                None,
            )
        else:
            lane_by_lane()
        return None if node.result is None else olds.load(WARP_SIZE)

    def _is_batched(self, emit: Emitter, dtype: DType) -> bool:
        is_supported = self.folds_by is not None and dtype.floating and batching.is_supported(emit.code)
        return is_supported and not emit.code.is_cold and emit.allows("batching")

    def _folded(self, emit: Emitter, operand: Reg) -> Reg:
        """Return one operand that has the effect of all the active lanes'."""
        assert self.folds_by is not None
        if not operand.lanes and self.folds_by == "add":
            return operand * emit.mask.intrinsic("ctpop").to(operand.dtype)
        return reduce_lanes(emit, self.folds_by, operand) if operand.lanes else operand

    def _combine(self, old: Reg, operands: list[Reg]) -> Reg:
        if old.dtype.member is None or not self.by_member:
            return self.combine(old, *operands)
        x, y = map(self.combine, floats.unpack(old), floats.unpack(operands[0]))
        return floats.pack(x, y, old.dtype)

    def _apply(self, element: Pointer, operands: list[Reg], locked: bool) -> Reg:
        instruction = self.instruction(element.dtype) if locked else None
        if instruction is not None:
            return element.update_atomically(instruction, *operands)
        return _replace(element, lambda old: self._combine(old, operands), locked)

    def reference(self, warp: Warp, node: Apply, offset: Lanes, *operands: Lanes) -> Lanes:
        dtype = node.attrs.memory.dtype
        elements, places = warp.locate(node.attrs.memory, offset)
        olds = np.zeros(WARP_SIZE, dtype.numpy)
        for lane in np.flatnonzero(warp.active):
            olds[[lane]] = old = elements[places[[lane]]]
            member = dtype.member if self.by_member and dtype.member else dtype
            views = [each.view(member.numpy) for each in (old, *(each[[lane]] for each in operands))]
            elements[places[[lane]]] = self.updated(member, *views).view(dtype.numpy)
        return olds


def _replace(element: Pointer, updated: Callable[[Reg], Reg], locked: bool) -> Reg:
    """Store `updated(old)`, and return the old value. Shared memory needs no lock: one host thread runs a block."""
    if not locked:
        old = element.load()
        element.store(updated(old))
        return old
    return batching.replace_atomically(element, updated)


def _lane(lanes: Reg | Pointer, lane: Reg) -> Reg:
    return lanes.lane(lane) if isinstance(lanes, Reg) else (lanes + lane).load()


def _for_active_lanes(emit: Emitter, update: Callable[[Reg], None], is_worth_unrolling: bool) -> None:
    def some_lanes() -> None:
        with emit.code.each_bit(emit.mask) as lane:
            update(lane)

    def every_lane() -> None:
        with emit.code.count(WARP_SIZE, RUN) as start, emit.code.count(RUN, unroll=RUN) as lane:
            update(start + lane)

    emit.code.choose_fast(is_full(emit.mask), every_lane, some_lanes) if is_worth_unrolling else some_lanes()


def _require_aligned(context: TypingContext, memory: Memory) -> None:
    """A launch aligns an argument only for its own dtype, and on AArch64 a misaligned atomic ends the process."""
    builder = context.builder
    excess = builder.binary("and", builder.apply("address", INT64, of=memory), memory.dtype.size - 1)
    problem = f"`{memory.name}` does not start at an address that is aligned for an atomic on {memory.dtype}"
    context.require(builder.compare("eq", excess, 0), "out-of-bounds", problem, "pass a copy of it")


def _operand(context: TypingContext, item: Any, dtype: DType) -> Value:
    given = dtype_of(item)
    if (given.floating and dtype.integer) or (
        not context.dialect.converts_implicitly and not is_literal(item) and given is not dtype
    ):
        problem = f"the element is {dtype}, but the operand is {given}"
        raise Refusal(InvalidType, problem, "convert the operand with `simt.cast`")
    return context.stored(item, dtype)


@register("atomic_add")
class AtomicAdd(Atomic):
    """Add `value` to an element, and return its old value. The 16-bit float forms return nothing.

    Like every atomic, it names the element as `atomic_add(a[i, j], value)` or as `atomic_add(a, [i, j], value)`.
    Shared memory has no 64-bit atomics.
    """

    dtypes, integer_instruction = (*WORDS, *FLOATS), "add"
    folds_by = "add"

    def combine(self, old: Reg, *operands: Reg) -> Reg:
        return floats.in_fp32(Reg.__add__, old, *operands)

    def updated(self, dtype: DType, old: Lanes, *operands: Lanes) -> Lanes:
        return exact.in_doubles(np.add, dtype, old, *operands) if dtype.floating else old + operands[0]


@register("atomic_sub")
class AtomicSub(Atomic):
    """Subtract `value` from an element, and return its old value."""

    dtypes, integer_instruction = (*WORDS, FP32), "sub"
    folds_by = "add"

    def combine(self, old: Reg, *operands: Reg) -> Reg:
        return floats.in_fp32(Reg.__sub__, old, *operands)

    def updated(self, dtype: DType, old: Lanes, *operands: Lanes) -> Lanes:
        return exact.in_doubles(np.subtract, dtype, old, *operands) if dtype.floating else old - operands[0]


class AtomicExtreme(Atomic):
    extreme: ClassVar[Extreme]
    dtypes = (*WORDS, *FLOATS)

    def combine(self, old: Reg, *operands: Reg) -> Reg:
        return self.extreme.combine(old, *operands)

    def updated(self, dtype: DType, old: Lanes, *operands: Lanes) -> Lanes:
        return self.extreme.chosen(old, *operands)


@register("atomic_max")
class AtomicMax(AtomicExtreme):
    """Store `max(old, value)`, and return the old value. The 16-bit float forms return nothing."""

    extreme, folds_by = Max(), "max"


@register("atomic_min")
class AtomicMin(AtomicExtreme):
    """Store `min(old, value)`, and return the old value. The 16-bit float forms return nothing."""

    extreme, folds_by = Min(), "min"


@register("atomic_exch")
class AtomicExchange(Atomic):
    """Store `value`, and return the old value."""

    dtypes, integer_instruction, by_member = (*WORDS, FP32), "xchg", False

    def combine(self, old: Reg, *operands: Reg) -> Reg:
        return operands[0]

    def updated(self, dtype: DType, old: Lanes, *operands: Lanes) -> Lanes:
        return operands[0]


@register("atomic_cas")
class AtomicCompareAndSwap(Atomic):
    """Store `value` if the element has the bits of `compare`, and return the old value."""

    signature = Signature((OFFSET, ELEMENT, ELEMENT), ELEMENT)
    dtypes, by_member = (*WORDS, FP32), False

    def call(self, context: TypingContext, target: Any, offset: Any, compare: Any, value: Any) -> Scalar | None:  # type: ignore[override]
        return self._update(context, target, offset, compare, value)

    def combine(self, old: Reg, *operands: Reg) -> Reg:
        return old.bits().eq(operands[0].bits()).select(operands[1], old)

    def _apply(self, element: Pointer, operands: list[Reg], locked: bool) -> Reg:
        return element.compare_exchange(*operands) if locked else super()._apply(element, operands, locked)

    def updated(self, dtype: DType, old: Lanes, *operands: Lanes) -> Lanes:
        return operands[1] if old.tobytes() == operands[0].tobytes() else old


class AtomicCounter(Atomic):
    dtypes = (UINT32, UINT64)

    def call(self, context: TypingContext, target: Any, offset: Any, limit: Any) -> Scalar | None:
        return self._update(context, target, offset, limit)


@register("atomic_inc")
class AtomicIncrement(AtomicCounter):
    """Store 0 if the element is `limit` or more, else add 1. Return the old value."""

    def combine(self, old: Reg, *operands: Reg) -> Reg:
        return old.ge(operands[0]).select(0, old + 1)

    def updated(self, dtype: DType, old: Lanes, *operands: Lanes) -> Lanes:
        return old + 1 if old[0] < operands[0][0] else np.zeros_like(old)


@register("atomic_dec")
class AtomicDecrement(AtomicCounter):
    """Store `limit` if the element is 0 or above `limit`, else subtract 1. Return the old value."""

    def combine(self, old: Reg, *operands: Reg) -> Reg:
        return (old - 1).at_most(operands[0])

    def updated(self, dtype: DType, old: Lanes, *operands: Lanes) -> Lanes:
        return old - 1 if 0 < old[0] <= operands[0][0] else operands[0]


class AtomicBitwise(Atomic):
    dtypes = WORDS

    def combine(self, old: Reg, *operands: Reg) -> Reg:
        return getattr(old, f"__{self.integer_instruction}__")(*operands)

    def updated(self, dtype: DType, old: Lanes, *operands: Lanes) -> Lanes:
        return getattr(np, f"bitwise_{self.integer_instruction}")(old, *operands)


@register("atomic_and")
class AtomicAnd(AtomicBitwise):
    """Store `old & value`, and return the old value."""

    integer_instruction = "and"


@register("atomic_or")
class AtomicOr(AtomicBitwise):
    """Store `old | value`, and return the old value."""

    integer_instruction = "or"


@register("atomic_xor")
class AtomicXor(AtomicBitwise):
    """Store `old ^ value`, and return the old value."""

    integer_instruction = "xor"
