"""Attention by online softmax, which never forms the matrix of scores.

Note: the online-softmax kernel
-------------------------------
The rows of a key head are its queries, position by position, in all the heads that share it. An
item is a tile of rows. It takes the keys a block at a time, and keeps for each row the largest
score so far, the total of `exp(score - largest)` and the values summed with those weights. When
the largest score rises, the other two shrink to match. Blocks that no row can see are skipped.

A block is first copied to float32 (see `staging`), which is where layouts, pages and int8 end.
With many rows, as in prefill, the rows lie along the lanes: the tile computes `K @ Q.T` and
`V.T @ P.T`, so neither keys nor values are transposed and no sum goes across lanes. With few, as in
decoding, the keys lie along the lanes.
"""

import numpy as np

from gelite.backends.cpu.kernels.attention.dots import FEW_ROWS, dot_keys
from gelite.backends.cpu.kernels.attention.records import (
    BLOCK,
    ENTRY,
    FIRST_TILE,
    Caches,
    Queries,
    Results,
    Room,
    Tile,
    Work,
)
from gelite.backends.cpu.kernels.attention.staging import find_hidden, low_bits, row_of, stage
from gelite.backends.cpu.kernels.attention.weights import weight_of
from gelite.backends.cpu.kernels.matmul.packing import in_vectors
from gelite.backends.cpu.runtime.launch import kernel
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    bits_to_mask,
    cast,
    fma,
    inline,
    larger,
    mask_to_bits,
    max_lanes,
    select,
    span,
    spans,
    sum_lanes,
    transpose_square,
    zeros,
)
from gelite.backends.cpu.simd.tiles import TILE_COLUMNS, TILE_ROWS, multiply_tile
from gelite.ops.attention.sequences import Sequence


@inline
def _find_tile(work: Work, room: Room, item: int) -> Tile:
    """Also gives each row its head and its position."""
    tiles = work.sequences[work.count * ENTRY + FIRST_TILE]
    head, number = divmod(item, max(tiles, 1))
    index, beyond = 0, work.count
    while beyond - index > 1:
        middle = (index + beyond) // 2
        if work.sequences[middle * ENTRY + FIRST_TILE] <= number:
            index = middle
        else:
            beyond = middle
    x = work.sequences + index * ENTRY
    sequence = Sequence(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7])
    top = (number - x[FIRST_TILE]) * work.rows
    rows = min(work.rows, sequence.room * work.group - top) if head < work.key_heads else 0
    position, member = divmod(top, work.group)
    for row in range(rows):
        room.heads[row], room.positions[row] = head * work.group + member, position
        member += 1
        if member == work.group:
            position, member = position + 1, 0
    live = max(min(rows, sequence.queries * work.group - top), 0)
    return Tile(index, head, rows, live, sequence)


@inline
def _begin(queries: Queries, work: Work, tile: Tile, room: Room) -> None:
    """Copy and scale the queries, up to a whole vector of rows."""
    main = in_vectors(queries.query.width)
    for row in range(in_vectors(tile.live)):
        source = min(row, tile.live - 1)
        head, position = room.heads[source], tile.sequence.first_query + room.positions[source]
        for x, first in ((queries.query, 0), (queries.rope, main)):
            given, target = row_of(x, tile.index, head, position), row * work.depth + first
            for d in range(0, x.width, LANES):
                scaled = given[span(d, x.width - d)] * queries.scale
                room.queries[span(target + d)] = scaled
        room.peaks[row], room.totals[row], room.hidden[row] = queries.sinks[head], 1.0, -1


@inline
def _transpose(
    target: Pointer, across: int, source: Pointer, down: int, rows: int, columns: int
) -> None:
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            corner = source + (i * down + j)
            transpose_square(target + (j * across + i), across, corner, down, LANES, LANES)


@inline
def _add_shift(
    queries: Queries, tile: Tile, room: Room, row: int, first: int, scores: Pointer, step: int
) -> None:
    shift = row_of(queries.shift, tile.index, room.heads[row], room.positions[row]) + first
    for j in range(min(BLOCK, tile.sequence.keys - first)):
        scores[j * step] += shift[j] * queries.scale


@inline
def _origin(peak: Vector) -> Vector:
    """What is taken from the scores: 0 as long as they are all -inf."""
    return select(peak == -np.inf, 0.0, peak)


