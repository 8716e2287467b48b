"""Gets a program's machine code: from this process, from the disk cache, or by compiling it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import hashlib
import importlib.util
import json
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from simtjit.backend.codegen import abi
from simtjit.backend.codegen.module import Layout, Lowered, lower
from simtjit.backend.jit import disk_cache, loader
from simtjit.backend.jit.child_compiler import LARGE_TEXT, object_code_from_child
from simtjit.backend.jit.loader import Part
from simtjit.backend.jit.target import target
from simtjit.execution.launch import ARRAYS_OVERLAP, BARRIER_SKIPPED, BARRIERS_DIFFER, DEADLOCKED, TIMED_OUT
from simtjit.ir.fingerprint import Fingerprint
from simtjit.ir.nodes import Program
from simtjit.passes.pipeline import is_stopgap, optimise
from simtjit.passes.versions import Assumptions
from simtjit.support.compiling import compile_lock
from simtjit.support.dtypes import named
from simtjit.vector.code import Unit


class Recipe(NamedTuple):
    """What decides the code, apart from the program."""

    assumptions: Assumptions | None
    disabled: Collection[str]
    seeded: bool


@dataclass(frozen=True)
class Build:
    symbol: str
    layout: Layout


_headers: dict[str, dict[str, Any]] = {}  # of what is loaded, by key


def build(program: Program, recipe: Recipe) -> Build:
    fingerprint = Fingerprint(program)
    key = _key(fingerprint.digest, (recipe.assumptions, sorted(recipe.disabled), recipe.seeded))
    symbol, folder = f"simtjit_{key[:32]}", disk_cache.folder()
    stored = disk_cache.read(folder, key)
    with compile_lock:
        if stored is not None and key not in _headers:
            _headers[key] = _load_stored(stored)
        elif key not in _headers:
            with _collector_paused():
                _, lowered = optimise_and_lower(program, recipe, symbol)
                _compile(symbol, lowered.unit)
            _headers[key] = _described(lowered.layout, fingerprint)
    if stored is None:
        disk_cache.write(folder, key, _stored(symbol, _headers[key]))
    return Build(symbol, _layout(_headers[key], fingerprint))


def build_function(name: str, define: Callable[[Unit, str], object]) -> int:
    """Return the address of scalar code of simtjit's own. `define` adds it to a module, under the given symbol."""
    key, folder = _key(name, ()), disk_cache.folder()
    symbol, stored = f"simtjit_{key[:32]}", disk_cache.read(folder, key)
    with compile_lock:
        if stored is not None:
            _load_stored(stored)
        else:
            from simtjit.backend.jit import compiler

            define(unit := Unit(target().features), symbol)
            loader.load(Part(symbol, compiler.object_code(str(unit.module), is_scalar=True), (), unit.externals()))
            disk_cache.write(folder, key, _stored(symbol, {}))
    return loader.address_of(symbol)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes enough objects to set off a full collection, which can take longer than the compilation."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def optimise_and_lower(program: Program, recipe: Recipe, symbol: str) -> tuple[Program, Lowered]:
    assumptions, disabled, seeded = recipe
    program = optimise(program, disabled, assumptions)
    return program, lower(program, symbol, target().features, disabled, seeded, is_stopgap(disabled, assumptions))


def _key(content: str, terms: tuple[Any, ...]) -> str:
    versions = disk_cache.own_version(), _numba_version(), abi.OBJECT_HEAD
    return hashlib.sha256(repr((content, terms, target(), versions)).encode()).hexdigest()


@functools.cache
def _numba_version() -> str:
    """Read it from the package's files: importing numba takes longer than all the rest of a warm start."""
    spec = importlib.util.find_spec("numba")
    try:
        with open(os.path.join(os.path.dirname((spec and spec.origin) or ""), "_version.py"), "rb") as file:
            return hashlib.sha256(file.read()).hexdigest()
    except OSError:
        return str(importlib.import_module("numba").__version__)


def _compile(symbol: str, unit: Unit) -> None:
    from simtjit.backend.jit import compiler  # loads numba

    for name, define in unit.routines.items():
        if name not in loader.loaded:
            _compile(name, define())
    text = str(unit.module)
    code = (len(text) > LARGE_TEXT and object_code_from_child(text)) or compiler.object_code(text)
    loader.load(Part(symbol, code, tuple(unit.routines), unit.externals()))


def _parts(symbol: str) -> Iterator[Part]:
    """Yield a loaded part after all those that it needs."""
    for name in loader.loaded[symbol].routines:
        yield from _parts(name)
    yield loader.loaded[symbol]


def _stored(symbol: str, header: dict[str, Any]) -> bytes:
    """An entry is a line of JSON and then the object code, with that of the routines, so that it stands alone."""
    parts = list(dict.fromkeys(_parts(symbol)))
    index = [(part.symbol, len(part.code), part.routines, part.externals) for part in parts]
    return b"".join([json.dumps([header, index]).encode(), b"\n", *(part.code for part in parts)])


def _load_stored(stored: bytes) -> dict[str, Any]:
    line, _, code = stored.partition(b"\n")
    header, index = json.loads(line)
    for symbol, size, routines, externals in index:
        loader.load(Part(symbol, code[:size], tuple(routines), tuple(externals)))
        code = code[size:]
    return header


def _problems(fingerprint: Fingerprint) -> list[Any]:
    return [BARRIER_SKIPPED, BARRIERS_DIFFER, DEADLOCKED, TIMED_OUT, ARRAYS_OVERLAP, *fingerprint.attributes]


def _described(layout: Layout, fingerprint: Fingerprint) -> dict[str, Any]:
    """Positions and messages are stored as places in the program, so a cached kernel reports its current lines."""
    positions = {position: place for place, position in enumerate(fingerprint.positions)}
    problems = {id(attrs): place for place, attrs in enumerate(_problems(fingerprint))}
    return {
        **{field.name: getattr(layout, field.name) for field in dataclasses.fields(layout)},
        "points": [
            (positions[a], problems[id(ARRAYS_OVERLAP if b == ARRAYS_OVERLAP else b)], [dtype.name for dtype in c])
            for a, b, c in layout.points
        ],
        "barriers": [positions[each] for each in layout.barriers],
    }


def _layout(header: dict[str, Any], fingerprint: Fingerprint) -> Layout:
    positions, problems = fingerprint.positions, _problems(fingerprint)
    points = [abi.ReportPoint(positions[a], problems[b], tuple(map(named, c))) for a, b, c in header["points"]]
    return Layout(**{**header, "points": points, "barriers": [positions[each] for each in header["barriers"]]})
