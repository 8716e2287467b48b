"""The Cube core's copies, products and drains, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from tests.library.pypto.support import run_sections
from tests.support import assert_same, bfloat16, bits

pytestmark = pytest.mark.usefixtures("engine")

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((48, 160)).astype(np.float16), RNG.standard_normal((160, 96)).astype(np.float16)
PRODUCT = """
    left, right = operand(Left, a, 0), operand(Right, b, 1 << 17)
    acc = on_chip(Acc, [a.shape[0], b.shape[1]], TOTAL, 0)
    pl.matmul(acc, left, right)
"""


def in_order(a, b, start=0):
    """Sum as the manual says: in float32, with rising `k`."""
    total = np.zeros((len(a), b.shape[1]), np.float32) + start
    for k in range(a.shape[1]):
        total = total + a[:, k, None].astype(np.float32) * b[k].astype(np.float32)
    return total


def drained(options, dtype, a=A, b=B, before="", **more):
    out = np.zeros((len(a), b.shape[1]), dtype)
    total = pl.DT_INT32 if a.dtype == np.int8 else pl.DT_FP32
    body = f"{PRODUCT}    {before}\n    pl.store(out, acc, [0, 0], {options})"
    run_sections(cube=body, names={"TOTAL": total}, a=a, b=b, out=out, **more)
    return out


def through_the_drain(values, options, dtype, **more):
    """Multiply by the identity, so that the accumulator holds the values."""
    values = np.resize(np.array(values, np.float32), (16, 16))
    return drained(options, dtype, np.eye(16, dtype=np.float32), values, **more)[0]


@pytest.mark.parametrize(
    "left, right",
    [*((each, each) for each in (np.float16, bfloat16, np.float32)), (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)],
)
def test_a_product_has_the_bits_of_a_sum_in_order(left, right):
    a, b = RNG.standard_normal((48, 160)).astype(left), RNG.standard_normal((160, 96)).astype(right)
    assert_same(drained("", np.float32, a, b), in_order(a, b))


def test_integers_are_exact():
    a, b = RNG.integers(-128, 128, (144, 320), np.int8), RNG.integers(-128, 128, (320, 32), np.int8)
    assert_same(drained("", np.int32, a, b), a.astype(np.int32) @ b)


def test_every_nan_has_the_same_bits():
    a = A.copy()
    a[0, :2], a[1, 0] = (np.inf, -np.inf), -np.nan
    out = drained("", np.float32, a, abs(B))
    assert set(bits(out[:2]).ravel()) == {0x7FC00000} and np.isfinite(out[2:]).all()


def test_valid_shapes_a_bias_and_accumulation():
    before = """bias = on_chip(Bias, [1, 96], TOTAL, 0)
    pl.move(bias, staged(row, 1 << 18, pl.ND))
    pl.set_validshape(left, [33, 131])
    pl.set_validshape(right, [160, 70])
    pl.matmul(acc, left, right, bias, phase=pl.AccPhase.Partial)
    pl.matmul_acc(acc, acc, left, right, phase=pl.AccPhase.Final)"""
    expected, (a, b) = in_order(A, B), (A[:33, :131], B[:131, :70])
    expected[:33, :70] = in_order(a, b, in_order(a, b, B[5, :70].astype(np.float32)))
    assert_same(drained("phase=pl.STPhase.Final", np.float32, before=before, row=B[5:6].copy()), expected)


def test_operands_that_lie_end_to_end_along_k_are_one_operand():
    body = """
        first, second = staged(a, 0), staged(b, 1 << 17)
        lefts = on_chip(Left, [48, 80], FP16, 0), on_chip(Left, [48, 80], FP16, 7680)
        rights = on_chip(Right, [80, 96], FP16, 0), on_chip(Right, [80, 96], FP16, 15360)
        for half in pl.range(2):
            pl.move(lefts[half], first, [0, 80 * half])
            pl.move(rights[half], second, [80 * half, 0])
        acc = on_chip(Acc, [48, 96], FP32, 0)
        pl.matmul(acc, on_chip(Left, [48, 160], FP16, 0), on_chip(Right, [160, 96], FP16, 0))
        pl.store(out, acc, [0, 0])
    """
    out = np.zeros((48, 96), np.float32)
    run_sections(cube=body, a=A, b=B, out=out)
    assert_same(out, in_order(A, B))


def test_a_load_or_a_move_may_transpose():
    body = """
        mat, left = on_chip(Mat, [48, 160], FP16, 0, pl.ZN), on_chip(Left, [48, 160], FP16, 0)
        pl.load(mat, a, [0, 0], order=[1, 0])
        pl.move(left, mat)
        right, acc = on_chip(Right, [160, 96], FP16, 0), on_chip(Acc, [48, 96], FP32, 0)
        pl.move(right, staged(b, 1 << 17))
        pl.matmul(acc, left, right)
        pl.store(out, acc, [0, 0], atomic=pl.AtomicType.AtomicAdd)
    """
    out = np.zeros((48, 96), np.float32)
    run_sections(cube=body, blocks=2, a=A.T.copy(), b=B.T.copy(), out=out)
    assert_same(out, 2 * in_order(A, B))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_a_drain_rounds_to_even_after_its_relu(dtype):
    expected = np.maximum(in_order(A, B), 0).astype(dtype)
    assert_same(drained("relu_pre_mode=pl.ReluPreMode.NormalRelu", dtype), expected)


@pytest.mark.parametrize("scale", ["-0.5", "factor", "word", "pl.astype(word, pl.DT_INT32)"])
def test_a_scale_is_a_number_or_its_bits(scale):
    values = [1, 3, 5, -7, 254, 258, -256, 1e9]
    found = through_the_drain(values, f"scale={scale}", np.int8, factor=-0.5, word=(7 << 32) + 0xBF000000)
    assert found[:8].tolist() == [0, -2, -2, 4, -127, -128, 127, -128]


def test_a_scaled_half_stops_at_its_largest():
    assert through_the_drain([1.5, 4e4, -4e4, 3e38], "scale=2", np.float16)[:4].tolist() == [3, 65504, -65504, np.inf]


def test_scale_words_have_a_short_factor_an_offset_and_a_sign():
    two, signed = 0x40000000, 1 << 46
    words = np.resize([two | 0x1FFF | signed, two, two | signed | 5 << 37, two | signed | 511 << 37, two], (1, 16))
    before = "scales = on_chip(Scaling, [1, 16], pl.DT_INT64, 0)\n    pl.move(scales, staged(words, 1 << 18, pl.ND))"
    found = through_the_drain([60.24, 100, 10, 10, -3], "scale=scales", np.int8, before=before, words=words)
    assert found[:5].view(np.uint8).tolist() == [120, 200, 25, 19, 0]


HF8 = {0: 0x00, 1: 0x08, 1.125: 0x09, -1.875: 0x8F, 2: 0x10, 0.5: 0x18, 4: 0x20, 8: 0x28, 0.25: 0x30, 20: 0x41}
HF8 |= {256: 0x60, 32768: 0x6E, 2**-8: 0x70, 2**-15: 0x7E, 2**-16: 0x07, 2**-22: 0x01}


def test_hf8_in_and_out():
    body = f"{PRODUCT}    pl.store(out, acc, [0, 0])\n    pl.store(again, acc, [0, 0], scale=1.0)"
    codes, out = np.resize(np.array([*HF8.values()], np.uint8), (16, 16)), np.zeros((16, 16), np.float32)
    again, dtypes = np.zeros_like(codes), dict.fromkeys(("a", "b", "again"), "DT_HF8")
    arrays = {"a": np.eye(16, dtype=np.uint8) * 8, "b": codes, "out": out, "again": again}
    run_sections(cube=body, names={"TOTAL": pl.DT_FP32}, dtypes=dtypes, **arrays)
    assert out[0].tolist() == [*HF8] and again[0].tolist() == [*HF8.values()]


def test_hf8_takes_ties_away_from_zero():
    nearest = {1.0625: 0x09, -1.0624: 0x88, 1.9375: 0x10, 2**-23: 0x01, -(2**-24): 0x00, 1.5 * 2**-16: 0x7E}
    nearest |= {40959: 0x6E, 40960: 0x6F, -1e30: 0xEF}
    found = through_the_drain([*nearest], "scale=1.0", np.uint8, dtypes={"out": "DT_HF8"})
    assert found[: len(nearest)].tolist() == [*nearest.values()]


def test_an_nz_tensor_takes_strips(capsys):
    out = np.zeros((48, 96), np.float32)
    body = f"{PRODUCT}    pl.store(out, acc, [0, 0])\n    pl.dump_data(out, [3, 7], [1, 2])"
    run_sections(cube=body, names={"TOTAL": pl.DT_FP32}, dtypes={"out": "DT_FP32, pl.NZ"}, a=A, b=B, out=out)
    assert_same(out.reshape(12, 48, 8), in_order(A, B).reshape(48, 12, 8).swapaxes(0, 1))
    assert capsys.readouterr().out.splitlines()[1].split() == list(map(str, in_order(A, B)[3, 7:9]))


@pytest.mark.parametrize(
    "mode, parts, valid",
    [
        ("SingleModeVec0", [np.s_[:33, :65], np.s_[:0, :0]], [33, 65]),
        ("SingleModeVec1", [np.s_[:0, :0], np.s_[:33, :65]], [33, 65]),
        ("DualModeSplitM", [np.s_[:17, :65], np.s_[17:33, :65]], [34, 65]),
        ("DualModeSplitN", [np.s_[:33, :48], np.s_[:33, 48:65]], [33, 96]),
    ],
)
def test_a_drain_to_the_vector_cores(mode, parts, valid):
    cube = f"""{PRODUCT}
    pl.set_validshape(acc, [33, 65])
    pl.move(on_chip(Vec, [48, 96], FP32, 0), acc, acc_to_vec_mode=pl.AccToVecMode.{mode})
    pl.system.set_cross_core(pipe=FIX, event_id=0)
    size[0], size[1] = acc.valid_shape
    """
    vector = """
        pl.system.wait_cross_core(pipe=MTE3, event_id=0)
        pl.store(out, on_chip(Vec, [48, 96], FP32, 0), [pl.get_subblock_idx(), 0, 0])
    """
    out, size = np.zeros((2, 48, 96), np.float32), np.zeros(2, np.int64)
    run_sections(cube=cube, vector=vector, names={"TOTAL": pl.DT_FP32}, a=A, b=B, out=out, size=size)
    for found, part in zip(out, (in_order(A, B)[each] for each in parts), strict=True):
        assert_same(found[: len(part), : part.shape[1]], part)
        assert np.isfinite(found).sum() == part.size
    assert size.tolist() == valid


def test_a_split_rounds_no_further_than_the_tile():
    split = "pl.move(on_chip(Vec, [16, 32], FP32, 0), acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitN)"
    b = B[:, :48].copy()
    assert_same(drained("", np.float32, A[:16], b, before=f"{split}; {split}"), in_order(A[:16], b))


@pytest.mark.parametrize("transposes", [False, True])
def test_each_vector_core_inserts_its_half(transposes):
    mat = f"on_chip(Mat, [48, 160], FP16, 0, pl.{'ZN' if transposes else 'NZ'})"
    a = A.T.copy() if transposes else A
    shape = [len(a) // 2, a.shape[1]]
    vector = f"""
        rows, strips = on_chip(Vec, {shape}, FP16, 0), on_chip(Vec, {shape}, FP16, 1 << 16, pl.NZ)
        pl.load_tile(rows, a, [pl.get_subblock_idx(), 0])
        pl.move(strips, rows)
        pl.insert({mat}, strips, [{shape[0]} * pl.get_subblock_idx(), 0])
        pl.system.set_cross_core(pipe=MTE3, event_id=1)
    """
    cube = f"""
        left, acc = on_chip(Left, [48, 160], FP16, 0), on_chip(Acc, [48, 96], FP32, 0)
        pl.system.wait_cross_core(pipe=MTE1, event_id=1)
        pl.move(left, {mat})
        pl.matmul(acc, left, operand(Right, b, 1 << 17))
        pl.store(out, acc, [0, 0])
    """
    out = np.zeros((48, 96), np.float32)
    run_sections(cube=cube, vector=vector, a=a, b=B, out=out)
    assert_same(out, in_order(A, B))


@pytest.mark.parametrize(
    "statement, message",
    [
        ("pl.matmul(acc, right, left)", "`Left`"),
        ("pl.matmul(acc, left, on_chip(Right, [160, 96], FP32, 0))", "float16 by float32"),
        ("pl.matmul(acc, left, right, bias=on_chip(Bias, [1, 96], FP32, 0))", "bias"),
        ("pl.matmul(acc, left, right, on_chip(Bias, [2, 96], FP32, 0))", "one row"),
        ("pl.matmul(acc, left, right, on_chip(Bias, [1, 96], FP16, 0))", "must be float32"),
        ("on_chip(Right, [16, 16], FP16, 0, pl.TensorLayout.NZ)", "layout ZN"),
        ("on_chip(Mat, [16, 16], FP16, 0, pl.ND)", "one row"),
        ("on_chip(Acc, [16, 16], FP16, 0)", "float32 or int32"),
        ("on_chip(Left, [16, 16], FP16, 32)", "multiple of 512"),
        ("on_chip(Left, [256, 256], FP16, 0)", "65536"),
        ("pl.load(left, a, [0, 0])", "`Vec` or `Mat`"),
        ("pl.store(a, staged(a, 0), [0, 0])", "`Vec` or `Acc`"),
        ("pl.move(on_chip(Vec, [48, 160], FP16, 0), staged(a, 0))", "no move from `Mat` to `Vec`"),
        ("pl.store(out, acc, [0, 0], order=[1, 0])", "order must be ascending"),
        ("pl.store(out, acc, [0, 0], scale=a)", "cannot be a scale"),
        ("pl.store(pl.make_tensor(out, [48, 96], dtype=pl.DT_INT8), acc, [0, 0])", "pass `scale=`"),
        ("pl.store(pl.make_tensor(out, [48, 96], dtype=pl.DT_BF16), acc, [0, 0], scale=2)", "bfloat16"),
        ("pl.move(on_chip(Vec, [48, 96], FP16, 0), acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)", "split"),
        ("pl.expands(on_chip(Vec, [1, 8], FP32, 0), 1.0)", "section_vector"),
        ("pl.relu(acc, acc)", "`Vec`"),
        ("out[0, 0] = acc[0, 0]", "scalar code"),
        ("acc[0:16, 0:16]", "slice"),
    ],
)
def test_refusals(statement, message):
    with pytest.raises(pl.PyptoProError, match=message) as caught:
        drained("", np.float32, before=statement)
    assert statement in str(caught.value)


@pytest.mark.parametrize(
    "statement, message",
    [
        ("pl.matmul(on_chip(Acc, [32, 96], FP32, 0), left, right)", "m is 48"),
        ("pl.matmul(acc, left, on_chip(Right, [128, 96], FP16, 0))", "k is 160"),
        ("pl.matmul_acc(acc, on_chip(Acc, [48, 96], FP32, 1 << 16), left, right)", "different Tiles"),
        ("pl.matmul_acc(acc, on_chip(Acc, [96, 48], FP32, 0), left, right)", "different Tiles"),
        ("pl.set_validshape(left, [48, pl.get_block_idx()]); pl.matmul(acc, left, right)", "k is 0"),
        ("pl.move(on_chip(Vec, [96, 64], FP32, 0), acc)", "ends at 96"),
        ("pl.move(left, staged(a, 0), [8, 0])", "multiple of 16"),
        ("pl.move(left, staged(a, 0), [48, 0])", "outside"),
        ("pl.store(out, acc, [1, 0], scale=2)", "element 4703 of `out`"),
    ],
)
def test_faults(statement, message):
    with pytest.raises(simtjit.KernelFault, match=message) as caught:
        drained("", np.float32, before=statement)
    assert statement in str(caught.value)
