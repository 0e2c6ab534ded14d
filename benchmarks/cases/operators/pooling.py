"""Pooling, with windows of 3 x 3, stride 2 and padding 1."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.case import DTYPES, GRAPH_OPERATORS, Case, Prepared, label_of, normal, onnx_node
from gelite import ops
from gelite.ops.image.windows import reordered

LAYOUTS = ("NCHW", "NHWC")
IMAGE = (1, 64, 112, 112)
SUMS = [(4, 64, 64, 64), (16, 256, 64, 64), (8, 3, 209, 209), (32, 640, 7, 7)]


def _window(layout: str) -> dict[str, Any]:
    ksize, strides = (reordered((1, 1, each, each), "NCHW", layout) for each in (3, 2))
    return {"ksize": ksize, "strides": strides, "pads": [1] * 4, "data_format": layout}


def _update(shape: tuple[int, ...], layout: str, dtype: str) -> Case:
    image = reordered((1, 1, 2 * shape[2] - 1, 2 * shape[3] - 1), "NCHW", layout)

    def divide(module: Any, sums: Any, _: Any) -> Callable[[], Any]:
        """No peer has the operator, so each is given the counts, and only divides."""
        sides = ([2, *[3] * (size - 2), 2] for size in shape[2:])
        table = (
            np.outer(*sides).astype(dtype).reshape(reordered((1, 1, *shape[2:]), "NCHW", layout))
        )
        if module.__name__ == "onnxruntime":
            return onnx_node("Div").make(module, sums, table)
        counts = (
            module.constant(table) if module.__name__ == "tensorflow" else module.asarray(table)
        )
        return lambda: sums / counts

    return Case(
        GRAPH_OPERATORS,
        "AvgPoolUpdate",
        label_of(shape, layout),
        dtype,
        lambda: (normal(reordered(shape, "NCHW", layout), dtype), np.zeros(image, dtype)),
        partial(ops.AvgPoolUpdate, **_window(layout)),
        dict.fromkeys(("torch", "tensorflow", "onnxruntime", "numpy"), Prepared(divide)),
        memory_bound=shape == SUMS[1],
    )


def _pool(name: str, layout: str, dtype: str) -> Case:
    def in_torch(torch: Any, x: Any) -> Any:
        x = x.permute(0, 3, 1, 2) if layout == "NHWC" else x
        if name == "MaxPoolV3":
            y = torch.nn.functional.max_pool2d(x, 3, 2, 1)
        else:
            y = torch.nn.functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False)
        return y.permute(0, 2, 3, 1) if layout == "NHWC" else y

    node = "MaxPool" if name == "MaxPoolV3" else "AveragePool"
    onnx = onnx_node(node, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    return Case(
        GRAPH_OPERATORS,
        name,
        label_of(IMAGE, layout),
        dtype,
        lambda: (normal(reordered(IMAGE, "NCHW", layout), dtype),),
        partial(getattr(ops, name), **_window(layout)),
        {"torch": in_torch, **({"onnxruntime": onnx} if layout == "NCHW" else {})},
    )


def cases() -> Iterator[Case]:
    for dtype, layout in product(DTYPES, LAYOUTS):
        yield from (_update(shape, layout, dtype) for shape in SUMS)
        yield from (_pool(name, layout, dtype) for name in ("MaxPoolV3", "AvgPoolV2"))
