"""Reads the variables of one call from a warp that stands at a statement."""

from __future__ import annotations

from typing import Any

import numpy as np

from simtjit.ir.nodes import Apply, Space, Value
from simtjit.reference.interpreter import WarpRun
from simtjit.semantics.scopes import OneOf, Scope, Typed
from simtjit.semantics.values import Deferred, Dim3, Listed, Record, Scalar, describe
from simtjit.semantics.views import ArrayView, View
from simtjit.support.dtypes import WARP_SIZE
from simtjit.tools.debugger.expressions import Evaluation
from simtjit.tools.debugger.lanes import Fields, gathered, own_part


class Variables:
    def __init__(self, warp: WarpRun, mark: Apply, scope: Scope) -> None:
        self._warp, self._scope = warp, scope
        # The variables hold values as the front end made them; the operands are what passes have made of those.
        self._operands = dict(zip(mark.attrs.values, mark.operands, strict=True))
        self.own = {name: self._seen(item) for name, item in scope.variables.items()}

    def evaluation(self) -> Evaluation:
        warp, outside = self._warp, self._scope.outside()
        threads = (warp.number * WARP_SIZE + np.arange(WARP_SIZE)) % np.prod(warp.block.shape)
        places = {"threadIdx": Dim3(*map(self._lanes, np.unravel_index(threads, warp.block.shape, order="F")))}
        for name, fact in (("blockIdx", "block_idx"), ("blockDim", "block_dim"), ("gridDim", "grid_dim")):
            places[name] = Dim3(*(warp.geometry(f"{fact}.{axis}") for axis in "xyz"))
        names = {"np": np, **places, **outside, "active": warp.active, **self.own}
        return Evaluation(names, warp.active, self._scope.is_cpp)

    def _read(self, value: Value) -> Any:
        return self._warp.read(self._operands[value])

    def _lanes(self, numbers: Any) -> Any:
        warp = self._warp
        return numbers[0] if warp is warp.block.warps[0] else np.ma.masked_array(numbers.copy(), ~warp.active)

    def _seen(self, item: Any) -> Any:
        """Return a variable as NumPy has it: a scalar as its 32 lanes, with the inactive ones masked."""
        if isinstance(item, Scalar):
            return self._lanes(self._read(item.value))
        if isinstance(item, (View, Typed)):
            return self._array(item)
        if isinstance(item, OneOf):
            options, which, warp = self._seen(item.options), self._read(item.which.value), self._warp
            # A pointer that nothing has set holds poison.
            by_lane = {
                lane: dict(enumerate(options)).get(which[lane], "<unset>")
                for lane in np.flatnonzero(warp.active).tolist()
            }
            return gathered({lane: own_part(option, lane) for lane, option in by_lane.items()})
        if isinstance(item, Record):
            return Fields(item.kind.__name__, dict(zip(item.names, map(self._seen, item), strict=True)))
        if isinstance(item, tuple):
            return getattr(type(item), "_make", list if isinstance(item, Listed) else tuple)(map(self._seen, item))
        return f"<{describe(item)}>" if isinstance(item, Deferred) else item

    def _array(self, item: View | Typed) -> Any:
        """Return the memory itself; or each lane's, of a view that differs by lane, such as a local array."""
        warp, view = self._warp, item.view if isinstance(item, Typed) else item

        def lanes(size: Value | int | None) -> Any:
            return self._read(size) if isinstance(size, Value) else np.full(WARP_SIZE, size or 0)

        memories, which, vector = [view.memory], lanes(0), None
        if isinstance(view, ArrayView):
            memories, which, vector = list(view.memories), lanes(view.which), view.vector
        located = [warp.locate(memory, lanes(view.offset)) for memory in memories]
        shapes, strides = ([lanes(each) for each in sizes] for sizes in (view.shape, view.strides))
        by_lane, layouts = dict[int, Any](), set()
        for lane in np.flatnonzero(warp.active).tolist():
            elements, starts = located[which[lane]]
            shape, steps = (
                [int(each[lane]) for each in shapes],
                [int(each[lane]) * elements.itemsize for each in strides],
            )
            layouts.add((which[lane], starts[lane], *shape, *steps))
            try:
                dtype, start = vector.numpy if vector else elements.dtype, starts[lane] * elements.itemsize
                array = np.ndarray(shape, dtype, elements.view(np.uint8), start * all(shape), steps)
            except (TypeError, ValueError):  # a view may claim more than its memory has
                array = elements[starts[lane] :]
            by_lane[lane] = _retyped(array, item) if isinstance(item, Typed) else array
        is_local = any(each.space is Space.LOCAL for each in memories)
        is_number = not isinstance(by_lane[lane], (np.ndarray, np.void)) and warp is not warp.block.warps[0]
        return by_lane[lane] if len(layouts) == 1 and not is_local and not is_number else gathered(by_lane)


def _retyped(array: Any, typed: Typed) -> Any:
    elements = np.ndarray(array.nbytes // typed.dtype.itemsize, typed.dtype, array.view(np.uint8))
    return elements if not typed.is_single else elements[0] if len(elements) else "<out of bounds>"
