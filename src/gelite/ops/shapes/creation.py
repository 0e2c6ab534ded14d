"""Operators that make a tensor from a shape and a few numbers."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import output_dims
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    ALL,
    BASIC,
    INDICES,
    INTEGERS,
    STORED,
    Array,
    DType,
    float32,
    int32,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    normalize_axis,
    require_one_element,
)
from gelite.core.sizes import array_of_sizes
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.elementwise.cast import cast
from gelite.ops.operands import constant_form, index_input, listed_shape, one_count
from gelite.ops.ports import attributes

_Y = Output("y", like="x")


def _shape_infer(x: TensorSpec, *, dtype: DType) -> TensorSpec:
    if any(dim > np.iinfo(dtype).max for dim in x.shape):
        raise ArgumentError(f"dtype must hold the dimensions {x.shape}, got {dtype.name}")
    return TensorSpec((x.rank,), dtype, array_of_sizes(x.shape, dtype) if x.known else None)


@operator(
    "Shape",
    inputs=[Input("x", ALL)],
    outputs=[Output("y", INDICES)],
    attrs=[Attr("dtype", Kind.TYPE, int32, one_of(*INDICES))],
    infer=_shape_infer,
    shape_only=True,
    widen=False,
    grade=Grade.PEER,
)
def shape_of(x: Array, *, dtype: DType) -> Array:
    """The dimensions of `x`, as a vector."""
    return np.array(x.shape, dtype)


@operator(
    "ZerosLike",
    inputs=[Input("x", STORED)],
    outputs=[_Y],
    widen=False,
    shape_only=True,
    grade=Grade.PEER,
)
def zeros_like(x: Array) -> Array:
    """Zeros, with the shape and dtype of `x`."""
    return np.zeros(x.shape, x.dtype)


@operator(
    "OnesLike",
    inputs=[Input("x", BASIC)],
    outputs=[_Y],
    widen=False,
    shape_only=True,
    grade=Grade.PEER,
)
def ones_like(x: Array) -> Array:
    """Ones, with the shape and dtype of `x`."""
    return np.ones(x.shape, x.dtype)


def _fill_infer(dims: TensorSpec, value: TensorSpec) -> TensorSpec:
    require_one_element("value", value)
    return value.with_shape(listed_shape("dims", dims))


@operator(
    "Fill",
    inputs=[index_input("dims", domain=output_dims()), Input("value", ALL)],
    outputs=[Output("y", like="value")],
    infer=_fill_infer,
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def fill(dims: Array, value: Array) -> Array:
    """A tensor of shape `dims` that is `value` everywhere. A scalar `dims` makes a vector."""
    return np.full(dims.ravel().tolist(), value.reshape(()))


constant_form("FillD", Attr("dims", Kind.INTS), of="Fill")


@variant(
    "Empty",
    of="Fill",
    inputs=[index_input("shape", domain=output_dims())],
    outputs=[Output("y", BASIC)],
    attrs=[Attr("dtype", Kind.TYPE, int32, one_of(*BASIC)), Attr("init", Kind.BOOL, False)],
    choices=["It holds zeros, whatever `init` says."],
)
def _empty(shape: TensorSpec, *, dtype: DType, init: bool) -> Any:
    """A tensor of `shape` and `dtype`, on whose contents a graph may rely only with `init`."""
    return [shape, np.zeros((), dtype)], {}


def _one_hot_infer(
    x: TensorSpec, depth: TensorSpec, on_value: TensorSpec, off_value: TensorSpec, *, axis: int
) -> TensorSpec:
    require_one_element("on_value", on_value)
    require_one_element("off_value", off_value)
    place = normalize_axis(axis, x.rank + 1)
    return on_value.with_shape((*x.shape[:place], one_count("depth", depth), *x.shape[place:]))


@operator(
    "OneHot",
    inputs=[
        Input("x", INTEGERS),
        index_input("depth"),
        Input("on_value", BASIC),
        Input("off_value", like="on_value"),
    ],
    outputs=[Output("y", like="on_value")],
    attrs=[Attr("axis", Kind.INT, -1)],
    infer=_one_hot_infer,
    widen=False,
    moves=True,
    grade=Grade.CONFIRMED,
)
def one_hot(x: Array, depth: Array, on_value: Array, off_value: Array, *, axis: int) -> Array:
    """For each index in `x`, `depth` values along `axis`: `on_value` there, `off_value` elsewhere.

    An index outside [0, depth) gives only `off_value`.
    """
    hot = np.moveaxis(x[..., None] == np.arange(depth.item()), -1, axis)
    return np.where(hot, on_value.reshape(()), off_value.reshape(()))


constant_form("OneHotD", Attr("depth", Kind.INT), of="OneHot")


@composed(
    "Fills",
    inputs=[Input("x", BASIC)],
    outputs=[_Y],
    attrs=attributes(value=float),
    infer=lambda x, **_: x.with_shape(x.shape),
    widen=False,
    grade=Grade.PEER,
)
def _fills(x: Traced, *, value: float) -> Traced:
    """A tensor like `x` that is `value` everywhere, converted as by Cast."""
    return op.Fill(list(x.shape), cast(np.array(value, float32), dst_type=x.dtype, truncate=False))
