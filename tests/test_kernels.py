import importlib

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
    "transpose": 64,
}


@pytest.mark.parametrize("name", SMALL_SIZES)
def test_a_worked_kernel_checks_itself(engine, name, capsys):
    importlib.import_module(f"kernels.{name}").main(SMALL_SIZES[name])
    assert "matches NumPy" in capsys.readouterr().out
