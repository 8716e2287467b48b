"""Blocks of a Cube core and two vector cores: their numbers, their own state, and their events."""

import warnings

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from tests.library.pypto.support import run_sections

pytestmark = pytest.mark.usefixtures("engine")

NUMBERS = """
    row = {} + pl.get_block_idx()
    out[row, 0], out[row, 1], out[row, 2] = pl.get_block_num(), pl.get_subblock_idx(), pl.get_subblock_num()
"""


def event(kind, number, mode="INTRA_BLOCK"):
    return f"pl.system.{kind}_cross_core(pipe=S, event_id={number}, sync_mode=pl.CrossCoreSyncMode.{mode})"


def test_the_numbers_of_each_core():
    out = np.full((6, 5), -1)
    run_sections(cube=NUMBERS.format(4), vector=NUMBERS.format(0) + "    place[1](out, row)", blocks=2, out=out)
    vectors = [[2, number % 2, 2, number, 4] for number in range(4)]
    assert out.tolist() == [*vectors, *[[2, 0, 1, -1, -1]] * 2]


@pytest.mark.parametrize("sections, blocks", [(["vector"], 6), (["cube"], 3), (["cube", "vector"], 3)])
def test_a_plain_call_starts_a_block_for_each_core_of_the_scarcer_kind(sections, blocks):
    out, bodies = np.zeros(1, np.int64), dict.fromkeys(sections, "out[0] = pl.get_block_num()")
    with simtjit.options(cores=6):
        run_sections(**bodies, blocks=None, out=out)
        assert out[0] == blocks
        with simtjit.options(plain_call_blocks=2):
            run_sections(**bodies, blocks=None, out=out)
        assert out[0] == 2
        with pytest.warns(simtjit.PortabilityWarning, match=f"more than the {blocks} "):
            run_sections(**bodies, blocks=blocks + 1, out=out)


def test_a_plain_call_that_updates_in_place_is_warned_of():
    out = np.zeros(64, np.int64)
    with pytest.warns(simtjit.PortabilityWarning, match="`out` in place.*plain_call_blocks"):
        run_sections(vector="out[0] += 1", blocks=None, out=out)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run_sections(vector="out[pl.get_block_idx()] += 1", blocks=None, out=out)
        run_sections(vector="out[0] += 1", blocks=2, out=out)
        with simtjit.options(plain_call_blocks=1):
            run_sections(vector="out[0] += 1", blocks=None, out=out)


@pytest.mark.parametrize("order", [("cube", "vector"), ("vector", "cube")])
def test_a_return_ends_only_the_cores_of_its_section(order):
    common = "".join(f"with pl.section_{kind}():\n    x[{place}] = 1\n    return\n" for place, kind in enumerate(order))
    x = np.zeros(2, np.int64)
    run_sections(common, x=x)
    assert x.tolist() == [1, 1]


def test_each_core_has_its_own_state_and_buffer():
    common = "tally = pl.struct('Tally', n=1)\nown = on_chip(Vec, [1, 8], pl.DT_INT64, 0)"
    vector = f"""
        me = pl.get_subblock_idx()
        tally.n += me
        own[0, 0] = 10 * me
        {event("set", 2, "INTER_SUBBLOCK")}
        {event("wait", 2, "INTER_SUBBLOCK")}
        out[me] = tally.n + own[0, 0]
    """
    out = np.zeros(3, np.int64)
    run_sections(common=common, cube="tally.n += 5\nout[2] = tally.n", vector=vector, out=out)
    assert out.tolist() == [1, 12, 6]


@pytest.mark.parametrize("seed", [None, 1])
def test_the_cores_take_turns_through_many_events(seed):
    cube = f"""
        for trip in pl.range(70):
            {event("wait", "(3, 4)[trip % 2]")}
            out[pl.get_block_idx(), 2] = (out[pl.get_block_idx(), 0] + out[pl.get_block_idx(), 1]) % 1001
            {event("set", 5, "UNICAST_BLOCK")}
            {event("set", 16 + 5, "UNICAST_BLOCK")}
    """
    vector = f"""
        for trip in pl.range(70):
            out[pl.get_block_idx() // 2, pl.get_subblock_idx()] = out[pl.get_block_idx() // 2, 2] + pl.get_block_idx()
            {event("set", "3 + trip % 2")}
            {event("wait", 5)}
    """
    out, expected = np.zeros((5, 3), np.int64), np.zeros(5, np.int64)
    with simtjit.options(cores=4, schedule_seed=seed), pytest.warns(simtjit.PortabilityWarning):
        run_sections(cube=cube, vector=vector, blocks=5, out=out)
    for _ in range(70):
        expected = (2 * expected + 4 * np.arange(5) + 1) % 1001
    np.testing.assert_array_equal(out[:, 2], expected)


