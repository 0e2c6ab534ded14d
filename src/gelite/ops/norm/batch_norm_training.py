"""Batch normalisation as PyTorch trains it, in the pieces that its exports use."""

import math
from typing import Any

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import NOT_NEGATIVE, POSITIVE, Bounds
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, float32
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    broadcast_shape,
    common_shape,
    dims_agree,
    require_broadcasts_to,
    require_min_rank,
)
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.norm.batch_norm import channel_axes
from gelite.ops.operands import with_dim

_LAYOUT = Attr(
    "data_format",
    Kind.STRING,
    "NCHW",
    one_of("NCHW", "NHWC", "NCL", "NCDHW", "NDHWC"),
    from_context=True,
)
_ATTRS = [Attr("epsilon", Kind.FLOAT, 0.0001), _LAYOUT]
_EPSILON = Attr("epsilon", Kind.FLOAT, 1e-5)
_TRAINING = Attr("is_training", Kind.BOOL, True)
_GRADS = [Input("grads", DEVICE_FLOATS), Input("x", like="grads")]
_ANY_SHAPE = "A parameter may have any shape that holds one number for each channel."


def _parameter(name: str, domain: Bounds | None = None) -> Input:
    return Input(name, DEVICE_FLOATS, domain=domain)


_STATISTICS = [_parameter("batch_mean"), _parameter("batch_variance", NOT_NEGATIVE)]
_RUNNING = [_parameter("running_mean"), _parameter("running_var", NOT_NEGATIVE)]


def _checked(
    data_format: str, tensors: dict[str, TensorSpec], **parameters: TensorSpec
) -> TensorSpec:
    """The spec that `tensors` share, once each parameter is known to fit its channels."""
    name, first = next(iter(tensors.items()))
    require_min_rank(name, first, 2)
    shape = common_shape(**tensors)
    channels = shape[channel_axes(len(shape), data_format)[0]]
    for name, spec in parameters.items():
        if not dims_agree(spec.size, channels):
            raise ArgumentError(
                f"{name} must have a number for each of {channels} channels, got shape {spec.shape}"
            )
    return first.with_shape(shape)


class _Channels:
    """Moves between tensors like `x`, and parameters."""

    def __init__(self, x: Traced, data_format: str) -> None:
        (axis,) = channel_axes(x.rank, data_format)
        self._shape = with_dim((1,) * x.rank, axis, x.shape[axis])
        self.others = with_dim(tuple(range(x.rank)), axis)
        self.count = math.prod(with_dim(x.shape, axis))

    def aligned(self, *parameters: Traced) -> list[Traced]:
        return [op.Reshape(each, self._shape) for each in parameters]

    def total(self, terms: Traced) -> Any:
        return op.ReduceSum(terms, self.others, keep_dims=True)

    def input_gradient(
        self, dy: Traced, centred: Traced, rstd: Traced, scale: Traced, *sums: Traced
    ) -> Any:
        """`sums` are the gradients of the scale and of the offset."""
        tilt, shift = (each / self.count for each in sums)
        return (dy - shift - centred * (tilt * rstd)) * (scale * rstd)


def _shaped(parameter: Traced, like: Traced) -> Any:
    return op.Reshape(parameter, like.shape)


def _forward_infer(
    x: TensorSpec,
    weight: TensorSpec,
    bias: TensorSpec,
    mean: TensorSpec,
    variance: TensorSpec,
    *,
    data_format: str,
    **_: Any,
) -> list[TensorSpec]:
    y = _checked(
        data_format, {"x": x}, weight=weight, bias=bias, running_mean=mean, running_var=variance
    )
    saved = mean.with_dtype(float32)
    return [y, mean.with_shape(mean.shape), variance.with_shape(variance.shape), saved, saved]


@composed(
    "BatchNormV3",
    inputs=[Input("x", DEVICE_FLOATS), _parameter("weight"), _parameter("bias"), *_RUNNING],
    outputs=[
        Output("y", like="x"),
        *(Output(port.name, like=port.name) for port in _RUNNING),
        *(Output(name, (float32,)) for name in ("save_mean", "save_rstd")),
    ],
    attrs=[_EPSILON, Attr("momentum", Kind.FLOAT, 0.1), _TRAINING, _LAYOUT],
    infer=_forward_infer,
    choices=[
        "The running statistics come back as new tensors, and the inputs stay as they are.",
        "The saved ones are those that were used, in training or not, as float32.",
        _ANY_SHAPE,
    ],
    grade=Grade.PEER,
)
def batch_norm_v3(
    x: Traced,
    weight: Traced,
    bias: Traced,
    mean: Traced,
    variance: Traced,
    *,
    epsilon: float,
    momentum: float,
    is_training: bool,
    data_format: str,
) -> Any:
    """PyTorch's batch norm: `y = weight * (x - save_mean) * save_rstd + bias`.

    In training, the saved ones are the batch's mean and `1 / sqrt(biased variance + epsilon)`,
    and each running one moves by `momentum` towards the mean or the unbiased variance.
    """
    vectors = [op.Reshape(each, [each.spec.size]) for each in (weight, bias, mean, variance)]
    if not is_training:
        y = op.BNInfer(x, *vectors, epsilon=epsilon, data_format=data_format)
        return y, mean, variance, mean, _shaped(op.Rsqrt(variance + epsilon), mean)
    (axis,) = channel_axes(x.rank, data_format)
    planes = (math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]), 1)
    y, new_mean, new_variance, _, biased = op.outputs(
        "FusedBatchNormV2", op.Reshape(x, planes), *vectors[:2], epsilon=epsilon, data_format="NCHW"
    )
    pairs = ((mean, new_mean), (variance, new_variance))
    running = (op.Lerp(old, _shaped(new, old), momentum) for old, new in pairs)
    return (
        _shaped(y, x),
        *running,
        _shaped(new_mean, mean),
        _shaped(op.Rsqrt(biased + epsilon), mean),
    )


