"""Quantisation, and products of quantised tensors, which are exact in int32."""

from typing import Any

import numpy as np

from gelite.core.dtypes import DType, float32, int8, int32, is_float, uint8
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.rules import ceil_div, normalize_axis, require_shape
from gelite.core.tensor_spec import UNKNOWN
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import MICROSOFT, OnnxNode, lowering
from gelite.formats.onnx.lowerings.casts import converted
from gelite.formats.onnx.lowerings.convolution import convolved
from gelite.formats.onnx.values import dtype_of
from gelite.graph.frontend.sizes import (
    as_tensor,
    axes_from,
    count_to,
    flat,
    per_channel,
    quotient,
    scalar,
    size_of,
    sizes_of,
    vector,
)
from gelite.ops.operands import with_dim
from gelite.ops.quant.blocks import BLOCK_SIZES


def _spread(x: Traced, values: Traced, axis: int, block_size: int) -> Traced:
    """A scale or a zero point, shaped to broadcast against `x`."""
    if block_size < 0:
        raise ArgumentError(f"block_size must not be negative, got {block_size}")
    if values.spec.size == 1:
        return scalar(values)
    if x.ranked and values.ranked:
        wanted = size = x.dims[normalize_axis(axis, x.rank)]
        if block_size and size != UNKNOWN:
            wanted = ceil_div(size, block_size)
        shape = with_dim(x.dims, normalize_axis(axis, x.rank), wanted) if block_size else (wanted,)
        require_shape("a scale or zero point", values.spec, shape, to_match="x and block_size")
    if block_size:
        return op.GatherV2(values, op.FloorDiv(count_to(size_of(x, axis)), block_size), axis)
    if values.rank != 1:
        raise ArgumentError(f"without block_size, a scale must be a vector, got {values.dims}")
    return per_channel(values, x.rank, axis)


def _is_zero(x: Traced | None) -> bool:
    return x is None or (x.value is not None and not x.value.astype(float32).any())


def quantised(scaled: Traced, zero: Traced | None, dtype: DType, saturate: int = 1) -> Traced:
    """From values that have been divided by their scale."""
    wide = scaled.astype(float32) if scaled.dtype.itemsize < 4 else scaled
    whole = wide if is_float(dtype) else op.Round(wide)
    if zero is not None and not _is_zero(zero):
        whole += zero.astype(whole.dtype)
    return converted(whole, dtype, saturate)  # to an integer, GE's Cast saturates


def dequantised(x: Traced, scale: Traced, zero: Traced | None = None) -> Traced:
    wide = x.astype(float32)
    centred = wide if zero is None or _is_zero(zero) else wide - zero.astype(float32)
    return centred * scale.astype(float32)


