"""A test's outputs and counters, kept in one `.npz` file: `about` is JSON, and each output is an array of its bits."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simtjit.tools.profiler import comparison, storage
from simtjit.tools.profiler.outputs import as_array, differences, dtype_named
from simtjit.tools.profiler.records import LaunchProfile

NOTABLE = 1.1  # times the estimate


class Baseline(NamedTuple):
    outputs: dict[str, NDArray[Any]]
    launches: list[LaunchProfile]

    @staticmethod
    def of(outputs: Mapping[str, Any], launches: list[LaunchProfile], project: Path) -> Baseline:
        arrays = {str(name): as_array(str(name), each) for name, each in outputs.items()}
        return Baseline(arrays, [_within(project, each) for each in launches])

    @staticmethod
    def load(path: Path) -> Baseline:
        with storage.reading(path, storage.BASELINE), np.load(path, allow_pickle=False) as archive:
            launches, about = storage.decoded(path, storage.BASELINE, archive["about"].tobytes())
            named = enumerate(about["outputs"].items())
            return Baseline(
                {name: archive[f"output_{at}"].view(dtype_named(dtype)) for at, (name, dtype) in named}, launches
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
            yield from differences(name, self.outputs[name], new.outputs[name], rtol, atol)
        for change in comparison.changes(self.launches, new.launches, budget):
            yield from comparison.describe(change) if change.is_over_budget else ()

    def remarks(self, new: Baseline, budget: comparison.Budget) -> Iterator[str]:
        """Yield what fails no test, but should be seen."""
        has_budget = comparison.ESTIMATE in comparison.checked_budget(budget)
        if has_budget and not comparison.share_a_model(self.launches, new.launches):
            yield "its estimates are from another version of the model, so their budget is not checked"
        for change in comparison.changes(self.launches, new.launches, budget):
            if change.is_new and change.counter == comparison.ESTIMATE:
                yield f"`{change.kernel}` is a new kernel, so it has no budget"
            elif change.counter == comparison.ESTIMATE and not has_budget and change.after > NOTABLE * change.before:
                yield next(comparison.describe(change))


def _within(project: Path, launch: LaunchProfile) -> LaunchProfile:
    """Of a file outside the project, only the name is the same on other machines."""

    def relative(filename: str) -> str:
        path = Path(os.path.abspath(filename))
        return path.relative_to(project).as_posix() if path.is_relative_to(project) else path.name

    lines = [replace(line, filename=relative(line.filename)) for line in launch.source_lines]
    return replace(launch, filename=relative(launch.filename), source_lines=lines)
