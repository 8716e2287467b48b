"""Callable names that are not registry operations: Python's builtins, `math`, and `pl.*` outside SIMT code."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from simtjit.frontend.python.constants import (
    ON_TUPLES,
    HostDType,
    as_python,
    computed,
    describes_dtypes,
    in_python,
    is_pure,
    key_for,
)
from simtjit.ir.nodes import Value
from simtjit.ops import OPS, Op, Visibility
from simtjit.semantics import operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.dialects import RELAXED
from simtjit.semantics.steps import Progression, backwards
from simtjit.semantics.values import (
    Backwards,
    Deferred,
    Dim3,
    Handle,
    OneShot,
    Record,
    Scalar,
    Steps,
    constant_integer,
    describe,
    dtype_of,
    is_constant,
    is_literal,
)
from simtjit.semantics.views import View
from simtjit.support.dtypes import BOOL, FP32, INT64, DType
from simtjit.support.errors import Error, Refusal
from simtjit.support.public_names import Public
from simtjit.support.vendor_errors import (
    InvalidArgument,
    InvalidShape,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
)


@dataclass(frozen=True)
class BuiltinVariable(Public):
    """A name, such as `threadIdx`, whose every read calls an operation."""

    name: str
    op: Op


@dataclass(frozen=True)
class Macro(Public):
    """A `pl.*` function. `call(context, ...)` translates it."""

    name: str
    call: Callable[..., Any]
    outer_only: bool = True
    quotes_first: bool = False  # `call` also gets the source text of the first argument, after the context
    doc: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "__doc__", self.doc)

    @property
    def __signature__(self) -> inspect.Signature:
        signature = inspect.signature(self.call)
        return signature.replace(parameters=list(signature.parameters.values())[1 + self.quotes_first :])

    def __repr__(self) -> str:
        bare = [each.replace(annotation=each.empty) for each in self.__signature__.parameters.values()]
        return f"<simtjit function pl.{self.name}{inspect.Signature(bare)}>"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Error(f"`pl.{self.name}` runs only inside a kernel")


OLD_LAUNCH = Macro("simt.launch", lambda context, function, *, threads, args: None)  # the translator does the work


@dataclass(frozen=True)
class Section:
    """What `pl.section_vector()` and `pl.section_cube()` evaluate to."""

    is_cube: bool


def steps(context: TypingContext, /, *bounds: Any, **keywords: Any) -> Steps:
    if keywords or not 1 <= len(bounds) <= 3:
        raise Refusal(InvalidArgument, "a range takes one to three positional arguments")
    if context.dialect.has_python_values:
        bounds = tuple(int(each) if isinstance(each, bool) else each for each in bounds)
    for bound in bounds:
        if not dtype_of(bound).integer:
            raise Refusal(InvalidVal, f"a range takes integers, not {describe(bound)}", "use `//`, or `simt.cast`")
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if type(step) is int and (step == 0 or (step < 0 and not context.dialect.has_python_values and context.simt)):
        raise Refusal(OutOfRange, f"a range cannot have the step {step}", "count up, or use a `while` loop")
    return Steps(start, stop, step)


def _extreme(op: str, context: TypingContext, *items: Any) -> Any:
    if len(items) == 1 and isinstance(items[0], tuple) and items[0] and is_constant(items):
        items = items[0]
    elif len(items) < 2 or (len(items) > 2 and not is_constant(items)):
        raise Refusal(InvalidArgument, f"`{op}` takes two numbers")
    return functools.reduce(functools.partial(operators.binary, context, op), items)


def _length(context: TypingContext, item: Any) -> Any:
    if isinstance(item, Steps):
        return Scalar.of(Progression(context, item).length())
    if isinstance(item, (Record, Deferred)):
        raise Refusal(InvalidType, f"{describe(item)} has no length", "pass an iterator to `tuple` first")
    if not isinstance(item, View):
        return computed(context, True, len, item)
    if not item.shape:
        raise Refusal(InvalidType, f"{describe(item)} has no axes")
    return Scalar.of(item.shape[0]) if isinstance(item.shape[0], Value) else item.shape[0]


def _reversed(context: TypingContext, item: Any) -> Any:
    if not isinstance(item, Steps):
        return in_python(context, reversed, item)
    if is_constant(item):
        flipped = as_python(item, context.dialect)[::-1]
        return Backwards(flipped.start, flipped.stop, flipped.step)
    if constant_integer(item.step) != 1:
        raise Refusal(NotSupported, "`reversed` needs a range whose step is 1", "write the range with a negative step")
    return backwards(context, item)


def _cast_to(dtype: DType, context: TypingContext, item: Any) -> Any:
    return OPS["cast"].call(context, item, dtype)


def _divmod(context: TypingContext, dividend: Any, divisor: Any) -> tuple[Any, ...]:
    return tuple(operators.binary(context, op, dividend, divisor) for op in ("floor_divide", "modulo"))


def outer_abs(context: TypingContext, x: Any) -> Any:
    if not isinstance(x, Scalar):
        return in_python(context, abs, x)
    value = context.convert(x, context.dialect.promote(x.dtype, x.dtype))
    return context.apply("abs", value.dtype, value)


def operation(op: str, context: TypingContext, *items: Any) -> Any:
    OPS[op].call_signature().bind(*items)
    return OPS[op].call(context, *items)


def _to_whole(op: str, context: TypingContext, item: Any) -> Any:
    """Python's `round` and `math.floor` give integers."""
    return _cast_to(INT64, context, OPS[op].call(context, item) if dtype_of(item).floating else item)


def _power(context: TypingContext, base: Any, exponent: Any) -> Any:
    return operators.binary(context, "power", base, exponent)


