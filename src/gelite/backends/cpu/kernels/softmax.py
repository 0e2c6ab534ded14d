"""Kernels of the softmax family."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.groups import (
    SUM_BLOCK,
    Groups,
    are_short_rows,
    grouped,
    lanes_room,
    lanes_to_rows,
    rows_in_batch,
    rows_to_lanes,
)
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, expanded, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Vector,
    cast,
    exp,
    exp_difference,
    fma,
    inline,
    larger,
    length_of,
    load,
    log1p,
    max_lanes,
    offset_of,
    prefetch,
    select,
    span,
    spans,
    sum_lanes,
    within,
    zeros,
)
from gelite.core.dtypes import compute_dtype, float32, float64, is_float
from gelite.core.rules import Ints, ceil_div
from gelite.ops.softmax import joint_axes

_TILE_ELEMENTS = 1 << 16  # of a strip of columns, so that it stays in the second-level cache
_ROWS_SUMMED_TOGETHER = 4
_AHEAD, _NARROW, _CACHED = 512, 320, 1 << 21  # elements
_SWALLOWED = 2.0**-10  # a smaller sum of weights has lost many of its digits to the peak's 1


@inline
def row_peak(x: Pointer, width: int) -> float:
    """The largest value of a row. It may miss a NaN, which the sum of weights then picks up."""
    even = odd = cast(-math.inf, x)
    paired = width - width % (2 * LANES)
    for i in range(0, paired, 2 * LANES):
        even, odd = larger(even, x[span(i)]), larger(odd, x[span(i + LANES)])
    for at in spans(paired, width):
        even = larger(even, load(x, at, -math.inf))
    return max_lanes(larger(even, odd))  # type: ignore[no-any-return]


@inline
def row_weights(x: Pointer, width: int, peak: float, weights: Pointer, y: Pointer) -> float:
    """The sum of `exp(x - peak)`, storing the terms unless `weights` is None.

    This is the pass with arithmetic to spare, so it fetches the next row, and this one's output.
    """
    total = 0.0
    for first in range(0, width, SUM_BLOCK):
        partial_sum = zeros(x)
        for at in spans(first, min(first + SUM_BLOCK, width)):
            prefetch(x, offset_of(at) + width)
            prefetch(y, offset_of(at))
            weight = exp_difference(x[at] - peak)
            if weights is not None:
                weights[at] = weight
            partial_sum += within(at, weight)
        total += sum_lanes(partial_sum)
    return total


@inline
def _beside_peak(weights: float, x: Pointer, width: int, peak: float) -> float:
    """The sum of a row's `weights`, less the 1 of its peak."""
    if not weights - 1 < _SWALLOWED:
        return weights - 1
    total = zeros(np.float64)
    for at in spans(width):
        weight = select(x[at] < peak, exp_difference(x[at] - peak), 0.0)
        total += cast(within(at, weight), total)
    return sum_lanes(total)  # type: ignore[no-any-return]


@inline
def _finished(x: Pointer, weights: Pointer, at: Span, peak: Vector, total: Vector) -> Vector:
    return (x[at] - peak) - total if weights is None else weights[at] * total


@inline
def _moved(weights: Pointer, offset: int) -> Pointer:
    return None if weights is None else weights + offset


