import pytest

from simtjit.frontend.python import objects
from tests.fuzz.natural.check import check


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_random_programs_agree_with_plain_python(first):
    outcomes = [check(seed) for seed in range(first, first + 10)]
    assert outcomes.count("agrees") >= 5


def test_it_would_find_a_forgotten_alias(monkeypatch):
    monkeypatch.setattr(objects, "_link", lambda first, second: False)
    with pytest.raises(AssertionError):
        for seed in range(200):
            check(seed, ["reference"])