# What builtins do with run-time arguments. Strict code has only the first table.
STRICT_BUILTINS: dict[Any, Callable[..., Any]] = {
    min: functools.partial(_extreme, "min"),
    max: functools.partial(_extreme, "max"),
}
RELAXED_BUILTINS: dict[Any, Callable[..., Any]] = {
    range: steps,
    len: _length,
    reversed: _reversed,
    divmod: _divmod,
    pow: _power,
    abs: OPS["abs"].call,
    int: functools.partial(_cast_to, INT64),
    float: functools.partial(_cast_to, FP32),
    bool: functools.partial(_cast_to, BOOL),
    math.fabs: lambda context, x: OPS["abs"].call(context, _cast_to(FP32, context, x)),
    **{getattr(math, name): functools.partial(operation, name) for name in OPS if name in vars(math)},
    **{getattr(math, name): functools.partial(_to_whole, name) for name in ("floor", "ceil", "trunc")},
    round: functools.partial(_to_whole, "rint"),
    math.gamma: functools.partial(operation, "tgamma"),
}


def call_builtin(context: TypingContext, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Translate a call of something that is neither an operation nor a function to inline."""
    name = describe(function)
    vendors = STRICT_BUILTINS if context.simt else {**STRICT_BUILTINS, abs: outer_abs}
    table = RELAXED_BUILTINS if context.dialect.has_python_values else vendors
    handler = next((handler for builtin, handler in table.items() if builtin is function), None)
    # A named tuple's own methods only move its items; `count` and `index` would compare them.
    compares = getattr(function, "__name__", "") in ("count", "index")
    constant = is_constant((*args, *kwargs.values(), getattr(function, "__self__", None) if compares else None))
    if handler and not kwargs and (not constant or _is_the_languages(context, function, args)):
        try:
            return handler(context, *args)
        except TypeError:
            raise Refusal(InvalidArgument, f"{name} does not take {len(args)} arguments in a kernel") from None
    is_handle = isinstance(function, type) and issubclass(function, Handle)
    if function is Dim3 or (is_handle and constant and not context.simt):
        return computed(context, True, function, *args, **kwargs)
    if constant and (is_pure(function) or (callable(function) and not context.simt)):
        return _call_in_python(context, function, args, kwargs)
    if (
        context.dialect.has_python_values
        and function in ON_TUPLES
        and all(isinstance(each, tuple) for each in args[:1])
    ):
        return in_python(context, function, *(as_python(each, RELAXED) for each in args), **kwargs)
    if is_handle:
        raise Refusal(InvalidShape, f"{name} takes only constants")
    if not callable(function):
        raise Refusal(InvalidType, f"{name} cannot be called")
    problem = f"a kernel cannot call {name}{'' if constant else ' on run-time values'}"
    raise Refusal(NotSupported, problem, _instead_of(context, getattr(function, "__name__", "")))


def _is_the_languages(context: TypingContext, function: Any, args: list[Any]) -> bool:
    """Say whether a builtin is not left to Python even for constants. The vendor's `min` and `max` promote."""
    if function is min or function is max:
        return not context.dialect.has_python_values and len(args) == 2 and all(map(is_literal, args))
    return function is range or (function is reversed and any(isinstance(each, Steps) for each in args))


def _call_in_python(context: TypingContext, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if function in (isinstance, type, str) and args and isinstance(args[0], OneShot):
        raise Refusal(NotSupported, "a kernel can only take the items of an iterator", "pass it to `tuple` first")
    if function is bool and args and isinstance(args[0], OneShot):
        return True
    if describes_dtypes(function):
        in_torch = sys.modules["torch"] if function.__module__ == "torch" else None
        args = [getattr(in_torch, each.name, each.numpy) if isinstance(each, DType) else each for each in args]
    owner = getattr(function, "__self__", None)
    args = [key_for(owner, as_python(each, context.dialect)) for each in args]
    if function is isinstance and args and isinstance(args[0], HostDType):
        return any(in_python(context, isinstance, each, *args[1:], **kwargs) for each in args[0].spellings())
    if function is type and args and isinstance(args[0], HostDType):
        raise Refusal(NotSupported, "a kernel cannot take the `type` of a dtype", "compare the dtype with `==`")
    return in_python(
        context, function, *args, **{name: as_python(each, context.dialect) for name, each in kwargs.items()}
    )


_OPERATORS = {*operator.__all__, "subtract", "multiply", "divide", "floor_divide", "negative"} - {"abs", "pow", "index"}
_INSTEAD = {
    **dict.fromkeys(
        ["zeros", "ones", "empty", "full", "array", "asarray", "zeros_like", "empty_like", "arange", "tensor"],
        "use a list, such as `[0.0] * 8`, or `simt.local_array`; or make the array outside the kernel",
    ),
    **dict.fromkeys(
        ["random", "rand", "randn", "randint", "uniform", "normal"],
        "pass an array of random numbers, or hash the thread's number",
    ),
    **dict.fromkeys(["dict", "set", "frozenset"], "use a tuple, a named tuple or a dataclass"),
    "filter": "write a generator with `if`",
    "super": "write `super().method(...)`, or call the base class by its name",
}


def _instead_of(context: TypingContext, name: str) -> str:
    if name in _OPERATORS:
        return "write it with Python's operators"
    if context.dialect.has_python_values and name in _INSTEAD:
        return _INSTEAD[name]
    if not context.simt:
        return "compute it on the host, and pass it in"
    simt, twin = context.dialect.namespace, OPS.get(name)
    offered = [Visibility.VENDOR, *[Visibility.RELAXED] * context.dialect.extends_operations]
    if twin and twin.visibility in offered:
        return f"use `{simt}.{name}`"
    return f"use an operation from `{simt}`, or compute it outside the kernel"
