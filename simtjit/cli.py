"""The `simtjit` command. Each subcommand imports only what it needs."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import simtjit
from simtjit.compat import program
from simtjit.support.settings import OPTIONS, setting, using_tool_everywhere

FAILED, MISUSED = 1, 2
CPP_SUFFIXES = (".asc", ".cpp", ".cc", ".cxx", ".cce", ".h", ".hpp")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="simtjit", description=(simtjit.__doc__ or "").partition("\n")[0])
    parser.add_argument("--version", action="version", version=f"simtjit {simtjit.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser(
        "run", help="run an Ascend C program, or a Python one with `pypto_pro` resolving to simtjit"
    )
    run.set_defaults(action=_run)
    run.add_argument("--sanitize", action="store_true", help="report races and other hazards; exit with 1 on an error")
    run.add_argument("--json", metavar="PATH", help="write the sanitizer's findings there too; `-` is standard output")
    run.add_argument("--debug", action="store_true", help="stop in the debugger at the first line of a kernel")
    run.add_argument(
        "--break",
        dest="breaks",
        action="append",
        default=[],
        metavar="[FILE:]LINE[,CONDITION]",
        help="stop there instead, if the condition holds in any active lane",
    )
    run.add_argument("--block", type=_natural, help="the block to stop in (default 0)")
    run.add_argument("--warp", type=_natural, help="the warp to stop in (default 0)")

    profile = commands.add_parser("profile", help="run a program, and print each kernel's counters and worst lines")
    profile.set_defaults(action=_profile)
    profile.add_argument(
        "-o", "--output", action="append", default=[], metavar="PATH", help="save as .json, .html or .lcov"
    )
    for command in (run, profile):
        command.set_defaults(refuse=command.error)
        command.add_argument("-m", dest="module", metavar="MODULE", help="run this module, in place of FILE")
        command.add_argument(
            "-D",
            dest="defines",
            action="append",
            default=[],
            metavar="NAME=VALUE",
            help="define a macro of a C++ program",
        )
        command.add_argument(
            "-I", dest="include_dirs", action="append", default=[], metavar="DIR", help="look for its headers there too"
        )
        command.add_argument(
            "file",
            metavar="FILE",
            nargs="?",
            type=_existing,
            help="a script, folder or zip file; or a C++ file, which more may follow",
        )
        command.add_argument(
            "arguments", metavar="ARG", nargs="*", default=[], help="the program's own; for C++, they follow `--`"
        )

    compare = commands.add_parser(
        "compare", help="compare two saved profiles in Markdown; exit with 1 if anything is over budget"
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
        help="allowed growth, such as 0.05; the estimate has a limit only by name, as in estimated_us=0.1",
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
    if not os.path.exists(path):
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


def _parse(words: list[str]) -> argparse.Namespace:
    """The words after a program's name are its own, and argparse must not see them: some may look like simtjit's."""
    parser = _parser()
    for end, word in enumerate(words if words[:1] in (["run"], ["profile"]) else [], 1):
        if not word.startswith("-") or (word.startswith("-m") and word != "-m") or words[end - 2] == "--":
            given = parser.parse_args(words[:end])
            if given.file and not given.module and _is_cpp(given.file):
                return _parse_cpp(parser, words, end - 1)
            if (given.file or given.module) and (given.defines or given.include_dirs):
                given.refuse("-D and -I are for C++ programs")
            if given.file or given.module:
                given.program = program.UserProgram(given.module or given.file, bool(given.module), words[end:])
                return given
    given = parser.parse_args(words)
    if "refuse" in given:
        given.refuse("give a FILE, or -m MODULE")
    return given


def _is_cpp(path: str) -> bool:
    return path.lower().endswith(CPP_SUFFIXES) and not os.path.isdir(path)


def _parse_cpp(parser: argparse.ArgumentParser, words: list[str], first: int) -> argparse.Namespace:
    """As with a compiler, options may stand among the files."""
    from simtjit.cpp.host.program import CppProgram

    end = words.index("--", first) if "--" in words[first:] else len(words)
    given, rest = parser.parse_known_args(words[:end])
    for word in (files := [given.file, *given.arguments, *rest]):
        if not _is_cpp(word):
            given.refuse(f"{word!r} is no C++ file or option; put the program's own arguments after `--`")
    defines = {
        name: value if equals else "1" for name, equals, value in (each.partition("=") for each in given.defines)
    }
    given.program = CppProgram(files, defines, given.include_dirs, words[end + 1 :])
    return given


def main(argv: Sequence[str] | None = None) -> int:
    given = _parse(list(sys.argv[1:] if argv is None else argv))
    given.owns_process = argv is None
    with contextlib.ExitStack() as given.cleanups:
        try:
            status = given.action(given)
        except (simtjit.Error, OSError) as error:
            print(f"simtjit: error: {error}", file=sys.stderr)
            return MISUSED
    if status == program.INTERRUPTED:  # Python then ends by the signal, which tells a shell to stop too
        if given.owns_process:
            sys.excepthook = lambda *shown_already: None
        raise KeyboardInterrupt
    return status


def _run(given: argparse.Namespace) -> int:
    with contextlib.ExitStack() as tools:
        if given.debug or given.breaks or given.block is not None or given.warp is not None:
            from simtjit.tools.debugger.session import Debugger

            block = setting("debug_block") if given.block is None else given.block
            warp = setting("debug_warp") if given.warp is None else given.warp
            debugger = Debugger(block, warp, given.breaks, given.debug and not given.breaks, given.program.main_files())
            tools.enter_context(using_tool_everywhere("watcher", debugger))
            tools.callback(debugger.say_if_never_stopped)
        return _sanitize(given) if given.sanitize or given.json else _execute(given)


def _sanitize(given: argparse.Namespace) -> int:
    from simtjit.tools.sanitizer.report import Report

    os.environ["SIMTJIT_SANITIZE"] = "1"  # for the processes that the program starts
    destination = given.json and given.json != "-" and Path(given.json).absolute()
    if destination and destination.is_dir():
        raise simtjit.Error(f"--json needs a file's name, and {given.json!r} is a folder")
    with using_tool_everywhere("sanitizer", report := Report()):
        status = _execute(given)
    sys.stdout.flush()
    print(report, file=sys.stderr)
    if destination:
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.write_text(report.to_json(), encoding="utf-8")
    elif given.json:
        print(report.to_json(), end="")
    return status or (FAILED if report.errors else 0)


def _profile(given: argparse.Namespace) -> int:
    from simtjit.tools.profiler.profiles import Profile, check_destination

    destinations = [check_destination(each).absolute() for each in given.output]
    with using_tool_everywhere("profiler", profile := Profile()):
        status = _execute(given)
    _show(profile)
    for destination in destinations:
        profile.save(destination)
    return status


def _compare(given: argparse.Namespace) -> int:
    from simtjit.tools.profiler import comparison

    before, after = (simtjit.load_profile(each).launches for each in (given.before, given.after))
    changes = comparison.changes(before, after, dict(given.budget))
    _show(comparison.as_markdown(before, after, changes))
    return FAILED if any(change.is_over_budget for change in changes) else 0


def _demo(given: argparse.Namespace) -> int:
    from simtjit import demo

    return 0 if demo.main() else FAILED


def _cache(given: argparse.Namespace) -> int:
    from simtjit.backend.jit import disk_cache

    folder, clears = disk_cache.folder(), given.clear or given.what == "clear"
    if clears:
        print(f"removed {len(disk_cache.clear(folder))} entries")
    entries = disk_cache.entries(folder)
    used = sum(entry.size for entry in entries) / disk_cache.MEBIBYTE
    print(f"{folder}: {len(entries)} entries, {used:.1f} of {setting('cache_size'):g} MiB")
    return FAILED if clears and entries else 0


def _execute(given: argparse.Namespace) -> int:
    """Run the program to its very end, and return its exit status."""
    for name in OPTIONS:  # a bad variable is the command's error, not the program's
        setting(name)
    if isinstance(given.program, program.UserProgram):
        simtjit.install()
    status = given.program.run()
    if given.owns_process:
        program.finish()
        given.cleanups.enter_context(program.standard_streams())
    return status
