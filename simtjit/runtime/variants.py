"""An outer kernel's compile-time variants: tiling keys and datatypes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from simtjit.frontend.source import Source
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidOperation, InvalidType, InvalidVal, NotSupported


class TilingKeyField:
    """A compile-time choice among `values`. Kernels read it as a bare name."""

    def __init__(self, *, bits: int, values: Sequence[int]) -> None:
        self.bits, self.values = bits, tuple(values)
        if type(bits) is not int or not all(type(each) is int for each in self.values):
            raise InvalidType("the `bits` and `values` of a tiling key are integers")
        if not 1 <= bits <= 64 or not 1 <= len(set(self.values)) == len(self.values) <= 2**bits:
            raise InvalidVal(f"a tiling key of {bits} bits needs from 1 to 2**{bits} distinct values")


class VariantNotChosen(NotSupported, ValueError):
    """Versions of PyPTO Pro raise one or the other."""


class Choice(NamedTuple):
    """What one launch chose: names for the kernel to see, and dtypes for its parameters."""

    constants: tuple[tuple[str, Any], ...] = ()
    dtypes: tuple[tuple[str, DType], ...] = ()


NO_CHOICE = Choice()


@dataclass(frozen=True)
class Variants:
    key: Any = None
    datatype: Mapping[str, str] = field(default_factory=dict)

    @property
    def fields(self) -> dict[str, TilingKeyField]:
        members = (each for base in reversed(getattr(self.key, "__mro__", ())) for each in vars(base).items())
        return {name: item for name, item in members if isinstance(item, TilingKeyField)}

    def check(self, source: Source) -> None:
        if self.key is not None and not 1 <= sum(each.bits for each in self.fields.values()) <= 64:
            raise Refusal(InvalidVal, "`tiling_key` must be a class whose `TilingKeyField`s take from 1 to 64 bits")
        for name in self.fields:
            if name in source.signature.parameters or source.has_global(name):
                raise Refusal(
                    InvalidOperation, f"the tiling key `{name}` is also a parameter or a global", "rename one"
                )
        for name in self.datatype:
            if name not in source.signature.parameters:
                raise Refusal(InvalidArgument, f"`datatype` names `{name}`, which is not a parameter")

    def split(self, name: str, sizes: tuple[Any, ...]) -> tuple[tuple[Any, ...], Choice]:
        """Take the dicts off the end of a launch's brackets."""
        wanted = ["key"] * (self.key is not None) + ["dtypes"] * bool(self.datatype)
        if not wanted:
            return sizes, NO_CHOICE
        if len(sizes) != 2 + len(wanted) or not all(isinstance(each, dict) for each in sizes[2:]):
            advice = f"write `{name}[stream, blocks, {', '.join(wanted)}](...)`"
            raise Refusal(
                InvalidArgument if sizes else VariantNotChosen, f"`{name}` needs its variant chosen by dicts", advice
            )
        constants = {} if self.key is None else self._key_values(sizes[2])
        dtypes = self._dtypes(sizes[-1]) if self.datatype else {}
        for parameter, dtype in dtypes.items():
            if constants.setdefault(self.datatype[parameter], dtype) is not dtype:
                raise Refusal(InvalidVal, f"the parameters that share the dtype `{self.datatype[parameter]}` disagree")
        return sizes[:2], Choice(tuple(constants.items()), tuple(dtypes.items()))

    def _key_values(self, given: dict[str, Any]) -> dict[str, Any]:
        fields = self.fields
        if set(given) != set(fields):
            raise Refusal(InvalidVal, f"the tiling key needs exactly {sorted(fields)}, not {list(given)}")
        for name, each in fields.items():
            if isinstance(given[name], (bool, float)) or given[name] not in each.values:
                raise Refusal(InvalidVal, f"`{name}` must be one of {list(each.values)}, not {given[name]!r}")
        values = {name: int(given[name]) for name in fields}
        if hasattr(self.key, "is_valid") and not self.key().is_valid(tuple(values.values())):
            raise Refusal(InvalidVal, f"`{self.key.__name__}.is_valid` rejects {values}")
        return values

    def _dtypes(self, given: dict[str, Any]) -> dict[str, DType]:
        if set(given) != set(self.datatype) or not all(isinstance(each, DType) for each in given.values()):
            raise Refusal(
                InvalidVal, f"the launch needs a `pl.DT_*` for each of {sorted(self.datatype)}, and nothing else"
            )
        return {name: given[name] for name in self.datatype}
