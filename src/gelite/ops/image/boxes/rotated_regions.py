"""Pooling over regions that are turned by an angle."""

import math
from itertools import product
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, between
from gelite.core.declaration.domains import Bounds
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import Array, float32, float64
from gelite.core.rules import require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.image.boxes.onnx_detection import cells_around, require_regions
from gelite.ops.image.windows import require_cells


def _infer(
    x: TensorSpec, rois: TensorSpec, *, pooled_h: int, pooled_w: int, **_: Any
) -> TensorSpec:
    require_rank("x", x, 4)
    require_cells("x", x.shape, x.shape[1:3])
    require_shape("rois", rois, (6, UNKNOWN))
    return x.with_shape((rois.shape[1], pooled_h, pooled_w, x.shape[3]))


def _places(length: Any, bins: int, ratio: int) -> Array:
    """The samples of each bin along one side, measured from the region's centre."""
    count = ratio or max(math.ceil(length / np.float32(bins)), 0)
    within = (np.arange(count) + 0.5) / max(count, 1)
    return np.asarray((np.add.outer(np.arange(bins), within) / bins - 0.5) * length)


@operator(
    "RoiAlignRotated",
    inputs=[
        Input("x", (float32,)),
        Input("rois", (float32,), domain=Bounds((-(2**20), 2**20), (0, 0.9))),
    ],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("pooled_h", Kind.INT, check=at_least(1)),
        Attr("pooled_w", Kind.INT, check=at_least(1)),
        Attr("spatial_scale", Kind.FLOAT),
        Attr("sampling_ratio", Kind.INT, 0, between(0, 4096)),
        Attr("aligned", Kind.BOOL, True),
        Attr("clockwise", Kind.BOOL, False),
    ],
    infer=_infer,
    widen=False,
    grade=Grade.CONFIRMED,
)
def roi_align_rotated(
    x: Array,
    rois: Array,
    *,
    pooled_h: int,
    pooled_w: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
) -> Array:
    """ROIAlign of NHWC `x`, where a column of `rois` is (image, cx, cy, w, h, radians).

    `aligned` takes 0.5 off the scaled centre; without it, each side is at least 1.
    """
    boxes = rois[1:5] * np.float32(spatial_scale)
    require_regions(x, rois[0], np.append(boxes, rois[5]))
    y = np.zeros((rois.shape[1], pooled_h, pooled_w, x.shape[3]), float32)
    for pooled, image, box, angle in zip(y, rois[0], boxes.T, rois[5], strict=True):
        cx, cy = box[:2].astype(float64) - 0.5 * aligned
        width, height = box[2:] if aligned else np.maximum(box[2:], 1)
        u = _places(width, pooled_w, sampling_ratio)
        cos, sin = math.cos(angle), math.sin(-angle if clockwise else angle)
        for row, v in zip(pooled, _places(height, pooled_h, sampling_ratio), strict=True):
            down = cells_around(cy + v[:, None, None] * cos - u * sin, x.shape[1])
            across = cells_around(cx + u * cos + v[:, None, None] * sin, x.shape[2])
            sums = sum(
                np.einsum("vbu,vbuc->bc", a * b, x[int(image), i, j])
                for (i, a), (j, b) in product(down, across)
            )
            row[...] = sums / max(len(v) * u.shape[1], 1)
    return y
