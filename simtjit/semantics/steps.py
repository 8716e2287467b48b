"""The arithmetic of ranges. It is Python's for bounds of any dtype, though it is done in 64 bits."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from simtjit.ir.nodes import Value, constant, known_integer
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Backwards, Scalar, Steps, constant_integer, dtype_of
from simtjit.support.dtypes import BOOL, FP32, INT64, UINT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType


class Progression:
    """A range in the IR. `start`, `stop` and `step` are its bounds' low 64 bits, as INT64."""

    def __init__(self, context: TypingContext, steps: Steps) -> None:
        self.context, self.builder, self.bounds = context, context.builder, steps
        bounds = (steps.start, steps.stop, steps.step)
        self.start, self.stop, self.step = (context.convert(each, INT64) for each in bounds)
        # The vendor leaves a run-time step unchecked, and always tests `i < stop`.
        self._only_rises = not context.dialect.has_python_values and isinstance(steps.step, Scalar)
        self._is_wide = any(map(_may_pass_int64, bounds)) and not (self._only_rises and _may_be_negative(steps.step))

    def require_a_step(self) -> None:
        if not known_integer(self.step):
            self.context.require(
                self.builder.compare("ne", self.step, 0), "assertion", "the step of this range is 0", ""
            )

    def _by_direction(
        self, rising: Callable[[], Value], falling: Callable[[], Value], counts_both: bool = True
    ) -> Value:
        if self._only_rises or not _may_be_negative(self.bounds.step):
            return rising()
        if known_integer(self.step) is not None:
            return falling()
        if_rising = rising()
        with contextlib.nullcontext() if counts_both else self.builder.uncounted():
            return self.builder.select(self.builder.compare("lt", constant(0, INT64), self.step), if_rising, falling())

    def _unsigned(self, value: Value) -> Value:
        return self.builder.convert(value, UINT64)

    def _stride(self) -> Value:
        """Return the size of the step, as UINT64."""
        negated = functools.partial(self.builder.apply, "negate", INT64, self.step)
        return self._unsigned(self._by_direction(lambda: self.step, negated))

    def _distance_left(self, counter: Value) -> Value:
        difference = functools.partial(self.builder.binary, "subtract")
        rising, falling = lambda: difference(self.stop, counter), lambda: difference(counter, self.stop)
        return self._unsigned(self._by_direction(rising, falling))

    def _precedes(self, first: Any, second: Any, counts_both: bool = True) -> Value:
        less = functools.partial(_less, self.context)
        return self._by_direction(lambda: less(first, second), lambda: less(second, first), counts_both)

    def begin_loop(self) -> Value | None:
        """Make a loop's checks. Return whether it needs `is_last` to end it; None if it never does."""
        builder, steps = self.builder, self.bounds
        if not self._only_rises:
            self.require_a_step()
        if self._is_wide:
            ends = (steps.start, steps.stop)
            if any(map(_may_be_negative, ends)) and any(map(_may_pass_int64, ends)):
                self._require_a_span_that_fits()
            return constant(1, BOOL)
        reach = _largest_size(steps.stop) + _largest_size(steps.step)
        if reach <= INT64.highest or known_integer(self.step) in (1, -1):
            return None
        step = builder.binary("max", self.step, 0) if self._only_rises else self.step
        return builder.apply("may_wrap", BOOL, self.stop, step)

    def _require_a_span_that_fits(self) -> None:
        builder, steps = self.builder, self.bounds
        low, high = (self.start, self.stop) if _may_be_negative(steps.start) else (self.stop, self.start)
        span = self._unsigned(builder.binary("subtract", high, low))
        carries = builder.binary(
            "and", builder.compare("lt", low, 0), builder.compare("lt", span, self._unsigned(high))
        )
        too_long = builder.binary("and", carries, self._precedes(steps.start, steps.stop))
        problem, advice = "the ends of this range are 2**64 or more apart", "give them one dtype"
        self.context.require(builder.apply("invert", BOOL, too_long), "assertion", problem, advice)

    def continues(self, counter: Value) -> Value:
        if self._is_wide:  # the counter may have wrapped, so this only turns away an empty range
            return self._precedes(self.bounds.start, self.bounds.stop)
        return self._precedes(Scalar.of(counter), Scalar.of(self.stop))

    def length(self) -> Value:
        builder = self.builder
        self.require_a_step()
        before_last = builder.binary(
            "floor_divide", builder.binary("subtract", self._distance_left(self.start), 1), self._stride()
        )
        count = builder.binary("add", builder.convert(builder.binary("min", before_last, INT64.highest - 1), INT64), 1)
        return builder.select(self._precedes(self.bounds.start, self.bounds.stop), count, constant(0, INT64))

    def is_last(self, counter: Value) -> Value:
        with self.builder.uncounted():
            return self.builder.compare("le", self._distance_left(counter), self._stride())

    def contains(self, item: Any) -> Value:
        context, builder, steps = self.context, self.builder, self.bounds
        self.require_a_step()
        tests: list[Value] = []
        if dtype_of(item).floating and context.dialect.has_python_values:
            item, tests = self._whole_part(item)
        elif not context.dialect.has_python_values or dtype_of(item) is not BOOL:
            context.integer(item, "a member of a range")
        before_start, before_stop = (self._precedes(item, end, counts_both=False) for end in (steps.start, steps.stop))
        with builder.uncounted():
            tests += [builder.apply("invert", BOOL, before_start), before_stop]
        if constant_integer(steps.step) not in (1, -1):
            is_wide = self._is_wide or _may_pass_int64(item)
            residues = [self._residue(each, is_wide) for each in (item, steps.start)]
            tests.append(builder.compare("eq", *residues))
        return functools.reduce(functools.partial(builder.binary, "and"), tests)

    def _whole_part(self, item: Any) -> tuple[Scalar, list[Value]]:
        """Return a float as an integer, and the tests that the two are equal."""
        if self._is_wide:
            advice = "convert the float or the bounds with `simt.cast`"
            raise Refusal(InvalidType, "a float cannot be looked for in a range of uint64", advice)
        builder, number = self.builder, self.context.convert(item, FP32)
        whole = builder.convert(number, INT64)
        is_exact = builder.compare("eq", builder.convert(whole, FP32), number)
        return Scalar.of(whole), [is_exact, builder.compare("lt", number, constant(2.0**63, FP32))]

    def _residue(self, item: Any, is_wide: bool) -> Value:
        builder, value = self.builder, self.context.convert(item, INT64)
        if not is_wide:
            return builder.binary("modulo", value, self.step)
        is_signed_step = _may_be_negative(self.bounds.step)
        stride = self._unsigned(builder.apply("abs", INT64, self.step) if is_signed_step else self.step)
        plain = builder.binary("modulo", self._unsigned(value), stride)
        if not _may_be_negative(item):
            return plain
        inverted = builder.binary("modulo", self._unsigned(builder.apply("invert", INT64, value)), stride)
        mirrored = builder.binary("subtract", builder.binary("subtract", stride, 1), inverted)
        return builder.select(builder.compare("lt", value, 0), mirrored, plain)


