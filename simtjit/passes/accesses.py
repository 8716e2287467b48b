"""Tells each access what its offsets are likely to be, which decides the code that moves the elements."""

from __future__ import annotations

from simtjit.ir.nodes import Program, Value, applies
from simtjit.ir.usage import data_sources, reachable
from simtjit.passes.uniformity import Uniformity


def mark_accesses(program: Program) -> Program:
    """It changes the program in place, so it comes after the passes that copy it."""
    accesses = [node for node in applies(program.root) if node.op in ("load", "store")]
    uniformity, users = Uniformity(program), dict[Value, list[Value]]()
    for value, sources in data_sources(program.root).items():
        for source in sources if not uniformity.is_uniform(value) else ():
            users.setdefault(source, []).append(value)
    loaded = (node.result for node in applies(program.root) if node.result and "memory" in node.attrs)
    from_data = reachable((value for value in loaded if not uniformity.is_uniform(value)), users)
    for node in accesses:
        if node.operands[0] in from_data:
            node.attrs = {**node.attrs, "is_random": True}
    return program
