"""Compares two runs, kernel by kernel. Lines are matched by their text, since their numbers shift."""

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
from simtjit.tools.profiler.records import COUNTERS, KernelProfile, LaunchProfile, grouped

Budget = float | Mapping[str, float]  # the share by which a counter may grow; in a mapping, "*" stands for the rest
GROWN_LINES = 5
ESTIMATE = "estimated_us"  # it has a budget only by name


class Change(NamedTuple):
    kernel: str
    counter: str
    before: float
    after: float
    is_over_budget: bool
    lines: list[tuple[int, str, float]]  # each that grew: its number, its text, and by how much
    is_new: bool = False  # the kernel

    @property
    def share(self) -> str:
        return f"{self.after / self.before - 1:+,.1%}" if self.before else "new"


def _number(amount: float) -> str:
    return f"{amount:,}" if isinstance(amount, int) else f"{amount:,.2f}"


def checked_budget(budget: Budget) -> dict[str, float]:
    budgets = {"*": 0.0, **budget} if isinstance(budget, Mapping) else {"*": budget}
    for name, share in budgets.items():
        if name not in ("*", ESTIMATE, *COUNTERS):
            raise OptionError(f"there is no counter {name!r}; a budget is for {', '.join(COUNTERS)} or {ESTIMATE}")
        if not isinstance(share, numbers.Real) or not share >= 0:
            raise OptionError(f"a budget is a share that is not negative, such as 0.05; not {shown(share)}")
    return {name: math.inf if isinstance(share, int) and share >> 128 else share for name, share in budgets.items()}


def share_a_model(*runs: Sequence[LaunchProfile]) -> bool:
    return len({launch.model for run in runs for launch in run}) < 2


def changes(before: Sequence[LaunchProfile], after: Sequence[LaunchProfile], budget: Budget) -> list[Change]:
    budgets, found = {ESTIMATE: math.inf, **checked_budget(budget)}, []
    # Launches whose label only one run has are compared together, so that a new label hides nothing.
    shared = set.intersection(*({(each.name, each.label) for each in run if each.label} for run in (before, after)))
    names = {each.name for each in before}

    def title(launch: LaunchProfile) -> str:
        return f"{launch.name} [{launch.label}]" if (launch.name, launch.label) in shared else launch.name

    old, new = grouped(before, title), grouped(after, title)
    # A counter that either run's simtjit did not have cannot be compared.
    known = _counters_in(before) & _counters_in(after)
    for name in {**new, **old}:
        pair = [kernels.get(name) or KernelProfile(name, []) for kernels in (old, new)]
        totals = [{**each.counters, ESTIMATE: float(each.estimated_us)} for each in pair]
        is_new = name not in old and name not in names
        has_estimates = is_new or share_a_model(before, after)
        for counter in [ESTIMATE] * has_estimates + [each for each in COUNTERS if each in known]:
            was, now, share = totals[0].get(counter, 0), totals[1].get(counter, 0), budgets.get(counter, budgets["*"])
            rounding = 1e-9 * was if counter == ESTIMATE else 0  # hosts may differ in the last bits
            if abs(now - was) > rounding:
                is_over = not is_new and share != math.inf and now - rounding > was * (1 + Fraction(str(float(share))))
                lines = _grown_lines(pair[0], pair[1], counter)
                found.append(Change(name, counter, was, now, is_over, lines, is_new))
    return found


def _counters_in(launches: Sequence[LaunchProfile]) -> set[str]:
    return {counter for launch in launches for line in launch.source_lines for counter in line.counters} or {*COUNTERS}


def _grown_lines(before: KernelProfile, after: KernelProfile, counter: str) -> list[tuple[int, str, float]]:
    was, now = (_by_text(kernel, counter) for kernel in (before, after))
    gone = [text for text in was if text not in now]
    for text in [text for text in now if text not in was]:
        for unedited in difflib.get_close_matches(text, gone, n=1):
            was[text] = was.pop(unedited)
            gone.remove(unedited)
    linenos = {line.text.strip(): line.lineno for line in reversed(after.lines if after.launches else [])}
    grown = sorted(((linenos[text], text, now[text] - was[text]) for text in now), key=lambda each: -each[2])
    return [each for each in grown[:GROWN_LINES] if each[2] >= 0.005]


def _by_text(kernel: KernelProfile, counter: str) -> dict[str, float]:
    amounts: dict[str, float] = collections.defaultdict(int)
    for line in kernel.lines if kernel.launches else ():
        amounts[line.text.strip()] += line.estimated_us if counter == ESTIMATE else line.counters.get(counter, 0)
    return amounts


def describe(change: Change) -> Iterator[str]:
    growth = f"from {_number(change.before)} to {_number(change.after)} ({change.share})"
    yield f"`{change.kernel}`: {change.counter} grew {growth}"
    yield from (f"  line {lineno}: +{_number(amount)}: {text}" for lineno, text, amount in change.lines)


def _verdict(before: Sequence[LaunchProfile], after: Sequence[LaunchProfile], found: Sequence[Change]) -> list[str]:
    over = [change for change in found if change.is_over_budget and change.counter != ESTIMATE]
    verdict = f"{len(over)} counter{'s' * (len(over) != 1)} over budget" if over else "no counter is over budget"
    was, now = (sum(launch.estimated_us for launch in run) for run in (before, after))
    times = f"Estimated time: {was:,.2f} us before, {now:,.2f} us after."
    estimates = [each for each in found if each.counter == ESTIMATE and each.before and each.after]
    added = [each for each in found if each.counter == ESTIMATE and not each.before and not each.is_new]
    for each in added:  # launches of a kernel whose others all have their partners
        own = [sum(launch.estimated_us for launch in run if launch.name == each.kernel) for run in (before, after)]
        estimates += [each._replace(before=own[0], after=own[1])] if own[0] else []
    if not share_a_model(before, after):
        times += " These are from different versions of the model, and so are not compared."
    elif estimates:
        worst = max(estimates, key=lambda each: (each.is_over_budget, each.after / each.before))
        ratio = max(worst.after / worst.before, worst.before / worst.after)
        how = f"{ratio:,.1f}x" if ratio >= 2 else f"{abs(worst.after / worst.before - 1):.1%}"
        how += (" slower" if worst.after > worst.before else " faster") + ", over budget" * worst.is_over_budget
        verdict += f"; {_code(worst.kernel)} is estimated **{how}**"
    return [f"## simtjit: {verdict}", "", times]


def as_markdown(before: Sequence[LaunchProfile], after: Sequence[LaunchProfile], found: Sequence[Change]) -> str:
    rows = _verdict(before, after, found)
    if found:
        rows += ["", "| Kernel | Counter | Before | After | Change | |", "|---|---|--:|--:|--:|---|"]
    for each in sorted(found, key=lambda each: not each.is_over_budget):
        flag = "**over budget**" if each.is_over_budget else "new kernel" * each.is_new
        kernel = _code(each.kernel).replace("|", r"\|")  # a table is cut into cells before code is recognised
        cells = kernel, f"`{each.counter}`", _number(each.before), _number(each.after), each.share, flag
        rows.append(f"| {' | '.join(cells)} |")
    for each in (each for each in found if each.is_over_budget and each.lines):
        rows += ["", f"{_code(each.kernel)}, `{each.counter}` grew at:", ""]
        rows += (f"- line {lineno}, by {_number(amount)}: {_code(text)}" for lineno, text, amount in each.lines)
    return "\n".join(rows)


def _code(text: str) -> str:
    text = one_line(text) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
