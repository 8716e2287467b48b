from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from tests.library.pypto.support import run_outer
from tests.support import define

pytestmark = pytest.mark.usefixtures("engine")


def next_power_of_two(n):
    return next(1 << k for k in range(64) if 1 << k >= n)


@pytest.mark.parametrize(
    "expression, expected",
    [
        ("pl.min(n, 3) + pl.max(2.5, 1.0)", -4.5),
        ("pl.ceildiv(n, 2) * 10 + pl.ceildiv(9, 4)", -27),
        ("pl.astype(n / 2, pl.DT_INT32) + pl.const(255, pl.DT_UINT8)", 252),
        ("pl.floor(n / 2) + pl.ceil(0.5) + abs(n) + pl.scalar_abs(n < 0)", 5),
        ("pl.getval(x, 5) + pl.make_tensor(pl.addptr(pl.make_ptr(x), 2), [2, 2])[1, 0]", 9),
        ("pl.make_tensor(x, [2, 2], [4, 2])[1, 1]", 3),
        ("pl.make_tensor(x, [4], dtype=pl.DT_UINT8)[2]", 1),
        ("pl.make_tuple(a=n, b=(1, 2)).b[1]", 2),
        ("next_power_of_two(x.shape[0] + 1) + len('abc'.upper())", 19),
        ("pl.get_subblock_idx() + pl.get_subblock_num() + pl.get_block_num()", 2),
    ],
)
def test_expressions(expression, expected):
    out, names = np.zeros(1, np.float32), {"next_power_of_two": next_power_of_two}
    run_outer(f"out[0] = {expression}", names=names, x=np.arange(8, dtype=np.int16), out=out, n=-7)
    assert out[0] == expected


def test_structs_are_mutable_and_pointers_move_in_loops():
    body = """
        s = pl.struct("State", total=0, scale=0.5, seen=[0, 0, 0])
        many = pl.struct_array(3, "Item", x=1)
        p = pl.make_ptr(out)
        for k in pl.range(n, 0, -1):
            s.total += k
            s.seen[k % 3] = k
            many[k % 3].x = many[k % 3].x * k
            p += 1
        view = pl.make_tensor(p, [n])
        view[0], view[1], view[2] = s.total * s.scale, s.seen[1], many[1].x
        pl.init_output(out, size=2, value=9)
        """
    out = np.zeros(8, np.float32)
    run_outer(body, out=out, n=5)
    assert out.tolist() == [9, 9, 0, 0, 0, 7.5, 1, 4]


@pytest.mark.parametrize("workers", [1, 3])
def test_sync_all_is_a_real_barrier(workers):
    body = """
        me = pl.get_block_idx()
        for turn in pl.range(3):
            v = x[(me + 1) % 7]
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
            x[me] = v
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        """
    x = np.arange(7)
    with simtjit.options(workers=workers, cores=7):
        run_outer(body, blocks=7, x=x)
        with pytest.raises(pl.RuntimeFailure):
            run_outer(body, blocks=8, x=x)
    assert x.tolist() == [3, 4, 5, 6, 0, 1, 2]


def test_more_blocks_than_cores_run_with_a_warning():
    x = np.zeros(99, np.int32)
    with pytest.warns(simtjit.PortabilityWarning, match="99 blocks"):
        run_outer("x[pl.get_block_idx()] = 1", blocks=99, x=x)
    assert x.all()


def test_debugging_calls(capsys):
    body = r"""
        pl.printf("core %d of %u: %5.2f\n", pl.get_block_idx(), n, x[0, 1, 1])
        pl.pto_assert(n > 5, "n is %d", n)
        pl.pto_assert(n > 0)
        pl.dump_data(x, [1, 0, 1], [1, 2, 2])
        pl.trap()
        """
    with pytest.raises(RuntimeError) as caught:
        run_outer(body, x=np.arange(12, dtype=np.float32).reshape(2, 2, 3), n=2)
    first, second, _, *rows = capsys.readouterr().out.splitlines()
    assert (first, second) == ("core 0 of 2:  4.00", "Assertion failed: n > 5, n is 2")
    assert [row.split() for row in rows] == [["7.0", "8.0"], ["10.0", "11.0"]] and caught.value.kind == "trap"


