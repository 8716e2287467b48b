"""A program's parameters, and the 64-bit words that a launch supplies for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from simtjit.ir.nodes import Memory, Value
from simtjit.support.lazy import cached_property


class ArrayWords(NamedTuple):
    """One item for each word of an array: its number in a launch, or what stands for it in the IR."""

    address: Any
    length: Any  # in elements, as the strides are
    shape: Sequence[Any] = ()
    strides: Sequence[Any] = ()

    def in_order(self) -> tuple[Any, ...]:
        return (self.address, self.length, *self.shape, *self.strides)

    @staticmethod
    def starts(rank: Any) -> tuple[int, int, Any]:
        """Return how far the length, the shape and the strides are from the address."""
        return 1, 2, rank + 2


class ScalarParameter(NamedTuple):
    """Its word holds the bits of the number."""

    value: Value

    @property
    def words(self) -> tuple[Value]:
        return (self.value,)


class ArrayParameter(NamedTuple):
    """Anything that is passed by address. Pointers and structs have no axes."""

    memory: Memory
    length: Value
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]
    is_flat: bool  # only its length counts: its shape is a constant, or is not checked

    @property
    def words(self) -> tuple[Memory | Value, ...]:
        return ArrayWords(self.memory, self.length, self.shape, self.strides).in_order()

    def span(self, passed: ArrayWords) -> tuple[int, int]:
        """Return how many elements lie below offset 0, and how many from the lowest to the highest."""
        if self.is_flat:
            return 0, passed.length
        reaches = [(size - 1) * stride for size, stride in zip(passed.shape, passed.strides, strict=True)]
        return -sum(min(reach, 0) for reach in reaches), 0 if 0 in passed.shape else sum(map(abs, reaches)) + 1


Parameter = ScalarParameter | ArrayParameter


class Parameters(tuple[Parameter, ...]):
    @cached_property
    def places(self) -> dict[Memory | Value, int]:
        """What each of a launch's words stands for, in order, and its place among them."""
        return {word: place for place, word in enumerate(word for each in self for word in each.words)}

    @cached_property
    def arrays(self) -> dict[Memory, ArrayParameter]:
        return {each.memory: each for each in self if isinstance(each, ArrayParameter)}

    @cached_property
    def values(self) -> dict[Value, int]:
        """The scalars, sizes and strides, with their places."""
        return {word: place for word, place in self.places.items() if isinstance(word, Value)}

    def passed(self, memory: Memory, words: Sequence[int]) -> ArrayWords:
        array, places = self.arrays[memory], self.places
        shape, strides = ([words[places[each]] for each in axes] for axes in (array.shape, array.strides))
        return ArrayWords(words[places[memory]], words[places[array.length]], shape, strides)
