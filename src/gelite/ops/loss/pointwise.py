"""Losses that compare two tensors element by element, and their gradients."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, above, at_least
from gelite.core.declaration.domains import FRACTION
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, FLOATS, Array
from gelite.core.rules import broadcast_shape, common_shape, require_broadcasts_to
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.elementwise.activations import sigmoid
from gelite.ops.loss.reduction import REDUCTION, reduced_loss

# What keeps binary cross-entropy, and its gradient, finite at probabilities of 0 and 1.
LOG_FLOOR = -100.0
VARIANCE_FLOOR = 1e-12

_PAIR = [Input("predict", FLOATS), Input("label", like="predict")]


def _alike(first: str, *others: str, output: str) -> dict[str, Any]:
    """The ports and the rule of an operator whose tensors share one shape and dtype."""

    def infer(*specs: TensorSpec, **_: float) -> TensorSpec:
        return specs[0].with_shape(common_shape(**dict(zip((first, *others), specs, strict=True))))

    rest = (Input(x, like=first, domain=FRACTION if x == "target" else None) for x in others)
    return {
        "inputs": [Input(first, DEVICE_FLOATS), *rest],
        "outputs": [Output(output, like=first)],
        "infer": infer,
    }


@operator(
    "SigmoidCrossEntropyWithLogits",
    **_alike("predict", "target", output="loss"),
    grade=Grade.CONFIRMED,
)
def sigmoid_cross_entropy(predict: Array, target: Array) -> Any:
    """`max(p, 0) - p * t + log(1 + exp(-|p|))`, for logits `p` and targets `t` of one shape.

    For `t` in [0, 1], a logit of +inf gives NaN, and -inf gives +inf, or NaN if `t` is 0.

    >>> ops.SigmoidCrossEntropyWithLogits([-120.0, 120.0], [1, 1])
    array([120.,   0.], dtype=float32)
    """
    return np.maximum(predict, 0) - predict * target + np.log1p(np.exp(-np.abs(predict)))


@operator(
    "SigmoidCrossEntropyWithLogitsGrad",
    **_alike("predict", "target", "dout", output="gradient"),
    grade=Grade.CONFIRMED,
)
def sigmoid_cross_entropy_grad(predict: Array, target: Array, dout: Array) -> Any:
    """`(sigmoid(predict) - target) * dout`, for three tensors of one shape."""
    return (sigmoid(predict) - target) * dout


@operator(
    "SmoothL1Loss",
    **_alike("predict", "label", output="loss"),
    attrs=[Attr("sigma", Kind.FLOAT, 1.0, at_least(0))],
    grade=Grade.CONFIRMED,
)
def smooth_l1(predict: Array, label: Array, *, sigma: float) -> Any:
    """`d**2 / (2 * sigma)` where `|d| < sigma`, else `|d| - sigma / 2`, for `d = predict - label`.

    So `sigma` is PyTorch's `beta`, not Caffe's `sigma`. The inputs have one shape.

    >>> ops.SmoothL1Loss([0.5, -3.0], [0, 0])
    array([0.125, 2.5  ], dtype=float32)
    """
    distance = np.abs(predict - label)
    return np.where(distance < sigma, 0.5 * distance**2 / sigma, distance - 0.5 * sigma)


@operator(
    "SmoothL1LossGrad",
    **_alike("predict", "label", "dout", output="gradient"),
    attrs=[Attr("sigma", Kind.FLOAT, 1.0, above(0))],
    grade=Grade.CONFIRMED,
    choices=["16-bit floats are computed in float32, although the device does not widen them."],
)
def smooth_l1_grad(predict: Array, label: Array, dout: Array, *, sigma: float) -> Any:
    """`clip(predict - label, -sigma, sigma) / sigma * dout`, for three tensors of one shape."""
    return np.clip(predict - label, -sigma, sigma) / sigma * dout


def _mse_infer(predict: TensorSpec, label: TensorSpec, *, reduction: str) -> TensorSpec:
    shape = broadcast_shape(predict=predict, label=label)
    return predict.with_shape(shape if reduction == "none" else ())


@operator(
    "MseLoss",
    inputs=_PAIR,
    outputs=[Output("y", like="predict")],
    attrs=[REDUCTION],
    infer=_mse_infer,
    grade=Grade.PEER,
)
def mse_loss(predict: Array, label: Array, *, reduction: str) -> Any:
    """`(predict - label) ** 2`, or its mean or sum. The inputs broadcast.

    The mean of no elements is NaN.
    """
    return reduced_loss(np.square(predict - label), reduction)


def _mse_grad_infer(
    predict: TensorSpec, label: TensorSpec, dout: TensorSpec, *, reduction: str
) -> TensorSpec:
    shape = broadcast_shape(predict=predict, label=label)
    if dout.size != 1:
        require_broadcasts_to("dout", dout, shape, "predict")
    return predict.with_shape(shape)


@operator(
    "MseLossGrad",
    inputs=[*_PAIR, Input("dout", like="predict")],
    outputs=[Output("y", like="predict")],
    attrs=[REDUCTION],
    infer=_mse_grad_infer,
    grade=Grade.PEER,
)
def mse_loss_grad(predict: Array, label: Array, dout: Array, *, reduction: str) -> Any:
    """`2 * (predict - label) * dout`, divided by the number of elements for the mean."""
    gradient = 2 * (predict - label) * (dout.reshape(()) if dout.size == 1 else dout)
    return gradient / (gradient.size if reduction == "mean" else 1)


def _binary_infer(
    x: TensorSpec, y: TensorSpec, weight: TensorSpec | None, *, reduction: str
) -> TensorSpec:
    shape = common_shape(x=x, y=y, weight=weight)
    return x.with_shape(shape if reduction == "none" else ())


_PROBABILITIES = [Input("x", DEVICE_FLOATS, domain=FRACTION), Input("y", like="x", domain=FRACTION)]
_WEIGHT = Input("weight", like="x", optional=True)


@operator(
    "BinaryCrossEntropy",
    inputs=[*_PROBABILITIES, _WEIGHT],
    outputs=[Output("output", like="x")],
    attrs=[REDUCTION],
    infer=_binary_infer,
    grade=Grade.CONFIRMED,
    choices=["Logarithms stop at -100, as on newer chips; older ones stop at log(1e-12)."],
)
def binary_cross_entropy(x: Array, y: Array, weight: Array | None, *, reduction: str) -> Any:
    """`-(y * log(x) + (1 - y) * log(1 - x)) * weight`, or its mean or sum.

    The inputs have one shape. Each logarithm is at least -100, and an `x` outside [0, 1] gives
    NaN. The mean divides by the number of elements, not by the sum of the weights.

    >>> ops.BinaryCrossEntropy([0.0, 0.0], [0, 1])
    array(50., dtype=float32)
    """
    loss = 0 - y * np.maximum(np.log(x), LOG_FLOOR) - (1 - y) * np.maximum(np.log1p(-x), LOG_FLOOR)
    return reduced_loss(loss if weight is None else loss * weight, reduction)


def _binary_grad_infer(
    x: TensorSpec,
    y: TensorSpec,
    grad_output: TensorSpec,
    weight: TensorSpec | None,
    *,
    reduction: str,
) -> TensorSpec:
    shape = common_shape(x=x, y=y)
    require_broadcasts_to("grad_output", grad_output, shape, "x")
    if weight:
        require_broadcasts_to("weight", weight, shape, "x")
    return x.with_shape(shape)


@operator(
    "BinaryCrossEntropyGrad",
    inputs=[*_PROBABILITIES, Input("grad_output", like="x"), _WEIGHT],
    outputs=[Output("output", like="x")],
    attrs=[REDUCTION],
    infer=_binary_grad_infer,
    grade=Grade.CONFIRMED,
)
def binary_cross_entropy_grad(
    x: Array, y: Array, grad_output: Array, weight: Array | None, *, reduction: str
) -> Any:
    """`grad_output * (x - y) / max(x * (1 - x), 1e-12) * weight`, over `size(x)` for the mean.

    `grad_output` and `weight` broadcast to `x`, whose shape the output has for every `reduction`.
    """
    gradient = grad_output * (x - y) / np.maximum(x * (1 - x), VARIANCE_FLOOR)
    if weight is not None:
        gradient = gradient * weight
    return gradient / (x.size if reduction == "mean" else 1)
