"""The kernels in `kernels/` are clean, and stop being so when any of their synchronisation is taken out."""

import re
from pathlib import Path

import pytest

import simtjit
from tests.support import define
from tests.test_kernels import SMALL_SIZES
from tests.tools.sanitizer.support import errors_of

FOLDER = Path(__file__).parents[3] / "kernels"
SIZES = SMALL_SIZES | {"rmsnorm": 120}  # so that a core takes several rows
SYNCHRONISATION = re.compile(
    r"(pl\.)?simt\.(syncthreads|threadfence)\(\)|pl\.system\.sync_all\(.*\)|mutex_ids=\[([\d, ]*)\]"
)
MUTANTS = [(name, match) for name in SIZES for match in SYNCHRONISATION.finditer((FOLDER / f"{name}.py").read_text())]


def run(source, name):
    try:
        define(source, __name__="kernels")["main"](SIZES[name])
    except (AssertionError, simtjit.KernelFault):
        return False
    return True


@pytest.mark.parametrize("name", SIZES)
def test_no_false_alarm(engine, name):
    with simtjit.sanitize() as report:
        define((FOLDER / f"{name}.py").read_text(), __name__="kernels")["main"](SMALL_SIZES[name])
    assert report.launches and report.findings == []


@pytest.mark.parametrize("name, match", MUTANTS, ids=[f"{name}-{match.start()}" for name, match in MUTANTS])
def test_each_barrier_fence_and_mutex_is_missed(name, match):
    source = match.string
    without = "pass" if match[3] is None else f"depth={len(match[3].split(','))}"
    # An atomic read needs no fence after it here: only the writer's counts.
    is_spare = name == "lookback_scan" and source[match.end() :].lstrip().startswith("before +=")
    # The weights arrive on the same pipe as the first row and before it, so that row's mutex covers them.
    is_spare |= name == "rmsnorm" and match[3] == "4"
    errors = errors_of(lambda: run(source[: match.start()] + without + source[match.end() :], name), timeout=20)
    assert bool({"race", "missing-pipe-sync"} & set(errors)) != is_spare


@pytest.mark.parametrize("event", ["GATHERED", "MULTIPLIED"])
def test_each_event_between_cores_is_missed(event):
    source = re.sub(rf"pl.system.\w+\(.*event_id={event}\)", "pass", (FOLDER / "gathered_linear.py").read_text())
    assert "race" in errors_of(lambda: run(source, "gathered_linear"))
