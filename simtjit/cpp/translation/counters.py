"""Finds a C++ loop that is a Python `for` over a range: it tests a counter, to which each trip adds the same."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from simtjit.ir.nodes import Apply, If, Jump, Loop, Value, known_integer, outputs_of, walk
from simtjit.ops.arithmetic import Add, Subtract
from simtjit.ops.compare import Ordering
from simtjit.ops.convert import Convert


def put_counter_first(loop: Loop, jumps: Sequence[Jump], definitions: Mapping[Value, Apply]) -> None:
    def unconverted(value: Value) -> Value:
        while value in definitions and definitions[value].is_a(Convert):
            value = definitions[value].operands[0]
        return value

    def is_invariant(value: Value) -> bool:
        made = definitions.get(value)
        return value not in inside or (made is not None and made.is_pure and all(map(is_invariant, made.operands)))

    def steps(counter: Value, following: Value) -> bool:
        made = definitions.get(unconverted(following))
        if made is None or not made.is_a(Add, Subtract) or unconverted(made.operands[0]) is not counter:
            return False
        return known_integer(made.operands[1]) != 0 and is_invariant(made.operands[1])

    test = definitions.get(loop.body.end.condition) if isinstance(loop.body.end, If) else None
    if test is None or not test.is_a(Ordering) or not jumps:
        return
    inside = {value for node in walk(loop) for value in outputs_of(node)}
    for place, value in enumerate(loop.values):
        is_tested = value.dtype.integer and value in map(unconverted, test.operands)
        if is_tested and all(steps(value, jump.operands[place]) for jump in jumps):
            for values in (loop.values, loop.initial, *(jump.operands for jump in jumps)):
                values.insert(0, values.pop(place))
            loop.counted = True
            return
