"""Constants, tuples and records as arguments of relaxed kernels."""

import dataclasses
import enum
import functools
import pickle
import sys
import types
import weakref
from typing import Annotated, NamedTuple

import numpy as np
import pytest

import simtjit
from simtjit import Const
from simtjit.runtime.kernel import Kernel
from tests.support import bfloat16, define, kernel_of


class Mode(enum.Enum):
    ADD, SUBTRACT = "+", "-"


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2


class Span(NamedTuple):
    start: int
    width: Const[int] = 2


@dataclasses.dataclass
class Job:
    source: np.ndarray
    outs: tuple
    span: Span
    bias: np.ndarray | None = None
    scale: float = 1.0

    def window(self):
        return self.source[self.span.start :][: self.span.width]


@dataclasses.dataclass(frozen=True, slots=True)
class Tiling:
    rows: "simtjit.Const"
    depth: int


JOB = """
    sums = [0.0] * job.span.width
    for j in range(job.span.width):
        sums[j] = job.window()[j] * job.scale + (0 if job.bias is None else job.bias[j])
    for out in job.outs:
        out[0] = sum(sums)
    """


@pytest.fixture
def translations(monkeypatch):
    seen, original = [], Kernel._translate
    monkeypatch.setattr(Kernel, "_translate", lambda *args: seen.append(1) or original(*args))
    return seen


def test_the_fields_of_a_record_are_read_at_each_launch(engine, translations):
    k, source = kernel_of("job", JOB), np.arange(10, dtype=np.float32)
    job = Job(source, (np.zeros(1, np.float32), np.zeros(1, np.int8)), Span(0))
    changes = [
        ({}, 1),
        ({"scale": 2.0}, 1),
        ({"span": Span(3), "source": source + 1}, 1),
        ({"span": Span(3, 4)}, 2),
        ({"bias": source}, 3),
        ({"bias": None, "span": Span(1)}, 3),
        ({"outs": (np.zeros(1, np.float32),)}, 4),
    ]
    for fields, count in changes:
        vars(job).update(fields)
        for _ in range(3):
            k[1](job)
            expected = (job.window() * job.scale).sum() + (0 if job.bias is None else job.bias[: job.span.width].sum())
            assert [out[0] for out in job.outs] == [expected] * len(job.outs)
        assert len(translations) == count


@pytest.mark.parametrize(
    "annotation",
    ["simtjit.Const", "Const[int]", "'simtjit.Const'", "Annotated[int, Const]", "Const | None", "'gone.Const'"],
)
def test_a_constant_can_size_an_array(annotation):
    k = kernel_of(
        f"out, n: {annotation}", "out[0] = len(simt.shared_array(n, np.int8))", Const=Const, Annotated=Annotated
    )
    for n in (3, 3, 5, 3, np.int32(7), np.int64(9)):
        k[1](out := np.zeros(1, np.int64), n)
        assert out[0] == n


def test_other_annotations_are_still_ignored(translations):
    k = kernel_of("out: 'no such thing', n: 'int', m: Constant", "out[0] = n + m", Constant=int)
    for n in range(3):
        k[1](out := np.zeros(1, np.int64), n, n)
    assert (out[0], len(translations)) == (4, 1)


def test_constants_that_are_only_equal_are_told_apart():
    k, out = kernel_of("out, c: simtjit.Const", "out[0] = len(str(c))"), np.zeros(1, np.int64)
    changing = [1]
    for c in (
        1,
        1,
        True,
        1.0,
        0.0,
        -0.0,
        (1, 2),
        (1.0, 2),
        changing,
        changing,
        {"a": 1},
        {"a": 10},
        range(0),
        range(5, 5),
    ):
        for _ in range(2):
            k[1](out, c)
            assert out[0] == len(str(c))
        changing.append(2)


@pytest.mark.usefixtures("engine")
def test_what_is_always_a_constant():
    body = """
        v = simt.cast(x[i], dtype)
        v = v + 1 if mode is Mode.ADD else v - 1
        v = f(v) if f else v
        x[i] = (-v if name == "negate" else v) * (level.value if level is Level.HIGH else 1)
        """
    k = kernel_of("x, dtype, mode, f=None, name='', level=Level.LOW", body, Mode=Mode, Level=Level)
    launches = [
        ((np.int32, Mode.ADD), 3),
        ((np.dtype("f2"), Mode.SUBTRACT), 1.5),
        ((bfloat16, Mode.ADD, abs, "negate"), -3.5),
        ((np.float32, Mode.ADD, lambda v: v * v, "", Level.HIGH), 24.5),
        ((np.float32, Mode.ADD, simtjit.simt.floor), 3),
        ((np.float32, Mode.ADD, np.negative), -3.5),
        ((np.float32, Mode.ADD, functools.partial(min, 1)), 1),
    ]
    for args, expected in launches * 2:
        k[1](x := np.float32([2.5]), *args)
        assert x[0] == expected


