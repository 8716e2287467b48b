"""The element types of the language, and their NumPy twins."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from simtjit.support.lazy import cached_property

WARP_SIZE = 32
ALL_LANES = (1 << WARP_SIZE) - 1


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """A scalar type. There is one instance of each, so they compare by identity."""

    name: str
    kind: Literal["bool", "signed", "unsigned", "float", "opaque"]
    bits: int
    poison: int  # the bits of a value that nothing defined
    precision: int = 0  # of a float format, in bits
    member: DType | None = None  # of a pair

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)

    @property
    def size(self) -> int:
        return -(-self.bits // 8)  # 4-bit elements can only be passed on, as bytes

    @property
    def integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def signed(self) -> bool:
        return self.kind == "signed"

    @property
    def floating(self) -> bool:
        return self.kind == "float"

    @cached_property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @cached_property
    def highest(self) -> int:
        return 1 if self.kind == "bool" else (1 << (self.bits - self.signed)) - 1

    @property
    def lowest_exponent(self) -> int:
        """The exponent of a float format's smallest normal number."""
        return 2 - (1 << (self.bits - self.precision - 1))

    def wrap(self, number: int) -> int:
        """Return the value of this integer type that has `number`'s low bits."""
        return (number - self.lowest) % (1 << self.bits) + self.lowest

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.member is not None:
            return np.dtype([(name, self.member.numpy) for name in "xy"])
        if self in (BF16, *FP8):
            import ml_dtypes  # takes over a second, so only kernels that use its types pay

            return np.dtype(getattr(ml_dtypes, self.name))
        return np.dtype(np.uint8 if self.kind == "opaque" else self.name)

    # The vendor's methods on `pl.DT_*`.

    def get_bit(self) -> int:
        return self.bits

    def is_float(self) -> bool:
        return self.floating or (self.kind == "opaque" and "int" not in self.name)

    def is_int(self) -> bool:
        return "int" in self.name

    def is_signed_int(self) -> bool:
        return self.name.startswith("int")

    def is_unsigned_int(self) -> bool:
        return self.name.startswith("uint")

    def to_string(self) -> str:
        return self.name if self is BF16 else self.name.replace("float", "fp").replace("_", "").removesuffix("fnu")

    def to_c_type_string(self) -> str:
        return {"bool": "bool", "float16": "half", "float32": "float"}.get(self.name, f"{self.name}_t")


BOOL = DType("bool", "bool", 8, 1)
INT8 = DType("int8", "signed", 8, 0xDE)
INT16 = DType("int16", "signed", 16, 0xDEAD)
INT32 = DType("int32", "signed", 32, 0xDEADBEEF)
INT64 = DType("int64", "signed", 64, 0xDEADBEEFDEADBEEF)
UINT8 = DType("uint8", "unsigned", 8, INT8.poison)
UINT16 = DType("uint16", "unsigned", 16, INT16.poison)
UINT32 = DType("uint32", "unsigned", 32, INT32.poison)
UINT64 = DType("uint64", "unsigned", 64, INT64.poison)
FP16 = DType("float16", "float", 16, 0x7EAD, 11)
BF16 = DType("bfloat16", "float", 16, 0x7FDE, 8)
FP32 = DType("float32", "float", 32, 0x7FC0DEAD, 24)
HALF2 = DType("half2", "opaque", 32, FP16.poison * 0x10001, member=FP16)
BF16X2 = DType("bfloat16x2", "opaque", 32, BF16.poison * 0x10001, member=BF16)
FP8_E4M3 = DType("float8_e4m3fn", "opaque", 8, 0x7F, 4)
FP8_E5M2 = DType("float8_e5m2", "opaque", 8, 0x7F, 3)
FP8_E8M0 = DType("float8_e8m0fnu", "opaque", 8, 0xFF)
HF8 = DType("hf8", "opaque", 8, 0x80)
NIBBLES = tuple(DType(name, "opaque", 4, 0xF) for name in ("int4", "uint4", "fp4", "fp4e2m1", "fp4e1m2", "hf4"))
RAW_BYTE = DType("uint8", "unsigned", 8, 0xFF)  # of memory that holds any dtype: its poison is NaN in every float
FP64 = DType("float64", "float", 64, 0x7FF8DEADBEEF0000, 53)  # for lowerings only: kernels have no such type

INTEGERS = (INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64)
INTEGERS_32 = (INT32, UINT32)
INTEGERS_64 = (INT64, UINT64)
HALVES = (FP16, BF16)
FLOATS = (*HALVES, FP32)
SCALARS = (BOOL, *INTEGERS, *FLOATS)
PAIR_OF = {FP16: HALF2, BF16: BF16X2}
PAIRS = (HALF2, BF16X2)
FP8 = (FP8_E4M3, FP8_E5M2)
BY_NAME = {dtype.name: dtype for dtype in (*SCALARS, *PAIRS, *FP8, FP8_E8M0)}

UNSIGNED = {8: UINT8, 16: UINT16, 32: UINT32, 64: UINT64}
SIGNED = {8: INT8, 16: INT16, 32: INT32, 64: INT64}


def named(name: str) -> DType:
    return {dtype.name: dtype for dtype in (*BY_NAME.values(), HF8, *NIBBLES)}[name]


@functools.lru_cache(maxsize=256)
def from_numpy(dtype: np.dtype[Any]) -> DType | None:
    """Return the kernel dtype with the same bytes, or None if there is none."""
    if dtype.names is not None:
        pair = PAIR_OF.get(from_numpy(dtype[0]) or BOOL) if dtype.names else None
        return pair if pair is not None and dtype == pair.numpy else None
    return BY_NAME.get(dtype.name) if dtype.isnative else None


def to_bits(number: Any, dtype: DType) -> int:
    """Return the bit pattern of `number`, wrapped or rounded to `dtype`."""
    if dtype.integer:
        return int(number) & ((1 << dtype.bits) - 1)
    with np.errstate(all="ignore"):
        return int(np.array(number, dtype.numpy).view(f"u{dtype.size}"))
