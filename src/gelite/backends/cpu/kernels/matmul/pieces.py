"""GEMM for right factors that are not plain matrices of the sums' dtype.

Note: factors
-------------
A factor has `right`, and `pack(factor, panels, room, row, batch, corner, piece)`. That turns the
`piece` of (steps, columns) at `corner` into panels of `room` rows, from their row `row` on. The row
before is a header, which the tiles of some products read. A step is a k, or the word that holds
several. A piece fits the cache, so weights are never widened whole. For products of few rows, a
factor has `weigh(factor, sums, work, v, batch, first, columns)`, which multiplies one row, `v`.
"""

from collections.abc import Generator
from functools import cache
from typing import Any, NamedTuple

from gelite.backends.cpu.kernels.matmul.blocks import (
    NOT_TINY,
    Extent,
    Left,
    RowGroups,
    band_at,
    block_count,
    even_block,
    fetch_pace,
    fetch_result,
    multiply_blocks,
    shared_out,
    wanted_items,
)
from gelite.backends.cpu.kernels.matmul.gemm import BLOCK_DEPTH
from gelite.backends.cpu.kernels.matmul.gemv import MOST_ROWS, weigh
from gelite.backends.cpu.kernels.matmul.packing import Right, as_panels, in_vectors, pack_panels
from gelite.backends.cpu.runtime.launch import Launch, Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Action, Actions
from gelite.backends.cpu.simd import LANES, TILE_COLUMNS, TILE_ROWS, Pointer, inline, view
from gelite.core.dtypes import DType, uint32
from gelite.core.rules import ceil_div, round_up
from gelite.core.settings import get_num_threads
from gelite.core.sizes import opaque, settled

_MOST_STEPS, _MOST_ROWS, _PACKED_ROWS = 256, 528, 96
_PIECE_WORDS = 1 << 15
_SHALLOW = 32  # steps of a piece that is wide, so that each of its rows is a long run of memory
_FEW_ROWS = 64
_LONGEST_RUN = 4096  # columns that one row meets at a time
_PRODUCTS_PER_ELEMENT = 16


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


class _Pieces(NamedTuple):
    """The source of a factor, which has been packed whole or is packed a piece at a time."""

    factor: Any
    is_packed: int
    panels: Any
    ahead: Any
    fetch: Any


@inline
def _packed_place(size: Extent, block: Extent, k: int) -> tuple[int, int]:
    """The rows of a whole panel, and the one at which step `k` lies. Each piece has a header."""
    return size.depth + block_count(size.depth, block.depth), k + k // block.depth + 1


@inline
def _piece_panels(
    source: _Pieces,
    staging: Pointer,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
    size: Extent,
    block: Extent,
) -> tuple[Pointer, int, int]:
    factor = source.factor
    if source.is_packed:
        room, row = _packed_place(size, block, corner[0])
        start = factor.right.batches[batch] + corner[1] * room
        return view(factor.right.operand, staging) + start, room, row
    factor.pack(factor, staging, block.depth + 1, 1, batch, corner, piece)
    return staging, block.depth + 1, 1


@inline
def _piece_ahead(
    source: _Pieces,
    staging: Pointer,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
    size: Extent,
    block: Extent,
    rows: int,
) -> tuple[Pointer, int, int, int]:
    """The piece that is likely to come next, if it is packed already."""
    if not source.is_packed:
        return staging, block.depth + 1, 0, 0
    right, pace = source.factor.right, fetch_pace(rows)
    room, row = _packed_place(size, block, corner[0])
    last = corner[0] + piece[0] >= size.depth
    following = piece[1] * room if last else (row + piece[0]) * TILE_COLUMNS
    start = right.batches[batch] + corner[1] * room + following
    return view(right.operand, staging) + start, room, pace, pace * piece[0]


@kernel
def _pack_pieces(
    start: int, stop: int, panels: Pointer, factor: Any, depth: int, tall: int, wide: int
) -> None:
    """An item is a piece of `tall` steps and `wide` columns."""
    columns, room = factor.right.columns, depth + block_count(depth, tall)
    for item in range(start, stop):
        rest, across = divmod(item, block_count(columns, wide))
        batch, down = divmod(rest, block_count(depth, tall))
        k, j = down * tall, across * wide
        target = panels + (batch * in_vectors(columns) + j) * room
        piece = min(tall, depth - k), min(wide, columns - j)
        factor.pack(factor, target, room, k + down + 1, batch, (k, j), piece)


def _packed(factor: Any, depth: int, dtype: DType) -> Generator[Action, None, Any]:
    """The factor with all its panels in the place of its matrices, made now if it is a constant."""
    right: Right = factor.right
    depth = depth if right.operand.value is None else settled(depth)
    tall, wide = even_block(depth, _MOST_STEPS, LANES), 4 * TILE_COLUMNS
    each = (depth + ceil_div(depth, tall)) * round_up(right.columns, LANES)

    def packing(panels: Operand, source: Right) -> Launch:
        items = source.batches.size * ceil_div(depth, tall) * ceil_div(source.columns, wide)
        launch = _pack_pieces.over(items, cost=min(tall, depth) * min(wide, source.columns))
        return launch(panels, factor._replace(right=source), depth, tall, wide)

    whole = yield from as_panels(right, depth, each, dtype, packing)
    return factor._replace(
        right=whole._replace(operand=whole.operand.view(dtype=right.operand.dtype))
    )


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
    height, width = shared_out(batches, size, height, width, wanted)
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
    source = _Pieces(factor, int(is_packed), _piece_panels, _piece_ahead, fetch_result)
    yield multiply_blocks.over(items, cost=cost)(
        *(left, NOT_TINY if tiny is None else tiny, source, ending, groups),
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
        index, column_block = divmod(item, block_count(total, block))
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
