"""Kernels of RotatedNMS.

Boxes are visited in rounds. First the threads test each box of a round against those kept in
earlier rounds; then one thread settles the survivors among themselves. A test compares upright
bounds, a vector of kept boxes at a time, and works out the IoU only where they meet. The note in
`gelite.ops.detection` explains the geometry, which is done here in the same order of operations.
"""

from typing import Any

import numpy as np

from gelite.backends.cpu.kernels import Scratch, kernel
from gelite.backends.cpu.planning import computes
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    active,
    cast,
    count_lanes,
    gather,
    inline,
    larger,
    mask_to_bits,
    select,
    smaller,
    span,
    spans,
    zeros,
)
from gelite.backends.cpu.simd.bulk_stores import store_packed
from gelite.core.dtypes import Array, bool_, float32, int32, int64
from gelite.core.rules import ceil_div
from gelite.ops.detection import (
    SAME_CORNER,
    SMALLEST_AREA,
    frames_of,
    rotated_nms,
    visiting_order,
)

_SHORTEST_ROUND, _MOST_ROUNDS = 256, 32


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
    x: Vector, y: Vector, cos: Vector, sin: Vector, a: Vector, b: Vector, c: float, d: float
) -> Vector:
    """For a box of half sizes `c` and `d`, placed and turned in the frames of the others."""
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
def _overlaps(
    frames: Pointer, size: int, box: int, near: Pointer, count: int, threshold: float
) -> bool:
    """Whether one of the first `count` boxes of `near`, a vector at most, suppresses `box`."""
    others, present, own = near[span(0)], active(span(0, count)), frames + box
    dx = own[0] - gather(frames, others, present)
    dy = own[size] - gather(frames + size, others, present)
    a, c = gather(frames + 2 * size, others, present), own[2 * size]
    b, d = gather(frames + 3 * size, others, present), own[3 * size]
    cos1, cos2 = gather(frames + 4 * size, others, present), own[4 * size]
    sin1, sin2 = gather(frames + 5 * size, others, present), own[5 * size]
    x, y = dx * cos1 + dy * sin1, dy * cos1 - dx * sin1
    cos, sin = cos2 * cos1 + sin2 * sin1, sin2 * cos1 - cos2 * sin1
    shared = _shared_area(x, y, cos, sin, abs(a), abs(b), abs(c), abs(d))
    same = abs(dx) + abs(c * cos2 - a * cos1) + abs(d * sin2 - b * sin1) < SAME_CORNER
    same &= abs(dy) + abs(c * sin2 - a * sin1) + abs(d * cos2 - b * cos1) < SAME_CORNER
    iou = select(same, 1, shared / (4 * a * b + 4 * c * d - shared))
    return mask_to_bits((cast(iou, np.float32) > threshold) & present) != 0  # type: ignore[no-any-return]


@kernel
def _visit(
    start: int,
    stop: int,
    frames: Pointer,
    bounds: Pointer,
    size: int,
    threshold: float,
    first_box: int,
    suppressed: Pointer,
    kept: Pointer,
    kept_bounds: Pointer,
    kept_count: Pointer,
    first_kept: int,
    settles: int,
    near: Pointer,
) -> None:
    """Test boxes against the kept ones from `first_kept` on; if it `settles`, keep the rest."""
    for box in range(first_box + start, first_box + stop):
        if suppressed[box]:
            continue
        own, last_kept, waiting, lost = bounds + box, kept_count[0], 0, False
        left, top, right, bottom = own[0], own[size], own[2 * size], own[3 * size]
        for at in spans(first_kept, last_kept):
            meets = (kept_bounds[at] <= right) & (kept_bounds[at + size] <= bottom)
            meets &= (kept_bounds[at + 2 * size] >= left) & (kept_bounds[at + 3 * size] >= top)
            if mask_to_bits(meets):
                meets &= active(at)
                store_packed(near + waiting, kept[at], meets)
                waiting += count_lanes(meets)
                if waiting >= LANES:
                    waiting -= LANES
                    lost = _overlaps(frames, size, box, near + waiting, LANES, threshold)
                    if lost:
                        break
        if lost or (waiting > 0 and _overlaps(frames, size, box, near, waiting, threshold)):
            suppressed[box] = True
        elif settles:
            kept[last_kept], kept_count[0] = box, last_kept + 1
            for side in range(4):
                kept_bounds[side * size + last_kept] = own[side * size]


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


@computes("RotatedNMS")
def _rotated_nms(boxes: Array, scores: Array, labels: Array, **attrs: Any) -> tuple[Array, Array]:
    threshold = attrs["iou_threshold"]
    if threshold < 0:  # even boxes that are far apart suppress, so nothing can be pruned
        return rotated_nms(boxes, scores, labels, **attrs)
    size, order = len(boxes), visiting_order(scores)
    frames = frames_of(boxes.take(order, 0), attrs["is_angle"])
    bounds = np.empty((4, size), float32)
    _enclose.over(size, cost=16)(frames, size, bounds).run()
    kept, count = np.empty(size, int32), np.zeros(1, int64)
    state = np.zeros(size, bool_), kept, np.empty_like(bounds), count
    near = Scratch(int32, 2 * LANES)
    step = max(_SHORTEST_ROUND, ceil_div(size, _MOST_ROUNDS))
    for first in range(0, size, step):
        visited, earlier = min(step, size - first), int(count[0])
        arguments = frames, bounds, size, threshold, first, *state
        if earlier:
            _visit.over(visited, cost=earlier + 1000)(*arguments, 0, 0, near).run()
        _visit.over(visited, multiple=visited)(*arguments, earlier, 1, near).run()
    indices = order[kept[: count[0]]]
    return boxes.take(indices, 0), indices
