"""Kernels of the pooling family."""

from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.shapes.transpose import copy_row
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import NoKernel, Steps, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    active,
    cast,
    deinterleave,
    gather,
    inline,
    lane_numbers,
    maximum,
    offset_of,
    prefetch,
    select,
    span,
    spans,
)
from gelite.core.dtypes import DEVICE_FLOATS, Array, float32, round_to
from gelite.core.rules import ceil_div
from gelite.ops.image.argmax_pooling import argmax_sweeps
from gelite.ops.image.pooling import divisors, pool_sweeps, update_sweeps
from gelite.ops.image.windows import Sweep

_LONGEST_SUM = 256  # along one axis; longer ones would need more than float32
_SHORTEST_PERIOD = 2048
_DIVISION_COST = 0.25  # little enough to give long chunks
_AHEAD = 512  # elements


@inline
def _larger(a: Vector, b: Vector) -> Vector:
    return maximum(a, b)


@inline
def _sum(a: Vector, b: Vector) -> Vector:
    return a + b


@inline
def _fold(x: Pointer, at: Any, count: int, step: int, combine: Any) -> Vector:
    total = x[at]
    for i in range(1, count):
        total = combine(total, x[at + i * step])
    return total


@kernel
def _pool_rows(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    rows: Pointer,
    columns: Pointer,
    channels: int,
    line: Pointer,
    line_length: int,
    neutral: float,
    combine: Any,
    divisors: Pointer,
) -> None:
    """An item is a row of `y`. Its windows are folded downwards into a padded line, and then along
    that. `rows` and `columns` are sweeps, and the planes of NCHW are images of one channel."""
    height, width, places = rows[0], columns[0] * channels, columns[6]
    taps, stride, margin = columns[1], columns[2], columns[4] * channels
    for at in spans(line_length):
        line[at] = neutral
    image, h = divmod(start, rows[6])
    for item in range(start, stop):
        top = h * rows[2] - rows[4]
        first, end = max(top, 0), min(top + rows[1], height)
        source, target = x + (image * height + first) * width, y + item * places * channels
        for at in spans(width):
            line[at + margin] = _fold(source, at, end - first, width, combine)
        if channels == 1 and stride <= 2 and places > 1:
            for at in spans(places):
                cell = offset_of(at) * stride
                total = _fold(line, span(cell), taps, 1, combine)
                if stride == 2:
                    total, _ = deinterleave(
                        total, _fold(line, span(cell + LANES), taps, 1, combine)
                    )
                target[at] = total if divisors is None else total / divisors[at + h * places]
        else:
            for w in range(places):
                for at in spans(channels):
                    cells = span(w * stride * channels + offset_of(at))
                    total = _fold(line, cells, taps, channels, combine)
                    if divisors is not None:
                        total /= divisors[h * places + w]
                    target[at + w * channels] = total
        image, h = (image, h + 1) if h + 1 < rows[6] else (image + 1, 0)


def _pool(
    x: Operand, y: Operand, sweeps: list[Sweep], data_format: str, table: Array | None
) -> Steps:
    rows, columns = sweeps
    if x.dtype not in DEVICE_FLOATS or columns.taps > 2 * columns.size + LANES:
        raise NoKernel
    channels = x.shape[3] if data_format == "NHWC" else 1
    line_length = (columns.before + columns.size + columns.taps) * channels + 2 * LANES
    how = (-np.inf, _larger, None) if table is None else (0.0, _sum, table.astype(float32))
    cost = min(rows.taps, rows.size) * (columns.size * channels + LANES)
    yield _pool_rows.over(y.size // (columns.places * channels), cost=cost)(
        x, y, *map(np.array, sweeps), channels, Scratch(float32, line_length), line_length, *how
    )


@plans("MaxPoolV3")
def _max_pool(x: Operand, y: Operand, **attrs: Any) -> Steps:
    return _pool(x, y, pool_sweeps(x.shape, **attrs), attrs["data_format"], None)


@plans("AvgPoolV2")
def _avg_pool(
    x: Operand, y: Operand, *, exclusive: bool, divisor_override: int, **attrs: Any
) -> Steps:
    sweeps = pool_sweeps(x.shape, **attrs)
    if max(min(along.taps, along.size) for along in sweeps) > _LONGEST_SUM:
        raise NoKernel
    table = divisors(sweeps, exclusive=exclusive, divisor_override=divisor_override)
    return _pool(x, y, sweeps, attrs["data_format"], table)


