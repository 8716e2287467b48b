"""What the brackets of a launch mean."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from simtjit.execution.launch import Grid, Shape
from simtjit.frontend.source import Role, Source
from simtjit.semantics.cores import UB_BYTES_WITH_SIMT
from simtjit.support.dtypes import UINT32
from simtjit.support.errors import Refusal
from simtjit.support.text import shown
from simtjit.support.vendor_errors import InvalidArgument, InvalidOperation, InvalidType, NotSupported, OutOfRange

_ONE = (1, 1, 1)


def grid_of(source: Source, sizes: tuple[Any, ...]) -> Grid:
    name, role = source.name, source.role
    if role is Role.OUTER:
        if len(sizes) > 2 or any(isinstance(each, dict) for each in sizes):
            raise Refusal(
                InvalidArgument, "these brackets do not suit the kernel", f"write `{name}[None, blocks](...)`"
            )
        blocks = _size(_after_stream(sizes, 1)[0]) if sizes else 1  # a plain call's depends on the kernel's sections
        return _checked(source, (blocks, 1, 1), _ONE, blocks)
    if role is Role.STANDALONE:
        sizes = _after_stream(sizes, 2)
    elif role not in (Role.RELAXED, Role.ENTRY):
        category = InvalidOperation if role is Role.HELPER else NotSupported
        advice = 'only `mode="simt"` functions with `max_threads` can be launched'
        raise Refusal(category, f"`{name}` is {role.value}, and cannot run from the host", advice)
    if len(sizes) == 1 and role is not Role.STANDALONE:
        threads = _size(sizes[0], lowest=0)
        block = min(threads, source.max_threads) or 1
        return _checked(source, (-(-threads // block), 1, 1), (block, 1, 1), threads)
    if role is Role.ENTRY and len(sizes) in (2, 3):
        return _checked(source, _ONE, _shape(sizes))
    if role is not Role.ENTRY and len(sizes) == 2:
        return _checked(source, _shape(sizes[0]), _shape(sizes[1]))
    forms = {
        Role.RELAXED: ("threads", "grid, block", "grid, block, shared_bytes"),
        Role.ENTRY: ("threads", "x, y, z"),
    }.get(role, ("grid, block",))
    advice = "write " + " or ".join(f"`{name}[{form}](...)`" for form in forms)
    raise Refusal(InvalidArgument, f"`{name}` is launched with {len(sizes) or 'no'} sizes in brackets", advice)


def shared_bytes_of(given: Any) -> int:
    if not isinstance(given, (int, np.integer)) or isinstance(given, bool) or given < 0:
        problem = f"the third size of a launch is a number of shared bytes, not {shown(given)}"
        raise Refusal(InvalidType, problem, "a block of several axes is a tuple, as in `k[grid, (16, 16)]`")
    if given > UB_BYTES_WITH_SIMT:
        raise Refusal(
            OutOfRange, f"{shown(given)} shared bytes are more than the {UB_BYTES_WITH_SIMT} that a block has"
        )
    return int(given)


def _after_stream(sizes: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """Drop a leading stream. A launch has finished when it returns, so all streams behave alike."""
    if len(sizes) != count + 1:
        return sizes
    if sizes[0] is not None and not hasattr(sizes[0], "synchronize"):
        raise Refusal(InvalidType, f"{shown(sizes[0])} is not a stream", "write None for the current stream")
    return sizes[1:]


def _size(given: Any, lowest: int = 1) -> int:
    if not isinstance(given, (int, np.integer)) or isinstance(given, bool) or given < lowest:
        advice = "`//` gives an integer where `/` gives a float" if isinstance(given, float) else ""
        raise Refusal(InvalidType, f"a launch size must be a positive integer, not {shown(given)}", advice)
    return int(given)


def _shape(given: Any) -> Shape:
    sizes = given if isinstance(given, (tuple, list)) else (given,)
    if not 1 <= len(sizes) <= 3:
        raise Refusal(InvalidArgument, f"a grid or block has one to three sizes, not {len(sizes)}")
    x, y, z = (*map(_size, sizes), 1, 1)[:3]
    return x, y, z


def _checked(source: Source, blocks: Shape, block: Shape, threads: int | None = None) -> Grid:
    size, count = math.prod(block), math.prod(blocks)
    if size > source.max_threads:
        problem = f"a block of {shown(size)} threads is more than the {source.max_threads} that `{source.name}` allows"
        raise Refusal(OutOfRange, problem, "use smaller blocks, or raise `max_threads` (at most 2048)")
    most = source.dialect.max_blocks
    if count > most or max(blocks) > UINT32.highest:
        limit = most if count > most else f"{UINT32.highest} along an axis"
        raise Refusal(OutOfRange, f"{shown(count)} blocks are more than the limit of {limit}", "let each thread loop")
    return Grid(blocks, block, size * count if threads is None else threads)
