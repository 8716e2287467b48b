"""Turns what an engine reports into output, warnings and errors."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from simtjit.execution.launch import BARRIER_SKIPPED, MAX_PRINTED_WORDS, Fault, LateBarrier, Printed
from simtjit.execution.stop_report import whereabouts
from simtjit.ir.nodes import Program
from simtjit.passes.barriers import opposite_barrier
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


def fault_error(
    kernel: str, dialect: Dialect, fault: Fault, faults: Sequence[Fault], programs: Iterable[Program]
) -> KernelFault:
    """`programs` are the kernel's translations, one of which ran."""
    warp, lane = divmod(fault.thread, WARP_SIZE)
    core = f"{fault.position.core}, " if fault.position.core else ""
    where = f"kernel `{kernel}`, block {fault.block}, {core}thread {fault.thread} (warp {warp}, lane {lane})"
    kind = also_being(KernelFault, RuntimeFailure) if dialect.raises_vendor_errors else KernelFault
    others = [each for each in faults if each is not fault and each.kind == fault.kind in ("deadlock", "timeout")]
    notes = (
        where,
        _other_barrier(fault, programs),
        *(f"also {line}" for line in whereabouts(others)),
        help_note(fault.advice),
    )
    error = kind(fault.position.describe(f"{fault.kind}: {fault.message}", *notes))
    error.kind, error.block, error.thread = fault.kind, fault.block, fault.thread
    error.filename, error.lineno = fault.position.filename, fault.position.lineno
    error.findings = []
    return error


def _other_barrier(fault: Fault, programs: Iterable[Program]) -> str:
    """The engines know where another warp waits. Lanes of the same warp have not yet come to their barrier."""
    other, text = fault.other, "the other warp waits at"
    if fault.message == BARRIER_SKIPPED.message:
        found = (opposite_barrier(each, fault.position) for each in programs)
        other, text = next(filter(None, found), None), "the other side of the branch has its own barrier, at"
    places = []
    while other is not None:
        places.append(f"{other.filename}:{other.lineno}: {other.text.strip()}")
        other = other.caller
    return f"note: {text} " + "\n    called at ".join(places) if places else ""


def warn_of_late_barrier(late: LateBarrier) -> None:
    barrier = late.position
    message = (
        f"line {barrier.lineno}: {late.message}. It opens here, but the vendor documents a hang on the chip; "
        f"{late.advice}"
    )
    warnings.warn_explicit(message, PortabilityWarning, barrier.filename, barrier.lineno)


_shown_once: dict[Any, Any] = {}  # the `warnings` module's record of what it has already shown


def warn_of_oversized_launch(launch: Position, blocks: int, cores: int, kind: str) -> None:
    message = f"{blocks} blocks are more than the {cores} {kind} cores. They run here, but newer launchers refuse that"
    warnings.warn_explicit(message, PortabilityWarning, launch.filename, launch.lineno, registry=_shown_once)


def warn_of_plain_call(launch: Position, blocks: int, updated: str) -> None:
    message = (
        f"this call starts {blocks} blocks, which all update `{updated}` in place, since the kernel never reads its "
        "block number. Write `k[1](...)`, or set the option `plain_call_blocks` to 1 as older versions of PyPTO Pro did"
    )
    warnings.warn_explicit(message, PortabilityWarning, launch.filename, launch.lineno, registry=_shown_once)
