import numpy as np
import pytest

from tests.support import kernel_of
from tests.tools.sanitizer.support import errors_of, findings_of, twins

pytestmark = pytest.mark.usefixtures("engine")

PRELUDE = "s, t, b = simt.shared_array(64, np.int32), simt.linear_thread_idx(), simt.block_idx().x\n"
RACES = {
    "read after write": """
        s[t] = i
        simt.syncthreads()  # fix
        out[i] = s[63 - t]
    """,
    "write after read, though the output is right": """
        for step in range(2):
            s[t] = 1
            simt.syncthreads()
            out[i] += s[63 - t]
            simt.syncthreads()  # fix
    """,
    "a counter that is cleared while others add": """
        if t == 0:
            s[0] = 0
        simt.syncthreads()  # fix
        simt.atomic_add(s[0], 1)
    """,
    "a sum that is read while others add": """
        s[t] = 0
        simt.syncthreads()
        simt.atomic_add(s[0], 1)
        simt.syncthreads()  # fix
        if t == 32:
            out[b] = s[0]
    """,
    "blocks update one element": """
        if t == 0:
            out[0] += 1  # bug
            simt.atomic_add(out[0], 1)  # fix
    """,
    "a barrier does not order blocks": """
        out[i] = i
        simt.syncthreads()  # bug
        simt.this_grid().sync()  # fix
        data[i] = out[(i + 64) % 192]
    """,
    "lanes of one store": """
        if i < 32:
            out[t // 2] = t  # bug
            out[t // 2] = t // 2  # fix
    """,
    "blocks store different values": """
        out[t] = t + b  # bug
        out[t] = t  # fix
    """,
    "the same value, but read meanwhile": """
        out[t] = t + 1
        data[i] = out[t]  # bug
    """,
    "the last block sums, with no fence": """
        data[i] = i
        simt.threadfence()  # fix
        simt.syncthreads()
        if t == 0:
            s[0] = simt.atomic_add(flags[0], 1)
        simt.syncthreads()
        if s[0] == 2:
            out[t] = data[t] + data[64 + t] + data[128 + t]
            if t == 0:
                flags[0] = 0
    """,
    "a fence for the block alone": """
        data[i] = i
        simt.syncthreads()
        if t == 0:
            simt.threadfence_block()  # bug
            simt.threadfence()  # fix
            if simt.atomic_add(flags[0], 1) == 2:
                out[0] = data[40] + data[100]
    """,
    "a write after the fence": """
        if t == 0:
            data[b] = 1  # fix
            simt.threadfence()
            data[b] = 1  # bug
            if simt.atomic_add(flags[0], 1) == 2:
                out[0] = data[0]
    """,
    "a lock": """
        if simt.lane_id() == 0:
            while simt.atomic_cas(flags[0], 0, 1) != 0:
                pass
            out[0] += 1
            simt.threadfence()  # fix
            simt.atomic_exch(flags[0], 0)
    """,
    "a lock in shared memory": """
        s[t] = 0
        simt.syncthreads()
        if simt.lane_id() == 0:
            while simt.atomic_cas(s[0], 0, 1) != 0:
                pass
            s[1] += 1
            simt.threadfence_block()  # fix
            simt.atomic_exch(s[0], 0)
    """,
    "polling with a plain load": """
        if i == 128:
            data[0] = 7
            simt.threadfence()
            simt.atomic_exch(flags[0], 1)
        if i == 0:
            while flags[0] == 0:  # bug
            while simt.atomic_or(flags[0], 0) == 0:  # fix
                pass
            out[0] = data[0]
    """,
    "order passes through a middle block": """
        if t == 0:
            if b > 0:
                while simt.atomic_or(flags[b - 1], 0) == 0:
                    pass
            if b == 0:
                data[0] = 7
                simt.threadfence()  # fix
            if b == 2:
                out[0] = data[0]
            simt.atomic_exch(flags[b], 1)
    """,
}


def launcher(body, blocks=3):
    k = kernel_of("data, flags, out", PRELUDE + body)
    return lambda: k[blocks, 64](*np.zeros((3, blocks * 64), np.int32))


