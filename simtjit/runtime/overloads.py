"""An *overload* is a kernel for one combination of argument types, and the forms of it that engines run."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable
from typing import Any

from simtjit.execution.launch import Launch, Outcome
from simtjit.frontend.source import Translation
from simtjit.ir.nodes import If, Program, applies
from simtjit.ir.usage import written_memories
from simtjit.ops.observation import Breakpoint
from simtjit.ops.synchronisation import GridSync
from simtjit.passes.barriers import keep_early_returns
from simtjit.passes.branch_order import orderable_branches, swap, swapped_branches
from simtjit.passes.turns import add_turns
from simtjit.passes.waits import add_waits
from simtjit.runtime.copies import Copies
from simtjit.support.compiling import imported
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType


class Overload:
    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        keep_early_returns(translation.program)
        self.written = {memory.name: position for memory, position in written_memories(translation.program).items()}
        self.syncs_grid = any(node.is_a(GridSync) for node in applies(translation.program.root))
        waiting = add_waits(translation.program)
        self.may_wait = waiting is not translation.program
        self._programs = {False: waiting} | ({} if self.may_wait else {True: add_turns(waiting)})
        self.has_breakpoint = any(node.is_a(Breakpoint) for node in applies(translation.program.root))
        self.instrumented: dict[Hashable, Any] = {}  # for `simtjit.runtime.tools`
        self._orderable = functools.cache(orderable_branches)
        self._copies: dict[tuple[Collection[str], frozenset[If] | None], Copies] = {}

    def refuse_writes_to(self, name: str) -> None:
        if (store := self.written.get(name)) is not None:
            problem = f"`{name}` is read-only, but line {store.lineno} writes to it: {store.text.strip()}"
            raise Refusal(InvalidType, problem, f"pass a writable copy, such as `np.array({name})`")

    def _ordered(self, disabled: Collection[str], seed: int | None) -> tuple[Program, frozenset[If] | None]:
        """Return the program that fixes the order of the warps, and its branches that run their `else` side first."""
        program = self._programs[not self.may_wait and "interchange" not in disabled]
        return program, None if seed is None else swapped_branches(self._orderable(program), seed)

    def copies(self, disabled: Collection[str], seed: int | None) -> Copies:
        program, swaps = self._ordered(disabled, seed)
        if (disabled, swaps) not in self._copies:
            copies = Copies(swap(program, swaps or frozenset()), disabled, seed is not None)
            self._copies.setdefault((disabled, swaps), copies)
        return self._copies[disabled, swaps]

    def interpret(self, launch: Launch, disabled: Collection[str]) -> Outcome:
        program, swaps = self._ordered(disabled, launch.seed)
        return imported("simtjit.reference.engine").run(swap(program, swaps or frozenset()), launch)
