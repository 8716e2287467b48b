"""Operations on whole windows of Tiles. The reference engine runs them whole; `passes/tiles.py` expands the rest."""

from simtjit.ops.tiles import maps, products, rearranging, reductions, sorting

__all__ = ["maps", "products", "rearranging", "reductions", "sorting"]
