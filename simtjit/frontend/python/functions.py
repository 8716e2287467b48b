"""A decorated function as the translator sees it: its parameters, annotations and surroundings."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
import sys
from types import FunctionType, ModuleType
from typing import Any

from simtjit.frontend.annotations import Extent, Ptr, Tensor, constant_names
from simtjit.frontend.python.captures import closure_of
from simtjit.frontend.python.syntax import remember_text
from simtjit.frontend.source import Decorated, Role, Source, source_of
from simtjit.ir.nodes import Memory, Space, Value
from simtjit.ops.threads import MAX_THREADS
from simtjit.semantics.argument_types import ArgumentType, ScalarType
from simtjit.semantics.dialects import OUTER, RELAXED, STRICT
from simtjit.semantics.values import Scalar, describe, dtype_of, is_scalar
from simtjit.semantics.views import ArrayView, View
from simtjit.support.callers import first_line
from simtjit.support.compiling import imported
from simtjit.support.dtypes import RAW_BYTE, DType
from simtjit.support.errors import Refusal
from simtjit.support.lazy import cached_property
from simtjit.support.vendor_errors import InvalidType, InvalidVal, NameNotFound, NotSupported, OutOfRange


class SourceFunction(Source):
    """Nothing in its body is checked until a launch needs it. `program.PythonSource` adds the translator."""

    def __init__(self, function: Any, role: Role, max_threads: Any, auto_mutex: bool = True, lacks: str = "") -> None:
        """`lacks` names a feature that the decorator asked for and simtjit does not have."""
        if not isinstance(function, FunctionType):
            raise TypeError(f"the decorator needs a function, not {function!r}; give its options by keyword")
        self.function, self.name, self.role = function, function.__name__, role
        self.auto_mutex, self._lacks = auto_mutex, lacks
        self.dialect = {Role.RELAXED: RELAXED, Role.OUTER: OUTER}.get(role, STRICT)
        self.signature = inspect.signature(function, follow_wrapped=False)
        self.surroundings = _constants_around(function)
        # The vendor's `jit` reads the enclosing function's variables at once, so kernels built in a loop differ.
        self.captured = closure_of(function) if role in (Role.OUTER, Role.STANDALONE) else {}
        remember_text(function)
        self.position = first_line(function)
        self.max_threads = 1
        self._annotations: dict[str, Any] = {}
        if role in (Role.RELAXED, Role.ENTRY, Role.STANDALONE):
            try:
                self.max_threads = _checked_max_threads(max_threads)
            except Refusal as refusal:
                raise self.dialect.compile_error(refusal, self.position) from None

    def __getstate__(self) -> dict[str, Any]:
        packer = imported("simtjit.frontend.python.pickling").Packer()
        try:
            function = packer.function(self.function)
        except Refusal as refusal:
            raise self.dialect.compile_error(refusal, self.position) from None
        surroundings = {name: item for name, item in self.surroundings.items() if name in packer.names}
        packed = packer.pack({"surroundings": surroundings, "captured": self.captured})
        packer.finish()
        return (
            vars(self) | packed | {"function": function, "signature": None, "_annotations": {}, "files": packer.files}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        for file in state.pop("files"):
            file.remember()
        vars(self).update(state, signature=inspect.signature(state["function"], follow_wrapped=False))

    def check(self) -> None:
        if self._lacks:
            raise Refusal(NotSupported, f"simtjit does not implement {self._lacks}", "docs/pypto.md lists what it runs")
        for each in self.signature.parameters.values():
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                advice = "name each parameter"
                if hasattr(self.function, "__wrapped__"):
                    advice = "this decorator would run in every thread; put it on the function that launches"
                raise Refusal(NotSupported, f"a kernel cannot take `{each}`", advice)
            if self.role is not Role.RELAXED and self.is_constant(each.name):
                raise Refusal(NotSupported, f"`{each.name}` cannot be a `simtjit.Const` in strict code", "use a global")
            self.declared_type(each.name)
        if self.role is Role.ENTRY:
            self.check_parameters()

    def declared_type(self, name: str) -> Any:
        """Every parameter of a `pl.jit` kernel must have one."""
        if self.role not in (Role.OUTER, Role.STANDALONE):
            return None
        wanted = self.annotation(name)
        if isinstance(wanted, DType):
            return wanted
        if self.role is Role.OUTER and isinstance(wanted, Ptr) and isinstance(wanted.dtype, DType):
            return wanted
        if self.role is Role.OUTER and isinstance(wanted, type) and dataclasses.is_dataclass(wanted):
            if name != list(self.signature.parameters)[-1]:
                raise Refusal(InvalidType, f"the tiling struct `{name}` must be the last parameter")
            return wanted
        if isinstance(wanted, Tensor) and isinstance(wanted.dtype, DType) and isinstance(wanted.shape, (list, tuple)):
            sizes = wanted.shape[:-1] if wanted.shape and wanted.shape[-1] is ... else wanted.shape
            if self.role is Role.STANDALONE and Extent.DYNAMIC in sizes:
                raise Refusal(InvalidType, f"`{name}` of a standalone kernel needs a static shape", "use `pl.STATIC`")
            if all(isinstance(size, (numbers.Integral, Extent)) for size in sizes):
                return wanted
        advice = "write a dtype such as `pl.DT_INT32`, or `pl.Tensor[[rows, columns], pl.DT_FP32]`"
        raise Refusal(InvalidType, f"the parameter `{name}` of `{self.name}` has no usable annotation", advice)

    def is_constant(self, name: str) -> bool:
        return name in self._constants

    @cached_property
    def _constants(self) -> frozenset[str]:
        return constant_names(self.function.__annotations__, self.function.__globals__, self.surroundings)

    def check_argument(self, name: str, given: ArgumentType) -> None:
        if self.role is Role.RELAXED:
            return
        if isinstance(given, ScalarType):
            self.check_family(name, Scalar.of(Value(given.dtype)))
        else:
            self.check_family(name, ArrayView(Memory(name, Space.GLOBAL, RAW_BYTE)))

    def has_global(self, name: str) -> bool:
        return name in self.function.__globals__

    def annotation(self, name: str) -> Any:
        """Return the evaluated annotation of a parameter or of "return"; None if there is none."""
        found = self.function.__annotations__.get(name)
        try:
            if isinstance(found, str) and name not in self._annotations:
                self._annotations[name] = eval(found, self.function.__globals__, self.surroundings)
            return self._annotations.get(name, found)
        except Exception as error:
            raise Refusal(NameNotFound, f"cannot evaluate the annotation of `{name}`: {error}") from None

    def check_signature(self) -> None:
        """Launches bind their arguments by the signature that the decorator saw."""
        now = inspect.signature(self.function, follow_wrapped=False)
        old, new = ([(each.name, id(each.default)) for each in s.parameters.values()] for s in (self.signature, now))
        if old != new:
            problem = f"the parameters of `{self.name}` have changed since it was decorated"
            raise Refusal(NotSupported, problem, "decorate the function again")

    def check_parameters(self) -> None:
        """Refuse the kinds of parameter that strict SIMT functions may not have."""
        for each in self.signature.parameters.values():
            if each.kind is not each.POSITIONAL_OR_KEYWORD or each.default is not each.empty:
                raise Refusal(NotSupported, f"`{each}` of `{self.name}` must be a plain parameter with no default")

    def check_family(self, name: str, item: Any) -> None:
        """Annotations of entries and helper functions never convert: only integer, float, BOOL or Tensor counts."""
        wanted = self.annotation(name)
        if isinstance(wanted, Ptr):
            raise Refusal(InvalidVal, f"`{name}` of `{self.name}` cannot be a pointer", "pass a `pl.make_tensor` view")
        if isinstance(wanted, Tensor) or wanted is Tensor:
            matches, expected = isinstance(item, View), "a Tensor"
        elif isinstance(wanted, DType):
            matches, expected = is_scalar(item) and _family(dtype_of(item)) == _family(wanted), _family(wanted)
        else:
            return
        if not matches:
            problem = f"`{name}` of `{self.name}` is annotated as {expected}, but is {describe(item)}"
            raise Refusal(InvalidVal, problem, "convert the value, or change the annotation")


def function_of(kernel: Decorated) -> SourceFunction:
    source = source_of(kernel)
    if not isinstance(source, SourceFunction):
        raise Refusal(NotSupported, f"`{source.name}` is not written in Python", "launch it from the host")
    return source


def _family(dtype: DType) -> str:
    return "an integer" if dtype.integer else "a float" if dtype.floating else f"a {dtype}"


def _checked_max_threads(given: Any) -> int:
    if not isinstance(given, numbers.Integral) or isinstance(given, bool):
        raise Refusal(InvalidVal, f"`max_threads` must be an integer, not {given!r}", "write `max_threads=256`")
    if not 1 <= int(given) <= MAX_THREADS:
        raise Refusal(OutOfRange, f"`max_threads` must be from 1 to {MAX_THREADS}, not {given}")
    return int(given)


def _constants_around(function: FunctionType) -> dict[str, Any]:
    """Return the sizes, dtypes and modules of the enclosing function. Postponed annotations get no closure."""
    frame: Any = sys._getframe(1)
    while frame is not None and not any(each is function.__code__ for each in frame.f_code.co_consts):
        frame = frame.f_back
    if frame is None or frame.f_locals is function.__globals__:
        return {}
    return {name: item for name, item in frame.f_locals.items() if _may_annotate(item)}


def _may_annotate(item: Any) -> bool:
    if isinstance(item, (tuple, list)):
        return len(item) <= 32 and all(isinstance(each, (numbers.Integral, Extent)) for each in item)
    is_numpy_dtype = type(item).__module__ == "numpy.dtypes"
    return is_numpy_dtype or isinstance(item, (numbers.Integral, type, ModuleType, DType, Extent, Tensor, Ptr))
