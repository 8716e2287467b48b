"""`install()` changes a process for good, so each test has its own."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
needs_torch = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="torch is not installed")


def python(*words, cwd=ROOT):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [sys.executable, *words], cwd=cwd, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs_torch
def test_suites_written_for_a_card_pass():
    output = python(
        "-m",
        "pytest",
        "--simtjit",
        "--strict-markers",
        "--device=0",
        "tests/compat/card_suite.py",
        "tests/compat/torch_suite.py",
        "kernels",
    )
    assert " passed" in output and "skipped" not in output


@needs_torch
def test_torch_may_be_imported_first():
    assert python("-c", "import torch, simtjit; simtjit.install(); print(torch.ones(1).npu().device)") == "npu:0\n"


def test_install_does_not_import_torch():
    code = "import sys, simtjit; simtjit.install(); simtjit.install(); import pypto_pro.language, torch_npu"
    assert python("-c", f"{code}; print('torch' in sys.modules)") == "False\n"


def test_without_the_flag_the_plugin_leaves_the_real_package_alone(tmp_path):
    (tmp_path / "pypto_pro.py").write_text("REAL = True\n")
    (tmp_path / "test_it.py").write_text(
        "import sys, pypto_pro\ndef test():\n    assert pypto_pro.REAL and 'simtjit.pytest_plugin' in sys.modules\n"
        "    assert not {'numba', 'llvmlite', 'torch', 'simtjit.ops'} & set(sys.modules)\n"
    )
    assert "1 passed" in python("-m", "pytest", cwd=tmp_path)


def test_the_flag_acts_before_conftest_files_and_shares_their_options(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "import torch_npu\nassert torch_npu.npu.get_soc_version() == 260\n"
        "def pytest_addoption(parser):\n    parser.addoption('--device', type=int)\n"
    )
    (tmp_path / "test_it.py").write_text(
        "def test(request):\n"
        "    options = ('--device', '--cards-per-case', '--test_case_info')\n"
        "    assert list(map(request.config.getoption, options)) == [3, 1, '']\n"
    )
    assert "1 passed" in python("-m", "pytest", "--simtjit", "--device", "3", "--cards-per-case", "1", cwd=tmp_path)


@pytest.mark.parametrize("more", [[], ["-n", "1"]])
def test_device_numbers_may_come_before_a_path(tmp_path, more):
    (tmp_path / "test_it.py").write_text("def test(request): assert request.config.getoption('device') == [2, 5]\n")
    assert "1 passed" in python("-m", "pytest", "--simtjit", *more, "--device", "2", "5", "test_it.py", cwd=tmp_path)
