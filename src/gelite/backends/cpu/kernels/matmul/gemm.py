"""The one kernel behind matrix products and convolutions.

Note: products by tables of offsets
-----------------------------------
The left factor is never packed. Its element (b, i, k) is read where it lies, at the sum of three
offsets from three tables, and likewise a row of the result starts at the sum of two. A transposed
factor is then just other tables, and so is a convolution: i is an output pixel, k a tap and a
channel, and b a group. The right factor is copied into panels, once if it is a constant.

A sum is formed in blocks of k whose length follows from the shapes alone. How rows and columns are
shared out does not touch it, so any number of threads gives the same bits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.epilogue import RESIDUAL, Finish, finish_rows
from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors, pack_panels, packed
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Steps
from gelite.backends.cpu.simd import LANES, Pointer, inline, prefetch, view
from gelite.backends.cpu.simd.tiles import STEPS_PER_FETCH, TILE_COLUMNS, TILE_ROWS, multiply_tile
from gelite.core.dtypes import Array
from gelite.core.rules import Ints, ceil_div, round_up
from gelite.core.settings import get_num_threads
from gelite.core.tensor_spec import Shape

# Longer blocks would gather more rounding error than other libraries' sums do.
BLOCK_DEPTH = 192
# Two pieces of the right factor and a block's unfinished sums fit the second-level cache.
_MOST_ROWS, _MOST_COLUMNS = 264, 128
_PACKED_ROWS = 96  # with no packing to spread over its rows, a block may be smaller
_THIN = 4
_CACHED_ELEMENTS = 1 << 16
_FASTEST_PACE = 16 // STEPS_PER_FETCH  # a cache line a fetch
_ITEMS_PER_THREAD = 16
_PRODUCTS_PER_ELEMENT = 16  # that take as long as an element of a simple pass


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


def offsets(shape: Shape, strides: Ints) -> Array:
    """Where each element of a strided array lies, in row-major order."""
    table = np.zeros(1, np.int64)
    for size, stride in zip(shape, strides, strict=True):
        table = np.add.outer(table, np.arange(size) * stride).ravel()
    return table


@inline
def _fetch_rows(y: Pointer, row_offsets: Pointer, rows: int) -> None:
    for i in range(rows):
        for j in range(0, TILE_COLUMNS, LANES):
            prefetch(y, row_offsets[i] + j)


@kernel
def _contract(
    start: int,
    stop: int,
    left: Pointer,
    right: Pointer,
    y: Pointer,
    batches: Pointer,
    left_rows: Pointer,
    inner: Pointer,
    y_rows: Pointer,
    rows: int,
    depth: int,
    columns: int,
    block_rows: int,
    block_depth: int,
    block_columns: int,
    is_packed: int,
    down: int,
    across: int,
    channels_per_batch: int,
    staging: Pointer,
    sums: Pointer,
    scale: Pointer,
    bias: Pointer,
    residual: Pointer,
    parts: int,
    activate: Any,
) -> None:
    """An item is a block of rows and columns. `batches` has the three starts of each batch."""
    room = block_depth + 1  # or the panels would all fall into the same sets of the cache
    for item in range(start, stop):
        rest, column_block = divmod(item, (columns + block_columns - 1) // block_columns)
        batch, row_block = divmod(rest, (rows + block_rows - 1) // block_rows)
        top, first_column = row_block * block_rows, column_block * block_columns
        bottom, end = min(top + block_rows, rows), min(first_column + block_columns, columns)
        a, b = left + batches[3 * batch], right + batches[3 * batch + 1]
        origin = batches[3 * batch + 2] + first_column
        for k in range(0, depth, block_depth):
            count, last = min(block_depth, depth - k), k + block_depth >= depth
            if not is_packed:
                piece = b + (k * down + first_column * across)
                pack_panels(staging, room, 0, piece, down, across, count, end - first_column)
            # Meanwhile the tiles fetch the piece of the right factor that is likely to come next.
            next_k, next_column = (0, end) if last and end < columns else (k + count, first_column)
            if is_packed:
                coming, apart = b + (next_column * depth + next_k * TILE_COLUMNS), depth
                pace = min(TILE_COLUMNS * TILE_ROWS // (bottom - top) + 1, _FASTEST_PACE)
                stride = pace * count
            else:
                coming, apart = b + (next_k * down + next_column * across), across
                pace, stride = down, down if across == 1 else across
            for row in range(top, bottom, TILE_ROWS):
                height = min(TILE_ROWS, bottom - row)
                band = sums + ((row - top) * block_columns if count < depth else 0)
                for j in range(0, end - first_column, TILE_COLUMNS):
                    width = in_vectors(min(TILE_COLUMNS, end - first_column - j))
                    panel = staging + j * room
                    if is_packed:
                        panel = view(b, sums) + ((first_column + j) * depth + k * width)
                    if last:
                        _fetch_rows(y + (origin + j), y_rows + row, height)
                        if parts & RESIDUAL:
                            _fetch_rows(residual + (origin + j), y_rows + row, height)
                    multiply_tile(
                        band + j, block_columns, k > 0, a, left_rows + row, inner + k, panel,
                        (height, count, width), coming + j * apart, pace,
                    )  # fmt: skip
                coming += stride
                if last:
                    finish_rows(
                        y, origin, y_rows + row, band, block_columns, height, end - first_column,
                        batch * channels_per_batch + first_column,
                        scale, bias, residual, parts, activate,
                    )  # fmt: skip


def even_block(size: int, at_most: int, multiple: int = 1) -> int:
    """The size of the fewest blocks of about `at_most` that cover `size` evenly."""
    return round_up(ceil_div(size, ceil_div(size, at_most)), multiple)


def wanted_items() -> int:
    return _ITEMS_PER_THREAD * get_num_threads()


def _packs_first(rows: int, depth: int, right: Right) -> bool:
    """Whether to pack the whole right factor, or else each piece just before it is used."""
    repeats = 1 if depth * right.columns > _CACHED_ELEMENTS else 4  # small ones repack cheaply
    return right.operand.value is not None or rows > repeats * _MOST_ROWS


def _blocks(batches: int, rows: int, depth: int, right: Right) -> Ints:
    """The rows, depth and columns of a block."""
    columns, is_packed = right.columns, _packs_first(rows, depth, right)
    height = even_block(rows, _PACKED_ROWS if is_packed else _MOST_ROWS, TILE_ROWS)
    width = even_block(columns, _MOST_COLUMNS, TILE_COLUMNS)
    while batches * ceil_div(rows, height) * ceil_div(columns, width) < wanted_items():
        if width > TILE_COLUMNS:
            width = even_block(columns, width - TILE_COLUMNS, TILE_COLUMNS)
        elif height > 10 * TILE_ROWS:
            height = even_block(rows, height // 2, TILE_ROWS)
        else:
            break
    # Others form thin products from dot products, which err less; so do short blocks.
    thin = min(rows, columns) <= _THIN
    longest = min(max(2 * math.isqrt(depth), 2 * LANES), BLOCK_DEPTH) if thin else BLOCK_DEPTH
    return height, even_block(depth, longest, LANES), width


def contract(
    left: Left, right: Right, y: Target, finish: Finish, channels_per_batch: int = 0
) -> Steps:
    """`y = finish(left @ right)`. Column j of batch b is channel `b * channels_per_batch + j`."""
    if not channels_per_batch and not np.ptp(right.batches):  # one tall product shares its panels
        origin = np.zeros(1, np.int64)
        left = left._replace(batches=origin, rows=np.add.outer(left.batches, left.rows).ravel())
        y = Target(y.operand, origin, np.add.outer(y.batches, y.rows).ravel())
        right = right._replace(batches=right.batches[:1])
    batches, rows, depth, columns = len(y.batches), len(y.rows), len(left.inner), right.columns
    dtype, is_packed = left.operand.dtype, _packs_first(rows, depth, right)
    as_given = (right.operand, right.batches)
    factor, starts = (yield from packed(right, depth, dtype)) if is_packed else as_given
    height, block_depth, width = _blocks(batches, rows, depth, right)
    items = batches * ceil_div(rows, height) * ceil_div(columns, width)
    products = batches * round_up(rows, TILE_ROWS) * depth * round_up(columns, LANES)
    yield _contract.over(items, cost=products / items / _PRODUCTS_PER_ELEMENT + 4 * LANES)(
        *(left.operand, factor, y.operand),
        *(np.stack([left.batches, starts, y.batches], axis=1), left.rows, left.inner, y.rows),
        *(rows, depth, columns, height, block_depth, width),
        *(int(is_packed), right.down, right.across, channels_per_batch),
        Scratch(dtype, 0 if is_packed else (block_depth + 1) * width),
        Scratch(dtype, (height if depth > block_depth else TILE_ROWS) * width),
        *finish.arguments(y.operand),
    )
