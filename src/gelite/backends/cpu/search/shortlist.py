"""The best `k` of a stream of floats, in order, with ties going to the earlier one.

Each value gets a rank, an unsigned integer that is lower for a better value. Those that beat the
current bar are appended to a list, a vector at a time. Whenever the list is full it is cut back to
its best `k`, which lowers the bar, so most vectors cost one comparison and no order of the input
costs more than linear time. What is left at the end gets a stable radix sort.

A list is two arrays, of ranks and of positions, from `shortlist_scratch`.
"""

import numpy as np

from gelite.backends.cpu.kernels import Scratch
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    cast,
    count_lanes,
    inline,
    lane_numbers,
    load,
    max_lanes,
    reinterpret,
    select,
    spans,
    store_selected,
)
from gelite.core.dtypes import int32, uint32

NO_BAR = 2**32 - 1  # above every rank

_SLACK = 256  # the least room to fill between two cuts
_RADIX = 256


def shortlist_scratch(offered: int, k: int) -> tuple[Scratch, Scratch]:
    """Room for the fullest list, or for the last one with its sorted copy and the digit counts."""
    length = 2 * min(offered, k) + _SLACK + _RADIX + LANES
    return Scratch(uint32, length), Scratch(int32, length)


@inline
def ranks_of(bits: Vector, width: int) -> Vector:
    """The ranks of floats of `width` bits, given as signed integers. NaN gets 0."""
    infinity = 0x7C00 if width == 16 else 0x7F800000
    wide = cast(bits, np.int32)
    magnitude = wide & ((1 << (width - 1)) - 1)
    rank = (infinity + 1) + select(wide < 0, magnitude, -magnitude)
    return reinterpret(select(magnitude > infinity, 0, rank), np.uint32)


@inline
def append(
    ranks: Pointer, places: Pointer, length: int, new: Vector, first: int, chosen: Vector
) -> int:
    """Add the chosen lanes, whose positions count from `first`, and return the new length."""
    store_selected(ranks + length, new, chosen)
    store_selected(places + length, lane_numbers() + first, chosen)
    return length + count_lanes(chosen)  # type: ignore[no-any-return]


@inline
def is_full(length: int, k: int) -> bool:
    return length >= 2 * k + _SLACK


@inline
def _count_below(ranks: Pointer, length: int, bar: int) -> int:
    count = 0
    for at in spans(length):
        count += count_lanes(load(ranks, at, NO_BAR) < bar)
    return count


@inline
def cut(ranks: Pointer, places: Pointer, length: int, k: int, width: int) -> int:
    """Keep the best `k` of a longer list, in their order, and return the worst rank among them."""
    bar = below = 0
    for bit in range(width - 1, -1, -1):
        count = _count_below(ranks, length, bar | (1 << bit))
        if count < k:
            bar, below = bar | (1 << bit), count
    kept, ties_left = 0, k - below
    for at in spans(length):
        rank, place = load(ranks, at, NO_BAR), places[at]
        chosen = rank < bar
        if ties_left > 0:
            tied = rank == bar
            while count_lanes(tied) > ties_left:
                tied &= lane_numbers() < _highest_lane(tied)
            chosen |= tied
            ties_left -= count_lanes(tied)
        store_selected(ranks + kept, rank, chosen)
        store_selected(places + kept, place, chosen)
        kept += count_lanes(chosen)
    return bar


@inline
def _highest_lane(mask: Vector) -> int:
    return max_lanes(select(mask, lane_numbers(), 0))  # type: ignore[no-any-return]


@inline
def finish(ranks: Pointer, places: Pointer, length: int, k: int, width: int) -> int:
    """Leave the positions of the best `k` in order at the start of `places`; return how many."""
    if length > k:
        cut(ranks, places, length, k, width)
        length = k
    other_ranks, other_places, starts = ranks + length, places + length, places + 2 * length
    for shift in range(0, width, 8):  # an even number of passes ends where it began
        for at in spans(_RADIX):
            starts[at] = 0
        for i in range(length):
            starts[(ranks[i] >> shift) & (_RADIX - 1)] += 1
        total = 0
        for digit in range(_RADIX):
            starts[digit], total = total, total + starts[digit]
        for i in range(length):
            rank = ranks[i]
            digit = (rank >> shift) & (_RADIX - 1)
            to = starts[digit]
            other_ranks[to], other_places[to], starts[digit] = rank, places[i], to + 1
        ranks, other_ranks, places, other_places = other_ranks, ranks, other_places, places
    return length