@inline
def _hides_any(room: Room, top: int, rows: int, count: int) -> tuple[bool, bool]:
    """Whether some of the rows miss some of the keys, and whether they all miss all."""
    some, every = 0, -1
    for row in range(top, top + rows):
        some, every = some | room.hidden[row], every & room.hidden[row]
    return some & low_bits(count) != 0, every == -1


@inline
def _values_are_finite(work: Work, room: Room, count: int, width: int) -> bool:
    poison = zeros(room.values)
    for d in range(0, width, LANES):
        column = room.values + (d // TILE_COLUMNS * BLOCK * TILE_COLUMNS + d % TILE_COLUMNS)
        for j in range(count):
            poison = poison + column[span(j * work.panel)] * 0.0
    return mask_to_bits(poison != 0.0) == 0  # type: ignore[no-any-return]


@inline
def _add_visible(
    caches: Caches,
    work: Work,
    room: Room,
    row: int,
    weights: Pointer,
    sums: Pointer,
    step: int,
) -> None:
    """The slow way to sum one row's values, in which a hidden NaN or inf does not meet its 0."""
    for j in range(BLOCK):
        if not room.hidden[row] >> j & 1:
            value = room.values + j * work.panel
            for d in range(caches.value.heads.width):
                sums[d * step] += weights[j * step] * value[caches.value.targets[d]]


@inline
def _weigh_lanes(
    room: Room, row: int, scores: Pointer, sums: Pointer, step: int, count: int, width: int
) -> None:
    """Turn the scores of a vector of rows into weights."""
    before = a = b = room.peaks[span(row)]
    for j in range(0, count, 2):
        a = larger(scores[span(j * step)], a)
        b = larger(scores[span(min(j + 1, count - 1) * step)], b)
    peak = larger(a, b)
    origin, total = _origin(peak), zeros(scores)
    for j in range(count):
        weight = weight_of(scores[span(j * step)] - origin)
        scores[span(j * step)] = weight
        total += weight
    factor = weight_of(before - origin)
    room.peaks[span(row)] = peak
    room.totals[span(row)] = fma(room.totals[span(row)], factor, total)
    if mask_to_bits(peak != before):
        for d in range(width):
            sums[span(d * step)] *= factor


@inline
def _attend_panel(
    queries: Queries,
    caches: Caches,
    work: Work,
    tile: Tile,
    room: Room,
    top: int,
    first: int,
    count: int,
) -> None:
    """One block, for the rows from `top` on that fill the lanes of a register tile."""
    rows, width = min(TILE_COLUMNS, tile.live - top), caches.value.heads.width
    partly, wholly = _hides_any(room, top, rows, count)
    if wholly:
        return
    step, scores = in_vectors(rows), room.scores
    panel, sums = room.query_panels + top * work.depth, room.sum_panels + top * (work.width + LANES)
    for j in range(0, count, TILE_ROWS):
        shape = (min(TILE_ROWS, count - j), work.depth, step)
        multiply_tile(
            scores + j * step,
            step,
            False,
            room.keys,
            work.key_rows + j,
            work.counting,
            panel,
            shape,
            panel,
            0,
        )
    for row in range(rows if queries.shift.width else 0):
        _add_shift(queries, tile, room, top + row, first, scores + row, step)
    for row in range(0, step, LANES):
        hidden = room.hidden[span(top + row)]
        for j in range(count if partly else 0):
            at = span(j * step + row)
            scores[at] = select(hidden & (1 << j) != 0, -np.inf, scores[at])
        _weigh_lanes(room, top + row, scores + row, sums + row, step, count, width)
    if partly and not _values_are_finite(work, room, count, width):
        for row in range(rows):
            _add_visible(caches, work, room, top + row, scores + row, sums + row, step)
        return
    for d in range(0, width, TILE_ROWS):
        shape, columns = (min(TILE_ROWS, width - d), count, step), caches.value.targets + d
        multiply_tile(
            sums + d * step,
            step,
            True,
            room.values,
            columns,
            work.value_rows,
            scores,
            shape,
            scores,
            0,
        )


@inline
def _weigh_row(room: Room, row: int, scores: Pointer, sums: Pointer, width: int) -> None:
    """Turn the scores of one row into weights."""
    before = peak = cast(room.peaks[row], scores)
    for j in range(0, BLOCK, LANES):
        score = select(bits_to_mask(room.hidden[row] >> j), -np.inf, scores[span(j)])
        scores[span(j)], peak = score, larger(score, peak)
    peak = cast(max_lanes(peak), scores)
    origin, total = _origin(peak), zeros(scores)
    for j in range(0, BLOCK, LANES):
        weight = weight_of(scores[span(j)] - origin)
        scores[span(j)] = weight
        total += weight
    factor = weight_of(before - origin)
    room.peaks[row], room.totals[row] = peak[0], room.totals[row] * factor[0] + sum_lanes(total)
    for d in range(0, width, LANES):
        sums[span(d)] *= factor


@inline
def _attend_few(
    queries: Queries, caches: Caches, work: Work, tile: Tile, room: Room, first: int, count: int
) -> None:
    """One block, for all the rows of a tile that has few."""
    for row in range(tile.live):
        scores = room.scores + row * BLOCK
        dot_keys(scores, room.queries + row * work.depth, room.keys, count, work.depth)
        if queries.shift.width:
            _add_shift(queries, tile, room, row, first, scores, 1)
        _weigh_row(room, row, scores, room.sums + row * work.width, work.width)
    width, partly = caches.value.heads.width, _hides_any(room, 0, tile.live, count)[0]
    if partly and not _values_are_finite(work, room, count, width):
        for row in range(tile.live):
            sums = room.sums + row * work.width
            _add_visible(caches, work, room, row, room.scores + row * BLOCK, sums, 1)
        return
    for d in range(0, width, work.panel):
        panel = room.values + d * BLOCK
        for row in range(0, tile.live, TILE_ROWS):
            sums, rows = room.sums + (row * work.width + d), work.score_rows + row
            shape = (min(TILE_ROWS, tile.live - row), count, work.panel)
            multiply_tile(
                sums, work.width, True, room.scores, rows, work.counting, panel, shape, panel, 0
            )


@inline
def _finish(results: Results, work: Work, tile: Tile, room: Room) -> None:
    for row in range(tile.rows):
        head, position = room.heads[row], tile.sequence.first_query + room.positions[row]
        y = row_of(results.y, tile.index, head, position)
        peak, total = (room.peaks[row], room.totals[row]) if row < tile.live else (-np.inf, 0.0)
        if peak == -np.inf and total == total:
            total = 0.0
        for at in spans(results.y.width):
            y[at] = room.sums[at + row * work.width] * (1 / total) if total else zeros(y)
        if results.sums.width:
            row_of(results.largest, tile.index, head, position)[0] = (
                peak if total == total else total
            )
            row_of(results.sums, tile.index, head, position)[0] = total


@inline
def _clear(x: Pointer, count: int) -> None:
    for i in range(0, count, LANES):
        x[span(i)] = 0.0


@kernel
def attend(
    start: int,
    stop: int,
    queries: Queries,
    caches: Caches,
    results: Results,
    work: Work,
    room: Room,
    many: bool | None,
) -> None:
    """Without `many`, no tile has more than `FEW_ROWS` rows, and the rest is not compiled."""
    _clear(room.keys, BLOCK * work.depth)  # what is multiplied but not used must not be subnormal
    _clear(room.values, BLOCK * work.width)
    for item in range(start, stop):
        tile = _find_tile(work, room, item)
        sequence, live = tile.sequence, tile.live
        _begin(queries, work, tile, room)
        _clear(room.sums, (min(live, FEW_ROWS) + 1) * work.width)
        panels = live if live > FEW_ROWS else 0
        if many is not None:
            for top in range(0, panels, TILE_COLUMNS):
                step, panel = in_vectors(min(TILE_COLUMNS, live - top)), top * work.depth
                _transpose(
                    room.query_panels + panel,
                    step,
                    room.queries + panel,
                    work.depth,
                    step,
                    work.depth,
                )
                _clear(room.sum_panels + top * (work.width + LANES), step * (work.width + LANES))
        begin = max(room.positions[0] + sequence.lowest, 0) if live else 0
        end = min(room.positions[live - 1] + sequence.highest + 1, sequence.keys) if live else 0
        for first in range(begin, end, BLOCK):
            count = min(BLOCK, end - first)
            if not find_hidden(queries.mask, tile, room, first, count):
                continue
            stage(caches, work, tile, room, first, count)
            if not panels:
                _attend_few(queries, caches, work, tile, room, first, count)
            if many is not None:
                for top in range(0, panels, TILE_COLUMNS):
                    _attend_panel(queries, caches, work, tile, room, top, first, count)
        if many is not None:
            for top in range(0, panels, TILE_COLUMNS):
                step = in_vectors(min(TILE_COLUMNS, live - top))
                sums = room.sum_panels + top * (work.width + LANES)
                _transpose(room.sums + top * work.width, work.width, sums, step, work.width, step)
        _finish(results, work, tile, room)
