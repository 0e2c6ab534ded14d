"""Gathering rows and elements."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.staging import Staging, transposed
from gelite.backends.cpu.kernels.rows import as_bits, as_rows_of_bits, copy_row
from gelite.backends.cpu.kernels.shapes.copying import fill
from gelite.backends.cpu.kernels.strides import merged_axes, offset_at, strides_of, table_of
from gelite.backends.cpu.runtime.direct import FEW_ELEMENTS, is_small
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    active,
    cast,
    gather,
    inline,
    lane_numbers,
    offset_of,
    prefetch,
    select,
    spans,
)
from gelite.core.dtypes import int64
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape
from gelite.ops.indexing.gathering import batch_rank, indexed_axes, kept_axes
from gelite.ops.operands import with_dim

# A row is a plain copy, at which NumPy is as fast as one thread of ours.
_WORTH_SHARING = 16 * FEW_ELEMENTS
_ROWS_AHEAD = 8


class _Picking(NamedTuple):
    """Each matrix of `length` rows of `width` elements gives `picks` of them. `sharing` matrices in
    turn use the same indices."""

    length: int
    width: int
    picks: int
    sharing: int


@inline
def from_start(indices: Vector, size: int) -> Vector:
    wide = cast(indices, np.int64)
    return select(wide < 0, wide + size, wide)


@kernel
def _gather_rows(
    start: int, stop: int, x: Pointer, indices: Pointer, y: Pointer, picking: _Picking
) -> None:
    """An item is a row of `y`."""
    length, width, picks, sharing = picking
    while start < stop:
        matrix, first = divmod(start, picks)
        count = min(picks - first, stop - start)
        source, target = x + matrix * length * width, y + start * width
        own = indices + (matrix // sharing * picks + first)
        if width == 1:
            for i in range(count):
                target[i] = source[own[i] + length if own[i] < 0 else own[i]]
        else:
            for i in range(count):
                prefetch(source, own[min(i + _ROWS_AHEAD, count - 1)] * width)
                index = own[i] + length if own[i] < 0 else own[i]
                copy_row(target + i * width, source + index * width, width)
        start += count


def gathered(
    x: Operand, indices: Operand, y: Operand, first: int, end: int, batch: int = 0
) -> Actions:
    """`indices` count through the axes from `first` up to `end`."""
    width, picks = math.prod(x.shape[end:]), math.prod(indices.shape[batch:])
    length, sharing = math.prod(x.shape[first:end]), math.prod(x.shape[batch:first])
    source, target, together = as_rows_of_bits(x, y, width)
    yield _gather_rows.over(y.size // width, cost=width + LANES if width > 1 else 3)(
        source, indices, target, _Picking(length, width // together, picks, sharing)
    )


@plans("GatherV2")
def _gather(
    x: Operand, indices: Operand, axis: Operand, y: Operand, *, batch_dims: int, **_: bool
) -> Actions:
    place = axis.spec.ints()[0] % x.rank
    if is_small(y.size, FEW_ELEMENTS if place == x.rank - 1 else _WORTH_SHARING):
        raise NoKernel
    return gathered(x, indices, y, place, place + 1, batch_rank(batch_dims, indices.rank))


@kernel
def _append_coordinate(
    start: int,
    stop: int,
    places: Pointer,
    indices: Pointer,
    step: int,
    offset: int,
    size: int,
    is_first: int,
) -> None:
    """One step of Horner's rule. The index for place `i` is at `offset + i * step`."""
    for at in spans(start, stop):
        if step == 1:
            own = indices[at]
        else:
            own = gather(
                indices + (offset + offset_of(at) * step), lane_numbers() * step, active(at)
            )
        places[at] = (
            from_start(own, size) if is_first else places[at] * size + from_start(own, size)
        )


def flat_places(points: Operand, sizes: Shape) -> Staging:
    """The coordinates along the last axis of `points`, as positions in row-major order."""
    places = temporary(points.shape[:-1], int64)
    for axis, size in enumerate(sizes):
        yield _append_coordinate.over(places.size, cost=2)(
            places, points, len(sizes), axis, size, int(not axis)
        )
    return places


@plans("GatherNd")
def _gather_nd(x: Operand, indices: Operand, y: Operand, **_: bool) -> Actions:
    if is_small(y.size):
        raise NoKernel
    depth = indices.shape[-1]
    yield from gathered(x, (yield from flat_places(indices, x.shape[:depth])), y, 0, depth)


@plans("IndexByTensor")
def _index(x: Operand, indices: Sequence[Operand], y: Operand, *, indices_mask: Ints) -> Actions:
    if is_small(y.size):
        raise NoKernel
    axes = indexed_axes(indices_mask, len(indices))
    before, after = kept_axes(x.rank, axes)
    places = indices[0]
    if len(indices) > 1:
        places = temporary(y.shape[len(before) : y.rank - len(after)], int64)
        for axis, given in zip(axes, indices, strict=True):
            full = given
            if given.size != places.size:
                full = temporary(places.shape, given.dtype)
                yield from fill(given, full)
            yield _append_coordinate.over(places.size)(
                places, full, 1, 0, x.shape[axis], int(axis == axes[0])
            )
    x = yield from transposed(x, (*before, *axes, *after))
    yield from gathered(x, places, y, len(before), len(before) + len(axes))


class _Walk(NamedTuple):
    """Planes of `height` rows of `width` indices. An element lies in `x` at what `table` gives for
    its plane, plus `down` a row, `across` a column, and `along` for each step of its index."""

    table: Pointer
    height: int
    width: int
    down: int
    across: int
    along: int
    size: int


@inline
def _pick_elements(
    y: Pointer, x: Pointer, index: Pointer, count: int, size: int, along: int, across: int
) -> None:
    for i in range(count):
        y[i] = x[(index[i] + size if index[i] < 0 else index[i]) * along + i * across]


@kernel
def _gather_elements(
    start: int, stop: int, x: Pointer, index: Pointer, y: Pointer, walk: _Walk
) -> None:
    table, height, width, down, across, along, size = walk
    plane = start // (height * width)
    row, column = divmod(start - plane * height * width, width)
    while start < stop:
        origin = x + offset_at(table, plane, 0)
        while row < height and start < stop:
            count = min(width - column, stop - start)
            source = origin + (row * down + column * across)
            if along == 1 and across == 0:  # the last axis, whose constants save two products
                _pick_elements(y + start, source, index + start, count, size, 1, 0)
            else:
                _pick_elements(y + start, source, index + start, count, size, along, across)
            start, row, column = start + count, row + 1, 0
        plane, row = plane + 1, 0


@plans("GatherElements")
def _elements(x: Operand, index: Operand, y: Operand, *, dim: int) -> Actions:
    if is_small(y.size):
        raise NoKernel
    strides = strides_of(x.shape)
    *planes, rows, columns = merged_axes(y.shape, [with_dim(strides, dim % x.rank, 0)], at_least=2)
    walk = _Walk(
        table_of(planes),
        rows.size,
        columns.size,
        rows.strides[0],
        columns.strides[0],
        strides[dim],
        x.shape[dim],
    )
    yield _gather_elements.over(y.size, cost=4)(as_bits(x), index, as_bits(y), walk)
