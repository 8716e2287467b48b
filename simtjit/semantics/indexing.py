"""Subscripts: the elements and rows of arrays, with their bounds checks, and the items of tuples."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from simtjit.ir.nodes import Block, Constant, Memory, Space, Value, constant
from simtjit.semantics.context import TypingContext
from simtjit.semantics.dialects import Construct
from simtjit.semantics.values import Axes, Scalar, describe, dtype_of, is_literal, is_scalar
from simtjit.semantics.views import ArrayView, Size, VectorType, View
from simtjit.support.dtypes import INT64, UINT64, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidShape, InvalidType, InvalidVal, NotSupported, OutOfRange

Bound = tuple[Value, Value, str]  # an index, its limit, and the message if it is outside
AnyView = TypeVar("AnyView", bound=View)
UNKNOWN_LENGTH = INT64.highest  # for an axis that only the allocation limits
_GUARD_ADVICE = "guard the access with an `if`, or launch fewer threads; negative indices do not wrap"


def dense_view(memory: Memory, shape: Sequence[int], vector: VectorType | None = None) -> ArrayView:
    strides = tuple(math.prod(shape[axis + 1 :]) * (vector.places if vector else 1) for axis in range(len(shape)))
    return ArrayView(memory, tuple(shape), strides, vector=vector)


def size_value(size: Size) -> Value:
    return size if isinstance(size, Value) else constant(size, INT64)


def size_item(size: Size) -> Any:
    return Scalar.of(size) if isinstance(size, Value) else size


def advanced(context: TypingContext, view: AnyView, elements: Any) -> AnyView:
    if view.memory.dtype.bits < 8:
        raise Refusal(NotSupported, "simtjit does not address 4-bit elements", "view the bytes as `pl.DT_UINT8`")
    distance = context.integer(elements, "an offset")
    return replace(
        view, offset=distance if view.offset is None else context.builder.binary("add", view.offset, distance)
    )


def locate(context: TypingContext, view: View, indices: Sequence[Any]) -> Value:
    """Return the checked offset of one element."""
    return _checked(context, *_offset(context, _of_rank(view, indices), indices))


def read(context: TypingContext, view: ArrayView, indices: Sequence[Any]) -> Any:
    """Return an element or, in relaxed code with fewer indices than axes, a row."""
    taken = len(indices)
    if taken < len(view.shape) and context.dialect.checks_each_axis:
        offset = _checked(context, *_offset(context, view, indices))
        first_axis = None if view.first_axis is None else view.first_axis + taken
        return replace(
            view, offset=offset, shape=view.shape[taken:], strides=view.strides[taken:], first_axis=first_axis
        )
    if (known := _known_element(view, indices)) is not None:
        return known
    if context.skipped is None:
        return load(context, view, locate(context, view, indices))
    return _load_unless_skipped(context, view, context.skipped, *_offset(context, _of_rank(view, indices), indices))


def _known_element(view: ArrayView, indices: Sequence[Any]) -> Scalar | None:
    """An element of a table, at constant indices, is a constant."""
    if view.memory.space is not Space.TABLE or view.offset is not None or len(indices) != len(view.shape):
        return None
    axes: list[Any] = [*zip(indices, view.shape, view.strides, strict=True)]
    if not all(type(index) is int and 0 <= index < size for index, size, _ in axes):
        return None
    return Scalar.of(Constant(view.memory.dtype, view.memory.contents[sum(index * step for index, _, step in axes)]))


def member_place(context: TypingContext, view: ArrayView, offset: Value, number: int) -> tuple[ArrayView, Value]:
    """Return where one member of the short vector at `offset` is."""
    return replace(view, vector=None), context.builder.binary("add", offset, number)


def _element_dtype(context: TypingContext, view: ArrayView) -> DType:
    if view.vector or view.memory.dtype.kind == "opaque":
        context.dialect.admit(Construct.OPAQUE_ELEMENTS, view.memory.name)
    return view.memory.dtype


def in_its_memory(context: TypingContext, view: ArrayView, access: Callable[[ArrayView], Scalar | None]) -> Any:
    """Make an access through a view that may be in one of several memories, as a branch over those."""
    builder, block = context.builder, Block()
    with builder.inside(block.body):
        for number, memory in enumerate(view.memories):
            region = builder.region
            if number < len(view.others):
                branch = builder.branch(builder.compare("eq", size_value(view.which), number))
                region, builder.region = branch.then, branch.otherwise
            with builder.inside(region):
                result = access(replace(view, memory=memory, others=(), which=0))
                builder.jump(block, [] if result is None else [result.value])
    block.values += [] if result is None else [Value(result.dtype)]
    builder.region.statements.append(block)
    return None if result is None else Scalar.of(block.values[0])


def refuse_a_table(view: ArrayView) -> None:
    if view.memory.space is Space.TABLE:
        problem = f"`{view.memory.name}` is an array from outside the kernel, and so is read-only"
        raise Refusal(InvalidType, problem, "pass it as an argument")


def _note_alignment(context: TypingContext, view: ArrayView, offset: Value) -> None:
    """A short vector's alignment is its size."""
    if view.others:
        in_its_memory(context, view, lambda each: _note_alignment(context, each, offset))
    elif view.vector and view.memory.is_watched:
        context.builder.effect("aligned", offset, of=view.memory, alignment=view.vector.numpy.itemsize)


