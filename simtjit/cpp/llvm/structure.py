"""Recovers a function's nesting from its basic blocks.

clang writes them in source order, and that order, not dominance, says where lanes rejoin. A backward branch makes a
loop, and each target of a forward branch ends a scope that starts at the first such branch.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from simtjit.cpp.llvm.module import BasicBlock, Function
from simtjit.cpp.llvm.syntax import Instruction

_OPENS_LOOP = re.compile(r"(while\.cond|for\.cond|do\.body)\d*")
_IS_TEST_OR_STEP = re.compile(r"(for\.inc|do\.cond)\d*")
_ENDS_LOOP = re.compile(r"(while|for|do)\.end\d*")
_MAY_HAVE_TAIL = re.compile(r"(while\.cond|while\.body|for\.cond)\d*")


class Step(NamedTuple):
    """A basic block's last instruction, or all before that."""

    block: BasicBlock
    is_end: bool


@dataclass(eq=False)
class Scope:
    """Steps are numbered, two to a basic block. A jump to `target` repeats a loop, and leaves any other scope."""

    target: str
    is_loop: bool
    first: int
    stop: int
    parts: list[Step | Scope] = field(default_factory=list)


class JumpIntoLoop(Exception):
    def __init__(self, branch: Instruction) -> None:
        self.branch = branch


class Structure:
    def __init__(self, function: Function) -> None:
        blocks, self._debug = function.blocks, function.module.debug
        self.named = {block.name: block for block in blocks}
        self.blocks = _reachable(blocks, self.named)
        self.order = {block.name: number for number, block in enumerate(self.blocks)}
        self._sources: list[list[int]] = [[] for _ in self.blocks]
        for number, block in enumerate(self.blocks):
            for label in block.end.labels:
                self._sources[self.order[label]].append(number)
        self.parts = self._nested(self._scopes())

    def _scopes(self) -> list[Scope]:
        lasts: dict[int, int] = {}
        for head in reversed(range(len(self.blocks))):
            if max(self._sources[head], default=-1) >= head:
                last = self._with_tail(head, max(self._sources[head]))
                lasts[head] = max([last, *(end for inner, end in lasts.items() if inner <= last)])
        scopes = [Scope(self.blocks[head].name, True, 2 * head, 2 * last + 2) for head, last in lasts.items()]
        for number, sources in enumerate(self._sources):
            if sources and sources[0] < number:
                scopes.append(Scope(self.blocks[number].name, False, 2 * sources[0] + 1, 2 * number))
            elif sources:
                raise JumpIntoLoop(self.blocks[sources[0]].end)
        return scopes

    def _with_tail(self, head: int, last: int) -> int:
        """A loop can go on after its last backward branch: `while (true) { if (a) continue; f(); break; }`."""
        if not _MAY_HAVE_TAIL.fullmatch(self.blocks[head].name) or _IS_TEST_OR_STEP.fullmatch(self.blocks[last].name):
            return last
        inner: list[int] = []  # the loops that have started in the tail. An endless one has no block for its end
        for number, block in enumerate(self.blocks[last + 1 :], last + 1):
            if self._sources[number][0] < head or self._is_past(block, self.blocks[last].end):
                return number - 1
            if _OPENS_LOOP.fullmatch(block.name) or self._is_endless_head(number):
                inner.append(number)
            elif _ENDS_LOOP.fullmatch(block.name) or _IS_TEST_OR_STEP.fullmatch(block.name):
                while inner and not self._is_inside(number, inner[-1]):
                    inner.pop()
                if not inner:
                    return number - 1
                if _ENDS_LOOP.fullmatch(block.name):
                    inner.pop()
        return len(self.blocks) - 1

    def _is_past(self, block: BasicBlock, branch: Instruction) -> bool:
        """Whether a block is the function's end, or has a user's label that stands after the loop of a branch."""
        first = block.instructions[0]
        if first.opcode != "#dbg_label" or first.location is None:
            return block.name in ("return", "unreachable")
        return not branch.numbers or not self._debug.is_in_loop(first.location, branch.numbers[0])

    def _is_endless_head(self, number: int) -> bool:
        """`while (true)` has no block for its test."""
        is_body = self.blocks[number].name.startswith("while.body")
        return is_body and len(self.blocks[self._sources[number][0]].end.labels) == 1

    def _is_inside(self, number: int, head: int) -> bool:
        """Whether every path to a block goes through `head`."""
        seen, pending = {number, head}, [number]
        while pending:
            for source in self._sources[pending.pop()]:
                if source < head:
                    return False
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
        return True

    def _nested(self, scopes: list[Scope]) -> list[Step | Scope]:
        """Each scope takes in what it overlaps, so they nest. Only a loop cannot start earlier for that."""
        ending: dict[int, list[Scope]] = {}
        for scope in sorted(scopes, key=lambda each: (not each.is_loop, -each.first)):
            ending.setdefault(scope.stop, []).append(scope)
        parts: list[tuple[int, Step | Scope]] = []  # each with the number of its first step
        for number in range(2 * len(self.blocks)):
            parts.append((number, Step(self.blocks[number // 2], bool(number % 2))))
            for scope in ending.get(number + 1, ()):
                first = number + 1
                while first > scope.first:
                    first, part = parts.pop()
                    scope.parts.append(part)
                if scope.is_loop and first < scope.first:
                    raise JumpIntoLoop(self.blocks[first // 2].end)
                scope.parts.reverse()
                parts.append((first, scope))
        return [part for _, part in parts]


def _reachable(blocks: list[BasicBlock], named: dict[str, BasicBlock]) -> list[BasicBlock]:
    seen, pending = {blocks[0]}, [blocks[0]]
    while pending:
        for block in map(named.__getitem__, pending.pop().end.labels):
            if block not in seen:
                seen.add(block)
                pending.append(block)
    return [block for block in blocks if block in seen]
