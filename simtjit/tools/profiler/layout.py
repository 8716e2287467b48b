"""The records that Python and the compiled observer share. Each is a run of 64-bit words."""

from __future__ import annotations

import enum


class Event(enum.IntEnum):
    RUN = 0  # straight-line code has run; the scalar, if any, has the lanes for which its closing test holds
    GLOBAL = 1
    SHARED = 2
    GLOBAL_ATOMIC = 3
    SHARED_ATOMIC = 4
    COPY = 5  # the scalars are its rows and columns


SECTOR_BYTES, BANK_BYTES, BANKS = 128, 8, 32
QUEUES = 1 << 16  # sectors or words of atomics that are told apart; others share their queues
SEEN = 128  # slots in the table that finds the distinct addresses of one access

OBSERVER, PROBES, SECTOR_QUEUES, WORD_QUEUES, STAMP, KEYS = range(6)
STAMPS, IN_BANK, STATE_WORDS = KEYS + SEEN, KEYS + 2 * SEEN, KEYS + 2 * SEEN + BANKS

# A probe. `AMOUNT` counts divergent tests, sectors, bank ways or elements; `STEPS` the turns of shared atomics.
EVENT, SIZE, HAS_TEST, QUEUES_BY_WORD, FIRST_QUEUE, WARPS, LANES, AMOUNT, STEPS, PROBE_WORDS = range(10)
