"""Kernels of the top-k stages. They see floats as integers, so records are copied bit for bit."""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.search.shortlist import (
    NO_BAR,
    Shortlist,
    finish,
    offer,
    shortlist_scratch,
)
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, host, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Static,
    inline,
    publish,
    span,
    spans,
    store_uncached,
)
from gelite.core.dtypes import DType, int32
from gelite.ops.search.stages import BASE, FIELDS, GUARD_ROWS, KEY, MAX_INDEX, SENTINEL, VALUE, WAYS

_KEYS_AT_ONCE = 512
_CACHED_BYTES = 24 << 20  # a larger output would only evict itself from the last-level cache


def _as_bits(operand: Operand) -> Operand:
    return operand.view(dtype=np.dtype(f"i{operand.dtype.itemsize}"))


class Proposal(NamedTuple):
    """Channels of `rows` records, seen both as floats and as their bits."""

    floats: Pointer
    bits: Pointer
    channels: int
    rows: int


def _proposal(operand: Operand) -> Proposal:
    channels, rows, _ = operand.shape
    return Proposal(operand, _as_bits(operand), channels, rows)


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
    proposal: Proposal,
    size: int,
    k: int,
    flip: int,
    uncached: int,
    shortlist: Shortlist,
    width: int,
) -> None:
    """An item is a channel."""
    (floats, bits, _, rows), (ranks, places) = proposal, shortlist
    segment = rows - GUARD_ROWS
    for channel in range(start, stop):
        first = channel * segment
        count = min(segment, size - first)
        length = offer(ranks, places, 0, NO_BAR, k, data + first, count, first, flip, width)[0]
        length = finish(ranks, places, length, k, width)
        for row in range(length):
            record, index = (channel * rows + row) * FIELDS, np.uint64(places[row])
            for field in range(VALUE):
                floats[record + field] = digits[index % np.uint64(BASE)]
                index //= np.uint64(BASE)
            bits[record + VALUE] = bits[record + KEY] = data[places[row]] ^ flip
            for field in range(KEY + 1, FIELDS):
                bits[record + field] = 0
        _fill_with_sentinels(floats + channel * rows * FIELDS, length, rows, uncached)


@plans("SegmentSort")
def _plan_segment_sort(
    data: Operand, digits: Operand, proposal: Operand, *, k_num: int, largest: bool
) -> Actions:
    channels, rows, _ = proposal.shape
    k, flip = min(k_num, rows - GUARD_ROWS), _flip(data.dtype, largest)
    uncached = int(proposal.size * proposal.dtype.itemsize > _CACHED_BYTES)
    shortlist, width = shortlist_scratch(rows, k), _width(data.dtype)
    yield _sort_segments.over(channels, cost=4 * rows)(
        _as_bits(data), digits, _proposal(proposal), data.size, k, flip, uncached, shortlist, width
    )


@kernel
def _merge_channels(
    start: int,
    stop: int,
    source: Proposal,
    merged: Proposal,
    ways: int,
    k: int,
    keys: Pointer,
    shortlist: Shortlist,
    width: int,
) -> None:
    """An item is a channel of `merged`, which takes the best `k` of `ways` channels."""
    (ranks, places), rows = shortlist, source.rows
    for item in range(start, stop):
        length, bar = 0, NO_BAR
        for channel in range(item * ways, min((item + 1) * ways, source.channels)):
            end = (channel + 1) * rows
            for first in range(channel * rows, end, _KEYS_AT_ONCE):
                live, most = 0, min(_KEYS_AT_ONCE, end - first)
                while live < most and not source.floats[(first + live) * FIELDS] < 0:
                    keys[live] = source.bits[(first + live) * FIELDS + KEY]
                    live += 1
                length, bar = offer(ranks, places, length, bar, k, keys, live, first, 0, width)
                if live < most:
                    break
        length = finish(ranks, places, length, k, width)
        target = merged.bits + item * merged.rows * FIELDS
        for row in range(length):
            target[span(row * FIELDS, FIELDS)] = source.bits[span(places[row] * FIELDS, FIELDS)]
        _fill_with_sentinels(merged.floats + item * merged.rows * FIELDS, length, merged.rows, 0)


def _merge(source: Operand, merged: Operand, ways: int, k: int) -> Actions:
    channels, rows, _ = source.shape
    if channels * rows > MAX_INDEX:
        raise NoKernel
    keys, shortlist = Scratch(int32, _KEYS_AT_ONCE), shortlist_scratch(ways * rows, k)
    yield _merge_channels.over(merged.shape[0], cost=64 * k + 4096)(
        _proposal(source), _proposal(merged), ways, k, keys, shortlist, _width(source.dtype)
    )


@plans("MultiMerge")
def _plan_multi_merge(source: Operand, merged: Operand, **_: int) -> Actions:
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
) -> Actions:
    records = temporary((1, k_num, FIELDS), source.dtype)
    yield from _merge(source, records, source.shape[0], k_num)
    yield _read_out.over(k_num, cost=16)(
        records, _as_bits(records), _as_bits(values), indices, _flip(source.dtype, largest)
    )


@plans("later.MultiMerge")
def _plan_later_multi_merge(
    source: Operand, first: Operand, indices: Operand, *, include_index: bool, **attrs: Any
) -> Actions:
    if include_index:
        yield from _plan_single_merge(source, first, indices, **attrs)
    else:
        yield from _plan_multi_merge(source, first)
        yield host(np.copyto, indices, 0)
