"""A *ramp* is an integer that is linear in the five bits of the lane number: `base` plus the step of each set bit.

The lane number itself is one, and so are `lane % 16`, `lane // 8`, `lane ^ 1`, and their sums and multiples.
"""

from __future__ import annotations

from collections.abc import Sequence

LANE_STEPS = (1, 2, 4, 8, 16)
NO_STEPS = (0,) * len(LANE_STEPS)


def places(steps: Sequence[int]) -> list[int]:
    """Return each lane's distance from the base."""
    found = [0]
    for step in steps:
        found += [place + step for place in found]
    return found


def reach(steps: Sequence[int]) -> tuple[int, int]:
    """Return the lowest and the highest of `places`."""
    return sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps)
