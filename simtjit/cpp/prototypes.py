"""The types in a library function's `asm` label, `simtjit:name:result:parameters`. LLVM's own have no sign."""

from __future__ import annotations

from typing import NamedTuple

from simtjit.support.dtypes import DType, named

PREFIX = "simtjit:"


class Kind(NamedTuple):
    dtype: DType
    members: int = 1  # of a short vector
    is_pointer: bool = False
    is_control: bool = False  # the type rule wants to know if it is a constant

    @property
    def is_scalar(self) -> bool:
        return self.members == 1 and not self.is_pointer and self.dtype.member is None

    def __str__(self) -> str:
        return f"{'*' * self.is_pointer}{'#' * self.is_control}{self.dtype}{f'/{self.members}' * (self.members > 1)}"

    @staticmethod
    def named(text: str) -> Kind:
        name, _, count = text.lstrip("*#").partition("/")
        return Kind(named(name), int(count or 1), text[0] == "*", text[0] == "#")
