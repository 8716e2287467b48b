"""A launchable function, with its compiled forms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from simtjit.errors import Error, Refusal
from simtjit.frontend.functions import Marked, Role, expect_kernel_annotation
from simtjit.frontend.program import ArgumentType, too_deep, translate
from simtjit.frontend.source import caller_position
from simtjit.ir.launch import Launch, Outcome
from simtjit.runtime.annotated import annotated_argument
from simtjit.runtime.arguments import Argument, argument_for
from simtjit.runtime.geometry import grid_of
from simtjit.runtime.inspection import Inspection
from simtjit.runtime.reporting import fault_error, warn_of_late_barrier, warn_of_oversized_launch, write_output
from simtjit.runtime.specialisation import Specialisation
from simtjit.runtime.variants import Choice, Variants
from simtjit.settings import setting
from simtjit.vendor_errors import InvalidType, NotSupported, RuntimeFailure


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
        self._warned: set[tuple[str, str, int]] = set()
        parameters = self.signature.parameters.values()
        self._names = [each.name for each in parameters]
        self._all_positional = all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)

    def __repr__(self) -> str:
        return f"<simtjit kernel {self.name}{self.signature}>"

    __iter__ = None  # or Python would iterate for ever through `__getitem__`

    def __getitem__(self, sizes: Any) -> Callable[..., None]:
        return functools.partial(
            self._without_own_frames, self._launch, sizes if isinstance(sizes, tuple) else (sizes,)
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        self._without_own_frames(self._launch, (), *args, **kwargs)

    def inspect(self, /, *args: Any, **kwargs: Any) -> Inspection:
        """Compile for these arguments without running, and return the variables' dtypes, the IR and the assembly."""
        return self._without_own_frames(self._inspect, (), *args, **kwargs)

    def _without_own_frames(self, action: Callable[..., Any], sizes: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            return action(sizes, args, kwargs)
        except Refusal as refusal:
            error: BaseException = refusal.launch_error(caller_position() or self.position, self.strict)
        except Error as raised:
            error, raised.__context__ = raised.with_traceback(None), None
        except RecursionError:
            error = too_deep(self)
        del args, kwargs
        try:
            raise error from None
        finally:
            del error  # a cycle through the traceback would keep the caller's arrays alive

    def _inspect(self, sizes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inspection:
        self._check_definition()
        specialisation = self._specialise(self._arguments(args, kwargs, Choice()), Choice())
        return Inspection.of(specialisation.translation, specialisation.compiled(setting("schedule_seed")))

    def _launch(self, sizes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not self._specialisations:
            self._check_definition()
        sizes, choice = self._variants.split(self.name, sizes)
        grid, arguments = grid_of(self, sizes), self._arguments(args, kwargs, choice)
        specialisation = self._specialise(arguments, choice)
        for name, argument in zip(self._names, arguments, strict=True):
            if not argument.writable and name in specialisation.written:
                store = specialisation.written[name]
                problem = f"`{name}` is read-only, but line {store.lineno} writes to it: {store.text.strip()}"
                raise Refusal(InvalidType, problem, f"pass `{name}.copy()`")
        if not grid.threads:
            return
        words = [word for argument in arguments for word in argument.words]
        launch = Launch(grid, words, *map(setting, ("cores", "workers", "timeout", "schedule_seed")))
        if specialisation.syncs_grid and grid.block_count > launch.cores:
            problem = f"a grid barrier needs all {grid.block_count} blocks at once, but there are {launch.cores} cores"
            raise Refusal(RuntimeFailure, problem, "launch fewer blocks, or raise the `cores` option")
        if self.role is Role.OUTER and grid.block_count > launch.cores:
            warn_of_oversized_launch(caller_position() or self.position, grid.block_count, launch.cores)
        engine = setting("engine")
        self._report(specialisation.run(launch, engine), engine)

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
                    raise Refusal(NotSupported, f"a kernel cannot take `{each}`", "name each parameter")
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
            found = Specialisation(translate(self, types, dict(choice.constants), self._auto_mutex))
            self._specialisations[types, choice] = found
        return found

    def _report(self, outcome: Outcome, engine: str) -> None:
        if outcome.printed:
            write_output(outcome.printed, outcome.fault)
        if outcome.fault is not None:
            raise fault_error(self.name, self.strict, outcome.fault)
        for barrier in outcome.late_barriers:
            key = (engine, barrier.filename, barrier.lineno)
            if key not in self._warned:
                warn_of_late_barrier(barrier)
                self._warned.add(key)
