"""How a program's barriers stand to its branches and returns. Only the wording of reports depends on it."""

from __future__ import annotations

from collections.abc import Iterator

from simtjit.ir.nodes import Apply, If, Jump, Loop, Node, Program, Region, applies, nodes_of, regions_of, walk
from simtjit.support.errors import Position


def keep_early_returns(program: Program) -> None:
    """A thread that takes a `return` past the last barrier has gone round that barrier, and not returned before it."""
    nodes, barriers = list(walk(program.root)), _barriers(program.root)
    early = set(nodes[: nodes.index(barriers[-1])] if barriers else ())
    for holder, region in _around(program, barriers[-1]) if barriers else ():
        if isinstance(holder, Loop):
            early.update(walk(holder))
        elif isinstance(holder, If) and region is holder.then:
            early.update(each for node in nodes_of(holder.otherwise) for each in walk(node))
    for node in nodes:
        if isinstance(node, Jump) and node not in early:
            node.is_return = False


def opposite_barrier(program: Program, position: Position) -> Position | None:
    """Return the first barrier on the other side of a branch around this one."""
    for barrier in (each for each in _barriers(program.root) if each.position == position):
        for holder, region in _around(program, barrier):
            sides = (side for side in regions_of(holder) if side is not region)
            for other in (each for side in sides for node in nodes_of(side) for each in _barriers(node)):
                return other.position
    return None


def _barriers(root: Node) -> list[Apply]:
    return [node for node in applies(root) if node.op.is_barrier]


def _around(program: Program, node: Node) -> Iterator[tuple[Node, Region]]:
    """Yield the nodes that hold this one, innermost first, each with the region in which it does."""
    homes = {
        each: (holder, region)
        for holder in walk(program.root)
        for region in regions_of(holder)
        for each in nodes_of(region)
    }
    while node in homes:
        yield homes[node]
        node = homes[node][0]
