"""Stops a warp at lines of the user's source, and takes commands like pdb's."""

from __future__ import annotations

import bdb
import cmd
import linecache
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from simtjit.ir.nodes import Apply
from simtjit.ops.observation import Breakpoint, StatementMark
from simtjit.reference.interpreter import WarpRun
from simtjit.semantics.scopes import OneOf, Typed
from simtjit.semantics.views import View
from simtjit.support.errors import Position
from simtjit.tools.debugger.breakpoints import breaks_in
from simtjit.tools.debugger.lanes import is_lanes, shown
from simtjit.tools.debugger.variables import Variables


class Debugger(cmd.Cmd):
    """It follows one warp of one block. An outer kernel's own code counts as that warp's."""

    prompt, stops = "(simtjit) ", True

    def __init__(
        self,
        block: int = 0,
        warp: int = 0,
        breaks: Iterable[str] = (),
        stop_at_once: bool = False,
        files: Sequence[str] = ("",),
    ) -> None:
        """`files` are those of a breakpoint that names none."""
        super().__init__()
        self.block, self.warp = block, warp
        self.breaks = {each for text in breaks for each in breaks_in(text, files)}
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
            is_followed = warp.block.number == self.block and (warp.number == self.warp or warp is warp.block.warps[0])
            if is_followed and (_depth(node.position) <= self.depth_to_stop or self._has_break(warp, node)):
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

    def _has_break(self, warp: WarpRun, node: Apply) -> bool:
        """As in pdb, a condition that cannot be evaluated stops."""
        for each in sorted(each for each in self.breaks if each.is_at(node.position)):
            try:
                if not each.condition or Variables(warp, node, node.attrs.scopes[0]).evaluation().holds(each.condition):
                    return True
            except Exception as error:
                self._say(f"*** the condition `{each.condition}` failed: {type(error).__name__}: {error}")
                return True
        return False

    def _stop(self, warp: WarpRun, node: Apply) -> None:
        self._run, self._node, self.has_stopped, self._statements = warp, node, True, {}
        self._select(0)
        self.cmdloop()

    def _select(self, level: int) -> None:
        """`level` counts calls outwards from the statement."""
        warp, self._level, self._scope = self._run, level, self._node.attrs.scopes[level]
        self._variables, self._position = Variables(warp, self._node, self._scope), self._scope.position
        position, is_scalar = self._position, warp is warp.block.warps[0]
        core = f"{self._node.position.core}, " if self._node.position.core else ""
        who = "the outer kernel" if is_scalar else f"warp {warp.number}, active lanes {_ranges(warp.active)}"
        self._say(
            f"> {position.filename}({position.lineno}){position.function}(): block {warp.block.number}, {core}{who}"
        )
        self._say(f"-> {position.text.strip()}")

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
        return self._resume(_depth(self._position))

    def do_return(self, _: str) -> bool:
        """r(eturn): run until this function has returned."""
        return self._resume(_depth(self._position) - 1)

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

    def do_up(self, count: str) -> None:
        """u(p) [COUNT]: look at the caller, and its variables."""
        self._move(count, 1, "outermost")

    def do_down(self, count: str) -> None:
        """d(own) [COUNT]: go back towards the statement that is about to run."""
        self._move(count, -1, "innermost")

    def _move(self, count: str, step: int, end: str) -> None:
        if count and not (count.isdecimal() and len(count) < 20 and int(count)):
            self._say(f"*** {count!r} is not a count of calls")
            return
        level = min(max(self._level + step * int(count or 1), 0), len(self._node.attrs.scopes) - 1)
        self._say(f"*** this is the {end} call") if level == self._level else self._select(level)

    def do_break(self, argument: str) -> None:
        """b(reak) [[FILE:]LINE[, CONDITION]]: stop at a line, if the condition holds in any active lane; or list."""
        try:
            self.breaks |= breaks_in(argument, [self._position.filename]) if argument else set()
        except ValueError as error:
            self._say(f"*** {error}")
        self._say(f"breakpoints: {', '.join(map(str, sorted(self.breaks))) or 'none'}")

    def do_clear(self, _: str) -> None:
        """cl(ear): remove the breakpoints that were set by line."""
        self.breaks.clear()

    def do_p(self, expression: str) -> None:
        """p EXPRESSION: print a variable's lanes, or any NumPy expression of the variables."""
        try:
            self._say(shown(self._variables.evaluation().value(expression)))
        except Exception as error:
            self._say(f"*** {type(error).__name__}: {error}")

    def do_locals(self, _: str) -> None:
        """locals: print every variable. An inactive lane shows as `--`."""
        for name, item in self._variables.own.items():
            is_array = isinstance(self._scope.variables[name], (View, Typed, OneOf)) and not is_lanes(item)
            is_array = is_array and not isinstance(item, np.generic)
            self._say(f"{name}: array; `p {name}` shows it" if is_array else f"{name} = {shown(item)}")

    def do_list(self, _: str) -> None:
        """l(ist): show the source around this line."""
        position = self._position
        for lineno in range(max(position.lineno - 5, 1), position.lineno + 6):
            if text := linecache.getline(position.filename, lineno):
                self._say(f"{lineno:4} {'->' if lineno == position.lineno else '  '} {text.rstrip()}")

    def do_where(self, _: str) -> None:
        """w(here): show the calls that lead here, innermost first. `>` marks the one in view."""
        for level, (position, *_rest) in enumerate(self._node.attrs.scopes):
            place = f"{position.filename}({position.lineno}){position.function}()"
            self._say(f"{'>' if level == self._level else ' '} {place}: {position.text.strip()}")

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
    do_u, do_d, do_bt = do_up, do_down, do_where


def _depth(position: Position) -> int:
    return 0 if position.caller is None else 1 + _depth(position.caller)


def _ranges(active: Any) -> str:
    edges = np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2)
    return ", ".join(str(first) if end == first + 1 else f"{first}-{end - 1}" for first, end in edges)
