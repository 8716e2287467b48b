import pytest

from tests.cpp.fuzz.check import failures

pytestmark = pytest.mark.timeout(600)


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_kernels_agree_with_the_model(first):
    assert list(failures(range(first, first + 20), "reference")) == []


def test_they_agree_once_optimised():
    assert list(failures(range(100, 110), "compiled")) == []
