"""Kernels of batch normalisation. `channels` explains segments.

Statistics take one pass: float64 sums of `d` and `d**2`, where `d` is the distance from a pivot,
the channel's first value. Measured from there, the variance survives a mean that dwarfs it. The
sums go by pieces that depend on the shape alone, so the thread count cannot change them.
"""

import math
from collections.abc import Generator
from typing import Any

import numpy as np

from gelite.backends.cpu.channels import Segments, transform
from gelite.backends.cpu.kernels import Operand, kernel
from gelite.backends.cpu.planning import Step, Steps, host, plans, temporary
from gelite.backends.cpu.simd import (
    Pointer,
    Span,
    Vector,
    cast,
    fma,
    inline,
    offset_of,
    prefetch,
    select,
    spans,
    sqrt,
    sum_lanes,
    within,
    zeros,
)
from gelite.core.dtypes import float32, float64
from gelite.core.rules import ceil_div
from gelite.ops.batch_norm import channel_axes, fused_channel_axes

_MOST_PIECES = 64
_PIECE_ELEMENTS = 32_768
_PIECE_ROWS = 128  # at least, so that adding up the pieces costs little beside making them
_STRIP = 1024  # columns, whose sums stay in the first-level cache
_ROWS_AT_ONCE = 8


@kernel
def _pivots(
    start: int, stop: int, x: Pointer, pivots: Pointer, length: int, channels: int, run: int
) -> None:
    for channel in range(start, stop):
        first = x[channel // channels * length + channel % channels * run]
        pivots[channel] = first if abs(first) < math.inf else 0.0


@inline
def _wide(pointer: Pointer, at: Span) -> Vector:
    return cast(pointer[at], np.float64)


@kernel
def _plane_sums(
    start: int,
    stop: int,
    x: Pointer,
    pivots: Pointer,
    sums: Pointer,
    squares: Pointer,
    length: int,
    blocks: int,
    count: int,
    piece: int,
) -> None:
    """An item is `piece` of the `count` values of a channel, counted through all of its planes."""
    for item in range(start, stop):
        block, first = item % blocks, item // blocks * piece
        end, pivot = min(first + piece, count), pivots[block]
        total = square = zeros(np.float64)
        for image in range(first // length, (end + length - 1) // length):
            plane, passed = x + (image * blocks + block) * length, image * length
            ahead = 512 if length > 1024 else blocks * length
            for at in spans(max(first - passed, 0), min(end - passed, length)):
                prefetch(plane, offset_of(at) + ahead)
                d = within(at, _wide(plane, at) - pivot)
                total, square = total + d, fma(d, d, square)
        sums[item], squares[item] = sum_lanes(total), sum_lanes(square)


@inline
def _add_rows(
    x: Pointer,
    rows: int,
    width: int,
    columns: int,
    pivots: Pointer,
    sums: Pointer,
    squares: Pointer,
) -> None:
    for at in spans(columns):
        pivot, total, square = _wide(pivots, at), sums[at], squares[at]
        for row in range(rows):
            prefetch(x, offset_of(at) + (row + _ROWS_AT_ONCE) * width)
            d = _wide(x, at + row * width) - pivot
            total, square = total + d, fma(d, d, square)
        sums[at], squares[at] = total, square


@kernel
def _column_sums(
    start: int,
    stop: int,
    x: Pointer,
    pivots: Pointer,
    sums: Pointer,
    squares: Pointer,
    length: int,
    blocks: int,
    count: int,
    piece: int,
    width: int,
) -> None:
    """An item is a strip of columns in `piece` of the `count` rows of a block, counted through all
    of its segments. The last row of a segment may be short."""
    strips, rows, whole = (width + _STRIP - 1) // _STRIP, -(-length // width), length // width
    for item in range(start, stop):
        slot, column = item // strips, item % strips * _STRIP
        block, first = slot % blocks, slot // blocks * piece
        end, columns = min(first + piece, count), min(_STRIP, width - column)
        pivot = pivots + (block * width + column)
        total, square = sums + (slot * width + column), squares + (slot * width + column)
        for at in spans(columns):
            total[at] = square[at] = 0.0
        for image in range(first // rows, (end + rows - 1) // rows):
            origin, passed = x + ((image * blocks + block) * length + column), image * rows
            last = min(end - passed, whole)
            for row in range(max(first - passed, 0), last, _ROWS_AT_ONCE):
                height = min(_ROWS_AT_ONCE, last - row)
                _add_rows(origin + row * width, height, width, columns, pivot, total, square)
            if end - passed > whole:
                rest = min(columns, length % width - column)
                _add_rows(origin + whole * width, 1, width, rest, pivot, total, square)


@kernel
def _fold_pieces(
    start: int, stop: int, sums: Pointer, squares: Pointer, entries: int, pieces: int
) -> None:
    for at in spans(start, stop):
        total, square = sums[at], squares[at]
        for piece in range(1, pieces):
            total, square = (
                total + sums[at + piece * entries],
                square + squares[at + piece * entries],
            )
        sums[at], squares[at] = total, square


@kernel
def _finish_moments(
    start: int,
    stop: int,
    sums: Pointer,
    squares: Pointer,
    pivots: Pointer,
    mean: Pointer,
    variance: Pointer,
    channels: int,
    run: int,
    width: int,
    count: int,
) -> None:
    for channel in range(start, stop):
        row, total, square = channel // channels * width, 0.0, 0.0
        for first in range(row + channel % channels * run, row + width, channels * run):
            for entry in range(first, first + run):
                total, square = total + sums[entry], square + squares[entry]
        distance = total / count
        spread = square / count - distance * distance
        mean[channel] = pivots[channel] + distance
        variance[channel] = 0.0 if spread < 0 else spread


def _moments(segments: Segments, x: Operand) -> Generator[Step, None, tuple[Operand, Operand]]:
    """The mean and biased variance of each channel, in float64."""
    length, blocks, width = segments.length, segments.blocks, segments.width
    channels, order = blocks * segments.channels, (segments.channels, segments.run)
    pivots = temporary((channels,), float32)
    yield _pivots.over(channels, cost=16)(x, pivots, length, *order)
    table = yield from segments.table(pivots)

    rows = x.size // (length * blocks) * ceil_div(length, width)
    piece = max(ceil_div(rows * blocks, _MOST_PIECES), _PIECE_ELEMENTS // width, _PIECE_ROWS)
    pieces, piece = ceil_div(rows, piece), min(piece, rows)
    sums = [temporary((pieces, blocks, width), float64) for _ in range(2)]
    arguments = x, table, *sums, length, blocks, rows, piece
    if width == 1:
        yield _plane_sums.over(pieces * blocks, cost=piece + 32)(*arguments)
    else:
        items = pieces * blocks * ceil_div(width, _STRIP)
        yield _column_sums.over(items, cost=piece * min(width, _STRIP))(*arguments, width)
    if pieces > 1:
        yield _fold_pieces.over(blocks * width, cost=2 * pieces)(*sums, blocks * width, pieces)

    mean, variance = (temporary((channels,), float64) for _ in range(2))
    launch = _finish_moments.over(channels, cost=32 + 8 * width // segments.channels)
    yield launch(*sums, pivots, mean, variance, *order, width, x.size // channels)
    return mean, variance


@kernel
def _coefficients(
    start: int,
    stop: int,
    scale: Pointer,
    offset: Pointer,
    mean: Pointer,
    variance: Pointer,
    epsilon: float,
    shifts: Pointer,
    factors: Pointer,
    offsets: Pointer,
) -> None:
    for at in spans(start, stop):
        factor = _wide(scale, at) / sqrt(_wide(variance, at) + epsilon)
        shifts[at], factors[at] = mean[at], factor
        # The offset makes up for what the mean loses in float32.
        lost = (_wide(shifts, at) - _wide(mean, at)) * factor
        offsets[at] = _wide(offset, at) + select(abs(lost) < math.inf, lost, 0.0)


def _normalize(
    segments: Segments,
    x: Operand,
    y: Operand,
    *parameters: Operand,
    epsilon: float,
    alpha: float = 1.0,
) -> Steps:
    """`parameters` are the scale, offset, mean and variance."""
    channels = parameters[0].size
    shift, factor, offset = (temporary((channels,), float32) for _ in range(3))
    yield _coefficients.over(channels, cost=4)(*parameters, epsilon, shift, factor, offset)
    yield from transform(segments, x, y, shift, factor, offset, alpha)


@kernel
def _report(
    start: int,
    stop: int,
    statistic: Pointer,
    reserve: Pointer,
    batch: Pointer,
    weight: float,
    running: Pointer,
    running_weight: float,
) -> None:
    for at in spans(start, stop):
        reserve[at] = statistic[at]
        blend = _wide(statistic, at) * weight
        if running is not None:
            blend += _wide(running, at) * running_weight
        batch[at] = blend


@plans("BNInfer")
def _bn_infer(x: Operand, *operands: Operand, epsilon: float, data_format: str) -> Steps:
    *parameters, y = operands
    segments = Segments.of(x.shape, channel_axes(x.rank, data_format))
    return _normalize(segments, x, y, *parameters, epsilon=epsilon)


@plans("FusedBatchNormV2", "BatchNorm")
def _fused(
    x: Operand,
    scale: Operand,
    offset: Operand,
    mean: Operand,
    variance: Operand,
    y: Operand,
    *small: Operand,
    epsilon: float,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
) -> Steps:
    segments = Segments.of(x.shape, fused_channel_axes(x.rank, data_format))
    statistics, f, unbiasing = (mean, variance), 1.0, 1.0
    if is_training:
        statistics = yield from _moments(segments, x)
        count = x.size // scale.size
        f, unbiasing = exponential_avg_factor, count / max(count - 1, 1)
    yield from _normalize(segments, x, y, scale, offset, *statistics, epsilon=epsilon)
    for i, (running, weight) in enumerate([(mean, f), (variance, f * unbiasing)]):
        blend = weight, None if f == 1 else running, 1 - f
        yield _report.over(scale.size)(statistics[i], small[i + 2], small[i], *blend)
    for placeholder in small[4:]:
        yield host(np.copyto, placeholder, 0)


@plans("legacy.FusedBatchNormV2")
def _legacy(
    x: Operand,
    scale: Operand,
    b: Operand,
    mean: Operand,
    variance: Operand,
    y: Operand,
    *,
    epsilon: float,
    use_global_stats: bool,
    alpha: float,
    **_: Any,
) -> Steps:
    segments = Segments.of(x.shape, (1,))
    if not use_global_stats:
        mean, variance = yield from _moments(segments, x)
    yield from _normalize(segments, x, y, scale, b, mean, variance, epsilon=epsilon, alpha=alpha)
