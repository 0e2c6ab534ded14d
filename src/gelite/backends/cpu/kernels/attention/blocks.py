"""The parts of online softmax that prefill and decoding share; the note is in `records`."""

import numpy as np

from gelite.backends.cpu.kernels.attention.records import (
    BLOCK,
    ENTRY,
    MOST_AHEAD,
    Cache,
    Caches,
    Heads,
    Item,
    Queries,
    Results,
    Rows,
    Work,
)
from gelite.backends.cpu.kernels.matmul.packing import in_vectors
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Vector,
    cast,
    inline,
    lane_numbers,
    mask_to_bits,
    offset_of,
    select,
    smaller,
    span,
    spans,
    zeros,
)
from gelite.ops.attention.sequences import Sequence


@inline
def sequence_at(work: Work, index: int) -> Sequence:
    x = work.sequences + index * ENTRY
    return Sequence(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7])


@inline
def row_of(x: Heads, index: int, head: int, position: int) -> Pointer:
    return x.data + (index * x.batch + head * x.head + position * x.position)


@inline
def _dequantised(stored: Vector, factors: Pointer, at: Span, width: int) -> Vector:
    wide = cast(stored, np.float32)
    return wide if factors is None else (wide + factors[at + width]) * factors[at]


@inline
def read(cache: Cache, head: int, row: Pointer, at: Span) -> Vector:
    """A span of a key or a value as float32, with zeros beyond its end."""
    first, width = offset_of(at), cache.heads.width
    stored = row[at + (cache.columns[first] - first)]
    return _dequantised(stored, cache.factors, at + 2 * head * width, width)


@inline
def begin_row(queries: Queries, work: Work, item: Item, rows: Rows, row: int) -> None:
    """Copy and scale the query of a row that has its head and its position."""
    head, position = rows.heads[row], item.sequence.first_query + rows.positions[row]
    for x, first in ((queries.query, 0), (queries.rope, in_vectors(queries.query.width))):
        given, target = row_of(x, item.number, head, position), row * work.depth + first
        for at in spans(x.width):
            rows.queries[span(target + offset_of(at))] = given[at] * queries.scale
    # The sink's weight is `exp(sink - sink)`. No later step would find its NaN without a key.
    sink = queries.sinks[head]
    rows.peaks[row], rows.totals[row] = sink, 1.0 if sink < np.inf else np.nan


@inline
def keys_in_reach(item: Item, rows: Rows) -> tuple[int, int]:
    """The range of keys that the band of some row touches."""
    sequence = item.sequence
    if item.rows == 0:
        return 0, 0
    begin = max(rows.positions[0] + sequence.lowest, 0)
    return begin, max(
        min(rows.positions[item.rows - 1] + sequence.highest + 1, sequence.keys), begin
    )


@inline
def low_bits(count: int) -> int:
    return -1 if count >= BLOCK else (1 << max(count, 0)) - 1


@inline
def find_hidden(mask: Heads, item: Item, rows: Rows, first: int, count: int) -> bool:
    """Fill `rows.hidden` for `count` keys from `first` on. False if no row sees any of them."""
    sequence, common = item.sequence, -1
    for row in range(item.rows):
        position = rows.positions[row]
        below, above = position + sequence.lowest - first, position + sequence.highest - first
        bits = low_bits(below) | ~low_bits(min(above + 1, count))
        if mask.width and bits != -1:
            entries = row_of(mask, item.number, rows.heads[row], position)
            for at in spans(count):
                hides = entries[at + (sequence.first_column + first)] != 0
                bits |= mask_to_bits(hides) << offset_of(at)
        rows.hidden[row] = bits
        common &= bits
    return common != -1


@inline
def hidden_from(rows: Rows, top: int, count: int) -> tuple[int, int]:
    """The bits of the keys that some of these rows may not see, and of those that none may."""
    some, every = 0, -1
    for row in range(top, top + count):
        some, every = some | rows.hidden[row], every & rows.hidden[row]
    return some, every


@inline
def _place(cache: Cache, j: int, count: int, block: int, slot: int, last: int) -> None:
    x = cache.heads
    for at in spans(count if x.width else 0):
        slots = smaller(cast(lane_numbers(), np.int64) + (slot + offset_of(at)), last)
        cache.starts[at + j] = slots * x.position + block * x.batch


@inline
def locate(caches: Caches, item: Item, first: int) -> None:
    """Place the keys of a block and those ahead of it. The last key stands in for any beyond."""
    j, keys = 0, item.sequence.keys
    while j < BLOCK + MOST_AHEAD:
        key, count = min(first + j, keys - 1), BLOCK + MOST_AHEAD - j
        block, slot = item.number, item.sequence.first_key + key
        if caches.block_size:
            entry, slot = divmod(key, caches.block_size)
            block = caches.table[item.number * caches.table_width + entry]
            if key - slot + caches.block_size < keys:
                count = min(count, caches.block_size - slot)
        last = slot + keys - 1 - key
        _place(caches.key, j, count, block, slot, last)
        _place(caches.rope, j, count, block, slot, last)
        _place(caches.value, j, count, block, slot, last)
        j += count


@inline
def cached_row(cache: Cache, head: int, j: int) -> Pointer:
    return cache.heads.data + (head * cache.heads.head + cache.starts[j])


@inline
def add_shift(
    queries: Queries, item: Item, rows: Rows, row: int, first: int, scores: Pointer, step: int
) -> None:
    shift = row_of(queries.shift, item.number, rows.heads[row], rows.positions[row]) + first
    for j in range(min(BLOCK, item.sequence.keys - first)):
        scores[j * step] += shift[j] * queries.scale


@inline
def origin_for(peak: Vector) -> Vector:
    """What is taken from the scores: 0 as long as they are all -inf."""
    return select(peak == -np.inf, 0.0, peak)


@inline
def finish_row(
    results: Results, item: Item, head: int, position: int, peak: float, total: float, sums: Pointer
) -> None:
    """`sums` is not read for a row that saw nothing."""
    position += item.sequence.first_query
    if total != total:
        peak = total
    elif peak == -np.inf:
        total = 0.0
    y, factor = row_of(results.y, item.number, head, position), 1 / total
    for at in spans(results.y.width):
        y[at] = sums[at] * factor if total else zeros(y)
    if results.totals.width:
        row_of(results.peaks, item.number, head, position)[0] = peak
        row_of(results.totals, item.number, head, position)[0] = total


@inline
def clear(x: Pointer, count: int) -> None:
    for i in range(0, count, LANES):
        x[span(i)] = 0.0
