import json

import numpy as np
import pytest

import simtjit
from simtjit import cli
from tests.support import kernel_of
from tests.test_cli import PROGRAM, simtjit_command

HOSTILE = "# </td><script>document.title = 'ran'</script> & 中文"


def profile_of(stride):
    k = kernel_of("x", f"if i < 0:\n    x[0] = 0\nif False:\n    x[1] = 0\nx[i * {stride}] = 1  {HOSTILE}")
    with simtjit.profile() as profile:
        k[64](np.zeros(4096, np.float32))
    return profile


def test_a_saved_profile_opens_whole(tmp_path):
    profile = profile_of(32)
    profile.save(tmp_path / "run.json"), profile.save(tmp_path / "run.json")
    assert simtjit.load_profile(tmp_path / "run.json").launches == profile.launches
    assert [each.name for each in tmp_path.iterdir()] == ["run.json"]
    assert "line 8: each store of `x` touches 32 sectors" in str(profile)


@pytest.mark.parametrize(
    "damage, problem",
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer simtjit"),
        (lambda text: text.replace('"source_lines"', '"other"'), "damaged"),
        (lambda text: "[1]", "not a simtjit profile"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_and_kept(tmp_path, damage, problem, capsys):
    profile, path = profile_of(1), tmp_path / "run.json"
    profile.save(path)
    path.write_text(text := damage(path.read_text()))
    for action in (simtjit.load_profile, profile.save):
        with pytest.raises(simtjit.FormatError, match=problem):
            action(path)
    assert cli.main(["compare", str(path), str(path)]) == 2 and problem in capsys.readouterr().err
    assert path.read_text() == text


def test_compare(tmp_path, capsys):
    small, large = (str(tmp_path / f"{stride}.json") for stride in (1, 2))
    profile_of(1).save(small), profile_of(2).save(large)
    assert cli.main(["compare", small, large]) == 1
    shown = capsys.readouterr().out
    assert "| `k` | `global_store_sectors` | 2 | 4 | +100.0% | **over budget** |" in shown and "line 8, by 2" in shown
    budgets = [
        "--budget=1",
        "--budget=global_store_sectors=100%",
        "--budget=0.99",
        "--budget=barriers=5",
        "--budget=x=1",
    ]
    assert [cli.main(["compare", each, small, large]) for each in budgets] == [0, 0, 1, 1, 2]
    assert cli.main(["compare", large, small]) == 0


def test_coverage_has_executed_and_missed_lines(tmp_path):
    profile_of(1).save(tmp_path / "kernels.lcov")
    rows = (tmp_path / "kernels.lcov").read_text().splitlines()
    assert rows[2:] == ["DA:3,2", "DA:4,2", "DA:5,0", "DA:6,2", "DA:7,0", "DA:8,2", "LF:6", "LH:4", "end_of_record"]


def test_the_command_profiles_a_file(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    done = simtjit_command("profile", "-o", str(tmp_path / "run.json"), str(tmp_path / "program.py"))
    assert done.returncode == 3 and "kernel `outer`" in done.stdout and "line 11: dst[0, t] =" in done.stdout
    assert json.loads((tmp_path / "run.json").read_text())["launches"][0]["counters"]["shuffles"] == 56
