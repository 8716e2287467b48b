"""The front end's entry point: a decorated function and the types of its arguments give a program."""

from __future__ import annotations

import ast
import enum
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from simtjit.frontend.python.captures import adopt
from simtjit.frontend.python.functions import SourceFunction
from simtjit.frontend.python.loops import Loops
from simtjit.frontend.python.objects import NeedsObjects
from simtjit.frontend.python.surprises import warn_of_surprises
from simtjit.frontend.python.syntax import Definition
from simtjit.frontend.python.unrolling import TracingBuilder
from simtjit.frontend.source import SHARED_BYTES, Assignment, Role, SourceLine, Translation
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Block, Jump, nodes_of, walk
from simtjit.semantics.argument_types import ArgumentType, RecordType
from simtjit.semantics.context import TypingContext
from simtjit.semantics.cores import UB_BYTES_WITH_SIMT, Cluster, Core, Plan, Replan
from simtjit.support.dtypes import INT64
from simtjit.support.errors import CompileError, Refusal


class PythonSource(SourceFunction):
    def translate(self, types: Sequence[ArgumentType], constants: Mapping[str, Any], marks: bool) -> Translation:
        plan, tracks_objects = Plan(), any(isinstance(each, RecordType) for each in types)
        while True:
            try:
                translation, context = self._translate(types, constants, marks, tracks_objects, plan)
                break
            except NeedsObjects:
                assert not tracks_objects
                tracks_objects = True
            except Replan as wish:
                plan = wish.plan
        if not marks:  # a tool's translation follows a plain one
            warn_of_surprises(translation.program, context)
        return translation

    def _translate(
        self, types: Sequence[ArgumentType], constants: Mapping[str, Any], marks: bool, tracks_objects: bool, plan: Plan
    ) -> tuple[Translation, TypingContext]:
        root, cluster = Block(), Cluster(plan, self.auto_mutex)
        builder = TracingBuilder(root.body, self.position)
        context = TypingContext(builder, self.dialect, simt=False, tracks_objects=tracks_objects)
        context.shared_bytes = constants.get(SHARED_BYTES, 0)
        translator = Loops(context, constants, marks)
        named = zip(self.signature.parameters, types, strict=True)
        declared = {name: each.declare(builder, name) for name, each in named}
        translator.originals = {name: each.item for name, each in declared.items() if isinstance(each.item, enum.Enum)}
        try:
            arguments = {name: adopt(each.item, context, name) for name, each in declared.items()}
            if self.role is Role.OUTER:
                for context.core in _each_core(builder, cluster):
                    translator.run_kernel(self, arguments, root)
            else:
                translator.run_threads(self, arguments, None)
                builder.jump(root)
        except Refusal as refusal:
            raise self.dialect.compile_error(refusal, self.position) from None
        except CompileError:
            cluster.end_survey()  # a skipped section may have set a name
            raise
        cluster.end_survey()
        if cluster.lack is not None:
            raise self.dialect.compile_error(*cluster.lack)
        reached = min(max(each.count for each in cluster.buffers), plan.usable_bytes)
        if context.launches_entries and reached > UB_BYTES_WITH_SIMT:
            raise Replan(plan._replace(usable_bytes=UB_BYTES_WITH_SIMT))
        program = self.program((parameter for each in declared.values() for parameter in each.parameters), root)
        variables = translator.variables
        translation = Translation(
            replace(program, cores=plan.cores),
            translator.captures.is_unchanged,
            lambda: (Assignment(*key, item) for key, item in variables.items()),
            functools.partial(_statements, translator.definitions.values()),
        )
        return translation, context


def _each_core(builder: Builder, cluster: Cluster) -> Iterator[Core]:
    """Have the builder build each core's code in turn, on its own side of a branch."""
    names = cluster.plan.cores
    number = builder.apply("geometry", INT64, name="core") if len(names) > 1 else None
    for place, name in enumerate(names):
        region = builder.region
        if number is not None and name != names[-1]:
            branch = builder.branch(builder.compare("eq", number, place))
            region, builder.region = branch.then, branch.otherwise
        with builder.inside(region):
            yield Core(cluster, name)
        for node in (each for top in nodes_of(region) for each in walk(top)) if name else ():
            if not isinstance(node, (Block, Jump)):
                node.position = replace(node.position, core=name)


def _statements(definitions: Iterable[Definition]) -> Iterator[SourceLine]:
    for definition in definitions:
        for node in itertools.islice(ast.walk(definition.node), 1, None):
            if isinstance(node, ast.stmt) and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                yield SourceLine(definition.filename, node.lineno, definition.lines[node.lineno - 1])
