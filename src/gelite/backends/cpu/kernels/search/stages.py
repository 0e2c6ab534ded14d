"""Kernels of the top-k stages. They see floats as integers, so records are copied bit for bit."""

from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.search.shortlist import NO_BAR, finish, offer, shortlist_scratch
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import NoKernel, Steps, host, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Static,
    inline,
    span,
    spans,
)
from gelite.backends.cpu.simd.bulk_stores import publish, store_uncached
from gelite.core.dtypes import DType, int32
from gelite.ops.search.stages import BASE, FIELDS, GUARD_ROWS, KEY, MAX_INDEX, SENTINEL, VALUE, WAYS

_KEYS_AT_ONCE = 512
_CACHED_BYTES = 24 << 20  # a larger output would only evict itself from the last-level cache


def _as_bits(operand: Operand) -> Operand:
    return operand.view(dtype=np.dtype(f"i{operand.dtype.itemsize}"))


def _width(dtype: DType) -> Static:
    return Static(8 * dtype.itemsize)


def _flip(dtype: DType, largest: bool) -> int:
    """What negates a value's bits by exclusive or, unless the largest are wanted."""
    return 0 if largest else -1 << (8 * dtype.itemsize - 1)


@inline
def _fill_with_sentinels(records: Pointer, first: int, rows: int, uncached: int) -> None:
    """`rows` must be a multiple of 16 if the stores are to be `uncached`."""
    cached = min((first + 15) // 16 * 16, rows) if uncached else rows
    for at in spans(first * FIELDS, cached * FIELDS):
        records[at] = SENTINEL
    for i in range(cached * FIELDS, rows * FIELDS, LANES):
        store_uncached(records + i, SENTINEL)
    publish()


@kernel
def _sort_segments(
    start: int,
    stop: int,
    data: Pointer,
    digits: Pointer,
    proposal: Pointer,
    proposal_bits: Pointer,
    size: int,
    rows: int,
    k: int,
    flip: int,
    uncached: int,
    ranks: Pointer,
    places: Pointer,
    width: int,
) -> None:
    """An item is a channel."""
    segment = rows - GUARD_ROWS
    for channel in range(start, stop):
        first = channel * segment
        count = min(segment, size - first)
        length, _ = offer(ranks, places, 0, NO_BAR, k, data + first, count, first, flip, width)
        length = finish(ranks, places, length, k, width)
        for row in range(length):
            record, index = (channel * rows + row) * FIELDS, np.uint64(places[row])
            for field in range(VALUE):
                proposal[record + field] = digits[index % np.uint64(BASE)]
                index //= np.uint64(BASE)
            proposal_bits[record + VALUE] = proposal_bits[record + KEY] = data[places[row]] ^ flip
            for field in range(KEY + 1, FIELDS):
                proposal_bits[record + field] = 0
        _fill_with_sentinels(proposal + channel * rows * FIELDS, length, rows, uncached)


@plans("SegmentSort")
def _plan_segment_sort(
    data: Operand, digits: Operand, proposal: Operand, *, k_num: int, largest: bool
) -> Steps:
    channels, rows, _ = proposal.shape
    k, flip = min(k_num, rows - GUARD_ROWS), _flip(data.dtype, largest)
    uncached = int(proposal.size * proposal.dtype.itemsize > _CACHED_BYTES)
    yield _sort_segments.over(channels, cost=4 * rows)(
        *(_as_bits(data), digits, proposal, _as_bits(proposal), data.size, rows, k, flip, uncached),
        *(*shortlist_scratch(rows, k), _width(data.dtype)),
    )


@kernel
def _merge_channels(
    start: int,
    stop: int,
    source: Pointer,
    source_bits: Pointer,
    merged: Pointer,
    merged_bits: Pointer,
    channels: int,
    ways: int,
    rows: int,
    merged_rows: int,
    k: int,
    keys: Pointer,
    ranks: Pointer,
    places: Pointer,
    width: int,
) -> None:
    """An item is a channel of `merged`, which takes the best `k` of `ways` channels."""
    for item in range(start, stop):
        length, bar = 0, NO_BAR
        for channel in range(item * ways, min((item + 1) * ways, channels)):
            end = (channel + 1) * rows
            for first in range(channel * rows, end, _KEYS_AT_ONCE):
                live, most = 0, min(_KEYS_AT_ONCE, end - first)
                while live < most and not source[(first + live) * FIELDS] < 0:
                    keys[live] = source_bits[(first + live) * FIELDS + KEY]
                    live += 1
                length, bar = offer(ranks, places, length, bar, k, keys, live, first, 0, width)
                if live < most:
                    break
        length = finish(ranks, places, length, k, width)
        target = merged_bits + item * merged_rows * FIELDS
        for row in range(length):
            target[span(row * FIELDS, FIELDS)] = source_bits[span(places[row] * FIELDS, FIELDS)]
        _fill_with_sentinels(merged + item * merged_rows * FIELDS, length, merged_rows, 0)


def _merge(source: Operand, merged: Operand, ways: int, k: int) -> Steps:
    channels, rows, _ = source.shape
    if channels * rows > MAX_INDEX:
        raise NoKernel
    merged_channels, merged_rows, _ = merged.shape
    yield _merge_channels.over(merged_channels, cost=64 * k + 4096)(
        *(source, _as_bits(source), merged, _as_bits(merged)),
        *(channels, ways, rows, merged_rows, k, Scratch(int32, _KEYS_AT_ONCE)),
        *(*shortlist_scratch(ways * rows, k), _width(source.dtype)),
    )


@plans("MultiMerge")
def _plan_multi_merge(source: Operand, merged: Operand, **_: int) -> Steps:
    yield from _merge(source, merged, WAYS, merged.shape[1] - GUARD_ROWS)


@kernel
def _read_out(
    start: int,
    stop: int,
    records: Pointer,
    record_bits: Pointer,
    values: Pointer,
    indices: Pointer,
    flip: int,
) -> None:
    for i in range(start, stop):
        index = 0.0
        for field in range(VALUE):
            index = index * BASE + np.rint(records[i * FIELDS + VALUE - 1 - field])
        indices[i] = index if 0 <= index <= MAX_INDEX else -1
        values[i] = record_bits[i * FIELDS + VALUE] ^ flip


@plans("SingleMerge")
def _plan_single_merge(
    source: Operand, values: Operand, indices: Operand, *, k_num: int, largest: bool
) -> Steps:
    records = temporary((1, k_num, FIELDS), source.dtype)
    yield from _merge(source, records, source.shape[0], k_num)
    yield _read_out.over(k_num, cost=16)(
        records, _as_bits(records), _as_bits(values), indices, _flip(source.dtype, largest)
    )


@plans("later.MultiMerge")
def _plan_later_multi_merge(
    source: Operand, first: Operand, indices: Operand, *, include_index: bool, **attrs: Any
) -> Steps:
    if include_index:
        yield from _plan_single_merge(source, first, indices, **attrs)
    else:
        yield from _plan_multi_merge(source, first)
        yield host(np.copyto, indices, 0)
