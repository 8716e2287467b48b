"""What mypy says of users' files, with none of this project's settings."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import simtjit.language as pl
from simtjit.frontend.python.vocabulary import Macro
from simtjit.library.pypto import NAMES, SYSTEM
from tests.support import define
from tests.test_released_names import RELEASED

ROOT = Path(__file__).parent.parent
# These are slow to read, and need not be installed.
SETTINGS = "[mypy]\n[mypy-dask.*,distributed.*,numba.*,torch.*]\nfollow_imports = skip\nignore_missing_imports = True\n"

CORRECT = """
from typing import TypeAlias

import numpy as np

import simtjit
import simtjit.language as pl

N = 16
Row: TypeAlias = pl.Tensor[[1, 32], pl.DT_FP32]

@pl.vector_function(mode="simt")
def twice(v: pl.DT_FP32) -> pl.DT_FP32:
    return v * 2

@pl.vector_function(mode="simt", max_threads=32)
def shift(tile: pl.Tile[[1, 32], pl.DT_FP32], n: pl.DT_INT32):
    t = pl.simt.thread_idx().x
    tile[0, t] = twice(tile[0, t]) + (n + 1) // 2

@pl.jit()
def outer(x: pl.Tensor[[pl.DYNAMIC, 2 * N], pl.DT_FP32, pl.Input], out: Row, p: pl.Ptr[pl.DT_FP32], n: pl.DT_INT32):
    tile = pl.make_tile(pl.TileType(shape=[1, 32], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec), addr=0)
    with pl.section_vector():
        for row in pl.range(pl.min(x.shape[0], n - 2)):
            pl.load(tile, x, [row, 0])
            pl.system.sync_src(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
            pl.mutex.sync_dst(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
            shift[32](tile, n)
            pl.system.bar_all()
            pl.store(out, tile, [0, 0])
        pl.pto_assert(n > 0)
        pl.make_tensor(p, [32])[0] = x[0, 1]

@simtjit.kernel
def hashes(out):
    h: np.uint32 = simtjit.simt.global_thread_idx()
    seed: np.uint32 = np.uint32(1)
    wraps: pl.DT_UINT32 = 0
    wraps -= 1
    out[h] = ((h ^ (h >> 15)) * 31 + seed) & wraps

x, out, words = np.ones((1, 32), np.float32), np.zeros((1, 32), np.float32), np.zeros(2, np.int64)
try:
    outer[None, 1](x, out, x, 3)
except (pl.InvalidType, pl.ParserError):
    pass
hashes[2](words)
assert (out == 4).all() and words.tolist() == [1, 32]
"""

MISTAKES = {
    "pl.laod(tile, x, [0])": "attr-defined",
    "pl.system.sync_sr()": "attr-defined",
    "pl.simt.synctreads()": "attr-defined",
    "pl.PipeType.MTE4": "attr-defined",
    "pl.DT_FLOAT32": "attr-defined",
    "pl.gemm()": "attr-defined",
    "pl.load(tile, x)": "call-arg",
    "pl.get_block_idx(0)": "call-arg",
    "pl.store(x, tile, [0], atomics=None)": "call-arg",
    "pl.system.mutex_lock(pipe=pl.PipeType.V)": "call-arg",
    "pl.TileType(shape=[1, 32])": "call-arg",
    "pl.vector_function(threads=32)": "call-arg",
    "tile = pl.load(tile, x, [0])": "func-returns-value",
}
MISTAKEN = "import simtjit.language as pl\ndef k(tile, x):\n" + "".join(f"    {line}\n" for line in MISTAKES)


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """Run mypy once, and return each error's file, line and code."""
    pytest.importorskip("mypy")
    folder = tmp_path_factory.mktemp("typing")
    page = (ROOT / "docs" / "debugging.md").read_text(encoding="utf-8")
    paths = [path for path in RELEASED if path.startswith("simtjit.language")]
    names = [f"{path.replace('simtjit.language', 'pl')}.{name}" for path in paths for name in RELEASED[path].split()]
    files = {
        "correct.py": CORRECT,
        "mistaken.py": MISTAKEN,
        "vendor_correct.py": CORRECT.replace("simtjit.language", "pypto_pro.language"),
        "vendor_mistaken.py": MISTAKEN.replace("simtjit.language", "pypto_pro.language"),
        "released.py": "\n".join(["import simtjit.language as pl", *names]),
        "typings/pypto_pro/language.pyi": re.findall(r"```text\n(from simtjit.*?)```", page, re.DOTALL)[0],
        "mypy.ini": SETTINGS,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    command = [sys.executable, "-m", "mypy", "--check-untyped-defs", "--follow-imports=silent", *folder.glob("*.py")]
    command += (path for path in (ROOT / "kernels").glob("*.py") if path.name != "test_operators.py")  # it is torch's
    environment = os.environ | {"MYPYPATH": os.pathsep.join([str(ROOT), "typings"])}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 1 and not result.stderr, result.stdout + result.stderr
    found = re.findall(r"^(.+?):(\d+): error: .*\[(.+)\]$", result.stdout, re.MULTILINE)
    return [(name, int(line), code) for name, line, code in found]


def test_the_correct_sample_runs():
    define(CORRECT)


def test_the_kernels_the_correct_sample_and_the_released_names_have_no_errors(errors):
    assert [each for each in errors if not each[0].endswith("mistaken.py")] == []


@pytest.mark.parametrize("file", ["mistaken.py", "vendor_mistaken.py"])
def test_mistakes_are_reported(errors, file):
    assert {line: code for name, line, code in errors if name == file} == dict(enumerate(MISTAKES.values(), 3))


def test_every_outer_function_describes_itself():
    assert [name for name, item in (NAMES | SYSTEM).items() if isinstance(item, Macro) and not item.__doc__] == []
    assert repr(pl.load) == "<simtjit function pl.load(tile, tensor, offsets, *, order=None)>"
