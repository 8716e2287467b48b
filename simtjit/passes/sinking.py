"""Where both sides of a divergent branch end by storing to one element, stores once after it, with no mask.

That delays the first side's store, so the second must not read what it may write, and lanes must not share elements.
"""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.ir.nodes import Apply, Block, If, Jump, Loop, Memory, Program, Region, Space, Value, applies, walk
from simtjit.ir.ramps import places
from simtjit.ops.memory import Load, Store
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.strides import Strides
from simtjit.support.dtypes import WARP_SIZE

MAX_DEPTH = 8  # of the expressions that are compared


def sink_stores(program: Program) -> Program:
    branches = (node for node in walk(program.root) if isinstance(node, If))
    if not any(_last_store(each.then) and _has_store(each.otherwise) for each in branches):
        return program
    return _Sinker(program).run()


def _has_store(side: Region) -> bool:
    return any(node.is_a(Store) for each in side.statements for node in applies(each))


def _last_store(side: Region) -> Apply | None:
    acting = (each for each in reversed(side.statements) if not (isinstance(each, Apply) and each.is_pure))
    last = next(acting, None)
    return last if isinstance(last, Apply) and last.is_a(Store) else None


def _ignores(node: Apply, written: Memory) -> bool:
    if node.is_a(Load):
        read = node.attrs.memory.root
        return read is not written.root and not read.space is written.space is Space.GLOBAL  # arguments may overlap
    return node.is_pure or node.op.is_check


class _Sinker(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.strides = Strides(program)
        self.distinct: set[Value] = set()  # offsets that differ in every lane

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        pattern = self.strides.pattern(node.operands[0]) if node.is_a(Store) else None
        if pattern and pattern.known_steps and len({each % 2**32 for each in places(pattern.known_steps)}) == WARP_SIZE:
            self.distinct.add(operands[0])
        return super().apply(node, operands)

    def block(self, source: Block) -> None:
        super().block(source)
        copy, statements, written = self.targets[source], self.builder.region.statements, source.body.end
        branch = copy.body.end
        if not (statements and statements[-1] is copy and isinstance(branch, If) and isinstance(written, If)):
            return
        sides = branch.then, branch.otherwise
        first, second = map(_last_store, sides)
        if not (first and second and self.jumps[copy] == [side.end for side in sides]):
            return
        memory, offset = first.attrs.memory, first.operands[0]
        if any(isinstance(node, Loop) and node.takes_turns for node in walk(branch)):  # other warps would run between
            return
        others = (node for each in branch.otherwise.statements if each is not second for node in applies(each))
        if (
            self.strides.is_uniform(written.condition)
            or second.attrs.memory is not memory
            or offset not in self.distinct
            or not self._is_same(offset, second.operands[0], MAX_DEPTH)
            or not all(_ignores(node, memory) for node in others)
        ):
            return
        for side, store in zip(sides, (first, second), strict=True):
            assert isinstance(side.end, Jump)
            side.statements.remove(store)
            side.end.operands.append(store.operands[1])
        copy.values.append(stored := Value(memory.dtype))
        # The offset may need what comes before the branch. Only its pure steps in the first side can be repeated.
        statements[-1:-1], copy.body.statements = copy.body.statements, []
        self.builder.position = first.position
        offset = self._again(offset, {node.result for node in applies(copy)})
        self.distinct.add(offset)
        Rewriter.apply(self, first, [offset, stored])

    def _is_same(self, first: Value, second: Value, depth: int) -> bool:
        a, b = self.definitions.get(first), self.definitions.get(second)
        if first == second or a is None or b is None or not depth:
            return first == second
        is_alike = a.is_pure and (a.op, a.dtype, a.attrs) == (b.op, b.dtype, b.attrs)
        return is_alike and all(self._is_same(*pair, depth - 1) for pair in zip(a.operands, b.operands, strict=True))

    def _again(self, value: Value, inside: set[Value | None]) -> Value:
        if value not in inside:
            return value
        node = self.definitions[value]
        assert node.is_pure
        result = Rewriter.apply(self, node, [self._again(each, inside) for each in node.operands])
        assert result is not None
        return result
