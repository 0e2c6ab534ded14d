"""Products of float activations and quantised weights."""

from typing import Any

import numpy as np

from gelite.core.data import nibbles
from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.domains import ANY, Bounds, Situation, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    FLOAT4S,
    FLOAT8S,
    HALVES,
    Array,
    computable,
    float16,
    float32,
    float64,
    int32,
    uint64,
)
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import ceil_div, dims_agree, require_rank, shapes_agree
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.quant.packed_scales import OFFSETS
from gelite.ops.quant.products import is_per_column
from gelite.ops.quant.quantisers import NARROW

PER_WORD = 8  # int4 values in an int32
WEIGHT_DTYPES = (*NARROW, int32)
WEIGHT_SCALES = Bounds(ANY, (0.005, 0.05))


def any_nibbles(s: Situation) -> Bounds | None:
    """The domain of weights: an int32 is eight of them."""
    return whole(-(2**31), 2**31 - 1) if s.dtype == int32 else None


def weight_columns(weight: TensorSpec, depth: int, transposed: bool) -> int:
    """The N of a matrix of weights, which may be packed along either axis."""
    require_rank("weight", weight, 2)
    rows, columns = weight.shape[::-1] if transposed else weight.shape
    is_packed = weight.dtype == int32
    if is_packed and UNKNOWN in (rows, depth):
        return UNKNOWN
    if dims_agree(rows, depth):
        return columns * PER_WORD if is_packed and columns != UNKNOWN else columns
    if is_packed and rows * PER_WORD == depth:
        return columns
    packed = f", or an eighth as many that hold {PER_WORD} each" * is_packed
    raise ArgumentError(
        f"weight must have as many {'columns' if transposed else 'rows'} as x has terms in a row, "
        f"{depth}{packed}, got shape {weight.shape}"
    )


def is_flipped(shape: Shape, transposed: bool, group_size: int) -> bool:
    """Whether scales or offsets have their columns first. Without groups, `[1, N]` never has."""
    return transposed and len(shape) == 2 and (group_size > 0 or shape[0] != 1)


def require_per_group(
    name: str, spec: TensorSpec, depth: int, columns: int, group_size: int, transposed: bool
) -> None:
    shape = spec.shape[::-1] if is_flipped(spec.shape, transposed, group_size) else spec.shape
    groups = 1 if group_size == 0 else UNKNOWN if depth == UNKNOWN else ceil_div(depth, group_size)
    if not (is_per_column(shape, columns) or shapes_agree(shape, (groups, columns))):
        matrix = (columns, groups) if transposed else (groups, columns)
        raise ArgumentError(
            f"{name} must have shape (1,), ({columns},) or {matrix} for groups of "
            f"{group_size or depth} along K, got {spec.shape}"
        )


def require_bias(bias: TensorSpec | None, columns: int) -> None:
    if bias and not any(shapes_agree(bias.shape, x) for x in ((columns,), (1, columns))):
        raise ArgumentError(f"bias must have shape ({columns},), got {bias.shape}")


