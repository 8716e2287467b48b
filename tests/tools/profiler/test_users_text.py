"""Names, paths and source lines stay text in every report, and a saved file's numbers are checked."""

import json
import math
from xml.etree import ElementTree

import numpy as np
import pytest

import simtjit
from simtjit import cli
from tests.support import kernel_of
from tests.tools.profiler.test_files import profile_of

ODD, SPELLED = "a|b\r\nend_of_record\x1b\u2028\udc80<i>`", r"a|b\r\nend_of_record\x1b\u2028\udc80<i>`"


def odd_profile(stride):
    profile = profile_of(stride)
    profile.launches[0].name = profile.launches[0].filename = ODD
    for line in profile.launches[0].source_lines:
        line.filename = line.text = ODD
    return profile


def test_markdown(tmp_path, capsys):
    paths = [str(tmp_path / f"{stride}.json") for stride in (1, 2)]
    odd_profile(1).save(paths[0]), odd_profile(2).save(paths[1])
    assert cli.main(["compare", *paths]) == 1
    rows = capsys.readouterr().out.splitlines()
    assert rows[6].startswith("| `` a\\" + SPELLED[1:] + " `` | `global_store_sectors` |")
    assert rows[-1].endswith(f": `` {SPELLED} ``")


def test_coverage_pages_and_summaries(tmp_path):
    profile = odd_profile(1)
    profile.save(tmp_path / "a.lcov"), profile.save(tmp_path / "a.html")
    rows = (tmp_path / "a.lcov").read_text().splitlines()
    assert rows[1] == f"SF:{SPELLED}" and rows.count("end_of_record") == 1
    assert f"<h2>{SPELLED.replace('<i>', '&lt;i&gt;')}</h2>" in (tmp_path / "a.html").read_text()
    assert str(profile).startswith(f"kernel `{SPELLED}` in {SPELLED}: ")


def test_a_trace(tmp_path):
    with simtjit.trace() as trace:
        kernel_of("x", "x[0] = 1  # \uffff \x7f </text>&")[1](np.zeros(1, np.int32))
    trace.save(tmp_path / "a.svg")
    assert r"x[0] = 1  # \uffff \x7f </text>&" in "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())


@pytest.mark.parametrize("number", [10**400, 1e300, -1, math.nan, math.inf, None], ids=lambda each: str(each)[:6])
def test_an_absurd_number_marks_a_file_as_damaged(tmp_path, number):
    profile_of(1).save(path := tmp_path / "run.json")
    content = json.loads(path.read_text())
    (launch,) = content["launches"]
    line = launch["source_lines"][0]
    for holder, key in [
        *((launch, "blocks"), (launch["breakdown"], "issue")),
        *((line, "lineno"), (line, "runs"), (line, "estimated_us"), (line["counters"], "barriers")),
    ]:
        sound, holder[key] = holder[key], number
        path.write_text(json.dumps(content))
        holder[key] = sound
        with pytest.raises(simtjit.FormatError, match="damaged"):
            simtjit.load_profile(path)
