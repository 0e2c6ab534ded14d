"""AMCT's deploy models: AscendQuant, a standard layer on integers, and AscendDequant.

A layer acts on `q - offset`, and only the AscendQuant before it states that offset.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gelite.core.dtypes import float16, float32, ge_number, int4, int8, int32, uint32, uint64
from gelite.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from gelite.core.rules import require_shape
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import LOWERINGS, OnnxNode, lowering
from gelite.formats.onnx.lowerings.quantisation import (
    integer_convolution,
    integer_product,
    transposed_if,
)
from gelite.graph.frontend.sizes import per_channel
from gelite.graph.model.ir import CONSTANT_TYPES

_NARROW = {"INT8": int8, "INT4": int4}
_FLOATS = {0: float32, 1: float16}


@lowering("AscendQuant")
def quantise(
    node: OnnxNode, x: Traced, *, scale: float, offset: float, dst_type: str = "INT8"
) -> Traced:
    if dst_type not in _NARROW:
        raise UnsupportedError(f"dst_type must be INT8 or INT4, got {dst_type!r}")
    return op.AscendQuant(x, scale=scale, offset=offset, dst_type=ge_number(_NARROW[dst_type]))


@lowering("AscendAntiQuant")
def antiquantise(
    node: OnnxNode, x: Traced, *, scale: float, offset: float, dtype: int = 0
) -> Traced:
    return op.AscendAntiQuant(x, scale=scale, offset=-offset, dtype=dtype)


@lowering("AscendDequant")
def dequantise(node: OnnxNode, x: Traced, words: Traced, *, dtype: int = 0) -> Traced:
    if dtype not in _FLOATS:
        raise ArgumentError(f"dtype must be 0 for float32 or 1 for float16, got {dtype}")
    # Not GE's operator, which reads only as much of a scale as a device does.
    if words.value is None or words.dtype != uint64:
        raise ArgumentTypeError("the scales must be a constant of type uint64")
    packed = words.value.ravel()
    if np.any(packed >> 32 & 0xFF):
        raise UnsupportedError("the scales hold offsets of the weights, which must be 0")
    scales = packed.astype(uint32).view(float32)
    if scales.size != 1:
        require_shape("the scales", constant(scales).spec, x.dims[1:2], to_match="x's channels")
    shape = () if scales.size == 1 else (-1, *[1] * (x.rank - 2))
    return (x.astype(float32) * constant(scales.reshape(shape))).astype(_FLOATS[dtype])


def integer_layer(node: OnnxNode) -> Callable[..., Traced] | None:
    """The lowering of `node`, if it is a standard layer that AMCT has put on integers."""
    x = node.inputs[0] if node.inputs else None
    if node.domain or not _is_narrow(x):
        return None
    if node.type == "Pad":
        return _pad if _offsets(x) else None
    return _LAYERS.get(node.type)


def _is_narrow(x: Any) -> bool:
    return isinstance(x, Traced) and x.dtype in _NARROW.values()


def _offsets(x: Any) -> set[float]:
    """Those of the AscendQuant nodes from which the integers of `x` come."""
    found, seen, pending = set(), {x}, [x]
    while pending:
        draft = pending.pop().producer
        if draft.node.type == "AscendQuant":
            found.add(draft.node.attrs["offset"])
        earlier = set(filter(_is_narrow, draft.inputs)) - seen
        seen |= earlier
        pending += earlier
    return found


def _with_zero(x: Traced) -> tuple[Traced, Traced]:
    """`x` as int8, and the int8 that stands for 0 in it."""
    if not _is_narrow(x):
        raise ArgumentTypeError(f"both factors must be int8 or int4, got {x.dtype.name}")
    offsets = {0.0} if x.producer.node.type in CONSTANT_TYPES else _offsets(x)
    if len(offsets) != 1:
        raise UnsupportedError(
            "an int8 input needs one AscendQuant before it, which states its offset; "
            "if the model is cut, keep that node"
        )
    (offset,) = offsets
    if offset not in range(-128, 128):
        raise ArgumentError(f"the offset of its AscendQuant must be an int8, got {offset}")
    return x.astype(int8), constant(int(offset), int8)


def _centred(x: Traced) -> Traced:
    values, zero = _with_zero(x)
    return values.astype(float32) - zero.astype(float32)


def _plus(sums: Traced, bias: Traced | None) -> Traced:
    if bias and bias.dtype != int32:
        raise ArgumentTypeError(f"the bias of an int8 layer must be int32, got {bias.dtype.name}")
    return sums + bias if bias else sums


def _conv(
    node: OnnxNode, x: Traced, weights: Traced, bias: Traced | None = None, **window: Any
) -> Traced:
    (x, zero), (weights, weight_zero) = _with_zero(x), _with_zero(weights)
    sums = integer_convolution(node, x, weights, zero, weight_zero, **window)
    return _plus(sums, bias and per_channel(bias, weights.rank))


def _conv_transpose(
    node: OnnxNode, x: Traced, weights: Traced, bias: Traced | None = None, **window: Any
) -> Traced:
    # float32 holds each sum up to 2^24, and AscendDequant keeps no more of a larger one.
    sums = LOWERINGS["", "ConvTranspose"](node, _centred(x), _centred(weights), **window)
    return _plus(op.Round(sums).astype(int32), bias and per_channel(bias, weights.rank))


def _matmul(node: OnnxNode, a: Traced, b: Traced) -> Traced:
    (a, a_zero), (b, b_zero) = _with_zero(a), _with_zero(b)
    return integer_product(node, a, b, a_zero, b_zero)


def _gemm(
    node: OnnxNode,
    a: Traced,
    b: Traced,
    bias: Traced | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Traced:
    if alpha != 1 or (bias and beta != 1):
        raise UnsupportedError(f"on int8, alpha and beta must be 1, got {alpha} and {beta}")
    (a, a_zero), (b, b_zero) = _with_zero(a), _with_zero(b)
    a, b = transposed_if(a, transA), transposed_if(b, transB)
    return _plus(integer_product(node, a, b, a_zero, b_zero), bias)


def _average_pool(node: OnnxNode, x: Traced, **window: Any) -> Traced:
    """The mean is not rounded to an integer; whether a device rounds it is unknown."""
    return LOWERINGS["", node.type](node, _centred(x), **window)  # type: ignore[no-any-return]


def _pad(
    node: OnnxNode,
    x: Traced,
    amounts: Traced | None = None,
    fill: Traced | None = None,
    axes: Traced | None = None,
    *,
    value: float = 0.0,
    **attrs: Any,
) -> Traced:
    if value or (fill and (fill.value is None or fill.value.any())):
        raise UnsupportedError("after AscendQuant, only a padding of 0 has a meaning")
    x, zero = _with_zero(x)
    return LOWERINGS["", "Pad"](node, x, amounts, zero, axes, **attrs)  # type: ignore[no-any-return]


_LAYERS: dict[str, Callable[..., Traced]] = {
    "AveragePool": _average_pool,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm": _gemm,
    "GlobalAveragePool": _average_pool,
    "MatMul": _matmul,
}
