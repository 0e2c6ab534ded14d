"""Transposition."""

import math
from collections.abc import Callable

from gelite.backends.cpu.kernels.rows import as_bits, as_rows_of_bits, copy_row
from gelite.backends.cpu.kernels.shapes.copying import copy_view
from gelite.backends.cpu.kernels.strides import Axis, merged_axes, offset_at, strides_of, table_of
from gelite.backends.cpu.runtime.direct import directly, is_small, kernels_wanted
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import LANES, Pointer, prefetch, transpose_square
from gelite.core.call import Call, flatten
from gelite.core.dtypes import Array
from gelite.core.rules import Ints, ceil_div
from gelite.ops.indexing.strided import View
from gelite.ops.matmul.products import permuted
from gelite.ops.shapes.reordering import axis_order

_TILE = 64  # rows and columns; a tile and its image stay in the first-level cache
_THIN = 4  # a tile this narrow, as of an image's colours, moves faster element by element


@kernel
def _move_rows(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    table: Pointer,
    height: int,
    down: int,
    width: int,
) -> None:
    """An item is a row of `y`. In `x`, `height` rows in turn lie `down` apart."""
    while start < stop:
        plane, first = divmod(start, height)
        source = x + offset_at(table, plane, 0)
        for row in range(first, min(height, first + stop - start)):
            copy_row(y + start * width, source + row * down, width)
            start += 1


@kernel
def _turn_tiles(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    table: Pointer,
    rows: int,
    columns: int,
    x_stride: int,
    y_stride: int,
) -> None:
    """An item is a tile of a matrix whose columns in `x` become rows in `y`."""
    down, across = (rows + _TILE - 1) // _TILE, (columns + _TILE - 1) // _TILE
    for item in range(start, stop):
        matrix, tile = divmod(item, down * across)
        source, target = x + offset_at(table, matrix, 0), y + offset_at(table, matrix, 1)
        top, left = tile % down * _TILE, tile // down * _TILE
        height, width = min(_TILE, rows - top), min(_TILE, columns - left)
        if min(height, width) <= _THIN:
            for i in range(top, top + height):
                for j in range(left, left + width):
                    target[j * y_stride + i] = source[i * x_stride + j]
            continue
        # Lines that lie far apart evict each other, so they are the ones to finish at once.
        by_rows = x_stride >= y_stride
        for outer in range(0, height if by_rows else width, LANES):
            for inner in range(0, width if by_rows else height, LANES):
                i, j = (top + outer, left + inner) if by_rows else (top + inner, left + outer)
                corner, image = source + (i * x_stride + j), target + (j * y_stride + i)
                far, stride = (corner, x_stride) if by_rows else (image, y_stride)
                for line in range(LANES, 2 * LANES):
                    prefetch(far, line * stride)
                transpose_square(image, y_stride, corner, x_stride, rows - i, columns - j)


@plans("Transpose")
def _transpose(x: Operand, perm: Operand, y: Operand) -> Actions:
    order = axis_order(perm.spec, x.rank)
    try:
        yield from list(transposition(x, order, y))
    except NoKernel:
        if not kernels_wanted():
            raise
        yield from copy_view(x, View(y.shape, permuted(strides_of(x.shape), order), 0), y)


def transposition(x: Operand, order: Ints, y: Operand) -> Actions:
    strides = [tuple(strides_of(x.shape)[axis] for axis in order), strides_of(y.shape)]
    *outer, last = merged_axes(y.shape, strides, at_least=1)
    if is_small(y.size) or not outer:
        raise NoKernel
    if last.strides[0] == 1:
        source, target, together = as_rows_of_bits(x, y, last.size)
        *planes, rows = (Axis(size, (steps[0] // together,)) for size, steps in outer)
        yield _move_rows.over(y.size // last.size, cost=last.size + LANES)(
            source, target, table_of(planes), rows.size, rows.strides[0], last.size // together
        )
    else:
        yield from _turn(outer, last, as_bits(x), as_bits(y))


def _turn(outer: list[Axis], rows: Axis, x: Operand, y: Operand) -> Actions:
    columns = next(axis for axis in outer if axis.strides[0] == 1)
    if rows.size * columns.size < 2 * LANES:
        raise NoKernel  # the squares would be nearly empty
    matrices = [axis for axis in outer if axis is not columns]
    tiles = math.prod(ceil_div(axis.size, _TILE) for axis in (rows, columns))
    count = tiles * math.prod(axis.size for axis in matrices)
    yield _turn_tiles.over(count, cost=2 * y.size / count)(
        x, y, table_of(matrices), rows.size, columns.size, rows.strides[0], columns.strides[1]
    )


@directly("Transpose")
def _transposed_view(call: Call) -> Callable[..., Array]:
    x, perm = flatten(call.inputs)
    order = axis_order(perm, x.rank)
    return lambda array, _: array.transpose(order)
