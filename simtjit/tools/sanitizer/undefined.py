"""The words of a finding about an undefined value."""

from __future__ import annotations

from collections.abc import Callable

from simtjit.ops.observation import Unset
from simtjit.tools.sanitizer.events import Probe


def variable_of(probe: Probe) -> str | None:
    return probe.node.attrs.variable if probe.node and probe.node.is_a(Unset) else None


def undefined_texts(origin: Probe, use: Probe, array: str | None, element: Callable[[], str]) -> tuple[str, str, str]:
    """Return the kind, the message and the advice."""
    if variable_of(origin):
        return "uninitialized-read", f"nothing set `{array}`, and its value reaches {use.reached}", "initialise it"
    if origin.memory is None:
        advice = "discard what comes from lanes that are not running, or keep the whole warp active"
        return "undefined-shuffle", f"a value shuffled from an inactive lane reaches {use.reached}", advice
    advice = "write the element first, or guard the read"
    return "uninitialized-read", f"nothing wrote {element()}, and its value reaches {use.reached}", advice
