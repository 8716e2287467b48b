"""Comprehensions, closures, `:=`, `match` and a loop's `else`."""

import enum

import pytest

import simtjit
from tests.frontend.python.plain import assert_as_in_python, assert_refused, cases
from tests.support import define


class Mode(enum.Enum):
    SUM, MAX = "sum", "max"


NAMES = define(
    """
    def adder(n):
        def add(v):
            return v + n
        n = n * 2
        return add

    def counter():
        count = 0
        def advance():
            nonlocal count
            count += 1
            return count
        return advance

    def twice(f):
        return lambda v: f(f(v))

    def squares(items):
        return (v * v for v in items)
    """
)
NAMES = {name: NAMES[name] for name in ("adder", "counter", "twice", "squares")} | {"Mode": Mode, "MODE": Mode.MAX}


@cases("""
    o[:] = [x[i + a] * b for a in range(3) for b in (1, 2, 3) if a != 1 if b > a][:4]

    o[:] = sum(x[i + j] for j in range(3)), sum(v for v in x[:i] if v > 0), sum(x[:i], 5), 0
    o[3] = sum(x[j % 48] for j in range(99))

    o[:] = sum(v > 0 for v in y), sum(a * b for a, b in zip(x[i:], y)), sum(squares(x[:i])), sum(range(i))

    o[0] = sum(v for row in m[: i % 7] for v in row[::2] if v)

    o[:] = any(x[i + j] > 7 for j in range(8)), all(v > -9 for v in y[:i]), any([x[i], 0]), all((x[i], y[i]))

    o[0] = 1 + any(j == 47 or x[j + 1] > 99 for j in range(40, 50))

    o[:] = min(x[: i + 1]), max(v for v in y[i:]), max((v for v in x[:i] if v < 0), default=5), min(x[i], y[i], 3)

    o[:2] = max((v, -j) for j, v in enumerate(x[: i + 1]))
    o[2] = min(range(i + 1), key=lambda j: abs(y[j]))
    o[3] = max(x[i], y[i], key=abs)

    for j, (a, b) in enumerate(zip(reversed(x[:i]), range(i, 0, -3)), start=i):
        o[0] += j * a - b
    o[1] = len(range(i, 30, 4))

    o[0] = sum(j * k for j, k in enumerate(range(3000), i))

    for k in range(2):
        pairs = zip(x[k:], y)
        o[k] = sum(a * b for a, b in pairs)

    for v in (o[j] + 1 for j in range(3)):
        o[v] = v

    o[:] = tuple(map(lambda a, b: a - b, x[i : i + 4], (1, 2, 3, 4)))

    a, b = m[i % 6, 2:4]
    o[:] = a, b, (a, b) < (b, 0), m.shape == (6, 8)

    n = 1
    f = lambda v, k=n: v * n + k
    n = x[i]
    o[0] = f(3)

    fs = [lambda: k for k in range(3)]
    gs = [lambda k=k: k + i for k in range(3)]
    o[:] = fs[0](), gs[0](), gs[2](), (lambda *a, **k: len(a))(1, 2, z=3)

    def clamp(v, low=-2, *, high):
        if v < low:
            return low
        return high if v > high else v
    o[:2] = clamp(x[i], high=3), clamp(y[i], 0, high=i)

    total = 0
    def add(v):
        nonlocal total
        if v > 0:
            total += v
    for v in x[:i]:
        add(v)
    o[0] = total

    def outer(k):
        s = 0
        def add(v):
            nonlocal s
            s += v * k
        add(1), add(x[i])
        return s
    s = 5
    o[:2] = outer(2) + outer(i), s

    o[:] = next((j for j, v in enumerate(x[i:]) if v > 7), -1), next(v for v in y if v > 5), 3 in x[:i], i in m

    @twice
    def grow(v):
        return v * 2 + i
    first, second = counter(), counter()
    o[:] = grow(1), adder(x[i])(1), first() + first(), second()

    for k in range(i % 4):
        def shifted(v):
            return v + k
        o[0] += sum(shifted(v) for v in x[:3])

    o[:2] = functools.reduce(lambda a, b: a * 3 + b, [x[i], y[i], 1]), functools.partial(max, x[i])(2)

    if (v := x[i]) > 0 and (w := y[i]) > 0:
        o[0] = v * w
    o[1] = v

    k = 0
    while k < i and (v := x[k]) > -9:
        o[0] += v
        k += 1

    total = 0
    o[:] = [total := total + x[i + j] for j in range(4)]
    o[0] += total

    if any((found := v) > 7 for v in x[i:]):
        o[0] = found

    match MODE:
        case Mode.SUM:
            o[0] = missing
        case Mode.MAX | None:
            o[0] = i

    match x[i] % 5:
        case 0:
            o[0] = 1
        case 1 | 2 as v if i % 2:
            o[1] = v
        case other:
            o[2] = other

    match ("pair", i % 3, x[i], 4):
        case ("one", _):
            o[0] = 1
        case [str(), 0, *rest]:
            o[1:3] = rest
        case (*_, v, int(last)):
            o[3] = v + last

    for k in range(i % 9):
        if x[k] > 5:
            o[0] = k
            break
    else:
        o[1] = 1

    for a in range(3):
        k = 0
        while k < i:
            if y[k] == a:
                break
            k += 1
        else:
            o[a] = -1
            continue
        o[a] = k

    v = x[0]
    for k in range(i):
        v = np.int8(y[k])
        break
    o[0] = v

    for v in (1, 2):
        if x[i] == v:
            break
    else:
        v = 9
    o[0] = v
""")
def test_it_does_what_python_does(body, engine):
    assert_as_in_python(body, **NAMES)


@cases("""
    f = lambda v: f(v)  # calls itself
    o[0] = f(i)

    f = (lambda: 1) if i else (lambda: 2)
    o[0] = f()  # do the work inside each branch

    for k in range(2):
        f = adder(x[k])
    o[0] = f(1)  # `f` is the function `add`

    g = (v for v in x[:2])
    o[0] = sum(g) + sum(g)  # is an iterator

    g = ((v for v in x[:2]),)
    o[0] = sum(g[0]) + sum(g[0])  # is an iterator

    o[0] = np.where([i > 1, i > 2], 5, 7)  # call it on each element

    o[0] = np.sum(m, axis=0)  # slice it first

    o[0] = {"a": i}["a"]  # use a named tuple

    o[0] = max(x[j] for j in range(0))  # has no items

    match i:  # cannot match a mapping
        case {"a": 1}:
            pass

    v = np.zeros(4)  # `simt.local_array`

    def f():
        yield 1  # return a list
    f()
""")
def test_what_stays_refused_says_what_to_write(body):
    assert_refused(body, **NAMES)


@pytest.mark.usefixtures("engine")
@cases("""
    o[0] = max(x[:i])  # has no items

    a, b = x[:i]  # has 0 items, where 2 are needed

    for a, b in zip(x, x[i:], strict=True):  # has 47 items, where 48 are needed
        pass
""")
def test_what_python_would_raise_faults(body):
    assert_refused(body, simtjit.KernelFault)
