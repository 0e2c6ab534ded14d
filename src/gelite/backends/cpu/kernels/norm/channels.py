"""Arithmetic with one parameter for each channel, in any layout: Scale and the batch norms.

Note: segments
--------------
A tensor is a row of equal segments, and segment `s` takes its parameters from row `s % blocks` of
a table, repeating that row until it ends.

    NCHW       a segment is a plane, and a row of the table is one number
    NHWC       the whole tensor is one segment, and the row has every channel
    NC1HWC0    a segment is a plane of C0 channels, and so is a row

Rows or planes too short to fill vectors, as with three colours, are spread over a longer row first.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Action, Actions, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Vector,
    active,
    fma,
    gather,
    inline,
    lanes_to_boundary,
    offset_of,
    prefetch,
    span,
    spans,
)
from gelite.core.dtypes import float32
from gelite.core.rules import Ints, round_up
from gelite.core.tensor_spec import Shape

_SHORT_PLANE = 2 * LANES
_SHORT_ROW = 16 * LANES
_ROWS_TOGETHER = 4  # that share one reading of the tables
_MOST_CACHED, _AHEAD = 1 << 22, 512  # elements
_USES_OF_A_SPREAD_ROW = 8  # the fewest that repay making it


@dataclass(frozen=True)
class Segments:
    """See the note above. A row of `width` entries gives `run` neighbours to each of `channels`
    channels, and does so once or several times."""

    size: int
    length: int
    blocks: int
    channels: int
    run: int
    width: int

    @staticmethod
    def of(shape: Shape, axes: Ints) -> "Segments":
        """For channels on `axes`, which are neighbours or the two of NC1HWC0."""
        size, count = math.prod(shape), math.prod(shape[axis] for axis in axes)
        run = math.prod(shape[axes[-1] + 1 :]) if axes else size
        if count == 1:
            return Segments(size, size, 1, 1, 1, 1)
        if axes[-1] - axes[0] >= len(axes):
            length, blocks, count = math.prod(shape[2:]), shape[1], shape[-1]
        elif run > 1 and (run >= _SHORT_PLANE or size < count * run * _USES_OF_A_SPREAD_ROW):
            return Segments(size, run, count, 1, 1, 1)
        else:
            length, blocks = size, 1
        width = count * run
        if 1 < width < _SHORT_ROW:
            longer = round_up(_SHORT_ROW // 2, math.lcm(width, LANES))
            if longer <= length and longer * blocks * _USES_OF_A_SPREAD_ROW <= size:
                width = longer
        return Segments(size, length, blocks, count, run, width)

    def table(self, parameter: Operand | None) -> Generator[Action, None, Operand | None]:
        """`table = yield from segments.table(parameter)`, for one value a channel."""
        if parameter is None or self.width == self.channels:
            return parameter
        row = np.arange(self.width) // self.run % self.channels
        sources = np.add.outer(np.arange(self.blocks) * self.channels, row)
        table = temporary(sources.shape, float32)
        yield _spread.over(table.size, cost=4)(parameter, sources, table)
        return table


@kernel
def _spread(start: int, stop: int, parameter: Pointer, sources: Pointer, table: Pointer) -> None:
    for at in spans(start, stop):
        table[at] = gather(parameter, sources[at], active(at))


class _Tables(NamedTuple):
    """Any may be None."""

    shift: Pointer
    factor: Pointer
    offset: Pointer


@inline
def _affine(
    x: Vector, shift: Vector, factor: Vector, offset: Vector, alpha: float | None
) -> Vector:
    if shift is not None:
        x = x - shift
    if factor is not None:
        x = x * factor if offset is None else fma(x, factor, offset)
    elif offset is not None:
        x = x + offset
    return x if alpha is None else x * alpha


@inline
def _entry(table: Pointer, at: Span | int) -> Vector:
    return None if table is None else table[at]


@kernel
def _planes(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    length: int,
    blocks: int,
    tables: _Tables,
    alpha: float | None,
    short: int,
) -> None:
    """If planes are `short`, a chunk holds whole ones. They then go in whole vectors, as the next
    plane mends what one spills."""
    shift, factor, offset = tables
    block, origin = start // length % blocks, start - start % length
    while origin < stop:
        a, b, c = _entry(shift, block), _entry(factor, block), _entry(offset, block)
        if short and origin + length + LANES <= stop:
            for i in range(0, length, LANES):
                y[span(origin + i)] = _affine(x[span(origin + i)], a, b, c, alpha)
        else:
            first, end = max(origin, start), min(origin + length, stop)
            aligned = min(first + lanes_to_boundary(y + first), end)
            for at in spans(first, aligned):
                y[at] = _affine(x[at], a, b, c, alpha)
            for at in spans(aligned, end):
                y[at] = _affine(x[at], a, b, c, alpha)
        origin, block = origin + length, block + 1 if block + 1 < blocks else 0


@kernel
def _rows(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    length: int,
    blocks: int,
    tables: _Tables,
    alpha: float | None,
    width: int,
    is_cached: int,
) -> None:
    """What must come from memory does so fastest a row at a time."""
    shift, factor, offset = tables
    for segment in range(start // length, (stop + length - 1) // length):
        first, end = max(segment * length, start), min((segment + 1) * length, stop)
        row = segment % blocks * width
        origin = first - first % length % width
        while origin < end:
            together = is_cached and origin >= first and origin + _ROWS_TOGETHER * width <= end
            for at in spans(max(origin, first), min(origin + width, end)):
                own = at + (row - origin)
                a, b, c = _entry(shift, own), _entry(factor, own), _entry(offset, own)
                y[at] = _affine(x[at], a, b, c, alpha)
                if together:
                    # Jumping between rows would hide the stream from the hardware's prefetcher.
                    ahead = origin + (offset_of(at) - origin + width) * _ROWS_TOGETHER
                    for i in range(_ROWS_TOGETHER):
                        prefetch(x, ahead + i * LANES)
                        prefetch(y, ahead + i * LANES)
                    for i in range(1, _ROWS_TOGETHER):
                        y[at + i * width] = _affine(x[at + i * width], a, b, c, alpha)
                else:
                    prefetch(x, offset_of(at) + _AHEAD), prefetch(y, offset_of(at) + _AHEAD)
            origin += (_ROWS_TOGETHER if together else 1) * width


def transform(
    segments: Segments,
    x: Operand,
    y: Operand,
    shift: Operand | None,
    factor: Operand | None,
    offset: Operand | None,
    alpha: float = 1.0,
) -> Actions:
    """`y = ((x - shift) * factor + offset) * alpha`, leaving out any parameter that is None."""
    tables = []
    for parameter in (shift, factor, offset):
        tables.append((yield from segments.table(parameter)))
    arguments = (
        x,
        y,
        segments.length,
        segments.blocks,
        _Tables(*tables),
        None if alpha == 1 else alpha,
    )
    if segments.width == 1:
        short = segments.length < _SHORT_ROW
        yield _planes.over(x.size, multiple=segments.length if short else 1)(*arguments, int(short))
    else:
        yield _rows.over(x.size)(*arguments, segments.width, int(x.size <= _MOST_CACHED))
