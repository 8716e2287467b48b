"""One line of LLVM text as an instruction, with its types and operands."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from simtjit.cpp.llvm import types
from simtjit.cpp.llvm.types import POINTER, VOID, Type

NAME = r'(?:"[^"]*"|[-\w.$]+)'
_TOKEN = re.compile(rf'[%@!#]{NAME}|c?"[^"]*"|[-\w.$+]+|<\{{|\}}>|\S')
_BINARY = "add sub mul sdiv udiv srem urem shl lshr ashr and or xor fadd fsub fmul fdiv frem"
_CASTS = "trunc zext sext fptrunc fpext fptosi fptoui sitofp uitofp ptrtoint inttoptr bitcast addrspacecast"
BINARY, CASTS = frozenset(_BINARY.split()), frozenset(_CASTS.split())
_WORDS = {"true": 1, "false": 0, "null": 0}
_EXPRESSIONS = {"getelementptr", *CASTS, *BINARY}
_OTHER_CONSTANTS = {"undef": "undef", "poison": "poison", "zeroinitializer": "zero", "splat": "undef"}


class Operand(NamedTuple):
    """`content` is a register's or a global's name, a number's bits, bytes, a list of members, or an expression."""

    type: Type
    kind: str  # register, global, bits, bytes, members, expression, zero, undef or poison
    content: Any = None


@dataclass(eq=False)
class Instruction:
    opcode: str
    result: str | None = None
    type: Type = VOID  # of its result; for `alloca` and `getelementptr`, of what is pointed to
    operands: list[Operand] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)  # a comparison's predicate too
    labels: list[str] = field(default_factory=list)  # a branch's targets, or a phi's sources
    numbers: list[int] = field(default_factory=list)  # `extractvalue`'s indices, or a variable's or a loop's record
    by_value: dict[int, Type] = field(default_factory=dict)  # a call's struct arguments, by their places
    aligns: dict[int, int] = field(default_factory=dict)  # of the operands that are pointers, by their places
    location: int | None = None  # the number of its `DILocation`

    @property
    def result_type(self) -> Type:
        return POINTER if self.opcode in ("alloca", "getelementptr") else self.type


def unescaped(quoted: str) -> bytes:
    def byte(match: re.Match[bytes]) -> bytes:
        return b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode())

    return re.sub(rb"\\(\\|[0-9A-Fa-f]{2})", byte, quoted[quoted.index('"') + 1 : -1].encode())


