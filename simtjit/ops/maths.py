"""Approximate float functions: within 4 ulp in FP32 and 1 ulp in 16 bits, and the same bits on every host."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from simtjit.ir.nodes import Apply
from simtjit.ir.signatures import Signature
from simtjit.ops import exact
from simtjit.ops.function import Function
from simtjit.ops.registry import IN_SOFTWARE, Lanes, Warp, register
from simtjit.support.dtypes import FLOATS, FP32, HALVES, DType
from simtjit.vector import elementary, exponentials, floats, logarithms, trigonometry
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg

LIGHT, MEDIUM, HEAVY = 8, 25, 80  # costs; a heavy function is a shared routine
# The chip has an instruction for the first, and a short formula over those for the second.
_CHIP_CYCLES = {
    **dict.fromkeys(("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "rcp"), 4),
    **dict.fromkeys(("exp10", "expm1", "log10", "log1p", "pow", "tanh", "atanh"), 12),
}
_LARGE_ANGLES = {"sin": 71476.0625, "cos": 71476.0625, "tan": 252.898206}


class Approximate(Function):
    """`compute` is vector code on FP32; `function` is the reference, on doubles."""

    chip_cycles = IN_SOFTWARE
    large_angle: ClassVar[float | None] = None  # beyond it, the vendor's library takes a far slower path
    compute: ClassVar[Callable[..., Reg]]
    function: ClassVar[Callable[..., Any]]

    def lower(self, emit: Emitter, node: Apply, *operands: Reg) -> Reg:
        compute = type(self).compute
        if self.cost >= HEAVY and any(each.lanes for each in operands):
            compute = functools.partial(emit.code.out_of_line, compute, FP32)
        return floats.in_fp32(compute, *operands)

    def reference(self, warp: Warp, node: Apply, *operands: Lanes) -> Lanes:
        return exact.in_doubles(type(self).function, node.dtype, *operands)


def _define(
    name: str,
    doc: str,
    compute: Callable[..., Reg],
    function: Callable[..., Any],
    dtypes: tuple[DType, ...] = (FP32,),
    cost: int = HEAVY,
    **others: Any,
) -> None:
    members = {
        "__module__": __name__,
        "__doc__": doc,
        "compute": compute,
        "function": function,
        "dtypes": dtypes,
        "cost": cost,
        "chip_cycles": _CHIP_CYCLES.get(name, IN_SOFTWARE),
        "large_angle": _LARGE_ANGLES.get(name),
        **others,
    }
    register(name)(type(name, (Approximate,), members))


def _rsqrt(x: Lanes) -> Lanes:
    return exact.doubles(1 / np.sqrt(x).astype(np.float32))


def _sinpi(x: Lanes) -> Lanes:
    turn = np.fmod(np.abs(x), 2)
    sine = np.sin(np.pi * np.minimum(turn % 1, 1 - turn % 1))
    return np.where(turn > 1, -sine, sine) * np.copysign(1, x)


def _cospi(x: Lanes) -> Lanes:
    return _sinpi(np.fmod(np.abs(x), 2) + 0.5)


def _length(*parts: Lanes) -> Lanes:
    return functools.reduce(np.hypot, parts)


_erf, _erfc = (np.vectorize(function, [np.float64]) for function in (math.erf, math.erfc))

_define("sqrt", "Return the correctly rounded square root; NaN below 0.", elementary.sqrt, np.sqrt, FLOATS, LIGHT)
_define("rsqrt", "Return `1 / sqrt(value)`, with both steps in float32.", elementary.rsqrt, _rsqrt, FLOATS, 2 * LIGHT)
_define("rcp", "Return `1 / value`.", elementary.rcp, np.reciprocal, HALVES, LIGHT)

_define("exp", "Return e to the power `value`.", exponentials.exp, np.exp, FLOATS, MEDIUM)
_define("exp2", "Return 2 to the power `value`.", exponentials.exp2, np.exp2, FLOATS, MEDIUM)
_define("exp10", "Return 10 to the power `value`.", exponentials.exp10, lambda x: 10**x, FLOATS)
_define("expm1", "Return `exp(value) - 1`, accurately near 0.", exponentials.expm1, np.expm1)
_define("log", "Return the natural logarithm; -inf at 0 and NaN below it.", logarithms.log, np.log, FLOATS, MEDIUM)
_define("log2", "Return the logarithm to base 2.", logarithms.log2, np.log2, FLOATS, MEDIUM)
_define("log10", "Return the logarithm to base 10.", logarithms.log10, np.log10, FLOATS, MEDIUM)
_define("log1p", "Return `log(1 + value)`, accurately near 0.", logarithms.log1p, np.log1p)
_define("cbrt", "Return the cube root, with the sign of `value`.", elementary.cbrt, np.cbrt)
_define("rcbrt", "Return `1 / cbrt(value)`.", elementary.rcbrt, lambda x: 1 / np.cbrt(x))
_define(
    "pow",
    "Return `lhs` to the power `rhs`, with the special values of C's `powf`.",
    elementary.power,
    np.power,
    parameters=("lhs", "rhs"),
    relaxed_dtypes=FLOATS,
    late=True,
)

_define("sin", "Return the sine of an angle in radians, of any size.", trigonometry.sin, np.sin, FLOATS, 2 * MEDIUM)
_define("cos", "Return the cosine of an angle in radians, of any size.", trigonometry.cos, np.cos, FLOATS, 2 * MEDIUM)
_define("tan", "Return the tangent of an angle in radians, of any size.", trigonometry.tan, np.tan)
_define("sinpi", "Return `sin(pi * value)`.", trigonometry.sinpi, _sinpi)
_define("cospi", "Return `cos(pi * value)`.", trigonometry.cospi, _cospi)
_define("tanpi", "Return `tan(pi * value)`.", trigonometry.tanpi, lambda x: _sinpi(x) / _cospi(x))
_define("asin", "Return the arc sine; NaN outside -1 to 1.", trigonometry.asin, np.arcsin)
_define("acos", "Return the arc cosine; NaN outside -1 to 1.", trigonometry.acos, np.arccos)
_define("atan", "Return the arc tangent.", trigonometry.atan, np.arctan)
_define("atan2", "Return the angle of the point `(x, y)`.", trigonometry.atan2, np.arctan2, parameters=("y", "x"))

_define("sinh", "Return the hyperbolic sine.", exponentials.sinh, np.sinh)
_define("cosh", "Return the hyperbolic cosine.", exponentials.cosh, np.cosh)
_define("tanh", "Return the hyperbolic tangent.", exponentials.tanh, np.tanh, FLOATS, 2 * MEDIUM)
_define("asinh", "Return the inverse hyperbolic sine.", logarithms.asinh, np.arcsinh)
_define("acosh", "Return the inverse hyperbolic cosine; NaN below 1.", logarithms.acosh, np.arccosh)
_define("atanh", "Return the inverse hyperbolic tangent; NaN outside -1 to 1.", logarithms.atanh, np.arctanh)

for _name, _parameters in (("hypot", ("lhs", "rhs")), ("norm3d", tuple("xyz")), ("norm4d", tuple("xyzw"))):
    _shared: dict[str, Any] = {"cost": MEDIUM, "parameters": _parameters, "late": True}
    _doc = "Return the Euclidean length, with no overflow on the way. Any infinite operand gives +inf."
    _shared["signature"] = Signature((FP32, FP32), FP32, rest=FP32)  # `asc.normf` passes a whole array
    _define(_name, _doc, elementary.length, _length, **_shared)
    _define(
        f"r{_name}", f"Return `1 / {_name}(...)`.", elementary.reciprocal_length, lambda *x: 1 / _length(*x), **_shared
    )

_define("erf", "Return the error function.", elementary.erf, _erf, cost=2 * MEDIUM, late=True)
_define("erfc", "Return `1 - erf(value)`, accurately in the tail.", elementary.erfc, _erfc, late=True)
_define(
    "normcdf",
    "Return the standard normal distribution function.",
    elementary.normcdf,
    lambda x: _erfc(-x / math.sqrt(2)) / 2,
    late=True,
)
