"""A second front end needs only `Source`. This one has no Python function behind it."""

import inspect

import numpy as np
import pytest

import simtjit
from simtjit.execution.launch import Problem
from simtjit.frontend.source import Role, Source, SourceLine, Translation
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Block, Threads
from simtjit.semantics.dialects import RELAXED
from simtjit.support.dtypes import INT64
from simtjit.support.errors import Position
from tests.support import kernel_of

OUTSIDE = Problem("index", "{} is not below {}", "")


class Fill(Source):
    """`out[thread >> shift] = value + thread`, for a contiguous array with one axis."""

    name, role, dialect, max_threads = "fill", Role.RELAXED, RELAXED, 64
    position = Position("fill.toy", 1, 0, "out <- value", "fill")
    signature = inspect.signature(lambda out, value: None)

    def __init__(self, shift=0):
        self.shift = shift

    def translate(self, types, constants, marks):
        root, threads, shift = Block(), Threads(self.position, None, self.max_threads), self.shift
        builder = Builder(root.body, self.position)
        out, value = (each.declare(builder, name) for each, name in zip(types, self.signature.parameters, strict=True))
        with builder.inside(threads.body):
            thread = builder.apply("global_thread_idx", INT64)
            index, total = builder.binary("shift_right", thread, shift), builder.binary("add", thread, value.item.value)
            builder.effect("require_below", index, out.parameter.length, **OUTSIDE._asdict())
            memory = out.parameter.memory
            builder.effect("store", index, builder.convert(total, memory.dtype), memory=memory)
            builder.jump(threads)
        root.body.statements.append(threads)
        builder.jump(root)
        lines = [SourceLine("fill.toy", 1, self.position.text), SourceLine("fill.toy", 2, "unreached")]
        program = self.program([out.parameter, value.parameter], root)
        return Translation(program, lambda: self.shift == shift, statements=lambda: lines)


def test_it_launches_and_is_translated_again_when_it_changes(engine):
    k, out = simtjit.Kernel(source := Fill()), np.zeros(50, np.int32)
    k[40](out, 1), k[40](out, 2)
    source.shift = 2
    k[40](value=3, out=out)
    assert out.tolist() == [3 + 4 * j + 3 for j in range(10)] + [2 + j for j in range(10, 40)] + [0] * 10


def test_a_fault_names_its_line(engine):
    with pytest.raises(simtjit.KernelFault, match=r"(?s)fill\.toy:1.*7 is not below 7.*out <- value"):
        simtjit.Kernel(Fill())[32](np.zeros(7, np.float32), 1)


def test_the_tools_see_it():
    out = np.zeros(64, np.int32)
    with simtjit.profile() as profile:
        simtjit.Kernel(Fill())[64](out, 1)
    lines = profile.launches[0].source_lines
    assert [(line.lineno, line.runs > 0) for line in lines] == [(1, True), (2, False)]
    with pytest.raises(simtjit.HazardError, match=r"out\[0\]"), simtjit.options(sanitize=True):
        simtjit.Kernel(Fill(shift=6))[128](out, 1)
    assert "store(" in simtjit.Kernel(Fill()).inspect(out, 1).ir


def test_python_code_cannot_call_it():
    with pytest.raises(simtjit.CompileError, match="`fill` is not written in Python"):
        kernel_of("x", "fill(x, 1)", fill=simtjit.Kernel(Fill()))[1](np.zeros(1, np.int32))