def _backward_infer(
    dy: TensorSpec, x: TensorSpec, *parameters: TensorSpec, data_format: str, **_: Any
) -> list[TensorSpec]:
    names = ("weight", "running_mean", "running_var", "save_mean", "save_rstd")
    dx = _checked(data_format, {"dy": dy, "x": x}, **dict(zip(names, parameters, strict=True)))
    return [dx, *[parameters[0].with_shape(parameters[0].shape)] * 2]


@composed(
    "BatchNormGradV3",
    inputs=[
        Input("dy", DEVICE_FLOATS),
        Input("x", like="dy"),
        _parameter("weight"),
        *_RUNNING,
        _parameter("save_mean"),
        _parameter("save_rstd", POSITIVE),
    ],
    outputs=[
        Output("dx", like="dy"),
        Output("dweight", like="weight"),
        Output("dbias", like="weight"),
    ],
    attrs=[_TRAINING, _EPSILON, _LAYOUT],
    infer=_backward_infer,
    choices=[_ANY_SHAPE],
    grade=Grade.PEER,
)
def batch_norm_gradient(
    dy: Traced,
    x: Traced,
    weight: Traced,
    *statistics: Traced,
    is_training: bool,
    epsilon: float,
    data_format: str,
) -> Any:
    """The gradients of BatchNormV3's `x`, `weight` and `bias`.

    With `n = (x - mean) * rstd`, `dweight` and `dbias` sum `dy * n` and `dy` by channel. In
    training, `dx` is `weight * rstd * (dy - avg(dy) - n * avg(dy * n))`, from the saved statistics.
    Otherwise it is `weight * rstd * dy`, from the running ones.
    """
    channels = _Channels(x, data_format)
    scale, mean, spread = channels.aligned(
        weight, *(statistics[2:] if is_training else statistics[:2])
    )
    rstd = spread if is_training else op.Rsqrt(spread + epsilon)
    sums = channels.total((x - mean) * dy) * rstd, channels.total(dy)
    dx = (
        channels.input_gradient(dy, x - mean, rstd, scale, *sums)
        if is_training
        else dy * (scale * rstd)
    )
    return dx, *(_shaped(each, weight) for each in sums)


def _update_infer(
    grads: TensorSpec,
    x: TensorSpec,
    mean: TensorSpec,
    variance: TensorSpec,
    *,
    data_format: str,
    epsilon: float,
) -> list[TensorSpec]:
    _checked(data_format, {"grads": grads, "x": x}, batch_mean=mean, batch_variance=variance)
    return [mean.with_dtype(float32)] * 2


@composed(
    "BNTrainingUpdateGrad",
    inputs=[*_GRADS, *_STATISTICS],
    outputs=[Output(name, (float32,)) for name in ("diff_scale", "diff_offset")],
    attrs=_ATTRS,
    infer=_update_infer,
    choices=[_ANY_SHAPE],
    grade=Grade.PEER,
)
def parameter_gradients(
    grads: Traced,
    x: Traced,
    batch_mean: Traced,
    batch_variance: Traced,
    *,
    epsilon: float,
    data_format: str,
) -> Any:
    """A batch norm's gradients of its scale and offset.

    They are each channel's sums of `grads * (x - batch_mean) / sqrt(batch_variance + epsilon)`, and
    of `grads`.
    """
    channels = _Channels(x, data_format)
    mean, variance = channels.aligned(batch_mean, batch_variance)
    moment = channels.total((x - mean) * grads) * op.Rsqrt(variance + epsilon)
    return _shaped(moment, batch_mean), _shaped(channels.total(grads), batch_mean)


@variant("BN3DTrainingUpdateGrad", of="BNTrainingUpdateGrad", attrs=_ATTRS)
def _for_volumes(*inputs: TensorSpec, **attrs: Any) -> Any:
    """BNTrainingUpdateGrad under its name for volumes."""
    return inputs, attrs


def _reduce_infer(
    grads: TensorSpec, x: TensorSpec, *parameters: TensorSpec, data_format: str, epsilon: float
) -> TensorSpec:
    names = ("diff_scale", "diff_offset", "scale", "batch_mean", "batch_variance")
    return _checked(
        data_format, {"grads": grads, "x": x}, **dict(zip(names, parameters, strict=True))
    )


