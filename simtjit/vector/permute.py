"""A gather on a register's lane index."""

from __future__ import annotations

from simtjit.support.dtypes import FP32, INT32, UINT32, UINT64
from simtjit.vector.reg import Reg, joined


def permute(value: Reg, sources: Reg) -> Reg:
    """Return, in each lane, the lane of `value` that `sources` names. Sources are INT32 in 0..31."""
    code = value.code
    if not code.has("avx2"):
        table = code.spill(2, value)
        return code.lane_by_lane(lambda source: (table + source).load(), value.dtype, sources)
    if value.dtype.bits < 32:
        return value.with_bits(permute(value.bits().to(UINT32), sources).to(value.bits().dtype))
    if value.dtype.bits == 64:
        low, high = (permute(half.to(UINT32), sources).to(UINT64) for half in (value.bits(), value.bits() >> 32))
        return value.with_bits(low | (high << 32))
    if code.has("avx512f"):
        low, high = value.bits().split(2)
        return joined([pick_from_two(low, high, part) for part in sources.split(2)]).view(value.dtype)
    quarters = value.view(FP32).split(4)
    return joined([_permute_quarter(quarters, part) for part in sources.split(4)]).view(value.dtype)


def _permute_quarter(quarters: list[Reg], sources: Reg) -> Reg:
    low, high = (pick_from_two(quarters[at], quarters[at + 1], sources) for at in (0, 2))
    return (sources.view(INT32) << 27).lt(0).select(high, low)


def pick_from_two(low: Reg, high: Reg, sources: Reg) -> Reg:
    """Permute two AVX2 or AVX-512 registers of 32-bit lanes into one. The sources' higher bits do not count."""
    code, places = sources.code, sources.value
    if sources.lanes == 16:
        picked = code.call("llvm.x86.avx512.vpermi2var.d.512", places.type, low.value, places, high.value)
        return Reg(code, picked, low.dtype)
    floats = (each.view(FP32).value for each in (low, high))
    a, b = (Reg(code, code.call("llvm.x86.avx2.permps", each.type, each, places), FP32) for each in floats)
    return (sources.view(INT32) << 28).lt(0).select(b, a).view(low.dtype)


def pick_from_eight(table: Reg, sources: Reg) -> Reg:
    """Permute eight 32-bit lanes into a warp, by the low three bits of each source."""
    code, lanes = table.code, 16 if table.code.has("avx512f") else 8
    name = "llvm.x86.avx512.permvar.si.512" if lanes == 16 else "llvm.x86.avx2.permd"
    repeated, parts = table.pick(lane % 8 for lane in range(lanes)).value, sources.split(sources.lanes // lanes)
    return joined([Reg(code, code.call(name, repeated.type, repeated, each.value), table.dtype) for each in parts])
