"""Gated linear units, in which one half of a tensor scales the other."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import Situation
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOATS,
    INDICES,
    Array,
    float32,
    float64,
    int64,
    round_to,
)
from gelite.core.rules import require_shape
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.elementwise.activations import exact_gelu, gelu, swish
from gelite.ops.parts import (
    along,
    as_rows,
    clipped,
    halved_shape,
    halves,
    require_alike,
    reshaped,
    scalar,
    summed,
)
from gelite.ops.ports import alike, attributes, choice, outputs_like
from gelite.ops.quant.groups import random_ends

_X = Input("x", DEVICE_FLOATS)
_Y = Output("y", like="x")
_DIM = Attr("dim", Kind.INT, -1)
_GE_GLU_ATTRS = [
    _DIM,
    Attr("approximate", Kind.INT, 1, one_of(0, 1)),
    Attr("activate_left", Kind.BOOL, False),
]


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
    attrs=_GE_GLU_ATTRS,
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


@composed(
    "SwiGluGrad",
    inputs=alike("y_grad x", DEVICE_FLOATS),
    outputs=outputs_like("x_grad", "y_grad"),
    attrs=[_DIM],
    infer=_glu_gradient_infer,
    grade=Grade.CONFIRMED,
)
def _swi_glu_gradient(y_grad: Traced, x: Traced, *, dim: int) -> Traced:
    """The gradient of SwiGlu's input `x`."""
    a, b = halves(x, dim)
    return op.ConcatV2([op.SiluGrad(y_grad * b, a), y_grad * op.Swish(a)], dim)


@composed(
    "GeGluGradV2",
    inputs=alike("dy x gelu", DEVICE_FLOATS),
    outputs=outputs_like("dx", "dy"),
    attrs=_GE_GLU_ATTRS,
    grade=Grade.CONFIRMED,
)
def _ge_glu_gradient(
    dy: Traced, x: Traced, gelu: Traced, *, dim: int, approximate: int, activate_left: bool
) -> Traced:
    """The gradient of GeGluV2's input `x`, given its second output `gelu`."""
    order = slice(None, None, -1 if activate_left else 1)
    a, b = halves(x, dim)[order]
    require_alike(**{"half of x": a}, dy=dy, gelu=gelu)
    of_b = op.GeluGradV2(dy * a, b, approximate="tanh" if approximate else "none")
    return op.ConcatV2([dy * gelu, of_b][order], dim)


@composed(
    "GeluMul",
    inputs=[_X],
    outputs=[_Y],
    attrs=[choice("approximate", "none", "tanh")],
    grade=Grade.PEER,
)
def _gelu_mul(x: Traced, *, approximate: str) -> Traced:
    """`GeluV2(a) * b`, for the first half `a` of the last axis and the second half `b`."""
    a, b = halves(x)
    return op.GeluV2(a, approximate=approximate) * b


@composed(
    "FatreluMul", inputs=[_X, Input("threshold", DEVICE_FLOATS)], outputs=[_Y], grade=Grade.PEER
)
def _fatrelu_mul(x: Traced, threshold: Traced) -> Traced:
    """`a * b` for the halves of the last axis, where an `a` that is not above `threshold` is 0."""
    a, b = halves(x)
    return op.SelectV2(a > scalar("threshold", threshold), a, 0) * b


def clipped_swiglu(a: Traced, b: Traced, limit: float, alpha: float, bias: float) -> Traced:
    return op.Swish(op.Minimum(a, limit), scale=alpha) * (clipped(b, -limit, limit) + bias)


def _row_counts(s: Situation) -> Array:
    rows = math.prod(s.shapes["x"][: s.integer("dim", -1)])
    return np.diff(random_ends(s.rng, math.prod(s.shape), rows), prepend=0)


GROUP_SIZES = Input("group_index", INDICES, optional=True, domain=_row_counts)


@composed(
    "ClippedSwiglu",
    inputs=[_X, GROUP_SIZES],
    outputs=[_Y],
    attrs=[
        *attributes(dim=-1, alpha=1.702, limit=7.0, bias=1.0, interleaved=True),
        choice("clamp_mode", 0),
    ],
    choices=["Rows beyond the groups, which the device leaves unwritten, are 0."],
    grade=Grade.CONFIRMED,
)
def _clipped_swiglu(
    x: Traced, group_index: Traced | None, *, dim: int, interleaved: bool, **attrs: Any
) -> Traced:
    """`a * sigmoid(alpha * a) * (b + bias)`, with `a` at most `limit` and `b` within `limit` of 0.

    A row runs over the axes from `dim` on, of which `dim` is halved. `a` and `b` are its even and
    odd elements, or without `interleaved` its halves. `group_index` holds counts of rows.
    """
    shape, rows = halved_shape(x.spec.with_shape(x.shape), dim), as_rows(x, dim)
    a, b = halves(rows, interleaved=interleaved)
    y = clipped_swiglu(a, b, attrs["limit"], attrs["alpha"], attrs["bias"])
    if group_index:
        numbers = reshaped(op.Range(0, rows.shape[0], 1), -1, 1)
        y = op.SelectV2(numbers < summed(group_index.astype(int64)), y, 0)
    return reshaped(y, *shape)


SWIGLU_GROUP_INPUTS = [_X, Input("weight", (float32,), optional=True), GROUP_SIZES]
CLAMP_LIMIT = Attr(
    "clamp_limit", Kind.FLOAT, -1.0, Check("be -1 or above 0", lambda x: x == -1 or x > 0)
)
ALL_ROWS = "All rows are computed, also those beyond the counts in `group_index`."


@composed(
    "SwigluGroup",
    inputs=SWIGLU_GROUP_INPUTS,
    outputs=[_Y],
    attrs=[CLAMP_LIMIT],
    choices=[ALL_ROWS],
    grade=Grade.CONFIRMED,
)
def _swiglu_group(x: Traced, weight: Traced | None, _: Any, *, clamp_limit: float) -> Traced:
    """SwiGlu along the last axis, times a `weight` for each row.

    Unless `clamp_limit` is -1, the first half is at most that, and the second within it of 0.
    """
    if clamp_limit > 0:
        gate, linear = halves(x)
        y = clipped_swiglu(gate, linear, clamp_limit, 1, 0)
    else:
        y = op.SwiGlu(x)
    if weight:
        y = reshaped(as_rows(y) * along("weight", weight, as_rows(y), 0), *y.shape)
    return y
