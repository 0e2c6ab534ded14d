"""Joining tensors along an axis, and splitting them."""

from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, between
from gelite.core.declaration.operator import Grade, first_input
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import ALL, BASIC, Array, DType, promoted, round_to
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    Ints,
    common_shape,
    dims_agree,
    normalize_axis,
    require_rank,
    shapes_agree,
)
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.operands import (
    constant_form,
    index_input,
    int_list,
    one_int,
    require_count,
    unknown_dims,
    with_dim,
)

_Tensor = TypeVar("_Tensor", Array, TensorSpec)

_MOST_PARTS = 100_000  # the most outputs that a node may have
_X = Input("x", ALL)
_MANY_X = Input("x", ALL, dynamic=True)
_Y = Output("y", like="x")
_MANY_Y = Output("y", like="x", dynamic=True)
_AXIS = Attr("axis", Kind.INT, 0)
_N = Attr("N", Kind.INT, 1)
_NUM_SPLIT = Attr("num_split", Kind.INT, check=between(1, _MOST_PARTS))
_ANY_N = "`N` may stay at its default of 1, however many tensors there are."


def _joined(x: tuple[_Tensor, ...]) -> dict[int, _Tensor]:
    """The inputs that count: as in PyTorch, a tensor of shape (0,) joins anything."""
    return {index: each for index, each in enumerate(x) if each.shape != (0,)} or {0: x[0]}


def _concat_infer(x: tuple[TensorSpec, ...], concat_dim: TensorSpec, *, N: int) -> TensorSpec:
    require_count(x, None if N == 1 else N)
    parts = _joined(x)
    leader, first = next(iter(parts.items()))
    if concat_dim.value is None:
        return first.with_shape(unknown_dims(first.rank))
    axis = normalize_axis(one_int("concat_dim", concat_dim), first.rank, "concat_dim")
    shape = with_dim(first.shape, axis, UNKNOWN)
    for index, part in parts.items():
        if not shapes_agree(part.shape, with_dim(shape, axis, UNKNOWN)):
            raise ArgumentError(
                f"x{index} must have the shape of x{leader}, {first.shape}, "
                f"except on axis {axis}, got {part.shape}"
            )
        shape = tuple(map(max, shape, part.shape))
    lengths = [part.shape[axis] for part in parts.values()]
    return first.with_shape(with_dim(shape, axis, UNKNOWN if UNKNOWN in lengths else sum(lengths)))


@operator(
    "ConcatV2",
    inputs=[_MANY_X, index_input("concat_dim")],
    outputs=[_Y],
    attrs=[_N],
    infer=_concat_infer,
    widen=False,
    moves=True,
    unchanged=lambda x, *_, **__: 0 if len(x) == 1 else None,
    choices=[_ANY_N],
    grade=Grade.PEER,
)
def concat(x: tuple[Array, ...], concat_dim: Array, *, N: int) -> Array:
    """The `N` tensors in `x`, joined along their axis `concat_dim`.

    >>> ops.ConcatV2([[1, 2], [3]], 0)
    array([1, 2, 3], dtype=int32)
    """
    return np.concatenate(list(_joined(x).values()), concat_dim.item())


@variant("Concat", of="ConcatV2", inputs=[index_input("concat_dim"), _MANY_X], attrs=[_N])
def _concat_v1(concat_dim: TensorSpec, x: tuple[TensorSpec, ...], *, N: int) -> Any:
    """ConcatV2 with the axis first."""
    return [x, concat_dim], {"N": N}


constant_form("ConcatD", Attr("concat_dim", Kind.INT), of="ConcatV2")
constant_form("ConcatV2D", Attr("concat_dim", Kind.INT), of="ConcatV2")


def _stacked_dtype(x: tuple[TensorSpec, ...]) -> DType:
    dtypes = [spec.dtype for spec in x]
    if not x or not set(dtypes) <= set(BASIC):
        require_count(x, None)
    return promoted(*dtypes)


def _pack_infer(x: tuple[TensorSpec, ...], *, axis: int, N: int) -> TensorSpec:
    dtype = _stacked_dtype(x)
    require_count([spec.with_dtype(dtype) for spec in x], None if N == 1 else N)
    shape = common_shape(**{f"x{index}": spec for index, spec in enumerate(x)})
    place = normalize_axis(axis, len(shape) + 1)
    return TensorSpec((*shape[:place], len(x), *shape[place:]), dtype)


@operator(
    "Pack",
    inputs=[_MANY_X],
    outputs=[_Y],
    attrs=[_AXIS, _N],
    infer=_pack_infer,
    widen=False,
    moves=True,
    choices=[_ANY_N],
    grade=Grade.PEER,
)
def pack(x: tuple[Array, ...], *, axis: int, N: int) -> Array:
    """The `N` tensors in `x`, which have one shape, stacked along the new axis `axis`.

    Different dtypes are promoted, as in PyTorch.
    """
    dtypes = {each.dtype for each in x}
    if len(dtypes) > 1 and dtypes <= set(BASIC):
        x = tuple(round_to(each, promoted(*(each.dtype for each in x))) for each in x)
    return np.stack(x, axis)


