"""Stand-ins for what simtjit lacks of PyPTO Pro. Files that name them import; kernels that use them are refused."""

from __future__ import annotations

from typing import Any

from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import NotSupported

_FEATURES = {
    "products of scaled 4- and 8-bit blocks": "matmul_mx matmul_mx_acc",
    "the shorthand for `move` and `matmul`": "gemm",
    "`vf` register functions": "Vf vf MaskPattern LoadDist StoreDist",
    "multi-card calls": "distribute",
    "software pipelining": "pipeline",
}


class Unimplemented:
    def __init__(self, name: str, advice: str = "") -> None:
        self.__name__, self._advice = name, advice

    def __repr__(self) -> str:
        return f"<{self.__name__}, which simtjit does not implement>"

    def __getattr__(self, name: str) -> Unimplemented:
        if name.startswith("_"):
            raise AttributeError(name)
        return Unimplemented(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Unimplemented:
        return self

    def __getitem__(self, key: Any) -> Unimplemented:
        return self

    __iter__ = None


def implemented(item: Any) -> Any:
    if isinstance(item, Unimplemented):
        raise _refusal(item)
    return item


def _refusal(stand_in: Unimplemented) -> Refusal:
    parts = set(stand_in.__name__.split("."))
    feature = next((feature for feature, names in _FEATURES.items() if parts & set(names.split())), None)
    if feature is not None:
        return Refusal(
            NotSupported,
            f"simtjit does not implement {feature} (`{stand_in.__name__}`)",
            "docs/pypto.md lists what it runs",
        )
    problem = f"`{stand_in.__name__}` does not exist, or simtjit does not implement it"
    return Refusal(NotSupported, problem, stand_in._advice or "docs/pypto.md lists what it runs")