class Line:
    """A cursor over the tokens of one line."""

    def __init__(self, text: str, named_type: Callable[[str], Type]) -> None:
        self._tokens, self._at, self._named_type = [*_TOKEN.findall(text), ";"], 0, named_type

    @property
    def next(self) -> str:
        return self._tokens[self._at]

    def take(self) -> str:
        self._at += 1
        return self._tokens[self._at - 1]

    def skip(self, token: str) -> bool:
        found = self.next == token
        self._at += found
        return found

    def _group(self) -> list[str]:
        """Take what stands in parentheses here, if anything does."""
        taken, depth = list[str](), 0
        while depth or (not taken and self.next == "("):
            taken.append(self.take())
            depth += (taken[-1] == "(") - (taken[-1] == ")")
        return taken

    def listed(self, closing: str, item: Callable[[], Any]) -> list[Any]:
        items = []
        while not self.skip(closing):
            items.append(item())
            self.skip(",")
        return items

    def words(self) -> set[str]:
        """Take the keywords before a type. Each comes with its parentheses, as in `addrspace(3)`."""
        found = set()
        while self.next[0].isalnum() and not types.is_scalar_name(self.next):
            found.add(self.take() + "".join(self._group()))
        return found

    def type(self) -> Type:
        token = self.take()
        if token[0] == "%":
            return self._named_type(token[1:])
        if token in ("{", "<{"):
            return types.struct(self.listed("}" if token == "{" else "}>", self.type), is_packed=token == "<{")
        if token in ("[", "<"):
            count, _, element, _ = int(self.take()), self.take(), self.type(), self.take()
            size = count * element.size
            return types.array(element, count) if token == "[" else Type("vector", size, size)
        if token == "ptr" and self.skip("addrspace"):
            self._group()
        return types.struct((), False) if token == "opaque" else types.scalar(token)

    def attributes(self) -> tuple[Type | None, int]:
        """Take those of a parameter or an argument. Return the struct that it passes by value, and its alignment."""
        by_value, align = None, 1
        while self.next[0].islower() and self.next[:2] != 'c"' and not _starts_constant(self.next):
            word = self.take()
            if word == "byval":
                _, by_value, _ = self.take(), self.type(), self.take()
            elif word == "align":
                align = int(self.take())
            self._group()
        return by_value, align

    def operand(self) -> Operand:
        return self.value(self.type())

    def value(self, kind: Type) -> Operand:
        token = self.take()
        if token[0] in "%@":
            return Operand(kind, "register" if token[0] == "%" else "global", token[1:])
        if token in _EXPRESSIONS:
            expression = Instruction(token, flags=self._flags())
            self.skip("(")
            self._parts(expression)
            self.skip(")")
            return Operand(kind, "expression", expression)
        if token in ("{", "<{", "[", "<"):
            closing = {"{": "}", "<{": "}>", "[": "]", "<": ">"}[token]
            return Operand(kind, "members", self.listed(closing, self.operand))
        if token[:2] == 'c"':
            return Operand(kind, "bytes", unescaped(token))
        if token in _OTHER_CONSTANTS:
            self._group()
            return Operand(kind, _OTHER_CONSTANTS[token])
        return Operand(kind, "bits", _WORDS[token] if token in _WORDS else _bits(token, kind))

    def _flags(self) -> set[str]:
        found = set()
        while self.next in ("inbounds", "nuw", "nsw", "nusw", "inrange"):
            found.add(self.take())
            if "inrange" in found and self._tokens[self._at - 1] == "inrange":
                self._group()
        return found

    def instruction(self) -> Instruction:
        result = self.take()[1:] if self.next[0] == "%" else None
        self.skip("=")
        self.skip("tail")
        made = Instruction(self.take(), result)
        if made.opcode[0] == "#":
            self.skip("(")
            made.operands = [] if self.next[0] == "!" else [self.operand()]
            numbers = [int(each[1:]) for each in self._tokens[self._at :] if each[0] == "!" and each[1:].isdecimal()]
            made.numbers, made.location = numbers[:1], numbers[-1]
            return made
        made.flags = self.words()
        self._parts(made)
        rest = self._tokens[self._at :]
        if "!dbg" in rest:
            made.location = int(rest[rest.index("!dbg") + 1][1:])
        if "!llvm.loop" in rest:
            made.numbers = [int(rest[rest.index("!llvm.loop") + 1][1:])]
        if "align" in rest:
            made.aligns[len(made.operands) - 1] = int(rest[rest.index("align") + 1])
        return made

    def _another(self) -> bool:
        """Take a comma, if an operand follows it."""
        following = self._tokens[self._at + 1] if self.next == "," else "!"
        return following[0] != "!" and following not in ("align", "addrspace") and self.skip(",")

    def _parts(self, made: Instruction) -> None:
        opcode = made.opcode
        if opcode in BINARY or opcode in ("icmp", "fcmp"):
            left, _ = self.operand(), self.take()
            is_typed = types.is_scalar_name(self.next)  # in a constant expression
            made.operands = [left, self.operand() if is_typed else self.value(left.type)]
            made.type = left.type if opcode in BINARY else types.scalar("i1")
        elif opcode in CASTS:
            made.operands, _, made.type = [self.operand()], self.take(), self.type()
        elif opcode in ("alloca", "load", "getelementptr"):
            made.type = self.type()
            while self._another():
                made.operands.append(self.operand())
        elif opcode in ("store", "select", "fneg", "ret", "extractvalue", "insertvalue"):
            self._operands(made)
        elif opcode in ("br", "switch"):
            self._branch(made)
        elif opcode == "phi":
            made.type = self.type()
            while self.skip("["):
                made.operands.append(self.value(made.type))
                made.labels.append([self.take() for _ in range(3)][1][1:])
                self._another()
        elif opcode == "call":
            self._call(made)

    def _operands(self, made: Instruction) -> None:
        has_more = not self.skip("void")
        while has_more:
            if self.next.isdecimal():
                made.numbers.append(int(self.take()))
            else:
                made.operands.append(self.operand())
            has_more = self._another()
        if made.opcode in ("select", "fneg", "insertvalue"):
            made.type = made.operands[made.opcode == "select"].type
        elif made.opcode == "extractvalue":
            made.type = made.operands[0].type
            for index in made.numbers:
                made.type = made.type.member(index)[1]

    def _branch(self, made: Instruction) -> None:
        """A switch's first label is its default."""
        while self.next not in (";", "]") and self.next[0] != "!":
            if self.skip("label"):
                made.labels.append(self.take()[1:])
            elif not self.skip(",") and not self.skip("["):
                made.operands.append(self.operand())

    def _call(self, made: Instruction) -> None:
        """The first operand is the callee."""
        made.type = self.type()
        self._group()
        if self.next == "asm":
            made.opcode = "asm"
            return
        made.operands = [self.value(POINTER)]
        self.skip("(")
        while not self.skip(")"):
            kind, place = self.type(), len(made.operands)
            if kind.name == "metadata":
                return
            by_value, made.aligns[place] = self.attributes()
            if by_value is not None:
                made.by_value[place] = by_value
            made.operands.append(self.value(kind))
            self.skip(",")


def _starts_constant(word: str) -> bool:
    return word in _WORDS or word in _OTHER_CONSTANTS or word in _EXPRESSIONS


def _bits(token: str, kind: Type) -> int:
    """A `float` is written as the `double` of its value."""
    if kind.name[0] == "i":
        return int(token) % (1 << int(kind.name[1:]))
    if token[:2] == "0x" and token[2] in "HRKLM":
        return int(token[3:], 16)
    wide = int(token, 16) if token[:2] == "0x" else struct.unpack("<Q", struct.pack("<d", float(token)))[0]
    if kind.name == "double":
        return wide
    if wide >> 52 & 0x7FF == 0x7FF:  # a conversion would change a signalling NaN
        return wide >> 63 << 31 | 0xFF << 23 | wide >> 29 & 0x7FFFFF
    return struct.unpack("<I", struct.pack("<f", *struct.unpack("<d", struct.pack("<Q", wide))))[0]