@kernel
def _argmax_rows(
    start: int, stop: int, x: Pointer, y: Pointer, argmax: Pointer, rows: Pointer, columns: Pointer
) -> None:
    """An item is a row of `y`, and a lane is one of its windows."""
    height, width, places = rows[0], columns[0], columns[6]
    for item in range(start, stop):
        plane, place = divmod(item, rows[6])
        image, top = x + plane * height * width, place * rows[2] - rows[4]
        for at in spans(places):
            left = (lane_numbers() + offset_of(at)) * columns[2] - columns[4]
            best, best_cell = cast(-np.inf, x), cast(-1, argmax)
            for i in range(rows[1]):
                h = top + i * rows[3]
                for j in range(columns[1] if 0 <= h < height else 0):
                    w = left + j * columns[3]
                    cell, real = w + h * width, active(at) & (w >= 0) & (w < width)
                    seen = gather(image, cell, real)
                    wins = real & ((seen > best) | (seen != seen) | (best_cell < 0))
                    best, best_cell = select(wins, seen, best), select(wins, cell, best_cell)
            y[at + item * places], argmax[at + item * places] = best, best_cell


@plans("MaxPoolWithArgmaxV1")
def _max_pool_with_argmax(x: Operand, y: Operand, argmax: Operand, **attrs: Any) -> Steps:
    rows, columns = sweeps = argmax_sweeps(x.shape, **attrs)
    if any((along.taps - 1) * along.dilation > min(2 * along.size, 2**28) for along in sweeps):
        raise NoKernel  # nearly all padding, at positions that might not fit a lane
    cost = 4 * rows.taps * columns.taps * (columns.places + LANES)
    yield _argmax_rows.over(y.size // columns.places, cost=cost)(
        x, y, argmax, *map(np.array, sweeps)
    )


@kernel
def _scatter_planes(
    start: int,
    stop: int,
    grad: Pointer,
    argmax: Pointer,
    y: Pointer,
    windows: int,
    cells: int,
    sums: Pointer,
) -> None:
    for plane in range(start, stop):
        for at in spans(cells):
            sums[at] = 0
        for i in range(plane * windows, (plane + 1) * windows):
            sums[argmax[i]] += grad[i]
        copy_row(y + plane * cells, sums, cells)


@plans("MaxPoolGradWithArgmaxV1")
def _max_pool_grad(x: Operand, grad: Operand, argmax: Operand, y: Operand, **attrs: Any) -> Steps:
    planes = y.size // (y.shape[-2] * y.shape[-1])
    windows, cells = grad.size // planes, y.size // planes
    yield _scatter_planes.over(planes, cost=cells + 4 * windows)(
        grad, argmax, y, windows, cells, Scratch(float32, cells)
    )


@kernel
def _divide_pixels(
    start: int, stop: int, x: Pointer, y: Pointer, counts: Pointer, pixels: int, channels: int
) -> None:
    pixel = start % pixels
    for item in range(start, stop):
        count = counts[pixel]
        for at in spans(item * channels, (item + 1) * channels):
            prefetch(x, offset_of(at) + _AHEAD)
            prefetch(y, offset_of(at) + _AHEAD)
            y[at] = x[at] / count
        pixel = pixel + 1 if pixel + 1 < pixels else 0


@kernel
def _divide_elements(
    start: int, stop: int, x: Pointer, y: Pointer, counts: Pointer, period: int
) -> None:
    while start < stop:
        phase = start % period
        end = min(stop, start + period - phase)
        for at in spans(start, end):
            prefetch(x, offset_of(at) + _AHEAD)
            prefetch(y, offset_of(at) + _AHEAD)
            y[at] = x[at] / counts[at + (phase - start)]
        start = end


@plans("AvgPoolUpdate")
def _avg_pool_update(x1: Operand, x2: Operand, y: Operand, **attrs: Any) -> Steps:
    counts = round_to(divisors(update_sweeps(x1.shape, x2.shape, **attrs)), x1.dtype).ravel()
    channels = x1.shape[3] if attrs["data_format"] == "NHWC" else 1
    if channels >= LANES:
        yield _divide_pixels.over(y.size // channels, cost=channels * _DIVISION_COST)(
            x1, y, counts, counts.size, channels
        )
    else:  # a count for each element, of enough images to fill long runs of vectors
        counts = np.tile(
            counts.repeat(channels), ceil_div(_SHORTEST_PERIOD, counts.size * channels)
        )
        yield _divide_elements.over(y.size, cost=_DIVISION_COST)(x1, y, counts, counts.size)