def test_two_sets_of_one_core_do_not_stand_for_another_cores():
    vector = f"""
        me = pl.get_block_idx()
        if me == 0:
            {event("set", 1, "INTER_BLOCK")}
            {event("set", 1, "INTER_BLOCK")}
        else:
            x[1] = 7
            {event("set", 1, "INTER_BLOCK")}
        {event("wait", 1, "INTER_BLOCK")}
        x[2 + me] = x[1]
    """
    x = np.zeros(4, np.int64)
    with simtjit.options(workers=1):
        run_sections(vector=vector, blocks=2, x=x)
    assert x.tolist() == [0, 7, 7, 7]


@pytest.mark.parametrize("kind, joined", [("MIX", 9), ("AIV_ONLY", 6), ("AIC_ONLY", 3)])
def test_a_barrier_joins_the_cores_of_its_kind(kind, joined):
    body = """
        me = {} + pl.get_block_idx()
        for trip in pl.range(1, 19):
            marks[me] = trip
            pl.system.sync_all([marks, 0], core_type=pl.SyncCoreType.{}, mode=pl.SyncAllMode.SOFT)
            for other in pl.range({}, {}):
                seen[me] += marks[other] == trip
            pl.system.sync_all(core_type=pl.SyncCoreType.{})
    """
    first = 6 * (kind == "AIC_ONLY")
    marks, seen = np.zeros((2, 9), np.int64)
    cube, vector = (body.format(start, kind, first, first + joined, kind) for start in (6, 0))
    run_sections(cube=cube, vector=vector, blocks=3, marks=marks, seen=seen)
    assert seen[first : first + joined].tolist() == [18 * joined] * joined


def test_records_pass_through_the_small_memory_as_c_lays_them_out():
    common = "note = pl.struct('Note', a=pl.const(0, pl.DT_INT32), b=[0.0, 0.0], c=0)"
    vector = f"""
        me = pl.get_subblock_idx()
        note.a, note.b, note.c = me + 1, [0.5, me + 0.5], -3 << 40
        pl.ssbuf_store(note, 24 * me)
        {event("set", 0)}
    """
    cube = f"""
        {event("wait", 0)}
        for i in pl.range(2):
            pl.ssbuf_load(note, 24 * i)
            out[i, 0], out[i, 1], out[i, 2] = note.a, note.b[1], note.c
    """
    out = np.zeros((2, 3), np.float32)
    run_sections(common=common, cube=cube, vector=vector, out=out)
    assert out.tolist() == [[1, 0.5, -3 << 40], [2, 1.5, -3 << 40]]


def test_a_lost_event_names_each_cores_line():
    vector = f"if pl.get_subblock_idx() == 0:\n    {event('set', 1)}\n{event('wait', 2)}"
    with pytest.raises(simtjit.KernelFault) as caught:
        run_sections(cube=f"{event('wait', 1)}\n{event('set', 2)}", vector=vector, blocks=2, x=np.zeros(1, np.int64))
    text = str(caught.value)
    assert (caught.value.kind, caught.value.lineno, caught.value.block) == ("deadlock", 4, 0)
    assert "event 1 from vector core 1" in text and "block 0, Cube core" in text
    assert f":9: {event('wait', 2)}  (block 0 vector core 0, block 0 vector core 1, block 1 vector core 0" in text


def test_a_barrier_that_a_core_skips_is_a_deadlock():
    with pytest.raises(simtjit.KernelFault, match=r"deadlock.*barrier"):
        run_sections(cube="pass", vector="pl.system.sync_all()", blocks=2, x=np.zeros(1, np.int64))


def test_a_fault_names_its_core():
    with pytest.raises(simtjit.KernelFault, match="block 1, vector core 1"):
        run_sections(cube="pass", vector="x[pl.get_block_idx()] = 1", blocks=2, x=np.zeros(3, np.int64))


def test_an_endless_exchange_can_be_stopped():
    cube, vector = (f"while True:\n    {event('set', 0)}\n    {event('wait', 0)}" for _ in range(2))
    with simtjit.options(timeout=0.3), pytest.raises(simtjit.KernelFault, match="timeout"):
        run_sections(cube=cube, vector=vector, x=np.zeros(1, np.int64))


@pytest.mark.parametrize(
    "sections, message",
    [
        ({"vector": event("wait", 0)}, "only a vector core"),
        ({"cube": event("wait", 0)}, "only a Cube core"),
        ({"cube": "pl.system.sync_all()"}, "AIC_ONLY"),
        ({"vector": "pl.system.sync_all(core_type=pl.SyncCoreType.AIC_ONLY)"}, "AIV_ONLY"),
        ({"cube": event("set", 0, "INTER_SUBBLOCK"), "vector": "pass"}, "for vector cores"),
        ({"cube": event("set", 16), "vector": "pass"}, "0 to 15"),
        ({"cube": "place[1](x, 0)"}, "section_vector"),
        ({"cube": "with pl.section_vector():\n    pass"}, "both kinds"),
        ({"vector": "pl.load(on_chip(Mat, [16, 16], pl.DT_INT64, 0), x, [0, 0])"}, "section_cube"),
    ],
)
def test_refusals(sections, message):
    with pytest.raises(pl.PyptoProError, match=message):
        run_sections(**sections, x=np.zeros((16, 16), np.int64))
