"""Primitives that make, measure or move tensors and tuples."""

import math
from typing import Any

from gelite.core.dtypes import int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, normalize_axis
from gelite.core.tracing import Traced, constant, op
from gelite.formats.mindir.lowering import (
    Choice,
    Operand,
    Sizes,
    Type,
    common,
    ints,
    layout_of,
    lowering,
    one_int,
    sizes,
    tensor_of,
    type_of,
)
from gelite.graph.frontend.sizes import (
    concatenated,
    reshaped,
    scalar,
    shape_of,
    size_of,
    sizes_of,
)
from gelite.ops.shapes.padding import pad_pairs

_MOST_PARTS = 1 << 16


def _parts(count: int) -> int:
    if not 0 < count <= _MOST_PARTS:
        raise ArgumentError(f"the number of parts must lie in [1, {_MOST_PARTS}], got {count}")
    return count


@lowering("Shape")
def shape(x: Traced) -> Any:
    return tuple(sizes_of(x)) if x.ranked else shape_of(x)


@lowering("TensorShape", "DynamicShape")
def shape_tensor(x: Traced) -> Traced:
    return shape_of(x)


@lowering("Size")
def size(x: Traced) -> Traced:
    return op.ReduceProd(shape_of(x), [0])


@lowering("TupleGetItem", "list_getitem", "RealTupleGetItem")
def item(items: Traced | tuple[Operand, ...], place: int | Traced) -> Traced:
    """At a place that only the run tells, the items must have one shape."""
    stacked = items if isinstance(items, Traced) else stack(items)
    return op.GatherV2(stacked, place, 0, negative_index_support=True)


@lowering("TupleToTensor", "ListToTensor")
def to_tensor(items: Traced | tuple[Operand, ...], dtype: Type | None = None) -> Traced:
    stacked = items if isinstance(items, Traced) else stack(items)
    return stacked if dtype is None else stacked.astype(type_of(dtype))


@lowering("TensorToTuple", "TensorToList")
def to_tuple(x: Traced) -> Any:
    return unstack(x)


@lowering("Reshape", "View")
def reshape(x: Traced, shape: Sizes) -> Traced:
    return op.Reshape(x, sizes(shape))


@lowering("Transpose", "TransposeView")
def transpose(x: Traced, perm: Sizes) -> Traced:
    return op.Transpose(x, [normalize_axis(axis, len(ints(perm))) for axis in ints(perm)])


@lowering("TransposeExtView", "TransposeExt")
def swap_axes(x: Traced, first: int, second: int) -> Traced:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return op.Transpose(x, order)


@lowering("ExpandDims", "ExpandDimsView")
def expand(x: Traced, axis: int | Traced) -> Traced:
    return op.ExpandDims(x, one_int(axis))


@lowering("Squeeze")
def squeeze(x: Traced, axis: Sizes = ()) -> Traced:
    return op.Squeeze(x, axis=ints(axis))


@lowering("Flatten")
def flatten(x: Traced) -> Traced:
    return op.Flatten(x)


@lowering("FlattenExt")
def flatten_axes(x: Traced, first: int = 0, last: int = -1) -> Traced:
    dims = sizes_of(x) or [1]
    start, end = normalize_axis(first, len(dims)), normalize_axis(last, len(dims)) + 1
    return reshaped(x, [*dims[:start], math.prod(dims[start:end]), *dims[end:]])


@lowering("Concat")
def concatenate(tensors: tuple[Traced, ...], axis: int = 0) -> Traced:
    return concatenated(common(*tensors), axis)


@lowering("Stack", "StackExt", "Pack")
def stack(tensors: tuple[Operand, ...], axis: int = 0) -> Traced:
    return op.Pack(common(*tensors), axis=axis, N=len(tensors))


@lowering("Unstack", "UnstackExtView")
def unstack(x: Traced, axis: int = 0) -> Any:
    return op.outputs("Unpack", x, num=_parts(one_int(size_of(x, axis))), axis=axis)


