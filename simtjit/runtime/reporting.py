"""Turns what an engine reports into output, warnings and errors."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from simtjit.execution.launch import MAX_PRINTED_WORDS, Fault, Printed
from simtjit.execution.stop_report import whereabouts
from simtjit.semantics.dialects import Dialect
from simtjit.semantics.formatting import render
from simtjit.support.dtypes import WARP_SIZE
from simtjit.support.errors import KernelFault, PortabilityWarning, Position, also_being, help_note
from simtjit.support.vendor_errors import RuntimeFailure


def write_output(printed: Iterable[Printed], fault: Fault | None) -> None:
    """Write in order of block, up to a faulting one, so that the text does not depend on the workers."""
    texts: list[str] = []
    words = 0
    for line in printed:
        if fault is not None and fault.kind not in ("deadlock", "timeout") and line.block > fault.block:
            break
        words += 2 + len(line.values)
        if words > MAX_PRINTED_WORDS:
            texts.append(f"[simtjit: output cut after {len(texts)} prints]\n")
            break
        texts.append(render(line.pieces, line.values))
    sys.stdout.write("".join(texts))


def fault_error(kernel: str, dialect: Dialect, fault: Fault, faults: Sequence[Fault]) -> KernelFault:
    warp, lane = divmod(fault.thread, WARP_SIZE)
    where = f"kernel `{kernel}`, block {fault.block}, thread {fault.thread} (warp {warp}, lane {lane})"
    kind = also_being(KernelFault, RuntimeFailure) if dialect.raises_vendor_errors else KernelFault
    others = [each for each in faults if each is not fault and each.kind == fault.kind in ("deadlock", "timeout")]
    notes = where, *(f"also {line}" for line in whereabouts(others)), help_note(fault.advice)
    error = kind(fault.position.describe(f"{fault.kind}: {fault.message}", *notes))
    error.kind, error.block, error.thread = fault.kind, fault.block, fault.thread
    error.filename, error.lineno = fault.position.filename, fault.position.lineno
    return error


def warn_of_late_barrier(barrier: Position) -> None:
    message = (
        f"line {barrier.lineno}: some threads of the block returned before this barrier. It opens here, but the "
        "vendor documents a hang on the chip; keep those threads running, and guard their work with `if`"
    )
    warnings.warn_explicit(message, PortabilityWarning, barrier.filename, barrier.lineno)


_shown_once: dict[Any, Any] = {}  # the `warnings` module's record of what it has already shown


def warn_of_oversized_launch(launch: Position, blocks: int, cores: int) -> None:
    message = f"{blocks} blocks are more than the {cores} vector cores. They run here, but newer launchers refuse that"
    warnings.warn_explicit(message, PortabilityWarning, launch.filename, launch.lineno, registry=_shown_once)
