"""Layer normalisation in its three generations, their gradients, and RMS normalisation."""

import math
from typing import Any, TypeAlias

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind
from gelite.core.declaration.domains import NOT_NEGATIVE, Situation
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, INDICES, Array, float32
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    Ints,
    common_shape,
    dims_agree,
    normalize_axis,
    require_min_rank,
    require_rank,
    require_shape,
    shapes_agree,
)
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.operands import listed_shape

Three: TypeAlias = tuple[Array, Array, Array]

# The gradient operators have no epsilon attribute, and add this whatever the forward one was.
GRADIENT_EPSILON = float(np.float32(1e-12))

_X = Input("x", DEVICE_FLOATS)
_GAMMA = Input("gamma", like="x", also=(float32,))
_BETA = Input("beta", like="gamma")
_AXES = Attr("begin_norm_axis", Kind.INT, 0), Attr("begin_params_axis", Kind.INT, 0)
_EMPTY_GROUPS = "Groups without elements have NaN statistics."


def _statistics_shape(shape: Shape, first_axis: int) -> Shape:
    return shape[:first_axis] + (1,) * (len(shape) - first_axis)


def _require_suffix(name: str, shape: Shape, x: TensorSpec) -> None:
    if len(shape) > x.rank or not shapes_agree(shape, x.shape[x.rank - len(shape) :]):
        raise ArgumentError(f"{name} must match the last axes of x, {x.shape}, got {shape}")


def group_mean(x: Array, first_axis: int) -> Array:
    axes = tuple(range(first_axis % max(x.ndim, 1), x.ndim))
    mean: Array = x.sum(axes, keepdims=True) / np.prod(x.shape[first_axis:])
    return mean


def normalize(x: Array, first_axis: int, epsilon: float) -> Three:
    mean = group_mean(x, first_axis)
    variance = group_mean((x - mean) ** 2, first_axis)
    return (x - mean) / np.sqrt(variance + epsilon), mean, variance


def _layer_norm_infer(
    x: TensorSpec,
    gamma: TensorSpec,
    beta: TensorSpec,
    *,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float,
) -> tuple[TensorSpec, ...]:
    norm_axis = normalize_axis(begin_norm_axis, x.rank, "begin_norm_axis")
    params_axis = normalize_axis(begin_params_axis, x.rank, "begin_params_axis")
    for name, spec in (("gamma", gamma), ("beta", beta)):
        require_shape(name, spec, x.shape[params_axis:], to_match=f"x[{params_axis}:]")
    statistics = gamma.with_shape(_statistics_shape(x.shape, norm_axis))
    return x.with_shape(x.shape), statistics, statistics


@operator(
    "LayerNorm",
    inputs=[_X, _GAMMA, _BETA],
    outputs=[Output("y", like="x"), Output("mean", like="gamma"), Output("variance", like="gamma")],
    attrs=[*_AXES, Attr("epsilon", Kind.FLOAT, 1e-7)],
    infer=_layer_norm_infer,
    grade=Grade.CONFIRMED,
    choices=[_EMPTY_GROUPS],
)
def layer_norm(
    x: Array,
    gamma: Array,
    beta: Array,
    *,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float,
) -> Three:
    """`gamma * (x - mean) / sqrt(variance + epsilon) + beta`, from `begin_norm_axis` on.

    `gamma` and `beta` have the shape `x.shape[begin_params_axis:]`. Both axes default to 0, which
    makes the whole tensor one group. The variance is biased, and does not include `epsilon`.

    >>> y, mean, variance = ops.LayerNorm([1.0, 5.0], [1.0, 1.0], [0.0, 10.0])
    >>> y, mean, variance
    (array([-1., 11.], dtype=float32), array([3.], dtype=float32), array([4.], dtype=float32))
    """
    normalized, mean, variance = normalize(x, begin_norm_axis, epsilon)
    return gamma * normalized + beta, mean, variance


@operator(
    "LayerNormV3",
    inputs=[_X, _GAMMA, _BETA],
    outputs=[Output("y", like="x"), Output("mean", like="gamma"), Output("rstd", like="gamma")],
    attrs=[*_AXES, Attr("epsilon", Kind.FLOAT, 1e-5)],
    infer=_layer_norm_infer,
    grade=Grade.CONFIRMED,
    choices=[_EMPTY_GROUPS],
)
def _layer_norm_v3(*inputs: Array, epsilon: float, **axes: Any) -> Three:
    """LayerNorm with `rstd = 1 / sqrt(variance + epsilon)` as its third output."""
    y, mean, variance = layer_norm(*inputs, epsilon=epsilon, **axes)
    return y, mean, 1 / np.sqrt(variance + epsilon)


