"""Barriers and fences. The engines' schedulers give the suspending operations their meaning."""

from __future__ import annotations

from typing import Any, ClassVar

from simtjit.dtypes import INT32
from simtjit.errors import Refusal
from simtjit.ir.nodes import Apply
from simtjit.ops.registry import Effect, Op, Visibility, Warp, register
from simtjit.semantics.site import Site
from simtjit.semantics.values import describe
from simtjit.vector.emitter import Emitter
from simtjit.vendor_errors import InvalidType, OutOfRange


class Statement(Op):
    effect = Effect.ACTS
    cost = 10

    def call(self, site: Site) -> None:
        site.builder.effect(self.name)


@register("syncthreads")
class SyncThreads(Statement):
    """Wait until every thread of the block has come to this same call. Earlier writes are then visible to all."""

    suspends = True

    def lower(self, emit: Emitter, node: Apply) -> None:
        emit.barrier(node)


@register("yield")
class Yield(Statement):
    """Let other warps and blocks run."""

    visibility = Visibility.INTERNAL
    suspends = True

    def lower(self, emit: Emitter, node: Apply) -> None:
        emit.give_way(node)


@register("grid_sync")
class GridSync(Statement):
    """A barrier for the whole grid. `simtjit.passes.waits` builds it from simpler operations."""

    visibility = Visibility.INTERNAL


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

    def call(self, site: Site, n: Any) -> None:
        if type(n) is not int:
            raise Refusal(InvalidType, f"`n` must be a constant integer, not {describe(n)}")
        if not 0 <= n <= INT32.highest:
            raise Refusal(OutOfRange, f"`n` must be from 0 to {INT32.highest}, not {n}")
