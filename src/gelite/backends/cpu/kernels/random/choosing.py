"""Multinomial, RandomShuffle and RandomChoiceWithMask."""

import math
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.random.philox import (
    blocks_from,
    start_of,
    uniform_double_values,
    word_values,
)
from gelite.backends.cpu.kernels.random.plain import fill
from gelite.backends.cpu.kernels.random.stream_plans import draws
from gelite.backends.cpu.kernels.rows import copy_row
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, computes, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    cast,
    count_lanes,
    exp_nonpositive,
    floor,
    inline,
    lane_numbers,
    larger,
    load,
    max_lanes,
    offset_of,
    prefetch,
    select,
    span,
    spans,
    store_packed,
    store_selected,
    view,
    zeros,
)
from gelite.core.call import Call
from gelite.core.data import memory
from gelite.core.dtypes import Array, bool_, float64, int32, int64, string, uint8, uint32, uint64
from gelite.core.rules import ceil_div
from gelite.ops.random.choosing import multinomial_reservation, shuffle_reservation
from gelite.ops.random.stream import Stream, reserved

_SAMPLE_TILE = 512
_FEW_CLASSES = 64  # up to here, comparing a vector of draws with every total beats bisection
_STRIP = 1 << 14  # elements of a mask that are counted, and then listed, together
_VECTOR_BYTES = 4 * LANES
_LOOKAHEAD = 32  # steps by which a random place is fetched before it is needed


@inline
def _accumulate(logits: Pointer, classes: int, totals: Pointer) -> None:
    """The running sum goes strictly from left to right: a class of weight 0 must add exactly 0."""
    peaks = cast(-math.inf, logits)
    for at in spans(classes):
        logit = load(logits, at, -math.inf)
        peaks = larger(select(logit < math.inf, logit, -math.inf), peaks)
    peak, total = max_lanes(peaks), 0.0
    for at in spans(classes):
        logit = cast(logits[at], np.float64)
        weight = select(abs(logit) < math.inf, exp_nonpositive(logit - peak), 0.0)
        for lane in range(LANES):
            total += weight[lane]
            totals[offset_of(at) + lane] = total


@inline
def _search(totals: Pointer, classes: int, u: Pointer, y: Pointer, count: int) -> None:
    """For each draw, how many totals are at most its share of the last."""
    whole = totals[classes - 1]
    if classes <= min(_FEW_CLASSES, 8 * count):
        for at in spans(count):
            target, found = u[at] * whole, zeros(u)
            for i in range(classes):
                found = select(target >= totals[i], found + 1.0, found)
            y[at] = found
        return
    for i in range(count):
        y[i] = 0
    left = classes + 1
    while left > 1:  # all the bisections take a step together, so that their loads overlap
        half = left // 2
        for i in range(count):
            y[i] += half * (totals[y[i] + half - 1] <= u[i] * whole)
        left -= half


@kernel
def _sample_classes(
    start: int,
    stop: int,
    logits: Pointer,
    y: Pointer,
    key: Pointer,
    counter: Pointer,
    classes: int,
    samples: int,
    totals: Pointer,
    u: Pointer,
) -> None:
    origin, row, row_end = start_of(key, counter), start // samples - 1, start
    for tile in range(start - start % 2, stop, _SAMPLE_TILE):
        first, end = max(tile, start), min(tile + _SAMPLE_TILE, stop)
        fill(tile, end, u + -tile, origin, uniform_double_values, 2, 0)
        while first < end:
            if first == row_end:
                row += 1
                row_end = (row + 1) * samples
                _accumulate(logits + row * classes, classes, totals)
            count = min(row_end, end) - first
            _search(totals, classes, u + (first - tile), y + first, count)
            first += count


@draws("Multinomial", lambda call: multinomial_reservation(*call.outputs[0].shape))
def _multinomial(
    logits: Operand, num_samples: Operand, key: Operand, counter: Operand, y: Operand, **_: Any
) -> Actions:
    classes, samples = logits.shape[1], y.shape[1]
    # Each chunk sums its rows afresh, so a row is cut only where that is a small part of the work.
    piece = min(samples, max(2 * classes, _SAMPLE_TILE))
    yield _sample_classes.over(y.size, cost=8 + 4 * (classes + LANES) / samples, multiple=piece)(
        logits,
        y,
        key,
        counter,
        classes,
        samples,
        Scratch(float64, classes + LANES),
        Scratch(float64, _SAMPLE_TILE),
    )


