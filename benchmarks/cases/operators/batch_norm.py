"""The batch norms and Scale."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.case import DTYPES, NORM, Case, label_of, normal, onnx_node, uniform
from gelite import ops

EPSILON = 1e-4
SMALL, LARGE = (8, 64, 45, 45), (32, 160, 56, 56)
IMAGES = [SMALL, LARGE, (16, 1280, 7, 7), (8, 3, 224, 224)]  # as NCHW


def _inputs(image: tuple[int, ...], layout: str, dtype: str, count: int) -> tuple[np.ndarray, ...]:
    """An image, then the first `count` of scale, offset, mean and variance."""
    shape = tuple(image["NCHW".index(axis)] for axis in layout)
    parameters = [normal(image[1:2], "float32", seed) for seed in (1, 2, 3)]
    return normal(shape, dtype), *[*parameters, uniform(image[1:2], "float32", 0.5, 2)][:count]


def _torch(layout: str) -> Any:
    def run(torch: Any, x: Any, scale: Any, offset: Any, mean: Any = None, var: Any = None) -> Any:
        image = x.permute(0, 3, 1, 2) if layout == "NHWC" else x
        y = torch.native_batch_norm(image, scale, offset, mean, var, mean is None, 0.1, EPSILON)[0]
        return y.permute(0, 2, 3, 1) if layout == "NHWC" else y

    return run


def _tensorflow(layout: str) -> Any:
    def run(tf: Any, x: Any, scale: Any, offset: Any, mean: Any = (), var: Any = ()) -> Any:
        return tf.raw_ops.FusedBatchNormV2(
            x=x,
            scale=scale,
            offset=offset,
            mean=mean,
            variance=var,
            data_format=layout,
            is_training=isinstance(mean, tuple),
        )

    return run


def _norm(name: str, image: tuple[int, ...], layout: str, dtype: str, ours: Any) -> Case:
    training = name != "BNInfer"
    peers = {"torch": _torch(layout), "tensorflow": _tensorflow(layout)}
    if not training and layout == "NCHW":
        peers["onnxruntime"] = onnx_node("BatchNormalization", epsilon=EPSILON)
    return Case(
        NORM,
        name,
        label_of(image, f"as {layout}{', training' * training}"),
        dtype,
        partial(_inputs, image, layout, dtype, 2 if training else 4),
        partial(ours, epsilon=EPSILON),
        peers,
        memory_bound=image == LARGE and not training,
    )


def _scale(image: tuple[int, ...], layout: str, dtype: str) -> Case:
    aligned = (-1, 1, 1) if layout == "NCHW" else (-1,)
    return Case(
        NORM,
        "Scale",
        label_of(image, f"as {layout}"),
        dtype,
        lambda: tuple(x.astype(dtype) for x in _inputs(image, layout, dtype, 2)),
        partial(ops.Scale, bias_term=True, axis=layout.index("C")),
        {"torch": lambda torch, x, w, b: torch.addcmul(b.view(aligned), x, w.view(aligned))},
        memory_bound=image == LARGE,
    )


def cases() -> Iterator[Case]:
    for dtype, image, layout in product(DTYPES, IMAGES, ("NCHW", "NHWC")):
        for name in ("FusedBatchNormV2", "BNInfer"):
            yield _norm(name, image, layout, dtype, partial(getattr(ops, name), data_format=layout))
        if image in (SMALL, LARGE):
            yield _scale(image, layout, dtype)
    for image in (SMALL, LARGE):
        ours = partial(ops.legacy.FusedBatchNormV2, use_global_stats=False)
        yield _norm("legacy.FusedBatchNormV2", image, "NCHW", "float32", ours)
