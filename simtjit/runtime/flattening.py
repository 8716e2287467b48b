"""Lets the native launch, which knows only arrays and numbers, repeat a launch that has records and constants.

A function is written for those types, since a general walk would cost several times the launch.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from simtjit.passes.classifier import Guard
from simtjit.runtime.copies import PlanMaker
from simtjit.runtime.structured import key_of
from simtjit.semantics.argument_types import ArgumentType, ConstantType, RecordType

if TYPE_CHECKING:
    from simtjit.backend.executor.launch_cache import Plan

_TEMPLATE = """
def flattened(given):
    try:
        {steps}
    except (AttributeError, ValueError):
        return False
    return run(({leaves}))
"""


def plan_for_any(
    make_plan: PlanMaker, numbered: Sequence[tuple[int, Any]], types: Sequence[ArgumentType], guards: list[Guard]
) -> Plan | None:
    """`numbered` has each argument with its number in the signature, in the order in which launches give them."""
    if not any(isinstance(each, (ConstantType, RecordType)) for each in types):
        return make_plan(numbered, guards)
    writer = _Writer()
    writer.steps.append(f"{_listed(f'a{number}' for number, _ in numbered)} = given")
    for number, given in sorted(numbered, key=lambda pair: pair[0]):
        writer.take(f"a{number}", given, types[number])
    plan = make_plan(list(enumerate(writer.leaves.values())), guards)
    if plan is not None:
        scope = {**writer.known, "run": plan.run, "key_of": key_of}
        exec(_compiled(_TEMPLATE.format(steps="\n        ".join(writer.steps), leaves=_listed(writer.leaves))), scope)
        plan.run = scope.pop("flattened")
    return plan


@functools.lru_cache(maxsize=256)
def _compiled(text: str) -> Any:
    return compile(text, "<simtjit launch>", "exec")


def _listed(names: Any) -> str:
    return "".join(f"{each}, " for each in names)


class _Writer:
    def __init__(self) -> None:
        self.steps: list[str] = []
        self.known: dict[str, Any] = {}
        self.leaves: dict[str, Any] = {}

    def _name(self, item: Any) -> str:
        self.known[name := f"k{len(self.known)}"] = item
        return name

    def _refuse_if(self, condition: str) -> None:
        self.steps.append(f"if {condition}: return False")

    def take(self, variable: str, given: Any, kind: ArgumentType) -> None:
        if isinstance(kind, ConstantType):
            differs = f"key_of({variable}) != {self._name(kind.key)}"
            is_fixed = not isinstance(given, (list, set, dict, functools.partial))
            self._refuse_if(f"{variable} is not {self._name(given)} and {differs}" if is_fixed else differs)
        elif isinstance(kind, RecordType):
            self._refuse_if(f"type({variable}) is not {self._name(kind.kind)}")
            parts = [f"{variable}_{place}" for place in range(len(kind.fields))]
            if isinstance(given, tuple):
                self.steps.append(f"({_listed(parts)}) = {variable}")
                values: Sequence[Any] = given
            else:
                self.steps += (
                    f"{part} = {variable}.{name}" for part, name in zip(parts, kind.names or (), strict=True)
                )
                values = [getattr(given, name) for name in kind.names or ()]
            if hasattr(given, "__dict__"):  # a new attribute may hide one of the class
                self._refuse_if(f"len({variable}.__dict__) != {len(vars(given))}")
            for each in zip(parts, values, kind.fields, strict=True):
                self.take(*each)
        else:
            self.leaves[variable] = given
