"""Online softmax for many rows; the note is in `records`.

An item is a tile of the rows of one key head. The rows lie along the lanes: a panel of them, as
wide as a register tile, computes `K @ Q.T` and `V.T @ P.T`. So neither keys nor values are
transposed, and no sum goes across lanes. A block is copied to float32 once for all the panels.
"""

from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.attention.blocks import (
    add_shift,
    begin_row,
    cached_row,
    clear,
    find_hidden,
    finish_row,
    hidden_from,
    keys_in_reach,
    locate,
    low_bits,
    origin_for,
    read,
    sequence_at,
)
from gelite.backends.cpu.kernels.attention.records import (
    BLOCK,
    ENTRY,
    FIRST_TILE,
    Cache,
    Caches,
    Item,
    Queries,
    Results,
    Rows,
    Work,
)
from gelite.backends.cpu.kernels.attention.weights import weight_of
from gelite.backends.cpu.kernels.matmul.packing import in_vectors
from gelite.backends.cpu.runtime.launch import Scratch, kernel
from gelite.backends.cpu.simd import (
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    Pointer,
    fma,
    inline,
    larger,
    mask_to_bits,
    multiply_tile,
    offset_of,
    prefetch,
    select,
    span,
    spans,
    transpose_square,
    zeros,
)
from gelite.core.dtypes import float32

_AHEAD = 8
_DEPTH = 4096 // TILE_COLUMNS  # so much of a panel of queries stays in the first-level cache


class Room(NamedTuple):
    """A thread's memory for a tile of `height` rows.

    `counting` is 0, 1, 2 and so on, and `key_rows` and `value_rows` say where those of a block are.
    """

    height: int
    counting: Pointer
    key_rows: Pointer
    value_rows: Pointer
    keys: Pointer
    values: Pointer
    scores: Pointer
    query_panels: Pointer
    sum_panels: Pointer
    sums: Pointer


def room_for(work: Work, height: int) -> Room:
    # Values are read down their columns, so a stride that is a power of two would crowd the cache.
    # The spare vector also holds what a register tile writes beyond the rows that are wanted.
    counting, stride = np.arange(max(work.depth, work.width, BLOCK)), work.width + LANES
    return Room(
        height,
        counting,
        key_rows=counting * work.depth,
        value_rows=counting * stride,
        keys=Scratch(float32, BLOCK * work.depth),
        values=Scratch(float32, BLOCK * stride),
        scores=Scratch(float32, (BLOCK + TILE_ROWS) * TILE_COLUMNS),
        query_panels=Scratch(float32, height * work.depth),
        sum_panels=Scratch(float32, height * stride),
        sums=Scratch(float32, height * work.width),
    )


@inline
def _find_tile(work: Work, tile: int) -> tuple[int, int]:
    """Its sequence, and its number among the tiles of that."""
    index, beyond = 0, work.batch
    while beyond - index > 1:
        middle = (index + beyond) // 2
        if work.sequences[middle * ENTRY + FIRST_TILE] <= tile:
            index = middle
        else:
            beyond = middle
    return index, tile - work.sequences[index * ENTRY + FIRST_TILE]


@inline
def _transpose(
    target: Pointer, across: int, source: Pointer, down: int, height: int, width: int
) -> None:
    for i in range(0, height, LANES):
        for j in range(0, width, LANES):
            corner = source + (i * down + j)
            transpose_square(target + (j * across + i), across, corner, down, LANES, LANES)


@inline
def _sum_panel(work: Work, room: Room, top: int) -> Pointer:
    return room.sum_panels + top * (work.width + LANES)


@inline
def _begin(queries: Queries, work: Work, item: Item, rows: Rows, room: Room) -> None:
    for row in range(item.rows):
        begin_row(queries, work, item, rows, row)
    for row in range(item.rows, in_vectors(item.rows)):
        clear(rows.queries + row * work.depth, work.depth)
        rows.peaks[row], rows.totals[row], rows.hidden[row] = 0.0, 0.0, -1
    for top in range(0, item.rows, TILE_COLUMNS):
        step, first = in_vectors(min(TILE_COLUMNS, item.rows - top)), top * work.depth
        _transpose(
            room.query_panels + first, step, rows.queries + first, work.depth, step, work.depth
        )
        clear(_sum_panel(work, room, top), step * (work.width + LANES))


@inline
def _copy_block(target: Pointer, starts: Pointer, cache: Cache, head: int, count: int) -> None:
    for j in range(count if cache.heads.width else 0):
        row, later = cached_row(cache, head, j), cached_row(cache, head, j + _AHEAD)
        copy = target + starts[j]
        for at in spans(cache.heads.width):
            prefetch(later, cache.columns[offset_of(at)])
            copy[span(offset_of(at))] = read(cache, head, row, at)


@inline
def _values_are_finite(work: Work, room: Room, count: int) -> bool:
    poisoned = 0
    for j in range(count):
        poison, value = zeros(room.values), room.values + room.value_rows[j]
        for d in range(0, work.width, LANES):
            poison = fma(value[span(d)], 0.0, poison)
        poisoned |= mask_to_bits(poison != 0.0)
    return poisoned == 0


@inline
def _add_visible(
    room: Room, hidden: int, weights: Pointer, sums: Pointer, step: int, width: int
) -> None:
    """The slow way to sum one row's values, in which a hidden NaN or inf does not meet its 0."""
    for j in range(BLOCK):
        for d in range(0 if hidden >> j & 1 else width):
            sums[d * step] += weights[j * step] * room.values[room.value_rows[j] + d]


