"""The Tile operations, against NumPy and plain Python."""

import operator
import re

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from tests.library.pypto.support import DTYPES, run_outer
from tests.support import assert_same, bfloat16, define

pytestmark = pytest.mark.usefixtures("engine")

RNG = np.random.default_rng(0)
A, B, C = RNG.standard_normal((3, 4, 64)).astype(np.float32)
WHOLE, OTHER = RNG.integers(-999, 999, (2, 4, 64), np.int32)


def on_tiles(work, **arrays):
    """Load each array into a Tile of its name, do the work, and return what the Tiles then hold."""
    arrays = {f"{name}_": each.copy() for name, each in arrays.items()}
    tiles = [
        f"{name[:-1]} = tile({each.shape[0]}, {each.shape[1]}, {8192 * place}, pl.{DTYPES[each.dtype.name]})\n"
        f"pl.load({name[:-1]}, {name}, [0, 0])"
        for place, (name, each) in enumerate(arrays.items())
    ]
    stores = [
        f"pl.set_validshape({name[:-1]}, {each.shape})\npl.store({name}, {name[:-1]}, [0, 0])"
        for name, each in arrays.items()
    ]
    run_outer("\n".join([*tiles, "tmp = tile(1, 8, 1 << 17)", *work.split("; "), *stores]), **arrays)
    return {name[:-1]: each for name, each in arrays.items()}


def relu(x):
    return np.maximum(x, 0)


@pytest.mark.parametrize(
    "work, out, a",
    [
        ("relu(out, a)", relu(A), A),
        ("neg(out, a)", -A, A),
        ("abs(out, a)", abs(A), A),
        ("abs(out, a); pl.sqrt(out, out)", np.sqrt(abs(A)), A),
        ("abs(out, a); pl.rsqrt(out, out)", 1 / np.sqrt(abs(A)), A),
        ("recip(out, a)", 1 / A, A),
        ("addc(out, a, b, out)", A + B + C, A),
        ("axpy(out, a, 0.3)", C + A * np.float32(0.3), A),
        ("add_relu(out, a, b)", relu(A + B), A + B),
        ("sub_relu(out, a, b)", relu(A - B), A - B),
        ("mul_add_dst(out, a, b)", A * B + C, A * B),
        ("fused_mul_add(out, a, b)", A * C + B, A * C),
        ("fused_mul_add_relu(out, a, b)", relu(A * C + B), A * C + B),
        ("row_expand_div(out, a, b)", A / B[:, :1], A),
        ("col_expand_max(out, a, b)", np.maximum(A, B[:1]), A),
        ("set_vec_mask(0, 1); pl.add(out=out, a=a, b=2); pl.reset_mask()", A + 2, A),
    ],
)
def test_floats_in_the_valid_region(work, out, a):
    found = on_tiles(f"pl.set_validshape(out, [3, 41]); pl.{work}", out=C, a=A, b=B)
    is_valid = np.pad(np.ones((3, 41), bool), ((0, 1), (0, 23)))
    assert_same(found["out"], np.where(is_valid, out, C))
    assert_same(found["a"], np.where(is_valid, a, A))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32])
def test_the_logarithm(dtype):
    a = abs(A).astype(dtype)
    found = on_tiles("pl.log(a, a)", a=a)["a"].astype(float)
    np.testing.assert_allclose(found, np.log(a.astype(float)), rtol=5e-7 if dtype is np.float32 else 8e-3)


@pytest.mark.parametrize(
    "name, a", [("add_relu_cast", relu(A + B)), ("sub_relu_cast", relu(A - B)), ("mul_cast", A * B)]
)
def test_a_sequence_that_ends_in_a_cast(name, a):
    work = f"pl.{name}(out, a, b, target_type=pl.DT_INT16, mode=pl.RoundMode.CAST_CEIL)"
    found = on_tiles(work, out=WHOLE.astype(np.int16), a=A, b=B)
    assert_same(found["a"], a)
    assert_same(found["out"], np.ceil(a).astype(np.int16))


