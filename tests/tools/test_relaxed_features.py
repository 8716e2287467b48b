"""The tools see through records, lists, views and closures, to the arrays and lines that the user wrote."""

import dataclasses
import io
import sys

import numpy as np
import pytest

import simtjit
from tests.support import kernel_of
from tests.tools.sanitizer.support import findings_of


@dataclasses.dataclass
class Job:
    data: np.ndarray
    scale: int = 3


@pytest.mark.parametrize(
    "body, kind, array, index",
    [
        ("job.data[2:, ::2][1, 1] = i", "race", "job.data", (3, 2)),
        ("(job.data[0] if i < 32 else other if i % 2 else job.data.ravel())[1] = i // 32", "race", "job.data", (0, 1)),
        ("s = simt.shared_array((2, 4), np.int32)\nother[0] = sum(s[1, 3:])", "uninitialized-read", "s", (1, 3)),
        ("s = simt.dynamic_shared_array(np.int32)\nother[0] = [s[5]][0]", "uninitialized-read", "s", 5),
        ("own = simt.local_array(4, np.int32)\nother[0] = own.view(np.uint32)[3]", "uninitialized-read", "own", 3),
        ("if i == 0:\n    other[1] = 1\nif i == 32:\n    other.view(np.int8)[6] = 2", "race", "other", 6),
    ],
)
def test_the_sanitizer_names_the_element(body, kind, array, index, engine):
    k, job = kernel_of("job, other", body), Job(np.zeros((4, 4), np.int32))
    found = findings_of(lambda: k[1, 64, 64](job, np.zeros(4, np.int32)))
    assert (kind, array, index) in [(each.kind, each.array, each.index) for each in found]


@pytest.mark.usefixtures("engine")
def test_views_of_different_bytes_do_not_race():
    body = """
        small, large = simt.dynamic_shared_array(np.uint8), simt.dynamic_shared_array(np.int32)
        own = simt.local_array(4, np.int32)
        own.view(np.uint32)[:] = 1
        small[i] = own[3]
        simt.syncthreads()
        out.view(np.int8)[i] = large[i // 4] >> 8
        """
    out = np.zeros(16, np.int32)
    assert findings_of(lambda: kernel_of("out", body)[1, 64, 64](out)) == [] and (out == 0x01010101).all()


@pytest.mark.usefixtures("engine")
def test_the_profiler_counts_what_the_spelled_out_form_does():
    natural = "acc = [0] * 2\nfor j in range(2):\n    acc[j] = job.data[j, i] * job.scale\njob.data[2, i] = sum(acc)"
    spelled = "a = data[0, i] * scale\nb = data[1, i] * scale\ndata[2, i] = a + b"
    data = np.zeros((3, 64), np.int32)
    with simtjit.profile() as first:
        kernel_of("job", natural)[64](Job(data))
    with simtjit.profile() as second:
        kernel_of("data, scale", spelled)[64](data, 3)
    assert first.launches[0].counters == second.launches[0].counters


def test_the_debugger_shows_lists_records_and_views(monkeypatch, capsys):
    body = """
        acc = [0, 7]
        acc[0] += i
        part = job.data[i:] if i % 2 else other[:2]
        def inner(v):
            breakpoint()
            return v
        inner(1)
        """
    commands = [
        "p acc[0].sum(), acc[1]",
        "p job.scale[0], job.data[5]",
        "p part[0][2], part[1][3], part.size[3]",
        "p job",
        "locals",
        "w",
        "c",
    ]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(commands)))
    kernel_of("job, other", body)[4](Job(np.arange(6)), np.int64([8, 9, 10]))
    _, lists, record, views, whole, names, calls, _ = capsys.readouterr().out.split("(simtjit) ")
    assert (lists, record, views) == ("(6, 7)\n", "(3, 5)\n", "(8, 4, 3)\n")
    assert whole.startswith("Job(\n  data=[0 1 2 3 4 5]\n  scale=int64")
    assert "v = 1" in names and "inner = <the function `inner`>" in names
    assert "inner(): breakpoint()" in calls and "k(): inner(1)" in calls
