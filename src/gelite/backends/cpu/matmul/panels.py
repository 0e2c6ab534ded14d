"""The right factor of a product, cut into panels: a tile's width of columns, row after row."""

from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from gelite.backends.cpu.kernels import Operand, kernel
from gelite.backends.cpu.simd import LANES, Pointer, inline, prefetch, span, transpose_square
from gelite.backends.cpu.simd.tiles import TILE_COLUMNS
from gelite.core.dtypes import Array, DType
from gelite.core.memory import ALIGNMENT
from gelite.core.rules import ceil_div, round_up

_ROWS_AHEAD = 16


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
def pack_panel(
    panel: Pointer, source: Pointer, down: int, across: int, depth: int, columns: int
) -> None:
    """Copy and widen `depth` rows of up to a tile's columns, filling whole vectors with zeros."""
    width = in_vectors(columns)
    if across == 1:
        for k in range(depth):
            for j in range(0, width, LANES):
                prefetch(source, (k + _ROWS_AHEAD) * down + j)
                panel[span(k * width + j)] = source[span(k * down + j, columns - j)]
        return
    if columns < width:
        for k in range(depth):
            panel[span((k + 1) * width - LANES)] = 0
    if down == 1:
        for j in range(0, width, LANES):
            for k in range(0, depth, LANES):
                corner = source + (j * across + k)
                for line in range(LANES):
                    prefetch(corner, (line + LANES) * across)
                image = panel + (k * width + j)
                transpose_square(image, width, corner, across, columns - j, depth - k)
    else:
        for k in range(depth):
            for j in range(columns):
                panel[k * width + j] = source[k * down + j * across]


@kernel
def _pack(
    start: int,
    stop: int,
    panels: Pointer,
    source: Pointer,
    batches: Pointer,
    down: int,
    across: int,
    depth: int,
    columns: int,
) -> None:
    """An item is a panel."""
    for item in range(start, stop):
        batch, index = divmod(item, (columns + TILE_COLUMNS - 1) // TILE_COLUMNS)
        column = index * TILE_COLUMNS
        pack_panel(
            panels + (batch * in_vectors(columns) + column) * depth,
            source + (batches[batch] + column * across),
            down,
            across,
            depth,
            min(TILE_COLUMNS, columns - column),
        )


_packed: WeakValueDictionary[tuple[object, ...], Array] = WeakValueDictionary()


class _Panels(np.ndarray):
    """Holds the weights that it was made from, so that no other array can get their id."""

    source: Array


def packed(right: Right, depth: int, dtype: DType) -> tuple[Array, Array]:
    """The panels of a constant, and where each matrix starts among them. Plans share them."""
    value = right.operand.value
    assert value is not None
    distinct, which = np.unique(right.batches, return_inverse=True)
    size = depth * round_up(right.columns, LANES)
    key = (id(value), distinct.tobytes(), depth, right.down, right.across, right.columns)
    panels = _packed.get(key)
    if panels is None:
        raw = np.empty(len(distinct) * size * dtype.itemsize + ALIGNMENT, np.uint8)
        panels = _Panels(len(distinct) * size, dtype, raw, -raw.ctypes.data % ALIGNMENT)
        panels.source = value
        count = len(distinct) * ceil_div(right.columns, TILE_COLUMNS)
        _pack.over(count, cost=depth * TILE_COLUMNS)(
            panels,
            np.ascontiguousarray(value),
            distinct,
            right.down,
            right.across,
            depth,
            right.columns,
        ).run()
        _packed[key] = panels
    return panels, which * size