def _layer_norm_v4_infer(
    x: TensorSpec,
    normalized_shape: TensorSpec,
    gamma: TensorSpec | None,
    beta: TensorSpec | None,
    *,
    epsilon: float,
) -> tuple[TensorSpec, ...]:
    shape = listed_shape("normalized_shape", normalized_shape)
    if not shape:
        raise ArgumentError("normalized_shape must have at least one entry, got []")
    _require_suffix("normalized_shape", shape, x)
    for name, spec in (("gamma", gamma), ("beta", beta)):
        if spec is not None:
            require_shape(name, spec, shape, to_match="normalized_shape")
    statistics = (gamma or beta or x).with_shape(_statistics_shape(x.shape, x.rank - len(shape)))
    return x.with_shape(x.shape), statistics, statistics


def _normalized_shape(s: Situation) -> Array:
    return np.array(s.shapes["x"][-math.prod(s.shape) :])


@operator(
    "LayerNormV4",
    inputs=[
        _X,
        Input("normalized_shape", INDICES, by_value=True, domain=_normalized_shape),
        Input("gamma", like="x", also=(float32,), optional=True),
        Input("beta", like="x", also=(float32,), optional=True),
    ],
    outputs=[
        Output("y", like="x"),
        Output("mean", like="x", also=(float32,)),
        Output("rstd", like="x", also=(float32,)),
    ],
    attrs=[Attr("epsilon", Kind.FLOAT, 1e-5)],
    infer=_layer_norm_v4_infer,
    choices=[_EMPTY_GROUPS, "The statistics take the dtype of `gamma`, else `beta`, else `x`."],
    grade=Grade.PEER,
)
def _layer_norm_v4(
    x: Array, normalized_shape: Array, gamma: Array | None, beta: Array | None, *, epsilon: float
) -> Three:
    """LayerNormV3 over the last axes, which have `normalized_shape`, as PyTorch exports it."""
    y, mean, variance = normalize(x, -normalized_shape.size, epsilon)
    y = y if gamma is None else y * gamma
    return y if beta is None else y + beta, mean, 1 / np.sqrt(variance + epsilon)


def statistics_of(x: TensorSpec, gamma: TensorSpec) -> TensorSpec:
    """Those of groups that span the axes of `gamma`."""
    require_min_rank("gamma", gamma, 1)
    _require_suffix("gamma", gamma.shape, x)
    return TensorSpec(_statistics_shape(x.shape, x.rank - gamma.rank), float32)


@operator(
    "RmsNorm",
    inputs=[_X, _GAMMA],
    outputs=[Output("y", like="x"), Output("rstd", (float32,))],
    attrs=[Attr("epsilon", Kind.FLOAT, 1e-6)],
    infer=lambda x, gamma, epsilon: (x.with_shape(x.shape), statistics_of(x, gamma)),
    grade=Grade.PEER,
)
def rms_norm(x: Array, gamma: Array, *, epsilon: float) -> tuple[Array, Array]:
    """`x * rstd * gamma`, with `rstd = 1 / sqrt(mean(x**2) + epsilon)` over the axes of `gamma`."""
    rstd = 1 / np.sqrt(group_mean(x**2, -gamma.ndim) + epsilon)
    return x * rstd * gamma, rstd


def first_normalized_axis(x: Shape, mean: Shape) -> int:
    """Where the groups of a gradient begin: where `mean` first differs from `x`, else last."""
    differing = (axis for axis in range(len(x)) if not dims_agree(x[axis], mean[axis]))
    return next(differing, len(x) - 1)


def _gradient_shape(
    dy: TensorSpec, x: TensorSpec, spread: TensorSpec, mean: TensorSpec, spread_name: str
) -> Shape:
    shape = common_shape(x=x, dy=dy)
    require_min_rank("x", x, 1)
    require_rank("mean", mean, x.rank)
    statistics = common_shape(mean=mean, **{spread_name: spread})
    first_axis = first_normalized_axis(shape, statistics)
    require_shape("mean", mean, _statistics_shape(shape, first_axis), to_match="x")
    return shape


def _pd_x(dy: Array, x: Array, rstd: Array, mean: Array, gamma: Array) -> Array:
    axis = first_normalized_axis(x.shape, mean.shape)
    d, g = x - mean, dy * gamma
    pd_variance = -0.5 * rstd**3 * group_mean(g * d, axis)
    pd_mean = -rstd * group_mean(g, axis) - 2 * pd_variance * group_mean(d, axis)
    pd_x: Array = g * rstd + 2 * pd_variance * d + pd_mean
    return pd_x


def _pd_parameters(dy: Array, x: Array, rstd: Array, mean: Array, rank: int) -> tuple[Array, Array]:
    leading = tuple(range(x.ndim - rank))
    return (dy * (x - mean) * rstd).sum(leading), dy.sum(leading)


def _rstd(variance: Array) -> Array:
    rstd: Array = 1 / np.sqrt(variance + GRADIENT_EPSILON)
    return rstd


def _gradient_inputs(spread_name: str) -> list[Input]:
    spread = Input(spread_name, like="x", also=(float32,), domain=NOT_NEGATIVE)
    mean = Input("mean", like="x", also=(float32,))
    return [Input("dy", DEVICE_FLOATS), Input("x", like="dy"), spread, mean]


