"""The chip's division, root and power instructions take a subnormal float as a zero of its sign."""

from __future__ import annotations

from simtjit.library.ascend_c.library import all_of, choose, run
from simtjit.semantics import operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar
from simtjit.vector.floats import SMALLEST_NORMAL

FLUSHING = ("exp", "exp2", "exp10", "pow", "sqrt", "rsqrt")


def _is_tiny(context: TypingContext, x: Scalar) -> Scalar:
    return operators.compare(context, "lt", run(context, "abs", x), SMALLEST_NORMAL)


def is_subnormal(context: TypingContext, x: Scalar) -> Scalar:
    return all_of(context, _is_tiny(context, x), operators.compare(context, "ne", x, 0.0))


def flushed(context: TypingContext, x: Scalar) -> Scalar:
    return choose(context, _is_tiny(context, x), run(context, "copysign", 0.0, x), x)


def flushing(op: str, context: TypingContext, *items: Scalar) -> Scalar:
    """Apply one of `FLUSHING`. An exponential of a subnormal is 1 anyway, and no root is subnormal."""
    result = run(context, op, *(item if op.startswith("exp") else flushed(context, item) for item in items))
    return result if op.endswith("sqrt") else flushed(context, result)
