"""Fuses the steps of a butterfly reduction. After each step half the lanes repeat the other half, and need no work."""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.dtypes import FP16, WARP_SIZE
from simtjit.ir.nodes import Apply, Block, Program, Region, Value, applies, known_integer
from simtjit.ir.ramps import LANE_STEPS
from simtjit.passes.rewriter import Rewriter

_COMMUTATIVE = ("add", "multiply", "min", "max", "and", "or", "xor")


def fuse_butterflies(program: Program) -> Program:
    return _Fuser(program).run() if any(node.op == "warp_shfl_xor" for node in applies(program.root)) else program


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
        if node.op in _COMMUTATIVE and not (node.dtype is FP16 and node.op in ("min", "max")):
            for own, other in (operands, operands[::-1]):
                mask = self._exchange_mask(own, other)
                if mask is not None:
                    return self._step(node, own, mask)
        return super().apply(node, operands)

    def _exchange_mask(self, own: Value, other: Value) -> int | None:
        shuffle = self.definitions.get(other)
        if shuffle is None or shuffle.op != "warp_shfl_xor" or shuffle.operands[0] is not own:
            return None
        mask, width = map(known_integer, shuffle.operands[1:])
        return mask if mask in LANE_STEPS and width is not None and mask < width <= WARP_SIZE else None

    def _step(self, node: Apply, value: Value, mask: int) -> Value | None:
        masks: tuple[int, ...] = (mask,)
        earlier = self.definitions.get(value)
        if earlier and earlier.attrs.get("combiner") == node.op and mask not in earlier.attrs["masks"]:
            value, masks = earlier.operands[0], (*earlier.attrs["masks"], mask)
        fused = Apply("butterfly", (value,), node.result, {"combiner": node.op, "masks": masks}, node.position)
        return super().apply(fused, [value])
