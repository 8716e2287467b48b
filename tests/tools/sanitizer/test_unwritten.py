import subprocess
import sys

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from tests.support import kernel_of
from tests.tools.sanitizer.support import findings_of

COPY = kernel_of("x, out", "out[i] = x[i]")


def unwritten(x):
    """Return the first index that is reported, and how many are."""
    found = findings_of(lambda: COPY[len(x)](x, np.zeros(len(x), x.dtype)))
    assert all((each.kind, each.array) == ("uninitialized-read", "x") for each in found)
    return [(each.index, each.count) for each in found]


@pytest.mark.parametrize("dtype", ["?", "f2", "i2", "f4", "u4", "i8"])
def test_the_host_and_any_launch_can_write(engine, dtype):
    x = simtjit.empty(100, dtype)
    assert type(x) is np.ndarray and (x.dtype.kind != "f" or np.isnan(x).all())
    assert unwritten(x) == [(0, 100)]
    x[:10] = 1
    COPY[20](np.ones(20, dtype), x[10:])
    findings_of(lambda: COPY[30](np.zeros(30, dtype), x[30:]))
    assert unwritten(x) == [(60, 40)]
    assert unwritten(x[::-2][19:]) == [(0, 1)]
    x[60:] = 0
    assert unwritten(x) == []


def test_no_byte_that_was_written_passes_for_poison():
    for value in range(256):
        x, y, z = (simtjit.empty(64, np.uint8) for _ in range(3))
        x[:32], y[::8] = value, value
        findings_of(lambda value=value, z=z: COPY[63](np.full(63, value, np.uint8), z))
        assert unwritten(x[:32]) == unwritten(y[::8]) == [] and unwritten(x) and unwritten(z) == [(63, 1)]


def test_poison_elsewhere_is_data():
    x = simtjit.empty(64, np.int32)
    assert unwritten(x.copy()) == []
    x[:] = 0xDEADBEEF - (1 << 32)
    assert unwritten(x) == []
    for _ in range(4):  # these are likely to get the addresses of freed arrays
        data = simtjit.empty(64, np.int32).tobytes()
        assert unwritten(np.frombuffer(data, np.int32).copy()) == []


def test_an_index_beyond_24_bits():
    k, x = kernel_of("x, out", "out[0] = x[4096, 7]"), simtjit.empty((4097, 4096), bool)
    assert [each.index for each in findings_of(lambda: k[1](x, np.zeros(1, bool)))] == [(4096, 7)]


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("x[i] += 1", 8),
        ("x[i] |= 1", 8),
        ("x[i] = 0\nx[i] += 1", 0),
        ("y[i] = 0\nx[i] += 1", 0),
        ("x[i] = x[i] * 0", 0),
        ("simt.atomic_add(x[i], 1)\nsimt.atomic_add(x[i], 1)", 8),
        ("simt.atomic_or(x[i], 1)", 8),
        ("simt.atomic_and(x[i], -16)\nsimt.atomic_or(x[i], 5)", 0),
        ("simt.atomic_exch(x[i], 1)\nx[i] += 1", 0),
        ("x[i] = simt.atomic_exch(x[i], 1)", 8),
    ],
)
def test_updates(engine, body, count):
    k, x = kernel_of("x, y", body), simtjit.empty(8, np.int32)
    assert sum(each.count for each in findings_of(lambda: k[8](x, x))) == count


def test_a_tile_may_load_what_it_never_stores(engine):
    @pl.jit
    def k(x: pl.Tensor[[2, 16], pl.DT_FP32], out: pl.Tensor[[2, 16], pl.DT_FP32], columns: pl.DT_INT64):
        kind = pl.TileType(shape=[2, 16], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec, valid_shape=[-1, -1])
        tile = pl.make_tile(kind, addr=0, size=128)
        pl.set_validshape(tile, [2, 16])
        pl.load(tile, x, [0, 0])
        pl.system.bar_all()
        pl.set_validshape(tile, [2, columns])
        pl.store(out, tile, [0, 0])

    x, out = simtjit.empty((2, 16), np.float32), simtjit.empty((2, 16), np.float32)
    x[:, :11] = 1
    assert findings_of(lambda: k[None, 1](x, out, 11)) == []
    assert unwritten(out[1]) == [(11, 5)]
    assert [(each.array, each.count) for each in findings_of(lambda: k[None, 1](x, out, 12))] == [("x", 2)]


TORCH = """
import simtjit
simtjit.install()
import torch, torch_npu
from tests.support import kernel_of
k, model = kernel_of("x", "x[i] += 1"), torch.zeros(32, device="npu")

def count(x):
    with simtjit.sanitize(fail=False) as report:
        k[32](x)
    return sum(each.count for each in report.errors)

part = torch.empty_like(model)
part[:30].copy_(model[:30])
with simtjit.options(sanitize=True):
    large = torch.empty(1 << 20, device="npu")
made = [torch.empty(32, device="npu"), model.new_empty(32), large, part, torch.empty_like(model).zero_(), model]
print(*map(count, made))
"""


def test_torchs_empty_tensors(tmp_path):
    pytest.importorskip("torch")
    assert subprocess.check_output([sys.executable, "-c", TORCH], text=True).split() == "32 32 32 2 0 0".split()  # noqa: SIM905
