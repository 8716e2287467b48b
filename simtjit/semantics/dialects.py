"""The rules in which the levels of the language differ. Code asks for a rule, and never for a level."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from simtjit.support.dtypes import BOOL, FP32, INT64, INTEGERS, DType
from simtjit.support.errors import CompileError, Position, Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidType, NotSupported


@enum.unique
class Construct(enum.Enum):
    """What a dialect may refuse: the vendor's class of error, the message and the advice. `{}` is the culprit."""

    ASSERT = InvalidType, "a kernel cannot contain `assert` in strict code", "store a flag and check it on the host"
    BARE_ANNOTATION = InvalidArgument, "an annotation needs a value", "write `x = value`"
    BUILTIN_VARIABLE = NotSupported, "`{}` is for relaxed kernels", "use `pl.simt`"
    CHAINED_ASSIGNMENT = NotSupported, "an assignment has one target", "write one statement for each"
    CHAINED_COMPARISON = NotSupported, "comparisons cannot be chained", "write `a < b and b < c`"
    KEYWORD_ARGUMENTS = InvalidArgument, "`{}` takes only positional arguments in strict code", ""
    LOOP_OVER_ITEMS = NotSupported, "strict code loops only over `pl.range`", "write `for i in pl.range(...)`"
    NESTED_UNPACKING = InvalidType, "only a flat list of targets can be unpacked", "name each item"
    OPAQUE_ELEMENTS = NotSupported, "strict code cannot read or write the elements of `{}`, which only store data", ""
    PRINT = NotSupported, "strict code cannot call `print`", "an outer kernel has `pl.printf`"
    RUN_TIME_AXIS = InvalidType, "the axis of a shape must be a constant", ""
    SPREAD_ARGUMENTS = InvalidArgument, "this call cannot use `*` or `**`", "write the arguments out"
    VARIADIC_FUNCTION = NotSupported, "`{}` cannot be inlined", "give it only named parameters"
    VOID_RESULT = InvalidType, "`{}` returns nothing here", "make it a statement"

    def refusal(self, culprit: str = "") -> Refusal:
        category, message, advice = self.value
        return Refusal(category, message.format(culprit), advice)


class Wording(NamedTuple):
    """How reports spell a language's own things."""

    comment: str = "#"
    barrier: str = "syncthreads()"
    fence: str = "threadfence()"
    scalar_code: str = "the outer kernel"
    buffer: str = "Tile"
    pipe_flag: str = (  # between the pipes {0} and {1}
        "`pl.system.sync_src(set_pipe=pl.PipeType.{0}, wait_pipe=pl.PipeType.{1}, event_id=0)` and `sync_dst` alike"
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Dialect:
    name: str
    promote: Callable[[DType, DType], DType]  # the dtype of an operator's result
    refused: frozenset[Construct]
    max_blocks: int
    namespace: str  # how users spell the operations' module
    raises_vendor_errors: bool  # an error is also an instance of PyPTO Pro's class for it

    # Numbers.
    converts_implicitly: bool  # an operation's operands, and values where paths join. Otherwise dtypes must agree
    widens_at_joins: bool  # where paths join, to a dtype that holds both values, if there is one
    computes_in_int: bool  # 8- and 16-bit arithmetic, and small literals, behave as C++'s `int` does
    short_circuits: bool  # `and` and `or` skip operands. Otherwise they evaluate all, and give a bool
    extends_operations: bool  # they take more dtypes and spellings than the vendor's, and there are more of them

    # Arrays.
    checks_each_axis: bool  # and fewer indices give a row. Otherwise an array is dense, and only its length counts

    # Where the vendor's parser and Python differ.
    has_python_values: bool  # tuples, ranges, bools, builtins and partial functions behave as Python's
    has_python_scopes: bool  # a name outlives its loop or branch, and a local name never reads a global
    has_numpy_dtypes: bool  # they stand for `pl`'s, as scalars' types, annotations and conversions too

    def __repr__(self) -> str:
        return self.name

    def common(self, first: DType, second: DType) -> DType:
        """Return the dtype of a value that may be either."""
        return first if first is second else self.promote(first, second)

    def joined(self, first: DType, second: DType) -> DType | None:
        """Return the dtype of a name to which paths bring these; None if they must not meet."""
        if first is second or (self.converts_implicitly and "opaque" not in (first.kind, second.kind)):
            return self.common(first, second)
        if not self.widens_at_joins:
            return None
        if first.floating and second.floating:
            return FP32
        if not (first.integer and second.integer):
            return None
        low, high = min(first.lowest, second.lowest), max(first.highest, second.highest)
        holding = (each for each in INTEGERS if each.lowest <= low and high <= each.highest)
        return min(holding, key=lambda each: each.bits, default=None)

    def admit(self, construct: Construct, culprit: str = "") -> None:
        if construct in self.refused:
            raise construct.refusal(culprit)

    def compile_error(self, refusal: Refusal, position: Position) -> CompileError:
        return refusal.compile_error(position, self.raises_vendor_errors)


def _promote_as_pypto(left: DType, right: DType) -> DType:
    """BOOL counts as INT64; an integer with a float gives FP32; else the wider wins, and the left at equal width."""
    for dtype in (left, right):
        if dtype.kind == "opaque":
            advice = "work on its `.x` and `.y`" if dtype.member else "convert it first, as `float(v)` does"
            raise Refusal(InvalidType, f"a {dtype} cannot be used as a number here", advice)
    left, right = (INT64 if dtype is BOOL else dtype for dtype in (left, right))
    if left.floating != right.floating:
        return FP32
    return right if right.bits > left.bits else left


STRICT = Dialect(
    name="strict",
    promote=_promote_as_pypto,
    refused=frozenset(Construct),
    max_blocks=65535,
    namespace="pl.simt",
    raises_vendor_errors=True,
    converts_implicitly=False,
    widens_at_joins=False,
    computes_in_int=True,
    short_circuits=False,
    extends_operations=False,
    checks_each_axis=False,
    has_python_values=False,
    has_python_scopes=False,
    has_numpy_dtypes=False,
)
OUTER = replace(STRICT, widens_at_joins=True)  # strict code outside SIMT functions
RELAXED = Dialect(
    name="relaxed",
    promote=_promote_as_pypto,
    refused=frozenset(),
    max_blocks=1 << 40,
    namespace="simt",
    raises_vendor_errors=False,
    converts_implicitly=True,
    widens_at_joins=False,
    computes_in_int=False,
    short_circuits=True,
    extends_operations=True,
    checks_each_axis=True,
    has_python_values=True,
    has_python_scopes=True,
    has_numpy_dtypes=True,
)
