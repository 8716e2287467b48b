"""A kernel for one combination of argument types, and the forms of it that engines run."""

from __future__ import annotations

import functools
import time
from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from simtjit.compiling import compile_lock, imported
from simtjit.frontend.program import Translation
from simtjit.ir.launch import Launch, Outcome
from simtjit.ir.nodes import If, Program, applies
from simtjit.ops import written_memories
from simtjit.passes.branch_order import orderable_branches, swap, swapped_branches
from simtjit.passes.versions import Classifier, Ordinary
from simtjit.passes.waits import add_waits

if TYPE_CHECKING:
    from simtjit.backend.engine import Compiled
    from simtjit.backend.plans import Plan

# Launches unlike the first run the general copy, until a copy of their own would pay for its compilation.
THREADS_WORTH_A_COPY = 1 << 22
SECONDS_WORTH_A_COPY = 0.5


class Specialisation:
    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        self.written = {memory.name: position for memory, position in written_memories(translation.program).items()}
        self.syncs_grid = any(node.op == "grid_sync" for node in applies(translation.program.root))
        self._program = add_waits(translation.program)
        self.may_wait = self._program is not translation.program
        self.has_breakpoint = any(node.op == "breakpoint" for node in applies(translation.program.root))
        self.instrumented: dict[Hashable, Any] = {}  # for `simtjit.runtime.tools`
        self._classifier = Classifier(self._program)
        self._compiled: dict[tuple[Collection[str], frozenset[If] | None], list[Compiled]] = {}
        self._seconds_astray: dict[Ordinary, float] = {}

    @functools.cached_property
    def _orderable(self) -> list[If]:
        return orderable_branches(self._program)

    def _swaps(self, seed: int | None) -> frozenset[If] | None:
        return None if seed is None else swapped_branches(self._orderable, seed)

    def _ordered(self, swaps: frozenset[If] | None) -> Program:
        return swap(self._program, swaps or frozenset())

    def _compile(self, ordinary: Ordinary, disabled: Collection[str], seed: int | None) -> Compiled:
        with compile_lock:
            from simtjit.backend.engine import Compiled, Recipe  # loads LLVM

            return Compiled(self._ordered(self._swaps(seed)), Recipe(ordinary, disabled, seed is not None))

    def for_inspection(self, words: Sequence[int], disabled: Collection[str], seed: int | None) -> Compiled:
        """Return the form that launches use. Before the first, it is a guess at it that binds none of them."""
        forms = self._compiled.get((disabled, self._swaps(seed)))
        return forms[0] if forms else self._compile(self._classifier.like(None, words), disabled, seed)

    def compiled(self, launch: Launch, disabled: Collection[str]) -> tuple[Compiled, Ordinary | None]:
        """Return the form to run and, if it was not made for launches like this, what kind that is."""
        forms = self._compiled.setdefault((disabled, self._swaps(launch.seed)), [])
        kind = self._classifier.like(launch.grid, launch.words)
        for form in forms:
            if form.recipe.ordinary.covers(kind) or "versions" in disabled:
                return form, None
        is_worthwhile = launch.grid.threads >= THREADS_WORTH_A_COPY
        if forms and not is_worthwhile and self._seconds_astray.get(kind, 0) < SECONDS_WORTH_A_COPY:
            return forms[0], kind
        forms.append(self._compile(kind, disabled, launch.seed))
        return forms[-1], None

    def run_compiled(self, launch: Launch, disabled: Collection[str]) -> tuple[Outcome, Compiled | None]:
        """Return the form that ran too, unless it is a stopgap whose time is being counted."""
        form, stray_kind = self.compiled(launch, disabled)
        start = time.perf_counter()
        outcome = form.run(launch)
        if stray_kind is not None and launch.grid.block_count > 1:
            self._seconds_astray[stray_kind] = self._seconds_astray.get(stray_kind, 0) + time.perf_counter() - start
            return outcome, None
        return outcome, form

    def plan(self, form: Compiled, launch: Launch, arguments: Sequence[tuple[Any, int]]) -> Plan | None:
        return imported("simtjit.backend.plans").plan_for(form, launch, arguments)

    def interpret(self, launch: Launch) -> Outcome:
        engine = imported("simtjit.reference.engine")
        return engine.run(self._ordered(self._swaps(launch.seed)), launch)
