"""Reading images and volumes at the points of a grid, as PyTorch's `grid_sample` does."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, Bounds
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, Array
from gelite.core.rules import require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.image.windows import require_cells
from gelite.ops.parts import moved
from gelite.ops.ports import attributes, choice

CUBIC = -0.75  # the slope of the cubic kernel at a distance of one cell
FARTHEST = 2.0**30

_GRID = Input("grid", like="x", domain=Bounds(ANY, (-1.2, 1.2)))
_PADDING = Attr("padding_mode", Kind.STRING, "zeros", one_of("zeros", "border", "reflection"))
_ALIGN = Attr("align_corners", Kind.BOOL, False)
_IMAGE_ATTRS = [
    Attr("interpolation_mode", Kind.STRING, "bilinear", one_of("bilinear", "nearest", "bicubic")),
    _PADDING,
    _ALIGN,
]
_LOST = (
    "A point that is NaN gives 0. So does one over 2**30 cells away, unless the border holds it."
)


class _Tap(NamedTuple):
    """For each point: a cell along one axis, or -1 for none, its weight, and the weight's
    derivative by the point's coordinate."""

    cell: Array
    weight: Array
    slope: Array


def _padded(at: Array, size: int, mode: str, align_corners: bool) -> tuple[Array, Any]:
    """Positions brought inside, and their derivative."""
    if mode == "zeros":
        return at, 1.0
    slope: Any = 1.0
    if mode == "reflection":
        low, span = (0.0, max(size - 1, 1)) if align_corners else (-0.5, size)
        phase = (at - low) % (2 * span)
        at, slope = low + span - np.abs(phase - span), np.where(phase < span, 1.0, -1.0)
    return np.clip(at, 0, size - 1), slope * ((at > 0) & (at < size - 1))


def _cubic(distance: Array, near: bool) -> tuple[Array, Array]:
    coefficients = np.array([CUBIC + 2, -CUBIC - 3, 0, 1] if near else [1, -5, 8, -4])
    coefficients = coefficients if near else CUBIC * coefficients
    return np.polyval(coefficients, distance), np.polyval(np.polyder(coefficients), distance)


def _taps(
    coordinate: Array, size: int, *, interpolation_mode: str, padding_mode: str, align_corners: bool
) -> list[_Tap]:
    scale = (size - align_corners) / 2
    at = coordinate * scale + (size - 1) / 2
    at = np.clip(at, -3, size + 2) if padding_mode == "border" else at
    found = np.abs(at) < FARTHEST
    at = np.where(found, at, 0)

    def tap(cell: Array, weight: Array, slope: Any) -> _Tap:
        inside = found & (cell >= 0) & (cell < size)
        return _Tap(np.where(inside, cell, -1).astype(int), weight, slope * scale)

    if interpolation_mode == "bicubic":  # which pads each cell, and not the point
        taps = []
        for step in (-1, 0, 1, 2):
            weight, slope = _cubic(np.abs(at % 1 - step), near=step in (0, 1))
            cell, _ = _padded(np.floor(at) + step, size, padding_mode, align_corners)
            taps.append(tap(cell, weight, slope if step <= 0 else -slope))
        return taps
    at, slope = _padded(at, size, padding_mode, align_corners)
    if interpolation_mode == "nearest":
        return [tap(np.rint(at), np.ones(at.shape), 0.0)]
    return [tap(np.floor(at), 1 - at % 1, -slope), tap(np.floor(at) + 1, at % 1, slope)]


def _corners(
    sizes: Shape, grid: Array, attrs: dict[str, Any]
) -> Iterator[tuple[Any, Array, tuple[_Tap, ...]]]:
    """For each cell around the points: its index in a channel-last `x`, whether it exists, and its
    taps, in the order of the grid's coordinates."""
    batch = np.arange(len(grid)).reshape(-1, *[1] * len(sizes))
    axes = (_taps(grid[..., i], size, **attrs) for i, size in enumerate(reversed(sizes)))
    for taps in product(*axes):
        exists = np.logical_and.reduce([tap.cell >= 0 for tap in taps])
        yield (batch, *(tap.cell for tap in reversed(taps))), exists[..., None], taps


def _sampled(x: Array, grid: Array, **attrs: Any) -> Array:
    last = np.moveaxis(x, 1, -1)
    y = np.zeros((*grid.shape[:-1], x.shape[1]))
    for index, exists, taps in _corners(x.shape[2:], grid, attrs):
        weight: Any = math.prod(tap.weight for tap in taps)
        y += np.where(exists, last[index], 0) * weight[..., None]
    return np.moveaxis(y, -1, 1)


def _sampled_spec(x: TensorSpec, grid: TensorSpec, data_format: str) -> TensorSpec:
    require_rank("x", x, len(data_format))
    axes, last = x.rank - 2, data_format.endswith("C")
    require_shape("grid", grid, (x.shape[0], *[UNKNOWN] * axes, axes), "the batch of x")
    require_cells("x", x.shape, x.shape[1:-1] if last else x.shape[2:])
    points = grid.shape[1:-1]
    return x.with_shape((x.shape[0], *points, x.shape[-1]) if last else (*x.shape[:2], *points))


