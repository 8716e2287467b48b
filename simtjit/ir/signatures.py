"""The dtypes that an operation takes and gives in the IR. What users may pass is narrower: see its `call`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from simtjit.support.dtypes import BOOL, DType
from simtjit.support.lazy import cached_property


@dataclass(frozen=True, eq=False)
class Family:
    """A set of dtypes. In one signature, every mention of a family stands for the same member of it."""

    name: str
    includes: Callable[[DType], bool]
    is_bound: bool = True

    @staticmethod
    def of(*dtypes: DType) -> Family:
        return Family(" or ".join(map(str, dtypes)), dtypes.__contains__)

    @cached_property
    def any(self) -> Family:
        """Any member, whichever the other mentions are."""
        return Family(f"any {self.name}", self.includes, is_bound=False)

    def __repr__(self) -> str:
        return self.name


VALUE = Family("value", lambda dtype: True)
SCALAR = Family("scalar", lambda dtype: dtype.kind != "opaque")
NUMBER = Family("number", lambda dtype: dtype.integer or dtype.floating)
INTEGER = Family("integer", lambda dtype: dtype.integer)
LOGICAL = Family("integer or bool", lambda dtype: dtype.integer or dtype is BOOL)
FLOAT = Family("float", lambda dtype: dtype.floating)
PAIR = Family("pair", lambda dtype: dtype.member is not None)
WIDE = Family("32- or 64-bit integer", lambda dtype: dtype.integer and dtype.bits >= 32)
OFFSET = WIDE.any  # INT64, until a pass narrows it
ELEMENT = Family("element", lambda dtype: True)  # the dtype of the memory that is accessed

Type = DType | Family


@dataclass(frozen=True, eq=False)
class Signature:
    """Any number of operands of the type `rest` may follow `operands`. `relation` ties an operand to the result."""

    operands: tuple[Type, ...] = ()
    result: Type | None = None
    rest: Type | None = None
    relation: Callable[[DType, DType], bool] | None = None  # of the first operand's dtype and the result's

    def __repr__(self) -> str:
        listed = [*map(str, self.operands), *([f"{self.rest}..."] if self.rest else [])]
        return f"({', '.join(listed)}) -> {self.result}"

    @functools.cache  # noqa: B019 (signatures last as long as the process)
    def admits(self, operands: tuple[DType, ...], result: DType | None, element: DType | None) -> bool:
        """A `result` of None is not compared."""
        wanted = [*self.operands, *[self.rest] * (len(operands) - len(self.operands))]
        bound = {ELEMENT: element}

        def matches(kind: Type | None, dtype: DType) -> bool:
            if not isinstance(kind, Family):
                return kind is dtype
            return kind.includes(dtype) and (not kind.is_bound or bound.setdefault(kind, dtype) is dtype)

        if len(wanted) != len(operands) or not all(map(matches, wanted, operands)):
            return False
        if result is None:
            return True
        return matches(self.result, result) and (self.relation is None or self.relation(operands[0], result))
