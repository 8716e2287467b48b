"""Lowers structured control flow to branches and masks. This is the one owner of the mask.

Code is emitted so that at least one lane is active in it. Lanes that jump to a divergent target are *parked*: the
target's cells remember them and their values, and control goes on to `done`, the label of whatever runs next.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from llvmlite import ir

from simtjit.backend.codegen import abi
from simtjit.backend.codegen.block import BlockFunction
from simtjit.backend.codegen.frame import FrameCell
from simtjit.backend.codegen.liveness import Liveness
from simtjit.execution.launch import TIMED_OUT, Problem
from simtjit.ir.nodes import (
    Apply,
    Block,
    Constant,
    If,
    Jump,
    Loop,
    Memory,
    Node,
    Region,
    Space,
    Target,
    Threads,
    Value,
    walk,
)
from simtjit.support.dtypes import BOOL, INT64, UINT32, WARP_SIZE, DType
from simtjit.support.errors import Position
from simtjit.vector.code import Cell, Indexable, Pointer
from simtjit.vector.reg import Reg

Held = Reg | Cell | FrameCell
MAX_UNROLLED_TRIPS, MAX_UNROLLED_NODES, MAX_COPIES = 32, 40, 4
MAX_EARLY_BLENDS = 4
MAX_STRAIGHT_INSTRUCTIONS = 400


@dataclass
class Landing:
    """Where jumps to one target leave their lanes and values."""

    label: ir.Block
    lanes: Cell | FrameCell | None
    slots: list[Cell | FrameCell]
    defaults: Sequence[Value | None] = ()  # what each slot holds from the start, so that a jump need not bring it


class ControlFlow:
    """Emits a block's scalar code or a warp's code. The subclass for each knows how it suspends."""

    def __init__(
        self, function: BlockFunction, values: Mapping[Value, Held | Apply], warp: Held, liveness: Liveness
    ) -> None:
        self.function, self.code, self.uniformity = function, function.code, function.uniformity
        self.values, self._warp, self.liveness = dict(values), warp, liveness
        self.landings: dict[Target, Landing] = {}
        self.active: Held = self.code.constant(1, UINT32)
        self.loops: list[Loop] = []  # around the code being emitted

    @property
    def warp(self) -> Reg:
        return _get(self._warp)

    def suspends(self, part: Node | Region) -> bool:
        return part in self.liveness.suspending

    def cell(self, dtype: DType, lanes: int, lasting: bool) -> Cell | FrameCell:
        return self.frame_cell(dtype, lanes) if lasting else self.code.cell(dtype, lanes)

    def frame_cell(self, dtype: DType, lanes: int) -> FrameCell:
        raise NotImplementedError

    def for_frame(self, reg: Reg, lanes: Reg) -> Reg:
        """Return what to keep in the frame for a value that `lanes` define."""
        return reg

    def define(self, value: Value, reg: Reg) -> None:
        if value in self.liveness.recomputed and self.allows("rematerialisation"):
            self.values[value] = self.liveness.recomputed[value]
        elif self.liveness.survives(value):
            self.values[value] = self.keep(self.for_frame(reg, self.mask), lasting=True)
        elif value in self.function.read_by_lane and type(reg) is Reg and reg.lanes and reg.dtype is not BOOL:
            self.values[value] = Indexable(reg)
        else:
            self.values[value] = reg

    def threads(self, node: Threads) -> None:
        raise NotImplementedError

    def take_turn(self) -> None:
        raise NotImplementedError

    def exit_threads(self, lanes: Reg, is_return: bool) -> None:
        raise NotImplementedError

    # What operations see: `simtjit.vector.emitter.Emitter`.

    @property
    def mask(self) -> Reg:
        return _get(self.active)

    def allows(self, optimisation: str) -> bool:
        return optimisation not in self.function.disabled

    def address(self, memory: Memory) -> Pointer:
        return self.function.addresses[memory.root].view(memory.dtype)

    def extent(self, memory: Memory) -> Reg | None:
        root, ratio = memory.root, memory.root.dtype.size / memory.dtype.size
        if root.space is not Space.GLOBAL:
            return self.code.constant(int(root.count * ratio) * (WARP_SIZE if root.space is Space.LOCAL else 1), INT64)
        length = self.function.lengths.get(root)
        return None if length is None or ratio > 1 else length >> int(math.log2(1 / ratio))

    def thread_count(self) -> Cell:
        return Cell(self.function.frame.at(self.function.thread_count_place, INT64))

    def private_sum(self, memory: Memory) -> Pointer | None:
        return self.function.private_sums.get(memory)

    def note_stream(self, node: Apply, offset: Reg, count: Reg) -> None:
        if node in self.function.streams:
            self.function.streams[node].touch_window(offset, count)

    def kept_between_turns(self) -> Cell | None:
        return None

    def geometry(self, name: str) -> Reg:
        return self.warp if name == "warp" else self.function.geometry[name]

    def thread_indices(self, axis: int) -> Pointer:
        raise NotImplementedError

    def barrier(self, node: Apply) -> None:
        raise NotImplementedError

    def fault(self, node: Apply, lanes: Reg, *details: Reg) -> None:
        with self.code.when(lanes.ne(0), likely=False):
            self.stop(node.position, node.attrs, lanes, *details)

    def give_way(self, node: Apply, *details: Reg) -> None:
        raise NotImplementedError

    def record(self, node: Apply, *values: Reg) -> None:
        self.function.record(node, self.mask, values)

    def stop(self, position: Position, problem: Problem, lanes: Reg, *details: Reg) -> None:
        self.note(position, problem, lanes, *details)
        self.function.leave(abi.State.STOPPED)

    def note(self, position: Position, problem: Problem, lanes: Reg, *details: Reg) -> None:
        lane = lanes.lowest_bit()
        self.function.note(position, problem, self.thread_number(lane), [each.lane(lane) for each in details])

    def thread_number(self, lane: Reg) -> Reg:
        return self.warp * WARP_SIZE + lane.to(INT64)

    # Values.

    def read(self, value: Value) -> Reg:
        if isinstance(value, Constant):
            return self.code.from_bits(value.bits, value.dtype)
        held = self.values[value]
        return self._lower(held) if isinstance(held, Apply) else _get(held)

    def _lower(self, node: Apply) -> Reg:
        reg: Reg = node.op.lower(self, node, *map(self.read, node.operands))
        return reg if node.result is None else reg.spread(self._lanes(node.result))

    def _lanes(self, value: Value) -> int:
        return 0 if self.uniformity.is_uniform(value) else WARP_SIZE

    def keep(self, reg: Reg, lasting: bool) -> Held:
        if not lasting:
            return reg
        cell = self.cell(reg.dtype, reg.lanes, lasting)
        cell.set(reg)
        return cell

    # Control flow.

    def region(self, region: Region, mask: Held, done: ir.Block) -> None:
        for statement in region.statements:
            self.active = mask
            self._split_if_long()
            if isinstance(statement, Block):
                mask = self.block(statement, mask, done, self.suspends(region))
            elif isinstance(statement, Threads):
                self.threads(statement)
            elif statement.result is None:
                self._lower(statement)
            elif statement.op.is_lazy:
                self.values[statement.result] = statement
            else:
                self.define(statement.result, self._lower(statement))
        self.active = mask
        if isinstance(region.end, Jump):
            self.code.goto(self._jump(region.end, _get(mask)) or done)
        elif isinstance(region.end, If):
            self._branch(region.end, mask, done)
        elif isinstance(region.end, Loop):
            self._loop(region.end, mask, done)

    def _split_if_long(self) -> None:
        """LLVM's time is quadratic in a basic block's length. It cannot remove this branch, which does nothing."""
        if len(self.code.builder.block.instructions) > MAX_STRAIGHT_INSTRUCTIONS:
            with self.code.when(self.function.is_cancelled(), likely=False):
                self.code.builder.fence("seq_cst", "singlethread")

    def _open(self, target: Block | Loop) -> Landing:
        divergent = target in self.uniformity.divergent
        lasting = (divergent and self.suspends(target)) or (isinstance(target, Loop) and target.takes_turns)
        has_own_mask = divergent or target in self.uniformity.loses_lanes
        slots = [self.cell(value.dtype, self._lanes(value), lasting) for value in target.values]
        landing = Landing(self.code.label(), self.cell(UINT32, 0, lasting) if has_own_mask else None, slots)
        self.landings[target] = landing
        return landing

    def _jump(self, jump: Jump, lanes: Reg) -> ir.Block | None:
        """Hand `lanes` to the jump's target. Return its label if no others can be on their way to it."""
        target = jump.target
        if isinstance(target, Threads):
            self.exit_threads(lanes, jump.is_return)
            return None
        landing, divergent = self.landings[target], target in self.uniformity.divergent
        arriving = lanes.as_lanes() if target in self.uniformity.blends and jump.operands else None
        for slot, operand, default in itertools.zip_longest(landing.slots, jump.operands, landing.defaults):
            if operand == default:
                continue
            reg = self.read(operand)
            if arriving is not None:
                reg = arriving.select(reg, slot.get())
            elif isinstance(slot, FrameCell):
                reg = self.for_frame(reg, lanes)
            slot.set(reg)
        if landing.lanes is not None:
            landing.lanes.set(landing.lanes.get() | lanes if divergent else lanes)
        return None if divergent else landing.label

    def block(self, block: Block, mask: Held, done: ir.Block, region_suspends: bool) -> Held:
        landing, divergent = self._open(block), block in self.uniformity.divergent
        if divergent:
            assert landing.lanes is not None
            landing.lanes.set(0)
            landing.defaults = self._defaults(block)
            for value, slot, default in zip(block.values, landing.slots, landing.defaults, strict=True):
                slot.set(self.code.from_bits(0, value.dtype) if default is None else self.read(default))
        self.region(block.body, mask, landing.label if divergent else done)
        self.code.at(landing.label)
        if landing.lanes is not None:
            arrived = landing.lanes.get()
            self.code.leave_if(arrived.eq(0), done)
            if block in self.uniformity.loses_lanes:
                mask = self.keep(arrived, region_suspends)
        self._receive(block, mask)
        return mask

    def _defaults(self, block: Block) -> list[Value | None]:
        """Return, for each value, what the most jumps bring from before the block."""
        if not block.values or block not in self.uniformity.blends or self.function.parks:
            return [None] * len(block.values)
        brought = zip(*(jump.operands for jump in self.function.jumps[block]), strict=True)
        known = ([each for each in column if isinstance(each, Constant) or each in self.values] for column in brought)
        return [max(column, key=column.count, default=None) for column in known]

    def _receive(self, target: Target, mask: Held) -> None:
        self.active = mask
        for value, slot in zip(target.values, self.landings[target].slots, strict=True):
            self.define(value, slot.get())

    def _branch(self, branch: If, mask: Held, done: ir.Block) -> None:
        code, condition = self.code, self.read(branch.condition)
        if self.uniformity.is_uniform(branch.condition):
            labels = code.label(), code.label()
            code.branch(condition, *labels, likely=branch.condition in self.function.expected or None)
            for label, side in zip(labels, (branch.then, branch.otherwise), strict=True):
                code.at(label)
                self.region(side, mask, done)
            return
        lanes, votes = _get(mask), condition.ballot()
        sides: list[tuple[Region, Held]] = []
        for side, taking in ((branch.then, lanes & votes), (branch.otherwise, lanes & ~votes)):
            if not side.statements and isinstance(side.end, Jump) and self._may_park_early(side.end, not sides):
                self._jump(side.end, taking)
            else:
                sides.append((side, self.keep(taking, self.suspends(branch))))
        for side, held in sides:
            rest = done if side is sides[-1][0] else code.label()
            code.leave_if(_get(held).eq(0), rest)
            self.region(side, held, rest)
            if rest is not done:
                code.at(rest)
        if not sides:
            code.goto(done)

    def _may_park_early(self, jump: Jump, is_first: bool) -> bool:
        """A bare jump needs no branch: with no lanes it does nothing. But a barrier sees when lanes exit."""
        return len(jump.operands) <= MAX_EARLY_BLENDS and (is_first or not isinstance(jump.target, Threads))

    def _loop(self, loop: Loop, mask: Held, done: ir.Block) -> None:
        code, landing, divergent = self.code, self._open(loop), loop in self.uniformity.divergent
        for slot, first in zip(landing.slots, loop.initial, strict=True):
            slot.set(self.for_frame(self.read(first), _get(mask)) if isinstance(slot, FrameCell) else self.read(first))
        if landing.lanes is not None:
            landing.lanes.set(_get(mask))
        head = code.label("loop")
        code.goto(head)
        code.at(head)
        if landing.lanes is not None and loop in self.uniformity.loses_lanes:
            mask = self.keep(landing.lanes.get(), self.suspends(loop))
        if landing.lanes is not None and divergent:
            landing.lanes.set(0)
        self._receive(loop, mask)
        self.loops.append(loop)
        self.region(loop.body, mask, landing.label if divergent else done)
        self.loops.pop()
        code.at(landing.label)
        staying = _get(mask if landing.lanes is None else landing.lanes)
        if divergent:
            code.leave_if(staying.eq(0), done)
        if loop in self.function.polling.polled:
            self.function.count_trip(loop)
            with code.when(self.function.is_cancelled(), likely=False):
                self.stop(loop.position, TIMED_OUT, staying)
        if loop.takes_turns:
            self.take_turn()
        unrolls = not loop.takes_turns and _is_worth_unrolling(loop) and self.allows("unrolling")
        code.loop_back(head, unroll=min(loop.max_trips or 1, MAX_COPIES) if unrolls else 1)


def _is_worth_unrolling(loop: Loop) -> bool:
    if loop.max_trips is None or loop.max_trips > MAX_UNROLLED_TRIPS:
        return False
    nodes = list(walk(loop))
    is_straight = sum(isinstance(node, (If, Loop)) for node in nodes) == 2
    is_light = all(node.op.cost < 10 and not node.op.is_check for node in nodes if isinstance(node, Apply))
    return is_straight and is_light and len(nodes) <= MAX_UNROLLED_NODES


def _get(held: Held) -> Reg:
    return held if isinstance(held, Reg) else held.get()
