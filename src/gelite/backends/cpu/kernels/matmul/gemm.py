"""GEMM of plain matrices, for products and convolutions. The loops are in `blocks`.

Note: products by tables of offsets
-----------------------------------
The left factor is never packed. Its element (b, i, k) is read where it lies, at the sum of three
offsets from three tables, and likewise a row of the result starts at the sum of two. A transposed
factor is then just other tables, and so is a convolution, with no im2col: i is an output pixel, k a
tap and a channel, and b a group. The right factor is packed into panels, once if it is a constant.

A sum is formed in blocks of k whose length follows from the shapes alone. How rows and columns are
shared out does not touch it, so any number of threads gives the same bits.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.blocks import (
    NOT_TINY,
    Extent,
    Left,
    RowGroups,
    Target,
    even_block,
    fetch_pace,
    fetch_result_and_residual,
    multiply_blocks,
    shared_out,
    stored,
    wanted_items,
)
from gelite.backends.cpu.kernels.matmul.epilogue import Finish
from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors, pack_panels, packed
from gelite.backends.cpu.kernels.strides import offsets, outer_sums
from gelite.backends.cpu.runtime.launch import Scratch
from gelite.backends.cpu.runtime.planning import Actions
from gelite.backends.cpu.simd import LANES, TILE_COLUMNS, TILE_ROWS, Pointer, inline, view
from gelite.core.dtypes import Array, DType
from gelite.core.rules import ceil_div, round_up
from gelite.core.sizes import opaque

# Longer blocks would gather more rounding error than other libraries' sums do.
BLOCK_DEPTH = 192
# Two pieces of the right factor and a block's unfinished sums fit the second-level cache.
_MOST_ROWS, _MOST_COLUMNS = 264, 128
_PACKED_ROWS = 96  # with no packing to spread over its rows, a block may be smaller
_THIN = 4
_CACHED_ELEMENTS = 1 << 16
_BLOCKS_KEPT = 256
_PRODUCTS_PER_ELEMENT = 16  # that take as long as an element of a simple pass

# How the kernel finds the right factor. Constants keep their dtype, so as to take no more memory
# than in their file, and a piece at a time is widened.
_AS_GIVEN, _PANELS, _NARROW_PANELS = range(3)


@opaque
def side_by_side(*tables: Array) -> Array:
    """Tables of one length, as the columns of one."""
    return np.array(tables).T.copy()


@inline
def _stage(
    staging: Pointer,
    room: int,
    right: Right,
    matrix: Pointer,
    is_packed: bool,
    depth: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
) -> None:
    """Make panels of the sums' dtype from a piece of the right factor, or from narrow panels."""
    (k, first), (count, columns) = corner, piece
    for j in range(0, columns if is_packed else 1, TILE_COLUMNS):
        width, down, across = columns, right.down, right.across
        source = matrix + (k * down + first * across)
        if is_packed:
            width = min(TILE_COLUMNS, columns - j)
            down, across = in_vectors(width), 1
            source = matrix + ((first + j) * depth + k * down)
        pack_panels(staging + j * room, room, 0, source, down, across, count, width)


class _Dense(NamedTuple):
    """The source of a plain matrix, in one of the three forms."""

    right: Right
    form: int
    panels: Any
    ahead: Any
    fetch: Any


@inline
def _dense_panels(
    source: _Dense,
    staging: Pointer,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
    size: Extent,
    block: Extent,
) -> tuple[Pointer, int, int]:
    right, (k, first) = source.right, corner
    matrix = right.operand + right.batches[batch]
    if source.form == _PANELS:
        return view(matrix, staging) + first * size.depth, size.depth, k
    room = block.depth + 1  # or the panels would all fall into the same sets of the cache
    _stage(staging, room, right, matrix, source.form != _AS_GIVEN, size.depth, corner, piece)
    return staging, room, 0


