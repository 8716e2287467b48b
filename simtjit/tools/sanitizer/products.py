"""Gives each matrix product accesses that the sanitizer can follow. They take time by the operands' size alone."""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.ir.nodes import Apply, Program, Value, applies
from simtjit.ops.tiles.products import Matmul
from simtjit.ops.tiles.scripts import Script, Term
from simtjit.ops.tiles.windows import Window, split
from simtjit.passes.rewriter import Rewriter


def with_traced_products(program: Program) -> Program:
    return _Tracer(program).run() if any(node.is_a(Matmul) for node in applies(program.root)) else program


class _Tracer(Rewriter):
    """After the product, each element is stored again, as undefined as its row of `left` and column of `right`."""

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        result = super().apply(node, operands)
        if node.is_a(Matmul):
            script = Script(self.builder)
            windows, _ = split(node, list(map(script.term, operands)))
            out, left, right, *bias = (Window(side, *words) for side, words in windows)
            with script.threads(node.attrs.pipe):  # one operation, which holds its mutexes to the end
                _trace(script, out, [left], keeps_old=node.attrs.setting)
                _trace(script, out.transposed, [each.transposed for each in (right, *bias)], keeps_old=True)
        return result


def _trace(script: Script, out: Window, inputs: list[Window], keeps_old: bool) -> None:
    with script.across(out.rows) as row:
        sums = [_whole_row(script, each, row) for each in inputs]
        with script.count(out.columns) as column:
            element = out[row, column]
            out[row, column] = element.apply("standing_for", *sums, *[element] * keeps_old)


def _whole_row(script: Script, window: Window, row: Term) -> Term:
    def step(column: Term, so_far: Term) -> list[Term]:
        return [so_far.apply("standing_for", so_far, window[row, column])]

    return script.fold(0, window.columns, [script.term(0)], step)[0]
