"""Kernels of grid sampling.

A vector of points is first turned, in float64, into the cells around each and their weights. With
few channels, those cells are then gathered from each plane. With many, the image is put channels
last, so that a cell is read as whole vectors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.staging import in_order, transposed
from gelite.backends.cpu.kernels.shapes.copying import constant, copy_all, fill
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Vector,
    active,
    cast,
    deinterleave,
    floor,
    fma,
    gather,
    inline,
    interleave,
    lane_numbers,
    larger,
    length_of,
    offset_of,
    rint,
    select,
    smaller,
    span,
    spans,
    sum_lanes,
    transpose_square,
    zeros,
)
from gelite.core.dtypes import DEVICE_FLOATS, float32, float64, int32
from gelite.core.rules import Ints, ceil_div
from gelite.core.tensor_spec import Shape
from gelite.ops.image.sampling.grid_sampling import CUBIC, FARTHEST

_TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}
_PADDINGS = ("zeros", "border", "reflection")
_ZEROS, _BORDER, _REFLECTION = range(3)
_MOST_CORNERS = 16
_FEWEST_FOR_LAST = 8  # channels
_CHANNEL_BLOCK = 4 * LANES


class _Grid(NamedTuple):
    """`places` points an image, each of `axes` coordinates, along which `sizes` has the cells."""

    points: Pointer
    sizes: Pointer
    places: int
    axes: int
    cells: int
    channels: int
    taps: int
    padding: int
    aligned: int


class _Cells(NamedTuple):
    """Vectors of cells, -1 where there is none, their weights, and the weights' slopes."""

    cells: Pointer
    weights: Pointer
    slopes: Pointer


@inline
def _padded(at: Vector, size: int, grid: _Grid) -> tuple[Vector, Vector]:
    slope = cast(1.0, at)
    if grid.padding == _ZEROS:
        return at, slope
    if grid.padding == _REFLECTION:
        low, reach = (0.0, max(size - 1, 1)) if grid.aligned else (-0.5, size)
        phase = (at - low) - floor((at - low) / (2 * reach)) * (2 * reach)
        at, slope = low + reach - abs(phase - reach), select(phase < reach, slope, -1.0)
    return smaller(size - 1, larger(0.0, at)), select((at > 0.0) & (at < size - 1), slope, 0.0)


@inline
def _cubic(d: Vector, near: bool) -> tuple[Vector, Vector]:
    if near:
        weight = fma(fma(d, CUBIC + 2, -CUBIC - 3), d * d, 1.0)
        return weight, fma(d, 3 * CUBIC + 6, -2 * CUBIC - 6) * d
    return fma(fma(d - 5.0, d, 8.0), d, -4.0) * CUBIC, fma(fma(d, 3.0, -10.0), d, 8.0) * CUBIC


@inline
def _find_taps(grid: _Grid, first: int, count: int, taps: _Cells) -> None:
    """Vector `4 * axis + tap` of `taps`, for `count` points from number `first` on."""
    live = active(span(0, count))
    for axis in range(grid.axes):
        size = grid.sizes[axis]
        scale = (size - grid.aligned) / 2
        points = grid.points + first * grid.axes
        if grid.axes == 2:
            pair = deinterleave(points[span(0, 2 * count)], points[span(LANES, 2 * count - LANES)])
            given = pair[1] if axis else pair[0]
        else:
            given = gather(points + axis, lane_numbers() * grid.axes, live)
        at = cast(given, np.float64) * scale + (size - 1) / 2
        if grid.padding == _BORDER:
            at = smaller(size + 2, larger(-3.0, at))
        found = live & (abs(at) < FARTHEST)
        at, turn = select(found, at, 0.0), cast(0.0, at)
        if grid.taps < 4:
            at, turn = _padded(at, size, grid)
        base = rint(at) if grid.taps == 1 else floor(at)
        for tap in range(grid.taps):
            if grid.taps == 4:
                weight, slope = _cubic(abs(at - base - (tap - 1)), 0 < tap < 3)
                cell, slope = _padded(base + (tap - 1), size, grid)[0], slope if tap < 2 else -slope
            else:
                weight = (
                    cast(1.0, at) if grid.taps == 1 else at - base if tap else 1.0 - (at - base)
                )
                cell, slope = base + tap, turn if tap else -turn
            own = span((4 * axis + tap) * LANES)
            taps.cells[own] = select(found & (cell >= 0.0) & (cell < size), cell, -1.0)
            taps.weights[own], taps.slopes[own] = weight, slope * scale