@pytest.mark.parametrize("dtype, below_one", [(np.float16, 2**-10), (bfloat16, 2**-7)])
def test_the_default_cast_takes_only_ties_away_from_zero(dtype, below_one):
    tie = np.float32(1 + below_one / 2)
    a = np.array([[tie, -tie, np.nextafter(tie, np.float32(0)), 0, -0.0, np.inf, -np.inf, np.nan] * 2], np.float32)
    expected = np.array([[1 + below_one, -1 - below_one, 1, 0, -0.0, np.inf, -np.inf, np.nan] * 2]).astype(dtype)
    assert_same(on_tiles("pl.cast(out, a)", out=np.zeros_like(expected), a=a)["out"], expected)


@pytest.mark.parametrize(
    "work, expected",
    [
        ("and_(a, a, b)", WHOLE & OTHER),
        ("and_(a, a, 12)", WHOLE & 12),
        ("xor(a, a, b, tmp)", WHOLE ^ OTHER),
        ("and_(b, b, 31); pl.shl(a, a, b)", WHOLE << (OTHER & 31)),
        ("and_(b, b, 31); pl.shr(a, a, b)", WHOLE >> (OTHER & 31)),
        ("div(a, a, -7)", np.trunc(WHOLE / -7).astype(np.int32)),
        ("fill_index(a, -3)", np.vstack([np.arange(-3, 61, dtype=np.int32), WHOLE[1:]])),
    ],
)
def test_integers(work, expected):
    assert_same(on_tiles(f"pl.{work}", a=WHOLE, b=OTHER)["a"], expected)


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_a_comparison_sets_bits_that_select_reads(name):
    a, b = np.round(A), np.round(B)
    a[0, 3] = np.nan
    work = f"pl.set_validshape(a, [4, 43]); pl.{name}(mask, a, b); pl.select(out, mask, b, 9.0, tmp)"
    found = on_tiles(work, mask=np.zeros((4, 64), np.uint8), out=C, a=a, b=b)
    holds = getattr(operator, name)(a, b) & (np.arange(64) < 43)
    assert found["mask"][:, :8].tolist() == [
        [sum(int(x) << k for k, x in enumerate(row[j : j + 8])) for j in range(0, 64, 8)] for row in holds
    ]
    assert_same(found["out"], np.where(holds, b, np.float32(9)))


@pytest.mark.parametrize("short", ["a", "b"])
def test_a_partial_operation_copies_where_one_input_is_valid(short):
    expected = (B if short == "a" else A).copy()
    expected[:2, :37] = (A * B)[:2, :37]
    assert_same(
        on_tiles(f"pl.set_validshape({short}, [2, 37]); pl.partmul(out, a, b)", out=C, a=A, b=B)["out"], expected
    )


@pytest.mark.parametrize("columns", [1, 7, 8, 23, 64])
def test_a_sum_takes_neighbours_first(columns):
    def in_pairs(terms):
        half = 1 << (len(terms) - 1).bit_length() >> 1
        return terms[0] if len(terms) == 1 else in_pairs(terms[:half]) + in_pairs(terms[half:])

    found = on_tiles(f"pl.set_validshape(a, [4, {columns}]); pl.row_sum(out, a, tmp)", out=C, a=A)["out"]
    assert_same(found[:, 0], np.array([in_pairs(row[:columns]) for row in A]))


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_extreme_is_found_and_nan_is_ignored(name):
    a = np.round(A)
    a[0, 0] = a[2, 5] = np.nan
    found = on_tiles(f"pl.{name}(rows, a, tmp); pl.{name}(columns, a, tmp, dim=1)", rows=WHOLE, columns=WHOLE, a=a)
    assert found["rows"][:, 0].tolist() == getattr(np, f"nan{name}")(a, axis=1).tolist()
    assert found["columns"][0].tolist() == getattr(np, f"nan{name}")(a, axis=0).tolist()


