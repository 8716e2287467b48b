"""The instructions that compute: arithmetic, comparisons, conversions and addresses."""

from __future__ import annotations

from typing import Any

from simtjit.cpp.llvm.syntax import BINARY, CASTS, Instruction
from simtjit.cpp.llvm.types import DOUBLE, POINTER, Type
from simtjit.cpp.translation import doubles
from simtjit.cpp.translation.addresses import rebuilt
from simtjit.cpp.translation.copies import pieces_of
from simtjit.cpp.translation.items import (
    NULL,
    Address,
    Choice,
    Held,
    Item,
    Local,
    Pointer,
    Stored,
    options_of,
    origins_of,
    traced,
)
from simtjit.cpp.translation.operands import Operands
from simtjit.ir.nodes import Constant, Value, constant, known_integer
from simtjit.support.dtypes import BOOL, FP32, INT64, SIGNED, UNSIGNED, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import NotSupported

_OF_INTEGERS = {"add": "add", "sub": "subtract", "mul": "multiply", "and": "and", "or": "or", "xor": "xor"}
_OF_INTEGERS |= {"shl": "shift_left", "lshr": "shift_right", "ashr": "shift_right"}
_OF_INTEGERS |= {"sdiv": "truncated_divide", "srem": "truncated_modulo", "udiv": "floor_divide", "urem": "modulo"}
_OF_FLOATS = {"fadd": "add", "fsub": "subtract", "fmul": "multiply", "fdiv": "divide", "frem": "fmod"}
_SIGNED = frozenset({"sdiv", "srem", "ashr", "sext", "sitofp", "fptosi", "slt", "sle", "sgt", "sge", "nsw"})
_UNSIGNED = frozenset({"udiv", "urem", "lshr", "zext", "uitofp", "fptoui", "ult", "ule", "ugt", "uge"})
_OPPOSITES = {"eq": "ne", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "no": "rd"}
_NAMES = {"asm": "inline assembly", "va_arg": "`va_arg`", "invoke": "an exception", "indirectbr": "a computed `goto`"}


