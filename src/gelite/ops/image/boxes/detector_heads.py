"""The operators that the vendor's detection models end in."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, between, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import Array, bool_, float16, float32, int32
from gelite.core.rules import require_rank, require_shape, round_up
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.image.boxes.onnx_detection import survivors

# From boxes as rows, where each group of them begins, a limit and a threshold, to those that stay.
Suppression: TypeAlias = Callable[[Array, Array, int, float], Array]
_BLOCK = 16  # Yolo pads its rows to whole blocks, and adds one


def _suppression_infer(
    boxes: TensorSpec, scores: TensorSpec, *, max_total_size: int, **_: Any
) -> list[TensorSpec]:
    require_rank("scores", scores, 3)
    batch, count, classes = scores.shape
    shared = boxes.shape[2:3] == (1,)
    require_shape("boxes", boxes, (batch, count, 1 if shared else classes, 4), to_match="scores")
    rows = boxes.with_shape((batch, max_total_size))
    return [boxes.with_shape((*rows.shape, 4)), rows, rows, TensorSpec((batch,), int32)]


def _suppress_in_turn(corners: Array, firsts: Array, most: int, threshold: float) -> Array:
    stays = np.zeros(len(corners), bool_)
    for first, end in pairwise(firsts):
        low, high = corners[first:end].T.reshape(2, 2, end - first)
        stays[first:end][survivors(low, high, most, np.float32(threshold))] = True
    return stays


def detections(
    suppress: Suppression,
    boxes: Array,
    scores: Array,
    *,
    score_threshold: float,
    iou_threshold: float,
    max_size_per_class: int,
    max_total_size: int,
    **_: bool,
) -> tuple[Array, ...]:
    (batch, _count, classes), merits = scores.shape, scores.astype(float32, copy=False)
    images, numbers, labels = np.unravel_index(
        np.flatnonzero(merits > np.float32(score_threshold)), scores.shape
    )
    corners = boxes[images, numbers, labels * (boxes.shape[2] > 1)].astype(float32)
    merit, groups = merits[images, numbers, labels], images * classes + labels
    proper = np.flatnonzero((corners[:, 2:] > corners[:, :2]).all(1))
    ranked = proper[np.lexsort((-merit[proper], groups[proper]))]
    firsts = np.searchsorted(groups[ranked], np.arange(batch * classes + 1))
    kept = ranked[suppress(corners[ranked], firsts, max_size_per_class, iou_threshold)]
    kept = kept[np.lexsort((-merit[kept], images[kept]))]
    places = np.arange(len(kept)) - np.searchsorted(images[kept], images[kept])
    kept, places = kept[places < max_total_size], places[places < max_total_size]
    results = [np.zeros((batch, max_total_size, *x), boxes.dtype) for x in ((4,), (), ())]
    for result, values in zip(results, (corners, merit, labels), strict=True):
        result[images[kept], places] = values[kept]
    return *results, np.bincount(images[kept], minlength=batch).astype(int32)


@operator(
    "BatchMultiClassNonMaxSuppression",
    inputs=[Input("boxes", (float16, float32)), Input("scores", like="boxes")],
    outputs=[
        *(Output(f"nmsed_{name}", like="boxes") for name in ("boxes", "scores", "classes")),
        Output("nmsed_num", (int32,)),
    ],
    attrs=[
        Attr("score_threshold", Kind.FLOAT),
        Attr("iou_threshold", Kind.FLOAT, check=between(0, 1)),
        Attr("max_size_per_class", Kind.INT, check=between(1, 1000)),
        Attr("max_total_size", Kind.INT, check=between(1, 1000)),
        Attr("change_coordinate_frame", Kind.BOOL, False, one_of(False)),
        Attr("transpose_box", Kind.BOOL, False, one_of(False)),
    ],
    infer=_suppression_infer,
    widen=False,
    choices=[
        "Equal scores go by class, and then by position; a device promises no order.",
        "The prototype's `clip_window` and `num_valid_boxes` are not taken.",
    ],
    grade=Grade.CONFIRMED,
)
def suppress_all_classes(boxes: Array, scores: Array, **attrs: Any) -> tuple[Array, ...]:
    """The best detections of each image, from `boxes` [B, N, 1 or C, 4] and `scores` [B, N, C].

    A box is two corners. It enters if both its sides are positive and its score is above
    `score_threshold`, and leaves if it overlaps a better one of its class by more than
    `iou_threshold`. The rest are merged by falling score. Unused rows are 0.
    """
    return detections(_suppress_in_turn, boxes, scores, **attrs)


@composed(
    "Yolo",
    inputs=[Input("x", (float16, float32))],
    outputs=[Output(name, like="x") for name in ("coord_data", "obj_prob", "classes_prob")],
    attrs=[
        Attr("boxes", Kind.INT, 3, at_least(1)),
        Attr("coords", Kind.INT, 4, one_of(4)),
        Attr("classes", Kind.INT, 80, at_least(1)),
        Attr("yolo_version", Kind.STRING, "V3", one_of("V3")),
        *(
            Attr(x, Kind.BOOL, False, one_of(False))
            for x in ("softmax", "background", "softmaxtree")
        ),
    ],
    grade=Grade.CONFIRMED,
)
def yolo(x: Traced, *, boxes: int, classes: int, **_: Any) -> tuple[Traced, ...]:
    """Splits a YOLOv3 head, whose channels are [x, y, w, h, object, classes] by anchor.

    The coordinates are sigmoid x, sigmoid y, and then h before w; the others are sigmoids. The last
    axis of each is padded with zeros to a multiple of 16, and by 16 more.
    """
    require_shape("x", x.spec, (UNKNOWN, (5 + classes) * boxes, UNKNOWN, UNKNOWN), "the attributes")
    batch, _channels, height, width = x.shape
    rows = op.Reshape(x, [batch, 5 + classes, boxes * height * width])
    centres, w, h, objects, scores = op.outputs(
        "SplitV", rows, [2, 1, 1, 1, classes], 1, num_split=5
    )

    def padded(values: Traced, *shape: int) -> Traced:
        spare = round_up(shape[-1], _BLOCK) + _BLOCK - shape[-1]
        return op.PadV3(op.Reshape(values, shape), [0] * (2 * len(shape) - 1) + [spare])

    coordinates = op.ConcatV2([op.Sigmoid(centres), h, w], 1, N=3)
    return (
        padded(coordinates, batch, 4 * boxes, height * width),
        padded(op.Sigmoid(objects), batch, rows.shape[2]),
        padded(op.Sigmoid(scores), batch, classes, rows.shape[2]),
    )
