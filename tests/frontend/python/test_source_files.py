"""Source as users save it and decorate it."""

import functools
import subprocess
import sys

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from simtjit import simt
from tests.support import import_file, script_command

SOURCE = '''\
from __future__ import annotations
import numpy as np
import simtjit

倍数 = 3  # 常量

class 算子:
    @staticmethod
    def 工厂(偏移):
        @simtjit.kernel(
            max_threads=64,
        )
        def 核函数(输出: np.ndarray) -> None:
            """说明
不缩进的一行"""
# 顶格的注释 \x0c \u2028
            序号: np.int32 = simtjit.simt.global_thread_idx() \\
+ 0
            倍 = 倍数; 输出[序号] = 序号 * 倍 + 偏移

        return 核函数
'''
SAVED = {
    "plain": SOURCE.encode(),
    "CRLF": SOURCE.replace("\n", "\r\n").encode(),
    "CR": SOURCE.replace("\n", "\r").encode(),
    "BOM": SOURCE.replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs": SOURCE.replace("    ", "\t").encode(),
    "GBK": SOURCE.replace("from __future__ import annotations", "# -*- coding: gbk -*-").encode("gbk", "ignore"),
    "no final newline": SOURCE.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_gives_the_same_result_and_the_same_line(tmp_path, form):
    (path := tmp_path / "我的 文件.py").write_bytes(SAVED[form])
    k, out = import_file(path).算子.工厂(5), np.zeros(3, np.int32)
    k[3](out)
    assert out.tolist() == [5, 8, 11]
    with pytest.raises(simtjit.KernelFault) as caught:
        k[4](out)
    assert (caught.value.filename, caught.value.lineno) == (str(path), 19)
    assert str(caught.value).splitlines()[1:3] == ["    倍 = 倍数; 输出[序号] = 序号 * 倍 + 偏移", " " * 15 + "^"]


def test_the_command_runs_a_gbk_file_on_an_ascii_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (path := tmp_path / "a b.py").write_bytes(SAVED["GBK"] + "算子.工厂(1)[3](np.zeros(3, np.int32))".encode("gbk"))
    done = subprocess.run([sys.executable, "-m", "simtjit", "profile", path], stdout=subprocess.PIPE, check=True)
    assert "核函数".encode("ascii", "backslashreplace") in done.stdout


def forwarding(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def doubling(function):
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


def test_other_decorators():
    @doubling
    @forwarding
    def plus(a, b=0):
        return a + b

    @functools.cache
    def ten():
        return 10

    plus_one = functools.partial(plus, b=1)

    class Holder:
        @staticmethod
        @simtjit.kernel(max_threads=2)
        @forwarding
        def relaxed(out):
            i = simt.global_thread_idx()
            out[i] = plus(i, b=ten()) + plus_one(i)

        @pl.vector_function(mode="simt", max_threads=1)
        @staticmethod
        @forwarding
        def strict(out):
            out[0] += 1000

    Holder().relaxed[3](out := np.zeros(3, np.int32))
    Holder().strict[1](out)
    assert out.tolist() == [1022, 26, 30]


def test_a_decorator_with_an_effect_is_not_dropped():
    def counted(function):
        @functools.wraps(function)
        def wrapper(*args):
            print("called")
            return function(*args)

        return wrapper

    with pytest.raises(simtjit.CompileError, match="put it on the function that launches"):
        simtjit.kernel(counted(lambda out: None))[1](np.zeros(1, np.int32))


@pytest.mark.parametrize(
    "shell", ["IPython.core.interactiveshell:InteractiveShell", "ipykernel.zmqshell:ZMQInteractiveShell"]
)
def test_cells_that_are_run_again(tmp_path, monkeypatch, shell):
    module, name = shell.split(":")
    pytest.importorskip(module.partition(".")[0])
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    text = f"""
from {module} import {name}
extra = {{"compiler_class": __import__("ipykernel.compiler").compiler.XCachingCompiler}} if "ZMQ" in "{name}" else {{}}
shell = {name}.instance(**extra)
KERNEL = "%precision 3\\n@simtjit.kernel\\ndef k(out):\\n    out[0] = callee() + {{}};"
CALLEE, LAUNCH = "def callee():\\n    return {{}}", "k[1](out := np.zeros(1, int))\\nprint(out[0])"
cells = ["import numpy as np, simtjit", CALLEE.format(1), KERNEL.format(10), LAUNCH, CALLEE.format(2), LAUNCH]
for cell in [*cells, KERNEL.format(20), LAUNCH, KERNEL.format(10), LAUNCH]:
    shell.run_cell(cell, store_history=True).raise_error()
"""
    shown = subprocess.run(script_command(tmp_path, text), stdout=subprocess.PIPE, text=True, check=True).stdout
    assert shown.split() == ["11", "12", "22", "12"]


def test_python_dash_c_works_or_names_the_remedy():
    text = (
        "import numpy as np, simtjit\n@simtjit.kernel\ndef k(x):\n    x[0] = 7\nk[1](x := np.zeros(1, int))\nprint(*x)"
    )
    done = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True)
    assert done.stdout == "7\n" or "help: define it in a file or a notebook cell" in done.stderr


def test_a_test_file_that_is_edited_while_pytest_runs(tmp_path):
    text = """
import pathlib, numpy as np, pytest, simtjit

def launch():
    @simtjit.kernel
    def k(x):
        assert x[0] == 0 and len(x) < 2, f"it is {x[0]}"
        x[0] = 3 + x[0]

    k[1](x := np.zeros(1, int))
    return x[0]

@pytest.mark.parametrize("edit", ["3 - ", "4 + ", "3 + "])
def test_edited(edit):
    path = pathlib.Path(__file__)
    original = path.read_text()
    path.write_text(original.replace("3 + ", edit, 1))
    try:
        assert launch() == 3 and edit == "3 + "
    except simtjit.CompileError as error:
        assert "has changed since" in str(error) and edit != "3 + "
    finally:
        path.write_text(original)
"""
    (tmp_path / "test_edited.py").write_text(text)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "3 passed" in done.stdout
