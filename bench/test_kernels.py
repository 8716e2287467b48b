"""Each worked kernel beside NumPy's way to the same result. Read the ratios within a group."""

import numpy as np
import pytest

import simtjit
from kernels import matmul, reduction, scan, softmax

SIZE = 1 << 24


def softmax_case():
    x = np.random.default_rng(0).standard_normal((SIZE // softmax.COLUMNS, softmax.COLUMNS), np.float32)
    return np.empty_like(x), lambda out: softmax.softmax[SIZE](x, out), lambda: softmax.numpy_softmax(x)


def reduction_case():
    x = np.random.default_rng(0).integers(0, 100, SIZE, np.int32)

    def launch(out):
        out[0] = 0
        reduction.reduce_sum[reduction.THREADS](x, out)

    return np.empty(1, np.int64), launch, x.sum


def scan_case():
    x = np.random.default_rng(0).integers(0, 100, SIZE, np.int32)
    return np.empty_like(x), lambda out: scan.prefix_sum(x, out), lambda: np.cumsum(x, dtype=np.int32)


def matmul_case():
    a, b = np.random.default_rng(0).random((2, 512, 512), np.float32)
    return np.empty_like(a), lambda out: matmul.matmul(a, b, out), lambda: np.einsum("ik,kj->ij", a, b)


CASES = {"softmax": softmax_case, "reduction": reduction_case, "scan": scan_case, "matmul": matmul_case}


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_simtjit(benchmark, name, workers):
    out, launch, with_numpy = CASES[name]()
    benchmark.group = name
    with simtjit.options(workers=workers):
        launch(out)
        np.testing.assert_allclose(out, with_numpy(), rtol=1e-5 if out.dtype.kind == "f" else 0)
        benchmark(launch, out)


@pytest.mark.parametrize("name", CASES)
def test_numpy(benchmark, name):
    benchmark.group = name
    benchmark(CASES[name]()[2])
