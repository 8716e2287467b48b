"""Tells operations what their operands are likely to be. A wrong hint costs time, and never changes a result.

These passes change the program in place, so they come after those that copy it.
"""

from __future__ import annotations

from simtjit.ir.nodes import Apply, Loop, Program, Space, Threads, Value, applies, walk
from simtjit.ir.usage import data_users, reachable
from simtjit.ops.arithmetic import Add, Subtract
from simtjit.ops.bits import Xor
from simtjit.ops.convert import Convert
from simtjit.ops.memory import Move
from simtjit.ops.ramps import StairsOp
from simtjit.ops.transfers import Copy
from simtjit.passes.uniformity import Uniformity
from simtjit.support.dtypes import INT64
from simtjit.vector.access import Guess

MAX_STREAMS = 8
MAX_DEPTH = 6  # of the sums that are looked into


def mark_gathers(program: Program) -> Program:
    for node, guess in _guesses(program).items():
        node.attrs = node.attrs._replace(guess=guess) if guess is Guess.RANDOM else node.attrs
    return program


def mark_windows(program: Program) -> Program:
    for node, guess in _guesses(program).items():
        node.attrs = node.attrs if guess is Guess.RANDOM else node.attrs._replace(guess=guess)
    return program


def mark_streams(program: Program) -> Program:
    for node in _once_in_each_outer_trip(program)[:MAX_STREAMS]:
        node.attrs = node.attrs._replace(is_streamed=True)
    counters = {value for node in walk(program.root) if isinstance(node, Loop) for value in node.values}
    for node in applies(program.root):
        if node.is_a(Move) and node.attrs.guess is Guess.RANDOM and node.operands[0] in counters:
            node.attrs = node.attrs._replace(walks_segments=node.attrs.memory.space is Space.GLOBAL)
    return program


def _once_in_each_outer_trip(program: Program) -> list[Apply]:
    """Return the statements that touch an argument once in each trip of a loop that starts threads."""
    loops = [node for node in walk(program.root) if isinstance(node, Loop)]
    outer_loops = [loop for loop in loops if any(isinstance(node, Threads) for node in walk(loop))]
    if not outer_loops:
        return []
    inner = {each for launch in walk(program.root) if isinstance(launch, Threads) for each in walk(launch)}
    repeated = {node for loop in loops if loop in inner for node in applies(loop)}
    return [
        node
        for node in dict.fromkeys(node for loop in outer_loops for node in applies(loop))
        if node.is_a(Copy) or (node.is_a(Move) and node in inner and node not in repeated)
        if sum(each.memory.space is Space.GLOBAL for each in node.accesses) == 1
    ]


def _guesses(program: Program) -> dict[Apply, Guess]:
    nodes = list(applies(program.root))
    made = {node.result: node for node in nodes}
    lazy = {node.result for node in nodes if node.op.is_lazy and (node.dtype is INT64 or node.is_a(StairsOp))}
    moves = [node for node in nodes if node.is_a(Move) and node.operands[0] not in lazy]
    if not moves:
        return {}
    uniformity, users = Uniformity(program), data_users(program.root)
    varying = {value: [each for each in found if not uniformity.is_uniform(each)] for value, found in users.items()}
    loaded = (node.result for node in nodes if node.result and node.element)
    from_data = reachable((value for value in loaded if not uniformity.is_uniform(value)), varying)

    def terms(value: Value, depth: int = MAX_DEPTH) -> list[Value]:
        node = made.get(value)
        if depth and node and node.is_a(Add, Subtract, Convert) and node.operands[0].dtype.integer:
            return [term for each in node.operands for term in terms(each, depth - 1)]
        return [] if uniformity.is_uniform(value) else [value]

    def guess(offset: Value) -> Guess:
        """In `row * width + column`, neighbours often share the row even where it comes from data."""
        found = terms(offset)
        if from_data.issuperset(found):
            return Guess.RANDOM
        return Guess.FLIPPED if all(each in made and made[each].is_a(Xor) for each in found) else Guess.NEAR

    return {node: guess(node.operands[0]) for node in moves if not uniformity.is_uniform(node.operands[0])}
