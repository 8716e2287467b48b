"""Passes trust what an operation says of itself, so each claim is held against its reference."""

import numpy as np
import pytest

from simtjit.ir.nodes import Apply, Value
from simtjit.ops import OPS
from simtjit.passes.strides import Strides
from simtjit.support.dtypes import BOOL, INT32, INT64
from tests.ir.test_verify import HERE

LARGE, SMALL = (np.random.default_rng(0).integers(-limit, limit, (2, 32)) for limit in (2**62, 1000))
COUNTS = np.arange(32)


def having(trait):
    return pytest.mark.parametrize(
        "op", [op for op in OPS.values() if type(getattr(op, trait)) is int or getattr(op, trait)], ids=repr
    )


def result_of(op, dtype, left, right):
    kinds = op.signature.operands
    lanes = [COUNTS % 3 == 0] * (kinds[0] is BOOL) + [each.astype(dtype.numpy) for each in (left, right)]
    operands = tuple(Value(BOOL if kind is BOOL else dtype) for kind in kinds)
    node = Apply(op, operands, Value(BOOL if op.signature.result is BOOL else dtype), op.Attrs(), HERE)
    return op.reference(None, node, *lanes[: len(kinds)]).tolist()


@having("commutes")
def test_commutes(op):
    assert result_of(op, INT64, *LARGE) == result_of(op, INT64, *LARGE[::-1])


@having("right_identity")
def test_right_identity(op):
    assert result_of(op, INT64, LARGE[0], np.full(32, op.right_identity)) == LARGE[0].tolist()


@having("keeps_low_bits")
def test_keeps_low_bits(op):
    right = COUNTS if "shift" in op.name else LARGE[1]
    assert [*map(INT32.wrap, result_of(op, INT64, LARGE[0], right))] == result_of(op, INT32, LARGE[0], right)


@having("ignores_width")
def test_ignores_width(op):
    right = COUNTS if "shift" in op.name else SMALL[1]
    assert result_of(op, INT64, SMALL[0], right) == result_of(op, INT32, SMALL[0], right)


def test_whatever_an_engine_can_run_has_a_signature():
    runnable = [op for op in OPS.values() if hasattr(op, "lower")]
    assert [op for op in runnable if op.signature is None] == []


def test_each_stride_rule_names_an_operation():
    assert {name.removeprefix("rule_") for name in dir(Strides) if name.startswith("rule_")} <= OPS.keys()
