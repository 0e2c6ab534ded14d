"""The elements along an axis by rank: the extremes, the first few, or all, and where they are."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, dtype_attr, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ascending, index_into
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    INDICES,
    NUMBERS,
    REALS,
    Array,
    DType,
    bool_,
    compute_dtype,
    float16,
    int32,
    int64,
    uint8,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import normalize_axis, require_min_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.elementwise.declaration import COMPLEX_ORDER
from gelite.ops.indexing.indices import require_indexable, require_indices
from gelite.ops.operands import as_input, index_input, one_int, unknown_dims, with_dim

_X = Input("x", REALS)
_DTYPE = Attr("dtype", Kind.TYPE, int64, one_of(*INDICES))
_SORTED = Attr("sorted", Kind.BOOL, True)
_DIM = Attr("dim", Kind.INT, -1)
_LARGEST = Attr("largest", Kind.BOOL, True)


def _require_candidates(x: TensorSpec, axis: int, dtype: DType) -> None:
    if x.shape[axis] == 0:
        raise ArgumentError(f"x must not be empty along axis {axis}, got shape {x.shape}")
    require_indexable("x", (x.shape[axis],), dtype)


def _comparable(x: Array) -> Array:
    return x.astype(compute_dtype(x.dtype), copy=False)


def _arg_infer(x: TensorSpec, dimension: TensorSpec, *, dtype: DType) -> TensorSpec:
    if dimension.value is None:
        return TensorSpec(unknown_dims(x.rank - 1), dtype)
    axis = normalize_axis(one_int("dimension", dimension), x.rank, "dimension")
    _require_candidates(x, axis, dtype)
    return TensorSpec(with_dim(x.shape, axis), dtype)


_ARG: dict[str, Any] = {
    "inputs": [Input("x", NUMBERS), index_input("dimension")],
    "choices": [COMPLEX_ORDER],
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
    return [x, as_input("dimension", dimension)], {"dtype": int32}


def _extreme_infer(
    x: TensorSpec, *, dimension: int, keep_dims: bool, indice_dtype: DType
) -> tuple[TensorSpec, TensorSpec]:
    axis = normalize_axis(dimension, x.rank or 1, "dimension")
    if x.rank:
        _require_candidates(x, axis, indice_dtype)
    shape = with_dim(x.shape, axis, *[1] * (keep_dims and x.rank > 0))
    return TensorSpec(shape, indice_dtype), x.with_shape(shape)


def _with_value(name: str, finder: str, grade: Grade) -> None:
    def decompose(x: Traced, *, dimension: int, keep_dims: bool, indice_dtype: DType) -> Any:
        rows = x if x.rank else op.Reshape(x, [1])
        place = op(
            finder, rows.astype(uint8) if x.dtype == bool_ else rows, dimension, dtype=indice_dtype
        )
        kept = op.ExpandDims(place, dimension)
        values = op.GatherElements(rows, kept, dim=dimension)
        return (
            (kept, values)
            if keep_dims and x.rank
            else (place, op.Squeeze(values, axis=[dimension]))
        )

    decompose.__doc__ = (
        f"""The position that {finder} finds along `dimension`, and then the element there."""
    )
    composed(
        name,
        inputs=[Input("x", (*REALS, bool_))],
        outputs=[Output("indice", INDICES, typed_by="indice_dtype"), Output("values", like="x")],
        attrs=[
            Attr("dimension", Kind.INT),
            Attr("keep_dims", Kind.BOOL, False),
            Attr("indice_dtype", Kind.TYPE, int32, one_of(*INDICES)),
        ],
        infer=_extreme_infer,
        widen=False,
        grade=grade,
    )(decompose)


_with_value("ArgMaxWithValue", "ArgMaxV2", Grade.CONFIRMED)
_with_value("ArgMinWithValue", "ArgMin", Grade.PEER)


def _top_k_infer(
    x: TensorSpec, k: TensorSpec, *, dim: int, indices_dtype: int, **_: bool
) -> tuple[TensorSpec, TensorSpec]:
    axis = normalize_axis(dim, x.rank, "dim")
    size, count = x.shape[axis], UNKNOWN
    require_indexable("x", (size,), int32)
    if k.value is not None and ((count := one_int("k", k)) < 0 or count > size != UNKNOWN):
        raise ArgumentError(
            f"k must lie between 0 and the size of axis {axis}, {size}, got {count}"
        )
    shape = with_dim(x.shape, axis, count)
    return x.with_shape(shape), TensorSpec(shape, indices_dtype)


@operator(
    "TopKV2",
    inputs=[_X, index_input("k")],
    outputs=[Output("values", like="x"), Output("indices", INDICES, typed_by="indices_dtype")],
    attrs=[_SORTED, _DIM, _LARGEST, dtype_attr("indices_dtype", *INDICES)],
    infer=_top_k_infer,
    widen=False,
    choices=["The result is in order, whatever `sorted` says."],
    grade=Grade.PEER,
)
def top_k(x: Array, k: Array, *, dim: int, largest: bool, **_: Any) -> tuple[Array, Array]:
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


_TOP = [Output("values", like="x"), Output("indices", (int32,))]


@variant("TopK", of="TopKV2", outputs=_TOP, attrs=[_SORTED, _LARGEST, _DIM])
def _top_k_v1(*inputs: TensorSpec, **attrs: Any) -> Any:
    """TopKV2 under its earlier name."""
    return inputs, attrs


@variant(
    "TopKD",
    of="TopKV2",
    inputs=[_X, Input("assist_seq", (float16,))],
    outputs=_TOP,
    attrs=[Attr("k", Kind.INT), _SORTED, _DIM, _LARGEST],
)
def _top_k_d(x: TensorSpec, assist_seq: TensorSpec, *, k: int, **attrs: Any) -> Any:
    """TopKV2, with `k` given by attribute. `assist_seq`, the device's index table, is not read."""
    return [x, as_input("k", k)], attrs


