"""Barriers and fences. The engines' schedulers give the suspending operations their meaning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from simtjit.ir.nodes import Apply
from simtjit.ir.operation import Effect
from simtjit.ir.signatures import VALUE, Signature
from simtjit.ops.registry import Op, Operator, Visibility, Warp, register
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import describe
from simtjit.support.dtypes import BOOL, INT32, WARP_SIZE
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, OutOfRange
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


class Statement(Op):
    signature = Signature()
    effect = Effect.ACTS
    cost = 10

    def call(self, context: TypingContext) -> None:
        context.builder.effect(self.name)


@register("syncthreads")
class SyncThreads(Statement):
    """Wait until every thread of the block has come to this same call. Earlier writes are then visible to all."""

    suspends = is_barrier = True

    def lower(self, emit: Emitter, node: Apply) -> None:
        emit.barrier(node)

    def needs_threads(self, node: Apply) -> bool:
        return True


@register("yield")
class Yield(Statement):
    """Let other warps and blocks run."""

    visibility = Visibility.INTERNAL
    suspends = yields = True

    def lower(self, emit: Emitter, node: Apply) -> None:
        emit.give_way(node)


@register("grid_sync")
class GridSync(Statement):
    """A barrier for the whole grid. `simtjit.passes.waits` builds it from simpler operations."""

    is_barrier = True
    visibility = Visibility.INTERNAL


class Slot(NamedTuple):
    """A place in the frame for each warp, where a value waits from one `Threads` to a later one."""

    slot: int
    is_uniform: bool


@register("keep")
class Keep(Operator):
    signature, Attrs, effect = Signature((VALUE,)), Slot, Effect.ACTS

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> None:
        emit.slot(node.attrs.slot, value.dtype, 0 if node.attrs.is_uniform else WARP_SIZE).set(value)

    def needs_threads(self, node: Apply) -> bool:
        return True


@register("kept")
class Kept(Operator):
    signature, Attrs, effect = Signature((), VALUE), Slot, Effect.OBSERVES

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return bool(node.attrs.is_uniform)

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.slot(node.attrs.slot, node.dtype, 0 if node.attrs.is_uniform else WARP_SIZE).get()

    def needs_threads(self, node: Apply) -> bool:
        return True


@register("skip_later_warps")
class SkipLaterWarps(Operator):
    """If the uniform condition holds, this warp and those after it have nothing to do."""

    signature, effect = Signature((BOOL,)), Effect.ACTS

    def lower(self, emit: Emitter, node: Apply, condition: Reg) -> None:
        emit.skip_later_warps(condition)

    def needs_threads(self, node: Apply) -> bool:
        return True


class Fence(Statement):
    scope: ClassVar[str | None]

    def lower(self, emit: Emitter, node: Apply) -> None:
        emit.code.builder.fence("seq_cst", self.scope)

    def reference(self, warp: Warp, node: Apply) -> None:
        """The interpreter reorders nothing."""


@register("threadfence")
class DeviceFence(Fence):
    """Order the caller's earlier accesses before its later ones, as every thread sees them. It waits for nobody."""

    scope = None


@register("threadfence_block")
class BlockFence(Fence):
    """Order the caller's earlier accesses before its later ones, as its block sees them. It waits for nobody."""

    scope = "singlethread"  # one host thread runs the whole block


@register("nop")
class Nop(Op):
    """Idle for about `n` cycles on the chip, where `n` is a constant. Here it does nothing."""

    def call(self, context: TypingContext, n: Any) -> None:
        if type(n) is not int:
            raise Refusal(InvalidType, f"`n` must be a constant integer, not {describe(n)}")
        if not 0 <= n <= INT32.highest:
            raise Refusal(OutOfRange, f"`n` must be from 0 to {INT32.highest}, not {n}")
