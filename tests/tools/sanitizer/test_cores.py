"""The Cube core's pipes, and the events between cores. Each bug has a twin that is repaired."""

import numpy as np
import pytest

from tests.library.pypto.support import run_sections
from tests.tools.sanitizer.support import errors_of, findings_of, twins

pytestmark = pytest.mark.usefixtures("engine")

TILES = """
    mat, acc = on_chip(Mat, [16, 16], FP32, 0), on_chip(Acc, [16, 16], FP32, 0)
    left, right = on_chip(Left, [16, 16], FP32, 0), on_chip(Right, [16, 16], FP32, 0)
    ub, me = on_chip(Vec, [8, 16], FP32, 0), pl.get_subblock_idx()
"""


def flag(first, second):
    pipes = f"set_pipe={first}, wait_pipe={second}, event_id=0"
    return f"pl.system.sync_src({pipes}); pl.system.sync_dst({pipes})"


def event(kind, pipe, mode="INTRA_BLOCK"):
    return f"pl.system.{kind}_cross_core(pipe={pipe}, event_id=1, sync_mode=pl.CrossCoreSyncMode.{mode})"


STEPS = [
    "pl.load(mat, x, [0, 0])",
    flag("MTE2", "MTE1"),
    "pl.move(left, mat); pl.move(right, mat)",
    flag("MTE1", "M"),
    "pl.matmul(acc, left, right)",
    flag("M", "FIX"),
    "pl.store(out, acc, [0, 0])",
]
PRODUCT = "; ".join(STEPS[:-1])


def launcher(cube, vector=None, blocks=1):
    x = np.arange(32 * 16, dtype=np.float32).reshape(32, 16)
    return lambda: run_sections(TILES, cube, vector, blocks, x=x, out=np.zeros_like(x))


@pytest.mark.parametrize("missing, pipes", [(1, "MTE2 and MTE1"), (3, "MTE1 and M"), (5, "M and FIX"), (9, None)])
def test_each_flag_of_a_product_is_needed(missing, pipes):
    found = findings_of(launcher("\n".join(STEPS[:missing] + STEPS[missing + 1 :])))
    assert {(each.kind, each.message.partition(" access")[0]) for each in found} == (
        {("missing-pipe-sync", f"pipes {pipes}")} if pipes else set()
    )


def test_phases_stand_for_the_flags_between_product_and_drain():
    phased = "pl.matmul(acc, left, right, phase=pl.AccPhase.Final); pl.store(out, acc, [0, 0], phase=pl.STPhase.Final)"
    assert findings_of(launcher("\n".join([*STEPS[:4], phased, phased]))) == []


