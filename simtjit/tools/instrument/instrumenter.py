"""The skeleton of a pass that adds events. It runs before any optimisation, so it sees the kernel as written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, TypeVar

from simtjit.ir.nodes import Program, Value
from simtjit.ir.parameters import Parameters, ScalarParameter
from simtjit.passes.rewriter import Rewriter
from simtjit.support.dtypes import INT64

Probe = TypeVar("Probe")


class Instrumenter(Rewriter, Generic[Probe]):
    """The new program takes one more parameter: the address of the observer's state."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.state = Value(INT64, "observer")
        self.probes: list[Probe] = []

    def rewritten(self) -> Program:
        return replace(
            super().rewritten(), parameters=Parameters([*self.program.parameters, ScalarParameter(self.state)])
        )

    def new_probe(self, probe: Probe) -> int:
        self.probes.append(probe)
        return len(self.probes) - 1

    def observe(self, probe: Probe, vectors: Sequence[Value] = (), scalars: Sequence[Value] = ()) -> None:
        builder = self.builder
        operands = self.state, *(builder.convert(each, INT64) for each in (*vectors, *scalars))
        builder.effect("observe", *operands, probe=self.new_probe(probe), vectors=len(vectors))
