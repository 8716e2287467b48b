"""An *overload* is a kernel for one combination of argument types, and the forms of it that engines run."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable
from typing import Any

from simtjit.execution.launch import Launch, Outcome
from simtjit.frontend.source import Translation
from simtjit.ir.nodes import Apply, If, Program, Space, applies
from simtjit.ir.usage import needed_values, written_memories
from simtjit.ops.events import CoreEvent
from simtjit.ops.observation import Breakpoint
from simtjit.ops.synchronisation import GridSync
from simtjit.ops.threads import Geometry
from simtjit.passes.barriers import keep_early_returns
from simtjit.passes.branch_order import orderable_branches, swap, swapped_branches
from simtjit.passes.tiles import expand_tiles
from simtjit.passes.turns import add_turns
from simtjit.passes.waits import add_waits
from simtjit.runtime.copies import Copies
from simtjit.support.compiling import imported
from simtjit.support.errors import Refusal
from simtjit.support.lazy import cached_property
from simtjit.support.vendor_errors import InvalidType


def _waits_for_the_grid(node: Apply) -> bool:
    return node.is_a(GridSync) or (node.is_a(CoreEvent) and node.attrs.spans_grid and node.attrs.event == "wait")


class Overload:
    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        keep_early_returns(translation.program)
        self.written = {memory.name: position for memory, position in written_memories(translation.program).items()}
        self.syncs_grid = any(map(_waits_for_the_grid, applies(translation.program.root)))
        waiting = add_waits(translation.program)
        self.may_wait = waiting is not translation.program
        self._programs = {False: waiting} | ({} if self.may_wait else {True: add_turns(waiting)})
        self.has_breakpoint = any(node.is_a(Breakpoint) for node in applies(translation.program.root))
        self.instrumented: dict[Hashable, Any] = {}  # for `simtjit.runtime.tools`
        self._orderable = functools.cache(orderable_branches)
        self._copies: dict[tuple[Collection[str], frozenset[If] | None], Copies] = {}

    @cached_property
    def updated_by_every_block(self) -> str | None:
        """The name of an argument that it reads and writes, if no block can tell which one it is."""
        root = self.translation.program.root
        nodes, needed = list(applies(root)), needed_values(root)
        facts = {node.attrs.name for node in nodes if node.is_a(Geometry) and node.result in needed}
        accesses = [each for node in nodes for each in node.accesses if each.memory.space is Space.GLOBAL]
        updated = (each.memory.root.name for each in accesses if each.reads and each.memory.root.name in self.written)
        return next(updated, None) if facts.isdisjoint(("block", "block_idx.x")) else None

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
            copies = Copies(expand_tiles(swap(program, swaps or frozenset())), disabled, seed is not None)
            self._copies.setdefault((disabled, swaps), copies)
        return self._copies[disabled, swaps]

    def interpret(self, launch: Launch, disabled: Collection[str]) -> Outcome:
        program, swaps = self._ordered(disabled, launch.seed)
        return imported("simtjit.reference.engine").run(swap(program, swaps or frozenset()), launch)
