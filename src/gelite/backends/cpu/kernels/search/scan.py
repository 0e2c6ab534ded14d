"""Kernels of ScanSQCodes.

float16 rounds after each of a term's five operations, which is slow to imitate. But a column has
only 256 possible terms, so they are worked out once for the query and looked up from then on.
The sum is a tree of adjacent pairs: within eight columns, then within a slab, then across slabs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans, temporary
from gelite.backends.cpu.simd import (
    GRID_COLUMNS,
    GRID_ROWS,
    GRID_STEP,
    LANES,
    TABLE_ENTRIES,
    Pointer,
    Vector,
    as_stored,
    cast,
    deinterleave,
    fma,
    inline,
    lane_numbers,
    load,
    look_up_grid,
    mask_to_bits,
    min_lanes,
    offset_of,
    prefetch,
    smaller,
    span,
    spans,
    store_four_sums,
    zeros,
)
from gelite.core.dtypes import float16, float32, int64, uint8
from gelite.core.rules import round_up
from gelite.ops.search.scan import BLOCK, padding_distance

_HALF_STEP = float(np.float16(1 / 255))
_SLAB = GRID_COLUMNS * GRID_STEP  # columns whose tables fit the first-level cache together
_TILE = 256  # rows that take each slab in turn
_CACHE_LINE = 64

# What a block of slots holds: rows of ivf, how many, their bucket, and their position in it.
_FIRST_ROW, _ROWS, _BUCKET, _POSITION, _ENTRIES = range(5)


class Codes(NamedTuple):
    """`ivf`: `size` bytes, in rows of `width`."""

    data: Pointer
    size: int
    width: int


class Slots(NamedTuple):
    """The outputs that are laid out by slot, in the operator's order."""

    distances: Pointer
    extremes: Pointer
    buckets: Pointer
    positions: Pointer


@kernel
def _assign_blocks(
    start: int,
    stop: int,
    ids: Pointer,
    limits: Pointer,
    offsets: Pointer,
    probes: int,
    blocks: Pointer,
    block_count: int,
    actual_count: Pointer,
) -> None:
    taken = 0
    for probe in range(probes):
        for position in range(0, min(limits[probe], (block_count - taken) * BLOCK), BLOCK):
            block = blocks + taken * _ENTRIES
            block[_FIRST_ROW] = offsets[probe] + position
            block[_ROWS] = min(limits[probe] - position, BLOCK)
            block[_BUCKET], block[_POSITION] = ids[probe], position
            taken += 1
    actual_count[0] = taken * BLOCK
    for unused in range(taken, block_count):
        block = blocks + unused * _ENTRIES
        block[_FIRST_ROW], block[_ROWS], block[_BUCKET], block[_POSITION] = 0, 0, -1, -1


@kernel
def _tabulate_terms(
    start: int, stop: int, query: Pointer, vmin: Pointer, vdiff: Pointer, table: Pointer, width: int
) -> None:
    """An item is a column. Those beyond the row get zeros."""
    for column in range(start, stop):
        terms = table + column * TABLE_ENTRIES
        for at in spans(TABLE_ENTRIES):
            difference = zeros(table)
            if column < width:
                scaled = as_stored(cast(lane_numbers() + offset_of(at), table) * _HALF_STEP, table)
                decoded = as_stored(as_stored(scaled * vdiff[column], table) + vmin[column], table)
                difference = as_stored(query[column] - decoded, table)
            terms[at] = difference * difference


@kernel
def _tabulate_lines(
    start: int, stop: int, query: Pointer, vmin: Pointer, vdiff: Pointer, table: Pointer, width: int
) -> None:
    """For each vector of columns, the slopes and intercepts that turn codes into differences.
    They are 0 beyond the row."""
    for at in spans(width):
        table[span(2 * offset_of(at))] = vdiff[at] / -255
        table[span(2 * offset_of(at) + LANES)] = query[at] - vmin[at]


@inline
def _reduce_rows(sums: Pointer, like: Pointer) -> Vector:
    """The totals of `LANES` rows whose `GRID_COLUMNS` partial sums lie side by side."""
    terms = GRID_COLUMNS
    while terms > 1:
        terms //= 2
        for i in range(0, terms * LANES, LANES):
            even, odd = deinterleave(sums[span(2 * i)], sums[span(2 * i + LANES)])
            sums[span(i)] = as_stored(even + odd, like)
    return sums[span(0)]


@inline
def _prefetch_rows(codes: Pointer, width: int, first: int, count: int) -> None:
    for offset in range(first * width, (first + count) * width, _CACHE_LINE):
        prefetch(codes, offset)


@inline
def _two_terms(table: Pointer, codes: Pointer, width: int, column: int) -> Vector:
    left = look_up_grid(table + column * TABLE_ENTRIES, codes + column, width)
    right = look_up_grid(table + (column + 1) * TABLE_ENTRIES, codes + (column + 1), width)
    return as_stored(left + right, table)


@inline
def _four_terms(table: Pointer, codes: Pointer, width: int, column: int) -> Vector:
    left = _two_terms(table, codes, width, column)
    return as_stored(left + _two_terms(table, codes, width, column + 2), table)


