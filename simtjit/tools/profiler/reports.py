"""A profile as text and as line coverage, and what it shares with the web page."""

from __future__ import annotations

import collections
import math
import os
from collections.abc import Hashable, Iterator, Sequence

from simtjit.support.text import one_line
from simtjit.tools.profiler.records import KernelProfile, LaunchProfile, Line, grouped

WORST_LINES = 5
CAVEAT = "Times are estimates for an Ascend 950, from a model; nothing here ran on a card."
MOST_GRIDS = 12  # of one kernel that are shown apart


def variants(launches: Sequence[LaunchProfile]) -> list[KernelProfile]:
    """Put together only launches that are alike, or that differ in a grid which follows the data."""

    def kind(launch: LaunchProfile) -> Hashable:
        block = launch.block or launch.threads // max(launch.blocks, 1)
        sizes = block, str(launch.constants), launch.counters["shared_bytes"]
        return launch.name, launch.filename, launch.label, *sizes

    def grid(launch: LaunchProfile) -> Hashable:
        return launch.grid or launch.blocks

    grids = {key: len({*map(grid, each.launches)}) for key, each in grouped(launches, kind).items()}
    return list(grouped(launches, lambda each: (kind(each), grids[kind(each)] > MOST_GRIDS or grid(each))).values())


def counters_of(variant: KernelProfile) -> dict[str, int]:
    """Return those that are not 0. Launches take turns in the same shared memory."""
    counters = variant.counters | {"shared_bytes": variant.launches[0].counters["shared_bytes"]}
    return {name: count for name, count in counters.items() if count}


def traits(variant: KernelProfile) -> str:
    """Say what tells it from the kernel's other variants."""
    first = variant.launches[0]

    def sizes(shape: tuple[int, ...] | None, count: int) -> str:
        return str(count) if shape is None or shape[1:] == (1, 1) else str(shape[:2] if shape[2] == 1 else shape)

    blocks = sorted({each.blocks for each in variant.launches})
    grid = sizes(first.grid, first.blocks) if len(blocks) == 1 else f"{blocks[0]} to {blocks[-1]}"
    block = math.prod(first.block) if first.block else first.threads // max(first.blocks, 1)
    shape = f"{grid} block{'s' * (grid != '1')}" + f" of {sizes(first.block, block)} threads" * (block > 1)
    constants = (f"{name}={value}" for name, value in first.constants.items())
    return ", ".join([*([f"[{first.label}]"] if first.label else []), shape, *constants])


def headline(variant: KernelProfile) -> str:
    count, parts = len(variant.launches), sorted(variant.breakdown.items(), key=lambda part: -part[1])
    spent = ", ".join(f"{name} {time:.2f}" for name, time in parts if time >= 0.02 * variant.estimated_us)
    return f"{count} launch{'es' * (count != 1)}, estimated {variant.estimated_us:,.2f} us ({spent})"


def launch_advice(variant: KernelProfile) -> list[str]:
    return max(variant.launches, key=lambda each: each.estimated_us).advice


def _place(kernel: KernelProfile, line: Line) -> str:
    is_own = line.filename == kernel.launches[0].filename
    return f"line {line.lineno}" if is_own else f"{os.path.basename(line.filename)}:{line.lineno}"


def shares_of(kernel: KernelProfile) -> list[float]:
    total = sum(line.estimated_us for line in kernel.lines)
    return [line.estimated_us / total if total else 0.0 for line in kernel.lines]


def as_text(launches: Sequence[LaunchProfile]) -> str:
    kernels = ["\n".join(map(one_line, _text_of(kernel))) for kernel in variants(launches)]
    return "\n\n".join([*kernels, CAVEAT] if kernels else ["simtjit's profiler saw no launch"])


def _text_of(kernel: KernelProfile) -> Iterator[str]:
    yield f"kernel `{kernel.name}` in {kernel.launches[0].filename}: {traits(kernel)}"
    yield f"  {headline(kernel)}"
    yield from (f"  {name:22}{count:>16,}" for name, count in counters_of(kernel).items())
    ranked = sorted(zip(shares_of(kernel), kernel.lines, strict=True), key=lambda each: -each[0])
    yield "  worst lines:"
    yield from (
        f"  {share:5.0%}  {_place(kernel, line)}: {line.text.strip()}" for share, line in ranked[:WORST_LINES] if share
    )
    advice = [f"    launch: {each}" for each in launch_advice(kernel)]
    advice += [f"    {_place(kernel, line)}: {each}" for _, line in ranked for each in line.advice]
    yield from ["  advice:", *advice] if advice else ()


def as_lcov(launches: Sequence[LaunchProfile]) -> str:
    files: dict[str, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    for line in (line for launch in launches for line in launch.source_lines):
        files[line.filename][line.lineno] += line.runs
    rows = []
    for filename, runs in files.items():
        rows += ["TN:", f"SF:{filename}", *(f"DA:{lineno},{runs[lineno]}" for lineno in sorted(runs))]
        rows += [f"LF:{len(runs)}", f"LH:{sum(map(bool, runs.values()))}", "end_of_record"]
    return "".join(f"{one_line(row)}\n" for row in rows)
