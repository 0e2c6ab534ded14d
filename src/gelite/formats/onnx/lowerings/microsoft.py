"""What ONNX Runtime's optimiser and quantiser write into a model, in terms of ONNX's operators."""

from dataclasses import replace
from typing import Any

from gelite.core.dtypes import float32, uint8
from gelite.core.errors import UnsupportedError
from gelite.core.rules import ceil_div
from gelite.formats.onnx.lowering import (
    MICROSOFT,
    OnnxNode,
    Tensor,
    constant,
    ge,
    lowering,
)
from gelite.formats.onnx.lowerings import activations, images, matmul, norms, quantisation
from gelite.formats.onnx.lowerings.convolution import convolved
from gelite.formats.onnx.lowerings.quantisation import dequantised, quantised
from gelite.formats.onnx.lowerings.recurrent import recurrent
from gelite.formats.onnx.sizes import concatenated, moved, reshaped, scalar, sliced


def _activated(
    node: OnnxNode, x: Tensor, name: str | None, parameters: tuple[float, ...]
) -> Tensor:
    if name is None:
        return x
    if name == "Clip":
        return ge.ClipByValue(x, *parameters)
    named = dict(zip(("alpha", "beta"), parameters, strict=False))
    if name == "LeakyRelu":
        return activations.leaky_relu(node, x, **named)
    if name == "HardSigmoid":
        return activations.hard_sigmoid(node, x, **named)
    if name not in ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign") or parameters:
        raise UnsupportedError(f"gelite does not support the activation {name!r} here")
    return ge(name, x)


@lowering("FusedConv", domain=MICROSOFT)
def fused_conv(
    node: OnnxNode,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str | None = None,
    activation_params: tuple[float, ...] = (),
    **window: Any,
) -> Tensor:
    y = convolved(x, weights, bias, **window)
    return _activated(node, y + residual if residual else y, activation, activation_params)


@lowering("FusedGemm", domain=MICROSOFT)
def fused_gemm(
    node: OnnxNode,
    *inputs: Tensor,
    activation: str | None = None,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    **attrs: Any,
) -> Tensor:
    if activation_alpha is None and activation_beta is not None:
        raise UnsupportedError("gelite supports activation_beta only with activation_alpha")
    parameters = tuple(x for x in (activation_alpha, activation_beta) if x is not None)
    return _activated(node, matmul.gemm(node, *inputs, **attrs), activation, parameters)


@lowering("FusedMatMul", domain=MICROSOFT)
def fused_mat_mul(
    node: OnnxNode,
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, batch_last: int, swapped: int) -> Tensor:
        x = moved(x, 0, -2) if batch_last else x
        return moved(x, -1, -2) if swapped and x.rank > 1 else x

    factors = arranged(a, transBatchA, transA), arranged(b, transBatchB, transB)
    return matmul.scaled(matmul.mat_mul(node, *factors), alpha)


@lowering("Gelu", "BiasGelu", "FastGelu", domain=MICROSOFT)
def gelu(node: OnnxNode, x: Tensor, bias: Tensor | None = None) -> Tensor:
    form = "tanh" if node.type == "FastGelu" else "none"
    return activations.gelu(node, x + bias if bias else x, approximate=form)


