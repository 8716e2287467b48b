"""Callable names that are not registry operations: Python's builtins, `math`, and `pl.*` outside SIMT code."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, KeysView, ValuesView
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from simtjit.dtypes import BOOL, FP32, INT64, DType
from simtjit.errors import Error, Refusal
from simtjit.frontend.outside import adopt
from simtjit.ir.nodes import Value
from simtjit.ops import OPS, Op
from simtjit.public_names import Public
from simtjit.semantics import operators
from simtjit.semantics.promotion import promote
from simtjit.semantics.site import Site
from simtjit.semantics.values import (
    ArrayView,
    Dim3,
    Handle,
    Scalar,
    Steps,
    constant_integer,
    describe,
    dtype_of,
    is_constant,
)
from simtjit.vendor_errors import InvalidArgument, InvalidShape, InvalidType, InvalidVal, NotSupported, OutOfRange

MAX_CONSTANT_ITEMS, MAX_CONSTANT_WORK = 1 << 16, 1 << 22


@dataclass(frozen=True)
class BuiltinVariable(Public):
    """A name, such as `threadIdx`, whose every read calls an operation."""

    name: str
    op: Op


@dataclass(frozen=True)
class Form(Public):
    """A `pl.*` function. `call(site, ...)` translates it."""

    name: str
    call: Callable[..., Any]
    outer_only: bool = True
    quotes_first: bool = False  # `call` also gets the source text of the first argument, after the site

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Error(f"`pl.{self.name}` runs only inside a kernel")


OLD_LAUNCH = Form("simt.launch", lambda site, function, *, threads, args: None)  # the translator does the work


class VectorSection:
    """What `pl.section_vector()` evaluates to."""


def in_python(site: Site, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Compute a constant while compiling."""
    try:
        if _is_huge(function, args):
            raise ValueError("it is too large to compute while compiling")
        result = function(*args, **kwargs)
        if isinstance(result, (Iterator, KeysView, ValuesView, type({}.items()), set, frozenset)):
            result = tuple(itertools.islice(result, MAX_CONSTANT_ITEMS + 1))
            if len(result) > MAX_CONSTANT_ITEMS:
                raise ValueError(f"it has more than {MAX_CONSTANT_ITEMS} items")
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(InvalidVal, f"this constant expression fails: {type(error).__name__}: {error}") from None
    return adopt(result, site.strict)


def _is_huge(function: Callable[..., Any], args: tuple[Any, ...]) -> bool:
    """Python cannot be interrupted inside one of its builtins."""
    numbers = [abs(each) for each in args if isinstance(each, int)]
    if function is operator.mul:
        lengths = [len(each) for each in args if isinstance(each, (tuple, str, bytes))]
        return bool(lengths) and math.prod(lengths + numbers) > MAX_CONSTANT_WORK
    if function is pow and len(numbers) == len(args) == 2:
        return (numbers[0].bit_length() - 1) * args[1] > MAX_CONSTANT_WORK
    if any(function is each for each in (math.factorial, math.comb, math.perm)):
        return min(numbers, default=0) > MAX_CONSTANT_ITEMS
    walks = any(function is each for each in (sum, min, max, all, any, sorted, tuple, list, math.prod, math.fsum))
    return walks and any(isinstance(each, range) and each[MAX_CONSTANT_WORK:] for each in args)


def steps(site: Site, *bounds: Any, **keywords: Any) -> Steps:
    if keywords or not 1 <= len(bounds) <= 3:
        raise Refusal(InvalidArgument, "a range takes one to three positional arguments")
    for bound in bounds:
        if not dtype_of(bound).integer:
            raise Refusal(InvalidVal, f"a range takes integers, not {describe(bound)}", "use `//`, or `simt.cast`")
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if type(step) is int and (step == 0 or (step < 0 and site.strict and site.simt)):
        raise Refusal(OutOfRange, f"a range cannot have the step {step}", "count up, or use a `while` loop")
    return Steps(start, stop, step)


def _extreme(op: str, site: Site, *items: Any) -> Any:
    if len(items) == 1 and isinstance(items[0], tuple) and items[0] and (is_constant(items) or not site.strict):
        items = items[0]
    elif len(items) < 2 or (len(items) > 2 and site.strict and not is_constant(items)):
        raise Refusal(InvalidArgument, f"`{op}` takes two numbers")
    return functools.reduce(functools.partial(operators.binary, site, op), items)


def _length(site: Site, item: Any) -> Any:
    if not isinstance(item, ArrayView):
        return in_python(site, len, _as_python(item))
    if not item.shape:
        raise Refusal(InvalidType, f"{describe(item)} has no axes")
    return Scalar.of(item.shape[0]) if isinstance(item.shape[0], Value) else item.shape[0]


def _reversed(site: Site, item: Any) -> Any:
    if not isinstance(item, Steps):
        return in_python(site, reversed, item)
    if is_constant(item):
        flipped = _as_python(item)[::-1]
        return Steps(flipped.start, flipped.stop, flipped.step)
    if constant_integer(item.step) != 1:
        raise Refusal(NotSupported, "`reversed` needs a range whose step is 1", "write the range with a negative step")
    last, before_first = (operators.binary(site, "subtract", end, 1) for end in (item.stop, item.start))
    return Steps(last, before_first, -1)


