"""One LLVM function under construction: constants, memory, control flow and shared routines."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir

from simtjit.support.dtypes import BOOL, FP32, FP64, INT64, UINT8, UINT32, UNSIGNED, WARP_SIZE, DType, to_bits
from simtjit.vector.reg import Operand, Reg, Spelled, llvm_type

POINTER, WORD = ir.PointerType(), ir.IntType(64)
MAX_BULKY = 24
_LIKELY = {True: [2000, 1], False: [1, 2000]}


@dataclass
class Unit:
    """An LLVM module, and the features of the CPU that it is for."""

    features: frozenset[str]
    module: ir.Module = field(default_factory=ir.Module)
    routines: dict[str, Callable[[], Unit]] = field(default_factory=dict)  # how to make each one that it calls

    def declare_routine(
        self, define: Callable[[Code], None], result: ir.Type, parameters: Sequence[ir.Type], name: str = ""
    ) -> str:
        """A routine is a module of its own, which a process compiles once for all its kernels. Return its symbol."""
        name = name or routine_name(define)

        def make() -> Unit:
            unit = Unit(self.features)
            define(Code(unit, name, result, parameters))
            return unit

        self.routines.setdefault(name, make)
        return name

    def externals(self) -> tuple[str, ...]:
        declared = (each.name for each in self.module.functions if each.is_declaration)
        return tuple(name for name in declared if not name.startswith("llvm.") and name not in self.routines)


def routine_name(body: Callable[..., Any], *variant: Any) -> str:
    """The name alone must decide the code, so `body` cannot be a closure."""
    assert "<" not in body.__qualname__
    return ".".join([body.__module__, body.__qualname__, *map(str, variant)])


@dataclass(frozen=True)
class Pointer:
    """The address of elements of `dtype`. Nothing is assumed about its alignment or about aliasing."""

    code: Code
    value: ir.Value
    dtype: DType

    def __add__(self, offset: Reg | int) -> Pointer:
        index = offset.to(INT64).value if isinstance(offset, Reg) else ir.IntType(64)(offset)
        address = self.code.builder.gep(self.value, [index], source_etype=ir.IntType(self.dtype.bits))
        return Pointer(self.code, address, self.dtype)

    def view(self, dtype: DType) -> Pointer:
        return Pointer(self.code, self.value, dtype)

    def load(self, lanes: int = 0) -> Reg:
        if self.dtype is BOOL:
            return self.view(UINT8).load(lanes).ne(0)
        return Reg(self.code, self.code.builder.load(self.value, align=1, typ=llvm_type(self.dtype, lanes)), self.dtype)

    def store(self, reg: Reg) -> None:
        self.code.builder.store((reg.to(UINT8) if reg.dtype is BOOL else reg).value, self.value, align=1)

    def store_table(self, reg: Reg) -> None:
        """Store a vector whose lanes will be loaded one by one.

        Intel's cores cannot forward the upper half of a 64-byte store to a scalar load, which then waits for every
        earlier store. The fences stop LLVM from joining the halves, and from extracting lanes instead of loading them.
        """
        count = max(reg.lanes * reg.dtype.size // 32, 1) if self.code.has("avx512f") else 1
        for number, part in enumerate(reg.split(count)):
            (self + number * part.lanes).store(part)
            self.code.builder.fence("seq_cst", "singlethread")

    def exists(self) -> Reg:
        return Reg(self.code, self.code.builder.ptrtoint(self.value, WORD), INT64).ne(0)

    def distance_from(self, other: Pointer) -> Reg:
        """Return it in bytes."""
        own, others = (Reg(self.code, self.code.builder.ptrtoint(each.value, WORD), INT64) for each in (self, other))
        return own - others

    def prefetch(self) -> None:
        """Any address will do: a prefetch never faults."""
        for_reading, into_every_level, as_data = map(ir.IntType(32), (0, 3, 1))
        self.code.call("llvm.prefetch.p0", ir.VoidType(), self.value, for_reading, into_every_level, as_data)

    def blend(self, active: Reg, reg: Reg) -> None:
        """Store some lanes by writing all of them. No other host thread may be using any."""
        blended = active.select(reg, self.load(active.lanes))
        self.code.builder.fence("release", "singlethread")  # or LLVM makes it a masked store, which can be far slower
        self.store(blended)

    def load_address(self, dtype: DType) -> Pointer:
        return Pointer(self.code, self.code.builder.load(self.value, typ=POINTER), dtype)

    def load_fresh(self, ordering: str = "monotonic") -> Reg:
        """Read a scalar that another host thread may be writing. By default that orders no other access."""
        kind = llvm_type(self.dtype)
        return Reg(
            self.code, self.code.builder.load_atomic(self.value, ordering, self.dtype.size, typ=kind), self.dtype
        )

    def update_atomically(self, operation: str, operand: Reg) -> Reg:
        """Apply one of LLVM's `atomicrmw` operations and return the old value."""
        return Reg(self.code, self.code.builder.atomic_rmw(operation, self.value, operand.value, "seq_cst"), self.dtype)

    def compare_exchange(self, expected: Reg, new: Reg) -> Reg:
        """Store `new` if the element has the bits of `expected`, and return what was there."""
        builder = self.code.builder
        outcome = builder.cmpxchg(self.value, expected.bits().value, new.bits().value, "seq_cst")
        return Reg(self.code, builder.extract_value(outcome, 0), UNSIGNED[self.dtype.bits]).view(self.dtype)


