"""The type rule that most named operations share: operands of one dtype, from a list."""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

from simtjit.dtypes import DType
from simtjit.ir.nodes import Value
from simtjit.ops.registry import Op
from simtjit.semantics.site import Site
from simtjit.semantics.values import Scalar
from simtjit.vendor_errors import InvalidType, NotSupported


class Function(Op):
    parameters: ClassVar[tuple[str, ...]] = ("value",)
    relaxed_dtypes: ClassVar[tuple[DType, ...] | None] = None  # if relaxed code may pass more than `dtypes`
    result: ClassVar[DType | None] = None  # if it is not the operands' dtype
    late: ClassVar[bool] = False  # the vendor's later additions refuse a float for an integer with another class

    def signature(self) -> inspect.Signature:
        if type(self).call is not Function.call:
            return super().signature()
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in self.parameters])

    def operands(self, site: Site, *items: Any) -> list[Value]:
        allowed = self.dtypes if site.strict else self.relaxed_dtypes or self.dtypes
        return site.operands(self.name, allowed, *items, wrong_kind=NotSupported if self.late else InvalidType)

    def call(self, site: Site, *items: Any) -> Scalar:
        operands = self.operands(site, *items)
        return site.apply(self.name, self.result or operands[0].dtype, *operands)
