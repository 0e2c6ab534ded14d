"""LayerNorm, RmsNorm and GroupNorm with a step before or after them."""

from typing import Any

from gelite.core.declaration.attributes import Attr, Kind, at_least
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import POSITIVE
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import variant
from gelite.core.declaration.schema import Output
from gelite.core.dtypes import DEVICE_FLOATS, HALVES, float32
from gelite.core.errors import ArgumentError
from gelite.core.rules import like_first, require_min_rank
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.norm.layer_norm import statistics_of
from gelite.ops.parts import as_rows, filled, require_alike, require_dims, reshaped, summed
from gelite.ops.ports import alike, attributes, each_of, outputs_like, outputs_of

_EPSILON = attributes(epsilon=1e-6)


@composed(
    "GemmaRmsNorm",
    inputs=alike("x gamma", DEVICE_FLOATS),
    outputs=[Output("y", like="x"), *outputs_of("rstd", float32)],
    attrs=_EPSILON,
    grade=Grade.PEER,
)
def _gemma_rms_norm(x: Traced, gamma: Traced, *, epsilon: float) -> Any:
    """RmsNorm with `1 + gamma` for `gamma`."""
    return op.outputs("RmsNorm", x, gamma + 1, epsilon=epsilon)


@variant(
    "InplaceAddRmsNorm",
    of="AddRmsNorm",
    outputs=[Output("x1", like="x1"), Output("rstd", (float32,)), Output("x2", like="x1")],
    attrs=_EPSILON,
    choices=["The results are new tensors, where the device overwrites `x1` and `x2`."],
)
def _inplace_add_rms_norm(*inputs: TensorSpec, **attrs: float) -> Any:
    """AddRmsNorm, whose norm is called `x1` and whose sum is called `x2`."""
    return inputs, attrs


@composed(
    "AddRmsNormCast",
    inputs=alike("x1 x2 gamma", HALVES),
    outputs=[
        *outputs_of("y1", float32),
        Output("y2", like="x1"),
        *outputs_of("rstd", float32),
        Output("x", like="x1"),
    ],
    attrs=_EPSILON,
    grade=Grade.CONFIRMED,
)
def _add_rms_norm_cast(*inputs: Traced, epsilon: float) -> Any:
    """AddRmsNorm, with its result also in float32."""
    y, rstd, x = op.outputs("AddRmsNorm", *inputs, epsilon=epsilon)
    return y, y, rstd, x


def _blended(x: Traced, gx: Traced, alpha: float) -> Traced:
    require_alike(x=x, gx=gx)
    return op.Axpy(gx, x, alpha=alpha)


@composed(
    "DeepNorm",
    inputs=alike("x gx beta gamma", DEVICE_FLOATS),
    outputs=[*outputs_of("mean rstd", float32), Output("y", like="x")],
    attrs=attributes(alpha=0.3, epsilon=1e-6),
    grade=Grade.CONFIRMED,
)
def _deep_norm(
    x: Traced, gx: Traced, beta: Traced, gamma: Traced, *, alpha: float, epsilon: float
) -> Any:
    """The layer norm of `alpha * x + gx` over the axes of `gamma`, after its statistics."""
    blend = _blended(x, gx, alpha)
    y, mean, rstd = op.outputs("LayerNormV4", blend, gamma.shape, gamma, beta, epsilon=epsilon)
    return mean, rstd, y


@composed(
    "DeepNormGrad",
    inputs=[
        *alike("dy x gx gamma", DEVICE_FLOATS),
        *each_of("mean rstd", (float32,), rstd=POSITIVE),
    ],
    outputs=[*outputs_like("dx dgx", "dy"), *outputs_of("dbeta dgamma", float32)],
    attrs=attributes(alpha=0.3),
    grade=Grade.CONFIRMED,
)
def _deep_norm_gradient(
    dy: Traced, x: Traced, gx: Traced, gamma: Traced, mean: Traced, rstd: Traced, *, alpha: float
) -> Any:
    """The gradients of DeepNorm's four inputs."""
    require_alike(dy=dy, x=x)
    statistics = statistics_of(x.spec, gamma.spec).shape
    require_dims("mean", mean, *statistics)
    require_dims("rstd", rstd, *statistics)
    outer, inner = range(x.rank - gamma.rank), x.rank - gamma.rank
    h = (_blended(x, gx, alpha) - mean) * rstd
    weighted, column = dy * h, reshaped(gamma / max(gamma.spec.size, 1), gamma.spec.size, 1)
    first, second = (
        reshaped(op.MatMulV2(as_rows(each, inner), column), *statistics) for each in (dy, weighted)
    )
    dgx = (dy * gamma - first - h * second) * rstd
    return dgx * alpha, dgx, summed(dy, outer), summed(weighted, outer)


@composed(
    "AdaLayerNorm",
    inputs=alike("x scale shift weight? bias?", DEVICE_FLOATS),
    outputs=outputs_like("out", "x"),
    attrs=attributes(epsilon=1e-5),
    grade=Grade.PEER,
)
def _adaptive_layer_norm(
    x: Traced, scale: Traced, shift: Traced, *affine: Any, epsilon: float
) -> Traced:
    """The layer norm of `x` [B..., S, H] over its last axis, times `1 + scale`, plus `shift`.

    Those two are [B..., H] or [B..., 1, H].
    """
    require_min_rank("x", x.spec, 2)
    *batch, _, width = x.shape
    require_alike(scale=scale, shift=shift)
    require_dims("scale", scale, *batch, *[1] * (scale.rank == x.rank), width)
    y = op.LayerNormV4(x, [width], *affine, epsilon=epsilon)
    return y * (reshaped(scale, *batch, 1, width) + 1) + reshaped(shift, *batch, 1, width)


def _group_norm_infer(x: TensorSpec, *affine: TensorSpec | None, num_groups: int, **_: Any) -> Any:
    require_min_rank("x", x, 2)
    if x.shape[1] != UNKNOWN and x.shape[1] % num_groups:
        raise ArgumentError(f"num_groups must divide the {x.shape[1]} channels, got {num_groups}")
    statistics = next(filter(None, affine), x).with_shape((x.shape[0], num_groups))
    return like_first(x), statistics, statistics


@composed(
    "GroupNormSilu",
    inputs=alike("x gamma? beta?", DEVICE_FLOATS, (float32,)),
    outputs=[
        Output("y", like="x"),
        *(Output(x, like="x", also=(float32,)) for x in ("mean", "rstd")),
    ],
    attrs=[
        Attr("num_groups", Kind.INT, check=at_least(1)),
        *attributes(eps=1e-5, activate_silu=True),
    ],
    infer=_group_norm_infer,
    grade=Grade.PEER,
)
def _group_norm_silu(
    x: Traced, gamma: Traced | None, beta: Traced | None, *, activate_silu: bool, **attrs: Any
) -> Any:
    """GroupNormV2 of `x` [N, C, ...], and then `y * sigmoid(y)` if `activate_silu`.

    The statistics are [N, num_groups], in the dtype of `gamma`.
    """
    gamma, beta = (
        gamma or filled(x.shape[1:2], 1, x.dtype),
        beta or filled(x.shape[1:2], 0, x.dtype),
    )
    y, *statistics = op.outputs("GroupNormV2", x, gamma, beta, data_format="NCHW", **attrs)
    shape = x.shape[0], attrs["num_groups"]
    return op.Swish(y) if activate_silu else y, *(reshaped(each, *shape) for each in statistics)
