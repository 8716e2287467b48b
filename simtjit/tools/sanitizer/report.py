"""`simtjit.sanitize`, and the report that collects findings over launches."""

from __future__ import annotations

import collections
import contextlib
import copy
import json
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from simtjit.support.errors import HazardError, KernelFault, PortabilityWarning
from simtjit.support.settings import OptionError, using_tool
from simtjit.tools.sanitizer.findings import SEVERITIES, Finding

FORMAT_VERSION = 1


class Report:
    """`findings` has one for each kind and pair of lines: errors, then warnings, then notes."""

    def __init__(self, ignore: Iterable[str] = ()) -> None:
        self._ignored = {ignore} if isinstance(ignore, str) else set(ignore)
        for kind in self._ignored - SEVERITIES.keys():
            raise OptionError(f"there is no kind of finding {kind!r}; the kinds are {', '.join(SEVERITIES)}")
        self._merged: dict[object, Finding] = {}
        self._lock = threading.Lock()
        self.launches = 0

    @property
    def findings(self) -> list[Finding]:
        return sorted(self._merged.values(), key=lambda each: ("error", "warning", "note").index(each.severity))

    @property
    def errors(self) -> list[Finding]:
        return [each for each in self.findings if each.severity == "error"]

    def add_launch(self, findings: Iterable[Finding]) -> None:
        with self._lock:
            self.launches += 1
            for finding in (each for each in findings if each.kind not in self._ignored):
                first = self._merged.setdefault((finding.kind, finding.lines), finding)
                first.count += finding.count if first is not finding else 0

    def after_launch(self) -> None:
        pass

    def add_to(self, fault: KernelFault) -> None:
        """A finding is often the cause of the fault. They are copied, since later launches add to the counts."""
        with self._lock:
            fault.findings = [copy.copy(each) for each in self.findings]
            if fault.findings:
                fault.args = (f"{fault}\n\nBefore this fault, the sanitizer found:\n\n{self}",)

    def is_told_in(self, text: str) -> bool:
        return all(str(each).partition("\n")[0] in text for each in self.findings)

    def raise_on_error(self) -> None:
        if self.errors:
            error = HazardError(str(self))
            error.findings = self.findings
            raise error

    def conclude(self) -> None:
        """For a report that nobody holds: raise its errors, and give its warnings as Python's."""
        self.raise_on_error()
        for each in self.findings:
            if each.severity == "warning" and each.kind != "barrier-after-exit":  # which always warns
                warnings.warn_explicit(str(each), PortabilityWarning, each.filename, each.lineno, registry=_shown)

    def to_json(self) -> str:
        findings = [each.as_dict() for each in self.findings]
        head = {"format": "simtjit-findings", "version": FORMAT_VERSION, "launches": self.launches}
        return json.dumps({**head, "findings": findings}, indent=1) + "\n"

    def __str__(self) -> str:
        counts = collections.Counter(each.severity for each in self.findings)
        tally = ", ".join(f"{count} {name}{'s' * (count != 1)}" for name, count in counts.items()) or "no findings"
        summary = f"simtjit's sanitizer: {tally} in {self.launches} launch{'es' * (self.launches != 1)}"
        return "\n\n".join([*map(str, self.findings), summary])

    __repr__ = __str__


@contextlib.contextmanager
def sanitize(*, fail: bool = True, ignore: Iterable[str] = ()) -> Iterator[Report]:
    """Check the launches that the current thread or task makes. Unless `fail` is false, errors raise `HazardError`."""
    report = Report(ignore)
    try:
        with using_tool("sanitizer", report):
            yield report
    except Exception as error:  # such as a check of the output that a race has spoilt
        if fail and not report.is_told_in(str(error)):
            error.__dict__.setdefault("__notes__", []).append(str(report))
            if sys.version_info < (3, 11):  # which shows no notes
                print(report, file=sys.stderr)
        raise
    if not report.launches:
        warnings.warn("the sanitizer saw no launch; it covers only the current thread or task", stacklevel=3)
    if fail:
        report.raise_on_error()


class EachLaunch(Report):
    """What the `sanitize` option gives: a launch with an error raises it at once."""

    def after_launch(self) -> None:
        self.conclude()


_shown: dict[Any, Any] = {}
