"""`simtjit.load`: the kernels and structs of Ascend C source, for Python."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from simtjit.cpp.kernel import CppKernel
from simtjit.cpp.llvm.module import Function, Global, named_in
from simtjit.cpp.llvm.syntax import Operand
from simtjit.cpp.source import CppSource, DeviceCode
from simtjit.cpp.structs import StructType, numpy_dtype
from simtjit.cpp.toolchain.clang import RequestError, device_code
from simtjit.cpp.toolchain.project import Project
from simtjit.support.errors import CompileError, Error

Path = str | os.PathLike[str]
_WANTED = "__simtjit_wanted"


class UnknownName(CompileError, AttributeError, KeyError):
    __module__ = "simtjit"
    __str__ = BaseException.__str__


def load(
    path: Path | Iterable[Path] | None = None,
    *,
    source: str | None = None,
    defines: Mapping[str, Any] | None = None,
    include_dirs: Path | Iterable[Path] = (),
) -> Module:
    """Compile Ascend C files, or the text `source`. The result has their kernels and SIMT functions by name."""
    if (path is None) == (source is None):
        raise Error("`load` takes a path, a list of paths, or `source=`")
    return Module(Project(_listed(path), source, defines or {}, _listed(include_dirs)))


def _listed(paths: Any) -> list[str]:
    listed = (
        []
        if paths is None
        else paths
        if isinstance(paths, Iterable) and not isinstance(paths, (str, bytes))
        else [paths]
    )
    try:
        return list(map(os.fsdecode, listed))
    except TypeError as error:
        raise Error(f"`load` takes paths: {error}") from None


class Module:
    """`module.name` and `module["ops::name<half, 8>"]` are kernels. It keeps the files as it first read them."""

    def __init__(self, project: Project) -> None:
        self._project, self._kernels, self._structs = project, dict[str, CppKernel](), dict[str, StructType]()
        self._code = DeviceCode([device_code(project, each) for each in project.units], project.texts)

    def __repr__(self) -> str:
        return f"<simtjit module of {', '.join(self._project.units)}>"

    def __dir__(self) -> list[str]:
        return sorted({"struct", *(name for name, _, _ in self._launchable() if name.isidentifier())})

    def __getattr__(self, name: str) -> CppKernel:
        if name.startswith("__") or name in ("_project", "_kernels"):  # Python's own, or asked while unpickling
            raise AttributeError(name)
        return self[name]

    __iter__ = None  # or Python would iterate through `__getitem__`

    def __getitem__(self, name: str) -> CppKernel:
        if not isinstance(name, str):
            raise self._unknown(f"a kernel's name is a string, not a `{type(name).__name__}`")
        if name not in self._kernels:
            self._kernels[name] = CppKernel(self._source(name))
        return self._kernels[name]

    def _launchable(self) -> Iterable[tuple[str, int, Function]]:
        for unit, module in enumerate(self._code.modules):
            for function in module.functions.values():
                if not function.annotations.keys().isdisjoint({"kernel", "vf"}):
                    yield module.debug.qualified_name(function.debug), unit, function

    def _source(self, name: str) -> CppSource:
        """An inline function or a template has no code until something takes its address."""
        found = {function.name: unit for each, unit, function in self._launchable() if each == name}
        if len(found) == 1:
            return CppSource(self._code, *reversed(found.popitem()))  # type: ignore[arg-type]
        code, unit, wanted = self._request(name, f"__device__ auto* {_WANTED} = &{name};")
        symbol = named_in(wanted.initial) if wanted.initial else ""
        for place, module in enumerate(code.modules):
            function = module.functions.get(symbol)
            if function and (place == unit or not function.is_private):
                if function.annotations.keys().isdisjoint({"kernel", "vf"}):
                    break
                return CppSource(code, place, symbol)
        raise self._unknown(f"`{name}` is not defined as a `__global__` kernel or a `__simt_vf__` function")

    def struct(self, name: str) -> StructType:
        """Return a struct's type. Calling that makes one for a kernel's argument, and NumPy takes it as a dtype."""
        if name not in self._structs:
            alias = f"using __simtjit_type = {name};"
            try:
                _, _, wanted = self._request(name, f"{alias} __device__ __simtjit_type {_WANTED}{{}};")
            except UnknownName:  # it may have no constant default
                holder = "struct __simtjit_holder { __simtjit_type only; };"
                _, _, wanted = self._request(name, f"{alias} {holder} __device__ __simtjit_holder* {_WANTED};")
            assert wanted.debug is not None
            kind = wanted.module.debug.variable(wanted.debug).type
            defaults = bytearray((kind := kind.element.members[0].type if kind.kind == "pointer" else kind).size)
            if kind.kind != "struct":
                raise self._unknown(f"`{name}` is not a struct")
            _write(defaults, 0, wanted.initial)
            self._structs[name] = StructType(name, numpy_dtype(kind), bytes(defaults), kind.has_bit_fields)
        return self._structs[name]

    def _request(self, name: str, declaration: str) -> tuple[DeviceCode, int, Global]:
        """Compile a declaration after each unit in turn, until one knows the name."""
        project, problem = self._project, "the source has no such name"
        words = re.findall(r"[^\W\d]\w*", name.partition("<")[0]) if isinstance(name, str) else []
        may_know = words and not re.search(r"[;#\n]", name) and project.mentions(words[-1])
        for unit, path in enumerate(project.units if may_know else ()):
            try:
                text = device_code(project, path, declaration)
            except RequestError as error:
                problem = problem if unit and "undeclared" in str(error) else str(error)
                continue
            code = DeviceCode([*self._code.units[:unit], text, *self._code.units[unit + 1 :]], project.texts)
            if isinstance(wanted := code.modules[unit].symbol(_WANTED), Global):
                return code, unit, wanted
        is_template = "overloaded" in problem
        advice = f'; give a template its arguments, as in `module["{name}<float>"]`' if is_template else ""
        known = ", ".join(sorted({f"`{each}`" for each, _, _ in self._launchable()}))
        raise self._unknown(f"cannot take `{name}`: {problem}{advice or f'; it has {known}' * bool(known)}")

    def _unknown(self, message: str) -> UnknownName:
        error = UnknownName(f"{self._project.units[0]}: {message}")
        error.filename, error.lineno = self._project.units[0], 1
        return error


def _write(content: bytearray, start: int, initial: Operand | None) -> None:
    if initial is not None and initial.kind == "members":
        for place, member in enumerate(initial.content):
            _write(content, start + initial.type.member(place)[0], member)
    elif initial is not None and initial.kind in ("bits", "bytes") and initial.content:
        size = initial.type.size
        content[start : start + size] = (
            initial.content.to_bytes(size, "little") if initial.kind == "bits" else initial.content
        )
