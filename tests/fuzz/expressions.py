"""Random expressions in SIMT code.

Every kernel has the thread's number `i`, which is below `MOST_THREADS`, and the scalars `n` (0 to 69),
`w` (positive) and `m` (anything).
"""

from tests.fuzz.writer import FLOATS, INTEGERS, WIDE_INTEGERS, WORDS, Writer, vendor_name

MOST_THREADS = 300
INPUT_SIZE = 320  # at least

CONSTANTS = [0, 1, 1, 2, 3, 4, 5, 7, 8, 16, 31, 32, 33, 64, 96, 100, 255, 256, -1, -2, -32, -100]
EXTREMES = [2**31 - 1, 2**31, 2**32 - 1, 2**32 - 40, -(2**31), 2**63 - 1, 2**63 - 20, -(2**63), 2**64 - 1, 2654435761]
POSITIONS = [
    *["i", "i", "simt.lane_id()", "simt.linear_thread_idx()"] * 2,
    *["simt.thread_idx().x", "simt.thread_idx().y", "simt.thread_idx().z"],
    "(simt.block_idx().x * simt.block_dim().x + simt.thread_idx().x)",
]
SIZES = [f"simt.{query}().{axis}" for query in ("block_dim", "grid_dim") for axis in "xxyz"]
LANE_MASKS = [f"simt.lanemask_{relation}()" for relation in ("eq", "lt", "le", "gt", "ge")]


