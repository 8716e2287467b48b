"""The `simtjit` command."""

from __future__ import annotations

import argparse
import os
import sys
import types
from collections.abc import Sequence

import simtjit
from simtjit.settings import setting


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="simtjit", description=simtjit.__doc__)
    parser.add_argument("--version", action="version", version=f"simtjit {simtjit.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run a Python file, with `pypto_pro` resolving to simtjit")
    run.add_argument("file", metavar="FILE")
    run.add_argument("arguments", metavar="ARG", nargs=argparse.REMAINDER, help="passed on in `sys.argv`")
    cache = commands.add_parser("cache", help="show the disk cache of compiled kernels, or clear it")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    cache.add_argument("--clear", action="store_true", help="the same as `clear`")
    words = list(sys.argv[1:] if argv is None else argv)
    given = parser.parse_args(words)
    if given.command == "cache":
        return _cache(given.clear or given.action == "clear")
    if not os.path.isfile(given.file):
        run.error(f"there is no file {given.file!r}")
    return _run(given.file, words[words.index(given.file, 1) + 1 :])  # argparse would drop a `--`


def _cache(clear: bool) -> int:
    from simtjit.backend import disk_cache

    folder = disk_cache.folder()
    if clear:
        print(f"removed {len(disk_cache.clear(folder))} entries")
    entries = disk_cache.entries(folder)
    used = sum(entry.size for entry in entries) / disk_cache.MEBIBYTE
    print(f"{folder}: {len(entries)} entries, {used:.1f} of {setting('cache_size'):g} MiB")
    return int(clear and bool(entries))


def _run(file: str, arguments: list[str]) -> int:
    simtjit.install()
    path = os.path.abspath(file)
    sys.argv = [file, *arguments]
    sys.path[0] = os.path.dirname(os.path.realpath(path))
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = path
    try:
        with open(path, "rb") as source:
            code = compile(source.read(), path, "exec", dont_inherit=True)
        exec(code, vars(module))
    except Exception as error:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0
