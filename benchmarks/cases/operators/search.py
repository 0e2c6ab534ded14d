"""InTopKV2, the chain of top-k stages, and the scan of quantised vectors."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from benchmarks.case import DTYPES, SPECIAL, Case, Prepared, label_of, normal
from gelite import ops

PREDICTIONS = [(1024, 1024), (4096, 4096), (100_000, 10), (3000, 333), (20, 50_000)]
RANKINGS = [(40_000, 10), (1 << 20, 100), (1 << 20, 20_000), (1 << 24, 100)]  # elements and k
PROBES = [(16, 1000, 64), (256, 1000, 64), (32, 1000, 32), (64, 1500, 100), (256, 300, 128)]


def _in_top_k(shape: tuple[int, int]) -> Case:
    def inputs() -> tuple[Any, ...]:
        # Both libraries leave a row once it has lost, so most targets win, as for a trained model.
        predictions = normal(shape, "float32")
        targets = predictions.argmax(1).astype(np.int32)
        targets[::5] = 0
        return predictions, targets, np.array(5, np.int32)

    return Case(
        SPECIAL,
        "InTopKV2",
        label_of(shape),
        "float32",
        inputs,
        ops.InTopKV2,
        {"tensorflow": lambda tf, x, t, k: tf.raw_ops.InTopKV2(predictions=x, targets=t, k=k)},
    )


def _chain(size: int, k: int, dtype: str, rising: bool = False) -> Case:
    digits = np.arange(2048, dtype="float16" if dtype == "float16" else "int32")

    def inputs() -> tuple[Any, ...]:
        x = normal((size,), "float32")
        return ((np.sort(x) if rising else x).astype(dtype),)

    def top_k(x: np.ndarray) -> Any:
        records = ops.SegmentSort(x, digits, k_num=k)
        while len(records) > 4:
            records = ops.MultiMerge(records, k_num=k)
        if dtype == "float16":
            return ops.SingleMerge(records, k_num=k)
        return ops.later.MultiMerge(records, k_num=k, include_index=True)

    return Case(
        SPECIAL,
        "SegmentSort+merges",
        label_of((size,), f"k {k}{' rising' * rising}"),
        dtype,
        inputs,
        top_k,
        {
            "torch": lambda torch, x: torch.topk(x, k),
            "tensorflow": lambda tf, x: tf.math.top_k(x, k),
        },
    )


def _scan(probes: int, rows: int, width: int, dtype: str) -> Case:
    """The nearest distance in `probes` buckets of `rows` vectors, quantised on [-3, 3]."""

    def inputs() -> tuple[Any, ...]:
        codes = np.random.default_rng(0).integers(256, size=(probes * rows, width), dtype=np.uint8)
        return codes, normal((width,), dtype)

    def ours(codes: np.ndarray, query: np.ndarray) -> Callable[[], Any]:
        ids = np.arange(probes, dtype=np.int32)
        buckets = ids, np.full_like(ids, rows), ids.astype(np.int64) * rows
        ranges = np.full(width, -3 + 6 / 510, dtype), np.full(width, 6, dtype)
        slots = probes * -(-rows // 1024) * 1024

        def nearest() -> Any:
            scan = ops.ScanSQCodes(codes, query, *buckets, *ranges, total_limit=slots)
            return scan.grouped_extreme_distance[scan.grouped_extreme_distance.argmin()]

        return nearest

    def theirs(faiss: Any, codes: np.ndarray, query: np.ndarray) -> Callable[[], Any]:
        kind = faiss.ScalarQuantizer.QT_8bit
        index = faiss.IndexIVFScalarQuantizer(
            faiss.IndexFlatL2(width), width, probes, kind, faiss.METRIC_L2, False
        )
        faiss.copy_array_to_vector(np.repeat(np.float32([-3, 6]), width), index.sq.trained)
        ids = np.arange(rows)
        for bucket, part in enumerate(np.split(codes, probes)):
            index.invlists.add_entries(bucket, rows, faiss.swig_ptr(ids), faiss.swig_ptr(part))
        index.is_trained, index.ntotal, index.nprobe = True, len(codes), probes
        index.parallel_mode = 1  # the threads share the buckets of one query
        chosen, unused = np.arange(probes)[None], np.zeros((1, probes), np.float32)
        queries = query[None].astype(np.float32)
        return lambda: index.search_preassigned(queries, 1, chosen, unused)

    label = label_of((probes, rows, width))
    return Case(
        SPECIAL, "ScanSQCodes", label, dtype, inputs, Prepared(ours), {"faiss": Prepared(theirs)}
    )


def cases() -> Iterator[Case]:
    yield from map(_in_top_k, PREDICTIONS)
    for dtype, (size, k) in product(DTYPES, RANKINGS):
        yield _chain(size, k, dtype)
    yield _chain(1 << 20, 100, "float16", rising=True)
    for dtype, sizes in product(DTYPES, PROBES):
        yield _scan(*sizes, dtype)
