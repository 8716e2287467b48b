"""Calls: operations, inlined functions, and the launch of a SIMT function from an outer kernel."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import math
import sysconfig
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from simtjit.dtypes import WARP_SIZE, DType
from simtjit.errors import Refusal
from simtjit.frontend.context import RESULT, Frame
from simtjit.frontend.expressions import Expressions, Launch
from simtjit.frontend.functions import Marked, Role
from simtjit.frontend.merge import Join, Unusable
from simtjit.frontend.outside import adopt
from simtjit.frontend.source import definition_of
from simtjit.frontend.unimplemented import implemented
from simtjit.frontend.vocabulary import OLD_LAUNCH, Form, call_builtin
from simtjit.ir.nodes import Threads
from simtjit.ops import OPS, Intrinsic, Visibility, groups
from simtjit.ops.threads import MAX_THREADS
from simtjit.semantics import indexing
from simtjit.semantics.formatting import Text
from simtjit.semantics.values import (
    ArrayView,
    Element,
    Group,
    Handle,
    Scalar,
    describe,
    is_constant,
    is_scalar,
    named_dtype,
)
from simtjit.vendor_errors import (
    DynamicShapeUnsupported,
    InvalidArgument,
    InvalidOperation,
    InvalidShape,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
)

_LIBRARIES = ("numpy", "torch", "scipy", "numba", "ml_dtypes", "simtjit")
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen ")

Arguments = dict[str, Any]


class Calls(Expressions):
    def execute(self, statements: list[ast.stmt]) -> None:
        raise NotImplementedError

    def visit_Call(self, node: ast.Call) -> Any:
        callee = self._callee(node.func)
        if any(each.arg is None for each in node.keywords) or (
            self.site.strict and any(isinstance(each, ast.Starred) for each in node.args)
        ):
            raise Refusal(InvalidArgument, "this call cannot use `*` or `**`", "write the arguments out")
        if isinstance(callee, Intrinsic):
            return self._call_operation(callee, node)
        if callee is print:
            if self.site.strict:
                raise Refusal(NotSupported, "strict code cannot call `print`", "an outer kernel has `pl.printf`")
            self._print(node)
            return None
        args, kwargs = self.evaluate_all(node.args), self._keywords(node.keywords)
        if isinstance(callee, Form):
            quoted = [*node.args, *(each.value for each in node.keywords)][: callee.quotes_first]
            return self._call_form(callee, [*map(ast.unparse, quoted), *args], kwargs)
        if isinstance(callee, Launch):
            return self._launch(callee, args, kwargs)
        if isinstance(callee, Marked):
            return self._call_helper(callee, args, kwargs)
        if isinstance(callee, MethodType) and _is_users_function(callee.__func__):
            args, callee = [callee.__self__, *args], callee.__func__
        if _is_users_function(callee) or (self.frame.is_library and isinstance(callee, FunctionType)):
            return self._call_plain(callee, args, kwargs)
        if not self.site.strict and callee not in (int, float, bool) and (dtype := named_dtype(callee)):
            if len(args) != 1 or kwargs:
                raise Refusal(InvalidArgument, f"a conversion to {dtype} takes one value")
            return OPS["cast"].call(self.site, args[0], dtype)
        return call_builtin(self.site, callee, args, kwargs)

    def _print(self, node: ast.Call) -> None:
        text, options = Text(self.site), {"sep": " ", "end": "\n", "flush": False, **self._keywords(node.keywords)}
        if len(options) > 3 or not isinstance(options["sep"], str) or not isinstance(options["end"], str):
            raise Refusal(InvalidArgument, "`print` takes only constant `sep`, `end` and `flush` in a kernel")
        for number, arg in enumerate(node.args):
            text.add(options["sep"] if number else "")
            self.add_text(text, arg, options["sep"])
        text.add(options["end"])
        text.emit()

    def add_text(self, text: Text, node: ast.expr, separator: str = " ") -> None:
        if isinstance(node, ast.JoinedStr):
            for part in node.values:
                self.add_text(text, part)
        elif isinstance(node, ast.FormattedValue):
            text.add(self.evaluate(node.value), self.evaluate(node.format_spec) if node.format_spec else "")
        else:
            for number, item in enumerate(self.evaluate_all([node])):
                text.add(separator if number else "")
                text.add(item)

    def _keywords(self, keywords: list[ast.keyword]) -> Arguments:
        return {each.arg or "": self.evaluate(each.value) for each in keywords}

    def _call_operation(self, callee: Intrinsic, node: ast.Call) -> Any:
        name, signature = callee.__name__, callee.__signature__
        if not self.site.simt:
            raise Refusal(InvalidOperation, f"`simt.{name}` is for SIMT code", "move it into a SIMT function")
        is_misspelt = callee.visibility is Visibility.VENDOR and not is_spelled_in_full(node.func)
        if self.site.strict and (callee.visibility is Visibility.RELAXED or is_misspelt):
            advice = f"write `pl.simt.{name}(...)`" if is_misspelt else ""
            raise Refusal(NotSupported, f"strict code cannot call `{ast.unparse(node.func)}`", advice)
        parameters, kwargs = list(signature.parameters), dict[str, Any]()
        args: list[Any] = []
        for arg in node.args:
            args += self._operand(callee, parameters[len(args)] if len(args) < len(parameters) else "", arg)
        for keyword in node.keywords:
            first, *rest = self._operand(callee, keyword.arg or "", keyword.value)
            kwargs.update({keyword.arg or "": first}, **({"offset": rest[0]} if rest else {}))
        bound = _bind(name, signature, args, kwargs)
        bound.apply_defaults()
        return callee.call(self.site, *bound.args, **bound.kwargs)

    def _operand(self, callee: Intrinsic, parameter: str, node: ast.expr) -> list[Any]:
        if callee.takes_element and parameter == "target":
            target = self._element(node)
            return [target.view, target.indices] if isinstance(target, Element) else [target]
        if parameter not in callee.pointers:
            return self.evaluate_all([node])
        pointer = self._element(node)
        if isinstance(pointer, ArrayView):  # as in C, an array stands for its first element
            return [Element(pointer, (0,) * len(pointer.shape))]
        if not isinstance(pointer, Element):
            problem = f"`{parameter}` is a pointer, but this is {describe(pointer)}"
            raise Refusal(InvalidType, problem, "write an array element, such as `a[i]`")
        return [pointer]

    def _element(self, node: ast.expr) -> Any:
        """Return `a[i]` as an `Element`, without loading it. Anything else is evaluated."""
        if not isinstance(node, ast.Subscript):
            return self.evaluate(node)
        owner = self.evaluate(node.value)
        if not isinstance(owner, ArrayView):
            return self.subscript(owner, node)
        indices = self.indices(node)
        return Element(owner, indices) if len(indices) == len(owner.shape) else indexing.read(self.site, owner, indices)

    def _callee(self, node: ast.expr) -> Any:
        if not isinstance(node, ast.Attribute):
            return self.evaluate(node)
        owner = self.evaluate(node.value)
        if not isinstance(owner, Group):
            return implemented(self.attribute(owner, node))
        method = groups.method(self.site, owner, node.attr)
        signature = inspect.Signature(list(inspect.signature(method).parameters.values())[2:])
        return Intrinsic(node.attr, lambda site, *args: method(site, owner, *args), signature, "", Visibility.INTERNAL)

    def _call_form(self, form: Form, args: list[Any], kwargs: Arguments) -> Any:
        if form.outer_only and self.site.simt:
            raise Refusal(NotSupported, f"SIMT code cannot call `pl.{form.name}`", "use `pl.simt`")
        _bind(f"pl.{form.name}", inspect.signature(form.call), [self.site, *args], kwargs)
        if form is not OLD_LAUNCH:
            return form.call(self.site, *args, **kwargs)
        function, threads = (args or [kwargs.get("function")])[0], kwargs["threads"]
        if not isinstance(function, Marked) or not isinstance(kwargs["args"], tuple):
            raise Refusal(InvalidType, "`pl.simt.launch` takes a SIMT function, and a tuple of `args`")
        return self._launch(
            Launch(function, threads if isinstance(threads, tuple) else (threads,)), [*kwargs["args"]], {}
        )

    def _call_plain(self, function: FunctionType, args: list[Any], kwargs: Arguments) -> Any:
        if not self.site.simt and all(map(_is_plain_constant, (*args, *kwargs.values()))):
            # An outer kernel evaluates calls on constants. One that uses `pl.*` fails on the host, and is inlined.
            with contextlib.suppress(Exception):
                return adopt(self.outside.result(functools.partial(function, *args, **kwargs)), strict=True)
        signature, strict = inspect.signature(function, follow_wrapped=False), self.site.strict
        kinds = {each.kind for each in signature.parameters.values()}
        if inspect.Parameter.VAR_KEYWORD in kinds or (strict and inspect.Parameter.VAR_POSITIONAL in kinds):
            raise Refusal(NotSupported, f"`{function.__name__}` cannot be inlined", "give it only named parameters")
        if strict and kwargs:
            raise Refusal(InvalidArgument, f"`{function.__name__}` takes only positional arguments in strict code")
        bound = _bind(function.__name__, signature, args, kwargs)
        given = set(bound.arguments)
        bound.apply_defaults()
        arguments = {name: item if name in given else adopt(item, strict) for name, item in bound.arguments.items()}
        result = self._inline(function, arguments, strict, InvalidOperation, lambda item: item)
        if strict and isinstance(result, Unusable):
            raise Refusal(InvalidType, f"the result of `{function.__name__}` {result.reason}", result.advice)
        return result

    def _call_helper(self, helper: Marked, args: list[Any], kwargs: Arguments) -> Any:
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

        result = self._inline(helper.function, self._simt_arguments(helper, args, kwargs), True, NotSupported, returned)
        if isinstance(result, Unusable):
            raise Refusal(InvalidType, f"the result of `{helper.name}` {result.reason}", result.advice)
        return result

    def _simt_arguments(self, function: Marked, args: list[Any], kwargs: Arguments) -> Arguments:
        function.check_parameters()
        arguments = dict(_bind(function.name, function.signature, args, kwargs).arguments)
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

        frame = Frame(function, definition_of(function), self.builder.position, leave, is_library=self.frame.is_library)
        with self.entered(frame, strict, self.site.simt):
            with self.builder.inside(join.block.body):
                self._run(arguments)
            merged = join.close()
        if not merged:
            raise Refusal(NotSupported, f"`{function.__name__}` never returns", "give its loop a way out")
        return merged[RESULT].item

    def _run(self, arguments: Arguments) -> None:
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

    def run_kernel(self, function: Marked, arguments: Arguments, target: Any) -> None:
        """Translate the body of a function that returns nothing. `return` jumps to `target`."""

        def leave(item: Any) -> None:
            if item is not None:
                raise Refusal(NotSupported, "a kernel returns nothing", "store the result in an array argument")
            self.builder.jump(target)

        if function.strict and isinstance(function.annotation("return"), DType):
            raise Refusal(NotSupported, f"`{function.name}` returns nothing", "remove the return annotation")
        caller = self.builder.position if self.frames else None
        frame = Frame(
            function.function, definition_of(function.function), caller, leave, function.surroundings, function.captured
        )
        with self.entered(frame, function.strict, isinstance(target, Threads)):
            self._run(arguments)

    def run_threads(self, function: Marked, arguments: Arguments, shape: tuple[int, int, int] | None) -> None:
        self.site.has_grid = function.role is not Role.ENTRY
        threads = Threads(self.builder.position, shape, function.max_threads)
        with self.builder.inside(threads.body):
            self.run_kernel(function, arguments, threads)
        self.builder.region.statements.append(threads)

    def run_on_pipe(self, pipe: str, function: FunctionType, args: list[Any]) -> None:
        """Have one warp run one of simtjit's own relaxed kernels."""
        builder = self.builder
        self.site.use_on(pipe, *args)
        threads = Threads(builder.position, (WARP_SIZE, 1, 1), WARP_SIZE, pipe=pipe)

        def leave(item: Any) -> None:
            builder.jump(threads)

        frame = Frame(function, definition_of(function), builder.position, leave, is_library=True)
        with builder.inside(threads.body), self.entered(frame, strict=False, simt=True):
            self._run(dict(inspect.signature(function).bind(*args).arguments))
        builder.region.statements.append(threads)

    def _launch(self, launch: Launch, args: list[Any], kwargs: Arguments) -> None:
        function, sizes = launch.function, launch.sizes
        if self.site.simt:
            raise Refusal(NotSupported, "SIMT code cannot launch a kernel", "launch it from the host")
        if function.role is not Role.ENTRY:
            advice = 'decorate it with `@pl.vector_function(mode="simt", max_threads=N)`'
            raise Refusal(
                InvalidVal, f"`{function.name}` is {function.role.value}, and cannot be launched here", advice
            )
        if not self.in_vector_section:
            raise Refusal(InvalidOperation, "a SIMT launch needs a section", "put it under `with pl.section_vector():`")
        if not 1 <= len(sizes) <= 3 or not all(type(size) is int and 1 <= size <= MAX_THREADS for size in sizes):
            raise Refusal(InvalidShape, f"a launch takes one to three constant integers from 1 to {MAX_THREADS}")
        if math.prod(sizes) > function.max_threads:
            problem = f"{math.prod(sizes)} threads are more than `{function.name}` allows"
            raise Refusal(OutOfRange, problem, f"its `max_threads` is {function.max_threads}")
        arguments = self._simt_arguments(function, args, kwargs)
        for name, item in arguments.items():
            if isinstance(item, ArrayView) and not all(isinstance(size, int) for size in item.shape):
                advice = "annotate the axis as `pl.STATIC`, or with its size"
                raise Refusal(DynamicShapeUnsupported, f"`{name}` of `{function.name}` needs a static shape", advice)
        self.site.use_on("V", *arguments.values())
        skipped, self.site.skipped = self.site.skipped, None
        x, y, z = (*sizes, 1, 1)[:3]
        self.run_threads(function, arguments, (x, y, z))
        self.site.skipped = skipped


def _bind(name: str, signature: inspect.Signature, args: list[Any], kwargs: Arguments) -> inspect.BoundArguments:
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


def is_spelled_in_full(callee: ast.expr) -> bool:
    return isinstance(callee, ast.Attribute) and isinstance(callee.value, ast.Attribute) and callee.value.attr == "simt"


def _is_users_function(callee: Any) -> bool:
    if not isinstance(callee, FunctionType) or (callee.__module__ or "").partition(".")[0] in _LIBRARIES:
        return False
    filename = callee.__code__.co_filename
    return "site-packages" in filename or not filename.startswith(_STANDARD_LIBRARY)
