import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from tests.library.pypto.support import run_outer
from tests.support import assert_same

pytestmark = pytest.mark.usefixtures("engine")


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def test_a_ring_starts_on_its_last_slot_and_keeps_a_valid_shape_for_each():
    body = """
        ring = pl.make_tile_group(type=pl.TileType(shape=[1, 16], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, [1, 2], 3])
        whole = tile(3, 16, 0)
        pl.expands(whole, 0)
        pl.expands(ring.current(), 7)
        for turn in pl.range(4):
            t = ring.next()
            pl.set_validshape(t, [1, 2 + turn])
            bump[64](t)
        bump[64](ring.previous())
        bump[64](ring[n])
        pl.store(out, whole, [0, 0])
        """
    out = np.zeros((3, 16), np.float32)
    run_outer(body, out=out, n=1)
    assert out[:, :6].tolist() == [[2, 2, 1, 1, 1, 0], [2, 2, 2, 0, 0, 0], [9, 9, 9, 9, 7, 7]]


def test_tiles_share_bytes_whatever_their_dtypes():
    body = """
        words, halves = tile(1, 8, 32, pl.DT_UINT32), tile(2, 16, 0, pl.DT_UINT16)
        pl.load(words, x, [0])
        halves[1, 1] = 7
        pl.store(out, pl.reinterpret(words, dtype=pl.DT_UINT8, shape=[1, 32]), [0])
        """
    x, out = ramp(8, dtype=np.uint32) * 0x01010101, np.zeros(32, np.uint8)
    run_outer(body, x=x, out=out)
    x.view(np.uint16)[1] = 7
    assert (out == x.view(np.uint8)).all()


def test_a_load_poisons_the_rest_of_its_32_bytes_and_keeps_what_follows():
    body = """
        t, whole = tile(2, 16, 0), tile(2, 16, 0)
        pl.store(fresh, whole, [0, 0])
        pl.expands(whole, -1)
        pl.set_validshape(t, [1, n])
        pl.load(t, x, [2, 1])
        pl.store(out, whole, [0, 0])
        """
    fresh, out = np.zeros((2, 2, 16), np.float32)
    run_outer(body, x=ramp(4, 5), fresh=fresh, out=out, n=3)
    assert np.isnan(fresh).all()
    np.testing.assert_array_equal(out, [[11, 12, 13, *[np.nan] * 5, *[-1] * 8], [-1] * 16])


@pytest.mark.parametrize(
    "load, expected",
    [
        ("pl.load(t, x, [1, 2, 3])", lambda x: x[1, 2:6, 3:11]),
        ("pl.load(t, x, [1, 2, 3], order=[0, 2])", lambda x: x[1:5, 2, 3:11]),
        ("pl.load(t, x, [1, 2, 3], order=[2, 1])", lambda x: x[1, 2:10, 3:7].T),
        ("pl.load_tile(t, x, [3, 2, 1])", lambda x: x[3, 8:12, 8:16]),
        (
            "pl.load(t, pl.make_tensor(pl.make_ptr(x) + 5, [9, 8], [40, 2]), [1, 0])",
            lambda x: x.ravel()[45:205].reshape(4, 40)[:, :16:2],
        ),
        ("big = tile(8, 16, 256)\npl.load(big, x, [0, 0, 0])\npl.move(t, big, [2, 8])", lambda x: x[0, 2:6, 8:]),
        ("big = tile(8, 16, 256)\npl.load(big, x, [0, 0, 0])\npl.move(t, big[4:99, 8:])", lambda x: x[0, 4:8, 8:]),
    ],
)
def test_windows(load, expected):
    x, out = ramp(5, 12, 16), np.zeros((4, 8), np.float32)
    run_outer(f"t = tile(4, 8, 0)\n{load}\npl.store(out, t, [0, 0])", x=x, out=out)
    assert (out == expected(x)).all()


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_cores_add_atomically(dtype):
    body = """
        t = tile(1, 64, 0, x.dtype)
        pl.set_validshape(t, [1, 40])
        pl.load(t, x, [0])
        pl.store(out, t, [1], atomic=pl.AtomicType.AtomicAdd)
        """
    x, out = ramp(40, dtype=dtype) % 5, np.zeros(42, dtype)
    run_outer(body, blocks=9, x=x, out=out)
    assert out.tolist() == [0, *(9 * x), 0]


