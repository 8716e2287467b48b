"""The `simtjit` command. Each subcommand imports only what it needs."""

from __future__ import annotations

import argparse
import bdb
import contextlib
import os
import sys
import types
from collections.abc import Sequence
from pathlib import Path

import simtjit
from simtjit.settings import setting, using_tool_everywhere

FAILED, MISUSED = 1, 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="simtjit", description=simtjit.__doc__)
    parser.add_argument("--version", action="version", version=f"simtjit {simtjit.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser("run", help="run a Python file, with `pypto_pro` resolving to simtjit")
    run.set_defaults(action=_run)
    run.add_argument("--sanitize", action="store_true", help="report races and other hazards; exit with 1 on an error")
    run.add_argument("--json", metavar="PATH", help="write the sanitizer's findings there too; `-` is standard output")
    run.add_argument("--debug", action="store_true", help="stop in the debugger at the first line of a kernel")
    run.add_argument(
        "--break", dest="breaks", action="append", default=[], metavar="[FILE:]LINE", help="stop there instead"
    )
    run.add_argument("--block", type=_natural, help="the block to stop in (default 0)")
    run.add_argument("--warp", type=_natural, help="the warp to stop in (default 0)")

    profile = commands.add_parser("profile", help="run a Python file, and print each kernel's counters and worst lines")
    profile.set_defaults(action=_profile)
    profile.add_argument(
        "-o", "--output", action="append", default=[], metavar="PATH", help="save as .json, .html or .lcov"
    )
    for command in (run, profile):
        command.add_argument("file", metavar="FILE", type=_existing)
        command.add_argument("arguments", metavar="ARG", nargs=argparse.REMAINDER, help="passed on in `sys.argv`")

    compare = commands.add_parser(
        "compare", help="compare two saved profiles in Markdown; exit with 1 if a counter grew"
    )
    compare.set_defaults(action=_compare)
    for name in ("before", "after"):
        compare.add_argument(name, metavar=f"{name.upper()}.json", type=_existing)
    compare.add_argument(
        "--budget",
        action="append",
        default=[],
        type=_budget,
        metavar="[COUNTER=]SHARE",
        help="allowed growth, such as 0.05",
    )

    commands.add_parser("demo", help="run, check and profile a small kernel").set_defaults(action=_demo)

    cache = commands.add_parser("cache", help="show the disk cache of compiled kernels, or clear it")
    cache.set_defaults(action=_cache)
    cache.add_argument("what", nargs="?", choices=("show", "clear"), default="show")
    cache.add_argument("--clear", action="store_true", help="the same as `clear`")
    return parser


def _show(report: object) -> None:
    """Source lines may hold characters that the output's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(str(report).encode(encoding, "backslashreplace").decode(encoding))


def _existing(path: str) -> str:
    if not os.path.isfile(path):
        raise argparse.ArgumentTypeError(f"there is no file {path!r}")
    return path


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")
    return int(text)


def _budget(text: str) -> tuple[str, float]:
    counter, _, share = text.rpartition("=")
    try:
        return counter or "*", float(share.removesuffix("%")) / (100 if share.endswith("%") else 1)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share, such as 0.05 or barriers=10%") from None


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    given = _parser().parse_args(words)
    if "arguments" in given and words[-len(given.arguments) - 1] == "--":  # argparse has dropped it
        given.arguments.insert(0, "--")
    try:
        return given.action(given)
    except (simtjit.Error, OSError) as error:
        print(f"simtjit: error: {error}", file=sys.stderr)
        return MISUSED


def _run(given: argparse.Namespace) -> int:
    with contextlib.ExitStack() as tools:
        if given.debug or given.breaks or given.block is not None or given.warp is not None:
            from simtjit.debugger.session import Debugger

            block = setting("debug_block") if given.block is None else given.block
            warp = setting("debug_warp") if given.warp is None else given.warp
            breaks = [each if ":" in each else f"{os.path.abspath(given.file)}:{each}" for each in given.breaks]
            debugger = Debugger(block, warp, breaks, stop_at_once=given.debug and not breaks)
            tools.enter_context(using_tool_everywhere("watcher", debugger))
            tools.callback(debugger.say_if_never_stopped)
        return _sanitize(given) if given.sanitize or given.json else _execute(given)


def _sanitize(given: argparse.Namespace) -> int:
    from simtjit.sanitizer.report import Report

    os.environ["SIMTJIT_SANITIZE"] = "1"  # for the processes that the program starts
    destination = given.json and given.json != "-" and Path(given.json).absolute()
    with using_tool_everywhere("sanitizer", report := Report()):
        status = _execute(given)
    sys.stdout.flush()
    print(report, file=sys.stderr)
    if destination:
        destination.write_text(report.to_json(), encoding="utf-8")
    elif given.json:
        print(report.to_json(), end="")
    return status or (FAILED if report.errors else 0)


def _profile(given: argparse.Namespace) -> int:
    from simtjit.profiler.profiles import Profile, check_destination

    destinations = [check_destination(each).absolute() for each in given.output]
    with using_tool_everywhere("profiler", profile := Profile()):
        status = _execute(given)
    _show(profile)
    for destination in destinations:
        profile.save(destination)
    return status


def _compare(given: argparse.Namespace) -> int:
    from simtjit.profiler import comparison

    before, after = (simtjit.load_profile(each).launches for each in (given.before, given.after))
    changes = comparison.changes(before, after, dict(given.budget))
    _show(comparison.as_markdown(before, after, changes))
    return FAILED if any(change.is_over_budget for change in changes) else 0


def _demo(given: argparse.Namespace) -> int:
    from simtjit import demo

    return 0 if demo.main() else FAILED


def _cache(given: argparse.Namespace) -> int:
    from simtjit.backend import disk_cache

    folder, clears = disk_cache.folder(), given.clear or given.what == "clear"
    if clears:
        print(f"removed {len(disk_cache.clear(folder))} entries")
    entries = disk_cache.entries(folder)
    used = sum(entry.size for entry in entries) / disk_cache.MEBIBYTE
    print(f"{folder}: {len(entries)} entries, {used:.1f} of {setting('cache_size'):g} MiB")
    return FAILED if clears and entries else 0


def _execute(given: argparse.Namespace) -> int:
    """Run the file as `python` would, and return its exit status."""
    simtjit.install()
    path = os.path.abspath(given.file)
    sys.argv = [given.file, *given.arguments]
    sys.path[0] = os.path.dirname(os.path.realpath(path))
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = path
    try:
        exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
    except bdb.BdbQuit:
        pass
    except Exception as error:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
    else:
        return 0
    return FAILED
