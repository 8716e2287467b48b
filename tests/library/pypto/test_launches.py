from __future__ import annotations

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from tests.support import define

pytestmark = pytest.mark.usefixtures("engine")


@pl.vector_function(mode="simt")
def doubled(v: pl.DT_FP32) -> pl.DT_FP32:
    return v * 2.0


@pl.vector_function(mode="simt", max_threads=48)
def reverse_row(x, y, row: pl.DT_INT32):
    t = pl.simt.thread_idx().x + pl.simt.block_dim().x * pl.simt.thread_idx().y
    y[row, t] = doubled(v=x[row, t])
    pl.simt.syncthreads()
    mirrored = y[row, x.shape[-1] - 1 - t]
    pl.simt.syncthreads()
    y[row, t] = mirrored


@pytest.mark.parametrize("launch", [lambda k: k, lambda k: k[3], lambda k: k[None, 2]])
def test_cores_share_rows_and_launch_once_for_each(launch):
    width = 40

    @pl.jit()
    def outer(x: pl.Tensor[[pl.STATIC, width], pl.DT_FP32], y: pl.Tensor[[...], pl.DT_FP32], skip: pl.DT_INT32):
        with pl.section_vector():
            for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
                if row != skip:
                    reverse_row[8, 5](x, y, row)

    x = np.random.default_rng(0).random((7, width), np.float32)
    y, expected = np.zeros_like(x), 2 * x[:, ::-1]
    expected[4] = 0
    launch(outer)(x, y, skip=4)
    assert (y == expected).all()


def test_a_plain_call_runs_one_block_on_each_core():
    @pl.vector_function(mode="simt", max_threads=1)
    def mark(out):
        out[pl.simt.block_idx().x] = pl.simt.grid_dim().x

    @pl.jit
    def outer(out: pl.Tensor[[64], pl.DT_INT32]):
        with pl.section_vector():
            mark[1](out)

    out = np.zeros(64, np.int32)
    outer(out)
    assert out.tolist() == [56] * 56 + [0] * 8
    with simtjit.options(cores=64):
        outer(out)
    assert out.tolist() == [64] * 64


def test_the_outer_kernel_widens_integer_reads():
    @pl.jit
    def outer(x: pl.Tensor[[pl.DYNAMIC], pl.DT_UINT32], out: pl.Tensor[[1], pl.DT_INT64]):
        out[0] = x[0] - x[x.shape[0] - 1]

    out = np.zeros(1, np.int64)
    outer[1](np.array([1, 0, 5], np.uint32), out)
    assert out[0] == -4


def test_a_standalone_kernel_takes_a_grid_and_a_block():
    @pl.jit(mode="simt", max_threads=64)
    def fill(out: pl.Tensor[[3, 50], pl.DT_INT64], base: pl.DT_INT8):
        out[pl.simt.block_idx().y, pl.simt.linear_thread_idx()] = base

    out = np.zeros((3, 50), np.int64)
    fill[None, [1, 3], (10, 5)](out, 130)
    assert (out == -126).all()
    for sizes in (50, (1, 65), (65536, 1), ((256, 256), 1)):
        with pytest.raises(simtjit.LaunchError):
            fill[sizes](out, 1)
    for arguments in (
        (out.astype(np.int32), 1),
        (out[:2], 1),
        (out.ravel(), 1),
        (np.asfortranarray(out), 1),
        (out, 1.0),
        (1, 1),
    ):
        with pytest.raises(simtjit.LaunchError) as caught:
            fill[1, 1](*arguments)
        assert isinstance(caught.value, pl.PyptoProError)


def test_an_entry_can_be_launched_from_the_host():
    x = np.arange(40, dtype=np.float32).reshape(1, 40)
    for sizes in (40, (8, 5), (20, 2, 1)):
        y = np.zeros_like(x)
        reverse_row[sizes](x, y, 0)
        assert (y == 2 * x[:, ::-1]).all()
    with pytest.raises(simtjit.LaunchError, match="annotated as an integer"):
        reverse_row[40](x, y, 0.0)


@pytest.mark.parametrize(
    "statement, category",
    [
        ("entry[64](x)", pl.OutOfRange),
        ("entry[n](x)", pl.InvalidShape),
        ("entry[1, 1, 1, 1](x)", pl.InvalidShape),
        ("entry[SHAPE](x)", pl.InvalidShape),
        ("entry[1](open_ended)", pl.DynamicShapeUnsupported),
        ("entry[1](x, x)", pl.InvalidArgument),
        ("entry(x)", pl.InvalidOperation),
        ("helper[1](x)", pl.InvalidVal),
        ("pl.simt.lane_id()", pl.InvalidOperation),
        ("pl.get_cycle()", pl.NotSupported),
        ("pass\n    entry[1](x)", pl.InvalidOperation),
    ],
)
def test_bad_launches_inside_a_kernel(statement, category):
    scope = define(
        '@pl.vector_function(mode="simt", max_threads=32)\ndef entry(x):\n    pass\n'
        '@pl.vector_function(mode="simt")\ndef helper(x):\n    pass\n'
        "@pl.jit\n"
        "def k(x: pl.Tensor[[1], pl.DT_FP32], open_ended: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32], n: pl.DT_INT32):\n"
        f"    with pl.section_vector():\n        {statement}",
        SHAPE=(2, 2),
    )
    with pytest.raises(category) as caught:
        scope["k"](np.zeros(1, np.float32), np.zeros(1, np.float32), 1)
    assert caught.value.lineno == 10 + statement.count("\n")


def test_kernels_built_in_a_loop_keep_their_own_constants():
    kernels = []
    for number in range(2):

        @pl.jit
        def mark(out: pl.Tensor[[2], pl.DT_INT32]):
            out[number] = 5 + number

        kernels.append(mark)
    out = np.zeros(2, np.int32)
    for each in kernels:
        each[1](out)
    assert out.tolist() == [5, 6]


def test_a_repeated_plain_call_follows_the_option():
    k = define("@pl.jit\ndef k(x: pl.Tensor[[1], pl.DT_INT64]):\n    x[0] = pl.get_block_num()")["k"]
    x, seen = np.zeros(1, np.int64), []
    for blocks in (3, 3, 3, 5, None):
        with simtjit.options(plain_call_blocks=blocks):
            k(x)
            k(x)
        seen.append(x[0])
    assert seen == [3, 3, 3, 5, 56]