@kernel
def _draw_distances(
    start: int, stop: int, distances: Pointer, key: Pointer, counter: Pointer, count: int
) -> None:
    """How far ahead each item finds its partner. The float64 remainder of words is exact."""
    origin = start_of(key, counter)
    for first in range(start, stop, 4 * LANES):
        i = first
        for word in word_values(blocks_from(origin, first // 4, 1)):
            bits, left = cast(word, np.float64), (count - i) - cast(lane_numbers(), np.float64)
            distances[span(i, stop - i)] = bits - floor(bits / left) * left
            i += LANES


@kernel
def _swap_items(start: int, stop: int, items: Pointer, distances: Pointer, steps: int) -> None:
    for i in range(steps):
        ahead = min(i + _LOOKAHEAD, steps - 1)
        prefetch(items, ahead + distances[ahead])
        j = i + distances[i]
        items[i], items[j] = items[j], items[i]


def _shuffle_front(items: Any, distances: Any, key: Any, counter: Any) -> list[Any]:
    """Launches that settle as many items, from the front, as there are distances."""
    steps = distances.size
    return [
        _draw_distances.over(steps, cost=2, multiple=4 * LANES)(
            distances, key, counter, items.size
        ),
        _swap_items.over(1)(items, distances, steps),
    ]


@kernel
def _copy_or_number(start: int, stop: int, x: Pointer, items: Pointer) -> None:
    for at in spans(start, stop):
        if x is None:
            items[at] = cast(lane_numbers(), items) + offset_of(at)
        else:
            items[at] = x[at]


@kernel
def _take_rows(
    start: int, stop: int, x: Pointer, order: Pointer, y: Pointer, rows: int, width: int
) -> None:
    """Rows of `width` bytes. Where there is room, whole vectors run over into the next row."""
    padded = (width + _VECTOR_BYTES - 1) // _VECTOR_BYTES * _VECTOR_BYTES
    for row in range(start, stop):
        prefetch(x, np.int64(order[min(row + _LOOKAHEAD // 2, stop - 1)]) * width)
        taken: Any = np.int64(order[row])
        source, target = x + taken * width, y + row * width
        if min(rows - taken, stop - row) * width < padded:
            copy_row(target, source, width)
            continue
        for i in range(0, padded, _VECTOR_BYTES):
            view(target + i, np.uint32)[span(0)] = view(source + i, np.uint32)[span(0)]


def _index_dtype(count: int) -> Any:
    return uint32 if count <= 2**32 else int64


def _rows_reservation(call: Call) -> int:
    return shuffle_reservation(call.outputs[0].shape[0])


@draws("RandomShuffle", _rows_reservation)
def _shuffle(x: Operand, key: Operand, counter: Operand, y: Operand, **_: int) -> Actions:
    if x.dtype == string or x.rank == 0 or x.shape[0] == 1:
        raise NoKernel
    rows, width = x.shape[0], x.size // x.shape[0] * x.dtype.itemsize
    distances = temporary((rows - 1,), uint32)
    if width in (1, 2, 4, 8):
        x, y = (each.view((rows,), np.dtype(f"u{width}")) for each in (x, y))
        yield _copy_or_number.over(rows)(x, y)
        yield from _shuffle_front(y, distances, key, counter)
        return
    order = temporary((rows,), _index_dtype(rows))
    x, y = (each.view((rows, width), uint8) for each in (x, y))
    yield _copy_or_number.over(rows)(None, order)
    yield from _shuffle_front(order, distances, key, counter)
    yield _take_rows.over(rows, cost=width / 4 + LANES)(x, order, y, rows, width)


@kernel
def _count_true(start: int, stop: int, x: Pointer, size: int, counts: Pointer) -> None:
    for strip in range(start, stop):
        count = 0
        for at in spans(strip * _STRIP, min((strip + 1) * _STRIP, size)):
            count += count_lanes(x[at])
        counts[strip + 1] = count


@kernel
def _list_true(start: int, stop: int, x: Pointer, size: int, ends: Pointer, found: Pointer) -> None:
    for strip in range(start, stop):
        count, end = ends[strip], ends[strip + 1]
        for at in spans(strip * _STRIP, min((strip + 1) * _STRIP, size)):
            places = cast(lane_numbers(), found) + offset_of(at)
            true, room = x[at], end - count
            if room >= LANES:
                store_packed(found + count, places, true)
            elif room >= count_lanes(true):  # else another thread is changing x
                store_selected(found + count, places, true)
            count += count_lanes(true)


@kernel
def _unravel(start: int, stop: int, found: Pointer, dims: Pointer, rank: int, y: Pointer) -> None:
    for row in range(start, stop):
        rest = np.uint64(found[row])
        for axis in range(rank - 1, 0, -1):
            rest, y[row * rank + axis] = divmod(rest, np.uint64(dims[axis]))
        y[row * rank] = rest


@computes("RandomChoiceWithMask")
def _choice(x: Array, *, count: int, state: Stream, **_: int) -> tuple[Array, Array]:
    strips = ceil_div(x.size, _STRIP)
    counts = np.zeros(strips + 1, int64)
    _count_true.over(strips, cost=_STRIP / 8)(x, x.size, counts).run()
    ends = counts.cumsum()
    found = memory.empty((int(ends[-1]),), _index_dtype(x.size))
    _list_true.over(strips, cost=_STRIP)(x, x.size, ends, found).run()

    length = count or found.size
    chosen = min(length, found.size)
    y, mask = memory.empty((length, x.ndim), int32), np.zeros(length, bool_)
    y[chosen:], mask[:chosen] = 0, True
    with reserved(state, shuffle_reservation(found.size)) as origin:
        for launch in _shuffle_front(found, memory.empty((chosen,), uint32), *origin.as_arrays()):
            launch.run()
        _unravel.over(chosen, cost=8 * x.ndim)(found, np.array(x.shape), x.ndim, y).run()
    return y, mask


@kernel
def _start_at(
    start: int, stop: int, seed: Pointer, offset: Pointer, key: Pointer, counter: Pointer
) -> None:
    key[0], counter[0], counter[1] = np.int64(seed[0]), np.int64(offset[0]), 0


@plans("StatelessRandperm")
def _permutation(n: Operand, seed: Operand, offset: Operand, y: Operand, **_: Any) -> Actions:
    if y.size == 1:
        raise NoKernel
    key, counter = temporary((1,), uint64), temporary((2,), uint64)
    order = temporary(y.shape, uint32)
    yield _start_at.over(1)(seed, offset, key, counter)
    yield _copy_or_number.over(y.size)(None, order)
    yield from _shuffle_front(order, temporary((y.size - 1,), uint32), key, counter)
    yield _copy_or_number.over(y.size)(order, y)
