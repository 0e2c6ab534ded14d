"""Activation functions. NaN passes through every activation."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, one_of
from gelite.core.declaration.formula import fma, named
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    COMPLEXES,
    DEVICE_FLOATS,
    FLOATS,
    NUMBERS,
    REALS,
    Array,
    is_integer,
    round_to,
)
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.elementwise.cast import saturated
from gelite.ops.elementwise.declaration import COMPLEX_ORDER, EXACT, elementwise
from gelite.ops.elementwise.functions import erfc
from gelite.ops.ports import attributes

# Gelu is x * sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x**2)), as (1 + tanh(u)) / 2 = sigmoid(2u).
GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
GELU_CUBIC = GELU_LINEAR * 0.044715

FAST_GELU_SLOPE = 1.702
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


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


@named
def exact_gelu(x: Array) -> Any:
    return x * erfc(x / -math.sqrt(2)) / 2


def softplus(x: Array) -> Any:
    return relu(x) + np.log1p(np.exp(-np.abs(x)))


@named
def mish(x: Array) -> Any:
    return x * np.tanh(softplus(x))


def _elu(x: Array, alpha: float, scale: float, input_scale: float) -> Any:
    return np.where(x > 0, scale * x, alpha * scale * np.expm1(input_scale * x))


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
    "Sigmoid",
    "x",
    "`1 / (1 + exp(-x))`.",
    sigmoid,
    (*FLOATS, *COMPLEXES),
    to_float=EXACT,
    grade=Grade.PEER,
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
    grade=Grade.CONFIRMED,
)
elementwise(
    "HardSigmoid",
    "input_x",
    "`alpha * input_x + beta`, clipped to [0, 1].",
    lambda x, alpha, beta: _clip(fma(x, alpha, beta), 0, 1),
    to_float=EXACT,
    output="output_y",
    attrs=[Attr("alpha", Kind.FLOAT, 0.16666666), Attr("beta", Kind.FLOAT, 0.5)],
    grade=Grade.PEER,
)
elementwise("HardSwish", "x", "`x * Relu6(x + 3) / 6`.", hard_swish, grade=Grade.PEER)
elementwise("Softplus", "x", "`log(1 + exp(x))`.", softplus, grade=Grade.PEER)
elementwise(
    "ClipByValue",
    "x clip_value_min clip_value_max",
    "`max(min(x, clip_value_max), clip_value_min)`.",
    lambda x, low, high: np.maximum(np.minimum(x, high), low),
    NUMBERS,
    choices=["Where the bounds cross, the minimum wins, as in TensorFlow.", COMPLEX_ORDER],
    grade=Grade.PEER,
)
elementwise(
    "ClipByValueV2",
    "x clip_value_min clip_value_max",
    "`min(max(x, clip_value_min), clip_value_max)`.",
    _clip,
    NUMBERS,
    choices=["Where the bounds cross, the maximum wins, as in PyTorch.", COMPLEX_ORDER],
    grade=Grade.PEER,
)


@variant(
    "Relu6D",
    of="ClipByValueV2",
    inputs=[Input("x", REALS)],
    attrs=[Attr("scale", Kind.FLOAT, 1.0)],
    grade=Grade.DECIDED,
)
def _relu6_d(x: TensorSpec, *, scale: float) -> Any:
    """`min(max(x, 0), 6 * scale)`."""
    convert = saturated if is_integer(x.dtype) else round_to
    return [x, np.zeros((), x.dtype), convert(np.array(6 * scale), x.dtype)], {}


elementwise(
    "GeluV2",
    "x",
    'GELU, `x/2 * (1 + erf(x / sqrt(2)))`, or with `approximate="tanh"` that of Gelu.',
    lambda x, approximate: gelu(x) if approximate == "tanh" else exact_gelu(x),
    attrs=[Attr("approximate", Kind.STRING, "none", one_of("none", "tanh"))],
    grade=Grade.CONFIRMED,
)
elementwise(
    "FastGelu",
    "x",
    "`x * sigmoid(1.702 * x)`.",
    lambda x: swish(x, FAST_GELU_SLOPE),
    DEVICE_FLOATS,
    grade=Grade.CONFIRMED,
)

ELU_ATTRS = [Attr(name, Kind.FLOAT, 1.0) for name in ("alpha", "scale", "input_scale")]
elementwise(
    "Elu",
    "x",
    "`scale * x` where `x` is positive, and `scale * alpha * expm1(input_scale * x)` elsewhere.",
    _elu,
    attrs=ELU_ATTRS,
    grade=Grade.PEER,
)
elementwise(
    "Selu",
    "x",
    "Elu with the self-normalising constants: `alpha` 1.6733 and `scale` 1.0507.",
    lambda x: _elu(x, SELU_ALPHA, SELU_SCALE, 1.0),
    to_float=EXACT,
    grade=Grade.PEER,
)
_NOT_ZERO = Check("not be 0", bool)
elementwise(
    "Celu",
    "x",
    "`alpha3 * x` where `x` is positive, and `alpha1 * expm1(x / alpha2)` elsewhere.",
    lambda x, alpha1, alpha2, alpha3: np.where(
        x > 0, alpha3 * x, alpha1 * np.expm1(x * (1 / alpha2))
    ),
    attrs=[
        Attr("alpha1", Kind.FLOAT, 1.0),
        Attr("alpha2", Kind.FLOAT, 1.0, _NOT_ZERO),
        Attr("alpha3", Kind.FLOAT, 1.0),
    ],
    choices=["The signature does not say which attribute is which."],
    grade=Grade.DECIDED,
)
elementwise(
    "CeluV2",
    "x",
    "`x` where it is positive, and `alpha * expm1(x / alpha)` elsewhere.",
    lambda x, alpha: _elu(x, alpha, 1.0, 1 / alpha),
    attrs=[Attr("alpha", Kind.FLOAT, 1.0, _NOT_ZERO)],
    grade=Grade.PEER,
)
elementwise("Mish", "x", "`x * tanh(Softplus(x))`.", mish, grade=Grade.PEER)
elementwise("LogSigmoid", "x", "`log(Sigmoid(x))`.", lambda x: -softplus(-x), grade=Grade.PEER)
elementwise("Softsign", "x", "`x / (1 + |x|)`.", lambda x: x / (1 + np.abs(x)), grade=Grade.PEER)
elementwise(
    "Shrink",
    "input_x",
    "0 where `|input_x| <= lambd`, and elsewhere `input_x` moved towards 0 by `bias`.",
    lambda x, lambd, bias: np.where(x < -lambd, x + bias, np.where(x <= lambd, 0, x - bias)),
    output="output_y",
    attrs=[Attr("lambd", Kind.FLOAT, 0.5), Attr("bias", Kind.FLOAT, 0.0)],
    grade=Grade.PEER,
)
elementwise(
    "ThresholdV2",
    [
        Input("x", REALS),
        Input("threshold", like="x", also=REALS),
        Input("value", like="x", also=REALS, optional=True),
    ],
    "`value`, by default 0, where `x <= threshold`, and `x` elsewhere.",
    lambda x, threshold, value: np.where(x <= threshold, 0 if value is None else value, x),
    output=Output("y", like="x"),
    grade=Grade.PEER,
)


def _steep_softplus(x: Array, beta: float, threshold: float) -> Any:
    return np.where(beta * x > threshold, x, softplus(beta * x) / beta)


elementwise(
    "SoftplusV2",
    "x",
    "`log(1 + exp(beta * x)) / beta`, but `x` itself where `beta * x > threshold`.",
    _steep_softplus,
    attrs=attributes(beta=1.0, threshold=20.0),
    grade=Grade.PEER,
)
elementwise("SquaredRelu", "x", "`max(x, 0) ** 2`.", lambda x: np.square(relu(x)), grade=Grade.PEER)
