"""GEMM for right factors that are not plain matrices of the sums' dtype.

Note: factors and endings
-------------------------
The loops are those of `gemm`, and two records say what they work on.

A factor has `right`, and `pack(factor, panels, room, row, batch, corner, piece)`. That turns the
`piece` of (steps, columns) at `corner` into panels of `room` rows, from their row `row` on. The row
before is a header, which the tiles of some products read. A step is a k, or the word that holds
several. A piece fits the cache, so weights are never widened whole. For products of few rows, a
factor has `weigh(factor, sums, work, v, batch, first, columns)`, which multiplies one row, `v`.

An ending has a `Target`, `y`, and `finish(ending, sums, stride, batch, corner, piece)`, which
stores a finished piece of (rows, columns). If it `only_copies`, tiles may store straight into `y`.
"""

from collections.abc import Generator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.epilogue import Epilogue, Finish, finish_rows
from gelite.backends.cpu.kernels.matmul.gemm import (
    BLOCK_DEPTH,
    Extent,
    Left,
    Target,
    even_block,
    fetch_rows,
    wanted_items,
)
from gelite.backends.cpu.kernels.matmul.gemv import MOST_ROWS, weigh
from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors, pack_panels, shared
from gelite.backends.cpu.runtime.launch import Launch, Operand, Scratch, fixed, kernel
from gelite.backends.cpu.runtime.planning import Action, Actions, temporary
from gelite.backends.cpu.simd import LANES, Pointer, inline, view
from gelite.backends.cpu.simd.tiles import STEPS_PER_FETCH, TILE_COLUMNS, TILE_ROWS, multiply_tile
from gelite.core.dtypes import DType, float32, int32, int64, uint32
from gelite.core.rules import ceil_div, round_up
from gelite.core.settings import get_num_threads
from gelite.core.sizes import opaque

_MOST_STEPS, _MOST_ROWS, _PACKED_ROWS = 256, 528, 96
_PIECE_WORDS = 1 << 15
_SHALLOW = 32  # steps of a piece that is wide, so that each of its rows is a long run of memory
_FEW_ROWS = 64
_LONGEST_RUN = 4096  # columns that one row meets at a time
_FASTEST_PACE = 16 // STEPS_PER_FETCH
_PRODUCTS_PER_ELEMENT = 16

NOT_TINY: Any = np.zeros(1, uint32)
_NO_ENDS: Any = np.zeros(1, int64)


@cache
def compiled_in(value: Any) -> Any:
    """A function that returns `value`. Unlike a number in a record, LLVM sees it as a constant."""
    return inline(lambda: value)


class Plain(NamedTuple):
    """The factor of a matrix that only needs widening."""

    right: Right
    depth: int
    pack: Any
    weigh: Any


@inline
def _pack_plain(
    factor: Plain,
    panels: Pointer,
    room: int,
    row: int,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
) -> None:
    operand, batches, down, across, _ = factor.right
    source = operand + (batches[batch] + corner[0] * down + corner[1] * across)
    pack_panels(panels, room, row, source, down, across, piece[0], piece[1])


@inline
def _weigh_plain(
    factor: Plain, sums: Pointer, work: Pointer, v: Pointer, batch: int, first: int, columns: int
) -> None:
    right = factor.right
    matrix = right.operand + (right.batches[batch] + first * right.across)
    weigh(sums, work, v, matrix, right, factor.depth, columns)


def plain(right: Right, depth: int) -> Plain:
    return Plain(right, depth, _pack_plain, _weigh_plain)


