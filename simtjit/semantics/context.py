"""What a type rule knows of the place where an operation is used, and the checks that type rules share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Constant, Memory, Space, Value, constant
from simtjit.semantics.cores import Core
from simtjit.semantics.dialects import Dialect
from simtjit.semantics.values import Scalar, describe, dtype_of, is_literal, named_dtype
from simtjit.semantics.views import ArrayView, View
from simtjit.support.dtypes import BOOL, BY_NAME, FP8, FP32, INT32, INT64, SCALARS, UINT8, DType
from simtjit.support.errors import Position, Refusal
from simtjit.support.vendor_errors import InvalidType, NotSupported, OutOfRange, PyptoProError


@dataclass
class TypingContext:
    builder: Builder
    dialect: Dialect
    simt: bool  # False in an outer kernel
    launches_entries: bool = False
    memories: dict[Hashable, Memory] = field(default_factory=dict)
    tables: dict[int, tuple[Any, ArrayView]] = field(default_factory=dict)  # arrays from outside, by their `id`
    core: Core = field(default_factory=Core)
    shared_bytes: int = 0  # from the launch's brackets
    tracks_objects: bool = False  # lists and records have identities, and can change
    longest: dict[Value, int] = field(default_factory=dict)  # the lengths of slices such as `x[i : i + 4]`, if whole
    trips: tuple[int, ...] = ()  # of the comprehensions that this is in: each declares arrays of its own
    watch: Callable[[Callable[[], Any]], Any] = field(init=False)  # computes a constant now, and before each launch
    # What the front end's warnings need.
    explicit: set[Value] = field(default_factory=set)  # values whose dtype the user named
    lossy_bools: dict[Value, tuple[Position, str]] = field(default_factory=dict)  # where Python gives an operand
    surprises: list[tuple[Position, str]] = field(default_factory=list)
    skipped: Value | None = None  # lanes for which Python's `and` or `or` would not have come here

    def scalar(self, item: Any) -> Scalar:
        if isinstance(item, Scalar):
            return item
        return Scalar.of(self.retyped(item, dtype_of(item)))

    def value(self, item: Any) -> Value:
        """Return a scalar in exactly its own dtype."""
        return self.convert(item, dtype_of(item))

    def convert(self, item: Any, dtype: DType) -> Value:
        """Convert implicitly, as promotion does."""
        value = self.scalar(item).value
        if value.dtype is not dtype and self.dialect.extends_operations:
            if value.dtype in FP8 and dtype in (*SCALARS, *FP8):
                bits = self.builder.apply("bitcast", UINT8, value)
                return self.convert(self.apply("decode_fp8", FP32, bits, format=value.dtype), dtype)
            if dtype in FP8 and value.dtype in SCALARS:
                bits = self.builder.apply("encode_fp8", UINT8, self.convert(item, FP32), format=dtype, saturates=False)
                return self.builder.apply("bitcast", dtype, bits)
        if "opaque" in (value.dtype.kind, dtype.kind) and value.dtype is not dtype:
            advice = "`simtjit.asc` has the functions that pack, unpack and convert such values"
            raise Refusal(InvalidType, f"{value.dtype} does not convert to {dtype}", advice)
        if value.dtype.floating and dtype.integer and dtype.bits < 32:
            value = self.builder.convert(value, INT32)
        return self.builder.convert(value, dtype)

    def stored(self, item: Any, dtype: DType) -> Value:
        """Convert as a store does: like `convert`, but a constant must lie in the dtype's range."""
        if is_literal(item) and dtype.kind not in ("bool", "opaque"):
            self.retyped(item, dtype)
        return self.convert(item, dtype)

    def retyped(self, number: float, dtype: DType) -> Constant:
        if dtype.floating:
            dtype_of(number)
            typed = constant(float(number), dtype)
            fits = not math.isfinite(number) or typed != constant(math.copysign(math.inf, number), dtype)
        else:
            fits = dtype.lowest - 1 < number < dtype.highest + 1
            typed = constant(number if fits else 0, dtype)
        if not fits:
            advice = "use a wider dtype, or wrap the constant on purpose with `simt.cast`"
            raise Refusal(OutOfRange, f"the constant {number!r} does not fit {dtype}", advice)
        return typed

    def truth(self, item: Any) -> Value:
        return self.convert(item, BOOL)

    def dtype(self, item: Any) -> DType:
        takes_numpy = self.dialect.has_numpy_dtypes
        item = BY_NAME.get(item, item) if takes_numpy and isinstance(item, str) else item
        dtype = item if isinstance(item, DType) else named_dtype(item) if takes_numpy else None
        if dtype is None:
            example = "`np.float32` or `array.dtype`" if takes_numpy else "`pl.DT_FP32`"
            wanted = "a dtype of NumPy, torch or `pl`" if takes_numpy else "one of `pl`'s dtypes"
            raise Refusal(InvalidType, f"expected {wanted}, not {describe(item)}", f"write a dtype such as {example}")
        return dtype

    def integer(self, item: Any, role: str, exact: DType | None = None, literal: bool = True) -> Value:
        """Return an integer operand as INT64. Strict code must pass the dtype `exact`, or else a `literal`."""
        dtype = dtype_of(item)
        if (
            not self.dialect.converts_implicitly
            and exact is not None
            and dtype is not exact
            and not (literal and is_literal(item))
        ):
            advice = f"convert it with `pl.simt.cast(value, pl.DT_{exact.name.upper()})`"
            raise Refusal(InvalidType, f"{role} must be {exact}, not {dtype}", advice)
        if not dtype.integer and not (self.dialect.has_python_values and type(item) is bool):
            raise Refusal(InvalidType, f"{role} must be an integer, not {dtype}", "convert it with `simt.cast`")
        return self.convert(item, INT64)

    def operands(
        self, op: str, allowed: Collection[DType], *items: Any, wrong_kind: type[PyptoProError] = InvalidType
    ) -> list[Value]:
        """Return operands that share one dtype from `allowed`. Relaxed code promotes them to get there."""
        dtypes = [dtype_of(item) for item in items]
        if not self.dialect.converts_implicitly and len(set(dtypes)) > 1:
            problem = f"the operands of `{op}` must share one dtype, but are {' and '.join(map(str, dtypes))}"
            raise Refusal(InvalidType, problem, "convert one with `pl.simt.cast`; a literal is int64 or float32")
        dtype = functools.reduce(self.dialect.common, dtypes)
        kinds = {each.floating for each in allowed}
        if (
            self.dialect.converts_implicitly
            and kinds == {True}
            and FP32 in allowed
            and dtype not in allowed
            and dtype.kind != "opaque"
        ):
            dtype = FP32
        if self.dialect.has_python_values and BOOL not in allowed and all(type(item) is bool for item in items):
            dtype = INT64 if dtype is BOOL else dtype
        if dtype not in allowed:
            category = NotSupported if dtype.floating in kinds else wrong_kind
            problem = f"`{op}` takes {', '.join(map(str, allowed))}, not {dtype}"
            raise Refusal(category, problem, "convert the operand with `simt.cast`")
        return [self.convert(item, dtype) for item in items]

    def apply(self, op: str, dtype: DType, *operands: Value, **attrs: Any) -> Scalar:
        return Scalar.of(self.builder.apply(op, dtype, *operands, **attrs))

    def require(self, holds: Value, kind: str, message: str, advice: str, *details: Value) -> None:
        """Fault in any active lane where `holds` is false. `message` is formatted with that lane's `details`."""
        self.builder.effect("require", holds, *details, kind=kind, message=message, advice=advice)

    def require_below(self, number: Value, limit: Value, kind: str, message: str, advice: str) -> None:
        """Fault unless `0 <= number < limit`, both INT64. `message` is formatted with the two."""
        self.builder.effect("require_below", number, limit, kind=kind, message=message, advice=advice)

    def memory(self, key: Hashable, create: Callable[[], Memory]) -> Memory:
        """Return the program's one allocation for `key`; a loop's body may be translated several times."""
        if key not in self.memories:
            self.memories[key] = create()
        return self.memories[key]

    def alias(self, memory: Memory, dtype: DType, name: str) -> Memory:
        """Return the same bytes as elements of `dtype`."""
        root = memory.root
        if (dtype, name) == (root.dtype, root.name):
            return root
        return self.memory((root, dtype, name), lambda: Memory(name, root.space, dtype, parent=root))

    def table(self, dtype: DType, contents: tuple[int, ...], name: str = "tuple") -> Memory:
        return self.memory((dtype, contents, name), lambda: Memory(name, Space.TABLE, dtype, len(contents), contents))

    def use_on(self, pipe: str, *items: Any) -> None:
        for item in items:
            if isinstance(item, View):
                item.use_on(self, pipe)
