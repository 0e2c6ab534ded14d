"""GEMV: a few rows times a matrix. Memory sets the pace, so the matrix is read once, where it lies
and as narrow as it is.

Both loops take a line from each quarter of their share at a time. Four long streams keep more cache
lines in flight than four neighbouring lines do, and read a third faster.
"""

import math

from gelite.backends.cpu.kernels.matmul.blocks import Extent, Left, Target, even_block
from gelite.backends.cpu.kernels.matmul.epilogue import Epilogue, Finish, finish_rows
from gelite.backends.cpu.kernels.matmul.gemm import BLOCK_DEPTH
from gelite.backends.cpu.kernels.matmul.packing import Right
from gelite.backends.cpu.kernels.rows import fill_row
from gelite.backends.cpu.runtime.launch import Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    fma,
    inline,
    load_like,
    offset_of,
    prefetch,
    spans,
    sum_lanes,
    zeros,
)
from gelite.core.dtypes import float32
from gelite.core.rules import ceil_div, round_up
from gelite.core.settings import get_num_threads

MOST_ROWS = 4  # with more, packing the matrix pays
_MOST_COLUMNS = 2048  # whose two rows of sums stay in the first-level cache
_AHEAD, _SHORTEST_BLOCK = 256, 1 << 18  # elements
_LONGEST_ROW = 1 << 14  # whose sums stay in the second-level cache
_BLOCKS_PER_THREAD, _EVEN_PIECES = 3, 4
_DOT_DEPTH = 4 * BLOCK_DEPTH  # each lane sums only its share of them


@inline
def _add_rows(
    part: Pointer, v: Pointer, matrix: Pointer, down: int, depth: int, width: int
) -> None:
    quarter, rows_ahead = depth // 4, 1 if down == width else 2
    for k in range(quarter):
        v0, v1, v2, v3 = v[k], v[k + quarter], v[k + 2 * quarter], v[k + 3 * quarter]
        row, apart = matrix + k * down, quarter * down
        for at in spans(width):
            ahead = row + (rows_ahead * down + offset_of(at))
            prefetch(ahead, 0), prefetch(ahead, apart)
            prefetch(ahead, 2 * apart), prefetch(ahead, 3 * apart)
            total = fma(row[at + apart], v1, row[at] * v0)
            part[at] += fma(row[at + 3 * apart], v3, fma(row[at + 2 * apart], v2, total))
    for k in range(4 * quarter, depth):
        for at in spans(width):
            part[at] = fma(matrix[at + k * down], v[k], part[at])


@inline
def _weigh_rows(
    sums: Pointer, part: Pointer, v: Pointer, matrix: Pointer, down: int, depth: int, width: int
) -> None:
    for at in spans(width):
        sums[at], part[at] = 0, 0
    for k in range(0, depth, BLOCK_DEPTH):
        _add_rows(part, v + k, matrix + k * down, down, min(BLOCK_DEPTH, depth - k), width)
        for at in spans(width):
            sums[at], part[at] = sums[at] + part[at], 0


@inline
def _dot_columns(
    sums: Pointer, v: Pointer, matrix: Pointer, across: int, depth: int, width: int
) -> None:
    whole, quarter, last = depth - depth % LANES, (width + 3) // 4, width - 1
    for j0 in range(quarter):
        j1, j2 = min(j0 + quarter, last), min(j0 + 2 * quarter, last)
        j3 = min(j0 + 3 * quarter, last)
        a, b = matrix + j0 * across, matrix + j1 * across
        c, d = matrix + j2 * across, matrix + j3 * across
        t0 = t1 = t2 = t3 = 0.0
        for k in range(0, depth, _DOT_DEPTH):
            s0 = s1 = s2 = s3 = zeros(sums)
            for i in range(k, min(k + _DOT_DEPTH, whole), LANES):
                prefetch(a, i + _AHEAD), prefetch(b, i + _AHEAD)
                prefetch(c, i + _AHEAD), prefetch(d, i + _AHEAD)
                x = load_like(v, i, a)
                s0, s1 = fma(load_like(a, i, a), x, s0), fma(load_like(b, i, a), x, s1)
                s2, s3 = fma(load_like(c, i, a), x, s2), fma(load_like(d, i, a), x, s3)
            for at in spans(whole, min(k + _DOT_DEPTH, depth)):
                s0, s1 = fma(a[at], v[at], s0), fma(b[at], v[at], s1)
                s2, s3 = fma(c[at], v[at], s2), fma(d[at], v[at], s3)
            t0, t1 = t0 + sum_lanes(s0), t1 + sum_lanes(s1)
            t2, t3 = t2 + sum_lanes(s2), t3 + sum_lanes(s3)
        sums[j0], sums[j1], sums[j2], sums[j3] = t0, t1, t2, t3


