"""Kernels of ScanSQCodes.

A batch of rows leaves its partial sums side by side, the same power of two of them for each row.
Adding neighbours, pass after pass, then reduces all the rows together with no lane idle, and in the
very order that float16 prescribes.
"""

import numpy as np

from gelite.backends.cpu.kernels import Operand, Scratch, kernel
from gelite.backends.cpu.planning import Steps, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    as_stored,
    cast,
    deinterleave,
    fma,
    inline,
    lane_numbers,
    load,
    mask_to_bits,
    max_lanes,
    maximum,
    offset_of,
    prefetch,
    span,
    spans,
    zeros,
)
from gelite.core.dtypes import float16, float32, int64
from gelite.core.rules import round_up
from gelite.ops.search.scan import BLOCK, padding_distance

_HALF_STEP = float(np.float16(1 / 255))
_AHEAD = 2048  # bytes of codes to prefetch

# What a block of slots holds: rows of ivf, how many, their bucket, and their position in it.
_FIRST_ROW, _ROWS, _BUCKET, _POSITION, _ENTRIES = range(5)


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
def _tabulate(
    start: int,
    stop: int,
    query: Pointer,
    vmin: Pointer,
    vdiff: Pointer,
    table: Pointer,
    width: int,
    half: bool,
) -> None:
    """For each vector of columns, three vectors of coefficients, which are 0 beyond the row."""
    for at in spans(width):
        entry = table + 3 * offset_of(at)
        entry[span(0)] = vdiff[at] if half else vdiff[at] / -255
        entry[span(LANES)] = vmin[at] if half else query[at] - vmin[at]
        entry[span(2 * LANES)] = query[at]


@inline
def _half_squares(codes: Vector, entry: Pointer, like: Pointer) -> Vector:
    scaled = as_stored(cast(codes, np.float32) * _HALF_STEP, like)
    decoded = as_stored(as_stored(scaled * entry[span(0)], like) + entry[span(LANES)], like)
    difference = as_stored(entry[span(2 * LANES)] - decoded, like)
    return as_stored(difference * difference, like)


@inline
def _add_squares(total: Vector, codes: Vector, entry: Pointer) -> Vector:
    difference = fma(cast(codes, np.float32), entry[span(0)], entry[span(LANES)])
    return fma(difference, difference, total)


@inline
def _partial_sums(
    codes: Pointer, width: int, table: Pointer, sums: Pointer, terms: int, like: Pointer, half: bool
) -> None:
    """One row's `terms` partial sums. It may write a whole vector where there are fewer."""
    if half:
        for at in spans(width):
            first = offset_of(at)
            sums[span(first)] = _half_squares(codes[at], table + 3 * first, like)
        for first in range((width + LANES - 1) // LANES * LANES, terms, LANES):
            sums[span(first)] = 0
    else:
        total = zeros(np.float32)
        for at in spans(width):
            total = _add_squares(total, codes[at], table + 3 * offset_of(at))
        sums[span(0)] = total


@inline
def _reduce_rows(sums: Pointer, terms: int, like: Pointer) -> Vector:
    """The totals of `LANES` rows."""
    while terms > 1:
        terms //= 2
        for first in range(0, terms * LANES, LANES):
            even, odd = deinterleave(sums[span(2 * first)], sums[span(2 * first + LANES)])
            sums[span(first)] = as_stored(even + odd, like)
    return sums[span(0)]


@inline
def _group_extremes(distance: Pointer, extremes: Pointer, size: int, sign: float) -> None:
    for group in range(BLOCK // size):
        values = distance + group * size
        peak = cast(values[0], np.float32) * sign
        for at in spans(size):
            peak = maximum(peak, load(values, at, values[0]) * sign)
        extremes[group] = np.nan if mask_to_bits(peak != peak) else max_lanes(peak) * sign


@kernel
def _scan_blocks(
    start: int,
    stop: int,
    ivf: Pointer,
    width: int,
    table: Pointer,
    blocks: Pointer,
    distances: Pointer,
    extremes: Pointer,
    buckets: Pointer,
    positions: Pointer,
    padding: float,
    group_size: int,
    sums: Pointer,
    terms: int,
    half: bool,
) -> None:
    for item in range(start, stop):
        block, distance = blocks + item * _ENTRIES, distances + item * BLOCK
        codes, rows = ivf + block[_FIRST_ROW] * width, block[_ROWS]
        for at in spans(rows):
            for lane in range(LANES):
                row = min(offset_of(at) + lane, rows - 1)
                prefetch(codes, row * width + _AHEAD)
                into = sums + lane * terms
                _partial_sums(codes + row * width, width, table, into, terms, distance, half)
            distance[at] = _reduce_rows(sums, terms, distance)
        for at in spans(rows, BLOCK):
            distance[at] = padding
        groups = extremes + item * (BLOCK // group_size)
        _group_extremes(distance, groups, group_size, 1.0 if padding < 0 else -1.0)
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
) -> Steps:
    width, count, half = query.size, distances.size // BLOCK, query.dtype == float16
    blocks = temporary((count, _ENTRIES), int64)
    table = temporary((3, round_up(width, LANES)), float32)
    terms = 1 << (width - 1).bit_length()
    terms = terms if half else min(terms, LANES)
    yield _assign_blocks.over(1)(ids, limits, offsets, ids.size, blocks, count, actual_count)
    yield _tabulate.over(1)(query, vmin, vdiff, table, width, half)
    yield _scan_blocks.over(count, cost=BLOCK * width)(
        *(ivf, width, table, blocks, distances, *other_outputs),
        *(padding_distance(query.dtype, extreme_mode), group_size),
        *(Scratch(float32, (terms + 1) * LANES), terms, half),
    )
