"""Lets waiting warps give up their turn. Both engines run the result, so they switch warps at the same points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import (
    Apply,
    Block,
    If,
    Jump,
    Loop,
    Memory,
    Program,
    Region,
    Space,
    Target,
    Threads,
    Value,
    applies,
    constant,
    walk,
)
from simtjit.ir.usage import data_sources, reachable
from simtjit.ops.memory import Load, Store
from simtjit.ops.synchronisation import GridSync
from simtjit.passes.events import build_events
from simtjit.passes.rewriter import Rewriter
from simtjit.support.dtypes import INT32, INT64

ITERATIONS_PER_TURN = 32


def add_waits(program: Program) -> Program:
    program = build_events(program)
    if any(node.is_a(GridSync) for node in applies(program.root)):
        program = _GridBarriers(program).run()
    reads = {loop: _awaited_reads(loop) for loop in walk(program.root) if isinstance(loop, Loop)}
    return _Yields(program, reads).run() if any(reads.values()) else program


def _awaited_reads(loop: Loop) -> list[Apply]:
    """Return the loop's reads that decide when it ends, and that another warp's write could change."""
    inside = {node for node in walk(loop) if isinstance(node, Target)}
    data = data_sources(loop)
    sources = {value: list(operands) for value, operands in data.items()}
    exits: set[Value] = set()
    local_writes: dict[Memory, list[Value]] = {}

    def visit(region: Region, controls: frozenset[Value]) -> list[tuple[Target, frozenset[Value]]]:
        """`controls` are the conditions that decide whether a lane gets here. Return the region's jumps with theirs."""
        jumps = []
        for statement in region.statements:
            if isinstance(statement, Block):
                escapes = [jump for jump in visit(statement.body, controls) if jump[0] is not statement]
                controls = controls.union(*(conditions for _, conditions in escapes))
                jumps += escapes
            elif isinstance(statement, Apply) and statement.is_a(Store):
                local_writes.setdefault(statement.attrs.memory.root, []).extend([*statement.operands, *controls])
        end = region.end
        if isinstance(end, Jump):
            for value in end.target.values if end.target in inside else ():
                sources[value] += controls
            exits.update(() if end.target in inside else controls)
            jumps.append((end.target, controls))
        elif isinstance(end, If):
            jumps += visit(end.then, controls | {end.condition}) + visit(end.otherwise, controls | {end.condition})
        elif isinstance(end, Loop):
            jumps += [jump for jump in visit(end.body, controls) if jump[0] is not end]
        return jumps

    visit(loop.body, frozenset())
    reads = {node: node.element.memory for node in applies(loop) if node.result is not None and node.element}
    for node, memory in reads.items():
        if node.result is not None and memory.space is Space.LOCAL:
            sources[node.result] += local_writes.get(memory.root, ())
    deciding = reachable(exits, sources)
    return [
        node
        for node, memory in reads.items()
        if node.result in deciding
        and memory.space not in (Space.LOCAL, Space.TABLE)
        and not memory.root.is_steady
        # A `for` loop that reads at its own index is searching, not waiting.
        and not (loop.counted and loop.values[0] in reachable(node.operands[:1], data))
    ]


class _Yields(Rewriter):
    def __init__(self, program: Program, reads: dict[Loop, list[Apply]]) -> None:
        super().__init__(program)
        self.volatile = {node for nodes in reads.values() for node in nodes if node.is_a(Load)}
        self.counters: dict[Target, Value] = {loop: Value(INT32) for loop, nodes in reads.items() if nodes}

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        return super().apply(
            replace(node, attrs=node.attrs._replace(volatile=True)) if node in self.volatile else node, operands
        )

    def receive(self, source: Target, copy: Target) -> None:
        super().receive(source, copy)
        if source in self.counters:
            copy.values.append(self.counters[source])

    def passed(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        carried, builder = super().passed(target, operands), self.builder
        if not isinstance(target, Loop) or target not in self.counters:
            return carried
        if operands is target.initial:
            return [*carried, constant(0, INT32)]
        builder.position = target.position
        count = builder.binary("and", builder.binary("add", self.counters[target], 1), ITERATIONS_PER_TURN - 1)
        with builder.when(builder.compare("eq", count, 0)):
            builder.effect("yield")
        return [*carried, count]


class _GridBarriers(Rewriter):
    """One thread of each block counts it in and waits for the others, between two block barriers."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        launches = (node for node in walk(program.root) if isinstance(node, Threads))
        self.in_simt_code = {node for threads in launches for node in applies(threads)}
        self.elected = Memory("elected", Space.SHARED, INT32, 1)
        self.arrivals = Memory("arrivals", Space.GRID, INT64, 1)

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if not node.is_a(GridSync):
            return super().apply(node, operands)
        builder, first = self.builder, constant(0, INT64)
        if node not in self.in_simt_code:
            self._arrive_and_wait(builder, first)
            return None
        builder.effect("store", first, constant(0, INT32), memory=self.elected)
        builder.effect("syncthreads")
        ticket = builder.apply("atomic_add", INT32, first, constant(1, INT32), memory=self.elected)
        with builder.when(builder.compare("eq", ticket, 0)):
            self._arrive_and_wait(builder, first)
        builder.effect("syncthreads")
        return None

    def _arrive_and_wait(self, builder: Builder, first: Value) -> None:
        blocks = builder.apply("geometry", INT64, name="blocks")
        before = builder.apply("atomic_add", INT64, first, constant(1, INT64), memory=self.arrivals)
        goal = builder.binary(
            "multiply", builder.binary("add", builder.binary("floor_divide", before, blocks), 1), blocks
        )

        def lacks_some() -> Value:
            return builder.compare("lt", builder.apply("load", INT64, first, memory=self.arrivals, volatile=True), goal)

        with builder.repeat_while(lacks_some):
            pass
        builder.effect("threadfence")
