"""`simtjit compare` and baselines."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import simtjit
from simtjit import cli
from tests.support import kernel_of

VERSION_1 = Path(__file__).with_name("version_1")  # as the first release wrote them, for `suite.txt`
COPY = "for j in range(i, x.size, simt.global_thread_count()):\n    x[j] += 1"


def saved(path, *launches):
    with simtjit.profile() as profile:
        for label, kernel, sizes in launches:
            with simtjit.profile(label):
                kernel[sizes](np.zeros(1 << 16, np.float32))
    profile.save(path)
    return str(path)


def test_the_estimate_has_a_budget_only_by_name(tmp_path, capsys):
    k = kernel_of("x", COPY)
    old, new = (saved(tmp_path / f"{at}.json", (None, k, sizes)) for at, sizes in enumerate([(64, 256), (1, 32)]))
    assert cli.main(["compare", old, new, "--budget", "2%"]) == 0
    assert "x slower**" in capsys.readouterr().out.splitlines()[0]
    assert cli.main(["compare", old, new, "--budget", "estimated_us=10%"]) == 1
    assert "slower, over budget" in capsys.readouterr().out.splitlines()[0]
    assert cli.main(["compare", new, old, "--budget", "estimated_us=0", "--budget", "9"]) == 0
    assert cli.main(["compare", old, old, "--budget", "estimated_us=0"]) == 0


def test_a_new_kernel_is_not_over_budget(tmp_path, capsys):
    k, other = kernel_of("x", COPY), kernel_of("x", "x[i] = 0")
    old = saved(tmp_path / "old.json", (None, k, 64))
    profile = simtjit.load_profile(saved(tmp_path / "new.json", (None, k, 64), (None, other, 64)))
    profile.launches[1].name = "other"
    profile.save(tmp_path / "new.json")
    assert cli.main(["compare", old, str(tmp_path / "new.json"), "--budget", "estimated_us=0"]) == 0
    assert "| `other` | `global_store_sectors` | 0 | 2 | new | new kernel |" in capsys.readouterr().out


def test_one_label_s_gain_does_not_hide_another_s_loss(tmp_path, capsys):
    k = kernel_of("x", "x[i] = 0")
    old = saved(tmp_path / "old.json", ("a", k, 64), ("b", k, 512))
    new = saved(tmp_path / "new.json", ("a", k, 128), ("b", k, 64))
    assert cli.main(["compare", old, new]) == 1 and "`k [a]`, `global_store_sectors` grew" in capsys.readouterr().out


@pytest.mark.parametrize("kept", [[], ["wide"]])
def test_a_new_label_hides_nothing(tmp_path, capsys, kept):
    k = kernel_of("x", COPY)
    old = saved(tmp_path / "old.json", ("wide", k, (64, 256)))
    new = saved(tmp_path / "new.json", ("narrow", k, (1, 32)), *((label, k, (64, 256)) for label in kept))
    assert cli.main(["compare", old, new, "--budget=inf", "--budget=estimated_us=10%"]) == 1
    assert "x slower, over budget" in capsys.readouterr().out.splitlines()[0]


def pytest_in(folder, source, *flags):
    (folder / "test_suite.py").write_text(source)
    command = [sys.executable, "-B", "-m", "pytest", "-q", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_a_profile_of_version_1_opens_whole_and_compares(tmp_path, capsys):
    (written,) = json.loads((VERSION_1 / "run.json").read_text())["launches"]
    simtjit.load_profile(VERSION_1 / "run.json").save(tmp_path / "again.json")
    profile = simtjit.load_profile(tmp_path / "again.json")
    assert written.items() <= profile.launches[0].as_dict().items()
    assert "1 block of 64 threads" in str(profile) and "reverse" in profile._repr_html_()
    program, new = shutil.copy(VERSION_1 / "suite.txt", tmp_path / "suite.py"), str(tmp_path / "new.json")
    subprocess.run([sys.executable, "-m", "simtjit", "profile", "-o", new, program], check=True)
    assert cli.main(["compare", str(VERSION_1 / "run.json"), new, "--budget", "estimated_us=0"]) == 0
    assert "different versions of the model" in capsys.readouterr().out


def test_a_baseline_of_version_1_passes_and_still_guards(tmp_path):
    (folder := tmp_path / "baselines" / "test_suite").mkdir(parents=True)
    shutil.copy(VERSION_1 / "test_reverse.npz", folder)
    source = (VERSION_1 / "suite.txt").read_text()
    assert "1 passed in" in pytest_in(tmp_path, source)
    twice = source.replace("simt.syncthreads()", "simt.syncthreads(); simt.syncthreads()")
    assert "barriers grew from 1 to 2" in pytest_in(tmp_path, twice)


ROUNDS = """
import numpy as np, simtjit

