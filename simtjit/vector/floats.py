"""Conversions and bit-level helpers for floats. Each gives the same bits on every host."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from simtjit.support.dtypes import BF16, BOOL, FP16, FP32, FP64, HALVES, INT32, INT64, UINT16, UINT32, UINT64, DType
from simtjit.vector.reg import Reg, llvm_type

INFINITY_BITS = 0x7F800000
SMALLEST_NORMAL = 2.0**-126


def is_nan(x: Reg) -> Reg:
    return x.ne(x)


def has_no_nan(x: Reg) -> Reg:
    """One comparison looks at two registers."""
    halves = (half.value for half in x.split(2))
    return ~Reg(x.code, x.code.builder.fcmp_unordered("uno", *halves), BOOL).any()


def widen(x: Reg) -> Reg:
    """Return a 16-bit float as FP32, and any other register unchanged."""
    if x.dtype is BF16:
        return (x.bits().to(UINT32) << 16).view(FP32)
    if x.dtype is not FP16:
        return x
    if _converts_halves(x):
        builder = x.code.builder
        return Reg(x.code, builder.fpext(builder.bitcast(x.value, _half_type(x)), llvm_type(FP32, x.lanes)), FP32)
    bits = x.bits().to(UINT32)
    magnitude = bits & 0x7FFF
    finite = ((magnitude << 13).view(FP32) * 2.0**112).bits()
    special = (magnitude << 13) | magnitude.gt(0x7C00).select(bits.like(0x7FC00000), INFINITY_BITS)
    return (magnitude.ge(0x7C00).select(special, finite) | ((bits & 0x8000) << 16)).view(FP32)


def narrow(x: Reg, dtype: DType) -> Reg:
    """Round FP32 to a 16-bit float, to nearest even. For any other `dtype`, return `x`."""
    if dtype not in HALVES:
        return x
    bits = x.bits()
    if dtype is BF16:
        rounded = is_nan(x).select(bits | 0x400000, bits + 0x7FFF + ((bits >> 16) & 1))
        return (rounded >> 16).to(UINT16).view(BF16)
    if _converts_halves(x):
        builder = x.code.builder
        return Reg(x.code, builder.bitcast(builder.fptrunc(x.value, _half_type(x)), llvm_type(FP16, x.lanes)), FP16)
    magnitude = bits & 0x7FFFFFFF
    normal = (magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    # The last bit of 0.5 weighs as much as that of an FP16 subnormal, so the addition does the rounding.
    subnormal = (abs(x) + 0.5).bits() - 0x3F000000
    finite = magnitude.lt(113 << 23).select(subnormal, normal.at_most(0x7C00))
    result = is_nan(x).select(((magnitude >> 13) & 0x3FF) | 0x7E00, finite)
    return (result | ((bits >> 16) & 0x8000)).to(UINT16).view(FP16)


def in_fp32(compute: Callable[..., Reg], *operands: Reg) -> Reg:
    """Apply `compute`, taking 16-bit floats through FP32. For + - * / and sqrt the two roundings equal one."""
    return narrow(compute(*map(widen, operands)), operands[0].dtype)


def convert(x: Reg, dtype: DType) -> Reg:
    """Convert as the chip does: floats round to nearest even, and saturate toward zero into integers."""
    if x.dtype is dtype:
        return x
    x = widen(x)
    if dtype is BOOL:
        return x.ne(0)
    if dtype.integer:
        return saturate(x, dtype) if x.dtype.floating else x.to(dtype)
    if dtype is BF16 and x.dtype in (INT32, UINT32):
        return narrow(round_to_odd(x.to(FP64)), BF16)
    if x.dtype in (INT64, UINT64) and x.lanes:
        # Most hosts convert 64-bit integers one lane at a time, and most such integers are small.
        small = x.to(INT32)
        fits = small.to(x.dtype).eq(x) & (small.ge(0) | x.dtype.signed)
        wide = x.code.choose(
            fits.ballot().eq(-1), lambda: small.to(FP32), lambda: x.code.out_of_line(_long_to_float, FP32, x), None
        )
        return narrow(wide, dtype)
    return narrow(x.to(FP32), dtype)


def _long_to_float(x: Reg) -> Reg:
    return x.code.lane_by_lane(lambda lane: lane.to(FP32), FP32, x)


def saturate(x: Reg, dtype: DType) -> Reg:
    """Truncate FP32 to an integer dtype, clamping to its range. NaN gives 0."""
    if dtype.bits == 64 and x.lanes:
        small = abs(x).lt(2.0**31).ballot().eq(-1)
        return x.code.choose(
            small,
            lambda: (x if dtype.signed else x.at_least(0.0)).to(INT32).to(dtype),
            lambda: x.code.out_of_line(_float_to_long if dtype.signed else _float_to_unsigned_long, dtype, x),
            None,
        )
    clamped = is_nan(x).select(0.0, x.at_least(float(dtype.lowest)))
    if dtype.bits < 32:
        return clamped.at_most(float(dtype.highest)).to(INT32).to(dtype)
    too_large = clamped.ge(float(dtype.highest + 1))
    return too_large.select(dtype.highest, too_large.select(0.0, clamped).to(dtype))


def _float_to_long(x: Reg) -> Reg:
    return x.code.lane_by_lane(lambda lane: saturate(lane, INT64), INT64, x)


def _float_to_unsigned_long(x: Reg) -> Reg:
    return x.code.lane_by_lane(lambda lane: saturate(lane, UINT64), UINT64, x)


def round_to_odd(x: Reg) -> Reg:
    """Narrow FP64 to FP32 so that a second, coarser rounding gives what a single one would."""
    nearest = x.to(FP32)
    back = nearest.to(FP64)
    toward_zero = nearest.bits() - abs(back).gt(abs(x)).to(UINT32)
    return (toward_zero | (back.lt(x) | back.gt(x)).to(UINT32)).view(FP32)


def flush(x: Reg) -> Reg:
    """Replace an FP32 subnormal by a zero of its sign."""
    return abs(x).lt(SMALLEST_NORMAL).select(x.bits() & x.sign_bit, x.bits()).view(FP32)


def copy_sign(magnitude: Reg, sign: Reg) -> Reg:
    return magnitude.with_bits(abs(magnitude).bits() | (sign.bits() & sign.sign_bit))


def nearest_even(x: Reg) -> Reg:
    """Round to an integral value."""
    if _rounds_natively(x):
        return x.intrinsic("roundeven")
    threshold = 2.0 ** (23 if x.dtype is FP32 else 52)
    return abs(x).lt(threshold).select(copy_sign(abs(x) + threshold - threshold, x), x)


def floor(x: Reg) -> Reg:
    if _rounds_natively(x):
        return x.intrinsic("floor")
    nearest = nearest_even(x)
    return nearest.gt(x).select(nearest - 1.0, nearest)


def extreme(a: Reg, b: Reg, largest: bool, orders_zeros: bool = True) -> Reg:
    """Return the larger or smaller FP32 value, ignoring a NaN. Unless it `orders_zeros`, a tie gives `a`."""
    a = is_nan(a).select(b, a)
    best = a.at_least(b) if largest else a.at_most(b)
    if not orders_zeros:
        return best
    # Equal operands differ at most in the sign of a zero, which `and` clears and `or` sets.
    tie = a.eq(b).select(b.bits(), -1 if largest else 0)
    return best.with_bits(best.bits() & tie if largest else best.bits() | tie)


def pack(x: Reg, y: Reg, pair: DType) -> Reg:
    return (x.bits().to(UINT32) | (y.bits().to(UINT32) << 16)).view(pair)


def unpack(pair: Reg) -> list[Reg]:
    assert pair.dtype.member is not None
    return [half.to(UINT16).view(pair.dtype.member) for half in (pair.bits(), pair.bits() >> 16)]


def _rounds_natively(x: Reg) -> bool:
    """Elsewhere LLVM's rounding intrinsics become library calls."""
    return x.code.has("sse4.1") or x.code.has("neon")


def _converts_halves(x: Reg) -> bool:
    return x.code.has("f16c") or x.code.has("neon")


def _half_type(x: Reg) -> ir.Type:
    return ir.VectorType(ir.HalfType(), x.lanes) if x.lanes else ir.HalfType()
