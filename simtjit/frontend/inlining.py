"""Pastes in the bodies of plain functions and helper functions."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from simtjit.dtypes import DType
from simtjit.errors import Refusal
from simtjit.frontend.context import RESULT, Frame
from simtjit.frontend.expressions import Expressions
from simtjit.frontend.functions import Marked, Role
from simtjit.frontend.merge import Join, Unusable
from simtjit.frontend.outside import adopt
from simtjit.semantics.values import (
    ArrayView,
    Handle,
    Keywords,
    Scalar,
    describe,
    is_constant,
    is_scalar,
)
from simtjit.vendor_errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidType,
    InvalidVal,
    NotSupported,
)

Arguments = dict[str, Any]


class Inlining(Expressions):
    def execute(self, statements: list[ast.stmt]) -> None:
        raise NotImplementedError

    def call_plain(self, function: FunctionType, args: list[Any], kwargs: Arguments) -> Any:
        sees_variant = not self.constants.keys().isdisjoint(function.__code__.co_names)
        if not self.site.simt and not sees_variant and all(map(_is_plain_constant, (*args, *kwargs.values()))):
            # An outer kernel evaluates calls on constants. One that uses `pl.*` fails on the host, and is inlined.
            with contextlib.suppress(Exception):
                return adopt(self.outside.result(functools.partial(function, *args, **kwargs)), strict=True)
        signature, strict = inspect.signature(function, follow_wrapped=False), self.site.strict
        kinds = {each.kind for each in signature.parameters.values()}
        if strict and kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}:
            raise Refusal(NotSupported, f"`{function.__name__}` cannot be inlined", "give it only named parameters")
        if strict and kwargs:
            raise Refusal(InvalidArgument, f"`{function.__name__}` takes only positional arguments in strict code")
        bound = bind_arguments(function.__name__, signature, args, kwargs)
        given = set(bound.arguments)
        bound.apply_defaults()
        arguments = {name: item if name in given else adopt(item, strict) for name, item in bound.arguments.items()}
        for each in signature.parameters.values():
            if each.kind is each.VAR_KEYWORD:
                arguments[each.name] = Keywords(arguments[each.name].items())
        result = self._inline(function, arguments, strict, InvalidOperation, lambda item: item)
        if strict and isinstance(result, Unusable):
            raise Refusal(InvalidType, f"the result of `{function.__name__}` {result.reason}", result.advice)
        return result

    def call_helper(self, helper: Marked, args: list[Any], kwargs: Arguments) -> Any:
        if helper.role is Role.SIMD:
            category = InvalidOperation if self.site.simt else NotSupported
            raise Refusal(category, f"`{helper.name}` is a SIMD function, and simtjit does not implement `vf` code")
        if not self.site.simt:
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
            return Scalar.of(self.site.value(item))

        result = self._inline(helper.function, self.simt_arguments(helper, args, kwargs), True, NotSupported, returned)
        if isinstance(result, Unusable):
            raise Refusal(InvalidType, f"the result of `{helper.name}` {result.reason}", result.advice)
        return result

    def simt_arguments(self, function: Marked, args: list[Any], kwargs: Arguments) -> Arguments:
        function.check_parameters()
        arguments = dict(bind_arguments(function.name, function.signature, args, kwargs).arguments)
        for name, item in arguments.items():
            if is_scalar(item):
                arguments[name] = Scalar.of(self.site.value(item))
            elif not isinstance(item, ArrayView):
                category = NotSupported if isinstance(item, DType) else InvalidVal
                raise Refusal(
                    category, f"`{name}` of `{function.name}` must be a scalar or a Tensor, not {describe(item)}"
                )
            elif item.kind is not None:
                item.kind.enter_simt(self.site, item)
            elif item.layout != "ND" or item.memory.dtype.bits < 8:
                raise Refusal(
                    InvalidVal, f"`{name}` of `{function.name}` needs the ND layout, and elements of 8 bits or more"
                )
            function.check_family(name, item)
        return arguments

    def _inline(
        self,
        function: FunctionType,
        arguments: Arguments,
        strict: bool,
        on_recursion: type[Any],
        returned: Callable[[Any], Any],
    ) -> Any:
        # Closures of one `def` may call each other, so only the same function object counts.
        if any(frame.function is function for frame in self.frames):
            raise Refusal(on_recursion, f"`{function.__name__}` calls itself", "kernels have no recursion: use a loop")
        join = Join(self.site)

        def leave(item: Any) -> None:
            join.arrive({RESULT: self.binding(returned(item))})

        frame = Frame(
            function, self.definition_of(function), self.builder.position, leave, is_library=self.frame.is_library
        )
        with self.entered(frame, strict, self.site.simt):
            with self.builder.inside(join.block.body):
                self.run_body(arguments)
            merged = join.close()
        if not merged:
            raise Refusal(NotSupported, f"`{function.__name__}` never returns", "give its loop a way out")
        return merged[RESULT].item

    def run_body(self, arguments: Arguments) -> None:
        frame, call = self.frame, self.builder.position
        node = frame.definition.node
        self.builder.position = frame.position(node)
        try:
            for name, item in arguments.items():
                self.bind(name, item)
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
        parameters = ", ".join(each for each in signature.parameters if each != "site")
        raise Refusal(InvalidArgument, f"in this call of `{name}`: {error}", f"it takes ({parameters})") from None


def _is_plain_constant(item: Any) -> bool:
    return (
        all(map(_is_plain_constant, item))
        if isinstance(item, tuple)
        else is_constant(item) and not isinstance(item, (Marked, Handle))
    )
