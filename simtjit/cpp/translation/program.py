"""The translator's entry point: a function and its arguments give a program."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from simtjit.cpp.llvm.module import Function
from simtjit.cpp.translation.builtins import CORE
from simtjit.cpp.translation.control import Control
from simtjit.cpp.translation.items import Cell
from simtjit.cpp.translation.state import WORDING, Knowledge
from simtjit.frontend.source import Role, Source, Translation
from simtjit.ir.nodes import Constant, Space, Threads, applies, memories_of, walk
from simtjit.ir.parameters import Parameter
from simtjit.ir.usage import written_memories
from simtjit.ops.transfers import Copy
from simtjit.semantics.cores import UB_BYTES, UB_BYTES_WITH_SIMT
from simtjit.support.dtypes import UINT64
from simtjit.support.errors import PortabilityWarning, Refusal
from simtjit.support.vendor_errors import OutOfRange


def translate(
    source: Source,
    function: Function,
    knowledge: Knowledge,
    parameters: Sequence[Parameter],
    arguments: Callable[[Control], list[Any]],
) -> Translation:
    """`arguments` gives each attempt the items that the function is called with."""
    while True:
        translator = Control(knowledge, source.position)
        try:
            _attempt(translator, source, function, arguments(translator))
            if _has_settled(translator):
                _check_shared(translator)
                break
        except Refusal as refusal:
            if _has_settled(translator):
                raise source.dialect.compile_error(refusal, translator.builder.position) from None
    program = source.program([*parameters, knowledge.heap.memory, knowledge.heap.table], translator.root)
    written, has_copies = written_memories(program), any(node.is_a(Copy) for node in applies(program.root))
    for memory in memories_of(program.root):
        if memory.space is Space.GLOBAL and not memory.is_hidden and knowledge.heap.memory.memory not in written:
            memory.is_steady = memory not in written and memory not in translator.volatile and not memory.is_scattered
        if memory.space is Space.SHARED and not memory.is_hidden and source.role is Role.OUTER and has_copies:
            memory.tiles = ((0, memory.count * memory.dtype.size),)  # so that the sanitizer follows the pipes
    if (double := translator.first_double) is not None and not knowledge.marks:
        message = (
            f"line {double.lineno}: the chip has no `double`, so this is computed in float; write `0.5f` for `0.5`"
        )
        warnings.warn_explicit(message, PortabilityWarning, double.filename, double.lineno, registry=_warned)
    assignments, statements = translator.assignments, translator.statements
    return Translation(program, assignments=lambda: assignments, statements=lambda: statements, wording=WORDING)


_warned: dict[Any, Any] = {}  # the `warnings` module's record of what it has already shown


def _attempt(translator: Control, source: Source, function: Function, arguments: list[Any]) -> None:
    translator.cells[CORE] = {at: Cell(leaf.size, Constant(UINT64, 0)) for at, leaf in CORE.type.leaves()}
    if source.role is Role.OUTER:
        translator.inline(function, arguments, None, translator.end)
        return
    translator.run_threads(Threads(source.position, None, source.max_threads), function, arguments, None)
    translator.builder.jump(translator.root)


def _has_settled(translator: Control) -> bool:
    held = translator.knowledge.held
    return not translator.is_stale and all(held.get(each, seen) == seen for each, seen in translator.consulted.items())


def _check_shared(translator: Control) -> None:
    arrays = {array.memory for _, array in translator.knowledge.shared}
    has_threads = any(isinstance(node, Threads) and not node.is_library for node in walk(translator.root))
    dynamic, limit = translator.knowledge.dynamic_bytes, UB_BYTES_WITH_SIMT if has_threads else UB_BYTES
    static = sum(each.count * each.dtype.size for each in arrays if each not in translator.knowledge.memories.values())
    if static + dynamic > limit:
        problem = f"the kernel needs {static} static and {dynamic} dynamic bytes of UB, and a block has {limit} in all"
        raise Refusal(OutOfRange, problem, "use smaller arrays, or a narrower type")
