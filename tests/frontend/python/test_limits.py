import math
import sys

import numpy as np
import pytest

import simtjit
from tests.support import define, kernel_of


def chain_of_calls(depth, body="f{}(v) + 1"):
    source = "".join(f"def f{level + 1}(v):\n    return {body.format(level)}\n" for level in range(1, depth))
    return kernel_of("x", "x[0] = f(x[0])", f=define("def f1(v):\n    return v + 1\n" + source)[f"f{depth}"])


def chain_of_elifs(length):
    cases = "".join(f"elif v == {case}:\n    v = {length}\n" for case in reversed(range(length - 1)))
    return kernel_of("x", f"v = x[0]\nif v < 0:\n    v = 0\n{cases}x[0] = v")


def long_sum(terms):
    return kernel_of("x", "x[0] = x[0]" + " + 1" * terms)


@pytest.mark.parametrize("make, size", [(chain_of_calls, 64), (chain_of_elifs, 250), (long_sum, 250)])
def test_a_kernel_at_the_limit_runs_from_deep_in_a_program(engine, make, size):
    def launch(depth):
        return launch(depth - 1) if depth else k[1](x)

    k, x, limit = make(size), np.zeros(1, np.int64), sys.getrecursionlimit()
    launch(limit - 200)
    assert x[0] == size and sys.getrecursionlimit() == limit


@pytest.mark.parametrize(
    "make, size, problem",
    [
        (chain_of_calls, 65, "calls are nested too deeply: over 64"),
        (chain_of_elifs, 260, "nested too deeply: over 256"),
        (long_sum, 260, "nested too deeply: over 256"),
        (lambda terms: kernel_of("x", "x[0] = " + " or ".join(["x[0]"] * terms)), 5000, "nested too deeply"),
        (lambda depth: chain_of_calls(depth, "f{0}(f{0}(v))"), 20, "too large: once inlined, it has over 200,000"),
        (lambda size: kernel_of("x", f"s = simt.shared_array({size}, np.int8)"), 216 * 1024 + 1, "limit is 221184"),
        (lambda size: kernel_of("x", f"s = simt.local_array({size}, np.int8)"), 32 * 1024 + 1, "limit is 32768"),
    ],
)
def test_past_a_limit_it_is_refused(make, size, problem):
    with pytest.raises(simtjit.CompileError, match=problem) as caught:
        make(size)[1](np.zeros(1, np.int64))
    assert len(str(caught.value).splitlines()) < 20


def test_the_largest_arrays_work(engine):
    body = """
        s, own = simt.shared_array(216 * 1024, np.int8), simt.local_array(32 * 1024, np.int8)
        s[len(s) - 1 - i], own[len(own) - 1] = 3, 4
        simt.syncthreads()
        x[i] = s[len(s) - 1024 + i] + own[len(own) - 1]
        """
    kernel_of("x", body)[1024](x := np.zeros(1024, np.int8))
    assert (x == 7).all()


@pytest.mark.parametrize("small_first", [False, True])
def test_an_array_beyond_2_to_the_32_elements(engine, small_first):
    body = """
        flat[len(flat) - 64 + i] = i + 1
        rows[len(rows) - 2, i * 3] = flat[len(flat) - 1 - i] * 0 + 100 + i
        simt.syncthreads()
        out[i] = flat[where[i]]
        """
    k, out = kernel_of("flat, rows, where, out", body), np.zeros(64, np.uint8)
    for size in [1 << 17] * small_first + [(1 << 32) + (1 << 17)]:
        flat = np.zeros(size, np.uint8)  # only the pages that are touched take memory
        k[64](flat, flat.reshape(-1, 1 << 16), size - 1 - np.arange(64), out)
        assert out.tolist() == list(range(64, 0, -1))
        assert flat[size - (1 << 17) :][:192:3].tolist() == list(range(100, 164))
    assert not flat[: 1 << 18].any()
    with pytest.raises(simtjit.KernelFault, match=f"index {size} is outside"):
        k[65](flat, flat.reshape(-1, 1 << 16), np.zeros(65, np.int64), np.zeros(65, np.uint8))


@pytest.mark.parametrize(
    "constant", ["len((1,) * 10**10)", "sum(range(10**12))", "pow(7, 10**10)", "math.factorial(10**8)", "10**10**10"]
)
def test_a_constant_that_python_would_never_finish_is_refused(constant):
    with pytest.raises(simtjit.CompileError, match=r"too large|does not fit"):
        kernel_of("x", f"x[0] = {constant}", math=math)[1](np.zeros(1, np.int64))
