"""Compares the engines on random Tile operations and products: `python -m tests.fuzz.tiles COUNT FIRST_SEED`.

Tiles overlap at random, but only those of one dtype, since the engines may give different NaNs. `exp` and `log` are
left out, because they are approximate.
"""

import collections
import os
import random
import sys

import ml_dtypes
import numpy as np

import simtjit
from simtjit.passes.rewriter import VERIFY_VARIABLE
from simtjit.support.settings import OPTIMISATIONS
from tests.fuzz.census import watching
from tests.support import assert_same, bfloat16, define, edge_values, is_float

DTYPES = {"FP32": np.float32, "FP16": np.float16, "BF16": bfloat16, "INT32": np.int32, "UINT32": np.uint32}
DTYPES |= {"INT16": np.int16, "UINT16": np.uint16, "INT8": np.int8, "UINT8": np.uint8, "INT64": np.int64}
OPERANDS = {"FP8E4M3FN": ml_dtypes.float8_e4m3fn, "FP8E5M2": ml_dtypes.float8_e5m2, "HF8": np.uint8}
POOL, POOL_BYTES = 2048, 16384  # each dtype's elements, and the room for them
MODES = ("NONE", "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
PRELUDE = """
def tile(shape, dtype, addr, valid, space=pl.MemorySpace.Vec, layout=None):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout, pad=pl.TilePad.max)
    made = pl.make_tile(kind, addr=addr)
    pl.set_validshape(made, valid)
    return made
"""


def numbers(rng, dtype, shape):
    """Mostly small ones, with some at the edges."""
    values = (rng.standard_normal(shape) * 4 if is_float(dtype) else rng.integers(-20, 21, shape)).astype(dtype)
    if dtype in DTYPES.values():
        edges = rng.random(shape) < rng.choice([0, 0.002, 0.1])
        values[edges] = rng.choice(edge_values(dtype), edges.sum())
    return values


class VectorWriter:
    def __init__(self, choices):
        self.choices, self.pick, self.is_crowded = choices, choices.choice, choices.random() < 0.15

    def tile(self, dtype, shape=None, valid=None, layout=None, half=None):
        """A `half` of the pool keeps it apart from those in the other half, unless the statement is crowded."""
        shape, size = shape or self.shape, np.dtype(DTYPES[dtype]).itemsize
        room = (POOL if half is None else POOL // 2) - shape[0] * shape[1]
        start = (half or 0) * POOL // 2 + self.pick([0, 32 * self.choices.randrange(room // 32 + 1)])
        start = self.pick([0, 32, 64, 128]) if self.is_crowded else start
        address = list(DTYPES).index(dtype) * POOL_BYTES + start * size
        valid = [min(a, b) for a, b in zip(valid or self.valid, shape, strict=True)]
        return f"tile({list(shape)}, pl.DT_{dtype}, {address}, {valid}, pl.MemorySpace.Vec, {layout!r})"

    def statement(self):
        pick, dtype = self.pick, self.pick(list(DTYPES))
        self.shape = rows, columns = pick([(1, 512), (3, 80), (8, 33), (40, 8), (5, 1), (4, 128), (2, 32)])
        self.valid = pick([self.shape, (self.choices.randint(1, rows), self.choices.randint(1, columns))])
        floating, dim, t = is_float(DTYPES[dtype]), pick([0, 1]), self.tile
        out, a, b, c = (t(dtype, layout=pick([None, None, None, "DN"])) for _ in range(4))
        either, thin = pick([b, "3"]), [(rows, 1), (1, columns)][dim]
        smaller = t(dtype, valid=[self.choices.randint(1, each) for each in self.valid])
        per_row, result, source = t("FP32", (rows, 1)), t(dtype, half=0), t(dtype, half=1)
        index = f"tile({list(self.shape)}, pl.DT_UINT16, {len(DTYPES) * POOL_BYTES}, {list(self.valid)})"
        options = [
            f"{pick(['add', 'sub', 'mul', 'minimum', 'maximum'])}({out}, {a}, {either})",
            f"div({out}, {a}, {either if floating else pick(['3', '3', '3', b])})",
            f"{pick(['relu', 'neg', 'abs', *['sqrt', 'rsqrt', 'recip'] * floating])}({out}, {a})",
            f"addc({out}, {a}, {b}, {c})",
            f"axpy({out}, {a}, 3)",
            f"{pick(['add_relu', 'sub_relu', 'mul_add_dst', 'fused_mul_add', 'fused_mul_add_relu'])}({out}, {a}, {b})",
            f"cast({t(pick(list(DTYPES)))}, {a}, mode=pl.RoundMode.CAST_{pick(MODES)})",
            f"cast({t('FP16')}, {t('FP32')}, mode=pl.RoundMode.CAST_{pick([*MODES, 'ODD'])})",
            f"{pick(['sum', 'sum', 'maximum', 'minimum'])}({t(dtype, thin, half=0)}, {source}, {c}, dim={dim})",
            f"arg{pick(['max', 'min'])}({t('INT32', thin, half=0)}, {source}, {c}, dim={dim})",
            f"expand_{pick(['sub', 'mul', 'max'])}({out}, {a}, {t(dtype, thin)}, dim={dim})",
            f"part{pick(['add', 'max'])}({out}, {', '.join(self.choices.sample([a, smaller], 2))})",
            f"{pick(['eq', 'ne', 'lt', 'le', 'gt', 'ge'])}({t('UINT8', half=0)}, {source}, {pick([source, '3'])})",
            f"select({out}, {t('UINT8')}, {a}, {either}, {c})",
            f"fillpad({out}, {smaller})",
            f"fill_index({out}, 5)",
            f"move({out}, {a})",
            f"quant({t('INT8')}, {t('FP32')}, {per_row})",
            f"quant({t('UINT8')}, {t('FP32')}, {per_row}, mode=pl.QuantMode.ASYM, offset={t('FP32', (rows, 1))})",
            f"dequant({t('FP32')}, {t(pick(['INT8', 'INT16']))}, {per_row}, {t('FP32', (rows, 1))})",
            f"transpose({t(dtype, (columns, rows), half=0)}, {source})",
            f"gathermask({result}, {source}, pattern_mode={self.choices.randint(1, 7)})",
            f"gather({t(dtype, half=0)}, {t(dtype, (4, 128), half=1)}, {index})",
            f"scatter({t(dtype, (4, 128), half=0)}, {source}, {index})",
            f"gather({t('UINT32', half=0)}, {t('INT16')}, {t('UINT16', (1, 64))}, {t('UINT32', (1, 64), half=1)}, {c},"
            f" cmp_mode={pick([0, 4])}, offset=7)",
            f"histogram({t('UINT32', (2, 256), half=0)}, {t(pick(['UINT16', 'UINT32']), (2, 80), half=1)},"
            f" {t('UINT8', (4, 32))}, is_msb={pick([True, False])})",
            self.sorting(),
        ]
        if not floating:
            options += [f"and_({out}, {a}, {either})", f"xor({out}, {a}, {b}, {c})"]
            options += [f"{pick(['shl', 'shr'])}({out}, {a}, {pick(['3', '3', '3', b])})"]
        return f"pl.{pick(options)}"

    def sorting(self):
        dtype, first = self.pick(["FP32", "FP16"]), (len(DTYPES) + 1) * POOL_BYTES

        def row(length, start, valid=None):
            return f"tile([1, {length}], pl.DT_{dtype}, {first + start}, [1, {valid or length}])"

        runs = [row(128, 512 * each, 4 * self.choices.randint(1, 32)) for each in range(self.choices.randint(2, 4))]
        index = f"tile([1, 128], pl.DT_UINT32, {first + 1024}, [1, 128])"
        return self.pick(
            [
                f"sort32({row(512, 4096)}, {row(128, 0, self.choices.randint(1, 128))}, {index}, {index})",
                f"mrgsort({row(512, 4096)}, {row(512, 0)}, block_len={self.pick([64, 128])})",
                f"mrgsort2({row(512, 4096, 4 * self.choices.randint(1, 128))}, {runs[0]}, {index},"
                f" {', '.join(runs[1:])}, exhausted={self.pick([True, False])})",
            ]
        )


def vector_kernel(choices, rng):
    arrays = {name.lower(): numbers(rng, dtype, POOL) for name, dtype in DTYPES.items()}
    arrays["positions"] = rng.integers(0, choices.choice([512, 512, 512, 514]), POOL).astype(np.uint16)
    arrays["records"] = (rng.integers(0, 6, POOL) * 0x33333333).astype(np.uint32)
    spelled = [*DTYPES, "UINT16", "UINT32"]
    pools = {
        name: f"tile([1, {POOL}], pl.DT_{dtype}, {place * POOL_BYTES}, [1, {POOL}])"
        for place, (name, dtype) in enumerate(zip(arrays, spelled, strict=True))
    }
    lines = [f"pl.load({pool}, {name}, [0])" for name, pool in pools.items()]
    lines += [VectorWriter(choices).statement() for _ in range(6)]
    lines += [f"pl.store({name}, {pool}, [0])" for name, pool in pools.items()]
    return dict(zip(arrays, spelled, strict=True)), arrays, ["with pl.section_vector():", *(f"    {x}" for x in lines)]


def cube_kernel(choices, rng):
    pick = choices.choice
    operand = pick(["FP16", "FP16", "BF16", "FP32", "INT8", *OPERANDS])
    total, shape = "INT32" if operand == "INT8" else "FP32", pick([(16, 32, 32), (48, 160, 96), (160, 32, 64)])
    (m, k, n), (rows, depth, columns) = (pick([each, choices.randint(1, each)]) for each in shape), shape
    scale = pick([None, None, "0.37", "-2", "words"])
    scaled = ["FP16", "INT8", *["HF8", "FP32"] * (total == "FP32")]
    result = pick(scaled if scale else [total, *["FP16", "BF16"] * (total == "FP32")])
    spelled = {"a": operand, "b": operand, "bias": total, "scales": "INT64", "out": result, "halves": result}
    flips = pick([True, False]), pick([True, False])
    sizes = {"a": (m + 3, k + 5)[:: 1 - 2 * flips[0]], "b": (k + 1, n + 2)[:: 1 - 2 * flips[1]], "bias": (1, columns)}
    sizes |= {"scales": (1, columns), "out": (m + 2, n + 3), "halves": (2 * rows, columns)}
    arrays = {name: numbers(rng, (DTYPES | OPERANDS)[spelled[name]], size) for name, size in sizes.items()}
    factors = rng.standard_normal((1, columns)).astype(np.float32).view(np.uint32).astype(np.int64)
    arrays["scales"] = factors | rng.integers(0, 1 << 10, factors.shape) << 37

    def tile(space, dtype, shape, valid, address=0, layout=None):
        return f"tile({list(shape)}, pl.DT_{dtype}, {address}, {list(valid)}, pl.MemorySpace.{space}, {layout!r})"

    operands = ("a", "Left", (rows, depth), (m, k)), ("b", "Right", (depth, columns), (k, n))
    cube = [f"acc = {tile('Acc', total, (rows, columns), (m, n))}"]
    for place, (name, space, whole, valid) in enumerate(operands):
        cube += [f"mat = {tile('Mat', operand, whole, valid, place << 17, pick(['NZ', 'ZN']))}"]
        cube += [f"pl.load(mat, {name}, [1, 1], order={[[0, 1], [1, 0]][flips[place]]})"]
        cube += [f"{space.lower()} = {tile(space, operand, whole, valid)}", f"pl.move({space.lower()}, mat)"]
    for place, (name, source, space) in enumerate([("row", "bias", "Bias"), ("words", "scales", "Scaling")], 2):
        cube += [f"mat = {tile('Mat', spelled[source], (1, columns), (1, columns), place << 17, 'ND')}"]
        cube += [f"{name} = {tile(space, spelled[source], (1, columns), (1, columns))}"]
        cube += [f"pl.load(mat, {source}, [0, 0])", f"pl.move({name}, mat)"]
    cube += [
        f"pl.matmul(acc, left, right{pick(['', ', row'])})",
        *["pl.matmul_acc(acc, acc, left, right)"] * pick([0, 1]),
    ]
    relu = pick([None, "pl.ReluPreMode.NormalRelu"])
    atomic = pick(["None", "None" if result == "HF8" else "Add"])
    options = f"scale={scale}, relu_pre_mode={None if scale == 'words' else relu}, atomic=pl.AtomicType.Atomic{atomic}"
    mode = pick(
        ["SingleModeVec0", "SingleModeVec1", *["DualModeSplitM", "DualModeSplitN"] * (result == total and not scale)]
    )
    cube += [f"pl.store(out, acc, [1, 2], {options})"]
    cube += [f"pl.move(ub, acc, acc_to_vec_mode=pl.AccToVecMode.{mode}, scale={scale}, relu_pre_mode={relu})"]
    cube += ["pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=3)"]
    vector = ["pl.system.wait_cross_core(pipe=pl.PipeType.MTE3, event_id=3)"]
    vector += ["pl.store_tile(halves, ub, [pl.get_subblock_idx(), 0])"]
    lines = [f"ub = {tile('Vec', result, (rows, columns), (rows, columns))}"]
    for kind, body in choices.sample([("cube", cube), ("vector", vector)], 2):
        lines += [f"with pl.section_{kind}():", *(f"    {line}" for line in body)]
    return spelled, arrays, lines


def outcome(kernel, arrays, **options):
    arrays = {name: each.copy() for name, each in arrays.items()}
    try:
        with simtjit.options(cache_size=0, timeout=120, **options):
            kernel[1](**arrays)
    except simtjit.KernelFault as fault:
        return fault.kind, fault.lineno
    return arrays


def check(seed):
    """Raise AssertionError if the engines differ. Return whether the kernel finished or faulted."""
    choices, rng = random.Random(seed), np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        spelled, arrays, lines = (vector_kernel if seed % 3 else cube_kernel)(choices, rng)
    parameters = ", ".join(f"{name}: pl.Tensor[[...], pl.DT_{dtype}]" for name, dtype in spelled.items())
    source = f"@pl.jit\ndef k({parameters}):\n" + "".join(f"    {line}\n" for line in lines)
    kernel, disabled = define(source + PRELUDE)["k"], choices.sample(OPTIMISATIONS, choices.choice([0, 0, 0, 1, 4, 20]))
    expected, actual = outcome(kernel, arrays, engine="reference"), outcome(kernel, arrays, disable=disabled)
    try:
        if isinstance(expected, tuple) or isinstance(actual, tuple):
            assert isinstance(expected, tuple) and actual == expected, f"{str(actual)[:40]} for {str(expected)[:40]}"
            return "faulted"
        for name in arrays:
            assert_same(actual[name], expected[name])
    except AssertionError as error:
        shown = (line for line in lines if not line.strip().startswith(("pl.load(tile([1, 2048]", "pl.store(")))
        raise AssertionError("\n".join([f"seed {seed}, without {disabled}: {error}", *shown])) from None
    return "finished"


def run(seeds):
    """Return how many kernels came to each end, and in how many each optimisation fired."""
    counts = collections.Counter()
    for seed in seeds:
        print(f"seed {seed}", file=sys.stderr, flush=True)
        try:
            with watching() as fired:
                counts.update([check(seed), *fired])
        except AssertionError as error:
            counts["failed"] += 1
            print(error, flush=True)
    return counts


if __name__ == "__main__":
    os.environ[VERIFY_VARIABLE] = "1"
    count, first = map(int, sys.argv[1:])
    print(dict(found := run(range(first, first + count))))
    sys.exit(bool(found["failed"]))
