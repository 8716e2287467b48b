"""Writes random kernels, each called `k`. A seed gives the same one on every host."""

import random
import re
from typing import NamedTuple

from tests.fuzz.expressions import INPUT_SIZE, MOST_THREADS
from tests.fuzz.operators import Operators
from tests.fuzz.writer import vendor_name

KINDS = ("relaxed", "entry", "standalone", "outer", "image")
MOST_CORES, THREADS_OF_A_CORE = 3, 96
SHAPES_OF_A_CORE = [32, 64, 64, 96, 96, 45, 1, "32, 2", "8, 4, 3", "24, 3", "5, 7, 2"]


class Sample(NamedTuple):
    source: str
    kind: str
    parameters: dict[str, str]  # the dtype of each
    max_threads: int
    has_races: bool


def generate(seed):
    kind = random.Random(f"kind {seed}").choices(KINDS, (6, 1, 1, 2, 1))[0]
    return {"outer": OuterKernel, "image": ImageKernel}.get(kind, SimtKernel)(seed, kind).sample()


class SimtKernel(Operators):
    def __init__(self, seed, kind):
        super().__init__(seed, strict=kind != "relaxed")
        self.kind, self.max_threads = kind, self.pick(64, 64, 96, 128, 128, 100, 1024, 2048)
        self.has_grid_group = kind in ("relaxed", "standalone")
        self.parameters = {
            **{"ints": "int64", "floats": "float32", "counts": "int32", "sums": "int32", "table": "int32"},
            **{f"in_{dtype}": dtype for dtype in self.inputs},
            **{"n": "int64", "w": self.pick("int64", "int64", "int32", "uint32"), "m": "int64", "scale": "float32"},
        }
        if not self.strict:
            self.parameters["sums"] = self.pick("int32", "uint32", "int64")
        if kind in ("entry", "standalone"):
            self.parameters["tile"] = "int32"

    def sample(self):
        if self.chance(0.2):
            self.helpers.append(self.function(lambda: self.block(2), lambda: self.typed("int64", self.integer(2))))
        self.kernel()
        source = "\n".join([*self.definitions, *self.lines, ""])
        source = source.replace("simt.", "pl.simt.") if self.strict else source
        return Sample(source, self.kind, self.parameters, self.max_threads, self.has_races)

    def kernel(self):
        limit = f"max_threads={self.max_threads}"
        decorators = {
            "entry": f'pl.vector_function(mode="simt", {limit})',
            "standalone": f'pl.jit(mode="simt", {limit})',
        }
        self.emit(f"@{decorators.get(self.kind, f'simtjit.kernel({limit})')}")
        with self.nested(
            f"def k({self.annotated() if self.strict else ', '.join(self.parameters)}):", whole_block=True
        ):
            if self.strict:
                self.emit("blocks, threads, place = simt.grid_dim(), simt.block_dim(), simt.block_idx()")
                self.emit(
                    "first = (place.x + blocks.x * (place.y + blocks.y * place.z)) * threads.x * threads.y * threads.z"
                )
                self.emit(f"i = {self.cast('int64', 'first + simt.linear_thread_idx()')}")
            else:
                self.emit("i = simt.global_thread_idx()")
                self.emit("tile, own = simt.shared_array((1, 40), np.int32), simt.local_array(40, np.uint16)")
            self.body(8 if self.chance(0.04) else self.pick(1, 1, 2, 3))

    def annotated(self):
        def annotation(name, dtype):
            shape = "pl.DYNAMIC" if name == "stream" else "..."
            return (
                vendor_name(dtype)
                if name in ("n", "w", "m", "scale")
                else f"pl.Tensor[[{shape}], {vendor_name(dtype)}]"
            )

        return ", ".join(f"{name}: {annotation(name, dtype)}" for name, dtype in self.parameters.items())

    def body(self, most):
        self.ints.append(self.declare("v", self.affine(self.pick(0, 1, 2)), self.pick("int64", "int32", "uint32")))
        self.ints.append(self.declare("v", self.pick(f"{self.uniform()} + 0 * n", "i")))
        self.floats.append(self.declare("v", self.pick("scale", f"in_{self.float_inputs[1]}[i] * scale"), "float32"))
        first = len(self.lines)
        for idiom in self.opening:
            idiom()
        if not self.opening or self.chance(0.6):
            self.pick(*self.compound)
            self.block(most)
        if self.chance(0.2):
            self.count()
        changed = {line.split()[0] for line in self.lines[first:]}
        for name in self.ints + self.floats:
            if name in changed:
                self.keep(name, name in self.floats)


