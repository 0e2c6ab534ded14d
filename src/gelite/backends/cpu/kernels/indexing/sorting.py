"""Sorting, the first k of an order, and searching a sorted row.

A row's keys gather in a buffer. Whenever that is full, it is sorted and cut to k, and from then on
only keys below the k-th get in. A short buffer is sorted by counting for each key those before it,
a vector at a time, and a long one by radix. Both keep equal keys in order.
"""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.indexing.gather import gathered
from gelite.backends.cpu.kernels.indexing.keys import Keys, keys_for
from gelite.backends.cpu.kernels.matmul.staging import in_order, transposed
from gelite.backends.cpu.kernels.rows import as_bits
from gelite.backends.cpu.runtime.direct import FEW_ELEMENTS, is_small
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    active,
    cast,
    count_lanes,
    gather,
    inline,
    lane_numbers,
    larger,
    load,
    mask_to_bits,
    max_lanes,
    min_lanes,
    offset_of,
    select,
    smaller,
    spans,
    store_selected,
    zeros,
)
from gelite.core.dtypes import DType, bool_, int32
from gelite.ops.operands import with_dim

_LONGEST_COUNTED = 384
_SHORTEST_FOR_WIDE_DIGITS = 4096
_WIDE_DIGIT, _NARROW_DIGIT = 11, 8
_SPARE = 2 * LANES  # room beyond k, at least


class _Buffer(NamedTuple):
    keys: Pointer
    places: Pointer


@inline
def _sort_by_counting(source: _Buffer, target: _Buffer, count: int, ranks: Pointer) -> None:
    keys = source.keys
    for at in spans(count):
        own, first, rank = keys[at], offset_of(at), zeros(np.int32)
        for j in range(first):
            rank = select(own >= keys[j], rank + 1, rank)
        for j in range(first, min(first + LANES, count)):
            before = (own > keys[j]) | ((own == keys[j]) & (lane_numbers() > j - first))
            rank = select(before, rank + 1, rank)
        for j in range(first + LANES, count):
            rank = select(own > keys[j], rank + 1, rank)
        ranks[at] = rank
    for i in range(count):
        target.keys[ranks[i]], target.places[ranks[i]] = keys[i], source.places[i]


@inline
def _deal_by_digit(
    source: _Buffer, target: _Buffer, count: int, least: Any, shift: int, bits: int, starts: Pointer
) -> None:
    mask, total = (1 << bits) - 1, 0
    for at in spans(mask + 1):
        starts[at] = 0
    for i in range(count):
        starts[np.int64(np.uint64(source.keys[i] - least) >> np.uint64(shift)) & mask] += 1
    for digit in range(mask + 1):
        starts[digit], total = total, total + starts[digit]
    for i in range(count):
        key = source.keys[i]
        own = np.int64(np.uint64(key - least) >> np.uint64(shift)) & mask
        slot = starts[own]
        starts[own], target.keys[slot], target.places[slot] = slot + 1, key, source.places[i]


@inline
def _sorted(held: _Buffer, spare: _Buffer, count: int, table: Pointer) -> tuple[_Buffer, _Buffer]:
    """The buffer that ends up with the sorted keys, and the other."""
    if count <= _LONGEST_COUNTED:
        _sort_by_counting(held, spare, count, table)
        return spare, held
    low = high = cast(held.keys[0], held.keys)
    for at in spans(count):
        seen = load(held.keys, at, held.keys[0])
        low, high = smaller(low, seen), larger(high, seen)
    least, shift = np.int64(min_lanes(low)), 0
    spread = np.uint64(max_lanes(high) - least)
    bits = _WIDE_DIGIT if count >= _SHORTEST_FOR_WIDE_DIGITS else _NARROW_DIGIT
    while spread:
        _deal_by_digit(held, spare, count, least, shift, bits, table)
        held, spare, shift, spread = spare, held, shift + bits, spread >> np.uint64(bits)
    return held, spare


class _Ranking(NamedTuple):
    """The first `k` of rows of `length`, with buffers that are full beyond `room`."""

    x: Pointer
    values: Pointer
    indices: Pointer
    length: int
    k: int
    room: int


