"""Globals, closures and source files."""

import math
import types

import numpy as np
import pytest

import simtjit
from tests.support import define, import_file, kernel_of

pytestmark = pytest.mark.usefixtures("engine")


def result(kernel, dtype=np.float32):
    out = np.zeros(1, dtype)
    kernel[1](out)
    return out[0]


def test_a_change_to_anything_the_kernel_read_is_seen():
    scope = define(
        """
        def callee():
            return IN_CALLEE

        @simtjit.kernel
        def k(out):
            out[0] = PLAIN + callee() + module.size + TABLE[simt.lane_id()] + CONFIG["deep"][1] + len(TABLE)
        """,
        PLAIN=0,
        IN_CALLEE=0,
        module=types.SimpleNamespace(size=0),
        TABLE=[0],
        CONFIG={"deep": [0, 0]},
    )
    changes = ["PLAIN = 1", "IN_CALLEE = 1", "module.size = 1", "TABLE[0] = 1", "CONFIG['deep'][1] = 1", "TABLE += [9]"]
    for count, change in enumerate(["pass", *changes], 1):
        exec(change, scope)
        assert result(scope["k"]) == count


def test_a_closure_variable_is_watched_by_type_and_bits():
    value = 1

    @simtjit.kernel
    def k(out):
        out[0] = (value + 16777216) - 16777216 + simtjit.simt.lane_id() if value else value

    assert result(k) == 1
    value = np.float32(1)
    assert result(k) == 0
    value = 0.0
    assert not np.signbit(result(k))
    value = -0.0
    assert np.signbit(result(k))


def test_python_evaluates_constant_expressions():
    k = kernel_of(
        "out",
        "t = simt.shared_array(2 ** int(math.log2(SIZE)), np.int32)\n"
        "for m in [1 << k for k in range(3)]:\n"
        "    out[0] += m\n"
        "out[0] += len(t) + math.floor(math.pi) + np.finfo(out.dtype).maxexp + CONFIG.get('n', 1000)",
        math=math,
        SIZE=np.int64(40),
        CONFIG={},
    )
    assert result(k) == 7 + 32 + 3 + 128 + 1000


SOURCE = """\
import simtjit

def callee():
    return {}

@simtjit.kernel
def k(out):
    out[0] = callee() + {}  # 注释
"""


def test_a_kernel_runs_the_text_that_was_imported(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(SOURCE.format(1, 2), encoding="utf-8")
    module = import_file(path)
    path.write_text(SOURCE.format(100, 200), encoding="utf-8")
    assert result(module.k) == 3
    assert result(import_file(path).k) == 300


def test_a_callee_edited_after_import_is_refused(tmp_path):
    path = tmp_path / "library.py"
    path.write_text("def callee():\n    return 1\n")
    k = kernel_of("out", "out[0] = callee()", callee=import_file(path).callee)
    path.write_text("def callee():\n    return 222\n")
    with pytest.raises(simtjit.CompileError, match="has changed since"):
        result(k)


def test_a_kernel_without_source_names_the_remedy():
    scope = {}
    exec("def k(out):\n    out[0] = 1", scope)
    with pytest.raises(simtjit.CompileError, match="define it in a file"):
        result(simtjit.kernel(scope["k"]))
