"""Arithmetic on boxes, which are (x1, y1, x2, y2) unless an operator says otherwise."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, between
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, Bounds, Domain, Situation, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import DEVICE_FLOATS, Array, float32, int8, int32, uint8
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import Ints, require_rank
from gelite.core.tensor_spec import UNKNOWN
from gelite.core.tracing import Traced, constant, op
from gelite.ops.image.windows import entries
from gelite.ops.operands import with_dim
from gelite.ops.parts import (
    along,
    clipped,
    columns,
    filled,
    halves,
    moved,
    require_alike,
    require_dims,
    reshaped,
)
from gelite.ops.ports import alike, attributes, choice, outputs_like, outputs_of

_FOUR = Check("have 4 entries", lambda values: len(values) == 4)
_NORMALISATION = [
    Attr("means", Kind.FLOATS, (0.0,) * 4, _FOUR),
    Attr("stds", Kind.FLOATS, (1.0,) * 4, _FOUR),
]


def boxes_on(axis: int) -> Domain:
    """Boxes whose second corner lies beyond the first."""

    def boxes(s: Situation) -> Array | None:
        if len(s.shape) < 2 or s.shape[axis] != 4:
            return None
        low = s.rng.uniform(0, 8, with_dim(s.shape, axis % len(s.shape), 2))
        return np.concatenate([low, low + s.rng.uniform(1, 8, low.shape)], axis)

    return boxes


BOXES = boxes_on(-1)


def _corners(name: str, boxes: Traced, axis: int = -1) -> Sequence[Traced]:
    """The first corners and the second, or whatever else the halves of a box are."""
    columns(name, boxes, 4, axis)
    return halves(boxes, axis)


def _centres_and_sides(name: str, boxes: Traced) -> tuple[Traced, Traced]:
    low, high = _corners(name, boxes)
    return (low + high) * 0.5, high - low + 1


@composed(
    "BoundingBoxEncode",
    inputs=alike(
        "anchor_box ground_truth_box", DEVICE_FLOATS, anchor_box=BOXES, ground_truth_box=BOXES
    ),
    outputs=outputs_like("delats", "anchor_box"),
    attrs=_NORMALISATION,
    grade=Grade.PEER,
)
def _encode(anchors: Traced, truths: Traced, *, means: Any, stds: Any) -> Traced:
    """How each true box differs from its anchor: the shift of the centre in units of the sides, and
    the logarithms of the sides' ratios; minus `means`, over `stds`. A side is `x2 - x1 + 1`."""
    require_alike(anchor_box=anchors, ground_truth_box=truths)
    centre, sides = _centres_and_sides("anchor_box", anchors)
    true_centre, true_sides = _centres_and_sides("ground_truth_box", truths)
    deltas = op.ConcatV2([(true_centre - centre) / sides, op.Log(true_sides / sides)], -1)
    return op.RealDiv(deltas - means, stds)


@composed(
    "BoundingBoxDecode",
    inputs=alike("rois deltas", DEVICE_FLOATS, rois=BOXES),
    outputs=outputs_like("bboxes", "rois"),
    attrs=[
        *_NORMALISATION,
        Attr("max_shape", Kind.INTS, check=entries(2, least=0)),
        *attributes(wh_ratio_clip=0.016),
    ],
    choices=["As in the vendor's script, `wh_ratio_clip` is not applied."],
    grade=Grade.CONFIRMED,
)
def _decode(
    rois: Traced, deltas: Traced, *, means: Any, stds: Any, max_shape: Ints, **_: float
) -> Traced:
    """The inverse of BoundingBoxEncode, held between 0 and `max_shape`, which is (height,
    width)."""
    require_alike(rois=rois, deltas=deltas)
    centre, sides = _centres_and_sides("rois", rois)
    shift, growth = halves(deltas * stds + means)
    centre, reach = centre + sides * shift, (sides * op.Exp(growth) - 1) * 0.5
    return clipped(op.ConcatV2([centre - reach, centre + reach], -1), 0, max_shape[::-1] * 2)


@composed(
    "CheckValid",
    inputs=alike(
        "bbox_tensor img_metas", DEVICE_FLOATS, bbox_tensor=BOXES, img_metas=Bounds(ANY, (3, 4))
    ),
    outputs=outputs_of("valid_tensor", int8),
    widen=False,
    grade=Grade.CONFIRMED,
)
def _check_valid(boxes: Traced, metas: Traced) -> Traced:
    """1 for each box inside the image, as [N, 1]. `img_metas` begins with its height, its width and
    a factor for both."""
    require_rank("bbox_tensor", boxes.spec, 2)
    if math.prod(metas.shape) < 3:
        raise ArgumentError(f"img_metas must have 3 elements or more, got shape {metas.shape}")
    columns("bbox_tensor", boxes, 4, -1)
    metas = reshaped(metas, -1).astype(float32)
    far = op.GatherV2(metas, [1, 0], 0) * op.GatherV2(metas, [2], 0) - 1
    limits = op.ConcatV2([constant([0, 0], float32), far], 0)
    inside = boxes.astype(float32) * constant([-1, -1, 1, 1], float32) <= limits
    return op.ReduceAll(inside, [1], keep_dims=True).astype(int8)


