"""Approximate nearest neighbours from an inverted file of 8-bit vectors.

ScanSQCodes measures the distances in the buckets nearest to a query, and the three top-k stages
pick the smallest. Recall is the share of the true neighbours that are found.
"""

import numpy as np

from gelite import ops

VECTORS, WIDTH, BUCKETS, QUERIES, K = 20_000, 32, 32, 20, 10
DIGITS = np.arange(2048, dtype=np.float16)


def squared_distances(points, others):
    return (points**2).sum(1)[:, None] - 2 * points @ others.T + (others**2).sum(1)


def smallest(values, k):
    """The positions of the `k` smallest values."""
    records = ops.SegmentSort(values, DIGITS, k_num=k, largest=False)
    while len(records) > 4:
        records = ops.MultiMerge(records, k_num=k, largest=False)
    return ops.SingleMerge(records, k_num=k, largest=False).output_index


class InvertedFile:
    """Vectors stored bucket by bucket, each in the bucket of its nearest centre."""

    def __init__(self, vectors, centres):
        buckets = squared_distances(vectors, centres).argmin(1)
        self.centres = centres
        self.ids = buckets.argsort(kind="stable")
        self.sizes = np.bincount(buckets, minlength=len(centres))
        self.offsets = self.sizes.cumsum() - self.sizes
        self.vmin = vectors.min(0).astype(np.float16)
        self.vdiff = (vectors.max(0) - self.vmin).astype(np.float16)
        steps = (vectors[self.ids] - self.vmin) / self.vdiff * 255
        self.codes = steps.round().clip(0, 255).astype(np.uint8)

    def search(self, query, k, probes):
        chosen = squared_distances(query[None], self.centres)[0].argsort()[:probes]
        sizes = self.sizes[chosen]
        scan = ops.ScanSQCodes(
            self.codes,
            query.astype(np.float16),
            chosen,
            sizes,
            self.offsets[chosen],
            self.vmin,
            self.vdiff,
            total_limit=sizes.sum() + 1024 * probes,  # each bucket is padded to a multiple of 1024
        )
        slots = smallest(scan.sq_distance, min(k, sizes.sum()))
        return self.ids[self.offsets[scan.sq_ivf[slots]] + scan.sq_index[slots]]


def main():
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((100, WIDTH), np.float32)
    points = rng.choice(topics, VECTORS + QUERIES)
    points += rng.standard_normal(points.shape, np.float32)
    vectors, queries = points[:VECTORS], points[VECTORS:]

    index = InvertedFile(vectors, centres=vectors[:BUCKETS])
    exact = squared_distances(queries, vectors).argsort(1)[:, :K]
    for probes in (1, 4, 16):
        found = [index.search(query, K, probes) for query in queries]
        recall = np.mean([np.isin(true, ids) for true, ids in zip(exact, found, strict=True)])
        print(f"{probes:2} of {BUCKETS} buckets: recall at {K} is {recall:.2f}")


if __name__ == "__main__":
    main()
