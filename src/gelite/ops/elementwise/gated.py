"""The activations of language models: the gated ones, and the sigmoid form of GELU."""

from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Kind, one_of
from gelite.core.dtypes import DEVICE_FLOATS, Array, float64, round_to
from gelite.core.errors import ArgumentError
from gelite.core.operator import Grade
from gelite.core.registry import operator
from gelite.core.rules import normalize_axis
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.elementwise.activations import exact_gelu, gelu, sigmoid, swish
from gelite.ops.elementwise.declaration import elementwise
from gelite.ops.operands import with_dim

_FAST_GELU_SLOPE = 1.702
_X = Input("x", DEVICE_FLOATS)
_DIM = Attr("dim", Kind.INT, -1)


def _half_of(x: TensorSpec, *, dim: int, **attrs: Any) -> TensorSpec:
    axis = normalize_axis(dim, x.rank, "dim")
    size = x.shape[axis]
    if size > 0 and size % 2:
        raise ArgumentError(f"x must have an even size along dim {dim}, got shape {x.shape}")
    return x.with_shape(with_dim(x.shape, axis, UNKNOWN if size == UNKNOWN else size // 2))


@operator(
    "SwiGlu",
    inputs=[_X],
    outputs=[Output("y", like="x")],
    attrs=[_DIM],
    infer=_half_of,
    grade=Grade.CONFIRMED,
)
def _swi_glu(x: Array, *, dim: int) -> Any:
    """`Swish(a) * b`, for the first half `a` of `x` along `dim` and the second half `b`."""
    a, b = np.split(x, 2, dim)
    return swish(a, 1) * b


@operator(
    "GeGluV2",
    inputs=[_X],
    outputs=[Output("y", like="x"), Output("gelu", like="x")],
    attrs=[
        _DIM,
        Attr("approximate", Kind.INT, 1, one_of(0, 1)),
        Attr("activate_left", Kind.BOOL, False),
    ],
    infer=lambda x, **attrs: (_half_of(x, **attrs),) * 2,
    widen=False,
    grade=Grade.CONFIRMED,
)
def _ge_glu(x: Array, *, dim: int, approximate: int, activate_left: bool) -> tuple[Array, Array]:
    """`a * gelu` with `gelu = GELU(b)`, for the first half `a` of `x` along `dim` and the second
    half `b`; `activate_left` swaps the two.

    `approximate` 0 is the erf form and 1 the tanh form. `gelu` is rounded before the product.
    """
    a, b = np.split(x.astype(float64), 2, dim)[:: -1 if activate_left else 1]
    activated = round_to(gelu(b) if approximate else exact_gelu(b), x.dtype)
    return a * activated.astype(float64), activated


def _fast_gelu_grad(dy: Array, x: Array) -> Any:
    scaled = _FAST_GELU_SLOPE * x
    gate = sigmoid(scaled)
    return dy * (gate + x * (gate * sigmoid(-scaled)) * _FAST_GELU_SLOPE)


elementwise(
    "FastGelu",
    "x",
    "`x * sigmoid(1.702 * x)`.",
    lambda x: swish(x, _FAST_GELU_SLOPE),
    DEVICE_FLOATS,
    grade=Grade.CONFIRMED,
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