class Instructions(Operands):
    def evaluate(self, instruction: Instruction, operands: list[Any]) -> Any:
        opcode = instruction.opcode
        if opcode in BINARY:
            return (self._of_floats if opcode in _OF_FLOATS else self._of_integers)(instruction, *operands)
        if opcode in CASTS:
            return self._cast(instruction, *operands)
        if not hasattr(self, f"do_{opcode}"):
            advice = (
                "use Ascend C's own, such as `asc_atomic_add`" if opcode in ("atomicrmw", "cmpxchg", "fence") else ""
            )
            raise Refusal(
                NotSupported, f"device code cannot contain {_NAMES.get(opcode, f'the instruction `{opcode}`')}", advice
            )
        return getattr(self, f"do_{opcode}")(instruction, *operands)

    def note_double(self, kind: Type) -> None:
        if kind is DOUBLE and self.first_double is None:
            self.first_double = self.builder.position

    def _signed(self, kind: Type, words: set[str], *values: Value) -> DType:
        """LLVM's integers have no sign. Where the instruction does not say, that of its first variable serves."""
        if kind.dtype is BOOL or not words.isdisjoint(_UNSIGNED):
            return kind.dtype
        if not words.isdisjoint(_SIGNED):
            return SIGNED[kind.dtype.bits]
        return next((each.dtype for each in values if not isinstance(each, Constant)), kind.dtype)

    def _of_floats(self, instruction: Instruction, left: Item, right: Item) -> Value:
        kind = instruction.type
        self.note_double(kind)
        return self.builder.binary(_OF_FLOATS[instruction.opcode], self.number(left, kind), self.number(right, kind))

    def do_fneg(self, instruction: Instruction, item: Item) -> Value:
        value = self.number(item, instruction.type)
        return self.builder.apply("negate", value.dtype, value)

    def _of_integers(self, instruction: Instruction, left: Item, right: Item) -> Item:
        builder, opcode, kind = self.builder, instruction.opcode, instruction.type
        if opcode in ("add", "sub") and (result := self._pointer_sum(opcode, kind, left, right)) is not None:
            return result
        a, b = self.number(left, kind), self.number(right, kind)
        dtype, op = self._signed(kind, {opcode, *instruction.flags}, a, b), _OF_INTEGERS[opcode]
        a, b = builder.convert(a, dtype), builder.convert(b, dtype)
        number = known_integer(b)
        if dtype is BOOL and opcode == "xor" and number == 1:
            return builder.invert(a)
        if opcode == "add" and number is not None and number > dtype.highest // 2 and not dtype.signed:  # `i--`
            op, b = "subtract", constant(-number, dtype)
        elif op.startswith("shift"):
            self._check_shift(b, dtype)
        elif opcode.endswith(("div", "rem")):
            advice = "guard the division with an `if`"
            self.require(builder.compare("ne", b, 0), "division-by-zero", "integer division by zero", advice)
        return traced(builder.binary(op, a, b), origins_of(left) | origins_of(right))

    def _check_shift(self, count: Value, dtype: DType) -> None:
        if (number := known_integer(count)) is None or not 0 <= number < dtype.bits:
            problem, advice = "cannot shift a {1}-bit value by {0}", "mask the count, or shift a wider type"
            limit = constant(dtype.bits, INT64)
            self.context.require_below(self.builder.convert(count, INT64), limit, "bad-shift", problem, advice)

    def _pointer_sum(self, opcode: str, kind: Type, left: Item, right: Item) -> Item | None:
        """Integers made from pointers stay pointers through `+` and `-`, and so need no address."""
        if opcode == "add" and isinstance(right, (Pointer, Choice)):
            left, right = right, left
        if not isinstance(left, (Pointer, Choice)) or not origins_of(left):
            return None
        if opcode == "sub" and (offsets := self._offsets(left, right)) is not None:
            return self.builder.binary("subtract", *offsets)
        if isinstance(right, (Pointer, Choice)) or not all(
            isinstance(each, Held) for each in origins_of(right) - origins_of(left)
        ):
            return None
        return self.advanced(left, self.builder.convert(self.number(right, kind), INT64), 1 if opcode == "add" else -1)

    def _offsets(self, left: Item, right: Item) -> tuple[Value, Value] | None:
        if (
            isinstance(left, Pointer)
            and isinstance(right, Pointer)
            and (left.base, left.window) == (right.base, right.window)
        ):
            return self.offset_of(left), self.offset_of(right)
        return None

    def do_icmp(self, instruction: Instruction, left: Item, right: Item) -> Value:
        builder, kind = self.builder, instruction.operands[0].type
        (predicate,) = instruction.flags - {"samesign"}
        if predicate in ("eq", "ne") and (is_null := self._is_null(left, right)) is not None:
            return is_null if predicate == "eq" else builder.invert(is_null)
        if (pair := self._offsets(left, right)) is None:
            if getattr(left, "dtype", None) is BOOL and predicate == "ne" and right == Constant(kind.dtype, 0):
                return self.as_dtype(left, BOOL, 1)
            a, b = self.number(left, kind), self.number(right, kind)
            dtype = self._signed(kind, {predicate}, a, b)
            pair = builder.convert(a, dtype), builder.convert(b, dtype)
        return self._compare(predicate[-2:], *pair)

    def _is_null(self, item: Item, other: Item) -> Value | None:
        """An allocation is never at address 0, but an offset that is not constant may have come from a null."""
        item, other = (other, item) if item == Pointer(NULL) else (item, other)
        if (
            other != Pointer(NULL)
            or not isinstance(item, (Pointer, Choice))
            or any(each.terms for each in options_of(item))
        ):
            return None
        return self.chosen(item, [constant(each == other, BOOL) for each in options_of(item)])

    def _compare(self, relation: str, left: Value, right: Value) -> Value:
        if relation in ("gt", "ge"):
            return self.builder.compare(f"l{relation[1]}", right, left)
        return self.builder.compare(relation, left, right)

    def do_fcmp(self, instruction: Instruction, left: Item, right: Item) -> Value:
        builder, kind = self.builder, instruction.operands[0].type
        self.note_double(kind)
        a, b = self.number(left, kind), self.number(right, kind)
        (predicate,) = (each for each in instruction.flags if len(each) == 3 and each[0] in "ou")
        relation = predicate[1:]
        if predicate == "une":
            return builder.compare("ne", a, b)
        if predicate[0] == "u":  # true for NaN: the opposite of a comparison that is false for it
            relation = _OPPOSITES[relation]
        if relation == "rd":
            holds = builder.binary("and", builder.compare("eq", a, a), builder.compare("eq", b, b))
        elif relation == "ne":
            holds = builder.binary("or", builder.compare("lt", a, b), builder.compare("lt", b, a))
        else:
            holds = self._compare(relation, a, b)
        return builder.invert(holds) if predicate[0] == "u" else holds

    def do_select(self, instruction: Instruction, condition: Item, chosen: Any, otherwise: Any) -> Any:
        truth, kind = self.as_dtype(condition, BOOL, 1), instruction.type
        if instruction.operands[1].kind == "poison":
            self.reject_poison(self.builder.invert(truth))
        if instruction.operands[2].kind == "poison":
            self.reject_poison(truth)
        if (known := known_integer(truth)) is not None:
            return chosen if known else otherwise
        if isinstance(chosen, Value) and isinstance(otherwise, Value) and kind is not POINTER:
            first, second = self.number(chosen, kind), self.number(otherwise, kind)
            return self.builder.select(truth, first, self.builder.convert(second, first.dtype))
        done, branch = self.open(), self.builder.branch(truth)
        for self.builder.region, content in ((branch.then, chosen), (branch.otherwise, otherwise)):
            self.cells[done] = self.to_cells(content, kind)
            self.jump(done)
        self.close()
        return self.from_cells(self.cells.pop(done), kind)

    def _cast(self, instruction: Instruction, item: Item) -> Item:
        builder, opcode, source, target = (
            self.builder,
            instruction.opcode,
            instruction.operands[0].type,
            instruction.type,
        )
        if opcode == "inttoptr":
            return self.pointer(item)
        if source is POINTER and target.size == POINTER.size:
            return item if origins_of(item) else self.number(item, target)
        if opcode == "bitcast":
            return traced(self.as_dtype(item, target.dtype, target.size), origins_of(item))
        if getattr(item, "dtype", None) is BOOL and opcode in ("zext", "trunc") and target.size == 1:
            return item
        value, (before, after) = (
            self.number(item, source),
            (self._signed(each, {opcode}) if each.dtype.integer else each.dtype for each in (source, target)),
        )
        if opcode == "trunc" and after is BOOL:
            return builder.compare("ne", builder.binary("and", value, 1), 0)
        if opcode == "trunc" and (instruction.result or "").startswith("sh_prom"):  # a count loses its high bits here
            self._check_shift(value, after)
        if opcode == "sext" and before is BOOL:
            return builder.binary("multiply", builder.convert(value, after), -1)
        if opcode == "zext" and after.bits >= 32:  # it fits either way, and indices and promotions are signed
            after = SIGNED[after.bits]
        elif opcode == "trunc":
            before, after = value.dtype, (SIGNED if value.dtype.signed else UNSIGNED)[after.bits]
        elif after is FP32 and before.integer:
            self.note_double(target)
        elif source is DOUBLE and after.integer and instruction.operands[0].kind == "bits":
            return doubles.to_integer(instruction.operands[0].content, after)
        converted = builder.convert(builder.convert(value, before), after)
        return traced(converted, origins_of(item) if before.integer and after.integer else frozenset())

    def do_getelementptr(self, instruction: Instruction, base: Item, *indices: Item) -> Address:
        address, kind = self.pointer(base), instruction.type
        for place, (item, operand) in enumerate(zip(indices, instruction.operands[1:], strict=True)):
            index = self.number(item, operand.type)
            index = self.builder.convert(self.builder.convert(index, SIGNED[index.dtype.bits]), INT64)
            if place and kind.name == "struct":
                offset, kind = kind.member(known_integer(index) or 0)
                address = rebuilt(address, [each.moved(offset) for each in options_of(address)])
                continue
            if place:
                address = rebuilt(address, [_into_array(each, kind) for each in options_of(address)])
                kind = kind.members[0]
            address = self.advanced(address, index, kind.size)
        return address

    def note_volatile(self, address: Address) -> None:
        memories = [each.base.memory.root for each in options_of(address) if isinstance(each.base, Stored)]
        self.volatile.update(memories)
        self.flag_load |= bool(memories)

    def do_load(self, instruction: Instruction, item: Item) -> Any:
        address, kind, align = self.pointer(item), instruction.type, instruction.aligns.get(0, 1)
        if "atomic" in instruction.flags or "volatile" in instruction.flags:
            self.note_volatile(address)
        if kind.is_aggregate:
            return self.load_object(address, kind.size, pieces_of(kind, 0, kind.size), align)
        if (
            isinstance(address, Pointer)
            and self.is_in_cells(address, kind.size)
            and (instruction.result or "").startswith("bf.load")
        ):
            return self.read(self.cells_of(address), address.constant, kind.size) or Constant(
                kind.dtype, 0
            )  # its other bit-fields
        loaded = self.load(address, kind, align)
        return self.pointer(loaded) if kind is POINTER and not isinstance(loaded, Value) else loaded

    def do_store(self, instruction: Instruction, content: Any, item: Item) -> None:
        address, kind, align = self.pointer(item), instruction.operands[0].type, instruction.aligns.get(1, 1)
        if kind.is_aggregate:
            self.store_object(address, kind.size, pieces_of(kind, 0, kind.size), align, content, "a temporary")
        else:
            self.store(address, kind, content, align, "volatile" in instruction.flags)

    def do_extractvalue(self, instruction: Instruction, cells: Any) -> Any:
        start, kind = _member(instruction.operands[0].type, instruction.numbers)
        return self.from_cells(self.sliced(cells, start, kind.size), kind)

    def do_insertvalue(self, instruction: Instruction, cells: Any, content: Any) -> Any:
        start, kind = _member(instruction.type, instruction.numbers)
        return self.pasted(cells, start, kind.size, self.to_cells(content, kind))


def _into_array(pointer: Pointer, array: Type) -> Pointer:
    is_first = isinstance(pointer.base, Local) and pointer.array is None and not pointer.terms
    return pointer._replace(array=(pointer.constant, array.size)) if is_first else pointer


def _member(kind: Type, indices: list[int]) -> tuple[int, Type]:
    start = 0
    for index in indices:
        offset, kind = kind.member(index)
        start += offset
    return start, kind