@dataclass(frozen=True)
class Cell:
    """A mutable register. On the stack, LLVM turns it into SSA values."""

    address: Pointer
    lanes: int = 0

    def get(self) -> Reg:
        code, dtype = self.address.code, self.address.dtype
        if dtype is BOOL and self.lanes:
            return self.address.view(UNSIGNED[self.lanes]).load().as_lanes()
        return Reg(code, code.builder.load(self.address.value, align=1, typ=llvm_type(dtype, self.lanes)), dtype)

    def set(self, content: Operand) -> None:
        code = self.address.code
        reg = content if isinstance(content, Reg) else code.constant(content, self.address.dtype)
        stored = reg.ballot() if reg.dtype is BOOL and self.lanes else reg.spread(self.lanes)
        code.builder.store(stored.value, self.address.value, align=1)


class Indexable(Reg):
    """A vector with a copy on the stack. LLVM would make a new copy for each lane that is read at a run-time index."""

    def __init__(self, vector: Reg) -> None:
        super().__init__(vector.code, vector.value, vector.dtype)
        self.copy = vector.code.cell(vector.dtype, vector.lanes).address
        self.copy.store_table(vector)

    def lane(self, index: Reg | int) -> Reg:
        return (self.copy + index).load()


class Code:
    def __init__(self, unit: Unit, name: str, result: ir.Type, parameters: Sequence[ir.Type]) -> None:
        self.unit = unit
        self.function = ir.Function(unit.module, ir.FunctionType(result, parameters), name)
        self.function.attributes.add("nounwind")
        self._entry = ir.IRBuilder(self.function.append_basic_block("entry"))
        self.builder = ir.IRBuilder(self.function.append_basic_block("start"))
        self._entry.position_before(self._entry.branch(self.builder.block))
        self.is_cold = False  # prefer code that compiles quickly
        self.has_partial_warps = False  # as a rule, and not only at the edges of the data
        self._bulky_left = MAX_BULKY
        self._buffers: dict[int, ir.Value] = {}

    def affords_bulk(self) -> bool:
        """Say whether one more long sequence may go in line, where a routine would be slower but compile at once."""
        self._bulky_left -= 1
        return self._bulky_left >= 0 and not self.is_cold

    def has(self, feature: str) -> bool:
        return feature in self.unit.features

    def from_bits(self, bits: int, dtype: DType) -> Reg:
        kind = llvm_type(dtype)
        if dtype in (FP32, FP64):
            return Reg(self, Spelled(kind, f"0x{_as_double(bits, dtype):016X}"), dtype)
        known = None if dtype.floating else dtype.wrap(bits)
        return Reg(self, ir.Constant(kind, bits), dtype, known)

    def constant(self, number: float, dtype: DType) -> Reg:
        return self.from_bits(to_bits(number, dtype), dtype)

    def poison(self, dtype: DType) -> Reg:
        return self.from_bits(dtype.poison, dtype)

    def vector(self, numbers: Iterable[int], dtype: DType) -> Reg:
        return Reg(self, _constant_vector(tuple(numbers), dtype), dtype)

    def call(self, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
        module = self.unit.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(result, [operand.type for operand in operands]), name)
        return self.builder.call(module.globals[name], operands)

    def _allocate(self, kind: ir.Type) -> ir.Value:
        slot = self._entry.alloca(kind)
        slot.type, slot.align = POINTER, 64 if self.has("avx512f") else 32
        return slot

    def cell(self, dtype: DType, lanes: int = 0, initial: Operand | None = None) -> Cell:
        kind = llvm_type(UNSIGNED[lanes]) if dtype is BOOL and lanes else llvm_type(dtype, lanes)
        cell = Cell(Pointer(self, self._allocate(kind), dtype), lanes)
        if initial is not None:
            cell.set(initial)
        return cell

    def zeroed_cell(self, dtype: DType, lanes: int = 0) -> Cell:
        """Return a cell that is cleared when the function starts, and not each time that the code here runs."""
        cell = self.cell(dtype, lanes)
        self._entry.store(ir.Constant(llvm_type(dtype, lanes), None), cell.address.value, align=1)
        return cell

    def buffer(self, number: int, dtype: DType, words: int = WARP_SIZE) -> Pointer:
        """Return one of the warp-long stack buffers that pass vectors to routines. Any lowering may reuse it."""
        if number not in self._buffers:
            self._buffers[number] = self._allocate(ir.ArrayType(WORD, words))
        return Pointer(self, self._buffers[number], dtype)

    def spill(self, number: int, reg: Reg) -> Pointer:
        buffer = self.buffer(number, reg.dtype)
        buffer.store(reg.spread())
        return buffer

    def table(self, number: int, reg: Reg) -> Pointer:
        """Spill a vector whose lanes will be loaded one by one."""
        buffer = self.buffer(number, reg.dtype)
        buffer.store_table(reg.spread())
        return buffer

    def label(self, name: str = "") -> ir.Block:
        return self.function.append_basic_block(name)

    def at(self, label: ir.Block) -> None:
        self.builder.position_at_end(label)

    def goto(self, label: ir.Block) -> None:
        self.builder.branch(label)

    def branch(self, condition: Reg, then: ir.Block, otherwise: ir.Block, likely: bool | None = None) -> None:
        instruction = self.builder.cbranch(condition.value, then, otherwise)
        if likely is not None:
            instruction.set_weights(_LIKELY[likely])

    def leave_if(self, condition: Reg, label: ir.Block, likely: bool | None = None) -> None:
        rest = self.label()
        self.branch(condition, label, rest, likely)
        self.at(rest)

    @contextmanager
    def when(self, condition: Reg, likely: bool | None = None) -> Iterator[None]:
        then, rest = self.label(), self.label()
        self.branch(condition, then, rest, likely)
        self.at(then)
        yield
        if not self.builder.block.is_terminated:
            self.goto(rest)
        self.at(rest)

    def choose(self, condition: Reg, then: Callable[[], Any], otherwise: Callable[[], Any], likely: bool | None) -> Any:
        """Branch to the code that one of two functions emits. If they return registers, return the one that ran."""
        if condition.known is not None:
            return then() if condition.known else otherwise()
        labels, rest = (self.label(), self.label()), self.label()
        self.branch(condition, *labels, likely)
        outcomes = []
        for label, emit in zip(labels, (then, otherwise), strict=True):
            self.at(label)
            reg = emit()
            if reg is not None:
                outcomes.append((reg, reg.value, self.builder.block))
            self.goto(rest)
        self.at(rest)
        if not outcomes:
            return None
        merged = self.builder.phi(outcomes[0][1].type)
        for _, value, label in outcomes:
            merged.add_incoming(value, label)
        return Reg(self, merged, outcomes[0][0].dtype)

    def choose_fast(self, condition: Reg, fast: Callable[[], Any], general: Callable[[], Any]) -> Any:
        """`general` is right whatever the condition, and cold code has nothing else."""
        return general() if self.is_cold else self.choose(condition, fast, general, likely=True)

    @contextmanager
    def loop(self, unroll: int = 1) -> Iterator[ir.Block]:
        """Repeat the enclosed code until it branches to the label that this yields."""
        head, rest = self.label(), self.label()
        self.goto(head)
        self.at(head)
        yield rest
        self.loop_back(head, unroll)
        self.at(rest)

    def loop_back(self, head: ir.Block, unroll: int) -> None:
        """`unroll` is the number of copies of the body to make."""
        back = self.builder.branch(head)
        module, copies = self.unit.module, 1 if self.is_cold else unroll
        hint = ["llvm.loop.unroll.count", ir.IntType(32)(copies)] if copies > 1 else ["llvm.loop.unroll.disable"]
        identity = ir.MDValue(module, [], name=str(len(module.metadata)))
        identity.operands = (identity, module.add_metadata(hint))
        identity.__class__ = _LoopIdentity
        back.set_metadata("llvm.loop", identity)

    @contextmanager
    def count(self, stop: Reg | int, step: int = 1, unroll: int = 1) -> Iterator[Reg]:
        """Repeat the enclosed code for each INT64 in `range(0, stop, step)`."""
        counter = self.cell(INT64, initial=0)
        with self.loop(unroll) as rest:
            index = counter.get()
            self.leave_if(index.ge(stop), rest)
            yield index
            counter.set(index + step)

    @contextmanager
    def each_bit(self, mask: Reg) -> Iterator[Reg]:
        """Repeat the enclosed code for the position of each set bit, in rising order."""
        remaining = self.cell(mask.dtype, initial=mask)
        with self.loop() as rest:
            bits = remaining.get()
            self.leave_if(bits.eq(0), rest)
            remaining.set(bits & (bits - 1))
            yield bits.lowest_bit()

    def routine(self, body: Callable[..., Reg | None], *operands: Any, returns_mask: bool = False) -> Any:
        """Call `body(code, *operands)` out of line. Scalars and pointers are passed; anything else specialises it.

        That keeps rare paths from costing compile time at every site.
        """
        passed = [each for each in operands if isinstance(each, (Reg, Pointer))]
        variant = (each.dtype if isinstance(each, (Reg, Pointer)) else each for each in operands)
        result = llvm_type(UINT32) if returns_mask else ir.VoidType()

        def define(callee: Code) -> None:
            arguments = iter(callee.function.args)
            outcome = body(callee, *(_rebound(each, callee, arguments) for each in operands))
            callee.builder.ret_void() if outcome is None else callee.builder.ret(outcome.value)

        kinds = [each.value.type for each in passed]
        name = self.unit.declare_routine(define, result, kinds, routine_name(body, *variant))
        value = self.call(name, result, *(each.value for each in passed))
        return Reg(self, value, UINT32) if returns_mask else None

    def out_of_line(self, body: Callable[..., Reg], dtype: DType, *operands: Reg) -> Reg:
        """Return `body(*operands)`, a vector of `dtype`, computed by a shared routine."""

        def wrapper(code: Code, result: Pointer, *inputs: Pointer) -> None:
            result.store(body(*(each.load(WARP_SIZE) for each in inputs)))

        wrapper.__module__, wrapper.__qualname__ = body.__module__, body.__qualname__
        result = self.buffer(0, dtype)
        self.routine(wrapper, result, *(self.spill(number, reg) for number, reg in enumerate(operands, 1)))
        return result.load(WARP_SIZE)

    def call_c_per_lane(self, name: str, *operands: Reg) -> Reg:
        """Call a function of the C library that is exact, and so the same on every host."""
        dtype = operands[0].dtype

        def call(*scalars: Reg) -> Reg:
            return Reg(self, self.call(name, llvm_type(dtype), *(each.value for each in scalars)), dtype)

        return self.lane_by_lane(call, dtype, *operands)

    def lane_by_lane(self, body: Callable[..., Reg], dtype: DType, *operands: Reg) -> Reg:
        """Return `body(*operands)` for a `body` that takes only scalars."""
        if not any(reg.lanes for reg in operands):
            return body(*operands)
        result = self.buffer(0, dtype)
        inputs = [self.spill(number, reg) for number, reg in enumerate(operands, 1)]
        with self.count(WARP_SIZE) as lane:
            (result + lane).store(body(*((each + lane).load() for each in inputs)))
        return result.load(WARP_SIZE)


