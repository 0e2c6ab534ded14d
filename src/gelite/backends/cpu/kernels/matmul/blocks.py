"""The loop nest of every matrix product, and the records that say what it works on.

Note: sources and endings
-------------------------
The loops take a block of rows and columns, and go through its depth a block at a time.

A source supplies the right operand as panels. `panels(source, staging, batch, corner, piece, size,
block)` gives those of the `piece` of (steps, columns) at `corner`, packing them into `staging` if
need be: where they start, how far apart they are, and the row at which the piece begins. `ahead`
gives what the tiles should prefetch meanwhile: where, how far apart for each column, at what pace,
and how far to move on after each band of rows. `fetch` prefetches what the ending will touch.

An ending has a `Target`, `y`, and `finish(ending, sums, stride, batch, corner, piece)`, which
stores a finished piece of (rows, columns). Where its `direct_stride(rows)` is not 0, a tile
stores straight into `y`.
"""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.epilogue import RESIDUAL, Epilogue, Finish, finish_rows
from gelite.backends.cpu.kernels.matmul.packing import in_vectors
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.simd import (
    LANES,
    STEPS_PER_FETCH,
    TILE_COLUMNS,
    TILE_ROWS,
    Pointer,
    inline,
    multiply_tile,
    prefetch,
    view,
)
from gelite.core.dtypes import Array, int32, int64, uint32
from gelite.core.rules import ceil_div, round_up
from gelite.core.settings import get_num_threads
from gelite.core.sizes import opaque

_ITEMS_PER_THREAD = 16
_FASTEST_PACE = 16 // STEPS_PER_FETCH  # a cache line a fetch
NOT_TINY: Any = np.zeros(1, uint32)
_NO_ENDS: Any = np.zeros(1, int64)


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


@inline
def fetch_rows(y: Pointer, row_offsets: Pointer, rows: int) -> None:
    for i in range(rows):
        for j in range(0, TILE_COLUMNS, LANES):
            prefetch(y, row_offsets[i] + j)


