"""A test's outputs and counters, kept in one `.npz` file: `about` is JSON, and each output is an array of its bits."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simtjit.support.dtypes import BY_NAME
from simtjit.support.settings import OptionError
from simtjit.tools.profiler import comparison, storage
from simtjit.tools.profiler.records import LaunchProfile

SHOWN_ELEMENTS = 5


class Baseline(NamedTuple):
    outputs: dict[str, NDArray[Any]]
    launches: list[LaunchProfile]

    @staticmethod
    def of(outputs: Mapping[str, Any], launches: list[LaunchProfile]) -> Baseline:
        return Baseline({str(name): _as_array(str(name), each) for name, each in outputs.items()}, launches)

    @staticmethod
    def load(path: Path) -> Baseline:
        with storage.reading(path, storage.BASELINE), np.load(path, allow_pickle=False) as archive:
            launches, about = storage.decoded(path, storage.BASELINE, archive["about"].tobytes())
            named = enumerate(about["outputs"].items())
            return Baseline(
                {name: archive[f"output_{at}"].view(_dtype(dtype)) for at, (name, dtype) in named}, launches
            )

    def save(self, path: Path) -> None:
        if path.exists():
            Baseline.load(path)  # what cannot be read must not be replaced
        about = storage.encoded(
            storage.BASELINE, self.launches, outputs={a: b.dtype.name for a, b in self.outputs.items()}
        )
        arrays: dict[str, Any] = {
            f"output_{at}": each.view(f"u{each.itemsize}") for at, each in enumerate(self.outputs.values())
        }
        np.savez_compressed(content := io.BytesIO(), about=np.frombuffer(about, np.uint8), **arrays)
        storage.write_atomically(path, content.getvalue())

    def objections(self, new: Baseline, rtol: float, atol: float, budget: comparison.Budget) -> Iterator[str]:
        if self.outputs.keys() != new.outputs.keys():
            yield f"the baseline has the outputs {sorted(self.outputs)}, and this run has {sorted(new.outputs)}"
        for name in (each for each in new.outputs if each in self.outputs):
            yield from _differences(name, self.outputs[name], new.outputs[name], rtol, atol)
        for change in comparison.changes(self.launches, new.launches, budget):
            yield from comparison.describe(change) if change.is_over_budget else ()


def _dtype(name: str) -> np.dtype[Any]:
    return BY_NAME[name].numpy if name in BY_NAME else np.dtype(name)


def _as_array(name: str, given: Any) -> NDArray[Any]:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(given, torch.Tensor):
        tensor, dtype = given.detach().cpu().contiguous(), _dtype(str(given.dtype).removeprefix("torch."))
        given = tensor.reshape(-1).view(torch.uint8).numpy().view(dtype).reshape(tensor.shape)
    array = np.array(given, order="C")
    if array.dtype.name not in BY_NAME and array.dtype.name != "float64":
        raise OptionError(f"the output `{name}` is {array.dtype}; a baseline holds arrays of numbers")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _differences(name: str, old: NDArray[Any], new: NDArray[Any], rtol: float, atol: float) -> Iterator[str]:
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        yield f"`{name}` was {old.dtype}{list(old.shape)}, and is {new.dtype}{list(new.shape)}"
        return
    with np.errstate(all="ignore"):
        close = np.isclose(new.astype(np.float64), old.astype(np.float64), rtol, atol, equal_nan=True)
    differing = np.argwhere(np.atleast_1d(old != new if old.dtype.kind in "biu" else ~close))
    if len(differing):
        limits = "" if old.dtype.kind in "biu" else f" beyond rtol={rtol:g}, atol={atol:g}"
        yield f"`{name}` differs{limits} in {len(differing):,} of {old.size:,} elements"
    for index in map(tuple, differing[:SHOWN_ELEMENTS].tolist()):
        was, now = (np.atleast_1d(each)[index] for each in (old, new))
        yield f"  {name}[{', '.join(map(str, index))}] was {was!s}, and is {now!s}"
