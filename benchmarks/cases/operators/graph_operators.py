"""The elementwise operators, transposes, gathers and reductions between a model's products."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.case import DTYPES, GRAPH_OPERATORS, OVERHEAD, Case, label_of, normal, onnx_node
from gelite import ops

SQUARE = (1024, 1024)
UNARY = {
    "Relu": (lambda torch, x: torch.relu(x), onnx_node("Relu")),
    "Sigmoid": (lambda torch, x: torch.sigmoid(x), onnx_node("Sigmoid")),
    "Tanh": (lambda torch, x: torch.tanh(x), onnx_node("Tanh")),
    "Erf": (lambda torch, x: torch.erf(x), onnx_node("Erf")),
    "Sin": (lambda torch, x: torch.sin(x), onnx_node("Sin")),
    "Gelu": (
        lambda torch, x: torch.nn.functional.gelu(x, approximate="tanh"),
        onnx_node("Gelu", approximate="tanh"),
    ),
}
TRANSPOSES = [
    (SQUARE, (1, 0)),
    ((4, 128, 12, 32), (0, 2, 1, 3)),
    ((8, 64, 56, 56), (0, 2, 3, 1)),
]
REDUCTIONS = [(SQUARE, (1,)), (SQUARE, (0,)), ((8, 2048, 7, 7), (2, 3))]


def _case(
    name: str,
    label: str,
    dtype: str,
    inputs: Callable[[], tuple[Any, ...]],
    torch: Any,
    onnx: Any,
    group: str = GRAPH_OPERATORS,
    **attrs: Any,
) -> Case:
    ours = partial(getattr(ops, name), **attrs)
    return Case(group, name, label, dtype, inputs, ours, {"torch": torch, "onnxruntime": onnx})


def _add(
    first: tuple[int, ...], second: tuple[int, ...], dtype: str, group: str = GRAPH_OPERATORS
) -> Case:
    return _case(
        "Add",
        label_of(first, f"+ {label_of(second)}"),
        dtype,
        lambda: (normal(first, dtype), normal(second, dtype, 1)),
        lambda torch, x1, x2: x1 + x2,
        onnx_node("Add"),
        group,
    )


def _transpose(shape: tuple[int, ...], perm: tuple[int, ...], dtype: str) -> Case:
    return _case(
        "TransposeD",
        label_of(shape, f"to {''.join(map(str, perm))}"),
        dtype,
        lambda: (normal(shape, dtype),),
        lambda torch, x: x.permute(perm).contiguous(),
        onnx_node("Transpose", perm=perm),
        perm=perm,
    )


def _reduction(kind: str, shape: tuple[int, ...], axes: tuple[int, ...], dtype: str) -> Case:
    return _case(
        f"Reduce{kind}D",
        label_of(shape, f"axes {''.join(map(str, axes))}"),
        dtype,
        lambda: (normal(shape, dtype),),
        lambda torch, x: (x.mean if kind == "Mean" else x.amax)(axes),
        onnx_node(f"Reduce{kind}", opset=13, axes=axes, keepdims=0),
        axes=axes,
    )


def _cases_of(dtype: str) -> Iterator[Case]:
    def square() -> tuple[Any, ...]:
        return (normal(SQUARE, dtype),)

    for name, peers in UNARY.items():
        yield _case(name, label_of(SQUARE), dtype, square, *peers)
    yield _add(SQUARE, SQUARE, dtype)
    yield _add((8, 64, 56, 56), (64, 1, 1), dtype)
    other, onnx_type = ("float16", 10) if dtype == "float32" else ("float32", 1)
    yield _case(
        "Cast",
        label_of(SQUARE, f"to {other}"),
        dtype,
        square,
        lambda torch, x: x.to(getattr(torch, other)),
        onnx_node("Cast", to=onnx_type),
        dst_type=other,
    )
    yield _case(
        "Gather",
        "2048 rows of 30000x384",
        dtype,
        lambda: (
            normal((30_000, 384), dtype),
            np.random.default_rng(0).integers(30_000, size=2048),
        ),
        lambda torch, x, rows: x.index_select(0, rows),
        onnx_node("Gather"),
    )
    yield from (_transpose(*each, dtype) for each in TRANSPOSES)
    yield from (_reduction(kind, *each, dtype) for kind in ("Mean", "Max") for each in REDUCTIONS)


def cases() -> Iterator[Case]:
    for dtype in DTYPES:
        yield from _cases_of(dtype)
    yield _add((2, 8), (2, 8), "float32", OVERHEAD)
