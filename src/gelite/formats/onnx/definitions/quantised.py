"""Quantised operators in plain arithmetic, which keeps their results but not their speed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gelite.core.dtypes import DType, float32, int32, is_float, uint8
from gelite.core.errors import FormatError, UnsupportedError
from gelite.core.rules import ceil_div
from gelite.formats.onnx.definition import Results, definition
from gelite.formats.onnx.idioms import (
    along,
    count_to,
    moved,
    over_rows,
    plus,
    reshaped,
    scalar,
    size_of,
    sliced,
)
from gelite.formats.onnx.lowering import MICROSOFT
from gelite.formats.onnx.values import dtype_of
from gelite.formats.onnx.writing import Value, constant, emit


def _spread(values: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or a zero point as float32, shaped to broadcast against `x`."""
    values = values.astype(float32)
    if values.spec.size == 1:
        return scalar(values)
    if block_size:
        return emit.Gather(values, count_to(size_of(x, axis)) / block_size, axis=axis)
    return along(values, axis, x.rank)


@definition("QuantizeLinear")
@definition("QuantizeLinear", domain=MICROSOFT)
def quantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    dtype = dtype_of(output_dtype) if output_dtype else zero.dtype if zero else uint8
    if dtype.kind not in "iu":
        raise UnsupportedError(f"atc's opsets have no tensors of type {dtype.name}")
    exact = dtype_of(precision) if precision else scale.dtype if is_float(scale.dtype) else float32
    scaled = x.astype(exact) / _spread(scale, x, axis, block_size).astype(exact)
    whole = plus(emit.Round(scaled.astype(float32)), zero and _spread(zero, x, axis, block_size))
    return emit.Clip(whole, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


@definition("DequantizeLinear")
@definition("DequantizeLinear", domain=MICROSOFT)
def dequantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    wide = x.astype(float32)
    centred = wide - _spread(zero, x, axis, block_size) if zero else wide
    y = centred * _spread(scale, x, axis, block_size)
    return y.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


@definition("DynamicQuantizeLinear")
def quantize_dynamically(x: Value) -> Results:
    low = emit.Min(emit.ReduceMin(x, keepdims=0), 0.0)
    high = emit.Max(emit.ReduceMax(x, keepdims=0), 0.0)
    scale = emit.Where(high > low, (high - low) / 255.0, 1.0)
    zero = emit.Round(-low / scale).astype(uint8)
    return quantize(x, scale, zero), scale, zero


def _centred(x: Value, zero: Value | None, dtype: DType, axis: int) -> Value:
    """`x - zero`, where a vector of zero points lies along `axis`."""
    if zero is None:
        return x.astype(dtype)
    return x.astype(dtype) - _by_axis(zero.astype(dtype), x, axis)


def _by_axis(values: Value, x: Value, axis: int) -> Value:
    if values.spec.size == 1:
        return scalar(values)
    return along(values, axis, x.rank) if values.rank == 1 else values


@definition("MatMulInteger")
def integer_product(
    a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    return _centred(a, a_zero, int32, -2) @ _centred(b, b_zero, int32, -1)


@definition("ConvInteger")
def integer_convolution(
    x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None, **window: Any
) -> Value:
    """ONNX's Conv takes no integers. float32 holds each sum up to 2^24."""
    sums = emit.Conv(_centred(x, x_zero, float32, 1), _centred(w, w_zero, float32, 0), **window)
    return emit.Round(sums).astype(int32)


def _requantised(sums: Value, factor: Value, scale: Value, zero: Value) -> Value:
    scaled = sums.astype(float32) * (factor.astype(float32) / scalar(scale).astype(float32))
    return quantize(scaled, constant(1.0), zero)


@definition("QLinearMatMul")
def quantised_product(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    factor = _by_axis(a_scale, a, -2).astype(float32) * b_scale.astype(float32)
    return _requantised(integer_product(a, b, a_zero, b_zero), factor, scale, zero)


@definition("QLinearConv")
def quantised_convolution(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    **window: Any,
) -> Value:
    sums = plus(
        integer_convolution(x, w, x_zero, w_zero, **window), bias and along(bias, 1, w.rank)
    )
    return _requantised(sums, scalar(x_scale) * _by_axis(w_scale, w, 1), scale, zero)


@definition("QGemm", domain=MICROSOFT)
def quantised_gemm(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a, b = (moved(x, 0, 1) if swapped else x for x, swapped in ((a, transA), (b, transB)))
    sums = plus(emit.MatMulInteger(a, b, a_zero, b_zero), c)
    y = sums.astype(float32) * (scalar(a_scale) * b_scale * alpha)
    return emit.QuantizeLinear(y, y_scale, y_zero or constant(0, a.dtype)) if y_scale else y


@definition("MatMulIntegerToFloat", domain=MICROSOFT)
def integer_product_to_float(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    sums = emit.MatMulInteger(a, b, a_zero, b_zero).astype(float32)
    y = sums * (a_scale.astype(float32) * b_scale.astype(float32))
    return plus(y, bias and bias.astype(float32)).astype(a_scale.dtype)


@definition("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_product(
    a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None
) -> Value:
    stored, scale, zero = emit.outputs(3, "DynamicQuantizeLinear", a)
    return integer_product_to_float(stored, b, scale, b_scale, zero, b_zero, bias)


def _on_reals(work: Callable[..., Value], count: int, inputs: Sequence[Value | None]) -> Value:
    """`work`, on `count` quantised tensors that each come with their scale and zero point. The
    scale and zero point of the result follow."""
    if len(inputs) > 3 * count + 2:
        raise FormatError(f"there are {3 * count + 2} inputs at most, got {len(inputs)}")
    *given, scale, zero = (inputs[at] if at < len(inputs) else None for at in range(3 * count + 2))
    if not (given[0] and scale and all(given[::3] + given[1::3])):
        raise FormatError("each quantised input is required, and so is every scale")
    reals = [emit.DequantizeLinear(*given[at : at + 3]) for at in range(0, len(given), 3)]
    return emit.QuantizeLinear(work(*reals), scale, zero or constant(0, given[0].dtype))


@definition("QLinearAdd", domain=MICROSOFT)
def quantised_add(*inputs: Value | None) -> Value:
    return _on_reals(emit.Add, 2, inputs)


@definition("QLinearMul", domain=MICROSOFT)
def quantised_mul(*inputs: Value | None) -> Value:
    return _on_reals(emit.Mul, 2, inputs)


@definition("QLinearWhere", domain=MICROSOFT)
def quantised_where(condition: Value, *inputs: Value | None) -> Value:
    return _on_reals(partial(emit.Where, condition), 2, inputs)


@definition("QLinearConcat", domain=MICROSOFT)
def quantised_concat(scale: Value, zero: Value, *inputs: Value | None, axis: int) -> Value:
    count = max(len(inputs) // 3, 1)
    return _on_reals(partial(emit.Concat, axis=axis), count, [*inputs, scale, zero])


@definition("QLinearSigmoid", domain=MICROSOFT)
def quantised_sigmoid(*inputs: Value | None) -> Value:
    return _on_reals(emit.Sigmoid, 1, inputs)


@definition("QLinearLeakyRelu", domain=MICROSOFT)
def quantised_leaky_relu(*inputs: Value | None, alpha: float = 0.01) -> Value:
    return _on_reals(partial(emit.LeakyRelu, alpha=alpha), 1, inputs)


@definition("QLinearSoftmax", domain=MICROSOFT)
def quantised_softmax(*inputs: Value | None, opset: int, axis: int = -1) -> Value:
    def softmax(x: Value) -> Value:
        return emit.Softmax(x, axis=axis) if opset >= 13 else over_rows("Softmax", x, axis)

    return _on_reals(softmax, 1, inputs)


def _pooled(type: str, inputs: Sequence[Value | None], channels_last: int, **window: Any) -> Value:
    def pool(x: Value) -> Value:
        y = emit(type, moved(x, -1, 1) if channels_last else x, **window)
        return moved(y, 1, -1) if channels_last else y

    return _on_reals(pool, 1, inputs)


@definition("QLinearAveragePool", domain=MICROSOFT)
def quantised_pool(*inputs: Value | None, channels_last: int = 0, **window: Any) -> Value:
    return _pooled("AveragePool", inputs, channels_last, **window)


@definition("QLinearGlobalAveragePool", domain=MICROSOFT)
def quantised_global_pool(*inputs: Value | None, channels_last: int = 0) -> Value:
    return _pooled("GlobalAveragePool", inputs, channels_last)


@definition("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_lstm(x: Value, w: Value, r: Value, *inputs: Value | None, **attrs: Any) -> Results:
    """The inputs and states stay in float32, where ONNX Runtime rounds them to 8 bits."""
    others, parameters = inputs[:5], [each for each in inputs[5:] if each]
    if len(parameters) != 4 or len(inputs) != 9:
        raise FormatError("the scales and zero points of W and R must be inputs 8 to 11")

    def restored(stored: Value, *parameters: Value) -> Value:
        scale, zero = (
            reshaped(each, [stored.dims[0], 1, -1]).astype(float32) for each in parameters
        )
        return moved((stored.astype(float32) - zero) * scale, 1, 2)

    weights = restored(w, *parameters[:2]), restored(r, *parameters[2:])
    return emit.outputs(3, "LSTM", x, *weights, *others, **attrs)


@definition("MatMulNBits", domain=MICROSOFT)
def product_with_packed_weights(
    a: Value,
    b: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Value:
    if groups or bits not in (2, 4, 8):
        raise UnsupportedError(f"gelite supports 2, 4 or 8 bits and no g_idx, got {bits} bits")
    blocks = ceil_div(K, block_size)

    def unpacked(stored: Value) -> Value:
        shifted = emit.BitShift(reshaped(stored, [N, -1, 1]), range(0, 8, bits), direction="RIGHT")
        return reshaped(emit.BitwiseAnd(shifted, 2**bits - 1), [N, -1])

    if zeros is not None and zeros.dtype == uint8:
        zeros = sliced(unpacked(zeros), 0, blocks, 1)
    zero = reshaped(zeros, [N, blocks, 1]).astype(float32) if zeros else 2.0 ** (bits - 1)
    centred = reshaped(unpacked(b), [N, blocks, block_size]).astype(float32) - zero
    weights = reshaped(centred * reshaped(scales, [N, blocks, 1]).astype(float32), [N, -1])
    return plus(a @ moved(sliced(weights, 0, K, 1).astype(a.dtype), 0, 1), bias)