def _sort_infer(
    x: TensorSpec, *, axis: int, y2_dtype: DType, **_: bool
) -> tuple[TensorSpec, TensorSpec]:
    require_indexable("x", x.shape[normalize_axis(axis, x.rank or 1) :][:1], int32)
    return x.with_shape(x.shape), x.with_dtype(y2_dtype)


@operator(
    "Sort",
    inputs=[Input("x", (*REALS, bool_))],
    outputs=[Output("y1", like="x"), Output("y2", INDICES, typed_by="y2_dtype")],
    attrs=[
        Attr("axis", Kind.INT, -1),
        Attr("descending", Kind.BOOL, False),
        Attr("stable", Kind.BOOL, False),
        Attr("y2_dtype", Kind.TYPE, int32, one_of(*INDICES)),
    ],
    infer=_sort_infer,
    widen=False,
    choices=["Equal elements keep their order, whatever `stable` says."],
    grade=Grade.PEER,
)
def sort(x: Array, *, axis: int, descending: bool, **_: Any) -> tuple[Array, ...]:
    """The elements in order along `axis`, and the positions that they came from. NaN is largest.

    >>> ops.Sort([5.0, -1.0, 8.0], descending=True).y2
    array([2, 0, 1], dtype=int32)
    """
    rows = np.atleast_1d(x)
    ranked = top_k(rows, np.array(rows.shape[axis]), dim=axis, largest=descending)
    return tuple(each.reshape(x.shape) for each in ranked)


def _search_infer(
    sequence: TensorSpec,
    values: TensorSpec,
    sorter: TensorSpec | None,
    *,
    dtype: DType,
    right: bool,
) -> TensorSpec:
    require_min_rank("sorted_sequence", sequence, 1)
    if sequence.rank > 1:
        require_shape(
            "values", values, (*sequence.shape[:-1], UNKNOWN), "the rows of sorted_sequence"
        )
    if sorter:
        require_shape("sorter", sorter, sequence.shape, "sorted_sequence")
    if sequence.shape[-1] > np.iinfo(dtype).max:
        raise ArgumentError(f"dtype must hold the length {sequence.shape[-1]}, got {dtype.name}")
    return values.with_dtype(dtype)


def _search_check(sequence: Any, values: Any, sorter: Any, **_: Any) -> None:
    if sorter is not None:
        require_indices("sorter", sorter, sequence.shape[-1], from_end=False)


@operator(
    "SearchSorted",
    inputs=[
        Input("sorted_sequence", REALS, domain=ascending),
        Input("values", like="sorted_sequence", also=REALS),
        Input("sorter", (int64,), optional=True, domain=index_into("sorted_sequence", -1)),
    ],
    outputs=[Output("out", INDICES)],
    attrs=[_DTYPE, Attr("right", Kind.BOOL, False)],
    infer=_search_infer,
    check=_search_check,
    choices=["The order is not checked: other rows give what PyTorch's bisection does."],
    grade=Grade.PEER,
)
def search_sorted(
    sequence: Array, values: Array, sorter: Array | None, *, dtype: DType, right: bool
) -> Array:
    """Where each of `values` would go into the ascending last axis of `sorted_sequence`.

    That is before any equal elements, or with `right` after them. A vector serves all of `values`,
    and otherwise rows pair up. `sorter` lists the positions of an unsorted row in ascending order.

    >>> ops.SearchSorted([1, 3, 3, 7], [3, 9], right=True)
    array([3, 4])
    """
    if sorter is not None:
        sequence = np.take_along_axis(sequence, sorter, -1)
    rows = values.ravel() if sequence.ndim == 1 else values
    low, high = np.zeros(rows.shape, int), np.full(rows.shape, sequence.shape[-1])
    while (pending := low < high).any():
        middle = (low + high) // 2
        seen = np.take_along_axis(sequence, middle * pending, -1)
        before = seen > rows if right else seen >= rows
        low, high = np.where(pending & ~before, middle + 1, low), np.where(before, middle, high)
    return low.reshape(values.shape)
