"""A launchable source, with its compiled forms."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

from simtjit.execution.launch import Grid, Launch, Outcome
from simtjit.frontend.source import SHARED_BYTES, Decorated, Role, Source, Translation
from simtjit.ir.nodes import CUBE
from simtjit.passes.classifier import Guard
from simtjit.runtime.annotated import annotated_argument
from simtjit.runtime.arguments import Argument, argument_for
from simtjit.runtime.flattening import plan_for_any
from simtjit.runtime.geometry import grid_of, shared_bytes_of
from simtjit.runtime.inspection import Inspection
from simtjit.runtime.launchers import Shortcut, key_of, launcher
from simtjit.runtime.overloads import Overload
from simtjit.runtime.reporting import (
    fault_error,
    warn_of_late_barrier,
    warn_of_oversized_launch,
    warn_of_plain_call,
    write_output,
)
from simtjit.runtime.structured import relaxed_argument
from simtjit.runtime.tools import Instrumented, Tools
from simtjit.runtime.variants import NO_CHOICE, Choice, Variants
from simtjit.semantics.argument_types import ArgumentType, constants_in
from simtjit.support.callers import caller_position
from simtjit.support.compiling import compile_lock, room_to_recurse
from simtjit.support.errors import Error, Refusal
from simtjit.support.settings import setting, settings_token
from simtjit.support.vendor_errors import InvalidType, NotSupported, RuntimeFailure

MAX_LAUNCHERS = 64
MAX_OVERLOADS = 512  # a closure that is made for each launch is a new constant each time
MAX_BLOCKS_UNDER_WAY = 1 << 20  # each needs memory of its own


def _of_source(name: str) -> Any:
    return property(
        lambda kernel: getattr(kernel._source, name), lambda kernel, new: setattr(kernel._source, name, new)
    )


class Kernel(Decorated):
    """What the decorators return. `kernel[sizes](arguments)` runs it, and returns when it has finished."""

    name, signature, max_threads, function = map(_of_source, ("name", "signature", "max_threads", "function"))
    # Programs may read these too: they have been released.
    role, position, annotation, captured = map(_of_source, ("role", "position", "annotation", "captured"))
    surroundings, check_family, check_parameters = map(_of_source, ("surroundings", "check_family", "check_parameters"))
    strict = property(lambda self: self.role is not Role.RELAXED)
    _source_of: ClassVar[Callable[..., Any]]  # the decorators supply it, so that this module knows no language

    def __init__(
        self,
        function: Any,
        role: Role | None = None,
        max_threads: Any = None,
        variants: Variants | None = None,
        auto_mutex: bool = True,
        lacks: str = "",
    ) -> None:
        """`function` is a Python function with a `role`, or else the `Source` of another front end."""
        source = function
        if role is not None:
            source = Kernel._source_of(function, role, max_threads, auto_mutex, lacks)
            for name in ("__qualname__", "__module__", "__doc__"):
                setattr(self, name, getattr(source.function, name))
        self._source: Source = source
        self.__name__, self._variants = source.name, variants or Variants()
        self._overloads: dict[tuple[tuple[ArgumentType, ...], Choice], Overload] = {}
        self._launchers: dict[Hashable, Callable[..., None]] = {}
        self._warned: set[tuple[str, str, int]] = set()
        parameters = source.signature.parameters.values()
        self._names = [each.name for each in parameters]
        self._all_positional = all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)

    def __repr__(self) -> str:
        return f"<simtjit kernel {self.name}{self.signature}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_overloads": {}, "_launchers": {}, "_warned": set()}

    def __deepcopy__(self, copies: object = None) -> Kernel:
        """As with a function, a copy is the thing itself."""
        return self

    __copy__ = __deepcopy__

    __iter__ = None  # or Python would iterate for ever through `__getitem__`

    def __getitem__(self, sizes: Any) -> Callable[..., None]:
        key = sizes if type(sizes) is int else key_of(sizes)
        found = self._launchers.get(key)
        if found is None:
            sizes = sizes if isinstance(sizes, tuple) else (sizes,)
            if any(isinstance(each, dict) for each in sizes):  # the vendor refuses a bad key before any call
                self._without_own_frames(self._variants.split, self.name, sizes)
            launch = functools.partial(self._launch, sizes)
            report = functools.partial(self._report, engine="compiled")
            found = launcher(*(functools.partial(self._without_own_frames, each) for each in (launch, report)))
            if len(self._launchers) >= MAX_LAUNCHERS:
                self._launchers.clear()
            if key is not None:
                self._launchers[key] = found
        return found

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        self[()](*args, **kwargs)

    def inspect(self, /, *args: Any, **kwargs: Any) -> Inspection:
        """Compile for these arguments without running, and return the variables' dtypes, the IR and the assembly."""
        return self._without_own_frames(self._inspect, args, kwargs)

    def _without_own_frames(self, action: Callable[..., Any], *operands: Any) -> Any:
        __tracebackhide__, source = True, self._source
        try:
            with room_to_recurse():
                return action(*operands)
        except Refusal as refusal:
            position = caller_position() or source.position
            error: BaseException = refusal.launch_error(position, source.dialect.raises_vendor_errors)
        except Error as raised:
            error, raised.__context__ = raised.with_traceback(None), None
        except RecursionError:
            problem, advice = f"`{source.name}` is nested too deeply", "flatten long chains of calls or `elif`"
            error = source.dialect.compile_error(Refusal(NotSupported, problem, advice), source.position)
        del operands
        try:
            raise error from None
        finally:
            del error  # a cycle through the traceback would keep the caller's arrays alive

    def _inspect(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inspection:
        self._check_definition()
        arguments = self._arguments(args, kwargs, NO_CHOICE)
        overload, words = self._specialise(arguments, NO_CHOICE), _words_of(arguments)
        compiled = overload.copies(setting("disable"), setting("schedule_seed")).for_inspection(words)
        return Inspection.of(overload.translation, compiled)

    def _launch(self, sizes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Shortcut | None:
        if not self._overloads:
            self._check_definition()
        token, (grid, choice) = settings_token(), self._geometry(sizes)
        arguments = self._arguments(args, kwargs, choice)
        overload = self._specialise(arguments, choice)
        launch = Launch(grid, _words_of(arguments), *map(setting, ("cores", "workers", "timeout", "schedule_seed")))
        launch = self._completed(launch, overload, arguments)
        has_cube = CUBE in overload.translation.program.cores
        if has_cube:  # a chip has one for every two vector cores
            launch = launch._replace(cores=max(launch.cores // 2, 1))
        if not sizes and self._source.role is Role.OUTER:
            grid = grid_of(self._source, (setting("plain_call_blocks") or launch.cores,))
            launch = launch._replace(grid=grid)
            if grid.block_count > 1 and (updated := overload.updated_by_every_block):
                warn_of_plain_call(caller_position() or self.position, grid.block_count, updated)
        if not grid.threads:
            return None
        if overload.syncs_grid and grid.block_count > launch.cores:
            problem = f"a grid barrier needs all {grid.block_count} blocks at once, but there are {launch.cores} cores"
            raise Refusal(RuntimeFailure, problem, "launch fewer blocks, or raise the `cores` option")
        if launch.window > MAX_BLOCKS_UNDER_WAY and (overload.may_wait or launch.seed is not None):
            problem = f"{launch.window} blocks would be under way at once, and the limit is {MAX_BLOCKS_UNDER_WAY}"
            raise Refusal(RuntimeFailure, problem, "lower the `cores` option")
        is_oversized = (
            self._source.role is Role.OUTER and self._source.needs_a_core_each and grid.block_count > launch.cores
        )
        if is_oversized:
            kind = "Cube" if has_cube else "vector"
            warn_of_oversized_launch(caller_position() or self.position, grid.block_count, launch.cores, kind)
        tools = Tools.for_launch(overload.has_breakpoint)
        if tools is not None:
            if tools.needs not in overload.instrumented:
                overload.instrumented[tools.needs] = self._instrument(tools, arguments, choice)
            overload.instrumented[tools.needs].run(tools, launch, self._report)
            return None
        if setting("engine") == "reference":
            self._report(overload.interpret(launch, setting("disable")), "reference")
            return None
        try:
            outcome, make_plan = overload.copies(setting("disable"), launch.seed).run(launch)
        except MemoryError:
            problem = f"there is not enough memory for {launch.window} blocks under way at once"
            raise Refusal(RuntimeFailure, problem, "lower the `cores` option") from None
        self._report(outcome, "compiled")
        guards = self._guards(launch, overload, arguments, choice)
        if make_plan is None or guards is None or overload.has_breakpoint or is_oversized:
            return None
        numbered, defaults = list(enumerate(args)), list[Any]()
        if len(args) < len(arguments):
            omitted = [name for name in self._names[len(args) :] if name not in kwargs]
            defaults += (self.signature.parameters[name].default for name in omitted)
            numbered += zip(map(self._names.index, (*kwargs, *omitted)), (*kwargs.values(), *defaults), strict=True)
        plan = plan_for_any(make_plan, numbered, [each.type for each in arguments], guards)
        if plan is None:
            return None
        return Shortcut(token, overload.translation.is_unchanged, plan, tuple(kwargs), tuple(defaults))

    def _instrument(self, tools: Tools, arguments: list[Argument], choice: Choice) -> Instrumented:
        types = zip(self._names, (each.type for each in arguments), strict=False)  # a front end may add its own
        constants = dict(pair for name, each in types for pair in constants_in(name, each))
        constants |= {name.strip("<>"): each for name, each in (*choice.constants, *choice.dtypes)}
        with compile_lock:
            return Instrumented(tools, functools.partial(self._translate, arguments, choice), constants)

    def _geometry(self, sizes: tuple[Any, ...]) -> tuple[Grid, Choice]:
        sizes, choice = self._variants.split(self._source.name, sizes)
        if self._source.role is Role.RELAXED and len(sizes) == 3:
            sizes, choice = sizes[:2], Choice(((SHARED_BYTES, shared_bytes_of(sizes[-1])),))
        return grid_of(self._source, sizes), choice

    def _completed(self, launch: Launch, overload: Overload, arguments: list[Argument]) -> Launch:
        """Check, and add, what depends on the translation."""
        for name, argument in zip(self._names, arguments, strict=True):
            for label in argument.read_only or ([] if argument.writable else [name]):
                overload.refuse_writes_to(label)
        return launch

    def _guards(
        self, launch: Launch, overload: Overload, arguments: list[Argument], choice: Choice
    ) -> list[Guard] | None:
        """Return what the native launch must test besides the arguments' types; None if it cannot serve."""
        return [] if choice == NO_CHOICE or self._source.role is Role.RELAXED else None

    def _bound(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if kwargs or len(args) != len(self._names) or not self._all_positional:
            try:
                bound = self.signature.bind(*args, **kwargs)
            except TypeError as error:
                advice = f"it takes ({', '.join(self._names)})"
                raise Refusal(InvalidType, f"in this launch of `{self.name}`: {error}", advice) from None
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        return args

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any], choice: Choice) -> list[Argument]:
        source, dtypes, arguments = self._source, dict(choice.dtypes), []
        for name, given in zip(self._names, self._bound(args, kwargs), strict=True):
            if (wanted := source.declared_type(name)) is not None:
                arguments.append(annotated_argument(wanted, name, given, dtypes.get(name)))
            elif source.dialect.has_python_values:
                arguments.append(relaxed_argument(source.dialect, name, given, source.is_constant(name)))
            else:
                arguments.append(argument_for(source.dialect, name, given))
                source.check_argument(name, arguments[-1].type)
        return arguments

    def _check_definition(self) -> None:
        source = self._source
        try:
            source.check()
            self._variants.check(source)
        except Refusal as refusal:
            raise source.dialect.compile_error(refusal, source.position) from None

    def _specialise(self, arguments: list[Argument], choice: Choice) -> Overload:
        types = tuple(argument.type for argument in arguments)
        found = self._overloads.get((types, choice))
        if found is None or not found.translation.is_unchanged():
            with compile_lock:
                if self._overloads.get((types, choice), found) is found:  # or another thread has just done it
                    self._overloads[types, choice] = Overload(self._translate(arguments, choice, False))
                found = self._overloads[types, choice]
                if len(self._overloads) > MAX_OVERLOADS:
                    del self._overloads[next(iter(self._overloads))]
        return found

    def _translate(self, arguments: list[Argument], choice: Choice, marks: bool) -> Translation:
        return self._source.translate([each.type for each in arguments], dict(choice.constants), marks)

    def _report(self, outcome: Outcome, engine: str) -> None:
        if outcome.printed:
            write_output(outcome.printed, outcome.fault)
        if outcome.fault is not None:
            programs = [each.translation.program for each in list(self._overloads.values())]
            raise fault_error(self.name, self._source.dialect, outcome.fault, outcome.faults, programs)
        for barrier in outcome.late_barriers:
            key = (engine, barrier.position.filename, barrier.position.lineno)
            if key not in self._warned:
                warn_of_late_barrier(barrier)
                self._warned.add(key)


def _words_of(arguments: list[Argument]) -> list[int]:
    return [word for argument in arguments for word in argument.words]
