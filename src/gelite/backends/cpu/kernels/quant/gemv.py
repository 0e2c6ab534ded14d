"""One row times quantised weights, which are dequantised in registers.

Note: vectors along K
---------------------
Within a group, a column of int4 codes stands for only 16 weights. So vectors run down the columns,
and one permutation of a table of those 16 unpacks, shifts, scales and rounds at once. Weights that
lie row by row are first transposed, as words, into the first-level cache. Each column keeps a
vector of sums until the end.
"""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.quant.codes import Codes
from gelite.backends.cpu.kernels.quant.spreads import row_of, values_at
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Static,
    Vector,
    cast,
    fma,
    inline,
    interleave,
    lane_numbers,
    span,
    spans,
    transpose_square,
    view,
)
from gelite.backends.cpu.simd.access import prefetch_far
from gelite.backends.cpu.simd.packing import repeated_pair
from gelite.backends.cpu.simd.sums import store_four_sums
from gelite.backends.cpu.simd.tables import LOOKS_UP_NIBBLES, look_up_nibbles
from gelite.ops.quant.weights import PER_WORD

SIDE = 128  # rows and columns of the codes that are taken at a time
_COLUMNS = 8  # whose sums and tables stay in registers
_TURNED = SIDE * SIDE // 4
WORK = (_TURNED + 2 * SIDE, LANES)


class Reader(NamedTuple):
    """How codes lie once their words run along K, in lines that are a stride apart: a word has
    `deep` rows and `wide` columns. `read` gives a column's codes in the low bits of the lanes."""

    deep: Any
    wide: Any
    of_nibbles: bool
    read: Any


@inline
def _nibbles_along_k(words: Pointer, stride: int, column: int, k: int) -> Vector:
    line = words + (column * stride + (k >> 3))
    if LANES == PER_WORD:
        return cast(line[0], line) >> lane_numbers() * 4
    return repeated_pair(line) >> (lane_numbers() >> 1) * 4  # rows 0, 8, 1, 9 and so on


@inline
def _nibbles_along_n(words: Pointer, stride: int, column: int, k: int) -> Vector:
    return words[span(k)] >> 4 * column


@inline
def _bytes_along_k(words: Pointer, stride: int, column: int, k: int) -> Vector:
    return cast(view(words + column * stride, np.int8)[span(k)], words)


