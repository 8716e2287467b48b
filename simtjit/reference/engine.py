"""Runs a launch on the interpreter, in the order that the compiled engine has with one worker."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

import numpy as np

from simtjit.execution.deadlock import History, Judge, digest
from simtjit.execution.launch import GRACE_AFTER_FAULT, Fault, LateBarrier, Launch, Outcome
from simtjit.execution.stop_report import explain_interrupt
from simtjit.ir.nodes import Program, Space, memories_of
from simtjit.ir.usage import needed_values
from simtjit.ops import exact
from simtjit.reference.interpreter import Cores, Device, Stop
from simtjit.support.dtypes import BOOL, WARP_SIZE
from simtjit.support.progress import Progress


def run(program: Program, launch: Launch) -> Outcome:
    scheduler = _Scheduler(program, launch)
    device = scheduler.device
    try:
        with np.errstate(all="ignore"):
            scheduler.run()
    except BaseException as interrupt:
        stops = [each.last_seen() for block, _ in scheduler.parked.values() for each in block.members if each.last_seen]
        explain_interrupt(interrupt, program.name, stops, device.started, launch.grid.block_count)
        raise
    finally:
        device.progress.clear()
    late = [LateBarrier(*each) for each in device.late_barriers.items()]
    return Outcome(scheduler.faults, late, sorted(device.printed, key=lambda line: line.block))


class _Scheduler:
    def __init__(self, program: Program, launch: Launch) -> None:
        self.program, self.launch = program, launch
        memories = {
            memory: (raw if memory.dtype is BOOL else raw.view(memory.dtype.numpy), origin)
            for memory, (raw, origin) in launch.spans(program).items()
        }
        for memory in memories_of(program.root):
            if memory.space is Space.GRID:
                memories[memory] = np.zeros(memory.count, memory.dtype.numpy), 0
        deadline = time.monotonic() + (launch.timeout or math.inf)
        self.device = Device(launch, memories, deadline, Progress(program.name, launch.grid.block_count))
        self.values = {
            value: exact.filled(launch.words[place] % (1 << value.dtype.bits), value.dtype, WARP_SIZE)
            for value, place in program.parameters.values.items()
        }
        self.limit = launch.grid.block_count  # blocks from this number up must stop
        self.unstarted = self._numbers()
        self.parked: dict[int, tuple[Cores, Iterator[None]]] = {}  # by core
        self.faults: list[Fault] = []

    def _numbers(self) -> Iterator[int]:
        order, first = self.launch.block_order(), 0
        while first < self.limit:
            yield from (first + place for place in order if first + place < self.limit)
            first += len(order)

    def run(self) -> None:
        history, needed = History(), needed_values(self.program.root)

        def blocks() -> bytes:
            cores = (each for _, (block, _) in sorted(self.parked.items()) for each in block.members)
            return digest(part for each in cores for part in each.state(needed))

        def memory() -> bytes:
            own = (each for memory, (each, _) in self.device.memories.items() if memory.space is Space.GRID)
            return digest([*own, *self.launch.contents(self.program, self.program.parameters.arrays)])

        judge = Judge(lambda: not self._sweep() and bool(self.parked), blocks, memory)
        while (progressed := self._sweep()) or self.parked:
            if not progressed and history.repeats(blocks()) and judge.is_due() and judge.finds_deadlock():
                self.faults += [fault for block, _ in self.parked.values() for fault in block.waits]
                return

    def _sweep(self) -> bool:
        """Give each parked block a turn, and start one new block. Say whether any started or ended."""
        progressed = has_claimed = False
        for core in range(min(self.launch.window, max(self.parked, default=-1) + 2)):
            if core not in self.parked:
                number = None if has_claimed else next(self.unstarted, None)
                has_claimed = True
                if number is None:
                    continue
                block, self.device.started = Cores(self.device, self.program, number, core), self.device.started + 1
                self.parked[core], progressed = (block, block.run(self.program, self.values)), True
            if not self._resume(*self.parked[core]):
                del self.parked[core]
                progressed = True
        return progressed

    def _resume(self, block: Cores, steps: Iterator[None]) -> bool:
        if self.faults:
            if block.number >= self.limit:
                return False
            if block.waits:
                self.device.deadline = min(self.device.deadline, time.monotonic() + GRACE_AFTER_FAULT)
        try:
            return next(steps, True) is None
        except Stop as stop:
            self.faults.append(stop.fault)
            self.limit = 0 if stop.fault.kind == "timeout" else min(self.limit, block.number)
            return False
