"""Runs SIMT code as a loop over the block's warps. A warp suspends at a barrier, and is resumed in the next round."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping

from llvmlite import ir

from simtjit.backend.block import BlockFunction
from simtjit.backend.control import ControlFlow, Held
from simtjit.backend.frame import FrameCell, fill_with_poison
from simtjit.backend.liveness import Liveness
from simtjit.dtypes import ALL_LANES, BOOL, INT64, UINT8, UINT32, UINT64, WARP_SIZE, DType
from simtjit.ir.launch import BARRIER_SKIPPED, BARRIERS_DIFFER
from simtjit.ir.nodes import Apply, Block, Memory, Node, Region, Space, Threads, Value, memories_of
from simtjit.ops.threads import MAX_THREADS
from simtjit.vector.code import Cell, Pointer
from simtjit.vector.reg import Reg


class ScalarCode(ControlFlow):
    """The code of a block outside its `Threads` statements."""

    def run(self, root: Block, done: ir.Block) -> None:
        self.block(root, self.active, done, region_suspends=False)
        self.code.goto(done)

    def threads(self, node: Threads) -> None:
        code, facts = self.code, self.function.geometry
        if node.shape:
            count = code.constant(math.prod(node.shape), INT64)
        else:
            count = (facts["threads"] - facts["block"] * facts["block_size"]).at_most(facts["block_size"])
        warps, liveness = (count + (WARP_SIZE - 1)) >> 5, Liveness(node)
        if node in liveness.suspending:
            self._in_rounds(node, liveness, count, warps)
            return
        with code.count(warps) as warp:
            WarpCode(self.function, self.values, node, liveness, warp, count, None).run()

    def _in_rounds(self, node: Threads, liveness: Liveness, count: Reg, warps: Reg) -> None:
        code = self.code
        rounds = Rounds(self.function)
        rounds.waiting.set(code.constant(-1, UINT64) >> (64 - warps).bits())
        with code.loop() as finished:
            ready, resume_at = rounds.waiting.get(), rounds.barrier.get()
            code.leave_if(ready.eq(0), finished)
            rounds.waiting.set(0)
            with code.each_bit(ready) as warp:
                start = code.label("warp")
                body = WarpCode(self.function, self.values, node, liveness, warp.view(INT64), count, rounds)
                rounds.dispatch = code.builder.switch(resume_at.value, start)
                code.at(start)
                body.run()
            with code.when(rounds.some_returned.get() & rounds.waiting.get().ne(0), likely=False):
                self.function.frame.at(rounds.late_flag.get(), UINT8).store(code.constant(1, UINT8))


class Rounds:
    """The state of a block's warps between barriers."""

    def __init__(self, function: BlockFunction) -> None:
        code = function.code
        self.waiting = code.cell(UINT64)  # a bit for each warp at the barrier
        self.barrier = code.cell(INT64, initial=0)  # where they resume; 0 is the start
        self.late_flag = code.cell(INT64, initial=0)
        self.some_returned = code.cell(BOOL, initial=False)
        self.dispatch: ir.SwitchInstr = None
        self.count = 0


class WarpCode(ControlFlow):
    def __init__(
        self,
        function: BlockFunction,
        outer: Mapping[Value, Held | Apply],
        node: Threads,
        liveness: Liveness,
        warp: Reg,
        thread_count: Reg,
        rounds: Rounds | None,
    ) -> None:
        super().__init__(function, outer, warp)
        self.node, self.liveness, self.rounds = node, liveness, rounds
        self.next_warp = self.code.label("next_warp")
        self.copies = math.ceil(node.max_threads / WARP_SIZE) if rounds else 1
        if thread_count.known is not None and thread_count.known % WARP_SIZE == 0:
            self.existing = self.code.constant(ALL_LANES, UINT32)
        else:
            self.existing = ((1 << (thread_count - warp * WARP_SIZE).at_most(WARP_SIZE)) - 1).to(UINT32)
        self.locals: dict[Memory, Callable[[], Pointer]] = {}
        self.returned = self.cell(UINT32, 0, lasting=True) if rounds and node in self.uniformity.divergent else None

    def run(self) -> None:
        for memory in memories_of(self.node):
            if memory.space is Space.LOCAL:
                self.locals[memory] = self._per_warp(memory.dtype, memory.count * WARP_SIZE)
                fill_with_poison(self.code, self.locals[memory](), memory.count * WARP_SIZE)
        if self.returned is not None:
            self.returned.set(0)
        self.region(self.node.body, self.existing, self.next_warp)
        self.code.at(self.next_warp)

    def _per_warp(self, dtype: DType, count: int) -> Callable[[], Pointer]:
        return self.function.frame.per_warp(dtype.size * count, dtype, self.copies, self.warp)

    def suspends(self, part: Node | Region) -> bool:
        return part in self.liveness.suspending

    def cell(self, dtype: DType, lanes: int, lasting: bool) -> Cell | FrameCell:
        return FrameCell(self._per_warp(dtype, lanes or 1), lanes) if lasting else self.code.cell(dtype, lanes)

    def define(self, value: Value, reg: Reg) -> None:
        survives = self.liveness.survives(value)
        self.values[value] = self.liveness.recomputed[value] if self._recomputes(value) else self.keep(reg, survives)

    def _recomputes(self, value: Value) -> bool:
        return self.rounds is not None and value in self.liveness.recomputed

    def address(self, memory: Memory) -> Pointer:
        return self.locals[memory]() if memory.space is Space.LOCAL else super().address(memory)

    def thread_indices(self, axis: int) -> Pointer:
        return self.function.thread_indices.view(UINT32) + (self.warp * WARP_SIZE + axis * MAX_THREADS)

    def exit_threads(self, lanes: Reg) -> None:
        if self.rounds is not None:
            self.rounds.some_returned.set(self.rounds.some_returned.get() | lanes.ne(0))
        if self.returned is not None:
            self.returned.set(self.returned.get() | lanes)

    def barrier(self, node: Apply) -> None:
        code, rounds, mask = self.code, self.rounds, self.mask
        assert rounds is not None
        stop = functools.partial(self.stop, node.position)
        if self.active is not self.existing:
            alive = self.existing if self.returned is None else self.existing & ~self.returned.get()
            with code.when(mask.ne(alive), likely=False):
                stop(BARRIER_SKIPPED, mask)
        rounds.count += 1
        waiting = rounds.waiting.get()
        with code.when(waiting.ne(0) & rounds.barrier.get().ne(rounds.count), likely=False):
            stop(BARRIERS_DIFFER, mask)
        flags = self.function.late_flags
        if node.position not in flags:
            flags[node.position] = self.function.frame.reserve(1)
        rounds.waiting.set(waiting | (1 << self.warp.bits()))
        rounds.barrier.set(rounds.count)
        rounds.late_flag.set(flags[node.position])
        code.goto(self.next_warp)
        resumed = code.label("resume")
        rounds.dispatch.add_case(rounds.count, resumed)
        code.at(resumed)
