from xml.etree import ElementTree

import numpy as np

import simtjit
from tests.support import kernel_of


def test_a_trace_has_each_line_s_lanes_and_an_arrow_for_each_shuffled_lane(tmp_path):
    k = kernel_of("x", "if i % 32 < 6:  # <b>&\n    v = simt.warp_shfl_down(i, 2)\nx[i] = 1")
    with simtjit.trace(block=1, warp=1) as trace:
        k[2, 60](x := np.zeros(120, np.int32))
    assert x.all()
    assert [(each.lineno, sum(each.active)) for each in trace.steps] == [(3, 28), (4, 28), (5, 6), (5, 6), (6, 28)]
    assert trace.steps[3].sources == {lane: lane + 2 for lane in range(4, 10)}
    trace.save(tmp_path / "trace.svg")
    picture = ElementTree.parse(tmp_path / "trace.svg").getroot()
    arrows = [each.get("class") for each in picture.findall("{*}line")]
    assert arrows == ["arrow"] * 4 + ["arrow undefined"] * 2
    assert "# <b>&" in "".join(picture.itertext()) and trace._repr_svg_() == (tmp_path / "trace.svg").read_text("utf-8")


def test_a_long_trace_is_cut():
    with simtjit.trace(limit=5) as trace:
        kernel_of("x", "for j in range(50):\n    x[i] += 1")[1](np.zeros(1, np.int32))
    assert len(trace.steps) == 5 and "97 more steps" in trace.svg()
