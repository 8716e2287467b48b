"""Stops a warp at lines of the user's source, and takes commands like pdb's."""

from __future__ import annotations

import bdb
import cmd
import linecache
import math
import os
import sys
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from simtjit.ir.nodes import Apply, Space, Value
from simtjit.ops.observation import Breakpoint, StatementMark
from simtjit.reference.interpreter import WarpRun
from simtjit.semantics.values import Deferred, Listed, Record, Scalar, describe
from simtjit.semantics.views import ArrayView, View
from simtjit.support.dtypes import WARP_SIZE
from simtjit.support.errors import Position
from simtjit.support.settings import OptionError


class _Fields:
    """A record, as the debugger's expressions see it."""

    def __init__(self, kind: str, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self.__kind, self.__fields = kind, fields

    def __repr__(self) -> str:
        return _listed(f"{self.__kind}(", [f"{name}={_shown(item)}" for name, item in self.__fields.items()], ")")


class Debugger(cmd.Cmd):
    """It follows one warp of one block. An outer kernel's own code counts as that warp's."""

    prompt, stops = "(simtjit) ", True

    def __init__(self, block: int = 0, warp: int = 0, breaks: Iterable[str] = (), stop_at_once: bool = False) -> None:
        super().__init__()
        self.block, self.warp = block, warp
        self.breaks = {_parsed(each) for each in breaks}
        self.depth_to_stop = math.inf if stop_at_once else -1  # statements this deep in calls, or less, stop
        self.has_stopped = self._is_detached = False
        self._statements: dict[WarpRun, Apply] = {}

    @property
    def is_watching(self) -> bool:
        return not self._is_detached and (self.depth_to_stop >= 0 or bool(self.breaks))

    def __call__(self, warp: WarpRun, node: Apply) -> None:
        if self._is_detached or not node.is_a(StatementMark, Breakpoint):
            return
        if node.is_a(StatementMark):
            self._statements = {warp: node}
            is_due = _depth(node.position) <= self.depth_to_stop or self._has_break(node.position)
            if is_due and warp.block.number == self.block and (warp.number == self.warp or warp is warp.block.warps[0]):
                self._stop(warp, node)
            return
        block, number = (self.block if node.attrs.block is None else node.attrs.block, node.attrs.warp)
        is_chosen = warp.block.number == block and warp.number == (self.warp if number is None else number)
        if is_chosen and warp in self._statements:  # else the debugger has just stopped at this line
            self.block, self.warp = warp.block.number, warp.number
            self._stop(warp, self._statements[warp])

    def say_if_never_stopped(self) -> None:
        if not self.has_stopped:
            print(f"simtjit: warp {self.warp} of block {self.block} never came to a place to stop", file=sys.stderr)

    def _has_break(self, position: Position) -> bool:
        return any(
            line == position.lineno and os.path.normpath(position.filename).endswith(file) for file, line in self.breaks
        )

    def _stop(self, warp: WarpRun, node: Apply) -> None:
        self._run, self._node, self.has_stopped, self._statements = warp, node, True, {}
        self._variables = {name: self._seen(item) for name, item in node.attrs.variables.items()}
        position, is_scalar = node.position, warp is warp.block.warps[0]
        who = "the outer kernel" if is_scalar else f"warp {warp.number}, active lanes {_ranges(warp.active)}"
        self._say(f"> {position.filename}({position.lineno}){position.function}(): block {warp.block.number}, {who}")
        self._say(f"-> {position.text.strip()}")
        self.cmdloop()

    def _read(self, value: Value) -> Any:
        """The variables hold values as the front end made them; the operands are what passes have made of those."""
        return self._run.read(self._node.operands[self._node.attrs.values.index(value)])

    def _seen(self, item: Any) -> Any:
        """Return a variable as NumPy has it: a scalar as its 32 lanes, with the inactive ones masked."""
        warp = self._run
        if isinstance(item, Scalar):
            lanes = self._read(item.value)
            return lanes[0] if warp is warp.block.warps[0] else np.ma.masked_array(lanes.copy(), ~warp.active)
        if isinstance(item, View):
            return self._array(item)
        if isinstance(item, Record):
            return _Fields(item.kind.__name__, dict(zip(item.names, map(self._seen, item), strict=True)))
        if isinstance(item, tuple):
            return getattr(type(item), "_make", list if isinstance(item, Listed) else tuple)(map(self._seen, item))
        return f"<{describe(item)}>" if isinstance(item, Deferred) else item

    def _array(self, view: View) -> Any:
        """Return the memory itself. A view that differs by lane, such as a local array, gives a list of 32."""
        warp = self._run

        def lanes(size: Value | int | None) -> Any:
            return self._read(size) if isinstance(size, Value) else np.full(WARP_SIZE, size or 0)

        memories, which = (
            (view.memories, lanes(view.which)) if isinstance(view, ArrayView) else ([view.memory], lanes(0))
        )
        located = [warp.locate(memory, lanes(view.offset)) for memory in memories]
        by_lane, layouts = list[Any]([None] * WARP_SIZE), set()
        for lane in np.flatnonzero(warp.active):
            (elements, starts), is_local = located[which[lane]], memories[which[lane]].space is Space.LOCAL
            shape, strides = ([int(lanes(each)[lane]) for each in sizes] for sizes in (view.shape, view.strides))
            layouts.add((which[lane], starts[lane], *shape, *strides))
            try:
                steps, start = [stride * elements.itemsize for stride in strides], starts[lane] * elements.itemsize
                by_lane[lane] = np.ndarray(shape, elements.dtype, elements.view(np.uint8), start * all(shape), steps)
            except (TypeError, ValueError):  # a view may claim more than its memory has
                by_lane[lane] = elements[starts[lane] :]
        return by_lane[lane] if len(layouts) == 1 and not is_local else by_lane

    def _say(self, text: str) -> None:
        print(text, flush=True)

    def _resume(self, depth_to_stop: float) -> bool:
        self.depth_to_stop = depth_to_stop
        return True

    def do_step(self, _: str) -> bool:
        """s(tep): run to the next statement, inside calls too."""
        return self._resume(math.inf)

    def do_next(self, _: str) -> bool:
        """n(ext): run to the next statement of this function, or of its caller."""
        return self._resume(_depth(self._node.position))

    def do_return(self, _: str) -> bool:
        """r(eturn): run until this function has returned."""
        return self._resume(_depth(self._node.position) - 1)

    def do_continue(self, _: str) -> bool:
        """c(ontinue): run to the next breakpoint."""
        return self._resume(-1)

    def do_warp(self, argument: str) -> bool:
        """warp WARP [BLOCK]: follow another warp, from its next statement on."""
        numbers = argument.split()
        if not 1 <= len(numbers) <= 2 or not all(map(str.isdecimal, numbers)):
            self._say("*** write `warp WARP` or `warp WARP BLOCK`")
            return False
        self.warp, self.block = map(int, [*numbers, str(self.block)][:2])
        return self._resume(math.inf)

    def do_break(self, argument: str) -> None:
        """b(reak) [[FILE:]LINE]: stop at a line; or list the breakpoints."""
        try:
            self.breaks |= {_parsed(argument, self._node.position.filename)} if argument else set()
        except ValueError as error:
            self._say(f"*** {error}")
        self._say(f"breakpoints: {', '.join(f'{os.path.basename(a)}:{b}' for a, b in sorted(self.breaks)) or 'none'}")

    def do_clear(self, _: str) -> None:
        """cl(ear): remove the breakpoints that were set by line."""
        self.breaks.clear()

    def do_p(self, expression: str) -> None:
        """p EXPRESSION: print a variable's lanes, or any NumPy expression of the variables."""
        try:
            self._say(_shown(eval(expression, {"np": np, "active": self._run.active, **self._variables})))
        except Exception as error:
            self._say(f"*** {type(error).__name__}: {error}")

    def do_locals(self, _: str) -> None:
        """locals: print every variable. An inactive lane shows as `--`."""
        for name, item in self._variables.items():
            is_array = isinstance(self._node.attrs.variables[name], View)
            self._say(f"{name}: array; `p {name}` shows it" if is_array else f"{name} = {_shown(item)}")

    def do_list(self, _: str) -> None:
        """l(ist): show the source around this line."""
        position = self._node.position
        for lineno in range(max(position.lineno - 5, 1), position.lineno + 6):
            if text := linecache.getline(position.filename, lineno):
                self._say(f"{lineno:4} {'->' if lineno == position.lineno else '  '} {text.rstrip()}")

    def do_where(self, _: str) -> None:
        """w(here): show the calls that lead here, innermost first."""
        position: Position | None = self._node.position
        while position is not None:
            self._say(f"  {position.filename}({position.lineno}){position.function}(): {position.text.strip()}")
            position = position.caller

    def do_quit(self, _: str) -> None:
        """q(uit): abandon the launch."""
        raise bdb.BdbQuit

    def do_EOF(self, _: str) -> bool:
        """At the end of input, run on without stopping."""
        self._is_detached = True
        self._say("")
        return True

    def default(self, line: str) -> None:
        self.do_p(line.removeprefix("!"))

    do_s, do_n, do_r, do_c, do_cont = do_step, do_next, do_return, do_continue, do_continue
    do_b, do_cl, do_print, do_l, do_w, do_q = do_break, do_clear, do_p, do_list, do_where, do_quit


def _parsed(place: str, default_file: str = "") -> tuple[str, int]:
    file, _, line = place.strip().rpartition(":")
    if not line.isdecimal() or len(line) > 20:
        raise OptionError(f"a breakpoint is LINE or FILE:LINE, not {place!r}")
    file = file or default_file
    return file and os.path.normpath(file), int(line)


def _depth(position: Position) -> int:
    return 0 if position.caller is None else 1 + _depth(position.caller)


def _ranges(active: Any) -> str:
    edges = np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2)
    return ", ".join(str(first) if end == first + 1 else f"{first}-{end - 1}" for first, end in edges)


def _listed(opening: str, texts: list[str], closing: str) -> str:
    if not any("\n" in each for each in texts):
        return f"{opening}{', '.join(texts)}{closing}"
    return "\n".join([opening, *(textwrap.indent(each, "  ") for each in texts), closing])


def _shown(item: Any) -> str:
    if hasattr(item, "_fields"):
        return repr(_Fields(type(item).__name__, item._asdict()))
    if isinstance(item, (tuple, list)):
        opening, closing = "()" if isinstance(item, tuple) else "[]"
        return _listed(opening, [*map(_shown, item)], closing)
    if not isinstance(item, np.ma.MaskedArray) or item.shape != (WARP_SIZE,):
        return str(item)
    cells = [
        "--" if is_masked else str(lane) for lane, is_masked in zip(item.data, np.ma.getmaskarray(item), strict=True)
    ]
    width = max(map(len, cells))
    rows = (
        f"  lane {at:2}: {' '.join(cell.rjust(width) for cell in cells[at : at + 8])}" for at in range(0, WARP_SIZE, 8)
    )
    return "\n".join([str(item.dtype), *rows])
