"""What simtjit's own headers are written over: `__simtjit<Result>("name", arguments...)`."""

from __future__ import annotations

from typing import Any

from simtjit.cpp.llvm import types
from simtjit.cpp.llvm.syntax import Instruction
from simtjit.cpp.llvm.types import Type
from simtjit.cpp.translation.items import (
    ANYWHERE,
    Cell,
    Cells,
    Choice,
    Item,
    Local,
    Pointer,
    Stored,
    Table,
    Window,
    options_of,
)
from simtjit.cpp.translation.library import Library, not_implemented
from simtjit.ir.nodes import Memory, Space, Value, constant, known_integer
from simtjit.library.ascend_c import groups, large_tiles
from simtjit.library.ascend_c.library import run
from simtjit.semantics import formatting
from simtjit.semantics.cores import UB_BYTES
from simtjit.semantics.values import RoundMode, Scalar
from simtjit.support.dtypes import BOOL, INT32, INT64, SIGNED, UINT32, UNSIGNED, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidOperation, NotSupported

PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "ALL", "FIX")  # as `pipe_t` numbers them
GROUPS = ("block", "grid", "tile", "coalesced", "large tile")  # as cooperative_groups.h does
PIPE_UB = "UB"
CORE = Local("the core's state", types.array(types.integer(8), 4), is_per_thread=False)
MAX_ROWS = 1 << 16

Argument = tuple[Item, Type]


