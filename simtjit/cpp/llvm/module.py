"""One translation unit's types, globals and functions. Each is parsed when it is first asked for."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from simtjit.cpp.llvm import types
from simtjit.cpp.llvm.debug import DebugInfo
from simtjit.cpp.llvm.syntax import NAME, Instruction, Line, Operand
from simtjit.cpp.llvm.types import Type
from simtjit.support.lazy import cached_property

_TYPE = re.compile(rf"^%({NAME}) = type (.*)", re.MULTILINE)
_GLOBAL = re.compile(rf"^@({NAME}) = (.*)", re.MULTILINE)
_FUNCTION = re.compile(rf"^define ([^@\n]*)@({NAME})\((.*)\{{\n((?:[^}}\n].*\n|\n)*)\}}", re.MULTILINE)
_LABEL = re.compile(rf"({NAME}):")
_DEBUG = re.compile(r"!dbg !(\d+)")


class Global(NamedTuple):
    name: str
    module: Module
    type: Type
    initial: Operand | None  # None if it is only declared
    is_shared: bool
    is_private: bool
    debug: int | None


class Parameter(NamedTuple):
    name: str
    type: Type
    by_value: Type | None  # the struct that the pointer leads to, of which the function gets its own copy


@dataclass(eq=False)
class BasicBlock:
    name: str
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def end(self) -> Instruction:
        return self.instructions[-1]


class Function:
    def __init__(self, module: Module, head: str, name: str, parameters: str, body: str) -> None:
        self.module, self.name, self._parameters, self._body = module, name, parameters, body
        self.is_private = "internal" in head.split()
        self.debug = _debug_number(parameters)

    @cached_property
    def parameters(self) -> list[Parameter]:
        line = self.module.line(self._parameters.replace("...)", ")"))

        def parameter() -> Parameter:
            kind, (by_value, _) = line.type(), line.attributes()
            return Parameter(line.take()[1:], kind, by_value)

        return line.listed(")", parameter)

    @cached_property
    def blocks(self) -> list[BasicBlock]:
        blocks: list[BasicBlock] = []
        # Only a switch takes several lines.
        for text in re.sub(r"\n(?=    i\d|  \])", " ", self._body).splitlines():
            if label := _LABEL.match(text):
                blocks.append(BasicBlock(label[1]))
            elif text.strip():
                blocks[-1].instructions.append(self.module.line(text).instruction())
        return blocks

    @cached_property
    def mentions(self) -> frozenset[str]:
        """The functions and globals that it names."""
        return frozenset(re.findall(rf"@({NAME})", self._body))

    @property
    def annotations(self) -> dict[str, list[int]]:
        return self.module.annotations.get(self.name, {})


class Module:
    def __init__(self, text: str) -> None:
        self._type_texts, self._global_texts = dict(_TYPE.findall(text)), dict(_GLOBAL.findall(text))
        self.functions = {parts[1]: Function(self, *parts) for parts in _FUNCTION.findall(text)}
        self.debug = DebugInfo(text)
        self.linked: list[Module] = [self]  # where the names that it only declares are looked for
        self.named_type, self._global = functools.cache(self._read_type), functools.cache(self._read_global)

    def line(self, text: str) -> Line:
        return Line(text, self.named_type)

    def _read_type(self, name: str) -> Type:
        read = self.line(self._type_texts[name]).type()
        if name.lstrip('"').startswith("union."):
            return replace(read, has_union=True)
        if len(read.members) > 1 and read.members[-1].name == "array" and read.members[-1].members[0] is types.BYTE:
            # That is also how clang writes the padding of an over-aligned struct, such as `float3`.
            own_name = re.sub(r'^.*(::|struct\.|class\.)|[.\d]*\.(\d+|base)"?$|"$', "", name)
            if self.debug.is_padded_from(own_name, read.size, read.offsets[-1]):
                return replace(read, members=(*read.members[:-1], types.array(types.BYTE, 0)))
        return read

    def _read_global(self, name: str) -> Global | None:
        if name not in self._global_texts or " alias " in self._global_texts[name].partition('"')[0]:
            return None
        text = self._global_texts[name]
        line = self.line(text)
        words, kind = line.words(), line.type()
        initial = None if "external" in words else line.value(kind)
        is_private = not words.isdisjoint({"private", "internal"})
        return Global(name, self, kind, initial, "addrspace(3)" in words, is_private, _debug_number(text))

    def symbol(self, name: str) -> Function | Global | None:
        """Return a name's definition, in this unit or another; or else a variable's declaration."""
        own = self.functions.get(name) or self._global(name)
        if isinstance(own, Function) or (own is not None and (own.is_private or own.is_shared)):
            return own
        for module in self.linked:
            found = module.functions.get(name) or module._global(name)
            if found and not found.is_private and (isinstance(found, Function) or found.initial is not None):
                return found
        return own

    @cached_property
    def annotations(self) -> dict[str, dict[str, list[int]]]:
        """Each function's `annotate` attributes, with their integer arguments."""
        table, found = self._global("llvm.global.annotations"), dict[str, dict[str, list[int]]]()
        for row in table.initial.content if table and table.initial else ():
            owner, text, _, _, arguments = (named_in(each) for each in row.content)
            label, numbers = self._initial(text), self._initial(arguments)
            if label is not None and label.kind == "bytes":
                members = numbers.content if numbers is not None and numbers.kind == "members" else []
                listed = [each.content for each in members] if numbers is None or members else [0]
                found.setdefault(owner, {})[label.content[:-1].decode(errors="replace")] = listed
        return found

    def _initial(self, name: str) -> Operand | None:
        found = self._global(name)
        return found.initial if found else None


def named_in(operand: Operand) -> str:
    """Return the global that a constant is the address of, or an empty string."""
    while operand.kind == "expression":
        operand = operand.content.operands[0]
    return operand.content if operand.kind == "global" else ""


def _debug_number(text: str) -> int | None:
    found = _DEBUG.findall(text)
    return int(found[-1]) if found else None


def link(modules: list[Module]) -> None:
    for module in modules:
        module.linked = modules
