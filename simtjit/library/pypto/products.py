"""The Cube core's matrix product."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from simtjit.ir.nodes import constant
from simtjit.library.pypto.library import SYSTEM, choices, expect, form
from simtjit.library.pypto.parts import Part, run
from simtjit.library.pypto.tiles import PHASE_MUTEX, as_tile, valid_shape
from simtjit.semantics import indexing
from simtjit.semantics.context import TypingContext
from simtjit.support.dtypes import BF16, BOOL, FP8, FP16, FP32, HF8, INT8, INT32, INT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidShape, InvalidType

AccPhase = choices("AccPhase", "Unspecified Partial Final")
STPhase = choices("STPhase", "Unspecified Partial Final")

MAX_SIZE = 4095
RESULTS = {
    **{(each, each): FP32 for each in (FP16, BF16, FP32, HF8)},
    **{(left, right): FP32 for left in FP8 for right in FP8},
    (INT8, INT8): INT32,
}


@contextmanager
def phased(context: TypingContext, pipe: str, phase: Any, kind: Any) -> Iterator[None]:
    """Phases order products and drains as a mutex would. They change no value."""
    is_phased = phase is not None and expect(phase, kind, "`phase`") is not kind.Unspecified
    for event in ("lock", "unlock"):
        if is_phased:
            context.builder.effect("pipe_event", constant(PHASE_MUTEX, INT64), event=event, pipes=(pipe,))
        if event == "lock":
            yield


def _require_room(context: TypingContext, size: Any, room: Any, name: str, of: str) -> None:
    limit = context.builder.binary("add", context.builder.binary("min", indexing.size_value(room), MAX_SIZE), 1)
    problem = f"the product's {name} is {{0}}, which is more than {of} or the Cube core's {MAX_SIZE} allows"
    advice = "m and k are the valid shape of the left Tile, and n the valid width of the right one"
    context.require_below(context.integer(size, "a size"), limit, "out-of-bounds", problem, advice)


def _multiply(context: TypingContext, acc: Any, left: Any, right: Any, bias: Any, phase: Any, adds: bool) -> None:
    roles = (acc, "the result", "Acc"), (left, "the left operand", "Left"), (right, "the right operand", "Right")
    result, *operands = (as_tile(*each).memory.dtype for each in roles)
    if RESULTS.get((operands[0], operands[1])) is not result:
        problem = f"the Cube core does not multiply {operands[0]} by {operands[1]} into {result}"
        raise Refusal(InvalidType, problem, "two floats of one dtype give float32, and two int8 give int32")
    (m, k), (_, n) = valid_shape(context, left), valid_shape(context, right)
    inputs = [Part(left, m, k), Part(right, k, n)]
    _require_room(context, m, acc.shape[0], "m", "the result Tile")
    _require_room(context, n, acc.shape[1], "n", "the result Tile")
    _require_room(context, k, right.shape[0], "k", "the right Tile")
    if not adds:
        builder = context.builder
        is_sound = builder.binary(
            "or", builder.compare("ne", k.value, 0), builder.compare("eq", builder.binary("min", m.value, n.value), 0)
        )
        context.require(is_sound, "out-of-bounds", "the product's k is 0, and the Cube core needs at least 1", "")
    if bias is not None:
        if as_tile(bias, "the bias", "Bias").memory.dtype is not result:
            raise Refusal(InvalidType, f"the bias must be {result}, as the result is, not {bias.memory.dtype}")
        if bias.shape[0] != 1:
            raise Refusal(InvalidShape, f"the bias must have one row, not {bias.shape[0]}")
        inputs.append(Part(bias, 1, n))
    with phased(context, "M", phase, AccPhase):
        run(context, "matmul", [Part(acc, m, n)], inputs, setting=adds, pipe="M")


@form("matmul")
def _matmul(context: TypingContext, acc: Any, left: Any, right: Any, bias: Any = None, /, *, phase: Any = None) -> None:
    """Put the product of `left` and `right` in `acc`, plus a `bias` for each column."""
    _multiply(context, acc, left, right, bias, phase, adds=False)


@form("matmul_acc")
def _matmul_acc(context: TypingContext, out: Any, acc: Any, left: Any, right: Any, *, phase: Any = None) -> None:
    """Add the product of `left` and `right` to `out`. `acc` must be the same Tile."""
    starts = [indexing.size_value(as_tile(each, "the result", "Acc").offset or 0) for each in (out, acc)]
    problem, advice = "`out` and `acc` are different Tiles, and a card never reads `acc`", "pass one Tile twice"
    is_one = context.builder.compare("eq", *starts) if out.shape == acc.shape else constant(False, BOOL)
    context.require(is_one, "assertion", problem, advice)
    _multiply(context, out, left, right, None, phase, adds=True)


@form("set_mm_layout_transform", into=SYSTEM)
def _set_mm_layout_transform(context: TypingContext, *, enabled: Any) -> None:
    """Change the order in which a card produces results. Here it does nothing."""
