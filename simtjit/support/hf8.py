"""The HF8 format: a sign, and then a prefix that says how the other bits are split between exponent and fraction."""

from __future__ import annotations

import functools
import math

NAN, INFINITY = 0x80, 0x6F
LOWEST_EXPONENT, LOWEST_NORMAL_EXPONENT, HIGHEST_EXPONENT = -22, -15, 15
FIRST_LEADING_BITS = (127 + LOWEST_EXPONENT - 2) << 4  # of a float32 that is too small for any code but 0

# By the number of exponent bits: the prefix, in its place, and the number of fraction bits.
_FORMS = ((0x08, 3), (0x10, 3), (0x20, 3), (0x40, 2), (0x60, 1))


@functools.cache
def values() -> tuple[float, ...]:
    """Return the number that each byte stands for."""
    sizes = [0.0, *(2.0 ** (code + LOWEST_EXPONENT - 1) for code in range(1, 8))]
    for exponent_bits, (_, fraction_bits) in enumerate(_FORMS):
        half = 1 << exponent_bits >> 1  # the field's sign, and the weight of its unwritten 1
        exponents = [sign * (half + low) for sign in (1, -1) for low in range(half)] or [0]
        sizes += (math.ldexp(1 + f / 2**fraction_bits, e) for e in exponents for f in range(1 << fraction_bits))
    sizes[INFINITY] = math.inf
    return (*sizes, math.nan, *(-each for each in sizes[1:]))


@functools.cache
def codes_by_leading_bits() -> tuple[int, ...]:
    """Return the nearest code for each float32's exponent field and four fraction bits, up to one that overflows."""
    leading = range(FIRST_LEADING_BITS, ((127 + HIGHEST_EXPONENT + 1) << 4) + 1)
    return tuple(_nearest((each >> 4) - 127, each & 15) for each in leading)


def _nearest(exponent: int, sixteenths: int) -> int:
    if exponent > HIGHEST_EXPONENT:
        return INFINITY
    if exponent < LOWEST_EXPONENT:
        return int(exponent == LOWEST_EXPONENT - 1)
    if exponent < LOWEST_NORMAL_EXPONENT:
        return _nearest(exponent + 1, 0) if sixteenths >= 8 else exponent - LOWEST_EXPONENT + 1
    width = abs(exponent).bit_length()
    prefix, fraction_bits = _FORMS[width]
    fraction = (sixteenths + (8 >> fraction_bits)) >> 4 - fraction_bits
    if fraction >> fraction_bits:
        return _nearest(exponent + 1, 0)
    field = abs(exponent) if exponent < 0 else exponent - (1 << width >> 1)
    return prefix | field << fraction_bits | fraction
