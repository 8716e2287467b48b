"""Where a thread is in its warp, block and grid; and the block's barrier."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from simtjit.execution.launch import GRID_FACTS
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import VECTORS, Apply, Value, constant
from simtjit.ir.operation import Effect, Scope
from simtjit.ir.ranges import Range
from simtjit.ir.signatures import WIDE, Signature
from simtjit.ops.registry import Lanes, Op, Operator, Visibility, Warp, register
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Dim3, Scalar
from simtjit.support.dtypes import INT32, INT64, UINT32, WARP_SIZE, DType
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg

AXES = "xyz"
MAX_THREADS = 2048
_FACTS = frozenset({*GRID_FACTS, "block", "core", "warp", *(f"block_idx.{axis}" for axis in AXES)})


def _all_lanes(number: int, dtype: DType) -> Lanes:
    return np.full(WARP_SIZE, number, dtype.numpy)


def _linear_threads(warp: Warp) -> Lanes:
    return warp.geometry("warp") * WARP_SIZE + np.arange(WARP_SIZE)


def fact(builder: Builder, scope: Scope, name: str) -> Value:
    """Return a geometry fact as INT64, with all that is known of its range and of its low bits."""
    family, _, axis = name.partition(".")
    shape = scope.threads.shape if scope.threads else None
    most = math.prod(shape) if shape else scope.threads.max_threads if scope.threads else 1
    if shape and family in ("block_dim", "block_size"):
        return constant(shape[AXES.index(axis)] if axis else most, INT64)
    blocks = scope.known.get("blocks", Range(1, scope.max_blocks))
    along = scope.known.get(f"grid_dim.{axis}", Range(1, min(blocks.high, UINT32.highest)))
    bounds = {
        "block": Range(0, blocks.high - 1),
        "core": Range(0, len(VECTORS)),
        "block_idx": Range(0, along.high - 1),
        "grid_dim": along,
        "warp": Range(0, ((scope.threads.lanes if scope.threads else 1) - 1) // WARP_SIZE),
        "threads": scope.known.get("threads", Range(1, blocks.high * most)),
        "blocks": blocks,
    }.get(family, Range(1, most))
    threads = scope.threads
    is_round = name in ("block_dim.x", "block_size") or (name == "threads" and threads and threads.is_ragged is False)
    if threads is not None and threads.has_whole_rows and is_round:
        return builder.apply("geometry", INT64, name=name, range=bounds, multiple=WARP_SIZE)
    return builder.apply("geometry", INT64, name=name, range=bounds)


class AxisAttrs(NamedTuple):
    axis: int
    range: Range | None = None
    multiple: int = 1


@register("geometry")
class Geometry(Operator):
    """The fact `name`. "block", "core" and "warp" are linear numbers."""

    class Attrs(NamedTuple):
        name: str
        range: Range | None = None
        multiple: int = 1

    signature = Signature((), WIDE)

    def admits(self, attrs: Any) -> bool:
        return super().admits(attrs) and attrs.name in _FACTS

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value:
        return builder.convert(fact(builder, scope, node.attrs.name), node.dtype)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        return node.attrs.range

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.geometry(node.attrs.name)

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        return _all_lanes(warp.geometry(node.attrs.name), node.dtype)

    def multiple(self, node: Apply) -> int:
        return node.attrs.multiple

    def needs_threads(self, node: Apply) -> bool:
        return node.attrs.name == "warp"


class AxisQuery(Op):
    def call(self, context: TypingContext) -> Dim3:
        return Dim3(*(context.apply("geometry", UINT32, name=f"{self.name}.{axis}") for axis in AXES))


@register("block_idx")
class BlockIdx(AxisQuery):
    """Return the block's position in the grid: `.x`, `.y` and `.z`, each uint32."""

    def call(self, context: TypingContext) -> Dim3:
        place = super().call(context)
        return place._replace(x=Scalar.of(context.core.among_its_kind(context.builder, place.x.value)))


@register("block_dim")
class BlockDim(AxisQuery):
    """Return the block's shape: `.x`, `.y` and `.z`, each uint32."""


@register("grid_dim")
class GridDim(AxisQuery):
    """Return the grid's shape: `.x`, `.y` and `.z`, each uint32."""

    def call(self, context: TypingContext) -> Dim3:
        shape, kin = super().call(context), context.core.kin
        return (
            shape if kin == 1 else shape._replace(x=Scalar.of(context.builder.binary("multiply", shape.x.value, kin)))
        )


@register("global_thread_count")
class GlobalThreadCount(Op):
    """Return the number of threads launched, as int64."""

    visibility = Visibility.RELAXED

    def call(self, context: TypingContext) -> Scalar:
        return context.apply("geometry", INT64, name="threads")


@register("warp_size")
class WarpSize(Op):
    """Return 32, as a run-time int32."""

    def call(self, context: TypingContext) -> Scalar:
        return Scalar.of(constant(WARP_SIZE, INT32))


class LaneQuery(Op):
    dtype: ClassVar[DType]

    def __init__(self) -> None:
        self.signature = Signature((), self.dtype)

    def call(self, context: TypingContext) -> Scalar | Dim3:
        return context.apply(self.name, self.dtype)

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return False

    def needs_threads(self, node: Apply) -> bool:
        return True


@register("lane_id")
class LaneId(LaneQuery):
    """Return the thread's position in its warp, 0 to 31, as int32."""

    chip_cycles = 2
    dtype = INT32

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range(0, WARP_SIZE - 1)

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.code.vector(range(WARP_SIZE), INT32)

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        return np.arange(WARP_SIZE, dtype=np.int32)


