"""The right factor of a product, cut into panels: a tile's width of columns, row after row."""

from collections.abc import Callable, Generator
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from gelite.backends.cpu.runtime.launch import Launch, Operand, fixed, kernel
from gelite.backends.cpu.runtime.planning import Action, temporary
from gelite.backends.cpu.simd import (
    LANES,
    TILE_COLUMNS,
    Pointer,
    inline,
    prefetch,
    span,
    transpose_square,
)
from gelite.core.data.memory import aligned
from gelite.core.dtypes import Array, DType
from gelite.core.rules import ceil_div, round_up
from gelite.core.sizes import opaque, settled

_ROWS_AHEAD = 8
_PIECE = (64, 256)


class Right(NamedTuple):
    """Matrices whose element (k, j) lies at `batches[b] + k * down + j * across`."""

    operand: Operand
    batches: Array
    down: int
    across: int
    columns: int


@inline
def in_vectors(count: int) -> int:
    return (count + LANES - 1) & -LANES


@inline
def _copy_rows(
    panels: Pointer, room: int, first: int, source: Pointer, down: int, depth: int, columns: int
) -> None:
    whole = columns - columns % TILE_COLUMNS
    rest, width = panels + whole * room, in_vectors(columns - whole)
    for k in range(depth):
        row, target = source + k * down, panels + (first + k) * TILE_COLUMNS
        for column in range(0, whole, TILE_COLUMNS):
            for j in range(0, TILE_COLUMNS, LANES):
                prefetch(row, _ROWS_AHEAD * down + column + j)
                target[span(column * room + j)] = row[span(column + j)]
        for j in range(0, width, LANES):
            rest[span((first + k) * width + j)] = row[span(whole + j, columns - whole - j)]


@inline
def _turn_columns(
    panels: Pointer,
    room: int,
    first: int,
    source: Pointer,
    down: int,
    across: int,
    depth: int,
    columns: int,
) -> None:
    for j in range(0, columns, LANES):
        panel = j - j % TILE_COLUMNS
        width, count = in_vectors(min(TILE_COLUMNS, columns - panel)), min(LANES, columns - j)
        target, strip = panels + (panel * room + first * width + j - panel), source + j * across
        squares = depth - depth % LANES if down == 1 and count == LANES else 0
        for k in range(0, squares, LANES):
            for line in range(LANES, 2 * LANES):
                prefetch(strip, line * across + k)
            transpose_square(target + k * width, width, strip + k, across, LANES, LANES)
        for k in range(squares, depth):
            target[span(k * width)] = 0
            for i in range(count):
                target[k * width + i] = strip[k * down + i * across]


@inline
def pack_panels(
    panels: Pointer,
    room: int,
    first: int,
    source: Pointer,
    down: int,
    across: int,
    depth: int,
    columns: int,
) -> None:
    """Copy and widen `depth` rows into panels that have `room` rows, from their row `first` on.

    The last panel is as many vectors wide as it needs, and filled up with zeros.
    """
    if across == 1:
        _copy_rows(panels, room, first, source, down, depth, columns)
    else:
        _turn_columns(panels, room, first, source, down, across, depth, columns)


@kernel
def _pack(
    start: int, stop: int, panels: Pointer, right: Right, depth: int, tall: int, wide: int
) -> None:
    """An item is a piece of `tall` rows and `wide` columns."""
    source, batches, down, across, columns = right
    for item in range(start, stop):
        rest, column_band = divmod(item, (columns + wide - 1) // wide)
        batch, row_band = divmod(rest, (depth + tall - 1) // tall)
        k, j = row_band * tall, column_band * wide
        target = panels + (batch * in_vectors(columns) + j) * depth
        corner = source + (batches[batch] + k * down + j * across)
        height, width = min(tall, depth - k), min(wide, columns - j)
        pack_panels(target, depth, k, corner, down, across, height, width)


def panel_packing(panels: Operand, right: Right, depth: int) -> Launch:
    tall, wide = _PIECE if right.across == 1 else (depth, TILE_COLUMNS)
    items = right.batches.size * ceil_div(depth, tall) * ceil_div(right.columns, wide)
    cost = min(tall, depth) * min(wide, right.columns)
    return _pack.over(items, cost=cost)(panels, right, depth, tall, wide)


_packed: WeakValueDictionary[tuple[object, ...], Array] = WeakValueDictionary()


class _Panels(np.ndarray):
    """Holds the weights that it was made from, so that no other array can get their address."""

    source: Array


def shared(
    right: Right, depth: int, size: int, dtype: DType, packing: Callable[[Operand, Right], Launch]
) -> Array:
    """`size` elements that `packing` makes from a constant, unless some plan has them already."""
    value = right.operand.value
    assert value is not None
    memory = (value.ctypes.data, value.shape, value.strides, value.dtype)
    key = (*memory, right.batches.tobytes(), depth, right.down, right.across, right.columns, dtype)
    panels = _packed.get(key)
    if panels is None:
        panels = _Panels(size, dtype, aligned(size * dtype.itemsize))
        panels.source = value
        source = right._replace(operand=fixed(np.ascontiguousarray(value)))
        packing(fixed(panels), source).run()
        _packed[key] = panels
    return panels


@opaque
def _distinct(batches: Array) -> tuple[Array, Array]:
    return (batches, 0 * batches) if batches.size == 1 else np.unique(batches, return_inverse=True)


@opaque
def _scaled(table: Array, factor: int) -> Array:
    return table * factor


def as_panels(
    right: Right, depth: int, each: int, dtype: DType, packing: Callable[[Operand, Right], Launch]
) -> Generator[Action, None, Right]:
    """The operand with `each` elements of panels in the place of every distinct matrix. Those of a
    constant are made now, and shared with other plans."""
    distinct, which = _distinct(right.batches)
    if right.operand.value is None:
        panels = temporary((distinct.size * each,), dtype)
        yield packing(panels, right._replace(batches=distinct))
    else:
        given = Right(*map(settled, right._replace(batches=distinct)))
        panels = fixed(shared(given, depth, given.batches.size * settled(each), dtype, packing))
    return Right(panels, _scaled(which, each), *right[2:])


def packed(right: Right, depth: int, dtype: DType) -> Generator[Action, None, Right]:
    depth = depth if right.operand.value is None else settled(depth)
    each = depth * round_up(right.columns, LANES)
    return as_panels(right, depth, each, dtype, partial(panel_packing, depth=depth))
