"""Non-maximum suppression of rotated boxes.

Note: the area that two boxes share
-----------------------------------
In its own frame the first box is |x| <= a, |y| <= b. Clamping the outline of the second box to it
leaves a path that encloses exactly their intersection, so the area is the integral of -y dx along
that path, and each edge's part has a closed form. Unlike a search for the polygon's vertices, this
has no special case for parallel or touching edges, and no branch, so kernels do the same arithmetic
on many pairs at once.
"""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.domains import ANY, NOT_NEGATIVE, Bounds, Situation, with_edge
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import INDICES, Array, float16, float32, float64, int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec

SMALLEST_AREA = 1e-14
SAME_CORNER = 1e-5


def visiting_order(scores: Array) -> Array:
    return np.argsort(-scores.astype(float32), kind="stable")


def frames_of(boxes: Array, is_angle: bool) -> Array:
    """Six rows with a column for each box: x, y, half the width, half the height, cos and sin."""
    x, y, width, height, angle = boxes.astype(float64).T
    radians = np.radians(angle) if is_angle else angle
    return np.array([x, y, width / 2, height / 2, np.cos(radians), np.sin(radians)])


def _areas_of(frames: Array) -> Array:
    areas: Array = 4 * frames[2] * frames[3]
    return areas


def _edge_integral(x0: Array, y0: Array, x1: Array, y1: Array, a: Array, b: Array) -> Array:
    """The integral of y dx along one edge, clamped to |x| <= a and |y| <= b."""
    first, last = np.clip(x0, -a, a), np.clip(x1, -a, a)
    slope = (y1 - y0) / (x1 - x0)
    ends = y0 + (first - x0) * slope, y0 + (last - x0) * slope
    low, high = np.minimum(*ends), np.maximum(*ends)
    bottom, top = np.clip(low, -b, b), np.clip(high, -b, b)
    above = np.maximum(high, b) - np.maximum(low, b)
    below = np.minimum(high, -b) - np.minimum(low, -b)
    total = (top - bottom) * (top + bottom) / 2 + (above - below) * b
    mean = np.where(high > low, total / (high - low), top)
    return np.where(first == last, 0, (last - first) * mean)


def _shared_area(first: Array, second: Array) -> Array:
    """See the note above."""
    x1, y1, a, b, cos1, sin1 = first
    x2, y2, c, d, cos2, sin2 = second
    a, b, c, d, dx, dy = abs(a), abs(b), abs(c), abs(d), x2 - x1, y2 - y1
    x, y = dx * cos1 + dy * sin1, dy * cos1 - dx * sin1
    cos, sin = cos2 * cos1 + sin2 * sin1, sin2 * cos1 - cos2 * sin1
    # The integral leaves rounding noise where nothing is shared, which a threshold of 0 would see.
    apart = (
        (abs(x) >= a + c * abs(cos) + d * abs(sin))
        | (abs(y) >= b + c * abs(sin) + d * abs(cos))
        | (abs(x * cos + y * sin) >= c + a * abs(cos) + b * abs(sin))
        | (abs(y * cos - x * sin) >= d + a * abs(sin) + b * abs(cos))
    )
    u, v = np.array([c, c, -c, -c, c]), np.array([d, -d, -d, d, d])  # clockwise, and closed
    xs, ys = x + (u * cos - v * sin), y + (u * sin + v * cos)
    return np.where(apart, 0, sum(_edge_integral(xs[:-1], ys[:-1], xs[1:], ys[1:], a, b)))


def _corners_agree(first: Array, second: Array) -> Array:
    x1, y1, a, b, cos1, sin1 = first
    x2, y2, c, d, cos2, sin2 = second
    across = abs(x2 - x1) + abs(c * cos2 - a * cos1) + abs(d * sin2 - b * sin1)
    down = abs(y2 - y1) + abs(c * sin2 - a * sin1) + abs(d * cos2 - b * cos1)
    agree: Array = np.maximum(across, down) < SAME_CORNER
    return agree


def _iou(first: Array, second: Array) -> Array:
    shared, area1, area2 = _shared_area(first, second), _areas_of(first), _areas_of(second)
    iou = np.where(_corners_agree(first, second), 1, shared / (area1 + area2 - shared))
    iou = np.where(np.isfinite(first).all(0) & np.isfinite(second).all(0), iou, np.nan)
    return np.where((area1 < SMALLEST_AREA) | (area2 < SMALLEST_AREA), 0, iou).astype(float32)


def _nms_infer(boxes: TensorSpec, scores: TensorSpec, labels: TensorSpec, **_: Any) -> Any:
    require_rank("boxes", boxes, 2)
    require_shape("boxes", boxes, (boxes.shape[0], 5))
    require_shape("scores", scores, boxes.shape[:1], to_match="the rows of boxes")
    if labels.rank and labels.size:
        require_shape("labels", labels, scores.shape, to_match="scores")
    if boxes.shape[0] > np.iinfo(int32).max:
        raise ArgumentError(f"boxes must have rows that int32 can count, got shape {boxes.shape}")
    return boxes.with_shape((UNKNOWN, 5)), TensorSpec((UNKNOWN,), int32)


def _boxes(s: Situation) -> Array:
    boxes = s.rng.uniform(10, 60, s.shape)
    if s.shape:
        boxes[..., 4:] = s.rng.uniform(-90, 90, boxes[..., 4:].shape)
    return boxes


@operator(
    "RotatedNMS",
    inputs=[
        Input("boxes", (float32, float16), domain=_boxes),
        Input("scores", (float32, float16), domain=with_edge(NOT_NEGATIVE)),
        Input("labels", INDICES, ignored=True, domain=Bounds(ANY, (0, 3), whole=True)),
    ],
    outputs=[Output("selected_detections", like="boxes"), Output("keep_indices", (int32,))],
    attrs=[Attr("iou_threshold", Kind.FLOAT), Attr("is_angle", Kind.BOOL, True)],
    infer=_nms_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[
        "`labels` has one entry for each box, or is a scalar or empty.",
        "Geometry runs in float64, and the IoU is rounded to float32 for the comparison.",
        "No score is too low, and NaN scores come last.",
        "A box that holds NaN or an infinity has the IoU NaN, which never suppresses.",
        "`is_angle=False` means radians.",
    ],
)
def rotated_nms(
    boxes: Array, scores: Array, labels: Array, *, iou_threshold: float, is_angle: bool
) -> tuple[Array, Array]:
    """Keep each box, best score first, unless its IoU with a kept one exceeds `iou_threshold`.

    A box is `(centre x, centre y, width, height, angle)`, the angle in degrees from the x axis
    towards the y axis. Equal scores go in order of index. `labels` has no effect: boxes suppress
    those of other classes too. The IoU is 0 if either area is below 1e-14, and otherwise 1 if the
    corners agree within 1e-5. The outputs are as long as the number of boxes kept.

    >>> boxes = [[0, 0, 8, 2, 0], [0, 0, 8, 2, 5], [0, 0, 8, 2, 90]]
    >>> ops.RotatedNMS(boxes, [0.6, 0.9, 0.3], 0, iou_threshold=0.5).keep_indices
    array([1, 2], dtype=int32)
    """
    frames, waiting, kept = frames_of(boxes, is_angle), visiting_order(scores), []
    while waiting.size:
        kept.append(waiting[0])
        suppressed = _iou(frames[:, waiting[:1]], frames[:, waiting[1:]]) > iou_threshold
        waiting = waiting[1:][~suppressed]
    return boxes[kept], np.array(kept, int32)
