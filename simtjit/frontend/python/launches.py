"""The bodies of kernels, and the SIMT code that an outer kernel starts."""

from __future__ import annotations

import math
from typing import Any

from simtjit.frontend.python.frames import CallFrame
from simtjit.frontend.python.functions import SourceFunction
from simtjit.frontend.python.inlining import Arguments
from simtjit.frontend.python.members import Members
from simtjit.frontend.python.subscripts import PendingLaunch
from simtjit.frontend.source import Role
from simtjit.ir.nodes import Threads
from simtjit.ops.threads import MAX_THREADS
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import (
    DynamicShapeUnsupported,
    InvalidOperation,
    InvalidShape,
    InvalidVal,
    NotSupported,
    OutOfRange,
)


class Launches(Members):
    def run_kernel(self, function: SourceFunction, arguments: Arguments, target: Any) -> None:
        """Translate the body of a function that returns nothing. `return` jumps to `target`."""

        def leave(item: Any) -> None:
            if item is not None:
                raise Refusal(NotSupported, "a kernel returns nothing", "store the result in an array argument")
            self.builder.jump(target)

        function.check_signature()
        if not function.dialect.has_numpy_dtypes and isinstance(function.annotation("return"), DType):
            raise Refusal(NotSupported, f"`{function.name}` returns nothing", "remove the return annotation")
        caller = self.builder.position if self.frames else None
        frame = CallFrame(
            function.function,
            self.definition_of(function.function),
            caller,
            leave,
            function.surroundings,
            function.captured,
        )
        with self.entered(frame, function.dialect, isinstance(target, Threads)):
            self.run_body(arguments, self.originals if caller is None else None)

    def run_threads(self, function: SourceFunction, arguments: Arguments, shape: tuple[int, int, int] | None) -> None:
        self.context.launches_entries = function.role is Role.ENTRY
        threads = Threads(self.builder.position, shape, function.max_threads)
        with self.builder.inside(threads.body):
            self.run_kernel(function, arguments, threads)
        self.builder.region.statements.append(threads)

    def launch(self, launch: PendingLaunch, args: list[Any], kwargs: Arguments) -> None:
        function, sizes = launch.function, launch.sizes
        if self.context.simt:
            raise Refusal(NotSupported, "SIMT code cannot launch a kernel", "launch it from the host")
        if function.role is not Role.ENTRY:
            advice = 'decorate it with `@pl.vector_function(mode="simt", max_threads=N)`'
            raise Refusal(
                InvalidVal, f"`{function.name}` is {function.role.value}, and cannot be launched here", advice
            )
        if not self.context.core.in_section or self.context.core.is_cube:
            raise Refusal(
                InvalidOperation, "a SIMT launch needs a vector section", "put it under `with pl.section_vector():`"
            )
        if not 1 <= len(sizes) <= 3 or not all(type(size) is int and 1 <= size <= MAX_THREADS for size in sizes):
            raise Refusal(InvalidShape, f"a launch takes one to three constant integers from 1 to {MAX_THREADS}")
        if math.prod(sizes) > function.max_threads:
            problem = f"{math.prod(sizes)} threads are more than `{function.name}` allows"
            raise Refusal(OutOfRange, problem, f"its `max_threads` is {function.max_threads}")
        arguments = self.simt_arguments(function, args, kwargs)
        for name, item in arguments.items():
            if isinstance(item, ArrayView) and not all(isinstance(size, int) for size in item.shape):
                advice = "annotate the axis as `pl.STATIC`, or with its size"
                raise Refusal(DynamicShapeUnsupported, f"`{name}` of `{function.name}` needs a static shape", advice)
        self.context.use_on("V", *arguments.values())
        skipped, self.context.skipped = self.context.skipped, None
        x, y, z = (*sizes, 1, 1)[:3]
        self.run_threads(function, arguments, (x, y, z))
        self.context.skipped = skipped