class Expressions(Writer):
    has_grid_group = True

    def __init__(self, seed, strict):
        super().__init__(seed, strict)
        self.integer_inputs = ["int32", *self.random.sample([each for each in INTEGERS if each != "int32"], 2)]
        self.float_inputs = ["float32", self.pick("float16", "bfloat16")]
        self.helpers = []
        self.scratch = ["tile[0, {}]"] if strict else ["tile[0, {}]", "own[{}]"]  # each has 40 elements

    @property
    def inputs(self):
        return self.integer_inputs + self.float_inputs

    def passed_on(self):
        """Return the arguments that a callee needs to hold any code."""
        arrays = ["ints", "floats", "counts", "sums", "table", *(f"in_{each}" for each in self.inputs)]
        return ", ".join([*arrays, "n", "w", "m", "i", "tile", *["own"] * (not self.strict)])

    def constant(self):
        return f"({self.pick(*EXTREMES) if self.chance(0.08) else self.pick(*CONSTANTS)})"

    def thread_count(self):
        if not self.has_grid_group:
            return "(simt.grid_dim().x * simt.this_thread_block().size())"
        if self.strict or self.chance(0.2):
            return self.cast("int64", "simt.this_grid().size()")
        return "simt.global_thread_count()"

    def group_query(self):
        group = self.pick("thread_block", *["grid"] * self.has_grid_group)
        return f"simt.this_{group}().{self.pick('size', 'thread_rank')}()"

    def size(self):
        """A positive number that all the threads of a launch share."""
        shape = f"{self.pick('table', 'sums')}.shape[{self.pick(0, 1)}]"
        return self.pick("w", "w", "(n + 1)", shape, "simt.warp_size()", self.thread_count, lambda: self.pick(*SIZES))

    def block_wide(self):
        return self.pick("n", "n", "m", self.size, self.size, f"simt.block_idx().{self.pick(*'xxyz')}")

    def uniform(self):
        return self.pick(self.constant, self.constant, self.block_wide, self.block_wide, *self.bounds[-2:] * 2)

    def divisor(self):
        return self.pick(2, 3, 4, 16, 32, 32, 64, 96, "w", self.size, self.size, *self.bounds[-2:] * 2)

    def affine(self, size=2):
        """Index arithmetic, which is what the range and stride analyses work on."""
        if size <= 0:
            return self.pick(*POSITIONS, *self.ints * 3, *self.ints[-1:] * 6)
        inner = self.affine(size - self.pick(1, 1, 2))
        return self.pick(
            lambda: f"({inner} {self.pick(*'++--*')} {self.uniform()})",
            lambda: f"({self.uniform()} {self.pick(*'+-*')} {inner})",
            lambda: f"({inner} {self.pick(*'+-')} {self.affine(size - 1)})",
            lambda: f"({inner} {self.pick('//', '%')} {self.pick(-32, '(2 * n - 61)', *[self.divisor] * 9)})",
            lambda: f"{self.pick('min', 'max')}({inner}, {self.uniform()})",
            lambda: self.either(inner, f"{self.affine(size - 1)} {self.pick('<', '>=', '==')} {self.uniform()}", "n"),
            lambda: f"({inner} {self.pick('<<', '>>')} {self.pick(0, 1, 2, 4, 5, 5, 6, 31, 33)})",
            lambda: f"({inner} {self.pick(*'&&|^')} {self.pick(31, -32, self.uniform, self.uniform)})",
            lambda: self.cast(self.pick(*WIDE_INTEGERS), inner),
        )

    def regular(self):
        """An index into an input, of the kinds that real kernels have and that are ramps in most warps."""
        at = self.pick("i", "i", "i", "simt.linear_thread_idx()", "(i + n // 4)", "(299 - i)", lambda: self.regular())
        limit = self.pick("n", "w", 100, *self.bounds[-2:] * 4)
        return self.pick(
            at,
            lambda: f"({at} {self.pick('//', '%')} {self.divisor()})",
            lambda: f"({at} {self.pick('//', '%')} {self.pick('w', *self.bounds[-2:])})",
            lambda: f"({at} {self.pick('>> 5', '>> 6', '& 31', '& 63', '& n', '^ 1', '& -32')})",
            f"min({at}, {limit})",
            f"max({at} + 0 - {limit}, 0)",
            f"max({at}, min({limit}, 299))",
            lambda: self.either(at, f"{at} {self.pick('<', '<=', '!=')} {limit}", 0),
        )

    def index(self, size):
        if self.chance(0.01):
            return self.affine()
        if size >= INPUT_SIZE and self.chance(0.5):
            return self.regular()
        return self.pick(
            lambda: f"{self.cast('int64', self.integer(1))} % {size}",
            lambda: f"{self.cast('int64', self.affine())} % {size}",
            lambda: f"min(max({self.cast('int64', self.affine())}, 0), {size - 1})",
            lambda: f"{self.random.randrange(size)}",
            lambda: (
                f"{self.pick(1, 2, 3)} * {self.pick(*POSITIONS)} {self.pick('% 8', '& 15', '% 31')}" * (size > 31) or 0
            ),
            lambda: self.pick("simt.lane_id()", "31 - simt.lane_id()") if size >= 32 else "0",
        )

    def element(self, array):
        """An element of a 2-D array whose shape differs from launch to launch."""
        flat = self.pick(self.regular, lambda: self.cast("int64", self.affine(1)))
        other = self.pick(flat, flat, lambda: self.cast("int64", self.load(self.integer_inputs)))
        return f"{array}[{other} // {array}.shape[1] % {array}.shape[0], {flat} % {array}.shape[1]]"

    def load(self, dtypes):
        return f"in_{self.pick(*dtypes)}[{self.index(INPUT_SIZE)}]"

    def shuffle(self, value):
        kind, width = self.pick("", "_up", "_down", "_xor"), self.pick(32, 32, 32, 1, 2, 4, 8, 16)
        control = self.pick(
            lambda: self.random.randrange(width if self.strict else 32),
            lambda: self.cast("uint32" if kind in ("_up", "_down") else "int32", self.integer(1)),
        )
        if self.chance(0.2):
            width = self.typed("int32", f"1 << ({self.affine(1)} & 3)")
        return f"simt.warp_shfl{kind}({value}, {control}, {width})"

    def collective(self, value, dtype):
        reduced = value if not self.strict or dtype in (*WORDS, "float16", "float32") else None
        if reduced is None or self.chance(0.5):
            return self.shuffle(value)
        return f"simt.warp_reduce_{self.pick('add', 'min', 'max')}({reduced})"

    def integer(self, size=3):
        if size <= 0:
            return self.pick(*self.ints, lambda: self.affine(0), self.block_wide)

        def a():
            return self.integer(size - self.pick(1, 1, 2))

        def b():
            return self.pick(a, self.constant)

        wide = self.pick(*WIDE_INTEGERS)
        return self.pick(
            self.affine,
            self.affine,
            lambda: self.load(self.integer_inputs),
            lambda: self.pick(lambda: self.element("table"), lambda: f"in_int32[{self.regular()}]"),
            lambda: f"({a()} {self.pick(*'+-*&|^')} {b()})",
            lambda: f"({a()} {self.pick(*'+-*&|^')} {b()})",
            lambda: f"({a()} {self.pick('//', '%')} {self.pick(3, 8, -5, a, *[lambda: f'({a()} | 1)'] * 12)})",
            lambda: f"({a()} {self.pick('<<', '>>')} {self.pick(1, 7, 35, lambda: self.cast('uint8', f'{a()} & 7'))})",
            lambda: self.pick(
                lambda: f"{self.pick('-', '~')}({a()})",
                lambda: f"simt.abs({self.typed('int64', a())})",
                lambda: f"simt.popcount({self.typed('uint64', a())})",
            ),
            lambda: f"{self.pick('min', 'max')}({a()}, {b()})",
            lambda: self.cast(self.pick(*INTEGERS), *self.pick((a(), False), lambda: (self.real(size - 1), True))),
            lambda: self.either(a(), self.condition(size - 1), b(), wide),
            lambda: self.collective(self.cast(wide, a()), wide),
            lambda: f"simt.warp_{self.pick('ballot', 'any', 'all')}({self.condition(size - 1)})",
            lambda: self.pick("simt.warp_active_mask()", *LANE_MASKS, *[self.group_query] * 2),
            lambda: f"{self.pick(*self.helpers)}({a()}, {self.real(1)}, {self.passed_on()})" if self.helpers else a(),
            lambda: self.pick(*self.scratch).format(self.index(40)),
            *[lambda: self.extra_integer(a, size)] * 2,
        )

    def looked_up(self):
        """A constant index gives a constant, which must fit any array that it is stored to."""
        index = self.index(3)
        return f"(4, 9, {2 if str(index).isdigit() else -2})[{index}]"

    def extra_integer(self, a, size):
        word = self.pick(*WORDS)
        two_words = self.pick("mul_hi", "mul24", "hadd", "rhadd", "mul_i32_to_i64")
        return self.pick(
            lambda: f"({self.condition(size - 1)} + {a()})",
            self.looked_up,
            lambda: f"simt.{self.pick('clz', 'ffs')}({self.typed(self.pick('int32', 'int64'), a())})",
            lambda: f"simt.{two_words}({self.cast(word, a())}, {self.cast(word, a())})",
            lambda: self.rounded(self.real(1), self.pick(*WIDE_INTEGERS)),
            lambda: f"{self.group()}.{self.pick('size', 'thread_rank', 'meta_group_rank')}()",
            lambda: f"{self.group()}.{self.pick('ballot', 'any', 'all')}({self.condition(1)})",
            lambda: (
                f"{self.group()}.shfl{self.pick('', '_up', '_down')}"
                f"({self.cast(word, a())}, {self.typed('uint32', f'{self.integer(1)} & 7')})"
            ),
        )

    def rounded(self, value, dtype):
        mode = self.pick("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
        return f"simt.cast({value}, {vendor_name(dtype)}, mode=pl.RoundMode.CAST_{mode})"

    def group(self):
        group = self.pick(
            "simt.coalesced_threads()", f"simt.tiled_partition(simt.this_thread_block(), {self.pick(1, 4, 32)})"
        )
        return self.pick(group, lambda: f"simt.binary_partition({group}, {self.condition(1)})")

    def real(self, size=3):
        if size <= 0:
            return self.pick(*self.floats, lambda: self.cast("float32", self.affine(0)))

        def a():
            return self.real(size - self.pick(1, 1, 2))

        def b():
            return self.pick(a, a, "0.5", "-3.0", "1e-30", lambda: self.integer(1))

        dtype = self.pick(*FLOATS)
        return self.pick(
            lambda: self.load(self.float_inputs),
            lambda: f"({a()} {self.pick(*'+-*/+-*', '//', '%')} {b()})",
            lambda: f"({a()} {self.pick(*'+-*')} {a()})",
            lambda: f"{self.pick('-', 'simt.abs', 'simt.sqrt', 'simt.rsqrt')}({a()})",
            lambda: f"{self.pick('min', 'max')}({a()}, {b()})",
            lambda: self.cast(dtype, *self.pick((a(), True), lambda: (self.integer(size - 1), False))),
            lambda: self.either(a(), self.condition(size - 1), a() if self.strict else b(), dtype),
            lambda: self.collective(self.typed(dtype, a()), dtype),
            lambda: self.extra_real(lambda: self.typed("float32", a())),
        )

    def extra_real(self, a):
        return self.pick(
            lambda: f"simt.{self.pick('floor', 'ceil', 'trunc', 'rint', 'round', 'logb', 'saturate')}({a()})",
            lambda: f"simt.{self.pick('fmod', 'remainder', 'fdim', 'nextafter')}({a()}, {a()})",
            lambda: f"simt.fma({a()}, {a()}, {a()})",
            lambda: f"simt.ldexp({a()}, {self.typed('int32', self.integer(1))})",
            lambda: self.rounded(self.cast(self.pick(*WIDE_INTEGERS), self.integer(1)), self.pick(*FLOATS)),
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