@inline
def _half_distances(
    codes: Pointer, rows: int, width: int, table: Pointer, sums: Pointer, distance: Pointer
) -> None:
    slabs, totals = (width + _SLAB - 1) // _SLAB, sums + GRID_COLUMNS * LANES
    for slab in range(slabs):
        terms = table + slab * _SLAB * TABLE_ENTRIES
        for first in range(0, rows, LANES):
            if slab == 0:
                _prefetch_rows(codes, width, first + 2 * LANES, LANES)
            for row in range(0, min(LANES, rows - first), GRID_ROWS):
                grid = codes + ((first + row) * width + slab * _SLAB)
                eight = _four_terms(terms, grid, width, 0) + _four_terms(terms, grid, width, 4)
                sums[span(row * GRID_COLUMNS)] = as_stored(eight, table)
            totals[span(slab * _TILE + first)] = _reduce_rows(sums, table)
    for first in range(0, rows, LANES):
        at, gap = span(first), _TILE
        while gap < slabs * _TILE:
            for left in range(0, slabs * _TILE - gap, 2 * gap):
                totals[at + left] = as_stored(totals[at + left] + totals[at + (left + gap)], table)
            gap *= 2
        distance[at] = totals[at]


@inline
def _add_squares(total: Vector, codes: Pointer, slope: Vector, intercept: Vector) -> Vector:
    difference = fma(cast(codes[span(0)], np.float32), slope, intercept)
    return fma(difference, difference, total)


@inline
def _float_distances(
    codes: Pointer, rows: int, width: int, table: Pointer, sums: Pointer, distance: Pointer
) -> None:
    for row in range(0, rows, 4):
        _prefetch_rows(codes, width, row + 2 * LANES, 4)
        a = b = c = d = zeros(table)
        for column in range(0, width, LANES):
            slope, intercept = table[span(2 * column)], table[span(2 * column + LANES)]
            top = codes + (row * width + column)
            a = _add_squares(a, top, slope, intercept)
            b = _add_squares(b, top + width, slope, intercept)
            c = _add_squares(c, top + 2 * width, slope, intercept)
            d = _add_squares(d, top + 3 * width, slope, intercept)
        store_four_sums(distance + row, a, b, c, d)


@inline
def _group_extremes(distance: Pointer, extremes: Pointer, rows: int, size: int, sign: int) -> None:
    """The minimum of each group after a product with `sign`; beyond `rows` all is padding."""
    filled = (rows + size - 1) // size
    for group in range(filled):
        values = distance + group * size
        first = values[0]
        least, unordered = cast(first, distance) * sign, cast(False, np.bool_)
        for at in spans(size):
            some = load(values, at, first) * sign
            least, unordered = smaller(least, some), unordered | (some != some)
        extremes[group] = np.float32(np.nan if mask_to_bits(unordered) else min_lanes(least) * sign)
    for at in spans(filled, BLOCK // size):
        extremes[at] = distance[BLOCK - 1]


@kernel
def _scan_blocks(
    start: int,
    stop: int,
    ivf: Codes,
    table: Pointer,
    blocks: Pointer,
    outputs: Slots,
    padding: float,
    group_size: int,
    sums: Pointer,
    spare: Pointer,
    measure: Callable[..., None],
) -> None:
    """`measure` reads whole vectors of rows and whole slabs of columns, so the rows at the end of
    `ivf` are first copied to `spare`."""
    (distances, extremes, buckets, positions), width = outputs, ivf.width
    for item in range(start, stop):
        block, distance = blocks + item * _ENTRIES, distances + item * BLOCK
        rows = block[_ROWS]
        for first in range(0, rows, _TILE):
            offset, count = (block[_FIRST_ROW] + first) * width, min(_TILE, rows - first)
            codes = ivf.data + offset
            if offset + (count + LANES) * width + _SLAB > ivf.size:
                for at in spans(count * width):
                    spare[at] = codes[at]
                codes = spare
            measure(codes, count, width, table, sums, distance + first)
        for at in spans(rows, BLOCK):
            distance[at] = padding
        groups = extremes + item * (BLOCK // group_size)
        _group_extremes(distance, groups, rows, group_size, -1 if padding < 0 else 1)
        bucket, position = block[_BUCKET], block[_POSITION]
        for first in range(0, BLOCK, LANES):
            slots = span(item * BLOCK + first)
            buckets[slots] = bucket
            counted = cast(lane_numbers(), positions) + (position + first)
            positions[slots] = counted if rows else cast(-1, positions)


@plans("ScanSQCodes")
def _plan_scan(
    ivf: Operand,
    query: Operand,
    ids: Operand,
    limits: Operand,
    offsets: Operand,
    vmin: Operand,
    vdiff: Operand,
    actual_count: Operand,
    distances: Operand,
    *other_outputs: Operand,
    total_limit: int,
    group_size: int,
    extreme_mode: int,
) -> Actions:
    width, count = query.size, distances.size // BLOCK
    blocks, columns = temporary((count, _ENTRIES), int64), round_up(width, _SLAB)
    yield _assign_blocks.over(1)(ids, limits, offsets, ids.size, blocks, count, actual_count)
    if query.dtype == float16:
        table, measure = temporary((columns, TABLE_ENTRIES), float16), _half_distances
        tabulate = _tabulate_terms.over(columns, cost=TABLE_ENTRIES)
    else:
        table, measure = temporary((2, columns), float32), _float_distances
        tabulate = _tabulate_lines.over(1)
    yield tabulate(query, vmin, vdiff, table, width)
    sums = Scratch(float32, GRID_COLUMNS * LANES + columns // _SLAB * _TILE)
    spare = Scratch(uint8, round_up(min(ivf.shape[0], _TILE), LANES) * width + _SLAB)
    codes, slots = Codes(ivf, ivf.size, width), Slots(distances, *other_outputs)
    padding = padding_distance(query.dtype, extreme_mode)
    yield _scan_blocks.over(count, cost=BLOCK * width)(
        codes, table, blocks, slots, padding, group_size, sums, spare, measure
    )
