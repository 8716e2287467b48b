"""Loads, stores, and the arrays that a kernel declares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from simtjit.ir.nodes import Apply, Memory, Space
from simtjit.ir.operation import Access, Effect, TileName
from simtjit.ir.signatures import ELEMENT, OFFSET, Signature
from simtjit.ops.registry import Lanes, Op, Operator, Visibility, Warp, register
from simtjit.semantics.context import TypingContext
from simtjit.semantics.cores import UB_BYTES_WITH_SIMT
from simtjit.semantics.indexing import dense_view
from simtjit.semantics.values import Scalar, constant_integer, describe
from simtjit.semantics.views import ArrayView, VectorType
from simtjit.support.dtypes import RAW_BYTE, WARP_SIZE
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidShape, OutOfRange
from simtjit.vector import access, indexed
from simtjit.vector.emitter import Emitter
from simtjit.vector.masked import Array
from simtjit.vector.reg import Reg


def _array(emit: Emitter, node: Apply, offset: Reg) -> Array:
    memory = node.attrs.memory
    array = Array(emit.address(memory), emit.extent(memory), is_private=memory.space in (Space.SHARED, Space.LOCAL))
    if memory.space is Space.GLOBAL and access.is_regular(offset) and emit.allows("prefetch"):
        access.prefetch(array, offset, emit.kept_between_turns)
        if (first := access.first_if_consecutive(offset)) is not None:
            emit.note_stream(node, first, first.like(WARP_SIZE))
    if node.attrs.walks_segments and offset.lanes:
        indexed.prefetch_segments(array.base, offset, emit.mask)
    return array


class Move(Operator):
    """A load or a store."""

    class Attrs(NamedTuple):
        memory: Memory
        tile: TileName | None = None
        volatile: bool = False  # a loop waits for this element to change
        is_flag: bool = False  # in C++, a load that bypasses the cache, or the store that follows a fence
        is_volatile: bool = False  # of a store
        may_pad: bool = False  # in C++, a store of part of a whole object, in which some bits may be padding
        piece: int | None = None  # in a wide access, the bytes that the chip moves from here at once; 0 inside a piece
        guess: access.Guess | None = None  # a hint about offsets that are no ramp
        is_streamed: bool = False  # a hint: it runs once in each trip of an outer kernel's loop
        walks_segments: bool = False  # a hint: the offset is a loop's counter, and each lane has loaded its start

    writes: ClassVar[bool]

    def accesses(self, node: Apply) -> Sequence[Access]:
        return (Access(node.attrs.memory, node.operands[0], not self.writes, self.writes, node.attrs.tile),)

    def needs_threads(self, node: Apply) -> bool:
        return node.attrs.memory.space is Space.LOCAL


@register("load")
class Load(Move):
    signature, writes = Signature((OFFSET,), ELEMENT), False
    effect = Effect.OBSERVES
    cost = 8

    def lower(self, emit: Emitter, node: Apply, offset: Reg) -> Reg:
        if node.attrs.volatile:
            emit.code.builder.fence("seq_cst", "singlethread")
        loaded = access.load(_array(emit, node, offset), offset, emit.mask, node.attrs.guess)
        if node.attrs.volatile and node.attrs.memory.space is Space.GLOBAL:
            emit.code.builder.fence("acquire")  # or AArch64 may read the data before the flag; it is free on x86-64
        return loaded

    def reference(self, warp: Warp, node: Apply, offset: Lanes) -> Lanes:
        elements, places = warp.locate(node.attrs.memory, offset)
        places[~warp.active] = places[warp.active][0]
        return elements[places] != 0 if node.dtype.kind == "bool" else elements[places]


@register("store")
class Store(Move):
    """Where lanes store to one element, the highest wins."""

    signature, writes = Signature((OFFSET, ELEMENT)), True
    effect = Effect.ACTS
    cost = 8

    def lower(self, emit: Emitter, node: Apply, offset: Reg, value: Reg) -> None:
        access.store(_array(emit, node, offset), offset, emit.mask, value, node.attrs.guess)

    def reference(self, warp: Warp, node: Apply, offset: Lanes, value: Lanes) -> None:
        elements, places = warp.locate(node.attrs.memory, offset)
        elements[places[warp.active]] = value[warp.active]


@dataclass(frozen=True)
class Nominal(Scalar):
    """A run-time size of at most `number`, which it stands for in an array's shape."""

    number: int


class Declaration(Op):
    visibility = Visibility.RELAXED
    space: ClassVar[Space]
    max_bytes: ClassVar[int]

    def call(self, context: TypingContext, shape: Any, dtype: Any) -> ArrayView:
        sizes = [self._size(each) for each in (shape if isinstance(shape, tuple) else (shape,))]
        vector = VectorType.named(dtype)
        element = vector.element if vector else context.dtype(dtype)
        count = math.prod(sizes) * (vector.places if vector else 1)
        places = (*sizes, vector.places) if vector else tuple(sizes)
        key = (context.builder.position, context.trips, element, count)
        memory = context.memory(key, lambda: Memory(self.name, self.space, element, count, shape=places))
        self._check_total(context)
        return dense_view(memory, sizes, vector)

    def _check_total(self, context: TypingContext) -> None:
        total = sum(each.count * each.dtype.size for each in context.memories.values() if each.space is self.space)
        if total > self.max_bytes:
            problem = f"the kernel's {self.space.value} arrays need {total} bytes, and the limit is {self.max_bytes}"
            raise Refusal(OutOfRange, problem, "use smaller arrays, or a narrower dtype")

    def _size(self, item: Any) -> int:
        size = item.number if isinstance(item, Nominal) else constant_integer(int(item) if type(item) is bool else item)
        if size is None or size < 1:
            problem = f"the shape of a {self.space.value} array needs positive constant integers, not {describe(item)}"
            advice = "take the size from a global, or from a parameter that is annotated `simtjit.Const`"
            if self.space is Space.SHARED:
                advice += "; `simt.dynamic_shared_array` takes it from the launch"
            raise Refusal(InvalidShape, problem, advice)
        return size


@register("shared_array")
class SharedArray(Declaration):
    """Return an array that the threads of a block share. It starts as poison. A block has 216 KiB in all."""

    space, max_bytes = Space.SHARED, UB_BYTES_WITH_SIMT


@register("dynamic_shared_array")
class DynamicSharedArray(SharedArray):
    """Return the shared bytes that `k[grid, block, shared_bytes]` gave, as one axis. Every call gives the same bytes.

    They start as 0xFF, and count toward the block's 216 KiB.
    """

    def call(self, context: TypingContext, dtype: Any) -> ArrayView:  # type: ignore[override]
        vector, size = VectorType.named(dtype), context.shared_bytes
        element = vector.element if vector else context.dtype(dtype)
        root = context.memory(self.name, lambda: Memory(self.name, self.space, RAW_BYTE, max(size, 1)))
        self._check_total(context)
        count = size // (element.size * (vector.places if vector else 1))
        return dense_view(context.alias(root, element, self.name), [count], vector)


@register("local_array")
class LocalArray(Declaration):
    """Return an array that is private to the thread. It starts as poison. A thread has 32 KiB in all."""

    space, max_bytes = Space.LOCAL, 32 * 1024
