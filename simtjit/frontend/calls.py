"""Calls: what each kind of callee means, and the arguments of operations."""

from __future__ import annotations

import ast
import functools
import inspect
import sysconfig
from types import FunctionType, MethodType
from typing import Any

from simtjit.errors import Refusal
from simtjit.frontend.expressions import Launch
from simtjit.frontend.functions import Marked
from simtjit.frontend.inlining import Arguments, bind_arguments
from simtjit.frontend.launches import Launches
from simtjit.frontend.outside import adopt
from simtjit.frontend.unimplemented import implemented
from simtjit.frontend.vocabulary import OLD_LAUNCH, Form, call_builtin
from simtjit.frontend.wrappers import unwrapped
from simtjit.ops import OPS, Intrinsic, Visibility, groups
from simtjit.semantics import indexing
from simtjit.semantics.formatting import Text
from simtjit.semantics.values import (
    ArrayView,
    Element,
    Group,
    Keywords,
    describe,
    named_dtype,
)
from simtjit.vendor_errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidType,
    NotSupported,
)

_LIBRARIES = ("numpy", "torch", "scipy", "numba", "ml_dtypes", "simtjit")
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen ")


class Calls(Launches):
    def visit_Call(self, node: ast.Call) -> Any:
        callee, spreads = unwrapped(self._callee(node.func)), any(each.arg is None for each in node.keywords)
        if (spreads and (self.site.strict or isinstance(callee, Intrinsic))) or (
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
        while isinstance(callee, functools.partial) and not self.site.strict:
            args = [*adopt(callee.args, self.site.strict), *args]
            preset = self.outside.attribute(callee, "keywords")
            kwargs = {name: adopt(item, self.site.strict) for name, item in preset.items()} | kwargs
            callee = unwrapped(callee.func)
        if callee is breakpoint:
            return self._breakpoint(args, kwargs)
        if isinstance(callee, Form):
            quoted = [*node.args, *(each.value for each in node.keywords)][: callee.quotes_first]
            return self._call_form(callee, [*map(ast.unparse, quoted), *args], kwargs)
        if isinstance(callee, Launch):
            return self.launch(callee, args, kwargs)
        if isinstance(callee, Marked):
            return self.call_helper(callee, args, kwargs)
        if isinstance(callee, MethodType) and _is_users_function(callee.__func__):
            args, callee = [callee.__self__, *args], callee.__func__
        if _is_users_function(callee) or (self.frame.is_library and isinstance(callee, FunctionType)):
            return self.call_plain(callee, args, kwargs)
        if not self.site.strict and callee not in (int, float, bool) and (dtype := named_dtype(callee)):
            if len(args) != 1 or kwargs:
                raise Refusal(InvalidArgument, f"a conversion to {dtype} takes one value")
            return OPS["cast"].call(self.site, args[0], dtype)
        return call_builtin(self.site, callee, args, kwargs)

    def _breakpoint(self, args: list[Any], kwargs: Arguments) -> None:
        if (
            args
            or not kwargs.keys() <= {"block", "warp"}
            or not all(type(a) is int and a >= 0 for a in kwargs.values())
        ):
            raise Refusal(InvalidArgument, "`breakpoint` takes only the constants `block=` and `warp=` in a kernel")
        self.builder.effect("breakpoint", block=kwargs.get("block"), warp=kwargs.get("warp"))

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
        bound = bind_arguments(name, signature, args, kwargs)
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
        bind_arguments(f"pl.{form.name}", inspect.signature(form.call), [self.site, *args], kwargs)
        if form is not OLD_LAUNCH:
            return form.call(self.site, *args, **kwargs)
        function, threads = (args or [kwargs.get("function")])[0], kwargs["threads"]
        if not isinstance(function, Marked) or not isinstance(kwargs["args"], tuple):
            raise Refusal(InvalidType, "`pl.simt.launch` takes a SIMT function, and a tuple of `args`")
        return self.launch(
            Launch(function, threads if isinstance(threads, tuple) else (threads,)), [*kwargs["args"]], {}
        )


def is_spelled_in_full(callee: ast.expr) -> bool:
    return isinstance(callee, ast.Attribute) and isinstance(callee.value, ast.Attribute) and callee.value.attr == "simt"


def _is_users_function(callee: Any) -> bool:
    if not isinstance(callee, FunctionType) or (callee.__module__ or "").partition(".")[0] in _LIBRARIES:
        return False
    filename = callee.__code__.co_filename
    return "site-packages" in filename or not filename.startswith(_STANDARD_LIBRARY)