@dataclass
class Tiling:
    rows: int
    dims: int[3]
    scale: float
    negate: bool


class Key:
    STEP = pl.TilingKeyField(bits=2, values=[1, 2, 4])
    WIDE = pl.TilingKeyField(bits=1, values=[0, 1])

    def is_valid(self, key):
        return key != (4, 1)


@pl.simt.function
def stepped(v):
    return v * STEP  # noqa: F821


@pl.simt.function(max_threads=8)
def fill(out, v):
    out[pl.simt.linear_thread_idx()] = pl.simt.cast(stepped(v), T)  # noqa: F821


@pl.kernel(tiling_key=Key, datatype={"out": "T"})
def variant(out: pl.Ptr[pl.DT_UINT8], unused: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32], tiling: Tiling):
    v = tiling.dims[tiling.rows] * tiling.scale
    with pl.section_vector():
        if unused is None:
            pl.simt.launch(fill, threads=(2, 1 + WIDE), args=(pl.make_tensor(out, [8]), -v if tiling.negate else v))  # noqa: F821


def test_tiling_keys_structs_datatypes_and_older_spellings():
    for key, dtype, out, expected in (
        ({"STEP": 2, "WIDE": 1}, pl.DT_INT32, np.zeros(4, np.int32), [-7] * 4),
        ({"WIDE": 0, "STEP": 1}, pl.DT_FP16, np.zeros(4, np.float16), [-3.5, -3.5, 0, 0]),
    ):
        variant[None, 1, key, {"out": dtype}](out, None, Tiling(2, [1, 2, 7], 0.5, True))
        assert out.tolist() == expected


@pytest.mark.parametrize(
    "sizes, category",
    [
        ((), pl.NotSupported),
        ((None, 1), pl.InvalidArgument),
        ((None, 1, {"STEP": 1}, {"out": pl.DT_FP32}), ValueError),
        ((None, 1, {"STEP": 3, "WIDE": 0}, {"out": pl.DT_FP32}), ValueError),
        ((None, 1, {"STEP": 4, "WIDE": 1}, {"out": pl.DT_FP32}), ValueError),
        ((None, 1, {"STEP": 1, "WIDE": 1}, {"x": pl.DT_FP32}), ValueError),
        ((7, 1, {"STEP": 1, "WIDE": 1}, {"out": pl.DT_FP32}), pl.InvalidType),
    ],
)
def test_a_bad_variant_is_refused(sizes, category):
    with pytest.raises(category) as caught:
        variant[sizes](np.zeros(4, np.float32), None, Tiling(0, [0, 0, 0], 1.0, False))
    assert isinstance(caught.value, simtjit.LaunchError)


def test_a_function_without_kernel_annotations_stays_python():
    assert pl.jit(lambda a, b=2: a + b)(1) == 3


@pytest.mark.parametrize(
    "options, statement, feature",
    [
        ("", "pl.matmul_mx(x, x, x)", "`pl.matmul_mx`"),
        ("", "pl.make_tile(pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=SPACE), addr=0)", "matmul_mx"),
        ("", "pl.gemm(x, x, x)", "`pl.gemm`"),
        ("", "simd(x)", "`vf`"),
        ("", "pl.distribute.all_gather(x)", "multi-card"),
        ("", "pl.lod(x)", "did you mean `load`"),
        ("pipeline=pl.pipeline.Config(stages=2)", "pass", "pipelining"),
        ("arch='a3'", "pass", "2201"),
    ],
)
def test_what_is_not_implemented_is_named_only_at_its_launch(options, statement, feature):
    scope = define(
        "SPACE, vf, PATTERN = pl.MemorySpace.ScaleLeft, pl.Vf, pl.MaskPattern.ALL\n"
        "@pl.vector_function\ndef simd(x):\n    vf.create_mask(pattern=PATTERN)\n"
        "@pl.jit\ndef works(x: pl.Tensor[[1], pl.DT_FP32]):\n    x[0] = 1\n"
        f"@pl.jit({options})\ndef lacks(x: pl.Tensor[[1], pl.DT_FP32]):\n    {statement}"
    )
    x = np.zeros(1, np.float32)
    with pytest.raises(simtjit.CompileError, match=feature):
        scope["lacks"](x)
    scope["works"](x)
    assert x[0] == 1