@inline
def _weigh(
    rows: Rows, row: int, scores: Pointer, sums: Pointer, step: int, count: int, width: int
) -> None:
    """Turn the scores of a vector of rows into weights."""
    before = a = b = rows.peaks[span(row)]
    for j in range(0, count, 2):
        a = larger(scores[span(j * step)], a)
        b = larger(scores[span(min(j + 1, count - 1) * step)], b)
    peak = larger(a, b)
    origin, total = origin_for(peak), zeros(scores)
    for j in range(count):
        weight = weight_of(scores[span(j * step)] - origin)
        scores[span(j * step)] = weight
        total += weight
    factor = weight_of(before - origin)
    rows.peaks[span(row)] = peak
    rows.totals[span(row)] = fma(rows.totals[span(row)], factor, total)
    if mask_to_bits(peak != before):
        for d in range(width):
            sums[span(d * step)] *= factor


@inline
def _score(work: Work, room: Room, panel: Pointer, count: int, step: int) -> None:
    for d in range(0, work.depth, _DEPTH):
        part, inner = panel + d * step, room.counting + d
        for j in range(0, count, TILE_ROWS):
            shape = (min(TILE_ROWS, count - j), min(_DEPTH, work.depth - d), step)
            tile, starts = room.scores + j * step, room.key_rows + j
            multiply_tile(tile, step, d > 0, room.keys, starts, inner, part, shape, part, 0)


@inline
def _attend_panel(
    queries: Queries,
    work: Work,
    item: Item,
    rows: Rows,
    room: Room,
    top: int,
    keys: tuple[int, int],
    width: int,
) -> None:
    """The block of `keys` (the first, and how many), for the panel of rows from `top` on."""
    (first, count), height = keys, min(TILE_COLUMNS, item.rows - top)
    some, every = hidden_from(rows, top, height)
    if every == -1:
        return
    partly, step, scores = some & low_bits(count) != 0, in_vectors(height), room.scores
    panel, sums = room.query_panels + top * work.depth, _sum_panel(work, room, top)
    _score(work, room, panel, count, step)
    for row in range(height if queries.shift.width else 0):
        add_shift(queries, item, rows, top + row, first, scores + row, step)
    for row in range(0, step, LANES):
        hidden = rows.hidden[span(top + row)]
        for j in range(count if partly else 0):
            at = span(j * step + row)
            scores[at] = select(hidden & (1 << j) != 0, -np.inf, scores[at])
        _weigh(rows, top + row, scores + row, sums + row, step, count, width)
    if partly and not _values_are_finite(work, room, count):
        for row in range(height):
            _add_visible(room, rows.hidden[top + row], scores + row, sums + row, step, width)
        return
    for d in range(0, width, TILE_ROWS):
        tile, shape = sums + d * step, (min(TILE_ROWS, width - d), count, step)
        columns, starts = room.counting + d, room.value_rows
        multiply_tile(tile, step, True, room.values, columns, starts, scores, shape, scores, 0)


@inline
def _attend_tile(
    queries: Queries, caches: Caches, work: Work, item: Item, rows: Rows, room: Room, head: int
) -> None:
    _begin(queries, work, item, rows, room)
    begin, end = keys_in_reach(item, rows)
    ropes, width = room.keys + in_vectors(queries.query.width), caches.value.heads.width
    for first in range(begin, end, BLOCK):
        count = min(BLOCK, end - first)
        if find_hidden(queries.mask, item, rows, first, count):
            locate(caches, item, first)
            _copy_block(room.keys, room.key_rows, caches.key, head, count)
            _copy_block(ropes, room.key_rows, caches.rope, head, count)
            _copy_block(room.values, room.value_rows, caches.value, head, count)
            for top in range(0, item.rows, TILE_COLUMNS):
                _attend_panel(queries, work, item, rows, room, top, (first, count), width)
    for top in range(0, item.rows, TILE_COLUMNS):
        step, sums = in_vectors(min(TILE_COLUMNS, item.rows - top)), room.sums + top * work.width
        _transpose(sums, work.width, _sum_panel(work, room, top), step, work.width, step)


@kernel
def prefill(
    start: int,
    stop: int,
    queries: Queries,
    caches: Caches,
    results: Results,
    work: Work,
    rows: Rows,
    room: Room,
) -> None:
    """Only the lengths tell how many tiles there are, so the last items may be idle."""
    tiles = work.sequences[work.batch * ENTRY + FIRST_TILE]
    for number in range(start, min(stop, tiles * work.key_heads)):
        head, tile = divmod(number, tiles)
        index, tile = _find_tile(work, tile)
        sequence, top = sequence_at(work, index), tile * room.height
        height = min(room.height, sequence.room * work.group - top)
        for row in range(height):
            rows.positions[row], member = divmod(top + row, work.group)
            rows.heads[row] = head * work.group + member
        item = Item(index, sequence, max(min(height, sequence.queries * work.group - top), 0))
        _attend_tile(queries, caches, work, item, rows, room, head)
        for row in range(height):
            peak, total = (rows.peaks[row], rows.totals[row]) if row < item.rows else (-np.inf, 0.0)
            sums = room.sums + row * work.width
            finish_row(results, item, rows.heads[row], rows.positions[row], peak, total, sums)