def test_a_lambda_in_a_launch_compiles_once(translations):
    k, x = kernel_of("x, f", "x[0] = f(x[0])"), np.zeros(1, np.int64)
    for _ in range(3):
        k[1](x, lambda v: v + 1)
    assert (x[0], len(translations)) == (3, 1)
    for step in (10, 20):
        k[1](x, lambda v, step=step: v + step)
        k[1](x, lambda v: v + step)
    assert x[0] == 63


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python records no columns")
def test_lambdas_may_share_a_line():
    k, x = kernel_of("x, f, g", "x[0] = f(x[0])(2) * g(x[0])"), np.int64([5])
    k[1](x, lambda a: lambda b: a - b, lambda a: 100 if a else 7)
    assert x[0] == 300


def test_attributes_of_an_argument_are_seen_or_refused():
    def scaled(scale):
        def f():
            pass

        f.scale = scale
        return f

    class Scaled(Span):
        scale = 1

    k, out, span = kernel_of("out, a", "out[0] = a.scale"), np.zeros(1, np.int64), Scaled(0)
    for given in (scaled(2), scaled(3), span, span):
        k[1](out, given)
        assert out[0] == given.scale
    span.scale = 10
    with pytest.raises(simtjit.LaunchError, match="make them fields"):
        k[1](out, span)


def test_a_constant_object_is_watched_as_a_global_is():
    k, out = kernel_of("out, settings: simtjit.Const", "out[0] = settings.size"), np.zeros(1, np.int64)
    settings = types.SimpleNamespace()
    for settings.size in (1, 1, 2):
        k[1](out, settings)
        assert out[0] == settings.size


def test_a_repeat_with_records_runs_little_python():
    k = kernel_of("out, tiling, pair, mode='a'", "out[0] = len([0] * tiling.rows) + tiling.depth + pair[1]")
    out, calls = np.zeros(1, np.int64), []
    k[1](out, Tiling(2, 3), pair=(1, 2))
    tiling = Tiling(2, 4)
    sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_name) if event == "call" else None)
    k[1](out, tiling, pair=(1, 3))
    sys.setprofile(None)
    assert len(calls) < 10 and out[0] == 9
    for tiling, pair in [(Tiling(3, 4), (1, 3)), (Tiling(3, 4), (1, 3, 5)), (Tiling(3, 4), Span(1, 8))]:
        k[1](out, tiling, pair=pair)
        assert out[0] == 7 + pair[1]


def test_a_launch_keeps_no_field_alive():
    k, job = kernel_of("job", JOB), Job(np.ones(4, np.float32), (np.zeros(1, np.float32),), Span(0))
    k[1](job), k[1](job)
    references = [weakref.ref(each) for each in (job, job.source, job.outs[0])]
    del job
    assert [each() for each in references] == [None] * 3


def test_messages_name_the_field():
    k, good = kernel_of("job", JOB), np.ones(4, np.float32)
    k[1](Job(good, (good, good), Span(0)))
    with pytest.raises(simtjit.LaunchError, match=r"`job.outs\[1\]` is read-only"):
        k[1](Job(good, (good, np.frombuffer(bytes(16), np.float32)), Span(0)))
    with pytest.raises(simtjit.LaunchError, match=r"`job\.source` is float64"):
        k[1](Job(np.ones(4), (), Span(0)))
    with pytest.raises(simtjit.LaunchError, match=r"`job\.outs` is a `list`.*\n(.*\n)*.*or a tuple"):
        k[1](Job(good, [good], Span(0)))
    with pytest.raises(simtjit.KernelFault, match=r"of `job\.bias`"):
        k[1](Job(good, (good,), Span(0), good[:1]))
    with pytest.raises(simtjit.CompileError, match=r"dataclasses\.replace"):
        kernel_of("job", "job.scale = 2")[1](Job(good, (), Span(0)))


def test_absurd_arguments_are_refused():
    k, job = kernel_of("a, c: simtjit.Const = 0", "pass"), Job(None, (), None)
    job.source = job
    for args in [(job,), (tuple(range(10**6)),), ({},), (object(),), (0, np.zeros(1)), (0, (np.zeros(1),))]:
        with pytest.raises(simtjit.LaunchError):
            k[1](*args)


def test_strict_code_takes_none_of_them():
    for given in (None, "a", (1, 2), Span(1), np.float32):
        with pytest.raises(simtjit.LaunchError):
            kernel_of("a", "pass", strict=True)[1](given)
    with pytest.raises(simtjit.CompileError, match="in strict code"):
        kernel_of("a: simtjit.Const", "pass", strict=True)[1](1)


def test_a_kernel_with_constants_pickles():
    k = define("@simtjit.kernel\ndef k(out, n: simtjit.Const):\n    out[0] = len([0] * n)")["k"]
    k[1](out := np.zeros(1, np.int64), 2)
    pickle.loads(pickle.dumps(k))[1](out, 5)
    assert out[0] == 5
