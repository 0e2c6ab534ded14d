"""ONNX's operators on boxes: suppression, and pooling over regions of interest."""

import math
from itertools import product
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, between, one_of
from gelite.core.declaration.domains import FRACTION, Bounds, index_into, whole
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, INDICES, Array, float32, int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, require_one_element, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.image.windows import entries, require_cells

_INTERNAL: dict[str, Any] = {"generation": Generation.INTERNAL, "grade": Grade.ONNX}
_SPATIAL_SCALE = Attr("spatial_scale", Kind.FLOAT, 1.0)
_FARTHEST = 1 << 20  # that a region may reach, in cells


def _suppression_infer(
    boxes: TensorSpec, scores: TensorSpec, *limits: TensorSpec | None, center_point_box: int
) -> TensorSpec:
    require_rank("scores", scores, 3)
    require_shape("boxes", boxes, (scores.shape[0], scores.shape[2], 4), to_match="scores")
    for name, limit in zip(("most", "iou_threshold", "score_threshold"), limits, strict=True):
        if limit is not None and limit.size != 0:
            require_one_element(name, limit)
    return TensorSpec((UNKNOWN, 3), int64)


def suppression_limits(*limits: Array | None) -> tuple[int, Any, Any]:
    """The last is None if there is no `score_threshold`."""
    most, overlap, floor = (x.ravel()[0] if x is not None and x.size else None for x in limits)
    if not 0 <= (overlap or 0) <= 1:
        raise ArgumentError(f"iou_threshold must lie in [0, 1], got {overlap}")
    return int(most or 0), overlap or np.float32(0), floor


def box_corners(boxes: Array, centred: int) -> tuple[Array, Array]:
    """The lower and the upper ones, each as [images, 2, boxes]."""
    first, second = boxes.mT[:, :2], boxes.mT[:, 2:]
    if centred:
        first, second = first - second / 2, first + second / 2
    return np.minimum(first, second), np.maximum(first, second)


def survivors(low: Array, high: Array, most: int, threshold: Any) -> list[int]:
    """Of boxes in order of merit, each a column of its lower and its upper corner."""
    areas, left = (high - low).prod(0), np.arange(low.shape[1])
    kept: list[int] = []
    while len(left) and len(kept) < most:
        best, left = left[0], left[1:]
        kept.append(best)
        top = np.minimum(high[:, left], high[:, best, None])
        shared = np.maximum(top - np.maximum(low[:, left], low[:, best, None]), 0).prod(0)
        left = left[~(shared / (areas[left] + areas[best] - shared) > threshold)]
    return kept


@operator(
    "OnnxNonMaxSuppression",
    inputs=[
        Input("boxes", (float32,)),
        Input("scores", (float32,)),
        Input("most", INDICES, optional=True, domain=whole(0, 100)),
        Input("iou_threshold", (float32,), optional=True, domain=FRACTION),
        Input("score_threshold", (float32,), optional=True),
    ],
    outputs=[Output("selected", (int64,))],
    attrs=[Attr("center_point_box", Kind.INT, 0, one_of(0, 1))],
    infer=_suppression_infer,
    widen=False,
    choices=["Overlaps are computed in float32, and of equal scores the earlier box wins."],
    **_INTERNAL,
)
def suppress(boxes: Array, scores: Array, *limits: Array | None, center_point_box: int) -> Array:
    """Rows of (image, class, box): for each image and class, at `most` so many of the best boxes
    above `score_threshold`, none overlapping a better one by more than `iou_threshold`."""
    most, overlap, floor = suppression_limits(*limits)
    low, high = box_corners(boxes, center_point_box)
    rows = []
    for image, label in np.ndindex(scores.shape[:2]):
        merit = scores[image, label]
        entered = np.arange(len(merit)) if floor is None else np.flatnonzero(merit > floor)
        order = entered[np.argsort(-merit[entered], kind="stable")]
        kept = survivors(low[image][:, order], high[image][:, order], most, overlap)
        rows += [(image, label, box) for box in order[kept]]
    return np.array(rows, int64).reshape(-1, 3)


def require_regions(x: Any, images: Any, corners: Any) -> None:
    if len(outside := images[~((images >= 0) & (images < len(x)))]):
        raise ArgumentError(f"a region's image must lie in [0, {len(x)}), got {outside[0]}")
    if len(wild := corners[~(abs(corners) <= _FARTHEST)]):
        raise ArgumentError(f"a region must lie within {_FARTHEST} cells, got {wild[0]}")


def _require_image(x: TensorSpec) -> None:
    require_rank("x", x, 4)
    require_cells("x", x.shape, x.shape[2:])


def _align_infer(
    x: TensorSpec,
    rois: TensorSpec,
    batch_indices: TensorSpec,
    *,
    output_height: int,
    output_width: int,
    **_: Any,
) -> TensorSpec:
    _require_image(x)
    require_rank("batch_indices", batch_indices, 1)
    require_shape("rois", rois, (batch_indices.shape[0], 4), to_match="batch_indices")
    return x.with_shape((rois.shape[0], x.shape[1], output_height, output_width))


