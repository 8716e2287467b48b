"""Calls: what each kind of callee means, and the arguments of operations."""

from __future__ import annotations

import ast
import functools
import inspect
from types import MethodType
from typing import Any

from simtjit.frontend.python.captures import MISSING, adopt
from simtjit.frontend.python.constants import as_python, in_python
from simtjit.frontend.python.frames import Closure
from simtjit.frontend.python.functions import function_of
from simtjit.frontend.python.inlining import Arguments, bind_arguments
from simtjit.frontend.python.libraries import LibraryCalls, checked_call, is_prelude
from simtjit.frontend.python.objects import holds_a_list
from simtjit.frontend.python.records import Method
from simtjit.frontend.python.subscripts import PendingLaunch
from simtjit.frontend.python.unimplemented import implemented
from simtjit.frontend.python.vocabulary import OLD_LAUNCH, Macro, call_builtin
from simtjit.frontend.python.wrappers import is_users_function, unwrapped
from simtjit.frontend.source import Decorated
from simtjit.ops import OPS, Intrinsic, Visibility, groups
from simtjit.semantics.dialects import Construct
from simtjit.semantics.formatting import Text
from simtjit.semantics.slicing import is_slicing
from simtjit.semantics.values import (
    Element,
    Group,
    Keywords,
    describe,
    is_constant,
    is_literal,
    named_dtype,
    refuse_mixed,
)
from simtjit.semantics.views import ArrayView
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidType,
    NotSupported,
)

_CONVERSIONS = {"s": str, "r": repr, "a": ascii}  # in an f-string