def _lane_in_block(builder: Builder, scope: Scope) -> Value:
    first = builder.binary("multiply", fact(builder, scope, "warp"), WARP_SIZE)
    return builder.binary("add", first, builder.convert(builder.apply("lane_id", INT32), INT64))


def _thread_in_block(builder: Builder, scope: Scope) -> Value:
    lane, threads = _lane_in_block(builder, scope), scope.threads
    if threads is None or threads.shape is None or not threads.pitch:
        return lane
    idle = builder.binary(
        "multiply", builder.binary("floor_divide", lane, threads.pitch), threads.pitch - threads.shape[0]
    )
    return builder.binary("subtract", lane, idle)


@register("linear_thread_idx")
class LinearThreadIdx(LaneQuery):
    """Return the thread's number in its block, `x + dim.x * (y + dim.y * z)`, as uint32."""

    dtype = UINT32

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value:
        return builder.convert(_thread_in_block(builder, scope), UINT32)

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        return _linear_threads(warp).astype(np.uint32)


@register("global_thread_idx")
class GlobalThreadIdx(LaneQuery):
    """Return the thread's number in the launch, `block number * block size + linear_thread_idx()`, as int64."""

    visibility = Visibility.RELAXED
    dtype = INT64

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value:
        first = builder.binary("multiply", fact(builder, scope, "block"), fact(builder, scope, "block_size"))
        return builder.binary("add", first, _thread_in_block(builder, scope))

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        return (warp.geometry("block") * warp.geometry("block_size") + _linear_threads(warp)).astype(np.int64)


@register("thread_idx")
class ThreadIdx(LaneQuery):
    """Return the thread's position in its block: `.x`, `.y` and `.z`, each uint32."""

    dtype, Attrs = UINT32, AxisAttrs

    def call(self, context: TypingContext) -> Dim3:
        return Dim3(*(context.apply(self.name, UINT32, axis=axis) for axis in range(3)))

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value:
        assert scope.threads is not None
        axis, shape = node.attrs.axis, scope.threads.shape
        if shape:
            shape = (scope.threads.pitch or shape[0], *shape[1:])
            rows = builder.binary("floor_divide", _lane_in_block(builder, scope), math.prod(shape[:axis]))
            is_outermost = math.prod(shape[axis + 1 :]) == 1 and shape[axis] > 1
            return builder.convert(rows if is_outermost else builder.binary("modulo", rows, shape[axis]), UINT32)
        if scope.threads.is_flat:
            return constant(0, UINT32) if axis else builder.convert(_lane_in_block(builder, scope), UINT32)
        top = scope.threads.max_threads - 1
        if not scope.threads.has_whole_rows:
            return builder.apply(self.name, UINT32, axis=axis, range=Range(0, top))
        if axis > 0:
            return builder.apply("first_thread_idx", UINT32, axis=axis, range=Range(0, top // WARP_SIZE))
        starts = Range(0, top - top % WARP_SIZE)
        first = builder.apply("first_thread_idx", UINT32, axis=0, range=starts, multiple=WARP_SIZE)
        return builder.binary("add", first, builder.convert(builder.apply("lane_id", INT32), UINT32))

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        return node.attrs.range

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.thread_indices(node.attrs.axis).load(WARP_SIZE)

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        width, height = warp.geometry("block_dim.x"), warp.geometry("block_dim.y")
        thread = _linear_threads(warp).astype(np.uint32)
        return (thread % width, thread // width % height, thread // (width * height))[node.attrs.axis]


@register("first_thread_idx")
class FirstThreadIdx(Operator):
    """`thread_idx` of the warp's lane 0."""

    signature, Attrs = Signature((), UINT32), AxisAttrs

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        return node.attrs.range

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.thread_indices(node.attrs.axis).load()

    def multiple(self, node: Apply) -> int:
        return node.attrs.multiple

    def needs_threads(self, node: Apply) -> bool:
        return True


@register("thread_count")
class ThreadCount(Operator):
    """Say how many threads the next `Threads` starts, if that `is_counted`: from 1 to all of its shape."""

    signature, effect, chip_cycles = Signature((INT64,)), Effect.ACTS, 0

    def lower(self, emit: Emitter, node: Apply, count: Reg) -> None:
        emit.thread_count().set(count)

    def reference(self, warp: Warp, node: Apply, count: Lanes) -> None:
        warp.thread_count = int(count[0])


class LaneMask(LaneQuery):
    chip_cycles = 2
    dtype = INT32
    relation: ClassVar[np.ufunc]

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        masks = []
        for own in (1 << lane for lane in range(WARP_SIZE)):
            masks.append({"eq": own, "lt": own - 1, "le": 2 * own - 1, "gt": -2 * own, "ge": -own}[self.name[-2:]])
        return emit.code.vector(masks, INT32)

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        lanes = np.arange(WARP_SIZE)
        return np.packbits(self.relation(lanes, lanes[:, None]), axis=1, bitorder="little").view("<i4").ravel()


@register("lanemask_eq")
class LaneMaskEq(LaneMask):
    """Return an int32 with the bit of the caller's lane set."""

    relation = np.equal


@register("lanemask_lt")
class LaneMaskLt(LaneMask):
    """Return an int32 with the bits of lower lanes set, active or not."""

    relation = np.less


@register("lanemask_le")
class LaneMaskLe(LaneMask):
    """Return an int32 with the bits of the caller's and lower lanes set, active or not."""

    relation = np.less_equal


@register("lanemask_gt")
class LaneMaskGt(LaneMask):
    """Return an int32 with the bits of higher lanes set, active or not."""

    relation = np.greater


@register("lanemask_ge")
class LaneMaskGe(LaneMask):
    """Return an int32 with the bits of the caller's and higher lanes set, active or not."""

    relation = np.greater_equal
