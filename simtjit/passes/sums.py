"""Finds the arguments that a kernel only adds integers to, such as a histogram. It cannot tell when those adds land."""

from __future__ import annotations

from simtjit.ir.nodes import Memory, Program, Space, applies
from simtjit.ops.atomics import AtomicAdd, AtomicSub
from simtjit.support.dtypes import INTEGERS_32, INTEGERS_64

_WORDS = (*INTEGERS_32, *INTEGERS_64)


def summed_arrays(program: Program) -> list[Memory]:
    is_summed: dict[Memory, bool] = {}
    for node in applies(program.root):
        if node.op.yields:  # deadlock is told from memory that stays the same
            return []
        for memory in (each.memory for each in node.accesses):
            only_adds = node.is_a(AtomicAdd, AtomicSub) and node.result is None and memory is memory.root
            is_summed[memory.root] = is_summed.get(memory.root, True) and only_adds
    return [
        memory
        for memory, only_added in is_summed.items()
        if only_added and memory.space is Space.GLOBAL and memory.is_dense and memory.dtype in _WORDS
    ]
