"""Compares two runs' counters, kernel by kernel. Lines are matched by their text, since their numbers shift."""

from __future__ import annotations

import collections
import difflib
import math
import numbers
import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from simtjit.support.settings import OptionError
from simtjit.support.text import one_line, shown
from simtjit.tools.profiler.records import COUNTERS, KernelProfile, LaunchProfile, by_kernel

Budget = float | Mapping[str, float]  # the share by which a counter may grow; in a mapping, "*" stands for the rest
GROWN_LINES = 5


class Change(NamedTuple):
    kernel: str
    counter: str
    before: int
    after: int
    is_over_budget: bool
    lines: list[tuple[int, str, int]]  # each that grew: its number, its text, and by how much

    @property
    def share(self) -> str:
        return f"{self.after / self.before - 1:+.1%}" if self.before else "new"


def checked_budget(budget: Budget) -> dict[str, float]:
    budgets = {"*": 0.0, **budget} if isinstance(budget, Mapping) else {"*": budget}
    for name, share in budgets.items():
        if name not in ("*", *COUNTERS):
            raise OptionError(f"there is no counter {name!r}; the counters are {', '.join(COUNTERS)}")
        if not isinstance(share, numbers.Real) or not share >= 0:
            raise OptionError(f"a budget is a share that is not negative, such as 0.05; not {shown(share)}")
    return {name: math.inf if isinstance(share, int) and share >> 128 else share for name, share in budgets.items()}


def changes(before: Sequence[LaunchProfile], after: Sequence[LaunchProfile], budget: Budget) -> list[Change]:
    budgets, old, new, found = checked_budget(budget), by_kernel(before), by_kernel(after), []
    for name in {**new, **old}:
        pair = [kernels.get(name) or KernelProfile(name, []) for kernels in (old, new)]
        # A counter that the earlier run's simtjit did not have cannot be compared.
        known = {counter for launch in before for line in launch.source_lines for counter in line.counters} or COUNTERS
        for counter in (each for each in COUNTERS if each in known):
            was, now, share = pair[0].counters[counter], pair[1].counters[counter], budgets.get(counter, budgets["*"])
            if was != now:
                is_over = share != math.inf and now > was * (1 + Fraction(str(float(share))))
                found.append(Change(name, counter, was, now, is_over, _grown_lines(pair[0], pair[1], counter)))
    return found


def _grown_lines(before: KernelProfile, after: KernelProfile, counter: str) -> list[tuple[int, str, int]]:
    was, now = (_by_text(kernel, counter) for kernel in (before, after))
    gone = [text for text in was if text not in now]
    for text in [text for text in now if text not in was]:
        for unedited in difflib.get_close_matches(text, gone, n=1):
            was[text] = was.pop(unedited)
            gone.remove(unedited)
    linenos = {line.text.strip(): line.lineno for line in reversed(after.lines if after.launches else [])}
    return [(linenos[text], text, amount) for text, amount in (now - was).most_common(GROWN_LINES)]


def _by_text(kernel: KernelProfile, counter: str) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for line in kernel.lines if kernel.launches else ():
        counts[line.text.strip()] += line.counters.get(counter, 0)
    return counts


def describe(change: Change) -> Iterator[str]:
    yield f"`{change.kernel}`: {change.counter} grew from {change.before:,} to {change.after:,} ({change.share})"
    yield from (f"  line {lineno}: +{amount:,}: {text}" for lineno, text, amount in change.lines)


def as_markdown(before: Sequence[LaunchProfile], after: Sequence[LaunchProfile], found: Sequence[Change]) -> str:
    over = [change for change in found if change.is_over_budget]
    verdict = f"{len(over)} counter{'s' * (len(over) != 1)} over budget" if over else "no counter is over budget"
    times = [sum(launch.estimated_us for launch in run) for run in (before, after)]
    rows = [f"## simtjit: {verdict}", "", f"Estimated time: {times[0]:,.2f} us before, {times[1]:,.2f} us after."]
    if found:
        rows += ["", "| Kernel | Counter | Before | After | Change | |", "|---|---|--:|--:|--:|---|"]
    for each in found:
        flag = "**over budget**" if each.is_over_budget else ""
        kernel = _code(each.kernel).replace("|", r"\|")  # a table is cut into cells before code is recognised
        rows.append(f"| {kernel} | `{each.counter}` | {each.before:,} | {each.after:,} | {each.share} | {flag} |")
    for each in over:
        rows += ["", f"{_code(each.kernel)}, `{each.counter}` grew at:", ""]
        rows += (f"- line {lineno}, by {amount:,}: {_code(text)}" for lineno, text, amount in each.lines)
    return "\n".join(rows)


def _code(text: str) -> str:
    text = one_line(text) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
