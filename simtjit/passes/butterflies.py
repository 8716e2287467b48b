"""Fuses the steps of a butterfly reduction. After each step half the lanes repeat the other half, and need no work."""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.ir.nodes import Apply, Block, Program, Region, Value, applies, known_integer
from simtjit.ir.ramps import LANE_STEPS
from simtjit.ops import OPS
from simtjit.ops.arithmetic import Extreme
from simtjit.ops.shuffles import Butterfly, ShuffleXor
from simtjit.passes.rewriter import Rewriter
from simtjit.support.dtypes import FP16, WARP_SIZE


def fuse_butterflies(program: Program) -> Program:
    return _Fuser(program).run() if any(node.is_a(ShuffleXor) for node in applies(program.root)) else program


class _Fuser(Rewriter):
    """`definitions` holds only what the lanes that are active now have run, all of them and no others."""

    def contents(self, source: Region) -> None:
        self.definitions = {}
        super().contents(source)

    def block(self, source: Block) -> None:
        super().block(source)
        self.definitions = {}

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        # Of two float16 zeros, `min` and `max` give the first.
        if node.op.commutes and not (node.dtype is FP16 and node.is_a(Extreme)):
            for own, other in (operands, operands[::-1]):
                mask = self._exchange_mask(own, other)
                if mask is not None:
                    return self._step(node, own, mask)
        return super().apply(node, operands)

    def _exchange_mask(self, own: Value, other: Value) -> int | None:
        shuffle = self.definitions.get(other)
        if shuffle is None or not shuffle.is_a(ShuffleXor) or shuffle.operands[0] is not own:
            return None
        mask, width = map(known_integer, shuffle.operands[1:])
        return mask if mask in LANE_STEPS and width is not None and mask < width <= WARP_SIZE else None

    def _step(self, node: Apply, value: Value, mask: int) -> Value | None:
        masks: tuple[int, ...] = (mask,)
        earlier = self.definitions.get(value)
        if (
            earlier
            and earlier.is_a(Butterfly)
            and earlier.attrs.combiner == node.op.name
            and mask not in earlier.attrs.masks
        ):
            value, masks = earlier.operands[0], (*earlier.attrs.masks, mask)
        fused = Apply(OPS[Butterfly.name], (value,), node.result, Butterfly.Attrs(node.op.name, masks), node.position)
        return super().apply(fused, [value])
