"""Whatever an option is given, a launch works or there is a clear error."""

import fractions
import math
import sys

import numpy as np
import pytest

import simtjit
from simtjit import cli
from simtjit.backend.jit import disk_cache
from simtjit.support.settings import OPTIONS
from tests.support import kernel_of

count = kernel_of("x", "simt.atomic_add(x, 0, 1)")


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize(
    "value",
    [math.nan, np.array([1, 1]), np.array([]), [np.arange(2)], -(10**400) / fractions.Fraction(3), "\ud800"],
    ids=["nan", "array", "empty", "nested", "fraction", "surrogate"],
)
def test_no_option_takes_these(name, value):
    with pytest.raises(simtjit.Error, match=f"`{name}` must be"):
        simtjit.options(**{name: value})


@pytest.mark.skipif(not hasattr(sys, "get_int_max_str_digits"), reason="this Python prints any integer")
@pytest.mark.parametrize("name", OPTIONS)
def test_an_integer_too_long_to_print_is_refused(name):
    with pytest.raises(simtjit.Error, match="a huge number"):
        simtjit.options(**{name: 10**5000})


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 10**400, "cores": 10**400, "schedule_seed": -(10**400), "debug_block": 10**400},
        {"timeout": math.inf, "cache_size": 1e308, "debug_warp": np.int64(0)},
        {"timeout": np.float16(65504), "cache_size": np.float16(512)},
    ],
)
def test_extreme_values_work(engine, options):
    with simtjit.options(**options):
        kernel_of("x", "simt.atomic_add(x, 0, 1)")[3, 32](x := np.zeros(1, np.int32))
    assert x[0] == 96


def test_spare_cores_do_not_change_the_estimate():
    with simtjit.profile() as profile:
        for cores in (3, 10**400):
            with simtjit.options(cores=cores):
                count[3, 32](np.zeros(1, np.int32))
    assert profile.launches[0].breakdown == profile.launches[1].breakdown


def test_too_many_blocks_under_way_are_refused():
    with simtjit.options(cores=1 << 40, schedule_seed=1), pytest.raises(simtjit.LaunchError, match="`cores`"):
        count[1 << 31, 1](np.zeros(1, np.int32))


def test_blocks_that_do_not_fit_in_memory_are_refused(monkeypatch):
    def fail(*arguments):
        raise MemoryError

    monkeypatch.setattr("simtjit.backend.executor.engine.WorkerFrames", fail)
    with pytest.raises(simtjit.LaunchError, match="not enough memory for 7 blocks"):
        count[7, 1](np.zeros(1, np.int32))


def test_the_command_names_a_bad_variable_before_the_program_starts(monkeypatch, capsys):
    monkeypatch.setenv("SIMTJIT_TIMEOUT", "nan")
    assert cli.main(["run", __file__]) == 2 and "SIMTJIT_TIMEOUT must be" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have their own cache folders")
@pytest.mark.parametrize(("given", "used"), [("/a", "/a"), ("a", "/b/.cache"), ("~/a", "/b/.cache"), ("", "/b/.cache")])
def test_only_an_absolute_cache_home_counts(monkeypatch, given, used):
    monkeypatch.delenv("SIMTJIT_CACHE_DIR")
    monkeypatch.setenv("HOME", "/b")
    monkeypatch.setenv("XDG_CACHE_HOME", given)
    assert disk_cache.folder() == f"{used}/simtjit"


@pytest.mark.parametrize("sizes", [[10**5000], [-(10**5000)], [1, 10**5000]], ids=["threads", "negative", "block"])
def test_a_launch_size_too_long_to_print_is_refused(sizes):
    with pytest.raises(simtjit.LaunchError, match="a huge number"):
        count[tuple(sizes)](np.zeros(1, np.int32))
