"""Strided copies: joining, splitting, tiling, reversing and filling."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.rows import as_bits, copy_row, fill_row
from gelite.backends.cpu.kernels.strides import (
    Axis,
    merged_axes,
    offset_at,
    offsets,
    strides_of,
    table_of,
)
from gelite.backends.cpu.runtime.direct import FEW_ELEMENTS, is_small, kernels_wanted
from gelite.backends.cpu.runtime.launch import Operand, fixed, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    deinterleave,
    inline,
    offset_of,
    same_address,
    span,
    spans,
)
from gelite.core.dtypes import DType
from gelite.core.tensor_spec import Shape
from gelite.ops.indexing.strided import View
from gelite.ops.shapes.reordering import reversed_axes

# NumPy copies as fast as one thread of ours, and needs no compiling.
_WORTH_SHARING = 4 * FEW_ELEMENTS
_MOST_PARTS = 256  # each is a launch
_NARROW, _BAND = 7, 64
_SMALL_PLANE, _LONGEST_TABLE = 32, 1024


class _Side(NamedTuple):
    """An array, where a walk over it starts, and its strides from row to row and along a row."""

    data: Pointer
    offset: int
    down: int
    across: int


@inline
def _copy_run(target: Pointer, step: int, source: Pointer, stride: int, count: int) -> None:
    if step == 1 and stride == 1:
        copy_row(target, source, count)
    elif step == 1 and stride == 0:
        fill_row(target, source[0], count)
    elif step == 1 and stride == 2:
        for at in spans(count):
            first, left = 2 * offset_of(at), 2 * (count - offset_of(at)) - 1
            target[at] = deinterleave(
                source[span(first, left)], source[span(first + LANES, left - LANES)]
            )[0]
    elif step == 1 and stride == -1:
        for i in range(count):  # which LLVM turns into vectors
            target[i] = source[-i]
    else:
        for i in range(count):
            target[i * step] = source[i * stride]


@kernel
def _copy_strided(
    start: int, stop: int, x: _Side, y: _Side, planes: Pointer, height: int, width: int
) -> None:
    """An item is an element of the walk, which goes through planes of rows. Narrow rows go a band
    at a time, column by column."""
    while start < stop:
        plane = start // (height * width)
        row, column = divmod(start - plane * height * width, width)
        source = x.data + (x.offset + offset_at(planes, plane, 0))
        target = y.data + (y.offset + offset_at(planes, plane, 1))
        while row < height and start < stop:
            count = min(width - column, stop - start)
            to, origin = row * y.down + column * y.across, row * x.down + column * x.across
            rows = min(height - row, _BAND) if count == width <= _NARROW else 1
            if rows > 1 and start + rows * width <= stop:
                for i in range(width):
                    first, second = target + (to + i * y.across), source + (origin + i * x.across)
                    _copy_run(first, y.down, second, x.down, rows)
                start, row = start + rows * width, row + rows
                continue
            _copy_run(target + to, y.across, source + origin, x.across, count)
            start, row, column = start + count, row + 1, 0


@kernel
def _copy_by_table(
    start: int, stop: int, x: _Side, y: _Side, blocks: Pointer, sources: Pointer, width: int
) -> None:
    """An item is a block of `width` elements, which are neighbours in `y`."""
    for block in range(start, stop):
        source = x.data + (x.offset + offset_at(blocks, block, 0))
        target = y.data + (y.offset + offset_at(blocks, block, 1))
        for i in range(width):
            target[i] = source[sources[i]]


def _copy_small_planes(x: _Side, y: _Side, axes: list[Axis]) -> Actions:
    """Finding each plane would take longer than copying it, so a table spans many."""
    first = len(axes) - 2
    while first and math.prod(axis.size for axis in axes[first - 1 :]) <= _LONGEST_TABLE:
        first -= 1
    sizes = tuple(axis.size for axis in axes[first:])
    sources = offsets(sizes, tuple(axis.strides[0] for axis in axes[first:]))
    count, width = math.prod(axis.size for axis in axes[:first]), math.prod(sizes)
    yield _copy_by_table.over(count, cost=2 * width)(x, y, table_of(axes[:first]), sources, width)


def whole(shape: Shape) -> View:
    return View(shape, strides_of(shape), 0)


def copy_view(x: Operand, source: View, y: Operand, target: View | None = None) -> Actions:
    """Between two views of one shape, by default into all of `y`. Dtypes may differ."""
    target = target or whole(source.shape)
    if x.dtype == y.dtype:
        x, y = as_bits(x), as_bits(y)
    *planes, rows, columns = merged_axes(source.shape, [source.strides, target.strides], at_least=2)
    starts = source.offset, target.offset
    x_side, y_side = map(_Side, (x, y), starts, rows.strides, columns.strides)
    if planes and rows.size * columns.size <= _SMALL_PLANE and target == whole(source.shape):
        yield from _copy_small_planes(x_side, y_side, [*planes, rows, columns])
    else:
        yield _copy_strided.over(math.prod(source.shape))(
            x_side, y_side, table_of(planes), rows.size, columns.size
        )


def copy_all(x: Operand, y: Operand) -> Actions:
    return copy_view(x, whole((x.size,)), y)


@kernel
def _copy_unless_same(start: int, stop: int, x: Pointer, y: Pointer) -> None:
    if not same_address(x, y):
        copy_row(y + start, x + start, stop - start)


def copy_unless_same(x: Operand, y: Operand) -> Actions:
    """For a result that may have been given the memory of `x`."""
    yield _copy_unless_same.over(x.size)(x, y)


def fill(value: Operand, y: Operand) -> Actions:
    """`value` broadcasts."""
    return copy_view(value, View(y.shape, strides_of(value.shape, y.rank), 0), y)


def constant(value: float, dtype: DType) -> Operand:
    return fixed(np.array(value, dtype) if value else np.zeros((), dtype))


def require_large(y: Operand) -> None:
    if is_small(y.size, _WORTH_SHARING):
        raise NoKernel


def _join(parts: Sequence[Operand], axis: int, y: Operand) -> Actions:
    require_large(y)
    if len(parts) > _MOST_PARTS or any(x.dtype != y.dtype for x in parts):
        raise NoKernel
    outer, offset = math.prod(y.shape[:axis]), 0
    for x in parts:
        shape = (outer, x.size // outer)
        yield from copy_view(x, whole(shape), y, View(shape, (y.size // outer, 1), offset))
        offset += shape[1]


@plans("ConcatV2")
def _concat(x: Sequence[Operand], axis: Operand, y: Operand, **_: int) -> Actions:
    return _join(x, axis.spec.ints()[0] % y.rank, y)


@plans("Pack")
def _pack(x: Sequence[Operand], y: Operand, *, axis: int, **_: int) -> Actions:
    return _join(x, axis % y.rank, y)


def _cut(x: Operand, axis: int, parts: Sequence[Operand]) -> Actions:
    """Along the first axis, the parts stay views, unless that would end a launch chain."""
    require_large(x)
    outer, offset = math.prod(x.shape[: axis % x.rank]), 0
    if (outer == 1 and not kernels_wanted()) or len(parts) > _MOST_PARTS:
        raise NoKernel
    for y in parts:
        shape = (outer, y.size // outer)
        yield from copy_view(x, View(shape, (x.size // outer, 1), offset), y)
        offset += shape[1]


@plans("Split")
def _split(axis: Operand, x: Operand, *parts: Operand, num_split: int) -> Actions:
    return _cut(x, axis.spec.ints()[0], parts)


@plans("SplitV")
def _split_v(x: Operand, sizes: Operand, axis: Operand, *parts: Operand, num_split: int) -> Actions:
    return _cut(x, axis.spec.ints()[0], parts)


@plans("Unpack")
def _unpack(x: Operand, *parts: Operand, num: int, axis: int) -> Actions:
    return _cut(x, axis, parts)


@plans("BroadcastTo")
def _broadcast_to(x: Operand, shape: Operand, y: Operand) -> Actions:
    require_large(y)
    return fill(x, y)


@plans("Tile")
def _tile(x: Operand, multiples: Operand, y: Operand) -> Actions:
    require_large(y)
    dims = zip(y.shape, (1,) * (y.rank - x.rank) + x.shape, strict=True)
    shape = tuple(size for new, old in dims for size in (new // old, old))
    strides = tuple(step for stride in strides_of(x.shape, y.rank) for step in (0, stride))
    return copy_view(x, View(shape, strides, 0), y)


@plans("ReverseV2")
def _reverse(x: Operand, axis: Operand, y: Operand) -> Actions:
    require_large(y)
    axes, strides = reversed_axes(axis.spec, x.rank), strides_of(x.shape)
    signed = tuple(-step if i in axes else step for i, step in enumerate(strides))
    return copy_view(x, View(x.shape, signed, sum((x.shape[i] - 1) * strides[i] for i in axes)), y)


@plans("Fill")
def _fill(dims: Operand, value: Operand, y: Operand) -> Actions:
    require_large(y)
    return fill(value.view(()), y)


def _fill_like(value: int, x: Operand, y: Operand) -> Actions:
    require_large(y)
    return fill(constant(value, y.dtype), y)


plans("ZerosLike")(partial(_fill_like, 0))
plans("OnesLike")(partial(_fill_like, 1))


@plans("TensorMove")
def _tensor_move(x: Operand, y: Operand) -> Actions:
    require_large(y)
    return copy_all(x, y)
