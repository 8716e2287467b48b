"""Float operations whose results are exact, or rounded just once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from simtjit.ir.nodes import Apply, constant
from simtjit.ir.ranges import EITHER, Range
from simtjit.ir.signatures import Signature
from simtjit.ops import exact
from simtjit.ops.division import fmod
from simtjit.ops.function import Function
from simtjit.ops.registry import IN_SOFTWARE, OPS, Lanes, Operator, Warp, register
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import RoundMode, Scalar, dtype_of
from simtjit.support.dtypes import BOOL, FLOATS, FP16, FP32, FP64, HALVES, INT32, INT64, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import NotSupported
from simtjit.vector import floats, rounding
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


class Exact(Function):
    """`compute` takes registers widened to FP32, and `function` takes doubles."""

    cost = 4
    dtypes: ClassVar[tuple[DType, ...]] = (FP32,)

    def compute(self, *operands: Reg) -> Reg:
        raise NotImplementedError

    function: ClassVar[Callable[..., Any]]

    def lower(self, emit: Emitter, node: Apply, *operands: Reg) -> Reg:
        return floats.narrow(self.compute(*map(floats.widen, operands)), node.dtype)

    def reference(self, warp: Warp, node: Apply, *operands: Lanes) -> Lanes:
        result = type(self).function(*map(exact.doubles, operands))
        return exact.rounded(result, node.dtype) if node.dtype.floating else result.astype(node.dtype.numpy)


def _define(name: str, doc: str, compute: Callable[..., Reg], function: Callable[..., Any], **others: Any) -> None:
    members = {"__module__": __name__, "__doc__": doc, "compute": staticmethod(compute), "function": function, **others}
    register(name)(type(name, (Exact,), members))


class Integral(Exact):
    dtypes = FLOATS
    mode: ClassVar[RoundMode]

    def compute(self, *operands: Reg) -> Reg:
        return rounding.integral(operands[0], self.mode)


@register("floor")
class Floor(Integral):
    """Round down to a whole number, which is still a float."""

    mode, function = RoundMode.CAST_FLOOR, np.floor


@register("ceil")
class Ceil(Integral):
    """Round up to a whole number, which is still a float."""

    mode, function = RoundMode.CAST_CEIL, np.ceil


@register("trunc")
class Trunc(Integral):
    """Round toward zero to a whole number, which is still a float."""

    mode, function = RoundMode.CAST_TRUNC, np.trunc


class Nearest(Integral):
    def call(self, context: TypingContext, value: Any, *, dtype: Any = None) -> Scalar:  # type: ignore[override]
        rounded = super().call(context, value)
        target = rounded.dtype if dtype is None else context.dtype(dtype)
        if target is not rounded.dtype and (rounded.dtype, target) != (FP32, INT64):
            problem = f"`{self.name}` gives its operand's dtype, or int64 from float32; not {target}"
            raise Refusal(NotSupported, problem, "convert the result with `simt.cast`")
        return Scalar.of(context.builder.convert(rounded.value, target))


@register("rint")
class Rint(Nearest):
    """Round to the nearest whole number, ties to even. For float32, `dtype` may be int64, which saturates."""

    mode, function = RoundMode.CAST_RINT, np.rint


@register("round")
class Round(Nearest):
    """Round to the nearest whole number, ties away from zero. For float32, `dtype` may be int64, which saturates."""

    mode = RoundMode.CAST_ROUND

    @staticmethod
    def function(x: Lanes) -> Lanes:
        return np.where(np.abs(x) < 2**30, np.trunc(x + np.copysign(0.5, x)), x)


@register("fma")
class Fma(Function):
    """Return `lhs * rhs + addend`, rounded once."""

    cost, dtypes, parameters = 4, FLOATS, ("lhs", "rhs", "addend")

    def lower(self, emit: Emitter, node: Apply, *operands: Reg) -> Reg:
        return rounding.fma(*operands)

    def reference(self, warp: Warp, node: Apply, *operands: Lanes) -> Lanes:
        results = []
        for a, b, c in zip(*(exact.doubles(each).tolist() for each in operands), strict=True):
            loose = a * b + c  # right whenever it is zero, infinite or NaN
            is_plain = loose and math.isfinite(loose)
            results.append(exact.to_format(Fraction(a) * Fraction(b) + Fraction(c), node.dtype) if is_plain else loose)
        return np.array(results).astype(node.dtype.numpy)


@register("fma_relu")
class FmaRelu(Function):
    """Return `max_nan(fma(lhs, rhs, addend), +0)`."""

    dtypes, parameters, late = HALVES, ("lhs", "rhs", "addend"), True

    def call(self, context: TypingContext, lhs: Any, rhs: Any, addend: Any) -> Scalar:
        fused = OPS["fma"].call(context, *map(Scalar.of, self.operands(context, lhs, rhs, addend)))
        return context.apply("max_nan", fused.dtype, fused.value, constant(0, fused.dtype))


def _extreme_or_nan(name: str) -> None:
    largest = name == "max"

    def compute(a: Reg, b: Reg) -> Reg:
        return (floats.is_nan(a) | floats.is_nan(b)).select(math.nan, floats.extreme(a, b, largest))

    def function(a: Lanes, b: Lanes) -> Lanes:
        return np.where(a == b, np.where(np.signbit(a) == largest, b, a), (np.maximum if largest else np.minimum)(a, b))

    doc = f"Return the {'larger' if largest else 'smaller'} operand, or NaN if either is NaN. -0 is below +0."
    _define(f"{name}_nan", doc, compute, function, dtypes=HALVES, parameters=TWO)


def _remainder(x: Reg, y: Reg) -> Reg:
    return x.code.call_c_per_lane("remainderf", x, y)


def _ieee_remainder(x: float, y: float) -> float:
    return math.nan if math.isinf(x) or y == 0 else math.remainder(x, y)


def _next_after(x: Reg, toward: Reg) -> Reg:
    stepped = x.signed_bits() + (x.lt(toward) ^ x.lt(0.0)).select(x.signed_bits().like(1), -1)
    moved = x.eq(0.0).select(floats.copy_sign(x.like(2.0**-149), toward), stepped.view(FP32))
    return x.ne(toward).select((floats.is_nan(x) | floats.is_nan(toward)).select(math.nan, moved), x)


def _exponent(x: Reg) -> Reg:
    return (abs(x).to(FP64).bits() >> 52).to(INT32) - 1023


def _logb(x: Reg) -> Reg:
    return x.eq(0.0).select(-math.inf, abs(x).lt(math.inf).select(_exponent(x).to(FP32), abs(x)))


def _ilogb(x: Reg) -> Reg:
    return abs(x).gt(0.0).select(abs(x).lt(math.inf).select(_exponent(x), INT32.highest), INT32.lowest)


def _reference_logb(x: Lanes) -> Lanes:
    return np.floor(np.log2(np.abs(x)))


TWO = ("lhs", "rhs")
_extreme_or_nan("min")
_extreme_or_nan("max")
_define(
    "fmod",
    "Return C's `fmod`, which has the sign of `lhs`.",
    fmod,
    np.fmod,
    parameters=TWO,
    cost=300,
    chip_cycles=IN_SOFTWARE,
)
_define(
    "remainder",
    "Return the IEEE remainder, whose quotient is rounded to nearest even.",
    _remainder,
    np.vectorize(_ieee_remainder, [np.float64]),
    parameters=TWO,
    cost=300,
    chip_cycles=IN_SOFTWARE,
    late=True,
)
_define(
    "fdim",
    "Return `lhs - rhs` if `lhs` is the larger, else +0.",
    lambda a, b: a.le(b).select(0.0, a - b),
    lambda a, b: np.where(a <= b, 0, a - b),
    parameters=TWO,
    late=True,
)
_define(
    "copysign",
    "Return `magnitude` with the sign bit of `sign`.",
    floats.copy_sign,
    np.copysign,
    parameters=("magnitude", "sign"),
)
_define(
    "nextafter",
    "Return the float next to `value` toward `direction`, or `value` if they are equal.",
    _next_after,
    lambda a, b: np.where(a == b, a, np.nextafter(a.astype(np.float32), b.astype(np.float32))),
    parameters=("value", "direction"),
)
_define(
    "saturate",
    "Clamp to the range 0 to 1. NaN gives 0.",
    lambda x: x.gt(0.0).select(x.at_most(1.0), 0.0),
    lambda x: np.clip(np.nan_to_num(x), 0, 1) + 0.0,
    late=True,
)
_define("logb", "Return `floor(log2(abs(value)))`: -inf at 0, +inf at either infinity.", _logb, _reference_logb)
_define(
    "ilogb",
    "Return `logb` as int32: the lowest int32 for 0 and NaN, the highest for either infinity.",
    _ilogb,
    lambda x: np.nan_to_num(_reference_logb(x), nan=INT32.lowest, neginf=INT32.lowest, posinf=INT32.highest),
    result=INT32,
)
_define("isnan", "Return whether `value` is NaN.", floats.is_nan, np.isnan, dtypes=FLOATS, result=BOOL)
_define(
    "isinf", "Return whether `value` is infinite.", lambda x: abs(x).eq(math.inf), np.isinf, dtypes=FLOATS, result=BOOL
)
_define(
    "isfinite",
    "Return whether `value` is neither infinite nor NaN.",
    lambda x: abs(x).lt(math.inf),
    np.isfinite,
    dtypes=(FP16, FP32),
    relaxed_dtypes=FLOATS,
    result=BOOL,
)


def _unordered(name: str, relation: str, function: np.ufunc) -> None:
    _define(
        name,
        f"Return whether `lhs {relation} rhs`, or either is NaN.",
        lambda a, b: a.compare(relation, b) | floats.is_nan(a) | floats.is_nan(b),
        lambda a, b: function(a, b) | np.isnan(a) | np.isnan(b),
        dtypes=HALVES,
        parameters=TWO,
        result=BOOL,
        late=True,
    )


_unordered("equ", "==", np.equal)
_unordered("ltu", "<", np.less)
_unordered("leu", "<=", np.less_equal)
_unordered("gtu", ">", np.greater)
_unordered("geu", ">=", np.greater_equal)


@register("signbit")
class SignBit(Exact):
    """Return the sign bit as int32 0 or 1. Zero and NaN have one too."""

    result, function = INT32, np.signbit

    def compute(self, *operands: Reg) -> Reg:
        return (operands[0].bits() >> 31).view(INT32)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return EITHER


@register("ldexp")
class Ldexp(Function):
    """Return `value * 2**exponent`, where `exponent` is int32."""

    signature = Signature((FP32, INT64), FP32)
    cost, dtypes, late = 10, (FP32,), True
    exponents: ClassVar[tuple[DType, ...]] = (INT32,)

    def call(self, context: TypingContext, value: Any, exponent: Any) -> Scalar:
        (operand,) = self.operands(context, value)
        exact_dtype = dtype_of(exponent) if dtype_of(exponent) in self.exponents else INT32
        return context.apply(
            self.name, FP32, operand, context.integer(exponent, "`exponent`", exact_dtype, literal=False)
        )

    def lower(self, emit: Emitter, node: Apply, value: Reg, exponent: Reg) -> Reg:
        return (value.to(FP64) * ((exponent.at_least(-400).at_most(400) + 1023) << 52).view(FP64)).to(FP32)

    def reference(self, warp: Warp, node: Apply, value: Lanes, exponent: Lanes) -> Lanes:
        return np.ldexp(value, np.clip(exponent, -9999, 9999).astype(np.int32))


@register("scalbn")
class Scalbn(Ldexp):
    """Return `value * 2**exponent`, where `exponent` is int32 or int64."""

    exponents = (INT32, INT64)


@register("quotient_bits")
class QuotientBits(Operator):
    """What `remquo` gives of the quotient: its sign and low three bits."""

    signature = Signature((FP32, FP32), INT32)
    cost, chip_cycles = 300, IN_SOFTWARE

    def lower(self, emit: Emitter, node: Apply, x: Reg, y: Reg) -> Reg:
        size, step = abs(x).to(FP64), abs(y).to(FP64)
        quotient = floats.nearest_even(emit.code.call_c_per_lane("fmod", size, step * 8.0) / step)
        bits = floats.is_nan(quotient).select(0.0, quotient).to(INT32) & 7
        return (x.signed_bits() ^ y.signed_bits()).lt(0).select(-bits, bits)

    def reference(self, warp: Warp, node: Apply, x: Lanes, y: Lanes) -> Lanes:
        def low_bits(a: float, b: float) -> int:
            quotient = round(Fraction(a) / Fraction(b)) if b and math.isfinite(a + b) else 0
            return abs(quotient) % 8 * (-1 if quotient < 0 else 1)

        return np.array(list(map(low_bits, x.tolist(), y.tolist())), np.int32)
