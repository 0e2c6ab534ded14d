"""Searches, selections, and sums over segments."""

from typing import Any

from gelite.core.dtypes import DType, int32, int64, is_integer
from gelite.core.errors import UnsupportedError
from gelite.core.tracing import Traced, constant, op
from gelite.formats.tensorflow.lowering import lowering
from gelite.formats.tensorflow.lowerings.arithmetic import divide
from gelite.graph.frontend.sizes import (
    as_tensor,
    concatenated,
    per_channel,
    scalar,
    size_of,
    sliced,
    vector,
)


@lowering("Where")
def where(x: Traced) -> Traced:
    return op.NonZero(x)


@lowering("TopKV2")
def top(x: Traced, k: Traced, *, sorted: bool = True, index_type: DType = int32) -> Any:
    """Always sorted."""
    values, indices = op.outputs("TopKV2", x, k.astype(int32))
    return values, indices.astype(index_type)


@lowering("TopK")
def top_of_constant(x: Traced, *, k: int, sorted: bool = True) -> Any:
    return top(x, constant(k, int32))


@lowering("LowerBound")
def lower_bound(rows: Traced, values: Traced, *, out_type: DType = int32) -> Traced:
    return op.SearchSorted(rows, values, dtype=out_type)


@lowering("UpperBound")
def upper_bound(rows: Traced, values: Traced, *, out_type: DType = int32) -> Traced:
    return op.SearchSorted(rows, values, dtype=out_type, right=True)


@lowering("DynamicPartition")
def partition(x: Traced, groups: Traced, *, num_partitions: int) -> list[Traced]:
    x, groups = op.ExpandDims(x, 0), op.ExpandDims(groups, 0)  # which may be a scalar
    return [op.GatherNd(x, op.NonZero(op.Equal(groups, each))) for each in range(num_partitions)]


@lowering("DynamicStitch", "ParallelDynamicStitch")
def stitch(*inputs: Traced) -> Traced:
    return op.DynamicStitch(inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :])


@lowering("UniqueWithCounts")
def unique_with_counts(x: Traced, *, out_idx: DType = int32) -> Any:
    y, places = op.outputs("Unique", x, out_idx=out_idx)
    return y, places, op.UnsortedSegmentSum(op.OnesLike(places), places, as_tensor(size_of(y, 0)))


@lowering("Bincount")
def bincount(values: Traced, size: Traced, weights: Traced) -> Traced:
    return sliced(op.Bincount(values, size, weights), 0, size.astype(int64))


@lowering("UnsortedSegmentMax")
def unsorted_maxima(x: Traced, ids: Traced, count: Traced) -> Traced:
    flip = op.Invert if is_integer(x.dtype) else op.Neg  # either reverses the order exactly
    return flip(op.UnsortedSegmentMin(flip(x), ids, count))


def _sizes_of_segments(x: Traced, ids: Traced) -> Traced:
    counts = op.SegmentSum(op.OnesLike(ids).astype(x.dtype), ids)
    return per_channel(op.Maximum(counts, 1), x.rank, 0)


@lowering("SegmentMean")
def segment_means(x: Traced, ids: Traced) -> Traced:
    return divide(op.SegmentSum(x, ids), _sizes_of_segments(x, ids))


@lowering("SparseSegmentSum")
def sparse_sums(x: Traced, rows: Traced, ids: Traced) -> Traced:
    return op.SegmentSum(op.GatherV2(x, rows, 0), ids)


@lowering("SparseSegmentSqrtN")
def sparse_scaled_sums(x: Traced, rows: Traced, ids: Traced) -> Traced:
    return sparse_sums(x, rows, ids) / op.Sqrt(_sizes_of_segments(x, ids))


@lowering("TensorScatterSub")
def subtract_at(
    x: Traced, indices: Traced, updates: Traced, *, bad_indices_policy: str = ""
) -> Traced:
    return op.ScatterNdAdd(x, indices, -updates)


@lowering("NonMaxSuppressionV2")
def suppress(boxes: Traced, scores: Traced, most: Traced, overlap: Traced) -> Traced:
    return op.NonMaxSuppressionV3(boxes, scores, most, overlap, float("-inf"))


def _padded_to(x: Traced, length: Traced) -> Traced:
    missing = scalar(length).astype(int64) - size_of(x, 0)
    return concatenated([x, op.Fill(vector([missing]), constant(0, x.dtype))])


@lowering("NonMaxSuppressionV4")
def suppress_and_count(
    boxes: Traced,
    scores: Traced,
    most: Traced,
    overlap: Traced,
    least: Traced,
    *,
    pad_to_max_output_size: bool = False,
) -> Any:
    chosen = op.NonMaxSuppressionV3(boxes, scores, most, overlap, least)
    count = as_tensor(size_of(chosen, 0)).astype(int32)
    return _padded_to(chosen, most) if pad_to_max_output_size else chosen, count


@lowering("NonMaxSuppressionV5")
def suppress_with_scores(
    boxes: Traced,
    scores: Traced,
    most: Traced,
    overlap: Traced,
    least: Traced,
    sigma: Traced,
    *,
    pad_to_max_output_size: bool = False,
) -> Any:
    """Not Soft-NMS."""
    if sigma.value is None or sigma.value.any():
        raise UnsupportedError("soft_nms_sigma must be the constant 0")
    chosen, count = suppress_and_count(boxes, scores, most, overlap, least)
    results = chosen, op.GatherV2(scores, chosen, 0)
    return *(_padded_to(x, most) if pad_to_max_output_size else x for x in results), count
