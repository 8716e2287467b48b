import pytest

from simtjit.dtypes import INT32, INT64
from simtjit.errors import Position
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Block, Program, Value, constant
from simtjit.ir.verify import MalformedProgram, verify


def program_passing(dtype, leaks):
    root, inner = Block(), Block(values=[Value(INT64)])
    builder = Builder(root.body, Position("k.py", 1, 0, "", "k"))
    with builder.inside(inner.body):
        total = builder.binary("add", constant(1, dtype), 2)
        builder.jump(inner, [total])
    root.body.statements.append(inner)
    builder.binary("add", total if leaks else inner.values[0], 1)
    builder.jump(root)
    return Program("k", builder.position, [], root, 1, frozenset())


def test_a_value_leaves_its_region_only_by_a_jump_of_the_right_dtype():
    verify(program_passing(INT64, leaks=False))
    with pytest.raises(MalformedProgram, match="out of its scope"):
        verify(program_passing(INT64, leaks=True))
    with pytest.raises(MalformedProgram, match="do not match"):
        verify(program_passing(INT32, leaks=False))
