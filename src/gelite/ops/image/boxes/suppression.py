"""TensorFlow's forms of non-maximum suppression."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import FRACTION, ascending, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import Array, float16, float32, int32
from gelite.core.rules import dims_agree, require_one_element, require_rank, require_shape
from gelite.core.tensor_spec import TensorSpec, element_count
from gelite.core.tracing import Traced, constant, op
from gelite.ops.image.boxes.box_coding import BOXES
from gelite.ops.image.boxes.onnx_detection import suppress
from gelite.ops.indexing.scatter_forms import any_order
from gelite.ops.operands import one_count
from gelite.ops.parts import require_alike, require_dims, scalar
from gelite.ops.ports import alike, attributes, choice, each_of, outputs_of

_LIMITS = [
    Input("max_output_size", (int32,), domain=whole(0, 100)),
    *each_of("iou_threshold score_threshold", (float32, float16), iou_threshold=FRACTION),
]
_OPTIONS: dict[str, Any] = {
    "outputs": outputs_of("selected_indices", int32),
    "attrs": [choice("offset", 0, 1)],
    "widen": False,
}
_TIES = "Overlaps are computed in float32, and of equal scores the earlier box wins."


def _kept(
    boxes: Traced, scores: Traced, most: Traced, limits: Sequence[Traced], offset: int
) -> Traced:
    require_rank("scores", scores.spec, 1)
    require_dims("boxes", boxes, *scores.dims, 4)
    boxes = (
        boxes.astype(float32) + np.array([0, 0, offset, offset])
        if offset
        else boxes.astype(float32)
    )
    batch = op.Unsqueeze(boxes, axes=[0]), op.Unsqueeze(scores.astype(float32), axes=[0, 1])
    numbers = (
        scalar("max_output_size", most),
        *(scalar("a threshold", x).astype(float32) for x in limits),
    )
    return op.GatherV2(op("internal.OnnxNonMaxSuppression", *batch, *numbers), 2, 1)


@composed(
    "NonMaxSuppressionV3",
    inputs=[*alike("boxes scores", (float32, float16), boxes=BOXES), *_LIMITS],
    choices=[_TIES, "That each side gains `offset` is unconfirmed."],
    grade=Grade.PEER,
    **_OPTIONS,
)
def _suppress(boxes: Traced, scores: Traced, most: Traced, *limits: Traced, offset: int) -> Traced:
    """NonMaxSuppression of the boxes that score above `score_threshold`."""
    return _kept(boxes, scores, most, limits, offset).astype(int32)


@composed(
    "SortedNMS",
    inputs=[
        *alike(
            "boxes sorted_scores",
            (float32, float16),
            boxes=BOXES,
            sorted_scores=lambda s: -ascending(s),
        ),
        Input("input_indices", (int32,), domain=any_order),
        *_LIMITS,
    ],
    choices=[_TIES],
    grade=Grade.CONFIRMED,
    **_OPTIONS,
)
def _suppress_in_order(
    boxes: Traced,
    scores: Traced,
    order: Traced,
    most: Traced,
    overlap: Traced,
    floor: Traced,
    *,
    offset: int,
) -> Traced:
    """NonMaxSuppressionV3 of `boxes[input_indices]` in that order. Each side gains `offset`."""
    require_alike(sorted_scores=scores, input_indices=order)
    ranks = constant(np.arange(math.prod(order.shape), 0, -1).reshape(order.shape), float32)
    ranks = op.SelectV2(
        scores.astype(float32) > scalar("score_threshold", floor).astype(float32), ranks, 0
    )
    return op.GatherV2(
        order, _kept(op.GatherV2(boxes, order, 0), ranks, most, (overlap, constant(0.5)), offset), 0
    )


def _combined_infer(
    boxes: TensorSpec,
    scores: TensorSpec,
    per_class: TensorSpec,
    total: TensorSpec,
    *limits: TensorSpec,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[TensorSpec]:
    require_rank("scores", scores, 3)
    batch, count, classes = scores.shape
    shared = boxes.rank == 4 and dims_agree(boxes.shape[2], 1)
    require_shape("boxes", boxes, (batch, count, 1 if shared else classes, 4), "scores")
    for limit in limits:
        require_one_element("a threshold", limit)
    rows, most = (
        one_count("max_total_size", total, 1),
        one_count("max_output_size_per_class", per_class, 1),
    )
    rows = min(rows, element_count((most, classes))) if pad_per_class else rows
    each = scores.with_shape((batch, rows))
    return [each.with_shape((batch, rows, 4)), each, each, TensorSpec((batch,), int32)]


@operator(
    "CombinedNonMaxSuppression",
    inputs=[
        *each_of("boxes scores", (float32,), boxes=BOXES),
        Input("max_output_size_per_class", (int32,), by_value=True, domain=whole(1, 100)),
        Input("max_total_size", (int32,), by_value=True, domain=lambda s: np.array(s.output()[1])),
        *each_of("iou_threshold score_threshold", (float32,), iou_threshold=FRACTION),
    ],
    outputs=[
        *outputs_of("nmsed_boxes nmsed_scores nmsed_classes", float32),
        *outputs_of("valid_detections", int32),
    ],
    attrs=attributes(pad_per_class=False, clip_boxes=True),
    infer=_combined_infer,
    widen=False,
    choices=[_TIES],
    grade=Grade.PEER,
)
def _suppress_combined(
    boxes: Array,
    scores: Array,
    per_class: Array,
    total: Array,
    *limits: Array,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Array]:
    """NonMaxSuppressionV3 for each image and class, and then each image's best `max_total_size`.

    `boxes` is [B, N, 1 or classes, 4] and `scores` [B, N, classes]. The results are padded with 0.
    `clip_boxes` holds them to [0, 1]. With `pad_per_class` there are no more rows than the classes
    can fill.
    """
    batch, _, classes = scores.shape
    rows = min(total.item(), per_class.item() * classes) if pad_per_class else total.item()
    table, counts = np.zeros((batch, rows, 6), float32), np.zeros(batch, int32)
    for image in range(batch):
        own = np.broadcast_to(boxes[image], (*scores.shape[1:], 4)).swapaxes(0, 1)
        labels, _, kept = suppress(
            own, scores[image].T[:, None], per_class, *limits, center_point_box=0
        ).T
        found = np.c_[own[labels, kept], scores[image, kept, labels], labels]
        best = found[np.argsort(-found[:, 4], kind="stable")[:rows]]
        table[image, : len(best)], counts[image] = best, len(best)
    corners = table[..., :4].clip(0, 1) if clip_boxes else table[..., :4]
    return [corners, table[..., 4], table[..., 5], counts]
