"""What the brackets of a launch mean."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from simtjit.dtypes import UINT32
from simtjit.errors import Refusal
from simtjit.frontend.functions import Marked, Role
from simtjit.frontend.program import max_blocks
from simtjit.ir.launch import Grid, Shape
from simtjit.settings import setting
from simtjit.vendor_errors import InvalidArgument, InvalidOperation, InvalidType, NotSupported, OutOfRange

_ONE = (1, 1, 1)


def grid_of(function: Marked, sizes: tuple[Any, ...]) -> Grid:
    name, role = function.name, function.role
    if role is Role.OUTER:
        if len(sizes) > 2 or any(isinstance(each, dict) for each in sizes):
            raise Refusal(
                InvalidArgument, "these brackets do not suit the kernel", f"write `{name}[None, blocks](...)`"
            )
        blocks = _size(_after_stream(sizes, 1)[0]) if sizes else setting("cores")
        return _checked(function, (blocks, 1, 1), _ONE, blocks)
    if role is Role.STANDALONE:
        sizes = _after_stream(sizes, 2)
    elif role not in (Role.RELAXED, Role.ENTRY):
        category = InvalidOperation if role is Role.HELPER else NotSupported
        advice = 'only `mode="simt"` functions with `max_threads` can be launched'
        raise Refusal(category, f"`{name}` is {role.value}, and cannot run from the host", advice)
    if len(sizes) == 1 and role is not Role.STANDALONE:
        threads = _size(sizes[0], lowest=0)
        block = min(threads, function.max_threads) or 1
        return _checked(function, (-(-threads // block), 1, 1), (block, 1, 1), threads)
    if role is Role.ENTRY and len(sizes) in (2, 3):
        return _checked(function, _ONE, _shape(sizes))
    if role is not Role.ENTRY and len(sizes) == 2:
        return _checked(function, _shape(sizes[0]), _shape(sizes[1]))
    forms = {Role.RELAXED: ("threads", "grid, block"), Role.ENTRY: ("threads", "x, y, z")}.get(role, ("grid, block",))
    advice = "write " + " or ".join(f"`{name}[{form}](...)`" for form in forms)
    raise Refusal(InvalidArgument, f"`{name}` is launched with {len(sizes) or 'no'} sizes in brackets", advice)


def _after_stream(sizes: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """Drop a leading stream. A launch has finished when it returns, so all streams behave alike."""
    if len(sizes) != count + 1:
        return sizes
    if sizes[0] is not None and not hasattr(sizes[0], "synchronize"):
        raise Refusal(InvalidType, f"{sizes[0]!r} is not a stream", "write None for the current stream")
    return sizes[1:]


def _size(given: Any, lowest: int = 1) -> int:
    if not isinstance(given, (int, np.integer)) or isinstance(given, bool) or given < lowest:
        advice = "`//` gives an integer where `/` gives a float" if isinstance(given, float) else ""
        raise Refusal(InvalidType, f"a launch size must be a positive integer, not {given!r}", advice)
    return int(given)


def _shape(given: Any) -> Shape:
    sizes = given if isinstance(given, (tuple, list)) else (given,)
    if not 1 <= len(sizes) <= 3:
        raise Refusal(InvalidArgument, f"a grid or block has one to three sizes, not {len(sizes)}")
    x, y, z = (*map(_size, sizes), 1, 1)[:3]
    return x, y, z


def _checked(function: Marked, blocks: Shape, block: Shape, threads: int | None = None) -> Grid:
    size, count = math.prod(block), math.prod(blocks)
    if size > function.max_threads:
        problem = f"a block of {size} threads is more than the {function.max_threads} that `{function.name}` allows"
        raise Refusal(OutOfRange, problem, "use smaller blocks, or raise `max_threads` (at most 2048)")
    if count > max_blocks(function) or max(blocks) > UINT32.highest:
        limit = max_blocks(function) if count > max_blocks(function) else f"{UINT32.highest} along an axis"
        raise Refusal(OutOfRange, f"{count} blocks are more than the limit of {limit}", "let each thread loop")
    return Grid(blocks, block, size * count if threads is None else threads)
