"""Named tuples, dataclasses and plain classes in a kernel."""

import copy
import dataclasses
from typing import NamedTuple

import numpy as np

from tests.frontend.python.plain import assert_as_in_python, assert_refused, cases
from tests.support import kernel_of


class Vec(NamedTuple):
    a: int
    b: int = 7

    @property
    def norm(self):
        return abs(self.a) + abs(self.b)

    def dot(self, other):
        return self.a * other.a + self.b * other.b

    def __add__(self, other):
        return Vec(self.a + other.a, self.b + other.b)

    def __rmul__(self, factor):
        return Vec(factor * self.a, factor * self.b)

    def __neg__(self):
        return -1 * self

    @classmethod
    def zero(cls):
        return cls(0, 0)


@dataclasses.dataclass(frozen=True, order=True)
class Key:
    rank: int
    place: int
    note: int = dataclasses.field(default=0, compare=False)

    def moved(self, by):
        return dataclasses.replace(self, place=self.place + by)


@dataclasses.dataclass
class Stats:
    x: int = 0
    count: int = 0
    last: list = dataclasses.field(default_factory=lambda: [0, 0])
    width: int = 2
    double: int = dataclasses.field(init=False)
    scale: dataclasses.InitVar[int] = 2
    LIMIT = 5

    def __post_init__(self, scale):
        self.double = scale * self.x

    def push(self, v):
        if v > self.LIMIT:
            return
        self.x += v
        self.count += 1
        for j in range(self.width):
            self.last[j] = v + j

    @staticmethod
    def one():
        return 1

    def __len__(self):
        return self.count

    def __iadd__(self, v):
        self.push(v)
        return self


class Counter:
    def __init__(self, start):
        self.__value = start

    def __call__(self, step=1):
        self.__value += step
        return self.__value

    def __getitem__(self, at):
        return self.__value * at


@dataclasses.dataclass(frozen=True)
class Window:
    data: np.ndarray
    start: int

    def __getitem__(self, at):
        return self.data[self.start + at]

    def __setitem__(self, at, v):
        self.data[self.start + at] = v


class Doubler(Counter):
    def __init__(self, start):
        super().__init__(2 * start)

    def __call__(self):
        return 2 * super().__call__()

    def __bool__(self):
        return bool(self[1] % 3)


class Backwards(NamedTuple):
    a: int

    def __lt__(self, other):
        return self.a > other.a

    def __eq__(self, other):
        return True


NAMES = {each.__name__: each for each in (Doubler, Backwards, Vec, Key, Stats, Counter, Window, dataclasses, copy)}
NAMES |= {"START": Key(1, 2), "OTHER": Key(3, 4), "UNIT": Vec(1, 0), "SHARED": Stats()}


@cases("""
    v = Vec(x[i])
    w = v._replace(b=y[i])
    o[:] = v.norm, v.dot(w), w[1], UNIT.dot(w)

    total = Vec.zero()
    for k in range(i):
        total = total + k * Vec(x[k], 1)
    o[:2] = -total

    o[:2] = sum((Vec(v, 1) for v in x[:i]), Vec.zero())

    best = Key(99, 0)
    for k in range(i):
        best = min(best, Key(x[k], -k, i))
    o[:] = best.rank, best.place, best.note, best == Key(-9, best.place)

    key = START
    for k in range(i % 3):
        key = key.moved(k + 1)
    o[0] = key.place

    o[0] = (START if x[i] > 0 else OTHER).place + (START, OTHER)[i % 2].rank

    s = Stats(i, scale=3)
    for v in x[:i]:
        s.push(v)
    o[:] = s.x, len(s), s.last[1], s.double + s.one()

    s = t = Stats()
    s += x[i]
    u = copy.copy(s)
    u.count = 50
    u.last[0] = 9
    o[:] = t.x, t.count, t.last[0], 1 if t else 2

    both = [Stats() for _ in range(2)]
    for k in range(i):
        for j, s in enumerate(both):
            s.push(x[k] + j)
    both[1].x *= 2
    o[:2] = [s.x for s in both]

    s = Stats()
    for k in range(i % 6):
        if x[k] < 0:
            s = Stats(k)
        s.push(1)
    o[:2] = s.x, s.count

    c = Counter(i)
    o[:] = c(), c(step=x[i]), c[2], isinstance(c, Counter) + 2 * isinstance(c, tuple) + 4 * (type(c) is Counter)

    o[:2] = (Doubler(i) or Doubler(50))(), (Doubler(i) and Doubler(1) and Doubler(7))()

    a, b = Backwards(x[i]), Backwards(y[i])
    o[:] = (a < b) + 2 * (a > b), a == b, a != b, max(a, b).a

    w = Window(x, i) if i % 2 else Window(y, 1)
    mine = Window(o, 1)
    mine[0] = w[3]
    mine[0] += 1

    push = (s := Stats()).push
    push(i)
    o[0] = s.x + 1

    match Key(x[i], 2) if i % 2 else Key(0, i):
        case Key(0, place) if place > 10:
            o[0] = place
        case Key(rank=1 | 2 | 3):
            o[1] = 1
        case Key(rank, _):
            o[2] = rank
""")
def test_a_record_does_what_pythons_does(body, engine):
    assert_as_in_python(body, **NAMES)


@cases("""
    v = Vec(1, 2)
    v.a = 3  # `a = a._replace(a=v)`

    k = Key(1, i)
    k.rank = 3  # `a = dataclasses.replace(a, rank=v)`

    SHARED.count += 1  # change a copy

    SHARED.x = 1  # change a copy

    k = Key(i)  # missing a required argument: 'place'

    o[0] = Key(1, i).rnak  # did you mean `rank`

    o[0] = Key(1, i)  # use one of its fields

    o[0] = Key(1, i)[0]  # cannot be indexed

    a, b = Key(1, i)  # cannot take the items of a `Key`

    k = Key(1, 2) if i else Vec(1, 2)
    o[0] = k.rank  # a `Key` on one path

    o[0] = isinstance(i, int)  # test its dtype
""")
def test_what_python_would_not_do_is_refused(body):
    assert_refused(body, **NAMES)


def test_records_and_lists_print_as_in_python(capsys):
    kernel_of("x", "print(Vec(x[0]), [x[0], 2], Key(1, x[0]))", **NAMES)[1](np.int32([5]))
    assert capsys.readouterr().out == f"{Vec(5)} [5, 2] {Key(1, 5)}\n"


def test_a_record_and_a_list_compile_to_their_spelled_out_form():
    natural = """
        v, sums = Vec(0, 0), [0, 0]
        for k in range(window.start):
            v = v + Vec(window.data[k], k)
            for j in range(2):
                sums[j] += v[j]
        window[0] = sums[0] * sums[1]
        """
    spelled = """
        a = b = first = second = 0
        for k in range(start):
            a, b = a + data[k], b + k
            first += a
            second += b
        data[start + 0] = first * second
        """
    data = np.zeros(64, np.int64)
    first = kernel_of("window", natural, **NAMES).inspect(Window(data, 0))
    assert first.assembly == kernel_of("data, start", spelled).inspect(data, 0).assembly


def test_a_changed_method_is_seen(monkeypatch):
    k, x = kernel_of("x", "x[0] = Vec(x[0]).dot(UNIT)", **NAMES), np.int32([5])
    k[1](x)
    monkeypatch.setattr(Vec, "dot", lambda self, other: self.b)
    k[1](x)
    assert x[0] == 7
