"""Online softmax for few rows; the note is in `records`.

An item is a piece of the keys of one sequence (split-K), and `merge` joins the pieces. Where the
heads of a key lie side by side an item takes them all, so that memory is read in order.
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
    origin_for,
    sequence_at,
)
from gelite.backends.cpu.kernels.attention.quads import (
    QUAD,
    add_four_values,
    add_products,
    add_value,
    no_products,
    store_scores,
)
from gelite.backends.cpu.kernels.attention.records import (
    BLOCK,
    FEW_ROWS,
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
from gelite.backends.cpu.runtime.launch import kernel
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    bits_to_mask,
    cast,
    fma,
    inline,
    larger,
    max_lanes,
    select,
    span,
    sum_lanes,
    zeros,
)


class Pieces(NamedTuple):
    """A sequence is cut into `each` pieces, and an item takes `heads` key heads of one. It fetches
    `ahead` keys ahead.

    `partial` is [sequences, each, key heads, height, width + LANES]: for each row, its sums and
    then its peak and its total.
    """

    each: int
    heads: int
    ahead: int
    height: int
    partial: Pointer


class Share(NamedTuple):
    """The key heads of an item, the rows of each, and the sums of the first row."""

    first_head: int
    heads: int
    height: int
    sums: Pointer


@inline
def _partial(work: Work, pieces: Pieces, index: int, piece: int, head: int) -> Pointer:
    row = ((index * pieces.each + piece) * work.key_heads + head) * pieces.height
    return pieces.partial + row * (work.width + LANES)


@inline
def _sums(work: Work, pieces: Pieces, share: Share, head: int, row: int) -> Pointer:
    return share.sums + (head * pieces.height + row) * (work.width + LANES)


@inline
def _score(
    caches: Caches,
    work: Work,
    pieces: Pieces,
    share: Share,
    rows: Rows,
    scores: Pointer,
    count: int,
) -> None:
    main, depth = in_vectors(caches.key.heads.width), work.depth
    for j in range(0, count, QUAD):
        for i in range(share.heads):
            head, end = share.first_head + i, (i + 1) * share.height
            for top in range(i * share.height, end, QUAD):
                q = rows.queries + top * depth
                products = add_products(no_products(q), q, depth, caches.key, head, j, pieces.ahead)
                if caches.rope.heads.width:
                    products = add_products(products, q + main, depth, caches.rope, head, j, QUAD)
                store_scores(scores + (top * BLOCK + j), BLOCK, products, end - top)


@inline
def _weigh(rows: Rows, row: int, scores: Pointer, sums: Pointer, width: int) -> None:
    """Turn the scores of one row into weights."""
    before = peak = cast(rows.peaks[row], scores)
    for j in range(0, BLOCK, LANES):
        score = select(bits_to_mask(rows.hidden[row] >> j), -np.inf, scores[span(j)])
        scores[span(j)], peak = score, larger(score, peak)
    peak = cast(max_lanes(peak), scores)
    origin, total = origin_for(peak), zeros(scores)
    for j in range(0, BLOCK, LANES):
        weight = weight_of(scores[span(j)] - origin)
        scores[span(j)] = weight
        total += weight
    if peak[0] != before[0]:
        factor = weight_of(before - origin)
        rows.peaks[row], rows.totals[row] = peak[0], rows.totals[row] * factor[0]
        for d in range(0, width, LANES):
            sums[span(d)] *= factor
    rows.totals[row] += sum_lanes(total)


@inline
def _add_values(
    cache: Cache, work: Work, pieces: Pieces, share: Share, rows: Rows, weights: Pointer, count: int
) -> None:
    """A hidden value is not read, as it may be NaN."""
    some, stride = hidden_from(rows, 0, share.heads * share.height)[0], work.width + LANES
    for j in range(0, count, QUAD):
        for i in range(share.heads):
            head, top = share.first_head + i, i * share.height
            if some >> j & 0b1111 == 0:
                for row in range(0, share.height, QUAD):
                    sums, left = _sums(work, pieces, share, i, row), share.height - row
                    own = weights + ((top + row) * BLOCK + j)
                    add_four_values(sums, stride, own, BLOCK, left, cache, head, j, pieces.ahead)
                continue
            for row in range(share.height):
                sums, own = _sums(work, pieces, share, i, row), weights + (top + row) * BLOCK
                for k in range(j, j + QUAD):
                    if not rows.hidden[top + row] >> k & 1:
                        add_value(sums, own[k], cache, head, cached_row(cache, head, k))


@inline
def _begin(
    queries: Queries, work: Work, pieces: Pieces, share: Share, item: Item, rows: Rows
) -> None:
    """A quad may multiply rows that do not exist, and those must not be slow subnormals."""
    clear(rows.queries + item.rows * work.depth, QUAD * work.depth)
    for row in range(item.rows):
        head, own = divmod(row, share.height)
        rows.positions[row], member = divmod(own, work.group)
        rows.heads[row] = (share.first_head + head) * work.group + member
        begin_row(queries, work, item, rows, row)
        clear(_sums(work, pieces, share, head, own), work.width)


@kernel
def decode(
    start: int,
    stop: int,
    queries: Queries,
    caches: Caches,
    work: Work,
    pieces: Pieces,
    rows: Rows,
    scores: Pointer,
) -> None:
    for number in range(start, stop):
        rest, piece = divmod(number, pieces.each)
        index, head = divmod(rest * pieces.heads, work.key_heads)
        sequence = sequence_at(work, index)
        if sequence.room * work.group > FEW_ROWS:
            continue
        height = sequence.queries * work.group
        share = Share(head, pieces.heads, height, _partial(work, pieces, index, piece, head))
        item = Item(index, sequence, pieces.heads * height)
        _begin(queries, work, pieces, share, item, rows)
        for row in range(item.rows if piece else 0):  # the sink is in the first piece
            rows.peaks[row] = -np.inf
        begin, end = keys_in_reach(item, rows)
        length = ((end - begin - 1) // (pieces.each * BLOCK) + 1) * BLOCK
        for first in range(begin + piece * length, min(begin + (piece + 1) * length, end), BLOCK):
            count = min(BLOCK, end - first)
            if not find_hidden(queries.mask, item, rows, first, count):
                continue
            locate(caches, item, first)
            _score(caches, work, pieces, share, rows, scores, count)
            for row in range(item.rows):
                if queries.shift.width:
                    add_shift(queries, item, rows, row, first, scores + row * BLOCK, 1)
                sums = _sums(work, pieces, share, row // height, row % height)
                _weigh(rows, row, scores + row * BLOCK, sums, work.width)
            _add_values(caches.value, work, pieces, share, rows, scores, count)
        for row in range(item.rows):
            sums = _sums(work, pieces, share, row // height, row % height)
            sums[work.width], sums[work.width + 1] = rows.peaks[row], rows.totals[row]


@inline
def _join(sums: Pointer, other: Pointer, width: int) -> None:
    """Add a row of another piece to this one."""
    own_peak, other_peak = cast(sums[width], sums), cast(other[width], sums)
    peak = larger(own_peak, other_peak)
    own, others = weight_of(own_peak - origin_for(peak)), weight_of(other_peak - origin_for(peak))
    for d in range(0, width, LANES):
        sums[span(d)] = fma(sums[span(d)], own, other[span(d)] * others)
    sums[width], sums[width + 1] = peak[0], sums[width + 1] * own[0] + other[width + 1] * others[0]


@kernel
def merge(start: int, stop: int, results: Results, work: Work, pieces: Pieces) -> None:
    """An item is a key head of a sequence."""
    for number in range(start, stop):
        index, head = divmod(number, work.key_heads)
        sequence = sequence_at(work, index)
        item = Item(index, sequence, sequence.room * work.group)
        for row in range(item.rows if item.rows <= FEW_ROWS else 0):
            position, member = divmod(row, work.group)
            offset, peak, total = row * (work.width + LANES), -np.inf, 0.0
            sums = _partial(work, pieces, index, 0, head) + offset
            if position < sequence.queries:
                for piece in range(1, pieces.each):
                    _join(sums, _partial(work, pieces, index, piece, head) + offset, work.width)
                peak, total = sums[work.width], sums[work.width + 1]
            finish_row(results, item, head * work.group + member, position, peak, total, sums)