def piece_at(offset: int, member: int, size: int, alignment: int) -> int | None:
    """Return a member's `piece`. The chip moves an object in pieces of its alignment, up to 8 bytes."""
    width = min(alignment, 8)
    return None if member >= width else 0 if offset % width else min(width, size - offset)


def _piece(vector: Any, member: int) -> int | None:
    size = vector.numpy.itemsize
    return piece_at(member * vector.numpy[0].itemsize, vector.numpy[0].itemsize, size, size)


def load(context: TypingContext, view: ArrayView, offset: Value, piece: int | None = None) -> Any:
    dtype = _element_dtype(context, view)
    if view.vector:
        _note_alignment(context, view, offset)
        places = ((*member_place(context, view, offset, k), _piece(view.vector, k)) for k in range(view.vector.count))
        return view.vector.of([load(context, *each) for each in places])
    if view.others:
        return in_its_memory(context, view, lambda each: load(context, each, offset, piece))
    if not context.simt:
        context.use_on("S", view)
    element = context.builder.apply("load", dtype, offset, piece=piece, **view.access_attrs)
    widens = not context.simt and dtype.integer and dtype is not UINT64 and view.memory.space is not Space.TABLE
    return Scalar.of(context.builder.convert(element, INT64) if widens else element)


def store(context: TypingContext, view: ArrayView, offset: Value, item: Any, piece: int | None = None) -> None:
    dtype = _element_dtype(context, view)
    if not context.simt:
        context.use_on("S", view)
    if view.others:
        in_its_memory(context, view, lambda each: store(context, each, offset, item, piece))
    elif view.vector is None:
        refuse_a_table(view)
        context.builder.effect("store", offset, context.stored(item, dtype), piece=piece, **view.access_attrs)
    elif isinstance(item, tuple) and len(item) == view.vector.count:
        _note_alignment(context, view, offset)
        for number, member in enumerate(item):
            store(context, *member_place(context, view, offset, number), member, _piece(view.vector, number))
    else:
        problem = f"an element of `{view.memory.name}` has {view.vector.count} members, but this is {describe(item)}"
        raise Refusal(InvalidType, problem, "store a short vector, such as `asc.make_float2(x, y)`")


def tuple_item(context: TypingContext, items: tuple[Any, ...], index: Any) -> Any:
    if is_literal(index) and type(index) is not float:
        lowest = 0 if not context.dialect.has_python_values and not isinstance(items, Axes) else -len(items)
        if not lowest <= index < len(items):
            category = InvalidShape if isinstance(items, Axes) else OutOfRange
            raise Refusal(category, f"index {index} is outside {describe(items)}", "indices count from 0")
        return items[index]
    position = context.integer(index, "a tuple index")
    if isinstance(items, Axes):
        context.dialect.admit(Construct.RUN_TIME_AXIS)
    dtypes = [dtype_of(item) for item in items if is_scalar(item)]
    if not items or len(dtypes) < len(items) or (not context.dialect.converts_implicitly and len(set(dtypes)) > 1):
        raise Refusal(InvalidType, "a run-time index needs a tuple of numbers of one dtype", "use a constant index")
    dtype = functools.reduce(context.dialect.common, dtypes)
    if all(map(is_literal, items)):
        contents = tuple(context.retyped(item, dtype).bits for item in items)
        return read(context, dense_view(context.table(dtype, contents), [len(items)]), [index])
    _checked(context, position, [(position, size_value(len(items)), "index {0} is outside a tuple of {1}")])
    chosen = context.convert(items[0], dtype)
    for number, item in enumerate(items[1:], 1):
        chosen = context.builder.select(
            context.builder.compare("eq", position, number), context.convert(item, dtype), chosen
        )
    return Scalar.of(chosen)


