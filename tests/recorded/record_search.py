"""Record what TensorFlow, PyTorch, faiss and shapely answer for the search, detection and stream
operators. Run `python tests/recorded/record_search.py` with the `bench` extra installed."""

from pathlib import Path

import faiss
import numpy as np
import shapely
import tensorflow as tf
import torch
from shapely import affinity

rng = np.random.default_rng(0)


def in_top_k():
    predictions = rng.integers(-9, 9, (60, 37)).astype(np.float32)
    predictions[[3, 4, 5], [0, 20, 36]] = np.nan, np.inf, -np.inf
    targets = rng.integers(-2, 39, 60)
    answers = [
        tf.raw_ops.InTopKV2(predictions=predictions, targets=targets, k=np.int64(k))
        for k in range(-1, 40)
    ]
    return {"predictions": predictions, "targets": targets, "in_top_k": answers}


def ranking():
    """Few distinct values, so that ties decide much. The tests repeat them to make long vectors."""
    values = rng.normal(0, 30, 1009).round().astype(np.float16)
    long = np.resize(values, 300_000)
    long[[7, 123_456]], long[200_000] = np.nan, np.inf
    order = torch.sort(torch.from_numpy(long), descending=True, stable=True).indices
    return {"ranked_values": values, "ranked_order": order[:1000].int()}


def scan():
    vectors = rng.normal(0.5, 1, (150, 40)).astype(np.float32)
    query = rng.normal(0.5, 1, (1, 40)).astype(np.float32)
    index = faiss.IndexScalarQuantizer(40, faiss.ScalarQuantizer.QT_8bit)
    index.train(vectors)
    index.add(vectors)
    distances, rows = index.search(query, len(vectors))
    return {
        "codes": index.sa_encode(vectors),
        "query": query[0],
        "trained": faiss.vector_to_array(index.sq.trained).reshape(2, -1),
        "distances": distances[0][rows[0].argsort()],
    }


def iou(first, second):
    def polygon(x, y, width, height, angle):
        upright = shapely.box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        return affinity.rotate(upright, angle, origin=(x, y))

    a, b = polygon(*first.tolist()), polygon(*second.tolist())
    return a.intersection(b).area / a.union(b).area


def nms():
    boxes = rng.uniform([0, 0, 4, 4, -180], [120, 120, 50, 50, 180], (200, 5)).astype(np.float16)
    scores = rng.integers(50, size=200).astype(np.float16)
    recorded = {"boxes": boxes, "scores": scores}
    for threshold in (0, 0.1, 0.4):
        kept = []
        for box in np.argsort(-scores, kind="stable"):
            if all(iou(boxes[box], boxes[other]) <= threshold for other in kept):
                kept.append(box)
        recorded[f"kept_at_{threshold}"] = kept
    # Half of the pairs are on a coarse grid, where edges coincide and corners touch.
    pairs = rng.uniform([0, 0, 1, 1, -180], [4, 4, 9, 9, 180], (120, 2, 5)).astype(np.float16)
    pairs[60:] = rng.integers([0, 0, 1, 1, -4], [3, 3, 5, 5, 4], (60, 2, 5)) * [1, 1, 1, 1, 45]
    return recorded | {"pairs": pairs, "ious": [iou(*pair) for pair in pairs]}


def windows():
    def batches(size, stride):
        data = tf.data.Dataset.range(11).window(size, stride or size, drop_remainder=True)
        return [list(window.as_numpy_iterator()) for window in data]

    return {f"windows_4_{stride}": batches(4, stride) for stride in range(5)}


if __name__ == "__main__":
    answers = in_top_k() | ranking() | scan() | nms() | windows()
    np.savez_compressed(Path(__file__).with_name("search.npz"), **answers)
