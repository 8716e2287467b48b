"""Finds the accesses to shared memory that barriers keep apart from all that they could race with, on every path."""

from __future__ import annotations

import collections

from simtjit.ir.nodes import Apply, Block, If, Jump, Loop, Memory, Program, Region, Space, Target, Threads, applies

Starts = frozenset[Apply | Threads]  # the barriers that a thread may have passed last


def safe_accesses(program: Program, keeps_atomics: bool) -> set[Apply]:
    """A store can race with itself, so these are loads and atomics. Atomics that may pass a flag must be kept."""
    flow = _Flow()
    flow.follow(program.root.body, frozenset())
    kinds: dict[Memory, dict[Apply | Threads, set[str]]] = collections.defaultdict(lambda: collections.defaultdict(set))
    excluded, candidates = set[Memory](), []
    for node in applies(program.root):
        for access in (each for each in node.accesses if each.memory.space is Space.SHARED):
            root, starts = access.memory.root, flow.starts.get(node)
            if not starts or access.offset is None or root.tiles:
                excluded.add(root)
                continue
            kind = "atomic" if access.is_atomic else "store" if access.writes else "load"
            for start in starts:
                kinds[root][start].add(kind)
            is_flag = access.is_atomic or getattr(node.attrs, "is_flag", False)
            if kind != "store" and not (is_flag and keeps_atomics):
                candidates.append((node, root, starts))
    return {
        node
        for node, root, starts in candidates
        if root not in excluded and all(len(kinds[root][start]) == 1 for start in starts)
    }


class _Flow:
    """All the running warps of a block wait at the same barrier, or else the launch faults."""

    def __init__(self) -> None:
        self.starts: dict[Apply, Starts] = {}
        self._arriving: dict[Target, Starts] = collections.defaultdict(frozenset)

    def follow(self, region: Region, starts: Starts) -> None:
        for statement in region.statements:
            if isinstance(statement, Apply):
                self.starts[statement] = starts
                starts = frozenset([statement]) if statement.op.is_barrier and starts else starts
            elif isinstance(statement, Block):
                self.follow(statement.body, starts)
                starts = self._arriving[statement]
            else:
                self.follow(statement.body, frozenset([statement]))
        end = region.end
        if isinstance(end, Jump):
            self._arriving[end.target] |= starts
        elif isinstance(end, If):
            self.follow(end.then, starts)
            self.follow(end.otherwise, starts)
        elif isinstance(end, Loop):
            known = None
            while known != starts | self._arriving[end]:
                known = starts | self._arriving[end]
                self.follow(end.body, known)
