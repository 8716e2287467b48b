import numpy as np
import pytest

import simtjit
from tests.support import kernel_of

pytestmark = pytest.mark.usefixtures("engine")


def test_print_goes_in_order_of_block_and_lane(capsys):
    k = kernel_of("x", "if i % 20 == 1:\n    print('at', i, f'{x[i]:.2f}!', (i > 21, 3), np.float16(i), sep='|')")
    with simtjit.options(workers=3):
        k[4, 16](np.arange(64, dtype=np.float32) / 8)
    assert capsys.readouterr().out == "".join(f"at|{i}|{i / 8:.2f}!|({i > 21}, 3)|{i}.0\n" for i in (1, 21, 41, 61))


def test_printf_formats_as_c_does(capsys):
    body = r'asc.printf("%d %u %#x %lld|%5.1f|%-3d|%s 100%%\n", a, a, a, i - 2**40, np.float16(2.5), 7, "ok")'
    kernel_of("a", body)[1](np.int32(-1))
    assert capsys.readouterr().out == "-1 4294967295 0xffffffff -1099511627776|  2.5|7  |ok 100%\n"


@pytest.mark.parametrize("arguments", ['"%d"', '"%d", 1, 2', '"%d", 1.5', '"%f", i', '"%q", i', "i"])
def test_a_bad_printf_is_refused(arguments):
    with pytest.raises(simtjit.CompileError):
        kernel_of("", f"asc.printf({arguments})")[1]()


def test_output_survives_a_fault(capsys):
    with pytest.raises(simtjit.KernelFault) as caught:
        kernel_of("", "print(i, end=' ')\nif i == 2:\n    asc.__trap()")[9, 1]()
    assert (caught.value.kind, capsys.readouterr().out) == ("trap", "0 1 2 ")


def test_output_is_capped(capsys):
    kernel_of("", "print(i)")[100_000]()
    *lines, last = capsys.readouterr().out.splitlines()
    assert lines == [str(i) for i in range(2**18 // 3)] and "output cut" in last


@pytest.mark.parametrize("seed", [None, 1])
def test_blocks_print_in_order_however_they_are_scheduled(capsys, seed):
    with simtjit.options(schedule_seed=seed, workers=3, cores=8):
        kernel_of("x", "while x[0]:\n    pass\nprint(i)")[200, 1](np.zeros(1, np.int32))
    assert capsys.readouterr().out.split() == [str(block) for block in range(200)]