@pytest.mark.parametrize("name", RACES)
def test_a_race_is_found_and_its_repair_is_silent(name):
    buggy, repaired = map(launcher, twins(RACES[name]))
    assert set(errors_of(buggy)) == {"race"}
    assert errors_of(repaired) == []


@pytest.mark.parametrize("name", ["a lock", "polling with a plain load", "the last block sums, with no fence"])
def test_the_verdict_does_not_depend_on_the_schedule(name):
    buggy, repaired = map(launcher, twins(RACES[name]))
    assert (set(errors_of(buggy, schedule_seed=5)), errors_of(repaired, schedule_seed=5)) == ({"race"}, [])


def test_a_finding_names_the_element_the_lines_and_the_threads():
    k = kernel_of("out", "tile = simt.shared_array((2, 32), np.int32)\ntile[i // 32, i % 32] = 1\nout[i] = tile[0, 5]")
    (race,) = [each for each in findings_of(lambda: k[64](np.zeros(64, np.int32))) if each.severity == "error"]
    assert (race.array, race.index, race.lineno, race.other_lineno) == ("tile", (0, 5), 6, 5)
    assert (race.block, race.thread, race.other_thread) == (0, 32, 5)
    assert all(part in str(race) for part in ("`tile[0, 5]`", "out[i] = tile[0, 5]", "(warp 1, lane 0)", "syncthreads"))


def test_overlapping_arguments_race_by_bytes():
    k, words = (
        kernel_of("wide, narrow", "if i == 0:\n    wide[1] = -1\nif i == 32:\n    narrow[0] = 5"),
        np.zeros(4, "i4"),
    )
    kinds = {start: errors_of(lambda: k[64](words, words.view(np.uint8)[start:])) for start in (3, 4, 7, 8)}
    assert kinds == {3: [], 4: ["race"], 7: ["race"], 8: []}


def test_interleaved_views_do_not_race_and_a_strided_one_has_its_own_index():
    k, x = kernel_of("a, b", "a[i // 8, i % 8] = b[7 - i // 8, i % 8] + 1"), np.zeros((8, 16), np.int32)
    assert errors_of(lambda: k[64](x[:, ::2], x[:, 1::2])) == []
    view = x[::-1, ::2]
    (race,) = findings_of(lambda: k[64](view, view))
    # The second warp writes row 4, which the first read, and reads row 3, which the first wrote.
    assert (race.kind, race.count) == ("race", 64) and (race.array, race.index) in [("a", (4, 0)), ("b", (3, 0))]


def test_notes_are_not_errors():
    found = findings_of(launcher("out[0] = 1\ns[t] = t\ndata[i] = s[t ^ 1]"))
    assert sorted((each.kind, each.severity) for each in found) == [
        ("same-value-race", "note"),
        ("warp-synchronous", "note"),
    ]


def test_launches_are_ordered_and_blocks_have_their_own_shared_memory():
    k, x = kernel_of("x, shift", "x[(i + shift) % 128] += 1"), np.zeros(128, np.int32)
    assert findings_of(lambda: [k[2, 64](x, shift) for shift in (0, 64, 33)]) == []
    assert findings_of(launcher("s[(t + 32 * b) % 64] = b\nsimt.syncthreads()\nout[i] = s[t]")) == []


def test_many_blocks_pass_one_ticket(engine):
    blocks = 3000 if engine == "compiled" else 20
    body = f"""
        if t == 0:
            data[b] = 1
            if b != skipping:
                simt.threadfence()
            s[0] = simt.atomic_add(flags[0], 1)
        simt.syncthreads()
        if s[0] == {blocks - 1}:
            for j in range(t, {blocks}, 64):
                out[t] += data[j]
    """
    k = kernel_of("data, flags, out, skipping", PRELUDE + next(twins(body)))
    found = [findings_of(lambda: k[blocks, 64](*np.zeros((3, 3000), np.int32), skipping)) for skipping in (-1, 17)]
    assert [[(each.kind, each.index, each.count) for each in run] for run in found] == [[], [("race", 17, 1)]]
