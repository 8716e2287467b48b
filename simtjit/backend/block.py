"""The function that runs one block: its parameters and memories, and the ways in which it leaves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from simtjit.backend import abi
from simtjit.backend.frame import Frame, fill_with_poison, padded_count
from simtjit.backend.lookahead import find_streams
from simtjit.backend.polling import Polling
from simtjit.dtypes import BOOL, INT64, UINT8, UINT32, UINT64
from simtjit.errors import Position
from simtjit.ir.launch import MAX_PRINTED_WORDS
from simtjit.ir.nodes import Apply, Constant, Memory, Program, Space, Value, applies, memories_of
from simtjit.passes.uniformity import Uniformity
from simtjit.vector.code import POINTER, WORD, Code, Pointer, Unit
from simtjit.vector.reg import Reg


class Reports(NamedTuple):
    """What the copies of a kernel can tell the launcher, which does not know which of them a block ran."""

    sites: list[abi.Site]
    barriers: list[Position]


class BlockFunction:
    """`i64 block(launch record, frame, block number)`, which returns an `abi.State`."""

    def __init__(
        self, unit: Unit, name: str, program: Program, uniformity: Uniformity, reports: Reports, seeded: bool
    ) -> None:
        self.code = code = Code(unit, name, abi.BLOCK_TYPE.return_type, abi.BLOCK_TYPE.args)
        launch, frame, number = code.function.args
        self.launch, self.number = Pointer(code, launch, INT64), Reg(code, number, INT64)
        self.frame = Frame(Pointer(code, frame, UINT8), abi.HEAD_BYTES + len(reports.barriers))
        self.uniformity, self.polling, self.seeded = uniformity, Polling(program), seeded
        self.parks = any(node.op == "yield" for node in applies(program.root))
        self.expected = {node.result for node in applies(program.root) if node.op == "expect"}
        lane_reads = (node.operands for node in applies(program.root) if node.op == "read_lane")
        self.read_by_lane = {value for value, lane in lane_reads if not isinstance(lane, Constant)}
        self.sites, self.barriers = reports
        self.geometry = self._read_geometry()
        self.thread_indices = (self.launch + abi.THREAD_INDICES).load_address(UINT32)
        self.parameters: dict[Value, Reg] = {}
        self.addresses: dict[Memory, Pointer] = {}
        for place, parameter in enumerate(program.parameters, abi.PARAMETERS):
            if isinstance(parameter, Memory):
                self.addresses[parameter] = (self.launch + place).load_address(parameter.dtype)
            else:
                self.parameters[parameter] = (self.launch + place).view(parameter.dtype).load()

    def hand_over_unless(self, condition: Reg, other: str) -> None:
        with self.code.when(~condition, likely=False):
            self.code.builder.ret(self.code.call(other, WORD, *self.code.function.args))

    def begin(self, program: Program, summed: Sequence[Memory]) -> None:
        code = self.code
        self.own_sums = {
            memory: (self.frame.head + (abi.OWN_SUMS + slot)).load_address(memory.dtype)
            for slot, memory in enumerate(summed)
        }
        own = [memory for memory in memories_of(program.root) if memory.space not in (Space.GLOBAL, Space.LOCAL)]
        self.addresses.update({memory: self._allocate(memory) for memory in own})
        self.streams = find_streams(code, program.root, self.addresses)
        if self.parks:
            start = code.label("first_turn")
            self._dispatch = code.builder.switch((self.frame.head + abi.RESUME_AT).load().value, start)
            code.at(start)
        for memory in own:
            if memory.space is Space.SHARED:
                fill_with_poison(code, self.addresses[memory], memory.count)

    def _read_geometry(self) -> dict[str, Reg]:
        facts = {name: (self.launch + place).load() for name, place in abi.GEOMETRY.items()}
        rest = self.number.bits()
        for axis in "xyz":
            size = facts[f"grid_dim.{axis}"].bits().at_least(1)
            facts[f"block_idx.{axis}"], rest = (rest - rest / size * size).view(INT64), rest / size
        return {**facts, "block": self.number}

    def _allocate(self, memory: Memory) -> Pointer:
        if memory.space is Space.SHARED:
            return self.frame.at(self.frame.reserve(padded_count(memory.count) * memory.dtype.size), memory.dtype)
        if memory.space is Space.GRID:
            return self.launch + abi.GRID_MEMORY
        module, kind = self.code.unit.module, ir.ArrayType(ir.IntType(memory.dtype.bits), memory.count)
        table = ir.GlobalVariable(module, kind, module.get_unique_name("table"))
        table.linkage, table.global_constant, table.initializer = "internal", True, kind(list(memory.contents))
        table.type = POINTER
        return Pointer(self.code, table, memory.dtype)

    def leave(self, state: abi.State) -> None:
        self.code.builder.ret(ir.IntType(64)(int(state)))

    def park(self) -> None:
        """Leave, so that the next call on this frame goes on from here."""
        point, resumed = len(self._dispatch.cases) + 1, self.code.label("next_turn")
        (self.frame.head + abi.RESUME_AT).store(self.code.constant(point, INT64))
        self.leave(abi.State.PARKED)
        self._dispatch.add_case(point, resumed)
        self.code.at(resumed)

    def note(self, position: Position, problem: Mapping[str, Any], thread: Reg, details: Sequence[Reg]) -> None:
        """Write into the frame's head why the block is about to stop or wait."""
        self._write(self.frame.head + abi.SITE, [self._site(position, problem, details), thread, *details])

    def record(self, node: Apply, mask: Reg, values: Sequence[Reg]) -> None:
        code, head = self.code, self.frame.head
        site = self._site(node.position, node.attrs, values)
        with code.each_bit(mask) as lane:
            used = (head + abi.PRINTED_WORDS).load()
            with code.when(used.le(MAX_PRINTED_WORDS)):
                words = [site, self.number, *(each.lane(lane) for each in values)]
                self._write((head + abi.OUTPUT).load_address(INT64) + used, words)
                (head + abi.PRINTED_WORDS).store(used + len(words))

    def _site(self, position: Position, attrs: Mapping[str, Any], details: Sequence[Reg]) -> Reg:
        self.sites.append(abi.Site(position, attrs, tuple(each.dtype for each in details)))
        return self.code.constant(len(self.sites), INT64)

    def _write(self, start: Pointer, scalars: Sequence[Reg]) -> None:
        for place, scalar in enumerate(scalars):
            (start + place).store((scalar if scalar.dtype is BOOL else scalar.bits()).to(UINT64))

    def is_cancelled(self) -> Reg:
        return (self.launch + abi.BLOCK_LIMIT).load_fresh().le(self.number)
