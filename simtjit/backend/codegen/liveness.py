"""Which values must survive a suspension, and which of those are cheaper to compute again."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable

from simtjit.ir.nodes import (
    Apply,
    Constant,
    Loop,
    Node,
    Region,
    Threads,
    Value,
    inputs_of,
    nodes_of,
    outputs_of,
    regions_of,
)

MAX_RECOMPUTED = 8  # operations


class Liveness:
    """Works on positions in source order: a value is live from its definition to its last use or that use's loop's end.

    `suspending` holds the nodes and regions that contain a suspension. `recomputed` never holds a load.
    """

    def __init__(self, root: Node, is_suspension: Callable[[Node], bool]) -> None:
        self._is_suspension = is_suspension
        self.suspending: set[Node | Region] = set()
        self.recomputed: dict[Value, Apply] = {}
        self._clock = itertools.count()
        self._suspensions: list[int] = []
        self._defined: dict[Value, int] = {}
        self._last_use: dict[Value, int] = {}
        self._loops: list[tuple[int, set[Value]]] = []
        self._ramps: dict[Value, tuple[Value, ...]] = {}
        self._sizes: dict[Value, int] = {}
        self._visit(root)
        if root not in self.suspending:
            self.recomputed.clear()

    def survives(self, value: Value) -> bool:
        if value not in self._defined:
            return False
        following = bisect.bisect(self._suspensions, self._defined[value])
        return following < len(self._suspensions) and self._suspensions[following] < self._last_use.get(value, 0)

    def _use(self, value: Value, now: int) -> None:
        for part in self._ramps.get(value, (value,)):
            if part in self._defined:
                self._last_use[part] = now
                outermost = next((used for start, used in self._loops if start > self._defined[part]), None)
                if outermost is not None:
                    outermost.add(part)

    def _visit(self, node: Node) -> bool:
        now = next(self._clock)
        for value in inputs_of(node):
            self._use(value, now)
        suspends = self._is_suspension(node)
        if suspends:  # a loop does so between trips, when its own values are in its landing
            self._suspensions.append(now)
        repeats = isinstance(node, (Loop, Threads))  # a block goes round its warps
        if repeats:
            self._loops.append((now, set()))
            self._defined.update(dict.fromkeys(outputs_of(node), next(self._clock)))
        for region in regions_of(node):
            if sum(map(self._visit, nodes_of(region))):
                self.suspending.add(region)
                suspends = True
        end = next(self._clock)
        if repeats:
            self._last_use.update(dict.fromkeys(self._loops.pop()[1], end))
        else:
            self._defined.update(dict.fromkeys(outputs_of(node), end))
        if isinstance(node, Apply) and node.result is not None:
            self._note_recipe(node, node.result)
        if suspends:
            self.suspending.add(node)
        return suspends

    def _note_recipe(self, node: Apply, result: Value) -> None:
        if node.op.is_lazy:
            self._ramps[result] = node.operands
        inner = [each for each in node.operands if not isinstance(each, Constant) and each in self._defined]
        if node.is_pure and node.op.cost == 1 and all(each in self._sizes for each in inner):
            size = 1 + sum(self._sizes[each] for each in inner)
            if size <= MAX_RECOMPUTED:
                self._sizes[result], self.recomputed[result] = size, node