class ImageKernel(SimtKernel):
    """Threads that never meet, each of which reads near its pixel and stores once to each output."""

    def __init__(self, seed, _):
        super().__init__(seed, "relaxed")
        self.kind, self.max_threads, self.has_races = "image", 1024, True

    def sample(self):
        self.kernel()
        return Sample("\n".join([*self.lines, ""]), self.kind, self.parameters, self.max_threads, self.has_races)

    def solitary(self, make):
        """Return an expression that cannot tell who the thread's neighbours are."""
        while re.search("lane|warp|tile|own|sums|this_|coalesced", text := make()):
            pass
        return text

    def body(self, _):
        for axis in "xy":
            place = f"simt.block_idx().{axis} * simt.block_dim().{axis} + simt.thread_idx().{axis}"
            self.ints.append(self.declare(axis, place))
        (x, y), counter = self.ints, self.name("k")
        self.floats.append(self.declare("v", "scale"))
        if self.chance(0.6):
            self.emit(f"if {x} >= {self.pick('w', 'n', 17)} or {self.solitary(self.condition)} and {y} > 1: return")
        total = self.declare("r", self.solitary(self.integer))
        with self.nested(f"for {counter} in range({self.pick(1, 3, 'n % 3', f'{x} % 3')}):"):
            near = f"min(max({y} * {self.pick(20, 24, 'n')} + {x} + {counter} - 1, 0), {INPUT_SIZE - 1})"
            place = self.pick(near, near, f"{y} * 9 + {x} + {counter}", lambda: self.resampled(x))
            self.update(total, "+", f"in_{self.pick(*self.integer_inputs)}[{place}]")
        for array, value in (("ints", total), ("floats", self.solitary(self.real))):
            place = self.pick("i", f"({y} * {self.pick(24, 7, 'n')} + {x}) % {MOST_THREADS}", f"{y} * 5 + {x}")
            with self.nested(f"if {self.pick('n >= 0', lambda: self.solitary(self.condition))}:"):
                self.emit(f"{array}[{self.pick(0, 1, f'{y} % 2')}, {place}] = {value}")


class OuterKernel(SimtKernel):
    """Scalar code that launches entries, also inside loops and branches, and copies a stream through their Tile."""

    def kernel(self):
        self.entries = [self.entry() for _ in range(self.pick(1, 1, 1, 2))]
        self.parameters["stream"], self.launches_left = "int32", self.pick(1, 1, 2, 3)
        self.emit("@pl.jit()")
        with self.nested(f"def k({self.annotated()}):"):
            self.emit("tile = pl.make_tile(pl.TileType(shape=[1, 40], dtype=pl.DT_INT32), addr=0)")
            with self.nested("with pl.section_vector():"):
                self.emit("core, carried = pl.get_block_idx(), m")
                self.ints = ["n", "core", "pl.get_block_num()", "carried"]
                self.pick(self.scalar_loop, self.scalar_loop, self.scalar_branch, self.launch)
                if self.chance(0.1):
                    self.emit("pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)")
                self.scalar_block()
                self.emit(f"ints[0, core * {THREADS_OF_A_CORE}] += carried")

    def entry(self):
        name = self.name("entry")
        self.emit(f'@pl.vector_function(mode="simt", max_threads={THREADS_OF_A_CORE})')
        with self.nested(f"def {name}({', '.join(self.parameters)}, tile):", whole_block=True):
            self.emit(f"i = simt.block_idx().x * {THREADS_OF_A_CORE} + simt.linear_thread_idx()")
            self.body(self.pick(1, 1, 2))
        return name

    def scalar(self):
        operand = self.pick(*self.ints, self.ints[-1], "stream[n]", "stream.shape[0]")
        return self.pick(operand, f"({operand} {self.pick(*'+-*^')} {self.pick(*self.ints, 3, 32)})")

    def launch(self):
        self.launches_left -= 1
        changed = {
            "n": self.pick("n", lambda: f"{self.scalar()} % 70"),
            "w": self.pick("w", "w", 48, lambda: f"{self.scalar()} % 100 + 1"),
            "m": self.pick("m", self.scalar),
        }
        arguments = ", ".join(str(changed.get(name, name)) for name in self.parameters if name != "stream")
        self.emit(f"{self.pick(*self.entries)}[{self.pick(*SHAPES_OF_A_CORE)}]({arguments}, tile)")

    def scalar_block(self, must_launch=False):
        for _ in range(self.pick(0, 1, 1, 2) if must_launch else self.pick(1, 2)):
            nests = [self.scalar_loop, self.scalar_branch] * (self.depth < 4 and self.launches_left > 0)
            self.pick(self.carry, self.transfer, self.transfer, *nests)
        if must_launch and self.launches_left > 0:
            self.launch()
        self.pick(self.carry, self.transfer)

    def carry(self):
        self.emit(f"carried {self.pick('=', '+=', '^=')} {self.pick(self.scalar, 'tile[0, n % 40]', 'counts[core]')}")
        if self.loops and self.chance(0.3):
            self.emit(f"if {self.scalar()} % 3 == 0: {self.pick('break', 'continue')}")

    def transfer(self):
        place = f"[{self.scalar()} % 7 * 40]"
        line = self.pick(
            f"pl.load(tile, stream, {place})",
            f"pl.load(tile, stream, {place})",
            f"pl.store(stream, tile, {place})",
            f"pl.set_validshape(tile, [1, {self.scalar()} % 40 + 1])",
            f"pl.{self.pick('add', 'mul', 'maximum')}(tile, tile, {self.pick('tile', 3)})",
            f"counts[{self.scalar()} % 64] = {self.scalar()}",
        )
        self.has_races |= line.startswith(("pl.store", "counts"))
        self.emit(line)

    def scalar_loop(self):
        counter = self.name("k")
        trips = self.pick("2", "3", "n % 4", "core, 4, pl.get_block_num()", "1, 9, 4", "2, 0, -1")
        with self.nested(f"for {counter} in pl.range({trips}):", loop=True):
            self.ints.append(counter)
            self.scalar_block(must_launch=True)

    def scalar_branch(self):
        with self.nested(f"if {self.scalar()} % 3 != 1:"):
            self.scalar_block(must_launch=True)
        if self.chance(0.4):
            with self.nested("else:"):
                self.scalar_block(must_launch=True)
