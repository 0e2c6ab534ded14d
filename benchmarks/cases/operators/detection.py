"""Non-maximum suppression of rotated boxes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.case import SPECIAL, Case, Prepared
from gelite import ops

THRESHOLD = 0.5


def _nms(count: int, objects: int, dtype: str) -> Case:
    def inputs() -> tuple[Any, ...]:
        rng = np.random.default_rng(0)
        truth = rng.uniform([0, 0, 30, 30, -90], [1024, 1024, 70, 70, 90], (objects, 5))
        boxes = np.resize(truth, (count, 5)) + rng.normal(0, 4, (count, 5))
        scores = rng.uniform(0.1, 1, count)
        return boxes.astype(dtype), scores.astype(dtype), np.zeros(count, np.int32)

    def opencv(cv2: Any, boxes: np.ndarray, scores: np.ndarray, labels: Any) -> Callable[[], Any]:
        rectangles = [((x, y), (w, h), angle) for x, y, w, h, angle in boxes.tolist()]
        confidences = scores.astype(np.float32)
        return lambda: cv2.dnn.NMSBoxesRotated(rectangles, confidences, 0, THRESHOLD)

    return Case(
        SPECIAL,
        "RotatedNMS",
        f"{count} boxes on {objects} objects",
        dtype,
        inputs,
        lambda *arrays: ops.RotatedNMS(*arrays, iou_threshold=THRESHOLD),
        {"cv2": Prepared(opencv)},
        # OpenCV also drops any box that lies inside another, so only the number kept is compared.
        digest=lambda kept: [len(kept)],
        tolerance=0.05,
    )


def cases() -> Iterator[Case]:
    yield _nms(100, 20, "float32")
    yield _nms(1000, 1000, "float32")
    yield _nms(2000, 100, "float32")
    yield _nms(2000, 100, "float16")
    yield _nms(10_000, 10, "float32")
