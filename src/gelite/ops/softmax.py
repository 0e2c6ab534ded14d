"""Softmax, its logarithm, and their gradients."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.domains import FRACTION, Bounds
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOATS,
    Array,
    float16,
    float32,
    int8,
    int32,
    is_integer,
    uint8,
)
from gelite.core.errors import ArgumentTypeError
from gelite.core.rules import (
    Ints,
    broadcast_shape,
    common_shape,
    normalize_axes,
    require_broadcasts_to,
)
from gelite.core.tensor_spec import TensorSpec

_AXIS = Attr("axis", Kind.INTS, (-1,))
_AXES = Attr("axes", Kind.INTS, (-1,))


def joint_axes(axes: Ints, rank: int) -> Ints:
    """The axes of one distribution: `[]` means the last, and a scalar is a group of one."""
    joint = normalize_axes(axes or (-1,), max(rank, 1), "axis")
    return joint if rank else ()


def _shifted(x: Array, axes: Ints) -> Array:
    shifted: Array = x - x.max(axes, keepdims=True, initial=-np.inf)
    return shifted


def _softmax_infer(x: TensorSpec, *, axes: Ints, half_to_float: bool = False) -> TensorSpec:
    joint_axes(axes, x.rank)
    if half_to_float and x.dtype != float16:
        raise ArgumentTypeError(f"x must be float16 with half_to_float, got {x.dtype.name}")
    return x.with_dtype(float32 if half_to_float else x.dtype)


@operator(
    "SoftmaxV2",
    inputs=[Input("x", FLOATS)],
    outputs=[Output("y", like="x")],
    attrs=[_AXES, Attr("half_to_float", Kind.BOOL, False)],
    infer=_softmax_infer,
    grade=Grade.CONFIRMED,
)
def softmax(x: Array, *, axes: Ints, half_to_float: bool = False) -> Array:
    """Softmax under its later name, with `axes` for `axis`.

    With `half_to_float`, `x` is float16 and `y` is float32.
    """
    joint = joint_axes(axes, x.ndim)
    weights = np.exp(_shifted(x, joint))
    y: Array = weights / weights.sum(joint, keepdims=True)
    return y


@variant("Softmax", of="SoftmaxV2", attrs=[_AXIS])
def _softmax_v1(x: TensorSpec, *, axis: Ints) -> Any:
    """`exp(x - max(x)) / sum(exp(x - max(x)))` over `axis`.

    Several axes form one joint distribution, and `[]` means the last. A group that holds NaN or
    +inf, or only -inf, is all NaN; otherwise -inf gives 0.

    >>> ops.Softmax([[0.0, 0.0], [-np.inf, 2.0]])
    array([[0.5, 0.5],
           [0. , 1. ]], dtype=float32)
    """
    return [x], {"axes": axis}


@operator(
    "LogSoftmaxV2",
    inputs=[Input("logits", FLOATS)],
    outputs=[Output("logsoftmax", like="logits")],
    attrs=[_AXES],
    infer=_softmax_infer,
    grade=Grade.CONFIRMED,
    choices=["A scalar gives 0."],
)
def log_softmax(logits: Array, *, axes: Ints) -> Array:
    """LogSoftmax under its later name, with `axes` for `axis`."""
    joint = joint_axes(axes, logits.ndim)
    shifted = _shifted(logits, joint)
    # The peak's own 1 would swallow the others, and with them a probability close to 1.
    others = np.where(shifted == 0, 0, np.exp(shifted)).sum(joint, keepdims=True)
    y: Array = shifted - np.log1p(others + ((shifted == 0).sum(joint, keepdims=True) - 1))
    return y


@variant("LogSoftmax", of="LogSoftmaxV2", attrs=[_AXIS])
def _log_softmax_v1(logits: TensorSpec, *, axis: Ints) -> Any:
    """`s - log(sum(exp(s)))` over `axis`, where `s = logits - max(logits)`.

    Axes and special values are as in Softmax, except that -inf gives -inf.

    >>> ops.LogSoftmax([-np.inf, 2.0])
    array([-inf,   0.], dtype=float32)
    """
    return [logits], {"axes": axis}


def _softmax_grad_infer(softmax: TensorSpec, grad_softmax: TensorSpec, *, axes: Ints) -> TensorSpec:
    shape = broadcast_shape(softmax=softmax, grad_softmax=grad_softmax)
    joint_axes(axes, len(shape))
    return softmax.with_shape(shape)


@operator(
    "SoftmaxGrad",
    inputs=[
        Input("softmax", (*DEVICE_FLOATS, int32, int8, uint8), domain=FRACTION),
        Input("grad_softmax", like="softmax"),
    ],
    outputs=[Output("grad_x", like="softmax")],
    attrs=[_AXES],
    infer=_softmax_grad_infer,
    grade=Grade.CONFIRMED,
    choices=["Integers use the same formula, and wrap around."],
)
def softmax_grad(softmax: Array, grad_softmax: Array, *, axes: Ints) -> Array:
    """`g*p - sum(g*p) * p` over `axes`, for Softmax's output `p` and its gradient `g`.

    The inputs broadcast.

    >>> ops.SoftmaxGrad([0.5, 0.5], [1.0, 0.0])
    array([ 0.25, -0.25], dtype=float32)
    """
    p = softmax.astype(np.int64) if is_integer(softmax.dtype) else softmax
    weighted = np.asarray(grad_softmax * p)
    grad_x: Array = weighted - weighted.sum(joint_axes(axes, weighted.ndim), keepdims=True) * p
    return grad_x


def _log_softmax_grad_infer(grad: TensorSpec, x: TensorSpec, *, axis: Ints) -> TensorSpec:
    joint_axes(axis, grad.rank)
    return grad.with_shape(common_shape(grad=grad, x=x))


@operator(
    "LogSoftmaxGrad",
    inputs=[
        Input("grad", DEVICE_FLOATS),
        Input("x", like="grad", domain=Bounds((-np.inf, 0), (-4, -0.5))),
    ],
    outputs=[Output("y", like="grad")],
    attrs=[_AXIS],
    infer=_log_softmax_grad_infer,
    grade=Grade.CONFIRMED,
    choices=["`axis=[]` means the last axis."],
)
def log_softmax_grad(grad: Array, x: Array, *, axis: Ints) -> Array:
    """`grad - exp(x) * sum(grad)` over `axis`, where `x` is the output of LogSoftmax."""
    y: Array = grad - np.exp(x) * grad.sum(joint_axes(axis, x.ndim), keepdims=True)
    return y


@operator(
    "ConfusionSoftmaxGrad",
    inputs=[Input("grad", DEVICE_FLOATS), Input("x", like="grad")],
    outputs=[Output("y", like="grad")],
    infer=lambda grad, x: grad.with_shape(broadcast_shape(grad=grad, x=x)),
    grade=Grade.CONFIRMED,
)
def confusion_softmax_grad(grad: Array, x: Array) -> Array:
    """`grad - sum(grad * x)` over the last axis: SoftmaxGrad without its final product with `x`.

    The inputs broadcast.
    """
    weighted = np.asarray(grad * x)
    total = weighted.sum(joint_axes((), weighted.ndim), keepdims=True)
    return np.broadcast_to(grad - total, weighted.shape)


def _softmax_grad_ext_infer(
    grad: TensorSpec, x1: TensorSpec, x2: TensorSpec, *, axis: Ints, keep_dims: bool
) -> TensorSpec:
    shape = common_shape(grad=grad, x1=x1)
    if x2.size != 1:
        require_broadcasts_to("x2", x2, shape, "grad")
    joint_axes(axis, len(shape))
    return grad.with_shape(shape)


@operator(
    "SoftmaxGradExt",
    inputs=[Input("grad", DEVICE_FLOATS), Input("x1", like="grad"), Input("x2", like="grad")],
    outputs=[Output("y", like="grad")],
    attrs=[_AXIS, Attr("keep_dims", Kind.BOOL, False)],
    infer=_softmax_grad_ext_infer,
    grade=Grade.CONFIRMED,
    choices=["The inner sum keeps its dimensions, whatever `keep_dims` says."],
)
def softmax_grad_ext(grad: Array, x1: Array, x2: Array, *, axis: Ints, keep_dims: bool) -> Array:
    """SoftmaxGrad of the output `x1` and its gradient `grad`, times `x2`, which broadcasts."""
    y: Array = softmax_grad(x1, grad, axes=axis) * (x2.reshape(()) if x2.size == 1 else x2)
    return y


@variant(
    "SoftmaxGradExt",
    of="SoftmaxGradExt",
    attrs=[Attr("axes", Kind.INT, 1), Attr("keep_dims", Kind.BOOL, False)],
    generation=Generation.LATER,
)
def _softmax_grad_ext_later(*inputs: TensorSpec, axes: int, keep_dims: bool) -> Any:
    """SoftmaxGradExt as later releases declare it: over the one axis `axes`, by default 1."""
    return inputs, {"axis": axes, "keep_dims": keep_dims}
