"""Local response normalisation, and its gradient."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, Array
from gelite.core.rules import common_shape, require_rank
from gelite.core.tensor_spec import TensorSpec

_FORMULA = [
    Attr("depth_radius", Kind.INT, 5, at_least(0)),
    Attr("bias", Kind.FLOAT, 1.0),
    Attr("alpha", Kind.FLOAT, 1.0),
    Attr("beta", Kind.FLOAT, 0.5),
]
_DATA_FORMAT = Attr("data_format", Kind.STRING, "NCHW", one_of("NCHW", "NHWC"), from_context=True)
_CHOICES = [
    "A plain array is NCHW.",
    "`depth_radius` may exceed 48, which is taken to be a limit of the device.",
]


def _window_sums(values: Array, depth_radius: int, data_format: str) -> Array:
    axis = data_format.index("C")
    channels = np.moveaxis(values, axis, 0)
    sums = channels.copy()
    for distance in range(1, min(depth_radius + 1, len(channels))):
        sums[distance:] += channels[:-distance]
        sums[:-distance] += channels[distance:]
    return np.moveaxis(sums, 0, axis)


def _lrn_infer(x: TensorSpec, **attrs: Any) -> TensorSpec:
    require_rank("x", x, 4)
    return x.with_shape(x.shape)


@operator(
    "LRN",
    inputs=[Input("x", DEVICE_FLOATS)],
    outputs=[Output("y", like="x")],
    attrs=[
        *_FORMULA,
        Attr("norm_region", Kind.STRING, "ACROSS_CHANNELS", one_of("ACROSS_CHANNELS")),
        _DATA_FORMAT,
    ],
    infer=_lrn_infer,
    grade=Grade.CONFIRMED,
    choices=_CHOICES,
)
def lrn(
    x: Array,
    *,
    depth_radius: int,
    bias: float,
    alpha: float,
    beta: float,
    norm_region: str,
    data_format: str,
) -> Array:
    """`x / (bias + alpha * W(x**2))**beta`, where W sums the channels within `depth_radius`.

    As in TensorFlow, and unlike PyTorch and ONNX, `alpha` is not divided by the window's size.

    >>> ops.LRN(np.float32([3, 4]).reshape(1, 2, 1, 1), bias=0).ravel()
    array([0.6, 0.8], dtype=float32)
    """
    y: Array = x / (bias + alpha * _window_sums(x**2, depth_radius, data_format)) ** beta
    return y


def _lrn_grad_infer(grads: TensorSpec, x: TensorSpec, y: TensorSpec, **attrs: Any) -> TensorSpec:
    require_rank("x", x, 4)
    return x.with_shape(common_shape(x=x, grads=grads, y=y))


@operator(
    "LRNGrad",
    inputs=[Input("grads", DEVICE_FLOATS), Input("x", like="grads"), Input("y", like="grads")],
    outputs=[Output("z", like="grads")],
    attrs=[*_FORMULA, _DATA_FORMAT],
    infer=_lrn_grad_infer,
    grade=Grade.CONFIRMED,
    choices=_CHOICES,
)
def _lrn_grad(
    grads: Array,
    x: Array,
    y: Array,
    *,
    depth_radius: int,
    bias: float,
    alpha: float,
    beta: float,
    data_format: str,
) -> Array:
    """`grads * n**-beta - 2 * alpha * beta * x * W(grads * y / n)`: the gradient of LRN.

    Here `n = bias + alpha * W(x**2)`. The output `y` of LRN is used as given.
    """
    n = bias + alpha * _window_sums(x**2, depth_radius, data_format)
    spread = _window_sums(grads * y / n, depth_radius, data_format)
    z: Array = grads * n**-beta - 2 * alpha * beta * x * spread
    return z