@inline
def _find_corners(grid: _Grid, first: int, count: int, taps: _Cells, corners: _Cells) -> int:
    """Every combination of one tap an axis, and their number. The first axis varies fastest."""
    _find_taps(grid, first, count, taps)
    corners.cells[span(0)], corners.weights[span(0)] = 0, 1
    made, stride = 1, 1
    for axis in range(grid.axes):
        for tap in range(grid.taps - 1, -1, -1):
            own = span((4 * axis + tap) * LANES)
            for i in range(made):
                old, new = span(i * LANES), span((tap * made + i) * LANES)
                missing = (corners.cells[old] | taps.cells[own]) < 0
                corners.cells[new] = select(
                    missing, -1, corners.cells[old] + taps.cells[own] * stride
                )
                corners.weights[new] = corners.weights[old] * taps.weights[own]
        made, stride = made * grid.taps, stride * grid.sizes[axis]
    return made


@kernel
def _sample(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    grid: _Grid,
    is_last: int,
    taps: _Cells,
    corners: _Cells,
    tile: Pointer,
) -> None:
    """An item is a vector of points. `y` has its channels first."""
    channels = grid.channels
    for item in range(start, stop):
        image, first = divmod(item * LANES, (grid.places + LANES - 1) & -LANES)
        count = min(LANES, grid.places - first)
        made = _find_corners(grid, image * grid.places + first, count, taps, corners)
        source = x + image * grid.cells * channels
        target = y + (image * channels * grid.places + first)
        for channel in range(0 if is_last else channels):
            total = zeros(x)
            for i in range(made):
                cells = corners.cells[span(i * LANES)]
                seen = gather(source + channel * grid.cells, cells, cells >= 0)
                total = fma(seen, corners.weights[span(i * LANES)], total)
            target[span(channel * grid.places, count)] = total
        for at in spans(channels if is_last else 0):
            for point in range(count):
                total = zeros(x)
                for i in range(point, made * LANES, LANES):
                    if corners.cells[i] >= 0:
                        total = fma(
                            source[at + corners.cells[i] * channels], corners.weights[i], total
                        )
                tile[span(point * LANES)] = total
            transpose_square(
                target + offset_of(at) * grid.places, grid.places, tile, LANES, count, length_of(at)
            )


def _grid(
    shape: Shape,
    points: Operand,
    *,
    interpolation_mode: str,
    padding_mode: str,
    align_corners: bool,
) -> _Grid:
    """`shape` is that of the images with channels first."""
    batch, channels, *sizes = shape
    if points.dtype not in DEVICE_FLOATS or math.prod(sizes) >= 2**31:
        raise NoKernel
    return _Grid(
        points,
        np.array(sizes[::-1]),
        points.size // (batch * len(sizes)),
        len(sizes),
        math.prod(sizes),
        channels,
        _TAPS[interpolation_mode],
        _PADDINGS.index(padding_mode),
        int(align_corners),
    )


def _scratch() -> _Cells:
    return _Cells(*(Scratch(dtype, _MOST_CORNERS * LANES) for dtype in (int32, float32, float32)))


def _moved(rank: int, source: int, target: int) -> Ints:
    order = list(range(rank))
    order.insert(target, order.pop(source))
    return tuple(order)


@plans("GridSampler2D", "GridSampler3D")
def _grid_sample(
    x: Operand, points: Operand, y: Operand, *, data_format: str = "NC", **attrs: Any
) -> Actions:
    channels, last = data_format.index("C"), x.rank - 1
    grid = _grid(tuple(x.shape[axis] for axis in _moved(x.rank, channels, 1)), points, **attrs)
    is_last = channels == last or (
        grid.channels >= _FEWEST_FOR_LAST and 2 * grid.places * grid.taps > grid.cells
    )
    if is_last:
        x = yield from transposed(x, _moved(x.rank, channels, last))
    draft, afterwards = in_order(y, _moved(y.rank, 1, channels))
    yield _sample.over(
        x.shape[0] * ceil_div(grid.places, LANES), cost=LANES * grid.taps**2 * (grid.channels + 8)
    )(x, draft, grid, int(is_last), _scratch(), _scratch(), Scratch(float32, LANES * LANES))
    yield from afterwards


@inline
def _spread_over_planes(
    grad: Pointer, dx: Pointer, grid: _Grid, corners: _Cells, made: int
) -> None:
    for channel in range(grid.channels):
        source, target = grad + channel * grid.places, dx + channel * grid.cells
        for i in range(made * LANES):
            if corners.cells[i] >= 0:
                target[corners.cells[i]] += source[i & (LANES - 1)] * corners.weights[i]


