"""Means and maxima over as many bins as the result is to have."""

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, dtype_attr
from gelite.core.declaration.composition import composed
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, INDICES, Array, as_dtype
from gelite.core.rules import Ints, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec, element_count
from gelite.core.tracing import Traced
from gelite.ops.image.pools.argmax_pooling import winners
from gelite.ops.image.resampling import InterpolationMatrix, resample_plane, through
from gelite.ops.image.windows import entries, require_cells
from gelite.ops.indexing.indices import require_indexable
from gelite.ops.parts import require_dims
from gelite.ops.ports import alike, choice, outputs_of


def bins(image: Shape, pooled: Shape, axes: int = 2) -> list[InterpolationMatrix]:
    """From the last axes of one shape to those of the other."""
    matrices = []
    for old, new in zip(image[-axes:], pooled[-axes:], strict=True):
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


_VOLUME_FORMAT = choice("data_format", "NDHWC", "NCDHW")
_VOLUME_SIZE = Attr("output_size", Kind.INTS, check=entries(1, 3, least=0))


def _volume_axes(name: str, x: TensorSpec, data_format: str = "NCDHW") -> slice:
    require_rank(name, x, 5, 4)
    first = x.rank - 3 - data_format.endswith("C")
    require_cells(name, x.shape, x.shape[first : first + 3])
    return slice(first, first + 3)


@composed(
    "AdaptiveAvgPool3d",
    inputs=[Input("x", FLOATS)],
    outputs=[Output("y", like="x")],
    attrs=[_VOLUME_SIZE, _VOLUME_FORMAT],
    grade=Grade.PEER,
)
def _adaptive_average_3d(x: Traced, *, output_size: Ints, data_format: str) -> Traced:
    """AdaptiveAvgPool2d for volumes. The batch axis may be left out."""
    axes = _volume_axes("x", x.spec, data_format)
    return through(x, dict(enumerate(bins(x.shape[axes], (output_size * 3)[:3], 3), axes.start)))


@composed(
    "AdaptiveAvgPool3dGrad",
    inputs=alike("y_grad x", FLOATS),
    outputs=[Output("x_grad", like="x")],
    attrs=[_VOLUME_FORMAT],
    grade=Grade.PEER,
)
def _adaptive_gradient_3d(grad: Traced, x: Traced, *, data_format: str) -> Traced:
    """The gradient of AdaptiveAvgPool3d's `x`, of which only the shape is read."""
    axes = _volume_axes("x", x.spec, data_format)
    require_dims("y_grad", grad, *x.dims[: axes.start], *[UNKNOWN] * 3, *x.dims[axes.stop :])
    return through(
        grad, dict(enumerate(bins(x.shape[axes], grad.shape[axes], 3), axes.start)), back=True
    )


def _maximum_infer(x: TensorSpec, *, output_size: Ints, indices_dtype: int) -> list[TensorSpec]:
    axes = _volume_axes("x", x)
    require_indexable("x", (element_count(x.shape[axes]),), dtype := as_dtype(indices_dtype))
    y = x.with_shape((*x.shape[: axes.start], *(output_size * 3)[:3]))
    return [y, y.with_dtype(dtype)]


@operator(
    "AdaptiveMaxPool3d",
    inputs=[Input("x", FLOATS)],
    outputs=[Output("y", like="x"), *outputs_of("indices", *INDICES, typed_by="indices_dtype")],
    attrs=[_VOLUME_SIZE, dtype_attr("indices_dtype", *INDICES)],
    infer=_maximum_infer,
    grade=Grade.PEER,
)
def _adaptive_maximum(x: Array, *, output_size: Ints, indices_dtype: int) -> tuple[Array, Array]:
    """The maxima of NCDHW volumes over the bins of AdaptiveAvgPool3d, and where they lie in their
    volume. Of equal cells the first wins, and of NaNs the last."""
    taps = (
        [(np.flatnonzero(cells >= 0), cells[cells >= 0]) for cells in matrix.by_tap()[0]]
        for matrix in bins(x.shape, (output_size * 3)[:3], 3)
    )
    return winners(x, list(zip((output_size * 3)[:3], taps, strict=True)))
