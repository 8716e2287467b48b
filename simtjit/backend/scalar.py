"""The code of a block outside its `Threads` statements, and the rounds in which it runs their warps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from simtjit.backend import abi
from simtjit.backend.block import BlockFunction
from simtjit.backend.control import ControlFlow
from simtjit.backend.frame import FrameCell
from simtjit.backend.liveness import Liveness
from simtjit.backend.warps import Rounds, WarpCode
from simtjit.dtypes import BOOL, INT64, UINT8, UINT64, WARP_SIZE, DType
from simtjit.ir.launch import DEADLOCKED, MAX_WARPS, ROUNDS_BEFORE_PARKING
from simtjit.ir.nodes import Apply, Block, Threads
from simtjit.ops import OPS
from simtjit.vector.code import Cell
from simtjit.vector.reg import Reg


class ScalarCode(ControlFlow):
    def __init__(self, function: BlockFunction, root: Block) -> None:
        liveness = Liveness(root, lambda node: node.op == "yield")
        super().__init__(function, function.parameters, function.code.constant(0, INT64), liveness)
        self.root = root

    def run(self) -> None:
        finished = self.code.label("finished")
        self.block(self.root, self.active, finished, region_suspends=False)
        self.code.goto(finished)
        self.code.at(finished)
        self.function.leave(abi.State.FREE)

    def frame_cell(self, dtype: DType, lanes: int) -> FrameCell:
        return FrameCell(self.function.frame.per_warp(dtype.size * (lanes or 1), dtype, 1, self.warp), lanes)

    def give_way(self, node: Apply) -> None:
        self.note(node.position, DEADLOCKED, self.mask)
        self.function.park()

    def _thread_count(self, node: Threads) -> Reg:
        if node.shape:
            return self.code.constant(math.prod(node.shape), INT64)
        facts = self.function.geometry
        return (facts["threads"] - facts["block"] * facts["block_size"]).at_most(facts["block_size"])

    def threads(self, node: Threads) -> None:
        code, liveness = self.code, Liveness(node, lambda each: OPS[each.op].suspends)
        warps = (self._thread_count(node) + (WARP_SIZE - 1)) >> 5
        if node not in liveness.suspending and not self.function.seeded:
            with code.count(warps) as warp:
                WarpCode(self, node, liveness, warp, self._thread_count(node), None).run()
            return
        spins = self.suspends(node)

        def cell(dtype: DType, initial: Reg | int) -> Cell | FrameCell:
            made = self.cell(dtype, 0, lasting=spins)
            made.set(initial)
            return made

        ready, patience = cell(UINT64, code.constant(-1, UINT64) >> (64 - warps).bits()), cell(INT64, 0)
        rounds = Rounds(cell(UINT64, 0), cell(UINT64, 0), cell(INT64, 0), cell(INT64, 0), cell(BOOL, False), spins)
        if spins:
            with code.count(warps) as warp:
                rounds.resume_points(self.function, warp).set(0)
        with code.loop() as finished:
            barrier = rounds.barrier.get()
            with self._each_warp(ready.get()) as warp:
                body, start = WarpCode(self, node, liveness, warp, self._thread_count(node), rounds), code.label("warp")
                point = rounds.resume_points(self.function, warp).get() if spins else barrier
                rounds.dispatch = code.builder.switch(point.value, start)
                code.at(start)
                body.run()
            spinning = rounds.spinning.get() if spins else code.constant(0, UINT64)
            ready.set(spinning.ne(0).select(spinning, rounds.waiting.get()))
            code.leave_if(ready.get().eq(0), finished)
            with code.when(spinning.eq(0)):
                rounds.waiting.set(0)
                with code.when(rounds.some_returned.get(), likely=False):
                    self.function.frame.at(rounds.late_flag.get(), UINT8).store(code.constant(1, UINT8))
            if spins:
                rounds.spinning.set(0)
                patience.set(patience.get() + spinning.ne(0).to(INT64))
                with code.when(patience.get().eq(ROUNDS_BEFORE_PARKING)):
                    patience.set(0)
                    self.function.park()

    @contextmanager
    def _each_warp(self, ready: Reg) -> Iterator[Reg]:
        code = self.code
        if not self.function.seeded:
            with code.each_bit(ready) as warp:
                yield warp.view(INT64)
            return
        with code.count(MAX_WARPS) as place:
            warp = ((self.function.launch + abi.ORDERS).load_address(INT64) + place).load()
            with code.when(((ready >> warp.bits()) & 1).ne(0)):
                yield warp
