"""The cores of an outer kernel's block, and the memories in which they keep Tiles, cursors and structs."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import CUBE, ONLY_CORE, VECTORS, Memory, Space, Value
from simtjit.support.dtypes import INT64, RAW_BYTE
from simtjit.support.errors import Position, Refusal

UB_BYTES = 248 * 1024  # of the Unified Buffer, for Tiles
UB_BYTES_WITH_SIMT = 216 * 1024  # when the kernel launches threads, which need a data cache


class Plan(NamedTuple):
    """What a translation must know from its start, and finds out only on the way."""

    cores: tuple[str, ...] = (ONLY_CORE,)
    usable_bytes: int = UB_BYTES
    sets_strides: bool = False
    # A section that never ends, or ends in `return`, hides later ones from its core. A survey skips them all.
    is_survey: bool = False
    is_surveyed: bool = False


class Replan(Exception):
    """The translation must start again."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan


class Cluster:
    """What the cores of one block have in common."""

    def __init__(self, plan: Plan, auto_mutex: bool = True) -> None:
        self.plan, self.auto_mutex = plan, auto_mutex
        self.buffers = [Memory("UB", Space.SHARED, RAW_BYTE) for _ in range(1 + (CUBE in plan.cores))]
        self.lack: tuple[Refusal, Position] | None = None  # of other cores; a later section may yet bring them
        self._memories: dict[str, Memory] = {}
        self._sections: set[bool] = set()  # whether each is a Cube section

    def memory(self, name: str) -> Memory:
        return self._memories.setdefault(name, Memory(name, Space.SHARED, RAW_BYTE))

    @property
    def cores_met(self) -> tuple[str, ...]:
        has_vector = False in self._sections or VECTORS[0] in self.plan.cores
        if True in self._sections or CUBE in self.plan.cores:
            return (CUBE, *VECTORS) if has_vector else (CUBE,)
        return (ONLY_CORE,)

    def meet_section(self, is_cube: bool) -> None:
        self._sections.add(is_cube)
        if self.cores_met != self.plan.cores and not self.plan.is_survey:
            raise Replan(self.plan._replace(cores=self.cores_met))

    def note_dead_end(self) -> None:
        if len(self.plan.cores) == 1 and not self.plan.is_surveyed:
            raise Replan(self.plan._replace(is_survey=True, is_surveyed=True))

    def end_survey(self) -> None:
        if self.plan.is_survey:
            raise Replan(self.plan._replace(cores=self.cores_met, is_survey=False))


class Core:
    def __init__(self, cluster: Cluster | None = None, name: str = ONLY_CORE) -> None:
        self.cluster, self.name = cluster or Cluster(Plan()), name
        self.is_cube = name == CUBE
        # Its place among the block's cores of its kind, and their number.
        self.place, self.kin = (VECTORS.index(name), len(VECTORS)) if name in VECTORS else (0, 1)
        self.buffer = self.cluster.buffers[self.place]
        self.state = Memory("state", Space.SHARED, INT64, is_hidden=True)
        self.in_section = False
        self.reserved: list[range] = []  # by each call of `reserve`
        self._offsets: dict[Hashable, int] = {}
        self._tiles: set[tuple[str, int, int]] = set()

    @property
    def tile_count(self) -> int:
        return len(self._tiles)

    def among_its_kind(self, builder: Builder, block: Value) -> Value:
        """Return its number in the launch, given that of its block."""
        return (
            block if self.kin == 1 else builder.binary("add", builder.binary("multiply", block, self.kin), self.place)
        )

    def memory(self, space: str) -> Memory:
        return self.buffer if space == "Vec" else self.cluster.memory(space)

    def place_tile(self, space: str, start: int, size: int) -> None:
        """A Tile that the Cube core names is in both Unified Buffers."""
        self._tiles.add((space, start, size))
        for memory in self.cluster.buffers if self.is_cube and space == "Vec" else [self.memory(space)]:
            memory.count = max(memory.count, start + size)
            memory.tiles = tuple(dict.fromkeys([*memory.tiles, (start, size)]))

    def reserve(self, key: Hashable, words: int) -> int:
        """Return the same words of `state` for the same key: a loop's body may be translated several times."""
        if (key, words) not in self._offsets:
            self._offsets[key, words], self.state.count = self.state.count, self.state.count + words
        self.reserved.append(range(self._offsets[key, words], self._offsets[key, words] + words))
        return self._offsets[key, words]
