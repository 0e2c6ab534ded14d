"""Norms by channel that are given their sums or statistics, and instance norms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import NOT_NEGATIVE, POSITIVE, Bounds, Situation, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, Array, float32, float64, int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, require_broadcasts_to, require_min_rank, require_rank
from gelite.core.tracing import Traced, op
from gelite.ops.norm.batch_norm import channel_axes
from gelite.ops.operands import with_dim
from gelite.ops.parts import along, averaged, require_alike, require_dims, reshaped, summed
from gelite.ops.ports import alike, attributes, choice, each_of, outputs_like, outputs_of, tied
from gelite.ops.reductions.reduce import named_axes

_FLOAT = (float32,)
_FORMAT = Attr(
    "data_format", Kind.STRING, "NCHW", one_of("NCHW", "NHWC", "NCDHW", "NDHWC"), from_context=True
)
_FIXED_EPSILON = 1e-6


def _channel_axis(x: Traced, data_format: str) -> int:
    require_min_rank("x", x.spec, 2)
    return channel_axes(x.rank, data_format)[0]


def _squares_beyond_sums(s: Situation) -> Array:
    """Sums of squares that give a variance near 1."""
    count = math.prod(s.shapes["x"]) / max(math.prod(s.shape), 1) or 1
    sums = np.resize(s.values["sum"].astype(float64), s.shape)
    return np.asarray(sums**2 / count + count * s.rng.uniform(0.5, 2, s.shape))


def _from_sums(x: Traced, *given: Traced, epsilon: float, data_format: str) -> tuple[Any, ...]:
    """`y`, the mean, the biased variance, and the count."""
    axis = _channel_axis(x, data_format)
    names = ("sum", "square_sum", "scale", "offset")
    for name, each in zip(names, given, strict=True):
        along(name, each, x, axis)
    total, squares, scale, offset = (reshaped(each, x.shape[axis]) for each in given)
    count = math.prod(with_dim(x.shape, axis))
    exact = total.astype(float64) / count  # the variance is a difference of large numbers
    variance = (squares.astype(float64) / count - exact * exact).astype(float32)
    mean = exact.astype(float32)
    y = op.BNInfer(x, scale, offset, mean, variance, epsilon=epsilon, data_format=data_format)
    return y, reshaped(mean, *given[0].shape), reshaped(variance, *given[0].shape), count


_FROM_SUMS: dict[str, Any] = {
    "inputs": [
        Input("x", DEVICE_FLOATS),
        *each_of("sum square_sum scale offset", _FLOAT, square_sum=_squares_beyond_sums),
    ],
    "attrs": [*attributes(epsilon=float), _FORMAT],
    "grade": Grade.CONFIRMED,
}


@composed(
    "BNTrainingUpdateV2",
    outputs=[Output("y", like="x"), *outputs_of("batch_mean batch_variance", float32)],
    **_FROM_SUMS,
)
def _update_v2(*inputs: Traced, **attrs: Any) -> Any:
    """A batch norm from each channel's `sum` and `square_sum`, with its mean and biased variance.

    A variance that comes out negative is kept.
    """
    y, mean, variance, _ = _from_sums(*inputs, **attrs)
    return y, mean, variance


@composed(
    "BNTrainingUpdateV3",
    outputs=[
        Output("y", like="x"),
        *outputs_of("batch_mean batch_variance reserve_1 reserve_2", float32),
    ],
    **_FROM_SUMS,
)
def _update_v3(*inputs: Traced, **attrs: Any) -> Any:
    """BNTrainingUpdateV2, but `batch_variance` is unbiased, or 0 for one value. The reserves hold
    the mean and the biased variance."""
    y, mean, variance, count = _from_sums(*inputs, **attrs)
    unbiased = variance * (count / (count - 1) if count > 1 else 0)
    return y, mean, unbiased, mean, variance


@composed(
    "BatchNormGrad",
    inputs=[
        *alike("y_backprop x", DEVICE_FLOATS),
        *each_of(
            "scale reserve_space_1 reserve_space_2 reserve_space_3?",
            _FLOAT,
            reserve_space_2=POSITIVE,
        ),
    ],
    outputs=[
        Output("x_backprop", like="x"),
        *outputs_of("scale_backprop offset_backprop reserve_space_4 reserve_space_5", float32),
    ],
    attrs=[
        Attr("epsilon", Kind.FLOAT, 1e-4),
        choice("data_format", "NHWC", "NCHW", "NDHWC", "NCDHW"),
        Attr("is_training", Kind.BOOL, True),
        Attr("output_mask", Kind.BOOLS, (True, False, False)),
    ],
    choices=[
        "That `reserve_space_2` is `1 / sqrt(variance + epsilon)` in training is unconfirmed.",
        "All three gradients are computed, whatever `output_mask` says. The reserves are 0.",
    ],
    grade=Grade.PEER,
)
def _batch_norm_gradient(
    dy: Traced, x: Traced, scale: Traced, mean: Traced, spread: Traced, _: Any, **attrs: Any
) -> Any:
    """The gradients of BatchNorm's `x`, `scale` and `offset`.

    `reserve_space_1` is the mean. `reserve_space_2` is the inverse deviation in training, and the
    variance otherwise.
    """
    del attrs["output_mask"]
    gradients = op.outputs("BatchNormGradV3", dy, x, scale, mean, spread, mean, spread, **attrs)
    return *gradients, op.ZerosLike(scale), op.ZerosLike(scale)


@composed(
    "SyncBatchNormGatherStats",
    inputs=[
        *alike(
            "total_sum total_square_sum",
            DEVICE_FLOATS,
            total_square_sum=Bounds((0, math.inf), (20, 40)),
        ),
        Input("sample_count", (int32,), domain=whole(2, 32)),
        *tied("mean variance", "total_sum", variance=NOT_NEGATIVE),
    ],
    outputs=outputs_like("batch_mean batch_invstd mean variance", "total_sum"),
    attrs=attributes(momentum=0.1, eps=1e-5),
    grade=Grade.PEER,
)
def _gather_statistics(
    sums: Traced, squares: Traced, counts: Traced, *running: Traced, momentum: float, eps: float
) -> Any:
    """From the sums [devices, C] of several devices: the mean, `1 / sqrt(variance + eps)`, and the
    running mean and unbiased variance, of which `momentum` is new."""
    require_rank("total_sum", sums.spec, 2)
    devices, channels = require_alike(total_sum=sums, total_square_sum=squares)
    require_dims("sample_count", counts, devices)
    require_dims("mean", running[0], channels)
    require_dims("variance", running[1], channels)
    count = summed(counts.astype(float64))
    mean, square = (summed(each, [0]).astype(float64) / count for each in (sums, squares))
    mean, variance, count = (x.astype(float32) for x in (mean, square - mean * mean, count))
    fresh = zip(running, (mean, variance * (count / (count - 1))), strict=True)
    blended = (old * (1 - momentum) + new * momentum for old, new in fresh)
    return [mean, op.Rsqrt(variance + eps), *blended]


def moments(x: Traced, axes: Sequence[int]) -> tuple[Traced, Traced]:
    """The mean and the biased variance, with the axes kept."""
    mean = averaged(x, axes, keep=True)
    return mean, averaged(op.SquaredDifference(x, mean), axes, keep=True)


@composed(
    "InstanceNorm",
    inputs=alike("x gamma beta", DEVICE_FLOATS, _FLOAT),
    outputs=[Output("y", like="x"), *outputs_like("mean variance", "gamma")],
    attrs=[
        choice("data_format", "NDHWC", "NCDHW", "NHWC", "NCHW", "ND"),
        *attributes(epsilon=1e-6),
    ],
    grade=Grade.PEER,
)
def _instance_norm(
    x: Traced, gamma: Traced, beta: Traced, *, data_format: str, epsilon: float
) -> Any:
    """Each channel of each sample normalised by its own mean and biased variance, which are
    returned with the rank of `x`. In the format ND, the channels are on axis 1."""
    axis = _channel_axis(x, data_format)
    mean, variance = moments(x, [each for each in range(1, x.rank) if each != axis])
    factor = along("gamma", gamma, x, axis) * op.Rsqrt(variance + epsilon)
    return (x - mean) * factor + along("beta", beta, x, axis), mean, variance


@composed(
    "INInferV2",
    inputs=[
        Input("x", DEVICE_FLOATS),
        *each_of("gamma? beta? mean? variance?", _FLOAT, variance=NOT_NEGATIVE),
    ],
    outputs=[Output("y", like="x"), *outputs_of("batch_mean batch_variance", float32)],
    attrs=[*attributes(epsilon=1e-5), _FORMAT],
    choices=["`mean` and `variance` are required, although the prototype lets them be absent."],
    grade=Grade.CONFIRMED,
)
def _instance_inference(x: Traced, *given: Traced | None, epsilon: float, data_format: str) -> Any:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta`, and copies of the statistics.

    All four have a value for each sample and channel: [N, C].
    """
    axis = _channel_axis(x, data_format)
    shape = [size if each in (0, axis) else 1 for each, size in enumerate(x.shape)]
    for name, each in zip(("gamma", "beta", "mean", "variance"), given, strict=True):
        if each and math.prod(each.shape) != math.prod(shape):
            raise ArgumentError(
                f"{name} must have shape {x.shape[0], x.shape[axis]}, got {each.shape}"
            )
    gamma, beta, mean, variance = (each and reshaped(each, *shape) for each in given)
    if mean is None or variance is None or (gamma is None) != (beta is None):
        raise ArgumentError("mean and variance are required, and gamma and beta come together")
    rstd = op.Rsqrt(variance + epsilon)
    return (x - mean) * (rstd * gamma) + beta if gamma and beta else (x - mean) * rstd, *given[2:]


