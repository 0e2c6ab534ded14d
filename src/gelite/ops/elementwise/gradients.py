"""The gradients of the activation functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, above
from gelite.core.declaration.domains import ANY, DIVISOR, FRACTION, Bounds, with_edge
from gelite.core.declaration.formula import fma
from gelite.core.declaration.operator import Grade
from gelite.core.dtypes import COMPLEXES, DEVICE_FLOATS, FLOATS, REALS, Array, int8, int32
from gelite.ops.elementwise.activations import (
    ELU_ATTRS,
    FAST_GELU_SLOPE,
    SELU_ALPHA,
    SELU_SCALE,
    gelu_slope,
    sigmoid,
    softplus,
)
from gelite.ops.elementwise.declaration import elementwise
from gelite.ops.elementwise.functions import erfc
from gelite.ops.ports import attributes, choice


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
        mixed=DEVICE_FLOATS,
        output="z",
        attrs=[Attr("complex_conj", Kind.BOOL, False)],
        grade=Grade.PEER,
    )


def _swish_slope(scaled: Array) -> Any:
    return sigmoid(scaled) * (1 + scaled * sigmoid(-scaled))


def _gelu_gradient(dy: Array, x: Array, approximate: str) -> Any:
    if approximate == "tanh":
        return dy * gelu_slope(x)
    return dy * (erfc(x / -math.sqrt(2)) / 2 + x * np.exp(x * x / -2) / math.sqrt(2 * math.pi))


def _mish_gradient(grad: Array, x: Array, tanhx: Array | None) -> Any:
    if tanhx is not None:
        return grad * fma(x * sigmoid(x), fma(-tanhx, tanhx, 1), tanhx)
    soft = softplus(x)  # 1 - tanh(soft) ** 2 would cancel for a large x
    return grad * (np.tanh(soft) + x * sigmoid(x) / np.square(np.cosh(soft)))


def _logit_gradient(x: Array, dy: Array, eps: float) -> Any:
    low, outside = (0, np.nan) if eps < 0 else (eps, 0)
    return np.where((x < low) | (x > 1 - low), outside, dy / (x * (1 - x)))


_SIGNED = Bounds((-1, 1), (-0.9, 0.9), edge=ANY)
# The name, the ports with the output last, the page, the formula, and anything else.
_GRADIENTS: list[tuple[str, str, str, Callable[..., Any], dict[str, Any]]] = [
    (
        "SiluGrad",
        "dy x dx",
        "`dy` times the derivative of `x * sigmoid(x)`.",
        lambda dy, x: dy * _swish_slope(x),
        {},
    ),
    (
        "SwishGrad",
        "grad x y grad_x",
        "`grad` times the derivative of Swish at `x`. Swish's output `y` is not read.",
        lambda grad, x, y, scale: np.broadcast_arrays(grad * _swish_slope(scale * x), y)[0],
        {
            "formula": lambda grad, x, y, scale: grad * _swish_slope(scale * x),
            "attrs": attributes(scale=1.0),
        },
    ),
    (
        "GeluGradV2",
        "dy x z",
        "`dy` times the derivative of GeluV2 at `x`.",
        _gelu_gradient,
        {"attrs": [choice("approximate", "none", "tanh")]},
    ),
    (
        "MishGrad",
        "grad x tanhx? x_grad",
        "`grad` times the derivative of Mish at `x`. `tanhx` stands for `tanh(softplus(x))`.",
        _mish_gradient,
        {"domains": {"tanhx": FRACTION}},
    ),
    (
        "EluGrad",
        "grads activations y",
        "`grads` times the derivative of Elu with its defaults, from its output `activations`.",
        lambda grads, y: np.where(y < 0, grads * (y + 1), grads),
        {},
    ),
    (
        "SeluGrad",
        "gradients outputs y",
        "`gradients` times the derivative of Selu, from its `outputs`.",
        lambda dy, y: dy * np.where(y < 0, y + SELU_ALPHA * SELU_SCALE, SELU_SCALE),
        {"dtypes": REALS},
    ),
    (
        "SoftplusV2Grad",
        "input_gradients input_features output_backprops",
        "`input_gradients` times the derivative of SoftplusV2 at `input_features`.",
        lambda dy, x, beta, threshold: np.where(beta * x > threshold, dy, dy * sigmoid(beta * x)),
        {"attrs": attributes(beta=1.0, threshold=20.0)},
    ),
    (
        "SoftsignGrad",
        "gradients features output",
        "`gradients / (1 + |features|) ** 2`.",
        lambda dy, x: dy / np.square(1 + np.abs(x)),
        {},
    ),
    (
        "SoftShrinkGrad",
        "input_grad input_x output_y",
        "0 where `|input_x| <= lambd`, and `input_grad` elsewhere.",
        lambda dy, x, lambd: np.where(np.abs(x) <= lambd, 0, dy),
        {"attrs": attributes(lambd=0.5)},
    ),
    (
        "LogitGrad",
        "x dy dx",
        "`dy / (x * (1 - x))`. It is 0 outside `[eps, 1 - eps]`, or for a negative `eps`, NaN "
        "outside `[0, 1]`.",
        _logit_gradient,
        {"attrs": attributes(eps=-1.0), "domains": {"x": with_edge(FRACTION)}},
    ),
    (
        "SqrtGrad",
        "y dy z",
        "`dy / (2 * y)`, for Sqrt's output `y`.",
        lambda y, dy: dy / (2 * y),
        {"domains": {"y": DIVISOR}},
    ),
    (
        "AsinGrad",
        "y dy z",
        "`dy / sqrt(1 - y * y)`, where `y` is Asin's input.",
        lambda y, dy: dy / np.sqrt(1 - y * y),
        {
            "formula": lambda y, dy: dy / np.sqrt(fma(-y, y, 1)),
            "dtypes": (*FLOATS, *COMPLEXES),
            "domains": {"y": _SIGNED},
        },
    ),
    (
        "AsinhGrad",
        "y dy z",
        "`dy / cosh(y)`, for Asinh's output `y`.",
        lambda y, dy: dy / np.cosh(y),
        {},
    ),
    (
        "AtanGrad",
        "y dy z",
        "`dy / (1 + y * y)`, where `y` is Atan's input.",
        lambda y, dy: dy / fma(y, y, 1),
        {},
    ),
]
for _name, _ports, _doc, _compute, _options in _GRADIENTS:
    _inputs, _, _output = _ports.rpartition(" ")
    elementwise(_name, _inputs, _doc, _compute, output=_output, grade=Grade.PEER, **_options)

elementwise(
    "RsqrtGrad",
    "y dy",
    "`-0.5 * dy * y ** 3`, for Rsqrt's output `y`. Integers are rounded towards zero.",
    lambda y, dy: -0.5 * dy * y * y * y,
    (*FLOATS, *COMPLEXES, int32, int8),
    output="z",
    grade=Grade.PEER,
)
