"""Normalisations."""

from typing import Any

import numpy as np

from gelite.core.dtypes import DEVICE_FLOATS, float32, float64, int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, normalize_axis, require_shape
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.formats.onnx.values import dtype_of
from gelite.graph.frontend.sizes import (
    axes_from,
    count_to,
    per_channel,
    quotient,
    reshaped,
    shape_of,
    size_of,
    widened,
)

_EPSILON = 1e-5


def _moments(x: Traced, axes: Any) -> tuple[Traced, Traced]:
    mean = op.ReduceMean(x, axes, keep_dims=True)
    return mean, op.ReduceMean(op.Square(x - mean), axes, keep_dims=True)


@lowering("BatchNormalization")
def batch_norm(
    node: OnnxNode,
    x: Traced,
    *parameters: Traced,
    epsilon: float = _EPSILON,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Traced]:
    """In training mode, from opset 14 on."""
    has_channels = not x.ranked or x.rank > 1
    if x.dtype in DEVICE_FLOATS and spatial and has_channels and not training_mode:
        return [op.BNInfer(x, *(each.astype(float32) for each in parameters), epsilon=epsilon)]
    wide = widened(x)
    scale, bias, mean, variance = (
        per_channel(each, max(x.rank, 2)) if spatial else each
        for each in (each.astype(wide.dtype) for each in parameters)
    )
    running = []
    if training_mode:
        old = mean, variance
        mean, variance = _moments(wide, constant([0, *range(2, x.rank)], int64))
        running = [
            reshaped(before * momentum + now * (1 - momentum), [-1]).astype(given.dtype)
            for before, now, given in zip(old, (mean, variance), parameters[2:], strict=True)
        ]
    return [((wide - mean) / op.Sqrt(variance + epsilon) * scale + bias).astype(x.dtype), *running]


def _group_norm(x: Traced, scale: Traced, bias: Traced, groups: int, epsilon: float) -> Traced:
    return op.GroupNorm(x, scale, bias, num_groups=groups, eps=epsilon, data_format="NCHW")


@lowering("InstanceNormalization")
def instance_norm(
    node: OnnxNode, x: Traced, scale: Traced, bias: Traced, *, epsilon: float = _EPSILON
) -> Traced:
    if x.dtype in DEVICE_FLOATS and scale.spec.size > 0:
        return _group_norm(x, scale, bias, scale.spec.size, epsilon)
    wide = widened(x)
    mean, variance = _moments(wide, axes_from(x, 2))
    factor, term = (per_channel(widened(each), x.rank) for each in (scale, bias))
    return ((wide - mean) / op.Sqrt(variance + epsilon) * factor + term).astype(x.dtype)


@lowering("GroupNormalization")
def group_norm(
    node: OnnxNode,
    x: Traced,
    scale: Traced,
    bias: Traced,
    *,
    num_groups: int,
    epsilon: float = _EPSILON,
    stash_type: int = 1,
) -> Any:
    if num_groups < 1:
        raise ArgumentError(f"num_groups must be at least 1, got {num_groups}")
    channels = size_of(x, 1)
    if node.opset < 21:  # there is one scale for each group
        for name, each in (("scale", scale), ("bias", bias)):
            require_shape(name, each.spec, (num_groups,), to_match="num_groups")
        groups = op.FloorDiv(count_to(channels), quotient(channels, num_groups))
        scale, bias = op.GatherV2(scale, groups, 0), op.GatherV2(bias, groups, 0)
    if _has_kernel(x, stash_type):
        return _group_norm(x, scale, bias, num_groups, epsilon)
    grouped = reshaped(_stashed(x, stash_type), [size_of(x, 0), num_groups, -1])
    mean, variance = _moments(grouped, [2])
    y = op.Reshape((grouped - mean) / op.Sqrt(variance + epsilon), shape_of(x))
    factor, term = (per_channel(each.astype(y.dtype), x.rank) for each in (scale, bias))
    return (y * factor + term).astype(x.dtype)


@lowering("MeanVarianceNormalization")
def standardise(
    node: OnnxNode, x: Traced, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9
) -> Traced:
    # ONNX's function body takes the variance as a difference of means, which cancels.
    wide = widened(x)
    mean, variance = _moments(wide, constant(axes, int64) if axes else axes_from(x, 0))
    return ((wide - mean) / (op.Sqrt(variance) + epsilon)).astype(x.dtype)


def _has_kernel(x: Traced, stash_type: int) -> bool:
    return x.dtype in DEVICE_FLOATS and dtype_of(stash_type) == float32


