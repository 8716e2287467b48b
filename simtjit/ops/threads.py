"""Where a thread is in its warp, block and grid; and the block's barrier."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from simtjit.dtypes import INT32, INT64, UINT32, WARP_SIZE, DType
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Value, constant
from simtjit.ir.ranges import Range
from simtjit.ops.arithmetic import Operator
from simtjit.ops.registry import Lanes, Op, Scope, Visibility, Warp, register
from simtjit.semantics.site import Site
from simtjit.semantics.values import Dim3, Scalar
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg

AXES = "xyz"
MAX_THREADS = 2048


def _all_lanes(number: int, dtype: DType) -> Lanes:
    return np.full(WARP_SIZE, number, dtype.numpy)


def _linear_threads(warp: Warp) -> Lanes:
    return warp.geometry("warp") * WARP_SIZE + np.arange(WARP_SIZE)


def fact(builder: Builder, scope: Scope, name: str) -> Value:
    """Return a geometry fact as INT64, with all that is known of its range and of its low bits."""
    family, _, axis = name.partition(".")
    shape = scope.team.shape if scope.team else None
    most = math.prod(shape) if shape else scope.team.max_threads if scope.team else 1
    if shape and family in ("block_dim", "block_size"):
        return constant(shape[AXES.index(axis)] if axis else most, INT64)
    blocks = scope.max_blocks
    bounds = {
        "block": Range(0, blocks - 1),
        "block_idx": Range(0, min(blocks - 1, UINT32.highest)),
        "grid_dim": Range(1, min(blocks, UINT32.highest)),
        "warp": Range(0, (most - 1) // WARP_SIZE),
        "threads": Range(1, blocks * most),
        "blocks": Range(1, blocks),
    }.get(family, Range(1, most))
    if scope.team and scope.team.has_whole_warps and name in ("block_dim.x", "block_size", "threads"):
        return builder.apply("geometry", INT64, name=name, range=bounds, multiple=WARP_SIZE)
    return builder.apply("geometry", INT64, name=name, range=bounds)


def depends_on_warp(node: Apply) -> bool:
    """Say whether a query that remains after expansion gives each of a block's warps another answer."""
    return node.op in ("thread_idx", "first_thread_idx") or node.attrs.get("name") == "warp"


@register("geometry")
class Geometry(Operator):
    """The fact `name`: one of those that `fact` bounds. "block" and "warp" are linear numbers."""

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value:
        return builder.convert(fact(builder, scope, node.attrs["name"]), node.dtype)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        return node.attrs.get("range")

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.geometry(node.attrs["name"])

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        return _all_lanes(warp.geometry(node.attrs["name"]), node.dtype)


class AxisQuery(Op):
    def call(self, site: Site) -> Dim3:
        return Dim3(*(site.apply("geometry", UINT32, name=f"{self.name}.{axis}") for axis in AXES))


@register("block_idx")
class BlockIdx(AxisQuery):
    """Return the block's position in the grid: `.x`, `.y` and `.z`, each uint32."""


@register("block_dim")
class BlockDim(AxisQuery):
    """Return the block's shape: `.x`, `.y` and `.z`, each uint32."""


@register("grid_dim")
class GridDim(AxisQuery):
    """Return the grid's shape: `.x`, `.y` and `.z`, each uint32."""


@register("global_thread_count")
class GlobalThreadCount(Op):
    """Return the number of threads launched, as int64."""

    visibility = Visibility.RELAXED

    def call(self, site: Site) -> Scalar:
        return site.apply("geometry", INT64, name="threads")


@register("warp_size")
class WarpSize(Op):
    """Return 32, as a run-time int32."""

    def call(self, site: Site) -> Scalar:
        return Scalar.of(constant(WARP_SIZE, INT32))


class LaneQuery(Op):
    dtype: ClassVar[DType]

    def call(self, site: Site) -> Scalar | Dim3:
        return site.apply(self.name, self.dtype)

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return False


@register("lane_id")
class LaneId(LaneQuery):
    """Return the thread's position in its warp, 0 to 31, as int32."""

    dtype = INT32

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range(0, WARP_SIZE - 1)

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.code.vector(range(WARP_SIZE), INT32)

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        return np.arange(WARP_SIZE, dtype=np.int32)


def _thread_in_block(builder: Builder, scope: Scope) -> Value:
    first = builder.binary("multiply", fact(builder, scope, "warp"), WARP_SIZE)
    return builder.binary("add", first, builder.convert(builder.apply("lane_id", INT32), INT64))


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

    def call(self, site: Site) -> Dim3:
        return Dim3(*(site.apply(self.name, UINT32, axis=axis) for axis in range(3)))

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value:
        assert scope.team is not None
        axis, shape = node.attrs["axis"], scope.team.shape
        if shape:
            rows = builder.binary("floor_divide", _thread_in_block(builder, scope), math.prod(shape[:axis]))
            is_outermost = math.prod(shape[axis + 1 :]) == 1 and shape[axis] > 1
            return builder.convert(rows if is_outermost else builder.binary("modulo", rows, shape[axis]), UINT32)
        top = scope.team.max_threads - 1
        if not scope.team.has_whole_warps:
            return builder.apply(self.name, UINT32, axis=axis, range=Range(0, top))
        if axis > 0:
            return builder.apply("first_thread_idx", UINT32, axis=axis, range=Range(0, top // WARP_SIZE))
        starts = Range(0, top - top % WARP_SIZE)
        first = builder.apply("first_thread_idx", UINT32, axis=0, range=starts, multiple=WARP_SIZE)
        return builder.binary("add", first, builder.convert(builder.apply("lane_id", INT32), UINT32))

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        return node.attrs.get("range")

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.thread_indices(node.attrs["axis"]).load(WARP_SIZE)

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        width, height = warp.geometry("block_dim.x"), warp.geometry("block_dim.y")
        thread = _linear_threads(warp).astype(np.uint32)
        return (thread % width, thread // width % height, thread // (width * height))[node.attrs["axis"]]


@register("first_thread_idx")
class FirstThreadIdx(Operator):
    """`thread_idx` of the warp's lane 0."""

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        return node.attrs.get("range")

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.thread_indices(node.attrs["axis"]).load()


class LaneMask(LaneQuery):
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
