"""The profiler's estimates beside published timings."""

import pytest

from bench import estimates
from bench.published import CASES
from simtjit.tools.profiler import model


def test_estimates(capsys):
    samples = list(map(estimates.sample_of, CASES))
    unseen = estimates.held_out(samples)
    with capsys.disabled():
        print(f"\n{estimates.report(samples, unseen)}")
    error, _, in_order = estimates.score(list(zip(CASES, unseen, strict=True)))
    assert error < 0.3 and in_order >= 0.9
    assert estimates.fit(samples) == pytest.approx(model.CHIP, rel=0.02)
