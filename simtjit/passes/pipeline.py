"""The order of the passes. Each optimisation has a name in the `disable` option."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from simtjit.ir.nodes import Program, applies
from simtjit.ir.verify import verify
from simtjit.passes.butterflies import fuse_butterflies
from simtjit.passes.dead_code import remove_dead_code
from simtjit.passes.expand import expand
from simtjit.passes.hints import add_hints
from simtjit.passes.hoisting import hoist
from simtjit.passes.narrowing import narrow
from simtjit.passes.ramps import make_ramps
from simtjit.passes.segments import serialise_segments
from simtjit.passes.selects import branches_to_selects
from simtjit.passes.simplify import simplify
from simtjit.passes.single_lane import scalarise_single_lanes
from simtjit.passes.sinking import sink_stores
from simtjit.passes.speculation import speculate
from simtjit.passes.uniformity import Uniformity
from simtjit.passes.unrolling import unroll_shuffle_loops
from simtjit.passes.versions import Ordinary, takes_shape_from_launch

# Each pass, and the optimisations that it is part of.
PASSES: list[tuple[Callable[[Program], Program], set[str]]] = [
    (remove_dead_code, set()),
    (simplify, {"ranges"}),  # checks that cannot fail would keep a branch from becoming a select
    (unroll_shuffle_loops, {"ranges", "unrolling"}),
    (sink_stores, {"uniformity", "strides", "sinking"}),
    (branches_to_selects, {"selects"}),
    (simplify, {"ranges"}),
    (speculate, {"uniformity", "strides", "speculation"}),
    (serialise_segments, {"uniformity", "segments"}),
    (fuse_butterflies, {"butterflies"}),
    (scalarise_single_lanes, {"uniformity", "strides"}),
    (make_ramps, {"uniformity", "strides"}),
    (narrow, {"ranges", "narrowing"}),
    (remove_dead_code, set()),
    (hoist, {"uniformity", "hoisting"}),
    (add_hints, {"strides"}),
]
ONLY_IF_ORDINARY = {"unrolling", "sinking", "speculation", "segments", "hoisting"}  # elsewhere, not worth compiling


class Versions(NamedTuple):
    general: Program
    usual: Program | None  # for launches that are `ordinary`
    ordinary: Ordinary


def optimise(program: Program, disabled: Collection[str], ordinary: Ordinary) -> Versions:
    if "versions" in disabled or not takes_shape_from_launch(program):
        only = _run_passes(expand(program), disabled)
        if "versions" in disabled or not _gathers_from_arguments(only):
            return Versions(only, None, ordinary)
    usual = _run_passes(expand(ordinary.assumed(program), ordinary.block, is_ordinary=True), disabled)
    return Versions(_run_passes(expand(program), {*disabled, *ONLY_IF_ORDINARY}), usual, ordinary)


def _run_passes(program: Program, disabled: Collection[str]) -> Program:
    results: dict[Callable[[Program], Program], Program] = {}
    for run, names in PASSES:
        if names.isdisjoint(disabled) and results.get(run) is not program:  # a pass with no work returns its input
            results[run] = program = run(program)
    verify(program)
    return program


def _gathers_from_arguments(program: Program) -> bool:
    """Where the block's shape is a constant, narrower offsets are all that a second copy can gain."""
    uniformity, ramps = Uniformity(program), {node.result for node in applies(program.root) if node.op == "ramp"}
    offsets = (node.operands[0] for node in applies(program.root) if node.attrs.get("memory") in program.parameters)
    return any(offset not in ramps and not uniformity.is_uniform(offset) for offset in offsets)