@lowering("Split")
def split(x: Traced, axis: int = 0, output_num: int = 1) -> Any:
    return op.outputs("Split", axis, x, num_split=_parts(output_num))


@lowering("SplitWithSize", "SplitWithSizeView")
def split_into(x: Traced, lengths: tuple[int | Traced, ...], axis: int = 0) -> Any:
    return op.outputs("SplitV", x, sizes(lengths), axis, num_split=len(lengths))


@lowering("Tile")
def tile(x: Traced, multiples: Sizes) -> Traced:
    counts = sizes(multiples)
    spare = x.rank - counts.shape[0]
    return op.Tile(x, concatenated([constant([1] * spare), counts]) if spare > 0 else counts)


@lowering("BroadcastTo", "BroadcastToView", "DynamicBroadcastTo")
def broadcast(x: Traced, shape: Sizes) -> Traced:
    return op.Expand(x, sizes(shape))


@lowering("ReverseV2")
def reverse(x: Traced, axis: Sizes) -> Traced:
    return op.ReverseV2(x, sizes(axis))


@lowering("Tril", "TrilExt")
def lower_triangle(x: Traced, diagonal: int = 0) -> Traced:
    return op.Tril(x, diagonal=diagonal)


@lowering("Triu")
def upper_triangle(x: Traced, diagonal: int = 0) -> Traced:
    return op.Triu(x, diagonal=diagonal)


@lowering("DepthToSpace")
def depth_to_space(x: Traced, block_size: int, format: Choice = "NCHW") -> Traced:
    return op.DepthToSpace(x, block_size=block_size, data_format=layout_of(format))


@lowering("SpaceToDepth")
def space_to_depth(x: Traced, block_size: int, format: Choice = "NCHW") -> Traced:
    return op.SpaceToDepth(x, block_size=block_size, data_format=layout_of(format))


@lowering("Pad")
def pad(x: Traced, paddings: tuple[Ints, ...]) -> Traced:
    return op.Pad(x, constant(paddings, int64))


@lowering("MirrorPad")
def mirror(x: Traced, paddings: Traced, mode: str = "REFLECT") -> Traced:
    return op.MirrorPad(x, paddings, mode=mode.upper())


@lowering("PadV3")
def pad_last_axes(
    x: Traced,
    paddings: Sizes,
    value: Operand | None = None,
    mode: str = "constant",
    paddings_contiguous: bool = True,
) -> Traced:
    given = pad_pairs(ints(paddings), paddings_contiguous)[::-1]  # the last axis comes first
    pairs = [(0, 0)] * (x.rank - len(given)) + given
    flat_pairs = [amount for pair in pairs for amount in pair]
    if mode == "circular":
        return op.CircularPad(x, flat_pairs)
    filler = None if value is None or mode != "constant" else tensor_of(value, x.dtype)
    return op.PadV3(x, flat_pairs, filler, mode=mode)


@lowering("FillV2", "FillTensor", "FillScalar")
def fill(shape: Sizes, value: Operand, dtype: Type | None = None) -> Traced:
    (filler,) = common(value) if dtype is None else [tensor_of(value, type_of(dtype))]
    return op.Fill(sizes(shape), scalar(filler))


@lowering("Zeros")
def zeros(shape: Sizes, dtype: Type | None = None) -> Traced:
    return fill(shape, 0.0, dtype)


@lowering("Ones")
def ones(shape: Sizes, dtype: Type | None = None) -> Traced:
    return fill(shape, 1.0, dtype)


@lowering("ZerosLike", "ZerosLikeExt")
def zeros_like(x: Traced, dtype: Type | None = None) -> Traced:
    return op.ZerosLike(x)


@lowering("OnesLike", "OnesLikeExt")
def ones_like(x: Traced, dtype: Type | None = None) -> Traced:
    return op.OnesLike(x)


@lowering("Range", "Arange")
def count(start: Operand, end: Operand, step: Operand, limit_or_type: Any = None) -> Traced:
    return op.Range(*common(start, end, step))
