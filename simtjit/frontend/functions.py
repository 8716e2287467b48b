"""Decorated functions, and the annotations of strict ones."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import numbers
import sys
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from simtjit.dtypes import DType
from simtjit.errors import Refusal
from simtjit.frontend.carrying import Carrier
from simtjit.frontend.outside import closure_of
from simtjit.frontend.source import first_line, remember_text
from simtjit.ops.threads import MAX_THREADS
from simtjit.semantics.values import ArrayView, describe, dtype_of, is_scalar
from simtjit.vendor_errors import InvalidType, InvalidVal, NameNotFound, NotSupported, OutOfRange


class Role(enum.Enum):
    RELAXED = "a kernel"  # @simtjit.kernel
    ENTRY = "an entry"  # @pl.vector_function(mode="simt", max_threads=N)
    HELPER = "a helper function"  # @pl.vector_function(mode="simt")
    STANDALONE = "a standalone kernel"  # @pl.jit(mode="simt")
    OUTER = "an outer kernel"  # @pl.jit
    SIMD = "a SIMD function"  # @pl.vector_function


class Extent(enum.Enum):
    """A Tensor axis whose size the annotation leaves open."""

    DYNAMIC = enum.auto()  # read at run time
    STATIC = enum.auto()  # a constant: each size compiles again


@dataclass(frozen=True)
class Tensor:
    """The annotation `pl.Tensor[[d0, d1, ...], dtype]`."""

    shape: Any
    dtype: Any
    layout: str

    def __init__(self, shape: Any = (...,), dtype: Any = None, *extras: Any, layout: Any = "ND", **others: Any) -> None:
        layouts = [each for each in extras if isinstance(each, str) and len(each) == 2]
        for name, value in {"shape": shape, "dtype": dtype, "layout": (*layouts, layout)[0]}.items():
            object.__setattr__(self, name, value)

    def __class_getitem__(cls, arguments: Any) -> Tensor:
        return cls(*arguments) if isinstance(arguments, tuple) else cls(arguments)


class Tile(Tensor):
    """The older annotation `pl.Tile[[rows, columns], dtype]`."""


@dataclass(frozen=True)
class Ptr:
    """The annotation `pl.Ptr[dtype]`."""

    dtype: Any

    def __class_getitem__(cls, dtype: Any) -> Ptr:
        return cls(dtype[0] if isinstance(dtype, tuple) else dtype)


class Marked:
    """A function under one of the decorators. Nothing in its body is checked until a launch needs it."""

    def __init__(self, function: Any, role: Role, max_threads: Any) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"the decorator needs a function, not {function!r}; give its options by keyword")
        self.function, self.role = function, role
        self.strict = role is not Role.RELAXED
        self.signature = inspect.signature(function, follow_wrapped=False)
        self.surroundings = _constants_around(function)
        # The vendor's `jit` reads the enclosing function's variables at once, so kernels built in a loop differ.
        self.captured = closure_of(function) if role in (Role.OUTER, Role.STANDALONE) else {}
        remember_text(function)
        self.position = first_line(function)
        self.max_threads = 1
        self._annotations: dict[str, Any] = {}
        for name in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(self, name, getattr(function, name))
        if role in (Role.RELAXED, Role.ENTRY, Role.STANDALONE):
            try:
                self.max_threads = _checked_max_threads(max_threads)
            except Refusal as refusal:
                raise refusal.compile_error(self.position, self.strict) from None

    def __getstate__(self) -> dict[str, Any]:
        carrier = Carrier()
        try:
            function = carrier.function(self.function)
        except Refusal as refusal:
            raise refusal.compile_error(self.position, self.strict) from None
        surroundings = {name: item for name, item in self.surroundings.items() if name in carrier.names}
        packed = carrier.pack({"surroundings": surroundings, "captured": self.captured})
        carrier.finish()
        return (
            vars(self) | packed | {"function": function, "signature": None, "_annotations": {}, "files": carrier.files}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        for file in state.pop("files"):
            file.remember()
        vars(self).update(state, signature=inspect.signature(state["function"], follow_wrapped=False))

    def __deepcopy__(self, copies: object = None) -> Marked:
        """As with a function, a copy is the thing itself."""
        return self

    __copy__ = __deepcopy__

    @property
    def name(self) -> str:
        return self.function.__name__

    def annotation(self, name: str) -> Any:
        """Return the evaluated annotation of a parameter or of "return"; None if there is none."""
        found = self.function.__annotations__.get(name)
        try:
            if isinstance(found, str) and name not in self._annotations:
                self._annotations[name] = eval(found, self.function.__globals__, self.surroundings)
            return self._annotations.get(name, found)
        except Exception as error:
            raise Refusal(NameNotFound, f"cannot evaluate the annotation of `{name}`: {error}") from None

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
            matches, expected = isinstance(item, ArrayView), "a Tensor"
        elif isinstance(wanted, DType):
            matches, expected = is_scalar(item) and _family(dtype_of(item)) == _family(wanted), _family(wanted)
        else:
            return
        if not matches:
            problem = f"`{name}` of `{self.name}` is annotated as {expected}, but is {describe(item)}"
            raise Refusal(InvalidVal, problem, "convert the value, or change the annotation")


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


def expect_kernel_annotation(function: Marked, name: str) -> Any:
    """Return the annotation that every parameter of a `pl.jit` kernel must have."""
    wanted = function.annotation(name)
    if isinstance(wanted, DType):
        return wanted
    if function.role is Role.OUTER and isinstance(wanted, Ptr) and isinstance(wanted.dtype, DType):
        return wanted
    if function.role is Role.OUTER and isinstance(wanted, type) and dataclasses.is_dataclass(wanted):
        if name != list(function.signature.parameters)[-1]:
            raise Refusal(InvalidType, f"the tiling struct `{name}` must be the last parameter")
        return wanted
    if isinstance(wanted, Tensor) and isinstance(wanted.dtype, DType) and isinstance(wanted.shape, (list, tuple)):
        sizes = wanted.shape[:-1] if wanted.shape and wanted.shape[-1] is ... else wanted.shape
        if function.role is Role.STANDALONE and Extent.DYNAMIC in sizes:
            raise Refusal(InvalidType, f"`{name}` of a standalone kernel needs a static shape", "use `pl.STATIC`")
        if all(isinstance(size, (numbers.Integral, Extent)) for size in sizes):
            return wanted
    advice = "write a dtype such as `pl.DT_INT32`, or `pl.Tensor[[rows, columns], pl.DT_FP32]`"
    raise Refusal(InvalidType, f"the parameter `{name}` of `{function.name}` has no usable annotation", advice)
