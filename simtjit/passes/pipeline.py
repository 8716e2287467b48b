"""The order of the passes. Each optimisation has a name in the `disable` option."""

from __future__ import annotations

from collections.abc import Callable, Collection

from simtjit.ir.nodes import Program
from simtjit.ir.verify import verify
from simtjit.passes.butterflies import fuse_butterflies
from simtjit.passes.dead_code import remove_dead_code
from simtjit.passes.expand import expand
from simtjit.passes.guards import skip_guarded_warps
from simtjit.passes.hints import mark_gathers, mark_streams, mark_windows
from simtjit.passes.hoisting import hoist_scalars
from simtjit.passes.locals import promote_locals, spread_locals
from simtjit.passes.narrowing import narrow
from simtjit.passes.ramps import make_ramps
from simtjit.passes.reciprocals import use_reciprocals
from simtjit.passes.segments import serialise_segments
from simtjit.passes.selects import branches_to_selects
from simtjit.passes.simplify import simplify
from simtjit.passes.single_lane import scalarise_single_lanes
from simtjit.passes.sinking import sink_stores
from simtjit.passes.speculation import speculate
from simtjit.passes.stairs import find_stairs
from simtjit.passes.unrolling import unroll_loops
from simtjit.passes.versions import Assumptions
from simtjit.passes.warp_loops import cut_at_barriers

# Each pass, with the optimisation that it makes and then those that it builds on.
PASSES: list[tuple[Callable[[Program], Program], tuple[str, ...]]] = [
    (remove_dead_code, ()),
    (simplify, ("ranges",)),  # checks that cannot fail would keep a branch from becoming a select
    (unroll_loops, ("unrolling", "ranges")),
    (promote_locals, ("promotion", "ranges")),
    (spread_locals, ()),
    (sink_stores, ("sinking", "uniformity", "strides")),
    (branches_to_selects, ("selects",)),
    (simplify, ("ranges",)),
    (speculate, ("speculation", "uniformity", "strides")),
    (serialise_segments, ("segments", "uniformity")),
    (fuse_butterflies, ("butterflies",)),
    (scalarise_single_lanes, ("single_lane", "uniformity", "strides")),
    (make_ramps, ("strides", "uniformity")),
    (find_stairs, ("stairs", "strides", "uniformity", "ranges")),
    (use_reciprocals, ("reciprocals", "ranges")),
    (narrow, ("narrowing", "ranges")),
    (remove_dead_code, ()),
    (hoist_scalars, ("hoisting", "uniformity")),
    (mark_gathers, ("gathers", "strides")),
    (mark_windows, ("windows", "strides")),
    (mark_streams, ("prefetch",)),
    (cut_at_barriers, ("warp_loops", "uniformity")),
    (skip_guarded_warps, ("guards", "strides")),
]
# In the general copy, these are not worth their compile time.
ONLY_IF_SPECIALISED = {
    *("unrolling", "promotion", "sinking", "speculation", "segments", "stairs"),
    *("hoisting", "warp_loops", "guards", "gathers", "windows", "prefetch"),
}


def optimise(program: Program, disabled: Collection[str], assumptions: Assumptions | None) -> Program:
    """Without `assumptions`, make the general copy."""
    if is_stopgap(disabled, assumptions):
        disabled = {*disabled, *ONLY_IF_SPECIALISED}
    return _run_passes(expand(program, assumptions), disabled)


def is_stopgap(disabled: Collection[str], assumptions: Assumptions | None) -> bool:
    """The general copy is built to compile quickly, unless it is the only one."""
    return assumptions is None and "versions" not in disabled


def _run_passes(program: Program, disabled: Collection[str]) -> Program:
    results: dict[Callable[[Program], Program], Program] = {}
    for run, names in PASSES:
        # A pass with no work returns its input.
        if not any(name in disabled for name in names) and results.get(run) is not program:
            results[run] = program = run(program)
    verify(program)
    return program
