"""The code of one warp. It suspends at a barrier or in a wait, and a later round resumes it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import ir

from simtjit.backend import abi
from simtjit.backend.block import BlockFunction
from simtjit.backend.control import ControlFlow
from simtjit.backend.frame import FrameCell, fill_with_poison
from simtjit.backend.liveness import Liveness
from simtjit.dtypes import ALL_LANES, INT64, UINT32, WARP_SIZE, DType
from simtjit.ir.launch import BARRIER_SKIPPED, BARRIERS_DIFFER, DEADLOCKED, MAX_WARPS
from simtjit.ir.nodes import Apply, Memory, Space, Threads, memories_of
from simtjit.ops.threads import MAX_THREADS
from simtjit.vector.code import Cell, Pointer
from simtjit.vector.reg import Reg


@dataclass
class Rounds:
    """The state of a block's warps. Unless some can spin, all resume at one point: the last barrier."""

    waiting: Cell | FrameCell  # a bit for each warp at the barrier
    spinning: Cell | FrameCell  # a bit for each warp that gave up its turn in this round
    barrier: Cell | FrameCell  # the barrier's resume point; 0 is the start
    late_flag: Cell | FrameCell
    some_returned: Cell | FrameCell
    spins: bool
    dispatch: ir.SwitchInstr = None
    _points: int | None = None

    def resume_points(self, function: BlockFunction, warp: Reg) -> Cell:
        self._points = self._points or function.frame.reserve(MAX_WARPS * INT64.size)
        return Cell(function.frame.at(self._points, INT64) + warp)


class WarpCode(ControlFlow):
    def __init__(
        self, outer: ControlFlow, node: Threads, liveness: Liveness, warp: Reg, thread_count: Reg, rounds: Rounds | None
    ) -> None:
        super().__init__(outer.function, outer.values, warp, liveness)
        self.node, self.rounds = node, rounds
        self.next_warp = self.code.label("next_warp")
        self.copies = math.ceil(node.max_threads / WARP_SIZE) if self.suspends(node) else 1
        if node.has_whole_warps or (thread_count.known is not None and thread_count.known % WARP_SIZE == 0):
            self.existing = self.code.constant(ALL_LANES, UINT32)
        else:
            self.existing = ((1 << (thread_count - warp * WARP_SIZE).at_most(WARP_SIZE)) - 1).to(UINT32)
        self.streams = {each: stream for each, stream in self.function.streams.items() if each.op == "copy"}
        self.locals: dict[Memory, Callable[[], Pointer]] = {}
        self.returned = self.frame_cell(UINT32, 0) if rounds and node in self.uniformity.divergent else None

    def run(self) -> None:
        for memory in memories_of(self.node):
            if memory.space is Space.LOCAL:
                self.locals[memory] = self._per_warp(memory.dtype, memory.count * WARP_SIZE)
                fill_with_poison(self.code, self.locals[memory](), memory.count * WARP_SIZE)
        if self.returned is not None:
            self.returned.set(0)
        self.region(self.node.body, self.existing, self.next_warp)
        self.code.at(self.next_warp)
        for stream in self.streams.values():
            stream.fetch(lines=1 if self.suspends(self.node) else 2)  # barriers give each warp more turns

    def foresee(self, node: Apply, offset: Reg, count: Reg) -> None:
        if node in self.function.streams:
            self.streams[node] = self.function.streams[node]
            self.streams[node].touch_in_turn(offset, count, self.warp, math.ceil(self.node.max_threads / WARP_SIZE))

    def _per_warp(self, dtype: DType, count: int) -> Callable[[], Pointer]:
        return self.function.frame.per_warp(dtype.size * count, dtype, self.copies, self.warp)

    def frame_cell(self, dtype: DType, lanes: int) -> FrameCell:
        return FrameCell(self._per_warp(dtype, lanes or 1), lanes)

    def for_frame(self, reg: Reg, lanes: Reg) -> Reg:
        # Deadlock is found by comparing frames, so what inactive lanes compute must not show in them.
        is_compared = self.rounds is not None and self.rounds.spins and reg.lanes
        return lanes.as_lanes().select(reg, self.code.from_bits(0, reg.dtype)) if is_compared else reg

    def address(self, memory: Memory) -> Pointer:
        return self.locals[memory]() if memory.space is Space.LOCAL else super().address(memory)

    def thread_indices(self, axis: int) -> Pointer:
        return self.function.thread_indices + (self.warp * WARP_SIZE + axis * MAX_THREADS)

    def exit_threads(self, lanes: Reg) -> None:
        if self.rounds is not None:
            self.rounds.some_returned.set(self.rounds.some_returned.get() | lanes.ne(0))
        if self.returned is not None:
            self.returned.set(self.returned.get() | lanes)

    def barrier(self, node: Apply) -> None:
        code, rounds, mask = self.code, self.rounds, self.mask
        assert rounds is not None
        if self.active is not self.existing:
            alive = self.existing if self.returned is None else self.existing & ~self.returned.get()
            with code.when(mask.ne(alive), likely=False):
                self.stop(node.position, BARRIER_SKIPPED, mask)
        point = len(rounds.dispatch.cases) + 1
        with code.when(rounds.barrier.get().ne(point), likely=False):
            with code.when(rounds.waiting.get().ne(0), likely=False):
                self.stop(node.position, BARRIERS_DIFFER, mask)
            rounds.barrier.set(point)
            rounds.late_flag.set(abi.HEAD_BYTES + self.function.barriers.index(node.position))
        self._suspend(rounds, rounds.waiting)

    def give_way(self, node: Apply) -> None:
        assert self.rounds is not None
        with self.code.when(self.rounds.spinning.get().eq(0)):
            self.note(node.position, DEADLOCKED, self.mask)
        self._suspend(self.rounds, self.rounds.spinning)

    def _suspend(self, rounds: Rounds, group: Cell | FrameCell) -> None:
        point, resumed = len(rounds.dispatch.cases) + 1, self.code.label("resume")
        group.set(group.get() | (1 << self.warp.bits()))
        if rounds.spins:
            rounds.resume_points(self.function, self.warp).set(point)
        self.code.goto(self.next_warp)
        rounds.dispatch.add_case(point, resumed)
        self.code.at(resumed)