def _of_rank(view: View, indices: Sequence[Any]) -> ArrayView:
    if len(indices) != len(view.shape) or not isinstance(view, ArrayView):
        problem = f"`{view.memory.name}` has rank {len(view.shape)} here, but is given {len(indices)} indices"
        raise Refusal(InvalidShape, problem, "write one index for each axis")
    return view


def _offset(context: TypingContext, view: ArrayView, indices: Sequence[Any]) -> tuple[Value, list[Bound]]:
    builder, name = context.builder, view.memory.name
    terms, bounds = [] if view.offset is None or view.is_window else [view.offset], []
    axes = zip(indices, view.shape, view.strides, strict=False)
    for axis, (item, size, stride) in enumerate(axes, view.first_axis or 0):
        index = context.integer(item, "an index")
        if not context.dialect.checks_each_axis and is_literal(item) and view.memory.space is not Space.TABLE:
            if item < 0:
                raise Refusal(InvalidVal, f"the index {item} is negative", "indices count from 0 and do not wrap")
            if isinstance(size, int) and item >= size:
                raise Refusal(OutOfRange, f"index {item} is past axis {axis} of `{name}`, whose size is {size}")
        bounds.append((index, size_value(size), _outside(view, axis)))
        terms.append(index if stride == 1 else builder.binary("multiply", index, stride))
    offset = functools.reduce(functools.partial(builder.binary, "add"), terms) if terms else constant(0, INT64)
    if view.extent is not None:
        _suspect_axes(context, view, bounds)
        bounds = [(offset, size_value(view.extent), f"element {{0}} is outside `{name}`, which has {{1}}")]
    if view.is_window and view.offset is not None:
        offset = builder.binary("add", view.offset, offset)
    return offset, bounds


def _outside(view: ArrayView, axis: int) -> str:
    return f"index {{0}} is outside axis {axis} of {view.label}, whose size is {{1}}"


def checked_index(context: TypingContext, view: ArrayView, axis: int, item: Any) -> Value:
    index = context.integer(item, "an index")
    return _checked(
        context, index, [(index, size_value(view.shape[axis]), _outside(view, axis + (view.first_axis or 0)))]
    )


def _suspect_axes(context: TypingContext, view: ArrayView, bounds: list[Bound]) -> None:
    name = view.tile.name if view.tile else view.memory.name
    for axis, (index, limit, _) in (
        enumerate(bounds) if context.skipped is None and not context.dialect.checks_each_axis else ()
    ):
        if limit != size_value(UNKNOWN_LENGTH):
            context.builder.effect("suspect", index, limit, suspicion="index-outside-axis", array=name, axis=axis)


def _checked(context: TypingContext, offset: Value, bounds: list[Bound]) -> Value:
    for index, limit, problem in bounds:
        context.require_below(index, limit, "out-of-bounds", problem, _GUARD_ADVICE)
    return offset


def _load_unless_skipped(
    context: TypingContext, view: ArrayView, skipped: Value, offset: Value, bounds: list[Bound]
) -> Scalar:
    """Strict `and` and `or` evaluate every operand, but a stray read that Python would have skipped is harmless."""
    builder = context.builder
    inside: Value = constant(True, skipped.dtype)
    for index, limit, problem in bounds:
        holds = builder.compare("lt", builder.convert(index, UINT64), builder.convert(limit, UINT64))
        context.require(builder.binary("or", holds, skipped), "out-of-bounds", problem, _GUARD_ADVICE, index, limit)
        inside = builder.binary("and", inside, holds)
    block = Block()
    with builder.inside(block.body):
        branch = builder.branch(inside)
    with builder.inside(branch.then):
        element = load(context, view, offset)
        builder.jump(block, [element.value])
    with builder.inside(branch.otherwise):
        builder.jump(block, [Constant(element.dtype, element.dtype.poison)])
    block.values.append(Value(element.dtype))
    builder.region.statements.append(block)
    return Scalar.of(block.values[0])
