"""The compiled copies of one program, and the choice among them for each launch.

Past the first two, a specialised copy is compiled only when launches of its kind have done work enough to pay for it.
Work is counted and not timed, so a program takes the same course in every run.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from simtjit.execution.launch import Launch, Outcome
from simtjit.ir.nodes import Program
from simtjit.passes.classifier import Classifier, Guard
from simtjit.passes.versions import Assumptions
from simtjit.support.compiling import compile_lock, imported

if TYPE_CHECKING:
    from simtjit.backend.executor.engine import Compiled
    from simtjit.backend.executor.launch_cache import Plan

THREADS_WORTH_A_COPY = 1 << 22
# In the units of `Op.cost`. Each is about the work in which the better copy would have saved its compile time.
WORK_WORTH_A_COPY = 1 << 28
WORK_WORTH_AN_EXACT_COPY = 1 << 32
MAX_ACCOUNTS = 256

PlanMaker = Callable[[Sequence[tuple[int, Any]], list[Guard]], "Plan | None"]


class Copies:
    def __init__(self, program: Program, disabled: Collection[str], seeded: bool) -> None:
        self._program, self._disabled, self._seeded = program, disabled, seeded
        self._classifier = Classifier(program, may_pad=not seeded and "padding" not in disabled)
        self._compiled: dict[Assumptions | None, Compiled] = {}  # None stands for the general copy
        self._kinds: list[Assumptions] = []  # of the specialised copies that are not exact
        self._accounts: dict[Assumptions, float] = {}  # the work that each copy would have done, had it existed

    def for_inspection(self, words: Sequence[int]) -> Compiled:
        """Return the copy that launches use. Before the first, it is a guess at it that binds none of them."""
        if "versions" in self._disabled:
            return self._copy(None)
        return self._copy(self._kinds[0]) if self._kinds else self._compile(self._classifier.like(None, words))

    def run(self, launch: Launch) -> tuple[Outcome, PlanMaker | None]:
        """Unless the next launch like it gets a better copy, say how to make a plan for that too."""
        kind, exact = self._classified(launch)
        chosen = self._choose(launch, kind, exact)
        outcome, work = self._copy(chosen).run(launch)
        if chosen is not None and chosen.is_padded and outcome.fault is not None and outcome.fault.kind != "timeout":
            self._classifier.may_pad = False
            return self.run(launch)
        if self._earns(chosen, kind, exact, work):
            return outcome, None
        return outcome, functools.partial(self._plan, chosen, launch, work)

    def _classified(self, launch: Launch) -> tuple[Assumptions | None, Assumptions | None]:
        if "versions" in self._disabled:
            return None, None
        kind = self._classifier.like(launch.grid, launch.words)
        if "exact_values" in self._disabled:
            return kind, None
        return kind, self._classifier.exactly(kind, launch.grid, launch.words)

    def _choose(self, launch: Launch, kind: Assumptions | None, exact: Assumptions | None) -> Assumptions | None:
        if exact is not None and (exact in self._compiled or self._accounts.get(exact, 0) >= WORK_WORTH_AN_EXACT_COPY):
            return exact
        if kind is None:
            return None
        for each in self._kinds:
            if each.covers(kind):
                return each
        grid, first = launch.grid, self._kinds[0] if self._kinds else None
        is_paid = grid.threads >= THREADS_WORTH_A_COPY or self._accounts.get(kind, 0) >= WORK_WORTH_A_COPY
        if first is not None and len(self._kinds) == 1 and first.block == kind.block:
            kind = first.shared_with(kind)
        elif not is_paid and (first is not None or self._classifier.is_one_short_row(grid)):
            return None
        self._copy(kind)
        self._kinds.append(kind)
        return kind

    def _earns(self, ran: Assumptions | None, kind: Assumptions | None, exact: Assumptions | None, work: float) -> bool:
        """Credit `work` to the next better copy than the one that `ran`, and say whether it is now paid for."""
        better, price = (kind, WORK_WORTH_A_COPY) if ran is None else (exact, WORK_WORTH_AN_EXACT_COPY)
        if better is None or better == ran:
            return False
        if len(self._accounts) >= MAX_ACCOUNTS and better not in self._accounts:
            self._accounts = {}
        total = self._accounts[better] = self._accounts.get(better, 0) + work
        return total >= price

    def _plan(
        self,
        chosen: Assumptions | None,
        launch: Launch,
        work: float,
        arguments: Sequence[tuple[int, Any]],
        more: list[Guard],
    ) -> Plan | None:
        def credit(repeat: Launch, done: float) -> bool:
            return self._earns(chosen, *self._classified(repeat), done)

        guards = [] if chosen is None else self._classifier.guards(chosen, launch.grid, launch.words)
        plan_for = imported("simtjit.backend.executor.launch_cache").plan_for
        plan = None if guards is None else plan_for(self._copy(chosen), launch, arguments, guards + more, credit, work)
        if plan is not None and chosen is not None and chosen.is_padded:
            attempt = plan.run
            plan.run = lambda given: None if attempt(given) is None else False  # a fault goes back to `run`
        return plan

    def _copy(self, assumptions: Assumptions | None) -> Compiled:
        if assumptions not in self._compiled:
            self._compiled[assumptions] = self._compile(assumptions)
        return self._compiled[assumptions]

    def _compile(self, assumptions: Assumptions | None) -> Compiled:
        with compile_lock:
            from simtjit.backend.executor.engine import Compiled, Recipe  # loads LLVM

            return Compiled(self._program, Recipe(assumptions, self._disabled, self._seeded))
