"""Reductions over groups of rows, and counts in bins."""

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from gelite.core.data import memory
from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, Bounds, Situation, beyond, index_into
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOATS,
    INDICES,
    NUMBERS,
    REALS,
    Array,
    DType,
    float32,
    float64,
    int32,
    int64,
    is_integer,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_min_rank, require_one_element, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.core.tracing import Traced, constant, op
from gelite.ops.indexing.indices import require_indices
from gelite.ops.operands import index_input, one_count, one_int
from gelite.ops.parts import filled, reshaped, sliced, summed
from gelite.ops.ports import alike, attributes, choice, each_of, outputs_like, outputs_of
from gelite.ops.quant.groups import group_ends, random_ends

_Y = outputs_like("y", "x")


def _segment_count(s: Situation) -> Array:
    return np.array(s.output()[0])


def _segment_ids(s: Situation) -> Bounds:
    count = s.integer("num_segments") if "num_segments" in s.values else s.output()[0]
    return Bounds((-math.inf, count - 1), (0, max(count - 1, 0)), whole=True)


def _unsorted(name: str, reduction: str, doc: str, attrs: Sequence[Attr] = ()) -> None:
    def decompose(x: Traced, ids: Traced, num_segments: Traced, **_: bool) -> Traced:
        if (count := one_int("num_segments", num_segments.spec)) < 0:
            raise ArgumentError(f"num_segments must not be negative, got {count}")
        require_shape("segment_ids", ids.spec, x.dims[: ids.rank], "the leading axes of x")
        start = (
            0
            if reduction == "add"
            else (ml_dtypes.iinfo if is_integer(x.dtype) else ml_dtypes.finfo)(x.dtype).max
        )
        # The dropped rows gather in a row before the first.
        points = op.ExpandDims(op.Maximum(ids, -1) + 1, -1)
        empty = filled((min(count + 1, 2**63 - 1), *x.shape[ids.rank :]), start, x.dtype)
        y = op("internal.ScatterSlices", empty, points, x, reduction=reduction)
        return sliced(y, 0, 1, y.shape[0])

    def check(x: Any, ids: Any, num_segments: Any, **_: bool) -> None:
        if math.prod(ids.shape) and ids.max() >= num_segments.item():
            raise ArgumentError(f"segment_ids must be below {num_segments.item()}, got {ids.max()}")

    decompose.__doc__ = f"{doc} Slices with a negative id are dropped."
    composed(
        name,
        inputs=[
            Input("x", NUMBERS if reduction == "add" else REALS),
            Input("segment_ids", INDICES, domain=_segment_ids),
            index_input("num_segments", domain=_segment_count),
        ],
        outputs=_Y,
        attrs=attrs,
        check=check,
        widen=False,
        grade=Grade.PEER,
    )(decompose)


_unsorted(
    "UnsortedSegmentSum",
    "add",
    "`y[i]` is the sum of the slices of `x` whose id is `i`.",
    [Attr("is_preprocessed", Kind.BOOL, False, one_of(False)), *attributes(check_ids=False)],
)
_unsorted(
    "UnsortedSegmentMin",
    "min",
    "`y[i]` is the minimum of the slices of `x` whose id is `i`, or the largest finite number.",
)


