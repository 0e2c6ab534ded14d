"""GEMM: the one kernel behind matrix products and convolutions.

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
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.epilogue import RESIDUAL, Epilogue, Finish, finish_rows
from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors, pack_panels, packed
from gelite.backends.cpu.kernels.strides import offsets
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions
from gelite.backends.cpu.simd import LANES, Pointer, inline, prefetch, view
from gelite.backends.cpu.simd.tiles import STEPS_PER_FETCH, TILE_COLUMNS, TILE_ROWS, multiply_tile
from gelite.core.dtypes import Array, DType
from gelite.core.rules import ceil_div, round_up
from gelite.core.settings import get_num_threads
from gelite.core.sizes import opaque

# Longer blocks would gather more rounding error than other libraries' sums do.
BLOCK_DEPTH = 192
# Two pieces of the right factor and a block's unfinished sums fit the second-level cache.
_MOST_ROWS, _MOST_COLUMNS = 264, 128
_PACKED_ROWS = 96  # with no packing to spread over its rows, a block may be smaller
_THIN = 4
_CACHED_ELEMENTS = 1 << 16
_FASTEST_PACE = 16 // STEPS_PER_FETCH  # a cache line a fetch
_ITEMS_PER_THREAD = 16
_BLOCKS_KEPT = 256
_PRODUCTS_PER_ELEMENT = 16  # that take as long as an element of a simple pass

# How the kernel finds the right factor. Constants keep their dtype, so as to take no more memory
# than in their file, and a piece at a time is widened.
_AS_GIVEN, _PANELS, _NARROW_PANELS = range(3)


class Left(NamedTuple):
    """Matrices, of the dtype of the sums, with (i, k) at `batches[b] + rows[i] + inner[k]`."""

    operand: Operand
    batches: Array
    rows: Array
    inner: Array


class Target(NamedTuple):
    """Matrices with (i, j) at `batches[b] + rows[i] + j`."""

    operand: Operand
    batches: Array
    rows: Array


class Extent(NamedTuple):
    """The M, K and N of a product, or of a block of it."""

    rows: int
    depth: int
    columns: int


@opaque
def side_by_side(*tables: Array) -> Array:
    """Tables of one length, as the columns of one."""
    return np.array(tables).T.copy()


@inline
def fetch_rows(y: Pointer, row_offsets: Pointer, rows: int) -> None:
    for i in range(rows):
        for j in range(0, TILE_COLUMNS, LANES):
            prefetch(y, row_offsets[i] + j)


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
    step = TILE_COLUMNS if is_packed else columns
    for j in range(0, columns, step):
        width, down, across = min(step, columns - j), right.down, right.across
        source = matrix + (k * down + first * across)
        if is_packed:
            down, across = in_vectors(width), 1
            source = matrix + ((first + j) * depth + k * down)
        pack_panels(staging + j * room, room, 0, source, down, across, count, width)


@kernel
def _gemm(
    start: int,
    stop: int,
    left: Left,
    right: Right,
    y: Target,
    size: Extent,
    block: Extent,
    form: int,
    channels_per_batch: int,
    staging: Pointer,
    sums: Pointer,
    epilogue: Epilogue,
) -> None:
    """An item is a block of rows and columns."""
    rows, depth, columns = size
    is_packed, down, across = form != _AS_GIVEN, right.down, right.across
    room = block.depth + 1  # or the panels would all fall into the same sets of the cache
    for item in range(start, stop):
        rest, column_block = divmod(item, (columns + block.columns - 1) // block.columns)
        batch, row_block = divmod(rest, (rows + block.rows - 1) // block.rows)
        top, first = row_block * block.rows, column_block * block.columns
        bottom, end = min(top + block.rows, rows), min(first + block.columns, columns)
        a, b = left.operand + left.batches[batch], right.operand + right.batches[batch]
        origin = y.batches[batch] + first
        for k in range(0, depth, block.depth):
            count, last = min(block.depth, depth - k), k + block.depth >= depth
            if form != _PANELS:
                _stage(staging, room, right, b, is_packed, depth, (k, first), (count, end - first))
            # Meanwhile the tiles fetch the piece of the right factor that is likely to come next.
            next_k, next_column = (0, end) if last and end < columns else (k + count, first)
            if is_packed:
                coming, apart = b + (next_column * depth + next_k * TILE_COLUMNS), depth
                pace = min(TILE_COLUMNS * TILE_ROWS // (bottom - top) + 1, _FASTEST_PACE)
                stride = pace * count
            else:
                coming, apart = b + (next_k * down + next_column * across), across
                pace, stride = down, down if across == 1 else across
            for row in range(top, bottom, TILE_ROWS):
                height, y_rows = min(TILE_ROWS, bottom - row), y.rows + row
                band = sums + ((row - top) * block.columns if count < depth else 0)
                for j in range(0, end - first, TILE_COLUMNS):
                    width = in_vectors(min(TILE_COLUMNS, end - first - j))
                    panel = staging + j * room
                    if form == _PANELS:
                        panel = view(b, sums) + ((first + j) * depth + k * width)
                    if last:
                        fetch_rows(y.operand + (origin + j), y_rows, height)
                        if epilogue.parts & RESIDUAL:
                            fetch_rows(epilogue.residual + (origin + j), y_rows, height)
                    multiply_tile(
                        band + j, block.columns, k > 0, a, left.rows + row, left.inner + k, panel,
                        (height, count, width), coming + j * apart, pace,
                    )  # fmt: skip
                coming += stride
                if last:
                    channel = batch * channels_per_batch + first
                    finish_rows(
                        y.operand, origin, y_rows, band, block.columns, height, end - first,
                        channel, epilogue,
                    )  # fmt: skip


@opaque
def even_block(size: int, at_most: int, multiple: int = 1) -> int:
    """The size of the fewest blocks of about `at_most` that cover `size` evenly."""
    return round_up(ceil_div(size, ceil_div(size, at_most)), multiple)


def wanted_items() -> int:
    return _ITEMS_PER_THREAD * get_num_threads()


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
    while batches * ceil_div(rows, height) * ceil_div(columns, width) < items:
        if width > TILE_COLUMNS:
            width = even_block(columns, width - TILE_COLUMNS, TILE_COLUMNS)
        elif height > 10 * TILE_ROWS:
            height = even_block(rows, height // 2, TILE_ROWS)
        else:
            break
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


@opaque
def _sums(outer: Array, inner: Array) -> Array:
    return np.add.outer(outer, inner).ravel()


def stacked(left: Left, right: Right, y: Target) -> tuple[Left, Right, Target]:
    """Products that share their right factor, as one tall product."""
    if right.batches.size == 1 or not _are_equal(right.batches):
        return left, right, y
    origin = offsets((), ())
    return (
        Left(left.operand, origin, _sums(left.batches, left.rows), left.inner),
        right._replace(batches=_first(right.batches)),
        Target(y.operand, origin, _sums(y.batches, y.rows)),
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
    yield _gemm.over(items, cost=products / items / _PRODUCTS_PER_ELEMENT + 4 * LANES)(
        *(left, right, y, size, block, form, channels_per_batch),
        Scratch(dtype, 0 if form == _PANELS else (block.depth + 1) * block.columns),
        Scratch(dtype, (block.rows if depth > block.depth else TILE_ROWS) * block.columns),
        finish.epilogue(y.operand),
    )
