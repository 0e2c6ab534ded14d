"""The kernel of separable filters: resizing, several poolings, and their gradients."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.strides import gather_near
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import (
    Pointer,
    Vector,
    active,
    fma,
    inline,
    maximum,
    select,
    spans,
    zeros,
)
from gelite.core.dtypes import DEVICE_FLOATS, float32, int32, int64
from gelite.core.rules import Ints
from gelite.core.sizes import opaque
from gelite.ops.image.pools.adaptive_pooling import bins
from gelite.ops.image.pools.pooling import pool_sweeps, window_shares
from gelite.ops.image.resampling import InterpolationMatrix, matrices_of

_BAND_ELEMENTS = 4096  # of the intermediate rows, which stay in the first-level cache
_LONGEST_SUM = 256  # along one axis; longer ones would need more than float32


class _Taps(NamedTuple):
    """A matrix by tap: new cell `i` has the terms `[tap * new + i]`, up to a source of -1."""

    sources: Pointer
    weights: Pointer
    depth: int
    old: int
    new: int


@opaque
def _taps_of(matrix: InterpolationMatrix) -> _Taps:
    sources, weights = matrix.by_tap()
    factors = None if matrix.weights is None else weights.astype(float32)
    return _Taps(sources.astype(int32), factors, len(sources), *matrix[:2])


class _Bands(NamedTuple):
    """Each `height` new rows need the old ones from `firsts[band]` up to `ends[band]`."""

    height: int
    firsts: Pointer
    ends: Pointer


@inline
def _start(weights: Pointer) -> Vector:
    """The result of no terms."""
    return zeros(np.float32) + np.float32(-math.inf if weights is None else 0)


@inline
def _with_term(total: Vector, seen: Vector, weights: Pointer, term: Any) -> Vector:
    return maximum(total, seen) if weights is None else fma(seen, weights[term], total)


@inline
def _resample_pair(
    target: Pointer, a: Pointer, b: Pointer, width: int, weights: Pointer, first: int, second: int
) -> None:
    if weights is None:
        for at in spans(width):
            target[at] = maximum(a[at], b[at])
    else:
        u, v = weights[first], weights[second]
        for at in spans(width):
            target[at] = fma(b[at], v, a[at] * u)


@inline
def _resample_lines(target: Pointer, lines: Pointer, width: int, taps: _Taps, cell: int) -> None:
    """One new cell, where a cell is a line of `width` elements."""
    first, second = cell, cell + min(taps.depth - 1, 1) * taps.new
    if taps.depth == 2 and taps.sources[second] >= 0:
        a, b = lines + taps.sources[first] * width, lines + taps.sources[second] * width
        _resample_pair(target, a, b, width, taps.weights, first, second)
        return
    for at in spans(width):
        total = _start(taps.weights)
        for term in range(cell, taps.depth * taps.new, taps.new):
            if taps.sources[term] < 0:
                break
            total = _with_term(total, lines[at + taps.sources[term] * width], taps.weights, term)
        target[at] = total


@inline
def _resample_row(target: Pointer, row: Pointer, channels: int, taps: _Taps) -> None:
    if channels > 1:
        for cell in range(taps.new):
            _resample_lines(target + cell * channels, row, channels, taps, cell)
        return
    for at in spans(taps.new):
        total = _start(taps.weights)
        for tap in range(taps.depth):
            cells = taps.sources[at + tap * taps.new]
            seen = gather_near(row, taps.old, cells, active(at) & (cells >= 0))
            joined = _with_term(total, seen, taps.weights, at + tap * taps.new)
            total = select(cells >= 0, joined, total)
        target[at] = total


@kernel
def _resample_bands(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    rows: _Taps,
    columns: _Taps,
    channels: int,
    bands: _Bands,
    lines: Pointer,
) -> None:
    """An item is a band of rows in `y`. Resampling along a row costs most, so it is done on
    whichever side has fewer rows."""
    count = (rows.new + bands.height - 1) // bands.height
    old_width, new_width = columns.old * channels, columns.new * channels
    for item in range(start, stop):
        image, band = divmod(item, count)
        source, target = x + image * rows.old * old_width, y + image * rows.new * new_width
        top, first = band * bands.height, bands.firsts[band]
        for old in range(first, bands.ends[band] if rows.new > rows.old else 0):
            _resample_row(
                lines + (old - first) * new_width, source + old * old_width, channels, columns
            )
        for new in range(top, min(top + bands.height, rows.new)):
            if rows.new > rows.old:
                _resample_lines(
                    target + new * new_width, lines + -first * new_width, new_width, rows, new
                )
            else:
                _resample_lines(lines, source, old_width, rows, new)
                _resample_row(target + new * new_width, lines, channels, columns)


@opaque
def _most_rows(bands: _Bands) -> int:
    return max(int((bands.ends - bands.firsts).max()), 1)


@opaque
def _bands(rows: _Taps, width: int) -> _Bands:
    fitting = max(_BAND_ELEMENTS // width, 8) * rows.new // rows.old
    height = min(fitting, rows.new) if rows.new > rows.old else 1 + (rows.new > 64) * 7
    starts = np.arange(0, rows.new, height)
    lowest = np.where(rows.sources < 0, rows.old, rows.sources).min(0)
    ends = np.maximum.reduceat(rows.sources.max(0), starts) + 1
    return _Bands(height, np.minimum.reduceat(lowest, starts).astype(int64), ends.astype(int64))


def resample_pair(
    x: Operand, y: Operand, axis: int, matrices: Sequence[InterpolationMatrix]
) -> Actions:
    """Two matrices, along `axis` and the next."""
    if x.dtype not in DEVICE_FLOATS:
        raise NoKernel
    rows, columns = both = list(map(_taps_of, matrices))
    if any(x.old >= 2**31 or (x.weights is not None and x.depth > _LONGEST_SUM) for x in both):
        raise NoKernel
    channels = math.prod(x.shape[axis + 2 :])
    bands = _bands(rows, columns.new * channels)
    room = _most_rows(bands) * columns.new if rows.new > rows.old else columns.old
    count = math.prod(x.shape[:axis]) * bands.firsts.size
    yield _resample_bands.over(count, cost=2 * (x.size + y.size) / count)(
        x, y, rows, columns, channels, bands, Scratch(float32, room * channels)
    )


def resample_axes(x: Operand, y: Operand, matrices: dict[int, InterpolationMatrix]) -> Actions:
    """Along any axes, two neighbours at a time."""
    if not matrices or x.dtype not in DEVICE_FLOATS:
        raise NoKernel
    pending = dict(matrices)
    while pending:
        axis, shape = max(pending), (1, *x.shape)
        kept = InterpolationMatrix.copying(shape[axis], np.arange(shape[axis]))
        pair = [pending.pop(axis - 1, kept), pending.pop(axis)]
        mixed = (*shape[:axis], pair[0].new, pair[1].new, *shape[axis + 2 :])
        target = temporary(mixed[1:], float32) if pending else y
        yield from resample_pair(x.view(shape), target, axis, pair)
        x = target


@plans("internal.Resample")
def _resample(x: Operand, indices: Any, weights: Any, y: Operand, *, axes: Ints) -> Actions:
    tables, factors = ([each.value for each in operands] for operands in (indices, weights))
    return resample_axes(x, y, matrices_of(x.shape, tables, factors, axes))


@plans("AdaptiveAvgPool2d")
def _adaptive_average(x: Operand, y: Operand, **_: Ints) -> Actions:
    return resample_pair(x, y, x.rank - 2, bins(x.shape, y.shape))


@plans("AdaptiveAvgPool2dGrad")
def _adaptive_average_gradient(grad: Operand, y: Operand, **_: Ints) -> Actions:
    return resample_pair(
        grad, y, y.rank - 2, [each.transposed() for each in bins(y.shape, grad.shape)]
    )


@plans("AvgPoolV2Grad")
def _average_gradient(
    shape: Operand,
    grad: Operand,
    y: Operand,
    *,
    exclusive: bool,
    divisor_override: int,
    **attrs: Any,
) -> Actions:
    shares = window_shares(pool_sweeps(y.shape, **attrs), exclusive, divisor_override)
    return resample_pair(grad, y, attrs["data_format"].index("H"), shares)
