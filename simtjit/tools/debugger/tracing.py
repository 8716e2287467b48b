"""`simtjit.trace`: what one warp did, line by line, as a picture."""

from __future__ import annotations

import contextlib
import html
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simtjit.ir.nodes import Apply
from simtjit.ops.observation import StatementMark
from simtjit.ops.shuffles import Shuffle
from simtjit.reference.interpreter import WarpRun
from simtjit.support.dtypes import WARP_SIZE
from simtjit.support.settings import OptionError, using_tool
from simtjit.support.text import one_line

CELL, ROW, ARROW_HEIGHT, MARGIN, TEXT_WIDTH = 16, 18, 44, 12, 520  # pixels
LONGEST_TEXT = 64
_STYLE = (
    ".simtjit text{font:12px monospace;fill:#1a202c;white-space:pre}.simtjit .number{font-size:9px;text-anchor:middle}"
    ".simtjit .on{fill:#2b6cb0}.simtjit .off{fill:#e2e8f0}"
    ".simtjit .arrow{stroke:#4a5568}.simtjit .undefined{stroke:#e53e3e}"
)


class Step(NamedTuple):
    """A statement or, if it has `sources`, a shuffle: for each active lane, the lane that it read."""

    lineno: int
    text: str
    active: tuple[bool, ...]
    sources: dict[int, int] | None = None


class Trace:
    """A notebook shows it inline."""

    stops, is_watching = False, True

    def __init__(self, block: int, warp: int, limit: int) -> None:
        self.block, self.warp, self.limit = block, warp, limit
        self.steps: list[Step] = []
        self.omitted = 0

    def __call__(self, warp: WarpRun, node: Apply) -> None:
        op = node.op
        is_chosen = (warp.block.number, warp.number) == (self.block, self.warp) and warp is not warp.block.warps[0]
        if not is_chosen or not (node.is_a(StatementMark) or isinstance(op, Shuffle)):
            return
        if len(self.steps) == self.limit:
            self.omitted += 1
            return
        step = Step(node.position.lineno, node.position.text.strip(), tuple(warp.active.tolist()))
        if isinstance(op, Shuffle):
            sources = op.sources(warp, *map(warp.read, node.operands[1:]))
            step = step._replace(
                text=op.name, sources={int(at): int(sources[at]) for at in np.flatnonzero(warp.active)}
            )
        self.steps.append(step)

    def svg(self) -> str:
        parts = [_text(MARGIN, MARGIN + 10, f"block {self.block}, warp {self.warp}")]
        parts += (
            f'<text class="number" x="{_centre(lane)}" y="{MARGIN + 10}">{lane}</text>' for lane in range(WARP_SIZE)
        )
        top = MARGIN + ROW
        for step in self.steps:
            if step.sources is not None:
                parts += (_arrow(top, lane, source, step.active[source]) for lane, source in step.sources.items())
                top += ARROW_HEIGHT
            label = (
                f"{step.lineno:4}  {step.text}"
                if step.sources is None
                else f"        \N{DOWNWARDS ARROW WITH TIP RIGHTWARDS} {step.text}"
            )
            parts += [_text(MARGIN, top + 12, label), *(_cell(top, *each) for each in enumerate(step.active))]
            top += ROW
        if self.omitted or not self.steps:
            note = f"{self.omitted} more steps are not drawn" if self.omitted else "no launch ran this warp"
            parts.append(_text(MARGIN, top + 12, note))
            top += ROW
        width, height = TEXT_WIDTH + WARP_SIZE * CELL + MARGIN, top + MARGIN
        size = f'width="{width}" height="{height}"'
        tip = '<marker id="simtjit-tip" markerWidth="5" markerHeight="5" refX="5" refY="2.5" orient="auto">'
        head = [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="simtjit" {size} viewBox="0 0 {width} {height}">',
            f'<style>{_STYLE}</style>{tip}<path d="M0 0L5 2.5L0 5z" fill="#4a5568"/></marker>',
            f'<rect {size} fill="white"/>',
        ]
        return "\n".join([*head, *parts, "</svg>\n"])

    _repr_svg_ = svg

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.svg(), encoding="utf-8")


@contextlib.contextmanager
def trace(block: int = 0, warp: int = 0, *, limit: int = 300) -> Iterator[Trace]:
    """Run the enclosed launches on the reference engine, and record the first `limit` steps of one warp."""
    if not all(isinstance(each, (int, np.integer)) and each >= 0 for each in (block, warp, limit)):
        raise OptionError("`block`, `warp` and `limit` must be integers that are not negative")
    with using_tool("watcher", recorded := Trace(block, warp, limit)):
        yield recorded


def _centre(lane: int) -> int:
    return TEXT_WIDTH + lane * CELL + CELL // 2


def _text(x: int, y: int, text: str) -> str:
    text = one_line(text).replace("\t", " ")
    text = text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return f'<text x="{x}" y="{y}">{html.escape(text)}</text>'


def _cell(top: int, lane: int, is_active: bool) -> str:
    size = f'width="{CELL - 2}" height="{ROW - 4}"'
    return f'<rect class="{"on" if is_active else "off"}" x="{TEXT_WIDTH + lane * CELL + 1}" y="{top + 1}" {size}/>'


def _arrow(top: int, lane: int, source: int, is_defined: bool) -> str:
    ends = f'x1="{_centre(source)}" y1="{top - 2}" x2="{_centre(lane)}" y2="{top + ARROW_HEIGHT}"'
    return f'<line class="arrow{"" if is_defined else " undefined"}" {ends} marker-end="url(#simtjit-tip)"/>'
