"""The code of one warp. It suspends at a barrier or in a wait, and a later round resumes it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from llvmlite import ir

from simtjit.backend.codegen import abi
from simtjit.backend.codegen.block import BlockFunction
from simtjit.backend.codegen.control import ControlFlow, Held
from simtjit.backend.codegen.frame import FrameCell, fill_with_poison
from simtjit.backend.codegen.liveness import Liveness
from simtjit.execution.launch import BARRIER_SKIPPED, BARRIERS_DIFFER, DEADLOCKED, MAX_WARPS
from simtjit.ir.nodes import Apply, Memory, Space, Threads, applies, memories_of
from simtjit.ops.threads import MAX_THREADS
from simtjit.support.dtypes import ALL_LANES, BOOL, INT64, UINT8, UINT32, WARP_SIZE, DType
from simtjit.vector.code import Cell, Pointer
from simtjit.vector.reg import Reg, is_full


class Queue(NamedTuple):
    """The warps of a round, in rising order."""

    left: Cell  # a bit for each that has not run yet
    current: Cell

    def advance(self) -> None:
        left = self.left.get()
        self.current.set(left.intrinsic("cttz", flag=True).view(INT64))
        self.left.set(left & (left - 1))


@dataclass
class Rounds:
    """The state of a block's warps. Unless some can give up their turn, all resume at one point: the last barrier."""

    waiting: Cell | FrameCell  # a bit for each warp at the barrier
    spinning: Cell | FrameCell  # a bit for each warp that gave up its turn in this round
    barrier: Cell | FrameCell  # the barrier's resume point; 0 is the start
    late_flag: Cell | FrameCell
    ended: Cell | FrameCell  # `abi.RETURNED` and `abi.RAN_OUT`, or a BOOL if there is no barrier to tell them to
    spins: bool
    has_points: bool = False  # each warp has a resume point of its own
    queue: Queue | None = None  # None under a schedule seed
    dispatch: ir.SwitchInstr = None
    _points: int | None = None

    def resume_points(self, function: BlockFunction, warp: Reg) -> Cell:
        self._points = self._points or function.frame.reserve(MAX_WARPS * INT64.size)
        return Cell(function.frame.at(self._points, INT64) + warp)


