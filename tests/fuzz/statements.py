"""Random statements in SIMT code: plain ones, and the idioms that each optimisation looks for."""

from tests.fuzz.expressions import INPUT_SIZE, POSITIONS, Expressions
from tests.fuzz.writer import FLOATS, INTEGERS, WIDE_INTEGERS, WORDS

SLOTS = 4  # of results, for each thread


class Statements(Expressions):
    def __init__(self, seed, strict):
        super().__init__(seed, strict)
        self.returned = None  # makes what the current function returns, if anything
        self.definitions = []  # the lines of functions that come before the kernel
        self.has_races = False  # the result depends on the order of blocks
        simple = [self.assign, self.assign, self.output, self.memory, self.barrier, self.leave, self.bound, self.count]
        compound = [self.branch, self.branch, self.loop, self.guarded, self.either_store, self.strided_loop]
        idioms = [self.butterfly, self.shuffle_loop, self.segment, self.block_reduction, self.storing_call]
        idioms += [self.rows, self.stencil]
        # Each kernel leaves out most kinds, so that the others meet each other often.
        self.simple = [self.output, *self.random.sample(simple, 4)]
        self.compound = self.random.sample(compound, 2) + self.random.sample(idioms, self.pick(1, 2))
        if self.chance(0.05):
            self.simple, self.compound = simple, compound + idioms

    def block(self, most=3):
        for _ in range(self.random.randint(1, most)):
            self.pick(*self.simple, *self.compound * (self.depth < 3) * (3 - self.depth))

    def keep(self, value, is_real=False):
        """Make a value show in the results."""
        array, value = ("floats", value) if is_real else ("ints", self.cast("int64", value))
        self.emit(f"{array}[{self.random.randrange(SLOTS)}, i] += {value}")

    def assign(self):
        names, value, dtypes = self.pick(*[(self.ints, self.integer, INTEGERS)] * 2, (self.floats, self.real, FLOATS))
        source = self.affine() if names is self.ints and self.chance(0.3) else value()
        if self.chance(0.3):
            dtype = self.pick(*dtypes)
            names.append(self.declare("v", source, dtype))
            if not self.strict and self.chance(0.5):
                self.lines[-1] = self.lines[-1].replace(" =", f": {self.cast(dtype, '')[:-2]} =", 1)
        else:
            operator = self.pick("", "+", "-")
            self.update(self.pick(*names), operator, self.uniform() if operator and self.chance(0.3) else source)

    def bound(self):
        """A number that is the same in all of a warp's lanes, or seems so if a guess holds."""
        thread = self.pick("i", "i", "simt.linear_thread_idx()")
        row = f"{thread} // {self.pick('w', 'w', 48, '(n + 1)', 32)}"
        number = self.pick(
            *[f"in_int32[{row}]"] * 4,
            f"({row}) * 37",
            "counts[n % 64]",
            lambda: f"simt.warp_shfl({self.cast('int32', self.integer(1))}, {self.pick(0, 5)})",
            lambda: f"simt.warp_reduce_max({self.cast('int32', self.affine(1))})",
            lambda: self.either(f"in_int32[{row}]", self.pick("n > 30", "i < w"), "n"),
        )
        self.bounds.append(self.declare("b", f"({number} & {self.pick(63, 127, 255)}) + 1"))

    def rows(self):
        """An index that is bounded by a value of the thread's row, and then the warp works together."""
        self.bound()
        self.pick(self.barrier, self.barrier, self.memory, self.output)
        value = self.pick(f"in_int32[{self.regular()}]", f"in_int32[min(i, {self.bounds[-1]})]")
        self.keep(self.collective(value, "int32"))

    def stencil(self):
        """Coordinates come from a chain of divisions, and neighbours are read where they exist."""
        rest, coordinates = self.pick("i", "i", "(i + n)", self.ints[-1]), []
        for _ in range(self.pick(1, 2, 3)):
            size = self.divisor()
            coordinates.append((self.declare("p", f"{rest} % {size}"), size))
            rest = self.declare("q", f"{rest} // {size}")
            if self.chance(0.2):
                self.pick(self.barrier, self.leave)
        (first, size), (last, _) = coordinates[0], coordinates[-1]
        inside = self.pick(f"{first} > 0", f"{first} + 1 < {size}", f"{last} != 1", f"{rest} < n", "n >= 0")
        with self.nested(f"if {inside}:"):
            place = self.pick(
                f"{rest} * {size} + {first}", f"{first} * 3 + {last}", f"max({first} - 1, 0)", f"min({first}, {rest})"
            )
            value = f"in_int32[{self.pick(f'({place}) % {INPUT_SIZE}', f'min(max({place}, 0), {INPUT_SIZE - 1})')}]"
            self.keep(self.pick(value, lambda: self.collective(value, "int32")))
        self.ints += [first, rest]

    def output(self):
        is_real = self.chance(0.3)
        self.keep(self.real() if is_real else self.integer(), is_real)

    def memory(self):
        element = self.pick(f"tile[0, {self.index(40)}]", f"counts[{self.index(64)}]")
        self.has_races |= self.strict or element.startswith("counts")
        self.pick(
            lambda: self.emit(f"{element} = {self.integer(2)}"),
            lambda: self.emit(f"{self.scratch[-1].format(self.index(40))} = {self.integer(2)}"),
            lambda: self.emit(self.atomic(element)),
            lambda: self.update(self.pick(*self.ints), "", self.atomic(element)),
        )

    def atomic(self, element):
        op = self.pick("add", "add", "sub", "min", "max", "exch", "cas", "and", "or", "xor")
        operands = (self.typed("int32", self.integer(1)) for _ in range(1 + (op == "cas")))
        return f"simt.atomic_{op}({element}, {', '.join(operands)})"

    def count(self):
        """Nothing else touches `sums`, so a worker may keep its own copy."""
        element = self.pick(lambda: self.element("sums"), lambda: self.element("sums"), "sums[0, n % sums.shape[1]]")
        amount = self.pick(1, lambda: self.cast("int32", self.integer(1)))
        self.emit(f"simt.atomic_{self.pick('add', 'add', 'sub')}({element}, {amount})")

    def guarded(self):
        """An access at an index that only the guard keeps in bounds."""
        dtype, index_dtype = self.pick(*self.inputs), self.pick(*WIDE_INTEGERS)
        index = self.declare("j", self.pick(self.affine, lambda: self.cast(index_dtype, self.affine())), index_dtype)
        guard = f"0 <= {index} and {index} < {self.pick(INPUT_SIZE, f'in_{dtype}.shape[0]', 20)}"
        with self.nested(f"if {guard}{self.pick('', '', f' and in_{dtype}[{index}] != 3')}:"):
            self.keep(f"in_{dtype}[{index}]", dtype in FLOATS)
            if self.chance(0.4):
                self.has_races = True
                self.emit(f"in_{dtype}[{index}] = {self.integer(1)}")

    def either_store(self, start=None, last=None):
        """Each side of a branch ends with a store to one element. `start` is from 0 to 8."""
        start = start or self.pick(0, 0, 1, 8, "n % 8")
        target = self.pick(
            f"ints[{start} % {SLOTS}, i]",
            f"in_int32[{start} + i]",
            f"{self.pick('tile[0, ', 'counts[')}simt.lane_id() + {start}]",
            f"tile[0, {self.pick('2 * (simt.lane_id() % 16)', '31 - simt.lane_id()', 'simt.lane_id() // 2')}]",
            f"in_{self.pick(*self.inputs)}[{start} + {self.pick(1, 2, 3)} * simt.lane_id()]",
        )
        self.has_races |= not target.startswith("ints")
        lane_test = f"simt.lane_id() % {self.pick(2, 3, 20)} < 1"
        tests = [
            f"{word} {self.pick(lane_test, lambda: self.condition(1))}:"
            for word in ["if", "elif", "elif"][: self.pick(1, 1, 1, 2, 3)]
        ]
        for header in (*tests, "else:"):
            with self.nested(header):
                if self.chance(0.2):
                    self.pick(self.assign, self.memory, self.leave)
                self.emit(f"{target} = {self.integer(self.pick(0, 0, 0, 1))}")
                if last:
                    self.emit(last)

    def storing_call(self):
        """As `either_store`, but the sides return, and what comes before them decides the element."""

        def body():
            self.has_races = True
            number = self.pick(
                lambda: f"simt.warp_shfl({self.atomic(f'counts[{self.pick(0, 9)}]')}, 0)",
                lambda: f"simt.warp_reduce_add({self.cast('int32', self.integer(1))})",
                lambda: self.either("counts[n % 64]", "n > 20", "w"),
                "counts[0]",
                self.uniform,
            )
            start = self.declare("s", f"({number} + n) & 7")
            self.pick(self.memory, *[lambda: self.emit("counts[0] += 1")] * 2, lambda: self.emit("pass"))
            self.either_store(start, "return")

        self.emit(f"{self.function(body, None)}({self.integer(0)}, {self.real(0)}, {self.passed_on()})")

    def function(self, body, returned):
        """Define a function that takes `a`, `x` and what is `passed_on`, and return its name."""
        outer = self.lines, self.depth, self.loops, self.whole_block, self.ints, self.floats, self.bounds, self.returned
        name, self.lines, self.depth, self.loops, self.returned = self.name("f"), [], 0, 0, returned or (lambda: "")
        self.ints, self.floats, self.bounds = [], [], []
        if self.strict and self.chance(0.5):
            self.emit('@pl.vector_function(mode="simt")')
        with self.nested(f"def {name}(a, x, {self.passed_on()}):"):
            self.ints, self.floats = [self.declare("a", "a")], [self.declare("x", "x", "float32")]
            body()
            if returned:
                self.emit(f"return {returned()}")
        self.definitions += self.lines
        self.lines, self.depth, self.loops, self.whole_block, self.ints, self.floats, self.bounds, self.returned = outer
        return name

    def partial_result(self):
        """Declare a variable to combine across lanes. Return it, and how to combine two."""
        dtype = self.pick(*WIDE_INTEGERS, *FLOATS, "float32")
        value = self.real(1) if dtype in FLOATS else self.cast(dtype, self.integer(1))
        combine = self.pick("{} + {}", "{1} * {0}", "simt.min({}, {})", "simt.max({1}, {0})", "{} - {}")
        return self.declare("r", value, dtype), combine

    def butterfly(self):
        name, combine = self.partial_result()
        for mask in self.random.sample([1, 2, 4, 8, 16, 16, 3], self.random.randint(1, 6)):
            width = self.pick(32, 32, 32 if self.strict and mask >= 8 else 8)
            self.update(name, "", combine.format(name, f"simt.warp_shfl_xor({name}, {mask}, {width})"))
        self.keep(name, self.dtypes[name] in FLOATS)

    def shuffle_loop(self):
        (name, combine), kind = self.partial_result(), self.pick("", "_up", "_down", "_xor")
        first, test, step = self.pick((16, "> 0", ("//", 2)), (1, "< 32", ("*", 2)), (5, "!= 0", ("-", 1)))
        counter = self.declare("k", first)
        with self.nested(f"while {counter} {test}:", loop=True):
            control = self.typed("uint32" if kind in ("_up", "_down") else "int32", counter)
            self.update(name, "", combine.format(name, f"simt.warp_shfl{kind}({name}, {control})"))
            self.update(counter, *step)
            if self.chance(0.3):
                self.leave()
        self.keep(name, self.dtypes[name] in FLOATS)

    def segment(self):
        """Each lane walks its own stretch of an input. A few run off its end."""
        dtype, counter = self.pick("int32", "float32"), self.name("k")
        total = self.declare("r", f"in_{dtype}[i]", dtype)
        start = self.declare("s", f"{self.load(['int32'])} & {self.pick(*[127, 255] * 6, 511)}")
        stop = f"{start} + ({self.load(['int32'])} & {self.pick(7, 7, 31)})"
        with self.nested(f"for {counter} in {self.range(start, stop)}:"):
            other = self.pick(counter, f"in_int32[{counter}] & 255", f"min({counter}, w)")
            self.update(total, "+", f"in_{dtype}[{counter}] * in_int32[{other}]")
            if self.chance(0.3):
                self.emit(f"if {total} > 50: {self.pick('break', 'continue')}")
        self.keep(total, dtype in FLOATS)

    def block_reduction(self):
        """Each warp leaves a partial result, and then every warp reduces them all."""
        self.has_races |= self.strict
        combiner, dtype = self.pick("add", "min", "max"), self.pick(*WORDS)
        partial = self.declare("r", f"simt.warp_reduce_{combiner}({self.cast(dtype, self.integer(1))})", dtype)
        with self.nested("if simt.lane_id() == 0:"):
            self.emit(f"tile[0, simt.linear_thread_idx() // 32] = {partial}")
        self.barrier()
        is_real, partials = self.chance(0.4), self.pick("tile[0, simt.lane_id()]", "tile[0, simt.lane_id() % 4]")
        with self.nested(f"if {self.pick('n >= 0', 'n >= 0', self.condition)}:"):
            self.keep(
                f"simt.warp_reduce_{combiner}({self.cast('float32', partials) if is_real else partials})", is_real
            )

    def barrier(self):
        self.emit("simt.syncthreads()" if self.whole_block or self.chance(0.02) else "pass")

    def leave(self):
        exits = [f"return {self.returned() if self.returned else ''}", *["break", "continue"] * 3 * bool(self.loops)]
        with self.nested(f"if {self.condition()}{'' if self.loops else ' and ' + self.condition(1)}:"):
            if self.chance(0.5):
                self.assign()
            self.emit(self.pick(*exits))
        self.whole_block &= not self.loops and not self.returned

    def branch(self):
        whole = self.chance(0.25)
        with self.nested(f"if {f'{self.block_wide()} % 3 != 1' if whole else self.condition()}:", whole):
            self.block()
        if self.chance(0.5):
            with self.nested("else:", whole):
                self.block(2)

    def strided_loop(self):
        """The threads of a launch, a block or a warp share out an input."""
        start, step = self.pick(
            *[("i", self.thread_count())] * 4,
            ("simt.linear_thread_idx()", "simt.block_dim().x * simt.block_dim().y * simt.block_dim().z"),
            ("simt.thread_idx().x", "simt.block_dim().x + 32"),
            ("simt.lane_id()", "simt.warp_size()"),
        )
        counter = self.name("k")
        stop = f"min({self.pick('in_int32.shape[0]', 300, 'n * 4')}, 5 * ({step}))"
        with self.nested(f"for {counter} in {self.range(start, stop, step)}:", loop=True):
            self.ints.append(self.declare("c", counter))
            place = self.pick("", "// 32", "% 32", ">> 4", "& -32", "// w", "^ 8")
            self.keep(
                f"in_int32[({counter} {place}) % {INPUT_SIZE}] + ({counter} {self.pick('< 256', '// 32', '& 31')})"
            )
            if self.chance(0.5):
                self.block(2)

    def loop(self):
        counter, kind = self.name("k"), self.random.randrange(2 * self.strict, 8)
        start = self.declare("s", f"{self.cast('int64', self.affine(1))} % 1000") if kind in (1, 4) else ""
        if kind >= 6:
            self.dtypes[counter] = "int64"
            self.emit(f"{counter} = 0")
        trips = (
            lambda: "(np.int32(1), np.int32(4))",
            lambda: self.pick(f"range({start}, {start} - 3, n % 2 - 2)", "range(5, 0, -2)"),
            lambda: self.range(self.pick(1, 2, 3, "n % 4")),
            lambda: self.range(self.pick(*POSITIONS), self.pick(40, "n", 70), self.pick(16, 32, "n + 9")),
            lambda: self.range(start, f"{start} + {self.cast('int64', self.integer(1))} % 4"),
            lambda: self.range("m", f"m + min(n % 8, {2**63 - 1} - max(m, 0))", self.pick(1, 3, "w")),
            lambda: f"{counter} < 3 and {self.condition()}",
            # Long enough to give up its turn, and for its block to be parked.
            lambda: f"{counter} < 3 or {counter} < {70 if not self.loops else 4} - (counts[{self.index(64)}] & 63)",
        )[kind]()
        with self.nested(
            f"while {trips}:" if kind >= 6 else f"for {counter} in {trips}:", kind in (0, 2, 5), loop=True
        ):
            if kind >= 6:
                self.emit(f"{counter} += 1")
            self.ints.append(self.declare("c", counter))
            self.pick(*self.simple) if kind == 7 else self.block()
