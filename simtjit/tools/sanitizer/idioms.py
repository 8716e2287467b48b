"""What the flow of values says: that an access is an update, a guess or comes after a wait, or a branch a choice."""

from __future__ import annotations

from simtjit.ir.nodes import (
    Apply,
    Block,
    If,
    Jump,
    Loop,
    Memory,
    Program,
    Region,
    Target,
    Threads,
    Value,
    applies,
    jumps_by_target,
    walk,
)
from simtjit.ir.usage import data_sources, data_users, reachable
from simtjit.ops.atomics import AtomicCompareAndSwap
from simtjit.ops.memory import Load, Store
from simtjit.ops.observation import StatementMark


def _watched(program: Program) -> list[tuple[Apply, Memory]]:
    return [
        (node, node.element.memory) for node in applies(program.root) if node.element and node.element.memory.is_watched
    ]


def choices(program: Program) -> dict[If, Block]:
    """Return the branches that do nothing but choose the values of a block, as `if w > v: v = w` does."""
    found: dict[If, Block] = {}
    for block in reversed([each for each in walk(program.root) if isinstance(each, Block)]):
        pending, branches = [block.body], []
        while pending:
            region = pending.pop()
            end = region.end
            if not all(_only_computes(each, found) for each in region.statements):
                break
            if isinstance(end, If):
                branches.append(end)
                pending += (end.then, end.otherwise)
            elif not isinstance(end, Jump) or end.target is not block:
                break
        else:
            found |= dict.fromkeys(branches, block)
    return found


def _only_computes(statement: Apply | Block | Threads, choosing: dict[If, Block]) -> bool:
    if isinstance(statement, Apply):
        return statement.is_lanewise or statement.is_a(StatementMark)
    return isinstance(statement.body.end, If) and statement.body.end in choosing


def updates(program: Program) -> dict[Apply, list[Apply]]:
    """Return each store of a value that was computed from the same array, with the loads that it came from."""
    nodes, sources = _watched(program), data_sources(program.root)
    loads = {node.result: node for node, _ in nodes if node.is_a(Load)}
    read = {node.attrs.memory for node in loads.values()}
    sources |= dict.fromkeys(filter(None, loads), ())  # an index is no part of the value
    found = {}
    for store, memory in nodes:
        if store.is_a(Store) and memory in read:
            values = sorted(
                reachable(store.operands[1:], sources) & loads.keys(), key=lambda each: each.serial if each else 0
            )
            found[store] = [loads[each] for each in values if loads[each].attrs.memory is memory]
    return {store: own for store, own in found.items() if own}


def guesses(program: Program) -> set[Apply]:
    """Return the loads that only seed a compare-and-swap. If they are stale, it fails and is tried again."""
    nodes, found = _watched(program), set[Apply]()
    swaps = [(node, memory.root) for node, memory in nodes if node.is_a(AtomicCompareAndSwap)]
    if not swaps:
        return found
    sources, users, jumps = data_sources(program.root), data_users(program.root), jumps_by_target(program.root)
    loops = [(each, set(walk(each))) for each in walk(program.root) if isinstance(each, Loop)]
    order = {node: place for place, node in enumerate(applies(program.root))}
    for swap, root in swaps:
        around = [(loop, inside) for loop, inside in loops if swap in inside]
        inside = around[-1][1] if around else set(order)
        # What goes round the loop or comes out of it has been through the swap, which has confirmed it.
        targets = [target for target, leading in jumps.items() if around and not inside.isdisjoint(leading)]
        checked = {value for each in targets if each is around[-1][0] or each not in inside for value in each.values}
        unchecked = {value: each for value, each in users.items() if value not in checked}
        compared = reachable(swap.operands[1:2], sources)
        for load in (
            node for node, memory in nodes if node.is_a(Load) and memory.root is root and node.result in compared
        ):
            derived = reachable([load.result] if load.result else [], unchecked) - checked
            kept = (
                node for node, _ in nodes if not node.is_a(Load, AtomicCompareAndSwap) and derived & {*node.operands}
            )
            if all(node in inside and order[node] > order[swap] for node in kept):
                found.add(load)
    return found


def heeding(program: Program) -> tuple[set[Apply], set[Memory]]:
    """Return the plain accesses that run only if, or only once, an atomic on the same memory has given some answer.

    Also return the memories whose answers a loop waits for.
    """
    nodes = _watched(program)
    plain = {memory.root for node, memory in nodes if node.is_a(Load, Store)}
    asked = dict.fromkeys(memory.root for node, memory in nodes if node.result and _asks(node))
    found = {root: _Influence(program, root) for root in asked if root in plain}
    polled = {root for root, each in found.items() if each.has_waited}
    return {node for each in found.values() for node in each.heeding}, polled


def _asks(node: Apply) -> bool:
    """A load that bypasses the cache serves as an atomic does."""
    return node.attrs.is_flag if node.is_a(Load) else not node.is_a(Store)


class _Influence:
    """Follows the results of a memory's atomics through values, branches and other memories."""

    def __init__(self, program: Program, root: Memory) -> None:
        self.heeding: set[Apply] = set()
        self._root, self._swayed, self.has_waited = root, set[Value | Memory](), False
        count = -1
        while count != len(self._swayed):
            count, self.has_waited = len(self._swayed), False
            self._follow(program.root.body, is_swayed=False)

    def _follow(self, region: Region, is_swayed: bool) -> set[Target]:
        """Return where the jumps go that depend on those results."""
        swayed, exits = self._swayed, set[Target]()
        for statement in region.statements:
            if isinstance(statement, Apply):
                self._apply(statement, is_swayed)
            else:
                exits |= self._follow(statement.body, is_swayed) - {statement}
                is_swayed |= bool(exits)
        end = region.end
        if isinstance(end, Jump):
            pairs = zip(end.target.values, end.operands, strict=True)
            is_chosen = is_swayed and isinstance(end.target, Block)
            swayed.update(
                value for value, operand in pairs if operand in swayed or (is_chosen and operand is not value)
            )
            return exits | ({end.target} if is_swayed else set())
        if isinstance(end, If):
            is_swayed |= end.condition in swayed
            return exits | self._follow(end.then, is_swayed) | self._follow(end.otherwise, is_swayed)
        assert isinstance(end, Loop)
        swayed.update(value for value, first in zip(end.values, end.initial, strict=True) if first in swayed)
        exits |= self._follow(end.body, is_swayed)
        self.has_waited |= end in exits and not is_swayed
        return exits - {end}

    def _apply(self, node: Apply, is_swayed: bool) -> None:
        swayed, access = self._swayed, node.element
        root = access and access.memory.root
        if root is self._root and access is not None:
            if _asks(node):
                swayed.update([node.result] if node.result else [])
            elif is_swayed or self.has_waited:
                self.heeding.add(node)
        elif access is not None and access.writes and (is_swayed or swayed.intersection(node.operands[1:])):
            swayed.add(access.memory.root)
        if node.result is not None and (root in swayed or swayed.intersection(node.operands)):
            swayed.add(node.result)
