"""The gradients of the activation functions."""

from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Kind, above
from gelite.core.dtypes import COMPLEXES, DEVICE_FLOATS, FLOATS, REALS, Array
from gelite.core.formula import fma
from gelite.core.operator import Grade
from gelite.ops.elementwise.activations import ELU_ATTRS, FAST_GELU_SLOPE, gelu_slope, sigmoid
from gelite.ops.elementwise.declaration import elementwise


def _conjugated(y: Array, complex_conj: bool) -> Array:
    return y.conj() if complex_conj and y.dtype.kind == "c" else y


def _sigmoid_gradient(y: Array, dy: Array, complex_conj: bool) -> Any:
    y = _conjugated(y, complex_conj)
    return dy * y * (1 - y)


def _tanh_gradient(y: Array, dy: Array, complex_conj: bool) -> Any:
    y = _conjugated(y, complex_conj)
    return dy * fma(-y, y, 1)


def _fast_gelu_grad(dy: Array, x: Array) -> Any:
    scaled = FAST_GELU_SLOPE * x
    gate = sigmoid(scaled)
    return dy * (gate + x * (gate * sigmoid(-scaled)) * FAST_GELU_SLOPE)


def _elu_gradient(
    grads: Array, x: Array, alpha: float, scale: float, input_scale: float, is_result: bool
) -> Any:
    curve = x + alpha * scale if is_result else alpha * scale * np.exp(input_scale * x)
    return grads * np.where(x <= 0, input_scale * curve, scale)


def _hard_sigmoid_gradient(grads: Array, x: Array, alpha: float, beta: float) -> Any:
    # The default alpha is a sixth cut short, and the corners are meant to be at -3 and 3.
    low, high = (float(np.float32(f"{(end - beta) / alpha:.6g}")) for end in (0, 1))
    return np.where((x > low) & (x < high), grads * alpha, 0)


elementwise(
    "ReluGrad",
    "gradients features",
    "`gradients` where `features`, the input or output of Relu, is positive; 0 elsewhere.",
    lambda gradients, features: np.where(features > 0, gradients, 0),
    REALS,
    output="backprops",
    grade=Grade.PEER,
)
elementwise(
    "LeakyReluGrad",
    "gradients features",
    "`gradients` where `features` is positive, and `negative_slope * gradients` elsewhere.",
    lambda gradients, features, negative_slope: np.where(
        features > 0, gradients, negative_slope * gradients
    ),
    output="backprops",
    attrs=[Attr("negative_slope", Kind.FLOAT, 0.0)],
    grade=Grade.PEER,
)
elementwise(
    "ThresholdGradV2D",
    "gradients features",
    "0 where `features <= threshold`, and `gradients` elsewhere.",
    lambda gradients, features, threshold: np.where(features <= threshold, 0, gradients),
    REALS,
    output="backprops",
    attrs=[Attr("threshold", Kind.FLOAT)],
    grade=Grade.PEER,
)
elementwise(
    "HardtanhGrad",
    "result grad",
    "`grad` where `result` lies strictly between `min_val` and `max_val`; 0 elsewhere.",
    lambda result, grad, min_val, max_val: np.where(
        (result <= min_val) | (result >= max_val), 0, grad
    ),
    attrs=[Attr("min_val", Kind.FLOAT, -1.0), Attr("max_val", Kind.FLOAT, 1.0)],
    grade=Grade.PEER,
)
elementwise(
    "HardSigmoidGrad",
    "grads input_x",
    "`alpha * grads` where `alpha * input_x + beta` lies strictly between 0 and 1; 0 elsewhere.",
    _hard_sigmoid_gradient,
    attrs=[Attr("alpha", Kind.FLOAT, 0.16666666, above(0)), Attr("beta", Kind.FLOAT, 0.5)],
    choices=["The two ends are rounded to six digits, which by default puts them at -3 and 3."],
    grade=Grade.PEER,
)
elementwise(
    "HardSwishGrad",
    "grad x",
    "`grad` times the derivative of HardSwish at `x`, which is 0 at -3 and 1 at 3.",
    lambda grad, x: np.where(x <= -3, 0, np.where(x < 3, grad * fma(x, 1 / 3, 0.5), grad)),
    grade=Grade.PEER,
)
elementwise(
    "GeluGrad",
    "dy x y",
    "`dy` times the derivative of Gelu at `x`. Gelu's output `y` is not read.",
    lambda dy, x, y: np.broadcast_arrays(dy * gelu_slope(x), y)[0],
    formula=lambda dy, x, y: dy * gelu_slope(x),
    output="z",
    grade=Grade.PEER,
)
elementwise(
    "FastGeluGrad",
    "dy x",
    "`dy` times the derivative of FastGelu at `x`.",
    _fast_gelu_grad,
    DEVICE_FLOATS,
    output="z",
    grade=Grade.CONFIRMED,
)
elementwise(
    "EluGradV2",
    "grads activations",
    "`grads` times the derivative of Elu, from its input or, with `is_result`, from its output.",
    _elu_gradient,
    attrs=[*ELU_ATTRS, Attr("is_result", Kind.BOOL, False)],
    grade=Grade.PEER,
)
elementwise(
    "LogSigmoidGrad",
    "grads features",
    "`grads * sigmoid(-features)`, for LogSigmoid's input `features`.",
    lambda grads, features: grads * sigmoid(-features),
    output="backprops",
    grade=Grade.PEER,
)
for _name, _formula, _reference in [
    ("Sigmoid", "dy * y * (1 - y)", _sigmoid_gradient),
    ("Tanh", "dy * (1 - y * y)", _tanh_gradient),
]:
    elementwise(
        f"{_name}Grad",
        "y dy",
        f"`{_formula}`, for {_name}'s output `y`, which `complex_conj` conjugates first.",
        _reference,
        (*FLOATS, *COMPLEXES),
        output="z",
        attrs=[Attr("complex_conj", Kind.BOOL, False)],
        grade=Grade.PEER,
    )