def _standardised(x: Traced, variance: Traced, mean: Traced, axes: Sequence[int]) -> Any:
    """`x` by the statistics over `axes`, and their inverse deviation."""
    shape = [1 if each in axes else size for each, size in enumerate(x.shape)]
    require_broadcasts_to("mean", mean.spec, tuple(shape), "the statistics of x")
    require_alike(mean=mean, variance=variance)
    rstd = op.Rsqrt(variance + _FIXED_EPSILON)
    return (x - mean) * rstd, rstd


@composed(
    "InstanceNormGrad",
    inputs=alike("dy x variance mean gamma", DEVICE_FLOATS, variance=NOT_NEGATIVE),
    outputs=outputs_like("pd_x pd_gamma pd_beta", "dy"),
    grade=Grade.CONFIRMED,
)
def _instance_gradient(dy: Traced, x: Traced, variance: Traced, mean: Traced, gamma: Traced) -> Any:
    """The gradients of InstanceNorm's inputs, with the channels last and an epsilon of 1e-6."""
    require_min_rank("x", x.spec, 3)
    require_alike(dy=dy, x=x)
    inner = range(1, x.rank - 1)
    h, rstd = _standardised(x, variance, mean, inner)
    plain, weighted = summed(dy, inner, keep=True), summed(dy * h, inner, keep=True)
    count = math.prod(x.shape[1:-1])
    pd_x = (dy - plain / count - h * (weighted / count)) * (rstd * along("gamma", gamma, x, -1))
    return pd_x, summed(weighted, range(x.rank - 1)), summed(plain, range(x.rank - 1))


