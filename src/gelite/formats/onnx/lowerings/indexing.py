"""Gathers, scatters and selections."""

import numpy as np

from gelite.core.dtypes import int64, is_float
from gelite.core.errors import ArgumentError
from gelite.core.rules import normalize_axis
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.formats.onnx.lowerings.creation import diagonals
from gelite.graph.frontend.sizes import (
    concatenated,
    count_to,
    flat,
    reversed_sequences,
    scalar,
    shape_of,
    size_of,
    sliced,
    widened,
)
from gelite.graph.frontend.tracer import measured_tensor


@lowering("Gather")
def gather(node: OnnxNode, x: Traced, indices: Traced, *, axis: int = 0) -> Traced:
    if (source := measured_tensor(x)) and indices.value is not None and axis == 0:
        # Some sizes may be known although others are open.
        dims = np.array(source.dims if source.ranked else (), int64)
        within = ((indices.value >= -len(dims)) & (indices.value < len(dims))).all()
        if within and x.value is None and (dims[indices.value] >= 0).all():
            return constant(dims[indices.value])
    return op.GatherV2(x, indices, axis, negative_index_support=True)


@lowering("GatherElements")
def gather_elements(node: OnnxNode, x: Traced, indices: Traced, *, axis: int = 0) -> Traced:
    return op.GatherElements(x, indices, dim=axis)


@lowering("GatherND")
def gather_nd(node: OnnxNode, x: Traced, indices: Traced, *, batch_dims: int = 0) -> Traced:
    if batch_dims:
        if not 0 < batch_dims < indices.rank:
            raise ArgumentError(f"batch_dims must lie in [0, {indices.rank}), got {batch_dims}")
        # Each tuple gets its own position along the batch axes put in front.
        column = concatenated([sliced(shape_of(indices), 0, -1), constant([1])])
        places = []
        for axis in range(batch_dims):
            others = [each for each in range(indices.rank) if each != axis]
            counts = op.Unsqueeze(count_to(size_of(x, axis)), axes=others)
            places.append(op.BroadcastTo(counts, column))
        indices = concatenated([*places, indices.astype(int64)], -1)
    return op.GatherNd(x, indices, negative_index_support=True)


def _scattered(
    label: str, x: Traced, indices: Traced, updates: Traced, reduction: str, **attrs: int
) -> Traced:
    if reduction != "mean":
        return op(label, x, indices, updates, reduction=reduction, **attrs)
    wide = [widened(each) if is_float(x.dtype) else each.astype(int64) for each in (x, updates)]
    sums, counts = (
        op(label, first, indices, second, reduction="add", **attrs)
        for first, second in (wide, map(op.OnesLike, wide))
    )
    return (sums / counts if is_float(x.dtype) else op.FloorDiv(sums, counts)).astype(x.dtype)


@lowering("Scatter", "ScatterElements")
def scatter_elements(
    node: OnnxNode,
    x: Traced,
    indices: Traced,
    updates: Traced,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Traced:
    return _scattered("ScatterElements", x, indices, updates, reduction, axis=axis)


@lowering("ScatterND")
def scatter_nd(
    node: OnnxNode, x: Traced, indices: Traced, updates: Traced, *, reduction: str = "none"
) -> Traced:
    return _scattered("internal.ScatterSlices", x, indices, updates, reduction)


@lowering("TensorScatter")
def tensor_scatter(
    node: OnnxNode,
    cache: Traced,
    update: Traced,
    starts: Traced | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Traced:
    axis = normalize_axis(axis, cache.rank)
    if axis == 0 or mode not in ("linear", "circular"):
        raise ArgumentError(f"axis must not be 0, and mode be known, got {axis} and {mode!r}")
    others = [each for each in range(cache.rank) if each != axis]
    places = op.Unsqueeze(count_to(size_of(update, axis)), axes=others)
    if starts is not None:
        places += op.Unsqueeze(starts, axes=range(1, cache.rank))
    if mode == "circular":
        places = op.FloorMod(places, size_of(cache, axis))
    return op.ScatterElements(cache, op.BroadcastTo(places, shape_of(update)), update, axis=axis)


@lowering("NonZero")
def non_zero(node: OnnxNode, x: Traced) -> Traced:
    return op.NonZero(x, transpose=True)


@lowering("Compress")
def compress(node: OnnxNode, x: Traced, condition: Traced, *, axis: int | None = None) -> Traced:
    kept = flat(op.NonZero(condition))
    return op.GatherV2(flat(x), kept, 0) if axis is None else op.GatherV2(x, kept, axis)


@lowering("Unique")
def unique(
    node: OnnxNode, x: Traced, *, axis: int | None = None, sorted: int = 1
) -> tuple[Traced, ...]:
    whole = flat(x) if axis is None else x
    return op.outputs("internal.OnnxUnique", whole, axis=axis or 0, sorted=bool(sorted))


@lowering("Trilu")
def triangle(node: OnnxNode, x: Traced, k: Traced | None = None, *, upper: int = 1) -> Traced:
    if k is None or k.value is not None:
        return op("Triu" if upper else "Tril", x, diagonal=k.ints()[0] if k else 0)
    kept = diagonals(x) >= scalar(k) if upper else diagonals(x) <= scalar(k)
    return op.SelectV2(kept, x, 0)


@lowering("ReverseSequence")
def reverse_sequence(
    node: OnnxNode, x: Traced, lengths: Traced, *, batch_axis: int = 1, time_axis: int = 0
) -> Traced:
    if {batch_axis, time_axis} != {0, 1}:
        raise ArgumentError(f"the axes must be 0 and 1, got {batch_axis} and {time_axis}")
    return reversed_sequences(x, lengths, batch_axis, time_axis)
