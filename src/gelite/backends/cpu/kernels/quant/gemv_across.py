"""One row times quantised weights, with a lane for each column.

This serves processors that cannot permute a table of 16 weights in one instruction, as `gemv_down`
does. Each weight is computed instead, so nothing is summed across lanes.

Note: rounding by a product
---------------------------
Let P be 2 to the number of bits that the dtype has fewer than float32. In `w * (P + 1)`, float32
rounds the part `w` just as the dtype would, and taking `w * P` away again is exact. That needs a
`w` of at most 23 bits, as a code times a scale is, and a scale so small that nothing overflows.
"""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from gelite.backends.cpu.kernels.matmul.packing import Right
from gelite.backends.cpu.kernels.quant.codes import Codes
from gelite.backends.cpu.kernels.quant.spreads import row_of, values_at
from gelite.backends.cpu.kernels.rows import fill_row
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    cast,
    fma,
    gather,
    inline,
    lane_numbers,
    mask_to_bits,
    prefetch_far,
    span,
    spans,
    transpose_square,
    view,
    zeros,
)

_TALL, _UNROLLED = 128, 8  # rows of a tile, and of a turn of its loop
_WIDEST = 8 * LANES  # columns of a tile
_LARGEST_SCALE = 256.0
_AHEAD = 64  # words
WORK = (_TALL * LANES + 3 * _WIDEST, 1)


class Reader(NamedTuple):
    """`layout` gives the rows and the columns in a word, and the bits of a code. `shifter` is P."""

    layout: Any
    shifter: float


@inline
def _rounded_by_product(factor: Codes, q: Vector, more: Vector, less: Vector) -> Vector:
    return fma(q, less, q * more)


class _Tile(NamedTuple):
    """A vector of words from each of some lines, which hold `height` rows, and their part of `v`.
    As many lines of another tile, `pitch` apart from `coming` on, are to be fetched."""

    words: Pointer
    height: int
    v: Pointer
    coming: Pointer
    pitch: int


@inline
def _sum_down(factor: Codes, tile: _Tile, part: int, weights: Any, given: Any) -> Vector:
    """The sums of column `part` of each word. `weights` gets the codes, and what is `given`."""
    deep, wide, bits = factor.reader.layout()
    apart = 32 // (deep * wide)  # int4 that is not packed has a byte to each code
    coming = tile.coming + part * tile.height // wide * tile.pitch
    a = b = zeros(tile.v)
    for k in range(0, tile.height, _UNROLLED):
        for _ in range(_UNROLLED // (deep * wide)):
            prefetch_far(coming, 0)
            coming += tile.pitch
        for i in range(_UNROLLED):
            words = tile.words[span((k // deep + i // deep) * LANES)]
            q = cast(words << 32 - bits - apart * (i % deep + part) >> 32 - bits, a)
            a, b = b, fma(weights(factor, q, given[0], given[1]), tile.v[k + i], a)
    return a + b


@inline
def _add_tile(factor: Codes, totals: Pointer, tile: _Tile, scales: Pointer) -> None:
    """`totals` has a vector for each column of a word. The offsets follow the `scales`."""
    wide, shifter = factor.reader.layout()[1], factor.reader.shifter
    for part in range(wide):
        scale, offset = scales[span(0)], scales[span(_WIDEST)]
        if wide > 1:
            places = lane_numbers() * wide + part
            scale = gather(scales, places, places >= 0)
            offset = gather(scales + _WIDEST, places, places >= 0) if factor.shifted else offset
        if factor.shifted or mask_to_bits(~(abs(scale) < _LARGEST_SCALE)):
            more = _sum_down(factor, tile, part, factor.dequantise, (scale, offset))
        else:
            given = scale * (shifter + 1), scale * -shifter
            more = _sum_down(factor, tile, part, _rounded_by_product, given)
        totals[span(part * LANES)] += more


@inline
def _stage(words: Pointer, source: Pointer, right: Right, lines: int, count: int) -> None:
    """Copies `count` words of each line, as lines far apart would evict each other."""
    if right.across <= 1:
        for i in range(lines):
            words[span(i * LANES)] = source[span(i * right.down, count)]
    else:
        for i in range(0, lines, LANES):
            transpose_square(words + i * LANES, LANES, source + i, right.across, count, lines - i)


@inline
def _weigh(
    factor: Codes, sums: Pointer, work: Pointer, v: Pointer, batch: int, first: int, columns: int
) -> None:
    (operand, batches, down, across, _), (deep, wide, _) = factor.right, factor.reader.layout()
    matrix = view(operand + batches[batch], np.int32) + first // wide * across
    words, scales = view(work, matrix), work + _TALL * LANES
    totals, step, top = scales + 2 * _WIDEST, LANES * wide, 0
    fill_row(scales, 0, 3 * _WIDEST + columns)
    while top < factor.depth:
        group = top // factor.group
        height = min(_TALL, (group + 1) * factor.group - top, factor.depth - top)
        scale = row_of(factor.scale, batch, group, first)
        offset = row_of(factor.offset, batch, group, first)
        for j in range(0, columns, step):
            width, lines = min(step, columns - j), height // deep
            for at in spans(j, j + width):
                scales[at + -j] = values_at(scale, factor.scale, at)
                scales[at + (_WIDEST - j)] = values_at(offset, factor.offset, at)
            source = matrix + (top // deep * down + j // wide * across)
            _stage(words, source, factor.right, lines, width // wide)
            ahead = _AHEAD
            if across <= 1 and j + _AHEAD * wide >= columns:  # to the start of the next rows
                ahead += lines * down - columns // wide
            tile = _Tile(words, height, v + top, source + ahead, max(down, across))
            _add_tile(factor, totals + j, tile, scales)
        top += height
    for j in range(columns):
        sums[j] = totals[j - j % step + j % wide * LANES + j % step // wide]


def reading(factor: Codes, layout: Any) -> Codes:
    missing_bits = np.finfo(np.float32).nmant - ml_dtypes.finfo(factor.scale.operand.dtype).nmant
    return factor._replace(reader=Reader(layout, 2.0**missing_bits), weigh=_weigh)
