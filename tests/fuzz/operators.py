"""The idioms of production operators: registers, trees of barriers, float atomics, clamped and partnered indices."""

from tests.fuzz.expressions import INPUT_SIZE, MOST_THREADS
from tests.fuzz.statements import SLOTS, Statements
from tests.fuzz.writer import FLOATS


class Operators(Statements):
    def __init__(self, seed, strict):
        super().__init__(seed, strict)
        idioms = [
            self.float_atomic,
            self.float_atomic,
            self.segment,
            self.tree,
            self.tree,
            self.partners,
            self.image_rows,
            self.resampling,
        ]
        idioms += [self.registers, self.insertion] * 2 * (not strict)
        self.opening = self.random.sample(idioms, self.pick(0, 0, 1, 1, 2))
        self.compound += self.opening[:1]
        self.opening += [self.narrow_rows] * (seed % 8 == 3)

    def registers(self):
        """A small local array, filled by a loop and then used at constant, uniform or varying places."""
        name, counter, size = self.name("few"), self.name("k"), self.pick(1, 2, 3, 4, 4, 8, 17)
        dtype = self.pick("int32", "int64", "uint8", "float32", "float16")
        value = self.real if dtype in FLOATS else self.integer

        def place():
            return self.pick(*[lambda: self.random.randrange(size)] * 4, f"i % {size}", lambda: self.index(size))

        self.emit(f"{name} = simt.local_array({size}, np.{dtype})")
        with self.nested(f"for {counter} in range({self.pick(size, size, size, size - 1)}):"):
            self.emit(f"{name}[{counter}] = {value(1)} + {counter}")
        for _ in range(self.pick(1, 2)):
            shifts = f"for {counter} in range({size - 1}, 0, -1):"
            header = self.pick(shifts, f"if {self.condition(1)}:", f"for {counter} in range(n % 3):")
            with self.nested(header, loop=header.startswith("for")):
                if header == shifts:
                    self.emit(
                        f"if {name}[{counter} - 1] > {name}[{counter}]: {name}[{counter}] = {name}[{counter} - 1]"
                    )
                else:
                    self.emit(f"{name}[{place()}] {self.pick('=', '+=')} {value(1)}")
                self.pick(self.leave, self.barrier, self.assign, None, None)
        for _ in range(2):
            self.keep(f"{name}[{place()}]", dtype in FLOATS)

    def insertion(self):
        """A value goes into a sorted local array, by a loop that lanes leave at different places."""
        name, at, size = self.name("few"), self.name("k"), self.pick(2, 3, 4, 8)
        value = self.declare("j", f"{self.integer(1)} % 16", "int32")
        self.emit(f"{name} = simt.local_array({size}, np.int32)")
        self.emit(f"for {at} in range({size}): {name}[{at}] = 12 - {at} * (i % 4)")
        self.emit(f"{at} = {size - 1}")
        with self.nested(f"while {at} > 0 and {name}[{at} - 1] {self.pick('<', '<=')} {value}:"):
            self.emit(f"{name}[{at}] = {name}[{at} - 1]")
            self.emit(f"{at} -= 1")
        self.emit(f"{name}[{at}] = {value}")
        self.keep(f"{name}[i % {size}] + 100 * {at}")

    def tree(self):
        """Levels of work between barriers, with fewer threads at each."""
        self.has_races |= self.strict
        t, half = self.declare("t", "simt.linear_thread_idx()"), self.declare("k", self.pick(16, 20, 64, "n", 4))
        total = self.declare("r", self.integer(1))
        self.emit(f"if {t} < 40: tile[0, {t}] = {self.integer(1)}")
        waits_first = self.chance(0.4)
        self.pick(self.barrier, None) if waits_first else self.barrier()
        with self.nested(f"while {half} > 0:", whole_block=True):
            if waits_first:
                self.barrier()
            guard = self.pick(*[f"{t} < {half}"] * 3, f"{t} <= {half}", f"{t} + 1 < {half}", f"{t} == {half}")
            with self.nested(f"if {guard}{self.pick('', '', lambda: f' and {self.condition(1)}')}:"):
                self.emit(f"tile[0, {t} % 40] += tile[0, ({t} + {half}) % 40]")
                self.pick(self.assign, self.output, None, None)
            self.pick(self.barrier, None, None) if waits_first else self.barrier()
            if self.chance(0.4):
                self.update(total, "+", f"tile[0, {self.index(40)}] * {half}")
                self.pick(*self.simple, None, None)
                self.barrier()
            self.update(half, "//", self.pick(2, 2, 5))
        if waits_first and self.chance(0.8):
            self.barrier()
        self.keep(f"{total} + tile[0, {self.index(40)}]")

    def partners(self):
        """Lanes meet the element whose number differs from theirs in some bits, as in a bitonic sort."""
        self.has_races |= self.strict
        own = self.pick("simt.lane_id()", "simt.lane_id()", "(i % 32)", "(i % 24)")
        other = self.declare("j", f"{own} ^ {self.pick(1, 16, '(n % 32)', '(n % 32)', '(n & i & 3)')}", "int32")
        with self.nested(f"if {self.pick(f'{other} > {own}', 'n >= 0', self.condition)}:"):
            self.keep(f"tile[0, {other}] + in_int32[i ^ {self.pick(1, '(n % 32)')}]")
            self.emit(f"tile[0, {other}] = {self.integer(1)}")

    def image_rows(self):
        """Rows of a constant width, in an array of another."""
        width, at = self.pick(6, 7, 10, 24, 24, 33, 48), self.pick("i", "i", "simt.linear_thread_idx()", "(i + n // 4)")
        row = self.pick("{}", "{}", "min({}, n)", "max({} - 1, 0)", "({} // 2)").format(f"({at} // {width})")
        place = f"{row} * {self.pick(width, width - 1, width - 5, f'(n % {width})')} + {at} % {width}"
        with self.nested(f"if {self.pick('n >= 0', f'{at} % {width} != 3', self.condition)}:"):
            dtype = self.pick(*self.inputs)
            self.keep(f"in_{dtype}[{place}]", dtype in FLOATS)
            if self.chance(0.4):
                self.has_races = True
                self.emit(f"in_{self.pick(*self.inputs)}[{place}] = {self.integer(1)}")

    def narrow_rows(self):
        """A 32-bit `y * pitch + x`, which may wrap between the rows that a warp spans."""
        dtype, pitch = self.pick("int32", "uint32"), self.pick("n", "(0 - n)", "(n << 24)", "(n * 715827883)")
        row, column = (self.cast(dtype, f"simt.linear_thread_idx() {each}") for each in (">> 3", "& 7"))
        at = self.declare("p", self.cast("int64", f"{row} * {self.cast(dtype, pitch)} + {column}"))
        self.keep(at)
        with self.nested(f"if {at} >= 0 and {at} < {INPUT_SIZE}:"):
            self.keep(f"in_int32[{at}]")

    def resampled(self, position):
        """An index into an input that comes from floats, or is mirrored at the edges."""
        step = self.pick(0.37, 1.5, -0.5, "1.0 / " + self.cast("float32", "w"), self.floats[0])
        scaled = self.cast("int64", f"({self.cast('float32', position)} + 0.5) * {step}", True)
        mirrored = f"simt.abs({self.cast('int64', position)} - n)"
        return f"min(max({self.pick(scaled, scaled, mirrored)} + {self.pick(0, 1, 'n')}, 0), {INPUT_SIZE - 1})"

    def resampling(self):
        dtype, place = self.pick(*self.inputs), self.declare("j", self.resampled(self.pick("i", self.regular)))
        with self.nested(f"if {self.pick('n >= 0', self.condition)}:"):
            self.keep(f"in_{dtype}[{place}]", dtype in FLOATS)
            if self.chance(0.3):
                self.has_races = True
                self.emit(f"in_{dtype}[{place}] = {self.integer(1)}")

    def float_atomic(self):
        """Neighbours update consecutive elements, or one."""
        self.has_races = True
        dtype, place = self.pick(*self.float_inputs), self.pick("i", "i // 3", "(i + n) % 50", self.regular)
        element = self.pick(f"in_{dtype}[{place}]", f"in_{dtype}[{place}]", "")
        if not element:
            dtype, element = "float32", f"floats[{self.random.randrange(SLOTS)}, ({place}) % {MOST_THREADS}]"
        call = f"simt.atomic_{self.pick('add', 'add', 'min', 'max')}({element}, {self.cast(dtype, self.real(1), True)})"
        with self.nested(f"if {self.pick('n >= 0', self.condition)}:"):
            self.keep(call, True) if dtype == "float32" and self.chance(0.5) else self.emit(call)
