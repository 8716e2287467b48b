import bdb
import io
import subprocess
import sys

import numpy as np
import pytest

import simtjit
from tests.support import define
from tests.test_cli import PROGRAM

SOURCE = """
def twice(v):
    doubled = 2 * v
    return doubled

@simtjit.kernel
def k(out):
    i = simt.global_thread_idx()
    tile = simt.shared_array((2, 2), np.int32)
    tile[1, 0] = 9
    if i % 32 < 3:
        breakpoint({})
        j = twice(i)
        out[i] = j
"""


@pytest.fixture
def debug(monkeypatch, capsys):
    def run(*commands, where=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{each}\n" for each in commands)))
        out = np.zeros(128, np.int32)
        define(SOURCE.format(where))["k"][2, 64](out)
        assert out[[2, 3, 98]].tolist() == [4, 0, 196]
        return capsys.readouterr().out.split("(simtjit) ")

    return run


def test_it_stops_in_the_chosen_warp_and_shows_its_lanes(debug):
    stop, lanes, tile, typo, total, *_ = debug("p i", "tile[1, 0]", "p nope", "p i.sum()", "c", where="block=1, warp=1")
    assert "(11)k(): block 1, warp 1, active lanes 0-2" in stop and "-> breakpoint(" in stop
    assert lanes.split()[:7] == ["int64", "lane", "0:", "96", "97", "98", "--"] and lanes.count("--") == 29
    assert (tile, total) == ("9\n", "291\n") and "NameError" in typo


def test_the_options_choose_the_warp_too(debug):
    with simtjit.options(debug_block=1):
        assert "block 1, warp 0" in debug("c")[0]


def test_stepping(debug):
    def lines(*commands):
        return [each.split("-> ")[1].strip() for each in debug(*commands)[1:] if "-> " in each]

    assert lines("n", "n", "c") == ["j = twice(i)", "out[i] = j"]
    assert lines("s", "s", "s", "s", "c") == ["j = twice(i)", "doubled = 2 * v", "return doubled", "out[i] = j"]
    assert lines("b 3", "c", "r", "c") == ["return doubled", "out[i] = j"]
    assert "warp 1" in debug("warp 1", "c", "c")[1]
    assert "doubled = int64" in debug("b 3", "c", "locals", "c")[3]


def test_quitting_the_end_of_input_and_switching_off(debug, monkeypatch, capsys):
    with pytest.raises(bdb.BdbQuit):
        debug("q")
    capsys.readouterr()
    assert len(debug()) == 2
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    assert debug() == [""]


def test_the_command_debugs_an_unchanged_file(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def session(typed, *flags):
        command = [sys.executable, "-m", "simtjit", "run", *flags, "program.py"]
        return subprocess.run(command, cwd=tmp_path, input=typed, capture_output=True, text=True)

    shown = session("s\ns\ns\np t[5], src[0, 7]\nc\n", "--debug").stdout
    assert "outer(): block 0, the outer kernel" in shown and "(5, 7.0)" in shown and "[5.0, 13.0, 21.0, 29.0]" in shown
    assert "(11)spread(): block 3, warp 0" in session("c\n", "--break", "11", "--block", "3").stdout
    assert "never came" in session("", "--break", "11", "--warp", "1").stderr