@kernel
def _spread_gradient(
    start: int, stop: int, grad: Pointer, dx: Pointer, grid: _Grid, taps: _Cells, corners: _Cells
) -> None:
    """An item is a block of one image's channels, which come last unless they are few."""
    channels = grid.channels
    for item in range(start, stop):
        image, block = divmod(item, (channels + _CHANNEL_BLOCK - 1) // _CHANNEL_BLOCK)
        source, target = grad + image * grid.places * channels, dx + image * grid.cells * channels
        for first in range(0, grid.places, LANES):
            count = min(LANES, grid.places - first)
            made = _find_corners(grid, image * grid.places + first, count, taps, corners)
            if channels < _FEWEST_FOR_LAST:
                _spread_over_planes(source + first, target, grid, corners, made)
                continue
            for i in range(made * LANES):
                own = source + (first + i % LANES) * channels
                cell = target + corners.cells[i] * channels
                end = min((block + 1) * _CHANNEL_BLOCK, channels) if corners.cells[i] >= 0 else 0
                for at in spans(block * _CHANNEL_BLOCK, end):
                    cell[at] += cast(own[at] * corners.weights[i], cell)


@inline
def _products(
    x: Pointer, grad: Pointer, points: Span, cells: Pointer, grid: _Grid, seen: Pointer
) -> Vector:
    """For each point that has a cell, the sum over the channels of that cell times its gradient."""
    own, total, channels = cells[span(0)], zeros(x), grid.channels
    if channels < _FEWEST_FOR_LAST:
        for channel in range(channels):
            read = gather(x + channel * grid.cells, own, own >= 0)
            total = fma(read, grad[points + channel * grid.places], total)
        return select(own >= 0, total, 0.0)
    for point in range(LANES):
        total, row = zeros(x), grad + (offset_of(points) + point) * channels
        for at in spans(channels if cells[point] >= 0 else 0):
            total = fma(x[at + cells[point] * channels], row[at], total)
        seen[point] = sum_lanes(total)
    return seen[span(0)]


@kernel
def _point_gradients(
    start: int,
    stop: int,
    grad: Pointer,
    x: Pointer,
    dgrid: Pointer,
    grid: _Grid,
    taps: _Cells,
    corners: _Cells,
) -> None:
    """An item is a vector of points. The images have channels last unless they are few."""
    channels = grid.channels
    for item in range(start, stop):
        image, first = divmod(item * LANES, (grid.places + LANES - 1) & -LANES)
        points = span(first, grid.places - first)
        count, first = length_of(points), image * grid.places + first
        made = _find_corners(grid, first, count, taps, corners)
        source, own = x + image * grid.cells * channels, grad + image * grid.places * channels
        across = down = deep = zeros(x)
        for corner in range(made if grid.taps > 1 else 0):
            seen = _products(
                source, own, points, corners.cells + corner * LANES, grid, corners.slopes
            )
            column = span(corner % grid.taps * LANES)
            row = span((4 + corner // grid.taps % grid.taps) * LANES)
            if grid.axes == 3:
                layer = span((8 + corner // grid.taps // grid.taps) * LANES)
                deep = fma(
                    seen * taps.slopes[layer], taps.weights[column] * taps.weights[row], deep
                )
                seen *= taps.weights[layer]
            across = fma(seen, taps.slopes[column] * taps.weights[row], across)
            down = fma(seen, taps.weights[column] * taps.slopes[row], down)
        if grid.axes == 2:
            low, high = span(2 * first, 2 * count), span(2 * first + LANES, 2 * count - LANES)
            dgrid[low], dgrid[high] = interleave(across, down)
            continue
        staged = corners.slopes
        staged[span(0)], staged[span(LANES)], staged[span(2 * LANES)] = across, down, deep
        for point in range(count):
            for axis in range(3):
                dgrid[3 * (first + point) + axis] = staged[axis * LANES + point]


@plans("GridSampler2DGrad", "GridSampler3DGrad")
def _gradient(
    grad: Operand, x: Operand, points: Operand, dx: Operand, dgrid: Operand, **attrs: Any
) -> Actions:
    grid, batch = _grid(x.shape, points, **attrs), x.shape[0]
    axis = 1 if grid.channels < _FEWEST_FOR_LAST else x.rank - 1
    grad = yield from transposed(grad, _moved(x.rank, 1, axis))
    x = yield from transposed(x, _moved(x.rank, 1, axis))
    cost = grid.taps**grid.axes * (grid.channels + 2 * LANES)
    yield _point_gradients.over(batch * ceil_div(grid.places, LANES), cost=LANES * cost)(
        grad, x, dgrid, grid, _scratch(), _scratch()
    )
    draft, afterwards = in_order(dx, _moved(x.rank, axis, 1))
    sums = temporary(draft.shape, float64)  # any number of points may meet in a cell
    yield from fill(constant(0, float64), sums)
    yield _spread_gradient.over(
        batch * ceil_div(grid.channels, _CHANNEL_BLOCK), cost=grid.places * cost
    )(grad, sums, grid, _scratch(), _scratch())
    yield from copy_all(sums, draft)
    yield from afterwards
