"""The type rule that most named operations share: operands of one dtype, from a list."""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

from simtjit.ir.nodes import Value
from simtjit.ir.signatures import Family, Signature
from simtjit.ops.registry import Op
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar
from simtjit.support.dtypes import DType
from simtjit.support.vendor_errors import InvalidType, NotSupported


class Function(Op):
    parameters: ClassVar[tuple[str, ...]] = ("value",)
    relaxed_dtypes: ClassVar[tuple[DType, ...] | None] = None  # if relaxed code may pass more than `dtypes`
    result: ClassVar[DType | None] = None  # if it is not the operands' dtype
    late: ClassVar[bool] = False  # the vendor's later additions refuse a float for an integer with another class

    def __init__(self) -> None:
        if type(self).signature is None and hasattr(self, "lower"):
            operand = Family.of(*(self.relaxed_dtypes or self.dtypes))
            self.signature = Signature((operand,) * len(self.parameters), self.result or operand)

    def call_signature(self) -> inspect.Signature:
        if type(self).call is not Function.call:
            return super().call_signature()
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in self.parameters])

    def operands(self, context: TypingContext, *items: Any) -> list[Value]:
        allowed = self.dtypes if not context.dialect.extends_operations else self.relaxed_dtypes or self.dtypes
        return context.operands(self.name, allowed, *items, wrong_kind=NotSupported if self.late else InvalidType)

    def call(self, context: TypingContext, *items: Any) -> Scalar:
        operands = self.operands(context, *items)
        return context.apply(self.name, self.result or operands[0].dtype, *operands)
