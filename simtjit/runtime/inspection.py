"""What `kernel.inspect` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from simtjit.frontend.source import Translation
from simtjit.ir.printer import to_text
from simtjit.semantics.values import Scalar
from simtjit.semantics.views import View

if TYPE_CHECKING:
    from simtjit.backend.executor.engine import Compiled


class Variable(NamedTuple):
    function: str
    lineno: int
    name: str
    dtype: str


@dataclass(frozen=True, repr=False)
class Inspection:
    """Print it for everything but the LLVM text, or read the parts."""

    variables: list[Variable]
    ir: str
    optimised_ir: str
    llvm: str
    assembly: str

    @staticmethod
    def of(translation: Translation, compiled: Compiled) -> Inspection:
        from simtjit.backend.jit.builds import optimise_and_lower
        from simtjit.backend.jit.compiler import assembly

        optimised, lowered = optimise_and_lower(compiled.program, compiled.recipe, "kernel")
        assignments = translation.assignments()
        variables = (Variable(place.function, place.lineno, name, _dtype(item)) for place, name, item in assignments)
        texts = to_text(translation.program), to_text(optimised)
        llvm = str(lowered.unit.module)
        return Inspection(list(dict.fromkeys(variables)), *texts, llvm, assembly(llvm))

    def __repr__(self) -> str:
        table = "\n".join(f"{each.function}, line {each.lineno}: {each.name}: {each.dtype}" for each in self.variables)
        parts = {"Variables": table, "IR": self.ir, "Optimised IR": self.optimised_ir, "Assembly": self.assembly}
        return "\n\n".join(f"== {title} ==\n{text}" for title, text in parts.items())

    def __contains__(self, text: str) -> bool:
        return text in repr(self)


def _dtype(item: Any) -> str:
    if isinstance(item, View):
        sizes = ", ".join(str(size) if isinstance(size, int) else ":" for size in item.shape)
        return f"{item.memory.dtype}[{sizes}] ({item.memory.space.value})"
    if isinstance(item, Scalar):
        return item.dtype.name
    return {bool: "bool", int: "int64", float: "float32"}[type(item)] + " (constant)"
