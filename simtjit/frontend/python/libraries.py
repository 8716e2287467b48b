"""Calls of Python's builtins and of libraries that, in relaxed code, need the translator and not just a type rule."""

from __future__ import annotations

import ast
import copy
import dataclasses
import enum
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from simtjit.frontend.python.captures import MISSING
from simtjit.frontend.python.constants import computed, in_python, is_pure
from simtjit.frontend.python.inlining import Arguments, bind_arguments
from simtjit.frontend.python.launches import Launches
from simtjit.frontend.python.objects import identities_in, is_users_record, record_of, with_identity
from simtjit.frontend.python.records import Method, is_record_class
from simtjit.frontend.python.vocabulary import RELAXED_BUILTINS, call_builtin, steps
from simtjit.frontend.python.wrappers import is_users_function, jitted
from simtjit.ops import OPS
from simtjit.semantics import operators
from simtjit.semantics.values import (
    Axes,
    Identity,
    Listed,
    OneShot,
    Record,
    Scalar,
    Steps,
    class_of,
    describe,
    is_constant,
    is_scalar,
    is_sequence,
)
from simtjit.semantics.views import is_plain_array
from simtjit.support.compiling import imported
from simtjit.support.dtypes import BY_NAME, FP32
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidType

Rule = Callable[..., Any]
_SPECIAL: dict[Any, str] = {len: "__len__", abs: "__abs__", bool: "__bool__", int: "__int__", float: "__float__"}
_ARRANGEMENTS = (np.ndindex, *(getattr(itertools, name) for name in ("product", "chain", "pairwise", "combinations")))


def checked_call(name: str, call: Callable[..., Any], args: list[Any], kwargs: Arguments) -> Any:
    bind_arguments(name, inspect.signature(call), args, kwargs)
    return call(*args, **kwargs)


def is_prelude(function: Any) -> bool:
    return isinstance(function, FunctionType) and function.__module__ == "simtjit.frontend.python.prelude"


def _is_among(callee: Any, *functions: Any) -> bool:
    return any(callee is each for each in functions)


def _is_eager(function: Any, given: tuple[Any, ...]) -> bool:
    """Say whether the items of `zip` or its kin can be taken at once, since nothing can change them."""
    if function is map or not given or any(identities_in(given)):
        return function is not map and not given
    if function is reversed and isinstance(given[0], Steps):
        return True
    return is_constant(given) or (
        is_sequence(given[0]) and all(is_constant(each) or is_sequence(each) for each in given)
    )


def _leaves(item: Any) -> Iterator[Any]:
    if not is_sequence(item) and not is_scalar(item):
        raise Refusal(InvalidType, f"expected an array or a list of numbers, not {describe(item)}", "write a loop")
    yield from (leaf for each in item for leaf in _leaves(each)) if is_sequence(item) else [item]


