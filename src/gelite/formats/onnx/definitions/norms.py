"""Normalisations. Those of 16 bits compute in float32, as their squares would overflow."""

import numpy as np

from gelite.core.dtypes import int32
from gelite.formats.onnx.definition import Results, definition
from gelite.formats.onnx.idioms import along, count_to, plus, reshaped, size_of, widened
from gelite.formats.onnx.lowering import MICROSOFT
from gelite.formats.onnx.values import dtype_of
from gelite.formats.onnx.writing import Value, constant, emit


def _mean(x: Value, axis: int) -> Value:
    return emit.ReduceMean(x, list(range(axis if axis < 0 else axis - x.rank, 0)))


@definition("LayerNormalization")
def layer_norm(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Results:
    """In the form that atc fuses."""
    wide = widened(x)
    mean = _mean(wide, axis)
    centred = wide - mean
    deviation = emit.Sqrt(_mean(emit.Pow(centred, constant(2, wide.dtype)), axis) + epsilon)
    y = plus((centred / deviation).astype(x.dtype) * scale, bias)
    return y, *(each.astype(dtype_of(stash_type)) for each in (mean, emit.Reciprocal(deviation)))


@definition("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    wide = widened(x)
    squares = _mean(emit.Pow(wide, constant(2, wide.dtype)), axis)
    return (wide / emit.Sqrt(squares + epsilon)).astype(scale.dtype) * scale


@definition("GroupNormalization")
def group_norm(
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    """As PyTorch spells it out. ONNX's function body takes a difference of squares."""
    groups = reshaped(x, [0, num_groups, -1])
    y = emit.InstanceNormalization(
        groups, np.ones(num_groups), np.zeros(num_groups), epsilon=epsilon
    )
    return emit.Reshape(y, emit.Shape(x)) * along(scale, 1, x.rank) + along(bias, 1, x.rank)


@definition("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> Results:
    total = plus(x, bias, skip)
    return *emit.outputs(3, "LayerNormalization", total, gamma, beta, epsilon=epsilon), total


@definition("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_norm(
    x: Value, skip: Value, gamma: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> Results:
    total = plus(x, bias, skip)
    return emit.RMSNormalization(total, gamma, epsilon=epsilon), None, None, total


@definition("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_norm(
    ids: Value,
    segment_ids: Value | None,
    words: Value,
    positions: Value,
    segments: Value | None,
    gamma: Value,
    beta: Value,
    mask: Value | None = None,
    position_ids: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> Results:
    """The second output counts the ones in each row of the mask."""
    total = plus(
        emit.Gather(words, ids),
        emit.Gather(positions, position_ids or count_to(size_of(ids, 1))),
        segments and segment_ids and emit.Gather(segments, segment_ids),
    )
    counted = emit.Equal(mask, 1).astype(int32) if mask else ids * 0
    lengths = emit.ReduceSum(counted, [1], keepdims=0)
    return emit.LayerNormalization(total, gamma, beta, epsilon=epsilon), lengths, total
