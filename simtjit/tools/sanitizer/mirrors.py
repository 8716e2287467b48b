"""The hidden memories that hold the doubt of each element, and the tags of those that have any."""

from __future__ import annotations

import functools
from collections.abc import Collection

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Memory, Program, Space, Value, applies
from simtjit.ir.parameters import ArrayParameter
from simtjit.ops.transfers import Copy
from simtjit.support.dtypes import BOOL, INT64, RAW_BYTE, UNSIGNED, DType
from simtjit.tools.sanitizer.bit_rules import all_if, any_bit

_EXACT_BYTES = 1 << 15  # in a larger memory a whole word shares a tag, since each block must fill them all


def is_padding(node: Apply) -> bool:
    """Say whether it is the copy that spoils the ends of a Tile's rows."""
    return node.is_a(Copy) and node.attrs.source.space is Space.TABLE and node.attrs.source.dtype is RAW_BYTE


def poison_as_ones(builder: Builder, doubt: Value) -> Value:
    """Apply this before and after anything that gives poison for what is missing, and that gives all bits."""
    return doubt if doubt.dtype is BOOL else builder.binary("xor", doubt, ~doubt.dtype.poison)


def _unsigned(memory: Memory) -> DType:
    return UNSIGNED[8 * memory.dtype.size]


class Mirrors:
    """`arguments` are those that may hold unwritten bytes. Each gets one more, of the same shape, in `parameters`."""

    def __init__(self, program: Program, arguments: Collection[Memory]) -> None:
        self.parameters: list[ArrayParameter] = []
        self._doubts: dict[Memory, Memory] = {}
        self._tags: dict[Memory, Memory] = {}
        self._cells: dict[Memory, int] = {}  # the bytes that share a tag: those of the narrowest access
        for memory in arguments:
            array = program.parameters.arrays[memory]
            mirror = Memory(f"{memory.name}.doubts", Space.GLOBAL, _unsigned(memory), is_hidden=True)
            mirror.is_dense, self._doubts[memory] = memory.is_dense, mirror
            shape, strides = (tuple(Value(each.dtype) for each in axes) for axes in (array.shape, array.strides))
            self.parameters.append(ArrayParameter(mirror, Value(INT64), shape, strides, array.is_flat))
        for node in applies(program.root):
            for memory in (each.memory for each in node.accesses if each.memory.space in (Space.SHARED, Space.LOCAL)):
                if not memory.root.is_hidden:
                    size = 8 if is_padding(node) or node.op.name == "address" else memory.dtype.size
                    self._cells[memory.root] = min(self._cells.get(memory.root, 8), size)
        for root, cell in self._cells.items():
            size = root.count * root.dtype.size
            if size > _EXACT_BYTES:
                self._cells[root] = cell = max(cell, 4)
            dtype = RAW_BYTE if root.space is Space.SHARED else _unsigned(root)  # a local one may become values
            self._doubts[root] = Memory(f"{root.name}.doubts", root.space, dtype, size // dtype.size, is_hidden=True)
            self._tags[root] = Memory(f"{root.name}.tags", root.space, INT64, -(-size // cell), is_hidden=True)
        self._views: dict[tuple[Memory, DType], Memory] = {}

    def covers(self, memory: Memory) -> bool:
        return memory.root in self._doubts

    def doubts(self, memory: Memory) -> Memory:
        root, dtype = self._doubts[memory.root], _unsigned(memory)
        if root.dtype is dtype:
            return root
        view = Memory(root.name, root.space, dtype, root.count * root.dtype.size // dtype.size, parent=root)
        return self._views.setdefault((root, dtype), view)

    def tags(self, memory: Memory) -> Memory | None:
        return self._tags.get(memory.root)

    def cell(self, memory: Memory) -> int:
        return self._cells.get(memory.root, 1)

    def load(self, builder: Builder, memory: Memory, offset: Value) -> Value:
        doubt = builder.apply("load", _unsigned(memory), offset, memory=self.doubts(memory))
        doubt = poison_as_ones(builder, doubt) if memory.space is Space.LOCAL else doubt
        return any_bit(builder, doubt) if memory.dtype is BOOL else doubt

    def store(self, builder: Builder, memory: Memory, offset: Value, doubt: Value) -> None:
        doubt = all_if(builder, doubt, _unsigned(memory)) if doubt.dtype is BOOL else doubt
        doubt = poison_as_ones(builder, doubt) if memory.space is Space.LOCAL else doubt
        builder.effect("store", offset, doubt, memory=self.doubts(memory))

    def _places(self, builder: Builder, memory: Memory, offset: Value) -> list[Value]:
        count = memory.dtype.size // self.cell(memory)
        if count <= 1:
            return [builder.binary("shift_right", offset, (self.cell(memory) // memory.dtype.size).bit_length() - 1)]
        return [builder.binary("add", builder.binary("multiply", offset, count), each) for each in range(count)]

    def load_tag(self, builder: Builder, memory: Memory, offset: Value) -> Value:
        places = self._places(builder, memory, offset)
        tags = [builder.apply("load", INT64, each, memory=self.tags(memory)) for each in places]
        return functools.reduce(functools.partial(builder.binary, "max"), tags)

    def store_tag(self, builder: Builder, memory: Memory, offset: Value, tag: Value) -> None:
        for place in self._places(builder, memory, offset):
            builder.effect("store", place, tag, memory=self.tags(memory))
