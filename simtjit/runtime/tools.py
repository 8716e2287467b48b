"""A launch under the sanitizer, the profiler, the debugger or a trace."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from simtjit.execution.launch import Launch, Outcome
from simtjit.frontend.source import Translation
from simtjit.ir.nodes import Memory
from simtjit.passes.dead_code import without_marks
from simtjit.passes.tiles import expand_tiles
from simtjit.runtime.overloads import Overload
from simtjit.support.compiling import compile_lock
from simtjit.support.errors import KernelFault
from simtjit.support.settings import active_tool, setting

_LEFT_OUT = frozenset({"speculation"})  # it copies the code, events and all


class Tools(NamedTuple):
    report: Any
    profile: Any
    watcher: Any

    @staticmethod
    def for_launch(has_breakpoint: bool) -> Tools | None:
        """Each tool's code loads only when it is used."""
        report, profile, watcher = map(active_tool, ("sanitizer", "profiler", "watcher"))
        if watcher is not None and not watcher.is_watching and not has_breakpoint:
            watcher = None
        if report is None and setting("sanitize"):
            from simtjit.tools.sanitizer.report import EachLaunch

            report = EachLaunch()
        if watcher is None and has_breakpoint and os.environ.get("PYTHONBREAKPOINT") != "0":
            from simtjit.tools.debugger.session import Debugger

            watcher = Debugger(setting("debug_block"), setting("debug_warp"))
        tools = Tools(report, profile, watcher)
        return tools if any(tools.needs) else None

    @property
    def needs(self) -> tuple[bool, ...]:
        return tuple(each is not None for each in self)


class Instrumented:
    """A kernel with the marks and events that one combination of tools needs."""

    def __init__(self, tools: Tools, translate: Callable[[bool], Translation], constants: dict[str, Any]) -> None:
        """`translate` takes whether to mark each statement. A profile records the `constants`."""
        self._constants = constants
        self._translation = translation = translate(tools.watcher is not None or tools.profile is not None)
        program = translation.program
        if tools.profile is not None or tools.report is not None:  # they follow single elements
            program = expand_tiles(program)
        if tools.profile is not None:
            from simtjit.tools.profiler import events

            program, self._profiler_sites = events.instrument(program)
        self._program, self._forms = program, dict[tuple[Memory, ...], tuple[Overload, Any]]()

    def _form(self, tools: Tools, unwritten: tuple[Memory, ...]) -> tuple[Overload, Any]:
        """Return it with the sanitizer's probes. Only the arguments in `unwritten` pay for being followed."""
        if unwritten not in self._forms:
            program, probes = self._program, None
            with compile_lock:
                if tools.report is not None:
                    from simtjit.tools.sanitizer.definedness import instrument

                    program, probes = instrument(program, unwritten)
                if tools.watcher is None:
                    program = without_marks(program)
                self._forms[unwritten] = Overload(replace(self._translation, program=program)), probes
        return self._forms[unwritten]

    def run(self, tools: Tools, launch: Launch, conclude: Callable[[Outcome, str], None]) -> None:
        """`conclude` takes the outcome and the engine, and raises any fault. The tools see the launch before that."""
        observers, original = list[Any](), self._translation.program
        mirrors = {}
        if tools.report is not None:
            from simtjit.tools.sanitizer.unwritten import mirrors_for

            mirrors = mirrors_for(original, launch)
        form, probes = self._form(tools, tuple(mirrors))
        if tools.profile is not None:
            from simtjit.tools.profiler.counting import Tallies

            observers.append(tallies := Tallies(self._translation, self._profiler_sites, launch))
        if tools.report is not None:
            from simtjit.tools.sanitizer.findings import findings_of
            from simtjit.tools.sanitizer.shadow import Shadow

            observers.append(shadow := Shadow(original, probes, launch, form.may_wait))
        added = [*(each.address for each in observers), *(word for each in mirrors.values() for word in each.words)]
        observed = launch._replace(words=[*launch.words, *added], workers=1)
        engine = "reference" if tools.watcher is not None else setting("engine")
        if tools.watcher is not None:
            observed = observed._replace(watcher=tools.watcher, timeout=None if tools.watcher.stops else launch.timeout)
        if engine == "reference":
            outcome = form.interpret(observed, setting("disable"))
        else:
            outcome, _ = form.copies(_LEFT_OUT | setting("disable"), launch.seed).run(observed)
        if tools.report is not None:
            tools.report.add_launch(findings_of(self._translation, launch, shadow.occurrences(), outcome.late_barriers))
        try:
            conclude(outcome, engine)
        except KernelFault as fault:
            if tools.report is not None:
                tools.report.add_to(fault)
            raise
        if tools.profile is not None:
            tools.profile.add_launch(tallies.profile(self._constants))
        if tools.report is not None:
            tools.report.after_launch()
