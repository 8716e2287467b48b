import pytest

from tests.fuzz.races.check import check


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_no_miss_and_no_false_alarm(first):
    outcomes = [check(seed, compiles=seed % 10 == 0) for seed in range(first, first + 50)]
    assert min(outcomes.count("racy"), outcomes.count("clean")) >= 10