class _LoopIdentity(ir.MDValue):
    """Loop metadata names itself, which llvmlite's structural hash cannot follow."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__


@functools.lru_cache(maxsize=1024)
def _constant_vector(numbers: tuple[int, ...], dtype: DType) -> ir.Constant:
    """llvmlite is slow to spell a constant, but remembers the text."""
    return ir.Constant(llvm_type(dtype, len(numbers)), [_constant_integer(each, dtype) for each in numbers])


@functools.lru_cache(maxsize=1024)
def _constant_integer(number: int, dtype: DType) -> ir.Constant:
    return ir.Constant(llvm_type(dtype), to_bits(number, dtype))


def _rebound(operand: Any, callee: Code, arguments: Iterator[ir.Value]) -> Any:
    if isinstance(operand, Pointer):
        return Pointer(callee, next(arguments), operand.dtype)
    return Reg(callee, next(arguments), operand.dtype) if isinstance(operand, Reg) else operand


def _as_double(bits: int, dtype: DType) -> int:
    """LLVM spells every float constant as a double's bits. NaN is moved by hand, since a conversion would quiet it."""
    if dtype is FP64:
        return bits
    if bits & 0x7FFFFFFF > 0x7F800000:
        return (bits >> 31) << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
    return int(struct.unpack("<Q", struct.pack("<d", *struct.unpack("<f", struct.pack("<I", bits))))[0])
