"""TensorFlow's lists of tensors, which are written and read in any order.

Such a list is two tensors. `data` has the elements of all that was ever written, in a row, and
room for more, so that its size seldom changes. `table` has a row for each place: where its tensor
starts in `data`, or -1 for none, where it ends, and its shape. Until something is written, the
table has only its first column.
"""

import math
from typing import Any

import numpy as np

from gelite.core.data.memory import require_allocatable
from gelite.core.declaration.domains import NOT_NEGATIVE
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import BASIC, INDICES, Array, int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_min_rank, require_rank
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, Shape, TensorSpec
from gelite.ops.indexing.indices import require_indices
from gelite.ops.operands import index_input, unknown_dims
from gelite.ops.ports import attributes
from gelite.ops.shapes.onnx_sequences import extended

_LIST = [
    Input("data", BASIC),
    Input("table", (int64,)),
    Input("places", INDICES, domain=NOT_NEGATIVE),
]
_INTERNAL: dict[str, Any] = {"widen": False, "generation": Generation.INTERNAL, "grade": Grade.PEER}


def _require_list(data: TensorSpec, table: TensorSpec, places: TensorSpec) -> None:
    require_rank("data", data, 1)
    require_rank("table", table, 2)
    require_rank("places", places, 0, 1)
    if table.shape[1] == 0:
        raise ArgumentError("table must have a column")


def _write_infer(
    data: TensorSpec,
    table: TensorSpec,
    places: TensorSpec,
    items: TensorSpec,
    lengths: TensorSpec | None,
    *,
    grow: bool,
) -> list[TensorSpec]:
    _require_list(data, table, places)
    require_min_rank("items", items, 1 if lengths else places.rank)
    rank = items.rank if lengths else items.rank - places.rank
    return [
        data.with_shape([UNKNOWN]),
        table.with_shape([UNKNOWN if grow else table.shape[0], 2 + rank]),
    ]


def _shapes(places: Array, items: Array, lengths: Array | None) -> list[Shape]:
    if lengths is None:
        if items.shape[: places.ndim] != places.shape:
            raise ArgumentError(
                f"items must have a row for each of {places.size} places, got shape {items.shape}"
            )
        return [items.shape[places.ndim :]] * places.size
    listed = lengths.ravel().tolist()
    if len(listed) != places.size or min(listed, default=0) < 0 or sum(listed) != len(items):
        raise ArgumentError(
            f"lengths must cut {len(items)} rows into {places.size} parts, got {listed[:8]}"
        )
    return [(length, *items.shape[1:]) for length in listed]


@operator(
    "ListWrite",
    inputs=[
        *_LIST,
        Input("items", like="data"),
        Input("lengths", INDICES, optional=True, domain=NOT_NEGATIVE),
    ],
    outputs=[Output("new_data", like="data"), Output("new_table", (int64,))],
    attrs=attributes(grow=False),
    infer=_write_infer,
    **_INTERNAL,
)
def write(
    data: Array, table: Array, places: Array, items: Array, lengths: Array | None, *, grow: bool
) -> Any:
    """The list with an item at one place, or the rows of `items` at several.

    With `lengths`, each place gets so many rows. With `grow`, a place may lie beyond the end.
    """
    listed, width = (
        places.ravel().tolist(),
        2 + items.ndim - (places.ndim if lengths is None else 0),
    )
    count = max(len(table), max(listed, default=-1) + 1) if grow else len(table)
    require_indices("places", places, count, from_end=False)
    if table.shape[1] not in (1, width):
        raise ArgumentError(
            f"the tensors of a list must have one rank, got {table.shape[1] - 2} and {width - 2}"
        )
    if table.shape == (count, width):
        new = table.copy()
    else:
        require_allocatable((count, width), int64)
        new = np.full((count, width), -1)
        new[: len(table), : table.shape[1]] = table
    used = end = min(int(new[:, 1].max(initial=0)), data.size)
    for place, shape in zip(listed, _shapes(places, items, lengths), strict=True):
        start, end = end, end + math.prod(shape)
        new[place] = start, end, *shape
    return extended(data, used, items), new


def _read_infer(
    data: TensorSpec,
    table: TensorSpec,
    places: TensorSpec,
    element_shape: TensorSpec | None,
    *,
    joined: bool,
) -> TensorSpec:
    _require_list(data, table, places)
    if element_shape is not None and element_shape.value is not None:
        element = tuple(max(size, UNKNOWN) for size in element_shape.ints())
    elif table.shape[1] > 1:
        element = unknown_dims(table.shape[1] - 2)
    else:
        element = UNKNOWN_RANK
    if element == UNKNOWN_RANK:
        return data.with_shape(UNKNOWN_RANK)
    return data.with_shape((UNKNOWN, *element[1:]) if joined else (*places.shape, *element))


def _item(data: Array, row: list[int]) -> Array:
    start, end, *shape = row
    if min(row) < 0 or end - start != math.prod(shape) or end > data.size:
        raise ArgumentError(
            f"table must describe tensors within the {data.size} elements of data, got {row}"
        )
    require_allocatable(tuple(shape), data.dtype)
    return data[start:end].reshape(shape)


def _blank(table: Array, element_shape: Array | None, count: int) -> Shape:
    """The shape of an item that was never written."""
    stated = None if element_shape is None else tuple(element_shape.ravel().tolist())
    if stated is not None and (min(stated, default=0) >= 0 or not count):
        return tuple(max(size, 0) for size in stated)
    if table.shape[1] > 1 and len(others := table[table[:, 0] >= 0]):
        return tuple(max(size, 0) for size in others[0, 2:].tolist())
    if count:
        raise ArgumentError("an item that was never written is read, and its shape is not known")
    return (0,) * max(table.shape[1] - 2, 0)


@operator(
    "ListRead",
    inputs=[*_LIST, index_input("element_shape", optional=True)],
    outputs=[Output("y", like="data")],
    attrs=attributes(joined=False),
    infer=_read_infer,
    **_INTERNAL,
)
def read(
    data: Array, table: Array, places: Array, element_shape: Array | None, *, joined: bool
) -> Array:
    """The item at one place, or those at several, stacked or `joined` along their first axis.

    One that was never written is zeros, of `element_shape` or else like the others.
    """
    require_indices("places", places, len(table), from_end=False)
    rows = table[places.ravel()].tolist()
    found = [_item(data, row) if row[0] >= 0 and len(row) > 1 else None for row in rows]
    blank = np.zeros((), data.dtype)
    if not rows or any(item is None for item in found):
        require_allocatable(
            (max(len(rows), 1), *(shape := _blank(table, element_shape, len(rows)))), data.dtype
        )
        blank = np.zeros(shape, data.dtype)
    items = [blank if item is None else item for item in found] or [blank]
    if (
        len({item.shape[joined:] for item in items}) > 1
        or min(item.ndim for item in items) < joined
    ):
        raise ArgumentError(
            f"the items must fit together, got the shapes {[x.shape for x in items[:8]]}"
        )
    if joined:
        return np.concatenate(items) if rows else blank[:0]
    return (
        np.stack(items)[: len(rows)].reshape(*places.shape, *items[0].shape)
        if places.ndim
        else items[0]
    )
