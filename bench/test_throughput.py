"""Each workload on one core, beside its peers. Every result is checked first."""

import contextlib
import functools
import math

import numpy as np
import pytest

from bench import pocl, report
from bench.workloads import HELD_OUT, WORKLOADS


def cuda_simulator():
    try:
        from bench import cuda_simulator
    except ImportError:
        return None
    return cuda_simulator


def pocl_peers(work):
    """PoCL 7.1 gets some sub-group spellings wrong; those are left out."""
    for number, body in enumerate(work.opencl if pocl.queue() else ()):
        build = pocl.Build(work, body)
        launch = build.compiled()
        launch()
        with contextlib.suppress(AssertionError):
            work.check(build.output())
            yield f"{report.POCL}/{number}", launch


def simulator_peers(name, work):
    port = cuda_simulator() and cuda_simulator().PORTS.get(name)
    if port:
        arguments = work.fresh_arguments()
        launch = functools.partial(port.kernel[port.grid, work.block], *arguments)
        launch()
        work.check(arguments[-1], port.covered)
        yield "CUDA simulator", (launch, math.prod(work.grid) / math.prod(port.grid))


def copy_of_as_many_bytes(work):
    """Read half the arguments' bytes and write the other half."""
    source = np.ones(sum(each.nbytes for each in work.arguments if isinstance(each, np.ndarray)) // 2, np.uint8)
    return functools.partial(np.copyto, source.copy(), source)


@pytest.mark.parametrize("name", WORKLOADS)
def test_throughput(race, name):
    work = WORKLOADS[name]()
    arguments = work.fresh_arguments()
    work.launch(*arguments)
    work.check(arguments[-1])
    peers = dict(pocl_peers(work))
    if not work.needs_numpy:
        peers[report.LOOP] = functools.partial(work.compiled_loop, *work.fresh_arguments())
    peers |= {report.COPY: copy_of_as_many_bytes(work), **dict(simulator_peers(name, work))}
    race(report.UNSEEN if name in HELD_OUT else report.THROUGHPUT, functools.partial(work.launch, *arguments), peers)


def test_pocl_takes_part():
    if pocl.queue() is None:
        pytest.skip(pocl.HOW_TO_INSTALL)
    assert dict(pocl_peers(WORKLOADS["axpy"]()))


def test_the_cuda_simulator_takes_part():
    if cuda_simulator() is None:
        pytest.skip("this numba has no CUDA simulator: run `pip install numba-cuda`")
    assert cuda_simulator().PORTS.keys() <= WORKLOADS.keys()
