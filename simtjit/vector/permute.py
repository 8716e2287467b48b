"""A gather on a register's lane index."""

from __future__ import annotations

from simtjit.dtypes import FP32, INT32, UINT16, UINT32, UINT64
from simtjit.vector import access
from simtjit.vector.reg import Reg, joined


def permute(value: Reg, sources: Reg) -> Reg:
    """Return, in each lane, the lane of `value` that `sources` names. Sources are INT32 in 0..31."""
    code = value.code
    if not code.has("avx2"):
        return access.load(code.spill(2, value), sources, code.constant(-1, UINT32), is_random=True)
    if value.dtype.bits == 16:
        return value.with_bits(permute(value.bits().to(UINT32), sources).to(UINT16))
    if value.dtype.bits == 64:
        low, high = (permute(half.to(UINT32), sources).to(UINT64) for half in (value.bits(), value.bits() >> 32))
        return value.with_bits(low | (high << 32))
    quarters = value.view(FP32).split(4)
    return joined([_permute_quarter(quarters, part) for part in sources.split(4)]).view(value.dtype)


def _permute_quarter(quarters: list[Reg], sources: Reg) -> Reg:
    """AVX2 permutes eight lanes by the low three bits of each source; the next two bits choose the quarter."""
    code = sources.code
    a, b, c, d = (
        Reg(code, code.call("llvm.x86.avx2.permps", each.value.type, each.value, sources.value), FP32)
        for each in quarters
    )
    odd, upper = ((sources.view(INT32) << shift).lt(0) for shift in (28, 27))
    return upper.select(odd.select(d, c), odd.select(b, a))
