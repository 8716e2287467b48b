"""Programs that were written against a release keep working."""

import functools
from pathlib import Path

import numpy as np
import pytest

import simtjit
from simtjit.frontend.python.unimplemented import Unimplemented
from tests.support import kernel_of

SECTIONS = Path(__file__).with_name("released_names.txt").read_text(encoding="utf-8").split("\n\n")[1:]
RELEASED = dict(section.split(":") for section in SECTIONS)


@pytest.mark.parametrize("path", RELEASED)
def test_every_released_name_is_still_there(path):
    is_kernel = path == "simtjit.Kernel"
    owner = kernel_of("x", "x[i] = 1") if is_kernel else functools.reduce(getattr, path.split(".")[1:], simtjit)
    names = RELEASED[path].split()
    assert names and [name for name in names if isinstance(getattr(owner, name), Unimplemented)] == []


def test_every_released_optimisation_can_still_be_disabled():
    names = "selects ranges uniformity strides narrowing speculation unrolling butterflies segments sinking hoisting"
    out = np.zeros(40, np.int32)
    with simtjit.options(disable=[*names.split(), "versions"]):
        kernel_of("out", "out[i] = i")[40](out)
    assert out.tolist() == list(range(40))


def test_a_kernels_attributes_can_be_set():
    k, out = kernel_of("out", "out[i] = simt.block_dim().x"), np.zeros(128, np.int32)
    k.max_threads, k.source = 64, "a note of the user's"
    k[128](out)
    assert out.tolist() == [64] * 128


def test_a_kernel_can_be_made_from_a_function_and_a_role():
    model, out = kernel_of("out", "out[i] = simt.block_dim().x"), np.zeros(128, np.int32)
    simtjit.Kernel(function=model.function, role=model.role, max_threads=32)[128](out)
    assert out.tolist() == [32] * 128
