"""A repeated launch takes a shortcut. Whatever has changed since the first must still be seen."""

import concurrent.futures
import itertools
import sys
import warnings
import weakref

import numpy as np
import pytest

import simtjit
from simtjit.runtime import overloads
from tests.support import define, kernel_of

SHORT_AND_LONG = pytest.mark.parametrize("threads", [40, 200_000])


def scaling():
    return kernel_of("x, a, out", "out[i] = x[i] * a")


@pytest.mark.parametrize("arguments", ["x, x, 2.0", "x, a=2.0, out=x", "x, x", "out=x, x=x"])
def test_a_repeat_runs_little_python(arguments):
    k, x = kernel_of("x, out, a=2.0", "out[i] = x[i] * a"), np.ones(32, np.float32)
    launch = eval(f"lambda: k[32]({arguments})", {"k": k, "x": x})
    launch()
    calls = []
    sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_name) if event == "call" else None)
    launch()
    sys.setprofile(None)
    assert len(calls) < 9 and (x == 4).all()


@SHORT_AND_LONG
def test_each_spelling_of_a_launch_binds_as_python_does(threads):
    k = kernel_of("out, /, a, b=7, *, c=9", "out[0] = 100 * a + 10 * b + c")
    spellings = ["1, 2", "1, c=2", "1, b=2", "a=1, b=2", "b=1, a=2", "1", "3, 2, c=1", "c=3, b=2, a=1"]
    scope = {"k": k[threads], "out": np.zeros(1, np.int32), "plain": lambda a, b=7, *, c=9: 100 * a + 10 * b + c}
    for spelling in itertools.chain(*itertools.product(spellings, repeat=2)):
        eval(f"k(out, {spelling})", scope)
        assert scope["out"][0] == eval(f"plain({spelling})", scope)
    for good, bad in itertools.product(spellings, ["", "1, 2, 3", "1, a=2", "b=1, c=2", "1, d=2", "1, 2, b=3"]):
        eval(f"k(out, {good})", scope)
        with pytest.raises(simtjit.LaunchError, match="in this launch"):
            eval(f"k(out, {bad})", scope)


def test_a_default_array_is_checked_each_time():
    out = np.zeros(8, np.int32)
    k = kernel_of("out=OUT", "out[i] += 1", OUT=out)
    k[8](), k[8]()
    out.flags.writeable = False
    with pytest.raises(simtjit.LaunchError, match="read-only"):
        k[8]()
    assert (out == 2).all()


@SHORT_AND_LONG
def test_arguments_may_change_in_every_way(threads):
    k, numbers = scaling(), np.arange(2 * threads) % 100
    arrays = [numbers.astype(np.int32), numbers.astype(np.int64), numbers.astype(np.int32)[::2], numbers.astype("f4")]
    for x in arrays:
        for a in (3, -2, 2**40, 2**63, 0.5, 2.0, True, False, np.int8(-3), np.int8(4), np.float32(2), np.float64(4)):
            out = np.zeros(threads + 5, np.float32)
            k[threads](x, a, out)
            if a != 2**63:
                np.testing.assert_array_equal(out[:threads], x[:threads].astype("f8") * float(a))


@SHORT_AND_LONG
def test_bad_arguments_are_still_refused(threads):
    k, x = scaling(), np.ones(threads, np.int32)
    frozen, misaligned = x.copy(), np.zeros(4 * threads + 1, np.uint8)[1:].view(np.int32)
    frozen.flags.writeable = False
    for bad in [(x, 1, frozen), (misaligned, 1, x), (x, 2**64, x), (x, 1), (x.astype(">i4"), 1, x), ([1], 1, x)]:
        k[threads](frozen, 1, x)
        with pytest.raises(simtjit.LaunchError):
            k[threads](*bad)
    k[1](x, 1, x), k[1, 1](x, 1, x)
    for sizes in (1.0, True, (1, 1.0), (True, 1)):
        with pytest.raises(simtjit.LaunchError):
            k[sizes](x, 1, x)


@SHORT_AND_LONG
def test_a_fault_is_reported_and_leaves_no_mark(threads):
    k, x = scaling(), np.ones(threads, np.int32)
    for _ in range(2):
        k[threads](x, 2, x), k[threads](x, 1, x)
        with pytest.raises(simtjit.KernelFault, match=f"index {threads - 3} is outside") as caught:
            k[threads](x[3:], 1, x)
        assert divmod(threads - 3, 1024) == (caught.value.block, caught.value.thread)
    assert (x == 4).all()


def test_a_late_barrier_in_a_repeat_warns():
    k = kernel_of("n", "if i >= n:\n    return\nsimt.syncthreads()")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        k[64](64), k[64](64)
    with pytest.warns(simtjit.PortabilityWarning):
        k[64](32)


def test_globals_options_and_the_environment_are_seen(monkeypatch):
    scope = define("N = 1\n@simtjit.kernel\ndef k(x):\n    x[0] = N")
    k, x = scope["k"], np.zeros(1, np.int32)
    k[1](x), k[1](x)
    scope["N"] = 2
    k[1](x)
    assert x[0] == 2
    interpreted = []
    original = overloads.Overload.interpret
    monkeypatch.setattr(overloads.Overload, "interpret", lambda *a: interpreted.append(1) or original(*a))
    with simtjit.options(engine="reference"):
        k[1](x)
    k[1](x)
    monkeypatch.setenv("SIMTJIT_ENGINE", "reference")
    k[1](x)
    assert len(interpreted) == 2


def test_a_strict_kernel_sees_a_new_static_shape():
    k = kernel_of("x", "x[0, 0] = x.shape[1]", strict=True)
    for shape in ((2, 3), (2, 3), (3, 2)):
        k[1](x := np.zeros(shape, np.int32))
        assert x[0, 0] == shape[1]


@SHORT_AND_LONG
def test_a_histogram_may_change_shape(threads):
    k = kernel_of("h", "simt.atomic_add(h[i % h.shape[0], i // 3 % h.shape[1], i // 7 % h.shape[2]], 1)")
    i = np.arange(threads)
    for shape in ((2, 2, 2), (2, 2, 3), (9, 30, 40), (5, 1, 2), (1, 7, 1)):
        counts, expected = np.zeros((2, *shape), np.int32)
        k[threads](counts)
        assert not expected.any()  # it lies just past `counts`
        np.add.at(expected, (i % shape[0], i // 3 % shape[1], i // 7 % shape[2]), 1)
        np.testing.assert_array_equal(counts, expected)


@SHORT_AND_LONG
def test_threads_share_a_launcher(threads):
    launch = scaling()[threads]

    def work(a):
        x, out = np.ones(threads, np.int32), np.zeros(threads, np.int32)
        return all(launch(x, a + step, out) or (out == a + step).all() for step in range(100))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(0, 4000, 1000)))


@SHORT_AND_LONG
def test_no_argument_is_kept(threads):
    k, x = scaling(), np.ones(threads, np.int32)
    k[threads](x, 1, x), k[threads](x, 1, x)
    reference = weakref.ref(x)
    del x
    assert reference() is None
