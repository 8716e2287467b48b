"""Every exception and warning that users see, and the source positions that they quote."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass, field
from typing import Any, TypeVar

from simtjit.support.vendor_errors import PyptoProError


@dataclass(frozen=True)
class Position:
    """A place in the user's source. `caller` is the call that inlined the function, if any."""

    filename: str
    lineno: int
    column: int
    text: str
    function: str
    caller: Position | None = None
    core: str = field(default="", repr=False)  # whose code it is, where the kernel has a Cube section
    is_counted: bool = field(default=True, compare=False, repr=False)  # false for work that the chip does not do

    def describe(self, headline: str, *notes: str) -> str:
        source = self.text.strip()
        indent = len(self.text) - len(self.text.lstrip())
        lines = [f"{self.filename}:{self.lineno}:{self.column + 1}: {headline}"]
        if source:
            width = sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in self.text[indent : self.column])
            lines += [f"    {source}", "    " + " " * width + "^"]
        callee = self
        while callee.caller is not None:
            call = callee.caller
            lines.append(f"  note: `{callee.function}` is called at {call.filename}:{call.lineno}: {call.text.strip()}")
            callee = call
        if len(lines) > 13:
            lines[8:-4] = [f"  note: {len(lines) - 12} more calls lie between"]
        return "\n".join(lines + [f"  {note}" for note in notes if note])


def help_note(advice: str) -> str:
    return f"help: {advice}" if advice else ""


class Error(Exception):
    """The base of every error that simtjit raises."""

    __module__ = "simtjit"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (getattr(self, "_parents", (type(self),)), self.args), self.__dict__


class CompileError(Error):
    """The kernel is not valid. `filename` and `lineno` say where."""

    __module__ = "simtjit"
    filename: str
    lineno: int


class LaunchError(Error):
    """The geometry or the arguments of a launch are wrong. Nothing has run."""

    __module__ = "simtjit"


class KernelFault(Error):
    """A thread did something illegal. `block` and `thread` are linear numbers.

    `findings` has what the sanitizer had found by then, and is empty without it.
    """

    __module__ = "simtjit"
    kind: str
    filename: str
    lineno: int
    block: int
    thread: int
    findings: list[Any]


class HazardError(Error):
    """The sanitizer found an error. `findings` has its warnings and notes too."""

    __module__ = "simtjit"
    findings: list[Any]


class PortabilityWarning(UserWarning):
    """The kernel runs here, but may not on the chip."""

    __module__ = "simtjit"


class Refusal(Exception):
    """A broken rule, raised where no position is known. The front end or the launcher makes an `Error` of it."""

    def __init__(self, category: type[PyptoProError], message: str, advice: str = "") -> None:
        super().__init__(message)
        self.category, self.message, self.advice = category, message, advice

    def compile_error(self, position: Position, as_vendors: bool) -> CompileError:
        error = self._located(CompileError, position, as_vendors)
        error.filename, error.lineno = position.filename, position.lineno
        return error

    def launch_error(self, position: Position, as_vendors: bool) -> LaunchError:
        return self._located(LaunchError, position, as_vendors)

    def _located(self, base: type[E], position: Position, as_vendors: bool) -> E:
        kind: type[E] = also_being(base, self.category) if as_vendors else base
        return kind(position.describe(f"error: {self.message}", help_note(self.advice)))


E = TypeVar("E", bound=Error)


_combined: dict[tuple[type, type], type] = {}


def also_being(base: type[Error], category: type[PyptoProError]) -> Any:
    """Return a subclass of `base` that is the vendor's `category` too."""
    parents = base, category
    return _combined.setdefault(parents, type(base.__name__, parents, {"__module__": "simtjit", "_parents": parents}))


def _restore(parents: tuple[Any, ...], args: tuple[Any, ...]) -> Any:
    return (parents[0] if len(parents) == 1 else also_being(*parents))(*args)
