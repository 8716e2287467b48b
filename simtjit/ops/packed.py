"""Pairs of 16-bit floats, and the 8-bit float formats."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from simtjit.ir.nodes import Apply
from simtjit.ir.signatures import FLOAT, PAIR, Signature
from simtjit.ops.registry import Lanes, Operator, Warp, register
from simtjit.semantics.values import RoundMode
from simtjit.support.dtypes import FP8_E4M3, FP16, FP32, FP64, UINT8, UINT16, UINT32, DType
from simtjit.vector import floats, rounding
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


@register("make_pair")
class MakePair(Operator):
    signature = Signature((FLOAT, FLOAT), PAIR, relation=lambda member, pair: member is pair.member)

    def lower(self, emit: Emitter, node: Apply, x: Reg, y: Reg) -> Reg:
        return floats.pack(x, y, node.dtype)

    def reference(self, warp: Warp, node: Apply, x: Lanes, y: Lanes) -> Lanes:
        return np.stack([x, y], axis=1).view(node.dtype.numpy).ravel()


@register("pair_member")
class PairMember(Operator):
    class Attrs(NamedTuple):
        member: str  # "x" or "y"

    signature = Signature((PAIR,), FLOAT, relation=lambda pair, member: member is pair.member)

    def lower(self, emit: Emitter, node: Apply, pair: Reg) -> Reg:
        return floats.unpack(pair)["xy".index(node.attrs.member)]

    def reference(self, warp: Warp, node: Apply, pair: Lanes) -> Lanes:
        return pair[node.attrs.member].copy()


def _largest(fp8: DType) -> float:
    return 448.0 if fp8 is FP8_E4M3 else 57344.0


def _to_fp32_exponent(fp8: DType) -> float:
    """The factor between an fp8 value and the FP32 value that has the same exponent field and fraction."""
    return 2.0 ** (fp8.lowest_exponent - FP32.lowest_exponent)


@register("encode_fp8")
class EncodeFp8(Operator):
    """FP32 to the bits of `format`, to nearest even. Overflow gives infinity, or NaN in e4m3.

    If it `saturates`, overflow gives the largest finite value, and NaN gives +0.
    """

    class Attrs(NamedTuple):
        format: DType
        saturates: bool

    signature = Signature((FP32,), UINT8)
    cost = 20

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        fp8, size = node.attrs.format, abs(value)
        size = size.at_most(_largest(fp8)) if node.attrs.saturates else size
        size = rounding.to_precision(size.to(FP64), fp8.precision, fp8.lowest_exponent, RoundMode.CAST_RINT)
        bits = (size / _to_fp32_exponent(fp8)).to(FP32).bits() >> (FP32.precision - fp8.precision)
        bits = size.gt(_largest(fp8)).select(0x7F if fp8 is FP8_E4M3 else 0x7C, bits)
        for_nan = 0 if node.attrs.saturates else 0x7F
        return floats.is_nan(value).select(for_nan, bits | ((value.bits() >> 24) & 0x80)).to(UINT8)

    def reference(self, warp: Warp, node: Apply, value: Lanes) -> Lanes:
        fp8 = node.attrs.format
        limit, for_nan = (_largest(fp8), 0) if node.attrs.saturates else (math.inf, 0x7F)
        return np.where(np.isnan(value), for_nan, np.clip(value, -limit, limit).astype(fp8.numpy).view(np.uint8))


@register("decode_fp8")
class DecodeFp8(Operator):
    class Attrs(NamedTuple):
        format: DType

    signature = Signature((UINT8,), FP32)
    cost = 8

    def lower(self, emit: Emitter, node: Apply, bits: Reg) -> Reg:
        fp8 = node.attrs.format
        if fp8 is not FP8_E4M3:
            return floats.widen((bits.to(UINT16) << 8).view(FP16))
        wide = bits.to(UINT32)
        size = ((wide & 0x7F) << (FP32.precision - fp8.precision)).view(FP32) * _to_fp32_exponent(fp8)
        return floats.copy_sign((wide & 0x7F).eq(0x7F).select(math.nan, size), (wide << 24).view(FP32))

    def reference(self, warp: Warp, node: Apply, bits: Lanes) -> Lanes:
        return bits.view(node.attrs.format.numpy).astype(np.float32)
