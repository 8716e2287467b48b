"""What `kernel[sizes]` returns. Suites make many small launches, so a repeat of one skips nearly all of Python."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from simtjit.ir.launch import Outcome
from simtjit.settings import settings_token

if TYPE_CHECKING:
    from simtjit.backend.plans import Plan


class Shortcut(NamedTuple):
    """A launch that may be repeated while the options, and all that the kernel read from outside, stay the same."""

    token: object
    is_unchanged: Callable[[], bool]
    plan: Plan

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # it holds addresses, so a pickled launcher starts without one


def launcher(
    in_full: Callable[[tuple[Any, ...], dict[str, Any]], Shortcut | None], report: Callable[[Outcome], object]
) -> Callable[..., None]:
    shortcut: Shortcut | None = None

    def launch(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        nonlocal shortcut
        try:
            if shortcut is not None and not kwargs:
                token, is_unchanged, plan = shortcut
                if token == settings_token() and is_unchanged():
                    reports = plan.run(args)
                    if reports is None:
                        return
                    if reports is not False:
                        report(plan.outcome(reports))
                        return
            shortcut = in_full(args, kwargs)
        except BaseException:
            del args, kwargs  # the traceback must not keep the caller's arrays alive
            raise

    return launch


def key_of(sizes: Any) -> Hashable | None:
    """Return `sizes` if only the same brackets can equal it: `1.0` and `True` must not pass for `1`."""
    if type(sizes) is not tuple:
        return None
    for each in sizes:
        if type(each) is not int and each is not None and key_of(each) is None:
            return None
    return sizes
