"""The sanitizer and baselines in pytest. Every pytest run loads this, so their code loads only on use."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import simtjit
from simtjit.support.settings import active_tool, using_tool, using_tool_everywhere
from simtjit.support.text import one_line

if TYPE_CHECKING:
    from simtjit.tools.sanitizer.report import Report


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("simtjit")
    group.addoption(
        "--simtjit-sanitize", action="store_true", help="fail tests in whose launches the sanitizer finds an error"
    )
    group.addoption("--simtjit-update", action="store_true", help="record the baselines of `simtjit_baseline` anew")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("simtjit_sanitize"):
        config.pluginmanager.register(_Sanitizing())


class _Sanitizing:
    """Launches in fixtures count too, in the phase in which they run."""

    def __init__(self) -> None:
        self._reports: dict[str, list[Report]] = {}  # by test: one for each phase that no failure has shown yet

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        from simtjit.tools.sanitizer.report import Report

        with using_tool_everywhere("sanitizer", report := Report()):
            outcome: Any = yield
        if report.findings:
            self._reports.setdefault(item.nodeid, []).append(report)
        if outcome.excinfo is None:
            try:
                report.conclude()
            except Exception as error:
                outcome.force_exception(error.with_traceback(None))

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # outermost, so that `xfail` has had its say
    def pytest_runtest_makereport(self, item: pytest.Item) -> Iterator[None]:
        """Only what is in pytest's own report gets from an xdist worker to the terminal and the JUnit file."""
        outcome: Any = yield
        result = outcome.get_result()
        if not result.failed and result.when != "teardown":
            return
        for report in self._reports.pop(item.nodeid, []):
            if not result.failed:
                serious = (each for each in report.findings if each.severity != "note")
                result.user_properties += (("simtjit-finding", _printable(each)) for each in serious)
            elif not report.is_told_in(result.longreprtext):
                if hasattr(result.longrepr, "addsection"):
                    result.longrepr.addsection("simtjit's sanitizer", _printable(report))
                else:
                    result.longrepr = f"{result.longreprtext}\n\n{_printable(report)}"


def _printable(findings: object) -> str:
    return "\n".join(map(one_line, str(findings).split("\n")))


def _path_of(node: pytest.Item, number: int) -> Path:
    """Names that differ in more than their case and odd characters stay readable; others get a digest."""
    name = node.nodeid.partition("::")[2] + (f"-{number}" if number > 1 else "")
    plain = re.sub(r"[^a-z0-9_.\[\]-]+", "_", name.lower())[:100]
    digest = "" if plain == name else "-" + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return node.path.parent / "baselines" / node.path.stem / f"{plain}{digest}.npz"


@contextlib.contextmanager
def _one_round_profiled(benchmark: Any) -> Iterator[None]:
    """pytest-benchmark picks its rounds by the clock, so only the first is profiled. The others give true times."""
    if benchmark is None:
        yield
        return
    plain, profile = type(benchmark), active_tool("profiler")

    def first_only(function: Any) -> Any:
        calls = itertools.count()

        def call(*args: Any, **kwargs: Any) -> Any:
            if next(calls):
                return function(*args, **kwargs)
            with using_tool("profiler", profile):
                return function(*args, **kwargs)

        return function and call

    def run(self: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        with using_tool("profiler", None):
            return plain.__call__(self, first_only(function), *args, **kwargs)

    def pedantic(self: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs |= {name: first_only(kwargs[name]) for name in ("setup", "teardown") if name in kwargs}
        with using_tool("profiler", None):
            return plain.pedantic(self, first_only(target), *args, **kwargs)

    benchmark.__class__ = type(plain.__name__, (plain,), {"__call__": run, "pedantic": pedantic})
    try:
        yield
    finally:
        benchmark.__class__ = plain


@pytest.fixture
def simtjit_baseline(
    request: pytest.FixtureRequest,
) -> Callable[..., contextlib.AbstractContextManager[dict[str, Any]]]:
    """`with simtjit_baseline({"out": out}, rtol=1e-5, atol=0, budget=0):` checks those and the launches."""
    from simtjit.tools.profiler.baselines import Baseline
    from simtjit.tools.profiler.comparison import Budget, checked_budget

    uses, profiles = itertools.count(1), []

    @contextlib.contextmanager
    def check(
        outputs: Mapping[str, Any] | None = None, *, rtol: float = 1e-5, atol: float = 0.0, budget: Budget = 0.0
    ) -> Iterator[dict[str, Any]]:
        __tracebackhide__ = True
        named, path, budget = dict(outputs or {}), _path_of(request.node, next(uses)), checked_budget(budget)
        benchmark = request.getfixturevalue("benchmark") if "benchmark" in request.fixturenames else None
        with simtjit.profile() as profile, _one_round_profiled(benchmark):
            yield named
        profiles.append(profile)
        if benchmark is not None:
            together = type(profile)(launch for each in profiles for launch in each.launches)
            benchmark.extra_info.update(together.counters, estimated_us=together.estimated_us)
        if not profile.launches:
            pytest.fail("no kernel was launched in this block; it covers only the current thread", pytrace=False)
        new = Baseline.of(named, profile.launches, request.config.rootpath)
        if request.config.getoption("simtjit_update"):
            new.save(path)
        elif not path.exists():
            pytest.fail(f"there is no baseline {path}; record it with --simtjit-update", pytrace=False)
        else:
            old, renewal = Baseline.load(path), f"If that is intended, renew {path} with --simtjit-update"
            if objections := list(old.objections(new, rtol, atol, budget)):
                pytest.fail("\n".join([*objections, renewal]), pytrace=False)
            if remarks := list(old.remarks(new, budget)):
                warnings.warn("\n".join([f"against {path.name}:", *map(one_line, remarks), renewal]), stacklevel=3)

    return check
