"""What the runtime and the tools ask of a front end."""

from __future__ import annotations

import abc
import enum
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from simtjit.ir.nodes import Block, Program
from simtjit.ir.parameters import Parameter, Parameters
from simtjit.ir.ranges import MAX_EXTENT, Range
from simtjit.ir.verify import verify
from simtjit.semantics.argument_types import ArgumentType
from simtjit.semantics.dialects import Dialect, Wording
from simtjit.support.errors import Position

SHARED_BYTES = "<shared bytes>"  # among a launch's constants


class Role(enum.Enum):
    """It decides what the brackets of a launch mean, and who may start the code."""

    RELAXED = "a kernel"  # @simtjit.kernel
    ENTRY = "an entry"  # @pl.vector_function(mode="simt", max_threads=N)
    HELPER = "a helper function"  # @pl.vector_function(mode="simt")
    STANDALONE = "a standalone kernel"  # @pl.jit(mode="simt")
    OUTER = "an outer kernel"  # @pl.jit
    SIMD = "a SIMD function"  # @pl.vector_function


class Assignment(NamedTuple):
    position: Position
    name: str
    item: Any  # a `Scalar`, a `View` or a literal


class SourceLine(NamedTuple):
    filename: str
    lineno: int
    text: str


@dataclass(frozen=True)
class Translation:
    """The functions after `is_unchanged` are called only for reports."""

    program: Program
    is_unchanged: Callable[[], bool] = lambda: True  # whether translating again would give the same; asked each launch
    assignments: Callable[[], Iterable[Assignment]] = tuple
    statements: Callable[[], Iterable[SourceLine]] = tuple  # the first line of each, even if it left no IR
    wording: Wording = field(default_factory=Wording)


class Source(abc.ABC):
    """One function in some language. Where a method refuses, it raises a `Refusal`."""

    name: str
    position: Position
    role: Role
    dialect: Dialect
    signature: inspect.Signature  # launches bind their arguments by it
    max_threads: int
    needs_a_core_each = True  # whether the card's launcher refuses an outer kernel more blocks than it has cores

    @abc.abstractmethod
    def translate(self, types: Sequence[ArgumentType], constants: Mapping[str, Any], marks: bool) -> Translation:
        """`constants` are names that the launch's variant defines. Tools need `marks` on each statement."""

    def check(self) -> None:  # noqa: B027 (optional)
        """Refuse a definition that no launch could use."""

    def declared_type(self, name: str) -> Any:
        """Return the dtype, `Tensor`, `Ptr` or dataclass that governs an argument; None if it has its own type."""
        return None

    def is_constant(self, name: str) -> bool:
        """Say whether each value of an argument that has its own type gets its own code."""
        return False

    def check_argument(self, name: str, given: ArgumentType) -> None:  # noqa: B027 (optional)
        """Refuse an argument that has its own type."""

    def has_global(self, name: str) -> bool:
        return False

    def program(self, parameters: Iterable[Parameter], root: Block) -> Program:
        """Put together and verify what `translate` has built."""
        listed = Parameters(parameters)
        sizes = (size for array in listed.arrays.values() for size in (array.length, *array.shape))
        known = dict.fromkeys(sizes, Range(0, MAX_EXTENT))
        program = Program(self.name, self.position, listed, root, self.dialect.max_blocks, known)
        verify(program)
        return program


class Decorated:
    """What a source is bound to in users' code, and so what one kernel finds when it names another."""

    _source: Source  # users keep attributes of their own on kernels


def source_of(decorated: Decorated) -> Source:
    return decorated._source