def dequantised(
    weight: Array, scale: Array, offset: Array | None, depth: int, group_size: int, transposed: bool
) -> Array:
    """The `[K, N]` matrix that the weights stand for, rounded to the dtype of `scale`."""

    def by_row(values: Array) -> Array:
        values = values.T if is_flipped(values.shape, transposed, group_size) else values
        if values.ndim == 2 and len(values) != 1:
            values = values[np.arange(depth) // group_size]
        return values.astype(float32)

    weight = weight.T if transposed else weight
    if weight.dtype == int32:
        rows, columns = weight.shape
        if rows == depth:
            weight = nibbles.unpacked(weight).reshape(depth, columns * PER_WORD)
        else:
            weight = nibbles.unpacked(weight.T).reshape(columns, depth).T
    w = computable(weight).astype(float32)
    if offset is not None:
        w += by_row(offset)
        w = w.astype(float16).astype(float32) if scale.dtype == float16 else w
    rounded: Array = (w * by_row(scale)).astype(scale.dtype)
    return rounded


def float_product(x: Array, w: Array, bias: Array | None) -> Array:
    y: Array = x.astype(float64, order="C") @ w.astype(float64, order="C")
    return y if bias is None else y + bias.astype(float64)


def _weight_quant_infer(
    x: TensorSpec,
    weight: TensorSpec,
    scale: TensorSpec,
    offset: TensorSpec | None,
    quant_scale: TensorSpec | None,
    quant_offset: TensorSpec | None,
    bias: TensorSpec | None,
    *,
    transpose_x: bool,
    transpose_weight: bool,
    antiquant_group_size: int,
    **_: Any,
) -> TensorSpec:
    for name, given in (("quant_scale", quant_scale), ("quant_offset", quant_offset)):
        if given is not None:
            raise UnsupportedError(f"{name} must be left out, as gelite cannot quantise the result")
    require_rank("x", x, 2)
    rows, depth = x.shape[::-1] if transpose_x else x.shape
    columns = weight_columns(weight, depth, transpose_weight)
    for name, given in (("antiquant_scale", scale), ("antiquant_offset", offset)):
        if given is not None:
            require_per_group(name, given, depth, columns, antiquant_group_size, transpose_weight)
    require_bias(bias, columns)
    return x.with_shape((rows, columns))


@operator(
    "WeightQuantBatchMatmulV2",
    inputs=[
        Input("x", HALVES),
        Input("weight", (*WEIGHT_DTYPES, *FLOAT8S, *FLOAT4S), domain=any_nibbles),
        Input("antiquant_scale", like="x", domain=WEIGHT_SCALES),
        Input("antiquant_offset", like="x", optional=True, domain=OFFSETS),
        Input("quant_scale", (float32, uint64), optional=True),
        Input("quant_offset", (float32,), optional=True),
        Input("bias", like="x", also=(float32,), optional=True),
    ],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("transpose_x", Kind.BOOL, False),
        Attr("transpose_weight", Kind.BOOL, False),
        Attr("antiquant_group_size", Kind.INT, 0, at_least(0)),
        Attr("dtype", Kind.INT, -1, one_of(-1)),
        Attr("inner_precise", Kind.INT, 0),
    ],
    infer=_weight_quant_infer,
    widen=False,
    choices=[
        "The K of `x` tells along which axis an int32 `weight` is packed.",
        "`inner_precise` permits less accuracy, and gelite keeps all of it.",
    ],
    grade=Grade.CONFIRMED,
)
def weight_quant_matmul(
    x: Array,
    weight: Array,
    antiquant_scale: Array,
    antiquant_offset: Array | None,
    quant_scale: None,
    quant_offset: None,
    bias: Array | None,
    *,
    transpose_x: bool,
    transpose_weight: bool,
    antiquant_group_size: int,
    dtype: int,
    inner_precise: int,
) -> Array:
    """`x @ w + bias`, where `w = (weight + antiquant_offset) * antiquant_scale`.

    `w` is rounded to the dtype of `x`, as in float16 is the sum inside it. `weight` is `[K, N]`,
    or int4 values packed in an int32 `[K, N/8]` or `[K/8, N]`. Scales and offsets have one element,
    one for each column, or a row for each `antiquant_group_size` rows of the weights; they are
    transposed with them. `quant_scale` and `quant_offset` are refused.

    >>> ops.WeightQuantBatchMatmulV2(np.float16([[1, 2]]), np.int8([[3], [4]]), [0.5], [1.0])
    array([[7.]], dtype=float16)
    """
    x = x.T if transpose_x else x
    layout = (x.shape[1], antiquant_group_size, transpose_weight)
    return float_product(x, dequantised(weight, antiquant_scale, antiquant_offset, *layout), bias)
