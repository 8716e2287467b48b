"""`python -m bench.assembly [REVISION]` shows how the benchmark kernels' assembly differs from that revision's.

A refactoring must show no difference. Both sides run today's kernels, and nothing here knows simtjit's insides.
"""

import argparse
import difflib
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

ROOT = Path(__file__).parents[1]


def launches() -> Iterator[tuple[str, Callable[[], object]]]:
    import numpy as np

    from bench import strict
    from bench.published import CASES
    from bench.workloads import WORKLOADS
    from kernels.rmsnorm import COLUMNS, rmsnorm

    strict_forms = {kernel.name: kernel for kernel in strict.ENTRIES + strict.OUTER_KERNELS}
    for name, make in WORKLOADS.items():
        work = make()
        yield name, functools.partial(work.launch, *work.arguments)
        if kernel := strict_forms.get(name):
            launch = kernel[work.threads] if kernel in strict.ENTRIES else kernel[None, 56]
            yield f"strict {name}", functools.partial(launch, *work.arguments)
    rows = np.ones((64, COLUMNS), np.float32)
    yield "rmsnorm", functools.partial(rmsnorm, rows, rows[0], rows.copy())
    for case in (each for each in CASES if each.table in ("transpose", "banks", "grid size", "atomics")):
        yield f"published {case.name}", case.run


def listings() -> dict[str, str]:
    """Return the assembly of all that each launch compiles: its kernel, and the routines that it is first to need."""
    from llvmlite.binding import TargetMachine

    import simtjit

    found: dict[str, str] = {}
    emit_object = TargetMachine.emit_object

    def recording(machine: Any, module: Any) -> bytes:
        found[name] += without_names(machine.emit_assembly(module.clone()))
        return emit_object(machine, module)

    with (
        tempfile.TemporaryDirectory() as empty,
        simtjit.options(workers=1, cache_dir=empty, cache_size=0),
        mock.patch.object(TargetMachine, "emit_object", recording),
        mock.patch.object(sys, "executable", ""),  # so that no child process compiles
    ):
        for name, launch in launches():
            found[name] = ""
            launch()
    return {name: text for name, text in found.items() if text}


def without_names(assembly: str) -> str:
    """Symbols hold digests of simtjit's source, and the paths of its modules."""
    numbers: dict[str, int] = {}
    symbol = r'"simtjit[^"]*"|\bsimtjit[._][\w.]+'
    return re.sub(symbol, lambda found: f"symbol{numbers.setdefault(found[0], len(numbers))}", assembly)


def start(package_parent: Path, output: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "bench.assembly", "--save", str(output)]
    search_path = {"PYTHONPATH": os.pathsep.join([str(package_parent), str(ROOT)])}
    return subprocess.Popen(command, cwd=package_parent, env=os.environ | search_path)


def differences(before: dict[str, str], after: dict[str, str]) -> dict[str, str]:
    diffs = {
        name: "".join(difflib.unified_diff(*(each.get(name, "").splitlines(True) for each in (before, after)), name))
        for name in before | after
    }
    return {name: diff for name, diff in diffs.items() if diff}


def compare(revision: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        archive = subprocess.check_output(["git", "archive", revision, "simtjit"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        outputs = folder / "before.json", folder / "after.json"
        if any([each.wait() for each in (start(folder, outputs[0]), start(ROOT, outputs[1]))]):  # noqa: C419
            sys.exit("the kernels did not run")
        before, after = (json.loads(each.read_text(encoding="utf-8")) for each in outputs)
    changed = differences(before, after)
    print(*changed.values(), f"{len(changed)} of {len(before | after)} differ from {revision}", *changed, sep="\n")
    return not changed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.assembly", description=__doc__)
    parser.add_argument("revision", nargs="?", default="HEAD")
    parser.add_argument("--save", type=Path, metavar="FILE", help="only write the working tree's assembly, as JSON")
    given = parser.parse_args()
    if given.save:
        given.save.write_text(json.dumps(listings()), encoding="utf-8")
    else:
        sys.exit(not compare(given.revision))