@composed(
    "BNTrainingReduceGrad",
    inputs=[*_GRADS, *map(_parameter, ("diff_scale", "diff_offset", "scale")), *_STATISTICS],
    outputs=[Output("y", like="grads")],
    attrs=_ATTRS,
    infer=_reduce_infer,
    choices=[_ANY_SHAPE],
    grade=Grade.PEER,
)
def input_gradient(
    grads: Traced, x: Traced, *parameters: Traced, epsilon: float, data_format: str
) -> Any:
    """A training batch norm's gradient of `x`, given BNTrainingUpdateGrad's results.

    With `r = 1 / sqrt(batch_variance + epsilon)` and `n` values a channel, it is
    `scale * r * (grads - diff_offset / n - (x - batch_mean) * r * diff_scale / n)`.
    """
    channels = _Channels(x, data_format)
    *sums, scale, mean, variance = channels.aligned(*parameters)
    return channels.input_gradient(grads, x - mean, op.Rsqrt(variance + epsilon), scale, *sums)


@composed(
    "BNInferGrad",
    inputs=[_GRADS[0], _parameter("scale"), _STATISTICS[1]],
    outputs=[Output("x_backprop", like="grads")],
    attrs=_ATTRS,
    infer=lambda grads, scale, variance, data_format, epsilon: _checked(
        data_format, {"grads": grads}, scale=scale, batch_variance=variance
    ),
    choices=[_ANY_SHAPE],
    grade=Grade.PEER,
)
def inference_gradient(grads: Traced, *parameters: Traced, epsilon: float, data_format: str) -> Any:
    """The gradient of BNInfer's `x`: `grads * scale / sqrt(batch_variance + epsilon)`."""
    scale, variance = _Channels(grads, data_format).aligned(*parameters)
    return grads * (scale * op.Rsqrt(variance + epsilon))


def _sync_reduce_infer(
    sum_dy: TensorSpec, products: TensorSpec, mean: TensorSpec, invert_std: TensorSpec
) -> list[TensorSpec]:
    shape = broadcast_shape(sum_dy=sum_dy, sum_dy_dx_pad=products, mean=mean)
    require_broadcasts_to("invert_std", invert_std, shape, "the others")
    return [sum_dy.with_shape(shape)] * 2


@composed(
    "SyncBatchNormBackwardReduce",
    inputs=[
        *map(_parameter, ("sum_dy", "sum_dy_dx_pad", "mean")),
        _parameter("invert_std", POSITIVE),
    ],
    outputs=[Output(name, like="sum_dy") for name in ("sum_dy_xmu", "y")],
    infer=_sync_reduce_infer,
    grade=Grade.PEER,
)
def synchronized_sums(
    sum_dy: Traced, sum_dy_dx_pad: Traced, mean: Traced, invert_std: Traced
) -> Any:
    """The rest of `batch_norm_backward_reduce`, from each channel's sums of `dy` and of `dy * x`.

    `sum_dy_xmu` is `sum_dy_dx_pad - sum_dy * mean`, and `y`, the weight's gradient, is that times
    `invert_std`.
    """
    centred = op.Sxpy(sum_dy_dx_pad, sum_dy, mean)
    return centred, centred * invert_std


_SYNC_PARAMETERS = ("mean", "invstd", "weight", "mean_dy", "mean_dy_xmu")


def _sync_infer(
    grad_output: TensorSpec, save_input: TensorSpec, *parameters: TensorSpec
) -> TensorSpec:
    named = dict(zip(_SYNC_PARAMETERS, parameters, strict=True))
    vectors = {name: spec for name, spec in named.items() if spec.rank == 1}
    y = _checked("NCHW", {"grad_output": grad_output, "save_input": save_input}, **vectors)
    for name in named.keys() - vectors:
        require_broadcasts_to(name, named[name], y.shape, "grad_output")
    return y


@composed(
    "SyncBatchNormBackwardElemt",
    inputs=[
        Input("grad_output", DEVICE_FLOATS),
        Input("save_input", like="grad_output"),
        *(_parameter(name, POSITIVE if name == "invstd" else None) for name in _SYNC_PARAMETERS),
    ],
    outputs=[Output("grad_input", like="grad_output")],
    infer=_sync_infer,
    choices=["A parameter that is a vector lies along axis 1, and any other broadcasts."],
    grade=Grade.PEER,
)
def synchronized_gradient(dy: Traced, x: Traced, *parameters: Traced) -> Any:
    """PyTorch's `batch_norm_backward_elemt`, from sums that were divided by their count.

    That is `invstd * weight` times
    `grad_output - mean_dy - (save_input - mean) * invstd**2 * mean_dy_xmu`.
    """
    channels = _Channels(x, "NCHW")
    mean, rstd, weight, shift, tilt = (
        channels.aligned(p)[0] if p.rank == 1 else p for p in parameters
    )
    return (dy - shift - (x - mean) * (rstd * rstd * tilt)) * (rstd * weight)
