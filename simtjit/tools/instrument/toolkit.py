"""What observers are written with. `integer_code` compiles them; Python never runs them."""

from __future__ import annotations

from typing import Any

from simtjit.ops.observation import FIRST_VECTOR, LISTED, STEP

Words = Any  # an address, whose items are the 64-bit words from there on. Nothing checks an index


def words(address: int) -> Words:
    return address


def row(address: int, number: int, length: int) -> Words:
    return address + 8 * number * length


def lane_value(event: Words, lane: int) -> int:
    return event[FIRST_VECTOR + lane] if event[STEP] == LISTED else event[FIRST_VECTOR] + event[STEP] * lane


# The compiler has its own code for these.


def octet(address: int) -> int:
    raise NotImplementedError


def lowest_bit(bits: int) -> int:
    raise NotImplementedError


def popcount(bits: int) -> int:
    raise NotImplementedError
