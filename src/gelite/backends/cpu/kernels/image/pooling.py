"""Kernels of the pooling family."""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.groups import add, larger_or_nan
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    deinterleave,
    inline,
    offset_of,
    prefetch,
    span,
    spans,
)
from gelite.core.dtypes import DEVICE_FLOATS, Array, float32, round_to
from gelite.core.rules import ceil_div
from gelite.core.sizes import opaque, smallest
from gelite.ops.image.pools.pooling import divisors, pool_sweeps, update_sweeps
from gelite.ops.image.windows import Sweep

_LONGEST_SUM = 256  # along one axis; longer ones would need more than float32
_SHORTEST_PERIOD = 2048
_DIVISION_COST = 0.25  # little enough to give long chunks
_AHEAD = 512  # elements


@inline
def _fold(x: Pointer, at: Any, count: int, step: int, combine: Any) -> Vector:
    total = x[at]
    for i in range(1, count):
        total = combine(total, x[at + i * step])
    return total


class _Pooling(NamedTuple):
    """Padding is `neutral` to `combine`. A sum is divided by its entry in `divisors`."""

    neutral: float
    combine: Any
    divisors: Pointer


@inline
def _divided(total: Vector, divisors: Pointer, at: Any) -> Vector:
    return total if divisors is None else total / divisors[at]


@kernel
def _pool_rows(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    rows: Sweep,
    columns: Sweep,
    channels: int,
    line: Pointer,
    line_length: int,
    pooling: _Pooling,
) -> None:
    """An item is a row of `y`. Its windows are folded downwards into a padded line, and then along
    that. The planes of NCHW are images of one channel."""
    neutral, combine, divisors = pooling
    height, width, places = rows.size, columns.size * channels, columns.places
    taps, stride, margin = columns.taps, columns.stride, columns.before * channels
    for at in spans(line_length):
        line[at] = neutral
    image, h = divmod(start, rows.places)
    for item in range(start, stop):
        top = h * rows.stride - rows.before
        first, end = max(top, 0), min(top + rows.taps, height)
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
                target[at] = _divided(total, divisors, at + h * places)
        else:
            for w in range(places):
                for at in spans(channels):
                    cells = span(w * stride * channels + offset_of(at))
                    total = _fold(line, cells, taps, channels, combine)
                    target[at + w * channels] = _divided(total, divisors, h * places + w)
        image, h = (image, h + 1) if h + 1 < rows.places else (image + 1, 0)


def _pool(
    x: Operand, y: Operand, sweeps: list[Sweep], data_format: str, table: Array | None
) -> Actions:
    rows, columns = sweeps
    if x.dtype not in DEVICE_FLOATS or columns.taps > 2 * columns.size + LANES:
        raise NoKernel
    channels = x.shape[3] if data_format == "NHWC" else 1
    line_length = (columns.before + columns.size + columns.taps) * channels + 2 * LANES
    how = (-np.inf, larger_or_nan, None) if table is None else (0.0, add, table)
    cost = smallest(rows.taps, rows.size) * (columns.size * channels + LANES)
    yield _pool_rows.over(y.size // (columns.places * channels), cost=cost)(
        x, y, rows, columns, channels, Scratch(float32, line_length), line_length, _Pooling(*how)
    )


@plans("MaxPoolV3")
def _max_pool(x: Operand, y: Operand, **attrs: Any) -> Actions:
    return _pool(x, y, pool_sweeps(x.shape, **attrs), attrs["data_format"], None)


@opaque
def _float_divisors(sweeps: tuple[Sweep, ...], exclusive: bool, override: int) -> Array:
    return divisors(list(sweeps), exclusive=exclusive, divisor_override=override).astype(float32)


@plans("AvgPoolV2")
def _avg_pool(
    x: Operand, y: Operand, *, exclusive: bool, divisor_override: int, **attrs: Any
) -> Actions:
    sweeps = pool_sweeps(x.shape, **attrs)
    if max(min(along.taps, along.size) for along in sweeps) > _LONGEST_SUM:
        raise NoKernel
    table = _float_divisors(tuple(sweeps), exclusive, divisor_override)
    return _pool(x, y, sweeps, attrs["data_format"], table)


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
def _avg_pool_update(x1: Operand, x2: Operand, y: Operand, **attrs: Any) -> Actions:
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
