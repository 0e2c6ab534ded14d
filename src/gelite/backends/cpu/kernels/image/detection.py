"""Kernels of RotatedNMS.

Boxes are visited in rounds. One thread settles which boxes of a round are kept, and then all
threads test the later boxes against those. A test compares upright bounds, a vector of boxes at a
time, and lists the pairs that meet; their IoU is worked out a vector of pairs at a time. The note
in `gelite.ops.image.boxes.detection` explains the geometry, which is done here in the same order of
operations.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import computes
from gelite.backends.cpu.runtime.threads import Job
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    active,
    cast,
    count_lanes,
    gather,
    inline,
    lane_numbers,
    larger,
    lowest_bit,
    mask_to_bits,
    offset_of,
    select,
    smaller,
    span,
    spans,
    store_packed,
    zeros,
)
from gelite.core.dtypes import Array, bool_, float32, float64, int32, int64
from gelite.core.rules import ceil_div
from gelite.ops.image.boxes.detection import (
    SAME_CORNER,
    SMALLEST_AREA,
    frames_of,
    rotated_nms,
    visiting_order,
)

_SHORTEST_ROUND, _MOST_ROUNDS = 512, 16
_SHORTEST_CHUNK = 256


@inline
def _clamp(x: Vector, limit: Vector) -> Vector:
    return smaller(larger(x, -limit), limit)


@inline
def _edge_integral(x0: Vector, y0: Vector, x1: Vector, y1: Vector, a: Vector, b: Vector) -> Vector:
    first, last = _clamp(x0, a), _clamp(x1, a)
    slope = (y1 - y0) / (x1 - x0)
    entering, leaving = y0 + (first - x0) * slope, y0 + (last - x0) * slope
    low, high = smaller(entering, leaving), larger(entering, leaving)
    bottom, top = _clamp(low, b), _clamp(high, b)
    outside = (larger(high, b) - larger(low, b)) - (smaller(high, -b) - smaller(low, -b))
    total = (top - bottom) * (top + bottom) / 2 + outside * b
    return select(first == last, 0, (last - first) * select(high > low, total / (high - low), top))


@inline
def _shared_area(
    x: Vector, y: Vector, cos: Vector, sin: Vector, a: Vector, b: Vector, c: Vector, d: Vector
) -> Vector:
    """For boxes of half sizes `c` and `d`, placed and turned in the frames of the others."""
    level, upright = abs(cos), abs(sin)
    meets = (abs(x) < a + c * level + d * upright) & (abs(y) < b + c * upright + d * level)
    meets &= abs(x * cos + y * sin) < c + a * level + b * upright
    meets &= abs(y * cos - x * sin) < d + a * upright + b * level
    area = zeros(x)
    x0, y0 = x + (c * cos - d * sin), y + (c * sin + d * cos)
    for u, v in ((c, -d), (-c, -d), (-c, d), (c, d)):
        x1, y1 = x + (u * cos - v * sin), y + (u * sin + v * cos)
        area += _edge_integral(x0, y0, x1, y1, a, b)
        x0, y0 = x1, y1
    return select(meets, area, 0)


@inline
def _frames_at(frames: Pointer, size: int, boxes: Vector) -> tuple[Vector, ...]:
    every = active(span(0))
    x, y = gather(frames, boxes, every), gather(frames + size, boxes, every)
    a, b = gather(frames + 2 * size, boxes, every), gather(frames + 3 * size, boxes, every)
    cos, sin = gather(frames + 4 * size, boxes, every), gather(frames + 5 * size, boxes, every)
    return x, y, a, b, cos, sin


@inline
def _iou(frames: Pointer, size: int, first: Vector, second: Vector) -> Vector:
    x1, y1, a, b, cos1, sin1 = _frames_at(frames, size, first)
    x2, y2, c, d, cos2, sin2 = _frames_at(frames, size, second)
    dx, dy = x2 - x1, y2 - y1
    x, y = dx * cos1 + dy * sin1, dy * cos1 - dx * sin1
    cos, sin = cos2 * cos1 + sin2 * sin1, sin2 * cos1 - cos2 * sin1
    shared = _shared_area(x, y, cos, sin, abs(a), abs(b), abs(c), abs(d))
    same = abs(dx) + abs(c * cos2 - a * cos1) + abs(d * sin2 - b * sin1) < SAME_CORNER
    same &= abs(dy) + abs(c * sin2 - a * sin1) + abs(d * cos2 - b * cos1) < SAME_CORNER
    return cast(select(same, 1, shared / (4 * a * b + 4 * c * d - shared)), np.float32)


class _Progress(NamedTuple):
    suppressed: Pointer
    kept: Pointer
    fresh: Pointer


class _Pairs(NamedTuple):
    """Boxes whose bounds meet, waiting for a vector of IoUs."""

    firsts: Pointer
    seconds: Pointer


@kernel
def _suppress(
    start: int,
    stop: int,
    frames: Pointer,
    bounds: Pointer,
    size: int,
    threshold: float,
    progress: _Progress,
    queue: _Pairs,
    first_box: int,
    settles: int,
) -> None:
    """An item is a box from `first_box` on. If the launch `settles` a round, its boxes are tested
    against each other, and `fresh` gets the start and end of what that adds to `kept`. Otherwise
    they are tested against those additions."""
    (suppressed, kept, fresh), (firsts, seconds) = progress, queue
    start, stop, waiting = first_box + start, first_box + stop, 0
    if settles:
        fresh[0] = fresh[1]
    last_turn = stop - 1 if settles else fresh[1] - 1
    for turn in range(start if settles else fresh[0], last_turn + 1):
        box = turn if settles else kept[turn]
        if suppressed[box]:
            continue
        if settles:
            kept[fresh[1]] = box
            fresh[1] += 1
        own = bounds + box
        left, top, right, bottom = own[0], own[size], own[2 * size], own[3 * size]
        for at in spans(max(start, box + 1), stop):
            meets = (bounds[at] <= right) & (bounds[at + size] <= bottom)
            meets &= (bounds[at + 2 * size] >= left) & (bounds[at + 3 * size] >= top)
            if mask_to_bits(meets):
                meets &= active(at)
                firsts[span(waiting)] = box
                store_packed(seconds + waiting, lane_numbers() + offset_of(at), meets)
                waiting += count_lanes(meets)
        while waiting >= (1 if settles or turn == last_turn else LANES):
            pairs = span(max(waiting - LANES, 0), waiting)
            waiting, others = offset_of(pairs), seconds[pairs]
            losers = (_iou(frames, size, firsts[pairs], others) > threshold) & active(pairs)
            lanes = mask_to_bits(losers)
            while lanes:
                loser = others[lowest_bit(lanes)]
                suppressed[loser], bounds[loser] = True, np.nan
                lanes &= lanes - 1


@kernel
def _enclose(start: int, stop: int, frames: Pointer, size: int, bounds: Pointer) -> None:
    """Left, top, right and bottom, widened beyond all rounding. They are NaN, and so meet nothing,
    for a box whose IoU is always 0 or NaN."""
    for at in spans(start, stop):
        x, y, a, b = frames[at], frames[at + size], frames[at + 2 * size], frames[at + 3 * size]
        cos, sin = abs(frames[at + 4 * size]), abs(frames[at + 5 * size])
        margin = (abs(x) + abs(y) + abs(a) + abs(b)) * 1e-6 + SAME_CORNER
        margin = select((margin < np.inf) & (4 * a * b >= SMALLEST_AREA), margin, np.nan)
        across, down = abs(a) * cos + abs(b) * sin + margin, abs(a) * sin + abs(b) * cos + margin
        bounds[at], bounds[at + size] = x - across, y - down
        bounds[at + 2 * size], bounds[at + 3 * size] = x + across, y + down


@lru_cache(maxsize=64)
def _jobs(size: int, threshold: float) -> list[Job]:
    """The launches for `size` boxes, on the arrays that `_rotated_nms` passes."""
    operands = [Operand((), dtype) for dtype in (float64, float32, bool_, int32, int64)]
    frames, bounds, *state = operands
    pairs = Scratch(int32, size + 2 * LANES)
    shared = frames, bounds, size, threshold, _Progress(*state), _Pairs(pairs, pairs)
    launches = [_enclose.over(size, cost=16)(frames, size, bounds)]
    step = max(_SHORTEST_ROUND, ceil_div(size, _MOST_ROUNDS))
    for first in range(0, size, step):
        last = min(first + step, size)
        launches.append(_suppress.over(last - first, multiple=step)(*shared, first, 1))
        if last < size:
            later = _suppress.over(size - last, cost=step, multiple=_SHORTEST_CHUNK)
            launches.append(later(*shared, last, 0))
    positions = {operand.buffer: position for position, operand in enumerate(operands)}
    return [launch.bind(positions) for launch in launches]


@computes("RotatedNMS")
def _rotated_nms(boxes: Array, scores: Array, labels: Array, **attrs: Any) -> tuple[Array, Array]:
    threshold = attrs["iou_threshold"]
    if threshold < 0:  # even boxes that are far apart suppress, so nothing can be pruned
        return rotated_nms(boxes, scores, labels, **attrs)
    size, order = len(boxes), visiting_order(scores).astype(int32)
    frames = frames_of(boxes.take(order, 0), attrs["is_angle"])
    kept, fresh = np.empty(size, int32), np.zeros(2, int64)
    arrays = frames, np.empty((4, size), float32), np.zeros(size, bool_), kept, fresh
    for job in _jobs(size, threshold):
        job.run(arrays)
    indices = order.take(kept[: fresh[1]])
    return boxes.take(indices, 0), indices
