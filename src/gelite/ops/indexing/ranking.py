"""The largest and smallest elements along an axis, and where they are."""

from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Kind, one_of
from gelite.core.dtypes import INDICES, REALS, Array, DType, compute_dtype, float16, int32, int64
from gelite.core.errors import ArgumentError
from gelite.core.operator import Grade
from gelite.core.registry import operator, variant
from gelite.core.rules import normalize_axis
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.operands import constant, index_input, one_int, unknown_dims, with_dim

_X = Input("x", REALS)
_DTYPE = Attr("dtype", Kind.TYPE, int64, one_of(*INDICES))
_SORTED = Attr("sorted", Kind.BOOL, True)
_DIM = Attr("dim", Kind.INT, -1)
_LARGEST = Attr("largest", Kind.BOOL, True)


def _require_indexable(size: int, dtype: DType) -> None:
    if size - 1 > np.iinfo(dtype).max:
        raise ArgumentError(f"x must have an axis that {dtype.name} can index, got size {size}")


def _comparable(x: Array) -> Array:
    return x.astype(compute_dtype(x.dtype), copy=False)


def _arg_infer(x: TensorSpec, dimension: TensorSpec, *, dtype: DType) -> TensorSpec:
    if dimension.value is None:
        return TensorSpec(unknown_dims(x.rank - 1), dtype)
    axis = normalize_axis(one_int("dimension", dimension), x.rank, "dimension")
    if x.shape[axis] == 0:
        raise ArgumentError(f"x must not be empty along axis {axis}, got shape {x.shape}")
    _require_indexable(x.shape[axis], dtype)
    return TensorSpec(with_dim(x.shape, axis), dtype)


_ARG: dict[str, Any] = {
    "inputs": [_X, index_input("dimension")],
    "outputs": [Output("y", INDICES)],
    "attrs": [_DTYPE],
    "infer": _arg_infer,
    "widen": False,
}


@operator("ArgMaxV2", **_ARG, grade=Grade.PEER)
def arg_max(x: Array, dimension: Array, *, dtype: DType) -> Any:
    """The position along `dimension` of the first maximum, or of the first NaN."""
    return _comparable(x).argmax(dimension.item())


@operator("ArgMin", **_ARG, grade=Grade.PEER)
def arg_min(x: Array, dimension: Array, *, dtype: DType) -> Any:
    """The position along `dimension` of the first minimum, or of the first NaN."""
    return _comparable(x).argmin(dimension.item())


@variant(
    "ArgMaxD",
    of="ArgMaxV2",
    inputs=[_X],
    outputs=[Output("y", (int32,))],
    attrs=[Attr("dimension", Kind.INT), _DTYPE],
    choices=["`y` is int32 whatever `dtype` says, as the prototype allows nothing else."],
)
def _arg_max_d(x: TensorSpec, *, dimension: int, dtype: DType) -> Any:
    """ArgMaxV2, with `dimension` given by attribute."""
    return [x, constant("dimension", dimension)], {"dtype": int32}


def _top_k_infer(
    x: TensorSpec, k: TensorSpec, *, dim: int, **_: bool
) -> tuple[TensorSpec, TensorSpec]:
    axis = normalize_axis(dim, x.rank, "dim")
    size, count = x.shape[axis], UNKNOWN
    _require_indexable(size, int32)
    if k.value is not None and ((count := one_int("k", k)) < 0 or count > size != UNKNOWN):
        raise ArgumentError(
            f"k must lie between 0 and the size of axis {axis}, {size}, got {count}"
        )
    shape = with_dim(x.shape, axis, count)
    return x.with_shape(shape), TensorSpec(shape, int32)


@operator(
    "TopKV2",
    inputs=[_X, index_input("k")],
    outputs=[Output("values", like="x"), Output("indices", (int32,))],
    attrs=[_SORTED, _DIM, _LARGEST],
    infer=_top_k_infer,
    widen=False,
    choices=["The result is in order, whatever `sorted` says."],
    grade=Grade.PEER,
)
def top_k(x: Array, k: Array, *, sorted: bool, dim: int, largest: bool) -> tuple[Array, Array]:
    """The `k` largest elements along `dim`, or without `largest` the smallest, and their positions.

    NaN ranks above every number, and equal elements keep their order.

    >>> ops.TopKV2([5.0, np.nan, 8.0, 8.0], 3).indices
    array([1, 2, 3], dtype=int32)
    """
    rows = _comparable(np.moveaxis(x, dim, -1))
    if largest:
        # A stable ascending sort of the reversed row, read backwards, keeps ties in order.
        order = rows.shape[-1] - 1 - rows[..., ::-1].argsort(kind="stable")[..., ::-1]
    else:
        order = rows.argsort(kind="stable")
    indices = np.moveaxis(order[..., : k.item()], -1, dim)
    return np.take_along_axis(x, indices, dim), indices


@variant("TopK", of="TopKV2", attrs=[_SORTED, _LARGEST, _DIM])
def _top_k_v1(*inputs: TensorSpec, **attrs: Any) -> Any:
    """TopKV2 under its earlier name."""
    return inputs, attrs


@variant(
    "TopKD",
    of="TopKV2",
    inputs=[_X, Input("assist_seq", (float16,))],
    attrs=[Attr("k", Kind.INT), _SORTED, _DIM, _LARGEST],
)
def _top_k_d(x: TensorSpec, assist_seq: TensorSpec, *, k: int, **attrs: Any) -> Any:
    """TopKV2, with `k` given by attribute. `assist_seq`, the device's index table, is not read."""
    return [x, constant("k", k)], attrs
