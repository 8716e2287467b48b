"""Whatever a kernel reads from Python is seen again at the next launch, and nothing else makes it compile again."""

import itertools
import pickle

import numpy as np
import pytest

import simtjit
from tests.support import define, kernel_of

HOST = """
import collections, dataclasses, enum, fractions, functools, math, os, types, typing

GAIN = 1

class Box:
    shared = 1
    def __init__(self, size): self.size = size
    def __len__(self): return self.size
    def __eq__(self, other): return self.size == other
    def __hash__(self): return 0
    def __lt__(self, other): return self.size < other
    def __mul__(self, other): return self.size * other
    def __contains__(self, other): return self.size == other
    def __getitem__(self, key): return self.size + key
    def __str__(self): return "x" * self.size
    def read(self): return self.size
    def tripled(self): return 3 * self.size
    @property
    def fresh(self): return Box(self.size)
    @property
    def third(self): return fractions.Fraction(self.size, 3)

class Row(typing.NamedTuple):
    items: list
    def first(self): return self.items[0]
    @property
    def scaled(self): return GAIN * 2

@dataclasses.dataclass
class Config:
    size: int

class Mode(enum.Enum):
    FAST = 1
    @property
    def gain(self): return GAIN

def gained(n): return GAIN * n
def tripled(n): return 3 * n
def first(items): return items[0]
def forwarding(inner):
    @functools.wraps(inner)
    def wrapper(*args): return inner(*args)
    return wrapper

box, boxes, config, queue = Box(1), [Box(1), Box(2)], Config(1), collections.deque([1])
nest = types.SimpleNamespace(inner=types.SimpleNamespace(size=1))
weights, hidden, table, members, ordered = [1, 2], [1], {"a": 1}, {1}, collections.OrderedDict(a=1, b=2)
keys, proxy, read, row = table.keys(), types.MappingProxyType(table), box.read, Row([1])
first_of_row, preset, forwarded = row.first, functools.partial(first, hidden), forwarding(gained)
FAST, SLOW = object(), object()
box.mode = FAST
def by_default(items=hidden): return items[0]
def by_keyword(*, items=hidden): return items[0]
def with_default(n=1): return n
"""

CHANGES = [
    ("sum([nest.inner.size * n for n in (1, 2)])", "nest.inner.size = 5"),
    ("sum([each.size for each in boxes])", "boxes[1].size = 5"),
    ("sum(gained(n) for n in (1, 2))", "GAIN = 5"),
    ("sum({n: each.read() for n, each in enumerate(boxes)}.values())", "boxes[0].size = 5"),
    ("[Box(n * GAIN) for n in (1, 2)][1].size", "GAIN = 5"),
    ("[each.mode for each in (box,)][0] is FAST", "box.mode = SLOW"),
    ("[each.scaled for each in (row,)][0]", "GAIN = 5"),
    ("[each.gain for each in (Mode.FAST,)][0]", "GAIN = 5"),
    ("len(f'{box}')", "box.size = 5"),
    ("len(str(box))", "box.size = 5"),
    ("max((1, 2), key=gained)", "GAIN = -1"),
    ("by_default()", "hidden[0] = 5"),
    ("by_keyword()", "hidden[0] = 5"),
    ("with_default()", "with_default.__defaults__ = (5,)"),
    ("preset()", "hidden[0] = 5"),
    ("gained(2)", "gained.__code__ = tripled.__code__"),
    ("forwarded(2)", "forwarded.__closure__[0].cell_contents = forwarded.__wrapped__ = tripled"),
    ("len(queue)", "queue.append(1)"),
    ("sum(queue)", "queue[0] = 5"),
    ("queue[-1]", "queue.append(5)"),
    ("2 if queue else 3", "queue.clear()"),
    ("(not box) + 2", "box.size = 0"),
    ("box == 1", "box.size = 5"),
    ("box < 3", "box.size = 5"),
    ("box in (1, 2)", "box.size = 5"),
    ("1 in box", "box.size = 5"),
    ("box * 2", "box.size = 5"),
    ("box[1]", "box.size = 5"),
    ("box.shared", "Box.shared = 5"),
    ("box.fresh.size", "box.size = 5"),
    ("int(box.third * 6)", "box.size = 5"),
    ("box.read()", "Box.read = Box.tripled"),
    ("read()", "box.size = 5"),
    ("isinstance(box, Config)", "box.__class__ = Config"),
    ("row.scaled", "GAIN = 5"),
    ("first_of_row()", "row.items[0] = 5"),
    ("config.size", "config = Config(1); launch(); config.size = 5"),
    ("weights[0]", "weights = [1, 2]; launch(); weights[0] = 5"),
    ("len(keys)", "table['b'] = 5"),
    ("len(proxy)", "table['b'] = 5"),
    ("2 in members", "members.add(2)"),
    ("list(ordered.values())[0]", "ordered.move_to_end('a')"),
]


