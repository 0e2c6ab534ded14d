"""Conversions between element types."""

import ml_dtypes

from gelite.core.data.nibbles import bit_width
from gelite.core.dtypes import DType, float32, float64, int4, int32, is_float, string
from gelite.core.errors import ArgumentTypeError, UnsupportedError
from gelite.core.tracing import Traced, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.formats.onnx.values import dtype_of


def converted(x: Traced, dtype: DType, saturate: int) -> Traced:
    if x.dtype != dtype and string in (x.dtype, dtype):
        raise UnsupportedError("gelite does not convert to or from strings")
    if saturate and x.dtype != dtype and is_float(dtype) and dtype.itemsize == 1:
        largest = float(ml_dtypes.finfo(dtype).max)
        x = op.ClipByValue(x if x.dtype == float64 else x.astype(float32), -largest, largest)
    return x.astype(dtype)


def _cast(x: Traced, dtype: DType, saturate: int) -> Traced:
    wraps = dtype == int4 and is_float(x.dtype)  # as ONNX's test cases have it
    return converted(x.astype(int32) if wraps else x, dtype, saturate)


# `round_mode` is for float8e8m0 alone, which `dtype_of` refuses.
@lowering("Cast")
def cast(
    node: OnnxNode, x: Traced, *, to: int, saturate: int = 1, round_mode: str = "up"
) -> Traced:
    """Not to or from strings."""
    return _cast(x, dtype_of(to), saturate)


@lowering("CastLike")
def cast_like(
    node: OnnxNode, x: Traced, like: Traced, *, saturate: int = 1, round_mode: str = "up"
) -> Traced:
    """Not to or from strings."""
    return _cast(x, like.dtype, saturate)


@lowering("BitCast")
def bit_cast(node: OnnxNode, x: Traced, *, to: int) -> Traced:
    dtype = dtype_of(to)
    if bit_width(dtype) != bit_width(x.dtype):
        raise ArgumentTypeError(f"to must be as wide as {x.dtype.name}, got {dtype.name}")
    return op.Bitcast(x, type=dtype)
