"""`simtjit.autotune`."""

from __future__ import annotations

import collections
import contextlib
import itertools
import math
import numbers
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simtjit.support.errors import CompileError, Error, HazardError, KernelFault, LaunchError
from simtjit.support.settings import OptionError
from simtjit.support.text import one_line, shown
from simtjit.tools.profiler.outputs import as_array, differences
from simtjit.tools.profiler.profiles import Profile, profile
from simtjit.tools.profiler.records import KernelProfile, as_constant
from simtjit.tools.profiler.reports import CAVEAT

MAX_VARIANTS = 10_000


@dataclass
class Variant:
    """One choice of the parameters. If it has an `error`, it was refused."""

    parameters: dict[str, Any]
    profile: Profile
    error: Error | None = None

    @property
    def estimated_us(self) -> float:
        return self.profile.estimated_us if self.error is None else math.inf


class Tuning:
    """The variants, from the quickest to the refused. `print` it for a table."""

    def __init__(self, variants: Iterable[Variant]) -> None:
        self.variants = sorted(variants, key=lambda each: each.estimated_us)

    @property
    def best(self) -> dict[str, Any]:
        return self.variants[0].parameters

    @property
    def profile(self) -> Profile:
        """The launches of all that ran, each labelled with its variant."""
        return Profile(launch for each in self.variants if each.error is None for launch in each.profile.launches)

    def _rows(self) -> Iterator[list[str]]:
        yield [*map(one_line, self.best), "estimated us", "to best", "most of the time"]
        for variant in self.variants:
            cells, time = (
                [one_line(str(as_constant(each))) for each in variant.parameters.values()],
                variant.estimated_us,
            )
            if variant.error is not None:
                reason = re.sub(r"^\S*[/\\](?=[^\s/\\]+:\d+:)", "", str(variant.error).partition("\n")[0])  # no folders
                yield [*cells, "refused", "", one_line(reason)]
                continue
            part, most = max(KernelProfile("", variant.profile.launches).breakdown.items(), key=lambda each: each[1])
            yield [*cells, f"{time:,.2f}", f"{time / self.variants[0].estimated_us:.2f}x", f"{part}, {most / time:.0%}"]

    def __repr__(self) -> str:
        rows = list(self._rows())
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([*("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in rows), CAVEAT])

    def _repr_html_(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            cells = "".join(f"<{tag}>{escape(each)}</{tag}>" for each in row[:-1])
            return f'<tr>{cells}<{tag} style="text-align: left">{escape(row[-1])}</{tag}></tr>'

        titles, *rows = self._rows()
        body = "".join(line("td", row) for row in rows)
        return f"<table><thead>{line('th', titles)}</thead><tbody>{body}</tbody></table><p>{CAVEAT}</p>"


def autotune(run: Callable[..., Any], /, *, rtol: float = 1e-5, atol: float = 1e-6, **choices: Iterable[Any]) -> Tuning:
    """Profile `run` with each combination of the choices, and rank those by the estimate.

    What `run` returns must agree with the first variant's: an array or a number, or a tuple, list or dict of those.
    """
    if not all(isinstance(each, numbers.Real) and not each < 0 for each in (rtol, atol)):
        raise OptionError(f"`rtol` and `atol` are numbers that are not negative, not {shown((rtol, atol))}")
    combinations, variants = _combinations(choices), list[Variant]()
    seen = collections.Counter[str]()
    first: tuple[str, dict[str, NDArray[Any]]] | None = None
    with _progress(len(combinations)) as show:
        for parameters in combinations:
            label = ", ".join(f"{name}={as_constant(each)}" for name, each in parameters.items())
            seen[label] += 1
            label += f" ({seen[label]})" if seen[label] > 1 else ""  # different values may print alike
            show(len(variants), label)
            with profile(label) as recorded:
                variants.append(variant := Variant(parameters, recorded))
                try:
                    result = run(**parameters)
                except (CompileError, LaunchError, KernelFault, HazardError) as error:
                    variant.error = error.with_traceback(None)
                    continue
            if not recorded.launches:
                raise Error(f"the variant {one_line(label)} launched no kernel; only the current thread is profiled")
            outputs = dict(_outputs("result", result))
            first = first or (label, outputs)
            if found := list(_disagreements(first[1], outputs, rtol, atol)):
                problem = f"the variant {label} gives another result than the first, {first[0]}:"
                raise Error("\n".join(map(one_line, [problem, *found])))
    tuning = Tuning(variants)
    if first is None:
        raise Error(f"every variant was refused:\n{tuning}") from variants[0].error
    return tuning


def _combinations(choices: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    lists = []
    for name, values in choices.items():
        if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
            raise OptionError(f"give `{name}` a list of the values to try, not {shown(values)}")
        lists.append(list(itertools.islice(values, MAX_VARIANTS + 1)))
        if not lists[-1]:
            raise OptionError(f"`{name}` has no value to try")
    if not lists:
        raise OptionError("give at least one parameter to tune, as in `autotune(run, threads=[256, 1024])`")
    if math.prod(map(len, lists)) > MAX_VARIANTS:
        raise OptionError(f"that makes more than {MAX_VARIANTS:,} variants; tune fewer parameters at a time")
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*lists)]


def _outputs(name: str, result: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield copies, since the next variant may write to the same arrays."""
    if isinstance(result, (Mapping, tuple, list)):
        for key, each in result.items() if isinstance(result, Mapping) else enumerate(result):
            yield from _outputs(f"{name}[{key!r}]", each)
    elif isinstance(result, np.ndarray) and result.dtype.names:
        yield from _outputs(name, {field: result[field] for field in result.dtype.names})
    elif result is not None:
        yield name, as_array(name, result)


def _disagreements(
    old: Mapping[str, NDArray[Any]], new: Mapping[str, NDArray[Any]], rtol: float, atol: float
) -> Iterator[str]:
    for name in {**old, **new}:
        if name in old and name in new:
            a, b = (
                each[name] if old[name].dtype == new[name].dtype else each[name].astype(float) for each in (old, new)
            )
            yield from differences(name, a, b, rtol, atol)
        else:
            yield f"only one of them returns `{name}`"


@contextlib.contextmanager
def _progress(count: int) -> Iterator[Callable[[int, str], None]]:
    """On a terminal, keep one line up to date, and clear it at the end."""

    def write(text: str) -> None:
        if sys.stderr is not None and sys.stderr.isatty():
            print(f"\r{one_line(text)[:79]:79}", end="\r", file=sys.stderr, flush=True)

    try:
        yield lambda done, label: write(f"autotune: {done + 1}/{count}: {label}")
    finally:
        write("")