@lowering("QuantizeLinear")
@lowering("QuantizeLinear", domain=MICROSOFT)
def quantize(
    node: OnnxNode,
    x: Traced,
    scale: Traced,
    zero: Traced | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Traced:
    dtype = dtype_of(output_dtype) if output_dtype else zero.dtype if zero else uint8
    if zero and zero.dtype != dtype:
        raise ArgumentTypeError(f"y_zero_point must be {dtype.name}, got {zero.dtype.name}")
    exact = dtype_of(precision) if precision else scale.dtype if is_float(scale.dtype) else float32
    scaled = x.astype(exact) / _spread(x, scale.astype(exact), axis, block_size)
    return quantised(scaled, zero and _spread(x, zero, axis, block_size), dtype, saturate)


@lowering("DequantizeLinear")
@lowering("DequantizeLinear", domain=MICROSOFT)
def dequantize(
    node: OnnxNode,
    x: Traced,
    scale: Traced,
    zero: Traced | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Traced:
    y = dequantised(
        x, _spread(x, scale, axis, block_size), zero and _spread(x, zero, axis, block_size)
    )
    return y.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


@lowering("DynamicQuantizeLinear")
def quantize_dynamically(node: OnnxNode, x: Traced) -> list[Traced]:
    """A tensor of zeros gets the scale 1, as in ONNX Runtime."""
    everywhere = axes_from(x, 0)
    low = op.Minimum(op.ReduceMin(x, everywhere), 0)
    high = op.Maximum(op.ReduceMax(x, everywhere), 0)
    scale = op.SelectV2(high > low, (high - low) / 255, 1)
    zero = op.Round(-low / scale).astype(uint8)
    return [quantised(x / scale, zero, uint8), scale, zero]


def _signed(x: Traced, zero: Traced | None) -> tuple[Traced, Traced | None]:
    """The int8 values, and the int32 zero point or None for 0, that stand for the same numbers."""
    if x.dtype not in (int8, uint8) or (zero and zero.dtype != x.dtype):
        got = " and ".join(each.dtype.name for each in (x, zero) if each)
        raise ArgumentTypeError(f"a factor and its zero point must be int8 or uint8, got {got}")
    point = constant(0, int32) if zero is None else zero.astype(int32)
    point = scalar(point) if point.spec.size == 1 else point
    middle = 128 * (x.dtype == uint8)
    known = 0 if zero is None else zero.value
    if middle:
        x, point = (x.astype(float32) - middle).astype(int8), point - middle
    return x, None if known is not None and np.all(known == middle) else point


def by_row(values: Traced) -> Traced:
    """A scale or a zero point of a left factor, where a vector has one entry a row."""
    if values.spec.size == 1:
        return scalar(values)
    return op.Unsqueeze(values, axes=[1]) if values.rank == 1 else values


@lowering("MatMulInteger")
def integer_product(
    node: OnnxNode,
    a: Traced,
    b: Traced,
    a_zero: Traced | None = None,
    b_zero: Traced | None = None,
) -> Traced:
    # (a - p)(b - q) = ab - p * sum(b) - (sum(a) - depth * p) * q
    (a, p), (b, q) = _signed(a, a_zero and by_row(a_zero)), _signed(b, b_zero)
    vectors = [axis for axis, x in ((-2, a), (-1, b)) if x.ranked and x.rank == 1]
    a = op.Unsqueeze(a, axes=[0]) if -2 in vectors else a
    b = op.Unsqueeze(b, axes=[1]) if -1 in vectors else b
    is_bias = bool(p and p.spec.size == 1 and b.ranked and b.rank == 2)
    shift = p and -p * op.ReduceSum(b.astype(int32), [-2], keep_dims=not is_bias)
    # At an unknown rank, the rule does not give the dtype.
    y = op.BatchMatMulV2(a, b, shift if is_bias else None).astype(int32)
    if shift and not is_bias:
        y += shift
    if q:
        sums = op.ReduceSum(a.astype(int32), [-1], keep_dims=True)
        y -= (sums - as_tensor(size_of(b, -2)).astype(int32) * p if p else sums) * q
    return op.Squeeze(y, axis=vectors) if vectors else y


def transposed_if(x: Traced, flag: int) -> Traced:
    """A factor of an integer Gemm, by its `transA` or `transB`."""
    return op.Transpose(x, (1, 0)) if flag else x


def _requantised(sums: Traced, factor: Traced, scale: Traced, zero: Traced) -> Traced:
    return quantised(
        sums.astype(float32) * (factor / scalar(scale).astype(float32)), scalar(zero), zero.dtype
    )


@lowering("QLinearMatMul")
def quantised_product(
    node: OnnxNode,
    a: Traced,
    a_scale: Traced,
    a_zero: Traced,
    b: Traced,
    b_scale: Traced,
    b_zero: Traced,
    y_scale: Traced,
    y_zero: Traced,
) -> Traced:
    """Of int8 and uint8."""
    columns = scalar(b_scale) if b_scale.spec.size == 1 else b_scale
    factor = by_row(a_scale).astype(float32) * columns.astype(float32)
    return _requantised(integer_product(node, a, b, a_zero, b_zero), factor, y_scale, y_zero)


@lowering("ConvInteger")
def integer_convolution(
    node: OnnxNode,
    x: Traced,
    weights: Traced,
    x_zero: Traced | None = None,
    w_zero: Traced | None = None,
    *,
    group: int = 1,
    **window: Any,
) -> Traced:
    # As MatMulInteger, on an image that is padded with its zero point.
    (x, p), (weights, q) = _signed(x, x_zero and scalar(x_zero)), _signed(weights, w_zero)
    rank, fill = weights.rank, p and p.astype(int8)
    centred = weights.astype(int32)
    if q:
        centred -= per_channel(q, rank, 0) if q.rank else q
    shift = p and -p * op.ReduceSum(centred, axes_from(weights, 1))
    y = convolved(x, weights, shift, fill, group=group, **window).astype(int32)
    if not q:
        return y
    ones = op.Fill(vector([group, *sizes_of(weights)[1:]]), np.int8(1))
    sums = convolved(x, ones, None, fill, group=group, **window).astype(int32)
    if group > 1:
        outputs = size_of(weights, 0)
        sums = op.GatherV2(sums, op.FloorDiv(count_to(outputs), quotient(outputs, group)), 1)
    return y - sums * (per_channel(q, rank) if q.rank else q)


@lowering("QLinearConv")
def quantised_convolution(
    node: OnnxNode,
    x: Traced,
    x_scale: Traced,
    x_zero: Traced,
    weights: Traced,
    w_scale: Traced,
    w_zero: Traced,
    y_scale: Traced,
    y_zero: Traced,
    bias: Traced | None = None,
    **window: Any,
) -> Traced:
    sums = integer_convolution(node, x, weights, x_zero, w_zero, **window)
    if bias:
        sums += per_channel(bias, weights.rank)
    factor = scalar(x_scale) * per_channel(flat(w_scale), weights.rank)
    return _requantised(sums, factor, y_scale, y_zero)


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
) -> Any:
    """In float32, whatever `accuracy_level` would permit. Weights of 4 and 8 bits stay as they are
    stored, and those of 2 are widened. Not `g_idx`."""
    if groups or bits not in (4, 8) or block_size not in BLOCK_SIZES or not a.ranked:
        return node.by_function_body()
    require_shape("A", a.spec, (*a.dims[:-1], K), to_match="K")
    blocks = ceil_div(K, block_size)
    if zeros is not None and zeros.dtype == uint8 and bits == 4:
        packed = op.Reshape(zeros, [N, -1, 1]).astype(float32)
        high = op.Floor(packed / 16)
        pairs = op.Reshape(op.ConcatV2([packed - high * 16, high], 2, N=2), [N, -1])
        zeros = op.Slice(pairs, [0, 0], [N, blocks])
    by_block = (x and op.Reshape(x, [N, blocks]).astype(float32) for x in (scales, zeros))
    inputs = (
        a.astype(float32),
        op.Reshape(b, [N, blocks, -1]),
        *by_block,
        bias and bias.astype(float32),
    )
    return op("internal.BlockMatMul", *inputs, bits=bits, block_size=block_size).astype(a.dtype)