def _gradients_infer(
    dy: TensorSpec,
    x: TensorSpec,
    spread: TensorSpec,
    mean: TensorSpec,
    gamma: TensorSpec,
    spread_name: str = "variance",
) -> tuple[TensorSpec, ...]:
    pd_x = x.with_shape(_gradient_shape(dy, x, spread, mean, spread_name))
    _require_suffix("gamma", gamma.shape, pd_x)
    return pd_x, gamma.with_shape(gamma.shape), gamma.with_shape(gamma.shape)


_GRADIENTS = [
    Output("pd_x", like="x"),
    Output("pd_gamma", like="gamma"),
    Output("pd_beta", like="gamma"),
]
_FIXED_EPSILON = "The epsilon is 1e-12 in every dtype; newer kernels use 1e-5 for 16-bit input."
_MEAN_TERM = "The term in `sum(x - mean)` is kept, as in the prototype; some kernels drop it."


@operator(
    "LayerNormGrad",
    inputs=[*_gradient_inputs("variance"), _GAMMA],
    outputs=_GRADIENTS,
    infer=_gradients_infer,
    grade=Grade.CONFIRMED,
    choices=[_FIXED_EPSILON, _MEAN_TERM],
)
def _layer_norm_grad(dy: Array, x: Array, variance: Array, mean: Array, gamma: Array) -> Three:
    """The gradients of LayerNorm with respect to `x`, `gamma` and `beta`.

    Note the order: `variance`, then `mean`. The shapes give the axes: groups begin where `mean`
    first differs from `x`, and `gamma` spans the last axes. With `d = x - mean`, `g = dy * gamma`,
    `r = (variance + 1e-12)**-0.5`, and averages over a group:

        v = -r**3 * avg(g * d)
        pd_x = g * r + v * d - r * avg(g) - v * avg(d)
        pd_gamma = sum(dy * d * r);  pd_beta = sum(dy)
    """
    return _layer_norm_grad_v3(dy, x, _rstd(variance), mean, gamma)


@operator(
    "LayerNormGradV3",
    inputs=[*_gradient_inputs("rstd"), _GAMMA],
    outputs=_GRADIENTS,
    attrs=[Attr("output_mask", Kind.BOOLS, None, Check("have 3 entries", lambda x: len(x) == 3))],
    infer=lambda dy, x, rstd, mean, gamma, **_: _gradients_infer(dy, x, rstd, mean, gamma, "rstd"),
    choices=[_MEAN_TERM, "Every output is computed, whatever `output_mask` says."],
    grade=Grade.PEER,
)
def _layer_norm_grad_v3(
    dy: Array, x: Array, rstd: Array, mean: Array, gamma: Array, **_: Any
) -> Three:
    """LayerNormGrad from the `rstd` of LayerNormV3 or V4, in place of the variance."""
    return _pd_x(dy, x, rstd, mean, gamma), *_pd_parameters(dy, x, rstd, mean, gamma.ndim)


@operator(
    "LayerNormXBackprop",
    inputs=[*_gradient_inputs("variance"), _GAMMA],
    outputs=_GRADIENTS[:1],
    infer=lambda *inputs: _gradients_infer(*inputs)[0],
    grade=Grade.CONFIRMED,
    choices=[_FIXED_EPSILON, _MEAN_TERM],
)
def _layer_norm_x_backprop(
    dy: Array, x: Array, variance: Array, mean: Array, gamma: Array
) -> Array:
    """The first output of LayerNormGrad."""
    return _pd_x(dy, x, _rstd(variance), mean, gamma)


def _beta_gamma_infer(
    dy: TensorSpec, x: TensorSpec, variance: TensorSpec, mean: TensorSpec, *, shape_gamma: Ints
) -> tuple[TensorSpec, ...]:
    shape = _gradient_shape(dy, x, variance, mean, "variance")
    _require_suffix("shape_gamma", shape_gamma, x.with_shape(shape))
    return (TensorSpec(shape_gamma, float32),) * 2


@operator(
    "LayerNormBetaGammaBackprop",
    inputs=_gradient_inputs("variance"),
    outputs=[Output("pd_gamma", (float32,)), Output("pd_beta", (float32,))],
    attrs=[
        Attr(
            "shape_gamma",
            Kind.INTS,
            check=Check("have no negative entry", lambda dims: min(dims, default=0) >= 0),
        )
    ],
    infer=_beta_gamma_infer,
    grade=Grade.CONFIRMED,
    choices=[_FIXED_EPSILON],
)
def _layer_norm_beta_gamma_backprop(
    dy: Array, x: Array, variance: Array, mean: Array, *, shape_gamma: Ints
) -> tuple[Array, Array]:
    """The last two outputs of LayerNormGrad, for a `gamma` of `shape_gamma`, always in float32."""
    return _pd_parameters(dy, x, _rstd(variance), mean, len(shape_gamma))