@operator(
    "GridSampler2D",
    inputs=[Input("x", FLOATS), _GRID],
    outputs=[Output("y", like="x")],
    attrs=_IMAGE_ATTRS,
    infer=lambda x, grid, **_: _sampled_spec(x, grid, "NCHW"),
    choices=[_LOST],
    layout="NCHW",
    grade=Grade.PEER,
)
def grid_sample(x: Array, grid: Array, **attrs: Any) -> Array:
    """The NCHW images `x`, interpolated at the points of `grid`, which is [N, H, W, 2].

    A point is (x, y). -1 and 1 are the image's edges, or with `align_corners` the centres of its
    outer pixels. Beyond them lie zeros, the border, or the image's reflection.

    >>> ops.GridSampler2D([[[[2.0, 6.0]]]], [[[[0.0, 0.0], [1.0, 0.0]]]])
    array([[[[4., 3.]]]], dtype=float32)
    """
    return _sampled(x, grid, **attrs)


@operator(
    "GridSampler3D",
    inputs=[Input("x", FLOATS), _GRID],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("interpolation_mode", Kind.STRING, "bilinear", one_of("bilinear", "nearest")),
        _PADDING,
        Attr("data_format", Kind.STRING, "NCDHW", one_of("NCDHW", "NDHWC")),
        _ALIGN,
    ],
    infer=lambda x, grid, data_format, **_: _sampled_spec(x, grid, data_format),
    choices=[_LOST],
    grade=Grade.PEER,
)
def grid_sample_3d(x: Array, grid: Array, *, data_format: str, **attrs: Any) -> Array:
    """GridSampler2D for volumes: `grid` is [N, D, H, W, 3], and a point is (x, y, z)."""
    channels = data_format.index("C")
    return np.moveaxis(_sampled(np.moveaxis(x, channels, 1), grid, **attrs), 1, channels)


def _gradient_infer(
    grad: TensorSpec, x: TensorSpec, grid: TensorSpec, data_format: str = "NCHW", **_: Any
) -> tuple[TensorSpec, ...]:
    require_shape("grad", grad, _sampled_spec(x, grid, data_format).shape, "x and grid")
    return x.with_shape(x.shape), grid.with_shape(grid.shape)


@operator(
    "GridSampler2DGrad",
    inputs=[Input("grad", like="x"), Input("x", FLOATS), _GRID],
    outputs=[Output("dx", like="x"), Output("dgrid", like="x")],
    attrs=_IMAGE_ATTRS,
    infer=_gradient_infer,
    choices=[_LOST],
    layout="NCHW",
    grade=Grade.PEER,
)
def grid_sample_gradient(grad: Array, x: Array, grid: Array, **attrs: Any) -> tuple[Array, Array]:
    """The gradients of GridSampler2D's `x` and `grid`, from that of its output."""
    grad, last = np.moveaxis(grad, 1, -1), np.moveaxis(x, 1, -1)
    dx, dgrid = np.zeros(last.shape), np.zeros(grid.shape)
    for index, exists, taps in _corners(x.shape[2:], grid, attrs):
        weights: list[Any] = [tap.weight for tap in taps]
        np.add.at(dx, index, np.where(exists, grad * np.prod(weights, 0)[..., None], 0))
        if attrs["interpolation_mode"] != "nearest":
            seen = np.where(exists, last[index] * grad, 0).sum(-1)
            for axis, tap in enumerate(taps):
                dgrid[..., axis] += seen * tap.slope * np.prod(np.delete(weights, axis, 0), 0)
    return np.moveaxis(dx, -1, 1), dgrid


@operator(
    "GridSampler3DGrad",
    inputs=[Input("grad", like="x"), Input("x", FLOATS), _GRID],
    outputs=[Output("dx", like="x"), Output("dgrid", like="x")],
    attrs=[choice("interpolation_mode", "bilinear", "nearest"), _PADDING, _ALIGN],
    infer=partial(_gradient_infer, data_format="NCDHW"),
    choices=[_LOST],
    grade=Grade.PEER,
)
def _grid_sample_gradient_3d(*inputs: Array, **attrs: Any) -> tuple[Array, Array]:
    """The gradients of GridSampler3D's `x`, which is NCDHW, and of its `grid`."""
    return grid_sample_gradient(*inputs, **attrs)


@composed(
    "GridSample",
    inputs=[Input("x", FLOATS), _GRID],
    outputs=[Output("y", like="x")],
    attrs=[*_IMAGE_ATTRS, *attributes(channel_last=False, scheduler_mode=1)],
    widen=False,
    choices=[_LOST, "`scheduler_mode` picks a kernel on the device, and changes nothing here."],
    grade=Grade.PEER,
)
def _grid_sample_any(
    x: Traced, grid: Traced, *, channel_last: bool, scheduler_mode: int, **attrs: Any
) -> Traced:
    """GridSampler2D or GridSampler3D, by the rank. `channel_last` describes `x`, and not `y`."""
    require_rank("x", x.spec, 4, 5)
    return op(f"GridSampler{x.rank - 2}D", moved(x, -1, 1) if channel_last else x, grid, **attrs)
