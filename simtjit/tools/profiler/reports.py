"""A profile as text, as a web page, and as line coverage."""

from __future__ import annotations

import collections
import html
import itertools
import os
from collections.abc import Iterator, Sequence

from simtjit.support.text import one_line
from simtjit.tools.profiler.records import KernelProfile, LaunchProfile, Line, by_kernel

WORST_LINES = 5
_CAVEAT = "Times are estimates for an Ascend 950, from a model; nothing here ran on a card."
_STYLE = """
body { font: 14px system-ui, sans-serif; margin: 2em; color: #1a202c; background: white }
table { border-collapse: collapse; margin: 1em 0 }
th, td { padding: 1px 10px; text-align: right; font-variant-numeric: tabular-nums }
th { font-weight: 600; font-size: 12px; vertical-align: bottom; border-bottom: 1px solid #cbd5e0 }
.source, .file, .advice { text-align: left }
.source { font-family: ui-monospace, monospace; white-space: pre; background: rgb(237 100 40 / var(--heat)) }
.file { padding-top: 1em; font-weight: 600 }
.advice { color: #9b2c2c }
.missed, .number, .caveat { color: #718096 }
.missed .source { text-decoration: underline dotted }
tfoot { font-weight: 600; border-top: 1px solid #cbd5e0 }
"""


def _headline(kernel: KernelProfile) -> str:
    count, blocks = len(kernel.launches), sum(each.blocks for each in kernel.launches)
    parts = sorted(kernel.breakdown.items(), key=lambda part: -part[1])
    spent = ", ".join(f"{name} {time:.2f}" for name, time in parts if time >= 0.02 * kernel.estimated_us)
    launches = f"{count} launch{'es' * (count != 1)}, {blocks:,} block{'s' * (blocks != 1)}"
    return f"{launches}, estimated {kernel.estimated_us:,.2f} us ({spent})"


def _place(kernel: KernelProfile, line: Line) -> str:
    is_own = line.filename == kernel.launches[0].filename
    return f"line {line.lineno}" if is_own else f"{os.path.basename(line.filename)}:{line.lineno}"


def _shares(kernel: KernelProfile) -> list[float]:
    total = sum(line.estimated_us for line in kernel.lines)
    return [line.estimated_us / total if total else 0.0 for line in kernel.lines]


def as_text(launches: Sequence[LaunchProfile]) -> str:
    kernels = ["\n".join(map(one_line, _text_of(kernel))) for kernel in by_kernel(launches).values()]
    return "\n\n".join([*kernels, _CAVEAT] if kernels else ["simtjit's profiler saw no launch"])


def _text_of(kernel: KernelProfile) -> Iterator[str]:
    yield f"kernel `{kernel.name}` in {kernel.launches[0].filename}: {_headline(kernel)}"
    yield from (f"  {name:22}{count:>16,}" for name, count in kernel.counters.items() if count)
    ranked = sorted(zip(_shares(kernel), kernel.lines, strict=True), key=lambda each: -each[0])
    yield "  worst lines:"
    yield from (
        f"  {share:5.0%}  {_place(kernel, line)}: {line.text.strip()}" for share, line in ranked[:WORST_LINES] if share
    )
    advice = [f"    {_place(kernel, line)}: {each}" for _, line in ranked for each in line.advice]
    yield from ["  advice:", *advice] if advice else ()


def as_html(launches: Sequence[LaunchProfile]) -> str:
    head = [
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>simtjit profile</title>',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f'<style>{_STYLE}</style><h1>simtjit profile</h1><p class="caveat">{_CAVEAT}</p>',
    ]
    sections = [part for kernel in by_kernel(launches).values() for part in map(one_line, _section(kernel))]
    return "\n".join([*head, *(sections or ["<p>No kernel was launched.</p>"]), "</html>\n"])


def _section(kernel: KernelProfile) -> Iterator[str]:
    names, shares = [name for name, count in kernel.counters.items() if count], _shares(kernel)

    def cells(counters: dict[str, int]) -> str:
        return "".join(f"<td>{counters[name]:,}</td>" if counters.get(name) else "<td></td>" for name in names)

    yield f"<section><h2>{html.escape(kernel.name)}</h2><p>{html.escape(_headline(kernel))}</p><table>"
    titles = "".join(f"<th>{html.escape(name).replace('_', '<br>')}</th>" for name in names)
    yield f'<thead><tr><th>line</th><th class="source">source</th><th>share<br>of work</th>{titles}</tr></thead><tbody>'
    for filename, rows in itertools.groupby(zip(kernel.lines, shares, strict=True), key=lambda row: row[0].filename):
        yield f'<tr><td></td><td class="file" colspan="{len(names) + 2}">{html.escape(filename)}</td></tr>'
        for line, share in rows:
            heat = f'style="--heat: {0.75 * share / (max(shares) or 1):.2f}"'
            source = f'<td class="number">{line.lineno}</td><td class="source" {heat}>{html.escape(line.text)}</td>'
            measure = f"{share:.0%}" if line.runs else "not run"
            kind = "ran" if line.runs else "missed"
            yield f'<tr class="{kind}">{source}<td>{measure}</td>{cells(line.counters)}</tr>'
            for advice in line.advice:
                yield f'<tr><td></td><td class="advice" colspan="{len(names) + 2}">{html.escape(advice)}</td></tr>'
    yield f"</tbody><tfoot><tr><td></td><td>total</td><td></td>{cells(kernel.counters)}</tr></tfoot></table></section>"


def as_lcov(launches: Sequence[LaunchProfile]) -> str:
    files: dict[str, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    for line in (line for launch in launches for line in launch.source_lines):
        files[line.filename][line.lineno] += line.runs
    rows = []
    for filename, runs in files.items():
        rows += ["TN:", f"SF:{filename}", *(f"DA:{lineno},{runs[lineno]}" for lineno in sorted(runs))]
        rows += [f"LF:{len(runs)}", f"LH:{sum(map(bool, runs.values()))}", "end_of_record"]
    return "".join(f"{one_line(row)}\n" for row in rows)