@composed(
    "INTrainingUpdateGrad",
    inputs=[
        *alike("dy x", DEVICE_FLOATS),
        *each_of("variance mean", _FLOAT, variance=NOT_NEGATIVE),
    ],
    outputs=outputs_of("res_gamma res_beta", float32),
    grade=Grade.CONFIRMED,
)
def _instance_sums(dy: Traced, x: Traced, variance: Traced, mean: Traced) -> Any:
    """Each sample's share of the gradients of InstanceNorm's `gamma` and `beta`.

    All tensors are NDC1HWC0, and the sums keep their axes. The epsilon is 1e-6.
    """
    require_rank("x", x.spec, 6)
    require_alike(dy=dy, x=x)
    inner = (1, 3, 4)
    h, _ = _standardised(x, variance, mean, inner)
    return summed(dy * h, inner, keep=True), summed(dy, inner, keep=True)


@composed(
    "MVNV2",
    inputs=[Input("x", DEVICE_FLOATS)],
    outputs=outputs_like("y", "x"),
    attrs=attributes(eps=1e-9, axes=(0, 2, 3)),
    grade=Grade.CONFIRMED,
)
def _mean_variance_norm(x: Traced, *, eps: float, axes: Ints) -> Traced:
    """`(x - mean) / (sqrt(variance) + eps)`, by the mean and the biased variance over `axes`."""
    mean, variance = moments(x, named_axes(axes, x.rank))
    return (x - mean) / (op.Sqrt(variance) + eps)


@composed(
    "L2NormalizeGrad",
    inputs=alike("x y dy", DEVICE_FLOATS),
    outputs=outputs_like("dx", "x"),
    attrs=attributes(dim=(1,), eps=1e-4),
    grade=Grade.CONFIRMED,
)
def _l2_normalize_gradient(x: Traced, y: Traced, dy: Traced, *, dim: Ints, eps: float) -> Traced:
    """The gradient of `x`, where `y = x / max(sqrt(sum(x ** 2)), eps)` over the axes `dim`."""
    require_alike(x=x, y=y, dy=dy)
    axes = named_axes(dim, x.rank, "dim")
    norm = op.Maximum(op.Sqrt(summed(x * x, axes, keep=True)), eps)
    return (dy - y * summed(y * dy, axes, keep=True)) / norm
