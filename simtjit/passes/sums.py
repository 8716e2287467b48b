"""Finds the arguments that a kernel only adds integers to, such as a histogram. It cannot tell when those adds land."""

from __future__ import annotations

from collections.abc import Iterable

from simtjit.dtypes import INTEGERS_32, INTEGERS_64
from simtjit.ir.nodes import Memory, Program, Space, applies

_WORDS = (*INTEGERS_32, *INTEGERS_64)


def summed_arrays(programs: Iterable[Program]) -> list[Memory]:
    is_summed: dict[Memory, bool] = {}
    for node in (node for program in programs for node in applies(program.root)):
        if node.op == "yield":  # deadlock is told from memory that stays the same
            return []
        for memory in (each for each in node.attrs.values() if isinstance(each, Memory)):
            only_adds = node.op in ("atomic_add", "atomic_sub") and node.result is None and memory is memory.root
            is_summed[memory.root] = is_summed.get(memory.root, True) and only_adds
    return [
        memory
        for memory, only_added in is_summed.items()
        if only_added and memory.space is Space.GLOBAL and memory.is_dense and memory.dtype in _WORDS
    ]
