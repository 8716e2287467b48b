"""A profile as one web page, which loads nothing."""

from __future__ import annotations

import base64
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from html import escape

from simtjit.support.text import one_line
from simtjit.tools.profiler import reports
from simtjit.tools.profiler.model import PARTS
from simtjit.tools.profiler.records import KernelProfile, LaunchProfile

_COLOURS = ("#b8bfc9", "#0072b2", "#e69f00", "#56b4e9", "#d55e00", "#009e73", "#cc79a7", "#f0e442", "#5d3a9b")
_COLOUR_OF = dict(zip(PARTS, _COLOURS, strict=True))
_STYLE = """
body { font: 14px system-ui, sans-serif; margin: 1.5em; color: #1a202c; background: white }
h2, p { overflow-wrap: anywhere }
h2 { margin: 1.8em 0 0 }
section p { margin: 0.4em 0 }
table { border-collapse: collapse; margin: 1em 0; width: 100% }
th, td { padding: 1px 6px; text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
th { font-weight: 600; font-size: 12px; vertical-align: bottom; border-bottom: 1px solid #cbd5e0 }
section td { font-size: 13px; vertical-align: top }
.source, .file, .advice, .text { text-align: left; white-space: normal; overflow-wrap: anywhere }
.source { white-space: pre-wrap; width: 100%; background: rgb(237 100 40 / var(--heat)) }
td.source { font-family: ui-monospace, monospace }
.file { padding-top: 1em; font-weight: 600 }
.advice { color: #9b2c2c }
.missed, .number, .caveat { color: #616e82 }
.missed .source { text-decoration: underline dotted }
tfoot { font-weight: 600; border-top: 1px solid #cbd5e0 }
#summary td { padding: 4px 6px; border-bottom: 1px solid #edf2f7 }
#summary td:first-child { min-width: 9em }
button { all: unset; cursor: pointer }
button:focus-visible { outline: auto }
button::after { content: " \\2195"; color: #616e82 }
[aria-sort=ascending] button::after { content: " \\2191" }
[aria-sort=descending] button::after { content: " \\2193" }
.picture { width: 36% }
.bar { display: flex; height: 16px; min-width: 2px }
.key { display: inline-block; width: 11px; height: 11px; margin: 0 4px 0 12px }
"""
_SCRIPT = """
const summary = document.getElementById("summary"), heads = [...summary.tHead.rows[0].cells];
heads.forEach((head, column) => head.querySelector("button") && head.addEventListener("click", () => {
  const rises = head.ariaSort ? head.ariaSort != "ascending" : head.className == "text";
  const order = ({cells: {[column]: a}}, {cells: {[column]: b}}) => "value" in a.dataset
    ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent, "en", {numeric: true});
  heads.forEach(each => each.ariaSort = each != head ? null : rises ? "ascending" : "descending");
  summary.tBodies[0].append(...[...summary.tBodies[0].rows].sort((a, b) => rises ? order(a, b) : order(b, a)));
}));
// In a notebook's frame, a plain link would load the notebook itself.
summary.querySelectorAll("a").forEach(link => link.addEventListener("click", event => {
  event.preventDefault();
  document.querySelector(link.getAttribute("href")).scrollIntoView();
}));
"""


def as_html(launches: Sequence[LaunchProfile]) -> str:
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = [
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>simtjit profile</title>',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        f'<style>{_STYLE}</style><h1>simtjit profile</h1><p class="caveat">{reports.CAVEAT}</p>',
    ]
    variants = reports.variants(launches)
    if not variants:
        return "\n".join([*head, "<p>No kernel was launched.</p>", "</html>\n"])
    parts = itertools.chain(_summary(variants), *itertools.starmap(_section, enumerate(variants)))
    return "\n".join([*head, *map(one_line, parts), f"<script>{_SCRIPT}</script></html>\n"])


