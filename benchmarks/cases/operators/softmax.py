"""The softmax family."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from benchmarks.case import DTYPES, NORM, OVERHEAD, Case, label_of, normal, onnx_node
from gelite import ops

SQUARES = [(1024, 1024), (4096, 4096)]
ROWS = [*SQUARES, (100_000, 10), (36_000, 29), (20, 50_000), (3000, 333)]
LAYOUTS = [*((shape, -1) for shape in ROWS), ((16, 21, 3136), 1), ((1024, 1024), 0)]


def _forward(name: str, shape: tuple[int, ...], axis: int, dtype: str, group: str = NORM) -> Case:
    function = "softmax" if name == "Softmax" else "log_softmax"
    return Case(
        group,
        name,
        label_of(shape, "" if axis == -1 else f"axis {axis}"),
        dtype,
        lambda: (normal(shape, dtype),),
        partial(getattr(ops, name), axis=[axis]),
        {
            "torch": lambda torch, x: getattr(torch, function)(x, axis),
            "tensorflow": lambda tf, x: getattr(tf.nn, function)(x, axis),
            "onnxruntime": onnx_node(name, axis=axis),
        },
        memory_bound=shape == SQUARES[1],
    )


def _gradients(shape: tuple[int, ...], axis: int, dtype: str) -> Iterator[Case]:
    def case(name: str, forward: Any, ours: Any, torch: Any, *extra: Any) -> Case:
        return Case(
            NORM,
            name,
            label_of(shape, "" if axis == -1 else f"axis {axis}"),
            dtype,
            lambda: (normal(shape, dtype, 1), forward(normal(shape, dtype), axis=axis), *extra),
            ours,
            {"torch": torch},
            memory_bound=shape == SQUARES[1],
        )

    def backward(torch: Any, g: Any, p: Any) -> Any:
        return torch.ops.aten._softmax_backward_data(g, p, axis, g.dtype)

    yield case(
        "SoftmaxGrad",
        ops.Softmax,
        lambda g, p, **out: ops.SoftmaxGrad(p, g, axes=axis, **out),
        backward,
    )
    yield case(
        "LogSoftmaxGrad",
        ops.LogSoftmax,
        partial(ops.LogSoftmaxGrad, axis=axis),
        lambda torch, g, p: torch.ops.aten._log_softmax_backward_data(g, p, axis, g.dtype),
    )
    if shape in SQUARES and axis == -1:
        yield case(
            "ConfusionSoftmaxGrad",
            ops.Softmax,
            ops.ConfusionSoftmaxGrad,
            lambda torch, g, p: g - (g * p).sum(-1, keepdim=True),
        )
        yield case(
            "SoftmaxGradExt",
            ops.Softmax,
            ops.SoftmaxGradExt,
            lambda torch, g, p, scale: backward(torch, g, p).mul_(scale),
            normal((1,), dtype),
        )


def cases() -> Iterator[Case]:
    for name, dtype, (shape, axis) in product(("Softmax", "LogSoftmax"), DTYPES, LAYOUTS):
        yield _forward(name, shape, axis, dtype)
    for dtype, (shape, axis) in product(DTYPES, LAYOUTS[:3] + LAYOUTS[4:5] + LAYOUTS[6:7]):
        yield from _gradients(shape, axis, dtype)
    yield _forward("Softmax", (2, 8), -1, "float32", OVERHEAD)
