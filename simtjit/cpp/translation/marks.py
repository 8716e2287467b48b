"""What the tools need of the source: where its statements start, and what its variables hold there."""

from __future__ import annotations

import collections
import functools
import math
import re
from dataclasses import replace
from typing import Any

from simtjit.cpp.llvm.debug import CType
from simtjit.cpp.llvm.module import Function
from simtjit.cpp.llvm.syntax import Instruction
from simtjit.cpp.translation.builtins import Builtins
from simtjit.cpp.translation.constants import constants_in_view
from simtjit.cpp.translation.items import Allocation, Choice, Item, Local, Pointer, Stored, Table
from simtjit.cpp.translation.state import Frame, Knowledge
from simtjit.frontend.source import Assignment, SourceLine
from simtjit.ir.nodes import Memory, Value, constant
from simtjit.semantics.scopes import OneOf, Scope, Typed
from simtjit.semantics.values import Scalar
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import FP32, FP64, INT64, UINT8, UINT64
from simtjit.support.errors import Position

MAX_SHOWN = 64  # elements of an array that is kept in cells
MAX_VALUES = 1024  # at one statement, after which pointers to locals are not followed
_JUMP = re.compile(r"(break|continue|return|goto)\b")


class Marks(Builtins):
    def __init__(self, knowledge: Knowledge, position: Position) -> None:
        super().__init__(knowledge, position)
        self.assignments: list[Assignment] = []
        self.statements: set[SourceLine] = set()
        self._following: list[Allocation] = []  # pointers may form a cycle
        self._starts = functools.cache(self._find_starts)

    def _find_starts(self, function: Function) -> set[Instruction]:
        """A statement starts where the code first comes to another line. A branch to a closing brace is none."""
        starts, last = set(), 0
        for block in function.blocks:
            seen = {last}
            for each in block.instructions:
                position = (
                    None if each.opcode in ("#dbg_declare", "#dbg_label", "phi") else self.own_position(each.location)
                )
                is_bare = each.opcode == "ret" or (each.opcode == "br" and not each.operands)
                if position is None or (is_bare and not _JUMP.match(position.text, position.column)):
                    continue
                if (last := position.lineno) not in seen:
                    seen.add(last)
                    starts.add(each)
                    self.statements.add(SourceLine(position.filename, last, position.text))
        return starts

    def mark(self, instruction: Instruction) -> None:
        frame = self.frame
        if instruction not in self._starts(frame.function) or instruction.location is None:
            return
        locations = [*(each.path[-1].location if each.path else None for each in self.frames[1:]), instruction.location]
        values = list[Value]()
        with self.uncounted():
            scopes = [
                self._scope(each, location, position, values)
                for each, location in zip(self.frames, locations, strict=True)
                if location is not None and (position := each.positions.get(location))
            ]
        listed = tuple(dict.fromkeys(values))
        self.builder.effect("statement", *listed, scopes=tuple(reversed(scopes)), values=listed)

    def _scope(self, frame: Frame, location: int, position: Position, values: list[Value]) -> Scope:
        module = frame.function.module
        scopes = module.debug.scopes(module.debug.location(location).scope)
        shared = {variable: Pointer(array) for variable, array in self.knowledge.shared}
        variables = {
            variable.name: self._shown(variable.type, address, values)
            for variable, address in (shared | frame.variables).items()
            if variable.name and (variable.scope is None or variable.scope in scopes)
        }
        shown = {name: item for name, item in variables.items() if item is not None}
        return Scope(position, shown, functools.partial(constants_in_view, module, scopes[0], self.knowledge), True)

    def _shown(self, kind: CType, address: Item, values: list[Value]) -> Any:
        """Return an object as the debugger takes it, and add the values in that. None is for what cannot be shown."""
        if not isinstance(address, Pointer):
            return None
        base = address.base
        if isinstance(base, Stored):
            return self._view(kind, address, values, is_single=bool(kind.size))
        if isinstance(base, Local) and (spilt := self._spilt(kind, address, values, is_single=True)):
            return spilt
        if kind.kind == "struct":
            fields = {each.name: self._shown(each.type, address.moved(each.offset), values) for each in kind.fields()}
            return _struct(tuple(fields))(*fields.values())
        if kind.kind == "array":
            return self._elements(_row(kind), kind.shape[0], address, values)
        if not self.is_in_cells(address, kind.size):
            return None
        item = self.read(self.cells_of(address), address.constant, kind.size) if kind.kind != "other" else None
        if item is None:
            return "<unset>"
        if kind.kind == "pointer" and isinstance(item, Pointer) and isinstance(item.base, (Stored, Local, Table)):
            return self._target(kind, item, values)
        if kind.kind == "pointer" and isinstance(item, Choice):
            values.append(item.which)
            return OneOf(Scalar.of(item.which), tuple(self._target(kind, each, values) for each in item.options))
        values.append(self.as_dtype(item, FP32 if kind.dtype is FP64 else kind.dtype or UINT64, kind.size))
        return Scalar.of(values[-1])

    def _elements(self, kind: CType, count: int, start: Pointer, values: list[Value]) -> tuple[Any, ...]:
        places = range(min(count, max(MAX_SHOWN // math.prod(kind.shape or (1,)), 1)))
        return tuple(self._shown(kind, start.moved(each * kind.size), values) for each in places)

    def _target(self, kind: CType, pointer: Pointer, values: list[Value]) -> Any:
        """A reference is its object, as is a pointer to a lone struct. Any other pointer is the array from there on."""
        base, element = pointer.base, kind.element
        if isinstance(base, Stored):
            return self._view(element, pointer, values, kind.is_reference and bool(element.size))
        if (
            not isinstance(base, (Local, Table))
            or base in self._following
            or not element.size
            or len(values) > MAX_VALUES
        ):
            return None
        is_lone = pointer.array is None and base.type.name != "array"
        self._following.append(base)
        try:
            if kind.is_reference or (is_lone and element.kind == "struct"):
                return self._shown(element, pointer, values)
            count = (sum(pointer.array or (0, base.type.size)) - pointer.constant) // element.size
            return self._spilt(element, pointer, values, False) or self._elements(element, count, pointer, values)
        finally:
            self._following.pop()

    def _spilt(self, kind: CType, pointer: Pointer, values: list[Value], is_single: bool) -> Typed | None:
        """Return an object that lies in the part of a local that is kept in memory."""
        first, size = pointer.array if pointer.terms and pointer.array else (pointer.constant, kind.size)
        spills = pointer.base.spills if isinstance(pointer.base, Local) and kind.size else []
        for start, length, memory in spills:
            if start <= first and first + size <= start + length:
                offset = self.offset_of(pointer.moved(-start))
                return Typed(self._rest(memory, offset, constant(length, INT64), 0, values), kind.numpy, is_single)
        return None

    def _view(self, kind: CType, pointer: Pointer, values: list[Value], is_single: bool) -> Typed:
        assert isinstance(pointer.base, Stored)
        root, window = pointer.base.memory.root, pointer.window
        size = window.size if window else self.builder.binary("multiply", pointer.base.length, root.dtype.size)
        raw = self.context.alias(root, UINT8, pointer.base.name)
        view = self._rest(raw, self.offset_of(pointer), size, window.start if window else 0, values)
        kind = _row(kind) if kind.kind == "array" and not kind.size else kind
        return Typed(view, kind.numpy if kind.size else root.dtype.numpy, is_single)

    def _rest(self, memory: Memory, offset: Value, size: Value, start: Value | int, values: list[Value]) -> ArrayView:
        """Return what follows `offset` of the `size` bytes at `start`."""
        builder = self.builder
        offset = builder.binary("min", builder.binary("max", offset, 0), size)
        ends = builder.binary("add", offset, start), builder.binary("subtract", size, offset)
        first, count = (builder.binary("floor_divide", each, memory.dtype.size) for each in ends)
        values += (first, count)
        return ArrayView(memory, (count,), (1,), first)


@functools.lru_cache(maxsize=256)
def _struct(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("struct", names, rename=True)


def _row(array: CType) -> CType:
    shape = array.shape[1:]
    return replace(array, shape=shape, size=array.element.size * math.prod(shape)) if shape else array.element
