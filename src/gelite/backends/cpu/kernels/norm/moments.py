"""The mean and variance of each channel, in one pass. `channels` explains segments.

The pass makes float64 sums of `d` and `d**2`, where `d` is the distance from a pivot, the channel's
first value. Measured from there, the variance survives a mean that dwarfs it. The sums go by pieces
that depend on the shape alone, so the thread count cannot change them.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.norm.channels import Segments
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Action, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Vector,
    cast,
    fma,
    inline,
    larger,
    load,
    offset_of,
    prefetch,
    select,
    smaller,
    span,
    spans,
    sum_lanes,
    zeros,
)
from gelite.core.dtypes import float32, float64
from gelite.core.rules import ceil_div, round_up

_MOST_PIECES = 64
_PIECE_ELEMENTS = 32_768
_PIECE_ROWS = 128  # at least, so that adding up the pieces costs little beside making them
_STRIP = 1024  # columns, whose sums stay in the first-level cache
_BURST = 16  # vectors that are summed in float32 before they join the float64 sums
_FEWEST_ROWS_FOR_BURSTS = 256  # over which their rounding errors average out


class _Sums(NamedTuple):
    """Of the distances from the `pivots`, and of their squares."""

    pivots: Pointer
    sums: Pointer
    squares: Pointer


@kernel
def _pivots(
    start: int, stop: int, x: Pointer, pivots: Pointer, length: int, channels: int, run: int
) -> None:
    for channel in range(start, stop):
        first = x[channel // channels * length + channel % channels * run]
        pivots[channel] = first if abs(first) < math.inf else 0.0


@inline
def wide(pointer: Pointer, at: Span) -> Vector:
    return cast(pointer[at], np.float64)


@inline
def _burst_sums(x: Pointer, at: Span, stride: int, ahead: int, pivot: Vector) -> Vector:
    """The two sums over `_BURST` vectors that lie `stride` apart.

    float32 needs a nearer centre than the pivot: a median of three, which no lone outlier can move.
    """
    a, b, c = x[at], x[at + stride], x[at + 2 * stride]
    centre = larger(smaller(a, b), smaller(larger(a, b), c))
    centre = select(abs(centre) < math.inf, centre, 0.0)
    total = square = zeros(x)
    for i in range(_BURST):
        prefetch(x, offset_of(at) + i * stride + ahead)
        d = x[at + i * stride] - centre
        total, square = total + d, fma(d, d, square)
    gap, local = cast(centre, np.float64) - pivot, cast(total, np.float64)
    moved = fma(gap, _BURST, local)
    return moved, fma(gap, moved + local, cast(square, np.float64))


@kernel
def _plane_sums(
    start: int,
    stop: int,
    x: Pointer,
    totals: _Sums,
    length: int,
    blocks: int,
    count: int,
    piece: int,
) -> None:
    """An item is `piece` of the `count` values of a channel, counted through all of its planes."""
    pivots, sums, squares = totals
    for item in range(start, stop):
        block, first = item % blocks, item // blocks * piece
        end, pivot = min(first + piece, count), pivots[block]
        total = square = zeros(np.float64)
        for image in range(first // length, (end + length - 1) // length):
            plane, passed = x + (image * blocks + block) * length, image * length
            i, last = max(first - passed, 0), min(end - passed, length)
            ahead = 2 * _BURST * LANES if length > 1024 else blocks * length
            while i + _BURST * LANES <= last:
                more, more_square = _burst_sums(plane, span(i), LANES, ahead, pivot)
                total, square, i = total + more, square + more_square, i + _BURST * LANES
            for at in spans(i, last):
                prefetch(plane, offset_of(at) + ahead)
                d = cast(load(plane, at, pivot), np.float64) - pivot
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
    as_burst: bool,
) -> None:
    whole = columns - columns % LANES if as_burst else 0
    for i in range(0, whole, LANES):
        at = span(i)
        total, square = _burst_sums(x, at, width, _BURST * width, wide(pivots, at))
        sums[at] += total
        squares[at] += square
    for at in spans(whole, columns):
        pivot, total, square = wide(pivots, at), sums[at], squares[at]
        for row in range(rows):
            prefetch(x, offset_of(at) + (row + _BURST) * width)
            d = wide(x, at + row * width) - pivot
            total, square = total + d, fma(d, d, square)
        sums[at], squares[at] = total, square


@kernel
def _column_sums(
    start: int,
    stop: int,
    x: Pointer,
    totals: _Sums,
    length: int,
    blocks: int,
    count: int,
    piece: int,
    width: int,
) -> None:
    """An item is a strip of columns in `piece` of the `count` rows of a block, counted through all
    of its segments. The last row of a segment may be short."""
    pivots, sums, squares = totals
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
            for row in range(max(first - passed, 0), last, _BURST):
                top, height = origin + row * width, min(_BURST, last - row)
                as_burst = height == _BURST and count >= _FEWEST_ROWS_FOR_BURSTS
                _add_rows(top, height, width, columns, pivot, total, square, as_burst)
            if end - passed > whole:
                rest = min(columns, length % width - column)
                _add_rows(origin + whole * width, 1, width, rest, pivot, total, square, False)


@kernel
def _fold_pieces(
    start: int, stop: int, sums: Pointer, squares: Pointer, entries: int, pieces: int
) -> None:
    for at in spans(start, stop):
        total, square = sums[at], squares[at]
        for piece in range(1, pieces):
            total = total + sums[at + piece * entries]
            square = square + squares[at + piece * entries]
        sums[at], squares[at] = total, square


@kernel
def _finish_moments(
    start: int,
    stop: int,
    totals: _Sums,
    mean: Pointer,
    variance: Pointer,
    channels: int,
    run: int,
    width: int,
    count: int,
) -> None:
    pivots, sums, squares = totals
    for channel in range(start, stop):
        row, total, square = channel // channels * width, 0.0, 0.0
        for first in range(row + channel % channels * run, row + width, channels * run):
            for entry in range(first, first + run):
                total, square = total + sums[entry], square + squares[entry]
        distance = total / count
        spread = square / count - distance * distance
        mean[channel] = pivots[channel] + distance
        variance[channel] = 0.0 if spread < 0 else spread


def moments(segments: Segments, x: Operand) -> Generator[Action, None, tuple[Operand, Operand]]:
    """The mean and biased variance of each channel, in float64."""
    length, blocks, width = segments.length, segments.blocks, segments.width
    channels, order = blocks * segments.channels, (segments.channels, segments.run)
    pivots = temporary((channels,), float32)
    yield _pivots.over(channels, cost=16)(x, pivots, length, *order)
    table = yield from segments.table(pivots)

    rows = x.size // (length * blocks) * ceil_div(length, width)
    piece = max(ceil_div(rows * blocks, _MOST_PIECES), _PIECE_ELEMENTS // width, _PIECE_ROWS)
    piece = round_up(piece, _BURST)
    pieces, piece = ceil_div(rows, piece), min(piece, rows)
    sums = [temporary((pieces, blocks, width), float64) for _ in range(2)]
    arguments = x, _Sums(table, *sums), length, blocks, rows, piece
    if width == 1:
        yield _plane_sums.over(pieces * blocks, cost=piece + 32)(*arguments)
    else:
        items = pieces * blocks * ceil_div(width, _STRIP)
        yield _column_sums.over(items, cost=piece * min(width, _STRIP))(*arguments, width)
    if pieces > 1:
        yield _fold_pieces.over(blocks * width, cost=2 * pieces)(*sums, blocks * width, pieces)

    mean, variance = (temporary((channels,), float64) for _ in range(2))
    launch = _finish_moments.over(channels, cost=32 + 8 * width // segments.channels)
    yield launch(_Sums(pivots, *sums), mean, variance, *order, width, x.size // channels)
    return mean, variance
