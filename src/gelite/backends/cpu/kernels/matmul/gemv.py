"""GEMV: a few rows times a matrix. Memory sets the pace, so the matrix is read once, where it lies
and as narrow as it is."""

from gelite.backends.cpu.kernels.matmul.epilogue import Epilogue, Finish, finish_rows
from gelite.backends.cpu.kernels.matmul.gemm import BLOCK_DEPTH, Extent, Left, Target, even_block
from gelite.backends.cpu.kernels.matmul.packing import Right
from gelite.backends.cpu.runtime.launch import Launch, Scratch, kernel
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    fma,
    inline,
    offset_of,
    prefetch,
    spans,
    sum_lanes,
    zeros,
)
from gelite.backends.cpu.simd.streaming import load_like
from gelite.core.dtypes import float32
from gelite.core.rules import ceil_div
from gelite.core.settings import get_num_threads

MOST_ROWS = 4  # with more, packing the matrix pays
_MOST_COLUMNS = 2048  # whose two rows of sums stay in the first-level cache
_AHEAD, _SHORTEST_BLOCK = 256, 1 << 18  # elements
_BLOCKS_PER_THREAD = 3
_DOT_DEPTH = 4 * BLOCK_DEPTH  # each lane sums only its share of them


@inline
def _add_rows(
    part: Pointer, v: Pointer, matrix: Pointer, down: int, depth: int, width: int
) -> None:
    fours = depth - depth % 4
    for k in range(0, fours, 4):
        row, v0, v1, v2, v3 = matrix + k * down, v[k], v[k + 1], v[k + 2], v[k + 3]
        for at in spans(width):
            ahead = row + (4 * down + offset_of(at))
            prefetch(ahead, 0), prefetch(ahead, down)
            prefetch(ahead, 2 * down), prefetch(ahead, 3 * down)
            total = fma(row[at + down], v1, row[at] * v0)
            part[at] += fma(row[at + 3 * down], v3, fma(row[at + 2 * down], v2, total))
    for k in range(fours, depth):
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
    """A column from each quarter at a time: four long streams keep more cache lines in flight than
    four neighbouring columns do."""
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


def vector_products(left: Left, right: Right, y: Target, finish: Finish) -> Launch:
    """`contract`, for floats, contiguous rows, and a matrix contiguous along either axis."""
    batches, size = y.batches.size, Extent(y.rows.size, left.inner.size, right.columns)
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
    return _gemv.over(items, cost=cost)(left, right, y, size, block, sums, part, epilogue)