class Builtins(Library):
    def call_builtin(self, call: Instruction, arguments: list[Any]) -> Any:
        typed = list(zip(arguments[1:], (each.type for each in call.operands[2:]), strict=True))
        result = getattr(self, f"builtin_{self.text_at(arguments[0])}")(*typed)
        if isinstance(result, Value) and result.dtype.size != call.type.size:
            return self.builder.convert(result, call.type.dtype)
        return result

    def _text(self, argument: Argument) -> str:
        text = self.text_at(argument[0])
        if text is None:
            raise Refusal(InvalidArgument, "this needs a string literal")
        return text

    def _integer(self, argument: Argument) -> Value:
        return self.builder.convert(self.number(*argument), INT64)

    def fixed(self, argument: Argument, role: str) -> int:
        number = known_integer(self.number(*argument))
        if number is None:
            raise Refusal(NotSupported, f"{role} must be known when the kernel is compiled")
        return number

    def pipe(self, argument: Argument) -> str:
        return PIPES[min(self.fixed(argument, "a pipe"), len(PIPES) - 1)]

    def _in_scalar_code(self) -> None:
        if self.builder.in_threads:
            advice = "call it from a `__global__ __vector__` kernel, outside its SIMT functions"
            raise Refusal(InvalidOperation, "this belongs in a hybrid kernel's scalar code", advice)

    def builtin_refuse(self, name: Argument) -> None:
        raise not_implemented(self._text(name))

    def builtin_require(self, holds: Argument, kind: Argument, message: Argument, *details: Argument) -> None:
        truth = self.as_dtype(holds[0], BOOL, 1)
        self.require(truth, self._text(kind), self._text(message), "", *map(self._integer, details))

    def builtin_assertion(self, text: Argument) -> None:
        self.fail("assertion", f"assertion failed: {self._text(text)}")

    def builtin_printf(self, *arguments: Argument) -> None:
        for place, (item, kind) in enumerate(arguments):
            if isinstance(item, Choice) and all(isinstance(each.base, Table) for each in item.options):
                before, after = arguments[:place], arguments[place + 1 :]
                self.for_each(item, lambda pointer: self.builtin_printf(*before, (pointer, kind), *after))  # noqa: B023
                return
        items = (
            text if (text := self.text_at(item)) is not None else Scalar.of(self.number(item, kind))
            for item, kind in arguments
        )
        formatting.printf(self.context, *items)

    def builtin_statement(self, name: Argument) -> None:
        self.builder.effect(self._text(name))
        self.flag_store |= self._text(name) == "threadfence"

    def builtin_in_threads(self) -> Value:
        return constant(self.builder.in_threads, BOOL)

    def builtin_space(self, pointer: Argument) -> Value:
        """Return 1 for global memory, 2 for the Unified Buffer and 3 for a thread's own."""
        address = self.pointer(pointer[0])
        bases = (each.base for each in options_of(address))
        spaces = (
            1 + (each.memory.space is Space.SHARED) if isinstance(each, Stored) else 1 + 2 * isinstance(each, Local)
            for each in bases
        )
        return self.chosen(address, [constant(each, INT32) for each in spaces])

    def builtin_changing(self, pointer: Argument) -> Item:
        """The program expects the memory to change under it."""
        self.note_volatile(self.pointer(pointer[0]))
        return pointer[0]

    def builtin_is_inside(self, pointer: Argument, size: Argument) -> Value:
        address, dtype = self.pointer(pointer[0]), UNSIGNED[8 * self.fixed(size, "a size")]
        with self.uncounted():
            found = (self.elements(each, dtype, writes=False, exactly=False) for each in options_of(address))
            return self.chosen(
                address, [self.builder.compare("lt", *each[1:3]) if each else constant(True, BOOL) for each in found]
            )

    def builtin_no_tiling_key(self) -> None:
        raise Refusal(
            InvalidArgument, "`TILING_KEY_IS` needs a key", 'load the file with `defines={"TILING_KEY_VAR": key}`'
        )

    def builtin_cast(
        self, mode: Argument, from_signed: Argument, to_signed: Argument, value: Argument, model: Argument
    ) -> Value:
        source, target = (
            SIGNED[kind.dtype.bits] if kind.dtype.integer and self.fixed(sign, "a sign") else kind.dtype
            for sign, (_, kind) in ((from_signed, value), (to_signed, model))
        )
        operand = Scalar.of(self.as_dtype(value[0], source, value[1].size))
        return run(self.context, "cast", operand, target, mode=RoundMode[self._text(mode)]).value

    def builtin_core(self) -> Pointer:
        return Pointer(CORE)

    def builtin_buffer(self, start: Argument, size: Argument) -> Pointer:
        """Return a stretch of the Unified Buffer that `TPipe` hands out. Accesses are checked against the stretch."""
        builder, memory = self.builder, self.shared_bytes(PIPE_UB, UB_BYTES)
        base = self.knowledge.allocations.setdefault(memory, Stored(PIPE_UB, memory, constant(UB_BYTES, INT64)))
        with self.uncounted():
            first = builder.convert(builder.convert(self.number(*start), UINT32), INT64)
            length = builder.convert(builder.convert(self.number(*size), UINT32), INT64)
            length = builder.binary(
                "max", builder.binary("min", length, builder.binary("subtract", base.length, first)), 0
            )
        return Pointer(base, window=Window(first, length, length))

    def builtin_pipe(self, event: Argument, number: Argument, *pipes: Argument) -> None:
        self._in_scalar_code()
        self.builder.effect(
            "pipe_event", self._integer(number), event=self._text(event), pipes=tuple(map(self.pipe, pipes))
        )

    def builtin_add_to(self, pointer: Argument, value: Argument) -> None:
        """A copy can add to elements of every width."""
        number = self.number(*value)

        def action(each: Pointer) -> None:
            if (place := self.locate(each, number.dtype, writes=True, exactly=True)) is not None:
                self.builder.effect("atomic_add", place.offset, number, memory=place.memory)

        self.for_each(self.pointer(pointer[0]), action)

    def builtin_copy(
        self, pipe: Argument, size: Argument, step: Argument, to: Argument, start: Argument, *numbers: Argument
    ) -> None:
        """The numbers are the rows, the bytes in one, and each side's bytes from the start of a row to the next."""
        dtype = UNSIGNED[8 * self.fixed(size, "an element's size")]
        rows, columns, to_pitch, from_pitch = self._window(dtype, *numbers)
        stride = self.fixed(step, "a step")

        def action(target: Pointer, source: Pointer) -> None:
            sides = (
                self._side(target, dtype, True, rows, columns, to_pitch),
                self._side(source, dtype, False, rows, columns, from_pitch, stride),
            )
            if sides[0] is not None and sides[1] is not None:
                (memory, *one), (origin, *other) = sides[0], sides[1]
                self.note_stored(memory, frozenset({ANYWHERE}))
                self.builder.effect(
                    "copy", rows, columns, *one, *other, memory=memory, source=origin, pipe=self.pipe(pipe)
                )

        self._unless_empty(
            rows,
            columns,
            lambda: self.for_each(
                self.pointer(to[0]),
                lambda target: self.for_each(self.pointer(start[0]), lambda source: action(target, source)),
            ),
        )

    def builtin_fill(self, pipe: Argument, to: Argument, value: Argument, *numbers: Argument) -> None:
        """It is a copy from one hidden element."""
        builder, dtype, zero = self.builder, UNSIGNED[8 * value[1].size], constant(0, INT64)
        rows, columns, pitch = self._window(dtype, *numbers)
        source = self.context.memory(("fill", dtype), lambda: Memory("fill", Space.SHARED, dtype, 1, is_hidden=True))

        def action(target: Pointer) -> None:
            if (side := self._side(target, dtype, True, rows, columns, pitch)) is not None:
                builder.effect("store", zero, self.as_dtype(value[0], dtype, dtype.size), memory=source)
                builder.effect(
                    "copy",
                    rows,
                    columns,
                    *side[1:],
                    zero,
                    zero,
                    zero,
                    memory=side[0],
                    source=source,
                    pipe=self.pipe(pipe),
                )

        self._unless_empty(rows, columns, lambda: self.for_each(self.pointer(to[0]), action))

    def _window(self, dtype: DType, rows: Argument, *lengths: Argument) -> list[Value]:
        """Return the rows, and each length in elements. The limits keep their products from wrapping."""
        self._in_scalar_code()
        builder, counts = self.builder, [self._integer(rows)]
        with self.uncounted():
            self.context.require_below(
                counts[0], constant(MAX_ROWS, INT64), "out-of-bounds", "a copy cannot have {0} rows", ""
            )
            for length in map(self._integer, lengths):
                self.context.require_below(
                    length, constant(1 << 44, INT64), "out-of-bounds", "a copy cannot span {0} bytes", ""
                )
                problem = f"this copy takes {{0}} bytes, which are not whole elements of {dtype.size}"
                is_whole = builder.compare("eq", builder.binary("and", length, dtype.size - 1), 0)
                self.require(is_whole, "misaligned-access", problem, "", length)
                counts.append(builder.binary("shift_right", length, dtype.size.bit_length() - 1))
        return counts

    def _unless_empty(self, rows: Value, columns: Value, action: Any) -> None:
        builder = self.builder
        with self.uncounted():
            has_work = builder.compare("lt", constant(0, INT64), builder.binary("min", rows, columns))
        if known_integer(has_work) != 0:
            with builder.when(has_work):
                action()

    def _side(
        self, pointer: Pointer, dtype: DType, writes: bool, rows: Value, columns: Value, pitch: Value, step: int = 1
    ) -> tuple[Any, ...] | None:
        """Check a copy's first and last elements. Return the memory, the offset and the two strides."""
        if isinstance(pointer.base, (Local, Table)):
            raise Refusal(
                InvalidArgument, f"a copy cannot reach `{pointer.base.name}`, which is neither `__gm__` nor `__ubuf__`"
            )
        builder = self.builder
        with self.uncounted():
            if (found := self.elements(pointer, dtype, writes, exactly=False)) is None:
                return None
            memory, index, count, first = found
            self.check_index(pointer, index, count, writes, "this copy starts at")
            reach = builder.binary(
                "add", builder.binary("multiply", builder.binary("subtract", rows, 1), pitch), columns if step else 1
            )
            self.check_index(
                pointer,
                builder.binary("add", index, builder.binary("subtract", reach, 1)),
                count,
                writes,
                "this copy reaches",
            )
            return memory, builder.binary("add", first, index), pitch, constant(step, INT64)

    def builtin_group(self, question: Argument, kind: Argument, *rest: Argument) -> Any:
        """A group is passed as its kind, members, size, and its rank among its siblings and their count."""
        name, group = self._text(question), self._group(kind, *rest[:4])
        items = [Scalar.of(self.number(*each)) for each in rest[4:]]
        if name == "tiled_partition":
            size = known_integer(items[0].value)
            return self._group_cells(groups.tiled_partition(self.context, group, items[0] if size is None else size))
        if name == "binary_partition":
            return self._group_cells(run(self.context, name, group, *items))
        if name == "coalesced_threads":
            return self._group_cells(run(self.context, name))
        if name == "prepare":
            large_tiles.prepare(self.context, large_tiles.Scratch(group.size))
            return None
        if name not in group.methods[group.kind]:
            raise Refusal(InvalidOperation, f"a {group.kind} group has no `{name}`")
        answer = group.methods[group.kind][name](self.context, group, *items)
        return None if answer is None else self.context.value(answer)

    def _group(self, kind: Argument, *fields: Argument) -> groups.CGroup:
        members, size, rank, count = (Scalar.of(self.as_dtype(item, UINT32, 4)) for item, _ in fields)
        number = known_integer(size.value)
        named = GROUPS[self.fixed(kind, "the kind of a group")]
        return groups.CGroup(named, members, size if number is None else number or None, rank, count)

    def _group_cells(self, group: Any) -> Cells:
        fields = (GROUPS.index(group.kind), *(0 if each is None else each for each in group[1:]))
        return {4 * place: Cell(4, self.context.convert(each, UINT32)) for place, each in enumerate(fields)}
