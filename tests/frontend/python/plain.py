"""Runs a kernel's body as plain Python too, one thread at a time, which gives the expected values."""

import functools
import itertools
import math
import operator
import textwrap

import numpy as np
import pytest

import simtjit
from tests.support import define, kernel_of

THREADS = 40
MODULES = {"functools": functools, "itertools": itertools, "math": math, "operator": operator}


def cases(text):
    """Parametrise a test over the paragraphs of `text`."""
    bodies = textwrap.dedent(text).strip("\n").split("\n\n")
    return pytest.mark.parametrize("body", bodies, ids=[" ".join(each.split())[:70] for each in bodies])


def arrays():
    rng = np.random.default_rng(16)
    x, y, m = (rng.integers(-9, 10, shape) for shape in (48, 48, (6, 8)))
    return {"x": x, "y": y[::-1], "m": m, "out": np.zeros((THREADS, 4), np.int64)}


def assert_as_in_python(body, **names):
    """The body has the thread's number `i`, the inputs `x`, `y` and `m`, and its own row `o` of the output."""
    body, expected, actual = f"o = out[i]\n{body}", arrays(), arrays()
    function = define(f"def f(i, x, y, m, out):\n{textwrap.indent(body, '    ')}", **MODULES, **names)["f"]
    for thread in range(THREADS):
        function(thread, **expected)
    assert expected["out"].any()
    kernel_of("x, y, m, out", body, **MODULES, **names)[THREADS](**actual)
    np.testing.assert_array_equal(actual["out"], expected["out"])


def assert_refused(body, error=simtjit.CompileError, **names):
    """The guilty line ends with a comment, which has words of the message."""
    lines = body.splitlines()
    guilty = next(number for number, line in enumerate(lines) if "  # " in line)
    with pytest.raises(error) as caught:
        kernel_of("x, y, m, out", f"o = out[i]\n{body}", **MODULES, **names)[THREADS](**arrays())
    assert lines[guilty].partition("  # ")[2] in str(caught.value).replace(lines[guilty].strip(), "")
    assert caught.value.lineno == 5 + guilty
