"""The normalisations of language models: after a residual sum, and the gradient of RmsNorm."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.domains import POSITIVE
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, Array, float32, float64, round_to
from gelite.core.rules import common_shape, require_shape
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.norm.layer_norm import group_mean, normalize, rms_norm, statistics_of

_EPSILON = Attr("epsilon", Kind.FLOAT, 1e-6)


def _gamma(like: str) -> Input:
    return Input("gamma", like=like, also=(float32,))


def _add_rms_norm_infer(
    x1: TensorSpec, x2: TensorSpec, gamma: TensorSpec, *, epsilon: float
) -> tuple[TensorSpec, ...]:
    x = x1.with_shape(common_shape(x1=x1, x2=x2))
    return x, statistics_of(x, gamma), x


@operator(
    "AddRmsNorm",
    inputs=[Input("x1", DEVICE_FLOATS), Input("x2", like="x1"), _gamma("x1")],
    outputs=[Output("y", like="x1"), Output("rstd", (float32,)), Output("x", like="x1")],
    attrs=[_EPSILON],
    infer=_add_rms_norm_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=["`x * rstd` is not rounded before `gamma`; a device may differ in the last bit."],
)
def _add_rms_norm(x1: Array, x2: Array, gamma: Array, *, epsilon: float) -> tuple[Array, ...]:
    """RmsNorm of `x = x1 + x2`, which is rounded to its dtype first."""
    x = round_to(x1.astype(float64, order="C") + x2.astype(float64, order="C"), x1.dtype)
    return *rms_norm(x.astype(float64), gamma.astype(float64), epsilon=epsilon), x


def _add_layer_norm_infer(
    x1: TensorSpec,
    x2: TensorSpec,
    gamma: TensorSpec,
    beta: TensorSpec,
    bias: TensorSpec | None,
    **attrs: Any,
) -> tuple[TensorSpec, ...]:
    x = TensorSpec(common_shape(x1=x1, x2=x2), x1.dtype if x1.dtype == x2.dtype else float32)
    statistics = statistics_of(x, gamma)
    require_shape("beta", beta, gamma.shape, "gamma")
    if bias:
        require_shape(
            "bias", bias, *((x.shape, "x1") if bias.rank == x.rank else (gamma.shape, "gamma"))
        )
    return x, statistics, statistics, x


@operator(
    "AddLayerNorm",
    inputs=[
        *(Input(name, DEVICE_FLOATS) for name in ("x1", "x2", "gamma", "beta")),
        Input("bias", DEVICE_FLOATS, optional=True),
    ],
    outputs=[
        Output("y", like="x1", also=(float32,)),
        *(Output(name, (float32,)) for name in ("mean", "rstd")),
        Output("x", like="x1", also=(float32,)),
    ],
    attrs=[Attr("epsilon", Kind.FLOAT, 1e-5), Attr("additional_output", Kind.BOOL, False)],
    infer=_add_layer_norm_infer,
    grade=Grade.CONFIRMED,
    choices=[
        "`bias`, with the shape of `gamma` or of `x1`, joins the sum.",
        "The statistics are those of the sum before it is rounded.",
        "`x` is filled whatever `additional_output` says.",
        "`y` and `x` are float32 if `x1` and `x2` differ in dtype.",
    ],
)
def _add_layer_norm(
    x1: Array,
    x2: Array,
    gamma: Array,
    beta: Array,
    bias: Array | None,
    *,
    epsilon: float,
    additional_output: bool,
) -> tuple[Array, ...]:
    """LayerNormV3 of `x = x1 + x2 + bias`, over the axes of `gamma`."""
    x = x1 + x2 if bias is None else x1 + x2 + bias
    normalized, mean, variance = normalize(x, -gamma.ndim, epsilon)
    return normalized * gamma + beta, mean, 1 / np.sqrt(variance + epsilon), x


def _rms_norm_grad_infer(
    dy: TensorSpec, x: TensorSpec, rstd: TensorSpec, gamma: TensorSpec
) -> tuple[TensorSpec, ...]:
    dx = x.with_shape(common_shape(x=x, dy=dy))
    rows = statistics_of(dx, gamma).shape
    require_shape("rstd", rstd, rows[: max(rstd.rank, x.rank - gamma.rank)], "the rows of x")
    return dx, gamma.with_dtype(float32)


@operator(
    "RmsNormGrad",
    inputs=[
        Input("dy", DEVICE_FLOATS),
        Input("x", like="dy"),
        Input("rstd", (float32,), domain=POSITIVE),
        _gamma("dy"),
    ],
    outputs=[Output("dx", like="dy"), Output("dgamma", (float32,))],
    infer=_rms_norm_grad_infer,
    grade=Grade.CONFIRMED,
)
def _rms_norm_grad(dy: Array, x: Array, rstd: Array, gamma: Array) -> tuple[Array, Array]:
    """The gradients of RmsNorm. With `n = x * rstd` and `g = dy * gamma`, `dx` is
    `rstd * (g - n * mean(g * n))`, and `dgamma` the sum of `dy * n` over the rows."""
    rstd = rstd.reshape(rstd.shape + (1,) * (x.ndim - rstd.ndim))
    n, g = x * rstd, dy * gamma
    dx = rstd * (g - n * group_mean(g * n, -gamma.ndim))
    return dx, (dy * n).sum(tuple(range(x.ndim - gamma.ndim)))


def _fused_infer(x: TensorSpec, gamma: TensorSpec, *, epsilon: float) -> TensorSpec:
    statistics_of(x, gamma)
    return x.with_shape(x.shape)


@operator(
    "RmsNorm",
    inputs=[Input("x", DEVICE_FLOATS), Input("gamma", like="x")],
    outputs=[Output("y", like="x")],
    attrs=[_EPSILON],
    infer=_fused_infer,
    widen=False,
    generation=Generation.FUSED,
    grade=Grade.PEER,
)
def _fused_rms_norm(x: Array, gamma: Array, *, epsilon: float) -> Any:
    """RmsNorm as Llama writes it: `x * rstd` is rounded to the dtype before it meets `gamma`."""
    normalized, _ = rms_norm(x.astype(float64, order="C"), np.ones(gamma.shape), epsilon=epsilon)
    return round_to(normalized, x.dtype).astype(float64) * gamma.astype(float64)
