"""What the tools need of the source: where its statements start, and what its variables hold there."""

from __future__ import annotations

import collections
import functools
import math
import re
from typing import Any

from simtjit.cpp.llvm.debug import CType
from simtjit.cpp.llvm.module import Function
from simtjit.cpp.llvm.syntax import Instruction
from simtjit.cpp.translation.builtins import Builtins
from simtjit.cpp.translation.items import Item, Local, Pointer, Stored
from simtjit.cpp.translation.state import Knowledge
from simtjit.frontend.source import Assignment, SourceLine
from simtjit.ir.nodes import Value
from simtjit.semantics.indexing import dense_view
from simtjit.semantics.values import Scalar
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import FP32, FP64, UINT8, UINT64
from simtjit.support.errors import Position

MAX_SHOWN = 64  # elements of an array that is kept in cells
_JUMP = re.compile(r"(break|continue|return|goto)\b")


class Marks(Builtins):
    def __init__(self, knowledge: Knowledge, position: Position) -> None:
        super().__init__(knowledge, position)
        self.assignments: list[Assignment] = []
        self.statements: set[SourceLine] = set()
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
        debug, values = frame.function.module.debug, list[Value]()
        scopes = debug.scopes(debug.location(instruction.location).scope)
        shared = {variable: Pointer(array) for variable, array in self.knowledge.shared}
        with self.uncounted():
            variables = {
                variable.name: self._shown(variable.type, address, values)
                for variable, address in (shared | frame.variables).items()
                if variable.name and (variable.scope is None or variable.scope in scopes)
            }
        listed = tuple(dict.fromkeys(values))
        shown = {name: item for name, item in variables.items() if item is not None}
        self.builder.effect("statement", *listed, variables=shown, values=listed)

    def _shown(self, kind: CType, address: Item, values: list[Value]) -> Any:
        """Return an object as the debugger takes it, and add the values in that. None is for what cannot be shown."""
        if not isinstance(address, Pointer):
            return None
        base = address.base
        if isinstance(base, Stored):
            return self._view(kind, address, values)
        if kind.kind == "struct":
            fields = {each.name: self._shown(each.type, address.moved(each.offset), values) for each in kind.fields()}
            return collections.namedtuple("struct", list(fields), rename=True)(*fields.values())
        if isinstance(base, Local) and not self.is_in_cells(address, kind.size):
            spills = [each for each in base.spills if each.start == address.constant and not address.terms]
            fits = spills and math.prod(kind.shape) == spills[0].memory.count
            return dense_view(spills[0].memory, kind.shape if fits else [spills[0].memory.count]) if spills else None
        if not self.is_in_cells(address, kind.size):
            return None
        if kind.kind == "array":
            places = range(min(math.prod(kind.shape), MAX_SHOWN))
            return tuple(self._shown(kind.element, address.moved(each * kind.element.size), values) for each in places)
        item = self.read(self.cells_of(address), address.constant, kind.size) if kind.kind != "other" else None
        if item is None:
            return "<unset>"
        if kind.kind == "pointer" and isinstance(item, Pointer) and isinstance(item.base, Stored):
            return self._view(kind.element, item, values)
        if kind.kind == "pointer" and isinstance(item, Pointer) and isinstance(item.base, Local) and len(values) < 1024:
            return self._shown(kind.element, item, values) if item.base is not base else None
        values.append(self.as_dtype(item, FP32 if kind.dtype is FP64 else kind.dtype or UINT64, kind.size))
        return Scalar.of(values[-1])

    def _view(self, kind: CType, pointer: Pointer, values: list[Value]) -> ArrayView:
        """It runs from the pointer to the end of its allocation."""
        assert isinstance(pointer.base, Stored)
        builder, root = self.builder, pointer.base.memory.root
        if root.shape and kind.kind == "array" and not pointer.terms and not pointer.constant:
            return dense_view(root, root.shape)
        dtype = kind.only_dtype or (root.dtype if kind.kind == "void" else UINT8)
        dtype, window = UINT64 if dtype is FP64 else dtype, pointer.window
        size = window.size if window else builder.binary("multiply", pointer.base.length, root.dtype.size)
        offset = builder.binary("min", builder.binary("max", self.offset_of(pointer), 0), size)
        ends = builder.binary("add", offset, window.start if window else 0), builder.binary("subtract", size, offset)
        first, count = (builder.binary("floor_divide", each, dtype.size) for each in ends)
        values += (first, count)
        return ArrayView(self.context.alias(root, dtype, pointer.base.name), (count,), (1,), first)
