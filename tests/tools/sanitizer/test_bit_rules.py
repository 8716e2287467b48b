"""Compares the findings with brute force: a bit is undefined if the operands' undefined bits can change it."""

import itertools
import random

import numpy as np
import pytest

from tests.support import kernel_of
from tests.tools.sanitizer.support import findings_of

EXACT = ["a & b", "a | b", "a ^ ~b", "a + b", "a - b", "a << 3", "a >> 3", "a * 4", "a // 4", "a % 8"]
EXACT += ["a == b", "a != b", "a < b", "a >= b"]
CAUTIOUS = ["a * b", "-a", "a >> (b & 7)", "a // 3", "max(a, b)"]
BODY = """
junk = simt.local_array(2, np.int8)
a, b = np.int32(given[0] | junk[0] & given[2]), np.int32(given[1] | junk[1] & given[3])
out[0] = np.int32({}) >> bit & 1"""


def choices(value, doubt):
    return {value | each & doubt for each in range(-128, 128)}


@pytest.mark.parametrize("expression", EXACT + CAUTIOUS)
def test_a_rule_misses_nothing(expression):
    k, rng = kernel_of("given, bit, out", BODY.format(expression)), random.Random(expression)
    function, out = eval(f"lambda a, b: int({expression})"), np.zeros(1, np.int32)
    for _ in range(12):
        doubts = [rng.randrange(-128, 128) & rng.randrange(-128, 128) for _ in "ab"]
        values = [rng.randrange(-128, 128) & ~doubt for doubt in doubts]
        results = {function(*each) for each in itertools.product(*map(choices, values, doubts))}
        given = np.array(values + doubts, np.int8)
        is_exact = expression in EXACT and min(doubts) >= 0  # the rules take the copies of a sign for independent
        for bit in range(10):
            varies = len({each >> bit & 1 for each in results}) > 1
            is_reported = bool(findings_of(lambda given=given, bit=bit: k[1](given, bit, out)))
            assert is_reported == varies or (is_reported and not is_exact), (values, doubts, bit)
