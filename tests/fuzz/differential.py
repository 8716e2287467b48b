"""Runs one random kernel's launches on the reference engine, and compiled with all optimisations and with some off."""

import contextlib
import random
import warnings
from unittest import mock

import simtjit
from simtjit.backend.executor import engine, launch_cache, privatisation
from simtjit.runtime import copies
from simtjit.support.settings import OPTIMISATIONS
from tests.fuzz.generator import MOST_CORES, generate
from tests.fuzz.launches import launches
from tests.support import assert_same, define


@contextlib.contextmanager
def thresholds(choices):
    """The reference engine is too slow for large launches, so let small ones take the paths of those."""
    changes = []
    if choices.random() < 0.75:
        changes += [(engine, "WORK_PER_WORKER", 1), (launch_cache, "WORK_PER_WORKER", 1)]
        changes += [(privatisation, "_threads", lambda program, launch: 1 << 20)]
    if choices.random() < 0.25:
        changes += [(copies, "THREADS_WORTH_A_COPY", 1)]
    if choices.random() < 0.1:
        changes += [(copies, "WORK_WORTH_AN_EXACT_COPY", 0)]
    with contextlib.ExitStack() as stack:
        for change in changes:
            stack.enter_context(mock.patch.object(*change))
        yield


def outcome(kernel, launch, **options):
    """Return the fault's text, or else the memory."""
    try:
        with simtjit.options(cache_size=0, **options), warnings.catch_warnings():
            warnings.simplefilter("ignore", simtjit.PortabilityWarning)
            return launch.run(kernel)
    except simtjit.KernelFault as fault:
        return str(fault)


def assert_agree(actual, expected):
    if isinstance(expected, str) or isinstance(actual, str):
        actual, expected = (each if isinstance(each, str) else "no fault" for each in (actual, expected))
        assert actual == expected, f"expected {expected}\ngot {actual}"
        return
    for dtype, pool in expected.items():
        assert_same(actual[dtype], pool)


def check(seed, source=None):
    """Raise AssertionError if any two runs differ. Return whether some launch finished, or all faulted."""
    sample, choices = generate(seed), random.Random(f"options {seed}")
    kernel, sequence = define(source or sample.source)["k"], list(launches(sample, seed))
    some_off = choices.sample(OPTIMISATIONS, choices.choice([1, 1, 2, 4, len(OPTIMISATIONS)]))
    settings = [(), some_off][: choices.choice([1, 1, 1, 2])]
    schedule = {
        "schedule_seed": choices.choice([None, None, None, None, seed]),
        "cores": choices.choice([1, 2, 56] if "sync_all" not in sample.source else [MOST_CORES]),
    }
    orders = {"interchange" in disabled: disabled for disabled in settings}  # that switch changes the order of warps
    expected = {
        key: [outcome(kernel, launch, engine="reference", workers=1, disable=off, **schedule) for launch in sequence]
        for key, off in orders.items()
    }
    is_repeatable = not sample.has_races and not any(launch.overlaps for launch in sequence)
    with thresholds(choices):
        for disabled in settings:
            options = {"engine": "compiled", "workers": 1 + is_repeatable, "disable": disabled, **schedule}
            for number, launch in enumerate(sequence):
                try:
                    assert_agree(outcome(kernel, launch, **options), expected["interchange" in disabled][number])
                except AssertionError as error:
                    raise AssertionError(f"launch {number}, {launch}, {options}:\n{error}") from error
    return "faulted" if all(isinstance(each, str) for each in expected[False]) else "finished"


def shrink(seed):
    """Return the failing kernel with every statement removed that the failure does not need."""

    def still_fails(lines):
        try:
            check(seed, "".join(lines))
        except (SyntaxError, KeyError, simtjit.CompileError, simtjit.LaunchError):
            return False
        except Exception:
            return True
        return False

    def indent(line):
        return len(line) - len(line.lstrip())

    lines = generate(seed).source.splitlines(keepends=True)
    for start in reversed(range(len(lines))):
        end = next((at for at in range(start + 1, len(lines)) if indent(lines[at]) <= indent(lines[start])), len(lines))
        # Without its decorator a kernel fails for another reason, and without its counter's step a loop never ends.
        for replacement in (
            [] if lines[start].lstrip().startswith(("@", "k")) else ([], [" " * indent(lines[start]) + "pass\n"])
        ):
            if still_fails(shorter := lines[:start] + replacement + lines[end:]):
                lines = shorter
                break
    return "".join(lines)
