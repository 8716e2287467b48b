"""Approximate float functions: within 4 ulp in FP32 and 1 ulp in 16 bits, and the same bits on every host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from simtjit.dtypes import FLOATS, FP32, DType
from simtjit.ir.nodes import Apply
from simtjit.ops import exact
from simtjit.ops.registry import Lanes, Op, Warp, register
from simtjit.semantics.site import Site
from simtjit.semantics.values import Scalar
from simtjit.vector import elementary, floats
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


class FloatFunction(Op):
    """`compute` is vector code on FP32; `function` is the reference, on doubles."""

    cost = 25
    dtypes: ClassVar[tuple[DType, ...]] = FLOATS
    compute: ClassVar[Callable[..., Reg]]
    function: ClassVar[Callable[..., Any]]

    def call(self, site: Site, value: Any) -> Scalar:
        return self._apply(site, value)

    def _apply(self, site: Site, *items: Any) -> Scalar:
        operands = site.operands(self.name, self.dtypes, *items)
        return site.apply(self.name, operands[0].dtype, *operands)

    def lower(self, emit: Emitter, node: Apply, *operands: Reg) -> Reg:
        return floats.in_fp32(type(self).compute, *operands)

    def reference(self, warp: Warp, node: Apply, *operands: Lanes) -> Lanes:
        return exact.in_doubles(type(self).function, node.dtype, *operands)


@register("sqrt")
class Sqrt(FloatFunction):
    """Return the correctly rounded square root; NaN below 0."""

    cost = 8
    compute, function = elementary.sqrt, np.sqrt


@register("rsqrt")
class Rsqrt(FloatFunction):
    """Return `1 / sqrt(value)`, with both steps rounded to float32."""

    cost = 16
    compute = elementary.rsqrt

    @staticmethod
    def function(value: Lanes) -> Lanes:
        return exact.doubles(1 / np.sqrt(value).astype(np.float32))


@register("exp")
class Exp(FloatFunction):
    """Return e to the power `value`."""

    compute, function = elementary.exp, np.exp


@register("log")
class Log(FloatFunction):
    """Return the natural logarithm; -inf at 0 and NaN below it."""

    compute, function = elementary.log, np.log


@register("pow")
class Pow(FloatFunction):
    """Return `lhs` to the power `rhs`, with the special values of C's `powf`."""

    cost = 120
    dtypes = (FP32,)
    compute, function = elementary.power, np.power

    def call(self, site: Site, lhs: Any, rhs: Any) -> Scalar:  # type: ignore[override]
        return self._apply(site, lhs, rhs)
