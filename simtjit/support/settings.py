"""The options of a launch: defaults, the environment, and `simtjit.options`."""

from __future__ import annotations

import math
import numbers
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from simtjit.support.cpus import usable_cpus
from simtjit.support.errors import Error
from simtjit.support.text import shown

IMPORTED_AT = time.time()
MAX_WORKERS = 1024  # more would gain nothing, and the system may refuse the threads
ENGINES = ("compiled", "reference")
OPTIMISATIONS = (
    *("selects", "ranges", "uniformity", "strides", "narrowing"),
    *("speculation", "unrolling", "butterflies", "segments", "sinking", "versions"),
    *("single_lane", "gathers", "rematerialisation", "aggregation", "prefetch"),
    *("privatisation", "fast_launch", "exact_values", "reciprocals", "hoisting", "windows", "stairs"),
    *("interchange", "promotion", "warp_loops", "padding", "batching", "guards", "transposition"),
)


class OptionError(Error, ValueError, TypeError):
    """An option's name is unknown or its value is bad."""


@dataclass(frozen=True)
class Option:
    expected: str
    default: Callable[[], Any]
    accepts: Callable[[Any], bool]
    parse: Callable[[str], Any]
    normalise: Callable[[Any], Any] = lambda value: value


def _is_integer(value: Any) -> bool:
    """Seeds and messages spell it out, which Python refuses beyond 4300 digits."""
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and bool(str(value))


def _is_count(value: Any) -> bool:
    return _is_integer(value) and int(value) > 0


def _is_place(value: Any) -> bool:
    return _is_integer(value) and int(value) >= 0


def _is_slack(value: Any) -> bool:
    return _is_place(value) and int(value) <= 4096


def _parse_switch(text: str) -> bool:
    return ("0", "1", "false", "true", "no", "yes", "off", "on").index(text.lower()) % 2 == 1


def _switch(default: bool) -> Option:
    return Option("True or False (1 or 0)", lambda: default, lambda value: value in (0, 1), _parse_switch, bool)


def _is_seed(value: Any) -> bool:
    return value is None or _is_integer(value)


def _is_timeout(value: Any) -> bool:
    return value is None or (isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value) > 0)


def _is_folder(value: Any) -> bool:
    return value is None or (
        isinstance(value, (str, os.PathLike)) and bool(os.fspath(value)) and b"\0" not in os.fsencode(value)
    )


def _absolute(folder: Any) -> str | None:
    return None if folder is None else os.path.abspath(os.path.expanduser(os.fsdecode(folder)))


def _is_size(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def _is_optimisation_set(value: Any) -> bool:
    return isinstance(value, (tuple, list, set, frozenset)) and all(name in OPTIMISATIONS for name in value)


OPTIONS = {
    "workers": Option("a positive integer", usable_cpus, _is_count, int, lambda count: min(int(count), MAX_WORKERS)),
    "engine": Option(" or ".join(map(repr, ENGINES)), lambda: "compiled", lambda value: value in set(ENGINES), str),
    "timeout": Option(
        "a positive number of seconds, or None",
        lambda: None,
        _is_timeout,
        float,
        lambda seconds: seconds and float(seconds),
    ),
    "schedule_seed": Option("an integer, or None", lambda: None, _is_seed, int, lambda seed: seed and int(seed)),
    "cores": Option("a positive integer", lambda: 56, _is_count, int, int),
    "plain_call_blocks": Option(
        "a positive integer, or None",
        lambda: None,
        lambda value: value is None or _is_count(value),
        int,
        lambda count: count and int(count),
    ),
    "cache_dir": Option("a path, or None", lambda: None, _is_folder, str, _absolute),
    "cache_size": Option("a number of MiB that is not negative", lambda: 512, _is_size, float, float),
    "clang": Option(
        "a command or a path, or None", lambda: None, _is_folder, str, lambda path: path and os.fsdecode(path)
    ),
    "allocation_slack": Option("a number of bytes from 0 to 4096", lambda: 0, _is_slack, int, int),
    "sanitize": _switch(default=False),
    "progress": _switch(default=True),
    "debug_block": Option("an integer that is not negative", lambda: 0, _is_place, int, int),
    "debug_warp": Option("an integer that is not negative", lambda: 0, _is_place, int, int),
    "disable": Option(
        f"a collection of names from {OPTIMISATIONS}",
        frozenset,
        _is_optimisation_set,
        lambda text: [name.strip() for name in text.split(",")],
        frozenset,
    ),
}

_overrides: ContextVar[Mapping[str, Any]] = ContextVar("simtjit_options", default=MappingProxyType({}))


_everywhere: Mapping[str, Any] = {}  # the tools that are on in every thread
_RAW_VARIABLES = [os.environ.encodekey(f"SIMTJIT_{name.upper()}") for name in OPTIONS]


def setting(name: str) -> Any:
    """Return the option's value for the current thread or task."""
    overrides = _overrides.get()
    if name in overrides:
        return overrides[name]
    option, variable = OPTIONS[name], f"SIMTJIT_{name.upper()}"
    text = os.environ.get(variable, "").strip()
    if not text:
        return option.default()
    try:
        return _checked(name, option.parse(text))
    except ValueError:
        raise OptionError(f"{variable} must be {option.expected}, not {shown(text)}") from None


def settings_token() -> object:
    """Return something that equals an earlier token only if every option is as it was."""
    try:  # the public way to read the environment costs more than a whole small launch
        return _overrides.get(), _everywhere, *map(os.environ._data.get, _RAW_VARIABLES)  # type: ignore[attr-defined]
    except AttributeError:
        return object()


def options(**values: Any) -> AbstractContextManager[None]:
    """Set options for the launches that the current thread or task makes inside a `with` block."""
    return _overridden({name: _checked(name, value) for name, value in values.items()})


def active_tool(name: str) -> Any:
    return _overrides.get().get(name, _everywhere.get(name))


def using_tool(name: str, tool: Any) -> AbstractContextManager[None]:
    return _overridden({name: tool})


@contextmanager
def using_tool_everywhere(name: str, tool: Any) -> Iterator[None]:
    global _everywhere
    outer, _everywhere = _everywhere, {**_everywhere, name: tool}
    try:
        yield
    finally:
        _everywhere = outer


@contextmanager
def _overridden(values: Mapping[str, Any]) -> Iterator[None]:
    token = _overrides.set({**_overrides.get(), **values})
    try:
        yield
    finally:
        _overrides.reset(token)


def _checked(name: str, value: Any) -> Any:
    if name not in OPTIONS:
        raise OptionError(f"there is no option `{name}`; the options are {', '.join(OPTIONS)}")
    option = OPTIONS[name]
    with suppress(OverflowError, TypeError, ValueError):  # from an array, or a number that no float holds
        if option.accepts(value):
            return option.normalise(value)
    raise OptionError(f"the option `{name}` must be {option.expected}, not {shown(value)}")