@inline
def weigh(
    sums: Pointer, part: Pointer, v: Pointer, matrix: Pointer, right: Right, depth: int, width: int
) -> None:
    """`sums = v @ matrix`, for some columns of `right`. `part` has room for as many."""
    if right.down == 1:
        _dot_columns(sums, v, matrix, right.across, depth, width)
    else:
        _weigh_rows(sums, part, v, matrix, right.down, depth, width)


@kernel
def _gemv(
    start: int,
    stop: int,
    left: Left,
    right: Right,
    y: Target,
    size: Extent,
    block: int,
    sums: Pointer,
    part: Pointer,
    epilogue: Epilogue,
) -> None:
    """An item is a block of columns, which rows after the first find in the cache."""
    for item in range(start, stop):
        batch, index = divmod(item, (size.columns + block - 1) // block)
        j = index * block
        matrix = right.operand + (right.batches[batch] + j * right.across)
        width, origin = min(block, size.columns - j), y.batches[batch] + j
        for i in range(size.rows):
            v = left.operand + (left.batches[batch] + left.rows[i])
            weigh(sums, part, v, matrix, right, size.depth, width)
            finish_rows(y.operand, origin, y.rows + i, sums, 0, 1, width, j, epilogue)


@kernel
def _weigh_pieces(
    start: int,
    stop: int,
    left: Left,
    right: Right,
    size: Extent,
    piece: Extent,
    partial: Pointer,
) -> None:
    """An item is a piece of the one matrix. `partial` is [rows, pieces of the depth, columns]."""
    pieces = (size.depth + piece.depth - 1) // piece.depth
    for item in range(start, stop):
        index, block = divmod(item, (size.columns + piece.columns - 1) // piece.columns)
        k, j = index * piece.depth, block * piece.columns
        height, width = min(piece.depth, size.depth - k), min(piece.columns, size.columns - j)
        matrix = right.operand + (right.batches[0] + k * right.down + j)
        for i in range(size.rows):
            part = partial + ((i * pieces + index) * size.columns + j)
            fill_row(part, 0, width)
            v = left.operand + (left.batches[0] + left.rows[i] + k)
            _add_rows(part, v, matrix, right.down, height, width)


@kernel
def _add_pieces(
    start: int,
    stop: int,
    partial: Pointer,
    pieces: int,
    size: Extent,
    y: Target,
    epilogue: Epilogue,
) -> None:
    """An item is a column."""
    for i in range(size.rows):
        sums = partial + (i * pieces * size.columns + start)
        for index in range(1, pieces):
            for at in spans(stop - start):
                sums[at] += sums[at + index * size.columns]
        origin = y.batches[0] + start
        finish_rows(y.operand, origin, y.rows + i, sums, 0, 1, stop - start, start, epilogue)


def _split_by_depth(left: Left, right: Right, y: Target, size: Extent, finish: Finish) -> Actions:
    """Threads that share a matrix's rows read memory in order. The pieces of the depth, and so the
    bits, depend on the shape alone."""
    depth = ceil_div(size.depth, round_up(ceil_div(size.depth, BLOCK_DEPTH), _EVEN_PIECES))
    pieces = ceil_div(size.depth, depth)
    widest = _MOST_COLUMNS // size.rows if size.rows > 1 else _LONGEST_ROW
    share = ceil_div(size.columns, ceil_div(get_num_threads(), pieces))
    piece = Extent(size.rows, depth, even_block(size.columns, min(share, widest), LANES))
    partial = temporary((size.rows, pieces, size.columns), float32)
    items = pieces * ceil_div(size.columns, piece.columns)
    yield _weigh_pieces.over(items, cost=math.prod(piece))(left, right, size, piece, partial)
    yield _add_pieces.over(size.columns, cost=size.rows * pieces, multiple=LANES)(
        partial, pieces, size, y, finish.epilogue(y.operand)
    )


def vector_products(left: Left, right: Right, y: Target, finish: Finish) -> Actions:
    """`contract`, for floats, contiguous rows, and a matrix contiguous along either axis."""
    batches, size = y.batches.size, Extent(y.rows.size, left.inner.size, right.columns)
    is_large = size.depth >= 2 * BLOCK_DEPTH and size.depth * size.columns >= _SHORTEST_BLOCK
    if batches == 1 and right.down > 1 and is_large:
        yield from _split_by_depth(left, right, y, size, finish)
        return
    share = ceil_div(batches * size.columns, get_num_threads())
    if right.down > 1:
        widest = min(share, _MOST_COLUMNS // size.rows)
    elif size.rows == 1:  # each block starts with nothing fetched, so they are few and long
        widest = min(share, max(share // _BLOCKS_PER_THREAD, _SHORTEST_BLOCK // size.depth))
    else:
        widest = 2 * LANES
    block = even_block(size.columns, max(widest, LANES), LANES)
    items, cost = batches * ceil_div(size.columns, block), size.rows * size.depth * block
    sums, part = Scratch(float32, block), Scratch(float32, block)
    epilogue = finish.epilogue(y.operand)
    yield _gemv.over(items, cost=cost)(left, right, y, size, block, sums, part, epilogue)
