"""Lists are registers, and still behave as Python's objects."""

import numpy as np
import pytest

import simtjit
from tests.frontend.python.plain import assert_as_in_python, assert_refused, cases
from tests.support import define, kernel_of

NAMES = define(
    """
    GLOBAL = [1, 2, 3]

    def bump(items, by):
        if by > 0:
            items[0] += by
            return 1
        items[1] -= 1
        return 2

    def zeros(count):
        return [0] * count

    def insert(best, v):
        for j in range(len(best)):
            if v > best[j]:
                best[j], v = v, best[j]
    """
)
NAMES = {name: NAMES[name] for name in ("GLOBAL", "bump", "zeros", "insert")}


@cases("""
    acc = [0] * 4
    for k in range(i % 7):
        for j in range(4):
            acc[j] += x[k] * j
    o[:] = acc

    acc = [[0] * 2 for _ in range(2)]
    for a in range(2):
        for k in range(100):
            for b in range(2):
                acc[a][b] += x[k % 48] * (a + i) + b
    o[:] = acc[0] + acc[1]

    acc = [[0] * 2] * 2
    acc[0][1] = x[i]
    o[:] = acc[0] + acc[1]

    a = b = [i, 1]
    a[0] += 5
    c = list(a)
    c[1] = 9
    o[:] = b + c

    a = [0, 0]
    for k in range(i):
        o[2] += bump(a, x[k])
    o[:2] = a

    a = [0, 0]
    o[2] = sum([bump(a, k) for k in range(3)])
    o[:2] = a

    a = [0, 0]
    o[0] = x[i] > 0 and bump(a, y[i]) == 1
    o[1], o[2] = a

    rows = [zeros(2) for _ in range(2)]
    for j, row in enumerate(rows):
        row[j] = x[i + j]
    o[:] = [v for row in rows for v in row]

    best = [-99] * 4
    for v in x[: i + 1]:
        insert(best, v)
    o[:] = best

    a = [x[i + j] for j in range(4)]
    for j, v in enumerate(a):
        if j < 3:
            a[j + 1] += v
    o[:] = a

    now, later = [i, 1, 2], [0, 0, 0]
    for _ in range(i % 5):
        for j in range(3):
            later[j] = now[j - 1] + now[j]
        now, later = later, now
    now[0] += 1
    o[:] = now + later[:1]

    a = [i, 2]
    for k in range(i % 4):
        a = [v + x[k] for v in a]
        a[1] *= 2
    o[:2] = a

    a = [1, 2] if x[i] > 0 else [3, i]
    a[0] += 10
    o[:2] = a

    values = []
    for j in range(4):
        values.append(x[i + j])
    values.reverse()
    o[:] = values

    window = [0, 0, 0]
    for v in y[:i]:
        window.pop(0)
        window.append(v)
    o[1:] = window

    a = [i]
    a.extend(v * 2 for v in (x[i], 3))
    a.insert(1, 7)
    b = a.copy()
    a.clear()
    a += b[::-1]
    a[1:3] = a[2:0:-1]
    o[:] = a

    a = [x[i + j] for j in range(8)]
    step = 4
    while step:
        for j in range(step):
            a[j] = max(a[j], a[j + step])
        step //= 2
    o[0] = a[0]

    a = [0] * 4
    for j in range(4):
        a[j] = x[j]
    for k in range(3):
        o[k] = a[(i + k) % 4] + a[k]

    t = ()
    for j in range(4):
        t += (x[i + j],)
    o[:] = t

    state = [0, 0]
    for k in range(5):
        if k > 0:
            o[0] += 100 // state[1]
        state[1] += 1 + i

    a = [0] * 4
    for j, (old, v) in enumerate(zip(a, x[46 - i % 4 :])):
        a[j] = old + v
    o[:] = a

    a = sorted([x[i], y[i], 0, i], reverse=True)
    a[0] += 1
    o[:] = a

    a = [(x[i + j], j) for j in range(4)]
    a.sort(key=lambda pair: abs(pair[0]))
    o[:] = [j for _, j in a]

    a = GLOBAL[:]
    a[0] = i
    b = a
    o[:] = (a is b, a is GLOBAL, a == GLOBAL, a < GLOBAL)

    first, *rest, last = [x[i + j] for j in range(4)]
    rest[0] += last
    o[:] = [first, *rest, last]

    a = [0, 0]
    for j in range(4):
        if j <= i % 2:
            a[j] += x[j] + a[j - 1]
    o[:2] = a

    o[:] = [v * 2 for v in x[:2]] + list(y[(i % 8 + 1) * 4 : 4 * (i % 8 + 2) : 2])

    a, window = [0] * 4, x[i + 7 : i + 11]
    for j in range(len(window)):
        a[j] = window[j]
    o[:] = a

    acc = [[0, 0], [0, 0]]
    for a, b in itertools.product(range(2), repeat=2):
        acc[a][b] = x[i + a] * b
    for a, b in np.ndindex(2, 2):
        acc[b][a] += a
    o[:] = np.sum(acc), np.argmax(acc), np.all(acc), sum(a - b for a, b in itertools.pairwise(itertools.chain(*acc)))

    rows = [[1, 2], [3, 4]]
    rows[0][0] = i
    o[:2] = rows[i % 2]

    if i > 5:
        pair = [0, 0]
    for k in range(i % 3):
        pair = [k, i]
        pair[0] += 1
        o[:2] = pair

    for k in range(1 + i % 3):
        pair = [k, i]
        pair[0] += 1
    o[:2] = pair

    a = [0, 0, 0]
    for j in range(3):
        if x[i + j] > 5:
            break
        a[j] = 1
    else:
        a[0] = 7
    o[:3] = a
""")
def test_a_list_does_what_pythons_does(body, engine):
    assert_as_in_python(body, **NAMES)


