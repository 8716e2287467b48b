"""Writes random relaxed kernels. Each seed gives one kernel, the same on every host."""

import random
from contextlib import contextmanager

INTEGERS = [f"np.{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)]
WIDE_INTEGERS = ["np.int32", "np.uint32", "np.int64", "np.uint64"]
FLOATS = ["np.float16", "bfloat16", "np.float32"]
INPUTS = {f"in_{dtype.removeprefix('np.')}": dtype for dtype in INTEGERS + FLOATS}
INPUT_SIZE = 300
SLOTS = 8
PARAMETERS = ["ints", "floats", "counts", "n", *INPUTS]

CONSTANTS = [0, 1, 1, 2, 3, 4, 5, 7, 8, 16, 31, 32, 33, 64, 96, 100, 255, 256, -1, -2, -32, -100]
EXTREMES = [2**31 - 1, 2**31, 2**32 - 1, 2**32 - 40, -(2**31), 2**63 - 1, 2**63 - 20, -(2**63), 2**64 - 1, 2654435761]
POSITIONS = [
    *["simt.global_thread_idx()", "simt.lane_id()", "simt.linear_thread_idx()"] * 2,
    *["simt.thread_idx().x", "simt.thread_idx().y", "simt.thread_idx().z"],
    "(simt.block_idx().x * simt.block_dim().x + simt.thread_idx().x)",
]
BLOCK_WIDE = ["n", "simt.block_idx().x", "simt.block_idx().y", "simt.block_dim().x", "simt.grid_dim().x"]
DIVISORS = ["simt.block_dim().x", "(n + 1)", "(n + 30)", "(2 * n - 61)"]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.helpers = [], []
        self.depth = self.loops = self.fresh = 0
        self.whole_block = True
        self.in_helper = False
        self.ints, self.floats = [], []

    def pick(self, *choices):
        """Choose one; a callable is called."""
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def chance(self, probability):
        return self.random.random() < probability

    def emit(self, line):
        self.lines.append("    " * self.depth + line)

    def name(self, prefix):
        self.fresh += 1
        return f"{prefix}{self.fresh}"

    @contextmanager
    def nested(self, header, whole_block=False, loop=False):
        self.emit(header)
        state = self.depth, self.loops, self.whole_block, list(self.ints), list(self.floats)
        self.depth, self.loops, self.whole_block = self.depth + 1, self.loops + loop, self.whole_block and whole_block
        yield
        self.depth, self.loops, self.whole_block, self.ints, self.floats = state

    def constant(self):
        return f"({self.pick(*EXTREMES) if self.chance(0.08) else self.pick(*CONSTANTS)})"

    def uniform(self):
        return self.pick(self.constant, self.constant, lambda: self.pick(*BLOCK_WIDE))

    def affine(self, size=2):
        """Index arithmetic, which is what the range and stride analyses work on."""
        if size <= 0:
            return self.pick(*POSITIONS, *self.ints * 3)
        inner = self.affine(size - self.pick(1, 1, 2))
        return self.pick(
            lambda: f"({inner} {self.pick(*'++--*')} {self.uniform()})",
            lambda: f"({self.uniform()} {self.pick(*'+-*')} {inner})",
            lambda: f"({inner} {self.pick(*'+-')} {self.affine(size - 1)})",
            lambda: f"({inner} {self.pick('//', '%')} {self.pick(2, 3, 4, 16, 32, 64, 96, -32, *DIVISORS)})",
            lambda: f"{self.pick('min', 'max')}({inner}, {self.uniform()})",
            lambda: f"({inner} if {self.affine(size - 1)} {self.pick('<', '>=', '==')} {self.uniform()} else n)",
            lambda: f"({inner} {self.pick('<<', '>>')} {self.pick(0, 1, 2, 4, 5, 6, 31, 33)})",
            lambda: f"({inner} {self.pick(*'&&|^')} {self.uniform()})",
            lambda: f"{self.pick(*WIDE_INTEGERS)}({inner})",
        )

    def index(self, size):
        if self.chance(0.03):
            return self.affine()
        return self.pick(
            lambda: f"np.int64({self.integer(1)}) % {size}",
            lambda: f"np.int64({self.affine()}) % {size}",
            lambda: f"min(max(np.int64({self.affine()}), 0), {size - 1})",
            lambda: f"{self.random.randrange(size)}",
            lambda: f"{self.pick(1, 2, 3)} * {self.pick(*POSITIONS)} {self.pick('% 8', '& 15', '// 4', '% 31')}",
            lambda: self.pick("simt.lane_id()", "31 - simt.lane_id()") if size >= 32 else "0",
        )

    def load(self, dtypes):
        return f"in_{self.pick(*dtypes).removeprefix('np.')}[{self.index(INPUT_SIZE)}]"

    def shuffle(self, value):
        control = self.pick(lambda: self.random.randrange(32), lambda: f"np.int32({self.integer(1)})")
        width = self.pick("", "", f", {self.pick(1, 2, 4, 8, 16, 32)}", lambda: f", 1 << ({self.affine(1)} & 3)")
        return f"simt.warp_shfl{self.pick('', '_up', '_down', '_xor')}({value}, {control}{width})"

    def collective(self, value):
        return self.pick(self.shuffle(value), f"simt.warp_reduce_{self.pick('add', 'min', 'max')}({value})")

    def integer(self, size=3):
        if size <= 0:
            return self.pick(*self.ints, lambda: self.affine(0), lambda: self.pick(*BLOCK_WIDE))

        def a():
            return self.integer(size - self.pick(1, 1, 2))

        def b():
            return self.pick(a, self.constant)

        return self.pick(
            self.affine,
            self.affine,
            lambda: self.load(INTEGERS),
            lambda: f"({a()} {self.pick(*'+-*&|^')} {b()})",
            lambda: f"({a()} {self.pick(*'+-*&|^')} {b()})",
            lambda: f"({a()} {self.pick('//', '%')} {self.pick(3, 8, -5, a, *[lambda: f'({a()} | 1)'] * 9)})",
            lambda: f"({a()} {self.pick('<<', '>>')} {self.pick(1, 7, 35, lambda: f'np.uint8({a()} & 7)')})",
            lambda: f"{self.pick('-', '~', 'abs', 'simt.popcount')}({a()})",
            lambda: f"{self.pick('min', 'max')}({a()}, {b()})",
            lambda: f"{self.pick(*INTEGERS)}({self.pick(a, a, lambda: self.real(size - 1))})",
            lambda: f"({a()} if {self.condition(size - 1)} else {b()})",
            lambda: self.collective(f"{self.pick(*WIDE_INTEGERS)}({a()})"),
            lambda: f"simt.warp_{self.pick('ballot', 'any', 'all')}({self.condition(size - 1)})",
            lambda: self.pick("simt.warp_active_mask()", "simt.lanemask_lt()", f"(4, 9, -2)[{self.index(3)}]"),
            lambda: f"{self.pick(*self.helpers)}({a()}, {self.real(1)}, {self.shared()})" if self.helpers else a(),
            lambda: f"{self.pick('tile', 'own')}[{self.index(40)}]",
            *[lambda: self.extra_integer(a, size)] * 2,
        )

    def extra_integer(self, a, size):
        word = self.pick("np.int32", "np.uint32")
        return self.pick(
            lambda: f"np.int32({self.condition(size - 1)})",
            lambda: f"simt.{self.pick('clz', 'ffs')}({a()})",
            lambda: (
                f"simt.{self.pick('mul_hi', 'mul24', 'hadd', 'rhadd', 'mul_i32_to_i64')}({word}({a()}), {word}({a()}))"
            ),
            lambda: f"simt.cast({self.real(1)}, {self.pick(*WIDE_INTEGERS)}, mode={self.mode()})",
            lambda: f"{self.group()}.{self.pick('size', 'thread_rank', 'meta_group_rank')}()",
            lambda: f"{self.group()}.{self.pick('ballot', 'any', 'all')}({self.condition(1)})",
            lambda: f"{self.group()}.shfl{self.pick('', '_up', '_down')}({word}({a()}), {self.integer(1)} & 7)",
        )

    def mode(self):
        return f"pl.RoundMode.CAST_{self.pick('RINT', 'ROUND', 'FLOOR', 'CEIL', 'TRUNC')}"

    def group(self):
        group = self.pick(
            "simt.coalesced_threads()", f"simt.tiled_partition(simt.this_thread_block(), {self.pick(1, 4, 32)})"
        )
        return self.pick(group, lambda: f"simt.binary_partition({group}, {self.condition(1)})")

    def real(self, size=3):
        if size <= 0:
            return self.pick(*self.floats, lambda: f"np.float32({self.affine(0)})")

        def a():
            return self.real(size - self.pick(1, 1, 2))

        def b():
            return self.pick(a, a, "0.5", "-3.0", "1e-30", lambda: self.integer(1))

        return self.pick(
            lambda: self.load(FLOATS),
            lambda: f"({a()} {self.pick(*'+-*/+-*', '//', '%')} {b()})",
            lambda: f"({a()} {self.pick(*'+-*')} {a()})",
            lambda: f"{self.pick('-', 'abs', 'simt.sqrt', 'simt.rsqrt')}({a()})",
            lambda: f"simt.{self.pick('min', 'max')}({a()}, {b()})",
            lambda: f"{self.pick(*FLOATS)}({self.pick(a, lambda: self.integer(size - 1))})",
            lambda: f"({a()} if {self.condition(size - 1)} else {b()})",
            lambda: self.collective(a()),
            lambda: self.extra_real(a, size),
        )

    def extra_real(self, a, size):
        return self.pick(
            lambda: f"simt.{self.pick('floor', 'ceil', 'trunc', 'rint', 'round', 'logb', 'saturate')}({a()})",
            lambda: f"simt.{self.pick('fmod', 'remainder', 'fdim', 'nextafter')}({a()}, {a()})",
            lambda: f"simt.fma({a()}, {a()}, {a()})",
            lambda: f"simt.ldexp({a()}, {self.integer(1)})",
            lambda: (
                f"simt.cast({self.pick(*WIDE_INTEGERS)}({self.integer(1)}), {self.pick(*FLOATS)}, mode={self.mode()})"
            ),
        )

    def condition(self, size=2):
        relation = self.pick("<", "<", "<=", ">", ">=", "==", "!=")
        if size > 1 and self.chance(0.3):
            return f"({self.pick('', 'not ')}{self.condition(1)} {self.pick('and', 'or')} {self.condition(size - 1)})"
        return self.pick(
            lambda: f"({self.affine(self.pick(0, 1, 2))} {relation} {self.uniform()})",
            lambda: f"({self.uniform()} {relation} {self.affine(1)})",
            lambda: f"({self.pick(*POSITIONS)} == {self.pick(0, 0, 3, 31, 32, 'n')})",
            lambda: f"({self.integer(size - 1)} {relation} {self.integer(size - 1)})",
            lambda: f"({self.integer(size - 1)} & {self.pick(1, 2, 3)} != 0)",
            lambda: f"({self.real(size - 1)} {relation} {self.real(0)})",
        )

    def shared(self):
        return ", ".join([*PARAMETERS, "tile", "own"])

    def block(self, most=4):
        for _ in range(self.random.randint(1, most)):
            simple = (self.assign, self.assign, self.assign, self.output, self.memory, self.barrier, self.leave)
            compound = (self.branch, self.branch, self.loop, self.guarded, self.idiom, self.either_store)
            self.pick(*simple, *(compound if self.depth < 4 else ()))

    def assign(self):
        names, value, dtypes = self.pick(*[(self.ints, self.integer, INTEGERS)] * 2, (self.floats, self.real, FLOATS))
        source = self.affine() if names is self.ints and self.chance(0.3) else value()
        if self.chance(0.25):
            names.append(self.name("v"))
            self.emit(f"{names[-1]}{self.pick('', f': {self.pick(*dtypes)}')} = {source}")
        else:
            step = self.uniform() if self.chance(0.3) else source
            self.emit(f"{self.pick(*names)} {self.pick(f'= {source}', f'+= {step}', f'-= {step}')}")

    def output(self):
        place = f"[{self.random.randrange(SLOTS)}, simt.global_thread_idx()]"
        self.emit(
            self.pick(lambda: f"ints{place} += np.int64({self.integer()})", lambda: f"floats{place} = {self.real()}")
        )

    def memory(self):
        element = self.pick(f"tile[{self.index(40)}]", f"counts[{self.index(64)}]")
        self.emit(
            self.pick(
                lambda: f"{element} = {self.integer(2)}",
                lambda: f"own[{self.index(40)}] = {self.integer(2)}",
                lambda: f"{self.pick('', self.pick(*self.ints) + ' = ')}{self.atomic(element)}",
            )
        )

    def atomic(self, element):
        op = self.pick("add", "add", "sub", "min", "max", "exch", "cas", "and", "or", "xor")
        return f"simt.atomic_{op}({element}, {f'{self.integer(1)}, ' if op == 'cas' else ''}{self.integer(1)})"

    def guarded(self):
        """An access at an index that only the guard keeps in bounds."""
        index, array = self.name("j"), self.pick(*INPUTS)
        self.emit(f"{index} = {self.pick('', *WIDE_INTEGERS)}({self.affine()})")
        with self.nested(f"if 0 <= {index} and {index} < {self.pick(INPUT_SIZE, f'len({array})', 20)}:"):
            self.emit(f"{self.pick(*(self.floats if INPUTS[array] in FLOATS else self.ints))} += {array}[{index}]")
            if self.chance(0.4):
                self.emit(f"{array}[{index}] = {self.integer(1)}")

    def either_store(self):
        """Each side of a branch ends with a store to one element."""
        target = self.pick(
            "ints[7, simt.global_thread_idx()]",
            f"{self.pick('tile', 'counts')}[simt.lane_id() + {self.pick(0, 1, 8)}]",
            f"tile[{self.pick('2 * (simt.lane_id() % 16)', '31 - simt.lane_id()', 'simt.lane_id() // 2')}]",
            f"{self.pick(*INPUTS)}[{self.pick(1, 2, 3)} * simt.lane_id()]",
        )
        tests = [f"{word} {self.condition(1)}:" for word in ["if", "elif", "elif"][: self.pick(1, 1, 2, 3)]]
        for header in (*tests, "else:"):
            with self.nested(header):
                if self.chance(0.25):
                    self.pick(self.assign, self.memory, self.leave)
                self.emit(f"{target} = {self.integer(self.pick(0, 0, 1))}")

    def idiom(self):
        """What the optimiser looks for: butterflies, shuffles steered by a loop, and walks over segments."""
        name, counter, kind = self.name("w"), self.name("k"), self.random.randrange(3)
        is_real = self.chance(0.5)
        self.emit(f"{name} = {self.real(1) if is_real else f'{self.pick(*WIDE_INTEGERS)}({self.integer(1)})'}")
        combine = self.pick("{} + {}", "{1} * {0}", "simt.min({}, {})", "simt.max({1}, {0})", "{} - {}")
        if kind == 0:
            for mask in self.random.sample([1, 2, 4, 8, 16, 16, 3], self.random.randint(1, 6)):
                self.emit(
                    f"{name} = {combine.format(name, f'simt.warp_shfl_xor({name}, {mask}, {self.pick(32, 32, 8)})')}"
                )
        elif kind == 1:
            first, test, step = self.pick((16, "> 0", "//= 2"), (1, "< 32", "*= 2"), (5, "!= 0", "-= 1"))
            self.emit(f"{counter} = {first}")
            with self.nested(f"while {counter} {test}:", loop=True):
                shuffle = f"simt.warp_shfl{self.pick('', '_up', '_down', '_xor')}({name}, {counter})"
                self.emit(f"{name} = {combine.format(name, shuffle)}")
                self.emit(f"{counter} {step}")
                if self.chance(0.3):
                    self.leave()
        else:
            self.emit(f"{counter} = {self.load(['np.uint8', 'np.int8'])} & {self.pick(127, 127, 255)}")
            with self.nested(
                f"for j in range({counter}, {counter} + ({self.load(['np.int32'])} & {self.pick(7, 63)})):"
            ):
                self.emit(
                    f"{name} += in_{'float32' if is_real else 'int32'}[j] * in_int16[{self.pick('j', 'in_uint8[j]')}]"
                )
                if self.chance(0.3):
                    self.emit(f"if {name} > 50: break")
        self.emit(f"{self.pick(*(self.floats if is_real else self.ints))} += {name}")

    def barrier(self):
        self.emit("simt.syncthreads()" if self.whole_block or self.chance(0.02) else "pass")

    def leave(self):
        exits = [f"return {self.integer(1)}" if self.in_helper else "return"]
        with self.nested(f"if {self.condition()}{'' if self.loops else ' and ' + self.condition(1)}:"):
            if self.chance(0.5):
                self.assign()
            self.emit(self.pick(*exits, *["break", "continue"] * 3 * bool(self.loops)))
        self.whole_block &= not self.loops and not self.in_helper

    def branch(self):
        whole = self.chance(0.25)
        with self.nested(f"if {f'{self.pick(*BLOCK_WIDE)} % 3 != 1' if whole else self.condition()}:", whole):
            self.block(3)
        if self.chance(0.5):
            with self.nested("else:", whole):
                self.block(3)

    def loop(self):
        counter, kind = self.name("k"), self.random.randrange(7)
        start = self.name("s")
        self.emit(f"{start} = np.int64({self.affine(1)}) % 1000")
        if kind >= 5:
            self.emit(f"{counter} = 0")
        header = (
            f"for {counter} in range({self.pick(1, 2, 3, 'n % 4', '5, 0, -2')}):",
            f"for {counter} in (np.int32(1), np.int32(4)):",
            f"for {counter} in range({self.pick(*POSITIONS)}, {self.pick(40, 'n', 70)}, {self.pick(16, 32, 'n + 9')}):",
            f"for {counter} in range({start}, {start} + np.int64({self.integer(1)}) % 4):",
            f"for {counter} in range({start}, {start} - 3, n % 2 - 2):",
            f"while {counter} < 3 and {self.condition()}:",
            # Long enough to give up its turn, and for its block to be parked.
            f"while {counter} < 3 or {counter} < {80 if not self.loops else 4} - (counts[{self.index(64)}] & 63):",
        )[kind]
        with self.nested(header, whole_block=kind < 2, loop=True):
            if kind >= 5:
                self.emit(f"{counter} += 1")
            self.ints.append(self.name("c"))
            self.emit(f"{self.ints[-1]} = {counter}")
            self.block(1 if kind == 6 else 3)

    def helper(self):
        name, self.in_helper, self.ints, self.floats = self.name("helper"), True, ["a"], ["x"]
        with self.nested(f"def {name}(a, x, {self.shared()}):"):
            self.block(2)
            self.emit(f"return {self.integer(2)}")
        self.helpers, self.in_helper = [name], False

    def source(self):
        for _ in range(self.pick(0, 0, 0, 0, 1, 1, 2)):
            self.helper()
        self.emit("@simtjit.kernel(max_threads=128)")
        self.ints, self.floats = [], []
        with self.nested(f"def k({', '.join(PARAMETERS)}):", whole_block=True):
            self.emit("tile, own = simt.shared_array(40, np.int32), simt.local_array(40, np.uint16)")
            self.emit(f"a, b, c = {self.affine()}, {self.uniform()} + 0 * n, {self.pick(*POSITIONS)}")
            self.ints += "abc"
            self.emit("x, y = in_float32[simt.lane_id()], in_float16[simt.linear_thread_idx()]")
            self.floats += "xy"
            self.block(self.pick(2, 3, 6))
            for slot, name in enumerate("abcxy"):
                self.emit(f"{'ints' if name in 'abc' else 'floats'}[{slot}, simt.global_thread_idx()] += {name}")
        return "\n".join(self.lines) + "\n"
