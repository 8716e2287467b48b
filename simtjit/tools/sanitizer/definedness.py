"""Carries a doubt and a tag beside each value that may be undefined, and reports it where it matters.

`bit_rules` describes doubts, and `tags` tags. Both are rare, so tags in memory are touched only under a branch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from simtjit.ir.nodes import Apply, Block, If, Memory, Program, Space, Target, Value, applies, constant
from simtjit.ir.operation import Access
from simtjit.ir.parameters import Parameters
from simtjit.ir.usage import data_users, reachable
from simtjit.ops.atomics import AtomicAnd, AtomicExchange, AtomicOr
from simtjit.ops.bits import And, Or, Xor
from simtjit.ops.checks import Check
from simtjit.ops.compare import Select
from simtjit.ops.convert import Bitcast, Convert
from simtjit.ops.memory import Load
from simtjit.ops.observation import StandingFor, Unset
from simtjit.ops.transfers import Copy
from simtjit.ops.warp import Collective, ReadLane
from simtjit.support.dtypes import BOOL, INT64, UINT32, UNSIGNED, WARP_SIZE
from simtjit.tools.sanitizer.bit_rules import all_bits, all_if, any_bit, doubt_of, doubt_type, no_bits
from simtjit.tools.sanitizer.events import Events, Probe
from simtjit.tools.sanitizer.idioms import choices
from simtjit.tools.sanitizer.layout import SCALAR_UNIT, Event
from simtjit.tools.sanitizer.mirrors import Mirrors, is_padding, poison_as_ones
from simtjit.tools.sanitizer.products import with_traced_products
from simtjit.tools.sanitizer.tags import ELEMENT_MASK, PROBE_SHIFT, THREAD_SHIFT

DEFINED = ZERO = constant(0, INT64)
_MATTERING_CHECKS = {"out-of-bounds": "an index", "assertion": "a branch"}


class _State(NamedTuple):
    """In each lane, both are 0 or neither is."""

    doubt: Value
    tag: Value


def instrument(program: Program, unwritten: Sequence[Memory] = ()) -> tuple[Program, list[Probe]]:
    """After the observer's state, the new program takes an array of doubts for each argument in `unwritten`."""
    tracker = _Tracker(with_traced_products(program), unwritten)
    return tracker.run(), tracker.probes


