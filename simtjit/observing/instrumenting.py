"""The skeleton of a pass that adds events. It runs before any optimisation, so it sees the kernel as written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, TypeVar

from simtjit.dtypes import INT64
from simtjit.ir.nodes import Apply, Program, Value
from simtjit.passes.rewriter import Rewriter

Site = TypeVar("Site")


class Instrumenter(Rewriter, Generic[Site]):
    """The new program takes one more parameter: the address of the observer's state."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.state = Value(INT64, "observer")
        self.sites: list[Site] = []

    def run(self) -> Program:
        return replace(super().run(), parameters=[*self.program.parameters, self.state])

    def new_site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def observe(
        self, site: Site, vectors: Sequence[Value] = (), scalars: Sequence[Value] = (), answers: bool = False
    ) -> Value | None:
        builder, result = self.builder, Value(INT64) if answers else None
        operands = self.state, *(builder.convert(each, INT64) for each in (*vectors, *scalars))
        attrs = {"site": self.new_site(site), "vectors": len(vectors)}
        builder.region.statements.append(Apply("observe", operands, result, attrs, builder.position))
        return result