@pytest.mark.parametrize("flag", [0, 1])
def test_numbers_widen_where_paths_meet(flag):
    body = """
        short, word, carried = pl.const(-3, pl.DT_INT16), pl.const(60000, pl.DT_UINT16), 0
        if flag:
            either = short
        else:
            either = word
        for _ in pl.range(2):
            carried = either
        x[0], x[1] = carried, pl.const(0.5, pl.DT_FP16) if flag else 1e6
    """
    x = np.zeros(2, np.float32)
    run_outer(body, x=x, flag=flag)
    assert x.tolist() == [[60000, 1e6], [-3, 0.5]][flag]


@pytest.mark.parametrize(
    "body, message",
    [
        ("v = pl.const(1, pl.DT_INT16)\nfor i in pl.range(n):\n    v = i", "keep its dtype"),
        ("x[0] = pl.const(1, pl.DT_UINT64) if n else -1", "uint64 on one path"),
        ("if pl.constexpr(n > 0):\n    pass", "constant"),
        ("s = pl.struct('S', a=[0, 0])\ns.a = [1, 2, 3]", "all 2"),
    ],
)
def test_what_no_rule_covers_is_refused(body, message):
    with pytest.raises(pl.PyptoProError, match=message):
        run_outer(body, x=np.zeros(1, np.float32), n=1)


@pytest.mark.parametrize(
    "shape, dtype, choice",
    [([2, 8], "FP32", "a if n else b"), ([1, 8], "INT32", "a if n else b"), ([1, 8], "FP32", "a if n else b[:, :4]")],
)
def test_unlike_tiles_cannot_meet_in_a_name(shape, dtype, choice):
    body = f"""
    a = pl.make_tile(pl.TileType(shape=[1, 8], dtype=pl.DT_FP32), addr=0)
    b = pl.make_tile(pl.TileType(shape={shape}, dtype=pl.DT_{dtype}), addr=256)
    chosen = {choice}
    pl.expands(chosen, 1)
    """
    with pytest.raises(pl.PyptoProError, match=r"(?s)`chosen` is a different kind of Tile.*one `TileType`"):
        run_outer(body, n=1)


def test_constexpr_and_a_whole_array_field():
    body = "s = pl.struct('S', a=[0, 0])\ns.a = [n, 4] if pl.constexpr(2 > 1) else nothing\nx[0] = s.a[0] * s.a[1]"
    x = np.zeros(1, np.int64)
    run_outer(body, x=x, n=3)
    assert x[0] == 12


def test_a_bad_key_is_refused_in_the_brackets_and_a_doubled_decorator_changes_nothing():
    source = """
        class Key:
            SIGN = pl.TilingKeyField(bits=1, values=[0, 1])

        @pl.jit()
        @pl.jit(tiling_key=Key)
        def k(x: pl.Tensor[[1], pl.DT_INT64]):
            x[0] = SIGN
    """
    k, x = define(source)["k"], np.zeros(1, np.int64)
    with pytest.raises(pl.InvalidVal, match="one of"):
        k[None, 1, {"SIGN": 2}]
    for category in (ValueError, pl.NotSupported):
        with pytest.raises(category, match="variant"):
            k(x)
    k[None, 1, {"SIGN": 1}](x)
    assert x[0] == 1
