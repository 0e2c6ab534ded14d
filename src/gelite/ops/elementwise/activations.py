"""Activation functions and their gradients. NaN passes through every activation."""

import math
from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Kind, one_of
from gelite.core.dtypes import COMPLEXES, FLOATS, REALS, Array, is_integer, round_to
from gelite.core.formula import fma, named
from gelite.core.operator import Grade
from gelite.core.registry import variant
from gelite.core.schema import Input
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.elementwise.cast import saturated
from gelite.ops.elementwise.declaration import elementwise

# Gelu is x * sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x**2)), as (1 + tanh(u)) / 2 = sigmoid(2u).
GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
GELU_CUBIC = GELU_LINEAR * 0.044715


def _clip(x: Array, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


@named
def relu(x: Array) -> Any:
    return np.maximum(x, 0)


@named
def relu6(x: Array) -> Any:
    return _clip(x, 0, 6)


@named
def hard_swish(x: Array) -> Any:
    return x * relu6(x + 3) / 6


@named
def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


@named
def swish(x: Array, scale: Any) -> Any:
    return x * sigmoid(scale * x)


def _gelu_gate(x: Array) -> Any:
    return sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x))


@named
def gelu(x: Array) -> Any:
    return x * _gelu_gate(x)


@named
def gelu_slope(x: Array) -> Any:
    gate = _gelu_gate(x)
    return gate + x * gate * _gelu_gate(-x) * (GELU_LINEAR + 3 * GELU_CUBIC * x * x)


elementwise("Relu", "x", "`max(x, 0)`.", relu, REALS, grade=Grade.PEER)
elementwise("Relu6", "x", "`min(max(x, 0), 6)`.", relu6, REALS, grade=Grade.PEER)
elementwise(
    "LeakyRelu",
    "x",
    "`x` where it is positive, and `negative_slope * x` elsewhere.",
    lambda x, negative_slope: np.where(x > 0, x, negative_slope * x),
    attrs=[Attr("negative_slope", Kind.FLOAT, 0.0)],
    grade=Grade.PEER,
)
elementwise(
    "Sigmoid", "x", "`1 / (1 + exp(-x))`.", sigmoid, (*FLOATS, *COMPLEXES), grade=Grade.PEER
)
elementwise(
    "Tanh", "x", "The hyperbolic tangent of `x`.", np.tanh, (*FLOATS, *COMPLEXES), grade=Grade.PEER
)
elementwise(
    "Swish",
    "x",
    "`x * sigmoid(scale * x)`, which is SiLU when `scale` is 1.",
    lambda x, scale: swish(x, scale),
    attrs=[Attr("scale", Kind.FLOAT, 1.0)],
    grade=Grade.PEER,
)
elementwise(
    "Gelu",
    "x",
    "GELU in its tanh form: `x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 * x**3)))`.\n\n"
    "Exporters map PyTorch's exact GELU to it too; the two differ by up to 5e-4.",
    gelu,
    grade=Grade.PEER,
)
elementwise(
    "HardSigmoid",
    "input_x",
    "`alpha * input_x + beta`, clipped to [0, 1].",
    lambda x, alpha, beta: _clip(fma(x, alpha, beta), 0, 1),
    output="output_y",
    attrs=[Attr("alpha", Kind.FLOAT, 0.16666666), Attr("beta", Kind.FLOAT, 0.5)],
    grade=Grade.PEER,
)
elementwise("HardSwish", "x", "`x * Relu6(x + 3) / 6`.", hard_swish, grade=Grade.PEER)
elementwise(
    "Softplus",
    "x",
    "`log(1 + exp(x))`.",
    lambda x: relu(x) + np.log1p(np.exp(-np.abs(x))),
    grade=Grade.PEER,
)
elementwise(
    "ClipByValue",
    "x clip_value_min clip_value_max",
    "`max(min(x, clip_value_max), clip_value_min)`.",
    lambda x, low, high: np.maximum(np.minimum(x, high), low),
    REALS,
    choices=["Where the bounds cross, the minimum wins, as in TensorFlow."],
    grade=Grade.PEER,
)
elementwise(
    "ClipByValueV2",
    "x clip_value_min clip_value_max",
    "`min(max(x, clip_value_min), clip_value_max)`.",
    _clip,
    REALS,
    choices=["Where the bounds cross, the maximum wins, as in PyTorch."],
    grade=Grade.PEER,
)


@variant(
    "Relu6D", of="ClipByValueV2", inputs=[Input("x", REALS)], attrs=[Attr("scale", Kind.FLOAT, 1.0)]
)
def _relu6_d(x: TensorSpec, *, scale: float) -> Any:
    """`min(max(x, 0), 6 * scale)`."""
    convert = saturated if is_integer(x.dtype) else round_to
    return [x, np.zeros((), x.dtype), convert(np.array(6 * scale), x.dtype)], {}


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
    "GeluGrad",
    "dy x y",
    "`dy` times the derivative of Gelu at `x`. Gelu's output `y` is not read.",
    lambda dy, x, y: np.broadcast_arrays(dy * gelu_slope(x), y)[0],
    formula=lambda dy, x, y: dy * gelu_slope(x),
    output="z",
    grade=Grade.PEER,
)

_NO_CONJUGATE = Attr("complex_conj", Kind.BOOL, False, one_of(False))
elementwise(
    "SigmoidGrad",
    "y dy",
    "`dy * y * (1 - y)`, for Sigmoid's output `y`.",
    lambda y, dy, complex_conj: dy * y * (1 - y),
    output="z",
    attrs=[_NO_CONJUGATE],
    grade=Grade.PEER,
)
elementwise(
    "TanhGrad",
    "y dy",
    "`dy * (1 - y * y)`, for Tanh's output `y`.",
    lambda y, dy, complex_conj: dy * fma(-y, y, 1),
    output="z",
    attrs=[_NO_CONJUGATE],
    grade=Grade.PEER,
)
