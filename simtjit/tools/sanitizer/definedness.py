"""Carries a tag beside each value that may be undefined, and reports it where it matters. `layout` describes tags."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from simtjit.ir.nodes import Apply, Block, If, Memory, Program, Space, Target, Value, applies, constant
from simtjit.ir.operation import Access, Effect
from simtjit.ir.usage import data_sources, reachable
from simtjit.ops.bits import And, Or
from simtjit.ops.compare import Select
from simtjit.ops.observation import Unset
from simtjit.support.dtypes import BOOL, INT64, UINT32, WARP_SIZE
from simtjit.tools.sanitizer.events import Events, Probe
from simtjit.tools.sanitizer.layout import SCALAR_UNIT, TAG_PROBE_SHIFT, TAG_THREAD_SHIFT, UNWRITTEN, Event

DEFINED = constant(0, INT64)
_MATTERING_CHECKS = {"out-of-bounds": "an index", "assertion": "a branch"}


def instrument(program: Program) -> tuple[Program, list[Probe]]:
    tracker = _Tracker(program)
    return tracker.run(), tracker.probes


def _is_origin(node: Apply) -> bool:
    if node.element is None:
        return node.op.is_shuffle or node.is_a(Unset)
    memory = node.element.memory
    return memory.space in (Space.SHARED, Space.LOCAL) and not memory.root.is_hidden


class _Tracker(Events):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        users: dict[Value, list[Value]] = {}
        for value, sources in data_sources(program.root).items():
            for source in sources:
                users.setdefault(source, []).append(value)
        origins = (node.result for node in applies(program.root) if node.result and _is_origin(node))
        self.doubtful = reachable(origins, users)
        self.tags: dict[Value, Value] = {}  # by old value
        self.local_tags: dict[Memory, Memory] = {}

    def tag(self, value: Value) -> Value:
        return self.tags.get(value, DEFINED)

    def _merged(self, tags: Iterable[Value]) -> Value:
        present = [tag for tag in dict.fromkeys(tags) if tag is not DEFINED] or [DEFINED]
        return functools.reduce(functools.partial(self.builder.binary, "max"), present)

    def _matters(self, values: Iterable[Value], where: str) -> None:
        tag = self._merged(map(self.tag, values))
        if tag is not DEFINED:
            with self.builder.when(self.builder.compare("ne", tag, 0)):
                self.observe(self.probe(Event.UNDEFINED, reached=where), [tag])

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if node.op.is_check and node.attrs.kind in _MATTERING_CHECKS:
            self._matters(node.operands[:1], _MATTERING_CHECKS[node.attrs.kind])
        if node.element:
            result, tag = self._access(node, node.element, operands)
        else:
            result = super().apply(node, operands)
            tag = self._derived(node, operands) if node.result in self.doubtful else None
        if node.result is not None and tag is not None:
            self.tags[node.result] = tag
        return result

    def _access(self, node: Apply, access: Access, operands: Sequence[Value]) -> tuple[Value | None, Value | None]:
        memory, builder = access.memory, self.builder
        if memory.space is Space.GLOBAL:
            self._matters(node.operands[1:], "global memory")
        tag = self._merged(map(self.tag, node.operands[1:]))
        if memory.is_watched:
            return self.access(node, access, operands), None
        result = super().apply(node, operands)
        if not _is_origin(node):
            return result, None
        root = memory.root  # its elements have the same size
        tags = self.local_tags.setdefault(root, Memory(f"{root.name}.tags", Space.LOCAL, INT64, root.count))
        if access.writes:
            builder.effect("store", operands[0], tag, memory=tags)
            return None, None
        stored = builder.apply("load", INT64, operands[0], memory=tags)
        return result, self._unless_poison(node, stored, operands[0])

    def _unless_poison(self, node: Apply, tag: Value, element: Value = DEFINED) -> Value:
        """Where a tag is poison, so is the value, and it arises here."""
        builder, number = self.builder, self.new_probe(self.probe(Event.UNDEFINED, node))
        scalar_unit = constant(SCALAR_UNIT * WARP_SIZE, INT64)
        thread = builder.convert(builder.apply("linear_thread_idx", UINT32), INT64) if self.enclosing else scalar_unit
        place = builder.binary("add", builder.binary("shift_left", thread, TAG_THREAD_SHIFT), element)
        return builder.select(
            builder.compare("lt", tag, 0), builder.binary("add", place, number << TAG_PROBE_SHIFT), tag
        )

    def _derived(self, node: Apply, operands: Sequence[Value]) -> Value:
        builder, tags = self.builder, [self.tag(each) for each in node.operands]
        if node.is_a(Unset):
            return self._unless_poison(node, constant(UNWRITTEN, INT64))
        if node.op.is_shuffle:
            moved = self._unless_poison(node, builder.apply(node.op, INT64, tags[0], *operands[1:]))
            return self._merged([moved, *tags[1:]])
        if node.is_a(Select):
            return self._merged([tags[0], builder.select(operands[0], *tags[1:])])
        tag = self._merged(tags)
        if tag is DEFINED:
            return tag
        if node.op.effect is Effect.OBSERVES:  # a vote or a reduction
            return builder.apply("warp_reduce_max", INT64, tag)
        if node.is_a(And, Or) and node.dtype is BOOL:  # strict code evaluates both sides, but one can decide
            for operand, own in zip(operands, tags, strict=True):
                decides = operand if node.is_a(Or) else builder.apply("invert", BOOL, operand)
                tag = builder.select(builder.binary("and", decides, builder.compare("eq", own, 0)), DEFINED, tag)
        return tag

    def branch(self, source: If) -> None:
        self.builder.position = source.position
        self._matters([source.condition], "a branch")
        super().branch(source)

    def _tagged(self, target: Target) -> list[Value]:
        return [value for value in target.values if value in self.doubtful]

    def passed(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        tags = (self.tag(each) for each, value in zip(operands, target.values, strict=True) if value in self.doubtful)
        return [*super().passed(target, operands), *tags]

    def receive(self, source: Target, copy: Target) -> None:
        super().receive(source, copy)
        for value in self._tagged(source):
            self.tags[value] = Value(INT64)
            copy.values.append(self.tags[value])

    def paste(self, source: Block, copy: Block, results: Sequence[Value] | None) -> None:
        count = len(source.values)
        super().paste(source, copy, results and results[:count])
        if results:
            self.tags.update(zip(self._tagged(source), results[count:], strict=True))
