"""The function that runs one block: its parameters and memories, and the ways in which it leaves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from llvmlite import ir

from simtjit.backend.codegen import abi
from simtjit.backend.codegen.cores import Cores
from simtjit.backend.codegen.frame import Frame, fill_with_poison, padded_count
from simtjit.backend.codegen.polling import Polling
from simtjit.backend.codegen.prefetch import streams_of
from simtjit.execution.launch import MAX_PRINTED_WORDS, Problem
from simtjit.ir.nodes import Apply, Constant, Loop, Memory, Program, Space, Value, applies, jumps_by_target, memories_of
from simtjit.ops.memory import Move
from simtjit.ops.ramps import Expect
from simtjit.ops.warp import ReadLane
from simtjit.passes.uniformity import Uniformity
from simtjit.support.dtypes import BOOL, INT64, UINT8, UINT32, UINT64
from simtjit.support.errors import Position
from simtjit.support.lazy import cached_property
from simtjit.vector.access import Guess
from simtjit.vector.code import POINTER, Code, Pointer, Unit
from simtjit.vector.reg import Reg


class BlockFunction:
    """`i64 block(launch record, frame, block number)`, which returns an `abi.State`."""

    def __init__(self, unit: Unit, name: str, program: Program, disabled: Collection[str], seeded: bool) -> None:
        self.code = code = Code(unit, name, abi.BLOCK_TYPE.return_type, abi.BLOCK_TYPE.args)
        launch, frame, number = code.function.args
        self.launch, self.number = Pointer(code, launch, INT64), Reg(code, number, INT64)
        self.points: list[abi.ReportPoint] = []
        self.barriers = list(dict.fromkeys(node.position for node in applies(program.root) if node.op.is_barrier))
        self.frame = Frame(Pointer(code, frame, UINT8), abi.HEAD_BYTES + len(self.barriers))
        self.uniformity = Uniformity(program, assume_varying="uniformity" in disabled)
        self.disabled, self.polling, self.seeded = disabled, Polling(program), seeded
        self.slots: dict[int, int] = {}  # their places in the frame
        self.cores: Cores | None = None
        self.grid_words = 0
        self.jumps = jumps_by_target(program.root)
        self.parks = any(node.op.yields for node in applies(program.root))
        self.expected = {node.result for node in applies(program.root) if node.is_a(Expect)}
        lane_reads = (node.operands for node in applies(program.root) if node.is_a(ReadLane))
        self.read_by_lane = {value for value, lane in lane_reads if not isinstance(lane, Constant)}
        moves = (node for node in applies(program.root) if node.is_a(Move) and node.attrs.guess is Guess.RANDOM)
        uses = Counter(node.operands[0] for node in moves)
        self.read_by_lane.update(offset for offset, count in uses.items() if count > 1)
        self._work = code.cell(INT64, initial=0)
        self.geometry = self._read_geometry()
        self.thread_indices = (self.launch + abi.THREAD_INDICES).load_address(UINT32)
        self.parameters: dict[Value, Reg] = {}
        self.addresses: dict[Memory, Pointer] = {}
        for meaning, place in program.parameters.places.items():
            word = self.launch + (abi.PARAMETERS + place)
            if isinstance(meaning, Memory):
                self.addresses[meaning] = word.load_address(meaning.dtype)
            else:
                self.parameters[meaning] = word.view(meaning.dtype).load()

        arrays = program.parameters.arrays
        self.lengths = {memory: self.parameters[arrays[memory].length] for memory in program.small}

    def begin(self, program: Program, summed: Sequence[Memory]) -> None:
        code = self.code
        self.private_sums = {
            memory: (self.frame.head + (abi.PRIVATE_SUMS + slot)).load_address(memory.dtype)
            for slot, memory in enumerate(summed)
        }
        own = [memory for memory in memories_of(program.root) if memory.space not in (Space.GLOBAL, Space.LOCAL)]
        self.addresses.update({memory: self._allocate(memory) for memory in own})
        self.streams = streams_of(program.root, self.addresses)
        shared = [memory for memory in own if memory.space is Space.SHARED]
        if len(program.cores) > 1:
            with code.when((self.frame.head + abi.RESUME_AT).load().eq(0) | (not self.parks)):
                self.cores = Cores(self.frame, len(program.cores))
                self._poison(shared)
            self.geometry["core"], self._dispatch = self.cores.take_turns(self._return)
            return
        if self.parks:
            start = code.label("first_turn")
            self._dispatch = code.builder.switch((self.frame.head + abi.RESUME_AT).load().value, start)
            code.at(start)
        self._poison(shared)

    def _poison(self, memories: Sequence[Memory]) -> None:
        for memory in memories:
            fill_with_poison(self.code, self.addresses[memory], memory.count)

    @cached_property
    def thread_count_place(self) -> int:
        return self.frame.reserve(INT64.size)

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
            self.grid_words += memory.count
            return (self.launch + abi.GRID_MEMORY).load_address(INT64) + (self.grid_words - memory.count)
        module, kind = self.code.unit.module, ir.ArrayType(ir.IntType(memory.dtype.bits), memory.count)
        table = ir.GlobalVariable(module, kind, module.get_unique_name("table"))
        table.linkage, table.global_constant, table.initializer = "internal", True, kind(list(memory.contents))
        table.type = POINTER
        return Pointer(self.code, table, memory.dtype)

    def count_trip(self, loop: Loop) -> None:
        if not self.parks:  # deadlock is told from frames that stay the same
            self._work.set(self._work.get() + self.polling.polled[loop])

    def leave(self, state: abi.State) -> None:
        if state is abi.State.FREE and self.cores is not None:
            self.cores.end_turn(abi.ENDED)
        else:
            self._return(state)

    def _return(self, state: abi.State) -> None:
        if state is abi.State.FREE and self.polling.polled:
            (self.frame.head + abi.WORK).store((self.frame.head + abi.WORK).load() + self._work.get())
        self.code.builder.ret(ir.IntType(64)(int(state)))

    def park(self) -> None:
        """Leave, so that this core's next turn goes on from here."""
        point, resumed = len(self._dispatch.cases) + 1, self.code.label("next_turn")
        if self.cores is not None:
            self.cores.end_turn(point)
        else:
            (self.frame.head + abi.RESUME_AT).store(self.code.constant(point, INT64))
            self._return(abi.State.PARKED)
        self._dispatch.add_case(point, resumed)
        self.code.at(resumed)

    def note(self, position: Position, problem: Problem, thread: Reg, details: Sequence[Reg]) -> None:
        """Write into the frame's head why the block is about to stop or wait."""
        self._write(
            self.frame.head + abi.REPORT_POINT, [self._report_point(position, problem, details), thread, *details]
        )

    def record(self, node: Apply, mask: Reg, values: Sequence[Reg]) -> None:
        code, head = self.code, self.frame.head
        point = self._report_point(node.position, node.attrs, values)
        with code.each_bit(mask) as lane:
            used = (head + abi.PRINTED_WORDS).load()
            with code.when(used.le(MAX_PRINTED_WORDS)):
                words = [point, self.number, *(each.lane(lane) for each in values)]
                self._write((head + abi.OUTPUT).load_address(INT64) + used, words)
                (head + abi.PRINTED_WORDS).store(used + len(words))

    def _report_point(self, position: Position, attrs: Any, details: Sequence[Reg]) -> Reg:
        self.points.append(abi.ReportPoint(position, attrs, tuple(each.dtype for each in details)))
        return self.code.constant(len(self.points), INT64)

    def _write(self, start: Pointer, scalars: Sequence[Reg]) -> None:
        for place, scalar in enumerate(scalars):
            (start + place).store((scalar if scalar.dtype is BOOL else scalar.bits()).to(UINT64))

    def is_cancelled(self) -> Reg:
        return (self.launch + abi.BLOCK_LIMIT).load_fresh().le(self.number)
