"""The poolings of ONNX that GE's operators do not cover, and unpooling."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import NOT_NEGATIVE
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, Array, float32, int8, int64, is_float, uint8
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.rules import Ints, require_shape, shape_from_value
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.image.onnx_windows import (
    KERNEL_SHAPE,
    PADS,
    PLACEMENT,
    STRIDES,
    ge_pooling,
    per_axis,
    sweeps,
)
from gelite.ops.image.resampling import resampled
from gelite.ops.image.windows import Sweep, places_of, require_cells, tap_slices
from gelite.ops.indexing.indices import require_indices
from gelite.ops.operands import index_input

_X = Input("x", (*FLOATS, int8, uint8))
_WINDOW = [KERNEL_SHAPE, *PLACEMENT, Attr("ceil_mode", Kind.BOOL, False)]


def _pool_infer(
    x: TensorSpec, *, mode: str = "max", p: int = 2, count_include_pad: bool = False, **window: Any
) -> TensorSpec:
    if mode != "max" and not is_float(x.dtype):
        raise ArgumentTypeError(f"x must hold floats in mode {mode}, got {x.dtype.name}")
    require_cells("x", x.shape, x.shape[2:])
    return x.with_shape((*x.shape[:2], *places_of(sweeps(x.shape[2:], **window))))


def cells_of(along: Sweep) -> Array:
    """The cell under each tap at each place."""
    starts = np.arange(along.places) * along.stride - along.before
    return np.add.outer(starts, np.arange(along.taps) * along.dilation)


def window_weights(along: Sweep, count_include_pad: bool) -> Array:
    """The share of each tap in the mean at each place."""
    cells = cells_of(along)
    low, high = (-along.before, along.size + along.after) if count_include_pad else (0, along.size)
    counted = (cells >= low) & (cells < high) | (count_include_pad and along.dilation > 1)
    counts = counted.sum(axis=1, keepdims=True)
    return np.broadcast_to(1 / np.maximum(counts, 1), cells.shape)


@composed(
    "OnnxPool",
    inputs=[_X],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("mode", Kind.STRING, check=one_of("max", "average", "lp")),
        *_WINDOW,
        Attr("count_include_pad", Kind.BOOL, False),
        Attr("p", Kind.INT, 2, at_least(1)),
    ],
    infer=_pool_infer,
    choices=[
        "With `count_include_pad`, the cells that `ceil_mode` adds count only in a dilated window, "
        "where ONNX's test cases say so. Elsewhere they do not, as in PyTorch and ONNX Runtime."
    ],
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def pool(x: Traced, *, mode: str, p: int, count_include_pad: bool, **window: Any) -> Any:
    """ONNX's MaxPool, AveragePool or LpPool, by `mode`."""
    along = sweeps(x.shape[2:], **window)
    y = x if is_float(x.dtype) else x.astype(float32)
    ceil_mode = window["ceil_mode"] and not window["auto_pad"].startswith("SAME")
    if found := ge_pooling(along, mode, ceil_mode=ceil_mode, count_include_pad=count_include_pad):
        return op(found[0], y, **found[1])
    if mode == "lp":
        y = op.Pow(op.Abs(y), p)
    taps = {}
    for axis, each in enumerate(along, 2):
        means = window_weights(each, count_include_pad)
        taps[axis] = cells_of(each), {"average": means, "lp": np.ones(means.shape)}.get(mode)
    y = resampled(y, taps)
    return op.Pow(y, 1 / p) if mode == "lp" else y


@operator(
    "OnnxMaxPoolIndices",
    inputs=[_X],
    outputs=[Output("indices", (int64,))],
    attrs=[*_WINDOW, Attr("storage_order", Kind.INT, 0, one_of(0, 1))],
    infer=lambda x, storage_order, **window: _pool_infer(x, **window).with_dtype(int64),
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def max_pool_indices(x: Array, *, storage_order: int, **window: Any) -> Array:
    """Where in the flattened `x` the first maximum of each window lies.

    With `storage_order` 1, the cells of one channel are counted in column-major order.
    """
    along, cells_each = sweeps(x.shape[2:], **window), math.prod(x.shape[2:])
    numbers = np.arange(cells_each).reshape(x.shape[2:], order="F" if storage_order else "C")
    best = np.zeros((*x.shape[:2], *places_of(along)), x.dtype)
    found = np.full(best.shape, -1)
    for _, at, cells in tap_slices(along):
        seen, held, held_at = x[..., *cells], best[..., *at], found[..., *at]
        wins = (seen > held) | (held_at < 0) | (np.isnan(seen) & ~np.isnan(held))
        np.copyto(held, seen, where=wins)
        np.copyto(held_at, numbers[cells], where=wins)
    channels = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(along))
    return np.where(found < 0, -1, found + channels * cells_each)


def _unpooled_shape(shape: Shape, *, kernel_shape: Ints, strides: Ints, pads: Ints) -> Shape:
    rank = len(kernel_shape)
    if len(shape) != rank + 2:
        raise ArgumentError(f"x must have rank {rank + 2} to match kernel_shape, got shape {shape}")
    strides, pads = per_axis("strides", strides, rank, 1), per_axis("pads", pads, 2 * rank, 0)
    sizes = [
        UNKNOWN if size == UNKNOWN else max((size - 1) * stride + taps - sum(pads[i::rank]), 0)
        for i, (size, taps, stride) in enumerate(zip(shape[2:], kernel_shape, strides, strict=True))
    ]
    return (*shape[:2], *sizes)


def _unpool_infer(
    x: TensorSpec, indices: TensorSpec, output_shape: TensorSpec | None, **window: Any
) -> TensorSpec:
    require_shape("indices", indices, x.shape, to_match="x")
    shape = _unpooled_shape(x.shape, **window)
    if output_shape is None:
        return x.with_shape(shape)
    require_shape("output_shape", output_shape, (x.rank,), to_match="the rank of x")
    return x.with_shape(shape_from_value("output_shape", output_shape))


@operator(
    "OnnxMaxUnpool",
    inputs=[
        Input("x", FLOATS),
        Input("indices", (int64,), domain=NOT_NEGATIVE),
        index_input("output_shape", optional=True),
    ],
    outputs=[Output("y", like="x")],
    attrs=[KERNEL_SHAPE, STRIDES, PADS],
    infer=_unpool_infer,
    widen=False,
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def max_unpool(x: Array, indices: Array, output_shape: Array | None, **window: Any) -> Array:
    """Zeros, with each element of `x` at its place `indices` in the flattened result."""
    shape = _unpooled_shape(x.shape, **window) if output_shape is None else output_shape.tolist()
    y = np.zeros(shape, x.dtype)
    require_indices("indices", indices, y.size, from_end=False)
    y.put(indices, x)
    return y
