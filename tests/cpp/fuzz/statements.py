"""A statement is its text, and a function from the lanes that enter it to those that come out at its end.

Lanes that jump wait in `own.waiting`, and rejoin where the source says.
"""

import collections
import itertools
from collections.abc import Callable
from typing import NamedTuple

from tests.cpp.fuzz.expressions import (
    ARITHMETIC,
    INT,
    LANE,
    LENGTH,
    LONG,
    MASK,
    ULONG,
    Expression,
    Expressions,
    binary,
    combined,
    literal,
    parted,
    variable,
)

PRELUDE = """
struct Two { int x, y; };
union Parts { uint64_t all; int w[2]; int16_t h[4]; uint8_t c[8]; };
__aicore__ inline int& pick(bool first, int& a, int& b) { return first ? a : b; }
"""
HASH = variable("hash", ULONG)


class Statement(NamedTuple):
    text: str
    run: Callable


class Own(dict):
    """Each lane's variables in one call."""

    def __init__(self, lanes):
        super().__init__({lane: {} for lane in lanes})
        self.waiting = collections.defaultdict(list)

    def rejoined(self, lanes, *labels):
        return sorted([*lanes, *(lane for label in labels for lane in self.waiting.pop(label, ()))])


def assign(place, value, text=None):
    def run(lanes, own):
        values = value.values(lanes, own)
        place.write(place.keys(lanes, own), own, values)
        return lanes

    return Statement(text or f"{place.text} = {value.text};", run)


def mix(value):
    return assign(HASH, binary("+", binary("*", HASH.read(), literal(31)), value))


def jump(text, label):
    return Statement(text, lambda lanes, own: own.waiting[label].extend(lanes) or [])


def sequence(statements):
    def run(lanes, own):
        for each in statements:
            lanes = each.run(lanes, own)
        return lanes

    return Statement("\n".join(each.text for each in statements), run)


def branch(condition, then, otherwise=None):
    def run(lanes, own):
        yes, no = parted(condition, lanes, own)
        return sorted([*then.run(yes, own), *(otherwise.run(no, own) if otherwise else no)])

    return Statement(
        f"if ({condition.text}) {{\n{then.text}\n}}" + (f" else {{\n{otherwise.text}\n}}" if otherwise else ""), run
    )


