"""Local response normalisation, with AlexNet's window and exponent."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from benchmarks.case import DTYPES, NORM, Case, label_of, normal, onnx_node
from gelite import ops

_ATTRS: dict[str, Any] = {"depth_radius": 2, "bias": 2.0, "alpha": 0.01, "beta": 0.75}
_WINDOW = 5
_PEERS = {
    "NCHW": {
        "torch": lambda torch, x: torch.nn.functional.local_response_norm(
            x, _WINDOW, 0.01 * _WINDOW, 0.75, 2.0
        ),
        "onnxruntime": onnx_node("LRN", size=_WINDOW, alpha=0.01 * _WINDOW, beta=0.75, bias=2.0),
    },
    "NHWC": {"tensorflow": lambda tf, x: tf.raw_ops.LRN(input=x, **_ATTRS)},
}


def _cases(images: int, layout: str, dtype: str) -> Iterator[Case]:
    shape = (images, 96, 55, 55) if layout == "NCHW" else (images, 55, 55, 96)
    label, forward = label_of(shape, layout), partial(ops.LRN, data_format=layout, **_ATTRS)
    yield Case(NORM, "LRN", label, dtype, lambda: (normal(shape, dtype),), forward, _PEERS[layout])
    if layout == "NHWC" and images < 10:  # TensorFlow takes seconds for more
        yield Case(
            NORM,
            "LRNGrad",
            label,
            dtype,
            lambda: (normal(shape, dtype, 1), normal(shape, dtype), forward(normal(shape, dtype))),
            partial(ops.LRNGrad, data_format=layout, **_ATTRS),
            {
                "tensorflow": lambda tf, grads, x, y: tf.raw_ops.LRNGrad(
                    input_grads=grads, input_image=x, output_image=y, **_ATTRS
                )
            },
        )


def cases() -> Iterator[Case]:
    for dtype, layout, images in product(DTYPES, _PEERS, (4, 56)):
        yield from _cases(images, layout, dtype)
