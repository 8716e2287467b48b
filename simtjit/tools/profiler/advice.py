"""Advice about a launch's shape. Each is given only if the model says that following it would gain."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from simtjit.execution.launch import MAX_WARPS
from simtjit.tools.profiler import model
from simtjit.tools.profiler.model import Work

WORTHWHILE = 0.8  # of the estimate, or less


def _estimate(work: Work) -> float:
    return sum(model.breakdown(work).values())


def advice_on(work: Work, cores: int, warps: int, loops: bool) -> Iterator[str]:
    """A block has `warps`. If its threads have `loops`, more threads could share their trips."""
    goal, busy = WORTHWHILE * _estimate(work), work.cores
    mean = work.counts.mean(axis=0, keepdims=True)
    if work.blocks < cores and (loops or warps > 1):
        # With no loop to share, only smaller blocks can reach more cores.
        blocks = cores if loops else min(cores, work.blocks * warps)
        kept = [*range(-(-warps * work.blocks // blocks)), -1]
        spread = mean * work.blocks / blocks if loops else mean[:, kept]
        if _estimate(work._replace(counts=spread, blocks=blocks, cores=blocks)) < goal:
            how = "share the loops' trips among more blocks" if loops else "launch more blocks of fewer threads"
            yield f"{cores - work.blocks} of {cores} cores are idle; {how}"
    if _estimate(work._replace(blocks=busy)) < goal:
        yield f"starting {work.blocks:,} blocks is costly; launch fewer that each do more"
    merges = work.blocks >= 2 * cores
    if 0 < warps <= MAX_WARPS // 4 and (loops or merges):
        wider = np.concatenate([np.repeat(work.counts[:, :-1], 2, axis=1) / 2, work.counts[:, -1:]], axis=1)
        if _estimate(work._replace(counts=wider)) < goal:
            few = f"{warps} warp{'s' * (warps > 1)}"
            how = "launch fewer blocks of more threads" if merges else "share the loops' trips among more threads"
            yield f"a core runs one block at a time, and {few} cannot hide latency; {how}"
    if _estimate(work._replace(counts=mean)) < goal:
        times = np.sum([each for name, each in model.times_of_cores(work, model.CHIP).items() if name != "launch"], 0)
        excess, rounds = times.max() / times.mean(), -(-work.blocks // busy)
        if rounds * busy / work.blocks >= 0.9 * excess:
            last = f"only {work.blocks % busy} of {busy} cores have a last block"
            yield f"{last}; share the work among a multiple of {busy}"
        else:
            yield f"the blocks are uneven: one core works {excess:.1f} times as long as the average"
