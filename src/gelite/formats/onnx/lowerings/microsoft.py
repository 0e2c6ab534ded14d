"""What ONNX Runtime's optimiser writes into a model, in terms of ONNX's operators."""

from collections.abc import Callable
from typing import Any

from gelite.core.errors import UnsupportedError
from gelite.core.rules import Ints
from gelite.core.tracing import Traced, op
from gelite.formats.onnx.lowering import MICROSOFT, OnnxNode, lowering
from gelite.formats.onnx.lowerings import activations, matmul, norms
from gelite.formats.onnx.lowerings.convolution import convolved
from gelite.graph.frontend.sizes import (
    moved,
    rounding_once,
    widened,
)

_ACTIVATIONS_WITH_PARAMETERS: dict[str, tuple[Callable[..., Traced], tuple[str, ...]]] = {
    "LeakyRelu": (activations.leaky_relu, ("alpha",)),
    "HardSigmoid": (activations.hard_sigmoid, ("alpha", "beta")),
    "Elu": (activations.elu, ("alpha",)),
    "Celu": (activations.celu, ("alpha",)),
    "Selu": (activations.selu, ("alpha", "gamma")),
    "ThresholdedRelu": (activations.thresholded_relu, ("alpha",)),
}
_PLAIN_ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish")
_NO_ROUNDING = (None, "Relu", "Clip")


def _activated(node: OnnxNode, x: Traced, name: str | None, parameters: dict[str, float]) -> Traced:
    if name is None:
        return x
    if name == "Clip" and len(parameters) == 2:
        return op.ClipByValue(x, *parameters.values())
    function, known = _ACTIVATIONS_WITH_PARAMETERS.get(name, (None, ()))
    if not (function or name in _PLAIN_ACTIVATIONS) or not parameters.keys() <= {*known}:
        raise UnsupportedError(f"gelite does not support the activation {name!r} in this form")
    return function(node, x, **parameters) if function else op(name, x)


@lowering("FusedConv", domain=MICROSOFT)
def fused_conv(
    node: OnnxNode,
    x: Traced,
    weights: Traced,
    bias: Traced | None = None,
    residual: Traced | None = None,
    *,
    activation: str | None = None,
    activation_params: tuple[float, ...] = (),
    group: int = 1,
    kernel_shape: Ints = (),
    **placement: Any,
) -> Any:
    def convolve(x: Traced, weights: Traced, bias: Any, residual: Traced | None) -> Traced:
        y = convolved(x, weights, bias, group=group, kernel_shape=kernel_shape, **placement)
        parameters = dict(zip(("alpha", "beta", "gamma"), activation_params, strict=False))
        return _activated(node, y + residual if residual else y, activation, parameters)

    inputs = (x, weights, bias, residual)
    is_one_step = activation in _NO_ROUNDING and not residual
    return convolve(*inputs) if is_one_step else rounding_once(convolve, inputs)


@lowering("FusedGemm", domain=MICROSOFT)
def fused_gemm(
    node: OnnxNode,
    a: Traced,
    b: Traced,
    c: Traced | None = None,
    *,
    activation: str | None = None,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    def multiply(*factors: Any) -> Traced:
        y = matmul.gemm(node, *factors, alpha=alpha, beta=beta, transA=transA, transB=transB)
        given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
        parameters = {name: value for name, value in given.items() if value is not None}
        return _activated(node, y, activation, parameters)

    return multiply(a, b, c) if activation in _NO_ROUNDING else rounding_once(multiply, (a, b, c))


@lowering("FusedMatMul", domain=MICROSOFT)
def fused_mat_mul(
    node: OnnxNode,
    a: Traced,
    b: Traced,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Any:
    def arranged(x: Traced, batch_last: int, swapped: int) -> Traced:
        x = moved(x, 0, -2) if batch_last else x
        return moved(x, -1, -2) if swapped and x.rank > 1 else x

    def multiply(*factors: Traced) -> Traced:
        return matmul.scaled(matmul.mat_mul(node, *factors), alpha)

    factors = arranged(a, transBatchA, transA), arranged(b, transBatchB, transB)
    return multiply(*factors) if alpha == 1 else rounding_once(multiply, factors)


@lowering("Gelu", "BiasGelu", "FastGelu", domain=MICROSOFT)
def gelu(node: OnnxNode, x: Traced, bias: Traced | None = None) -> Traced:
    form = "tanh" if node.type == "FastGelu" else "none"
    total = widened(x) + widened(bias) if bias else x
    return activations.gelu(node, total, approximate=form).astype(x.dtype)


@lowering("QuickGelu", domain=MICROSOFT)
def quick_gelu(node: OnnxNode, x: Traced, *, alpha: float = 1.702) -> Traced:
    return op.Swish(x, scale=alpha)


def _residual_sum(x: Traced, skip: Traced, bias: Traced | None) -> Traced:
    return (widened(x) + widened(bias) if bias else widened(x)) + widened(skip)


@lowering("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(
    node: OnnxNode,
    x: Traced,
    skip: Traced,
    gamma: Traced,
    beta: Traced | None = None,
    bias: Traced | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Traced | None]:
    total = _residual_sum(x, skip, bias)
    parameters = widened(gamma), beta and widened(beta)
    y, *statistics = norms.layer_norm(node, total, *parameters, epsilon=epsilon)
    return [y.astype(x.dtype), *statistics, total.astype(x.dtype) if node.wants(3) else None]


@lowering("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_norm(
    node: OnnxNode,
    x: Traced,
    skip: Traced,
    gamma: Traced,
    bias: Traced | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Traced | None]:
    total = _residual_sum(x, skip, bias)
    y = norms.rms_norm(node, total, widened(gamma), epsilon=epsilon).astype(x.dtype)
    return [y, None, None, total.astype(x.dtype) if node.wants(3) else None]