def kernel_in_host(expression):
    scope = define(f"{HOST}\n@simtjit.kernel\ndef k(out):\n    out[0] = {expression}\n")

    def launch():
        scope["k"][1](out := np.zeros(1, np.int64))
        return out[0]

    scope["launch"] = launch
    return scope


def compiled_forms(kernel):
    return list(kernel._overloads.values())


@pytest.mark.parametrize(("expression", "change"), CHANGES)
def test_a_change_is_seen_and_only_a_change(expression, change):
    scope = kernel_in_host(expression)
    before = eval(expression, scope)
    with simtjit.options(engine="reference"):
        assert scope["launch"]() == before
        forms = compiled_forms(scope["k"])
        assert scope["launch"]() == before and compiled_forms(scope["k"]) == forms
        exec(change, scope)
        assert scope["launch"]() == eval(expression, scope) != before


def test_a_repeated_compiled_launch_sees_a_change():
    scope = kernel_in_host("len(queue)")
    assert [scope["launch"]() for _ in range(3)] == [1, 1, 1]
    scope["queue"].append(0)
    assert scope["launch"]() == 2


def test_what_cannot_change_is_not_computed_again():
    plain = kernel_in_host("GAIN + weights[0] + table['a'] + math.e + range(3).stop")
    busy = kernel_in_host("sum([int(math.e * n) for n in range(99)]) + max(weights) + table.get('a') + len(f'{GAIN}')")
    counts = []
    for scope in (plain, busy):
        scope["launch"]()
        counts.append(len(compiled_forms(scope["k"])[0].translation.is_unchanged.__self__._watched))
    assert counts[1] - counts[0] <= 6  # the names of five builtins, and `table.get`


def test_code_from_another_cell_may_replace_a_kernels_own():
    scope = kernel_in_host("1")
    assert scope["launch"]() == 1
    scope["k"].function.__code__ = kernel_in_host("2")["k"].function.__code__
    assert scope["launch"]() == 2


def test_a_kernel_whose_parameters_were_replaced_is_refused():
    scope = define("def k(a, b):\n    a[0] = 1\ndef swapped(b, a):\n    a[0] = 1")
    k, arrays = simtjit.kernel(scope["k"]), np.zeros((2, 1), np.int32)
    k[1](*arrays)
    scope["k"].__code__ = scope["swapped"].__code__
    with pytest.raises(simtjit.CompileError, match="have changed since it was decorated"):
        k[1](*arrays)


def test_printed_objects_are_watched(capsys):
    scope = kernel_in_host("0; print(box, queue, weights, f'{FAST is FAST!s:>5}', f\"{'a'!r}\")")
    scope["launch"]()
    scope["box"].size = 2
    scope["launch"]()
    assert capsys.readouterr().out == "x deque([1]) [1, 2]  True 'a'\nxx deque([1]) [1, 2]  True 'a'\n"


def test_an_outer_kernel_sees_library_calls_and_captured_lists(monkeypatch):
    scope = define(
        """
        import os

        def build(sizes):
            @pl.jit()
            def k(out: pl.Tensor[[2], pl.DT_INT64]):
                out[0] = int(os.getenv("WIDTH"))
                out[1] = sizes[0]
            return k
        """
    )
    k, out = scope["build"](sizes := [0]), np.zeros(2, np.int64)
    for width, size in [(1, 1), (2, 1), (2, 3)]:
        monkeypatch.setenv("WIDTH", str(width))
        sizes[0] = size
        k[1](out)
        assert out.tolist() == [width, size]


def test_a_kernel_that_has_watched_things_still_pickles():
    scope = kernel_in_host("sum([gained(n) for n in weights]) + len(queue) + preset()")
    assert scope["launch"]() == 5
    pickle.loads(pickle.dumps(scope["k"]))[1](out := np.zeros(1, np.int64))
    assert out[0] == 5


def test_an_outer_kernels_effects_are_not_repeated_at_each_launch():
    source = """
    @pl.jit
    def k(out: pl.Tensor[[2], pl.DT_INT64]):
        note("compiling")
        out[0] = next(addresses)
        out[1] = next(addresses)
    """
    log, out = [], np.zeros(2, np.int64)
    k = define(source, note=log.append, addresses=itertools.count(0, 512))["k"]
    for _ in range(3):
        k[1](out)
        assert out.tolist() == [0, 512]
    assert log == ["compiling"]


def test_a_constant_that_python_cannot_repeat_is_refused():
    k = kernel_of("out", "out[0] = [rng.random() for _ in (1, 2)][0]", rng=np.random.default_rng(0))
    with pytest.raises(simtjit.CompileError, match="another value each time"):
        k[1](np.zeros(1, np.float32))
