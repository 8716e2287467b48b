import gc
import threading
import weakref

import numpy as np
import pytest

import simtjit
from simtjit import simt
from simtjit.backend.executor import engine as compiled_engine
from simtjit.support.settings import setting
from tests.support import SCALARS, bfloat16, kernel_of


@simtjit.kernel(max_threads=64)
def count(out):
    simt.atomic_add(out[0], 1)
    out[1], out[2] = simt.block_dim().x, simt.grid_dim().x


@simtjit.kernel
def add(x, y, amount=1):
    i = simt.global_thread_idx()
    row, column = divmod(i, x.shape[1])
    y[row, column] = x[row, column] + amount


@pytest.mark.parametrize(
    "sizes, expected",
    [
        (0, [0, 0, 0]),
        (5, [5, 5, 1]),
        (64, [64, 64, 1]),
        (np.uint8(130), [130, 64, 3]),
        ((3, 10), [30, 10, 3]),
        (((2, np.int64(2)), (4, 2, 3)), [96, 4, 2]),
    ],
)
def test_launch_forms(engine, sizes, expected):
    out = np.zeros(3, np.int32)
    count[sizes](out)
    assert out.tolist() == expected


@pytest.mark.parametrize(
    "sizes",
    [
        -1,
        2.0,
        True,
        "8",
        None,
        (0, 1),
        (1, 0),
        (1, 65),
        (1, (8, 9)),
        (1, 1, 1, 1),
        ((1, 1, 1, 1), 1),
        ((), 1),
        2**80,
        slice(2),
    ],
)
def test_a_bad_launch_shape_names_the_users_line(sizes):
    with pytest.raises(simtjit.LaunchError, match=r"count\[sizes\]\(out\)"):
        out = np.zeros(3, np.int32)
        count[sizes](out)


def test_a_kernel_needs_brackets():
    with pytest.raises(simtjit.LaunchError, match=r"count\[threads\]"):
        count(np.zeros(3, np.int32))


