import numpy as np
import pytest

import simtjit.language as pl
from tests.library.pypto.support import run_outer
from tests.support import define
from tests.tools.sanitizer.support import errors_of, findings_of, twins

pytestmark = pytest.mark.usefixtures("engine")

flag = define(
    """
    def flag(first, second, number=0):
        pl.system.sync_src(set_pipe=first, wait_pipe=second, event_id=number)
        pl.system.sync_dst(set_pipe=first, wait_pipe=second, event_id=number)
    """
)["flag"]
NAMES = {"flag": flag, **pl.PipeType.__members__}
GROUP = "ring = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addrs=0, depth=2"
BUGS = {
    "a launch after a load": """
        pl.load(t, x, [0, 0])
        flag(MTE2, V)  # fix
        bump[64](t)
    """,
    "a store after a launch": """
        pl.expands(t, 1.0)
        bump[64](t)
        flag(V, MTE3)  # fix
        pl.store(out, t, [0, 0])
    """,
    "a flag between the wrong pipes": """
        pl.load(t, x, [0, 0])
        flag(MTE3, MTE2)  # bug
        flag(MTE2, V)  # fix
        flag(V, MTE3)
        pl.store(out, t, [0, 0])
    """,
    "a flag that is raised too early": """
        pl.load(t, x, [0, 0])  # fix
        pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=1)
        pl.load(t, x, [0, 0])  # bug
        pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=1)
        pl.exp(t, t)
    """,
    "a Tile that is loaded again while it is being stored": """
        for row in pl.range(4):
            pl.load(t, x, [row, 0])
            flag(MTE2, MTE3)
            pl.store(out, t, [row, 0])
            flag(MTE3, MTE2)  # fix
    """,
    "the scalar unit reads": """
        pl.load(t, x, [0, 0])
        pl.system.bar_mte2()  # bug
        pl.system.bar_all()  # fix
        out[0, 0] = t[0, 3]
    """,
    "a Tile under another name and dtype": """
        pl.load(t, x, [0, 0])
        pl.expands(tile(1, 64, 224, pl.DT_FP16), 0.0)  # bug
        pl.expands(tile(1, 64, 256, pl.DT_FP16), 0.0)  # fix
    """,
    "mutexes by hand": """
        pl.system.mutex_lock(pipe=MTE2, mutex_id=3)
        pl.load(t, x, [0, 0])
        pl.system.mutex_unlock(pipe=MTE2, mutex_id=3)
        pl.system.mutex_lock(pipe=V, mutex_id=4)  # bug
        pl.system.mutex_lock(pipe=V, mutex_id=3)  # fix
        bump[64](t)
    """,
    **{
        f"a group with mutex_ids={ids}": f"""
            {GROUP})  # bug
            {GROUP}, mutex_ids={ids})  # fix
            for row in pl.range(4):
                slot = ring.next()
                pl.set_validshape(slot, [1, 61])
                pl.load(slot, x, [row, 0])
                bump[64](slot)
                slot[0, 0] = pl.getval(slot, 1)
                pl.store(out, slot, [row, 0])
        """
        for ids in ("[0, 1]", "'auto'")
    },
}


def launcher(body, blocks=1):
    x, out = np.ones((2, 4, 64), np.float32)
    return lambda: run_outer("t = tile(1, 64, 0)\n" + body, blocks, NAMES, x=x, out=out)


@pytest.mark.parametrize("name", BUGS)
def test_a_missing_flag_is_found_and_its_repair_is_silent(name):
    buggy, repaired = map(launcher, twins(BUGS[name]))
    assert set(errors_of(buggy)) == {"missing-pipe-sync"}
    assert findings_of(repaired) == []


def test_the_finding_names_the_tile_and_the_pipes():
    (found,) = findings_of(
        launcher("mine = tile(2, 32, 512)\npl.expands(mine, 1.0)\npl.store(out, mine[1:2, :], [0, 0])")
    )
    assert (found.array, found.index, found.lineno, found.other_lineno, found.count) == ("mine", (1, 0), 7, 6, 32)
    assert "set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3" in str(found)


def test_what_a_load_leaves_undefined_must_not_be_stored():
    body = "pl.expands(t, 0.0)\nflag(V, MTE2)\npl.set_validshape(t, [1, 5])\npl.load(t, x, [0, 0])\nflag(MTE2, MTE3)\n"
    kinds = [errors_of(launcher(f"{body}pl.set_validshape(t, [1, {n}])\npl.store(out, t, [0, 0])")) for n in (5, 6)]
    assert kinds == [[], ["uninitialized-read"]]


def test_cores_race_through_their_copies():
    body = "pl.expands(t, {})\nflag(V, MTE3)\npl.store(out, t, [{}, 0])"
    core = "pl.get_block_idx()"
    runs = [findings_of(launcher(body.format(*each), 2)) for each in ((core, 0), ("7.0", 0), (core, core))]
    assert [[each.kind for each in run] for run in runs] == [["race"], ["same-value-race"], []]


@pytest.mark.parametrize("written, kinds", [(32, []), (31, ["uninitialized-read"])])
@pytest.mark.parametrize(
    "dtype, work",
    [("FP32", "pl.sort32(result, a, numbers)"), ("UINT32", "pl.histogram(result, a, key, is_msb=True)")],
)
def test_an_undefined_element_spoils_the_order_and_the_counts_of_the_others(dtype, work, written, kinds):
    body = f"""
a, result = tile(1, 32, 1024, pl.DT_{dtype}), tile(1, 256, 2048, pl.DT_{dtype})
numbers, key = tile(1, 32, 4096, pl.DT_UINT32), tile(3, 32, 8192, pl.DT_UINT8)
pl.fill_index(numbers, 0)
pl.expands(a[:, :{written}], 1)
{work}
flag(V, MTE3)
pl.store(out, result[:, :8], [0, 0])"""
    assert errors_of(launcher(body)) == kinds