def test_quantisation():
    a, s, offset = WHOLE.astype(np.float32), np.full((4, 8), 0.5, np.float32) / [[1], [2], [4], [8]], B * 0 + 3
    work = "pl.quant(sym, a, s); pl.quant(asym, a, s, mode=pl.QuantMode.ASYM, offset=o); pl.dequant(back, sym, s, o)"
    s = s.astype(np.float32)
    found = on_tiles(work, sym=np.zeros((4, 64), np.int8), asym=np.zeros((4, 64), np.uint8), back=C, a=a, s=s, o=offset)
    whole = np.rint(a * s[:, :1])
    np.testing.assert_array_equal(found["sym"], whole.clip(-128, 127))
    np.testing.assert_array_equal(found["asym"], (whole + 3).clip(0, 255))
    np.testing.assert_array_equal(found["back"], (whole.clip(-128, 127) - 3) * s[:, :1])


@pytest.mark.parametrize("is_msb", [True, False])
@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_a_histogram_has_running_totals(dtype, is_msb):
    key = np.repeat(np.array([[1], [0], [2], [1]], np.uint8), 32, axis=1)
    upper = [1, 0, 2, 1] if dtype is np.uint16 else [0x010002] * 4
    a = ((np.array(upper)[:, None] + (WHOLE > 500)) << 8 | OTHER & 255).astype(dtype)
    found = on_tiles(f"pl.histogram(out, a, key, is_msb={is_msb})", out=np.ones((4, 256), np.uint32), a=a, key=key)
    for row, wanted, totals in zip(a.tolist(), upper, found["out"].tolist(), strict=True):
        counted = [x >> 8 * a.itemsize - 8 for x in row] if is_msb else [x & 255 for x in row if x >> 8 == wanted]
        assert totals == [sum(x <= byte for x in counted) for byte in range(256)]


def test_transposing_gathering_and_scattering():
    order = RNG.permutation(256).reshape(4, 64).astype(np.int32)
    work = "pl.transpose(t, a); pl.gather(g, a, order, tmp); pl.set_validshape(order, [3, 64]); pl.scatter(s, a, order)"
    found = on_tiles(work, t=np.zeros((64, 8), np.float32), g=C, s=C, a=A, order=order)
    scattered = np.zeros(256, np.float32)
    scattered[order[:3]] = A[:3]
    assert_same(found["t"][:, :4], A.T)
    assert_same(found["g"], A.ravel()[order])
    assert_same(found["s"].ravel(), scattered)


