"""Records every access of a launch on the reference engine, and compares each with every earlier one.

It follows the rules in docs/sanitizer.md with plain sets of accesses, and shares nothing with the sanitizer.
"""

import collections
import dataclasses
from typing import NamedTuple

import numpy as np

from simtjit.ir.nodes import Space


class Access(NamedTuple):
    number: int
    warp: tuple
    kind: str  # "load", "guess", "store" or "atomic"
    value: int
    is_used: bool
    line: int


@dataclasses.dataclass
class Warp:
    """Each set of accesses is an integer, with a bit for each."""

    known: int = 0  # its own, and those that are ordered before what it does next
    for_block: int = 0  # what its atomics pass on to its block
    for_all: int = 0
    barriers: int = 0
    waits_at: str = ""


class Judge:
    stops, is_watching = False, True

    def __init__(self, blocks, threads):
        self.warps = {(block, warp): Warp() for block in range(blocks) for warp in range(threads // 32)}
        self.opened, self.count = collections.Counter(), 0
        self.accesses, self.flags = collections.defaultdict(list), collections.defaultdict(collections.Counter)
        self.races = set()  # pairs of lines
        self.first_races = {}  # for each element, the line of the access that first raced there

    def __call__(self, run, node):
        key, text = (run.block.number, run.number), node.position.text
        if run is run.block.warps[0]:
            return
        warp = self.warps[key]
        if node.op.name == "statement":
            if warp.waits_at:
                self.leave_barrier(key)
            warp.waits_at = "grid" if "this_grid" in text else "block" if "syncthreads" in text else ""
        elif node.op.name.startswith("threadfence") and not warp.waits_at:
            warp.for_block = warp.known
            warp.for_all = warp.known if node.op.name == "threadfence" else warp.for_all
        elif node.element and node.element.memory.name in "srgdefc" and not warp.waits_at:
            self.access(run, node, key)

    def leave_barrier(self, key):
        warp = self.warps[key]
        warp.barriers += 1
        if warp.barriers > self.opened[key[0]]:
            self.opened[key[0]] = warp.barriers
            mates = [each for other, each in self.warps.items() if other[0] == key[0]]
            for field in ("known", "for_block", "for_all"):
                together = np.bitwise_or.reduce([getattr(each, field) for each in mates], dtype=object)
                for each in mates:
                    setattr(each, field, together)
        if warp.waits_at == "grid":
            self.opened["grid", key] += 1
            self.opened.setdefault(("before", self.opened["grid", key]), (1 << self.count) - 1)
            warp.known |= self.opened["before", self.opened["grid", key]]

    def access(self, run, node, key):
        memory, text, warp = node.element.memory, node.position.text, self.warps[key]
        kind = "atomic" if node.element.is_atomic else node.op.name if "# guess" not in text else "guess"
        offsets = run.read(node.operands[0])
        values = run.read(node.operands[1]) if kind == "store" else offsets
        elements, places = run.locate(memory, offsets)
        lanes = collections.defaultdict(list)
        for lane in np.flatnonzero(run.active):
            lanes[int(offsets[lane])].append(lane)
        for offset, group in lanes.items():
            element = (memory.name, offset, key[0] if memory.space is Space.SHARED else None)
            is_used = kind == "atomic" and not text.strip().startswith("simt.")
            new = Access(self.count, key, kind, int(values[group[-1]]), is_used, node.position.lineno)
            self.count += 1
            if kind == "store":
                changed = sum(values[each] != elements[places[each]] for each in group)
                if len({*values[group]}) > 1 or ("# update" in text and changed > 1):
                    self.race(element, new, new)
                self.flags.pop(element, None)
            if kind == "atomic":
                self.pass_flag(self.flags[element], warp, key[0], is_used)
            self.compare(element, new, warp, "# heeds" in text, new.value == elements[places[group[-1]]])
            self.accesses[element].append(new)
            warp.known |= 1 << new.number

    def pass_flag(self, flag, warp, block, is_used):
        flag["all"] |= warp.for_all
        flag[block] |= warp.for_block
        if is_used:
            warp.for_all |= flag["all"]
            warp.for_block |= flag["all"] | flag[block]
            warp.known |= flag["all"] | flag[block]

    def compare(self, element, new, warp, heeds, changes_nothing):
        earlier = self.accesses[element]
        seen = max((each.number for each in earlier if each.is_used), default=0) if heeds else 0
        rivals = []
        for old in earlier:
            kinds = {old.kind, new.kind}
            conflicts = "store" in kinds or kinds == {"atomic", "load"}
            is_seen = old.kind == "atomic" and old.number < seen
            if conflicts and not (is_seen or warp.known >> old.number & 1):
                rivals.append(old)
        is_alike = all(old.kind == new.kind == "store" and old.value == new.value for old in rivals)
        for old in () if is_alike and changes_nothing else rivals:
            self.race(element, new, old)

    def race(self, element, new, old):
        self.races.add(frozenset({new.line, old.line}))
        self.first_races.setdefault(element, new.line)