@inline
def fetch_pace(rows: int) -> int:
    """How fast tiles must prefetch, to have fetched a piece when they have met so many rows."""
    return min(TILE_COLUMNS * TILE_ROWS // rows + 1, _FASTEST_PACE)


@inline
def fetch_result(ending: Any, offset: int, row_offsets: Pointer, rows: int) -> None:
    fetch_rows(ending.y.operand + offset, row_offsets, rows)


@inline
def fetch_result_and_residual(ending: Any, offset: int, row_offsets: Pointer, rows: int) -> None:
    fetch_rows(ending.y.operand + offset, row_offsets, rows)
    if ending.epilogue.parts & RESIDUAL:
        fetch_rows(ending.epilogue.residual + offset, row_offsets, rows)


@inline
def _even_stride(rows: Pointer) -> int:
    """Between the rows of a whole tile, or 0 if they have none."""
    stride: int = rows[1] - rows[0]
    for i in range(2, TILE_ROWS):
        stride = stride if rows[i] - rows[i - 1] == stride else 0
    return stride


@inline
def no_stride(rows: Pointer) -> int:
    return 0


class Stored(NamedTuple):
    """The ending of an ordinary product."""

    y: Target
    epilogue: Epilogue
    channels_per_batch: int
    direct_stride: Any
    finish: Any


@inline
def _store(
    ending: Stored,
    sums: Pointer,
    stride: int,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
) -> None:
    y, (top, first) = ending.y, corner
    finish_rows(
        y.operand, y.batches[batch] + first, y.rows + top, sums, stride, piece[0], piece[1],
        batch * ending.channels_per_batch + first, ending.epilogue,
    )  # fmt: skip


def stored(y: Target, finish: Finish, channels_per_batch: int = 0) -> Stored:
    """Only integers gain from direct stores; the test for them slows small float matrices."""
    stride = _even_stride if not any(finish) and y.operand.dtype == int32 else no_stride
    return Stored(y, finish.epilogue(y.operand), channels_per_batch, stride, _store)


class RowGroups(NamedTuple):
    """Rows that are shared out between the batches only when the product runs: batch b takes those
    from `ends[first + b]` to the next entry. With no `batches`, every batch has all the rows."""

    ends: Pointer = _NO_ENDS
    first: int = 0
    batches: int = 0

    def are_thin(self, rows: int, most: int) -> bool:
        """Whether a matrix usually meets no more than `most` rows."""
        return rows <= max(most, self.batches * most // 2)

    def bands(self, batches: int, rows: int, height: int) -> int:
        """At most how many blocks of `height` rows there are."""
        return rows // height + self.batches if self.batches else batches * ceil_div(rows, height)


@inline
def _block_at(index: int, size: int, block: int) -> tuple[int, int]:
    """Which matrix and which of its blocks. Small ones would feel the divisions."""
    return (index, 0) if size <= block else divmod(index, block_count(size, block))


@inline
def band_at(groups: RowGroups, index: int, rows: int, height: int) -> tuple[int, int, int]:
    """The batch, the first row and the end of a block of rows, which may be empty."""
    if groups.batches == 0:
        batch, band = _block_at(index, rows, height)
        return batch, band * height, min(band * height + height, rows)
    # Batch b has the indices from `ends[b] // height + b` on, which is room enough for its bands.
    ends, low, high = groups.ends + groups.first, 0, groups.batches
    while high - low > 1:
        middle = (low + high) // 2
        if (ends[middle] - ends[0]) // height + middle <= index:
            low = middle
        else:
            high = middle
    top = ends[low] + (index - (ends[low] - ends[0]) // height - low) * height
    return low, top, min(top + height, ends[low + 1])


@inline
def block_count(size: int, block: int) -> int:
    return (size + block - 1) // block


@kernel
def multiply_blocks(
    start: int,
    stop: int,
    left: Left,
    tiny: Pointer,
    source: Any,
    ending: Any,
    groups: RowGroups,
    size: Extent,
    block: Extent,
    staging: Pointer,
    sums: Pointer,
) -> None:
    """An item is a block of rows and columns."""
    depth, y = size.depth, ending.y
    for item in range(start, stop):
        index, column_block = _block_at(item, size.columns, block.columns)
        batch, top, bottom = band_at(groups, index, size.rows, block.rows)
        if top >= bottom:
            continue
        first, a = column_block * block.columns, left.operand + left.batches[batch]
        columns, origin = min(block.columns, size.columns - first), y.batches[batch] + first
        for k in range(0, depth, block.depth):
            count, last = min(block.depth, depth - k), k + block.depth >= depth
            corner, piece = (k, first), (count, columns)
            panels, room, row = source.panels(source, staging, batch, corner, piece, size, block)
            coming, apart, pace, stride = source.ahead(
                source, staging, batch, corner, piece, size, block, bottom - top
            )
            for i in range(top, bottom, TILE_ROWS):
                height = min(TILE_ROWS, bottom - i)
                band = sums + ((i - top) * block.columns if count < depth else 0)
                fits = count == depth and height == TILE_ROWS and columns % LANES == 0
                direct = ending.direct_stride(y.rows + i) if fits else 0
                if direct:
                    band = view(y.operand, sums) + (origin + y.rows[i])
                for j in range(0, columns, TILE_COLUMNS):
                    width = in_vectors(min(TILE_COLUMNS, columns - j))
                    if last:
                        source.fetch(ending, origin + j, y.rows + i, height)
                    multiply_tile(
                        band + j, direct or block.columns, k > 0, a, left.rows + i, left.inner + k,
                        panels + (j * room + row * width), (height, count, width),
                        coming + j * apart, pace, tiny[0],
                    )  # fmt: skip
                coming += stride
                if last and not direct:
                    ending.finish(ending, band, block.columns, batch, (i, first), (height, columns))


@opaque
def even_block(size: int, at_most: int, multiple: int = 1) -> int:
    """The size of the fewest blocks of about `at_most` that cover `size` evenly."""
    return round_up(ceil_div(size, ceil_div(size, at_most)), multiple)


def wanted_items() -> int:
    return _ITEMS_PER_THREAD * get_num_threads()


def shared_out(batches: int, size: Extent, height: int, width: int, items: int) -> tuple[int, int]:
    """The height and the width of a block, shrunk until the product has enough blocks."""
    while batches * ceil_div(size.rows, height) * ceil_div(size.columns, width) < items:
        if width > TILE_COLUMNS:
            width = even_block(size.columns, width - TILE_COLUMNS, TILE_COLUMNS)
        elif height > 10 * TILE_ROWS:
            height = even_block(size.rows, height // 2, TILE_ROWS)
        else:
            break
    return height, width
