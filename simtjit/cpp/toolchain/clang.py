"""Runs the compiler on one unit. What it writes is cached by the compiler, the flags and every file that was read."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from simtjit.backend.jit import disk_cache
from simtjit.cpp.texts import identity
from simtjit.cpp.toolchain import compilers, headers, rewrites
from simtjit.cpp.toolchain.compilers import Compiler
from simtjit.cpp.toolchain.project import Project
from simtjit.support.errors import Error, Position, Refusal
from simtjit.support.vendor_errors import InvalidVal

_ALWAYS = (
    "-ffp-contract=off -fsigned-char -w -Wno-c++11-narrowing "
    "-ferror-limit=1 -fno-caret-diagnostics -fno-color-diagnostics"
)
_CUDA = (
    "-x cuda -std=c++17 -nogpuinc -nogpulib --cuda-path=/nonexistent -Xclang -target-sdk-version=12.0 -fuse-cuid=none"
)
# No pass may run: LLVM's inliner loses where lanes rejoin, and its promotion hides variables that nothing set.
_DEVICE = (
    "--cuda-device-only -S -emit-llvm -O0 -g -fstandalone-debug -fno-discard-value-names "
    "-fno-strict-float-cast-overflow -Xclang -disable-llvm-passes -Xclang -fbfloat16-excess-precision=none"
)
_HOST = "-c -fPIC -O1"
_REQUEST = "<request>"
_DIAGNOSTIC = re.compile(
    r"^(?:In file included from )?(.+?):(\d+):(?:(\d+): (?:fatal )?(error|note): (.*))?$", re.MULTILINE
)
_SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH")


class RequestError(Exception):
    """The error lies in the declaration that simtjit added."""


def device_code(project: Project, unit: str, request: str = "") -> str:
    """Return LLVM text. The declaration `request` follows the unit, and may name what is private."""
    flags = [*_CUDA.split(), *_DEVICE.split(), *["-fno-access-control"] * bool(request)]
    return compiled(project, unit, flags, request).decode(errors="replace")


def host_object(project: Project, unit: str, number: int | None) -> bytes:
    """A unit with kernels registers them under its `number`."""
    if number is None:
        return compiled(project, unit, ["-x", "c++", "-std=c++17", *_HOST.split()])
    return compiled(project, unit, [*_CUDA.split(), "--cuda-host-only", *_HOST.split()], binary=f"{number}\0")


def c_object(path: str) -> bytes:
    return compiled(Project([path], None, {}, ()), path, ["-x", "c", "-std=gnu17", *_HOST.split()])


def compiled(project: Project, unit: str, flags: Sequence[str], request: str = "", binary: str = "") -> bytes:
    compiler, folder = compilers.find(), disk_cache.folder()
    while True:
        files = sorted(
            (name, hashlib.sha256(each.content).hexdigest()) for name, each in list(project.texts.files.items())
        )
        setup = (
            compiler.identity,
            disk_cache.own_version(),
            headers.digest(),
            [os.environ.get(each) for each in _SEARCH_PATHS],
        )
        inputs = (
            unit,
            flags,
            request,
            binary,
            project.defines,
            project.include_dirs,
            files,
            project.redirects,
            unit.endswith(">") and project.folder,
        )
        key = hashlib.sha256(ascii((setup, inputs)).encode()).hexdigest()
        head, _, output = (disk_cache.read(folder, key) or b"").partition(b"\n")
        stamps, unseen = json.loads(head) if head else ({}, [])
        if not head or stamps != _stamps(stamps):
            output, read = _run(compiler, project, unit, flags, request, binary)
            unseen = [each for each in read if not _is_installed(compiler, each)]
            stamps = _stamps([*read, *project.rivals(unseen)])
            disk_cache.write(folder, key, json.dumps([stamps, unseen]).encode() + b"\n" + output)
        if not unseen:
            return output
        for path in unseen:  # a macro named them
            project.add(path)


def _stamps(paths: Iterable[str]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {path: [] for path in paths}
    for path in found:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            found[path] = [status.st_size, status.st_mtime_ns]
    return found


def _is_installed(compiler: Compiler, path: str) -> bool:
    """Whether a header belongs to the C++ library or the compiler."""
    home = os.path.dirname(os.path.realpath(compiler.path))
    is_library = re.search(r"/include/c\+\+/|/lib/(clang|gcc)/|/usr/include/|\.sdk/", path) is not None
    return is_library or (compiler.is_zig and os.path.realpath(path).startswith(home + os.sep))


def _run(
    compiler: Compiler, project: Project, unit: str, flags: Sequence[str], request: str, binary: str
) -> tuple[bytes, list[str]]:
    """Return the output, and the files that were read besides the project's and simtjit's."""
    with tempfile.TemporaryDirectory(prefix="simtjit-") as name:
        folder, text = Path(name), b""
        command = [*compiler.command(), *_ALWAYS.split(), *flags, f"-I{headers.FOLDER}"]
        command += [*(f"-I{each}" for each in project.include_dirs), *(f"-D{each}" for each in project.defines)]
        if "cuda" in flags:
            command += ["-include", str(headers.PRELUDE)]
        if any(b"AscendC" in each.content for each in project.texts.files.values()):
            command.append("-fdelayed-template-parsing")  # operators' templates name much that is never used
        defined = "".join(f"#define {each.replace('=', ' ', 1)}\n" for each in project.defines).encode(errors="replace")
        macros = rewrites.ubuf_macros(b"\n".join([defined, *(each.content for each in project.texts.files.values())]))
        if binary:
            (folder / "binary").write_text(binary, encoding="ascii")
            command += ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(folder / "binary")]
        for number, (path, each) in enumerate(list(project.texts.files.items())):
            content = rewrites.rewritten(each.content, macros, project.redirects.get(path, {}))
            if path.endswith(">"):
                text = f'#line 1 "{unit}"\n'.encode() + content
            else:
                (folder / str(number)).write_bytes(content)
                command += ["-Xclang", "-remap-file", "-Xclang", f"{path};{folder / str(number)}"]
        text += f'\n\n#line 1 "{_REQUEST}"\n{request}\n'.encode(errors="replace")
        command += [] if unit.endswith(">") else ["-Xclang", "-include", "-Xclang", unit]
        command += ["-MD", "-MV", "-MT", "out", "-MF", str(folder / "read"), "-o", str(folder / "out"), "-"]
        ended = compilers.run(command, text, project.folder if os.path.isdir(project.folder) else None)
        read = _prerequisites(folder / "read", project, (name, str(headers.FOLDER)))
        if ended.returncode and all(_is_installed(compiler, each) for each in read):
            raise _failure(compiler, project, unit, os.fsdecode(ended.stderr))
        if not ended.returncode and not (folder / "out").exists():
            raise _failure(compiler, project, unit, "it wrote nothing")
        return b"" if ended.returncode else (folder / "out").read_bytes(), read


def _prerequisites(rule: Path, project: Project, own: tuple[str, ...]) -> list[str]:
    text = os.fsdecode(rule.read_bytes()) if rule.exists() else ""
    names = (quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^\s\\]+)', text.partition(":")[2]))
    paths = (os.path.join(project.folder, each) for each in names)
    return [
        each
        for each in paths
        if not each.startswith(own) and os.path.isfile(each) and identity(each) not in project.texts.files
    ]


def _failure(compiler: Compiler, project: Project, unit: str, said: str) -> Exception:
    """Report clang's first error at the nearest line of the user's."""
    found = _DIAGNOSTIC.findall(said)
    first = next((place for place, each in enumerate(found) if each[3] == "error"), None)
    if first is None or "simtjit needs clang" in said:
        advice = f"simtjit needs clang {compilers.OLDEST} or later; {compilers.INSTALL} to get one"
        return Error(f"{compiler.path} failed: {said.strip()[-2000:]}\n{advice}")
    filename, _, _, _, message = found[first]
    notes = list(itertools.takewhile(lambda each: each[3] != "error", found[first + 1 :]))
    if filename == _REQUEST:
        return RequestError(message)
    places = [
        found[first],
        *(each for each in notes if re.search("requested here|in call|called by", each[4])),
        *reversed(found[:first]),
        *notes,
    ]
    positions = (
        project.texts.position(os.path.join(project.folder, name), int(line), int(column or 0), "", None)
        for name, line, column, _, _ in places
    )
    position = next(filter(None, positions), Position(unit, 1, 0, "", ""))
    if rewrites.NO_ARGUMENT in message:
        message = "simtjit cannot follow `__ubuf__` into a template; write it there, or pass the pointer's type"
    error = Refusal(InvalidVal, message, _advice(message)).compile_error(position, as_vendors=False)
    own = [
        f"\n  note: {name}:{line}: {text}"
        for name, line, _, kind, text in notes
        if kind and project.texts.find(os.path.join(project.folder, name))
    ]
    error.args = (error.args[0] + "".join(own[:4]),)
    return error


def _advice(message: str) -> str:
    if "file not found" in message:
        return "add its folder to `include_dirs`, or with `-I`"
    if re.search("undeclared identifier|no (member|template|type) named|unknown type name", message):
        return "if that is one of Ascend C's names, simtjit does not implement it"
    return "mark the function `__aicore__` or `__simt_callee__`" if "__host__ function" in message else ""
