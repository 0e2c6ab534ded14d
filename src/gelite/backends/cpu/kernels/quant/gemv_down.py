"""One row times quantised weights, with vectors down the columns. It is for AVX-512.

Note: vectors along K
---------------------
Within a group, a column of int4 codes stands for only 16 weights. So vectors run down the columns,
and one permutation of a table of those 16 unpacks, shifts, scales and rounds at once. Weights that
lie row by row are transposed, as words, into the first-level cache: a square of the next block at a
time, between the products of this one, which hide the wait for it.
"""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.quant.codes import Codes, weights_of_group
from gelite.backends.cpu.kernels.quant.spreads import row_of, values_at
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    cast,
    deinterleave,
    fma,
    inline,
    interleave,
    lane_numbers,
    permute,
    prefetch,
    prefetch_far,
    repeated_pair,
    span,
    spans,
    transpose_square,
    view,
    zeros,
)
from gelite.ops.quant.weights import PER_WORD

SIDE = 128  # rows and columns of the codes that are taken at a time
_COLUMNS = 8  # whose sums and tables stay in registers
_LINE = 16  # words
_FETCHED = LANES  # words that a prefetch stands for
_TURNED = SIDE * SIDE // 4
_SCALES = 2 * SIDE * SIDE // LANES  # and offsets, for the shortest groups
_SHARE = LANES // _COLUMNS
WORK = (2 * _TURNED + _SCALES, _SHARE)


class Reader(NamedTuple):
    """How codes lie once their words run along K, in lines that are a stride apart. `layout` gives
    the rows and the columns in a word, and the bits of a code; `read`, a column's codes in the low
    bits of the lanes."""

    layout: Any
    read: Any


@inline
def _nibbles_along_k(words: Pointer, stride: int, column: int, k: int) -> Vector:
    line = words + (column * stride + (k >> 3))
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


def reading(factor: Codes, layout: Any) -> Codes:
    if factor.deep * factor.wide == PER_WORD:
        read = _nibbles_along_k if factor.deep > 1 else _nibbles_along_n
    else:
        read = _bytes_along_k if factor.deep > 1 else _bytes_along_n
    return factor._replace(reader=Reader(layout, read), weigh=_weigh_codes)


@inline
def _table(factor: Codes, scales: Pointer, column: int) -> Vector:
    return weights_of_group(factor, scales[column], scales[SIDE + column])


@inline
def _weights(factor: Codes, table: Vector, scales: Pointer, column: int, codes: Vector) -> Vector:
    if factor.reader.layout()[2] == 4:
        return permute(table, codes)
    q = cast(codes, scales)
    return factor.dequantise(factor, q, cast(scales[column], q), cast(scales[SIDE + column], q))


@inline
def _folded(a: Vector, b: Vector) -> Vector:
    even, odd = deinterleave(a, b)
    return even + odd


