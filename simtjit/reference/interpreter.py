"""Runs one block. A warp is a generator that yields where it suspends, and so is a block."""

from __future__ import annotations

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simtjit.execution.launch import (
    BARRIER_SKIPPED,
    BARRIERS_DIFFER,
    DEADLOCKED,
    MAX_PRINTED_WORDS,
    ROUNDS_BEFORE_PARKING,
    TIMED_OUT,
    TURNS_BEFORE_PARKING,
    Fault,
    Launch,
    Printed,
    Problem,
    fault_at,
)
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
from simtjit.ops import exact
from simtjit.ops.registry import Lanes
from simtjit.support.dtypes import WARP_SIZE
from simtjit.support.errors import Position
from simtjit.support.progress import Progress

Mask = NDArray[np.bool_]
Elements = tuple[NDArray[Any], int]  # a flat array, and the place in it of offset 0


class Stop(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


@dataclass
class Device:
    """What the blocks of a launch share."""

    launch: Launch
    memories: dict[Memory, Elements]
    deadline: float
    progress: Progress
    started: int = 0  # blocks
    late_barriers: dict[Position, bool] = field(default_factory=dict)  # whether each was skipped
    printed: list[Printed] = field(default_factory=list)
    printed_words: dict[int, int] = field(default_factory=dict)  # by core


class BlockRun:
    """One core of a block. `core` is the block's place among those under way, and `member` the core's in the block."""

    def __init__(self, device: Device, number: int, core: int, member: int, memories: dict[Memory, Elements]) -> None:
        self.device, self.grid, self.number, self.core = device, device.launch.grid, number, core
        self.member, self.memories = member, memories
        self.shape = self.grid.block
        self.warps: list[WarpRun] = []
        self.if_deadlocked: Fault | None = None  # where the block last waited
        self.last_seen: Callable[[], Fault] | None = None  # at the head of a loop

    def run(self, program: Program, values: dict[Value, Lanes]) -> Iterator[Apply]:
        scalar_unit = WarpRun(self, 0, dict(values), np.arange(WARP_SIZE) == 0)
        self.warps = [scalar_unit]
        scalar_unit.check_deadline(program.position)
        for wait in scalar_unit.run(program.root):
            assert isinstance(wait, Apply)
            if len(self.warps) == 1:
                problem, details = wait.attrs or DEADLOCKED, map(scalar_unit.read, wait.operands)
                self.if_deadlocked = scalar_unit.fault_at(wait.position, problem, scalar_unit.active, *details)
            yield wait
        self.if_deadlocked = self.last_seen = None

    def run_threads(self, threads: Threads, values: dict[Value, Lanes]) -> Iterator[Apply]:
        self.shape = threads.shape or self.grid.block
        count = math.prod(threads.shape) if threads.shape else self.grid.threads_in(self.number)
        count = self.warps[0].thread_count if threads.is_counted else count
        numbers = [number for number in self.device.launch.warp_order() if number * WARP_SIZE < count]
        warps = [WarpRun(self, each, dict(values), each * WARP_SIZE + np.arange(WARP_SIZE) < count) for each in numbers]
        self.warps += warps
        steps = {warp: warp.run(threads) for warp in warps}
        ready, waiting, barrier, patience = warps, set(), None, ROUNDS_BEFORE_PARKING
        while ready:
            spinning: dict[WarpRun, Apply] = {}
            turning: list[WarpRun] = []
            for warp in ready:
                reached = next(steps[warp], None)
                if isinstance(reached, Loop):
                    turning.append(warp)
                elif reached is not None and reached.op.yields:
                    spinning[warp] = reached
                elif reached is not None:
                    if barrier is not None and barrier is not reached:
                        fault = warp.fault_at(reached.position, BARRIERS_DIFFER, warp.active)
                        raise Stop(fault._replace(other=barrier.position))
                    barrier = reached
                    waiting.add(warp)
            if turning:  # no program has both turns and waits
                ready = turning
                continue
            if spinning:
                ready, patience = list(spinning), patience - 1
                if not patience:
                    patience, wait = ROUNDS_BEFORE_PARKING, spinning[ready[0]]
                    self.if_deadlocked = ready[0].fault_at(wait.position, DEADLOCKED, ready[0].active)
                    yield wait
                continue
            if barrier is not None and sum(warp.active.sum() for warp in waiting) < count:
                late = self.device.late_barriers
                late[barrier.position] = late.get(barrier.position, False) or any(each.ran_out for each in warps)
            ready, waiting, barrier = [warp for warp in warps if warp in waiting], set(), None
        del self.warps[1:]

    def state(self, needed: set[Value]) -> Iterator[Any]:
        """Yield, as bytes, everything of the block's own that its future depends on."""
        yield str(self.number).encode()
        for warp in self.warps:
            yield warp.active
            for value, lanes in warp.defined_in.items():
                if value in needed:
                    yield lanes
                    yield exact.raw(warp.values[value])[lanes]
        owned = [self.memories, *(warp.private for warp in self.warps)]
        yield from (
            exact.raw(each[memory][0]) for each in owned for memory in each if memory not in self.device.memories
        )


class Cores:
    """A block's cores, which take turns."""

    def __init__(self, device: Device, program: Program, number: int, core: int) -> None:
        self.number, memories = number, dict(device.memories)
        self.members = [BlockRun(device, number, core, member, memories) for member in range(len(program.cores))]

    def run(self, program: Program, values: dict[Value, Lanes]) -> Iterator[None]:
        """Yield where the block is parked."""
        steps = [each.run(program, values) for each in self.members]
        for turn in itertools.count(1):
            if not (steps := [each for each in steps if next(each, None) is not None]):
                return
            if len(self.members) == 1 or turn % TURNS_BEFORE_PARKING == 0:
                yield

    @property
    def waits(self) -> list[Fault]:
        return [each.if_deadlocked for each in self.members if each.if_deadlocked]


class WarpRun:
    def __init__(self, block: BlockRun, number: int, values: dict[Value, Lanes], lanes: Mask) -> None:
        self.block, self.number, self.values = block, number, values
        self.active = self.alive = lanes
        self.thread_count = 0
        self.ran_out = False  # some lanes have ended, and not by an early `return`
        self.defined_in: dict[Value, Mask] = {}
        self.private: dict[Memory, Elements] = {}
        self.arrivals: dict[Target, list[tuple[Mask, list[Lanes]]]] = {}

    def geometry(self, name: str) -> int:
        block, grid = self.block, self.block.grid
        family, _, axis = name.partition(".")
        if not axis:
            facts = {"block": block.number, "warp": self.number, "threads": grid.threads, "blocks": grid.block_count}
            facts["core"] = block.member
            return facts.get(name, math.prod(block.shape))
        position = tuple(map(int, np.unravel_index(block.number, grid.blocks, order="F")))
        return {"block_idx": position, "block_dim": block.shape, "grid_dim": grid.blocks}[family]["xyz".index(axis)]

    def locate(self, memory: Memory, offsets: Lanes) -> tuple[NDArray[Any], Lanes]:
        is_local = memory.space is Space.LOCAL
        owner = self.private if is_local else self.block.memories
        if memory.root not in owner:
            owner[memory.root] = _fresh(memory.root, WARP_SIZE if is_local else 1), 0
        elements, origin = owner[memory.root]
        if memory.parent is not None:
            raw, dtype = elements.view(np.uint8), memory.dtype
            elements = raw[: raw.size - raw.size % dtype.size].view(np.uint8 if dtype.kind == "bool" else dtype.numpy)
        return elements, offsets + (np.arange(WARP_SIZE) * memory.root.count if is_local else origin)

    def fault(self, node: Apply, lanes: Mask, *details: Lanes) -> None:
        if (lanes & self.active).any():
            raise Stop(self.fault_at(node.position, node.attrs, lanes & self.active, *details))

    def record(self, node: Apply, *values: Lanes) -> None:
        device, core = self.block.device, self.block.core
        for lane in np.flatnonzero(self.active):
            if device.printed_words.setdefault(core, 0) <= MAX_PRINTED_WORDS:
                device.printed_words[core] += 2 + len(values)
                device.printed.append(Printed(self.block.number, node.attrs.pieces, [each[lane] for each in values]))

    def fault_at(self, position: Position, problem: Problem, lanes: Mask, *details: Lanes) -> Fault:
        lane = int(lanes.argmax())
        thread = self.number * WARP_SIZE + lane
        return fault_at(position, problem, self.block.number, thread, [each[lane] for each in details])

    def check_deadline(self, position: Position) -> None:
        now, device = time.monotonic(), self.block.device
        self.block.last_seen = functools.partial(self.fault_at, position, TIMED_OUT, self.active)
        if device.launch.watcher is None:
            device.progress.update(now, device.started)
        if now > device.deadline:
            raise Stop(self.block.last_seen())

    def read(self, value: Value) -> Lanes:
        return exact.filled(value.bits, value.dtype, WARP_SIZE) if isinstance(value, Constant) else self.values[value]

    def run(self, target: Block | Threads) -> Iterator[Apply | Loop]:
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
                self.defined_in[value] = self.active
        self.arrivals[target] = []

    def _region(self, region: Region) -> Iterator[Apply | Loop]:
        for statement in region.statements:
            if isinstance(statement, Threads):
                yield from self.block.run_threads(statement, self.values)
            elif isinstance(statement, Block):
                yield from self.run(statement)
                if not self.active.any():
                    return
            elif statement.op.suspends:
                if statement.op.is_barrier and (self.active != self.alive).any():
                    raise Stop(self.fault_at(statement.position, BARRIER_SKIPPED, self.active))
                yield statement
            else:
                if self.block.device.launch.watcher is not None:
                    self.block.device.launch.watcher(self, statement)
                result = statement.op.reference(self, statement, *map(self.read, statement.operands))
                if statement.result is not None:
                    assert result.dtype == statement.dtype.numpy, f"{statement.op} gave {result.dtype}"
                    self.values[statement.result], self.defined_in[statement.result] = result, self.active
        end = region.end
        if isinstance(end, Jump):
            self.arrivals[end.target].append((self.active, [self.read(each) for each in end.operands]))
            if isinstance(end.target, Threads):
                self.alive = self.alive & ~self.active
                self.ran_out |= not end.is_return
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
                self.check_deadline(end.position)
                yield from self._region(end.body)
                if end.takes_turns and self.arrivals[end]:
                    yield end


def _fresh(memory: Memory, copies: int) -> NDArray[Any]:
    if memory.space is Space.TABLE:
        return np.array(memory.contents, f"u{memory.dtype.size}").view(memory.dtype.numpy)
    return exact.filled(memory.dtype.poison, memory.dtype, memory.count * copies)
