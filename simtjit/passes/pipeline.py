"""The order of the passes. Each optimisation has a name in the `disable` option."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from simtjit.ir.nodes import Program, applies
from simtjit.ir.verify import verify
from simtjit.passes.dead_code import remove_dead_code
from simtjit.passes.expand import expand
from simtjit.passes.narrowing import narrow
from simtjit.passes.ramps import make_ramps
from simtjit.passes.selects import branches_to_selects
from simtjit.passes.simplify import simplify
from simtjit.passes.single_lane import scalarise_single_lanes
from simtjit.passes.speculation import speculate
from simtjit.passes.uniformity import Uniformity
from simtjit.passes.unrolling import unroll_shuffle_loops
from simtjit.passes.versions import Ordinary, takes_shape_from_launch

# Each pass, and the optimisations that it is part of.
PASSES: list[tuple[Callable[[Program], Program], set[str]]] = [
    (remove_dead_code, set()),
    (simplify, {"ranges"}),  # checks that cannot fail would keep a branch from becoming a select
    (unroll_shuffle_loops, {"ranges", "unrolling"}),
    (branches_to_selects, {"selects"}),
    (simplify, {"ranges"}),
    (speculate, {"uniformity", "strides", "speculation"}),
    (scalarise_single_lanes, {"uniformity", "strides"}),
    (make_ramps, {"uniformity", "strides"}),
    (narrow, {"ranges", "narrowing"}),
    (remove_dead_code, set()),
]
GROW_THE_CODE = {"unrolling", "speculation"}  # not worth their compile time in the general copy


class Versions(NamedTuple):
    general: Program
    usual: Program | None  # for launches that are `ordinary`
    ordinary: Ordinary


def optimise(program: Program, disabled: Collection[str], ordinary: Ordinary) -> Versions:
    if "versions" in disabled or not _gains_from_versions(program):
        return Versions(_run_passes(expand(program), disabled), None, ordinary)
    usual = _run_passes(expand(ordinary.assumed(program), ordinary.block, is_ordinary=True), disabled)
    return Versions(_run_passes(expand(program), {*disabled, *GROW_THE_CODE}), usual, ordinary)


def _run_passes(program: Program, disabled: Collection[str]) -> Program:
    for run, names in PASSES:
        if names.isdisjoint(disabled):
            program = run(program)
    verify(program)
    return program


def _gains_from_versions(program: Program) -> bool:
    """Where the block's shape is a constant, all there is to gain is narrower offsets into the arguments."""
    if takes_shape_from_launch(program):
        return True
    plain = make_ramps(simplify(expand(program)))
    uniformity, ramps = Uniformity(plain), {node.result for node in applies(plain.root) if node.op == "ramp"}
    offsets = (node.operands[0] for node in applies(plain.root) if node.attrs.get("memory") in program.parameters)
    return any(offset not in ramps and not uniformity.is_uniform(offset) for offset in offsets)
