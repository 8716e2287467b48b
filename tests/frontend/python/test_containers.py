"""Tuples, lists and generators give Python's answer where paths meet or names change, or are refused."""

import collections

import numpy as np
import pytest

import simtjit
from tests.support import kernel_of

NAMES = {
    "P": collections.namedtuple("P", "x y z")(1, 2, 3),
    "Q": collections.namedtuple("Q", "y x z")(4, 5, 6),
    **{"LIST": [1, 2], "SAME": [1, 2], "TUPLE": (1, 2), "FORCE": True},
}


def launched(body):
    out = np.zeros(4, np.int32)
    kernel_of("out", body, **NAMES)[4](out)
    return out.tolist()


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = (Q if i > 1 else P).z + (Q if i > 1 else P)[0]",
        "t = LIST\nfor _ in range(i):\n    t = (i, 7)\nout[i] = t[1] + len(t)",
        "a = [i]\nb = tuple(a)\na += [1]\nout[i] = len(a) * 10 + len(b)",
        "a = [i]\nb = a\na += [1]\nout[i] = len(b)",
        "out[i] = [last := k for k in TUPLE][0] + last",
        "n = 1\ng = (v * n for v in TUPLE)\nm = 2\nout[i] = sum(g) + m",
        "t = TUPLE\ng = (v for v in t)\nt = LIST * 2\nout[i] = sum(g)",
    ],
)
def test_what_both_paths_agree_on(body, engine):
    expected = [0] * 4
    for i in range(4):
        exec(body, {**NAMES, "i": i, "out": expected})
    assert launched(body) == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out[i] = (Q if i > 1 else P).x", "no attribute `x`"),
        ("t = P\nfor _ in range(i):\n    t = Q\nout[i] = t.y", "no attribute `y`"),
        ("out[i] = (TUPLE if i > 1 else LIST) == TUPLE", "a list on one path"),
        ("out[i] = isinstance(TUPLE if i > 1 else LIST, list)", "a list on one path"),
        ("out[i] = (SAME if i > 1 else LIST) is LIST", "which list"),
        ("n = 1\ng = (v * n for v in TUPLE)\nn = 2\nout[i] = sum(g)", "reads `n`, which has changed"),
    ],
)
def test_what_would_differ_from_python_is_refused(body, message):
    with pytest.raises(simtjit.CompileError, match=message):
        launched(body)


def test_a_condition_that_a_constant_decides_leaves_no_branch():
    k = kernel_of("out", "wanted = out[i] or FORCE\nif wanted:\n    out[i] = 1", **NAMES)
    assert k.inspect(np.zeros(4, np.int32)).ir.count("if %") == 1
