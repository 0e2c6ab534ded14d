"""ONNX's sequences of tensors, where only a run tells their length.

Such a sequence is two tensors: `data` has the elements of all its tensors in a row, and `shapes`
has the shape of one in each row. So the tensors of a sequence must have one rank.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.core.data.memory import require_allocatable
from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.domains import NOT_NEGATIVE, POSITIVE, Bounds, Situation, whole
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import BASIC, INDICES, Array, DType, float64, int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import normalize_axis, require_one_element, require_rank
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.operands import unknown_dims, with_dim

_SEQUENCE = [Input("data", BASIC), Input("shapes", (int64,), domain=NOT_NEGATIVE)]
_INTERNAL: dict[str, Any] = {"widen": False, "generation": Generation.INTERNAL, "grade": Grade.ONNX}


def _positions(s: Situation) -> Bounds:
    return whole(-s.dim("shapes", 0), s.dim("shapes", 0) - 1)


def _results(like: str) -> list[Output]:
    return [Output("new_data", like=like), Output("new_shapes", (int64,))]


def _require_sequence(data: TensorSpec, shapes: TensorSpec, position: TensorSpec | None) -> None:
    require_rank("data", data, 1)
    require_rank("shapes", shapes, 2)
    if position is not None:
        require_one_element("position", position)


def _bounds(data: Array, shapes: Array) -> Array:
    """Where in `data` each tensor starts, and where the last one ends."""
    ends = np.concatenate([[0], shapes.prod(1, float64).cumsum()])  # floats cannot wrap round
    if shapes.min(initial=0) < 0 or ends[-1] != data.size:
        raise ArgumentError(f"shapes must account for the {data.size} elements of data")
    return ends.astype(int64)


def _item(data: Array, shapes: Array, bounds: Array, place: int) -> Array:
    shape = tuple(shapes[place].tolist())
    if 0 in shape:  # it may then have any other sizes
        require_allocatable(shape, data.dtype)
    return data[bounds[place] : bounds[place + 1]].reshape(shape)


def _unpacked(data: Array, shapes: Array) -> list[Array]:
    bounds = _bounds(data, shapes)
    return [_item(data, shapes, bounds, place) for place in range(len(shapes))]


class _Store(np.ndarray[Any, Any]):
    """Memory with room to spare. Of those who use its start, the one who uses most may go on."""

    ends: dict[int, None]  # how much that is, which whoever extends it takes out atomically


def extended(data: Array, used: int, item: Array) -> Array:
    """The first `used` elements of `data`, then `item`, and then room to spare.

    No element in use changes, and a loop of such calls takes linear time.
    """
    store: Any = data.base
    store = store.base if type(store) is np.ndarray else store  # a slice's base is the whole
    end = used + item.size
    fits = isinstance(store, _Store) and store.dtype == data.dtype and end <= store.size
    is_start = fits and data.flags.c_contiguous and np.shares_memory(data[:1], store[:1])
    if not (is_start and store.ends.pop(used, False) is None):
        store = _Store((2 * end,), data.dtype)
        store[:used], store[end:] = data[:used], 0
    whole = np.ndarray(store.shape, data.dtype, store)
    whole[used:end] = item.ravel()
    store.ends = {end: None}
    return whole


def _packed(items: Sequence[Array], dtype: DType, rank: int) -> tuple[Array, Array]:
    if any(item.ndim != rank for item in items):
        ranks = sorted({item.ndim for item in items})
        raise ArgumentError(f"the tensors of a sequence must have one rank, got {ranks}")
    data = np.concatenate([np.empty(0, dtype), *(item.ravel() for item in items)])
    return data, np.array([item.shape for item in items], int64).reshape(len(items), rank)


def _place(position: Array | None, count: int, spare: int = 0) -> int:
    place = count + spare - 1 if position is None else int(position.item())
    if not -count <= place < count + spare:
        raise ArgumentError(f"position must lie in [{-count}, {count + spare}), got {place}")
    return place + count if place < 0 else place


def _edit_infer(
    data: TensorSpec, shapes: TensorSpec, position: TensorSpec | None, item: TensorSpec | None
) -> tuple[TensorSpec, TensorSpec]:
    _require_sequence(data, shapes, position)
    rank = shapes.shape[1] if item is None else item.rank
    return data.with_shape([UNKNOWN]), shapes.with_shape([UNKNOWN, rank])


@operator(
    "OnnxSequenceEdit",
    inputs=[
        *_SEQUENCE,
        Input("position", INDICES, optional=True, domain=_positions),
        Input("item", like="data", optional=True),
    ],
    outputs=_results("data"),
    infer=_edit_infer,
    **_INTERNAL,
)
def edit(data: Array, shapes: Array, position: Array | None, item: Array | None) -> Any:
    """The sequence with `item` put in at `position`, or else without what is there; by default,
    at the end."""
    is_last = item is not None and _place(position, len(shapes), spare=1) == len(shapes)
    if item is not None and is_last and item.ndim == shapes.shape[1]:
        _bounds(data, shapes)
        longer = extended(data, data.size, item)[: data.size + item.size]
        return longer, np.concatenate([shapes, np.array([item.shape], int64)])
    items = _unpacked(data, shapes)
    if item is None:
        del items[_place(position, len(items))]
    else:
        items.insert(_place(position, len(items), spare=1), item)
    return _packed(items, data.dtype, shapes.shape[1] if item is None else item.ndim)


def _at_infer(data: TensorSpec, shapes: TensorSpec, position: TensorSpec) -> TensorSpec:
    _require_sequence(data, shapes, position)
    return data.with_shape(unknown_dims(shapes.shape[1]))


@operator(
    "OnnxSequenceAt",
    inputs=[*_SEQUENCE, Input("position", INDICES, domain=_positions)],
    outputs=[Output("y", like="data")],
    infer=_at_infer,
    **_INTERNAL,
)
def item_at(data: Array, shapes: Array, position: Array) -> Array:
    """The tensor at `position`."""
    return _item(data, shapes, _bounds(data, shapes), _place(position, len(shapes)))


def _join_infer(data: TensorSpec, shapes: TensorSpec, *, axis: int, new_axis: bool) -> TensorSpec:
    _require_sequence(data, shapes, None)
    dims = unknown_dims(shapes.shape[1]) + (UNKNOWN,) * new_axis
    normalize_axis(axis, len(dims))
    return data.with_shape(dims)


@operator(
    "OnnxSequenceJoin",
    inputs=_SEQUENCE,
    outputs=[Output("y", like="data")],
    attrs=[Attr("axis", Kind.INT), Attr("new_axis", Kind.BOOL, False)],
    infer=_join_infer,
    **_INTERNAL,
)
def join(data: Array, shapes: Array, *, axis: int, new_axis: bool) -> Any:
    """The tensors, concatenated along `axis` or stacked along a new one."""
    others = shapes if new_axis else np.delete(shapes, axis, 1)
    if not len(shapes) or (others != others[0]).any():
        raise ArgumentError(f"the tensors must fit together, got the shapes {shapes.tolist()[:8]}")
    return (np.stack if new_axis else np.concatenate)(_unpacked(data, shapes), axis)


def _split_infer(
    x: TensorSpec, split: TensorSpec, *, axis: int, keepdims: bool
) -> tuple[TensorSpec, TensorSpec]:
    require_rank("split", split, 0, 1)
    normalize_axis(axis, x.rank)
    return x.with_shape([x.size]), TensorSpec([UNKNOWN, x.rank - (not keepdims)], int64)


@operator(
    "OnnxSequenceSplit",
    inputs=[Input("x", BASIC), Input("split", INDICES, domain=POSITIVE)],
    outputs=_results("x"),
    attrs=[Attr("axis", Kind.INT, 0), Attr("keepdims", Kind.BOOL, True)],
    infer=_split_infer,
    **_INTERNAL,
)
def split_up(x: Array, split: Array, *, axis: int, keepdims: bool) -> Any:
    """`x` cut along `axis` into the lengths `split`, or if that is a scalar into pieces so long.
    Without `keepdims` they are 1 long, and lose the axis."""
    axis, size, lengths = axis % x.ndim, x.shape[axis], split.tolist()
    if split.ndim == 0 and lengths > 0:
        lengths = [min(lengths, size - start) for start in range(0, size, lengths)]
    valid = isinstance(lengths, list) and min(lengths, default=0) >= 0 and sum(lengths) == size
    if not valid or not (keepdims or set(lengths) <= {1}):
        raise ArgumentError(f"split must share out the {size} places of the axis, got {lengths}")
    pieces = np.split(x, np.cumsum(lengths, dtype=int64), axis)[:-1]
    items = pieces if keepdims else [each.reshape(with_dim(x.shape, axis)) for each in pieces]
    return _packed(items, x.dtype, x.ndim - (not keepdims))
