"""What `kernel[sizes]` returns. Suites make many small launches, so a repeat of one skips nearly all of Python."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from simtjit.execution.launch import Outcome
from simtjit.support.settings import settings_token

if TYPE_CHECKING:
    from simtjit.backend.executor.launch_cache import Plan


@dataclass(slots=True)
class Shortcut:
    """A launch that may be repeated while the options, and all that the kernel read from outside, stay the same."""

    token: object
    is_unchanged: Callable[[], bool]
    plan: Plan  # it takes the positional arguments, then the keywords' values, then the defaults
    keywords: tuple[str, ...]
    defaults: tuple[Any, ...]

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
            last = shortcut  # another thread may replace it
            if last is not None and last.token == settings_token() and last.is_unchanged():
                if kwargs or last.keywords or last.defaults:
                    is_alike = tuple(kwargs) == last.keywords
                    reports = is_alike and last.plan.run((*args, *kwargs.values(), *last.defaults))
                else:
                    reports = last.plan.run(args)
                if reports is None:
                    return
                if reports is not False:
                    report(last.plan.outcome(reports))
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