class LibraryCalls(Launches):
    def call_library(self, callee: Any, args: list[Any], kwargs: Arguments) -> Any:
        """Return `MISSING` for a call that is Python's, or that `vocabulary` has a rule for."""
        if (found := jitted(callee)) is not None:
            return self._call_jitted(*found, args, kwargs)
        if is_record_class(callee) and not issubclass(callee, enum.Enum):
            return self.construct(callee, args, kwargs)
        if is_users_function(method := inspect.getattr_static(class_of(callee), "__call__", None)):
            self.captures.attribute(class_of(callee), "__call__")
            return self.call_plain(method, [callee, *args], kwargs)
        rule = self._builtin(callee, args, kwargs)
        if rule is not None:
            return checked_call(callee.__name__, rule, args, kwargs)
        are_constant = is_constant((*args, *kwargs.values()))
        if isinstance(callee, enum.EnumMeta) and are_constant:
            return in_python(self.context, callee, *args, **kwargs)
        has_own_rule = _is_among(callee, *RELAXED_BUILTINS) and len(args) == 1
        if has_own_rule or (are_constant and is_pure(callee)) or isinstance(callee, type):
            return MISSING
        rule = imported("simtjit.frontend.python.numerics").rule_for(callee, len(args))
        return MISSING if rule is None else self._by_rule(callee, rule, args, kwargs)

    def _builtin(self, callee: Any, args: list[Any], kwargs: Arguments) -> Rule | None:
        given = (*args, *kwargs.values())
        if _is_among(callee, zip, enumerate, reversed, map):
            return None if _is_eager(callee, given) else functools.partial(self._walk_of, callee)
        if _is_among(callee, list, tuple, sorted) and (self.context.tracks_objects or not is_constant(given)):
            return self._sorted if callee is sorted else functools.partial(self._collected, callee)
        if getattr(callee, "__module__", None) == "numba.misc.special":
            rules: dict[str, Rule] = {"prange": functools.partial(steps, self.context), "literal_unroll": lambda a: a}
            return rules.get(callee.__name__)
        if callee is copy.copy and args and (isinstance(args[0], (Listed, Record)) or is_users_record(args[0])):
            return self._copy
        if _is_among(callee, *_ARRANGEMENTS):
            return functools.partial(self._arranged, callee)
        always: dict[Any, Rule] = {
            next: self._next,
            dataclasses.replace: self.replaced,
            functools.reduce: self._reduce,
            functools.partial: self._partial,
        }
        at_run_time: dict[Any, Rule] = {
            **{each: functools.partial(self.any_or_all, each is any) for each in (any, all)},
            **{each: functools.partial(self.extreme, each.__name__) for each in (min, max)},
            **{
                each: functools.partial(self._of_a_record, each)
                for each in _SPECIAL
                if args and isinstance(args[0], tuple)
            },
            **{sum: self.sum_of, isinstance: self._is_instance, type: self._type_of},
        }
        table = always if is_constant(given) else always | at_run_time
        return next((rule for function, rule in table.items() if function is callee), None)

    def _walk_of(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.walk(function, [*args], kwargs)

    def _collected(self, kind: Any, items: Any = (), /) -> Any:
        return self.new_list(self.items_of(items)) if kind is list else tuple(self.items_of(items))

    def _sorted(self, items: Any, /, **options: Any) -> Any:
        items = tuple(self.items_of(items))
        if any(identities_in(items)) or not is_constant((items, *options.values())):
            return checked_call("sorted", self.in_order, [items], options)
        return self.new_list(call_builtin(self.context, sorted, [items], options))

    def _of_a_record(self, function: Any, item: Any, /) -> Any:
        found = self.call_special(_SPECIAL[function], item)
        if found is not MISSING:
            return found
        return self.condition(item) if function is bool else call_builtin(self.context, function, [item], {})

    def _is_instance(self, item: Any, kinds: Any, /) -> bool:
        return computed(self.context, True, issubclass, self._type_of(item), kinds)

    def _type_of(self, item: Any, /) -> type[Any]:
        if isinstance(item, Scalar) and not self.frame.is_library:
            problem = "in Python, a run-time number may be NumPy's or its own, so a kernel cannot ask for its type"
            raise Refusal(InvalidType, problem, "test its dtype, as in `v.dtype.kind == 'f'`")
        if isinstance(item, Scalar) or is_plain_array(item):
            return np.generic if isinstance(item, Scalar) else np.ndarray
        if isinstance(item, OneShot) or not isinstance(item, tuple):
            raise Refusal(InvalidType, f"a kernel cannot ask for the type of {describe(item)}")
        return tuple if isinstance(item, Axes) else class_of(item)

    def _copy(self, item: Any, /) -> Any:
        self.need_objects()
        return with_identity(record_of(item, self.context) if is_users_record(item) else item, Identity())

    def _reduce(self, function: Any, iterable: Any, /, *start: Any) -> Any:
        items = (*start, *self.items_of(iterable))
        if not items:
            raise Refusal(InvalidArgument, "`reduce` has no items", "give it a first value")
        total, *rest = items
        for place, item in enumerate(rest):
            with self.in_trip(place):
                total = self.usable(self.call(function, [total, item], {}))
        return total

    def _arranged(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """These only move items about."""
        given = (each if type(each) is int or function is np.ndindex else self.items_of(each) for each in args)
        return computed(self.context, True, function, *given, **kwargs)

    def _next(self, iterator: Any, /, *default: Any) -> Any:
        if not isinstance(iterator, OneShot) or len(default) > 1:
            raise Refusal(InvalidArgument, "`next` takes an iterator, and may take a default")
        return self.first_of(iterator, *default)

    def _partial(self, function: Any, /, *args: Any, **kwargs: Any) -> Method:
        def call(held: Any, /, *more: Any, **keywords: Any) -> Any:
            return self.call(held[0], [*held[1], *more], dict(zip(kwargs, held[2], strict=True)) | keywords)

        self.binding(held := (function, args, tuple(kwargs.values())))
        return Method("partial", call, held)

    def _call_jitted(self, function: FunctionType, signature: Any, args: list[Any], kwargs: Arguments) -> Any:
        def converted(item: Any, declared: Any) -> Any:
            dtype = FP32 if str(declared) == "float64" else BY_NAME.get(str(declared))
            return OPS["cast"].call(self.context, item, dtype) if dtype and is_scalar(item) else item

        if signature is None:
            return self.call_plain(function, args, kwargs)
        bound = bind_arguments(function.__name__, inspect.signature(function), args, kwargs)
        bound.apply_defaults()
        return converted(
            self.call_plain(function, [*map(converted, bound.args, signature.args)], {}), signature.return_type
        )

    def _of_an_array(self, name: str, rule: Any, args: list[Any], kwargs: Arguments) -> Any:
        """A nested list stands for an array, as it does to NumPy."""
        arrays: list[Any] = [each if is_plain_array(each) else tuple(_leaves(each)) for each in args]
        if kwargs or len(args) != 1 + (name == "dot"):
            raise Refusal(InvalidArgument, f"in a kernel, `{name}` takes a whole array, and no axis", "slice it first")
        if name == "dot" and any(len(a) != len(b) for a, b in zip(args, arrays, strict=True) if is_sequence(a)):
            raise Refusal(InvalidType, "in a kernel, `dot` takes two vectors", "write the loops")
        return self.call_own(rule, *arrays)

    def _by_rule(self, callee: Any, rule: Any, args: list[Any], kwargs: Arguments) -> Any:
        name = callee.__name__
        numerics = imported("simtjit.frontend.python.numerics")
        if rule in numerics.OF_ARRAYS:
            return self._of_an_array(name, rule, args, kwargs)
        is_misused = isinstance(callee, np.ufunc) and (kwargs or len(args) != callee.nin)
        are_numbers = all(is_scalar(each) or each is None for each in (*args, *kwargs.values()))
        if is_misused or not (
            are_numbers or rule in numerics.OF_SEQUENCES or getattr(callee, "__module__", "") == "_operator"
        ):
            advice = "call it on each element, in a loop or a comprehension"
            raise Refusal(InvalidArgument, f"in a kernel, `{name}` takes only numbers, and makes no array", advice)
        if is_prelude(rule):
            return self.call_own(rule, *args, **kwargs)
        if not isinstance(rule, type):
            return checked_call(name, functools.partial(rule, self.context), args, kwargs)
        if rule is ast.Not:
            return checked_call(name, lambda a, /: operators.logical_not(self.context, self.condition(a)), args, kwargs)
        if rule is ast.Subscript:
            return checked_call(name, self.item_of, args, kwargs)
        if issubclass(rule, ast.cmpop):
            return checked_call(name, functools.partial(self.compare, rule()), args, kwargs)
        apply: Rule = self.binary if issubclass(rule, ast.operator) else self.unary
        return checked_call(name, functools.partial(apply, rule()), args, kwargs)
