"""Loads, stores, and the arrays that a kernel declares."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from simtjit.dtypes import WARP_SIZE
from simtjit.errors import Refusal
from simtjit.ir.nodes import Apply, Memory, Space
from simtjit.ops.arithmetic import Operator
from simtjit.ops.registry import Effect, Lanes, Op, Visibility, Warp, register
from simtjit.semantics.indexing import dense_view
from simtjit.semantics.site import UB_BYTES_WITH_SIMT, Site
from simtjit.semantics.values import ArrayView, Record, constant_integer, describe
from simtjit.vector import access
from simtjit.vector.code import Pointer
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg
from simtjit.vendor_errors import InvalidShape, OutOfRange


def _hints(node: Apply) -> dict[str, bool]:
    is_private = node.attrs["memory"].space in (Space.SHARED, Space.LOCAL)
    return {"is_random": node.attrs.get("is_random", False), "is_private": is_private}


def _address(emit: Emitter, node: Apply, offset: Reg) -> Pointer:
    base = emit.address(node.attrs["memory"])
    if node.attrs["memory"].space is Space.GLOBAL:
        access.prefetch(base, offset)
        if (first := access.first_if_consecutive(offset)) is not None:
            emit.foresee(node, first, first.like(WARP_SIZE))
    return base


@register("load")
class Load(Operator):
    effect = Effect.OBSERVES
    cost = 8

    def lower(self, emit: Emitter, node: Apply, offset: Reg) -> Reg:
        if node.attrs["volatile"]:
            emit.code.builder.fence("seq_cst", "singlethread")
        return access.load(_address(emit, node, offset), offset, emit.mask, **_hints(node))

    def reference(self, warp: Warp, node: Apply, offset: Lanes) -> Lanes:
        elements, places = warp.locate(node.attrs["memory"], offset)
        places[~warp.active] = places[warp.active][0]
        return elements[places] != 0 if node.dtype.kind == "bool" else elements[places]


@register("store")
class Store(Operator):
    """Where lanes store to one element, the highest wins."""

    effect = Effect.ACTS
    cost = 8

    def lower(self, emit: Emitter, node: Apply, offset: Reg, value: Reg) -> None:
        access.store(_address(emit, node, offset), offset, emit.mask, value, **_hints(node))

    def reference(self, warp: Warp, node: Apply, offset: Lanes, value: Lanes) -> None:
        elements, places = warp.locate(node.attrs["memory"], offset)
        elements[places[warp.active]] = value[warp.active]


class Declaration(Op):
    visibility = Visibility.RELAXED
    space: ClassVar[Space]
    max_bytes: ClassVar[int]

    def call(self, site: Site, shape: Any, dtype: Any) -> ArrayView:
        sizes = [self._size(each) for each in (shape if isinstance(shape, tuple) else (shape,))]
        record = Record.named(dtype)
        element = record.element if record else site.dtype(dtype)
        count = math.prod(sizes) * (record.places if record else 1)
        places = (*sizes, record.places) if record else tuple(sizes)
        key = (site.builder.position, element, count)
        memory = site.memory(key, lambda: Memory(self.name, self.space, element, count, shape=places))
        total = sum(each.count * each.dtype.size for each in site.memories.values() if each.space is self.space)
        if total > self.max_bytes:
            problem = f"the kernel's {self.space.value} arrays need {total} bytes, and the limit is {self.max_bytes}"
            raise Refusal(OutOfRange, problem, "use smaller arrays, or a narrower dtype")
        return dense_view(memory, sizes, record)

    def _size(self, item: Any) -> int:
        size = constant_integer(item)
        if size is None or size < 1:
            problem = f"the shape of a {self.space.value} array needs positive constant integers, not {describe(item)}"
            raise Refusal(InvalidShape, problem, "take the size from a global, or from an enclosing function")
        return size


@register("shared_array")
class SharedArray(Declaration):
    """Return an array that the threads of a block share. It starts as poison. A block has 216 KiB in all."""

    space, max_bytes = Space.SHARED, UB_BYTES_WITH_SIMT


@register("local_array")
class LocalArray(Declaration):
    """Return an array that is private to the thread. It starts as poison. A thread has 32 KiB in all."""

    space, max_bytes = Space.LOCAL, 32 * 1024
