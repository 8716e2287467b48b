"""What Python passes for C++ objects: structs, and lists of tensors."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from simtjit.cpp.llvm.debug import CType
from simtjit.runtime.arguments import kind_of
from simtjit.support.dtypes import BOOL, FP64, DType, from_numpy
from simtjit.support.errors import LaunchError, Refusal
from simtjit.support.text import shown
from simtjit.support.vendor_errors import InvalidType, OutOfRange

_POINTER = np.dtype(np.uint64, metadata={"is_pointer": True})


def numpy_dtype(kind: CType) -> np.dtype[Any]:
    """A pointer is a uint64. Bit-fields have no field."""
    if kind.kind == "struct":
        fields = list({each.name: each for each in kind.fields()}.values())
        names, offsets = [each.name for each in fields], [each.offset for each in fields]
        formats = [numpy_dtype(each.type) for each in fields]
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": kind.size})
    if kind.kind == "array":
        return np.dtype((numpy_dtype(kind.element), kind.shape))
    return _POINTER if kind.kind == "pointer" else kind.dtype.numpy if kind.dtype else np.dtype(f"V{kind.size}")


def scalars_of(dtype: np.dtype[Any], start: int = 0) -> Iterator[tuple[int, np.dtype[Any]]]:
    if dtype.fields is not None:
        for member, offset, *_ in dtype.fields.values():
            yield from scalars_of(member, start + offset)
    elif dtype.subdtype is not None:
        for offset in range(start, start + dtype.itemsize, dtype.base.itemsize or 1):
            yield from scalars_of(dtype.base, offset)
    else:
        yield start, dtype


def number_for(name: str, dtype: DType, given: Any) -> Any:
    """Return a number that a C++ variable can hold. An integer must fit, and does not come from a float."""
    is_whole = isinstance(given, (int, np.integer, np.bool_))
    is_real = is_whole or isinstance(given, float) or (isinstance(given, np.generic) and "float" in given.dtype.name)
    if not (is_real if dtype.floating else is_whole):
        advice = "pass a number" if dtype.floating or not is_real else "pass an integer"
        raise Refusal(InvalidType, f"`{name}` is declared as {dtype}, but is {kind_of(given)}", advice)
    limit = float(np.finfo(np.float64).max)
    if is_whole and not (abs(int(given)) <= limit if dtype.floating else dtype.lowest <= int(given) <= dtype.highest):
        raise Refusal(OutOfRange, f"`{name}` is declared as {dtype}, which cannot hold {shown(given)}")
    return float(given) if dtype.floating else bool(given) if dtype is BOOL else int(given)


class StructType:
    """Call it with fields, by position or by name; the others keep their defaults. NumPy takes it as a dtype."""

    def __init__(self, name: str, dtype: np.dtype[Any], defaults: bytes, has_bit_fields: bool) -> None:
        self.name, self.dtype, self._defaults, self._has_bit_fields = name, dtype, defaults, has_bit_fields

    def __repr__(self) -> str:
        return f"<simtjit struct {self.name}({', '.join(self.dtype.names or ())})>"

    def __call__(self, /, *values: Any, **named: Any) -> Struct:
        if self._has_bit_fields and (values or not named.keys() <= set(self.dtype.names or ())):
            raise LaunchError(f"`{self.name}` has bit-fields, which Python cannot set; give its other fields by name")
        made = Struct(self.name, self.dtype, np.frombuffer(bytearray(self._defaults), np.uint8), 0, {})
        made._set_all(values, named)
        return made


class Struct:
    """Its fields are attributes. A pointer field takes an array, or None."""

    _name: str
    _dtype: np.dtype[Any]
    _bytes: np.ndarray[Any, Any]
    _start: int
    _pointers: dict[int, Any]

    def __init__(self, name: str, dtype: np.dtype[Any], whole: Any, start: int, pointers: dict[int, Any]) -> None:
        """A member shares the bytes of the `whole`, and its `pointers`, which are by offset."""
        vars(self).update(_name=name, _dtype=dtype, _bytes=whole, _start=start, _pointers=pointers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Struct, (self._name, self._dtype, self._bytes, self._start, self._pointers)

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(f'{name}={self[name]!r}' for name in self._dtype.names or ())})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self._view(self._dtype, self._start), dtype, copy=bool(copy))

    def _view(self, dtype: np.dtype[Any], offset: int) -> np.ndarray[Any, Any]:
        return np.ndarray((), dtype, self._bytes, offset)

    def _field(self, name: str) -> tuple[np.dtype[Any], int]:
        fields: Any = self._dtype.fields or {}
        if name not in fields:
            close = "".join(
                f"; did you mean `{each}`?" for each in difflib.get_close_matches(str(name), list(fields), 1)
            )
            raise UnknownField(f"`{self._name}` has no field `{name}`{close}")
        return fields[name][0], self._start + fields[name][1]

    def __getattr__(self, name: str) -> Any:
        dtype, offset = self._field(name)
        if dtype.names is not None:
            return Struct(f"{self._name}.{name}", dtype, self._bytes, offset, self._pointers)
        return self._pointers.get(offset) if dtype.metadata else self._view(dtype, offset)[()]

    def __setattr__(self, name: str, given: Any) -> None:
        try:
            self._put(f"{self._name}.{name}", *self._field(name), given)
        except Refusal as refusal:
            raise LaunchError(f"{refusal.message}{'; ' * bool(refusal.advice)}{refusal.advice}") from None

    __getitem__, __setitem__ = __getattr__, __setattr__

    def _set_all(self, values: Iterable[Any], named: Mapping[str, Any]) -> None:
        names, listed = self._dtype.names or (), list(values)
        if len(listed) > len(names):
            raise LaunchError(f"`{self._name}` has {len(names)} fields, but is given {len(listed)} values")
        for name, given in (*zip(names, listed, strict=False), *named.items()):
            self[name] = given

    def _put(self, name: str, dtype: np.dtype[Any], offset: int, given: Any) -> None:
        if dtype.subdtype is not None:
            inner = np.dtype((dtype.base, dtype.shape[1:]))
            if not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0 or len(given) > dtype.shape[0]:
                raise Refusal(InvalidType, f"`{name}` takes a sequence of up to {dtype.shape[0]} items")
            for place, item in enumerate(given):
                self._put(f"{name}[{place}]", inner, offset + place * inner.itemsize, item)
        elif dtype.names is not None:
            Struct(name, dtype, self._bytes, offset, self._pointers)._assign(given)
        elif dtype.metadata:
            self._pointers[offset] = given
        else:
            kind = FP64 if dtype == np.float64 else from_numpy(dtype)
            with np.errstate(over="ignore"):
                self._view(dtype, offset)[()] = number_for(name, kind, given) if kind else given

    def _assign(self, given: Any) -> None:
        if isinstance(given, Mapping):
            self._set_all((), given)
        elif isinstance(given, (tuple, list)):
            self._set_all(given, {})
        elif (
            isinstance(given, (Struct, np.void, np.ndarray))
            and is_laid_out_as(np.asarray(given).dtype, self._dtype)
            and np.asarray(given).size == 1
        ):
            self._bytes[self._start : self._start + self._dtype.itemsize] = np.frombuffer(
                np.asarray(given).tobytes(), np.uint8
            )
            for offset in [each for each in self._pointers if 0 <= each - self._start < self._dtype.itemsize]:
                del self._pointers[offset]
            own = given._own_pointers() if isinstance(given, Struct) else {}
            self._pointers.update((self._start + offset, each) for offset, each in own.items())
        else:
            raise Refusal(
                InvalidType,
                f"`{self._name}` is a struct, but is given {kind_of(given)} of another layout",
                "make one with `module.struct(name)(...)`",
            )

    def _own_pointers(self) -> dict[int, Any]:
        shifted = ((offset - self._start, each) for offset, each in self._pointers.items())
        return {offset: each for offset, each in shifted if 0 <= offset < self._dtype.itemsize}


class UnknownField(LaunchError, AttributeError):
    __module__ = "simtjit"


def is_laid_out_as(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    return given == wanted or (
        given.names is not None
        and given.itemsize == wanted.itemsize
        and set(scalars_of(given)) == set(scalars_of(wanted))
    )


def contents_of(name: str, dtype: np.dtype[Any], given: Any) -> tuple[np.ndarray[Any, Any], dict[int, Any]]:
    """Return the bytes of a struct, and what its pointers were given."""
    if not isinstance(given, Struct) or given._dtype != dtype:
        given, source = Struct(name, dtype, np.zeros(dtype.itemsize, np.uint8), 0, {}), given
        given._assign(source)
    return given._bytes[given._start : given._start + dtype.itemsize], given._own_pointers()


class TensorList:
    def __init__(self, arrays: list[Any]) -> None:
        self.arrays = arrays


def tensor_list(arrays: Iterable[Any]) -> TensorList:
    """Pass arrays as the list that an operator reads with `ListTensorDesc`. They are not copied."""
    if not isinstance(arrays, Iterable) or hasattr(arrays, "shape"):
        raise LaunchError(f"`tensor_list` takes a list of arrays, not {kind_of(arrays)}")
    return TensorList(list(arrays))