class WarpCode(ControlFlow):
    def __init__(
        self,
        outer: ControlFlow,
        node: Threads,
        liveness: Liveness,
        warp: Held,
        thread_count: Reg,
        rounds: Rounds | None,
    ) -> None:
        super().__init__(outer.function, outer.values, warp, liveness)
        self.node, self.rounds = node, rounds
        self.after_all_warps: ir.Block | None = None  # if the warps run once each, in rising order
        self.next_warp = self.code.label("next_warp")
        self.copies = math.ceil(node.lanes / WARP_SIZE) if self.suspends(node) else 1
        is_round = thread_count.known is not None and thread_count.known % WARP_SIZE == 0
        if is_round or (node.has_whole_rows and not node.is_ragged):
            self._existing = self.code.constant(ALL_LANES, UINT32)
        else:
            self._existing = ((1 << (thread_count - self.warp * WARP_SIZE).at_most(WARP_SIZE)) - 1).to(UINT32)
        if node.pitch and node.shape:
            self._existing &= self._within_rows(node.shape[0], node.pitch)
            self.code.has_partial_warps = True
        self.existing: Held = self._existing
        self.streams = {each: stream for each, stream in self.function.streams.items() if each.element is None}
        self.locals: dict[Memory, Callable[[], Pointer]] = {}
        has_barriers = any(each.op.is_barrier for each in applies(node))
        self.returned = self.frame_cell(UINT32, 0) if has_barriers and node in self.uniformity.divergent else None

    def _within_rows(self, width: int, pitch: int) -> Reg:
        if pitch <= WARP_SIZE:
            return self.code.constant(sum(1 << lane for lane in range(WARP_SIZE) if lane % pitch < width), UINT32)
        column = self.warp - self.warp / (pitch // WARP_SIZE) * (pitch // WARP_SIZE)
        return ((1 << (width - column * WARP_SIZE).at_most(WARP_SIZE)) - 1).to(UINT32)

    def thread_number(self, lane: Reg) -> Reg:
        number, node = super().thread_number(lane), self.node
        return number - number / node.pitch * (node.pitch - node.shape[0]) if node.pitch and node.shape else number

    def run(self) -> None:
        for memory in memories_of(self.node):
            if memory.space is Space.LOCAL:
                self.locals[memory] = self._per_warp(memory.dtype, memory.count * WARP_SIZE)
                fill_with_poison(self.code, self.locals[memory](), memory.count * WARP_SIZE)
        if self.returned is not None:
            self.returned.set(0)
        if self.rounds is not None and self.rounds.has_points and not is_full(self._existing).known:
            self.existing = self.keep(self._existing, lasting=True)  # `take_turn` goes straight on to another warp
        self.region(self.node.body, self.existing, self.next_warp)
        self.code.at(self.next_warp)
        for stream in self.streams.values():
            stream.fetch(lines=1 if self.suspends(self.node) else 2)  # barriers give each warp more turns

    def note_stream(self, node: Apply, offset: Reg, count: Reg) -> None:
        if node in self.function.streams:
            self.streams[node] = self.function.streams[node]
            self.streams[node].touch_in_turn(offset, count, self.warp, math.ceil(self.node.max_threads / WARP_SIZE))

    def kept_between_turns(self) -> Cell | None:
        return Cell(self._per_warp(INT64, 1)()) if self.loops and self.loops[-1].takes_turns else None

    def _per_warp(self, dtype: DType, count: int) -> Callable[[], Pointer]:
        return self.function.frame.per_warp(dtype.size * count, dtype, self.copies, lambda: self.warp)

    def frame_cell(self, dtype: DType, lanes: int) -> FrameCell:
        return FrameCell(self._per_warp(dtype, lanes or 1), lanes)

    def for_frame(self, reg: Reg, lanes: Reg) -> Reg:
        # Deadlock is found by comparing frames, so what inactive lanes compute must not show in them.
        is_compared = self.rounds is not None and self.rounds.spins and reg.lanes
        return lanes.as_lanes().select(reg, self.code.from_bits(0, reg.dtype)) if is_compared else reg

    def address(self, memory: Memory) -> Pointer:
        return self.locals[memory.root]().view(memory.dtype) if memory.space is Space.LOCAL else super().address(memory)

    def slot(self, number: int, dtype: DType, lanes: int) -> Cell:
        frame, size = self.function.frame, dtype.size * (lanes or 1)
        if number not in self.function.slots:
            self.function.slots[number] = frame.reserve(size * math.ceil(self.node.lanes / WARP_SIZE))
        return Cell(frame.at(self.warp * size + self.function.slots[number], dtype), lanes)

    def skip_later_warps(self, condition: Reg) -> None:
        if self.after_all_warps is not None and not condition.lanes:
            self.code.leave_if(condition, self.after_all_warps)

    def thread_indices(self, axis: int) -> Pointer:
        return self.function.thread_indices + (self.warp * WARP_SIZE + axis * MAX_THREADS)

    def exit_threads(self, lanes: Reg, is_return: bool) -> None:
        if self.rounds is not None:
            ended, how = self.rounds.ended.get(), abi.RETURNED if is_return else abi.RAN_OUT
            self.rounds.ended.set(ended | (lanes.ne(0) if ended.dtype is BOOL else lanes.ne(0).to(UINT8) * how))
        if self.returned is not None:
            self.returned.set(self.returned.get() | lanes)

    def barrier(self, node: Apply) -> None:
        code, rounds, mask = self.code, self.rounds, self.mask
        assert rounds is not None
        if self.active is not self.existing:
            existing = self.existing if isinstance(self.existing, Reg) else self.existing.get()
            alive = existing if self.returned is None else existing & ~self.returned.get()
            with code.when(mask.ne(alive), likely=False):
                self.stop(node.position, BARRIER_SKIPPED, mask)
        point = len(rounds.dispatch.cases) + 1
        with code.when(rounds.barrier.get().ne(point), likely=False):
            with code.when(rounds.waiting.get().ne(0), likely=False):
                self.stop(node.position, BARRIERS_DIFFER, mask, rounds.late_flag.get())
            rounds.barrier.set(point)
            rounds.late_flag.set(abi.HEAD_BYTES + self.function.barriers.index(node.position))
        self._suspend(rounds, rounds.waiting)

    def give_way(self, node: Apply, *details: Reg) -> None:
        assert self.rounds is not None
        with self.code.when(self.rounds.spinning.get().eq(0)):
            self.note(node.position, DEADLOCKED, self.mask)
        self._suspend(self.rounds, self.rounds.spinning)

    def take_turn(self) -> None:
        assert self.rounds is not None
        self._suspend(self.rounds, self.rounds.spinning, goes_straight_on=True)

    def _suspend(self, rounds: Rounds, group: Cell | FrameCell, goes_straight_on: bool = False) -> None:
        """If the next warp resumes here too, as is usual in a loop, it can do so with no dispatch."""
        code, point, resumed = self.code, len(rounds.dispatch.cases) + 1, self.code.label("resume")
        group.set(group.get() | (1 << self.warp.bits()))
        if rounds.has_points:
            rounds.resume_points(self.function, self.warp).set(point)
        if goes_straight_on and rounds.queue is not None:
            left = rounds.queue.left.get()
            code.leave_if(left.eq(0), self.next_warp, likely=False)
            following = rounds.resume_points(self.function, left.intrinsic("cttz", flag=True).view(INT64))
            code.leave_if(following.get().ne(point), self.next_warp, likely=False)
            rounds.queue.advance()
            code.goto(resumed)
        else:
            code.goto(self.next_warp)
        rounds.dispatch.add_case(point, resumed)
        code.at(resumed)
