"""A `cached_property` that is safe across a fork."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property
else:

    def cached_property(compute: object) -> object:
        """Before Python 3.12 it has a lock, which a child can inherit from a thread that it does not have."""
        made = functools.cached_property(compute)
        made.lock = contextlib.nullcontext()
        return made


__all__ = ["cached_property"]
