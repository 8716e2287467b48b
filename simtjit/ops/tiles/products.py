"""The Cube core's matrix product. It stays whole in both engines."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Value
from simtjit.ir.operation import Access
from simtjit.ops.registry import register
from simtjit.ops.tiles.windows import Array, Require, WindowOperation, split
from simtjit.support import hf8
from simtjit.vector import products
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


@register("matmul")
class Matmul(WindowOperation):
    """Add the products to zero, to the bias or, if the setting says so, to the old result, in rising order of `k`.

    Each product and each sum is rounded, and every NaN is the same one. The result and `left` are column-major,
    `right` is row-major, and no other side shares the result's memory.
    """

    cost = 200_000
    chip_cycles = 20

    def accesses(self, node: Apply) -> Sequence[Access]:
        out, *inputs = super().accesses(node)
        return [out._replace(reads=node.attrs.setting), *inputs]

    def expand_whole(self, builder: Builder, node: Apply, operands: Sequence[Value]) -> None:
        builder.effect(self, *operands, **node.attrs._asdict())

    def lower(self, emit: Emitter, node: Apply, *operands: Reg) -> None:
        windows, _ = split(node, operands)
        out, left, right, *bias = (emit.address(side.memory) + words[0] for side, words in windows)
        (_, m, n, _, out_step), (_, _, k, _, left_step), (_, _, _, pitch, _) = (words for _, words in windows[:3])
        if not node.attrs.setting:
            emit.code.routine(products.start, out, out_step, m, n, *bias)
        emit.code.routine(products.accumulate, out, out_step, left, left_step, right, pitch, m, k, n)

    def meaning(self, require: Require, accumulates: bool, out: Array, *inputs: Array) -> None:
        left, right, *bias = (
            np.array(hf8.values(), out.dtype)[each] if each.dtype == np.uint8 else each.astype(out.dtype)
            for each in inputs
        )
        total = out.copy() if accumulates else np.broadcast_to(bias[0], out.shape) if bias else np.zeros_like(out)
        for column, row in zip(left.T, right, strict=True):
            total = total + np.outer(column, row)
        out[...] = np.where(total == total, total, np.nan) if out.dtype.kind == "f" else total
