"""Means over as many bins as the result is to have."""

import numpy as np

from gelite.core.attributes import Attr, Kind
from gelite.core.dtypes import FLOATS, Array
from gelite.core.operator import Grade
from gelite.core.registry import operator
from gelite.core.rules import Ints, require_rank, require_shape
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.image.resampling import InterpolationMatrix, resample_plane
from gelite.ops.image.windows import entries, require_cells


def bins(image: Shape, pooled: Shape) -> list[InterpolationMatrix]:
    """From the last two axes of one shape to those of the other."""
    matrices = []
    for old, new in zip(image[-2:], pooled[-2:], strict=True):
        edges = np.arange(new + 1) * old
        starts, ends = edges[:-1] // max(new, 1), -(-edges[1:] // max(new, 1))
        matrices.append(InterpolationMatrix.of_windows(old, starts, ends, 1 / (ends - starts)))
    return matrices


def _infer(x: TensorSpec, *, output_size: Ints) -> TensorSpec:
    require_rank("x", x, 4, 3)
    require_cells("x", x.shape, x.shape[-2:])
    return x.with_shape((*x.shape[:-2], output_size[0], output_size[-1]))


@operator(
    "AdaptiveAvgPool2d",
    inputs=[Input("x", FLOATS)],
    outputs=[Output("y", like="x")],
    attrs=[Attr("output_size", Kind.INTS, check=entries(1, 2, least=0))],
    infer=_infer,
    layout="NCHW",
    grade=Grade.PEER,
)
def adaptive_average(x: Array, *, output_size: Ints) -> Array:
    """The means of NCHW or CHW images over `output_size` bins along H and W.

    Of `o` bins over `n` cells, bin `i` runs from `floor(i * n / o)` up to `ceil((i + 1) * n / o)`.

    >>> ops.AdaptiveAvgPool2d([[[1.0, 3.0, 7.0]]], output_size=[1, 2])
    array([[[2., 5.]]], dtype=float32)
    """
    return resample_plane(x, x.ndim - 2, bins(x.shape, (output_size[0], output_size[-1])))


def _gradient_infer(input_grad: TensorSpec, *, orig_input_shape: Ints) -> TensorSpec:
    require_cells("orig_input_shape", orig_input_shape, orig_input_shape[-2:])
    require_shape("input_grad", input_grad, (*orig_input_shape[:-2], -1, -1), "orig_input_shape")
    return input_grad.with_shape(orig_input_shape)


@operator(
    "AdaptiveAvgPool2dGrad",
    inputs=[Input("input_grad", FLOATS)],
    outputs=[Output("output_grad", like="input_grad")],
    attrs=[Attr("orig_input_shape", Kind.INTS, check=entries(3, 4, least=0))],
    infer=_gradient_infer,
    layout="NCHW",
    grade=Grade.PEER,
)
def adaptive_average_gradient(input_grad: Array, *, orig_input_shape: Ints) -> Array:
    """The gradient of AdaptiveAvgPool2d's `x`, of shape `orig_input_shape`, from its output's."""
    shares = [each.transposed() for each in bins(orig_input_shape, input_grad.shape)]
    return resample_plane(input_grad, input_grad.ndim - 2, shares)
