"""Which compiler runs, and with which C++ library and linker. Choosing one starts no process."""

from __future__ import annotations

import functools
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from simtjit.support.errors import Error
from simtjit.support.settings import setting

OLDEST = 19  # earlier ones write debug records in another form
INSTALL = "run `pip install 'simtjit[cpp]'`"


class Compiler(NamedTuple):
    path: str
    system_linker: str | None  # g++, whose library is then used too

    @property
    def is_zig(self) -> bool:
        return os.path.basename(self.path).removesuffix(".exe") == "zig"

    @property
    def identity(self) -> str:
        status = os.stat(self.path)
        return repr((self, status.st_size, status.st_mtime_ns))

    @property
    def _zig_target(self) -> list[str]:
        return ["-target", f"{platform.machine()}-linux-gnu.2.28"] if sys.platform == "linux" else []

    def command(self) -> list[str]:
        if not self.is_zig:
            return [self.path, "--driver-mode=g++"]
        resources = os.path.join(os.path.dirname(os.path.realpath(self.path)), "lib")
        own = [] if self.system_linker else _zig_library(self.path, *self._zig_target)
        return [self.path, "clang", "--driver-mode=g++", "-resource-dir", resources, *own]  # `zig c++` rejects CUDA

    def link_command(self) -> list[str]:
        if not self.is_zig:  # one from conda has a newer C++ library than the system's
            return [*self.command(), "-Xlinker", "-rpath", "-Xlinker", f"{os.path.dirname(self.path)}/../lib"]
        return [self.system_linker] if self.system_linker else [self.path, "c++", *self._zig_target, "-w"]


def find() -> Compiler:
    linker = shutil.which("g++")
    if (chosen := setting("clang")) is not None:
        if (path := shutil.which(os.path.expanduser(chosen))) is None:
            raise Error(
                f"the option `clang` names {chosen!r}, which is no program; correct it, or unset it and {INSTALL}"
            )
        return Compiler(os.path.abspath(path), linker)
    package = importlib.util.find_spec("ziglang")
    bundled = package and package.origin and shutil.which("zig", path=os.path.dirname(package.origin))
    names = (*(f"clang++-{version}" for version in range(30, OLDEST - 1, -1)), "clang++", "clang")
    if (path := bundled or next(filter(None, map(shutil.which, names)), None)) is None:
        raise Error(f"Ascend C source needs a C++ compiler: {INSTALL}, or install clang {OLDEST} or later")
    return Compiler(path, linker)


def run(
    command: Sequence[str], text: bytes = b"", folder: str | None = None, **environment: str
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            command, input=text, capture_output=True, cwd=folder, env=os.environ | environment, check=False
        )
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error.strerror}") from None


@functools.cache
def _zig_library(zig: str, *target: str) -> list[str]:
    """Return the flags with which `zig c++` finds its own libc++ and C headers."""
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "empty.cpp"), "w", encoding="ascii") as file:
            file.write(f"// {os.urandom(8).hex()}\n")  # zig prints nothing for a file that it has cached
        said = os.fsdecode(run([zig, "c++", *target, "-c", "empty.cpp"], folder=folder, ZIG_VERBOSE_CC="1").stderr)
    flags = [f"-{each.strip()}" for each in said.split(" -")]  # a path may hold spaces
    return [
        each.replace("-isystem ", "-isystem") for each in flags if each.startswith(("-nostdinc", "-isystem ", "-D_"))
    ]
