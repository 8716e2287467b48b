"""Draws a token from the `k` likeliest in each row of logits. A warp takes a row, and ranks it in registers."""

import math
from typing import NamedTuple

import numpy as np

import simtjit
from simtjit import simt


class Sampling(NamedTuple):
    k: simtjit.Const[int]
    temperature: float = 1.0


class Candidate(NamedTuple):
    logit: float = -math.inf
    token: int = 2**31 - 1

    def beats(self, other):
        return (self.logit, other.token) > (other.logit, self.token)


def best_in_warp(candidate):
    for distance in (16, 8, 4, 2, 1):
        rival = Candidate(*(simt.warp_shfl_xor(field, distance) for field in candidate))
        candidate = rival if rival.beats(candidate) else candidate
    return candidate


@simtjit.kernel
def sample(logits, uniforms, sampling, tokens):
    row, lane = simt.block_idx().x, simt.lane_id()

    own = [Candidate()] * sampling.k  # the best of this lane's share, in falling order
    for step, logit in enumerate(logits[row, lane::32]):
        if (new := Candidate(float(logit), lane + 32 * step)).beats(own[-1]):
            for j, old in enumerate(own):
                if new.beats(old):
                    own[j], new = new, old

    top: list[Candidate] = []
    for _ in range(sampling.k):
        top.append(winner := best_in_warp(own[0]))
        if winner.token == own[0].token:
            own = [*own[1:], Candidate()]

    weights = [math.exp((each.logit - top[0].logit) / sampling.temperature) for each in top]
    rest = uniforms[row] * sum(weights)
    for candidate, weight in zip(top, weights, strict=True):
        if (rest := rest - weight) < 0:
            token = candidate.token
            break
    else:  # rounding has left a little over
        token = top[0].token
    if lane == 0:
        tokens[row] = token


def numpy_sample(logits: np.ndarray, uniforms: np.ndarray, sampling: Sampling) -> np.ndarray:
    top = np.argsort(-logits, axis=1, kind="stable")[:, : sampling.k]
    totals = np.exp(np.take_along_axis(logits, top, axis=1).astype(float) / sampling.temperature).cumsum(axis=1)
    return top[np.arange(len(top)), (totals <= uniforms[:, None] * totals[:, -1:]).sum(axis=1)]


def main(rows: int = 256) -> None:
    rng = np.random.default_rng(0)
    logits = (3 * rng.standard_normal((rows, 100 * rows + 77))).astype(np.float16)
    uniforms, tokens = rng.random(rows, np.float32), np.zeros(rows, np.int32)
    for sampling in (Sampling(k=8), Sampling(k=8, temperature=0.7), Sampling(k=1)):
        sample[rows, 32](logits, uniforms, sampling, tokens)
        np.testing.assert_array_equal(tokens, numpy_sample(logits, uniforms, sampling))
    print(f"sampling from {rows} rows of {logits.shape[1]:,} logits matches NumPy")


if __name__ == "__main__":
    main()
