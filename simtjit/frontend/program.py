"""The front end's entry point: a decorated function and the types of its arguments give a program."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from simtjit.dtypes import INT64, DType
from simtjit.errors import Position, Refusal
from simtjit.frontend.functions import Marked, Role
from simtjit.frontend.loops import Loops
from simtjit.frontend.outside import Outside
from simtjit.frontend.source import Definition
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Block, Memory, Program, Space, Value
from simtjit.ir.ranges import MAX_EXTENT, Range
from simtjit.ir.verify import verify
from simtjit.semantics.indexing import size_value
from simtjit.semantics.site import UB_BYTES_WITH_SIMT, Site
from simtjit.semantics.structs import Struct
from simtjit.semantics.values import ArrayView, Kind, Record, Scalar, Size
from simtjit.vendor_errors import NotSupported

MAX_BLOCKS = 1 << 40
MAX_STRICT_BLOCKS = 65535


class ArrayType(NamedTuple):
    """What compiled code assumes about an array. `shape` has None for each size that is read at run time."""

    dtype: DType
    shape: tuple[int | None, ...]
    contiguous: bool
    record: Record | None = None  # if set, the last axis runs over the members of a short vector
    kind: Kind | None = None
    is_null: bool = False
    layout: str = "ND"


ArgumentType = ArrayType | DType


@dataclass(frozen=True)
class Translation:
    program: Program
    outside: Outside
    variables: dict[tuple[Position, str], Any]
    definitions: list[Definition]


def max_blocks(function: Marked) -> int:
    return MAX_STRICT_BLOCKS if function.strict else MAX_BLOCKS


def translate(
    function: Marked, types: Sequence[ArgumentType], constants: Mapping[str, Any], auto_mutex: bool, marks: bool
) -> Translation:
    """`constants` are names that every function in the kernel sees, before its globals. Tools need `marks`."""
    attempt = functools.partial(_translate, function, types, constants, marks, auto_mutex=auto_mutex)
    translation, site = attempt()
    buffer = site.memories.get("UB")
    if buffer is not None and buffer.count > UB_BYTES_WITH_SIMT and site.launches_entries:
        translation, _ = attempt(usable_ub=UB_BYTES_WITH_SIMT)
    return translation


def _translate(
    function: Marked, types: Sequence[ArgumentType], constants: Mapping[str, Any], marks: bool, **settings: Any
) -> tuple[Translation, Site]:
    root = Block()
    builder = Builder(root.body, function.position)
    translator = Loops(Site(builder, function.strict, simt=False, **settings), constants, marks)
    translator.site.run_on_pipe = translator.run_on_pipe
    parameters = _Parameters(builder, function.strict)
    arguments = {
        name: parameters.add(name, each) for name, each in zip(function.signature.parameters, types, strict=True)
    }
    try:
        if function.role is Role.OUTER:
            translator.run_kernel(function, arguments, root)
        else:
            translator.run_threads(function, arguments, None)
            builder.jump(root)
    except Refusal as refusal:
        raise refusal.compile_error(function.position, function.strict) from None
    sizes = dict.fromkeys(parameters.sizes, Range(0, MAX_EXTENT))
    program = Program(function.name, function.position, parameters.listed, root, max_blocks(function), sizes)
    verify(program)
    return Translation(
        program, translator.outside, translator.variables, list(translator.definitions.values())
    ), translator.site


def too_deep(function: Marked) -> Exception:
    refusal = Refusal(NotSupported, f"`{function.name}` is nested too deeply", "flatten long chains of calls or `elif`")
    return refusal.compile_error(function.position, function.strict)


def stand_in(name: str, argument: ArgumentType) -> Any:
    """Return a value of the given type, for checks that need no program."""
    if isinstance(argument, DType):
        return Scalar.of(Value(argument, name))
    return ArrayView(Memory(name, Space.GLOBAL, argument.dtype), (), ())


class _Parameters:
    def __init__(self, builder: Builder, strict: bool) -> None:
        self.builder, self.strict = builder, strict
        self.listed: list[Memory | Value] = []
        self.sizes: list[Value] = []

    def add(self, name: str, argument: ArgumentType) -> Any:
        if isinstance(argument, DType):
            scalar = Value(argument, name)
            self.listed.append(scalar)
            return Scalar.of(scalar)
        rank = len(argument.shape)
        memory = Memory(
            name, Space.GLOBAL, argument.dtype, rank=rank, is_flat=self.strict, is_dense=argument.contiguous
        )
        extent, *passed_shape = sizes = [Value(INT64, f"{name}.size") for _ in range(rank + 1)]
        strides: list[Size] = [Value(INT64, f"{name}.stride") for _ in range(rank)]
        self.listed += [memory, *sizes, *map(size_value, strides)]
        self.sizes += sizes
        shape = [passed if fixed is None else fixed for fixed, passed in zip(argument.shape, passed_shape, strict=True)]
        if argument.contiguous and rank:
            strides[-1] = 1
            for axis in reversed(range(rank - 1)):
                strides[axis] = self._product(shape[axis + 1], strides[axis + 1])
        if argument.record:
            return ArrayView(memory, tuple(shape[:-1]), tuple(strides[:-1]), record=argument.record)
        view = ArrayView(memory, tuple(shape), tuple(strides), extent=extent if self.strict else None)
        if isinstance(argument.kind, Struct):
            view = replace(view, extent=None)
        return replace(view, kind=argument.kind, is_null=argument.is_null, layout=argument.layout)

    def _product(self, size: Size, stride: Size) -> Size:
        if isinstance(size, int) and isinstance(stride, int):
            return size * stride
        return size if stride == 1 else self.builder.binary("multiply", size_value(size), stride)
