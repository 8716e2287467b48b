"""The front end's entry point: a decorated function and the types of its arguments give a program."""

from __future__ import annotations

import ast
import enum
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from simtjit.frontend.python.captures import adopt
from simtjit.frontend.python.functions import SourceFunction
from simtjit.frontend.python.loops import Loops
from simtjit.frontend.python.objects import NeedsObjects
from simtjit.frontend.python.surprises import warn_of_surprises
from simtjit.frontend.python.syntax import Definition
from simtjit.frontend.python.unrolling import TracingBuilder
from simtjit.frontend.source import SHARED_BYTES, Assignment, Role, SourceLine, Translation
from simtjit.ir.nodes import Block
from simtjit.semantics.argument_types import ArgumentType, RecordType
from simtjit.semantics.context import TypingContext
from simtjit.semantics.cores import UB_BYTES_WITH_SIMT, Core
from simtjit.support.errors import Refusal


class PythonSource(SourceFunction):
    def translate(self, types: Sequence[ArgumentType], constants: Mapping[str, Any], marks: bool) -> Translation:
        has_records = any(isinstance(each, RecordType) for each in types)
        attempt = functools.partial(self._translate, types, constants, marks, has_records)
        try:
            translation, context = attempt(Core(self.auto_mutex))
        except NeedsObjects:
            translation, context = self._translate(types, constants, marks, True, Core(self.auto_mutex))
        if context.core.buffer.count > UB_BYTES_WITH_SIMT and context.launches_entries:
            translation, context = attempt(Core(self.auto_mutex, UB_BYTES_WITH_SIMT))
        if not marks:  # a tool's translation follows a plain one
            warn_of_surprises(translation.program, context)
        return translation

    def _translate(
        self, types: Sequence[ArgumentType], constants: Mapping[str, Any], marks: bool, tracks_objects: bool, core: Core
    ) -> tuple[Translation, TypingContext]:
        root = Block()
        builder = TracingBuilder(root.body, self.position)
        context = TypingContext(builder, self.dialect, simt=False, core=core, tracks_objects=tracks_objects)
        context.shared_bytes = constants.get(SHARED_BYTES, 0)
        translator = Loops(context, constants, marks)
        context.run_on_pipe = translator.run_on_pipe
        named = zip(self.signature.parameters, types, strict=True)
        declared = {name: each.declare(builder, name) for name, each in named}
        translator.originals = {name: each.item for name, each in declared.items() if isinstance(each.item, enum.Enum)}
        try:
            arguments = {name: adopt(each.item, context, name) for name, each in declared.items()}
            if self.role is Role.OUTER:
                translator.run_kernel(self, arguments, root)
            else:
                translator.run_threads(self, arguments, None)
                builder.jump(root)
        except Refusal as refusal:
            raise self.dialect.compile_error(refusal, self.position) from None
        variables = translator.variables
        translation = Translation(
            self.program((parameter for each in declared.values() for parameter in each.parameters), root),
            translator.captures.is_unchanged,
            lambda: (Assignment(*key, item) for key, item in variables.items()),
            functools.partial(_statements, translator.definitions.values()),
        )
        return translation, context


def _statements(definitions: Iterable[Definition]) -> Iterator[SourceLine]:
    for definition in definitions:
        for node in itertools.islice(ast.walk(definition.node), 1, None):
            if isinstance(node, ast.stmt) and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                yield SourceLine(definition.filename, node.lineno, definition.lines[node.lineno - 1])
