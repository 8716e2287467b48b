"""`match`, as a chain of `if`. Whatever is constant is decided while compiling."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Sequence
from typing import Any

from simtjit.frontend.python.statements import Statements
from simtjit.semantics.values import OneShot, Scalar, describe, is_sequence
from simtjit.support.dtypes import BOOL
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, NotSupported

_MATCH_THEMSELVES = (bool, int, float, str, tuple, list)


class Patterns(Statements):
    def visit_Match(self, node: ast.Match) -> None:
        self.only_if_relaxed(node)
        subject = self.evaluate(node.subject)
        self.binding(subject)
        self._cases(subject, node.cases)

    def _cases(self, subject: Any, cases: Sequence[ast.match_case]) -> None:
        for place, case in enumerate(cases):
            matches = self._try(subject, case)
            if matches is not False:
                rest = functools.partial(self._cases, subject, cases[place + 1 :])
                return self.branch(matches, functools.partial(self.execute, case.body), rest)
        return None

    def _try(self, subject: Any, case: ast.match_case) -> Any:
        captured: dict[str, Any] = {}

        def guard() -> Any:
            for name, item in captured.items():
                self.bind(name, item)
            return case.guard is None or self.test(case.guard)

        matches = self._matches(self.current(subject), case.pattern, captured)
        return matches if not captured and case.guard is None else self.choice(matches, guard, lambda: False)

    def _all(self, pairs: Iterable[tuple[Any, ast.pattern]], captured: dict[str, Any]) -> Any:
        tests = (self._matches(item, pattern, captured) for item, pattern in pairs)
        return functools.reduce(functools.partial(self.combine, "and"), tests, True)

    def _matches(self, subject: Any, pattern: ast.pattern, captured: dict[str, Any]) -> Any:
        if isinstance(pattern, ast.MatchValue):
            return self.condition(self.compare(ast.Eq(), subject, self.evaluate(pattern.value)))
        if isinstance(pattern, ast.MatchSingleton):
            if isinstance(subject, Scalar) and pattern.value is not None:
                return subject.dtype is BOOL and self.compare(ast.Eq(), subject, pattern.value)
            return self.compare(ast.Is(), subject, pattern.value)
        if isinstance(pattern, (ast.MatchAs, ast.MatchStar)):
            captured.update({pattern.name: subject} if pattern.name else {})
            inner = getattr(pattern, "pattern", None)
            return inner is None or self._matches(subject, inner, captured)
        if isinstance(pattern, ast.MatchOr):
            return self._either(subject, pattern.patterns, captured)
        if isinstance(pattern, ast.MatchSequence):
            return (
                is_sequence(subject)
                and not isinstance(subject, OneShot)
                and self._sequence(subject, pattern.patterns, captured)
            )
        if isinstance(pattern, ast.MatchClass):
            return self._instance(subject, pattern, captured)
        raise Refusal(NotSupported, "a kernel cannot match a mapping", "test its keys with `in`")

    def _either(self, subject: Any, patterns: Sequence[ast.pattern], captured: dict[str, Any]) -> Any:
        found: Any = False
        for pattern in patterns:
            own: dict[str, Any] = {}
            matches = self._matches(subject, pattern, own)
            if own and isinstance(matches, Scalar):
                raise Refusal(NotSupported, "alternatives that capture names need constants", "write a `case` for each")
            if matches is True:
                captured.update(own)
                return True
            found = found if matches is False else self.combine("or", found, matches)
        return found

    def _sequence(self, items: Sequence[Any], patterns: Sequence[ast.pattern], captured: dict[str, Any]) -> Any:
        star = next((place for place, each in enumerate(patterns) if isinstance(each, ast.MatchStar)), None)
        parts = self.split(items, len(patterns), star)
        return parts is not None and self._all(zip(parts, patterns, strict=True), captured)

    def _instance(self, subject: Any, pattern: ast.MatchClass, captured: dict[str, Any]) -> Any:
        kind = self.evaluate(pattern.cls)
        if not self.call(isinstance, [subject, kind], {}):
            return False
        if kind in _MATCH_THEMSELVES:
            return self._all(((subject, each) for each in pattern.patterns), captured)
        positional = getattr(kind, "__match_args__", ())[: len(pattern.patterns)]
        if len(positional) < len(pattern.patterns):
            raise Refusal(InvalidType, f"{describe(kind)} takes {len(positional)} positional patterns")
        fields = (
            self.attribute(subject, ast.Attribute(pattern.cls, name)) for name in (*positional, *pattern.kwd_attrs)
        )
        return self._all(zip(fields, (*pattern.patterns, *pattern.kwd_patterns), strict=True), captured)
