"""Batch normalisation, in its four signatures."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, one_of
from gelite.core.declaration.domains import NOT_NEGATIVE
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, Array, float32
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, require_min_rank, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec

_FLOAT = (float32,)
_BLOCKED = "NC1HWC0"

# The cuDNN-style pair of `y = alpha * result + beta * y`, which Scale has too.
BLENDING = (
    Attr("alpha", Kind.FLOAT, 1.0),
    Attr("beta", Kind.FLOAT, 0.0, Check("be 0, as there is no earlier y to add", lambda b: b == 0)),
)
BLENDING_CHOICE = "`beta` is the weight of an earlier `y`, not a bias, so it must be 0."


def channel_axes(rank: int, data_format: str) -> Ints:
    """The axes that index channels: one, or the two of NC1HWC0."""
    if data_format == _BLOCKED:
        return (1, 4)
    return (rank - 1,) if data_format.endswith("C") else (1,)


def fused_channel_axes(rank: int, data_format: str) -> Ints:
    """`channel_axes` for FusedBatchNormV2 and BatchNorm, where an image of rank 5 is NC1HWC0."""
    return channel_axes(rank, _BLOCKED if rank > len(data_format) else data_format)


def _aligned_shape(shape: Shape, channels: Ints) -> Shape:
    return tuple(dim if axis in channels else 1 for axis, dim in enumerate(shape))


def _parameter_shape(x: TensorSpec, channels: Ints) -> Shape:
    return (x.shape[channels[0]],) if len(channels) == 1 else _aligned_shape(x.shape, channels)


def _require_parameters(shape: Shape, **parameters: TensorSpec | None) -> None:
    for name, spec in parameters.items():
        if spec:
            require_shape(name, spec, shape, "the channels of x")


def _require_present(condition: str, **statistics: TensorSpec | None) -> None:
    for name, spec in statistics.items():
        if spec is None:
            raise ArgumentError(f"{name} is required {condition}")


def _moments(x: Array, channels: Ints) -> tuple[Array, Array, int]:
    """The mean and biased variance of each channel, and the number of values in one."""
    others = tuple(axis for axis in range(x.ndim) if axis not in channels)
    count = math.prod(x.shape[axis] for axis in others)
    mean = x.sum(others, keepdims=True) / count
    return mean, np.square(x - mean).sum(others, keepdims=True) / count, count


def _normalized(x: Array, channels: Ints, epsilon: float, *parameters: Array) -> Array:
    shape = _aligned_shape(x.shape, channels)
    scale, offset, mean, variance = (each.reshape(shape) for each in parameters)
    y: Array = scale * (x - mean) / np.sqrt(variance + epsilon) + offset
    return y


def _bn_infer_infer(
    x: TensorSpec,
    scale: TensorSpec,
    offset: TensorSpec,
    mean: TensorSpec,
    variance: TensorSpec,
    *,
    epsilon: float,
    data_format: str,
) -> TensorSpec:
    require_min_rank("x", x, 2)
    if data_format == _BLOCKED:
        require_rank("x", x, 5)
    shape = _parameter_shape(x, channel_axes(x.rank, data_format))
    _require_parameters(shape, scale=scale, offset=offset, mean=mean, variance=variance)
    return x.with_shape(x.shape)


_DATA = [Input("x", DEVICE_FLOATS), Input("scale", _FLOAT), Input("offset", _FLOAT)]
_STATISTICS = [
    Input("mean", _FLOAT, optional=True),
    Input("variance", _FLOAT, optional=True, domain=NOT_NEGATIVE),
]
_LAYOUTS = one_of("NCHW", "NHWC", "NCL", "NCDHW", "NDHWC", _BLOCKED)


@operator(
    "BNInfer",
    inputs=[
        _DATA[0],
        *(Input(name, DEVICE_FLOATS) for name in ("scale", "offset", "mean")),
        Input("variance", DEVICE_FLOATS, domain=NOT_NEGATIVE),
    ],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("epsilon", Kind.FLOAT),
        Attr("data_format", Kind.STRING, "NCHW", _LAYOUTS, from_context=True),
    ],
    infer=_bn_infer_infer,
    choices=["At any rank from 2, channels are axis 1, unless the layout of `x` puts them last."],
    grade=Grade.PEER,
)
def bn_infer(x: Array, *parameters: Array, epsilon: float, data_format: str) -> Array:
    """`scale * (x - mean) / sqrt(variance + epsilon) + offset`, with one of each for a channel.

    >>> ops.BNInfer([[3.0, 8.0]], [2, 1], [0, 5], [1, 0], [4, 16], epsilon=0)
    array([[2., 7.]], dtype=float32)
    """
    return _normalized(x, channel_axes(x.ndim, data_format), epsilon, *parameters)


def _fused_infer(
    x: TensorSpec,
    scale: TensorSpec,
    offset: TensorSpec,
    mean: TensorSpec | None,
    variance: TensorSpec | None,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
) -> tuple[TensorSpec, ...]:
    require_rank("x", x, len(data_format), 5)
    shape = _parameter_shape(x, fused_channel_axes(x.rank, data_format))
    _require_parameters(shape, scale=scale, offset=offset)
    if is_training and exponential_avg_factor == 1:
        for name, spec in (("mean", mean), ("variance", variance)):
            if spec and spec.size not in (0, UNKNOWN):
                raise ArgumentError(
                    f"{name} must be absent or empty when is_training is true and "
                    f"exponential_avg_factor is 1, got shape {spec.shape}"
                )
    else:
        reason = "exponential_avg_factor is not 1" if is_training else "is_training is false"
        _require_present(f"when {reason}", mean=mean, variance=variance)
        _require_parameters(shape, mean=mean, variance=variance)
    return x.with_shape(x.shape), *[scale.with_shape(map(max, shape, scale.shape))] * 4


_FUSED_OUTPUTS = [
    Output("y", like="x"),
    Output("batch_mean", _FLOAT),
    Output("batch_variance", _FLOAT),
    Output("reserve_space_1", _FLOAT),
    Output("reserve_space_2", _FLOAT),
]
_FUSED_ATTRS = [
    Attr("epsilon", Kind.FLOAT, 0.0001),
    Attr("data_format", Kind.STRING, "NHWC", one_of("NHWC", "NCHW", "NDHWC", "NCDHW")),
    Attr("is_training", Kind.BOOL, True),
    Attr("exponential_avg_factor", Kind.FLOAT, 1.0),
]
_FUSED_CHOICES = [
    "An `x` of rank 5 is NC1HWC0, with any C0, unless `data_format` is NDHWC or NCDHW.",
    "In training, an empty `mean` or `variance` counts as absent.",
]


@operator(
    "FusedBatchNormV2",
    inputs=[*_DATA, *_STATISTICS],
    outputs=_FUSED_OUTPUTS,
    attrs=_FUSED_ATTRS,
    infer=_fused_infer,
    choices=_FUSED_CHOICES,
    grade=Grade.PEER,
)
def fused_batch_norm(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Any,
    variance: Any,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
) -> tuple[Array, ...]:
    """`y = scale * (x - mu) / sqrt(v + epsilon) + offset`, with one of each for a channel.

    In training, `mu` and `v` are the mean and biased variance of a channel's `n` values, and come
    back as the reserve spaces. `batch_mean` is `mu` and `batch_variance` is `v * n / (n - 1)`, or 0
    if `n` is 1. With an `exponential_avg_factor` `f` other than 1, each of those two becomes
    `(1 - f) * input + f * value`, for the inputs `mean` and `variance`.

    In inference, `mu` and `v` are `mean` and `variance`, and the small outputs copy them.

    Parameters have shape `[C]`, or `[1, C1, 1, 1, C0]` for NC1HWC0.

    >>> result = ops.FusedBatchNormV2([[[[1.0], [5.0]]]], [1], [0], epsilon=0)
    >>> result.y.ravel(), result.batch_variance
    (array([-1.,  1.], dtype=float32), array([8.], dtype=float32))
    """
    channels = fused_channel_axes(x.ndim, data_format)
    if not is_training:
        y = _normalized(x, channels, epsilon, scale, offset, mean, variance)
        return y, mean, variance, mean, variance
    mu, v, count = _moments(x, channels)
    mu, v = mu.reshape(scale.shape), v.reshape(scale.shape)
    y = _normalized(x, channels, epsilon, scale, offset, mu, v)
    batch_mean, batch_variance = mu, v * count / max(count - 1, 1)
    if (f := exponential_avg_factor) != 1:
        batch_mean = (1 - f) * mean + f * batch_mean
        batch_variance = (1 - f) * variance + f * batch_variance
    reserved = (mu, v) if count else (np.zeros_like(mu), np.zeros_like(v))
    return y, batch_mean, batch_variance, *reserved


@operator(
    "BatchNorm",
    inputs=[*_DATA, *_STATISTICS],
    outputs=[*_FUSED_OUTPUTS, Output("reserve_space_3", _FLOAT)],
    attrs=_FUSED_ATTRS,
    infer=lambda *inputs, **attrs: (*_fused_infer(*inputs, **attrs), TensorSpec((1,), float32)),
    grade=Grade.CONFIRMED,
    choices=[
        *_FUSED_CHOICES,
        "In training, `reserve_space_2` is `v`; Ascend 950 puts `1 / sqrt(v + epsilon)` there.",
        "`reserve_space_3` is `[0]`.",
    ],
)
def batch_norm(*inputs: Any, **attrs: Any) -> tuple[Array, ...]:
    """FusedBatchNormV2 with a sixth output, one element that means nothing."""
    return *fused_batch_norm(*inputs, **attrs), np.zeros(1)


def _legacy_infer(
    x: TensorSpec,
    scale: TensorSpec,
    b: TensorSpec,
    mean: TensorSpec | None,
    variance: TensorSpec | None,
    *,
    use_global_stats: bool,
    **_: float,
) -> TensorSpec:
    require_min_rank("x", x, 2)
    used: dict[str, TensorSpec | None] = {"scale": scale, "b": b}
    if use_global_stats:
        _require_present("when use_global_stats is true", mean=mean, variance=variance)
        used |= {"mean": mean, "variance": variance}
    for name, spec in used.items():
        aligned = spec and spec.rank == x.rank
        shape = _aligned_shape(x.shape, (1,)) if aligned else x.shape[1:2]
        _require_parameters(shape, **{name: spec})
    return x.with_shape(x.shape)


@operator(
    "FusedBatchNormV2",
    inputs=[Input("x", _FLOAT), Input("scale", _FLOAT), Input("b", _FLOAT), *_STATISTICS],
    outputs=[Output("y", _FLOAT)],
    attrs=[
        Attr("momentum", Kind.FLOAT, 0.9),
        Attr("epsilon", Kind.FLOAT, 1e-5),
        Attr("mode", Kind.INT, 1, one_of(1)),
        Attr("use_global_stats", Kind.BOOL, True),
        *BLENDING,
    ],
    infer=_legacy_infer,
    grade=Grade.DECIDED,
    choices=[
        "Without `use_global_stats`, the inputs `mean` and `variance` are ignored.",
        "`momentum` has no effect, as no running statistics come back.",
        BLENDING_CHOICE,
    ],
    generation=Generation.LEGACY,
)
def fused_batch_norm_legacy(
    x: Array,
    scale: Array,
    b: Array,
    mean: Any,
    variance: Any,
    *,
    epsilon: float,
    use_global_stats: bool,
    alpha: float,
    **_: float,
) -> Array:
    """`alpha * (scale * (x - mu) / sqrt(v + epsilon) + b)`, with channels on axis 1.

    `mu` and `v` are `mean` and `variance` with `use_global_stats`, and otherwise the mean and
    biased variance of each channel. Parameters have shape `[C]` or `[1, C, 1, ...]`.
    """
    if not use_global_stats:
        mean, variance = _moments(x, (1,))[:2]
    return alpha * _normalized(x, (1,), epsilon, scale, b, mean, variance)