class Stored(NamedTuple):
    """The ending of an ordinary product."""

    y: Target
    epilogue: Epilogue
    channels_per_batch: int
    only_copies: int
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
    only_copies = not any(finish) and y.operand.dtype in (float32, int32)
    return Stored(y, finish.epilogue(y.operand), channels_per_batch, int(only_copies), _store)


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
def band_at(groups: RowGroups, index: int, rows: int, height: int) -> tuple[int, int, int]:
    """The batch, the first row and the end of a block of rows, which may be empty."""
    if groups.batches == 0:
        batch, band = divmod(index, (rows + height - 1) // height)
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
def _blocks(size: int, block: int) -> int:
    return (size + block - 1) // block


@inline
def _even_stride(rows: Pointer) -> int:
    """Between the rows of a whole tile, or 0 if they have none."""
    stride: int = rows[1] - rows[0]
    for i in range(2, TILE_ROWS):
        stride = stride if rows[i] - rows[i - 1] == stride else 0
    return stride


@kernel
def _multiply_pieces(
    start: int,
    stop: int,
    left: Left,
    tiny: Pointer,
    factor: Any,
    is_packed: int,
    ending: Any,
    groups: RowGroups,
    size: Extent,
    block: Extent,
    staging: Pointer,
    sums: Pointer,
) -> None:
    """An item is a block of rows and columns."""
    depth, y = size.depth, ending.y
    room = depth + _blocks(depth, block.depth) if is_packed else block.depth + 1
    for item in range(start, stop):
        index, column_block = divmod(item, _blocks(size.columns, block.columns))
        batch, top, bottom = band_at(groups, index, size.rows, block.rows)
        first, a = column_block * block.columns, left.operand + left.batches[batch]
        columns, origin = min(block.columns, size.columns - first), y.batches[batch] + first
        for k in range(0, depth if top < bottom else 0, block.depth):
            count, last = min(block.depth, depth - k), k + block.depth >= depth
            panels, row, coming, pace = staging, 1, staging, 0
            if is_packed:  # meanwhile the tiles fetch the piece that is likely to come next
                panels = view(factor.right.operand, staging)
                panels, row = panels + (factor.right.batches[batch] + first * room), k + 1
                row += k // block.depth
                coming = panels + (columns * room if last else (row + count) * TILE_COLUMNS)
                pace = min(TILE_COLUMNS * TILE_ROWS // (bottom - top) + 1, _FASTEST_PACE)
            else:
                factor.pack(factor, staging, room, row, batch, (k, first), (count, columns))
            for i in range(top, bottom, TILE_ROWS):
                height = min(TILE_ROWS, bottom - i)
                band = sums + ((i - top) * block.columns if count < depth else 0)
                fits = count == depth and height == TILE_ROWS and columns % LANES == 0
                direct = _even_stride(y.rows + i) if fits and ending.only_copies else 0
                if direct:
                    band = view(y.operand, sums) + (origin + y.rows[i])
                for j in range(0, columns, TILE_COLUMNS):
                    width = in_vectors(min(TILE_COLUMNS, columns - j))
                    if last:
                        fetch_rows(y.operand + (origin + j), y.rows + i, height)
                    multiply_tile(
                        band + j, direct or block.columns, k > 0, a, left.rows + i, left.inner + k,
                        panels + (j * room + row * width), (height, count, width),
                        coming + j * room, pace, tiny[0],
                    )  # fmt: skip
                coming += pace * count
                if last and not direct:
                    ending.finish(ending, band, block.columns, batch, (i, first), (height, columns))


@kernel
def _pack_pieces(
    start: int, stop: int, panels: Pointer, factor: Any, depth: int, tall: int, wide: int
) -> None:
    """An item is a piece of `tall` steps and `wide` columns."""
    columns, room = factor.right.columns, depth + _blocks(depth, tall)
    for item in range(start, stop):
        rest, across = divmod(item, _blocks(columns, wide))
        batch, down = divmod(rest, _blocks(depth, tall))
        k, j = down * tall, across * wide
        target = panels + (batch * in_vectors(columns) + j) * room
        piece = min(tall, depth - k), min(wide, columns - j)
        factor.pack(factor, target, room, k + down + 1, batch, (k, j), piece)


def _packed(factor: Any, depth: int, dtype: DType) -> Generator[Action, None, Any]:
    """The factor with all its panels in the place of its matrices, made now if it is a constant."""
    right: Right = factor.right
    tall, wide = even_block(depth, _MOST_STEPS, LANES), 4 * TILE_COLUMNS
    distinct, which = right.batches, np.zeros(1, int64)
    if distinct.size > 1:
        distinct, which = np.unique(distinct, return_inverse=True)
    each = (depth + ceil_div(depth, tall)) * round_up(right.columns, LANES)
    given = right._replace(batches=distinct)

    def packing(panels: Operand, source: Right) -> Launch:
        items = distinct.size * ceil_div(depth, tall) * ceil_div(right.columns, wide)
        launch = _pack_pieces.over(items, cost=min(tall, depth) * min(wide, right.columns))
        return launch(panels, factor._replace(right=source), depth, tall, wide)

    if right.operand.value is not None:
        panels = fixed(shared(given, depth, distinct.size * each, dtype, packing))
    else:
        panels = temporary((distinct.size * each,), dtype)
        yield packing(panels, given)
    whole = right._replace(operand=panels.view(dtype=right.operand.dtype), batches=which * each)
    return factor._replace(right=whole)


@opaque
def _block(
    batches: int, size: Extent, steps: int, is_packed: bool, by_rows: bool, items: int
) -> Extent:
    """The depth follows from the shapes alone, so any number of threads gives the same bits."""
    rows, depth, columns = size
    height = even_block(rows, _PACKED_ROWS if is_packed else _MOST_ROWS, TILE_ROWS)
    shallow = by_rows and not is_packed and rows <= _FEW_ROWS
    steps = even_block(depth, _SHALLOW if shallow else steps, LANES)
    width = even_block(columns, max(_PIECE_WORDS // steps, TILE_COLUMNS), TILE_COLUMNS)
    wanted = items // 16 if shallow else items // 2
    while batches * ceil_div(rows, height) * ceil_div(columns, width) < wanted:
        if width > TILE_COLUMNS:
            width = even_block(columns, width - TILE_COLUMNS, TILE_COLUMNS)
        elif height > 10 * TILE_ROWS:
            height = even_block(rows, height // 2, TILE_ROWS)
        else:
            break
    return Extent(height, steps, width)


def multiply_pieces(
    left: Left,
    factor: Any,
    ending: Any,
    sum_dtype: DType,
    groups: RowGroups,
    tiny: Operand | None = None,
    *,
    is_compressed: bool = False,
) -> Actions:
    """`tiny` comes with a left factor of words, whose panels are words too. They take no more room
    than the matrix, and so may be made whole, unless that `is_compressed`. Its `pack` then gets
    twice the room of its words, to expand the terms in."""
    batches, right = ending.y.batches.size, factor.right
    rows, depth, columns = size = Extent(ending.y.rows.size, left.inner.size, right.columns)
    dtype, steps = (sum_dtype, BLOCK_DEPTH) if tiny is None else (uint32, _MOST_STEPS)
    is_reused = right.operand.value is not None or (not groups.batches and rows > _MOST_ROWS)
    is_packed = tiny is not None and is_reused and not is_compressed
    if is_packed:
        factor = yield from _packed(factor, depth, dtype)
    usual = size._replace(rows=ceil_div(2 * rows, groups.batches + 1)) if groups.batches else size
    block = _block(batches, usual, steps, is_packed, right.across == 1, wanted_items())
    items = groups.bands(batches, rows, block.rows) * ceil_div(columns, block.columns)
    cost = block.rows * depth * block.columns // _PRODUCTS_PER_ELEMENT + 4 * LANES
    staging = 0 if is_packed else (block.depth + 1) * block.columns * (1 + is_compressed)
    yield _multiply_pieces.over(items, cost=cost)(
        *(left, NOT_TINY if tiny is None else tiny, factor, int(is_packed), ending, groups),
        *(size, block, Scratch(dtype, staging)),
        Scratch(sum_dtype, (block.rows if depth > block.depth else TILE_ROWS) * block.columns),
    )


@kernel
def _multiply_rows(
    start: int,
    stop: int,
    left: Left,
    factor: Any,
    ending: Any,
    groups: RowGroups,
    rows: int,
    block: int,
    sums: Pointer,
    work: Pointer,
) -> None:
    """An item is a few rows and a block of columns."""
    total = factor.right.columns
    for item in range(start, stop):
        index, column_block = divmod(item, _blocks(total, block))
        batch, top, bottom = band_at(groups, index, rows, MOST_ROWS)
        first = column_block * block
        columns = min(block, total - first)
        for i in range(top, bottom):
            v = left.operand + (left.batches[batch] + left.rows[i])
            factor.weigh(factor, sums, work, v, batch, first, columns)
            ending.finish(ending, sums, 0, batch, (i, first), (1, columns))


def multiply_rows(
    left: Left,
    factor: Any,
    ending: Any,
    sum_dtype: DType,
    groups: RowGroups,
    work: tuple[int, int] = (0, 1),
    multiple: int = LANES,
) -> Launch:
    """GEMV, for contiguous rows. `weigh` gets `work[0]` elements to work in, and `work[1]` more for
    each column. Unless they are contiguous, it gets a `multiple` of columns at a time."""
    batches, rows, right = ending.y.batches.size, ending.y.rows.size, factor.right
    share = ceil_div(right.columns * (1 if groups.batches else batches), get_num_threads())
    widest = 2 * LANES if right.down == 1 else min(max(share, multiple), _LONGEST_RUN)
    block = even_block(right.columns, widest, LANES if right.down == 1 else multiple)
    items = groups.bands(batches, rows, MOST_ROWS) * ceil_div(right.columns, block)
    return _multiply_rows.over(items, cost=left.inner.size * block)(
        *(left, factor, ending, groups, rows, block),
        *(Scratch(sum_dtype, block), Scratch(sum_dtype, work[0] + work[1] * block)),
    )
