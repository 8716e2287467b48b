"""A typed LLVM value, scalar or vector, with Python's operators."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir

from simtjit.ir.ramps import LANE_STEPS, places, reach
from simtjit.support.dtypes import (
    ALL_LANES,
    BOOL,
    FP32,
    FP64,
    HALVES,
    INT32,
    INT64,
    SIGNED,
    UINT32,
    UNSIGNED,
    WARP_SIZE,
    DType,
)

if TYPE_CHECKING:
    from simtjit.vector.code import Code


@functools.cache
def llvm_type(dtype: DType, lanes: int = 0) -> ir.Type:
    """Return the type of a register. 16-bit floats are kept as bits: LLVM's `half` needs routines the JIT lacks."""
    element = {FP32: ir.FloatType(), FP64: ir.DoubleType()}.get(dtype) or ir.IntType(1 if dtype is BOOL else dtype.bits)
    return ir.VectorType(element, lanes) if lanes else element


class Spelled(ir.Constant):
    """A constant in LLVM's own syntax."""

    def __init__(self, kind: ir.Type, text: str) -> None:
        self.type, self.constant = kind, text

    def _get_reference(self) -> str:
        return self.constant


class Reg:
    """`lanes` is 0 for a scalar, which is broadcast when it meets a vector. `known` is an integer constant's number.

    Comparisons are methods, such as `lt`; those of floats are false for NaN, except `ne`.
    """

    def __init__(self, code: Code, value: ir.Value, dtype: DType, known: int | None = None) -> None:
        self.code, self._value, self.dtype, self.known = code, value, dtype, known
        self.lanes: int = getattr(value.type, "count", 0)

    @property
    def value(self) -> ir.Value:
        return self._value

    def like(self, other: Operand) -> Reg:
        return other if isinstance(other, Reg) else self.code.constant(other, self.dtype)

    def spread(self, lanes: int = WARP_SIZE) -> Reg:
        """Return the register as a vector of `lanes` lanes."""
        if self.lanes == lanes:
            return self
        assert not self.lanes
        if self.dtype is BOOL and lanes == WARP_SIZE:
            return self.ballot().as_lanes()
        kind, builder = llvm_type(self.dtype, lanes), self.code.builder
        if isinstance(self.value, ir.Constant):
            return Reg(self.code, Spelled(kind, f"splat ({self.value})"), self.dtype, self.known)
        single = builder.insert_element(ir.Constant(llvm_type(self.dtype, 1), None), self.value, ir.IntType(32)(0))
        zeros = ir.Constant(llvm_type(INT32, lanes), None)
        return Reg(self.code, builder.shuffle_vector(single, single, zeros), self.dtype)

    def _binary(self, other: Operand, signed: str, unsigned: str = "", floating: str = "") -> Reg:
        assert self.dtype not in HALVES
        name = floating if self.dtype.floating else signed if self.dtype.signed else unsigned or signed
        return Reg(self.code, getattr(self.code.builder, name)(*aligned(self, self.like(other))), self.dtype)

    def __add__(self, other: Operand) -> Reg:
        return self._binary(other, "add", floating="fadd")

    def __sub__(self, other: Operand) -> Reg:
        return self._binary(other, "sub", floating="fsub")

    def __mul__(self, other: Operand) -> Reg:
        return self._binary(other, "mul", floating="fmul")

    def __truediv__(self, other: Operand) -> Reg:
        """Divide as the machine does: integers truncate, and must not overflow or meet a zero."""
        return self._binary(other, "sdiv", "udiv", "fdiv")

    def _bitwise(self, other: Operand, name: str) -> Reg:
        other = self.like(other)
        has_a_mask = any(isinstance(each, MaskedLanes) or not each.lanes for each in (self, other))
        if self.dtype is BOOL and has_a_mask and WARP_SIZE in (self.lanes, other.lanes):
            return self.ballot()._binary(other.ballot(), name).as_lanes()
        return self._binary(other, name)

    def __and__(self, other: Operand) -> Reg:
        return self._bitwise(other, "and_")

    def __or__(self, other: Operand) -> Reg:
        return self._bitwise(other, "or_")

    def __xor__(self, other: Operand) -> Reg:
        return self._bitwise(other, "xor")

    def __lshift__(self, other: Operand) -> Reg:
        return self._binary(other, "shl")

    def __rshift__(self, other: Operand) -> Reg:
        return self._binary(other, "ashr", "lshr")

    def __radd__(self, other: float) -> Reg:
        return self.like(other) + self

    def __rsub__(self, other: float) -> Reg:
        return self.like(other) - self

    def __rmul__(self, other: float) -> Reg:
        return self.like(other) * self

    def __rtruediv__(self, other: float) -> Reg:
        return self.like(other) / self

    def __rlshift__(self, other: int) -> Reg:
        return self.like(other) << self

    def __invert__(self) -> Reg:
        return self ^ (1 if self.dtype is BOOL else -1)

    def __neg__(self) -> Reg:
        return self.with_bits(self.bits() ^ self.sign_bit) if self.dtype.floating else 0 - self

    def __abs__(self) -> Reg:
        if self.dtype.floating:
            return self.with_bits(self.bits() & (self.sign_bit - 1))
        return self.lt(0).select(-self, self)

    def __bool__(self) -> bool:
        raise TypeError("a register has no truth value while compiling")

    def compare(self, relation: str, other: Operand) -> Reg:
        assert self.dtype not in HALVES
        builder = self.code.builder
        if self.dtype.floating:
            emit = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        else:
            emit = builder.icmp_signed if self.dtype.signed else builder.icmp_unsigned
        return Reg(self.code, emit(relation, *aligned(self, self.like(other))), BOOL)

    def eq(self, other: Operand) -> Reg:
        return self.compare("==", other)

    def ne(self, other: Operand) -> Reg:
        return self.compare("!=", other)

    def lt(self, other: Operand) -> Reg:
        return self.compare("<", other)

    def le(self, other: Operand) -> Reg:
        return self.compare("<=", other)

    def gt(self, other: Operand) -> Reg:
        return self.compare(">", other)

    def ge(self, other: Operand) -> Reg:
        return self.compare(">=", other)

    def select(self, chosen: Operand, otherwise: Operand) -> Reg:
        """Return `chosen` where this BOOL is true, else `otherwise`. At least one of them is a register."""
        model = chosen if isinstance(chosen, Reg) else otherwise
        assert isinstance(model, Reg)
        arms = model.like(chosen), model.like(otherwise)
        if model.dtype is BOOL and any(isinstance(each, MaskedLanes) for each in (self, *arms)):
            return (self & arms[0]) | (~self & arms[1])
        operands = aligned(self, *arms) if self.lanes else [self.value, *aligned(*arms)]
        return Reg(self.code, self.code.builder.select(*operands), model.dtype)

    def at_least(self, floor: Operand) -> Reg:
        """Return the larger value; a NaN on either side gives this one."""
        return self.lt(floor).select(floor, self)

    def at_most(self, ceiling: Operand) -> Reg:
        """Return the smaller value; a NaN on either side gives this one."""
        return self.gt(ceiling).select(ceiling, self)

    @property
    def sign_bit(self) -> int:
        return 1 << (self.dtype.bits - 1)

    def view(self, dtype: DType) -> Reg:
        """Return the same bits as another dtype of the same width."""
        if dtype is self.dtype:
            return self
        return Reg(self.code, self.code.builder.bitcast(self.value, llvm_type(dtype, self.lanes)), dtype)

    def regrouped(self, dtype: DType) -> Reg:
        """Return a vector's bits as lanes of another width."""
        kind = llvm_type(dtype, self.lanes * self.dtype.bits // dtype.bits)
        return Reg(self.code, self.code.builder.bitcast(self.value, kind), dtype)

    def bits(self) -> Reg:
        return self.view(UNSIGNED[self.dtype.bits])

    def signed_bits(self) -> Reg:
        return self.view(SIGNED[self.dtype.bits])

    def with_bits(self, bits: Reg) -> Reg:
        return bits.view(self.dtype)

    def to(self, dtype: DType) -> Reg:
        """Convert as the machine does, among BOOL, integers, FP32 and FP64. A float must fit an integer target."""
        source = self.dtype
        assert source not in HALVES and dtype not in HALVES
        if source is dtype:
            return self
        if dtype is BOOL:
            return self.ne(0)
        grows = source is BOOL or source.bits < dtype.bits
        if source.floating and dtype.floating:
            name = "fpext" if grows else "fptrunc"
        elif source.floating:
            name = "fptosi" if dtype.signed else "fptoui"
        elif dtype.floating:
            name = "sitofp" if source.signed else "uitofp"
        else:
            name = ("sext" if source.signed else "zext") if grows else "trunc"
        return Reg(self.code, getattr(self.code.builder, name)(self.value, llvm_type(dtype, self.lanes)), dtype)

    def intrinsic(self, name: str, *others: Operand, flag: bool | None = None) -> Reg:
        """Call an LLVM intrinsic whose operands and result have this register's dtype."""
        operands = aligned(self, *map(self.like, others))
        kind = operands[0].type
        if flag is not None:
            operands.append(ir.IntType(1)(flag))
        return Reg(self.code, self.code.call(f"llvm.{name}.{type_suffix(kind)}", kind, *operands), self.dtype)

    def lowest_bit(self) -> Reg:
        """Return the position of the lowest set bit, or the width for 0."""
        return self.intrinsic("cttz", flag=False)

    def highest_bit(self) -> Reg:
        """Return the position of the highest set bit of a value that is not 0."""
        return self.intrinsic("ctlz", flag=False) ^ (self.dtype.bits - 1)

    def lane(self, index: Reg | int) -> Reg:
        if not self.lanes:
            return self
        position = index.value if isinstance(index, Reg) else ir.IntType(32)(index)
        return Reg(self.code, self.code.builder.extract_element(self.value, position), self.dtype)

    def with_lane(self, index: int, scalar: Reg) -> Reg:
        inserted = self.code.builder.insert_element(self.value, scalar.value, ir.IntType(32)(index))
        return Reg(self.code, inserted, self.dtype)

    def pick(self, sources: Iterable[int], more: Reg | None = None) -> Reg:
        """Return the listed lanes of this vector, with those of `more` numbered after its own."""
        value, pattern = self.value, self.code.vector(sources, INT32).value
        picked = self.code.builder.shuffle_vector(value, value if more is None else more.value, pattern)
        return Reg(self.code, picked, self.dtype)

    def split(self, count: int) -> list[Reg]:
        """Return this vector as `count` equal parts: the inverse of `joined`."""
        if count == 1:
            return [self]
        size = self.lanes // count
        return [self.pick(range(start, start + size)) for start in range(0, self.lanes, size)]

    def ballot(self) -> Reg:
        """Return a BOOL vector as the bits of an unsigned scalar. A scalar counts as a warp of equal lanes."""
        if not self.lanes:
            return self.select(self.code.constant(-1, UNSIGNED[WARP_SIZE]), 0)
        dtype = UNSIGNED[self.lanes]
        return Reg(self.code, self.code.builder.bitcast(self.value, llvm_type(dtype)), dtype)

    def any(self) -> Reg:
        kind = ir.IntType(self.lanes)
        return Reg(
            self.code, self.code.builder.icmp_unsigned("!=", self.code.builder.bitcast(self.value, kind), kind(0)), BOOL
        )

    def as_lanes(self) -> Reg:
        """Return the bits of a scalar as a BOOL vector: the inverse of `ballot`."""
        return MaskedLanes(self)


class MaskedLanes(Reg):
    """A BOOL vector that is held as the bits of a scalar, and spread only where a vector is needed."""

    def __init__(self, mask: Reg) -> None:
        self.code, self.dtype, self.known, self.lanes, self.mask = mask.code, BOOL, None, mask.dtype.bits, mask.bits()

    @property
    def value(self) -> ir.Value:
        if self.code.has("avx512f"):
            return self.code.builder.bitcast(self.mask.value, llvm_type(BOOL, self.lanes))
        # Without mask registers, LLVM often builds a bitcast's lanes one at a time.
        bits = self.code.vector((1 << lane for lane in range(self.lanes)), self.mask.dtype)
        return (self.mask & bits).eq(bits).value

    def ballot(self) -> Reg:
        return self.mask

    def __invert__(self) -> Reg:
        return MaskedLanes(~self.mask)

    def lane(self, index: Reg | int) -> Reg:
        return ((self.mask >> (index.to(self.mask.dtype) if isinstance(index, Reg) else index)) & 1).ne(0)


class Ramp(Reg):
    """See `simtjit.ir.ramps`. The vector is built where it is used, so most users never build it."""

    def __init__(self, base: Reg, steps: Sequence[Reg]) -> None:
        self.code, self.dtype, self.known, self.lanes = base.code, base.dtype, None, WARP_SIZE
        self.base, self.steps = base, steps

    def known_steps(self, count: int | None = None) -> tuple[int, ...] | None:
        """Return the first `count` steps as signed numbers, if all of them are constants."""
        steps = tuple(SIGNED[self.dtype.bits].wrap(each.known) for each in self.steps[:count] if each.known is not None)
        return steps if len(steps) == len(self.steps[:count]) else None

    @property
    def value(self) -> ir.Value:
        total = self.base + self.code.vector(places([each.known or 0 for each in self.steps]), self.dtype)
        for bit, step in enumerate(self.steps):
            if step.known is None:
                total += step & self.code.vector((-(lane >> bit & 1) for lane in range(WARP_SIZE)), self.dtype)
        return total.value

    def lane(self, index: Reg | int) -> Reg:
        number = index if isinstance(index, int) else index.known
        if number is not None:
            return sum((step for bit, step in enumerate(self.steps) if number >> bit & 1), self.base)
        assert isinstance(index, Reg)
        index, known = index.to(self.dtype), self.known_steps()
        if known is not None and known == tuple(known[0] * each for each in LANE_STEPS):
            return self.base + index * known[0]
        return sum((step & -((index >> bit) & 1) for bit, step in enumerate(self.steps) if step.known != 0), self.base)

    def ends(self) -> tuple[Reg, Reg]:
        """Return the lowest lane's value and the highest's, if nothing wraps between them."""
        known = [SIGNED[self.dtype.bits].wrap(each.known or 0) for each in self.steps]
        low, high = (self.base + each if each else self.base for each in reach(known))
        for step in self.steps:
            if step.known is None:
                downward = step.signed_bits().at_most(0).view(self.dtype)
                low, high = low + downward, high + step - downward
        return low, high


class Stairs(Reg):
    """INT32 offsets of lanes that span rows `width` long. In each, they are its start plus the lane number."""

    def __init__(self, column: Reg, starts: Sequence[Reg], width: int) -> None:
        self.code, self.dtype, self.known, self.lanes = column.code, INT32, None, WARP_SIZE
        self.column, self.starts, self.width = column, starts, width  # the column is lane 0's

    def rows(self) -> list[tuple[Reg, Reg]]:
        """Return each row's start, and its lanes as bits."""
        rest, rows = self.code.constant(ALL_LANES, UINT32), []
        for number, start in enumerate(self.starts[:-1], 1):
            later = (-1 << (number * self.width - self.column).at_most(WARP_SIZE).to(INT64)).to(UINT32)
            rows.append((start, rest & ~later))
            rest = later
        return [*rows, (self.starts[-1], rest)]

    @property
    def value(self) -> ir.Value:
        starts = self.starts[0].spread()
        for start, lanes in self.rows()[1:]:
            starts = lanes.as_lanes().select(start, starts)
        return (starts + self.code.vector(range(WARP_SIZE), INT32)).value


def is_full(mask: Reg) -> Reg:
    return mask.eq(ALL_LANES) if mask.known is None else mask.code.constant(mask.known == ALL_LANES, BOOL)


def joined(parts: Sequence[Reg]) -> Reg:
    """Return vectors of one length, whose number is a power of two, end to end."""
    if len(parts) == 1:
        return parts[0]
    low, high = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    return low.pick(range(2 * low.lanes), high)


Operand = Reg | int | float


def aligned(*regs: Reg) -> list[Any]:
    """Return the LLVM values, as vectors if any of them is one."""
    lanes = max(reg.lanes for reg in regs)
    return [reg.spread(lanes).value for reg in regs]


def type_suffix(kind: ir.Type) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)