def pairwise(x):
    while x.shape[1] > 1:
        x = np.concatenate([x[:, : x.shape[1] // 2 * 2 : 2] + x[:, 1::2], x[:, x.shape[1] // 2 * 2 :]], axis=1)
    return x


@pytest.mark.parametrize(
    "work, expected",
    [
        ("pl.add(o, a, b)", lambda a, b: a + b),
        ("pl.subs(o, a, 2)\npl.mul(o, o, o)", lambda a, b: (a - 2) * (a - 2)),
        ("pl.div(o, a, b)\npl.maximum(o, o, 0.0)", lambda a, b: np.maximum(a / b, 0)),
        ("pl.expand_sub(o, a, b)", lambda a, b: a - b[:, :1]),
        ("pl.expand_min(o, a, b, dim=1)", lambda a, b: np.minimum(a, b[:1])),
        (
            "v = tile(8, 1, 8192, pl.DT_FP32, pl.DN)\npl.sum(v, a, b)\npl.expand_mul(o, b, v)",
            lambda a, b: b * pairwise(a),
        ),
        ("pl.sum(b, a, o, dim=1)\npl.expand_add(o, a, b, dim=1)", lambda a, b: a + pairwise(a.T).T),
        (
            "v = tile(8, 1, 8192, pl.DT_FP32, pl.DN)\npl.maximum(v, a, b, dim=0)\npl.expand_div(o, a, v)",
            lambda a, b: a / a.max(1, keepdims=True),
        ),
        (
            "h = tile(8, 48, 8192, pl.DT_INT16)\npl.cast(h, a, mode=pl.RoundMode.CAST_FLOOR)\npl.cast(o, h)",
            lambda a, b: np.floor(a),
        ),
    ],
)
def test_tile_arithmetic_covers_the_valid_region(work, expected):
    setup = "a, b, o = tile(8, 48, 0), tile(8, 48, 2048), tile(8, 48, 4096)\n"
    setup += "".join(f"pl.set_validshape({name}, [5, 43])\n" for name in "abo")
    x, out = np.random.default_rng(0).standard_normal((2, 5, 43), np.float32) * 9, np.zeros((5, 43), np.float32)
    run_outer(
        f"{setup}pl.load(a, x, [0, 0, 0])\npl.load(b, x, [1, 0, 0])\n{work}\npl.store(out, o, [0, 0])", x=x, out=out
    )
    assert_same(out, expected(*x))


def test_cast_rounds_ties_away_by_default_and_fillpad_pads():
    body = """
        a, whole, o = tile(1, 8, 0), tile(1, 8, 32, pl.DT_INT32), tile(2, 8, 64, pl.DT_INT32, None, pl.TilePad.max)
        pl.load(a, x, [0])
        pl.cast(whole, a)
        pl.set_validshape(whole, [1, 6])
        pl.fillpad(o, whole, mode=pl.FillPadMode.EXPAND)
        pl.store(out, o, [0, 0])
        pl.exp(a, a)
        pl.store(x, a, [0])
        """
    x, out = ramp(8) - 2.5, np.zeros((2, 8), np.int32)
    run_outer(body, x=x, out=out)
    assert out.ravel().tolist() == [-3, -2, -1, 1, 2, 3] + [2**31 - 1] * 10
    np.testing.assert_allclose(x, np.exp(ramp(8) - 2.5), rtol=3e-7)


def test_a_tile_may_be_chosen_by_a_branch():
    body = """
        a, b = tile(1, 8, 0), tile(1, 8, 32)
        pl.expands(a, 1)
        pl.expands(b, 5)
        for turn in pl.range(n):
            a, b = b, a
        bump[8](a if n > 2 else b)
        pl.store(out, a, [0])
        """
    out = np.zeros(8, np.float32)
    run_outer(body, out=out, n=3)
    assert (out == 6).all()


@pytest.mark.parametrize(
    "statement",
    [
        "pl.load(t, x, [n, 0])",
        "pl.store(x, t, [0, 0 - n])",
        "pl.load(t, pl.make_tensor(x, [9, 8], [n << 50, 1]), [0, 0])",
        "t[n, 0] = 1",
        "v = n < 2 and pl.make_tile_group(type=pl.TileType(shape=[1, 8], dtype=x.dtype), addrs=0, depth=2)[n][0, 0]",
        "pl.set_validshape(t, [n, 1])",
        "pl.move(tile(4, 16, 512), t, [3, 9])",
        "x[0, 0] = pl.make_tensor(x, [1000])[n * 11]",
        "pl.setval(x, n * 11, 1)",
        "pl.init_output(x, offset=n, size=30)",
        "bump[8](tile(1, 8, 221184))",
        "v = pl.make_ptr(pl.make_ptr(x, pl.DT_UINT8) + n, pl.DT_FP32)",
    ],
)
def test_an_access_outside_the_real_memory_is_a_fault_at_the_users_line(statement):
    padded = np.zeros((3, 4, 8), np.float32)
    with pytest.raises(simtjit.KernelFault) as caught:
        run_outer(f"t = tile(2, 8, 0)\npl.expands(t, 0)\n{statement}", x=padded[1], n=3)
    assert caught.value.kind == "out-of-bounds" and statement in str(caught.value)
    assert not padded.any()


@pytest.mark.parametrize(
    "statement, category",
    [
        ("tile(1, 8, 16)", pl.InvalidVal),
        ("tile(1, 8, 253952)", pl.OutOfRange),
        ("tile(1, n, 0)", pl.InvalidShape),
        ("pl.make_tile(OUTSIDE, addr=0)", pl.NotSupported),
        (
            "pl.make_tile_group(type=pl.TileType(shape=[1, 8], dtype=pl.DT_FP32), addrs=0, mutex_ids='auto')",
            pl.InvalidArgument,
        ),
        ("pl.load(tile(1, 7, 0), x, [0, 0])", pl.InvalidShape),
        ("pl.load(tile(1, 16, 0, pl.DT_FP16), x, [0, 0])", pl.InvalidType),
        ("pl.load(t, x, [4, 0])", pl.OutOfRange),
        ("pl.load(t, x, [0])", pl.InvalidShape),
        ("pl.store(x, t, [0, 0], order=[1, 0])", pl.InvalidArgument),
        ("pl.set_validshape(t, [3, 8])", pl.OutOfRange),
        ("bump[8](t[0:1, 0:8])", pl.InvalidOperation),
        ("bump[8](tile(8, 1, 0, pl.DT_FP32, pl.DN))", pl.InvalidFormat),
        ("bump[8](pl.make_ptr(x))", pl.InvalidVal),
        ("pl.add(t, t, tile(2, 8, 0, pl.DT_INT32))", pl.InvalidType),
        ("pl.system.sync_src(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.V, event_id=0)", pl.InvalidVal),
        ("pl.system.sync_all()", pl.InvalidArgument),
        ("pl.min(n, 1.0)", pl.InvalidType),
        ("pl.printf('%s', 'text')", pl.InvalidArgument),
        ("pl.make_ptr(x)[0]", pl.InvalidType),
    ],
)
def test_refusals(statement, category):
    names = {"OUTSIDE": pl.TileType(shape=[1, 8], dtype=pl.DT_FP32)}
    with pytest.raises(category) as caught:
        run_outer(f"t = tile(2, 8, 0)\n{statement}", names=names, x=ramp(4, 8), n=3)
    assert isinstance(caught.value, simtjit.CompileError) and statement in str(caught.value)


def test_a_slice_and_a_move_stop_at_the_valid_shapes():
    body = """
        t, u = tile(4, 16, 0), tile(4, 16, 256)
        pl.load(t, x, [0, 0])
        pl.expands(u, -1.0)
        pl.set_validshape(t, [3, 12])
        pl.store(y, t[1:4, 8:16], [0, 0])
        pl.set_validshape(u, [4, 5])
        pl.move(u, t)
        pl.set_validshape(u, [4, 16])
        pl.store(z, u, [0, 0])
    """
    x, y, z = np.arange(64, dtype=np.float32).reshape(4, 16), *np.zeros((2, 4, 16), np.float32)
    run_outer(body, x=x, y=y, z=z)
    np.testing.assert_array_equal(y, np.pad(x[1:3, 8:12], ((0, 2), (0, 12))))
    np.testing.assert_array_equal(z, np.pad(x[:3, :5], ((0, 1), (0, 11)), constant_values=-1))


def test_a_tile_of_one_column_can_be_stored_and_given_to_threads():
    body = """
        t = tile(8, 1, 0)
        pl.load(t, x, [0, 1])
        bump[64](t)
        pl.store(x, t, [0, 0])
    """
    x = np.arange(16, dtype=np.float32).reshape(8, 2)
    run_outer(body, x=x)
    assert x[:, 0].tolist() == [2, *range(3, 16, 2)]


def test_tiles_in_a_tuple_take_a_run_time_index_and_outlive_their_loop():
    body = """
        pair = tile(1, 8, 0), tile(1, 8, 32)
        ring = pl.make_tile_group(type=pl.TileType(shape=[1, 8], dtype=pl.DT_FP32), addrs=64, mutex_ids=[], depth=2)
        for i in pl.range(n):
            kit = pl.make_tuple(both=pair, last=ring[1])
            pl.expands(kit.both[i % 2], pl.astype(i, pl.DT_FP32))
        pl.sub(kit.last, kit.both[0], kit.both[1])
        pl.store(x, kit.last, [0])
    """
    x = np.zeros(8, np.float32)
    run_outer(body, x=x, n=4)
    assert (x == 2 - 3).all()
    with pytest.raises(pl.NameNotFound):
        run_outer(body.replace("ring[1]", "ring[i % 2]"), x=x, n=4)


def test_set_stride_steers_later_windows_and_not_their_offsets():
    body = """
        t, view = tile(2, 8, 0), pl.make_tensor(x, [8, 8])
        for i in pl.range(2):
            pl.load(t, x, [1, 0])
            pl.store(out, t, [2 * i, 0])
            pl.set_stride(x, [n, 1])
        pl.load(t, view, [1, 0])
        pl.store(out, t, [4, 0])
    """
    x, out = np.arange(64, dtype=np.float32).reshape(8, 8), np.zeros((6, 8), np.float32)
    run_outer(body, x=x, out=out, n=24)
    np.testing.assert_array_equal(out, x[[1, 2, 1, 4, 1, 2]])


def test_what_a_loop_makes_and_carries_keeps_its_own_state():
    body = """
        t = tile(4, 8, 0)
        older, last, kept = t[0:1, :], t[0:1, :], t[0:1, :]
        note = pl.struct("Note", n=-1)
        twin = note
        for i in pl.range(4):
            part, new = t[0:1, 0:8], pl.struct("Note", n=i)
            pl.set_validshape(part, [1, i + 1])
            twin.n += 10
            out[i, 0], out[i, 1], out[i, 2] = last.valid_shape[1], older.valid_shape[1], kept.valid_shape[1]
            out[i, 3] = note.n
            if i == 1:
                kept = part
            older, last, note, twin = last, part, new, new
    """
    out = np.zeros((4, 4), np.int64)
    run_outer(body, out=out)
    assert out.T.tolist() == [[8, 1, 2, 3], [8, 8, 1, 2], [8, 8, 2, 2], [9, 10, 11, 12]]
