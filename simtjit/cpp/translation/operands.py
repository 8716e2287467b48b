"""What operands stand for: registers, constants, and the globals of every space."""

from __future__ import annotations

import math
import re
from typing import Any

from simtjit.cpp.llvm.debug import VOID, CType, Variable
from simtjit.cpp.llvm.module import Function, Global, Module
from simtjit.cpp.llvm.syntax import Instruction, Operand
from simtjit.cpp.llvm.types import DOUBLE, POINTER, Type
from simtjit.cpp.names import plain_name
from simtjit.cpp.translation import doubles
from simtjit.cpp.translation.copies import Copies, pieces_of
from simtjit.cpp.translation.items import NULL, Allocation, Builtin, Cell, Cells, Code, Pointer, Stored, Table
from simtjit.ir.nodes import Constant, Memory, Space, Value, constant
from simtjit.support.dtypes import BOOL, FP64, INT64, RAW_BYTE, SCALARS, SIGNED, UINT8, UINT64, UNSIGNED
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import NotSupported

DYNAMIC_UB = "dynamic UB"
_BUILTINS = {
    "threadIdx": ("thread_idx",) * 3,
    **{
        name: tuple(f"{fact}.{axis}" for axis in "xyz")
        for name, fact in (("blockIdx", "block_idx"), ("blockDim", "block_dim"), ("gridDim", "grid_dim"))
    },
    "block_idx": ("block",),
    "block_num": ("blocks",),
}


class Operands(Copies):
    def evaluate(self, instruction: Instruction, operands: list[Any]) -> Any:
        raise NotImplementedError

    def operand(self, operand: Operand, module: Module | None = None) -> Any:
        """Return an item, or the cells of a struct or an array."""
        kind, form, content = operand
        if form == "register":
            frame = self.frame
            if content not in frame.outline.crossing:
                return frame.registers[content]
            return self.from_cells(self.cells[frame, content], kind)
        if form == "poison" and module is None and not kind.is_aggregate:
            self.reject_poison(constant(False, BOOL))
        module = module or self.frame.function.module
        if kind.is_aggregate:
            return self._cells(operand, module)
        if form == "global":
            return Pointer(self._allocation(module, content))
        if form == "expression":
            return self.evaluate(content, [self.operand(each, module) for each in content.operands])
        if kind is POINTER:
            return Pointer(NULL)
        if kind is DOUBLE:
            return doubles.from_bits(self.builder, Constant(UINT64, content or 0))
        return Constant(kind.dtype, content or 0)

    def reject_poison(self, unless: Value) -> None:
        """That is all that clang leaves of a bad shift or division whose operands are constants."""
        text = self.builder.position.text
        is_shift = "<<" in text or ">>" in text or not re.search("[/%]", text.partition("//")[0])
        problem = "a constant here is undefined: a shift by the width or more, or a division by zero"
        self.require(unless, "bad-shift" if is_shift else "division-by-zero", problem, "guard it with an `if`")

    def operands_of(self, instruction: Instruction) -> list[Any]:
        """A `select` may never choose its poison, so that is taken as the initial value of a global is."""
        module = self.frame.function.module if instruction.opcode == "select" else None
        return [self.operand(each, module) for each in instruction.operands]

    def from_cells(self, cells: Cells, kind: Type) -> Any:
        return cells if kind.is_aggregate else self.item_in(cells, kind)

    def to_cells(self, content: Any, kind: Type) -> Cells:
        return content if kind.is_aggregate else {0: Cell(kind.size, content)}

    def _cells(self, operand: Operand, module: Module) -> Cells:
        kind, form, content = operand
        if not kind.is_aggregate:
            return {0: Cell(kind.size, self.operand(operand, module))}
        if form == "bytes":
            return {at: Cell(1, Constant(UINT8, byte)) for at, byte in enumerate(content)}
        if form == "zero":
            return {
                at: Cell(each.size, Constant(UNSIGNED[8 * each.size], 0)) for at, each in pieces_of(kind, 0, kind.size)
            }
        members = ((kind.member(place)[0], self._cells(each, module)) for place, each in enumerate(content or ()))
        return {start + at: cell for start, cells in members for at, cell in cells.items()}

    def _allocation(self, module: Module, name: str) -> Allocation:
        symbol, known = module.symbol(name), self.knowledge.allocations
        if symbol is None:
            return known.setdefault(name, Allocation(plain_name(name)))
        key = symbol.module, name
        if key not in known:
            known[key] = Code(plain_name(name), symbol) if isinstance(symbol, Function) else self._variable(symbol)
            if isinstance(symbol, Global) and isinstance(known[key], Table) and symbol.initial is not None:
                known[key].cells = self._cells(symbol.initial, symbol.module)  # which may hold its own address
        return known[key]

    def _variable(self, symbol: Global) -> Allocation:
        variable = Variable("", VOID, None, 0) if symbol.debug is None else symbol.module.debug.variable(symbol.debug)
        name = variable.name or plain_name(symbol.name)
        if symbol.is_shared:
            return self.shared_array(variable._replace(name=name), symbol.type, is_dynamic=symbol.initial is None)
        if symbol.initial is not None:
            return Table(name, symbol.type)
        if symbol.name in _BUILTINS:
            return Builtin(name, _BUILTINS[symbol.name])
        raise Refusal(
            NotSupported, f"`{name}` is declared, but no file defines it for the device", "pass it as an argument"
        )

    def shared_array(self, variable: Variable, kind: Type, is_dynamic: bool = False) -> Stored:
        name, element, shape = variable.name, kind, list[int]()
        while element.name == "array":
            element, shape = element.members[0], [*shape, element.count]
        if is_dynamic:
            memory = self.shared_bytes(DYNAMIC_UB, self.knowledge.dynamic_bytes)
            if variable.type is VOID and element.has_dtype:  # an `extern` has no debug record, and so no sign
                own = SIGNED[8 * element.size] if element.dtype.integer else element.dtype
                number = CType("number", "", element.size, FP64 if element is DOUBLE else own)
                variable = variable._replace(type=CType("array", "", target=lambda: number, shape=tuple(shape)))
        else:
            dtype = variable.type.only_dtype
            dtype = dtype if dtype in SCALARS[1:] and dtype is not None else RAW_BYTE
            count = kind.size // dtype.size
            memory = Memory(name, Space.SHARED, dtype, count, shape=tuple(shape) if math.prod(shape) == count else ())
        array = Stored(name, memory, constant(memory.count, INT64), element if element.is_aggregate else None)
        self.knowledge.shared.append((variable, array))
        return array

    def shared_bytes(self, name: str, count: int) -> Memory:
        return self.context.memory(name, lambda: Memory(name, Space.SHARED, RAW_BYTE, count))

    def text_at(self, item: Any) -> str | None:
        """Return the string constant that a pointer leads to."""
        if not isinstance(item, Pointer) or not isinstance(item.base, Table) or item.terms:
            return None
        found = bytearray()
        while isinstance(byte := self.read(item.base.cells, item.constant + len(found), 1), Constant) and byte.bits:
            found.append(byte.bits)
        return found.decode(errors="replace")