@simtjit.kernel
def fill(out):
    for i in range(simtjit.simt.global_thread_idx(), out.size, simtjit.simt.global_thread_count()):
        out[i] = out[i] * 0 + 1

def test_fill(simtjit_baseline, benchmark):
    out = np.zeros(1 << 16, np.float32)
    with simtjit_baseline({"out": out}, budget={"*": 9, "global_store_sectors": 0}):
        benchmark.pedantic(fill[64, 256], (out,), rounds=1)
"""


def test_rounds_paths_and_estimates_in_a_baseline(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    assert "1 passed" in pytest_in(tmp_path, ROUNDS, "--simtjit-update")
    about = json.loads(np.load(tmp_path / "baselines/test_suite/test_fill.npz")["about"].tobytes())
    (launch,) = about["launches"]
    assert {each["filename"] for each in (launch, *launch["source_lines"])} == {"test_suite.py"}
    by_the_clock = ROUNDS.replace(".pedantic(fill[64, 256], (out,), rounds=1)", "(fill[64, 256], out)")
    assert "1 passed in" in pytest_in(tmp_path, by_the_clock, "--benchmark-max-time=0.01")
    slow = ROUNDS.replace("[64, 256]", "[1, 32]").replace("rounds=1", "rounds=3")
    shown = pytest_in(tmp_path, slow)
    assert "1 passed, 1 warning" in shown and "`fill`: estimated_us grew" in shown
    assert "1 failed" in pytest_in(tmp_path, slow.replace('"*": 9', '"*": 9, "estimated_us": 0.1'))


SUITE = """
import ml_dtypes, numpy as np, pytest, simtjit

@simtjit.kernel
def scale(x, out):
    i = simtjit.simt.global_thread_idx()
    out[i] = x[i] * 2.0

@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16], ids=["a/b", "A/b"])
def test_scale(simtjit_baseline, benchmark, dtype):
    x, out = np.ones(256, dtype), np.zeros(64, dtype)
    with simtjit_baseline({"out": out}, rtol=0.01):
        scale[64](x, out)
    benchmark.pedantic(scale[64], (x, out))
"""


def test_baselines_in_pytest(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # or pytest-benchmark switches itself off

    run = functools.partial(pytest_in, tmp_path)
    assert "record it with --simtjit-update" in run(SUITE)
    assert "2 passed" in run(SUITE, "--simtjit-update", "-n", "2")
    assert "2 passed" in run("\n" + SUITE.replace("2.0", "2.001"), "--benchmark-json=times.json")
    assert json.loads((tmp_path / "times.json").read_text())["benchmarks"][0]["extra_info"]["global_load_sectors"] == 2
    shown = run(SUITE.replace("x[i] * 2.0", "x[4 * i] * (3.0 if i == 9 else 2.0)"))
    assert "out[9] was 2.0, and is 3.0" in shown and "global_load_sectors grew from 2 to 8" in shown
    assert "line 7: +6: out[i] = x[4 * i]" in shown
    first, _ = (tmp_path / "baselines" / "test_suite").iterdir()
    first.write_bytes(damaged := first.read_bytes()[:-40])
    assert "is damaged" in run(SUITE, "--simtjit-update") and first.read_bytes() == damaged