VIEWS = {
    "transposed": lambda a: a[:9, :6].T,
    "stepped": lambda a: a[::2, 1::2][:6, :9],
    "reversed": lambda a: a[::-1, ::-1][:6, :9],
    "rows of a wider array": lambda a: a[3:9, 4:13],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_strided_arrays_are_used_in_place(engine, view):
    x, y, expected = np.arange(400, dtype=np.int16).reshape(20, 20), *np.zeros((2, 20, 20), np.int16)
    view(expected)[...] = view(x) + 5
    add[54](view(x), amount=5, y=view(y))
    assert (y == expected).all()


def test_a_read_only_array_may_be_read_but_not_written(engine):
    x, y = np.broadcast_to(np.arange(9, dtype=np.float32), (6, 9)), np.zeros((6, 9), np.float32)
    add[54](x, y)
    assert (y == x + 1).all()
    add[54](y, y)
    y.flags.writeable = False
    with pytest.raises(simtjit.LaunchError, match="`y` is read-only"):
        add[54](x, y)


def test_arguments_may_overlap(engine):
    x = np.zeros(32, np.int32)
    kernel_of("a, b", "a[i] = 1\nb[i] += 2\na[i] *= 5")[32](x, x)
    assert (x == 15).all()


@pytest.mark.parametrize(
    "given, dtype",
    [(True, np.bool_), (-3, np.int64), (2**64 - 1, np.uint64), (0.1, np.float32), (np.float64(0.1), np.float32)]
    + [(dtype(1), dtype) for dtype in SCALARS]
    + [(np.int8(-3), np.int8), (bfloat16(-0.3), bfloat16)],
)
def test_scalar_arguments(engine, given, dtype):
    out = np.zeros((), dtype)
    kernel_of("v, out", "if v.dtype == out.dtype:\n    out[()] = v")[1](given, out)
    assert out == dtype(given)


@pytest.mark.parametrize(
    "given, text",
    [
        (np.zeros((1, 1)), r"no float64(.|\n)*astype\(np.float32\)"),
        (np.zeros((1, 1), np.complex64), "complex64"),
        (np.zeros((1, 1), object), "object"),
        (np.zeros((1, 1), ">i4"), "byte-swapped"),
        (np.zeros(9, np.uint8)[1:].view(np.int32).reshape(1, 2), "aligned"),
        (np.zeros((2, 2), "i4,i1")["f0"], "aligned"),
        ([[1.0]], "np.array"),
        (2**64, "64 bits"),
        ({"a": 1}, "dict"),
        (b"text", "bytes"),
    ],
)
def test_a_bad_argument_is_refused_at_every_launch(given, text):
    y = np.zeros((1, 1), np.int32)
    for _ in range(2):
        with pytest.raises(simtjit.LaunchError, match=text):
            add[1](given, y)
    assert y[0, 0] == 0


def test_a_wrong_argument_count_lists_the_parameters():
    with pytest.raises(simtjit.LaunchError, match=r"takes \(x, y, amount\)"):
        add[1](1)


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float16", "int64"])
def test_torch_tensors_are_used_in_place(engine, name):
    torch = pytest.importorskip("torch")
    x = torch.arange(24).to(getattr(torch, name)).reshape(4, 6)[1:].T.requires_grad_(name != "int64")
    y = torch.zeros(6, 3, dtype=x.dtype)
    add[18](x, y)
    assert torch.equal(y, x + 1)
    for bad in (x.double(), x.to("meta"), x.detach().to_sparse()):
        with pytest.raises(simtjit.LaunchError):
            add[18](bad, y)


@pytest.mark.parametrize("threads", [4, 5])
def test_a_launch_keeps_no_reference_to_its_arguments(engine, threads):
    x = np.ones((2, 2), np.float32)
    alive = weakref.ref(x)
    add[4](x, x)
    gc.disable()
    try:
        try:
            add[threads](x, x)
        except simtjit.KernelFault:
            assert threads == 5
        del x
        assert alive() is None
    finally:
        gc.enable()


def test_small_launches_compile_two_copies_at_most_for_each_dtype_rank_and_contiguity(monkeypatch):
    compiled, original = [], compiled_engine.build
    monkeypatch.setattr(
        compiled_engine, "build", lambda *args, **kwargs: compiled.append(1) or original(*args, **kwargs)
    )
    k = kernel_of("x, n", "if i < n:\n    x[i // 32] = simt.thread_idx().x")
    for sizes, n in ((1, 1), (1000, 7), (5000, 4000), ((3, 50), 9), ((2, (4, 4)), 3)):
        k[sizes](np.zeros(n, np.int32), n)
    assert len(compiled) == 2
    k[1](np.zeros(4, np.int8), 1)
    k[1](np.zeros(4, np.int8)[::2], 1)
    assert len(compiled) == 4


def test_inspect_compiles_without_running():
    x = np.ones((2, 2), np.float16)
    shown = add.inspect(x, x)
    assert (x == 1).all()
    assert {each.name: each.dtype for each in shown.variables}.items() >= {"row": "int64", "amount": "int64"}.items()
    assert "floor_divide" in shown.ir and "<32 x" in shown.llvm and "ret" in shown.assembly
    assert all(part in str(shown) for part in ("column: int64", shown.ir, shown.assembly))


def test_an_operation_cannot_be_called_on_the_host():
    with pytest.raises(simtjit.Error, match="only inside a kernel"):
        simt.lane_id()


def test_options_nest_and_belong_to_their_thread(monkeypatch):
    monkeypatch.setenv("SIMTJIT_WORKERS", "5")
    seen = []
    with simtjit.options(workers=3), simtjit.options(cores=2):
        other = threading.Thread(target=lambda: seen.append(setting("workers")))
        other.start()
        other.join()
        seen += [setting("workers"), setting("cores")]
    assert [*seen, setting("workers")] == [5, 3, 2, 5]


@pytest.mark.parametrize(
    "bad", [{"worker": 1}, {"workers": 0}, {"workers": 1.5}, {"engine": "fast"}, {"timeout": -1}, {"disable": ["x"]}]
)
def test_a_bad_option_raises(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        simtjit.options(**bad)


def test_a_bad_environment_variable_is_named(monkeypatch):
    monkeypatch.setenv("SIMTJIT_ENGINE", "fast")
    with pytest.raises(simtjit.Error, match="SIMTJIT_ENGINE"):
        count[1](np.zeros(3, np.int32))
