"""What the sanitizer, the profiler and the debugger need in the IR. Other launches drop or never see these."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Constant, Memory, Value
from simtjit.ir.operation import Access, Effect, Scope
from simtjit.ir.ramps import LANE_STEPS
from simtjit.ir.signatures import OFFSET, VALUE, Signature
from simtjit.ops import exact
from simtjit.ops.registry import Lanes, Operator, Warp, register
from simtjit.support.dtypes import INT64, UINT32, WARP_SIZE
from simtjit.vector.code import POINTER, WORD, Pointer
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Ramp, Reg

# The words of an event: a header, two vectors, and scalars.
PROBE, BLOCK, WARP, MASK, STEP = range(5)
FIRST_VECTOR, SECOND_VECTOR, SCALARS = 8, 8 + WARP_SIZE, 8 + 2 * WARP_SIZE
EVENT_WORDS = SCALARS + 12
LISTED = -1  # as `STEP`: the first vector is written out. Otherwise only lane 0 is, and the others follow by that step

# `observer(state, event)`, which are addresses.
_OBSERVER = ir.FunctionType(WORD, [WORD, WORD])
_FROM_PYTHON = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)


class Mark(Operator):
    """It does nothing, and nothing depends on it."""

    signature = Signature(rest=VALUE.any)
    effect, cost, chip_cycles = Effect.OBSERVES, 0, 0

    def reference(self, warp: Warp, node: Apply, *operands: Lanes) -> None:
        pass


class Suspicion(NamedTuple):
    suspicion: str  # the kind of finding
    array: str | None = None
    axis: int = 0  # or the alignment


@register("suspect")
class Suspect(Mark):
    """Unless `0 <= number < limit`, the code runs here but may not on the chip."""

    signature, Attrs = Signature((INT64, INT64)), Suspicion


@register("aligned")
class Aligned(Mark):
    """On the chip, an access that starts at this offset must lie on a multiple of `alignment` bytes."""

    class Attrs(NamedTuple):
        of: Memory
        alignment: int

    signature = Signature((OFFSET,))


@register("lanes_meet")
class LanesMeet(Mark):
    """Each lane has waited for those in its mask."""

    signature = Signature((UINT32,))


@register("warps_meet")
class WarpsMeet(Mark):
    """A warp of a large tile arrives at the meeting of this number, or leaves it once all have arrived."""

    class Attrs(NamedTuple):
        arrives: bool
        counters: Memory  # by which it waits. They order more than the meeting does, so the sanitizer passes over them

    signature = Signature((INT64,))


@register("statement")
class StatementMark(Mark):
    """A statement of the source starts here."""

    class Attrs(NamedTuple):
        scopes: tuple[Any, ...]  # a `semantics.scopes.Scope` for each of the user's calls, innermost first
        values: tuple[Value, ...]  # those in `scopes`, as the front end made them; the operands are what they became


@register("breakpoint")
class Breakpoint(Mark):
    """Stop in the debugger, if this is the chosen `block` and `warp`."""

    class Attrs(NamedTuple):
        block: int | None
        warp: int | None


@register("unset")
class Unset(Operator):
    """The poison in a variable that nothing has set. The sanitizer follows it."""

    class Attrs(NamedTuple):
        variable: str

    signature, chip_cycles = Signature((), VALUE), 0

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value:
        return Constant(node.dtype, node.dtype.poison)

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        return exact.filled(node.dtype.poison, node.dtype, WARP_SIZE)


@register("standing_for")
class StandingFor(Operator):
    """Its first operand, which the sanitizer takes to be computed from the others, and from them alone."""

    signature, chip_cycles = Signature((VALUE,), VALUE, rest=VALUE.any), 0

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value:
        return operands[0]

    def reference(self, warp: Warp, node: Apply, value: Lanes, *others: Lanes) -> Lanes:
        return value


@register("address")
class Address(Operator):
    """Where element 0 of the memory `of` is."""

    class Attrs(NamedTuple):
        of: Memory

    signature = Signature((), INT64)
    effect = Effect.OBSERVES

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return Reg(emit.code, emit.code.builder.ptrtoint(emit.address(node.attrs.of).value, WORD), INT64)

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        elements, places = warp.locate(node.attrs.of, np.zeros(WARP_SIZE, np.int64))
        return places * elements.itemsize + elements.ctypes.data

    def accesses(self, node: Apply) -> Sequence[Access]:
        return (Access(node.attrs.of, None, reads=False, writes=False),)


@register("observe")
class Observe(Operator):
    """Tell a compiled observer of an event at `probe`.

    The operands, all INT64, are the address of its state, whose first word is its own address; `vectors` vectors; and
    uniform values.
    """

    class Attrs(NamedTuple):
        probe: int
        vectors: int

    signature = Signature((INT64,), rest=INT64)
    effect, cost = Effect.ACTS, 200

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return False

    def lower(self, emit: Emitter, node: Apply, state: Reg, *operands: Reg) -> None:
        code, count = emit.code, node.attrs.vectors
        event = code.buffer(-1, INT64, EVENT_WORDS)
        vectors, step = list(operands[:count]), LISTED
        if vectors and not vectors[0].lanes:
            step = 0
        elif vectors and isinstance(vectors[0], Ramp) and vectors[0].known_steps() == LANE_STEPS:
            vectors[0], step = vectors[0].base, 1
        header = [code.constant(node.attrs.probe, INT64), emit.geometry("block"), emit.geometry("warp"), emit.mask]
        for place, word in enumerate([*header, code.constant(step, INT64)]):
            (event + place).store(word.to(INT64))
        for place, vector in zip((FIRST_VECTOR, SECOND_VECTOR), vectors, strict=False):
            (event + place).store(vector if place == FIRST_VECTOR else vector.spread())
        for place, scalar in enumerate(operands[count:], SCALARS):
            (event + place).store(scalar.lane(emit.mask.lowest_bit()))
        first_word = Pointer(code, code.builder.inttoptr(state.lane(0).value, POINTER), INT64)
        observer = code.builder.load(first_word.value, typ=ir.PointerType(_OBSERVER))
        code.builder.call(observer, [state.lane(0).value, code.builder.ptrtoint(event.value, WORD)])

    def reference(self, warp: Warp, node: Apply, state: Lanes, *operands: Lanes) -> None:
        count, event = node.attrs.vectors, np.zeros(EVENT_WORDS, np.int64)
        mask = np.packbits(warp.active, bitorder="little").view("<u4")[0]
        event[: STEP + 1] = node.attrs.probe, warp.geometry("block"), warp.geometry("warp"), mask, LISTED
        event[FIRST_VECTOR : FIRST_VECTOR + count * WARP_SIZE] = np.ravel(operands[:count])
        event[SCALARS : SCALARS + len(operands) - count] = [each[warp.active.argmax()] for each in operands[count:]]
        observer = _FROM_PYTHON(ctypes.c_int64.from_address(int(state[0])).value)
        observer(int(state[0]), event.ctypes.data)
