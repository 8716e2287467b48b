"""What describes a Tile: its memory, layout, shape and dtype."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from simtjit.library.pypto.library import NAMES, choices, expect, fixed
from simtjit.semantics.context import TypingContext
from simtjit.semantics.cores import UB_BYTES
from simtjit.semantics.values import Handle, constant_integer
from simtjit.support.dtypes import FP8_E8M0, FP32, INT32
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidFormat, InvalidShape, InvalidType, NotSupported

MemorySpace = choices("MemorySpace", "Vec Mat Left Right Acc Bias Scaling ScaleLeft ScaleRight DDR")
TilePad = choices("TilePad", "null zero max min")
ALIGNMENT = 32


class TensorLayout:
    """The long names of `pl.ND` and its kin."""

    ND, DN, NZ, ZN, NN, ZZ = "ND", "DN", "NZ", "ZN", "NN", "ZZ"


NAMES.update({layout: layout for layout in vars(TensorLayout) if layout.isupper()}, TensorLayout=TensorLayout)


class Room(NamedTuple):
    title: str
    bytes: int
    alignment: int
    layouts: tuple[str, ...]  # the first is the default


ROOMS = {
    "Vec": Room("the Unified Buffer", UB_BYTES, ALIGNMENT, ("ND", "DN", "NZ")),
    "Mat": Room("`Mat`", 512 << 10, ALIGNMENT, ("NZ", "ZN", "ND")),
    "Left": Room("`Left`", 64 << 10, 512, ("NZ", "ZZ")),
    "Right": Room("`Right`", 64 << 10, 512, ("ZN",)),
    "Acc": Room("`Acc`", 256 << 10, 64, ("NZ",)),
    "Bias": Room("`Bias`", 4 << 10, ALIGNMENT, ("ND",)),
    "Scaling": Room("`Scaling`", 4 << 10, ALIGNMENT, ("ND",)),
}


@dataclass(frozen=True, kw_only=True)
class TileType(Handle):
    """A description of a Tile. It owns no memory."""

    shape: Any
    dtype: Any
    target_memory: Any = MemorySpace.Vec
    valid_shape: Any = None
    layout: Any = None
    fractal: Any = None
    pad: Any = None
    compact: Any = None

    only_inside_kernels = True

    def attribute(self, context: TypingContext, name: str) -> Any:
        return getattr(self, name) if name in vars(self) else super().attribute(context, name)

    @property
    def bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.size

    @property
    def space(self) -> str:
        return self.target_memory.name

    @property
    def is_column_major(self) -> bool:
        """The blocked layouts are kept as if their strips were one element wide."""
        return self.layout in ("DN", "NZ", "ZZ") or (self.space == "Vec" and self.shape[1] == 1)

    def checked(self, context: TypingContext) -> TileType:
        space = expect(self.target_memory or MemorySpace.Vec, MemorySpace, "`target_memory`")
        if space.name not in ROOMS or (self.dtype is FP8_E8M0 and space is not MemorySpace.Vec):
            raise Refusal(NotSupported, f"simtjit does not implement `matmul_mx`, nor its Tiles in `{space.name}`")
        shape = tuple(map(constant_integer, self.shape)) if isinstance(self.shape, (tuple, list)) else ()
        if len(shape) != 2 or not all(each is not None and each > 0 for each in shape):
            raise Refusal(
                InvalidShape, "a Tile's shape is two positive constants", "set a run-time size with `pl.set_validshape`"
            )
        if context.dtype(self.dtype).bits < 8:
            raise Refusal(NotSupported, "simtjit's Tiles have elements of 8 bits or more")
        room = ROOMS[space.name]
        if (layout := self.layout or room.layouts[0]) not in room.layouts:
            problem = f"a Tile in {room.title} has the layout {' or '.join(room.layouts)}, not {layout}"
            raise Refusal(InvalidFormat, problem, "leave `layout` out")
        if (space.name, layout) == ("Mat", "ND") and self.dtype.bits < 64 and shape[0] != 1:
            raise Refusal(InvalidFormat, "a Tile in `Mat` is ND only if it is one row, or of 64-bit integers")
        if space.name == "Acc" and self.dtype not in (FP32, INT32):
            raise Refusal(InvalidType, f"a Tile in `Acc` is float32 or int32, not {self.dtype}")
        valid = (-1, -1) if self.valid_shape is None else self.valid_shape
        if not isinstance(valid, (tuple, list)) or len(valid) != 2 or 0 in valid:
            raise Refusal(InvalidShape, "`valid_shape` is two positive constants; -1 leaves one settable")
        valid = tuple(fixed(each, "a valid size", -1, most or 0) for each, most in zip(valid, shape, strict=True))
        pad = self.pad if isinstance(self.pad, TilePad) else TilePad(fixed(self.pad or 0, "`pad`", 0, 3))
        return TileType(shape=shape, dtype=self.dtype, target_memory=space, valid_shape=valid, layout=layout, pad=pad)


NAMES["TileType"] = TileType