def test_gathering_blocks_of_bytes():
    starts = (RNG.integers(0, 240, (4, 8)) * 4).astype(np.uint32)
    expected = [[x for start in row for x in A.ravel()[start // 4 :][:8]] for row in starts]
    assert_same(on_tiles("pl.gatherb(out, a, starts)", out=C, a=A, starts=starts)["out"], np.array(expected))


@pytest.mark.parametrize(
    "mode, kept", [(1, np.s_[::2]), (2, np.s_[1::2]), (3, np.s_[::4]), (6, np.s_[3::4]), (7, np.s_[:])]
)
def test_the_columns_of_a_pattern_are_packed(mode, kept):
    expected = C.ravel().copy()
    expected[: A[:, :42][:, kept].size] = A[:, :42][:, kept].ravel()
    found = on_tiles(f"pl.set_validshape(a, [4, 42]); pl.gathermask(out, a, pattern_mode={mode})", out=C, a=A)
    assert_same(found["out"].ravel(), expected)


@pytest.mark.parametrize("mode, relation", [(4, operator.gt), (0, operator.eq)])
def test_listing_the_positions_that_match(mode, relation):
    a, k = np.round(A), np.arange(8, dtype=np.float32)[None] - 1
    zeros = np.zeros((4, 64), np.uint32)
    work = f"pl.gather(out, a, k, count, tmp, cmp_mode={mode}, offset=10)"
    found = on_tiles(work, out=zeros, count=zeros, a=a, k=k.view(np.uint32))
    for row in range(4):
        positions = [10 + 64 * row + j for j in range(64) if relation(a[row, j], k[0, row])]
        assert found["out"][row].tolist() == positions + [0] * (64 - len(positions))
        assert found["count"][0, row] == 4 * len(positions)


def records(tile):
    words = tile.view(np.uint32).reshape(-1, 2)
    values = words[:, 0].astype(f"u{tile.itemsize}").view(tile.dtype)
    return list(zip(values.tolist(), words[:, 1].tolist(), strict=True))


def by_falling_value(pairs):
    return sorted(pairs, key=lambda pair: -pair[0])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_sorting_and_then_merging(dtype):
    a, index = np.round(A * 4).reshape(1, 256).astype(dtype), np.arange(256, dtype=np.uint32)[None]
    out = np.zeros((1, 2048), np.uint8).view(dtype)
    work = f"pl.sort32(runs, a, index); pl.mrgsort(merged, runs, block_len={256 // a.itemsize})"
    found, pairs = (
        on_tiles(work, runs=out, merged=out, a=a, index=index),
        list(zip(a[0].tolist(), range(256), strict=True)),
    )
    for name, length in (("runs", 32), ("merged", 128)):
        assert records(found[name]) == [
            x for at in range(0, 256, length) for x in by_falling_value(pairs[at : at + length])
        ]


@pytest.mark.parametrize("exhausted, count", [(False, 10), (True, 8)])
def test_merging_rows(exhausted, count):
    rows = {"a": [9, 7, 5, 5], "b": [8, 5, 1, 0], "c": [6, 6, 2, -1]}
    rows = {name: np.array([[y for x in each for y in (x, ord(name))]], np.float32) for name, each in rows.items()}
    work = f"pl.set_validshape(out, [1, 20]); pl.mrgsort2(out, a, tmp, b, c, exhausted={exhausted})"
    found = on_tiles(work, out=np.zeros((1, 24), np.float32), **rows)["out"]
    merged = by_falling_value([pair for each in rows.values() for pair in records(each)])
    count -= exhausted  # `a` ends with the seventh
    assert records(found) == merged[:count] + [(0, 0)] * (12 - count)


@pytest.mark.parametrize(
    "work, kind",
    [
        ("expands(b, 256); pl.gather(out, a, b)", "out-of-bounds"),
        ("expands(b, -1); pl.scatter(out, a, b)", "out-of-bounds"),
        ("expands(b, 1000); pl.gatherb(out, a, b)", "out-of-bounds"),
        ("expands(b, 0); pl.transpose(tile(64, 2, 65536, pl.DT_INT32), a)", "out-of-bounds"),
        ("expands(b, 32); pl.shl(out, a, b)", "bad-shift"),
        ("expands(b, 0); pl.div(out, a, b)", "division-by-zero"),
        ("expands(b, 0); pl.gather(a, a, b)", "assertion"),
        ("expands(b, 0); pl.set_validshape(a, [4, 4]); pl.transpose(a, a)", "assertion"),
        ("expands(b, 0); pl.add(out, a, tile(2, 64, 65536, pl.DT_INT32))", "out-of-bounds"),
    ],
)
def test_faults(work, kind):
    with pytest.raises(simtjit.KernelFault) as caught:
        on_tiles(f"pl.{work}", out=WHOLE, a=WHOLE, b=WHOLE)
    assert caught.value.kind == kind and work.rpartition("; ")[2] in str(caught.value)


@pytest.mark.parametrize(
    "work, message",
    [
        ("sqrt(i, i)", "floats"),
        ("and_(x, x, x)", "integers"),
        ("add(x, x, i)", "one dtype"),
        ("xor(i, i, i)", "tmp"),
        ("argmax(x, x, tmp)", "int32"),
        ("gt(x, x, x)", "mask"),
        ("mul_cast(i, x, x, target_type=pl.DT_FP16)", "target_type"),
        ("gathermask(x, x, pattern_mode=8)", "1 to 7"),
        ("quant(i, x, x)", "int8"),
        ("scatter(x[0:2, 0:8], x, i)", "slice"),
    ],
)
def test_refusals(work, message):
    with pytest.raises(pl.PyptoProError, match=message):
        on_tiles(f"pl.{work}", x=A, i=WHOLE)


@pytest.mark.parametrize("layout", ["ND", "DN"])
def test_a_result_may_lie_beside_its_input_but_not_on_it(layout):
    beside = define(
        f"""
        @pl.jit
        def beside(x: pl.Tensor[[8, 8], pl.DT_FP32], i: pl.DT_INT64, j: pl.DT_INT64):
            t = pl.make_tile(pl.TileType(shape=[8, 8], dtype=pl.DT_FP32, layout=pl.{layout}), addr=0)
            pl.load(t, x, [0, 0])
            pl.transpose(t[i : i + 3, j : j + 2], t[3:5, 2:5])
            pl.store(x, t, [0, 0])
        """
    )["beside"]
    for i, j in np.ndindex(6, 7):
        x, expected = np.tile(np.arange(64, dtype=np.float32).reshape(8, 8), (2, 1, 1))
        result, source = expected[i : i + 3, j : j + 2], expected[3:5, 2:5]
        if np.shares_memory(result, source):
            with pytest.raises(simtjit.KernelFault, match="overlaps an input"):
                beside[1](x, i, j)
        else:
            beside[1](x, i, j)
            result[:] = source.T
            assert_same(x, expected)


def overlapping(work, x):
    """Return what `x` becomes. `view(start, rows, columns)` is a Tile on its elements from `start` on."""
    tile = rf"tile(\2, \1 * {x.itemsize}, pl.{DTYPES[x.dtype.name]})"
    return on_tiles("pl." + re.sub(r"view\((\d+), (.*?)\)", tile, work), x=x[None])["x"][0]


def test_a_select_over_its_own_mask_reads_the_bits_that_it_wrote():
    x = RNG.integers(0, 256, 96, np.uint8)
    expected = x.copy()
    for start in range(0, 96, 32):
        bits = np.unpackbits(expected, bitorder="little")[start : start + 32]
        expected[start : start + 32][bits == 0] = 3
    assert_same(overlapping("select(x, x, x, 3, tmp)", x), expected)


def test_a_mask_ahead_of_its_input_is_compared_in_its_turn():
    x = np.zeros(96, np.uint8)
    expected = [0] * 32 + [255] * 4 + [0xF0, 255, 255, 255] + [0] * 56
    assert overlapping("eq(view(32, 1, 64), view(0, 1, 64), 0)", x).tolist() == expected


@pytest.mark.parametrize("name, reduce", [("maximum", np.max), ("sum", np.sum), ("argmin", np.argmin)])
def test_a_reduction_ahead_of_its_input_goes_32_results_at_a_time(name, reduce):
    x = RNG.integers(-99, 99, 256, np.int32)
    expected = x.copy()
    for start in (0, 32):
        expected[32 + start : 64 + start] = reduce(expected.reshape(4, 64)[:, start : start + 32], axis=0)
    assert_same(overlapping(f"{name}(view(32, 1, 64), view(0, 4, 64), tmp, dim=1)", x), expected)


@pytest.mark.parametrize("start", [0, 8])
def test_gathermask_over_its_input_goes_element_by_element(start):
    x, expected = np.arange(72, dtype=np.int32), list(range(72))
    for j in range(32):
        expected[start + j] = expected[2 * j]
    assert overlapping(f"gathermask(view({start}, 1, 64), view(0, 1, 64), pattern_mode=1)", x).tolist() == expected


def test_a_gather_ahead_of_its_indices_follows_those_that_it_wrote():
    index, table = RNG.permutation(32), RNG.permutation(32)
    x = np.concatenate([index, np.zeros(64), table]).astype(np.int32)
    expected = np.concatenate([index, table[index], table[table[index]], table])
    assert overlapping("gather(view(32, 1, 64), view(96, 1, 32), view(0, 1, 64))", x).tolist() == expected.tolist()


def test_a_comparing_gather_cannot_overwrite_its_limits():
    work = "gather(view(0, 2, 32), view(64, 2, 32), view(0, 1, 8), view(128, 1, 8), tmp)"
    with pytest.raises(simtjit.KernelFault, match="overlaps an input"):
        overlapping(work, np.zeros(136, np.uint32))
