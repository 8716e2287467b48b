"""A kernel for one combination of argument types, and the forms of it that engines run."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import TYPE_CHECKING

from simtjit.frontend.program import Translation
from simtjit.ir.launch import Launch, Outcome
from simtjit.ir.nodes import If, Program, applies
from simtjit.ops import written_memories
from simtjit.passes.branch_order import orderable_branches, swap, swapped_branches
from simtjit.passes.versions import Ordinary
from simtjit.passes.waits import add_waits
from simtjit.reference import engine as reference
from simtjit.settings import setting

if TYPE_CHECKING:
    from simtjit.backend.engine import Compiled


class Specialisation:
    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        self.written = {memory.name: position for memory, position in written_memories(translation.program).items()}
        self.syncs_grid = any(node.op == "grid_sync" for node in applies(translation.program.root))
        self._program = add_waits(translation.program)
        self._compiled: dict[tuple[Collection[str], frozenset[If] | None], Compiled] = {}

    @functools.cached_property
    def _orderable(self) -> list[If]:
        return orderable_branches(self._program)

    def _swaps(self, seed: int | None) -> frozenset[If] | None:
        return None if seed is None else swapped_branches(self._orderable, seed)

    def _ordered(self, swaps: frozenset[If] | None) -> Program:
        return swap(self._program, swaps or frozenset())

    def compiled(self, seed: int | None, launch=None) -> Compiled:
        disabled, swaps = key = setting("disable"), self._swaps(seed)
        if key not in self._compiled:
            from simtjit.backend.engine import Compiled  # loads numba

            self._compiled[key] = Compiled(
                self._ordered(swaps),
                disabled,
                seed is not None,
                Ordinary.like(self._program, launch) if launch else Ordinary(),
            )
        return self._compiled[key]

    def run(self, launch: Launch, engine: str) -> Outcome:
        if engine == "reference":
            return reference.run(self._ordered(self._swaps(launch.seed)), launch)
        return self.compiled(launch.seed, launch).run(launch)
