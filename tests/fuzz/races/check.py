import numpy as np

import simtjit
from simtjit.support.settings import using_tool
from tests.fuzz.races.judge import Judge
from tests.fuzz.races.programs import PARAMETERS, program_of
from tests.support import kernel_of
from tests.tools.sanitizer.support import findings_of


def check(seed, compiles):
    """Return "racy" or "clean"; raise if the sanitizer has a false alarm or a miss, or its engines differ."""
    body, blocks, threads = program_of(seed)
    kernel, judge = kernel_of(PARAMETERS, body), Judge(blocks, threads)
    options = {"schedule_seed": seed if seed % 3 == 0 else None, "timeout": 60}

    def launch():
        kernel[blocks, threads](*np.zeros((5, 384), np.int32))

    with using_tool("watcher", judge), simtjit.options(**options):
        launch()
    found = findings_of(launch, engine="reference", **options)
    # A block of 64 threads leaves the ends of its shared arrays unwritten.
    errors = [each for each in found if each.severity == "error" and each.kind != "uninitialized-read"]
    reported = [frozenset({each.lineno, each.other_lineno}) for each in errors]
    false = [
        each for each, lines in zip(errors, reported, strict=True) if each.kind != "race" or lines not in judge.races
    ]
    assert not false, f"a false alarm: {false[0]}"
    missed = {
        element: line for element, line in judge.first_races.items() if not any(line in each for each in reported)
    }
    assert not missed, f"missed, by element and line: {missed}"
    if compiles:
        compiled = findings_of(launch, **options)
        assert [each.as_dict() for each in compiled] == [each.as_dict() for each in found], "the engines differ"
    return "racy" if judge.races else "clean"
