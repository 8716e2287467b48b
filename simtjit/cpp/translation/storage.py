"""Which of a function's variables lie in the Unified Buffer, where the text alone could not show it.

`__ubuf__` belongs to a type, so it makes a variable shared unless the variable only points to that type. clang keeps
it as an annotation of the declaration. It drops it from an alias, whose own text is read instead.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from simtjit.cpp.llvm.debug import Location, Variable
from simtjit.cpp.llvm.module import Function
from simtjit.cpp.llvm.syntax import Instruction
from simtjit.cpp.texts import Texts
from simtjit.cpp.toolchain import rewrites
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import NotSupported


class SharedLocal(NamedTuple):
    variable: Variable
    declaration: Instruction
    is_initialised: bool


def shared_locals(function: Function, texts: Texts) -> dict[str, SharedLocal]:
    """Return them by the register of their `alloca`."""
    debug, found = function.module.debug, dict[str, SharedLocal]()
    for block in function.blocks:
        for place, each in enumerate(block.instructions):
            if each.opcode != "#dbg_declare" or not each.operands or each.location is None:
                continue
            variable = debug.variable(each.numbers[0])
            if variable.argument or (variable.type.element if variable.type.shape else variable.type).kind == "pointer":
                continue
            following = block.instructions[place + 1 : place + 3]
            is_annotated = _is_annotation(function, following[0])
            if not is_annotated and not any(_names_ubuf(texts, *alias) for alias in debug.aliases(each.numbers[0])):
                continue
            may_be_auto = not is_annotated and not variable.type.shape  # `auto v = p[0];` has the alias too
            is_initialised = _is_initialised(function, texts, each, following[is_annotated], in_macro=may_be_auto)
            if not (may_be_auto and is_initialised):
                found[each.operands[0].content] = SharedLocal(variable, each, is_initialised)
    return found


def _is_annotation(function: Function, call: Instruction) -> bool:
    if call.opcode != "call" or not str(call.operands[0].content).startswith("llvm.var.annotation"):
        return False
    text = getattr(function.module.symbol(call.operands[2].content), "initial", None)
    return text is not None and text.content == b"ubuf\0"


def _names_ubuf(texts: Texts, name: str, place: Location) -> bool:
    text = texts.find(place.filename)
    if text is None or b"__ubuf__" not in texts.everything:
        return False
    answers = set(rewrites.declares_ubuf(text.content, name, place.line, rewrites.ubuf_macros(texts.everything)))
    if len(answers) > 1:
        problem = f"line {place.line} of {text.name} has two aliases named `{name}`, and only one is `__ubuf__`"
        raise Refusal(NotSupported, problem, "give each a line of its own")
    return True in answers


def _is_initialised(
    function: Function, texts: Texts, declaration: Instruction, following: Instruction, in_macro: bool
) -> bool:
    """A constructor's call stands at the variable's name. In a macro so does all else, and `in_macro` is assumed."""
    debug = function.module.debug
    assert declaration.location is not None
    place, variable = debug.location(declaration.location), debug.variable(declaration.numbers[0])
    position = texts.position(*place[:3], "", None)
    if position is None or not position.text.startswith(variable.name, position.column):
        return in_macro
    is_constructed = following.location is not None and debug.location(following.location)[:3] == place[:3]
    return is_constructed or bool(re.match(r"\w+(\s|\[[^]]*\])*[={(:]", position.text[position.column :]))
