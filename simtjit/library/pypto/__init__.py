"""The `pl.*` names of PyPTO Pro's outer kernel. Each module adds its own to `NAMES`, or to `SYSTEM` for `pl.system`."""

from simtjit.library.pypto import cores, debugging, pointers, scalars, structs, tile_maths, tiles, transfers
from simtjit.library.pypto.library import NAMES, SYSTEM

__all__ = [
    "NAMES",
    "SYSTEM",
    "cores",
    "debugging",
    "pointers",
    "scalars",
    "structs",
    "tile_maths",
    "tiles",
    "transfers",
]
