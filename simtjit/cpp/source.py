"""A C++ function as the runtime's `Source`."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Mapping, Sequence
from typing import Any

from simtjit.cpp.arguments import Declared, Receiver
from simtjit.cpp.llvm.debug import VOID
from simtjit.cpp.llvm.module import Function, Module, link
from simtjit.cpp.names import STARTS_THREADS, launch_bound, plain_name
from simtjit.cpp.texts import Texts
from simtjit.cpp.translation.program import translate
from simtjit.cpp.translation.state import CPP, Knowledge
from simtjit.frontend.source import Role, Source, Translation
from simtjit.support.errors import Position, Refusal

DYNAMIC_BYTES = "dynamic UB"  # the launch's one constant


class DeviceCode:
    """Translation units, linked. A pickle holds their text, so it needs neither the files nor a compiler."""

    def __init__(self, units: Sequence[str], texts: Texts) -> None:
        self.units, self.texts, self.modules = units, texts, list(map(Module, units))
        link(self.modules)

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceCode, (self.units, self.texts)


class CppSource(Source):
    dialect, needs_a_core_each = CPP, False

    def __init__(self, code: DeviceCode, unit: int, symbol: str) -> None:
        self._identity = code, unit, symbol
        self.function = function = code.modules[unit].functions[symbol]
        debug = function.module.debug
        self.name = debug.qualified_name(function.debug) or plain_name(symbol)
        place = debug.location(function.debug) if function.debug is not None else None
        found = place and code.texts.position(place.filename, place.line, 0, debug.name(function.debug), None)
        self.position = found or Position(place.filename if place else "", place.line if place else 0, 0, "", self.name)
        self.role = Role.OUTER if _is_hybrid(function) else Role.RELAXED
        try:
            self.max_threads = launch_bound(function)
        except Refusal as refusal:
            raise CPP.compile_error(refusal, self.position) from None
        self.declared = _declared(function)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.signature = inspect.Signature([inspect.Parameter(each.name, kind) for each in self.declared])

    def __reduce__(self) -> tuple[Any, ...]:
        return CppSource, self._identity

    def translate(self, types: Sequence[Any], constants: Mapping[str, Any], marks: bool) -> Translation:
        receiver = Receiver(self.declared, list(types[: len(self.declared)]))
        knowledge = Knowledge(self._identity[0].texts, constants.get(DYNAMIC_BYTES, 0), marks)
        return translate(self, self.function, knowledge, receiver.parameters, receiver.items)


def _declared(function: Function) -> list[Declared]:
    debug, declared = function.module.debug, list[Declared]()
    records = (each.numbers[0] for each in function.blocks[0].instructions if each.opcode == "#dbg_declare")
    variables = {each.argument: each for each in map(debug.variable, records)}
    for number, parameter in enumerate(function.parameters, 1):
        name, kind = variables[number][:2] if number in variables else ("", VOID)
        name = name if name.isidentifier() else f"argument{number}"
        while keyword.iskeyword(name) or any(each.name == name for each in declared):  # a pack repeats its name
            name += "_"
        declared.append(Declared(name, kind, parameter.by_value))
    return declared


def _is_hybrid(kernel: Function) -> bool:
    """A kernel that starts threads is hybrid, and one that asks for `threadIdx` is not, whatever it is declared as."""
    seen, pending, names = {kernel}, [kernel], set[str]()
    while pending:
        function = pending.pop()
        names |= function.mentions
        for name in function.mentions:
            if isinstance(callee := function.module.symbol(name), Function) and callee not in seen:
                seen.add(callee)
                pending.append(callee)
    starts_threads = any(name.startswith(STARTS_THREADS) for name in names)
    return "vf" not in kernel.annotations and (
        starts_threads or ("vector" in kernel.annotations and "threadIdx" not in names)
    )