@cases("""
    a = [0] * 4
    a[i % 4] = 1  # use `simt.local_array`

    a = [0] * 4
    for j in range(i):
        a[j % 4] = 1  # use `simt.local_array`

    a = [0] * 4
    for j in range(10**9):
        a[j % 4] = 1  # use `simt.local_array`

    a = [[0], [1]]
    a[i % 2][0] = 1  # use `simt.local_array`

    a = []
    for j in range(i):
        a.append(j)  # keep its length constant

    a = []
    if x[i]:
        a.append(1)
    o[0] = len(a)  # keep its length constant

    a = [0] * i  # `simtjit.Const`

    a = [v for v in x]  # known only at run time

    a = [x[j] for j in range(3) if x[j]]  # `v if condition else 0`

    GLOBAL[0] = 1  # change a copy

    a = GLOBAL if i else [0, 0, 0]
    a[0] = 1  # change a copy

    a, b = [0], [1]
    c = a if i else b
    c[0] = 5
    o[0] = a[0]  # one that has changed since

    rows = [[0], [1]]
    row = rows[i % 2]
    rows[0][0] = 5
    o[0] = row[0]  # one that has changed since

    a = [0]
    table = {"a": a}
    a[0] = 1  # cannot change

    a = [0, 0]
    a[2] = 1  # IndexError

    a = [0, 0]
    for k in range(i):
        a[0] += 1
        o[0] = 1 // a[1]  # division by a constant zero

    a = []
    for j in range(2):
        a.append(simt.local_array(2, np.int32))  # the same array each time

    a = ()
    for j in range(2):
        a += ((j, simt.local_array(2, np.int32)),)  # the same array each time

    a = ()
    for j in (0, 1):
        a = (*a, simt.local_array(2, np.int32))  # the same array each time

    old = simt.local_array(2, np.int64)
    for _ in range(i):
        new = simt.local_array(2, np.int64)
        new[:] = old[1], old[0] + old[1]  # the same array each time
        old = new

    a = [1]
    for v in a:
        a.append(v)  # over 4,096 items

    a = [i]
    while True:
        a = a + a  # more than 4,096 items

    a = [0] * 2000
    for j in range(1025):
        a[j] = i  # up to 1,024 trips

    t = (1, 2)
    t[0] = 3  # use a list
""")
def test_what_registers_cannot_do_is_refused(body):
    assert_refused(body, **NAMES)


@pytest.mark.usefixtures("engine")
@cases("""
    a = [0, 0]
    for j in range(3):
        a[j] = 1  # index 2 is outside a list of 2

    a = list(x[i + 7 : i + 11])  # has 3 items, where 4 are needed
""")
def test_a_list_that_does_not_fit_faults(body):
    assert_refused(body, simtjit.KernelFault)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("both", ["[new(32) for _ in range(2)]", "list(map(new, (32, 32)))"])
def test_each_item_of_a_comprehension_declares_its_own_array(both):
    body = f"""
        new = lambda size: simt.shared_array(size, np.int32)
        tiles = {both}
        tiles[0][i], tiles[1][i] = i, 100
        simt.syncthreads()
        out[i] = tiles[0][31 - i] + tiles[1][i]
        """
    kernel_of("out", body)[32](out := np.zeros(32, np.int32))
    assert out.tolist() == [131 - i for i in range(32)]


def test_a_loop_that_only_reads_a_list_is_unrolled_if_that_helps():
    def loops_in(index):
        body = f"q = [x[j] for j in range(4)]\nfor j in range(4):\n    for k in range(j):\n        x[j] += q[{index}]"
        return kernel_of("x", body).inspect(np.zeros(4, np.int64)).ir.count("loop ")

    assert (loops_in("k + 1"), loops_in("j"), loops_in("(k + i) % 4")) == (0, 4, 2)


def test_only_the_loops_that_index_a_list_are_unrolled():
    body = "acc = [0] * 4\nfor j in range(4):\n    for k in range(50):\n        acc[j] += x[k]\nx[0] = sum(acc)"
    text = kernel_of("x", body).inspect(np.zeros(50, np.int64)).ir
    assert text.count("load(") == 4 and "select" not in text
