"""A launchable function, with its compiled forms."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable
from typing import Any

from simtjit.compiling import compile_lock, room_to_recurse
from simtjit.errors import Error, Refusal
from simtjit.frontend.functions import Marked, Role, expect_kernel_annotation
from simtjit.frontend.program import ArgumentType, Translation, too_deep, translate
from simtjit.frontend.source import caller_position
from simtjit.ir.launch import Launch, Outcome
from simtjit.runtime.annotated import annotated_argument
from simtjit.runtime.arguments import Argument, argument_for
from simtjit.runtime.geometry import grid_of
from simtjit.runtime.inspection import Inspection
from simtjit.runtime.launchers import Shortcut, key_of, launcher
from simtjit.runtime.reporting import fault_error, warn_of_late_barrier, warn_of_oversized_launch, write_output
from simtjit.runtime.specialisation import Specialisation
from simtjit.runtime.tools import Instrumented, Tools
from simtjit.runtime.variants import Choice, Variants
from simtjit.settings import setting, settings_token
from simtjit.vendor_errors import InvalidType, NotSupported, RuntimeFailure

MAX_LAUNCHERS = 64


class Kernel(Marked):
    """What the decorators return. `kernel[sizes](arguments)` runs it, and returns when it has finished."""

    def __init__(
        self,
        function: Any,
        role: Role,
        max_threads: Any = None,
        variants: Variants | None = None,
        auto_mutex: bool = True,
        lacks: str = "",
    ) -> None:
        """`lacks` names a feature that the decorator asked for and simtjit does not have."""
        super().__init__(function, role, max_threads)
        self._variants, self._auto_mutex, self._lacks = variants or Variants(), auto_mutex, lacks
        self._specialisations: dict[tuple[tuple[ArgumentType, ...], Choice], Specialisation] = {}
        self._launchers: dict[Hashable, Callable[..., None]] = {}
        self._warned: set[tuple[str, str, int]] = set()
        parameters = self.signature.parameters.values()
        self._names = [each.name for each in parameters]
        self._all_positional = all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)

    def __repr__(self) -> str:
        return f"<simtjit kernel {self.name}{self.signature}>"

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_specialisations": {}, "_launchers": {}, "_warned": set()}

    __iter__ = None  # or Python would iterate for ever through `__getitem__`

    def __getitem__(self, sizes: Any) -> Callable[..., None]:
        key = sizes if type(sizes) is int else key_of(sizes)
        found = self._launchers.get(key)
        if found is None:
            launch = functools.partial(self._launch, sizes if isinstance(sizes, tuple) else (sizes,))
            report = functools.partial(self._report, engine="compiled")
            found = launcher(*(functools.partial(self._without_own_frames, each) for each in (launch, report)))
            if len(self._launchers) >= MAX_LAUNCHERS:
                self._launchers.clear()
            if key is not None:
                self._launchers[key] = found
        return found

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        self._without_own_frames(self._launch, (), args, kwargs)

    def inspect(self, /, *args: Any, **kwargs: Any) -> Inspection:
        """Compile for these arguments without running, and return the variables' dtypes, the IR and the assembly."""
        return self._without_own_frames(self._inspect, args, kwargs)

    def _without_own_frames(self, action: Callable[..., Any], *operands: Any) -> Any:
        __tracebackhide__ = True
        try:
            with room_to_recurse():
                return action(*operands)
        except Refusal as refusal:
            error: BaseException = refusal.launch_error(caller_position() or self.position, self.strict)
        except Error as raised:
            error, raised.__context__ = raised.with_traceback(None), None
        except RecursionError:
            error = too_deep(self)
        del operands
        try:
            raise error from None
        finally:
            del error  # a cycle through the traceback would keep the caller's arrays alive

    def _inspect(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inspection:
        self._check_definition()
        arguments = self._arguments(args, kwargs, Choice())
        specialisation, words = self._specialise(arguments, Choice()), _words_of(arguments)
        compiled = specialisation.for_inspection(words, setting("disable"), setting("schedule_seed"))
        return Inspection.of(specialisation.translation, compiled)

    def _launch(self, sizes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Shortcut | None:
        if not self._specialisations:
            self._check_definition()
        token, (sizes, choice) = settings_token(), self._variants.split(self.name, sizes)
        grid, arguments = grid_of(self, sizes), self._arguments(args, kwargs, choice)
        specialisation = self._specialise(arguments, choice)
        for name, argument in zip(self._names, arguments, strict=True):
            if not argument.writable and name in specialisation.written:
                store = specialisation.written[name]
                problem = f"`{name}` is read-only, but line {store.lineno} writes to it: {store.text.strip()}"
                raise Refusal(InvalidType, problem, f"pass `{name}.copy()`")
        if not grid.threads:
            return None
        launch = Launch(grid, _words_of(arguments), *map(setting, ("cores", "workers", "timeout", "schedule_seed")))
        if specialisation.syncs_grid and grid.block_count > launch.cores:
            problem = f"a grid barrier needs all {grid.block_count} blocks at once, but there are {launch.cores} cores"
            raise Refusal(RuntimeFailure, problem, "launch fewer blocks, or raise the `cores` option")
        is_oversized = self.role is Role.OUTER and grid.block_count > launch.cores
        if is_oversized:
            warn_of_oversized_launch(caller_position() or self.position, grid.block_count, launch.cores)
        tools = Tools.for_launch(specialisation.has_breakpoint)
        if tools is not None:
            if tools.needs not in specialisation.instrumented:
                with compile_lock:
                    form = Instrumented(tools, functools.partial(self._translate, arguments, choice))
                specialisation.instrumented[tools.needs] = form
            specialisation.instrumented[tools.needs].run(tools, launch, self._report)
            return None
        if setting("engine") == "reference":
            self._report(specialisation.interpret(launch), "reference")
            return None
        outcome, compiled = specialisation.run_compiled(launch, setting("disable"))
        self._report(outcome, "compiled")
        if (
            compiled is None
            or specialisation.has_breakpoint
            or kwargs
            or is_oversized
            or choice != Choice()
            or len(args) != len(arguments)
        ):
            return None
        places = itertools.accumulate((len(each.words) for each in arguments), initial=0)
        plan = specialisation.plan(compiled, launch, list(zip(args, places, strict=False)))
        return None if plan is None else Shortcut(token, specialisation.translation.outside.is_unchanged, plan)

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any], choice: Choice) -> list[Argument]:
        if kwargs or len(args) != len(self._names) or not self._all_positional:
            try:
                bound = self.signature.bind(*args, **kwargs)
            except TypeError as error:
                advice = f"it takes ({', '.join(self._names)})"
                raise Refusal(InvalidType, f"in this launch of `{self.name}`: {error}", advice) from None
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        named, dtypes = zip(self._names, args, strict=True), dict(choice.dtypes)
        if self.role in (Role.OUTER, Role.STANDALONE):
            return [annotated_argument(self, name, given, dtypes.get(name)) for name, given in named]
        return [argument_for(self, name, given) for name, given in named]

    def _check_definition(self) -> None:
        try:
            if self._lacks:
                raise Refusal(
                    NotSupported, f"simtjit does not implement {self._lacks}", "docs/pypto.md lists what it runs"
                )
            self._variants.check(self)
            for each in self.signature.parameters.values():
                if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                    is_wrapper = hasattr(self.function, "__wrapped__")
                    advice = "this decorator would run in every thread; put it on the function that launches"
                    raise Refusal(
                        NotSupported, f"a kernel cannot take `{each}`", advice if is_wrapper else "name each parameter"
                    )
                if self.role in (Role.OUTER, Role.STANDALONE):
                    expect_kernel_annotation(self, each.name)
            if self.role is Role.ENTRY:
                self.check_parameters()
        except Refusal as refusal:
            raise refusal.compile_error(self.position, self.strict) from None

    def _specialise(self, arguments: list[Argument], choice: Choice) -> Specialisation:
        types = tuple(argument.type for argument in arguments)
        found = self._specialisations.get((types, choice))
        if found is None or not found.translation.outside.is_unchanged():
            with compile_lock:
                if self._specialisations.get((types, choice)) is found:  # or another thread has just done it
                    self._specialisations[types, choice] = Specialisation(self._translate(arguments, choice, False))
            return self._specialisations[types, choice]
        return found

    def _translate(self, arguments: list[Argument], choice: Choice, marks: bool) -> Translation:
        return translate(self, [each.type for each in arguments], dict(choice.constants), self._auto_mutex, marks)

    def _report(self, outcome: Outcome, engine: str) -> None:
        if outcome.printed:
            write_output(outcome.printed, outcome.fault)
        if outcome.fault is not None:
            raise fault_error(self.name, self.strict, outcome.fault, outcome.faults)
        for barrier in outcome.late_barriers:
            key = (engine, barrier.filename, barrier.lineno)
            if key not in self._warned:
                warn_of_late_barrier(barrier)
                self._warned.add(key)


def _words_of(arguments: list[Argument]) -> list[int]:
    return [word for argument in arguments for word in argument.words]
