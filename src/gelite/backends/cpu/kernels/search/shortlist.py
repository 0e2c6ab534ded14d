"""The best `k` of a stream of floats, in order, with ties going to the earlier one.

Each value gets a rank, an integer that is lower for a better value. Those that beat the current bar
are appended to a list, a vector at a time. Whenever the list is full it is cut back to its best
`k`, which lowers the bar, so most vectors cost one comparison and no order of the input costs more
than linear time. What is left at the end gets a stable radix sort.

A list is two arrays, of ranks and of positions, from `shortlist_scratch`. Floats come as signed
integers of the same `width` in bits.
"""

from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.runtime.launch import Scratch
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    active,
    cast,
    count_lanes,
    inline,
    lane_numbers,
    larger,
    mask_to_bits,
    max_lanes,
    min_lanes,
    offset_of,
    select,
    smaller,
    span,
    spans,
    store_packed,
    sum_lanes,
    zeros,
)
from gelite.core.dtypes import int32

NO_BAR = 2**31 - 1  # above every rank

_SLACK = 64  # the least room to fill between two cuts
_RADIX = 256


class Shortlist(NamedTuple):
    ranks: Pointer
    places: Pointer


def shortlist_scratch(offered: int, k: int) -> Shortlist:
    """Room for the fullest list, or for the last one with its sorted copy and the digit counts."""
    scratch = Scratch(int32, 2 * min(offered, k) + _SLACK + _RADIX + 2 * LANES)
    return Shortlist(scratch, scratch)


@inline
def _ranks_of(bits: Vector, width: int) -> Vector:
    infinity = 0x7C00 if width == 16 else 0x7F800000
    magnitude = bits & ((1 << (width - 1)) - 1)
    return select(magnitude > infinity, -infinity - 1, select(bits < 0, magnitude, -magnitude))


@inline
def _find_bar(ranks: Pointer, length: int, k: int) -> tuple[int, int]:
    """A rank with exactly `k` below it, or else the k-th itself; and how many are below it."""
    ranks[span(length)] = ranks[0]
    least = most = ranks[span(0)]
    for i in range(0, length, LANES):
        least, most = smaller(least, ranks[span(i)]), larger(most, ranks[span(i)])
    ranks[span(length)] = NO_BAR
    low, high, below = np.int64(min_lanes(least)), np.int64(max_lanes(most)) + 1, 0
    while high - low > 1 and below < k:
        middle, counts = (low + high) >> 1, zeros(ranks)
        for i in range(0, length, LANES):
            counts += cast(ranks[span(i)] < middle, counts)
        if sum_lanes(counts) > k:
            high = middle
        else:
            low, below = middle, sum_lanes(counts)
    return int(low), below


@inline
def _cut(ranks: Pointer, places: Pointer, length: int, k: int) -> int:
    """Keep the best `k` of a longer list, in their order, and return the bar for newcomers."""
    bar, below = _find_bar(ranks, length, k)
    kept, ties_left = 0, k - below
    for i in range(0, length, LANES):
        rank, place = ranks[span(i)], places[span(i)]
        tied = (rank == bar) & (ties_left > 0)
        while count_lanes(tied) > ties_left:
            tied &= lane_numbers() < max_lanes(select(tied, lane_numbers(), 0))
        chosen = (rank < bar) | tied
        store_packed(ranks + kept, rank, chosen)
        store_packed(places + kept, place, chosen)
        kept, ties_left = kept + count_lanes(chosen), ties_left - count_lanes(tied)
    return bar


@inline
def offer(
    ranks: Pointer,
    places: Pointer,
    length: int,
    bar: int,
    k: int,
    values: Pointer,
    count: int,
    first_place: int,
    flip: int,
    width: int,
) -> tuple[int, int]:
    """Consider `count` values, each xor `flip`, and return the list's new length and bar."""
    for at in spans(count):
        new = _ranks_of(cast(values[at], np.int32) ^ flip, width)
        if mask_to_bits(new < bar):
            chosen = (new < bar) & active(at)
            store_packed(ranks + length, new, chosen)
            store_packed(places + length, lane_numbers() + (first_place + offset_of(at)), chosen)
            length += count_lanes(chosen)
            if length >= 2 * k + _SLACK:
                length, bar = k, _cut(ranks, places, length, k)
    return length, bar


@inline
def finish(ranks: Pointer, places: Pointer, length: int, k: int, width: int) -> int:
    """Leave the positions of the best `k` in order at the start of `places`; return how many."""
    if length > k:
        _cut(ranks, places, length, k)
        length = k
    other_ranks, other_places, starts = ranks + length, places + length, places + 2 * length
    bias = 1 << (width - 1)
    for shift in range(0, width if length else 0, 8):  # an even number of passes: ends in place
        for at in spans(_RADIX):
            starts[at] = 0
        for i in range(length):
            starts[((ranks[i] + bias) >> shift) & (_RADIX - 1)] += 1
        total = 0
        for digit in range(_RADIX):
            starts[digit], total = total, total + starts[digit]
        for i in range(length):
            rank = ranks[i]
            digit = ((rank + bias) >> shift) & (_RADIX - 1)
            to = starts[digit]
            other_ranks[to], other_places[to], starts[digit] = rank, places[i], to + 1
        ranks, other_ranks, places, other_places = other_ranks, ranks, other_places, places
    return length
