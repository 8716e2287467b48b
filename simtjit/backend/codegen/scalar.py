"""The code of a block outside its `Threads` statements, and the rounds in which it runs their warps."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from simtjit.backend.codegen import abi
from simtjit.backend.codegen.block import BlockFunction
from simtjit.backend.codegen.control import ControlFlow
from simtjit.backend.codegen.frame import FrameCell
from simtjit.backend.codegen.liveness import Liveness
from simtjit.backend.codegen.warps import Queue, Rounds, WarpCode
from simtjit.execution.launch import DEADLOCKED, MAX_WARPS, ROUNDS_BEFORE_PARKING
from simtjit.ir.nodes import Apply, Block, Loop, Node, Threads, applies, walk
from simtjit.support.dtypes import BOOL, INT64, UINT8, UINT64, WARP_SIZE, DType
from simtjit.vector.code import Cell
from simtjit.vector.reg import Reg


class ScalarCode(ControlFlow):
    def __init__(self, function: BlockFunction, root: Block) -> None:
        liveness = Liveness(root, lambda node: isinstance(node, Apply) and node.op.yields)
        super().__init__(function, function.parameters, function.code.constant(0, INT64), liveness)
        self.root = root

    def run(self) -> None:
        finished = self.code.label("finished")
        self.block(self.root, self.active, finished, region_suspends=False)
        self.code.goto(finished)
        self.code.at(finished)
        self.function.leave(abi.State.FREE)

    def frame_cell(self, dtype: DType, lanes: int) -> FrameCell:
        return FrameCell(self.function.frame.per_warp(dtype.size * (lanes or 1), dtype, 1, lambda: self.warp), lanes)

    def give_way(self, node: Apply, *details: Reg) -> None:
        self.note(node.position, node.attrs or DEADLOCKED, self.mask, *details)
        self.function.park()

    def _thread_count(self, node: Threads) -> Reg:
        if node.is_counted:
            return self.thread_count().get()
        if node.shape and not node.is_ragged:
            return self.code.constant(node.lanes, INT64)
        facts = self.function.geometry
        return (facts["threads"] - facts["block"] * facts["block_size"]).at_most(facts["block_size"])

    def threads(self, node: Threads) -> None:
        code, liveness = self.code, Liveness(node, _suspends_a_warp)
        warps = (self._thread_count(node) + (WARP_SIZE - 1)) >> 5
        if node not in liveness.suspending and not self.function.seeded:
            after = code.label("after_all_warps")
            with code.count(warps) as warp:
                body = WarpCode(self, node, liveness, warp, self._thread_count(node), None)
                body.after_all_warps = after
                body.run()
            code.goto(after)
            code.at(after)
            return
        spins = self.suspends(node)

        def cell(dtype: DType, initial: Reg | int) -> Cell | FrameCell:
            made = self.cell(dtype, 0, lasting=spins)
            made.set(initial)
            return made

        ready, patience = cell(UINT64, code.constant(-1, UINT64) >> (64 - warps).bits()), cell(INT64, 0)
        has_barriers = any(each.op.is_barrier for each in applies(node))
        ways = UINT8 if has_barriers else BOOL
        rounds = Rounds(cell(UINT64, 0), cell(UINT64, 0), cell(INT64, 0), cell(INT64, 0), cell(ways, False), spins)
        rounds.has_points = spins or any(isinstance(each, Loop) and each.takes_turns for each in walk(node))
        if rounds.has_points:
            with code.count(warps) as warp:
                rounds.resume_points(self.function, warp).set(0)
        with code.loop() as finished:
            barrier = rounds.barrier.get()
            with self._each_warp(ready.get(), rounds) as current:
                body, start = (
                    WarpCode(self, node, liveness, current, self._thread_count(node), rounds),
                    code.label("warp"),
                )
                point = rounds.resume_points(self.function, current.get()).get() if rounds.has_points else barrier
                rounds.dispatch = code.builder.switch(point.value, start)
                code.at(start)
                body.run()
            spinning = rounds.spinning.get() if rounds.has_points else code.constant(0, UINT64)
            ready.set(spinning.ne(0).select(spinning, rounds.waiting.get()))
            code.leave_if(ready.get().eq(0), finished)
            with code.when(spinning.eq(0)):
                rounds.waiting.set(0)
                with code.when(rounds.ended.get().ne(0) if has_barriers else rounds.ended.get(), likely=False):
                    flag = self.function.frame.at(rounds.late_flag.get(), UINT8)
                    flag.store(flag.load() | rounds.ended.get() if has_barriers else code.constant(1, UINT8))
            rounds.spinning.set(0)
            if spins:
                patience.set(patience.get() + spinning.ne(0).to(INT64))
                with code.when(patience.get().eq(ROUNDS_BEFORE_PARKING)):
                    patience.set(0)
                    self.function.park()

    @contextmanager
    def _each_warp(self, ready: Reg, rounds: Rounds) -> Iterator[Cell]:
        code = self.code
        if not self.function.seeded:
            rounds.queue = Queue(code.cell(UINT64, initial=ready), code.cell(INT64))
            with code.loop() as done:
                code.leave_if(rounds.queue.left.get().eq(0), done)
                rounds.queue.advance()
                yield rounds.queue.current
            return
        with code.count(MAX_WARPS) as place:
            warp = ((self.function.launch + abi.ORDERS).load_address(INT64) + place).load()
            with code.when(((ready >> warp.bits()) & 1).ne(0)):
                yield code.cell(INT64, initial=warp)


def _suspends_a_warp(node: Node) -> bool:
    return (isinstance(node, Apply) and node.op.suspends) or (isinstance(node, Loop) and node.takes_turns)
