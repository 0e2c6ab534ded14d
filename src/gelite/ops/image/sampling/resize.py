"""Resizing batches of images, with TensorFlow's rules for where a pixel lies."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, one_of
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, REALS, Array, DType, float32, float64
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_rank, require_shape
from gelite.core.sizes import opaque
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.image.resampling import InterpolationMatrix, resample_plane
from gelite.ops.image.windows import require_cells
from gelite.ops.operands import constant_form, index_input

_INPUTS = [Input("x", REALS), index_input("size")]
_SIZE = Attr("size", Kind.INTS)
_GRID = [Attr("align_corners", Kind.BOOL, False), Attr("half_pixel_centers", Kind.BOOL, False)]
_SCALES = Attr(
    "scales",
    Kind.FLOATS,
    (0.0, 0.0),
    Check(
        "be 2 finite numbers, not negative",
        lambda x: len(x) == 2 and all(0 <= each < np.inf for each in x),
    ),
)
_SCALES_CHOICE = (
    "A scale other than 0 is new over old, and sets the step between pixels, as in PyTorch."
)
_FORMAT = Attr("data_format", Kind.STRING, "NCHW", one_of("NCHW", "NHWC"), from_context=True)


def _resize_infer(
    x: TensorSpec,
    size: TensorSpec,
    *,
    align_corners: bool,
    half_pixel_centers: bool,
    data_format: str,
    dtype: DType | None = None,
    name: str = "x",
    scales: Any = None,
) -> TensorSpec:
    require_rank(name, x, 4)
    require_shape("size", size, (2,))
    if align_corners and half_pixel_centers:
        raise ArgumentError("align_corners and half_pixel_centers must not both be true")
    rows = data_format.index("H")
    require_cells(name, x.shape, x.shape[rows : rows + 2])
    new: Shape = (UNKNOWN, UNKNOWN) if size.value is None else size.ints()
    if size.value is not None and any(count < 1 for count in new):
        raise ArgumentError(f"size must hold a height and a width of at least 1, got {list(new)}")
    shape = (*x.shape[:rows], *new, *x.shape[rows + 2 :])
    return TensorSpec(shape, x.dtype if dtype is None else dtype)


def _positions(
    old: int, new: int, align_corners: bool, offset: float, dtype: DType, scale: float
) -> Array:
    """Where the point `offset` of each new pixel falls among the old ones."""
    lost = align_corners and new > 1
    step = dtype.type(old - lost) / dtype.type(new - lost)
    step = dtype.type(min(1 / scale, old)) if scale and not align_corners else step
    positions: Array = (np.arange(new, dtype=dtype) + offset) * step
    return positions


@opaque
def interpolation(
    old: int, new: int, align_corners: bool, half_pixel_centers: bool, scale: float = 0
) -> InterpolationMatrix:
    offset = 0.5 * half_pixel_centers
    at = np.clip(_positions(old, new, align_corners, offset, float64, scale) - offset, 0, old - 1)
    before, between = at.astype(int), np.flatnonzero(at % 1)
    targets, sources = np.r_[:new, between], np.r_[before, before[between] + 1]
    return InterpolationMatrix(old, new, targets, sources, np.r_[1 - at % 1, at[between] % 1])


@opaque
def nearest_pixels(
    old: int, new: int, align_corners: bool, half_pixel_centers: bool, scale: float = 0
) -> Array:
    at = _positions(old, new, align_corners, 0.5 * half_pixel_centers, float32, scale)
    nearest: Array = np.floor(at.astype(float64) + 0.5 * align_corners).astype(int)
    return np.minimum(nearest, old - 1)


def nearest_sums(old: int, new: int, **grid: Any) -> InterpolationMatrix:
    """From the new pixels back to the old."""
    return InterpolationMatrix.copying(old, nearest_pixels(old, new, **grid)).transposed()


@operator(
    "ResizeBilinearV2",
    inputs=_INPUTS,
    outputs=[Output("y", DEVICE_FLOATS)],
    attrs=[*_GRID, Attr("dtype", Kind.TYPE, float32, one_of(*DEVICE_FLOATS)), _SCALES, _FORMAT],
    choices=[_SCALES_CHOICE],
    infer=_resize_infer,
    grade=Grade.PEER,
)
def resize_bilinear(
    x: Array,
    size: Array,
    *,
    align_corners: bool,
    half_pixel_centers: bool,
    dtype: DType,
    scales: Sequence[float],
    data_format: str,
) -> Array:
    """The images `x` at the height and width `size`, interpolated linearly, in `dtype`.

    New pixel `i` is read at `i * old / new`. With `align_corners` the corner pixels coincide; with
    `half_pixel_centers` the image borders do, as with PyTorch's `align_corners=False`.

    >>> ops.ResizeBilinearV2([[[[0.0, 4.0]]]], [1, 4], half_pixel_centers=True)
    array([[[[0., 1., 3., 4.]]]], dtype=float32)
    """
    rows = data_format.index("H")
    axes = zip(x.shape[rows:], size.tolist(), scales, strict=False)
    matrices = [
        interpolation(old, new, align_corners, half_pixel_centers, scale)
        for old, new, scale in axes
    ]
    return resample_plane(x.astype(float64, copy=False), rows, matrices)


@operator(
    "ResizeNearestNeighborV2",
    inputs=_INPUTS,
    outputs=[Output("y", like="x")],
    attrs=[*_GRID, _SCALES, _FORMAT],
    choices=[_SCALES_CHOICE],
    infer=_resize_infer,
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def resize_nearest(
    x: Array,
    size: Array,
    *,
    align_corners: bool,
    half_pixel_centers: bool,
    scales: Sequence[float],
    data_format: str,
) -> Any:
    """The images `x` at the height and width `size`, each pixel copied from an old one.

    New pixel `i` is the old `floor(i * old / new)`, as in PyTorch's mode "nearest". With
    `half_pixel_centers`, `i + 0.5` stands for `i`; with `align_corners`, the corner pixels
    coincide and the position is rounded. Positions are computed in float32.
    """
    for axis, (new, scale) in enumerate(
        zip(size.tolist(), scales, strict=True), data_format.index("H")
    ):
        x = x.take(
            nearest_pixels(x.shape[axis], new, align_corners, half_pixel_centers, scale), axis
        )
    return x


@operator(
    "ResizeNearestNeighborV2Grad",
    inputs=[Input("grads", REALS), index_input("size")],
    outputs=[Output("y", like="grads")],
    attrs=[*_GRID, _SCALES, _FORMAT],
    choices=[_SCALES_CHOICE],
    infer=partial(_resize_infer, name="grads"),
    grade=Grade.PEER,
)
def resize_nearest_gradient(
    grads: Array, size: Array, *, scales: Sequence[float], data_format: str, **grid: bool
) -> Array:
    """The gradient of ResizeNearestNeighborV2's `x`, whose height and width are `size`."""
    rows = data_format.index("H")
    axes = zip(size.tolist(), grads.shape[rows:], scales, strict=False)
    return resample_plane(
        grads, rows, [nearest_sums(old, new, scale=scale, **grid) for old, new, scale in axes]
    )


_KEPT = ["align_corners", "half_pixel_centers", "data_format"]
constant_form(
    "ResizeBilinearV2D",
    _SIZE,
    of="ResizeBilinearV2",
    keeping=_KEPT,
)
constant_form("ResizeNearestNeighborV2D", _SIZE, of="ResizeNearestNeighborV2", keeping=_KEPT)
