"""The function that runs one block: its parameters, memories and faults."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from llvmlite import ir

from simtjit.backend import abi
from simtjit.backend.frame import Frame, fill_with_poison, padded_count
from simtjit.backend.polling import Polling
from simtjit.dtypes import BOOL, INT64, UINT8, UINT64, UNSIGNED
from simtjit.errors import Position
from simtjit.ir.nodes import Memory, Program, Space, Value, memories_of
from simtjit.passes.uniformity import Uniformity
from simtjit.vector.code import POINTER, Code, Pointer, Unit
from simtjit.vector.reg import Reg

FINISHED, STOPPED = 0, 1


class BlockFunction:
    """`i64 block(launch record, frame, block number)`, and what the code inside it shares."""

    def __init__(self, unit: Unit, program: Program, uniformity: Uniformity) -> None:
        word = ir.IntType(64)
        self.code = code = Code(unit, "block", word, [POINTER, POINTER, word])
        code.function.linkage = "internal"
        code.function.attributes.add("noinline")
        launch, frame, number = code.function.args
        self.launch, self.number = Pointer(code, launch, INT64), Reg(code, number, INT64)
        self.frame = Frame(Pointer(code, frame, UINT8))
        self.uniformity, self.polling = uniformity, Polling(program)
        self.sites: list[abi.FaultSite] = []
        self.late_flags: dict[Position, int] = {}  # for each barrier, the byte that says it opened after an exit
        self.geometry = self._read_geometry()
        self.thread_indices = self._pointer_at(abi.THREAD_INDICES)
        self.parameters: dict[Value, Reg] = {}
        self.addresses: dict[Memory, Pointer] = {}
        for place, parameter in enumerate(program.parameters, abi.PARAMETERS):
            if isinstance(parameter, Memory):
                self.addresses[parameter] = self._pointer_at(place).view(parameter.dtype)
            else:
                self.parameters[parameter] = (self.launch + place).view(parameter.dtype).load()
        for memory in memories_of(program.root):
            if memory.space is Space.SHARED:
                offset = self.frame.reserve(padded_count(memory.count) * memory.dtype.size)
                self.addresses[memory] = self.frame.at(offset, memory.dtype)
                fill_with_poison(code, self.addresses[memory], memory.count)
            elif memory.space is Space.TABLE:
                self.addresses[memory] = self._table(memory)

    def _pointer_at(self, place: int) -> Pointer:
        return Pointer(self.code, self.code.builder.load((self.launch + place).value, typ=POINTER), UINT8)

    def _read_geometry(self) -> dict[str, Reg]:
        facts = {name: (self.launch + place).load() for name, place in abi.GEOMETRY.items()}
        rest = self.number.bits()
        for axis in "xyz":
            size = facts[f"grid_dim.{axis}"].bits().at_least(1)
            facts[f"block_idx.{axis}"], rest = (rest - rest / size * size).view(INT64), rest / size
        return {**facts, "block": self.number}

    def _table(self, memory: Memory) -> Pointer:
        module, kind = self.code.unit.module, ir.ArrayType(ir.IntType(memory.dtype.bits), memory.count)
        table = ir.GlobalVariable(module, kind, module.get_unique_name("table"))
        table.linkage, table.global_constant, table.initializer = "internal", True, kind(list(memory.contents))
        table.type = POINTER
        return Pointer(self.code, table, memory.dtype)

    def finish(self, status: int) -> None:
        self.code.builder.ret(ir.IntType(64)(status))

    def stop(self, position: Position, problem: Mapping[str, Any], thread: Reg, *details: Reg) -> None:
        """Record a fault, and leave the function."""
        self.sites.append(abi.FaultSite(position, problem, tuple(each.dtype for each in details)))
        head = self.frame.head
        (head + abi.FAULT_SITE).store(self.code.constant(len(self.sites), INT64))
        (head + abi.FAULT_THREAD).store(thread)
        for place, detail in enumerate(details, abi.FAULT_DETAILS):
            (head + place).store(
                (detail if detail.dtype is BOOL else detail.view(UNSIGNED[detail.dtype.bits])).to(UINT64)
            )
        self.finish(STOPPED)

    def is_cancelled(self) -> Reg:
        return (self.launch + abi.BLOCK_LIMIT).load_fresh().le(self.number)
