import copy
import pickle
import subprocess

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from simtjit import asc, simt
from tests.support import define, kernel_of, script_command

cloudpickle = pytest.importorskip("cloudpickle")

HELPERS = """
import functools
OFFSET = 100

def far(v):
    return v + OFFSET

def scaled(by, v):
    return by * v

TABLE = {"double": [functools.partial(scaled, 2)]}
"""

KERNELS = """
from __future__ import annotations
import threading
import helpers
import numpy as np
import simtjit
import simtjit.language as pl
from helpers import TABLE
from simtjit.asc import threadIdx, cooperative_groups as cg
from simtjit.simt import lane_id

out = threading.Lock()  # it has a parameter's name, and cannot be pickled
Narrow = np.uint8

def make(step):
    @simtjit.kernel(max_threads=64)
    def relaxed(out, extra=1000):
        small: Narrow = 255
        small += step
        assert cg.this_thread_block().size() < 5, "too many"
        out[threadIdx.x] = helpers.far(lane_id()) + TABLE["double"][0](small) + extra

    return relaxed

@pl.vector_function(mode="simt")
def helper(v: pl.DT_INT64) -> pl.DT_INT64:
    return helpers.far(v)

@pl.vector_function(mode="simt", max_threads=4)
def entry(out):
    out[pl.simt.linear_thread_idx()] = helper(7)

def make_outer(size):
    @pl.jit()
    def outer(out: pl.Tensor[[size], pl.DT_INT64]):
        with pl.section_vector():
            entry[4](out)

    return outer
"""

RECEIVER = """
import pickle, sys
relaxed, outer = pickle.loads(pickle.dumps(pickle.load(sys.stdin.buffer)))
relaxed[3](out := np.zeros(8, np.int64))
outer[1](out[4:])
print(*out)
try:
    relaxed[5](out)
except simtjit.KernelFault as fault:
    print(fault.lineno, str(fault).splitlines()[1].strip())
"""


def received(tmp_path, pickled, text):
    (tmp_path / "elsewhere").mkdir()
    command = script_command(tmp_path / "elsewhere", text)
    return subprocess.run(command, input=pickled, stdout=subprocess.PIPE, check=True).stdout.decode().splitlines()


@pytest.mark.parametrize("pickler", ["pickle", "cloudpickle"])
def test_a_kernel_runs_where_its_files_do_not_exist(tmp_path, pickler):
    files = {tmp_path / "helpers.py": HELPERS, tmp_path / "mine.py": KERNELS}
    for path, text in files.items():
        path.write_text(text)
    sender = (
        f"import mine, {pickler}, sys\nsys.stdout.buffer.write({pickler}.dumps((mine.make(3), mine.make_outer(4))))"
    )
    pickled = subprocess.run(script_command(tmp_path, sender), stdout=subprocess.PIPE, check=True).stdout
    for path in files:
        path.unlink()
    assert received(tmp_path, pickled, RECEIVER) == [
        "1104 1105 1106 0 107 107 107 107",
        '20 assert cg.this_thread_block().size() < 5, "too many"',
    ]


def test_a_notebooks_classes_and_a_used_launcher_travel(tmp_path):
    first = define(
        "import math\nclass Maths:\n    @staticmethod\n    def root(v):\n        return math.sqrt(v)",
        __name__="__main__",
    )
    launch = kernel_of("out", "out[i] = Maths.root(i * i * 4.0)", Maths=first["Maths"])[3]
    launch(np.zeros(3, np.int32))
    text = "import pickle, sys\npickle.load(sys.stdin.buffer)(out := np.zeros(3, np.int32))\nprint(*out)"
    assert received(tmp_path, cloudpickle.dumps(launch), text) == ["0 2 4"]


def test_a_pickle_keeps_the_globals_as_they_were():
    scope = define("@simtjit.kernel\ndef k(out):\n    out[0] = N", N=1)
    twin, scope["N"], out = pickle.loads(pickle.dumps(scope["k"])), 2, np.zeros(1, np.int32)
    twin[1](out)
    assert out[0] == 1 and twin.__name__ == "k" and copy.deepcopy(twin) is twin


def test_the_vocabularies_pickle_by_name():
    members = [
        simt.acos,
        pl.simt.acos,
        pl.load,
        pl.system.dsb,
        asc.blockIdx,
        asc.cooperative_groups.this_grid,
        pl.DT_FP16,
    ]
    assert all(copied is member for copied, member in zip(pickle.loads(pickle.dumps(members)), members, strict=True))


@pytest.mark.parametrize("body, kind", [("x[i + 9] = 1", simtjit.KernelFault), ("print(1)", simtjit.CompileError)])
def test_a_strict_error_comes_back_from_dask_intact(body, kind):
    core = pytest.importorskip("distributed.core")
    with pytest.raises(kind) as caught:
        kernel_of("x", body, strict=True)[1](np.zeros(1, np.int32))
    _, back, _ = core.clean_exception(core.error_message(caught.value)["exception"].data)
    assert (type(back), str(back), back.lineno) == (caught.type, str(caught.value), 4)


def test_a_kernel_without_source_is_refused_by_the_sender():
    exec("def k(out):\n    pass", scope := {})
    with pytest.raises(simtjit.CompileError, match="define it in a file"):
        pickle.dumps(simtjit.kernel(scope["k"]))
