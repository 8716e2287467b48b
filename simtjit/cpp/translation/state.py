"""The translator's state: the calls under way, what variables hold, and what earlier attempts have found out."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from simtjit.cpp.llvm.debug import Variable
from simtjit.cpp.llvm.module import Function
from simtjit.cpp.llvm.structure import Structure
from simtjit.cpp.llvm.syntax import Instruction
from simtjit.cpp.texts import Texts
from simtjit.cpp.translation.folding import FoldingBuilder
from simtjit.cpp.translation.items import Allocation, Cells, Item, Local, Origins, Stored
from simtjit.cpp.translation.storage import shared_locals
from simtjit.ir.nodes import Block, Memory, Space, Value, constant, known_integer
from simtjit.ir.parameters import ArrayParameter
from simtjit.semantics.context import TypingContext
from simtjit.semantics.dialects import RELAXED, Wording
from simtjit.support.dtypes import BOOL, INT64, UINT8, DType
from simtjit.support.errors import Position

CPP = replace(RELAXED, name="C++")  # the library's type rules see operands that clang has already converted
WORDING = Wording(
    "(?://|/\\*)",
    "asc_syncthreads()",
    "asc_threadfence()",
    "the scalar code",
    "shared",
    "`asc_sync_notify(PIPE_{0}, PIPE_{1}, EVENT_ID0)` and `asc_sync_wait` alike",
)


class Heap(NamedTuple):
    """All of a launch's allocations as one memory, and a table that has each one's address, size and writable size."""

    memory: ArrayParameter
    table: ArrayParameter
    allocation: Stored

    @staticmethod
    def declare() -> Heap:
        memory = Memory("global memory", Space.GLOBAL, UINT8, is_scattered=True)
        table = Memory("allocations", Space.GLOBAL, INT64, is_dense=True, is_hidden=True, is_steady=True)
        whole, rows = (ArrayParameter(each, Value(INT64), (), (), True) for each in (memory, table))
        return Heap(whole, rows, Stored(memory.name, memory, whole.length))


@dataclass
class Knowledge:
    """It outlasts an attempt. One that finds out more, such as a local that must live in memory, is made again."""

    texts: Texts
    dynamic_bytes: int
    marks: bool
    heap: Heap = field(default_factory=Heap.declare)
    allocations: dict[Hashable, Any] = field(default_factory=dict)
    memories: dict[Hashable, Memory] = field(default_factory=dict)
    addresses: dict[Allocation, int] = field(default_factory=dict)  # the invented ones
    held: dict[Memory, Origins] = field(default_factory=dict)
    shared: list[tuple[Variable, Stored]] = field(default_factory=list)


class Outline:
    """What is worked out once for a function, however often it is inlined."""

    def __init__(self, texts: Texts, function: Function) -> None:
        self.structure, self.shared = Structure(function), shared_locals(function, texts)
        homes = {each.result: block for block in function.blocks[1:] for each in block.instructions}
        # Registers that go from one basic block to another must pass through joins, as variables do.
        self.crossing = {
            operand.content
            for block in function.blocks
            for each in block.instructions
            for operand in each.operands
            if operand.kind == "register" and homes.get(operand.content, block) is not block
        }
        self.crossing.update(
            each.result for block in function.blocks for each in block.instructions if each.opcode == "phi"
        )


@dataclass(eq=False)
class Frame:
    """One inlined call. Its `path` is the calls that lead to it, and is the same in every attempt."""

    function: Function
    outline: Outline
    path: tuple[Instruction, ...]
    called_at: Position | None  # in the user's own code
    registers: dict[str, Any] = field(default_factory=dict)
    locals: list[Local] = field(default_factory=list)
    variables: dict[Variable, Item] = field(default_factory=dict)  # each one's address
    exits: dict[tuple[str, bool], Any] = field(default_factory=dict)  # by label, and whether it is a loop's
    leave: Any = None  # where `ret` goes
    positions: dict[int | None, Position | None] = field(default_factory=dict)


class State:
    def __init__(self, knowledge: Knowledge, position: Position) -> None:
        self.knowledge, self.root = knowledge, Block()
        self.builder = FoldingBuilder(self.root.body, position)
        self.context = TypingContext(self.builder, CPP, simt=True, memories=knowledge.memories)
        self.frames: list[Frame] = []
        self.cells: dict[Hashable, Cells] = {}  # of each local, and of each register that crosses a join
        self.is_stale = False  # this attempt has gone by less than `knowledge` now says
        self.consulted: dict[Memory, Origins] = {}
        self.volatile: set[Memory] = set()
        self.flag_load = self.flag_store = False  # whether the next of each that reaches memory is a flag's
        self.first_double: Position | None = None
        self.outline = functools.cache(functools.partial(Outline, knowledge.texts))

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def own_position(self, location: int | None) -> Position | None:
        """Return a place in the current function, unless that comes from a header that is not the user's."""
        frame, debug = self.frame, self.frame.function.module.debug
        if location not in frame.positions:
            name, place = debug.name(frame.function.debug), None if location is None else debug.location(location)
            frame.positions[location] = place and self.knowledge.texts.position(*place[:3], name, frame.called_at)
        return frame.positions[location]

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """Hide from the profiler what the chip does not do."""
        position = self.builder.position
        self.builder.position = replace(position, is_counted=False)
        try:
            yield
        finally:
            self.builder.position = position

    def unset(self, dtype: DType, name: str) -> Value:
        return self.builder.apply("unset", dtype, variable=name)

    def require(self, holds: Value, kind: str, message: str, advice: str, *details: Value) -> None:
        if known_integer(holds) != 1:
            self.context.require(holds, kind, message, advice, *details)

    def fail(self, kind: str, message: str, advice: str = "") -> None:
        """Fault in any lane that gets here. Code that never runs may do anything, so this is no compile error."""
        self.require(constant(False, BOOL), kind, literal(message), advice)


def literal(text: str) -> str:
    """Return a fault's message that has no fields."""
    return text.replace("{", "{{").replace("}", "}}")