def constant_range(steps: Steps) -> range | None:
    bounds = [constant_integer(each) for each in (steps.start, steps.stop, steps.step)]
    return None if None in bounds or not bounds[2] else range(*bounds)  # type: ignore[arg-type]


def backwards(context: TypingContext, steps: Steps) -> Steps:
    """Reverse a range whose step is 1."""
    builder, ends = context.builder, []
    for bound in (steps.stop, steps.start):
        value = context.convert(bound, INT64)
        if _largest_size(bound) > INT64.highest:
            fits = builder.compare("lt", constant(-1 if _may_pass_int64(bound) else INT64.lowest, INT64), value)
            problem, advice = "`reversed` needs bounds between -2**63 and 2**63", "write the range with a negative step"
            context.require(fits, "assertion", problem, advice)
        ends.append(bound - 1 if type(bound) is int else Scalar.of(builder.binary("subtract", value, 1)))
    return Backwards(ends[0], ends[1], -1)


def _less(context: TypingContext, first: Any, second: Any) -> Value:
    """Compare two integers by their values, where promotion would change one."""
    builder, pair = context.builder, (first, second)
    dtype = UINT64 if any(map(_may_pass_int64, pair)) else INT64
    is_less = builder.compare("lt", context.convert(first, dtype), context.convert(second, dtype))
    with builder.uncounted():
        if dtype is UINT64 and _may_be_negative(first):
            return builder.binary("or", builder.compare("lt", context.convert(first, INT64), 0), is_less)
        if dtype is UINT64 and _may_be_negative(second):
            is_natural = builder.compare("le", constant(0, INT64), context.convert(second, INT64))
            return builder.binary("and", is_natural, is_less)
    return is_less


def _extremes(item: Any) -> tuple[int, int]:
    number, dtype = constant_integer(item), dtype_of(item)
    return (dtype.lowest, dtype.highest) if number is None else (number, number)


def _may_be_negative(item: Any) -> bool:
    return _extremes(item)[0] < 0


def _may_pass_int64(item: Any) -> bool:
    return _extremes(item)[1] > INT64.highest


def _largest_size(item: Any) -> int:
    return max(map(abs, _extremes(item)))