PAIRS = {
    "the wait holds another pipe": (
        f"""
        {PRODUCT}
        pl.move(ub, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
        {event("set", "FIX")}
        """,
        f"""
        {event("wait", "V")}  # bug
        {event("wait", "MTE3")}  # fix
        pl.store(out, ub, [8 * me, 0])
        """,
    ),
    "the set follows another pipe": (
        f"""
        {PRODUCT}
        pl.store(out, acc, [0, 0])
        {event("set", "M")}  # bug
        {event("set", "FIX")}  # fix
        """,
        f"{event('wait', 'MTE2')}; pl.load(ub, out, [8 * me, 0])",
    ),
    "only one vector core is waited for": (
        f"""
        {event("wait", "MTE1", "UNICAST_BLOCK")}  # bug
        {event("wait", "MTE1")}  # fix
        pl.move(left, mat)
        """,
        f"pl.expands(ub, 1.0); {flag('V', 'MTE3')}; pl.insert(mat, ub, [8 * me, 0]); {event('set', 'MTE3')}",
    ),
    "a vector core reads what the other writes": (
        "pass",
        f"""
        pl.load(ub, out, [8 - 8 * me, 0]); {flag("MTE2", "MTE3")}
        {event("set", "MTE2", "INTER_SUBBLOCK")}; {event("wait", "MTE3", "INTER_SUBBLOCK")}  # fix
        pl.store(out, ub, [8 * me, 0])
        """,
    ),
    "a record is passed": (
        f"""
        note = pl.struct("Note", n=0)
        {event("wait", "S")}  # fix
        pl.ssbuf_load(note, 8)
        """,
        f"pl.ssbuf_store(pl.struct('Note', n=me), 8 * me); {event('set', 'S')}",
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_an_event_orders_only_its_pipes_and_cores(name):
    buggy, repaired = map(launcher, *map(twins, PAIRS[name]))
    assert set(errors_of(buggy)) == {"race"} and errors_of(repaired) == []


@pytest.mark.parametrize(
    "barrier",
    ["pl.system.sync_all()", f"{event('set', 'MTE3', 'INTER_BLOCK')}; {event('wait', 'MTE2', 'INTER_BLOCK')}"],
)
def test_events_of_the_grid_order_its_blocks(barrier):
    vector = f"""
        pl.expands(ub, 1.0); {flag("V", "MTE3")}
        pl.store_tile(out, ub, [pl.get_block_idx(), 0]); {flag("MTE3", "MTE2")}
        {barrier}  # fix
        pl.load_tile(ub, out, [(pl.get_block_idx() + 1) % 4, 0])
    """
    buggy, repaired = (
        launcher(each, vector, 2)
        for each, vector in zip(twins(f"pass\n{barrier * ('all' in barrier)}  # fix"), twins(vector), strict=True)
    )
    assert set(errors_of(buggy)) == {"race"} and errors_of(repaired) == []


def test_a_race_names_both_cores_and_equal_stores_are_only_noted():
    (found,) = findings_of(launcher("pass", "pl.init_output(out, size=16, value=pl.astype(me + 1, FP32))"))
    assert (
        found.kind == "race" and "vector core 0, pipe MTE3" in str(found) and "vector core 1, pipe MTE3" in str(found)
    )
    assert [each.kind for each in findings_of(launcher("pass", "pl.init_output(out, size=16, value=2)"))] == [
        "same-value-race"
    ]


@pytest.mark.parametrize(
    "loaded, stored, kinds",
    [([9, 16], [9, 16], []), ([9, 16], [10, 16], ["uninitialized-read"]), ([16, 9], [1, 1], ["uninitialized-read"])],
)
def test_an_undefined_element_spoils_only_its_row_of_a_product(loaded, stored, kinds):
    cube = f"""
        pl.set_validshape(mat, {loaded}); pl.load(mat, x, [0, 0]); pl.system.bar_all()
        pl.move(left, mat); pl.system.bar_all()
        pl.set_validshape(mat, [16, 16]); pl.load(mat, x, [0, 0]); pl.system.bar_all()
        pl.move(right, mat); pl.system.bar_all()
        pl.matmul(acc, left, right); pl.system.bar_all()
        pl.set_validshape(acc, {stored}); pl.store(out, acc, [0, 0])
    """
    found = findings_of(launcher(cube))
    assert [each.kind for each in found] == kinds
    assert all(each.index[0] >= loaded[0] or each.index[1] >= loaded[1] for each in found)


def test_adding_to_a_result_that_nothing_started():
    assert errors_of(launcher("\n".join(STEPS).replace("matmul(acc", "matmul_acc(acc, acc"))) == ["uninitialized-read"]


def test_dump_data_waits_for_every_pipe_and_an_operation_of_several_steps_keeps_its_mutex():
    vector = """
        kind = pl.TileType(shape=[8, 16], dtype=FP32, pad=pl.TilePad.zero)
        pair = pl.make_tile_group(type=kind, addrs=1024, mutex_ids=[0, 1])
        pl.load(ub, x, [0, 0])
        pl.dump_data(ub, [0, 0], [1, 1])
        pl.neg(ub, ub)
        pl.set_validshape(pair[0], [3, 5])
        pl.load(pair[0], x, [0, 0])
        pl.fillpad(pair[1], pair[0])
        pl.store(out, pair[1], [0, 0])
    """
    assert findings_of(launcher(None, vector)) == []


@pytest.mark.parametrize("is_late", [False, True])
def test_an_event_of_the_grid_covers_only_the_work_before_its_set(is_late):
    steps = ["out[16 * pl.get_block_idx(), 0] = 1.0", event("set", "S", "INTER_BLOCK")][:: 1 - 2 * is_late]
    steps += [event("wait", "S", "INTER_BLOCK"), "x[16 * pl.get_block_idx(), 0] = out[16 - 16 * pl.get_block_idx(), 0]"]
    assert set(errors_of(launcher(None, "\n".join(steps), 2))) == ({"race"} if is_late else set())


def test_a_core_that_could_run_far_ahead_hides_no_race():
    cube = f"for i in pl.range(32):\n    {event('set', 'S')}\n    out[i, 0] = 1.0"
    vector = f"for i in pl.range(32):\n    {event('wait', 'S')}\n    x[i, me] = out[i, 0]"
    assert sum(each.count for each in findings_of(launcher(cube, vector)) if each.kind == "race") == 64
