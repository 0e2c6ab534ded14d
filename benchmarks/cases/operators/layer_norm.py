"""Layer normalisation and its gradients."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from benchmarks.case import DTYPES, NORM, Case, Prepared, label_of, normal, onnx_node
from benchmarks.cases.operators.softmax import ROWS, SQUARES
from gelite import ops

_layer_norm = partial(ops.LayerNorm, begin_norm_axis=-1, begin_params_axis=-1, epsilon=1e-5)


def _forward_inputs(shape: tuple[int, int], dtype: str) -> tuple[Any, ...]:
    return normal(shape, dtype), normal(shape[1:], dtype, 1), normal(shape[1:], dtype, 2)


def _forward(shape: tuple[int, int], dtype: str) -> Case:
    return Case(
        NORM,
        "LayerNorm",
        label_of(shape),
        dtype,
        partial(_forward_inputs, shape, dtype),
        _layer_norm,
        {
            "torch": lambda torch, x, gamma, beta: torch.native_layer_norm(
                x, shape[1:], gamma, beta, 1e-5
            ),
            "onnxruntime": onnx_node("LayerNormalization", outputs=3, epsilon=1e-5),
        },
        memory_bound=shape == SQUARES[1],
    )


def _backward(name: str, wanted: list[bool], shape: tuple[int, int], dtype: str) -> Case:
    def inputs() -> tuple[Any, ...]:
        x, gamma, beta = _forward_inputs(shape, dtype)
        _, mean, variance = _layer_norm(x, gamma, beta)
        return normal(shape, dtype, 3), x, variance, mean, gamma

    def torch_backward(torch: Any, dy: Any, x: Any, variance: Any, mean: Any, gamma: Any) -> Any:
        backward, rstd = torch.ops.aten.native_layer_norm_backward, variance.rsqrt()
        return lambda: backward(dy, x, shape[1:], mean, rstd, gamma, gamma, wanted)

    def parameters_only(*arrays: Any, **out: Any) -> Any:
        return ops.LayerNormBetaGammaBackprop(*arrays[:4], shape_gamma=shape[1:], **out)

    return Case(
        NORM,
        name,
        label_of(shape),
        dtype,
        inputs,
        getattr(ops, name) if wanted[0] else parameters_only,
        {"torch": Prepared(torch_backward)},
        tolerance=None if wanted[0] or dtype == "float32" else 0.1,  # PyTorch sums in float16
        memory_bound=shape == SQUARES[1],
    )


def cases() -> Iterator[Case]:
    for dtype, shape in product(DTYPES, ROWS):
        yield _forward(shape, dtype)
        yield _backward("LayerNormGrad", [True, True, True], shape, dtype)
        if shape in SQUARES:
            yield _backward("LayerNormXBackprop", [True, False, False], shape, dtype)
            yield _backward("LayerNormBetaGammaBackprop", [False, True, True], shape, dtype)
