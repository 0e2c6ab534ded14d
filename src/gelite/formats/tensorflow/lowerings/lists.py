"""TensorLists, and TensorFlow 1's TensorArrays, whose flow carries the list."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gelite.core.dtypes import DType, int32, int64
from gelite.core.rules import Ints
from gelite.core.tensor_spec import UNKNOWN_RANK, Shape
from gelite.core.tracing import Traced, constant, op
from gelite.formats.tensorflow.lowering import lowering
from gelite.graph.frontend.containers import Packed
from gelite.graph.frontend.sizes import (
    as_tensor,
    concatenated,
    count_to,
    reshaped,
    size_of,
    sliced,
    vector,
)


@dataclass(frozen=True)
class _Unstacked(Packed):
    """A list that is the rows of `stack`. Reading those keeps their shape known."""

    stack: Traced


@dataclass(frozen=True)
class _Handle:
    """What a TensorArray was made with."""

    empty: Packed
    grows: bool
    element_shape: Shape


def _reserved(count: Traced | int, dtype: DType) -> Packed:
    rows = count if isinstance(count, int) else count.astype(int64)
    return Packed(constant(np.empty(0, dtype)), op.Fill(vector([rows, 1]), constant(-1, int64)))


def _written(
    items: Packed, places: Traced, values: Traced, lengths: Traced | None = None, *, grow: bool
) -> Packed:
    return Packed(
        *op.outputs(
            "internal.ListWrite", items.data, items.shapes, places, values, lengths, grow=grow
        )
    )


def _read(
    items: Packed, places: Traced, element: Traced | Shape, *, joined: bool = False
) -> Traced:
    if isinstance(items, _Unstacked) and not joined:
        return op.GatherV2(items.stack, places, 0)
    if isinstance(element, Traced):  # a scalar stands for an unknown rank
        shape = element.astype(int64) if element.ranked and element.rank == 1 else None
    else:
        shape = None if element == UNKNOWN_RANK else constant(element, int64)
    return op("internal.ListRead", items.data, items.shapes, places, shape, joined=joined)


def _all_places(items: Packed) -> Traced:
    return count_to(size_of(items.shapes, 0))


def _joined(items: Packed, element: Traced | Shape) -> tuple[Traced, Traced]:
    return _read(items, _all_places(items), element, joined=True), reshaped(
        sliced(items.shapes, 2, 3, 1), [-1]
    )


@lowering("TensorListReserve")
def reserve(element_shape: Traced, count: Traced, *, element_dtype: DType) -> Packed:
    return _reserved(count, element_dtype)


@lowering("EmptyTensorList")
def empty(element_shape: Traced, most: Traced, *, element_dtype: DType) -> Packed:
    return _reserved(0, element_dtype)


@lowering("TensorListFromTensor")
def unstack(x: Traced, element_shape: Traced) -> Packed:
    items = _written(_reserved(0, x.dtype), count_to(size_of(x, 0)), x, grow=True)
    return _Unstacked(items.data, items.shapes, x)


@lowering("TensorListScatterV2")
def scatter(x: Traced, places: Traced, element_shape: Traced, count: Traced) -> Packed:
    return _written(_reserved(op.Maximum(count, 0), x.dtype), places, x, grow=True)


@lowering("TensorListScatterIntoExistingList")
def scatter_into(items: Packed, x: Traced, places: Traced) -> Packed:
    return _written(items, places, x, grow=True)


@lowering("TensorListSetItem")
def set_item(
    items: Packed, place: Traced, x: Traced, *, resize_if_index_out_of_bounds: bool = False
) -> Packed:
    return _written(items, place, x, grow=resize_if_index_out_of_bounds)


@lowering("TensorListPushBack")
def push(items: Packed, x: Traced) -> Packed:
    return _written(items, length(items), x, grow=True)


@lowering("TensorListResize")
def resize(items: Packed, count: Traced) -> Packed:
    kept, width = sliced(items.shapes, 0, count.astype(int64)), size_of(items.shapes, 1)
    unwritten = op.Fill(
        vector([count.astype(int64) - size_of(kept, 0), width]), constant(-1, int64)
    )
    return Packed(items.data, concatenated([kept, unwritten]))


@lowering("TensorListLength")
def length(items: Packed) -> Traced:
    return as_tensor(size_of(items.shapes, 0)).astype(int32)


@lowering("TensorListGetItem", "TensorListGather")
def get_items(items: Packed, places: Traced, element_shape: Traced) -> Traced:
    return _read(items, places, element_shape)


@lowering("TensorListStack")
def stack(items: Packed, element_shape: Traced, *, num_elements: int = -1) -> Traced:
    return _read(items, _all_places(items), element_shape)


@lowering("TensorListConcatV2")
def join(items: Packed, element_shape: Traced, leading_sizes: Traced) -> Any:
    return _joined(items, element_shape)


@lowering("TensorArrayV3")
def array(
    count: Traced,
    *,
    dtype: DType,
    element_shape: Ints = UNKNOWN_RANK,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
    identical_element_shapes: bool = False,
    tensor_array_name: str = "",
) -> Any:
    handle = _Handle(_reserved(count, dtype), dynamic_size, element_shape)
    return handle, handle.empty


@lowering("TensorArrayWriteV3")
def write(handle: _Handle, place: Traced, x: Traced, flow: Packed) -> Packed:
    return _written(flow, place, x, grow=handle.grows)


def _counts_from_zero(places: Traced) -> bool:
    if places.value is not None:
        return bool(np.array_equal(places.value, np.arange(places.value.size)))
    if places.producer.node.type != "Range":
        return False
    start, _, step = (x.value for x in places.producer.inputs)
    return bool(start == 0 and step == 1)


@lowering("TensorArrayScatterV3")
def write_rows(handle: _Handle, places: Traced, x: Traced, flow: Packed) -> Packed:
    items = _written(flow, places, x, grow=handle.grows)
    return (
        _Unstacked(items.data, items.shapes, x)
        if flow is handle.empty and _counts_from_zero(places)
        else items
    )


@lowering("TensorArraySplitV3")
def write_pieces(handle: _Handle, x: Traced, lengths: Traced, flow: Packed) -> Packed:
    return _written(flow, count_to(size_of(lengths, 0)), x, lengths, grow=handle.grows)


@lowering("TensorArrayReadV3", "TensorArrayGatherV3")
def read(
    handle: _Handle,
    places: Traced,
    flow: Packed,
    *,
    dtype: DType | None = None,
    element_shape: Ints = UNKNOWN_RANK,
) -> Traced:
    return _read(
        flow, places, handle.element_shape if element_shape == UNKNOWN_RANK else element_shape
    )


@lowering("TensorArrayConcatV3")
def read_joined(
    handle: _Handle,
    flow: Packed,
    *,
    dtype: DType | None = None,
    element_shape_except0: Ints = UNKNOWN_RANK,
) -> Any:
    return _joined(
        flow,
        UNKNOWN_RANK if element_shape_except0 == UNKNOWN_RANK else (-1, *element_shape_except0),
    )


@lowering("TensorArraySizeV3")
def array_size(handle: _Handle, flow: Packed) -> Traced:
    return length(flow)
