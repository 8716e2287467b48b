import pytest

from tests.fuzz.mutants import crash


@pytest.mark.parametrize("first", range(1840, 2000, 40))
def test_a_damaged_kernel_compiles_or_is_refused(first):
    assert [report for seed in range(first, first + 40) if (report := crash(seed))] == []
