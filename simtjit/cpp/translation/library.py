"""Calls of Ascend C's library, which `simtjit.asc` defines for both languages, and of LLVM's own functions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from simtjit.cpp.llvm import types
from simtjit.cpp.llvm.syntax import Instruction
from simtjit.cpp.llvm.types import Type
from simtjit.cpp.names import plain_name
from simtjit.cpp.prototypes import PREFIX, Kind
from simtjit.cpp.translation.copies import pieces_of
from simtjit.cpp.translation.instructions import Instructions
from simtjit.cpp.translation.items import ANYWHERE, Cell, Cells, Held, Item, Origins, Pointer, origins_of, traced
from simtjit.ir.nodes import Constant, Value, known_integer
from simtjit.library.ascend_c import NAMES
from simtjit.library.ascend_c.library import PARAMETER_DTYPES, run
from simtjit.semantics import pairs
from simtjit.semantics.values import Element, Scalar
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import BOOL, FP32, INT32, SIGNED, UINT64, UNSIGNED, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import NotSupported

_INTRINSIC = re.compile(r"llvm\.(\w+)")
_IGNORED = frozenset({"lifetime", "assume", "var", "dbg", "invariant", "prefetch", "stackrestore", "experimental"})
_OF_INTEGERS = {"smin": "min", "smax": "max", "umin": "min", "umax": "max", "abs": "abs"}
_OF_INTEGERS |= {"ctpop": "popcount", "ctlz": "clz", "bitreverse": "brev"}
_OVERFLOWS = frozenset({"sadd", "uadd", "ssub", "usub", "smul", "umul"})
_C_NAMES = {"minnum": "fmin", "maxnum": "fmax", "fmuladd": "fma", "roundeven": "rint"}


def not_implemented(what: str) -> Refusal:
    advice = "simtjit runs SIMT code, and the scalar code, copies and queues around it"
    return Refusal(NotSupported, f"simtjit does not implement {what}", advice)


class Library(Instructions):
    def call_declared(self, name: str, call: Instruction, arguments: list[Any]) -> Any:
        if name.lstrip('"').removeprefix("\\01").startswith(PREFIX):
            _, function, result, parameters = name.strip('"').split(":")
            kinds = [Kind.named(each) for each in parameters.split(",") if each]
            return self._ascend_c(function, Kind.named(result) if result else None, kinds, call, arguments)
        if found := _INTRINSIC.match(name):
            return self._intrinsic(found[1], call, arguments)
        return self._c_function(plain_name(name), call, arguments)

    def _ascend_c(
        self, name: str, result: Kind | None, kinds: list[Kind], call: Instruction, arguments: list[Any]
    ) -> Any:
        function = NAMES[name]
        self.flag_store = "threadfence" in name or (self.flag_store and "atomic" not in name)
        parameters = function.__signature__.parameters.values()
        outputs = [place for place, each in enumerate(parameters) if each.default is None]
        through = [place for place, each in enumerate(kinds) if each.is_pointer and place not in outputs]
        items = [
            None if kind.is_pointer else self._argument(kind, each) for kind, each in zip(kinds, arguments, strict=True)
        ]
        origins: Origins = frozenset().union(
            *(origins_of(each) for each, kind in zip(arguments, kinds, strict=True) if kind.is_scalar)
        )

        def action(pointer: Pointer | None) -> Cells:
            held: Origins = frozenset()
            if pointer is not None:
                dtype = kinds[through[0]].dtype
                place = self.locate(pointer, dtype, writes="atomic" in name, exactly=True)
                if place is None:
                    return {}
                items[through[0]] = Element(ArrayView(place.memory, (place.end,), (1,)), (Scalar.of(place.offset),))
                if dtype.bits == 64:
                    self.note_stored(place.memory, origins or frozenset({ANYWHERE}))
                    held = frozenset({Held(place.memory.root)})
            returned = function.call(self.context, *items)
            if outputs:
                returned = self._write_outputs(returned, [(kinds[each].dtype, arguments[each]) for each in outputs])
            return {} if result is None else self._result(result, returned, held or origins)

        cells = self.for_each(self.pointer(arguments[through[0]]), action) if through else action(None)
        return None if result is None else self.from_cells(cells, call.type)

    def _argument(self, kind: Kind, item: Any) -> Any:
        if kind.is_scalar:
            value = self.as_dtype(item, kind.dtype, kind.dtype.size)
            number = known_integer(value)  # a shuffle's width, or a format, must be a literal to count as constant
            return number if number is not None and kind.is_control else Scalar.of(value)
        dtype, size = kind.dtype.member or kind.dtype, kind.dtype.size * kind.members
        layout = types.array(types.integer(dtype.size), size // dtype.size)
        cells = self.load_object(self.pointer(item), size, pieces_of(layout, 0, size), dtype.size)
        members = [
            Scalar.of(self.as_dtype(self.item_in(cells, each, at), dtype, dtype.size)) for at, each in layout.leaves()
        ]
        return pairs.pack(self.context, *members) if kind.dtype.member else tuple(members)

    def _result(self, kind: Kind, returned: Any, origins: Origins) -> Cells:
        members = (
            pairs.members(self.context, returned) if kind.dtype.member else [returned] if kind.is_scalar else returned
        )
        dtype = kind.dtype.member or kind.dtype
        origins = origins if dtype.integer else frozenset()
        values = (traced(self.context.convert(each, dtype), origins) for each in members)
        return {place * dtype.size: Cell(dtype.size, value) for place, value in enumerate(values)}

    def _write_outputs(self, results: Sequence[Scalar], pointers: list[tuple[DType, Item]]) -> Scalar | None:
        for result, (dtype, item) in zip(results[-len(pointers) :], pointers, strict=True):
            kind = types.scalar("float") if dtype is FP32 else types.integer(dtype.size)
            self.store(self.pointer(item), kind, result.value, dtype.size)
        return results[0] if len(results) > len(pointers) else None

    def _c_function(self, name: str, call: Instruction, arguments: list[Any]) -> Any:
        """<cmath> comes here through clang's built-ins."""
        spelled = next((each for each in (f"{name}f", name) if FP32 in PARAMETER_DTYPES.get(each, ())), None)
        kinds = [each.type for each in call.operands[1:]]
        if name.startswith("AscendC::"):
            raise not_implemented(f"`{name}`")
        if spelled is None or types.POINTER in kinds:
            advice = "define it in one of the files, as `__aicore__` or `__simt_callee__`"
            raise Refusal(NotSupported, f"device code calls `{name}`, which has no body for the device", advice)
        self.note_double(call.type)
        operands = (Scalar.of(self._signed_number(each, kind)) for each, kind in zip(arguments, kinds, strict=True))
        return self.context.convert(NAMES[spelled].call(self.context, *operands), call.type.dtype)

    def _signed_number(self, item: Item, kind: Type) -> Value:
        return self.as_dtype(item, SIGNED[kind.dtype.bits] if kind.dtype.integer else kind.dtype, kind.size)

    def _intrinsic(self, name: str, call: Instruction, arguments: list[Any]) -> Any:
        builder, kind = self.builder, call.type
        if name in ("memcpy", "memmove", "memset"):
            return self._of_bytes(name, call, *arguments[:3])
        if name in ("fptosi", "fptoui"):  # clang would fold the plain instruction to poison, where this saturates
            return self.evaluate(Instruction(name, type=kind, operands=call.operands[1:]), arguments)
        if name in ("expect", "ptr"):
            return arguments[0]
        if name in _IGNORED or name == "stacksave":
            return None
        if name in ("trap", "debugtrap", "ubsantrap"):
            return self.fail("trap", "the kernel trapped; a function may have come to its end with no `return`")
        if name == "is":
            is_class = len(arguments) == 2  # or else `llvm.is.constant`
            return self._is_in_classes(call.operands[1].type, *arguments) if is_class else Constant(BOOL, 0)
        if name in _OF_INTEGERS or name in ("cttz", "bswap"):
            dtype = (SIGNED if name in ("smin", "smax", "abs") else UNSIGNED)[kind.dtype.bits]
            values = [
                self.as_dtype(each, dtype, kind.size) for each in arguments[: 2 if name[1:] in ("min", "max") else 1]
            ]
            return builder.convert(self._of_bits(name, values), dtype)
        if name in _OVERFLOWS or name in ("fshl", "fshr"):
            raise Refusal(NotSupported, "simtjit does not implement this built-in of clang's", "write it out")
        return self._c_function(_C_NAMES.get(name, name), call, arguments)

    def _of_bits(self, name: str, values: list[Value]) -> Value:
        builder, value = self.builder, values[0]
        if name == "cttz":
            below = builder.binary(
                "and", builder.apply("invert", value.dtype, value), builder.binary("subtract", value, 1)
            )
            return self._of_bits("ctpop", [below])
        if name == "bswap":
            size, cells = value.dtype.size, {0: Cell(value.dtype.size, value)}
            swapped = {size - 1 - at: Cell(1, self.item_in(cells, types.BYTE, at)) for at in range(size)}
            return self.as_dtype(self.item_in(swapped, types.integer(size)), value.dtype, size)
        return run(self.context, _OF_INTEGERS[name], *map(Scalar.of, values)).value

    def _of_bytes(self, name: str, call: Instruction, target: Item, source: Item, count: Item) -> None:
        size = self.builder.convert(self.number(count, call.operands[3].type), UINT64)
        if name == "memset":
            self.fill(self.pointer(target), self.number(source, types.BYTE), size, call.aligns[1])
        elif name == "memmove" and not 0 <= (known_integer(size) or -1) <= 1024:
            raise Refusal(NotSupported, "`memmove` needs a constant size of at most 1024 bytes", "write the loop out")
        else:
            self.copy(self.pointer(target), self.pointer(source), size, min(call.aligns[1], call.aligns[2]))

    def _is_in_classes(self, kind: Type, item: Item, mask: Constant) -> Value:
        """The classes are the two NaNs, and then the floats in rising order: infinite, normal, subnormal and zero."""
        builder, value = self.builder, self.number(item, kind)
        dtype, fraction = value.dtype, value.dtype.precision - 1
        bits = builder.convert(builder.bitcast(value, SIGNED[dtype.bits]), INT32)
        size, infinity = (
            builder.binary("and", bits, (1 << (dtype.bits - 1)) - 1),
            (1 << (dtype.bits - 1)) - (1 << fraction),
        )
        rank: Value = Constant(INT32, 0)
        for first in (1, 1 << fraction, infinity):
            rank = builder.binary(
                "add", rank, builder.convert(builder.compare("le", Constant(INT32, first), size), INT32)
            )
        signed = builder.select(
            builder.compare("lt", bits, 0),
            builder.binary("subtract", Constant(INT32, 5), rank),
            builder.binary("add", rank, 6),
        )
        quiet = builder.binary("and", builder.binary("shift_right", size, fraction - 1), 1)
        place = builder.select(builder.compare("le", size, infinity), signed, quiet)
        return builder.compare(
            "ne", builder.binary("and", builder.binary("shift_right", Constant(INT32, mask.bits), place), 1), 0
        )
