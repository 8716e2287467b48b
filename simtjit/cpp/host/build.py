"""Compiles a program's files: the device side to LLVM text, and the host side to an executable."""

from __future__ import annotations

import contextvars
import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from simtjit.backend.jit import disk_cache
from simtjit.cpp.source import DeviceCode
from simtjit.cpp.toolchain import clang, compilers
from simtjit.cpp.toolchain.project import Project
from simtjit.support.errors import CompileError
from simtjit.support.settings import setting

_RUNTIME = Path(__file__).with_name("runtime.c")


def build(project: Project, folder: Path) -> tuple[DeviceCode, Path]:
    with_kernels = [each for each in project.units if not project.is_plain_cpp(each)]
    numbers = {unit: number for number, unit in enumerate(with_kernels)}
    with ThreadPoolExecutor(setting("workers")) as pool:

        def start(job: Callable[..., Any], *arguments: Any) -> Any:
            return pool.submit(contextvars.copy_context().run, functools.partial(job, *arguments))

        device = [start(clang.device_code, project, each) for each in with_kernels]
        host = [start(clang.host_object, project, each, numbers.get(each)) for each in project.units]
        host.append(start(clang.c_object, str(_RUNTIME)))
        try:
            units, objects = ([each.result() for each in jobs] for jobs in (device, host))
        finally:
            pool.shutdown(cancel_futures=True)
    executable = folder / "program"
    executable.write_bytes(_linked(project, objects, folder))
    executable.chmod(0o700)
    return DeviceCode(units, project.texts), executable


def _linked(project: Project, objects: list[bytes], folder: Path) -> bytes:
    compiler = compilers.find()
    key = hashlib.sha256(
        ascii([compiler.identity, *(hashlib.sha256(each).digest() for each in objects)]).encode()
    ).hexdigest()
    if (cached := disk_cache.read(disk_cache.folder(), key)) is not None:
        return cached
    names = [f"{number}.o" for number in range(len(objects))]
    for name, content in zip(names, objects, strict=True):
        (folder / name).write_bytes(content)
    if compiler.is_zig and not compiler.system_linker and sys.stderr.isatty():
        print("simtjit: linking without g++, which takes a minute or two the first time", file=sys.stderr)
    ended = compilers.run(
        [*compiler.link_command(), *names, "-pthread", "-o", "linked"], folder=str(folder), LC_ALL="C"
    )
    if ended.returncode:
        raise _failure(project, os.fsdecode(ended.stderr))
    disk_cache.write(disk_cache.folder(), key, content := (folder / "linked").read_bytes())
    return content


def _failure(project: Project, said: str) -> CompileError:
    missing = list(dict.fromkeys(re.findall(r"undefined (?:reference to `|symbol: )([^'\n]+)", said)))
    if "main" in missing:
        problem = (
            "the program has no `main`; name all of its files, or call its kernels from Python with `simtjit.load`"
        )
    elif missing:
        problem = f"no file defines {', '.join(f'`{each}`' for each in missing[:8])}; name all of the program's files"
    else:
        problem = f"the program cannot be linked:\n{said.strip()[-2000:]}"
    error = CompileError(f"{project.units[0]}: {problem}")
    error.filename, error.lineno = project.units[0], 1
    return error
