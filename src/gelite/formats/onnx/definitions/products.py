"""Products and convolutions, with what ONNX Runtime's optimiser has fused into them."""

import math
from typing import Any

import numpy as np

from gelite.core.errors import UnsupportedError
from gelite.core.rules import Ints
from gelite.formats.onnx.definition import definition
from gelite.formats.onnx.idioms import (
    along,
    count_to,
    moved,
    plus,
    quotient,
    reshaped,
    sizes_of,
    stacked,
    vector,
)
from gelite.formats.onnx.lowering import MICROSOFT
from gelite.formats.onnx.writing import Value, emit

_PARAMETERS = ("alpha", "beta", "gamma")
_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "Celu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


def _activated(x: Value, name: str | None, parameters: dict[str, float]) -> Value:
    if name is None:
        return x
    if name == "Clip" and len(parameters) == 2:
        return emit.Clip(x, *parameters.values())
    if name not in _ACTIVATIONS or not parameters.keys() <= {*_ACTIVATIONS[name]}:
        raise UnsupportedError(f"gelite does not support the activation {name!r} in this form")
    return emit(name, x, **parameters)


@definition("FusedConv", domain=MICROSOFT)
def fused_conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str | None = None,
    activation_params: tuple[float, ...] = (),
    **window: Any,
) -> Value:
    y = plus(emit.Conv(x, weights, bias, **window), residual)
    return _activated(y, activation, dict(zip(_PARAMETERS, activation_params, strict=False)))


@definition("FusedGemm", domain=MICROSOFT)
def fused_gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    activation: str | None = None,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attrs: Any,
) -> Value:
    given = zip(_PARAMETERS, (activation_alpha, activation_beta, activation_gamma), strict=True)
    parameters = {name: value for name, value in given if value is not None}
    return _activated(emit.Gemm(a, b, c, **attrs), activation, parameters)


@definition("FusedMatMul", domain=MICROSOFT)
def fused_mat_mul(
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    def arranged(x: Value, batch_last: int, swapped: int) -> Value:
        x = moved(x, 0, -2) if batch_last else x
        return moved(x, -1, -2) if swapped and x.rank > 1 else x

    y = arranged(a, transBatchA, transA) @ arranged(b, transBatchB, transB)
    return y if alpha == 1 else y * alpha


@definition("DeformConv")
def deformable_conv(
    x: Value,
    weights: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: Ints = (1, 1),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (0, 0, 0, 0),
    strides: Ints = (1, 1),
) -> Value:
    """GridSample reads the cell under each tap, and a pointwise Conv sums them."""
    if x.rank != 4:
        raise UnsupportedError("only a convolution over two axes can be spelled out")
    filters, _, *kernel = weights.shape
    taps, (batch, channels, *sizes), places = math.prod(kernel), sizes_of(x), sizes_of(offsets)[2:]
    shifts = reshaped(offsets, [-1, taps, 2, *places])
    coordinates = []
    for axis in (1, 0):  # a grid has x first
        under = np.indices(kernel)[axis].reshape(taps, 1, 1) * dilations[axis] - pads[axis]
        cells = along(count_to(places[axis]) * strides[axis], axis, 2) + under
        at = emit.Gather(shifts, axis, axis=2) + cells.astype(x.dtype)
        coordinates.append(
            (at * 2.0 + 1.0) / reshaped(vector([sizes[axis]]), []).astype(x.dtype) - 1.0
        )
    grid = reshaped(stacked(coordinates, 4), [0, -1, places[1], 2])
    samples = emit.GridSample(reshaped(x, [-1, quotient(channels, offset_group), *sizes]), grid)
    if mask:
        samples *= reshaped(mask, [batch * offset_group, 1, -1, places[1]])
    columns = reshaped(samples, [-1, channels * taps, *places])
    pointwise = reshaped(weights, [filters, -1, 1, 1])
    return emit.Conv(columns, pointwise, bias, group=group, kernel_shape=[1, 1])


@definition("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    """For a first factor that is no matrix, which opset 29 allows."""
    y = fused_mat_mul(a, b, alpha=alpha, transA=transA, transB=transB)
    return plus(y, c and (c if beta == 1 else c * beta))
