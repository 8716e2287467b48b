"""Named tuples, dataclasses and plain classes. Their fields are values, and their methods are inlined."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from simtjit.frontend.python.captures import MISSING, adopt
from simtjit.frontend.python.constants import computed
from simtjit.frontend.python.inlining import Arguments, bind_arguments
from simtjit.frontend.python.objects import is_users_record, record_of
from simtjit.frontend.python.reductions import Reductions
from simtjit.frontend.python.wrappers import is_users_function, unwrapped
from simtjit.semantics.values import Deferred, Identity, Record, class_of, describe, is_constant, is_scalar
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidType, NotSupported


@dataclass(frozen=True, eq=False)
class Method(Deferred):
    """`call` translates it, given the owner and the arguments."""

    name: str
    call: Callable[..., Any]
    owner: Any

    @property
    def description(self) -> str:  # type: ignore[override]
        return f"the method `{self.name}`"

    @property
    def held(self) -> tuple[Any, ...]:
        return (self.owner,)


def is_named_tuple(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def is_record_class(kind: Any) -> bool:
    if not isinstance(kind, type) or kind.__module__.startswith("simtjit."):
        return False
    return (
        is_named_tuple(kind)
        or dataclasses.is_dataclass(kind)
        or is_users_function(inspect.getattr_static(kind, "__init__"))
    )


def _is_written(function: Any) -> bool:
    """Say whether the user wrote a method, and not `dataclasses` or `namedtuple`."""
    return is_users_function(function) and function.__code__.co_filename != "<string>"


def _is_frozen(kind: type[Any]) -> bool:
    return dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen  # type: ignore[attr-defined]


class Records(Reductions):
    def _of_class(self, kind: type[Any], name: str) -> Any:
        self.captures.attribute(kind, name)
        return inspect.getattr_static(kind, name, MISSING)

    def construct(self, kind: type[Any], args: list[Any], kwargs: Arguments) -> Any:
        special = ("__new__", "__setattr__", "__getattr__", "__getattribute__")
        if hooks := [name for name in special if _is_written(unwrapped(inspect.getattr_static(kind, name, None)))]:
            problem = f"a kernel cannot make a `{kind.__name__}`, which defines `{hooks[0]}`"
            raise Refusal(NotSupported, problem, "use a named tuple or a plain dataclass")
        if is_named_tuple(kind):
            bind_arguments(kind.__name__, inspect.signature(kind), args, kwargs)
            return computed(self.context, True, kind, *args, **kwargs)
        if not _is_frozen(kind):
            self.need_objects()
        record = Record.of(kind, {}, None if _is_frozen(kind) else Identity())
        if _is_written(initialiser := self._of_class(kind, "__init__")):
            self.call_plain(initialiser, [record, *args], kwargs)
            return self.current(record)
        signature = inspect.signature(kind)
        given, fields = dict(bind_arguments(kind.__name__, signature, args, kwargs).arguments), {}
        for place, each in enumerate(dataclasses.fields(kind)):
            if each.name in given:
                fields[each.name] = given[each.name]
            elif each.default_factory is not dataclasses.MISSING:
                with self.in_trip(place):
                    fields[each.name] = self.call(each.default_factory, [], {})
            elif each.default is not dataclasses.MISSING:
                fields[each.name] = adopt(each.default, self.context)
        record = Record.of(kind, fields, record.identity)
        if (finish := self._of_class(kind, "__post_init__")) is not MISSING:
            extras = (
                given.get(name, each.default) for name, each in signature.parameters.items() if name not in fields
            )
            self.call(finish, [record, *(adopt(each, self.context) for each in extras)], {})
        return self.current(record)

    def replaced(self, record: Any, /, **changes: Any) -> Any:
        """`dataclasses.replace`, and a named tuple's `_replace`."""
        if is_named_tuple(type(record)):
            return self.construct(type(record), [], dict(zip(record._fields, record, strict=True)) | changes)
        record = record_of(record, self.context) if is_users_record(record) else record
        if not isinstance(record, Record) or not dataclasses.is_dataclass(record.kind):
            raise Refusal(InvalidArgument, f"`replace` takes a dataclass, not {describe(record)}")
        kept = {each.name: record.fields[each.name] for each in dataclasses.fields(record.kind) if each.init}
        return self.construct(record.kind, [], kept | changes)

    def inlined_method(self, function: FunctionType, owner: Any) -> Method:
        self.binding(owner)
        return Method(function.__name__, lambda *args, **kwargs: self.call_plain(function, [*args], kwargs), owner)

    def record_member(self, owner: Any, name: str) -> Any:
        kind = class_of(owner)
        if isinstance(owner, Record):
            name = next(
                (each for each in self.frame.spellings(name) if each in owner.names or hasattr(kind, each)), name
            )
            if name in owner.names:
                return owner.fields[name]
        elif not is_named_tuple(kind) or name in kind._fields:
            return MISSING
        elif name == "_replace":
            return Method(name, self.replaced, owner)
        elif is_constant(owner):
            return MISSING
        return kind if name == "__class__" else self._class_member(kind, owner, name)

    def _class_member(self, kind: type[Any], owner: Any, name: str) -> Any:
        found = self._of_class(kind, name)
        if isinstance(found, property) and isinstance(found.fget, FunctionType):
            return self.call_plain(found.fget, [owner], {})
        if is_users_function(found):
            return self.inlined_method(found, owner)
        if hasattr(type(found), "__get__") and not isinstance(found, (classmethod, staticmethod)):
            if isinstance(found, functools.cached_property):
                raise Refusal(NotSupported, f"a kernel cannot cache the property `{name}`", "use `@property`")
            return MISSING
        return adopt(self.captures.attribute(kind, name), self.context, name)

    def inherited(self, name: str) -> Any:
        """`super().name`, in a method."""
        function, code = self.frame.function, self.frame.function.__code__
        if self.frame.outer is not None or "__class__" not in code.co_freevars or not code.co_argcount:
            raise Refusal(NotSupported, "`super()` is for methods", "call the base class by its name")
        owner, own = self.lookup(code.co_varnames[0]), self.captures.name(function, "__class__")
        order = class_of(owner).__mro__
        base = (
            next((each for each in order[order.index(own) + 1 :] if name in vars(each)), None) if own in order else None
        )
        if base is object and name == "__init__":
            return Method(name, lambda owner: None, owner)
        if base is None or not (_is_written(member := vars(base)[name]) or isinstance(member, property)):
            raise Refusal(NotSupported, f"`super().{name}` is no method that a kernel can inline", "write its code out")
        return self._class_member(base, owner, name)

    def set_field(self, owner: Any, name: str, item: Any) -> None:
        kind, name = class_of(owner), self.frame.spellings(name)[0]
        found = inspect.getattr_static(kind, name, None)
        if isinstance(found, property) and isinstance(found.fset, FunctionType):
            self.call_plain(found.fset, [owner, item], {})
        elif is_named_tuple(kind) or _is_frozen(kind) or isinstance(found, property):
            copy = f"a._replace({name}=v)" if is_named_tuple(kind) else f"dataclasses.replace(a, {name}=v)"
            raise Refusal(InvalidType, f"`{name}` of a `{kind.__name__}` cannot be assigned", f"write `a = {copy}`")
        else:
            record = owner if isinstance(owner, Record) else Record.of(kind, {})
            self.change(record, Record.of(kind, record.fields | {name: item}, record.identity))

    def call_special(self, name: str, owner: Any, *args: Any) -> Any:
        if is_scalar(owner) or not self.context.dialect.has_python_values:
            return MISSING
        kind = class_of(owner)
        if not _is_written(method := inspect.getattr_static(kind, name, None)) or is_constant((owner, *args)):
            return MISSING
        self.captures.attribute(kind, name)
        result = self.usable(self.call_plain(method, [owner, *args], {}))
        return MISSING if result is NotImplemented else result