class _Tracker(Events):
    def __init__(self, program: Program, unwritten: Sequence[Memory]) -> None:
        super().__init__(program)
        self.mirrors = Mirrors(program, unwritten)
        self.nodes = {node.result: node for node in applies(program.root) if node.result}
        self._choices, users = choices(program), data_users(program.root)
        for branch, block in self._choices.items():
            users.setdefault(branch.condition, []).extend(block.values)
        self.doubtful = reachable(filter(self._is_origin, self.nodes), users)
        self._steering: dict[Target, Value] = {}  # the tag of the conditions that lead to the current jump
        self.states: dict[Value, _State] = {}  # by old value

    def rewritten(self) -> Program:
        program = super().rewritten()
        return replace(program, parameters=Parameters([*program.parameters, *self.mirrors.parameters]))

    def _is_origin(self, value: Value) -> bool:
        node = self.nodes[value]
        return self.mirrors.covers(node.element.memory) if node.element else node.op.is_shuffle or node.is_a(Unset)

    def _state(self, value: Value) -> _State:
        return self.states.get(value) or _State(no_bits(value.dtype), DEFINED)

    def _merged(self, tags: Iterable[Value]) -> Value:
        present = [tag for tag in dict.fromkeys(tags) if tag is not DEFINED] or [DEFINED]
        return functools.reduce(functools.partial(self.builder.binary, "max"), present)

    def _tag_of(self, values: Iterable[Value]) -> Value:
        return self._merged(self._state(each).tag for each in values)

    def _report(self, tag: Value, where: str) -> None:
        if tag is not DEFINED:
            with self.builder.when(any_bit(self.builder, tag)):
                self.observe(self.probe(Event.UNDEFINED, reached=where), [tag], [ZERO])

    def _tag_if(self, condition: Value, build: Callable[[], Value]) -> Value:
        builder, block = self.builder, Block(values=[Value(INT64)])
        with builder.inside(block.body):
            branch = builder.branch(condition)
        for region, side in ((branch.then, build), (branch.otherwise, lambda: DEFINED)):
            with builder.inside(region):
                builder.jump(block, [side()])
        builder.region.statements.append(block)
        return block.values[0]

    def _reader(self, node: Apply, access: Access | None, since: int) -> int:
        """Return the probe of a read. It is the one that races name, if any, so that a bug is reported once."""
        own = (at for at in range(since, len(self.probes)) if self.probes[at].node is node)
        found = next((at for at in own if self.probes[at].access == access), None)
        return found or self.new_probe(self.probe(Event.UNDEFINED, node)._replace(access=access))

    def _arising(self, probe: int, element: Value = ZERO, unless: Value | None = None) -> Value:
        """Return the tag of a value that becomes undefined here; or `unless`, where that is no poison."""
        builder = self.builder
        scalar_unit = constant(SCALAR_UNIT * WARP_SIZE, INT64)
        thread = builder.convert(builder.apply("linear_thread_idx", UINT32), INT64) if self.enclosing else scalar_unit
        element = builder.binary("and", builder.convert(element, INT64), ELEMENT_MASK)
        place = builder.binary("add", builder.binary("shift_left", thread, THREAD_SHIFT), element)
        tag = builder.binary("add", place, probe << PROBE_SHIFT)
        return tag if unless is None else builder.select(builder.compare("lt", unless, 0), tag, unless)

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if isinstance(node.op, Check):
            self._checked(node, node.op, operands)
        access, since, state = node.element, len(self.probes), None
        if access and access.memory.is_watched:
            result = self.access(node, access, operands)
        else:
            result = super().apply(node, operands)
        if access:
            state = self._accessed(node, access, operands, since)
        elif node.is_a(Copy):
            self._copied(node, operands, since)
        elif node.result in self.doubtful:
            state = self._derived(node, operands)
        if node.result is not None and state is not None:
            self.states[node.result] = state
        return result

    def _checked(self, node: Apply, check: Check, operands: Sequence[Value]) -> None:
        tag = self._tag_of(node.operands[:1])
        if node.attrs.kind in _MATTERING_CHECKS:
            self._report(tag, _MATTERING_CHECKS[node.attrs.kind])
        elif tag is not DEFINED:
            self._report(self.builder.select(check.holds(self.builder, operands), DEFINED, tag), "a check that fails")

    def _accessed(self, node: Apply, access: Access, operands: Sequence[Value], since: int) -> _State | None:
        builder, mirrors, memory, offset = self.builder, self.mirrors, access.memory, operands[0]
        if not access.reads:
            self._stored(node, memory, offset)
            return None
        if not mirrors.covers(memory):
            if memory.space is Space.GLOBAL:
                self._report(self._tag_of(node.operands[1:]), "global memory")
            return None
        reader, doubt = self._reader(node, access, since), mirrors.load(builder, memory, offset)

        def tag() -> Value:
            stored = mirrors.load_tag(builder, memory, offset) if mirrors.tags(memory) else None
            return self._arising(reader, offset, stored)

        old = _State(doubt, self._tag_if(any_bit(builder, doubt), tag))
        if access.writes:
            self._updated(node, memory, operands, old)
        return old

    def _stored(self, node: Apply, memory: Memory, offset: Value) -> None:
        builder, mirrors, (doubt, tag) = self.builder, self.mirrors, self._state(node.operands[1])
        if tag is not DEFINED and memory.space is Space.GLOBAL:
            spoils = self._spoils(node, memory, offset, doubt)
            self._report(builder.select(spoils, tag, DEFINED), "global memory")
            doubt = builder.select(spoils, no_bits(doubt.dtype), doubt)  # one report is enough
        elif tag is not DEFINED and mirrors.covers(memory):
            with builder.when(any_bit(builder, doubt)):
                mirrors.store_tag(builder, memory, offset, tag)
        if mirrors.covers(memory):
            mirrors.store(builder, memory, offset, doubt)

    def _spoils(self, store: Apply, memory: Memory, offset: Value, doubt: Value) -> Value:
        """Say whether a store to global memory has undefined bits that are neither padding nor just put back."""
        builder = self.builder
        is_whole = builder.compare("eq", doubt, all_bits(doubt.dtype))
        if store.attrs.may_pad:
            return is_whole if memory.dtype.size > 1 else constant(False, BOOL)  # clang spells padding as bytes
        if not self.mirrors.covers(memory) or not self._sets_a_field(store.operands[1], memory):
            return any_bit(builder, doubt)
        written = builder.apply("invert", doubt.dtype, self.mirrors.load(builder, memory, offset))
        return builder.binary("or", any_bit(builder, builder.binary("and", doubt, written)), is_whole)

    def _sets_a_field(self, value: Value, memory: Memory, is_masked: bool = False, depth: int = 8) -> bool:
        """Say whether it is like `word & ~mask | field`, which only puts the word's other bits back."""
        node = self.nodes.get(value)
        if node is None or node.is_a(Load):
            return is_masked and node is not None and node.attrs.memory.root is memory.root
        parts = node.operands if depth and node.is_a(And, Or, Xor, Convert, Bitcast) else ()
        return any(self._sets_a_field(each, memory, is_masked or node.is_a(And), depth - 1) for each in parts)

    def _updated(self, node: Apply, memory: Memory, operands: Sequence[Value], old: _State) -> None:
        """Follow an atomic's write."""
        builder, mirrors, offset, dtype = self.builder, self.mirrors, operands[0], old.doubt.dtype
        given = self._tag_of(node.operands[1:])
        either = self._merged([old.tag, given])
        with builder.when(any_bit(builder, either)):
            tag = given if node.is_a(AtomicExchange) else either
            if node.is_a(AtomicAnd, AtomicOr):
                bits = builder.convert(operands[1], dtype)
                kept = bits if node.is_a(AtomicAnd) else builder.apply("invert", dtype, bits)
                builder.effect("atomic_and", offset, kept, memory=mirrors.doubts(memory))
                tag = given
                if node.is_a(AtomicOr) and memory.space is Space.GLOBAL:  # it sets bits that nothing cleared
                    tag = builder.select(any_bit(builder, builder.binary("and", old.doubt, bits)), either, given)
            elif node.is_a(AtomicExchange):
                mirrors.store(builder, memory, offset, no_bits(dtype))
            with builder.when(any_bit(builder, tag)):
                if memory.space is Space.GLOBAL:
                    self._report(tag, "global memory")
                    mirrors.store(builder, memory, offset, no_bits(dtype))
                else:
                    mirrors.store(builder, memory, offset, all_bits(dtype))
                    mirrors.store_tag(builder, memory, offset, tag)

    def _copied(self, node: Apply, operands: Sequence[Value], since: int) -> None:
        builder, mirrors, (target, source) = self.builder, self.mirrors, (each.memory for each in node.accesses)
        dtype, doubts = UNSIGNED[8 * target.dtype.size], None
        if is_padding(node) or mirrors.covers(source):
            doubts = source if is_padding(node) else mirrors.doubts(source)
        if doubts and (mirrors.covers(target) or target.space is Space.GLOBAL):
            reader = 0 if is_padding(node) else self._reader(node, node.accesses[1], since)
            sizes = dtype.size | mirrors.cell(source) << 8 | mirrors.cell(target) << 16 | reader << 24
            memories = doubts, mirrors.tags(source), mirrors.tags(target)
            addresses = [builder.apply("address", INT64, of=each) if each else ZERO for each in memories]
            probe = self.probe(Event.UNDEFINED, reached="global memory")
            self.observe(probe, scalars=[constant(sizes, INT64), *operands, *addresses])
        if mirrors.covers(target):
            if doubts is None or target.space is Space.GLOBAL:
                doubts, operands = Memory("defined", Space.TABLE, dtype, 1, (0,)), [*operands[:5], ZERO, ZERO, ZERO]
            builder.effect("copy", *operands, memory=mirrors.doubts(target), source=doubts, pipe=node.attrs.pipe)

    def _derived(self, node: Apply, operands: Sequence[Value]) -> _State | None:
        builder, states = self.builder, [self._state(each) for each in node.operands]
        if node.is_a(Unset):
            return _State(all_bits(node.dtype), self._arising(self._reader(node, None, len(self.probes))))
        if node.op.is_shuffle or node.is_a(ReadLane):
            return self._shuffled(node, operands, states[0])
        if all(each.tag is DEFINED for each in states):
            return None
        if node.is_a(Select):
            tag = self._merged([states[0].tag, builder.select(operands[0], states[1].tag, states[2].tag)])
        else:
            tag = self._tag_of(node.operands[node.is_a(StandingFor) :])
        if node.is_a(Collective):
            tag = builder.apply("warp_reduce_max", INT64, tag)
        doubt = doubt_of(builder, node, operands, [each.doubt for each in states])
        if doubt is None:
            return _State(all_if(builder, any_bit(builder, tag), node.dtype), tag)
        return _State(doubt, builder.select(any_bit(builder, doubt), tag, DEFINED))

    def _shuffled(self, node: Apply, operands: Sequence[Value], state: _State) -> _State:
        builder, reader = self.builder, self._reader(node, None, len(self.probes))
        offered = poison_as_ones(builder, state.doubt)
        doubt = poison_as_ones(builder, builder.apply(node.op, offered.dtype, offered, *operands[1:]))
        lanes = builder.apply("warp_ballot", UINT32, any_bit(builder, doubt))
        tag = self._tag_if(
            any_bit(builder, lanes),
            lambda: self._arising(reader, unless=builder.apply(node.op, INT64, state.tag, *operands[1:])),
        )
        if (steering := self._tag_of(node.operands[1:])) is not DEFINED:
            doubt = builder.select(any_bit(builder, steering), all_bits(node.dtype), doubt)
        return _State(doubt, self._merged([tag, steering]))

    def branch(self, source: If) -> None:
        self.builder.position = source.position
        tag, block = self._state(source.condition).tag, self._choices.get(source)
        if block is None:
            self._report(tag, "a branch")
            super().branch(source)
            return
        outer = self._steering.get(block, DEFINED)
        self._steering[block] = self._merged([outer, tag])
        super().branch(source)
        self._steering[block] = outer

    def _steered(self, value: Value, steering: Value) -> _State:
        doubt, tag = self._state(value)
        if steering is not DEFINED:
            doubt = self.builder.select(any_bit(self.builder, steering), all_bits(value.dtype), doubt)
        return _State(doubt, self._merged([tag, steering]))

    def _followed(self, target: Target) -> list[Value]:
        return [value for value in target.values if value in self.doubtful]

    def passed(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        followed = (each for each, value in zip(operands, target.values, strict=True) if value in self.doubtful)
        states = [self._steered(each, self._steering.get(target, DEFINED)) for each in followed]
        return [*super().passed(target, operands), *(part for each in states for part in each)]

    def receive(self, source: Target, copy: Target) -> None:
        super().receive(source, copy)
        for value in self._followed(source):
            self.states[value] = _State(Value(doubt_type(value.dtype)), Value(INT64))
            copy.values += self.states[value]

    def paste(self, source: Block, copy: Block, results: Sequence[Value] | None) -> None:
        count = len(source.values)
        super().paste(source, copy, results and results[:count])
        if results:
            states = map(_State, results[count::2], results[count + 1 :: 2])
            self.states.update(zip(self._followed(source), states, strict=True))
