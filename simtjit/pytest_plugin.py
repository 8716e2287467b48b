"""`pytest --simtjit` runs tests that were written for a card. Without the flag, this changes nothing."""

from __future__ import annotations

import argparse
import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pytest

import simtjit

pytest_plugins = ["simtjit.pytest_tools"]


def _devices(text: str) -> list[int] | str:
    return list(map(int, text.split())) if text.replace(" ", "").isdecimal() else text


# The vendor's test suites take these, from a `conftest.py` that may or may not have come along.
_CARD_OPTIONS: dict[str, dict[str, Any]] = {
    "--device": {"type": _devices},
    "--test_case_info": {"default": ""},
    "--cards-per-case": {"type": int, "default": 1},
}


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
    if "--device" in _accept(parser, {arg.partition("=")[0] for arg in args}.intersection(_CARD_OPTIONS)):
        _join_device_numbers(args)
    early_config.pluginmanager.register(_RemainingOptions(parser))


def _accept(parser: pytest.Parser, options: Iterable[str]) -> list[str]:
    """Return those that were not defined already."""
    added = []
    for option in options:
        with contextlib.suppress(ValueError, argparse.ArgumentError):
            parser.addoption(option, **_CARD_OPTIONS[option], help="accepted for the vendor's test suites")
            added.append(option)
    return added


def _join_device_numbers(args: list[str]) -> None:
    """argparse's `nargs="+"` would take the paths that follow the numbers too."""
    for place in reversed([place for place, arg in enumerate(args) if arg == "--device"]):
        if numbers := list(itertools.takewhile(str.isdecimal, args[place + 1 :])):
            args[place : place + 1 + len(numbers)] = [f"--device={' '.join(numbers)}"]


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
