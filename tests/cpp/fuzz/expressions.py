"""An expression is its text, its C++ type, and a function from the active lanes to each one's value."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from tests.support import RELATIONS


class CType(NamedTuple):
    name: str
    bits: int
    is_signed: bool

    def wrap(self, number):
        if self.bits == 1:
            return int(number != 0)
        half = (1 << (self.bits - 1)) * self.is_signed
        return (number + half) % (1 << self.bits) - half

    @property
    def promoted(self):
        return INT if self.bits < 32 else self


BOOL = CType("bool", 1, False)
TYPES = [
    CType(f"{'u' * (not signed)}int{bits}_t", bits, signed) for bits in (32, 64, 16, 8) for signed in (True, False)
]
INT, UINT, LONG, ULONG = TYPES[:4]
LENGTH = 4  # of each array
ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
DIVISIONS = {"/": lambda a, b: int(Fraction(a, b)), "%": lambda a, b: a - int(Fraction(a, b)) * b}


class Expression(NamedTuple):
    text: str
    type: CType
    values: Callable  # of the active lanes, and each lane's variables


class Place(NamedTuple):
    """`keys` gives the variable that each lane reaches. A union's members are parts of one, at a `shift`."""

    text: str
    type: CType
    keys: Callable
    shift: int | None = None

    def read(self):
        def values(lanes, own):
            return {
                lane: self.type.wrap(own[lane][key] >> (self.shift or 0)) for lane, key in self.keys(lanes, own).items()
            }

        return Expression(self.text, self.type, values)

    def write(self, keys, own, values):
        for lane, key in keys.items():
            new = self.type.wrap(values[lane])
            if self.shift is not None:
                mask = (1 << self.type.bits) - 1
                new = own[lane][key] & ~(mask << self.shift) | (new & mask) << self.shift
            own[lane][key] = new


def variable(name, kind, key=None, shift=None):
    return Place(name, kind, lambda lanes, own: dict.fromkeys(lanes, key or name), shift)


def common(a, b):
    a, b = a.promoted, b.promoted
    return max(a, b, key=lambda each: (each.bits, not each.is_signed))


def combined(text, kind, function, *operands):
    def values(lanes, own):
        given = [each.values(lanes, own) for each in operands]
        return {lane: kind.wrap(function(*(each[lane] for each in given))) for lane in lanes}

    return Expression(text, kind, values)


def binary(symbol, a, b):
    kind, function = common(a.type, b.type), (ARITHMETIC | DIVISIONS | RELATIONS)[symbol]
    result = BOOL if symbol in RELATIONS else kind
    return combined(f"({a.text} {symbol} {b.text})", result, lambda x, y: function(kind.wrap(x), kind.wrap(y)), a, b)


def literal(number, kind=INT):
    text = {INT: f"({number})", UINT: f"{number}u"}.get(kind, f"{kind.name}({number % (1 << 64)}ull)")
    return combined(text, kind, lambda: number)


def parted(condition, lanes, own):
    truths = condition.values(lanes, own)
    return [lane for lane in lanes if truths[lane]], [lane for lane in lanes if not truths[lane]]


def either(text, kind, condition, first, second):
    """Each side sees only its own lanes."""

    def values(lanes, own):
        yes, no = parted(condition, lanes, own)
        return {lane: kind.wrap(value) for lane, value in (first.values(yes, own) | second.values(no, own)).items()}

    return Expression(text, kind, values)


def ballot(condition):
    def values(lanes, own):
        return dict.fromkeys(lanes, sum(1 << lane for lane in parted(condition, lanes, own)[0]))

    return Expression(f"asc_ballot(bool({condition.text}))", UINT, values)


MASK = ballot(literal(1))._replace(text="asc_activemask()")
LANE = Expression("laneid()", INT, lambda lanes, own: {lane: lane for lane in lanes})


