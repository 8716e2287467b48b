"""Runs one random kernel on the reference engine, and compiled with and without optimisations."""

import random
import warnings

import numpy as np

import simtjit
from simtjit.settings import OPTIMISATIONS
from tests.fuzz.generator import INPUT_SIZE, INPUTS, SLOTS, Generator
from tests.support import assert_same, define, edge_values, is_float, random_bits

LAUNCHES = [
    *(7, 32, 100, 256, 300, (2, 64), (2, 45), ((2, 2), (32, 2)), (2, (64, 2))),
    *((2, (8, 4, 3)), (1, (5, 7, 2)), ((2, 2), (16, 4)), (3, (4, 4, 4))),
]
MOST_THREADS = 300


def arguments(seed):
    inputs = []
    for number, spelled in enumerate(INPUTS.values()):
        dtype = define(f"dtype = {spelled}")["dtype"]
        rng = np.random.default_rng([seed, number])
        ordinary = (rng.normal(size=INPUT_SIZE) * 20 if is_float(dtype) else rng.integers(0, 90, INPUT_SIZE)).astype(
            dtype
        )
        pool = np.concatenate([edge_values(dtype), random_bits(dtype, 50, seed), ordinary])
        array = rng.choice(pool, 2 * INPUT_SIZE)
        inputs.append(array[::-2] if (seed + number) % 5 == 0 else array[:INPUT_SIZE])
    outputs = [np.zeros((SLOTS, MOST_THREADS), dtype) for dtype in (np.int64, np.float32)]
    return [*outputs, np.zeros(64, np.int32), seed % 70, *inputs]


def outcome(kernel, launch, seed, **options):
    """Return the fault, or else the arrays."""
    args = arguments(seed)
    try:
        with simtjit.options(workers=1, timeout=60, **options), warnings.catch_warnings():
            warnings.simplefilter("ignore", simtjit.PortabilityWarning)
            kernel[launch](*args)
    except simtjit.KernelFault as fault:
        return str(fault)
    return [each for each in args if isinstance(each, np.ndarray)]


def check(seed, source=None):
    """Raise AssertionError if any two runs differ. Return what the kernel came to: refused, faulted or finished."""
    kernel, choices = define(source or Generator(seed).source())["k"], random.Random(seed)
    some_off = choices.sample(OPTIMISATIONS, choices.choice([1, 2, len(OPTIMISATIONS)]))
    schedule = {"schedule_seed": choices.choice([None, None, seed]), "cores": choices.choice([1, 2, 56])}
    for launch in choices.sample(LAUNCHES, 2):
        try:
            expected = outcome(kernel, launch, seed, engine="reference", **schedule)
        except simtjit.CompileError:
            return "refused"
        for disabled in ((), some_off):
            actual = outcome(kernel, launch, seed, engine="compiled", disable=disabled, **schedule)
            context = f"seed {seed}, launch {launch}, disabled {disabled}, {schedule}"
            if isinstance(expected, str) or isinstance(actual, str):
                assert isinstance(actual, str) and isinstance(expected, str) and actual == expected, (
                    f"{context}: expected {str(expected)[:600]}, got {str(actual)[:600]}"
                )
                continue
            for number, pair in enumerate(zip(actual, expected, strict=True)):
                try:
                    assert_same(*pair)
                except AssertionError as error:
                    raise AssertionError(f"{context}, array {number}: {error}") from None
    return "faulted" if isinstance(expected, str) else "finished"


def shrink(seed):
    """Return the failing kernel with every statement removed that the failure does not need."""

    def still_fails(lines):
        try:
            check(seed, "".join(lines))
        except (SyntaxError, KeyError):
            return False
        except Exception:
            return True
        return False

    def indent(line):
        return len(line) - len(line.lstrip())

    lines = Generator(seed).source().splitlines(keepends=True)
    for start in reversed(range(len(lines))):
        end = next((at for at in range(start + 1, len(lines)) if indent(lines[at]) <= indent(lines[start])), len(lines))
        for replacement in ([], [" " * indent(lines[start]) + "pass\n"]):
            if still_fails(shorter := lines[:start] + replacement + lines[end:]):
                lines = shorter
                break
    return "".join(lines)