@np.errstate(all="ignore")
def _check_regions(x: Any, rois: Any, images: Any, *, spatial_scale: float, **_: Any) -> None:
    require_regions(x, images, rois * np.array([spatial_scale]))


def cells_around(at: Array, size: int) -> list[tuple[Array, Array]]:
    """The two cells around each place along an axis, with their weights."""
    inside = (at >= -1) & (at <= size)
    below, share = np.divmod(np.clip(at, 0, size - 1), 1)
    cell = below.astype(int64)
    return [(cell, (1 - share) * inside), (np.minimum(cell + 1, size - 1), share * inside)]


def bin_taps(start: float, length: float, bins: int, ratio: int, size: int) -> tuple[Array, Array]:
    """For each bin along an axis, the two cells around each of its samples, and their weights."""
    samples = ratio or max(math.ceil(np.float32(length) / np.float32(bins)), 0)
    offsets = np.add.outer(np.arange(bins), (np.arange(samples) + 0.5) / max(samples, 1))
    cells, weights = zip(*cells_around(start + offsets * (length / bins), size), strict=True)
    return np.concatenate(cells, 1), np.concatenate(weights, 1)


@operator(
    "OnnxRoiAlign",
    inputs=[
        Input("x", FLOATS),
        Input("rois", like="x", domain=Bounds((-_FARTHEST, _FARTHEST), (0, 8))),
        Input("batch_indices", INDICES, domain=index_into("x", 0)),
    ],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("output_height", Kind.INT, 1, at_least(1)),
        Attr("output_width", Kind.INT, 1, at_least(1)),
        Attr("sampling_ratio", Kind.INT, 0, between(0, 4096)),
        _SPATIAL_SCALE,
        Attr("mode", Kind.STRING, "avg", one_of("avg", "max")),
        Attr(
            "coordinate_transformation_mode",
            Kind.STRING,
            "half_pixel",
            one_of("half_pixel", "output_half_pixel"),
        ),
    ],
    infer=_align_infer,
    check=_check_regions,
    choices=["Mode max takes the largest of the weighted cells, as ONNX's test cases do."],
    **_INTERNAL,
)
def roi_align(
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    mode: str,
    coordinate_transformation_mode: str,
) -> Array:
    """Each region (x1, y1, x2, y2) cut into bins, and each bin pooled from bilinear samples."""
    shifted = coordinate_transformation_mode == "half_pixel"
    corners = rois * spatial_scale - 0.5 * shifted
    y = np.zeros((len(rois), x.shape[1], output_height, output_width))
    for pooled, image, (left, top, right, bottom) in zip(y, batch_indices, corners, strict=True):
        height, width = (max(x, -np.inf if shifted else 1) for x in (bottom - top, right - left))
        rows, down = bin_taps(top, height, output_height, sampling_ratio, x.shape[2])
        columns, across = bin_taps(left, width, output_width, sampling_ratio, x.shape[3])
        if rows.size and columns.size:
            seen = x[image][:, rows[:, None, :, None], columns[None, :, None, :]]
            terms = seen * (down[:, None, :, None] * across[None, :, None, :])
            pooled[...] = terms.max((3, 4)) if mode == "max" else 4 * terms.mean((3, 4))
    return y


def _roi_pool_infer(x: TensorSpec, rois: TensorSpec, *, pooled_shape: Ints, **_: Any) -> TensorSpec:
    _require_image(x)
    require_shape("rois", rois, (UNKNOWN, 5))
    return x.with_shape((rois.shape[0], x.shape[1], *pooled_shape))


def _bins(first: int, last: int, count: int) -> list[slice]:
    edges = np.arange(count + 1, dtype=float32) * (np.float32(max(last - first + 1, 1)) / count)
    starts, stops = (np.maximum(x.astype(int64) + first, 0) for x in (edges, np.ceil(edges[1:])))
    return list(map(slice, starts, stops))


@operator(
    "OnnxMaxRoiPool",
    inputs=[
        Input("x", FLOATS),
        Input("rois", like="x", domain=Bounds((-_FARTHEST, _FARTHEST), (0, 0.9))),
    ],
    outputs=[Output("y", like="x")],
    attrs=[Attr("pooled_shape", Kind.INTS, check=entries(2, least=1)), _SPATIAL_SCALE],
    infer=_roi_pool_infer,
    **_INTERNAL,
)
def max_roi_pool(x: Array, rois: Array, *, pooled_shape: Ints, spatial_scale: float) -> Array:
    """Each region (image, x1, y1, x2, y2) cut into bins of whole cells, and the maximum of each,
    or 0 if it is empty."""
    corners = rois[:, 1:] * spatial_scale
    require_regions(x, rois[:, 0], corners)
    cells = np.trunc(corners + np.copysign(0.5, corners)).astype(int64).tolist()
    y = np.zeros((len(rois), x.shape[1], *pooled_shape))
    for pooled, image, (left, top, right, bottom) in zip(y, rois[:, 0], cells, strict=True):
        bins = map(_bins, (top, left), (bottom, right), pooled_shape)
        for (i, rows), (j, columns) in product(*map(enumerate, bins)):
            if (seen := x[int(image), :, rows, columns]).size:
                pooled[:, i, j] = seen.max((1, 2))
    return y