def _rising_ids(s: Situation) -> Array:
    count = math.prod(s.shape)
    return random_ends(s.rng, count, (s.output_shape or (count // 2 + 1,))[0] - 1)


def _check_rising(*inputs: Any) -> None:
    ids = inputs[-1]
    if len(ids) and (ids[0] < 0 or (ids[1:] < ids[:-1]).any()):
        raise ArgumentError("segment_ids must be in ascending order, and not negative")


def _segments_infer(x: TensorSpec, *lists: TensorSpec) -> TensorSpec:
    require_min_rank("x", x, 1)
    require_rank("segment_ids", lists[-1], 1)
    require_shape(
        "segment_ids", lists[-1], (lists[0] if len(lists) > 1 else x).shape[:1], "the rows"
    )
    return x.with_shape((UNKNOWN, *x.shape[1:]))


def _segment_sums(x: Traced, ids: Traced) -> Traced:
    count = op.Maximum(op.ReduceMax(ids.astype(int64), [0]), -1) + 1
    dims = op.ConcatV2([reshaped(count, 1), constant(x.shape[1:], int64)], 0)
    return op.InplaceIndexAdd(op.Fill(dims, constant(0, x.dtype)), ids, x, axis=0)


_IDS = Input("segment_ids", INDICES, domain=_rising_ids)
_SORTED: dict[str, Any] = {
    "outputs": _Y,
    "infer": _segments_infer,
    "check": _check_rising,
    "grade": Grade.PEER,
}


@composed("SegmentSum", inputs=[Input("x", NUMBERS), _IDS], widen=False, **_SORTED)
def _segment_sum(x: Traced, ids: Traced) -> Traced:
    """`y[i]` is the sum of the rows of `x` whose id is `i`, up to the last of the ascending ids."""
    return _segment_sums(x, ids)


@composed(
    "SparseSegmentMean",
    inputs=[Input("x", FLOATS), Input("indices", INDICES, domain=index_into("x", 0)), _IDS],
    **_SORTED,
)
def _segment_mean(x: Traced, indices: Traced, ids: Traced) -> Traced:
    """`y[i]` is the mean of the rows `x[indices]` whose id is `i`, or 0. The ids are ascending."""
    counts = _segment_sums(filled((*ids.shape, *[1] * (x.rank - 1)), 1, x.dtype), ids)
    return _segment_sums(op.GatherV2(x, indices, 0), ids) / op.Maximum(counts, 1)


def _groups_infer(grad: TensorSpec, groups: TensorSpec | None, **_: int) -> TensorSpec:
    require_rank("grad_y", grad, 2 if groups else 3)
    if groups:
        require_rank("group_idx", groups, 1)
    return grad.with_shape(((groups or grad).shape[0], grad.shape[-1]))


def _groups_of_rows(s: Situation) -> Array:
    ends = random_ends(s.rng, math.prod(s.shape), s.dim("grad_y", 0))
    return np.diff(ends, prepend=0) if s.integer("group_idx_type") else ends


def _check_groups(grad: Any, groups: Any, *, group_idx_type: int) -> None:
    if groups is not None:
        group_ends("group_idx", groups, len(grad), counts=bool(group_idx_type))


@composed(
    "GroupedBiasAddGrad",
    inputs=[
        Input("grad_y", DEVICE_FLOATS),
        *each_of("group_idx?", INDICES, group_idx=_groups_of_rows),
    ],
    outputs=outputs_like("grad_bias", "grad_y"),
    attrs=[choice("group_idx_type", 0, 1)],
    infer=_groups_infer,
    check=_check_groups,
    grade=Grade.CONFIRMED,
)
def _group_sums(grad: Traced, groups: Traced | None, *, group_idx_type: int) -> Traced:
    """The sum of each group of rows. `group_idx` holds their ends, or with type 1 their counts.

    Without it, `grad_y` is [groups, rows, columns].
    """
    if groups is None:
        return summed(grad, [1])
    ends, count = (
        (op.Cumsum(groups, 0) if group_idx_type else groups).astype(int64),
        groups.shape[0],
    )
    ids = op.SearchSorted(ends, np.arange(grad.shape[0]), right=True)
    sums = op.InplaceIndexAdd(filled((count + 1, grad.shape[1]), 0, grad.dtype), ids, grad, axis=0)
    return sliced(sums, 0, 0, count)


def _histogram_infer(
    x: TensorSpec, low: TensorSpec, high: TensorSpec, *, bins: int, y_dtype: DType
) -> TensorSpec:
    require_one_element("min", low)
    require_one_element("max", high)
    return TensorSpec((bins,), y_dtype)


@operator(
    "HistogramV2",
    inputs=alike("x min max", REALS, min=Bounds(ANY, (-2, 0)), max=beyond("min", 1, 4)),
    outputs=outputs_of("y", int32, float32, typed_by="y_dtype"),
    attrs=[
        Attr("bins", Kind.INT, 100, at_least(1)),
        Attr("y_dtype", Kind.TYPE, int32, one_of(int32, float32)),
    ],
    infer=_histogram_infer,
    choices=["If `min` equals `max`, the range is that of `x`, as in PyTorch."],
    grade=Grade.CONFIRMED,
)
def _histogram(x: Array, *ends: Array, bins: int, y_dtype: DType) -> Array:
    """How many elements fall in each of `bins` equal parts of `[min, max]`."""
    low, high = (float(each.item()) for each in ends)
    if low == high and x.size:
        low, high = float(x.min()), float(x.max())
    low, high = (low - 1, high + 1) if low == high else (low, high)
    if not -math.inf < low < high < math.inf:
        raise ArgumentError(f"min and max must be finite and in order, got {low} and {high}")
    places = (x[(x >= low) & (x <= high)] - low) * bins / (high - low)
    return np.bincount(np.minimum(places.astype(int64), bins - 1), minlength=bins)


def _bin_sums(bins: Array, weights: Array, length: int) -> Array:
    """Empty `weights` are ones."""
    if is_integer(weights.dtype) and weights.size:  # which float64 might not hold
        sums = np.zeros(length, weights.dtype)
        np.add.at(sums, bins, weights)
        return sums
    return np.bincount(bins, weights if weights.size else None, length)


def _require_weights(weights: TensorSpec, values: TensorSpec) -> None:
    if weights.known and weights.size:
        require_shape("weights", weights, values.shape, "the values, unless it is empty")


def _bincount_infer(array: TensorSpec, size: TensorSpec, weights: TensorSpec) -> TensorSpec:
    one_count("size", size)
    _require_weights(weights, array)
    return weights.with_shape([UNKNOWN])


def bin_count(array: Array, size: Array) -> int:
    length = max(int(size.item()), int(array.max(initial=-1)) + 1)
    require_indices("array", array, length, from_end=False)
    memory.require_allocatable((length,), float64)
    return length


def _bins(s: Situation) -> Bounds:
    count = s.integer("size") if "size" in s.values else s.output()[-1]
    return Bounds((0, math.inf), (0, max(count - 1, 0)), whole=True)


_SIZE = index_input("size", domain=lambda s: np.array(s.output()[-1]))
_WEIGHTS = Input("weights", (float32, float64, *INDICES))


@operator(
    "Bincount",
    inputs=[Input("array", INDICES, domain=_bins), _SIZE, _WEIGHTS],
    outputs=outputs_like("bins", "weights"),
    infer=_bincount_infer,
    choices=[
        "As in the vendor's script, a value of `size` or more adds bins. TensorFlow drops it."
    ],
    grade=Grade.CONFIRMED,
)
def _bincount(array: Array, size: Array, weights: Array) -> Array:
    """For each of `size` values, the sum of its `weights`, or if those are empty its count."""
    return _bin_sums(array.ravel(), weights.ravel(), bin_count(array, size))


def _ragged_infer(
    splits: TensorSpec, values: TensorSpec, size: TensorSpec, weights: TensorSpec, **_: bool
) -> TensorSpec:
    require_rank("splits", splits, 1)
    if splits.size == 0:
        raise ArgumentError("splits must not be empty")
    _require_weights(weights, values)
    return weights.with_shape((max(splits.size - 1, UNKNOWN), one_count("size", size)))


def _splits(s: Situation) -> Any:
    return np.r_[0, random_ends(s.rng, math.prod(s.shape) - 1, math.prod(s.shapes["values"]))]


@operator(
    "RaggedBinCount",
    inputs=[
        Input("splits", (int64,), domain=_splits),
        Input("values", INDICES, domain=_bins),
        _SIZE,
        _WEIGHTS,
    ],
    outputs=outputs_like("output", "weights"),
    attrs=attributes(binary_output=False),
    infer=_ragged_infer,
    grade=Grade.PEER,
)
def _ragged_bincount(
    splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    """Bincount of each row `values[splits[i]:splits[i + 1]]`, which drops values of `size` or more.

    With `binary_output`, a bin is 1 if it has any value.
    """
    values, width = values.ravel(), size.item()
    if (
        group_ends("splits", splits, len(values))[-1] != len(values)
        or splits[0]
        or values.min(initial=0) < 0
    ):
        raise ArgumentError(f"splits must run from 0 to {len(values)}, and no value be negative")
    kept, rows = values < width, len(splits) - 1
    bins = (np.repeat(np.arange(rows), np.diff(splits)) * width + values)[kept]
    weights = weights.ravel()[kept] if weights.size and not binary_output else np.zeros(0)
    sums = _bin_sums(bins, weights, rows * width).reshape(rows, width)
    return sums > 0 if binary_output else sums