@kernel
def _softmax_rows(
    start: int, stop: int, x: Pointer, y: Pointer, width: int, staging: Pointer, staging_is_y: int
) -> None:
    """Softmax, or without `staging` its logarithm. The pass that weighs a row also finishes the one
    before and finds the peak of the next, for which it has loads and stores to spare."""
    peak = cast(row_peak(x + start * width, width), x)
    old_peak = old_total = peak
    for row in range(start, stop):
        source, total, coming = x + row * width, 0.0, cast(-math.inf, x)
        own, old = (row, row - 1) if staging_is_y else (row & 1, ~row & 1)
        for first in range(0, width, SUM_BLOCK):
            partial_sum = zeros(x)
            for at in spans(first, min(first + SUM_BLOCK, width)):
                prefetch(source, offset_of(at) + width + _AHEAD)
                weight = exp_difference(source[at] - peak)
                if staging is not None:
                    staging[at + own * width] = weight
                partial_sum += within(at, weight)
                if row + 1 < stop:
                    coming = larger(coming, load(source + width, at, -math.inf))
                if row > start:
                    y[at + (row - 1) * width] = _finished(
                        source + -width, _moved(staging, old * width), at, old_peak, old_total
                    )
            total += sum_lanes(partial_sum)
        if staging is None:
            old_total = log1p(cast(_beside_peak(total, source, width, peak[0]), x))
        if staging is not None:
            old_total = cast(1 / total, x)
        old_peak, peak = peak, cast(max_lanes(coming), x)
    last = stop - 1
    weights = _moved(staging, (last if staging_is_y else last & 1) * width)
    for at in spans(width):
        y[at + last * width] = _finished(x + last * width, weights, at, old_peak, old_total)


@kernel
def _log_softmax_batches(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    width: int,
    batch: int,
    peaks: Pointer,
    totals: Pointer,
) -> None:
    """Narrow rows share the work of a logarithm."""
    for first in range(start, stop, batch):
        count = min(batch, stop - first)
        source, target = x + first * width, y + first * width
        for i in range(count):
            peaks[i] = row_peak(source + i * width, width)
        for i in range(count):
            row = source + i * width
            total = row_weights(row, width, peaks[i], None, target + i * width)
            totals[i] = _beside_peak(total, row, width, peaks[i])
        totals[span(0)] = log1p(totals[span(0, count)])
        for i in range(count):
            peak, total = peaks[i], totals[i]
            for at in spans(i * width, (i + 1) * width):
                target[at] = (source[at] - peak) - total


@inline
def _weigh_columns(tile: Pointer, at: Span, length: int, strip: int, logarithm: bool) -> Vector:
    """Leaves in `tile` what is to be multiplied by the result, or for the logarithm less it."""
    peak = tile[at]
    for i in range(1, length):
        peak = larger(peak, tile[at + i * strip])
    total, peaks = zeros(np.float64), cast(-1.0, tile)
    for i in range(length):
        shifted = tile[at + i * strip] - peak
        weight = exp_difference(shifted)
        tile[at + i * strip] = shifted if logarithm else weight
        if logarithm:  # the peak's own 1 would swallow a small sum of the others
            peaks += select(shifted == 0.0, weight, 0.0)
            weight = select(shifted == 0.0, 0.0, weight)
        total += cast(weight, total)
    return log1p(cast(total, tile) + peaks) if logarithm else cast(1 / total, tile)


@kernel
def _softmax_short_rows(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    width: int,
    tile: Pointer,
    staging: Pointer,
    logarithm: bool,
) -> None:
    for rows in spans(start, stop):
        first, count = offset_of(rows) * width, length_of(rows)
        rows_to_lanes(tile, x + first, count, width, staging)
        factor = _weigh_columns(tile, span(0), width, LANES, logarithm)
        for i in range(0, width * LANES, LANES):
            tile[span(i)] = tile[span(i)] - factor if logarithm else tile[span(i)] * factor
        lanes_to_rows(y + first, tile, count, width, staging)


@kernel
def _softmax_columns(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    length: int,
    inner: int,
    strip: int,
    tile: Pointer,
    factors: Pointer,
    logarithm: bool,
) -> None:
    """An item is a strip of columns. It is copied to `tile`, because rows that lie a power of two
    apart would evict each other from the cache between passes."""
    strips = (inner + strip - 1) // strip
    for item in range(start, stop):
        column = item % strips * strip
        origin, count = item // strips * length * inner + column, min(strip, inner - column)
        for i in range(length):
            for at in spans(count):
                prefetch(x, origin + (i + 4) * inner + offset_of(at))
                tile[at + i * strip] = x[at + (origin + i * inner)]
        for at in spans(count):
            factors[at] = _weigh_columns(tile, at, length, strip, logarithm)
        for i in range(length):
            for at in spans(count):
                prefetch(y, origin + (i + 4) * inner + offset_of(at))
                value, factor = tile[at + i * strip], factors[at]
                y[at + (origin + i * inner)] = value - factor if logarithm else value * factor