@inline
def _eight_columns(
    f: Codes, v: Pointer, words: Pointer, stride: int, scales: Pointer, rows: Any, ahead: Any
) -> tuple[Vector, Any]:
    """Their sums, with `_SHARE` lanes each. `rows` counts those in the first group, and all.

    Meanwhile it fetches as many words as it reads, from runs of memory that are a row apart.
    `ahead` is a run, a place in it and its length, and is returned as it has moved on.
    """
    (deep, wide, _), read, top, (end, depth) = f.reader.layout(), f.reader.read, 0, rows
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zeros(v)
    coming, along, run = ahead
    while top < depth:
        t0, t1, t2 = _table(f, scales, 0), _table(f, scales, 1), _table(f, scales, 2)
        t3, t4, t5 = _table(f, scales, 3), _table(f, scales, 4), _table(f, scales, 5)
        t6, t7 = _table(f, scales, 6), _table(f, scales, 7)
        for k in range(top, min(end, depth), LANES):
            for _ in range(LANES * _COLUMNS // (deep * wide) // _FETCHED):
                prefetch_far(coming, along)
                along += _FETCHED
                if along >= run:
                    coming, along = coming + f.right.down, 0
            x = v[span(k)]
            if deep == PER_WORD:
                x = interleave(x, v[span(k + PER_WORD, PER_WORD)])[0]
            s0 = fma(_weights(f, t0, scales, 0, read(words, stride, 0, k)), x, s0)
            s1 = fma(_weights(f, t1, scales, 1, read(words, stride, 1, k)), x, s1)
            s2 = fma(_weights(f, t2, scales, 2, read(words, stride, 2, k)), x, s2)
            s3 = fma(_weights(f, t3, scales, 3, read(words, stride, 3, k)), x, s3)
            s4 = fma(_weights(f, t4, scales, 4, read(words, stride, 4, k)), x, s4)
            s5 = fma(_weights(f, t5, scales, 5, read(words, stride, 5, k)), x, s5)
            s6 = fma(_weights(f, t6, scales, 6, read(words, stride, 6, k)), x, s6)
            s7 = fma(_weights(f, t7, scales, 7, read(words, stride, 7, k)), x, s7)
        top, end, scales = end, end + f.group, scales + 2 * SIDE
    low, high = _folded(_folded(s0, s1), _folded(s2, s3)), _folded(_folded(s4, s5), _folded(s6, s7))
    return _folded(low, high), (coming, along, run)


@inline
def _turn_square(factor: Codes, turned: Pointer, source: Pointer, block: Any, index: int) -> None:
    """One of the squares of a `block` of rows and columns. It fetches the square after it."""
    (deep, wide, _), down = factor.reader.layout(), factor.right.down
    per_row, rows, lines = SIDE // wide // LANES, block[0] // deep, block[1] // wide
    i, j = index // per_row * LANES, index % per_row * LANES
    if i < rows and j < lines:
        corner, stride = source + (i * down + j), SIDE // deep
        transpose_square(turned + (j * stride + i), stride, corner, down, rows - i, lines - j)
        ahead = corner + LANES
        if j + LANES >= lines:
            ahead = source + ((i + LANES) * down if i + LANES < rows else lines)
        for row in range(LANES):
            prefetch(ahead, row * down + _LINE - 1)
            if per_row == 1:
                prefetch(ahead, row * down)


@inline
def _widen_scales(
    factor: Codes, scales: Pointer, batch: int, groups: tuple[int, int], first: int, width: int
) -> None:
    for group in range(groups[0], groups[1]):
        scale = row_of(factor.scale, batch, group, first)
        offset = row_of(factor.offset, batch, group, first)
        for at in spans(width):
            scales[at] = values_at(scale, factor.scale, at)
            scales[at + SIDE] = values_at(offset, factor.offset, at)
        for j in range(width, 2 * width, 2 * _LINE):
            prefetch_far(scale, j), prefetch_far(offset, j)
        scales += 2 * SIDE


@inline
def _weigh_codes(
    factor: Codes, sums: Pointer, work: Pointer, v: Pointer, batch: int, first: int, columns: int
) -> None:
    operand, batches, down, across, _ = factor.right
    deep, wide, _ = factor.reader.layout()
    matrix = view(operand + batches[batch], np.int32) + first // wide * across
    turned, next_turned = view(work, matrix), view(work, matrix) + _TURNED
    scales, totals = work + 2 * _TURNED, work + (2 * _TURNED + _SCALES)
    for at in spans(columns * _SHARE):
        totals[at] = 0
    # What comes next is fetched in the order in which it lies: the next columns, or the next rows.
    ahead = matrix + columns // wide * across, 0, factor.depth * columns
    squares = SIDE * SIDE // (deep * wide * LANES * LANES) if down > 1 else 0
    # It starts with a block of nothing, during which the first is turned.
    k, j, width, groups = 0, -SIDE, 0, (0, 0)
    while k < factor.depth:
        next_k, next_j = (k, j + SIDE) if j + SIDE < columns else (k + SIDE, 0)
        depth, block = min(SIDE, factor.depth - k), (factor.depth - next_k, columns - next_j)
        block = min(SIDE, block[0]), min(SIDE, block[1])
        if j == 0:
            groups = k // factor.group, (k + depth - 1) // factor.group + 1
            if down > 1:
                ahead = matrix + (k + SIDE) // deep * down, 0, columns // wide
        rows = (groups[0] + 1) * factor.group - k, depth
        _widen_scales(factor, scales, batch, groups, first + j, width)
        words, stride = turned, SIDE // deep
        if down == 1:
            words, stride = matrix + (k // deep + j // wide * across), across
        source = matrix + (next_k // deep * down + next_j // wide)
        for c in range(0, SIDE if squares else width, _COLUMNS):
            for index in range(c * squares // SIDE, (c + _COLUMNS) * squares // SIDE):
                _turn_square(factor, next_turned, source, block, index)
            if c < width:
                lines = words + c // wide * stride
                more, ahead = _eight_columns(factor, v + k, lines, stride, scales + c, rows, ahead)
                totals[span((j + c) * _SHARE)] += more
        k, j, width, turned, next_turned = next_k, next_j, block[1], next_turned, turned
    for j in range(0, columns, LANES):
        first_half = totals[span(j * _SHARE, (columns - j) * _SHARE)]
        second_half = totals[span(j * _SHARE + LANES, (columns - j) * _SHARE - LANES)]
        sums[span(j)] = _folded(first_half, second_half)