@composed(
    "AnchorResponseFlags",
    inputs=[Input("gt_bboxes", DEVICE_FLOATS, domain=BOXES)],
    outputs=outputs_of("flags", uint8),
    attrs=[
        *(Attr(x, Kind.INTS, check=entries(2, least=1)) for x in ("featmap_size", "strides")),
        Attr("num_base_anchors", Kind.INT, check=between(1, 2**20)),
    ],
    widen=False,
    grade=Grade.CONFIRMED,
)
def _responsible_anchors(
    boxes: Traced, *, featmap_size: Ints, strides: Ints, num_base_anchors: int
) -> Traced:
    """1 for the anchors of each cell in which a box has its centre, row by row.

    `featmap_size` is (height, width), and `strides` are along x and y.
    """
    require_rank("gt_bboxes", boxes.spec, 2)
    low, high = _corners("gt_bboxes", boxes.astype(float32))
    cells = op.Floor((low + high) * 0.5 / strides).astype(int32)
    points = op.ReverseV2(clipped(cells, 0, [size - 1 for size in featmap_size[::-1]]), [1])
    flags = op.ScatterNdUpdate(
        filled(featmap_size, 0, uint8), points, filled(boxes.shape[:1], 1, uint8)
    )
    return op.RepeatInterleave(reshaped(flags, -1), [num_base_anchors], axis=0)


@composed(
    "ToAbsoluteBBox",
    inputs=[
        Input("normalized_boxes", DEVICE_FLOATS),
        Input("shape_hw", (int32,), domain=whole(1, 640)),
    ],
    outputs=outputs_like("y", "normalized_boxes"),
    attrs=attributes(reversed_box=False),
    grade=Grade.PEER,
)
def _absolute(boxes: Traced, shape: Traced, *, reversed_box: bool) -> Traced:
    """Boxes (y1, x1, y2, x2) times the height `shape_hw[1]` and the width `shape_hw[2]`.

    The coordinates lie on the last axis, or with `reversed_box` on axis 1.
    """
    sides = op.GatherV2(reshaped(shape, -1), [1, 2, 1, 2], 0).astype(float32)
    return boxes * along("a box", sides, boxes, 1 if reversed_box else -1)


@composed(
    "IouV2",
    inputs=alike("bboxes gtboxes", DEVICE_FLOATS, bboxes=BOXES, gtboxes=BOXES),
    outputs=outputs_like("overlap", "bboxes"),
    attrs=[choice("mode", "iou", "iof"), *attributes(eps=1.0, aligned=False)],
    grade=Grade.PEER,
)
def _overlaps(boxes: Traced, truths: Traced, *, mode: str, eps: float, aligned: bool) -> Traced:
    """The area that `gtboxes[m]` shares with `bboxes[n]`, over their union, or for "iof" over the
    area of the first. Each side gains `eps`. With `aligned`, only pairs count: [M, 1]."""
    require_rank("bboxes", boxes.spec, 2)
    require_dims("gtboxes", truths, boxes.dims[0] if aligned else UNKNOWN, 4)
    a = columns("gtboxes", truths, 4)
    b = columns("bboxes", boxes, 4) if aligned else columns("bboxes", moved(boxes, 0, 1), 4, 0)
    width, height = (
        op.Relu(op.Minimum(a[i + 2], b[i + 2]) - op.Maximum(a[i], b[i]) + eps) for i in (0, 1)
    )
    own, other = ((x[2] - x[0] + eps) * (x[3] - x[1] + eps) for x in (a, b))
    shared = width * height
    return shared / (own if mode == "iof" else own + other - shared)


@composed(
    "GIoUGrad",
    inputs=alike("dy bboxes gtboxes", DEVICE_FLOATS, bboxes=boxes_on(0), gtboxes=boxes_on(0)),
    outputs=outputs_like("dbboxes dgtboxes", "dy"),
    attrs=[
        Attr("trans", Kind.BOOL, False),
        Attr("is_cross", Kind.BOOL, True),
        choice("mode", "iou"),
    ],
    choices=[
        "The boxes are taken in pairs, as the vendor has no other case: `is_cross` must be false."
    ],
    grade=Grade.PEER,
)
def _giou_gradient(dy: Traced, *pair: Traced, trans: bool, is_cross: bool, mode: str) -> Any:
    """The gradients of the generalised IoU of pairs of boxes, which are [4, N].

    With `trans`, a box is its centre and then its sides.
    """
    if is_cross:
        raise UnsupportedError("is_cross must be false")
    require_dims("bboxes", pair[0], 4, UNKNOWN)
    require_alike(bboxes=pair[0], gtboxes=pair[1])
    dy = along("dy", dy, pair[0], 1)
    (low, high), (other_low, other_high) = boxes = [
        (a - b * 0.5, a + b * 0.5) if trans else (a, b) for a, b in (halves(x, 0) for x in pair)
    ]
    inner = op.Relu(op.Minimum(high, other_high) - op.Maximum(low, other_low))
    outer = op.Maximum(high, other_high) - op.Minimum(low, other_low)
    shared, hull, *areas = (
        op.Mul(*halves(x, 0)) for x in (inner, outer, *(b - a for a, b in boxes))
    )
    union = areas[0] + areas[1] - shared
    # GIoU is shared / union + union / hull - 1, and an area's slope along one side is the other.
    by_union = dy * (1 / hull - shared / (union * union))
    by_inner = op.SelectV2(inner > 0, (dy / union - by_union) * op.ReverseV2(inner, [0]), 0)
    by_outer = -dy * union / (hull * hull) * op.ReverseV2(outer, [0])
    gradients = []
    for (low, high), (other_low, other_high) in (boxes, boxes[::-1]):
        by_side = by_union * op.ReverseV2(high - low, [0])
        # Of two equal edges, each is half the inner one and half the outer one.
        of_low = -by_side - op.Lerp(by_outer, by_inner, op.Sign(low - other_low) * 0.5 + 0.5)
        of_high = by_side + op.Lerp(by_outer, by_inner, op.Sign(other_high - high) * 0.5 + 0.5)
        gradients.append(
            op.ConcatV2(
                [of_low + of_high, (of_high - of_low) * 0.5] if trans else [of_low, of_high], 0
            )
        )
    return gradients
