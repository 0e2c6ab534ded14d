"""Colours, and weighted means of pixels or points that are given."""

from functools import reduce
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, between
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import (
    ANY,
    FRACTION,
    POSITIVE,
    Bounds,
    index_into,
    whole,
    with_edge,
)
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, INDICES, float32, int32, int64, uint8
from gelite.core.rules import require_rank
from gelite.core.tensor_spec import UNKNOWN
from gelite.core.tracing import Traced, op
from gelite.ops.indexing.indices import require_indices
from gelite.ops.parts import (
    columns,
    filled,
    halves,
    moved,
    require_alike,
    require_dims,
    reshaped,
    scalar,
)
from gelite.ops.ports import alike, attributes, each_of, outputs_like, outputs_of


@composed(
    "AdjustSaturation",
    inputs=[
        Input("images", DEVICE_FLOATS, domain=with_edge(FRACTION)),
        Input("scale", (float32,), domain=POSITIVE),
    ],
    outputs=outputs_like("y", "images"),
    grade=Grade.PEER,
)
def _adjust_saturation(images: Traced, scale: Traced) -> Traced:
    """RGB images whose saturation in HSV is multiplied by `scale`, and held to [0, 1]."""
    colours = columns("images", images, 3)
    value = reduce(op.Maximum, colours)
    chroma = value - reduce(op.Minimum, colours)
    factor = op.Minimum(op.Relu(scalar("scale", scale)), value / chroma)
    factor = op.SelectV2(op.LogicalAnd(value > 0, chroma > 0), factor, 0)
    return op.ConcatV2([value - (value - colour) * factor for colour in colours], -1)


@composed(
    "BlendFaceBgPartTwo",
    inputs=[
        *each_of("acc_face acc_mask max_mask", (float32,), acc_mask=POSITIVE, max_mask=FRACTION),
        Input("bg_img", (float32, uint8)),
    ],
    outputs=outputs_of("fused_img", float32),
    attrs=attributes(epsilon=1e-12),
    grade=Grade.CONFIRMED,
)
def _blend(
    face: Traced, weight: Traced, mask: Traced, background: Traced, *, epsilon: float
) -> Traced:
    """`acc_face / (acc_mask + epsilon) * max_mask + bg_img * (1 - max_mask)`."""
    return face / (weight + epsilon) * mask + background.astype(float32) * (1 - mask)


@composed(
    "GridUnnormal",
    inputs=alike("grid assist", DEVICE_FLOATS, assist=whole(2, 64)),
    outputs=[Output("diff", like="grid"), Output("position", (int32,))],
    attrs=attributes(align_corners=False),
    widen=False,
    choices=["Each step rounds to float32."],
    grade=Grade.CONFIRMED,
)
def _unnormalise(grid: Traced, sizes: Traced, *, align_corners: bool) -> Any:
    """Where GridSampler2D reads each coordinate of `grid`, on an axis whose size is in `assist`:
    the fraction, and the cell before it."""
    require_alike(grid=grid, assist=sizes)
    shifted, sizes = grid.astype(float32) + 1, sizes.astype(float32)
    at = (shifted * (sizes - 1) if align_corners else shifted * sizes - 1) * 0.5
    cells = op.Floor(at)
    return (at - cells).astype(grid.dtype), cells.astype(int32)


@composed(
    "IMGWarpResize",
    inputs=[
        Input("img", DEVICE_FLOATS),
        Input("warp_index", (float32,), domain=Bounds(ANY, (0, 8))),
    ],
    outputs=outputs_like("warp_img", "img"),
    grade=Grade.CONFIRMED,
)
def _mix_neighbours(img: Traced, at: Traced) -> Traced:
    """The bilinear mix of four neighbours, by the fractions of `warp_index` [N, 2, H, W]: x, then
    y.

    `img` is [N, 4, C, H, W], with the two upper neighbours first, from left to right.
    """
    require_dims("img", img, UNKNOWN, 4, *[UNKNOWN] * 3)
    require_dims("warp_index", at, img.dims[0], 2, *img.dims[3:])
    across, down = halves(op.ExpandDims(at - op.Floor(at), 2), 1)
    is_right, is_lower = (np.reshape(x, (4, 1, 1, 1)) > 0 for x in ([0, 1, 0, 1], [0, 0, 1, 1]))
    weighted = (
        img * op.SelectV2(is_right, across, 1 - across) * op.SelectV2(is_lower, down, 1 - down)
    )
    return op.ReduceSum(weighted, [1])


def _require_neighbours(batch: int, idx: Traced, weight: Traced) -> None:
    require_dims("idx", idx, batch, UNKNOWN, 3)
    require_alike(idx=idx, weight=weight)


@composed(
    "ThreeInterpolate",
    inputs=[
        Input("features", DEVICE_FLOATS),
        Input("idx", INDICES, domain=index_into("features", 1)),
        Input("weight", like="features"),
    ],
    outputs=outputs_like("y", "features"),
    grade=Grade.CONFIRMED,
)
def _three_interpolate(features: Traced, idx: Traced, weight: Traced) -> Traced:
    """For each point, the weighted sum of three rows of `features` [B, M, C]. `idx` and `weight`
    are [B, N, 3]."""
    require_rank("features", features.spec, 3)
    _require_neighbours(features.dims[0], idx, weight)
    neighbours = zip(
        op.outputs("Unpack", idx, num=3, axis=2), columns("weight", weight, 3), strict=True
    )
    return reduce(
        op.Add, (op.GatherV2(features, at, 1, batch_dims=1) * share for at, share in neighbours)
    )


@composed(
    "ThreeInterpolateBackward",
    inputs=[
        Input("grad_x", DEVICE_FLOATS),
        Input("idx", INDICES, domain=lambda s: whole(0, s.integer("m") - 1)),
        Input("weight", like="grad_x"),
    ],
    outputs=outputs_like("grad_y", "grad_x"),
    attrs=[Attr("m", Kind.INT, check=between(0, 2**31))],
    check=lambda _, idx, __, *, m: require_indices("idx", idx, m, from_end=False),
    grade=Grade.PEER,
)
def _three_interpolate_gradient(grad: Traced, idx: Traced, weight: Traced, *, m: int) -> Traced:
    """The gradient of ThreeInterpolate's `features`, with the channels in the middle: from
    [B, C, N] to [B, C, m]."""
    require_rank("grad_x", grad.spec, 3)
    batch, channels, points = grad.shape
    _require_neighbours(batch, idx, weight)
    require_dims("idx", idx, batch, points, 3)
    terms = op.ExpandDims(moved(grad, 1, 2), 2) * op.ExpandDims(weight, 3)
    rows = idx.astype(int64) + np.arange(batch).reshape(-1, 1, 1) * m
    sums = op.ScatterAdd(filled((batch * m, channels), 0, grad.dtype), rows, terms)
    return moved(reshaped(sums, batch, m, channels), 2, 1)
