"""Random choices, lines of source, and the few spellings in which relaxed and strict code differ."""

import random
from contextlib import contextmanager

INTEGERS = [f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)]
WORDS = ["int32", "uint32"]
WIDE_INTEGERS = [*WORDS, "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32"]


def vendor_name(dtype):
    return "pl.DT_" + dtype.upper().replace("BFLOAT", "BF").replace("FLOAT", "FP")


class Writer:
    def __init__(self, seed, strict):
        self.random, self.strict = random.Random(seed), strict
        self.lines = []
        self.depth = self.loops = self.fresh = 0
        self.whole_block = True  # every thread of the block that has not returned gets here
        self.ints, self.floats = [], []  # the variables in scope
        self.bounds = []  # positive numbers, never assigned again, that most warps or all have in every lane
        self.dtypes = {}  # strict code must keep each variable's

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
        state = self.depth, self.loops, self.whole_block, [*self.ints], [*self.floats], [*self.bounds]
        self.depth, self.loops, self.whole_block = self.depth + 1, self.loops + loop, self.whole_block and whole_block
        yield
        self.depth, self.loops, self.whole_block, self.ints, self.floats, self.bounds = state

    def cast(self, dtype, value, is_real=False):
        if not self.strict:
            return f"{'' if dtype == 'bfloat16' else 'np.'}{dtype}({value})"
        steps = [dtype]
        if is_real != (dtype in FLOATS):  # the chip has few direct casts between integers and floats
            steps = ["float32", "int32", dtype] if is_real else ["int64", "float32", dtype]
        elif is_real:
            steps = ["float32", dtype]
        for step in dict.fromkeys(steps):
            value = f"simt.cast({value}, {vendor_name(step)})"
        return value

    def typed(self, dtype, value):
        """Return an operand that only strict code needs cast."""
        return self.cast(dtype, value, dtype in FLOATS) if self.strict else value

    def either(self, first, condition, second, dtype="int64"):
        return f"({self.typed(dtype, first)} if {condition} else {self.typed(dtype, second)})"

    def range(self, *bounds):
        return f"{'pl.' * self.strict}range({', '.join(map(str, bounds))})"

    def declare(self, prefix, value, dtype="int64"):
        name = self.name(prefix)
        self.dtypes[name] = dtype
        self.emit(f"{name} = {self.typed(dtype, value)}")
        return name

    def update(self, name, operator, value):
        """Assign to a variable; `operator` may be empty."""
        if self.strict:
            self.emit(f"{name} = {self.typed(self.dtypes[name], f'{name} {operator} {value}' if operator else value)}")
        else:
            self.emit(f"{name} {operator}= {value}")
