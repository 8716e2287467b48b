"""Gives local arrays their place: small ones become values, and the rest lie lane beside lane in the frame."""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.ir.nodes import (
    Apply,
    Block,
    Constant,
    If,
    Memory,
    Program,
    Space,
    Target,
    Threads,
    Value,
    applies,
    known_integer,
    memories_of,
    walk,
)
from simtjit.ops.memory import Move, Store
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.uniformity import Uniformity
from simtjit.support.dtypes import INT32, INT64, WARP_SIZE

MAX_ELEMENTS = 64
MAX_SELECTED = 16  # elements, up to which a select for each beats a gather

Element = tuple[Memory, int]


def promote_locals(program: Program) -> Program:
    """An index that is the same in all lanes, but no constant, is best served by memory."""
    arrays = {each for each in memories_of(program.root) if each.space is Space.LOCAL and each.count <= MAX_ELEMENTS}
    if not arrays:
        return program
    uniformity = Uniformity(program)
    for node in applies(program.root):
        for memory, offset, *_ in node.accesses:
            is_selected = offset is not None and memory.count <= MAX_SELECTED and not uniformity.is_uniform(offset)
            is_plain = node.is_a(Move) and memory is memory.root
            if not (is_plain and (isinstance(offset, Constant) or is_selected)):
                arrays.discard(memory.root)
    return _Promoter(program, arrays).run() if arrays else program


def spread_locals(program: Program) -> Program:
    return _Spreader(program).run() if any(each.space is Space.LOCAL for each in memories_of(program.root)) else program


class _Promoter(Rewriter):
    def __init__(self, program: Program, arrays: set[Memory]) -> None:
        super().__init__(program)
        self.arrays = arrays
        self.contents_of: dict[Element, Value] = {}  # the rest hold poison
        self.written: dict[Target, list[Element]] = {}

    def _read(self, element: Element) -> Value:
        return self.contents_of.get(element) or Constant(element[0].dtype, element[0].dtype.poison)

    def _reached(self, node: Apply) -> list[Element]:
        """A constant outside the array never gets past its check."""
        memory, index = node.attrs.memory, known_integer(node.operands[0])
        return [(memory, at) for at in range(memory.count) if index in (None, at)]

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if not node.is_a(Move) or node.attrs.memory not in self.arrays:
            return super().apply(node, operands)
        builder, elements = self.builder, self._reached(node)
        loaded = self._read(elements[0] if elements else (node.attrs.memory, -1))
        for element in elements if node.is_a(Store) else elements[1:]:
            held = self._read(element)
            is_it = builder.compare("eq", operands[0], element[1]) if len(elements) > 1 else None
            if node.is_a(Store):
                self.contents_of[element] = operands[1] if is_it is None else builder.select(is_it, operands[1], held)
            elif is_it is not None:
                loaded = builder.select(is_it, held, loaded)
        return loaded

    def _elements(self, target: Target) -> list[Element]:
        """Return the elements that lanes carry to a target: those written inside it."""
        if target not in self.written:
            stores = (node for node in applies(target) if node.is_a(Store) and node.attrs.memory in self.arrays)
            elements = dict.fromkeys(each for node in stores for each in self._reached(node))
            self.written[target] = [] if any(isinstance(node, Threads) for node in walk(target)) else list(elements)
        return self.written[target]

    def passed(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        return [*super().passed(target, operands), *map(self._read, self._elements(target))]

    def receive(self, source: Target, copy: Target) -> None:
        super().receive(source, copy)
        for element in self._elements(source):
            copy.values.append(Value(element[0].dtype, element[0].name))
            self.contents_of[element] = copy.values[-1]

    def paste(self, source: Block, copy: Block, results: Sequence[Value] | None) -> None:
        super().paste(source, copy, results and results[: len(source.values)])

    def threads(self, source: Threads) -> None:
        self.contents_of = {}
        super().threads(source)

    def branch(self, source: If) -> None:
        before = dict(self.contents_of)
        self.builder.region.end = copy = If(self.new(source.condition), source.position)
        self.region(source.then, copy.then)
        self.contents_of = before
        self.region(source.otherwise, copy.otherwise)


class _Spreader(Rewriter):
    """A warp's copies of one element lie side by side, so a uniform index is one vector access."""

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        builder = self.builder
        if node.element and node.element.memory.space is Space.LOCAL:
            lane = builder.convert(builder.apply("lane_id", INT32), INT64)
            operands = [builder.binary("add", builder.binary("multiply", operands[0], WARP_SIZE), lane), *operands[1:]]
        return super().apply(node, operands)
