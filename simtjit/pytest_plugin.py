"""`pytest --simtjit` runs tests that were written for a card. Without the flag, this changes nothing."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterable, Iterator

import pytest

import simtjit

pytest_plugins = ["simtjit.pytest_tools"]

# The vendor's test suites take these, from a `conftest.py` that may or may not have come along.
_CARD_OPTIONS = ("--device", "--test_case_info", "--cards-per-case")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("simtjit").addoption(
        "--simtjit", action="store_true", help="run PyPTO Pro kernels and torch.npu code on the CPU, through simtjit"
    )


@pytest.hookimpl(hookwrapper=True)  # the older style, since any pytest that is installed loads this
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Iterator[None]:
    if not getattr(early_config.known_args_namespace, "simtjit", False):
        yield
        return
    simtjit.install()
    yield
    # Now for those on the command line. The rest wait, since a deeper conftest file may yet define them.
    _accept(parser, {arg.partition("=")[0] for arg in args}.intersection(_CARD_OPTIONS))
    early_config.pluginmanager.register(_RemainingOptions(parser))


def _accept(parser: pytest.Parser, options: Iterable[str]) -> None:
    for option in options:
        with contextlib.suppress(ValueError, argparse.ArgumentError):  # it is defined already
            parser.addoption(option, default=None, help="accepted for the vendor's test suites")


class _RemainingOptions:
    def __init__(self, parser: pytest.Parser) -> None:
        self.parser = parser

    def pytest_collection_finish(self) -> None:
        _accept(self.parser, _CARD_OPTIONS)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("simtjit"):
        simtjit.install()
        config.addinivalue_line("markers", "soc(*chips): the chips that a test is for; simtjit deselects nothing")
        config.addinivalue_line("markers", "world_size(cards): the number of cards that a test needs")
