import numpy as np
import pytest

import simtjit
from tests.cpp.support import load
from tests.support import kernel_of

pytestmark = pytest.mark.usefixtures("engine")


def python(body):
    return kernel_of("x", body)


def cpp(body):
    """The body starts on line 4, as in `kernel_of`."""
    return load(f"__global__ void k(int* x)\n{{\nint i = threadIdx.x;\n{body}\n}}").k


@pytest.mark.parametrize("split", [32, 16])
@pytest.mark.parametrize(
    ("language", "body"),
    [
        (python, "if i < {}:\n    simt.syncthreads()  # low\nelse:\n    simt.syncthreads()  # high\nx[i] = 1"),
        (cpp, "if (i < {})\nasc_syncthreads(); // low\nelse\nasc_syncthreads(); // high\nx[i] = 1;"),
    ],
)
def test_a_mismatch_names_both_barriers(language, body, split):
    with pytest.raises(simtjit.KernelFault) as caught:
        language(body.format(split))[1, 64](np.zeros(64, np.int32))
    assert all(each in str(caught.value) for each in (":5:", " low", ":7:", " high"))


def test_a_mismatch_in_one_function_names_both_calls():
    k = python("def wait():\n    simt.syncthreads()\nif i < 32:\n    wait()\nelse:\n    wait()")
    with pytest.raises(simtjit.KernelFault) as caught:
        k[64](np.zeros(1, np.int32))
    assert ":7: wait()" in str(caught.value) and ":9: wait()" in str(caught.value)


@pytest.mark.parametrize(
    ("language", "body", "word"),
    [
        (python, "if i < 32:\n    simt.syncthreads()", "skip"),
        (python, "if i > x[i] + 99:\n    return\nif i < 32:\n    simt.syncthreads()\nx[i] = 1", "skip"),
        (python, "if i < 32:\n    simt.syncthreads()\nif i > 0:\n    return\nx[i] = 1", "skip"),
        (python, "for _ in range(1 + i // 32):\n    simt.syncthreads()\nreturn", "skip"),
        (python, "if i >= 40:\n    return\nfor _ in range(x[i] + 2):\n    simt.syncthreads()", "returned"),
        (python, "for _ in range(x[i] + 2):\n    simt.syncthreads()\n    if i >= 32:\n        return", "returned"),
        (python, "if i < 32:\n    simt.syncthreads()\nelse:\n    x[i] = 1\n    return", "returned"),
        (cpp, "if (i < 32) asc_syncthreads();", "skip"),
        (cpp, "if (i >= 32) { x[i] = 1; } else { asc_syncthreads(); }", "skip"),
        (cpp, "if (i > x[i] + 99) return;\nif (i < 32) asc_syncthreads();\nx[i] = 1;", "skip"),
        (cpp, "if (i >= 32) { x[i] = 1; return; }\nif (!x[i]) asc_syncthreads();", "returned"),
    ],
)
def test_a_late_barrier_says_what_the_threads_did(language, body, word):
    with pytest.warns(simtjit.PortabilityWarning) as plain:
        language(body)[1, 64](np.zeros(64, np.int32))
    with pytest.warns(simtjit.PortabilityWarning), simtjit.sanitize() as report:
        language(body)[1, 64](np.zeros(64, np.int32))
    (finding,) = report.findings
    assert finding.kind == "barrier-after-exit"
    for text in (str(plain[0].message), finding.message):
        assert [each for each in ("skip", "returned") if each in text] == [word]
