"""The methods and attributes that relaxed code gives to lists, arrays and numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from simtjit.frontend.python.captures import MISSING, rebuilt
from simtjit.frontend.python.iteration import Walk
from simtjit.frontend.python.records import Method, Records
from simtjit.frontend.python.state import run_time_store
from simtjit.ops import OPS
from simtjit.semantics import indexing, operators, slicing
from simtjit.semantics.filling import fill
from simtjit.semantics.values import (
    Axes,
    Listed,
    Record,
    Scalar,
    constant_integer,
    describe,
    dtype_of,
    is_constant,
    is_scalar,
    is_sequence,
)
from simtjit.semantics.views import ArrayView, is_plain_array
from simtjit.support.compiling import imported
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, InvalidVal, NotSupported

_LIST_METHODS = ("append", "extend", "insert", "pop", "reverse", "clear", "sort", "copy")
_ARRAY_METHODS = ("reshape", "ravel", "view", "fill")
_REDUCTIONS = ("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all", "dot")
_ARRAY_ATTRIBUTES = ("shape", "size", "ndim", "dtype", "T", "flat", "itemsize", "nbytes", "strides")
_COPIES = {
    **dict.fromkeys(["copy", "clone", "tolist"], "read the items into a list, or into a `simt.local_array`"),
    **dict.fromkeys(["astype", "to"], "convert each element, as in `a[i].astype(np.float32)`"),
    "flatten": "use `ravel`, which is a view",
}
_NUMBER_METHODS = ("astype", "view", "item")


class Members(Records):
    def member(self, owner: Any, name: str) -> Any:
        if not self.context.dialect.has_python_values:
            return MISSING
        call: Callable[..., Any]
        if isinstance(owner, Listed) and isinstance(owner.source, (list, type(None))) and name in _LIST_METHODS:
            self.binding(owner)
            call = functools.partial(self._list_method, name)
        elif is_plain_array(owner) and name in _ARRAY_METHODS:
            call = getattr(self, f"_{name}")
        elif (is_plain_array(owner) and name in _REDUCTIONS) or (name == "bit_count" and isinstance(owner, Scalar)):
            call = functools.partial(self.call_own, imported("simtjit.frontend.python.numerics").METHODS[name])
        elif is_plain_array(owner):
            return self._array_attribute(owner, name)
        elif is_scalar(owner) and name in _NUMBER_METHODS:
            call = self._astype if name == "astype" else self._bits_as if name == "view" else lambda number: number
        else:
            return self.record_member(owner, name) if isinstance(owner, tuple) else MISSING
        return Method(name, call, owner)

    def members_of(self, owner: Any) -> list[str]:
        if isinstance(owner, Record):
            return [*owner.names, *dir(owner.kind)]
        if is_plain_array(owner) and self.context.dialect.has_python_values:
            return [*_ARRAY_METHODS, *_REDUCTIONS, *_ARRAY_ATTRIBUTES]
        return dir(owner) if is_constant(owner) or isinstance(owner, tuple) else []

    def _list_method(self, name: str, owner: Listed, /, *args: Any, **kwargs: Any) -> Any:
        if name == "copy" and not (args or kwargs):
            return self.new_list(owner)
        if name == "sort":
            return self.edit(owner, "__setitem__", slice(None), self.in_order(owner, *args, **kwargs))
        if name in ("insert", "pop") and args:
            args = (self.list_index(args[0]), *args[1:])
        return self.edit(owner, name, *(map(self.items_of, args) if name == "extend" else args), **kwargs)

    def list_index(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.constant_slice(index)
        number = int(index) if type(index) is bool else constant_integer(index)
        if number is None:
            self.context.integer(index, "a list's index")
            self.need_objects()
            self.need_a_constant(run_time_store())
        return number

    def edit(self, owner: Listed, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Change a list by one of Python's own methods, which only move its items."""
        items = list(owner := self.current(owner))
        try:
            result = getattr(items, method)(*args, **kwargs)
        except (IndexError, OverflowError, TypeError, ValueError) as error:
            self.need_objects()
            raise Refusal(InvalidVal, f"this fails on {describe(owner)}: {type(error).__name__}: {error}") from None
        self.change(owner, rebuilt(owner, items))
        return result

    def _array_attribute(self, view: ArrayView, name: str) -> Any:
        size, times = view.memory.dtype.size, functools.partial(operators.binary, self.context, "multiply")
        if name == "T":
            return slicing.transposed(view)
        if name == "flat":
            return Walk("flat", (view,))
        if name == "strides":
            return Axes(times(indexing.size_item(each), size) for each in view.strides)
        size *= view.vector.places if view.vector else 1
        if name == "nbytes":
            return functools.reduce(times, map(indexing.size_item, view.shape), size)
        if name in _COPIES:
            raise Refusal(NotSupported, f"`{name}` would allocate an array, which a kernel cannot", _COPIES[name])
        return size if name == "itemsize" else MISSING

    def _reshape(self, view: ArrayView, /, *shape: Any) -> ArrayView:
        return slicing.reshaped(self.context, view, shape[0] if len(shape) == 1 and is_sequence(shape[0]) else shape)

    def _ravel(self, view: ArrayView, /) -> ArrayView:
        return slicing.reshaped(self.context, view, [-1], "ravel")

    def _view(self, view: ArrayView, /, dtype: Any) -> ArrayView:
        return slicing.retyped(self.context, view, dtype)

    def _fill(self, view: ArrayView, /, value: Any) -> None:
        fill(self.context, view, value)

    def _astype(self, number: Any, /, dtype: Any) -> Any:
        return OPS["cast"].call(self.context, number, dtype)

    def _bits_as(self, number: Any, /, dtype: Any) -> Any:
        source, target = dtype_of(number), self.context.dtype(dtype)
        if source.size != target.size or "bool" in (source.kind, target.kind):
            raise Refusal(InvalidType, f"a {source} cannot be viewed as {target}", "convert it with `astype`")
        if source is target or (source.integer and target.integer):
            return self._astype(number, target)
        return self.context.apply("bitcast", target, self.context.value(number))