def _unpack_infer(x: TensorSpec, *, num: int, axis: int) -> list[TensorSpec]:
    axis = normalize_axis(axis, x.rank)
    if not dims_agree(x.shape[axis], num):
        raise ArgumentError(f"num must be the size {x.shape[axis]} of axis {axis}, got {num}")
    return [x.with_shape(with_dim(x.shape, axis))] * num


@operator(
    "Unpack",
    inputs=[_X],
    outputs=[_MANY_Y],
    attrs=[Attr("num", Kind.INT, check=between(0, _MOST_PARTS)), _AXIS],
    infer=_unpack_infer,
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def unpack(x: Array, *, num: int, axis: int) -> list[Array]:
    """The `num` slices of `x` along `axis`, each without that axis: the inverse of Pack."""
    before: tuple[Any, ...] = (slice(None),) * (axis % x.ndim)
    return [x[(*before, index, ...)] for index in range(num)]


def _part_sizes(sizes: Ints, total: int) -> Ints:
    if min(sizes) < -1 or sizes.count(-1) > 1:
        raise ArgumentError(
            f"size_splits may have one -1 and no other negative entry, got {list(sizes)}"
        )
    if total == UNKNOWN:
        return sizes
    rest = total - sum(size for size in sizes if size != -1)
    if rest < 0 or (rest > 0 and -1 not in sizes):
        raise ArgumentError(f"size_splits must add up to {total}, got {list(sizes)}")
    return tuple(rest if size == -1 else size for size in sizes)


def _split_v_infer(
    x: TensorSpec, size_splits: TensorSpec, split_dim: TensorSpec, *, num_split: int
) -> list[TensorSpec]:
    require_rank("size_splits", size_splits, 0, 1)
    if not dims_agree(size_splits.size, num_split):
        raise ArgumentError(
            f"size_splits must have num_split, {num_split}, entries, got {size_splits.size}"
        )
    if split_dim.value is None:
        return [x.with_shape(unknown_dims(x.rank))] * num_split
    axis = normalize_axis(one_int("split_dim", split_dim), x.rank, "split_dim")
    sizes = (UNKNOWN,) * num_split
    if size_splits.value is not None:
        sizes = _part_sizes(int_list("size_splits", size_splits), x.shape[axis])
    return [x.with_shape(with_dim(x.shape, axis, size)) for size in sizes]


@operator(
    "SplitV",
    inputs=[_X, index_input("size_splits"), index_input("split_dim")],
    outputs=[_MANY_Y],
    attrs=[_NUM_SPLIT],
    infer=_split_v_infer,
    widen=False,
    moves=True,
    unchanged=first_input,
    grade=Grade.PEER,
)
def split_v(x: Array, size_splits: Array, split_dim: Array, *, num_split: int) -> list[Array]:
    """`x` cut along `split_dim` into parts of `size_splits`, where one -1 takes what remains.

    >>> ops.SplitV([1, 2, 3], [1, -1], 0, num_split=2)
    (array([1], dtype=int32), array([2, 3], dtype=int32))
    """
    axis = split_dim.item()
    sizes = _part_sizes(tuple(size_splits.ravel().tolist()), x.shape[axis])
    return np.split(x, list(accumulate(sizes[:-1])), axis)


constant_form("SplitVD", Attr("size_splits", Kind.INTS), Attr("split_dim", Kind.INT), of="SplitV")


def _split_infer(split_dim: TensorSpec, x: TensorSpec, *, num_split: int) -> list[TensorSpec]:
    if split_dim.value is None:
        return [x.with_shape(unknown_dims(x.rank))] * num_split
    axis = normalize_axis(one_int("split_dim", split_dim), x.rank, "split_dim")
    total = x.shape[axis]
    if total != UNKNOWN and total % num_split:
        raise ArgumentError(
            f"num_split must divide the size {total} of axis {axis}, got {num_split}"
        )
    size = UNKNOWN if total == UNKNOWN else total // num_split
    return [x.with_shape(with_dim(x.shape, axis, size))] * num_split


@operator(
    "Split",
    inputs=[index_input("split_dim"), _X],
    outputs=[_MANY_Y],
    attrs=[_NUM_SPLIT],
    infer=_split_infer,
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def split(split_dim: Array, x: Array, *, num_split: int) -> list[Array]:
    """`x` cut along `split_dim` into `num_split` equal parts."""
    return np.split(x, num_split, split_dim.item())


constant_form("SplitD", Attr("split_dim", Kind.INT), of="Split")
