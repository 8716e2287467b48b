"""Values that differ between lanes. A number is a masked array of 32, and anything else a `PerLane`."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from typing import Any, TypeGuard

import numpy as np

from simtjit.support.dtypes import WARP_SIZE, from_numpy


class Fields:
    """A record, as the debugger's expressions see it."""

    def __init__(self, kind: str, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self.__kind, self.__fields = kind, fields

    def __repr__(self) -> str:
        return _listed(f"{self.__kind}(", [f"{name}={shown(item)}" for name, item in self.__fields.items()], ")")


class PerLane(np.lib.mixins.NDArrayOperatorsMixin):
    """Each active lane's own object, such as a local array. Whatever is done to it is done in each lane."""

    def __init__(self, by_lane: dict[int, Any]) -> None:
        self.by_lane = by_lane

    def _each(self, action: Callable[..., Any], *operands: Any) -> Any:
        return in_each_lane(np.isin(np.arange(WARP_SIZE), list(self.by_lane)), action, *operands)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        return self._each(lambda *own: getattr(ufunc, method)(*own, **options), *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return self._each(lambda *own: function(*own, **options), *operands)

    def __call__(self, *operands: Any, **options: Any) -> Any:
        return self._each(lambda function, *own: function(*own, **options), self, *operands)

    def __len__(self) -> int:
        lengths = set(map(len, self.by_lane.values()))
        if len(lengths) > 1:
            raise ValueError("the length differs between lanes; use `.size`")
        return lengths.pop()

    def __iter__(self) -> Iterator[Any]:
        return (self._each(lambda own, place: own[place], self, place) for place in range(len(self)))

    def __repr__(self) -> str:
        texts = ((lane, shown(item).replace("\n", "\n" + " " * 11)) for lane, item in self.by_lane.items())
        return "\n".join(["in each lane", *(f"  lane {lane:2}: {text}" for lane, text in texts)])


def is_lanes(item: Any) -> TypeGuard[np.ma.MaskedArray[Any, Any]]:
    return isinstance(item, np.ma.MaskedArray) and item.shape == (WARP_SIZE,)


def varies(item: Any) -> bool:
    if isinstance(item, slice):
        return varies((item.start, item.stop, item.step))
    return any(map(varies, item)) if type(item) in (tuple, list) else is_lanes(item) or isinstance(item, PerLane)


def own_part(item: Any, lane: int) -> Any:
    if isinstance(item, slice):
        return slice(*own_part((item.start, item.stop, item.step), lane))
    if isinstance(item, Fields):
        kind, fields = item._Fields__kind, item._Fields__fields  # type: ignore[attr-defined]
        return Fields(kind, {name: own_part(each, lane) for name, each in fields.items()})
    if type(item) in (tuple, list) or (isinstance(item, tuple) and hasattr(item, "_make")):
        return getattr(type(item), "_make", type(item))(own_part(each, lane) for each in item)
    return item.by_lane[lane] if isinstance(item, PerLane) else item.data[lane] if is_lanes(item) else item


def in_each_lane(active: Any, action: Callable[..., Any], *operands: Any) -> Any:
    results = {}
    for lane in np.flatnonzero(active).tolist():
        try:
            results[lane] = action(*own_part(operands, lane))
        except (LookupError, ArithmeticError) as error:
            raise type(error)(f"in lane {lane}: {error}") from None
    return gathered(results)


def gathered(by_lane: dict[int, Any]) -> Any:
    if not all(map(_is_number, by_lane.values())):
        return PerLane(by_lane)
    numbers = np.array(list(by_lane.values()))
    lanes = np.ma.masked_array(np.zeros(WARP_SIZE, numbers.dtype), np.ones(WARP_SIZE, bool))
    lanes[list(by_lane)] = numbers
    return lanes


def _is_number(item: Any) -> bool:
    is_narrow_float = isinstance(item, np.generic) and not item.dtype.names and from_numpy(item.dtype) is not None
    return is_narrow_float or isinstance(item, (int, float, np.number))


def _listed(opening: str, texts: list[str], closing: str) -> str:
    if not any("\n" in each for each in texts):
        return f"{opening}{', '.join(texts)}{closing}"
    return "\n".join([opening, *(textwrap.indent(each, "  ") for each in texts), closing])


def shown(item: Any) -> str:
    if hasattr(item, "_fields") and not isinstance(item, type):
        return repr(Fields(type(item).__name__, item._asdict()))
    if isinstance(item, np.void) and item.dtype.names:
        return repr(Fields("struct", {name: item[name] for name in item.dtype.names}))
    if isinstance(item, (tuple, list)):
        opening, closing = "()" if isinstance(item, tuple) else "[]"
        return _listed(opening, [*map(shown, item)], closing)
    if not is_lanes(item):
        return str(item)
    cells = [
        "--" if is_masked else str(lane) for lane, is_masked in zip(item.data, np.ma.getmaskarray(item), strict=True)
    ]
    width = max(map(len, cells))
    rows = (
        f"  lane {at:2}: {' '.join(cell.rjust(width) for cell in cells[at : at + 8])}" for at in range(0, WARP_SIZE, 8)
    )
    return "\n".join([str(item.dtype), *rows])
