"""RotatedNMS."""

import tracemalloc

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends.cpu.kernels.image import detection as kernels
from tests.support import RECORDED

with np.load(RECORDED / "search.npz") as file:
    recorded = dict(file)


def kept(boxes, threshold, scores=None, labels=0, **attrs):
    """The indices kept; without scores, earlier boxes are better."""
    boxes = boxes if isinstance(boxes, np.ndarray) else np.float32(boxes)
    scores = np.zeros(len(boxes), np.float32) if scores is None else scores
    selected, indices = ops.RotatedNMS(boxes, scores, labels, iou_threshold=threshold, **attrs)
    np.testing.assert_array_equal(selected, boxes[indices], strict=True)
    return indices.tolist()


@pytest.mark.parametrize("threshold", [0, 0.1, 0.4])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.answers("RotatedNMS")
def test_matches_a_greedy_loop_over_shapely(backend, dtype, threshold):
    found = kept(recorded["boxes"].astype(dtype), threshold, recorded["scores"])
    assert found == recorded[f"kept_at_{threshold}"].tolist()


def test_each_iou_matches_shapely(backend):
    for pair, iou in zip(recorded["pairs"], recorded["ious"], strict=True):
        assert kept(pair, iou + 2e-7) == [0, 1]
        assert kept(pair, iou - 2e-7) == [0]


def test_boxes_suppress_those_of_other_labels(backend):
    boxes = [(6, 3, 8, 7, 0.5), (3, 6, 9, 11, 0.6), (3, 7, 10, 12, 0.3), (1, 4, 13, 7, 0.6)]
    for labels in ([1, 0, 1, 0], 0, []):
        assert kept(boxes, 0.5, [0.7, 0.8, 0.5, 0.9], labels, is_angle=False) == [3, 1, 0]


def test_an_iou_equal_to_the_threshold_does_not_suppress(backend):
    assert kept([(0, 0, 4, 2, 0), (0, 0, 2, 2, 0)], 0.5) == [0, 1]
    assert kept([(0, 0, 4, 2, 0), (0, 0, 2, 2, 0)], 0.4999) == [0]
    assert kept([(0, 0, 2, 2, 0), (2, 0, 2, 2, 0), (0, 2, 2, 2, 0)], 0) == [0, 1, 2]
    assert kept([(1, 2, 3, 4, 33)] * 2, 1) == [0, 1]


def test_a_suppressed_box_suppresses_nothing(backend):
    assert kept([(x, 0, 4, 4, 0) for x in (0, 2, 4)], 0.2) == [0, 2]


def test_order_of_scores(backend):
    boxes = [(10 * x, 0, 1, 1, 0) for x in range(6)]
    assert kept(boxes, 0.5, [np.nan, -0.0, 0, -np.inf, np.inf, 0]) == [4, 1, 2, 5, 3, 0]


@pytest.mark.parametrize(
    "box", [(0, 0, 0, 2, 0), (0, 0, -2, 2, 0), (0, 0, 1e-8, 1e-8, 0), (np.nan, 0, 2, 2, 0),
            (0, 0, np.inf, 2, 0), (0, 0, 2, 2, np.inf), (np.inf, 0, 2, 2, 0)]
)  # fmt: skip
def test_a_degenerate_box_takes_no_part(backend, box):
    assert kept([box, (0, 0, 2, 2, 0), box], 0) == [0, 1, 2]


def test_extreme_boxes(backend):
    assert kept([(0, 0, -2, -4, 0), (0, 0, 2, 4, 0)], 0.99) == [0]
    assert kept([(0, 0, 1e-6, 1e-6, 0), (5e-6, 0, 1e-6, 1e-6, 0)], 0.99) == [0]
    assert kept([(1e30, -1e30, 2, 1, 10), (1e30, -1e30, 2, 1, 12)], 0.9) == [0]
    assert kept([(3e38, 0, 3e38, 3e38, 45), (3e38, 0, 3e38, 3e38, 44)], 0.9) == [0]


def test_a_negative_threshold_reaches_boxes_far_apart(backend):
    assert kept([(0, 0, 1, 1, 0), (99, 0, 1, 1, 0), (np.nan, 0, 1, 1, 0)], -0.1) == [0, 2]


def test_no_boxes(backend):
    assert kept(np.zeros((0, 5), np.float32), 0.5) == []


@pytest.mark.parametrize("count", [511, 512, 513, 1400])
def test_rounds_agree_with_the_reference(count, set_threads):
    rng = np.random.default_rng(count)
    boxes = rng.uniform([0, 0, 5, 5, 0], [150, 150, 40, 40, 180], (count, 5)).astype(np.float32)
    set_threads(3)
    found = kept(boxes, 0.25)
    with gelite.use_backend("reference"):
        assert found == kept(boxes, 0.25)


def test_many_boxes_take_little_memory_and_stay_on_the_kernel_without_labels():
    grid = [(3 * (i % 100), 3 * (i // 100), 2, 1, i) for i in range(10_000)]
    boxes = np.float32(grid * 2)
    kept(boxes[:2], 0.5)
    kernels._jobs.cache_clear()
    tracemalloc.start()
    try:
        found = kept(boxes, 0.5, labels=[])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == list(range(10_000))
    assert kernels._jobs.cache_info().currsize == 1
    assert peak < 300 * len(boxes)


@pytest.mark.parametrize(
    ("boxes", "scores", "labels", "message"),
    [
        ((3, 4), (3,), (3,), r"boxes must have shape \(3, 5\)"),
        ((5,), (1,), (1,), "boxes must have rank 2"),
        ((3, 5), (2,), (3,), r"scores must have shape \(3,\)"),
        ((3, 5), (3,), (2,), r"labels must have shape \(3,\)"),
    ],
)
def test_refusals(boxes, scores, labels, message):
    with pytest.raises(gelite.Error, match=f"^RotatedNMS: {message}"):
        kept(np.ones(boxes, np.float32), 0.5, np.ones(scores, np.float32), np.ones(labels, int))