def _as_python(item: Any) -> Any:
    return range(item.start, item.stop, item.step) if isinstance(item, Steps) and is_constant(item) else item


def _cast_to(dtype: DType, site: Site, item: Any) -> Any:
    return OPS["cast"].call(site, item, dtype)


def _sum(site: Site, items: tuple[Any, ...], *start: Any) -> Any:
    if not isinstance(items, tuple):
        raise Refusal(InvalidType, f"`sum` takes a tuple, not {describe(items)}", "write a `for` loop")
    return functools.reduce(functools.partial(operators.binary, site, "add"), (*start, *items))


def _divmod(site: Site, dividend: Any, divisor: Any) -> tuple[Any, ...]:
    return tuple(operators.binary(site, op, dividend, divisor) for op in ("floor_divide", "modulo"))


def outer_abs(site: Site, x: Any) -> Any:
    if not isinstance(x, Scalar):
        return in_python(site, abs, x)
    value = site.convert(x, promote(x.dtype, x.dtype))
    return site.apply("abs", value.dtype, value)


def _math(op: str, site: Site, *items: Any) -> Any:
    OPS[op].signature().bind(*items)
    return OPS[op].call(site, *items)


def _to_whole(op: str, site: Site, item: Any) -> Any:
    """Python's `round` and `math.floor` give integers."""
    return _cast_to(INT64, site, OPS[op].call(site, item) if dtype_of(item).floating else item)


def _power(site: Site, base: Any, exponent: Any) -> Any:
    return operators.binary(site, "power", base, exponent)


# What builtins do with run-time arguments. Strict code has only the first table.
STRICT_BUILTINS: dict[Any, Callable[..., Any]] = {
    min: functools.partial(_extreme, "min"),
    max: functools.partial(_extreme, "max"),
}
RELAXED_BUILTINS: dict[Any, Callable[..., Any]] = {
    **STRICT_BUILTINS,
    range: steps,
    len: _length,
    reversed: _reversed,
    sum: _sum,
    divmod: _divmod,
    pow: _power,
    abs: OPS["abs"].call,
    int: functools.partial(_cast_to, INT64),
    float: functools.partial(_cast_to, FP32),
    bool: functools.partial(_cast_to, BOOL),
    math.fabs: lambda site, x: OPS["abs"].call(site, _cast_to(FP32, site, x)),
    **{getattr(math, name): functools.partial(_math, name) for name in OPS if name in vars(math)},
    **{getattr(math, name): functools.partial(_to_whole, name) for name in ("floor", "ceil", "trunc")},
    round: functools.partial(_to_whole, "rint"),
    math.gamma: functools.partial(_math, "tgamma"),
}
_ON_TUPLES = (enumerate, zip, tuple, list, Dim3)  # they move items without looking at them

_PURE_BUILTINS = (
    *(abs, all, any, bool, divmod, float, int, isinstance, len, max, min, pow, range, round, sorted, str, sum, type),
    *(np.prod, *_ON_TUPLES),
)
_PURE_METHODS = ("get", "keys", "values", "items")


def _describes_dtypes(function: Any) -> bool:
    """NumPy's `dtype`, `finfo` and `iinfo`, and ml_dtypes' versions."""
    return isinstance(function, type) and function.__name__ in ("dtype", "finfo", "iinfo")


def is_pure(function: Any) -> bool:
    """Say whether a callable may run once, at compile time, in place of once in each thread."""
    owner = getattr(function, "__self__", None)
    return (
        any(function is each for each in _PURE_BUILTINS)
        or isinstance(function, np.ufunc)
        or owner is math
        or _describes_dtypes(function)
        or isinstance(owner, (int, float, str, tuple, DType))
        or (isinstance(owner, dict) and function.__name__ in _PURE_METHODS)
    )


def call_builtin(site: Site, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Translate a call of something that is neither an operation nor a function to inline."""
    name = describe(function)
    table = (
        RELAXED_BUILTINS if not site.strict else STRICT_BUILTINS if site.simt else {**STRICT_BUILTINS, abs: outer_abs}
    )
    handler = next((handler for builtin, handler in table.items() if builtin is function), None)
    constant = is_constant((*args, *kwargs.values()))
    if handler and not kwargs and (not constant or function in (min, max, range, reversed)):
        try:
            return handler(site, *args)
        except TypeError:
            raise Refusal(InvalidArgument, f"{name} does not take {len(args)} arguments in a kernel") from None
    moves_items = not site.strict and function in _ON_TUPLES and all(isinstance(each, tuple) for each in args[:1])
    if _describes_dtypes(function):
        args = [each.numpy if isinstance(each, DType) else each for each in args]
    if (constant and (is_pure(function) or (callable(function) and not site.simt))) or moves_items or function is Dim3:
        return in_python(site, function, *map(_as_python, args), **kwargs)
    if isinstance(function, type) and issubclass(function, Handle):
        raise Refusal(InvalidShape, f"{name} takes only constants")
    if not callable(function):
        raise Refusal(InvalidType, f"{name} cannot be called")
    simt = "pl.simt" if site.strict else "simt"
    twin = getattr(function, "__name__", "")
    advice = (
        f"use `{simt}.{twin}`" if twin in OPS else f"use an operation from `{simt}`, or compute it outside the kernel"
    )
    raise Refusal(NotSupported, f"a kernel cannot call {name}{'' if constant else ' on run-time values'}", advice)
