"""Pastes in the bodies of plain functions, helper functions, and those that a kernel defines."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import FunctionType
from typing import Any

from simtjit.frontend.python.bindings import Cell, Unusable, objects_in
from simtjit.frontend.python.captures import adopt
from simtjit.frontend.python.comparisons import Comparisons
from simtjit.frontend.python.constants import as_python, computed
from simtjit.frontend.python.frames import (
    CallFrame,
    Closure,
    assigned_names,
    nonlocal_names,
    parameters_of,
    shared_names,
)
from simtjit.frontend.python.functions import SourceFunction
from simtjit.frontend.python.merge import Join
from simtjit.frontend.python.state import RESULT
from simtjit.frontend.source import Decorated, Role
from simtjit.semantics.dialects import STRICT, Construct, Dialect
from simtjit.semantics.values import Handle, Keywords, Scalar, describe, is_constant, is_scalar
from simtjit.semantics.views import View
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidType,
    InvalidVal,
    NotSupported,
)

Arguments = dict[str, Any]


class Inlining(Comparisons):
    def execute(self, statements: list[ast.stmt]) -> None:
        raise NotImplementedError

    def visit_Lambda(self, node: ast.Lambda | ast.FunctionDef) -> Closure:
        self.only_if_relaxed(node)
        given = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        self.frame.has_closures = True
        return Closure(node, self.frame, tuple(self.binding(self.evaluate(each)).item for each in given))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        self.only_if_relaxed(node)
        decorators, function = self.evaluate_all(node.decorator_list), self.visit_Lambda(node)
        for decorator in reversed(decorators):
            function = self.call(decorator, [function], {})
        self.bind(node.name, function)

    def visit_Nonlocal(self, node: ast.Nonlocal) -> None:
        self.only_if_relaxed(node)
        self.need_objects()
        if not all(name in self.frame.owner_of(name).cells for name in node.names):
            self.refuse(node)

    def call(self, callee: Any, args: list[Any], kwargs: Arguments) -> Any:
        raise NotImplementedError

    def call_closure(self, closure: Closure, args: list[Any], kwargs: Arguments) -> Any:
        node, outer = closure.node, closure.outer
        if any(frame.definition.node is node and frame.outer is outer for frame in self.frames):
            raise _recursion(InvalidOperation, closure.name)
        signature = parameters_of(node.args, self.current(closure.defaults))
        arguments = _with_defaults(closure.name, signature, args, kwargs, lambda item: item)
        own = {*signature.parameters, *assigned_names(node.body if isinstance(node, ast.FunctionDef) else [node.body])}
        own -= nonlocal_names(node)
        definition = replace(outer.definition, node=node, name=closure.name)
        frame = CallFrame(outer.function, definition, self.builder.position, outer=outer, own=frozenset(own))
        frame.is_library = outer.is_library
        return self._run(frame, arguments, self.context.dialect, lambda item: item)

    def call_own(self, function: FunctionType, *args: Any, **kwargs: Any) -> Any:
        """Inline one of simtjit's own functions. What it does is reported at the user's call."""
        arguments = _with_defaults(function.__name__, inspect.signature(function), [*args], kwargs, lambda item: item)
        frame = CallFrame(function, self.definition_of(function), self.builder.position, is_library=True)
        return self._run(frame, arguments, self.context.dialect, lambda item: item)

    def call_plain(self, function: FunctionType, args: list[Any], kwargs: Arguments) -> Any:
        sees_variant = not self.constants.keys().isdisjoint(function.__code__.co_names)
        if not self.context.simt and not sees_variant and all(map(_is_plain_constant, (*args, *kwargs.values()))):
            # An outer kernel evaluates calls on constants. One that uses `pl.*` fails on the host, and is inlined.
            with contextlib.suppress(Exception):
                keywords = {name: as_python(item, STRICT) for name, item in kwargs.items()}
                return computed(self.context, False, function, *as_python(tuple(args), STRICT), **keywords)
        signature, dialect = inspect.signature(function, follow_wrapped=False), self.context.dialect
        kinds = {each.kind for each in signature.parameters.values()}
        if kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}:
            dialect.admit(Construct.VARIADIC_FUNCTION, function.__name__)
        if kwargs:
            dialect.admit(Construct.KEYWORD_ARGUMENTS, function.__name__)
        adopted = functools.partial(adopt, context=self.context)
        arguments = _with_defaults(function.__name__, signature, args, kwargs, adopted)
        result = self._inline(function, arguments, dialect, InvalidOperation, lambda item: item)
        if not dialect.converts_implicitly and isinstance(result, Unusable):
            raise Refusal(InvalidType, f"the result of `{function.__name__}` {result.reason}", result.advice)
        return result

    def call_helper(self, helper: SourceFunction, args: list[Any], kwargs: Arguments) -> Any:
        if helper.role is Role.SIMD:
            category = InvalidOperation if self.context.simt else NotSupported
            raise Refusal(category, f"`{helper.name}` is a SIMD function, and simtjit does not implement `vf` code")
        if not self.context.simt:
            advice = f"give it `max_threads`, and launch it as `{helper.name}[threads](...)`"
            raise Refusal(InvalidOperation, f"an outer kernel cannot call `{helper.name}` plainly", advice)
        if helper.role is not Role.HELPER:
            advice = "move the shared code into a plain function"
            raise Refusal(InvalidVal, f"`{helper.name}` is {helper.role.value}, and cannot be called", advice)

        def returned(item: Any) -> Any:
            if item is None:
                if isinstance(helper.annotation("return"), DType):
                    raise Refusal(InvalidArgument, f"`{helper.name}` is annotated to return a value, but returns none")
                return None
            if not is_scalar(item):
                raise Refusal(InvalidVal, f"a helper function returns one scalar, not {describe(item)}")
            helper.check_family("return", item)
            return Scalar.of(self.context.value(item))

        result = self._inline(
            helper.function, self.simt_arguments(helper, args, kwargs), STRICT, NotSupported, returned
        )
        if isinstance(result, Unusable):
            raise Refusal(InvalidType, f"the result of `{helper.name}` {result.reason}", result.advice)
        return result

    def simt_arguments(self, function: SourceFunction, args: list[Any], kwargs: Arguments) -> Arguments:
        function.check_signature()
        function.check_parameters()
        arguments = dict(bind_arguments(function.name, function.signature, args, kwargs).arguments)
        for name, item in arguments.items():
            if is_scalar(item):
                arguments[name] = Scalar.of(self.context.value(item))
            elif not isinstance(item, View):
                category = NotSupported if isinstance(item, DType) else InvalidVal
                raise Refusal(
                    category, f"`{name}` of `{function.name}` must be a scalar or a Tensor, not {describe(item)}"
                )
            else:
                item.enter_simt(name, function.name)
            function.check_family(name, item)
        return arguments

    def _inline(
        self,
        function: FunctionType,
        arguments: Arguments,
        dialect: Dialect,
        on_recursion: type[Any],
        returned: Callable[[Any], Any],
    ) -> Any:
        # Closures of one `def` may call each other, so only the same function object counts.
        if any(frame.function is function and frame.outer is None for frame in self.frames):
            raise _recursion(on_recursion, function.__name__)
        frame = CallFrame(
            function, self.definition_of(function), self.builder.position, is_library=self.frame.is_library
        )
        return self._run(frame, arguments, dialect, returned)

    def _run(self, frame: CallFrame, arguments: Arguments, dialect: Dialect, returned: Callable[[Any], Any]) -> Any:
        return self.within(frame, dialect, functools.partial(self.run_body, arguments), returned)

    def within(
        self, frame: CallFrame, dialect: Dialect, body: Callable[[], None], returned: Callable[[Any], Any]
    ) -> Any:
        """Translate `body` in a frame of its own, and return what it passes to `frame.leave`."""
        join = Join(self.context)

        def leave(item: Any) -> None:
            result = self.binding(returned(item))
            # A closure that is returned goes on reading the names.
            join.arrive((frame.bindings if frame.has_closures else objects_in(frame.bindings)) | {RESULT: result})

        frame.leave = leave
        with self.entered(frame, dialect, self.context.simt):
            with self.builder.inside(join.block.body):
                body()
            frame.bindings = join.close()
        if RESULT not in frame.bindings:
            raise Refusal(NotSupported, f"`{frame.definition.name}` never returns", "give its loop a way out")
        return self.current(frame.bindings.pop(RESULT).item)

    def run_body(self, arguments: Arguments, originals: Mapping[str, Any] | None = None) -> None:
        frame, call = self.frame, self.builder.position
        node = frame.definition.node
        self.builder.position = frame.position(node)
        if self.context.tracks_objects:
            frame.cells = {name: Cell() for name in shared_names(node) if frame.is_local(name)}
        try:
            for name, item in arguments.items():
                self.bind(name, item, (originals or {}).get(name))
            if isinstance(node, ast.Lambda):
                frame.leave(self.evaluate(node.body))
            else:
                self.execute(node.body)
            if self.builder.reachable:
                frame.leave(None)
        except Refusal as refusal:
            raise self.error(refusal) from None
        finally:
            self.builder.position = call


def bind_arguments(
    name: str, signature: inspect.Signature, args: list[Any], kwargs: Arguments
) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        parameters = ", ".join(signature.parameters)
        raise Refusal(InvalidArgument, f"in this call of `{name}`: {error}", f"it takes ({parameters})") from None


def _with_defaults(
    name: str, signature: inspect.Signature, args: list[Any], kwargs: Arguments, adopted: Callable[[Any], Any]
) -> Arguments:
    bound = bind_arguments(name, signature, args, kwargs)
    given = set(bound.arguments)
    bound.apply_defaults()
    arguments = {name: item if name in given else adopted(item) for name, item in bound.arguments.items()}
    for each in signature.parameters.values():
        if each.kind is each.VAR_KEYWORD:
            arguments[each.name] = Keywords(arguments[each.name].items())
    return arguments


def _recursion(category: Any, name: str) -> Refusal:
    return Refusal(category, f"`{name}` calls itself", "kernels have no recursion: use a loop")


def _is_plain_constant(item: Any) -> bool:
    return (
        all(map(_is_plain_constant, item))
        if isinstance(item, tuple)
        else is_constant(item) and not isinstance(item, (Decorated, Handle))
    )