def _strip_width(groups: Groups) -> int:
    vectors = min(max(_TILE_ELEMENTS // groups.length // LANES, 2), 15)
    return min(groups.inner, vectors * LANES)


def _forward(groups: Groups, x: Operand, y: Operand, *, logarithm: bool) -> Actions:
    outer, length, inner = groups
    compute = compute_dtype(x.dtype)
    if inner > 1:
        strip = _strip_width(groups)
        scratch = Scratch(compute, length * strip), Scratch(compute, strip)
        launch = _softmax_columns.over(outer * ceil_div(inner, strip), cost=2 * length * strip)
        yield launch(x, y, length, inner, strip, *scratch, logarithm)
        return
    if are_short_rows(outer, length):
        room = lanes_room(length, compute)
        launch = _softmax_short_rows.over(outer, cost=3 * length, multiple=LANES)
        yield launch(x, y, length, room, room, logarithm)
        return
    if logarithm and length < _NARROW:
        batch, statistics = rows_in_batch(length), Scratch(compute, LANES)
        launch = _log_softmax_batches.over(outer, cost=2 * length + 32, multiple=batch)
        yield launch(x, y, length, batch, statistics, statistics)
        return
    # The weights wait for their sum in y itself, unless that would round them.
    staging = None if logarithm else y if y.dtype == compute else Scratch(compute, 2 * length)
    yield _softmax_rows.over(outer, cost=length // 2 + 8)(x, y, length, staging, int(staging is y))


@plans("SoftmaxV2")
def _softmax(x: Operand, y: Operand, *, axes: Ints, half_to_float: bool) -> Actions:
    return grouped(joint_axes(axes, x.rank), [x], y, partial(_forward, logarithm=False))


@plans("LogSoftmaxV2")
def _log_softmax(x: Operand, y: Operand, *, axes: Ints) -> Actions:
    return grouped(joint_axes(axes, x.rank), [x], y, partial(_forward, logarithm=True))


# Every gradient is `finish(g, p, sum(term(g, p)))`, for the gradient g and the forward output p.
Term = Callable[[Vector, Vector], Vector]
Finish = Callable[[Vector, Vector, Vector], Vector]


class Gradient(NamedTuple):
    g: Pointer
    p: Pointer
    y: Pointer


@inline
def _product(g: Vector, p: Vector) -> Vector:
    return g * p


@inline
def _gradient_alone(g: Vector, p: Vector) -> Vector:
    return g


@inline
def _finish_softmax(g: Vector, p: Vector, total: Vector) -> Vector:
    return fma(-total, p, g * p)


@inline
def _finish_log_softmax(g: Vector, p: Vector, total: Vector) -> Vector:
    return g - exp(p) * total


@inline
def _finish_confusion(g: Vector, p: Vector, total: Vector) -> Vector:
    return g - total


@inline
def _scaled(value: Vector, scale: Pointer, scale_is_full: int, at: Span) -> Vector:
    if scale is None:
        return value
    return value * (scale[at] if scale_is_full else cast(scale[0], value))


@kernel
def _gradient_rows(
    start: int,
    stop: int,
    tensors: Gradient,
    width: int,
    fetches: int,
    term: Term,
    finish: Finish,
    scale: Pointer,
    scale_is_full: int,
) -> None:
    g, p, y = tensors
    for row in range(start, stop):
        origin, end = row * width, (row + 1) * width
        total = 0.0
        for first in range(origin, end, SUM_BLOCK):
            partial_sum = zeros(g)
            for at in spans(first, min(first + SUM_BLOCK, end)):
                if fetches:
                    prefetch(y, offset_of(at))
                partial_sum += term(g[at], p[at])
            total += sum_lanes(partial_sum)
        for at in spans(origin, end):
            if fetches:
                prefetch(g, offset_of(at) + width), prefetch(p, offset_of(at) + width)
            y[at] = _scaled(finish(g[at], p[at], cast(total, g)), scale, scale_is_full, at)


@kernel
def _gradient_columns(
    start: int,
    stop: int,
    tensors: Gradient,
    groups: Groups,
    strip: int,
    totals: Pointer,
    rounded: Pointer,
    term: Term,
    finish: Finish,
    scale: Pointer,
    scale_is_full: int,
) -> None:
    (g, p, y), length, inner = tensors, groups.length, groups.inner
    strips = (inner + strip - 1) // strip
    for item in range(start, stop):
        column = item % strips * strip
        origin, count = item // strips * length * inner + column, min(strip, inner - column)
        for first in range(0, length, _ROWS_SUMMED_TOGETHER):
            for at in spans(count):
                partial_sum = zeros(g)
                for i in range(first, min(first + _ROWS_SUMMED_TOGETHER, length)):
                    here = at + (origin + i * inner)
                    partial_sum += term(g[here], p[here])
                totals[at] = cast(partial_sum, totals) + (totals[at] if first else zeros(totals))
        for at in spans(count):
            rounded[at] = totals[at]
        for i in range(length):
            for at in spans(count):
                here = at + (origin + i * inner)
                value = finish(g[here], p[here], rounded[at])
                y[here] = _scaled(value, scale, scale_is_full, here)


def _gradient(
    axes: Ints,
    g: Operand,
    p: Operand,
    y: Operand,
    term: Term,
    finish: Finish,
    scale: Operand | None = None,
) -> Actions:
    if not is_float(y.dtype):
        raise NoKernel
    scale_is_full = scale is not None and scale.size > 1
    inputs = []
    for operand in (g, p, scale) if scale and scale_is_full else (g, p):
        inputs.append((yield from expanded(operand, y.shape)))

    def steps(groups: Groups, g: Operand, p: Operand, *rest: Operand) -> Actions:
        outer, length, inner = groups
        tensors = Gradient(g, p, rest[-1])
        formula = term, finish, rest[0] if scale_is_full else scale, int(scale_is_full)
        if inner == 1:
            yield _gradient_rows.over(outer, cost=2 * length + 16)(
                tensors, length, int(y.size > _CACHED), *formula
            )
        else:
            strip = min(inner, 512)
            launch = _gradient_columns.over(outer * ceil_div(inner, strip), cost=2 * length * strip)
            totals = Scratch(float64, strip), Scratch(float32, strip)
            yield launch(tensors, groups, strip, *totals, *formula)

    yield from grouped(joint_axes(axes, y.rank), inputs, y, steps)


@plans("SoftmaxGrad")
def _softmax_grad(p: Operand, g: Operand, y: Operand, *, axes: Ints) -> Actions:
    return _gradient(axes, g, p, y, _product, _finish_softmax)


@plans("LogSoftmaxGrad")
def _log_softmax_grad(g: Operand, p: Operand, y: Operand, *, axis: Ints) -> Actions:
    return _gradient(axis, g, p, y, _gradient_alone, _finish_log_softmax)


@plans("ConfusionSoftmaxGrad")
def _confusion_softmax_grad(g: Operand, p: Operand, y: Operand) -> Actions:
    return _gradient((-1,), g, p, y, _product, _finish_confusion)


@plans("SoftmaxGradExt")
def _softmax_grad_ext(
    g: Operand, p: Operand, scale: Operand, y: Operand, *, axis: Ints, keep_dims: bool
) -> Actions:
    return _gradient(axis, g, p, y, _product, _finish_softmax, scale)
