import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

BASELINE = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}


def digests(environment):
    command, root = [sys.executable, "-m", "tests.ops.host_bits"], Path(__file__).parents[2]
    return subprocess.check_output(command, cwd=root, env=os.environ | environment, text=True).splitlines()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the baseline CPU is an x86-64")
def test_a_cpu_without_f16c_fma_or_avx_gives_the_same_bits():
    here = digests({})
    assert len(here) > 150
    assert digests(BASELINE) == here
