"""Kernels of the suppressions of upright boxes, and of RoiAlign."""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.staging import in_order, sum_dtype, transposed
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, computes, plans
from gelite.backends.cpu.simd import (
    Pointer,
    active,
    cast,
    fma,
    inline,
    mask_to_bits,
    maximum,
    minimum,
    spans,
)
from gelite.core.dtypes import Array, float32, int64, uint8
from gelite.ops.image.boxes.detector_heads import detections
from gelite.ops.image.boxes.onnx_detection import box_corners, suppression_limits


@inline
def _overlaps(kept: Pointer, room: int, count: int, box: Pointer, threshold: float) -> bool:
    """`kept` has four rows, of `room` places each: the lower corners, and then the upper."""
    y0, x0, y1, x1 = cast(box[0], box), cast(box[1], box), cast(box[2], box), cast(box[3], box)
    found = 0
    for at in spans(count):
        top, left = kept[at], kept[at + room]
        bottom, right = kept[at + 2 * room], kept[at + 3 * room]
        height = minimum(bottom, y1) - maximum(top, y0)
        width = minimum(right, x1) - maximum(left, x0)
        shared = maximum(height, 0.0) * maximum(width, 0.0)
        union = (y1 - y0) * (x1 - x0) + (bottom - top) * (right - left) - shared
        found |= mask_to_bits((shared / union > threshold) & active(at))
    return found != 0


@kernel
def _suppress(
    start: int,
    stop: int,
    boxes: Pointer,
    firsts: Pointer,
    survives: Pointer,
    kept: Pointer,
    room: int,
    threshold: float,
) -> None:
    """An item is the candidates of one image and class, from `firsts[item]` on, the best first."""
    for item in range(start, stop):
        count, at = 0, firsts[item]
        while at < firsts[item + 1] and count < room:
            if not _overlaps(kept, room, count, boxes + 4 * at, threshold):
                for side in range(4):
                    kept[side * room + count] = boxes[4 * at + side]
                survives[at], count = 1, count + 1
            at += 1


@computes("internal.OnnxNonMaxSuppression")
def _non_max_suppression(boxes: Array, scores: Array, *limits: Any, center_point_box: int) -> Any:
    most, overlap, floor = suppression_limits(*limits)
    entered = np.arange(scores.size) if floor is None else np.flatnonzero(scores > floor)
    ranked = entered[np.lexsort((-scores.ravel()[entered], entered // scores.shape[2]))]
    images, labels, numbers = np.unravel_index(ranked, scores.shape)
    corners = np.concatenate(box_corners(boxes, center_point_box), 1)[images, :, numbers]
    groups, room = math.prod(scores.shape[:2]), min(max(most, 0), scores.shape[2])
    firsts = np.searchsorted(ranked // scores.shape[2], np.arange(groups + 1))
    return np.stack([images, labels, numbers], 1, dtype=int64)[
        _stays(corners, firsts, room, overlap)
    ]


def _stays(corners: Array, firsts: Array, most: int, threshold: float) -> Array:
    """Which boxes survive. Each group of them begins at an entry of `firsts`, with its best."""
    survives, groups = np.zeros(len(corners), uint8), len(firsts) - 1
    _suppress.over(groups, cost=len(corners) / max(groups, 1) * most)(
        np.ascontiguousarray(corners), firsts, survives, Scratch(float32, 4 * most), most, threshold
    ).run()
    return np.asarray(survives != 0)


@computes("BatchMultiClassNonMaxSuppression")
def _all_classes(boxes: Array, scores: Array, **attrs: Any) -> Any:
    return detections(_stays, boxes, scores, **attrs)


class _Regions(NamedTuple):
    """`shift` is taken from a corner once it is scaled; `least` is the shortest side."""

    corners: Pointer
    images: Pointer
    scale: float
    shift: float
    least: float
    ratio: int


class _Extent(NamedTuple):
    """The cells of the image and the bins of the result, along one axis."""

    cells: int
    bins: int


@inline
def _side(regions: _Regions, at: int, extent: _Extent) -> tuple[float, float, int]:
    """Where a region starts along an axis, the length of a bin, and the samples in one."""
    first = np.float64(regions.corners[at]) * regions.scale - regions.shift
    last = np.float64(regions.corners[at + 2]) * regions.scale - regions.shift
    length = max(last - first, regions.least)
    adaptive = max(int(np.ceil(np.float32(length) / np.float32(extent.bins))), 0)
    return first, length / extent.bins, regions.ratio or adaptive


@inline
def _neighbours(position: float, cells: int) -> tuple[int, int, float, float]:
    """The two cells around a sample, and their weights."""
    inside = 1.0 if -1.0 <= position <= cells else 0.0
    held = min(max(position, 0.0), cells - 1.0)
    below = int(held)
    return below, min(below + 1, cells - 1), (1 - (held - below)) * inside, (held - below) * inside


@kernel
def _align(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    regions: _Regions,
    down: _Extent,
    across: _Extent,
    channels: int,
    sums: Pointer,
) -> None:
    """An item is a bin. The channels come last in `x` and in `y`."""
    for item in range(start, stop):
        rest, column = divmod(item, across.bins)
        region, row = divmod(rest, down.bins)
        top, height, rows = _side(regions, 4 * region + 1, down)
        left, width, columns = _side(regions, 4 * region, across)
        line = across.cells * channels
        image = x + regions.images[region] * down.cells * line
        for at in spans(channels):
            sums[at] = 0.0
        for i in range(rows):
            above, below, high, low = _neighbours(
                top + (row + (i + 0.5) / rows) * height, down.cells
            )
            for j in range(columns):
                position = left + (column + (j + 0.5) / columns) * width
                before, after, near, far = _neighbours(position, across.cells)
                a, b = image + (above * line + before * channels), (after - before) * channels
                c = a + (below - above) * line
                for at in spans(channels):
                    upper = fma(a[at], high * near, a[at + b] * (high * far))
                    sums[at] += upper + fma(c[at], low * near, c[at + b] * (low * far))
        for at in spans(channels):
            y[at + item * channels] = sums[at] * (1 / max(rows * columns, 1))


@plans("internal.OnnxRoiAlign")
def _roi_align(
    x: Operand,
    rois: Operand,
    batch_indices: Operand,
    y: Operand,
    *,
    sampling_ratio: int,
    spatial_scale: float,
    mode: str,
    coordinate_transformation_mode: str,
    **_: int,
) -> Actions:
    if mode != "avg":
        raise NoKernel
    channels, sums = x.shape[1], Scratch(sum_dtype(x.dtype), x.shape[1])
    shift, least = (
        (0.5, -math.inf) if coordinate_transformation_mode == "half_pixel" else (0.0, 1.0)
    )
    regions = _Regions(rois, batch_indices, float(spatial_scale), shift, least, sampling_ratio)
    image = yield from transposed(x, (0, 2, 3, 1))
    draft, afterwards = in_order(y, (0, 3, 1, 2))
    yield _align.over(y.size // channels, cost=16 * channels)(
        image, draft, regions, *map(_Extent, x.shape[2:], y.shape[2:]), channels, sums
    )
    yield from afterwards
