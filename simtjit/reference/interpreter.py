"""Runs one block. A warp is a generator that yields at each barrier."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simtjit.dtypes import WARP_SIZE
from simtjit.ir.launch import BARRIER_SKIPPED, BARRIERS_DIFFER, TIMED_OUT, Fault, Grid, fault_at
from simtjit.ir.nodes import (
    Apply,
    Block,
    Constant,
    If,
    Jump,
    Loop,
    Memory,
    Program,
    Region,
    Space,
    Target,
    Threads,
    Value,
)
from simtjit.ops import OPS, exact
from simtjit.ops.registry import Lanes

Mask = NDArray[np.bool_]
Elements = tuple[NDArray[Any], int]  # a flat array, and the place in it of offset 0


class Stop(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class BlockRun:
    """One block of a launch. `late_barriers` collects the barriers that opened after some threads had returned."""

    def __init__(self, grid: Grid, number: int, memories: dict[Memory, Elements], deadline: float | None) -> None:
        self.grid, self.number, self.deadline = grid, number, deadline
        self.memories = dict(memories)
        self.shape = grid.block
        self.late_barriers: list[Apply] = []

    def run(self, program: Program, values: dict[Value, Lanes]) -> None:
        scalar_unit = WarpRun(self, 0, dict(values), np.arange(WARP_SIZE) == 0)
        scalar_unit.check_deadline(program)
        for _ in scalar_unit.run(program.root):
            raise AssertionError("only SIMT code has barriers")

    def run_threads(self, threads: Threads, values: dict[Value, Lanes]) -> None:
        self.shape = threads.shape or self.grid.block
        count = math.prod(threads.shape) if threads.shape else self.grid.threads_in(self.number)
        firsts = range(0, count, WARP_SIZE)
        warps = [
            WarpRun(self, first // WARP_SIZE, dict(values), first + np.arange(WARP_SIZE) < count) for first in firsts
        ]
        running = [(warp, warp.run(threads)) for warp in warps]
        while running:
            waiting, barrier = [], None
            for warp, steps in running:
                reached = next(steps, None)
                if reached is not None:
                    if barrier not in (None, reached):
                        warp.stop(reached, BARRIERS_DIFFER, warp.active)
                    barrier = reached
                    waiting.append((warp, steps))
            if barrier is not None and sum(warp.active.sum() for warp, _ in waiting) < count:
                self.late_barriers.append(barrier)
            running = waiting


class WarpRun:
    def __init__(self, block: BlockRun, number: int, values: dict[Value, Lanes], lanes: Mask) -> None:
        self.block, self.number, self.values = block, number, values
        self.active = self.alive = lanes
        self.private: dict[Memory, Elements] = {}
        self.arrivals: dict[Target, list[tuple[Mask, list[Lanes]]]] = {}

    def geometry(self, name: str) -> int:
        block = self.block
        family, _, axis = name.partition(".")
        if not axis:
            facts = {"block": block.number, "warp": self.number, "threads": block.grid.threads}
            return facts.get(name, math.prod(block.shape))
        position = tuple(map(int, np.unravel_index(block.number, block.grid.blocks, order="F")))
        return {"block_idx": position, "block_dim": block.shape, "grid_dim": block.grid.blocks}[family][
            "xyz".index(axis)
        ]

    def locate(self, memory: Memory, offsets: Lanes) -> tuple[NDArray[Any], Lanes]:
        is_local = memory.space is Space.LOCAL
        owner = self.private if is_local else self.block.memories
        if memory not in owner:
            owner[memory] = _fresh(memory, WARP_SIZE if is_local else 1), 0
        elements, origin = owner[memory]
        return elements, offsets + (np.arange(WARP_SIZE) * memory.count if is_local else origin)

    def fault(self, node: Apply, lanes: Mask, *details: Lanes) -> None:
        if (lanes & self.active).any():
            self.stop(node, node.attrs, lanes & self.active, *details)

    def stop(self, node: Any, problem: Any, lanes: Mask, *details: Lanes) -> None:
        lane = int(lanes.argmax())
        thread = self.number * WARP_SIZE + lane
        raise Stop(fault_at(node.position, problem, self.block.number, thread, [each[lane] for each in details]))

    def check_deadline(self, node: Loop | Program) -> None:
        if self.block.deadline is not None and time.monotonic() > self.block.deadline:
            self.stop(node, TIMED_OUT, self.active)

    def read(self, value: Value) -> Lanes:
        return exact.filled(value.bits, value.dtype, WARP_SIZE) if isinstance(value, Constant) else self.values[value]

    def run(self, target: Block | Threads) -> Iterator[Apply]:
        self.arrivals[target] = []
        yield from self._region(target.body)
        self._rejoin(target)

    def _rejoin(self, target: Target) -> None:
        """Make active the lanes that jumped to `target`, each with the values that it brought."""
        self.active = np.zeros(WARP_SIZE, bool)
        for order, (lanes, brought) in enumerate(self.arrivals[target]):
            self.active = self.active | lanes
            for value, content in zip(target.values, brought, strict=True):
                self.values[value] = exact.where(lanes, content, self.values[value]) if order else content
        self.arrivals[target] = []

    def _region(self, region: Region) -> Iterator[Apply]:
        for statement in region.statements:
            if isinstance(statement, Threads):
                self.block.run_threads(statement, self.values)
            elif isinstance(statement, Block):
                yield from self.run(statement)
                if not self.active.any():
                    return
            elif OPS[statement.op].suspends:
                if (self.active != self.alive).any():
                    self.stop(statement, BARRIER_SKIPPED, self.active)
                yield statement
            else:
                result = OPS[statement.op].reference(self, statement, *map(self.read, statement.operands))
                if statement.result is not None:
                    assert result.dtype == statement.dtype.numpy, f"{statement.op} gave {result.dtype}"
                    self.values[statement.result] = result
        end = region.end
        if isinstance(end, Jump):
            self.arrivals[end.target].append((self.active, [self.read(each) for each in end.operands]))
            if isinstance(end.target, Threads):
                self.alive = self.alive & ~self.active
        elif isinstance(end, If):
            lanes, condition = self.active, self.read(end.condition)
            for side, taking in ((end.then, lanes & condition), (end.otherwise, lanes & ~condition)):
                if taking.any():
                    self.active = taking
                    yield from self._region(side)
        elif isinstance(end, Loop):
            self.arrivals[end] = [(self.active, [self.read(each) for each in end.initial])]
            while self.arrivals[end]:
                self._rejoin(end)
                self.check_deadline(end)
                yield from self._region(end.body)


def _fresh(memory: Memory, copies: int) -> NDArray[Any]:
    if memory.space is Space.TABLE:
        return np.array(memory.contents, f"u{memory.dtype.size}").view(memory.dtype.numpy)
    return exact.filled(memory.dtype.poison, memory.dtype, memory.count * copies)