class Function(Expressions):
    def __init__(self, random, name, helpers, depth):
        super().__init__(random, helpers)
        self.name, self.numbers, self.breaks, self.continues, self.labels = name, itertools.count(), [], [], []
        seed, arrays = variable("seed", LONG).read(), [(each, at) for each in "ab" for at in range(LENGTH)]
        places = [
            *self.scalars,
            *(variable(f"{a}[{at}]", INT, (a, at)) for a, at in arrays),
            variable("u.all", ULONG, "u"),
        ]
        places += [variable(each, INT) for each in ("s.x", "s.y", "t.x", "t.y")]
        start = [
            assign(each, binary("+", binary("*", seed, literal(random.randint(-3, 3))), literal(random.randint(-5, 5))))
            for each in places
        ]
        self.result = sequence([*map(mix, (each.read() for each in places)), jump("return hash;", "return")])
        self.body = sequence([*start, self.block(depth), self.result])
        declared = " ".join(f"{each.type.name} {each.text};" for each in self.scalars)
        self.text = (
            f"__aicore__ uint64_t {name}(int64_t seed) {{\n"
            f"{declared} int a[{LENGTH}], b[{LENGTH}]; Two s, t; Parts u;\n"
            f"uint64_t hash = 0; int* p = &s.x;\n{self.body.text}\n}}\n"
        )

    def call(self, argument):
        def values(lanes, outer):
            own = Own(lanes)
            for lane, seed in argument.values(lanes, outer).items():
                own[lane].update(seed=LONG.wrap(seed), hash=0, p="s.x")
            self.body.run(lanes, own)
            return {lane: own[lane].get("result", own[lane]["hash"]) for lane in lanes}

        return Expression(f"{self.name}({argument.text})", ULONG, values)

    def block(self, depth):
        return sequence([self.statement(depth) for _ in range(self.random.randint(1, 4))])

    def statement(self, depth):
        simple = [self.assignment] * 3 + [self.vote] * 3 + [self.point, self.copy, self.leave, self.leave]
        nested = [self.choice] * 3 + [self.counted, self.endless, self.tested, self.switch, self.labelled, self.once]
        return self.random.choice(simple + nested * (depth > 0))(depth - 1)

    def assignment(self, depth):
        place, value, symbol = self.place(2), self.expression(3), self.random.choice([*ARITHMETIC, "", "", ""])
        if not symbol:
            return assign(place, value)
        return assign(place, binary(symbol, place.read(), value), f"{place.text} {symbol}= {value.text};")

    def vote(self, depth):
        return mix(MASK)

    def point(self, depth):
        place = self.int_place(2)

        def run(lanes, own):
            for lane, key in place.keys(lanes, own).items():
                own[lane]["p"] = key
            return lanes

        return Statement(f"p = &{place.text};", run)

    def copy(self, depth):
        to, start = self.random.sample("st", 2)
        members = [assign(variable(f"{to}.{each}", INT), variable(f"{start}.{each}", INT).read()) for each in "xy"]
        return sequence(members)._replace(text=f"{to} = {start};")

    def leave(self, depth):
        saved = assign(variable("result", ULONG), binary("+", HASH.read(), MASK))
        ways = [sequence([saved, jump("", "return")])._replace(text="return hash + asc_activemask();")]
        ways += [jump("break;", each) for each in self.breaks[-1:] * 4]
        ways += [jump("continue;", each) for each in self.continues[-1:] * 4]
        ways += [jump(f"goto {each};", each) for each in self.labels]
        return branch(self.condition(2), sequence([mix(MASK)] * self.random.randrange(2) + [self.random.choice(ways)]))

    def choice(self, depth):
        return branch(self.condition(2), self.block(depth), self.block(depth) if self.random.random() < 0.5 else None)

    def _loop(self, depth, text, test=None, step=None, tests_first=True, around=lambda counter, body, leave: body):
        counter, done, again = variable(f"i{next(self.numbers)}", INT), object(), object()
        test = test and test(counter)
        for stack, item in ((self.counters, counter), (self.breaks, done), (self.continues, again)):
            stack.append(item)
        body = around(counter, self.block(depth), jump("break;", done))
        del self.counters[-1], self.breaks[-1], self.continues[-1]
        start, increment = assign(counter, literal(0)), assign(counter, binary("+", counter.read(), literal(1)))

        def run(lanes, own):
            lanes, is_first = start.run(lanes, own), True
            while lanes:
                if test and (tests_first or not is_first):
                    lanes, leaving = parted(test, lanes, own)
                    own.waiting[done] += leaving
                lanes, is_first = own.rejoined(body.run(lanes, own), again), False
                lanes = increment.run(lanes, own) if step else lanes
            return own.rejoined([], done)

        return Statement(text.format(i=counter.text, test=test and test.text, body=body.text), run)

    def _bounded(self, counter):
        return binary(
            "<", counter.read(), binary("&", self.random.choice([literal(3), LANE, self.expression(1)]), literal(3))
        )

    def counted(self, depth):
        return self._loop(depth, "for (int {i} = 0; {test}; ++{i}) {{\n{body}\n}}", self._bounded, step=True)

    def tested(self, depth):
        def around(counter, body, leave):
            return sequence([assign(counter, binary("+", counter.read(), literal(1))), body])

        if self.random.random() < 0.5:
            return self._loop(
                depth, "{{ int {i} = 0; do {{\n{body}\n}} while ({test}); }}", self._bounded, None, False, around
            )
        return self._loop(depth, "{{ int {i} = 0; while ({test}) {{\n{body}\n}} }}", self._bounded, around=around)

    def endless(self, depth):
        """It may end in a `break` or a `return`, and so go on after its last backward branch."""

        def around(counter, body, leave):
            ending = self.random.choice([leave, leave, leave, self.result])
            limit = branch(binary(">", counter.read(), binary("&", LANE, literal(3))), ending)
            first = [assign(counter, binary("+", counter.read(), literal(1))), limit, body]
            return sequence(first + [mix(MASK), ending] * self.random.randrange(2))

        head = self.random.choice(["while (true)", "for (;;)"])
        return self._loop(depth, f"{{{{ int {{i}} = 0; {head} {{{{\n{{body}}\n}}}} }}}}", around=around)

    def once(self, depth):
        return self._loop(
            depth, "{{ int {i} = 0; do {{\n{body}\n}} while (0); }}", lambda counter: literal(0), None, False
        )

    def switch(self, depth):
        value, done = (
            combined("", INT, int, chosen := binary("%", binary("+", self.expression(2), LANE), literal(4))),
            object(),
        )
        labels = self.random.sample([*range(-2, 4), None], self.random.randint(1, 4))
        self.breaks.append(done)
        arms = [sequence([self.block(depth), *[jump("break;", done)] * self.random.randrange(2)]) for _ in labels]
        self.breaks.pop()

        def run(lanes, own):
            taken = {lane: number if number in labels else None for lane, number in value.values(lanes, own).items()}
            active = []
            for label, arm in zip(labels, arms, strict=True):
                active = arm.run(sorted([*active, *(lane for lane in lanes if taken[lane] == label)]), own)
            return own.rejoined([*active, *(lane for lane in lanes if taken[lane] not in labels)], done)

        cases = (
            f"{'default' if label is None else f'case {label}'}: {{\n{arm.text}\n}}"
            for label, arm in zip(labels, arms, strict=True)
        )
        return Statement(f"switch (int({chosen.text})) {{\n{' '.join(cases)}\n}}", run)

    def labelled(self, depth):
        self.labels.append(label := f"skip{next(self.numbers)}")
        body = self.block(depth)
        self.labels.pop()
        return Statement(
            f"{{\n{body.text}\n}}\n{label}:;", lambda lanes, own: own.rejoined(body.run(lanes, own), label)
        )
