"""Convolution, with weights that are inputs like any other. The models have constant ones."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.case import GRAPH_OPERATORS, Case, label_of, normal, onnx_node
from gelite import ops
from gelite.ops.image.windows import reordered

# The image and the filter as NCHW, and the stride.
LAYERS = [
    ((1, 3, 224, 224), (64, 3, 7, 7), 2),
    ((4, 64, 56, 56), (64, 64, 3, 3), 1),
    ((4, 256, 14, 14), (256, 256, 3, 3), 1),
    ((4, 96, 56, 56), (96, 1, 3, 3), 1),
]


def _case(image: tuple[int, ...], weights: tuple[int, ...], stride: int, layout: str) -> Case:
    pad, groups = weights[2] // 2, image[1] // weights[1]

    def channels_first(torch: Any, x: Any, w: Any) -> Any:
        return torch.nn.functional.conv2d(x, w, None, stride, pad, 1, groups)

    def channels_last(torch: Any, *tensors: Any) -> Any:
        return channels_first(torch, *(x.permute(0, 3, 1, 2) for x in tensors)).permute(0, 2, 3, 1)

    onnx = onnx_node("Conv", strides=[stride] * 2, pads=[pad] * 4, group=groups)
    return Case(
        GRAPH_OPERATORS,
        "Conv2D",
        label_of(image, f"by {label_of(weights)} {layout}"),
        "float32",
        lambda: tuple(normal(reordered(x, "NCHW", layout), "float32") for x in (image, weights)),
        partial(
            ops.Conv2D,
            strides=reordered((1, 1, stride, stride), "NCHW", layout),
            pads=[pad] * 4,
            groups=groups,
            data_format=layout,
            filter_format=layout,
        ),
        {"torch": channels_first, "onnxruntime": onnx}
        if layout == "NCHW"
        else {"torch": channels_last},
    )


def cases() -> Iterator[Case]:
    for layer in LAYERS:
        yield from (_case(*layer, layout) for layout in ("NCHW", "NHWC"))
