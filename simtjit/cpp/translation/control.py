"""Walks a function's scopes and loops, and inlines its calls."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Hashable, Sequence
from typing import Any

from simtjit.cpp.llvm.module import BasicBlock, Function
from simtjit.cpp.llvm.structure import JumpIntoLoop, Scope, Step
from simtjit.cpp.llvm.syntax import Instruction
from simtjit.cpp.llvm.types import Type
from simtjit.cpp.names import BUILTIN, STARTS_THREADS, launch_bound, plain_name
from simtjit.cpp.translation.counters import put_counter_first
from simtjit.cpp.translation.items import Code, Item, Local, Pointer
from simtjit.cpp.translation.joins import Exit, Layout, differing
from simtjit.cpp.translation.marks import Marks
from simtjit.cpp.translation.shapes import dtypes_of
from simtjit.cpp.translation.state import Frame, Knowledge
from simtjit.frontend.source import Assignment
from simtjit.ir.nodes import Loop, Threads, Value, constant, known_integer
from simtjit.ir.ranges import Range
from simtjit.semantics.values import Scalar
from simtjit.support.dtypes import BOOL, FP32, FP64, INT64, UINT32, UINT64
from simtjit.support.errors import Position, Refusal
from simtjit.support.vendor_errors import InvalidOperation, NotSupported

MAX_INSTRUCTIONS = 1_000_000  # once calls are inlined, and loops translated until they settle
_RETURN = re.compile(r"return\b")


class Control(Marks):
    def __init__(self, knowledge: Knowledge, position: Position) -> None:
        super().__init__(knowledge, position)
        self._layouts: dict[Hashable, dict[Hashable, Layout]] = {}  # without these, nested loops take exponential time
        self._declared: list[Local] = []
        self._translated = 0
        self.end = self.open(self.root)  # where a thread, or else the block, ends

    # Calls.

    def inline(
        self, function: Function, arguments: Sequence[Any], call: Instruction | None, leave: Exit | None = None
    ) -> Any:
        """With `leave`, a `return` jumps there and nothing follows the call."""
        outer, position = self.frames[-1] if self.frames else None, self.builder.position
        if any(each.function is function for each in self.frames):
            raise Refusal(
                NotSupported,
                f"`{plain_name(function.name)}` is recursive, and the chip's compiler does not support that",
                "write it as a loop",
            )
        try:
            outline = self.outline(function)
        except JumpIntoLoop as problem:
            self._refuse_jump(function, problem.branch)
        frame = Frame(function, outline, (*outer.path, call) if outer and call else (), position if outer else None)
        self.frames.append(frame)
        for parameter, argument in zip(function.parameters, arguments, strict=False):
            if parameter.by_value is not None:
                argument, source = self._local(parameter.name, parameter.by_value), self.pointer(argument)
                self.copy(argument, source, constant(parameter.by_value.size, UINT64), parameter.by_value.align)
            frame.registers[parameter.name] = argument
        frame.leave = leave or self.open()
        self._run(outline.structure.parts)
        self.frames.pop()
        self.builder.position = position
        if leave is None:
            for arrival in frame.leave.arrivals:
                for key in (*frame.locals, *((frame, name) for name in outline.crossing)):
                    arrival.cells.pop(key, None)
            self.close()
        result = self.cells.pop(frame, None)
        return (
            None if result is None or call is None or not self.builder.reachable else self.from_cells(result, call.type)
        )

    def _refuse_jump(self, function: Function, branch: Instruction) -> None:
        if branch.location is not None:
            place, name = function.module.debug.location(branch.location), plain_name(function.name)
            self.builder.position = self.knowledge.texts.position(*place[:3], name, None) or self.builder.position
        raise Refusal(NotSupported, "this jumps into a loop, or back into a branch", "enter it at its start")

    def _local(self, name: str, kind: Type) -> Pointer:
        frame, known = self.frame, self.knowledge.allocations
        key = frame.path, name
        if key not in known:
            known[key] = Local(
                "a temporary" if "." in name.removesuffix(".addr") else name, kind, self.builder.in_threads
            )
        frame.locals.append(known[key])
        self.cells[known[key]] = {}
        return Pointer(known[key])

    def do_alloca(self, instruction: Instruction, *count: Item) -> Pointer:
        if count:
            raise Refusal(NotSupported, "a local array needs a constant length", "make the length `constexpr`")
        name, frame, known = instruction.result or "", self.frame, self.knowledge.allocations
        if (shared := frame.outline.shared.get(name)) is None:
            return self._local(name, instruction.type)
        if shared.is_initialised:
            self._at(shared.declaration)
            problem = f"`{shared.variable.name}` is in UB, so it can have no initialiser or constructor"
            raise Refusal(InvalidOperation, problem, "let one thread assign to it, before a barrier")
        if (frame.function, name) not in known:
            known[frame.function, name] = self.shared_array(shared.variable, instruction.type)
        return Pointer(known[frame.function, name])

    def _declare(self, instruction: Instruction) -> None:
        if not instruction.operands or instruction.operands[0].kind != "register":
            return
        frame, address = self.frame, self.operand(instruction.operands[0])
        variable = frame.function.module.debug.variable(instruction.numbers[0])
        frame.variables[variable] = address
        if (position := self.own_position(instruction.location)) and (dtype := variable.type.dtype):
            self.assignments.append(
                Assignment(position, variable.name, Scalar.of(Value(FP32 if dtype is FP64 else dtype)))
            )
        if isinstance(address, Pointer) and isinstance(local := address.base, Local) and local in frame.locals:
            local.name, local.declared = variable.name or local.name, variable.type
            if not variable.argument:
                self.cells[local] = {}
                self._declared.append(local)
            elif variable.type.dtype is not None and (cell := self.cells[local].get(0)) is not None:
                self.store_to(address, local.type, cell.item, cell.size)  # which gives it its sign

    def do_call(self, call: Instruction, callee: Item, *arguments: Any) -> Any:
        if not isinstance(callee, Pointer) or callee.terms:
            advice = "call each function under its own `if`, or pass it as a template argument"
            raise Refusal(NotSupported, "the function that this calls is chosen at run time", advice)
        if not isinstance(callee.base, Code):
            name = call.operands[0].content if call.operands[0].kind == "global" else callee.base.name
            is_builtin = name.startswith(BUILTIN)
            return (
                self.call_builtin(call, list(arguments))
                if is_builtin
                else self.call_declared(name, call, list(arguments))
            )
        function = callee.base.function
        if function.name.startswith(STARTS_THREADS):
            return self._start_threads(function, call, list(arguments))
        if self.frame.function.name.startswith(STARTS_THREADS) and function is self._started(
            self.frame.registers["function"]
        ):
            return self.inline(function, arguments, call, self.end)  # so that a `return` ends the thread at once
        return self.inline(function, arguments, call)

    def _started(self, item: Item) -> Function:
        assert isinstance(item, Pointer)
        if not isinstance(item.base, Code):
            raise Refusal(NotSupported, f"no file defines `{item.base.name}`")
        return item.base.function

    def _start_threads(self, wrapper: Function, call: Instruction, arguments: list[Any]) -> None:
        """The arguments are the function, its pipe, and the three sizes; and then its own."""
        builder, function = self.builder, self._started(arguments[0])
        if builder.in_threads:
            raise Refusal(
                InvalidOperation,
                "SIMT code cannot start threads",
                "call `asc_vf_call` from a hybrid kernel's scalar code",
            )
        pipe, bound = self.pipe((arguments[1], call.operands[2].type)), launch_bound(function)
        sizes = [self.as_dtype(each, UINT32, 4) for each in arguments[2:5]]
        with self.uncounted():
            capped = [builder.convert(builder.binary("min", each, bound + 1), INT64) for each in sizes]
            count = functools.reduce(functools.partial(builder.binary, "multiply"), capped)
            fits = builder.compare("lt", builder.convert(builder.binary("subtract", count, 1), UINT64), bound)
        problem = f"`{plain_name(function.name)}` takes from 1 to {bound} threads, not {{0}} x {{1}} x {{2}}"
        self.require(fits, "bad-launch", problem, "start fewer, or raise its `__launch_bounds__`", *sizes)
        x, y, z = map(known_integer, sizes)
        threads = Threads(builder.position, (bound, 1, 1), bound, pipe=pipe, is_library=pipe != "V")
        if x is None or y is None or z is None:
            builder.effect("thread_count", count)
            threads.is_counted = threads.is_ragged = True
            with self.uncounted():
                builder.shape = [
                    each if known_integer(each) else builder.bounded(each, Range(1, bound)) for each in sizes
                ]
        elif 1 <= math.prod((x, y, z)) <= bound:
            threads.shape = x, y, z
        else:
            return
        self.run_threads(threads, wrapper, arguments, call)

    def run_threads(
        self, threads: Threads, function: Function, arguments: Sequence[Any], call: Instruction | None
    ) -> None:
        builder, before, outer_end = self.builder, dict(self.cells), self.end
        with builder.inside(threads.body):
            builder.in_threads, self.end = True, self.open(threads)
            self.inline(function, arguments, call, self.end)
            self.exits.pop()
        builder.region.statements.append(threads)
        builder.in_threads, builder.shape, self.cells, self.end = False, (), before, outer_end

    # Scopes and loops.

    def _run(self, parts: list[Step | Scope]) -> None:
        for part in parts:
            if not self.builder.reachable:
                return
            if isinstance(part, Step):
                self._leave(part.block) if part.is_end else self._execute(part.block)
            elif part.is_loop:
                self._loop(part)
            else:
                self.frame.exits[part.target, False] = self.open()
                self._run(part.parts)
                self.close()

    def _at(self, instruction: Instruction) -> None:
        self.builder.position = self.own_position(instruction.location) or self.builder.position
        if self.knowledge.marks:
            self.mark(instruction)

    def _execute(self, block: BasicBlock) -> None:
        frame = self.frame
        self._translated += len(block.instructions)
        if self._translated > MAX_INSTRUCTIONS:
            raise Refusal(
                NotSupported, "the kernel is too large once its calls are inlined", "turn repeated calls into a loop"
            )
        for instruction in block.instructions[:-1]:
            if instruction.opcode == "#dbg_declare":
                self._declare(instruction)
            elif instruction.opcode not in ("phi", "#dbg_label"):
                self._at(instruction)
                result = self.evaluate(instruction, self.operands_of(instruction))
                if not self.builder.reachable:
                    return
                if instruction.result in frame.outline.crossing:
                    self.cells[frame, instruction.result] = self.to_cells(result, instruction.result_type)
                frame.registers[instruction.result or ""] = result

    def _loop(self, scope: Scope) -> None:
        """Translate the body, add what changed in it to what the loop carries, and repeat until that settles."""
        builder, frame, entry = self.builder, self.frame, self.cells
        region, position = builder.region, builder.position
        head = frame.outline.structure.named[scope.target].instructions
        at_head = next(filter(None, (self.own_position(each.location) for each in head)), position)
        layouts = self._layouts.setdefault((frame.path, scope.target), {})
        statements, arrivals = len(region.statements), [len(each.arrivals) for each in self.exits]
        layouts.update({key: self.widened(layout, [entry.get(key, {})], ()) for key, layout in layouts.items()})
        while True:
            loop, self.cells, declared = Loop(at_head), dict(entry), len(self._declared)
            for key, layout in layouts.items():
                loop.initial += self.values_for(entry.get(key, {}), key, layout)
                values = [
                    Value(dtype, getattr(key, "name", "")) for shape in layout.values() for dtype in dtypes_of(shape)
                ]
                loop.values += values
                self.cells[key] = self.filled(entry.get(key, {}), layout, iter(values))
            builder.region = loop.body
            again = frame.exits[scope.target, True] = self.open(loop)
            self._run(scope.parts)
            self.exits.pop()
            builder.region, builder.position = region, position
            if not self._carries_more(layouts, again, entry, set(self._declared[declared:])):
                break
            del region.statements[statements:]
            for each, count in zip(self.exits, arrivals, strict=True):
                del each.arrivals[count:]
        for arrival in again.arrivals:
            arrival.jump.operands += (
                value for key, layout in layouts.items() for value in self.brought(arrival, key, layout)
            )
        put_counter_first(loop, [each.jump for each in again.arrivals], builder.definitions)
        region.end = loop

    def _carries_more(
        self, layouts: dict[Hashable, Layout], again: Exit, entry: dict[Hashable, Any], fresh: set[Local]
    ) -> bool:
        has_grown = False
        for key, at_head in again.before.items():
            ends = [each.cells.get(key, {}) for each in again.arrivals]
            if key not in fresh and any(each is not at_head for each in ends):
                old = layouts.get(key, {})
                new = self.widened(old, [entry.get(key, {}), *ends], differing([at_head, *ends]))
                if new != old:
                    layouts[key], has_grown = new, True
        return has_grown

    # Branches.

    def _leave(self, block: BasicBlock) -> None:
        end, frame = block.end, self.frame
        self._at(end)
        operands = [self.operand(each) for each in end.operands]
        if end.opcode == "ret":
            if operands:
                self.cells[frame] = self.to_cells(operands[0], end.operands[0].type)
            self.jump(frame.leave)
        elif end.opcode == "unreachable":
            self._never()
        elif end.opcode == "br":
            truths = [self.as_dtype(each, BOOL, 1) for each in operands]
            self._branch(block, list(zip(end.labels, truths, strict=False)), end.labels[-1])
        elif end.opcode == "switch":
            value, cases = self.number(operands[0], end.operands[0].type), dict[str, Value]()
            for label, number in zip(end.labels[1:], operands[1:], strict=True):
                matches = self.builder.compare("eq", value, self.builder.convert(number, value.dtype))
                cases[label] = self.builder.binary("or", cases[label], matches) if label in cases else matches
            self._branch(block, list(cases.items()), end.labels[0])
        else:
            self.evaluate(end, operands)

    def _never(self) -> None:
        self.fail(
            "trap", "the kernel came to a place that must not be reached, such as a function's end with no `return`"
        )
        self.jump(self.end)

    def _branch(self, block: BasicBlock, cases: list[tuple[str, Value]], default: str) -> None:
        """The arms run in source order, wherever the default stands among them."""
        builder, order = self.builder, self.frame.outline.structure.order
        certain = [label for label, truth in cases if known_integer(truth) == 1]
        cases = [] if certain else [each for each in cases if known_integer(each[1]) is None and each[0] != default]
        default = certain[0] if certain else default
        arms: list[tuple[str, Value | None]] = [*cases, (default, None)]
        if any(order[label] > order[default] for label, _ in cases):
            with self.uncounted():
                some = functools.reduce(functools.partial(builder.binary, "or"), (truth for _, truth in cases))
                arms[-1] = default, builder.invert(some)
        *tested, (last, _) = sorted(arms, key=lambda arm: order[arm[0]])
        is_written, before = self.own_position(block.end.location) is not None, self.cells
        for label, truth in tested:
            assert truth is not None
            branch = builder.branch(truth, is_written)
            builder.region, self.cells = branch.then, dict(before)
            self._go(block, label)
            builder.region, self.cells = branch.otherwise, before
        self._go(block, last)

    def _go(self, source: BasicBlock, label: str) -> None:
        frame, structure = self.frame, self.frame.outline.structure
        target = structure.named[label]
        first = target.instructions[0]
        if first.opcode == "ret" and not first.operands:  # at once, so that no barrier waits for these lanes
            self.jump(frame.leave)
            if frame.leave is self.end and not source.end.operands and (at := self.own_position(source.end.location)):
                frame.leave.arrivals[-1].jump.is_return = bool(_RETURN.match(at.text, at.column))
            return
        phis = [each for each in target.instructions if each.opcode == "phi"]
        brought = [self.operand(each.operands[each.labels.index(source.name)]) for each in phis]
        self.cells.update(
            ((frame, each.result), self.to_cells(item, each.type)) for each, item in zip(phis, brought, strict=True)
        )
        self.jump(frame.exits[label, structure.order[label] <= structure.order[source.name]])
