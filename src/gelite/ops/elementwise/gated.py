"""Gated linear units, in which one half of a tensor scales the other."""

from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Kind, one_of
from gelite.core.composition import composed
from gelite.core.dtypes import DEVICE_FLOATS, FLOATS, Array, float64, round_to
from gelite.core.errors import ArgumentError
from gelite.core.operator import Grade
from gelite.core.registry import operator
from gelite.core.rules import normalize_axis, require_shape
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.elementwise.activations import exact_gelu, gelu, swish
from gelite.ops.operands import with_dim

_X = Input("x", DEVICE_FLOATS)
_DIM = Attr("dim", Kind.INT, -1)


def halved_shape(x: TensorSpec, dim: int) -> Shape:
    """The shape of each half that GLU cuts `x` into."""
    axis = normalize_axis(dim, x.rank, "dim")
    size = x.shape[axis]
    if size != UNKNOWN and size % 2:
        raise ArgumentError(f"x must have an even size along axis {axis}, got shape {x.shape}")
    return with_dim(x.shape, axis, UNKNOWN if size == UNKNOWN else size // 2)


def _half_of(x: TensorSpec, *, dim: int, **_: Any) -> TensorSpec:
    return x.with_shape(halved_shape(x, dim))


@composed(
    "GLU",
    inputs=[Input("x", FLOATS)],
    outputs=[Output("y", like="x")],
    attrs=[Attr("dim", Kind.INT, -1)],
    infer=_half_of,
    grade=Grade.PEER,
)
def glu(x: Traced, *, dim: int) -> Any:
    """The first half of `x` along `dim`, times the sigmoid of the second half."""
    first, second = op.outputs("Split", dim, x, num_split=2)
    return first * op.Sigmoid(second)


def _glu_gradient_infer(y_grad: TensorSpec, x: TensorSpec, *, dim: int) -> TensorSpec:
    require_shape("y_grad", y_grad, halved_shape(x, dim), "half of x")
    return x.with_shape(x.shape)


@composed(
    "GLUGrad",
    inputs=[Input("y_grad", FLOATS), Input("x", like="y_grad")],
    outputs=[Output("x_grad", like="y_grad")],
    attrs=[Attr("dim", Kind.INT, -1)],
    infer=_glu_gradient_infer,
    grade=Grade.PEER,
)
def glu_gradient(y_grad: Traced, x: Traced, *, dim: int) -> Any:
    """The gradient of GLU's input `x`, whose halves are `a` and `b`.

    With `s = sigmoid(b)`, its own halves are `y_grad * s` and `y_grad * a * s * (1 - s)`.
    """
    first, second = op.outputs("Split", dim, x, num_split=2)
    gated = y_grad * op.Sigmoid(second)
    return op.ConcatV2([gated, gated * first * op.Sigmoid(-second)], dim)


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
