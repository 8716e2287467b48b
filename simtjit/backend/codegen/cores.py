"""The turns that a block's cores take inside its function. They share the frame, since no two run the same code."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from simtjit.backend.codegen import abi
from simtjit.backend.codegen.frame import Frame
from simtjit.execution.launch import TURNS_BEFORE_PARKING
from simtjit.support.dtypes import INT64
from simtjit.vector.reg import Reg


class Cores:
    def __init__(self, frame: Frame, count: int) -> None:
        """Emit the code with which a block starts."""
        self._frame, self._code, self._count = frame, frame.head.code, count
        size = abi.CORE_WORDS * INT64.size
        first = frame.reserve(count * size)
        self.places = [first + core * size for core in range(count)]  # of their records in the frame
        frame.at(first, INT64).store(self._code.constant(0, INT64).spread(count * abi.CORE_WORDS))
        (frame.head + abi.RESUME_AT).store(self._code.constant(1, INT64))

    def take_turns(self, leave: Callable[[abi.State], None]) -> tuple[Reg, ir.SwitchInstr]:
        """Emit the loop over turns. Return the core whose turn it is, and the switch that resumes it."""
        code, records = self._code, self._frame.at(self.places[0], INT64)
        turns, self._next_turn, start = code.cell(INT64, initial=0), code.label("turn"), code.label("first_turn")
        code.goto(self._next_turn)
        code.at(self._next_turn)
        points = [(records + (core * abi.CORE_WORDS + abi.CORE_RESUMES_AT)).load() for core in range(self._count)]
        with code.when(sum(points[1:], points[0]).eq(self._count * abi.ENDED)):
            leave(abi.State.FREE)
        turn = turns.get()
        with code.when(turn.eq(self._count * TURNS_BEFORE_PARKING)):
            leave(abi.State.PARKED)
        turns.set(turn + 1)
        core = turn - turn / self._count * self._count
        self._record = records + core * abi.CORE_WORDS
        point = (self._record + abi.CORE_RESUMES_AT).load()
        code.leave_if(point.eq(abi.ENDED), self._next_turn)
        dispatch = code.builder.switch(point.value, start)
        code.at(start)
        return core, dispatch

    def end_turn(self, point: int) -> None:
        (self._record + abi.CORE_RESUMES_AT).store(self._code.constant(point, INT64))
        (self._record + abi.CORE_REPORT).store((self._frame.head + abi.REPORT_POINT).load(abi.REPORT_WORDS))
        self._code.goto(self._next_turn)
