"""The work of Tile operations, as relaxed kernels that one warp runs. They are inlined, never called."""

from __future__ import annotations

from typing import Any

from simtjit.ops import OPS, Intrinsic

lane_id, local_array = Intrinsic.of(OPS["lane_id"]), Intrinsic.of(OPS["local_array"])


def operand(source: Any, is_tile: bool, row: Any, column: Any) -> Any:
    return source[row, column] if is_tile else source


def elementwise(out: Any, rows: Any, columns: Any, function: Any, a: Any, b: Any, are_tiles: Any) -> None:
    for row in range(rows):
        for column in range(lane_id(), columns, 32):
            out[row, column] = function(operand(a, are_tiles[0], row, column), operand(b, are_tiles[1], row, column))


def reduce_rows(out: Any, rows: Any, columns: Any, combine: Any, a: Any) -> None:
    """Combine neighbours first. `pending[k]` holds a finished run of 2**k elements that still lacks its partner."""
    pending: Any = local_array(20, a.dtype)
    for row in range(lane_id(), rows if columns > 0 else 0, 32):
        total = a[row, 0]
        for column in range(columns):
            total, level = a[row, column], 0
            while column >> level & 1:
                total = combine(pending[level], total)
                level += 1
            pending[level] = total
        unmerged, level = columns & (columns - 1), 0
        while unmerged >> level:
            if unmerged >> level & 1:
                total = combine(pending[level], total)
            level += 1
        out[row, 0] = total


def pad(out: Any, rows: Any, columns: Any, a: Any, filler: Any) -> None:
    for row in range(out.shape[0]):
        for column in range(lane_id(), out.shape[1], 32):
            out[row, column] = a[row, column] if row < rows and column < columns else filler


def add_atomically(add: Any, tensor: Any, rows: Any, columns: Any, tile: Any) -> None:
    for row in range(rows):
        for column in range(lane_id(), columns, 32):
            add(tensor[row, column], tile[row, column])


def fill(tensor: Any, first: Any, count: Any, value: Any) -> None:
    for index in range(first + lane_id(), first + count, 32):
        tensor[index] = value


def dump(elements: Any, title: str, rows: Any, columns: Any) -> None:
    if lane_id() == 0:
        print(title)
        for row in range(rows):
            for column in range(columns):
                print(elements[row, column], end=" ")
            print()