def as_frame(launches: Sequence[LaunchProfile]) -> str:
    """The frame keeps the page's style and script out of the notebook's."""
    style = "width: 100%; height: 600px; border: 0; resize: vertical"
    page = escape(as_html(launches))
    return f'<iframe title="simtjit profile" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def _summary(variants: Sequence[KernelProfile]) -> Iterator[str]:
    longest, total = max(each.estimated_us for each in variants) or 1, sum(each.estimated_us for each in variants) or 1
    titles = "".join(f'<th class="text"><button>{each}</button></th>' for each in ("kernel", "variant"))
    titles += "".join(f"<th><button>{each}</button></th>" for each in ("launches", "us each", "us in all", "share"))
    titles += '<th class="text picture">where the time goes</th>'
    yield f'<table id="summary"><thead><tr>{titles}</tr></thead><tbody>'
    for number, variant in sorted(enumerate(variants), key=lambda each: -each[1].estimated_us):
        count, time = len(variant.launches), variant.estimated_us
        yield f'<tr><td class="text"><a href="#v{number}">{escape(variant.name)}</a></td>'
        yield f'<td class="text">{escape(reports.traits(variant))}</td>'
        for value, form in ((count, ","), (time / count, ",.2f"), (time, ",.2f"), (time / total, ".0%")):
            yield f'<td data-value="{value}">{value:{form}}</td>'
        yield f"<td>{_bar(variant, time / longest)}</td></tr>"
    used = [name for name in PARTS if any(each.breakdown.get(name, 0) > each.estimated_us / 500 for each in variants)]
    keys = "".join(f'<span class="key" style="background: {_COLOUR_OF[name]}"></span>{name}' for name in used)
    yield f'</tbody></table><p style="text-align: right">{keys}</p>'


def _bar(variant: KernelProfile, width: float) -> str:
    pieces = "".join(
        f'<div style="width: {time / variant.estimated_us:.2%}; background: {_COLOUR_OF.get(name, "black")}"'
        f' title="{escape(name)}: {time:,.2f} us"></div>'
        for name, time in variant.breakdown.items()
        if time
    )
    described = f'role="img" aria-label="{escape(reports.headline(variant))}"'
    return f'<div class="bar" {described} style="width: {width:.1%}">{pieces}</div>'


def _cell(count: int) -> str:
    """A large count is short, so that all the columns fit."""
    if count < 100_000:
        return f"<td>{count:,}</td>" if count else "<td></td>"
    power = min((len(str(count)) - 1) // 3, 6)
    return f'<td title="{count:,}">{count / 1000**power:.4g}{" kMGTPE"[power]}</td>'


def _section(number: int, variant: KernelProfile) -> Iterator[str]:
    totals, shares = reports.counters_of(variant), reports.shares_of(variant)
    span = f'colspan="{len(totals) + 2}"'
    yield f'<section id="v{number}"><h2>{escape(variant.name)}</h2>'
    yield f"<p>{escape(reports.traits(variant))}: {escape(reports.headline(variant))}</p>{_bar(variant, 1)}"
    yield from (f'<p class="advice">{escape(each)}</p>' for each in reports.launch_advice(variant))
    titles = "".join(f"<th>{escape(name).replace('_', '<br>')}</th>" for name in totals)
    yield f'<table><thead><tr><th>line</th><th class="source">source</th><th>share<br>of work</th>{titles}</tr></thead>'
    for filename, rows in itertools.groupby(zip(variant.lines, shares, strict=True), key=lambda row: row[0].filename):
        yield f'<tr><td></td><td class="file" {span}>{escape(filename)}</td></tr>'
        for line, share in rows:
            heat = f'style="--heat: {0.75 * share / (max(shares) or 1):.2f}"'
            source = f'<td class="number">{line.lineno}</td><td class="source" {heat}>{escape(line.text)}</td>'
            counts = line.counters | {"shared_bytes": line.counters.get("shared_bytes", 0) // len(variant.launches)}
            cells = "".join(_cell(counts.get(name, 0)) for name in totals)
            kind, measure = ("ran", f"{share:.0%}") if line.runs else ("missed", "not run")
            yield f'<tr class="{kind}">{source}<td>{measure}</td>{cells}</tr>'
            yield from (f'<tr><td></td><td class="advice" {span}>{escape(each)}</td></tr>' for each in line.advice)
    cells = "".join(map(_cell, totals.values()))
    yield f"<tfoot><tr><td></td><td>total</td><td></td>{cells}</tr></tfoot></table></section>"
