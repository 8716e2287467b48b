"""The entry point that a worker calls: `i64 entry(launch record, frame, budget)`. It returns 1 if work remains."""

from __future__ import annotations

from simtjit.backend.codegen import abi
from simtjit.execution.launch import MAX_WARPS
from simtjit.support.dtypes import BOOL, INT64
from simtjit.vector.code import POINTER, WORD, Code, Pointer, Unit, routine_name
from simtjit.vector.reg import Reg


def entry_routine(unit: Unit, takes_turns: bool, seeded: bool) -> str:
    """Where blocks take turns, a worker holds several at once."""

    def define(code: Code) -> None:
        entry = EntryPoint(code, seeded)
        entry.run_in_turns() if takes_turns else entry.run_to_completion()

    return unit.declare_routine(define, WORD, (POINTER, POINTER, WORD), routine_name(EntryPoint, takes_turns, seeded))


class EntryPoint:
    """Workers draw tickets from one counter. Without a seed, a ticket is a block's number."""

    def __init__(self, code: Code, seeded: bool) -> None:
        self.code = code
        self.launch, self.frames = (Pointer(code, each, INT64) for each in code.function.args[:2])
        self.budget, self.seeded = Reg(code, code.function.args[2], INT64), seeded
        self.limit = self.launch + abi.BLOCK_LIMIT

    def _leave(self, work_remains: bool) -> None:
        self.code.builder.ret(WORD(int(work_remains)))

    def _decode(self, ticket: Reg) -> tuple[Reg, Reg]:
        """Return the ticket's block, and the lowest block that it or any later ticket can stand for."""
        if not self.seeded:
            return ticket, ticket
        window = (self.launch + abi.WINDOW).load()
        first = ticket / window * window
        return first + ((self.launch + abi.ORDERS).load_address(INT64) + (ticket - first + MAX_WARPS)).load(), first

    def _run(self, frame: Pointer) -> Reg:
        code, number = self.code, (frame + abi.BLOCK).load()
        state = abi.run_block(self.launch, frame, number)
        (frame + abi.STATE).store(state)
        (frame + abi.FINISHED).store((frame + abi.FINISHED).load() + state.eq(abi.State.FREE).to(INT64))
        with code.when(state.eq(abi.State.STOPPED), likely=False):
            self.limit.update_atomically("min", number)
        return state

    def run_to_completion(self) -> None:
        """For blocks that never wait, in rising order: claim a run of tickets, `budget` times."""
        code, claim = self.code, (self.launch + abi.CLAIM).load()
        with code.count(self.budget):
            first = (self.launch + abi.NEXT_TICKET).update_atomically("add", claim)
            with code.count(claim) as index:
                with code.when((first + index).ge(self.limit.load_fresh())):
                    self._leave(False)
                (self.frames + abi.BLOCK).store(first + index)
                with code.when(self._run(self.frames).eq(abi.State.STOPPED), likely=False):
                    self._leave(False)
        self._leave(True)

    def run_in_turns(self) -> None:
        """Sweep over the worker's frames, resuming parked blocks and starting one new one.

        It returns after `budget` sweeps in a row in which no block started or ended.
        """
        code, count = self.code, (self.frames + abi.FRAME_COUNT).load()
        idle_sweeps = code.cell(INT64, initial=0)
        with code.loop() as out_of_budget:
            progressed, has_claimed, any_parked = (code.cell(BOOL, initial=False) for _ in range(3))
            with code.count(count) as index:
                frame = self.frames + index * (self.launch + abi.FRAME_SIZE).load()
                with code.when((frame + abi.STATE).load().eq(abi.State.FREE) & ~has_claimed.get()):
                    has_claimed.set(True)
                    progressed.set(progressed.get() | self._claim(frame))
                with code.when((frame + abi.STATE).load().eq(abi.State.PARKED)):
                    is_parked = self._run(frame).eq(abi.State.PARKED)
                    any_parked.set(any_parked.get() | is_parked)
                    progressed.set(progressed.get() | ~is_parked)
            with code.when(~progressed.get() & ~any_parked.get()):
                self._leave(False)
            idle_sweeps.set(progressed.get().select(0, idle_sweeps.get() + 1))
            code.leave_if(idle_sweeps.get().ge(self.budget), out_of_budget)
        self._leave(True)

    def _claim(self, frame: Pointer) -> Reg:
        """Park a new block at its start, if one is left."""
        code, tickets = self.code, self.launch + abi.NEXT_TICKET
        with code.loop() as done:
            code.leave_if(self._decode(tickets.load_fresh())[1].ge(self.limit.load_fresh()), done)
            number, _ = self._decode(tickets.update_atomically("add", code.constant(1, INT64)))
            with code.when(number.lt(self.limit.load_fresh())):
                (frame + abi.BLOCK).store(number)
                (frame + abi.RESUME_AT).store(code.constant(0, INT64))
                (frame + abi.STATE).store(code.constant(abi.State.PARKED, INT64))
                code.goto(done)
        return (frame + abi.STATE).load().eq(abi.State.PARKED)
