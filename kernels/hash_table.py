"""Counts the occurrences of each key in an open-addressed hash table, whose slots are claimed by compare-and-swap."""

import numpy as np

import simtjit
from simtjit import simt

EMPTY = -1


def first_slot(key, capacity):
    h: np.uint32 = key * 0x9E3779B1
    h ^= h >> 15
    return h % capacity


@simtjit.kernel
def insert(keys, table, counts):
    key = keys[simt.global_thread_idx()]
    slot = first_slot(key, len(table))
    for _ in range(len(table)):
        owner = simt.atomic_cas(table[slot], EMPTY, key)
        if owner in (EMPTY, key):
            simt.atomic_add(counts[slot], 1)
            return
        slot = (slot + 1) % len(table)
    assert False, "the table is full"  # noqa: B011


@simtjit.kernel
def look_up(keys, table, counts, out):
    i = simt.global_thread_idx()
    slot = first_slot(keys[i], len(table))
    while table[slot] not in (EMPTY, keys[i]):
        slot = (slot + 1) % len(table)
    out[i] = counts[slot]


def main(size: int = 2_000_003) -> None:
    keys = np.random.default_rng(0).integers(0, size, size, np.int32)
    table, counts = np.full(2 * size, EMPTY, np.int32), np.zeros(2 * size, np.int32)
    insert[size](keys, table, counts)
    found = np.empty(size, np.int32)
    look_up[size](np.arange(size, dtype=np.int32), table, counts, found)
    np.testing.assert_array_equal(found, np.bincount(keys, minlength=size))
    print(f"the count of {size:,} keys matches NumPy")


if __name__ == "__main__":
    main()