class Calls(LibraryCalls):
    def visit_Call(self, node: ast.Call) -> Any:
        is_discarded = node is self.discarded
        callee, spreads = (
            unwrapped(self._callee(node.func), self.captures),
            any(each.arg is None for each in node.keywords),
        )
        if spreads and isinstance(callee, Intrinsic):
            raise Construct.SPREAD_ARGUMENTS.refusal()
        if spreads or any(isinstance(each, ast.Starred) for each in node.args):
            self.context.dialect.admit(Construct.SPREAD_ARGUMENTS)
        if isinstance(callee, Intrinsic):
            return self._call_operation(callee, node)
        if callee is print:
            self.context.dialect.admit(Construct.PRINT)
            self._print(node)
            return None
        args, kwargs = self.evaluate_all(node.args), self._keywords(node.keywords)
        if (callee is isinstance or callee is type or callee is str) and args and node.args:
            refuse_mixed(args[0])
            args[0] = self.original(node.args[0], args[0])
        if isinstance(callee, Macro):
            quoted = [*node.args, *(each.value for each in node.keywords)][: callee.quotes_first]
            args = [*map(ast.unparse, quoted), *args]
        return self.call(callee, args, kwargs, is_discarded)

    def call(self, callee: Any, args: list[Any], kwargs: Arguments, is_discarded: bool = False) -> Any:
        context, callee = self.context, unwrapped(callee, self.captures)
        if context.tracks_objects:  # a later argument may have changed an earlier one
            args, kwargs = [*map(self.current, args)], {name: self.current(each) for name, each in kwargs.items()}
        while isinstance(callee, functools.partial) and context.dialect.has_python_values:
            args = [*adopt(self.captures.contents(callee.args), context), *args]
            preset = self.captures.attribute(callee, "keywords")
            kwargs = {name: adopt(item, context, name) for name, item in preset.items()} | kwargs
            callee = unwrapped(callee.func, self.captures)
        if callee is breakpoint:
            return self._breakpoint(args, kwargs)
        if isinstance(callee, Macro):
            return self._call_form(callee, args, kwargs)
        if isinstance(callee, Intrinsic):
            if callee.pointers:
                raise Refusal(NotSupported, f"`{callee.__name__}` takes a pointer, so it must be called directly")
            return self._apply_operation(callee, args, kwargs)
        if isinstance(callee, Closure):
            return self.call_closure(callee, args, kwargs)
        if isinstance(callee, Method):
            return checked_call(callee.name, callee.call, [self.current(callee.owner), *args], kwargs)
        if isinstance(callee, PendingLaunch):
            return self.launch(callee, args, kwargs)
        if isinstance(callee, Decorated):
            return self.call_helper(function_of(callee), args, kwargs)
        if isinstance(callee, MethodType) and is_users_function(callee.__func__):
            owner = self.captures.contents(callee.__self__)
            args, callee = [adopt(owner, context) if isinstance(owner, tuple) else owner, *args], callee.__func__
        if is_prelude(callee):
            return self.call_own(callee, *args, **kwargs)
        if is_users_function(callee):
            return self.call_plain(callee, args, kwargs)
        if (
            self.context.dialect.has_numpy_dtypes
            and callee not in (int, float, bool)
            and (dtype := named_dtype(callee))
        ):
            if len(args) != 1 or kwargs:
                raise Refusal(InvalidArgument, f"a conversion to {dtype} takes one value")
            return OPS["cast"].call(self.context, args[0], dtype)
        if context.dialect.has_python_values and (found := self.call_library(callee, args, kwargs)) is not MISSING:
            return found
        # A call that is made only for its effect, such as logging, is not made again before each launch.
        watch, context.watch = context.watch, (lambda call: call()) if is_discarded else context.watch
        try:
            result = call_builtin(context, callee, args, kwargs)
        finally:
            context.watch = watch
        if context.tracks_objects and holds_a_list(result):
            self.lend((*args, *kwargs.values()))
        return result

    def _breakpoint(self, args: list[Any], kwargs: Arguments) -> None:
        if (
            args
            or not kwargs.keys() <= {"block", "warp"}
            or not all(type(a) is int and a >= 0 for a in kwargs.values())
        ):
            raise Refusal(InvalidArgument, "`breakpoint` takes only the constants `block=` and `warp=` in a kernel")
        self.builder.effect("breakpoint", block=kwargs.get("block"), warp=kwargs.get("warp"))

    def _print(self, node: ast.Call) -> None:
        text, options = Text(self.context), {"sep": " ", "end": "\n", "flush": False, **self._keywords(node.keywords)}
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
            item = self.evaluate(node.value)
            if is_constant(item) and node.conversion != -1:
                item = in_python(
                    self.context, _CONVERSIONS[chr(node.conversion)], as_python(item, self.context.dialect)
                )
            self._add_item(text, item, self.evaluate(node.format_spec) if node.format_spec else "")
        else:
            for number, item in enumerate(self.evaluate_all([node])):
                text.add(separator if number else "")
                self._add_item(text, item, "")

    def _add_item(self, text: Text, item: Any, spec: str) -> None:
        if is_constant(item) and not is_literal(item):
            item, spec = in_python(self.context, format, as_python(item, self.context.dialect), spec), ""
        text.add(item, spec)

    def _keywords(self, keywords: list[ast.keyword]) -> Arguments:
        found: Arguments = {}
        for each in keywords:
            for name, item in self._spread(each.value) if each.arg is None else [(each.arg, self.evaluate(each.value))]:
                if name in found:
                    raise Refusal(InvalidArgument, f"this call gives `{name}` twice")
                found[name] = item
        return found

    def _spread(self, node: ast.expr) -> Keywords:
        item = self.lookup(node.id) if isinstance(node, ast.Name) else None
        if not isinstance(item, Keywords):
            raise Refusal(InvalidArgument, "`**` can only pass on a function's own keywords", "write the arguments out")
        return item

    def _call_operation(self, callee: Intrinsic, node: ast.Call) -> Any:
        name, signature = callee.__name__, callee.__signature__
        if not self.context.simt:
            raise Refusal(
                InvalidOperation, f"`{ast.unparse(node.func)}` is for SIMT code", "move it into a SIMT function"
            )
        is_misspelt = callee.visibility is Visibility.VENDOR and not is_spelled_in_full(node.func)
        if not self.context.dialect.extends_operations and (callee.visibility is Visibility.RELAXED or is_misspelt):
            advice = f"write `pl.simt.{name}(...)`" if is_misspelt else ""
            raise Refusal(NotSupported, f"strict code cannot call `{ast.unparse(node.func)}`", advice)
        parameters, kwargs = list(signature.parameters), dict[str, Any]()
        args: list[Any] = []
        for arg in node.args:
            args += self._operand(callee, parameters[len(args)] if len(args) < len(parameters) else "", arg)
        for keyword in node.keywords:
            first, *rest = self._operand(callee, keyword.arg or "", keyword.value)
            kwargs.update({keyword.arg or "": first}, **({"offset": rest[0]} if rest else {}))
        return self._apply_operation(callee, args, kwargs)

    def _apply_operation(self, callee: Intrinsic, args: list[Any], kwargs: Arguments) -> Any:
        bound = bind_arguments(callee.__name__, callee.__signature__, args, kwargs)
        bound.apply_defaults()
        result = callee.call(self.context, *bound.args, **bound.kwargs)
        if isinstance(result, ArrayView) and result.memory.shape:
            self.note_declaration(result.memory)
        return result

    def _operand(self, callee: Intrinsic, parameter: str, node: ast.expr) -> list[Any]:
        if callee.takes_element and parameter == "target":
            target = self.element(node)
            return [target.view, target.indices] if isinstance(target, Element) else [target]
        if parameter not in callee.pointers:
            return self.evaluate_all([node])
        pointer = self.element(node)
        if isinstance(pointer, ArrayView):  # as in C, an array stands for its first element
            return [Element(pointer, (0,) * len(pointer.shape))]
        if not isinstance(pointer, Element):
            problem = f"`{parameter}` is a pointer, but this is {describe(pointer)}"
            raise Refusal(InvalidType, problem, "write an array element, such as `a[i]`")
        return [pointer]

    def element(self, node: ast.expr) -> Any:
        """Return `a[i]` as an `Element`, without loading it. Anything else is evaluated."""
        if not isinstance(node, ast.Subscript):
            return self.evaluate(node)
        owner = self.evaluate(node.value)
        if not isinstance(owner, ArrayView):
            return self.subscript(owner, node)
        indices = self.indices(node)
        is_element = len(indices) == len(owner.shape) and not is_slicing(indices)
        return Element(owner, indices) if is_element else self.index_array(owner, indices)

    def _callee(self, node: ast.expr) -> Any:
        if not isinstance(node, ast.Attribute):
            return self.evaluate(node)
        if _is_super(node.value) and self.context.dialect.has_python_values:
            return self.inherited(node.attr)
        owner = self.evaluate(node.value)
        if not isinstance(owner, Group):
            return implemented(self.attribute(owner, node))
        method = groups.method(self.context, owner, node.attr)
        signature = inspect.Signature(list(inspect.signature(method).parameters.values())[2:])
        return Intrinsic(
            node.attr, lambda context, *args: method(context, owner, *args), signature, "", Visibility.INTERNAL
        )

    def _call_form(self, form: Macro, args: list[Any], kwargs: Arguments) -> Any:
        if form.outer_only and self.context.simt:
            raise Refusal(NotSupported, f"SIMT code cannot call `pl.{form.name}`", "use `pl.simt`")
        bind_arguments(f"pl.{form.name}", inspect.signature(functools.partial(form.call, self.context)), args, kwargs)
        if form is not OLD_LAUNCH:
            return form.call(self.context, *args, **kwargs)
        function, threads = (args or [kwargs.get("function")])[0], kwargs["threads"]
        if not isinstance(function, Decorated) or not isinstance(kwargs["args"], tuple):
            raise Refusal(InvalidType, "`pl.simt.launch` takes a SIMT function, and a tuple of `args`")
        sizes = threads if isinstance(threads, tuple) else (threads,)
        return self.launch(PendingLaunch(function_of(function), sizes), [*kwargs["args"]], {})


def _is_super(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and not node.args


def is_spelled_in_full(callee: ast.expr) -> bool:
    return isinstance(callee, ast.Attribute) and isinstance(callee.value, ast.Attribute) and callee.value.attr == "simt"
