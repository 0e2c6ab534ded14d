"""What ONNX Runtime's quantiser writes into a model, in terms of ONNX's operators."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gelite.core.dtypes import DType, float32, uint8
from gelite.core.errors import FormatError, UnsupportedError
from gelite.core.rules import ceil_div
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import MICROSOFT, OnnxNode, lowering
from gelite.formats.onnx.lowerings import activations, images, matmul, quantisation
from gelite.formats.onnx.lowerings.quantisation import dequantised, quantised
from gelite.formats.onnx.lowerings.recurrent import recurrent
from gelite.graph.frontend.sizes import concatenated, moved, reshaped, scalar, sliced


class _Operands(NamedTuple):
    """The inputs of a QLinear node: each quantised tensor comes with its scale and zero point, and
    the scale and zero point of the result follow."""

    reals: list[Traced]
    dtype: DType
    scale: Traced
    zero: Traced | None

    @staticmethod
    def of(inputs: Sequence[Traced | None], count: int) -> "_Operands":
        if len(inputs) > 3 * count + 2:
            raise FormatError(f"there are {3 * count + 2} inputs at most, got {len(inputs)}")
        padded: list[Traced | None] = [*inputs, *[None] * (3 * count + 2 - len(inputs))]
        *given, scale, zero = padded
        reals = [_real(*given[first : first + 3]) for first in range(0, len(given), 3)]
        if scale is None or given[0] is None:
            raise FormatError("the scale of the result is required")
        return _Operands(reals, given[0].dtype, scale, zero)

    def stored(self, y: Traced) -> Traced:
        return _stored(y, self.dtype, self.scale, self.zero)


def _real(x: Traced | None, scale: Traced | None, zero: Traced | None) -> Traced:
    if x is None or scale is None:
        raise FormatError("each quantised input is required, and so is its scale")
    return dequantised(x, scalar(scale), zero and scalar(zero))


def _stored(y: Traced, dtype: DType, scale: Traced, zero: Traced | None) -> Traced:
    return quantised(y / scalar(scale), zero and scalar(zero), dtype)


@lowering("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def quantised_binary(node: OnnxNode, *inputs: Traced | None) -> Traced:
    operands = _Operands.of(inputs, 2)
    return operands.stored(op(node.type.removeprefix("QLinear"), *operands.reals))


@lowering("QLinearWhere", domain=MICROSOFT)
def quantised_where(node: OnnxNode, condition: Traced, *inputs: Traced | None) -> Traced:
    operands = _Operands.of(inputs, 2)
    return operands.stored(op.SelectV2(condition, *operands.reals))


@lowering("QLinearConcat", domain=MICROSOFT)
def quantised_concat(
    node: OnnxNode, scale: Traced, zero: Traced, *inputs: Traced | None, axis: int
) -> Traced:
    operands = _Operands.of([*inputs, scale, zero], max(len(inputs) // 3, 1))
    return operands.stored(concatenated(operands.reals, axis))


@lowering("QLinearSigmoid", domain=MICROSOFT)
def quantised_sigmoid(node: OnnxNode, *inputs: Traced | None) -> Traced:
    operands = _Operands.of(inputs, 1)
    return operands.stored(op.Sigmoid(*operands.reals))


@lowering("QLinearLeakyRelu", domain=MICROSOFT)
def quantised_leaky_relu(node: OnnxNode, *inputs: Traced | None, alpha: float = 0.01) -> Traced:
    operands = _Operands.of(inputs, 1)
    return operands.stored(op.LeakyRelu(*operands.reals, negative_slope=alpha))


@lowering("QLinearSoftmax", domain=MICROSOFT)
def quantised_softmax(node: OnnxNode, *inputs: Traced | None, opset: int, axis: int = -1) -> Traced:
    operands, plain = _Operands.of(inputs, 1), replace(node, type="Softmax", opset=opset)
    return operands.stored(activations.softmax(plain, operands.reals[0], axis=axis))


@lowering("QLinearAveragePool", "QLinearGlobalAveragePool", domain=MICROSOFT)
def quantised_pool(
    node: OnnxNode,
    *inputs: Traced | None,
    channels_last: int = 0,
    count_include_pad: int = 0,
    ceil_mode: int = 0,
    **window: Any,
) -> Traced:
    operands = _Operands.of(inputs, 1)
    x = moved(operands.reals[0], -1, 1) if channels_last else operands.reals[0]
    if "Global" not in node.type:
        flags = {"count_include_pad": count_include_pad, "ceil_mode": ceil_mode}
        y = images.pooled(x, "average", window, **flags)
    elif window:
        raise UnsupportedError(f"gelite does not support the attribute {min(window)}")
    else:
        y = images.global_pool(node, x)
    return operands.stored(moved(y, 1, -1) if channels_last else y)


@lowering("QGemm", domain=MICROSOFT)
def quantised_gemm(
    node: OnnxNode,
    a: Traced,
    a_scale: Traced,
    a_zero: Traced,
    b: Traced,
    b_scale: Traced,
    b_zero: Traced,
    c: Traced | None = None,
    y_scale: Traced | None = None,
    y_zero: Traced | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Traced:
    a, b = quantisation.transposed_if(a, transA), quantisation.transposed_if(b, transB)
    sums = quantisation.integer_product(node, a, b, a_zero, b_zero)
    y = (sums + c if c else sums).astype(float32) * (scalar(a_scale) * b_scale * alpha)
    return _stored(y, (y_zero or a).dtype, y_scale, y_zero) if y_scale else y


@lowering("MatMulIntegerToFloat", domain=MICROSOFT)
def integer_product_to_float(
    node: OnnxNode,
    a: Traced,
    b: Traced,
    a_scale: Traced,
    b_scale: Traced,
    a_zero: Traced | None = None,
    b_zero: Traced | None = None,
    bias: Traced | None = None,
) -> Traced:
    sums = quantisation.integer_product(node, a, b, a_zero, b_zero)
    y = sums.astype(float32) * (a_scale.astype(float32) * b_scale.astype(float32))
    return (y + bias.astype(float32) if bias else y).astype(a_scale.dtype)


@lowering("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_product(
    node: OnnxNode,
    a: Traced,
    b: Traced,
    b_scale: Traced,
    b_zero: Traced | None = None,
    bias: Traced | None = None,
) -> Traced:
    stored, scale, zero = quantisation.quantize_dynamically(node, a)
    return integer_product_to_float(node, stored, b, scale, b_scale, zero, b_zero, bias)


@lowering("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_lstm(
    node: OnnxNode,
    x: Traced,
    w: Traced,
    r: Traced,
    *inputs: Traced | None,
    layout: int = 0,
    clip: float | None = None,
    **attrs: Any,
) -> list[Traced]:
    """The inputs and states stay in float32, where ONNX Runtime rounds them to 8 bits."""
    others, parameters = inputs[:5], [x for x in inputs[5:] if x]
    if len(parameters) != 4 or len(inputs) != 9:
        raise FormatError("the scales and zero points of W and R must be inputs 8 to 11")
    w_scale, w_zero, r_scale, r_zero = parameters

    def restored(stored: Traced, *parameters: Traced) -> Traced:
        by_direction = (reshaped(each, [stored.dims[0], 1, -1]) for each in parameters)
        return moved(dequantised(stored, *by_direction), 1, 2)

    weights = restored(w, w_scale, w_zero), restored(r, r_scale, r_zero)
    return recurrent(
        replace(node, type="LSTM"), x, *weights, *others, layout=layout, clip=clip, **attrs
    )


@lowering("MatMulNBits", domain=MICROSOFT)
def product_with_packed_weights(
    node: OnnxNode,
    a: Traced,
    b: Traced,
    scales: Traced,
    zeros: Traced | None = None,
    groups: Traced | None = None,
    bias: Traced | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Traced:
    """The weights are unpacked on loading, whatever `accuracy_level` would permit. Not `g_idx`."""
    if groups or bits not in (2, 4, 8):
        raise UnsupportedError(f"gelite supports 2, 4 or 8 bits and no g_idx, got {bits} bits")
    blocks = ceil_div(K, block_size)

    def unpacked(stored: Traced) -> Traced:
        shifted = op.RightShift(reshaped(stored, [N, -1, 1]), range(0, 8, bits))
        return reshaped(op.BitwiseAnd(shifted, 2**bits - 1), [N, -1])

    if zeros is not None and zeros.dtype == uint8:
        zeros = sliced(unpacked(zeros), 0, blocks, 1)
    zero = reshaped(zeros, [N, blocks, 1]) if zeros else constant(2 ** (bits - 1))
    by_block = reshaped(unpacked(b), [N, blocks, block_size])
    weights = reshaped(dequantised(by_block, reshaped(scales, [N, blocks, 1]), zero), [N, -1])
    right = moved(sliced(weights, 0, K, 1).astype(a.dtype), 0, 1)
    if bias and a.ranked and a.rank > 1:
        return op.BatchMatMulV2(a, right, bias)
    y = matmul.mat_mul(node, a, right)
    return y + bias if bias else y
