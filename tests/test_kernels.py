import importlib
import subprocess
import sys
from pathlib import Path

import pytest

SMALL_SIZES = {
    "softmax": 3,
    "reduction": 1001,
    "scan": 2500,
    "matmul": 40,
    "lookback_scan": 5000,
    "hash_table": 700,
    "rmsnorm": 3,
    "moe_dispatch": 20,
    "kv_scatter": 5,
    "gathered_linear": 70,
    "transpose": 64,
    "paged_attention": 2,
    "top_k_sampler": 2,
}


@pytest.mark.parametrize("name", SMALL_SIZES)
def test_a_worked_kernel_checks_itself(engine, name, capsys):
    importlib.import_module(f"kernels.{name}").main(SMALL_SIZES[name])
    assert "matches NumPy" in capsys.readouterr().out


def test_the_worked_operator_checks_itself(engine, capsys):
    importlib.import_module("kernels.top_experts").main(21)
    assert "matches NumPy" in capsys.readouterr().out


def test_the_worked_program_checks_itself():
    program = Path(__file__).parents[1] / "kernels" / "histogram.asc"
    command = [sys.executable, "-m", "simtjit", "run", "--sanitize", program, "--", "30000"]
    assert "30000 bytes matches" in subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_a_sweep_over_dask_brings_back_results_and_faults():
    pytest.importorskip("distributed")
    command = [sys.executable, Path(__file__).parents[1] / "kernels" / "dask_sweep.py"]
    shown = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout
    assert (shown.count("matches NumPy"), shown.count("outside axis 0 of `x`, whose size is 6")) == (6, 3)
