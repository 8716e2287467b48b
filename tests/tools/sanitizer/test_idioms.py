"""Lost updates, and the correct code that looks like a race: guesses, counters that are waited for, and tiles."""

import numpy as np
import pytest

from tests.support import kernel_of
from tests.tools.sanitizer.support import errors_of, findings_of, twins
from tests.tools.sanitizer.test_races import launcher

pytestmark = pytest.mark.usefixtures("engine")

RACES = {
    "lanes of a warp add to one element": """
        out[i // 32 * 4 + t % 4] += 1  # bug
        simt.atomic_add(out[i // 32 * 4 + t % 4], 1)  # fix
    """,
    "an update by way of a branch": """
        s[t] = 0
        simt.syncthreads()
        v = s[t // 32] if t % 2 else 0
        if t % 2:  # bug
        if t % 32 == 1:  # fix
            s[t // 32] = max(v, 7)
    """,
    "an update with no barrier in the middle": """
        s[t] = 0
        simt.syncthreads()
        v = s[t // 32]
        simt.syncthreads()  # fix
        s[t // 32] = v + 1
    """,
    "an update with no meeting of the warp": """
        v = out[i // 32]
        simt.coalesced_threads().sync()  # fix
        out[i // 32] = v + 1
    """,
    "a guess that is also a result": """
        first = seen = flags[0]
        while (found := simt.atomic_cas(flags[0], seen, seen * 3 + 1)) != seen:
            seen = found
        out[i] = first  # bug
        out[i] = seen  # fix
    """,
    "a guess that is read again in each trip": """
        if t % 32 == 0:
            while True:
                old = flags[0]
                data[i] = old  # bug
                if simt.atomic_cas(flags[0], old, old + 1) == old:
                    out[i] = old
                    break
    """,
    "a guess beside a plain store": """
        if i == 191:
            flags[0] = 5  # bug
            simt.atomic_exch(flags[0], 5)  # fix
        old = flags[0]
        simt.atomic_cas(flags[0], old, old + 1)
    """,
    "a counter that is read without waiting": """
        ticket = simt.atomic_add(flags[0], 1)
        out[ticket] = i
        if i == 191:  # bug
        if ticket == 191:  # fix
            data[0] = flags[0]
    """,
    "a counter that is read after a wait": """
        if t == 0:
            simt.atomic_add(flags[0], 1)
        if b == 2:
            if t == 0:  # fix
                while simt.atomic_or(flags[0], 0) < 3:  # fix
                    pass  # fix
            simt.syncthreads()
            out[t] = flags[0]
    """,
    "a store after the second of two readers": """
        if t == 0:
            if b < 2:
                out[b] = data[0]
                if b == 0:  # bug
                if True:  # fix
                    simt.threadfence()
                simt.atomic_add(flags[0], 1)
            elif simt.atomic_or(flags[0], 0) == 2:
                data[0] = 1
    """,
    "a read between stores of one value": """
        if t == 0:
            data[0] = 1
            simt.threadfence()
            if b != 1 and simt.atomic_add(flags[0], 1) == 1:
                out[0] = data[0]  # bug
                pass
    """,
    "a store of the value that another has gone back to": """
        if i == 0:
            data[0] = 7  # bug
            data[0] = 1
        if i == 64:
            data[0] = 1
    """,
}


@pytest.mark.parametrize("name", RACES)
def test_a_race_is_found_and_its_repair_is_silent(name):
    buggy, repaired = map(launcher, twins(RACES[name]))
    assert (set(errors_of(buggy)), errors_of(repaired)) == ({"race"}, [])


def test_a_lost_update_counts_what_is_lost():
    (race,) = (each for each in findings_of(launcher("out[t % 4] += 1", 1)) if "lost" in each.message)
    assert (race.index, race.thread, race.other_thread) == (0, 28, 0)
    k = kernel_of("out", "v = out[i % 4]\nout[i % 4] = v + 1")
    race = findings_of(lambda: k[32](np.zeros(4, np.int32)))[0]
    assert (race.kind, race.count, race.other_lineno, race.lineno) == ("race", 28, 4, 5)


def test_lanes_may_read_an_element_and_then_store_something_else():
    assert errors_of(launcher("out[i] = data[i // 32]\ndata[i // 32] = 9\nflags[i // 32] = flags[99] + 1")) == []


@pytest.mark.parametrize("size, partner, expected", [(32, 31, []), (8, 7, []), (8, 8, ["warp-synchronous"])])
def test_a_tile_orders_its_own_lanes(size, partner, expected):
    body = f"s[t] = t\nsimt.tiled_partition(simt.this_thread_block(), {size}).sync()\nout[i] = s[t ^ {partner}]"
    assert [each.kind for each in findings_of(launcher(body))] == expected


@pytest.mark.parametrize(
    "partner, syncs_again, expected", [(33, True, []), (64, True, ["race"]), (33, False, ["race"])]
)
def test_a_large_tile_orders_its_own_warps(partner, syncs_again, expected):
    body = f"""
        groups, s = asc.cooperative_groups, simt.shared_array(128, np.int32)
        tile = groups.tiled_partition(groups.this_thread_block(groups.block_tile_memory(128)), 64)
        for trip in range(3):
            s[i] = trip + i
            tile.sync()
            out[i] += s[i ^ {partner}]
            if {syncs_again}:
                tile.sync()
        """
    k = kernel_of("out", body)
    assert (
        sorted({each.kind for each in findings_of(lambda: k[128](np.zeros(128, np.int32)))} - {"uninitialized-read"})
        == expected
    )


def test_warps_that_take_turns_at_a_flag_need_no_more_memory_for_it(monkeypatch):
    monkeypatch.setattr("simtjit.tools.sanitizer.shadow._MOST_NODES", 64)
    body = """
        simt.threadfence()
        for _ in range(i, 192 * 100, simt.global_thread_count()):
            simt.atomic_add(flags[0], 1)
        simt.this_grid().sync()
        out[i] = flags[0]
        """
    assert errors_of(launcher(next(twins(body)))) == []