@inline
def _bytes_along_n(words: Pointer, stride: int, column: int, k: int) -> Vector:
    return words[span(column // 4 * stride + k)] << 24 - column % 4 * 8 >> 24


def as_words(factor: Codes) -> Codes | None:
    """The factor for `weigh_codes`, whose strides count words; or None if its sizes do not suit."""
    right, is_packed = factor.right, factor.deep * factor.wide > 1
    if factor.depth % LANES or factor.group % LANES or right.columns % _COLUMNS:
        return None
    if is_packed:
        deep, wide = factor.deep, factor.wide
        read = _nibbles_along_k if deep > 1 else _nibbles_along_n
    elif right.down == 1:
        deep, wide, read = 4, 1, _bytes_along_k
        right = right._replace(across=right.across // 4)
    else:
        deep, wide, read = 1, 4, _bytes_along_n
        right = right._replace(down=right.down // 4)
    reader = Reader(Static(deep), Static(wide), factor.bits == 4, read)
    return factor._replace(right=right, reader=reader, weigh=_weigh_codes)


@inline
def _table(factor: Codes, scales: Pointer, column: int) -> Vector:
    q = cast(lane_numbers() << 28 >> 28, scales)
    return factor.dequantise(factor, q, cast(scales[column], q), cast(scales[SIDE + column], q))


@inline
def _weights(factor: Codes, table: Vector, scales: Pointer, column: int, codes: Vector) -> Vector:
    if LOOKS_UP_NIBBLES and factor.reader.of_nibbles:
        return look_up_nibbles(table, codes)
    if not LOOKS_UP_NIBBLES:
        codes = codes << 32 - factor.bits >> 32 - factor.bits
    q = cast(codes, scales)
    return factor.dequantise(factor, q, cast(scales[column], q), cast(scales[SIDE + column], q))


@inline
def _add_columns(
    f: Codes, sums: Pointer, v: Pointer, words: Pointer, stride: int, scales: Pointer, rows: Any
) -> None:
    """Eight columns, over some `rows` of one group."""
    t0, t1, t2 = _table(f, scales, 0), _table(f, scales, 1), _table(f, scales, 2)
    t3, t4, t5 = _table(f, scales, 3), _table(f, scales, 4), _table(f, scales, 5)
    t6, t7, read = _table(f, scales, 6), _table(f, scales, 7), f.reader.read
    s0, s1, s2, s3 = sums[span(0)], sums[span(LANES)], sums[span(2 * LANES)], sums[span(3 * LANES)]
    rest = sums + 4 * LANES
    s4, s5, s6, s7 = rest[span(0)], rest[span(LANES)], rest[span(2 * LANES)], rest[span(3 * LANES)]
    for k in range(rows[0], rows[1], LANES):
        x = v[span(k)]
        if f.reader.deep == PER_WORD and LANES > PER_WORD:
            x = interleave(x, v[span(k + PER_WORD, PER_WORD)])[0]
        s0 = fma(_weights(f, t0, scales, 0, read(words, stride, 0, k)), x, s0)
        s1 = fma(_weights(f, t1, scales, 1, read(words, stride, 1, k)), x, s1)
        s2 = fma(_weights(f, t2, scales, 2, read(words, stride, 2, k)), x, s2)
        s3 = fma(_weights(f, t3, scales, 3, read(words, stride, 3, k)), x, s3)
        s4 = fma(_weights(f, t4, scales, 4, read(words, stride, 4, k)), x, s4)
        s5 = fma(_weights(f, t5, scales, 5, read(words, stride, 5, k)), x, s5)
        s6 = fma(_weights(f, t6, scales, 6, read(words, stride, 6, k)), x, s6)
        s7 = fma(_weights(f, t7, scales, 7, read(words, stride, 7, k)), x, s7)
    sums[span(0)], sums[span(LANES)], sums[span(2 * LANES)], sums[span(3 * LANES)] = s0, s1, s2, s3
    rest[span(0)], rest[span(LANES)], rest[span(2 * LANES)], rest[span(3 * LANES)] = s4, s5, s6, s7


@inline
def _turn(turned: Pointer, stride: int, source: Pointer, down: int, rows: int, lines: int) -> None:
    for i in range(0, rows, LANES):
        for j in range(0, lines, LANES):
            corner = source + (i * down + j)
            transpose_square(turned + (j * stride + i), stride, corner, down, rows - i, lines - j)


@inline
def _weigh_codes(
    factor: Codes, sums: Pointer, work: Pointer, v: Pointer, batch: int, first: int, columns: int
) -> None:
    operand, batches, down, across, _ = factor.right
    deep, wide = factor.reader.deep, factor.reader.wide
    matrix = view(operand + batches[batch], np.int32) + first // wide * across
    turned, scales, totals = view(work, matrix), work + _TURNED, work + (_TURNED + 2 * SIDE)
    for j in range(columns):
        totals[span(j * LANES)] = 0
    # The lines of memory that come next are asked for one by one, in the order in which they lie.
    run, apart = (columns // wide, down) if down > 1 else (SIDE // deep, across)
    for k in range(0, factor.depth, SIDE):
        depth = min(SIDE, factor.depth - k)
        coming = matrix + (
            (k + SIDE) // deep * down if down > 1 else columns // wide * across + k // deep
        )
        along = 0
        for j in range(0, columns, SIDE):
            width, words, stride = min(SIDE, columns - j), turned, SIDE // deep
            source = matrix + (k // deep * down + j // wide * across)
            if down > 1:
                _turn(turned, stride, source, down, depth // deep, width // wide)
            else:
                words, stride = source, across
            top = 0
            while top < depth:
                group = (k + top) // factor.group
                end = min((group + 1) * factor.group - k, depth)
                scale = row_of(factor.scale, batch, group, first + j)
                offset = row_of(factor.offset, batch, group, first + j)
                for at in spans(width):
                    scales[at] = values_at(scale, factor.scale, at)
                    scales[at + SIDE] = values_at(offset, factor.offset, at)
                for c in range(0, width, _COLUMNS):
                    for _ in range((end - top) * _COLUMNS // (deep * wide * 16)):
                        prefetch_far(coming, along)
                        along += 16
                        if along >= run:
                            coming, along = coming + apart, 0
                    own, lines = totals + (j + c) * LANES, words + c // wide * stride
                    _add_columns(factor, own, v + k, lines, stride, scales + c, (top, end))
                top = end
    for j in range(0, columns, 4):
        own = totals + j * LANES
        s0, s1, s2, s3 = own[span(0)], own[span(LANES)], own[span(2 * LANES)], own[span(3 * LANES)]
        store_four_sums(sums + j, s0, s1, s2, s3)