@kernel
def _rank_rows(
    start: int, stop: int, job: _Ranking, keys: Keys, held: _Buffer, spare: _Buffer, table: Pointer
) -> None:
    length, k = job.length, job.k
    for row in range(start, stop):
        source, done, count = job.x + row * length, min(job.room, length), min(job.room, length)
        for at in spans(count):
            held.keys[at] = keys.encode(source[at], held.keys, keys.top) ^ keys.flip
            held.places[at] = lane_numbers() + offset_of(at)
        while True:
            held, spare = _sorted(held, spare, count, table)
            count, bar = k, held.keys[k - 1]
            for at in spans(done, length):
                seen = keys.encode(source[at], held.keys, keys.top) ^ keys.flip
                better, done = (seen < bar) & active(at), offset_of(at) + LANES
                if mask_to_bits(better):
                    store_selected(held.keys + count, seen, better)
                    store_selected(held.places + count, lane_numbers() + offset_of(at), better)
                    count += count_lanes(better)
                    if count > job.room:
                        break
            if count == k:
                break
        for at in spans(k):
            job.indices[at + row * k] = held.places[at]
            job.values[at + row * k] = gather(source, held.places[at], active(at))


def _rank(x: Operand, values: Operand, indices: Operand, axis: int, descending: bool) -> Actions:
    if is_small(x.size, FEW_ELEMENTS // 4) or not x.rank or x.shape[axis] >= 2**31 - LANES:
        raise NoKernel
    if x.dtype == bool_:
        x, values = as_bits(x), as_bits(values)
    keys, dtype = keys_for(x.dtype, descending)
    length, k, axis = x.shape[axis], values.shape[axis], axis % x.rank
    order = (*with_dim(tuple(range(x.rank)), axis), axis)
    rows = yield from transposed(x, order)
    drafts = [in_order(each, tuple(np.argsort(order).tolist())) for each in (values, indices)]
    room = length if 4 * k > length else min(max(2 * k, k + _SPARE), length)
    buffers = (_Buffer(Scratch(dtype, room + LANES), Scratch(int32, room + LANES)) for _ in "ab")
    yield _rank_rows.over(x.size // length, cost=length + 64 * room)(
        _Ranking(rows, drafts[0][0], drafts[1][0], length, k, room),
        keys,
        *buffers,
        Scratch(int32, 1 << _WIDE_DIGIT),
    )
    for _, afterwards in drafts:
        yield from afterwards


@plans("TopKV2")
def _top_k(
    x: Operand, k: Operand, values: Operand, indices: Operand, *, dim: int, largest: bool, **_: bool
) -> Actions:
    return _rank(x, values, indices, dim, largest)


@plans("Sort")
def _sort(
    x: Operand, values: Operand, indices: Operand, *, axis: int, descending: bool, **_: bool
) -> Actions:
    return _rank(x, values, indices, axis, descending)


@kernel
def _bisect(
    start: int,
    stop: int,
    rows: Pointer,
    values: Pointer,
    y: Pointer,
    length: int,
    sharing: int,
    right: int,
) -> None:
    """An item is a value, and `sharing` of them in turn search one row, a lane each."""
    while start < stop:
        row, end = rows + start // sharing * length, min(stop, (start // sharing + 1) * sharing)
        for at in spans(start, end):
            low = zeros(np.int32)
            high = select(active(at), cast(length, np.int32), 0)
            wanted = values[at]
            while mask_to_bits(low < high):
                middle, pending = (low + high) >> 1, low < high
                seen = gather(row, middle, pending)
                before = seen > wanted if right else seen >= wanted
                low, high = select(pending & ~before, middle + 1, low), select(before, middle, high)
            y[at] = low
        start = end


@plans("SearchSorted")
def _search(
    rows: Operand, values: Operand, sorter: Operand | None, y: Operand, *, right: bool, dtype: DType
) -> Actions:
    length = rows.shape[-1]
    if rows.dtype != values.dtype or length >= 2**30:
        raise NoKernel
    if sorter:
        given, rows = rows, temporary(rows.shape, rows.dtype)
        yield from gathered(given, sorter, rows, rows.rank - 1, rows.rank, rows.rank - 1)
    sharing = values.size if rows.rank == 1 else values.shape[-1]
    yield _bisect.over(y.size, cost=4 * length.bit_length())(
        rows, values, y, length, sharing, int(right)
    )