def _fits_tail(x: Traced, axis: int, *parameters: Traced | None) -> bool:
    """Whether they have the shape of the normalised axes, and so need no broadcasting."""
    shapes = {each.spec.shape for each in parameters if each is not None}
    if len(shapes) > 1 or min(shape := shapes.pop(), default=0) < 1:
        return False
    if not x.ranked:
        return axis == -1 and len(shape) == 1 and shape != (1,)
    tail = x.dims[normalize_axis(axis, x.rank) :]
    return len(tail) == len(shape) and all(
        size == own or (size < 0 and own > 1) for size, own in zip(tail, shape, strict=True)
    )


@lowering("LayerNormalization")
def layer_norm(
    node: OnnxNode,
    x: Traced,
    scale: Traced,
    bias: Traced | None = None,
    *,
    axis: int = -1,
    epsilon: float = _EPSILON,
    stash_type: int = 1,
) -> list[Traced]:
    if _has_kernel(x, stash_type) and _fits_tail(x, axis, scale, bias):
        if node.wants(1) or node.wants(2):  # the statistics take the dtype of the parameters
            scale, bias = scale.astype(float32), bias and bias.astype(float32)
        bias = bias or constant(np.zeros(scale.dims, scale.dtype))
        axes = {"begin_norm_axis": axis, "begin_params_axis": axis}
        return list(op.outputs("LayerNormV3", x, scale, bias, epsilon=epsilon, **axes))
    # ONNX's function body takes the variance as a difference of means, which cancels.
    wide = _stashed(x, stash_type)
    mean, variance = _moments(wide, _tail(x, axis))
    rstd = op.Rsqrt(variance + epsilon)
    y = (wide - mean) * rstd * scale.astype(wide.dtype)
    y = (y + bias.astype(wide.dtype) if bias else y).astype(x.dtype)
    return [y, *(each.astype(dtype_of(stash_type)) for each in (mean, rstd))]


def _stashed(x: Traced, stash_type: int) -> Traced:
    """At least as wide as the node asks."""
    return x.astype(float64) if dtype_of(stash_type) == float64 else widened(x)


def _tail(x: Traced, axis: int) -> Traced:
    return axes_from(x, normalize_axis(axis, x.rank) if x.ranked else axis)


# ONNX Runtime's optimiser writes the second name into the standard domain.
@lowering("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    node: OnnxNode,
    x: Traced,
    scale: Traced,
    *,
    axis: int = -1,
    epsilon: float = _EPSILON,
    stash_type: int = 1,
) -> Traced:
    if _has_kernel(x, stash_type) and x.dtype == scale.dtype and _fits_tail(x, axis, scale):
        return op.RmsNorm(x, scale, epsilon=epsilon)
    wide = _stashed(x, stash_type)
    squares = op.ReduceMean(op.Square(wide), _tail(x, axis), keep_dims=True)
    return (wide / op.Sqrt(squares + epsilon) * scale.astype(wide.dtype)).astype(scale.dtype)


@lowering("LpNormalization")
def lp_norm(node: OnnxNode, x: Traced, *, axis: int = -1, p: int = 2) -> Traced:
    if p not in (1, 2):
        raise ArgumentError(f"p must be 1 or 2, got {p}")
    wide = widened(x)
    total = op.ReduceSum(op.Abs(wide) if p == 1 else op.Square(wide), [axis], keep_dims=True)
    norm = total if p == 1 else op.Sqrt(total)
    return op.SelectV2(op.Equal(norm, 0), 0, wide / norm).astype(x.dtype)


@lowering("LRN")
def local_response_norm(
    node: OnnxNode,
    x: Traced,
    *,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
) -> Traced:
    if size < 1:
        raise ArgumentError(f"size must be at least 1, got {size}")
    is_image = x.ranked and x.rank == 4
    image = x if is_image else reshaped(x, [size_of(x, 0), size_of(x, 1), 1, -1])
    if size % 2 and x.dtype in DEVICE_FLOATS:
        y = op.LRN(image, depth_radius=size // 2, bias=bias, alpha=alpha / size, beta=beta)
    else:
        wide = widened(image)
        means = op(
            "internal.OnnxPool",
            op.Unsqueeze(op.Square(wide), axes=[1]),
            mode="average",
            kernel_shape=(size, 1, 1),
            pads=((size - 1) // 2, 0, 0, size // 2, 0, 0),
            count_include_pad=True,
        )
        y = (wide / op.Pow(op.Squeeze(means, axis=[1]) * alpha + bias, beta)).astype(x.dtype)
    return y if is_image else op.Reshape(y, shape_of(x))