@inline
def _dense_ahead(
    source: _Dense,
    staging: Pointer,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
    size: Extent,
    block: Extent,
    rows: int,
) -> tuple[Pointer, int, int, int]:
    """The piece that is likely to come next."""
    right, k, column = source.right, corner[0] + piece[0], corner[1]
    if k >= size.depth and column + piece[1] < size.columns:
        k, column = 0, column + piece[1]
    matrix, down, across = right.operand + right.batches[batch], right.down, right.across
    if source.form == _AS_GIVEN:
        return matrix + (k * down + column * across), across, down, down if across == 1 else across
    pace = fetch_pace(rows)
    return matrix + (column * size.depth + k * TILE_COLUMNS), size.depth, pace, pace * piece[0]


def _form(rows: int, depth: int, right: Right, dtype: DType) -> int:
    """Whether to pack the whole right factor, or else each piece just before it is used."""
    if right.operand.value is not None:
        large = right.operand.size > _CACHED_ELEMENTS
        return _NARROW_PANELS if large and right.operand.dtype != dtype else _PANELS
    repeats = 1 if depth * right.columns > _CACHED_ELEMENTS else 4  # small ones repack cheaply
    return _PANELS if rows > repeats * _MOST_ROWS else _AS_GIVEN


@opaque
@lru_cache(_BLOCKS_KEPT)
def _block(batches: int, size: Extent, form: int, items: int) -> Extent:
    rows, depth, columns = size
    height = even_block(rows, _PACKED_ROWS if form == _PANELS else _MOST_ROWS, TILE_ROWS)
    width = even_block(columns, _MOST_COLUMNS, TILE_COLUMNS)
    height, width = shared_out(batches, size, height, width, items)
    # Others form thin products from dot products, which err less; so do short blocks.
    thin = min(rows, columns) <= _THIN
    longest = min(max(2 * math.isqrt(depth), 2 * LANES), BLOCK_DEPTH) if thin else BLOCK_DEPTH
    return Extent(height, even_block(depth, longest, LANES), width)


@opaque
def _are_equal(table: Array) -> bool:
    return bool((table == table[0]).all())


@opaque
def _first(table: Array) -> Array:
    return table[:1]


def stacked(left: Left, right: Right, y: Target) -> tuple[Left, Right, Target]:
    """Products that share their right factor, as one tall product."""
    if right.batches.size == 1 or not _are_equal(right.batches):
        return left, right, y
    origin = offsets((), ())
    return (
        Left(left.operand, origin, outer_sums(left.batches, left.rows), left.inner),
        right._replace(batches=_first(right.batches)),
        Target(y.operand, origin, outer_sums(y.batches, y.rows)),
    )


def contract(
    left: Left, right: Right, y: Target, finish: Finish, channels_per_batch: int = 0
) -> Actions:
    """`y = finish(left @ right)`. Column j of batch b is channel `b * channels_per_batch + j`."""
    if not channels_per_batch:
        left, right, y = stacked(left, right, y)
    batches, dtype = y.batches.size, left.operand.dtype
    rows, depth, columns = size = Extent(y.rows.size, left.inner.size, right.columns)
    form = _form(rows, depth, right, dtype)
    if form != _AS_GIVEN:
        right = yield from packed(right, depth, dtype if form == _PANELS else right.operand.dtype)
    block = _block(batches, size, form, wanted_items())
    items = batches * ceil_div(rows, block.rows) * ceil_div(columns, block.columns)
    products = batches * round_up(rows, TILE_ROWS) * depth * round_up(columns, LANES)
    source = _Dense(right, form, _dense_panels, _dense_ahead, fetch_result_and_residual)
    ending = stored(y, finish, channels_per_batch)
    yield multiply_blocks.over(items, cost=products / items / _PRODUCTS_PER_ELEMENT + 4 * LANES)(
        *(left, NOT_TINY, source, ending, RowGroups(), size, block),
        Scratch(dtype, 0 if form == _PANELS else (block.depth + 1) * block.columns),
        Scratch(dtype, (block.rows if depth > block.depth else TILE_ROWS) * block.columns),
    )
