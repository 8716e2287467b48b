import itertools
import sys

import numpy as np
import pytest

import simtjit
from simtjit import simt

X = np.arange(1 << 16, dtype=np.float32)


@simtjit.kernel
def double(x, out, skip: simtjit.Const = 0):
    for i in range(simt.global_thread_idx() + skip, x.size, simt.global_thread_count()):
        out[i] = 2 * x[i]


def run(blocks, threads, skip=0, out=np.zeros_like(X)):  # noqa: B008 (every variant writes to the same array)
    out[:] = 0
    double[blocks, threads](X, out, skip)
    return {"out": out, "first": (float(out[0]), None)}


def test_variants_are_ranked_and_the_refused_come_last():
    result = simtjit.autotune(run, blocks=[1, 32], threads=(each for each in (4096, 32, 1024)))
    assert result.best == {"blocks": 32, "threads": 1024}
    assert [each.parameters["threads"] for each in result.variants[3:]] == [32, 4096, 4096]
    rows = str(result).splitlines()
    assert rows[1].split()[:2] == ["32", "1024"] and "1.00x" in rows[1] and "refused" in rows[5] and "4096" in rows[5]
    assert isinstance(result.variants[-1].error, simtjit.LaunchError) and result._repr_html_().count("<tr>") == 7
    best = result.profile.launches[0]
    assert (best.label, best.grid, best.block) == ("blocks=32, threads=1024", (32, 1, 1), (1024, 1, 1))
    assert best.constants == {"skip": 0}


def test_a_variant_with_another_result_is_named():
    with pytest.raises(simtjit.Error, match=r"threads=64, skip=2 gives(.|\n)*\[1\] was 2.0, and is 0.0"):
        simtjit.autotune(run, blocks=[1], threads=[64], skip=[0, 1, 2])
    assert len(simtjit.autotune(run, blocks=[1], threads=[64], skip=[0, 2], atol=2).variants) == 2


@pytest.mark.parametrize(
    ("choices", "problem"),
    [
        ({"blocks": [1], "threads": [4096]}, "every variant was refused"),
        ({"blocks": [], "threads": [32]}, "no value"),
        ({"blocks": 1, "threads": [32]}, "a list"),
        ({"blocks": itertools.count(), "threads": [32]}, "more than 10,000"),
        ({"blocks": [1], "threads": [32], "rtol": "a"}, "are numbers"),
        ({}, "at least one"),
    ],
)
def test_what_cannot_be_tuned(choices, problem):
    with pytest.raises(simtjit.Error, match=problem):
        simtjit.autotune(run, **choices)


def test_results_agree_by_value_and_variants_that_print_alike_stay_apart():
    def converted(convert):
        return convert(run(1, 32)["out"][:8]), np.zeros(2, simtjit.asc.float2)

    result = simtjit.autotune(converted, convert=[lambda x: x, lambda x: x.astype(np.float16)])
    assert [each.label for each in result.profile.launches] == ["convert=<lambda>", "convert=<lambda> (2)"]


def test_values_stay_text():
    result = simtjit.autotune(lambda name: run(1, 32), name=["<b>\n"])
    assert "<td>&lt;b&gt;\\n</td>" in result._repr_html_() and len(str(result).splitlines()) == 3


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    simtjit.autotune(run, blocks=[1, 2], threads=[64])
    assert ("2/2: blocks=2, threads=64" in capsys.readouterr().err) == is_terminal