class Expressions:
    """Every function has the same variables: `v0`... of random types, two arrays, two structs and a union."""

    def __init__(self, random, helpers):
        self.random, self.helpers = random, helpers
        self.scalars = [variable(f"v{number}", random.choice([*TYPES, *TYPES[:4], BOOL])) for number in range(5)]
        self.counters = []

    def index(self, depth):
        if self.random.random() < 0.5:
            return literal(self.random.randrange(LENGTH))
        return binary("&", self.expression(depth - 1), literal(LENGTH - 1))

    def pointee(self):
        """`p` leads to an array, or to a struct's member."""
        return Place("(*p)", INT, lambda lanes, own: {lane: own[lane]["p"] for lane in lanes})

    def int_place(self, depth):
        choice = self.random.randrange(4)
        if choice == 0:
            return variable(self.random.choice(["s.x", "t.x", "s.y", "t.y"]), INT)
        if choice == 1:
            return self.pointee()
        name, index = self.random.choice("ab"), self.index(depth)
        return Place(
            f"{name}[{index.text}]", INT, lambda lanes, own: {k: (name, v) for k, v in index.values(lanes, own).items()}
        )

    def place(self, depth):
        choice = self.random.randrange(10)
        if choice < 6 or depth <= 0:
            return self.random.choice(self.scalars)
        if choice == 6:
            members = [
                ("u.all", ULONG, 0),
                ("u.w[1]", INT, 32),
                ("u.w[0]", INT, 0),
                ("u.h[1]", TYPES[4], 16),
                ("u.c[5]", TYPES[7], 40),
            ]
            text, kind, shift = self.random.choice(members)
            return variable(text, kind, "u", shift)
        if choice == 7:
            condition, first, second = self.condition(depth - 1), self.int_place(depth - 1), self.int_place(depth - 1)

            def keys(lanes, own):  # both are arguments, so all lanes evaluate both
                (yes, _), a, b = parted(condition, lanes, own), first.keys(lanes, own), second.keys(lanes, own)
                return {lane: (a if lane in yes else b)[lane] for lane in lanes}

            return Place(f"pick({condition.text}, {first.text}, {second.text})", INT, keys)
        return self.int_place(depth)

    def condition(self, depth):
        choice = self.random.randrange(8)
        if choice < 2 and depth > 0:
            a, b = self.condition(depth - 1), self.condition(depth - 1)
            if choice:
                return either(f"({a.text} && {b.text})", BOOL, a, b, literal(0))
            return either(f"({a.text} || {b.text})", BOOL, a, literal(1), b)
        if choice == 2 and depth > 0:
            inner = self.condition(depth - 1)
            return combined(f"!{inner.text}", BOOL, operator.not_, inner)
        if choice < 6:  # a comparison of two random numbers seldom parts a warp
            mixed = binary("+", self.expression(depth - 1), LANE)
            return binary(
                "==", binary("%", mixed, literal(self.random.choice([2, 3, 5]))), literal(self.random.randrange(2))
            )
        return binary(self.random.choice(list(RELATIONS)), self.expression(depth - 1), self.expression(depth - 1))

    def leaf(self, depth):
        random, choice = self.random, self.random.randrange(10)
        if choice < 2:
            kind = random.choice(TYPES[:4])
            return literal(
                kind.wrap(random.choice([random.randint(-9, 9), random.getrandbits(64)])) | (kind is INT), kind
            )
        return {2: LANE, 3: MASK}.get(choice) or (
            random.choice(self.counters) if choice == 4 and self.counters else self.place(depth)
        ).read()

    def expression(self, depth):
        random, choice = self.random, self.random.randrange(14)
        if depth <= 0 or choice < 2:
            return self.leaf(depth)
        a, b = self.expression(depth - 1), self.expression(depth - 1)
        if choice < 6:
            return binary(random.choice(list(ARITHMETIC)), a, b)
        if choice < 8:
            odd = binary("|", random.choice([b, binary("%", b, literal(13))]), literal(1))
            return binary(random.choice("/%"), a, random.choice([odd, odd, literal(random.choice([-7, -1, 2, 3, 8]))]))
        if choice == 8:
            kind, (symbol, function) = (
                a.type.promoted,
                random.choice([("<<", operator.lshift), (">>", operator.rshift)]),
            )
            count = binary("&", b, literal(kind.bits - 1))
            return combined(f"({a.text} {symbol} {count.text})", kind, function, a, count)
        if choice == 9:
            kind = random.choice([*TYPES, BOOL])
            return combined(f"{kind.name}({a.text})", kind, int, a)
        if choice == 10:
            symbol, function = random.choice([("-", operator.neg), ("~", operator.invert)])
            return combined(f"({symbol}{a.text})", a.type.promoted, function, a)
        condition = self.condition(depth - 1)
        if choice == 11:
            kind = a.type if a.type == b.type else common(a.type, b.type)
            return either(f"({condition.text} ? {a.text} : {b.text})", kind, condition, a, b)
        if choice == 12 and self.helpers:
            return random.choice(self.helpers).call(a)
        return ballot(condition)
