"""Normalisation over groups of channels, and its gradient."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import POSITIVE
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, Array, float32
from gelite.core.errors import ArgumentError
from gelite.core.rules import common_shape, dims_agree, require_min_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec, element_count
from gelite.core.tracing import Traced, op

_GROUPS = Attr("num_groups", Kind.INT, check=at_least(1))
_CHANNELS_FIRST = ("NCHW", "NCDHW", "NCL", "ND")
_AXIS_ONE = "Channels are axis 1 even with NHWC, since exports leave `data_format` at that default."


def _beside_x(name: str, **options: Any) -> Input:
    return Input(name, like="x", also=(float32,), **options)


def _statistics_spec(x: TensorSpec, num_groups: int, **parameters: TensorSpec) -> TensorSpec:
    require_min_rank("x", x, 2)
    if x.shape[1] != UNKNOWN and x.shape[1] % num_groups:
        raise ArgumentError(f"num_groups must divide the {x.shape[1]} channels, got {num_groups}")
    for name, spec in parameters.items():
        require_shape(name, spec, x.shape[1:2], "the channels of x")
    return x.with_shape((x.shape[0], num_groups))


def _infer(
    x: TensorSpec, gamma: TensorSpec, beta: TensorSpec, *, num_groups: int, **_: Any
) -> tuple[TensorSpec, ...]:
    statistics = _statistics_spec(x, num_groups, gamma=gamma, beta=beta)
    return x.with_shape(x.shape), statistics, statistics


def _declaration(name: str, spread: str) -> Callable[[Any], Any]:
    return operator(
        name,
        inputs=[Input("x", FLOATS), _beside_x("gamma"), _beside_x("beta")],
        outputs=[Output(port, like="x") for port in ("y", "mean", spread)],
        attrs=[
            _GROUPS,
            Attr("data_format", Kind.STRING, "NHWC", one_of("NHWC", *_CHANNELS_FIRST)),
            Attr("eps", Kind.FLOAT, 0.0001),
            Attr("is_training", Kind.BOOL, True),
        ],
        infer=_infer,
        choices=[
            _AXIS_ONE,
            "The statistics are [N, num_groups], and come from `x` whatever `is_training` says.",
        ],
        grade=Grade.PEER,
    )


@_declaration("GroupNorm", "variance")
def group_norm(
    x: Array, gamma: Array, beta: Array, *, num_groups: int, eps: float, **_: Any
) -> tuple[Array, ...]:
    """`y = gamma * (x - mean) / sqrt(variance + eps) + beta`, with a `gamma` and `beta` a channel.

    The mean and the biased variance are those of one sample's group of neighbouring channels.

    >>> ops.GroupNorm([[1.0, 5.0]], [1, 2], [0, 0], num_groups=1, eps=0).y
    array([[-1.,  2.]], dtype=float32)
    """
    count = math.prod(x.shape[1:]) // num_groups
    groups = x.reshape(len(x), num_groups, count)
    mean = groups.sum(2, keepdims=True) / count
    variance = np.square(groups - mean).sum(2, keepdims=True) / count
    normal = ((groups - mean) / np.sqrt(variance + eps)).reshape(x.shape)
    return (normal.T * gamma[:, None] + beta[:, None]).T, mean[..., 0], variance[..., 0]


@_declaration("GroupNormV2", "rstd")
def group_norm_v2(*inputs: Array, eps: float, **attrs: Any) -> tuple[Array, ...]:
    """GroupNorm, with `1 / sqrt(variance + eps)` as the third output."""
    y, mean, variance = group_norm(*inputs, eps=eps, **attrs)
    return y, mean, 1 / np.sqrt(variance + eps)


def _gradient_infer(
    dy: TensorSpec,
    mean: TensorSpec,
    rstd: TensorSpec,
    x: TensorSpec,
    gamma: TensorSpec,
    *,
    num_groups: int,
    **_: Any,
) -> tuple[TensorSpec, ...]:
    x = x.with_shape(common_shape(x=x, dy=dy))
    statistics = _statistics_spec(x, num_groups, gamma=gamma).shape
    for name, spec in {"mean": mean, "rstd": rstd}.items():
        if not dims_agree(spec.size, element_count(statistics)):
            raise ArgumentError(
                f"{name} must have the size of {statistics}, got shape {spec.shape}"
            )
    return x, gamma.with_shape(gamma.shape), gamma.with_shape(gamma.shape)


@composed(
    "GroupNormGrad",
    inputs=[
        Input("dy", like="x"),
        _beside_x("mean"),
        _beside_x("rstd", domain=POSITIVE),
        Input("x", FLOATS),
        _beside_x("gamma"),
    ],
    outputs=[Output("dx", like="x"), Output("dgamma", like="gamma"), Output("dbeta", like="gamma")],
    attrs=[
        _GROUPS,
        Attr("data_format", Kind.STRING, "NCHW", one_of(*_CHANNELS_FIRST)),
        *(Attr(f"{name}_is_require", Kind.BOOL, True) for name in ("dx", "dgamma", "dbeta")),
    ],
    infer=_gradient_infer,
    choices=["Every output is computed, required or not."],
    grade=Grade.PEER,
)
def group_norm_gradient(
    dy: Traced, mean: Traced, rstd: Traced, x: Traced, gamma: Traced, *, num_groups: int, **_: Any
) -> Any:
    """The gradients of GroupNormV2's `x`, `gamma` and `beta`, from `dy` and its statistics.

    With `n = (x - mean) * rstd`, `g = dy * gamma` and averages over a group, `dx` is
    `rstd * (g - avg(g) - n * avg(g * n))`. `dgamma` and `dbeta` sum `dy * n` and `dy` by channel.
    """
    batch, channels, *cells = shape = x.shape
    split = (batch, num_groups, channels // num_groups, math.prod(cells))
    dy, x = op.Reshape(dy, split), op.Reshape(x, split)
    mean, rstd = (op.Reshape(each.astype(x.dtype), (*split[:2], 1, 1)) for each in (mean, rstd))
    gamma = op.Reshape(gamma.astype(x.dtype), (*split[1:3], 1))
    sums, moments = (
        op.ReduceSum(dy, 3, keep_dims=True),
        op.ReduceSum((x - mean) * dy, 3, keep_dims=True) * rstd,
    )
    shift, tilt = (
        op.ReduceSum(each * gamma, 2, keep_dims=True) * rstd / (split[2] * split[3])
        for each in (sums, moments)
    )
    dx = dy * (gamma * rstd) - shift - (x - mean) * (tilt * rstd)
    return op.Reshape(dx, shape), *(
        op.Reshape(op.ReduceSum(each, 0), [channels]) for each in (moments, sums)
    )
