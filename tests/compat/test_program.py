"""`simtjit run` against `python` itself."""

import json
import os
import py_compile
import subprocess
import sys
import zipapp
from pathlib import Path

import pytest

import simtjit

SELF_PORTRAIT = """
import sys
print(sorted(globals()), __name__, __file__, __package__, __cached__, __spec__ and __spec__.name, type(__loader__))
print(sys.argv, sys.path[:2], vars(sys.modules["__main__"]) is globals(), type(__builtins__))
"""
KERNEL = """
import atexit, concurrent.futures, threading
import numpy as np
import simtjit

@simtjit.kernel
def clash(x):
    x[0] = simtjit.simt.global_thread_idx()

def launch():
    threading.main_thread().join()
    clash[2, 32](np.zeros(1, np.int64))
"""


def python(folder, *words, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(simtjit.__file__).parents[1])} | variables
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, env=environment, input="", capture_output=True, text=True, timeout=120
    )
    return done.returncode, done.stdout, done.stderr


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    (folder / "app").mkdir()
    for name in ("__main__.py", "script.py"):
        (folder / "app" / name).write_text(SELF_PORTRAIT)
    (folder / "link.py").symlink_to(folder / "app" / "script.py")
    zipapp.create_archive(folder / "app", folder / "app.pyz")
    py_compile.compile(folder / "app" / "script.py", folder / "script.pyc")
    return folder


@pytest.mark.parametrize(
    ("command", "safe_path"),
    [
        *((each, "") for each in ("./app/script.py --b -h -- -m x", "link.py", "app", "app.pyz -- a", "script.pyc")),
        *((each, "") for each in ("-m app.script --sanitize", "-mapp a", "-m absent", ".", "-- link.py")),
        *((each, "1") for each in ("link.py", "app", "-m app")),
    ],
)
def test_a_program_sees_what_python_shows_it(programs, command, safe_path):
    ours, theirs = (
        python(programs, *start, *command.split(), PYTHONSAFEPATH=safe_path) for start in (["-m", "simtjit", "run"], [])
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "text",
    [
        "def f(): raise ValueError(1) from KeyError(2)\nf()",
        "x = (",
        "raise SystemExit('why')",
        "raise SystemExit(-2)",
        "raise KeyboardInterrupt",
        "raise GeneratorExit",
        "import sys; sys.excepthook = lambda *error: sys.exit(7); 1 / 0",
        "import atexit, threading as t; atexit.register(print, 2); t.Timer(0.05, print, [1]).start(); 1 / 0",
    ],
)
def test_a_program_ends_as_under_python(tmp_path, text):
    (tmp_path / "script.py").write_text(text + "\n")
    assert python(tmp_path, "-m", "simtjit", "run", "script.py") == python(tmp_path, "script.py")


def test_the_tools_see_threads_pools_and_exit_handlers(tmp_path):
    late = """
threading.Thread(target=launch).start()
threading.Thread(target=threading.Event().wait, daemon=True).start()
pool = concurrent.futures.ThreadPoolExecutor()
pool.submit(clash[2, 32], np.zeros(1, np.int64))
atexit.register(clash[2, 32], np.zeros(1, np.int64))
raise SystemExit(256)
"""
    (tmp_path / "late.py").write_text(KERNEL + late)
    status, shown, _ = python(tmp_path, "-m", "simtjit", "run", "--json", "-", "-m", "late")
    assert (status, json.loads(shown)["launches"]) == (1, 3)
    status, shown, _ = python(tmp_path, "-m", "simtjit", "profile", "late.py")
    assert status == 0 and "3 launches" in shown


@pytest.mark.parametrize("command", ["-m app", "app", "./app/__main__.py", "app.pyz"])
def test_a_bare_line_number_is_of_the_main_file(tmp_path, command):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__main__.py").write_text(KERNEL + "clash[1](np.zeros(1, np.int64))\n")
    zipapp.create_archive(tmp_path / "app", tmp_path / "app.pyz")
    assert "__main__.py(8)clash()" in python(tmp_path, "-m", "simtjit", "run", "--break", "8", *command.split())[1]


def test_pytest_runs_as_a_module_without_a_warning(tmp_path):
    (tmp_path / "test_it.py").write_text("def test(): import torch_npu\n")
    assert "1 passed in" in python(tmp_path, "-m", "simtjit", "run", "-m", "pytest")[1]


@pytest.mark.parametrize(
    "source",
    [
        "sys.stdout.close()",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach(), 'utf-8')",
        "sys.stdout = open(1, 'w')",
        "sys.stdout = sys.stderr = open('log', 'w'); atexit.register(sys.stdout.close)",
        "sys.stdout = types.SimpleNamespace(write=len, flush=int)",
    ],
)
def test_the_report_survives_what_a_program_does_to_its_output(tmp_path, source):
    (tmp_path / "main.py").write_text(f"import atexit, io, sys, types\nprint('first')\n{source}")
    status, out, _ = python(tmp_path, "-m", "simtjit", "profile", "-o", "saved.json", "main.py")
    assert (status, out) == (0, "first\nsimtjit's profiler saw no launch\n") and (tmp_path / "saved.json").exists()


def test_findings_go_to_a_new_folder_but_not_over_one(tmp_path):
    (tmp_path / "main.py").write_text("print('ran')")
    assert python(tmp_path, "-m", "simtjit", "run", "--json", "new/found.json", "main.py")[:2] == (0, "ran\n")
    assert json.loads((tmp_path / "new/found.json").read_text())["findings"] == []
    assert python(tmp_path, "-m", "simtjit", "run", "--json", "new", "main.py")[:2] == (2, "")
