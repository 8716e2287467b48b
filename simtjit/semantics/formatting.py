"""The text of `print` and `printf`: constant pieces, and a field for each run-time value."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from simtjit.ir.nodes import Value
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Listed, Record, Scalar, class_of, describe, dtype_of, is_constant
from simtjit.semantics.views import View
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidType

_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(hh|h|ll|l|z)?(.?)", re.DOTALL)


class Placeholder(NamedTuple):
    """A run-time value. `spec` is for Python's `format`, or is a C conversion if it starts with `%`."""

    spec: str = ""

    def text(self, value: np.generic) -> str:
        if not self.spec:
            return str(value)
        is_whole = value.dtype.kind in "biu"
        number = int(value) if is_whole else float(value)
        if not self.spec.startswith("%") or len(self.spec) == 1:
            return format(number, self.spec)
        flags, length, kind = _CONVERSION.findall(self.spec)[0]
        if is_whole and kind in "diuxXoc":
            width = {"hh": 8, "h": 16, "": max(32, 8 * value.itemsize)}.get(length, 64)
            sign = 1 << (width - 1) if kind in "di" else 0
            number = (int(number) + sign) % (1 << width) - sign
            if kind != "c":
                return _integer(number, flags, kind)
        if kind == "p":
            return f"%{flags}s" % (hex(int(number) % (1 << 64)) if number else "(nil)")
        if kind == "c":
            number = int(number) % 256
        elif not math.isfinite(number):
            flags = flags.replace("0", "", 1) if re.match(r"[-+ #]*0", flags) else flags
        return f"%{flags}{kind}" % number


def _integer(number: int, spec: str, kind: str) -> str:
    """Python's `%` departs from C in its prefixes, its signs, and what a precision does."""
    flags, width, dot, precision = re.findall(r"([-+ #0]*)(\d*)(\.?)(\d*)", spec)[0]
    digits = format(abs(number), kind if kind in "xXo" else "d").lstrip("0").zfill(int(precision or 0) if dot else 1)
    if "#" in flags and kind == "o" and not digits.startswith("0"):
        digits = f"0{digits}"
    sign = "-" if number < 0 else next((each for each in "+ " if each in flags and kind in "di"), "")
    prefix, size = f"0{kind}" if "#" in flags and kind in "xX" and number else sign, int(width or 0)
    if "-" in flags:
        return (prefix + digits).ljust(size)
    return (prefix + digits.zfill(size - len(prefix) if "0" in flags and not dot else 0)).rjust(size)


class Text:
    """Collects the pieces of one line of output."""

    def __init__(self, context: TypingContext) -> None:
        self.context = context
        self.pieces: list[str | Placeholder] = []
        self.values: list[Value] = []

    def add(self, item: Any, spec: str = "") -> None:
        if isinstance(item, Scalar):
            self._try(Placeholder(spec), item)
            self.pieces.append(Placeholder(spec))
            self.values.append(self.context.value(item))
        elif isinstance(item, tuple) and not is_constant(item):
            names = item.names if isinstance(item, Record) else getattr(item, "_fields", ())
            is_named = isinstance(item, Record) or (names and not type(item).__module__.startswith("simtjit."))
            self.pieces.append(f"{class_of(item).__name__}(" if is_named else "[" if isinstance(item, Listed) else "(")
            for number, each in enumerate(item):
                self.pieces.append(", " * bool(number) + (f"{names[number]}=" if is_named else ""))
                self.add(each)
            self.pieces.append("]" if isinstance(item, Listed) else ",)" if len(item) == 1 and not is_named else ")")
        elif isinstance(item, View) or not is_constant(item):
            raise Refusal(InvalidType, f"cannot print {describe(item)}", "print single elements")
        else:
            try:
                self.pieces.append(format(item, spec))
            except (MemoryError, TypeError, ValueError) as error:
                raise Refusal(InvalidArgument, f"bad format for {describe(item)}: {error}") from None

    def _try(self, field: Placeholder, item: Scalar) -> None:
        try:
            field.text(np.zeros(1, item.dtype.numpy)[0])
        except (MemoryError, TypeError, ValueError) as error:
            raise Refusal(InvalidArgument, f"bad format for {describe(item)}: {error}") from None

    def template(self) -> str:
        """Return the text for `str.format`, with `{}` for each value."""
        return "".join(
            "{}" if isinstance(piece, Placeholder) else piece.replace("{", "{{").replace("}", "}}")
            for piece in self.pieces
        )

    def emit(self) -> None:
        self.context.builder.effect("print", *self.values, pieces=tuple(self.pieces))


def printf(context: TypingContext, fmt: Any, *args: Any) -> None:
    """Print as C does, once for each thread. Output appears when the launch ends, in order of block."""
    if not isinstance(fmt, str):
        raise Refusal(InvalidType, f"the format must be a constant string, not {describe(fmt)}")
    text, pending, at = Text(context), list(args), 0
    for match in _CONVERSION.finditer(fmt):
        text.add(fmt[at : match.start()])
        at, (flags, _, kind) = match.end(), match.groups()
        if kind == "%":
            text.add("%")
        elif not kind or kind not in "diuxXocfFeEgGsp":
            raise Refusal(InvalidArgument, f"`{match.group()}` is not a conversion that simtjit prints")
        elif not pending:
            raise Refusal(InvalidArgument, f"no argument is left for `{match.group()}`")
        elif kind == "s" and isinstance(pending[0], str):
            text.add(f"%{flags}s" % pending.pop(0))
        elif kind == "s" or dtype_of(pending[0]).floating != (kind in "fFeEgG"):
            raise Refusal(
                InvalidType, f"`{match.group()}` cannot print {describe(pending[0])}", "change the conversion"
            )
        else:
            text.add(context.scalar(pending.pop(0)), match.group())
    if pending:
        raise Refusal(InvalidArgument, f"the format has no conversion for {describe(pending[0])}")
    text.add(fmt[at:])
    text.emit()


def render(pieces: Sequence[str | Placeholder], values: Sequence[Any]) -> str:
    remaining = iter(values)
    return "".join(piece.text(next(remaining)) if isinstance(piece, Placeholder) else piece for piece in pieces)