@lowering("QuickGelu", domain=MICROSOFT)
def quick_gelu(node: OnnxNode, x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return ge.Swish(x, scale=alpha)


@lowering("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(
    node: OnnxNode,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor | None]:
    total = (x + bias if bias else x) + skip
    return [*norms.layer_norm(node, total, gamma, beta, epsilon=epsilon), total]


@lowering("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_norm(
    node: OnnxNode,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor | None]:
    total = (x + bias if bias else x) + skip
    return [norms.rms_norm(node, total, gamma, epsilon=epsilon), None, None, total]


def _real(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return dequantised(x, scalar(scale), zero and scalar(zero))


def _stored(y: Tensor, like: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    return quantised(y / scalar(scale), zero and scalar(zero), like.dtype)


@lowering("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def quantised_binary(node: OnnxNode, *inputs: Any) -> Tensor:
    y = ge(node.type.removeprefix("QLinear"), _real(*inputs[:3]), _real(*inputs[3:6]))
    return _stored(y, inputs[0], *inputs[6:])


@lowering("QLinearWhere", domain=MICROSOFT)
def quantised_where(node: OnnxNode, condition: Tensor, *inputs: Any) -> Tensor:
    y = ge.SelectV2(condition, _real(*inputs[:3]), _real(*inputs[3:6]))
    return _stored(y, inputs[0], *inputs[6:])


@lowering("QLinearConcat", domain=MICROSOFT)
def quantised_concat(
    node: OnnxNode, scale: Tensor, zero: Tensor, *inputs: Any, axis: int
) -> Tensor:
    parts = [_real(*inputs[first : first + 3]) for first in range(0, len(inputs), 3)]
    return _stored(concatenated(parts, axis), zero, scale, zero)


@lowering("QLinearSigmoid", domain=MICROSOFT)
def quantised_sigmoid(node: OnnxNode, *inputs: Any) -> Tensor:
    return _stored(ge.Sigmoid(_real(*inputs[:3])), inputs[0], *inputs[3:])


@lowering("QLinearLeakyRelu", domain=MICROSOFT)
def quantised_leaky_relu(node: OnnxNode, *inputs: Any, alpha: float = 0.01) -> Tensor:
    return _stored(ge.LeakyRelu(_real(*inputs[:3]), negative_slope=alpha), inputs[0], *inputs[3:])


@lowering("QLinearSoftmax", domain=MICROSOFT)
def quantised_softmax(node: OnnxNode, *inputs: Any, opset: int, axis: int = -1) -> Tensor:
    plain = replace(node, type="Softmax", opset=opset)
    return _stored(
        activations.softmax(plain, _real(*inputs[:3]), axis=axis), inputs[0], *inputs[3:]
    )


@lowering("QLinearAveragePool", "QLinearGlobalAveragePool", domain=MICROSOFT)
def quantised_pool(node: OnnxNode, *inputs: Any, channels_last: int = 0, **window: Any) -> Tensor:
    x = _real(*inputs[:3])
    x = moved(x, -1, 1) if channels_last else x
    is_global = "Global" in node.type
    y = (
        images.global_pool(node, x, **window)
        if is_global
        else images.pooled(x, "average", **window)
    )
    return _stored(moved(y, 1, -1) if channels_last else y, inputs[0], *inputs[3:])


@lowering("QGemm", domain=MICROSOFT)
def quantised_gemm(
    node: OnnxNode,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b = (ge.Transpose(x, (1, 0)) if swapped else x for x, swapped in ((a, transA), (b, transB)))
    sums = quantisation.integer_product(node, a, b, a_zero, b_zero)
    y = (sums + c if c else sums).astype(float32) * (scalar(a_scale) * b_scale * alpha)
    return _stored(y, y_zero or a, y_scale, y_zero) if y_scale else y


@lowering("MatMulIntegerToFloat", domain=MICROSOFT)
def integer_product_to_float(
    node: OnnxNode,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    sums = quantisation.integer_product(node, a, b, a_zero, b_zero)
    y = sums.astype(float32) * (a_scale.astype(float32) * b_scale.astype(float32))
    return (y + bias.astype(float32) if bias else y).astype(a_scale.dtype)


@lowering("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_product(node: OnnxNode, a: Tensor, b: Tensor, b_scale: Tensor, *others: Any) -> Tensor:
    stored, scale, zero = quantisation.quantize_dynamically(node, a)
    return integer_product_to_float(node, stored, b, scale, b_scale, zero, *others)


@lowering("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_lstm(node: OnnxNode, x: Tensor, *inputs: Any, **attrs: Any) -> list[Tensor]:
    """The inputs and states stay in float32, where ONNX Runtime rounds them to 8 bits."""
    w, r, *others, w_scale, w_zero, r_scale, r_zero = inputs

    def restored(stored: Tensor, *parameters: Tensor) -> Tensor:
        by_direction = (reshaped(each, [stored.shape[0], 1, -1]) for each in parameters)
        return moved(dequantised(stored, *by_direction), 1, 2)

    weights = restored(w, w_scale, w_zero), restored(r, r_scale, r_zero)
    return recurrent(replace(node, type="LSTM"), x, *weights, *others, **attrs)


@lowering("MatMulNBits", domain=MICROSOFT)
def product_with_packed_weights(
    node: OnnxNode,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Tensor:
    """The weights are unpacked on loading, whatever `accuracy_level` would permit. Not `g_idx`."""
    if groups or bits not in (2, 4, 8):
        raise UnsupportedError(f"gelite supports 2, 4 or 8 bits and no g_idx, got {bits} bits")
    blocks = ceil_div(K, block_size)

    def unpacked(stored: Tensor) -> Tensor:
        shifted = ge.RightShift(reshaped(stored, [N, -1, 1]), range(0, 8, bits))
        return reshaped(ge.BitwiseAnd(shifted, 2**bits - 1), [N, -1])

    if zeros is not None and zeros.dtype == uint8:
        zeros = sliced(unpacked(zeros), 0, blocks, 1)
    zero = reshaped(zeros, [N, blocks, 1]) if zeros else constant(2 ** (bits - 1))
    by_block = reshaped(unpacked(b), [N, blocks, block_size])
    weights = reshaped(dequantised(by_block, reshaped(scales, [N, blocks, 1]), zero), [N, -1])
    y = matmul.mat_mul(node, a, moved(sliced(weights, 0, K, 1).astype(a.dtype), 0, 1))
    return y + bias if bias else y
