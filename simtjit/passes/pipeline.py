"""The order of the passes. Each optimisation has a name in the `disable` option."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from simtjit.dtypes import INT64, WARP_SIZE
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Block, Program, Threads, applies, walk
from simtjit.ir.verify import verify
from simtjit.passes.dead_code import remove_dead_code
from simtjit.passes.expand import expand
from simtjit.passes.narrowing import narrow
from simtjit.passes.selects import branches_to_selects
from simtjit.passes.simplify import simplify
from simtjit.passes.single_lane import scalarise_single_lanes
from simtjit.passes.strides import make_ramps
from simtjit.passes.uniformity import Uniformity

# Each pass, and the optimisations that it is part of.
PASSES: list[tuple[Callable[[Program], Program], set[str]]] = [
    (remove_dead_code, set()),
    (simplify, {"ranges"}),  # checks that cannot fail would keep a branch from becoming a select
    (branches_to_selects, {"selects"}),
    (simplify, {"ranges"}),
    (scalarise_single_lanes, {"uniformity", "strides"}),
    (make_ramps, {"uniformity", "strides"}),
    (narrow, {"ranges", "narrowing"}),
    (remove_dead_code, set()),
]


def optimise(program: Program, disabled: Collection[str]) -> Program:
    general = _run_passes(expand(program, whole_rows=False), disabled)
    launch_has_shape = any(isinstance(node, Threads) and node.shape is None for node in walk(program.root))
    if launch_has_shape and {"uniformity", "strides"}.isdisjoint(disabled):
        aligned = _run_passes(expand(program, whole_rows=True), disabled)
        if _vector_operations(aligned) < _vector_operations(general):
            general = _by_block_shape(aligned, general)
    verify(general)
    return general


def _run_passes(program: Program, disabled: Collection[str]) -> Program:
    for run, names in PASSES:
        if names.isdisjoint(disabled):
            program = run(program)
    return program


def _vector_operations(program: Program) -> int:
    uniformity = Uniformity(program)
    results = (node.result for node in applies(program.root) if node.op != "ramp")
    return sum(result is not None and not uniformity.is_uniform(result) for result in results)


def _by_block_shape(aligned: Program, general: Program) -> Program:
    """Hold both versions in one program, so that a new block shape never needs a new compilation."""
    root = Block()
    builder = Builder(root.body, general.position)
    leftover = builder.binary("and", builder.apply("geometry", INT64, name="block_dim.x"), WARP_SIZE - 1)
    branch = builder.branch(builder.compare("eq", leftover, 0))
    for side, version in ((branch.then, aligned), (branch.otherwise, general)):
        side.statements.append(version.root)
        with builder.inside(side):
            builder.jump(root)
    return replace(general, root=root)
