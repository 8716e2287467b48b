"""Runs the Ascend C operator in `top_experts.asc` from its entry point, under the sanitizer."""

from pathlib import Path

import numpy as np

import simtjit

CORES, EXPERTS, K = 56, 250, 4


def main(tokens: int = 10_000) -> None:
    module = simtjit.load(Path(__file__).with_suffix(".asc"))
    scores = np.random.default_rng(0).standard_normal((tokens, EXPERTS)).astype(np.float16)
    chosen, tiling = np.empty((tokens, K), np.int32), module.struct("TopExpertsTiling")(tokens, EXPERTS)
    with simtjit.sanitize():
        module[f"top_experts<half, {K}>"][CORES](scores, chosen, tiling)
    np.testing.assert_array_equal(chosen, np.argsort(-scores, kind="stable")[:, :K])
    print(f"the choice of experts for {tokens:,} tokens matches NumPy")


if __name__ == "__main__":
    main()
