"""Decode attention over a paged cache: one block for each head of each sequence, whose warps share out its pages."""

import math
from dataclasses import dataclass

import numpy as np

import simtjit
from simtjit import simt

WARPS = 4


@dataclass
class PagedCache:
    keys: np.ndarray  # [page, slot, cache head, channel]
    values: np.ndarray
    page_table: np.ndarray  # [sequence, its pages in order]
    lengths: np.ndarray  # of each sequence, in tokens
    page_size: simtjit.Const[int]

    def page(self, sequence, number, head):
        """Return the keys and the values of one page, without its unused slots."""
        page, used = self.page_table[sequence, number], self.lengths[sequence] - number * self.page_size
        return self.keys[page, :used, head], self.values[page, :used, head]


@dataclass
class Average:
    """A softmax-weighted average in the making. `total` and `sums` are scaled by `exp(-peak)`."""

    sums: list
    peak: float = -math.inf
    total: float = 0.0

    def add(self, score, weight, values):
        peak = max(self.peak, score)
        old, new = math.exp(self.peak - peak), math.exp(score - peak)
        self.peak, self.total = peak, self.total * old + weight * new
        for j in range(len(self.sums)):
            self.sums[j] = self.sums[j] * old + values[j] * new


@simtjit.kernel
def paged_attention(queries, cache, out, channels: simtjit.Const[int], slopes=None):
    sequence, head = simt.block_idx().x, simt.block_idx().y
    warp, lane = divmod(simt.linear_thread_idx(), 32)
    cache_head = head // (queries.shape[1] // cache.keys.shape[2])
    mine = [lane + first for first in range(0, channels, 32)]
    query = [float(queries[sequence, head, c]) * channels**-0.5 for c in mine]

    length, average = cache.lengths[sequence], Average([0.0] * len(mine))
    for number in range(warp, (length + cache.page_size - 1) // cache.page_size, WARPS):
        pairs = zip(*cache.page(sequence, number, cache_head), strict=True)
        for position, (key, value) in enumerate(pairs, number * cache.page_size):
            score = simt.warp_reduce_add(sum(q * key[c] for q, c in zip(query, mine, strict=True)))
            if slopes is not None:
                score += slopes[head] * (position - length + 1)
            average.add(score, 1.0, [value[c] for c in mine])

    scales, sums = simt.shared_array((WARPS, 2), np.float32), simt.shared_array((WARPS, channels), np.float32)
    if lane == 0:
        scales[warp, :] = average.peak, average.total
    for c, part in zip(mine, average.sums, strict=True):
        sums[warp, c] = part
    simt.syncthreads()
    if warp == 0:
        for (peak, total), row in zip(scales[1:], sums[1:], strict=True):
            if total > 0:
                average.add(peak, total, [row[c] for c in mine])
        for c, part in zip(mine, average.sums, strict=True):
            out[sequence, head, c] = part / average.total


def numpy_attention(queries: np.ndarray, cache: PagedCache, slopes: np.ndarray | None) -> np.ndarray:
    out, (_, heads, channels) = np.empty(queries.shape), queries.shape
    for sequence, (pages, length) in enumerate(zip(cache.page_table, cache.lengths, strict=True)):
        keys, values = (
            np.concatenate(each[pages])[:length].repeat(heads // each.shape[2], axis=1).astype(float)
            for each in (cache.keys, cache.values)
        )
        scores = np.einsum("hc,thc->ht", queries[sequence], keys) * channels**-0.5
        scores += 0 if slopes is None else np.outer(slopes, np.arange(1 - length, 1))
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        out[sequence] = np.einsum("ht,thc->hc", weights / weights.sum(axis=1, keepdims=True), values)
    return out


def main(sequences: int = 64) -> None:
    rng, heads, channels, page_size, pages = np.random.default_rng(0), 4, 64, 16, 6
    keys, values = rng.standard_normal((2, sequences * pages, page_size, heads // 2, channels)).astype(np.float16)
    page_table = rng.permutation(sequences * pages).astype(np.int32).reshape(sequences, pages)
    lengths = np.linspace(5, pages * page_size - 3, sequences).astype(np.int32)
    cache = PagedCache(keys, values, page_table, lengths, page_size)
    queries = rng.standard_normal((sequences, heads, channels)).astype(np.float16)
    for slopes in (None, 0.25 ** np.arange(1, heads + 1, dtype=np.float32)):
        out = np.full(queries.shape, np.nan, np.float32)
        paged_attention[(sequences, heads), 32 * WARPS](queries, cache, out, channels, slopes)
        np.testing.assert_allclose(out, numpy_attention(queries, cache, slopes), atol=1e-5)
    print(f"attention over {lengths.sum():,} cached tokens matches NumPy")


if __name__ == "__main__":
    main()
