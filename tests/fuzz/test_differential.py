import pytest

from tests.fuzz.differential import check


@pytest.mark.parametrize("seed", range(60))
def test_the_engines_agree_on_a_random_kernel(seed):
    assert check(seed) in ("finished", "faulted")
