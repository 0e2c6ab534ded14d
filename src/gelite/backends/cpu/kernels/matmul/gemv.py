"""A vector times a matrix. Each element is used once, so it is read where it lies."""

from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.matmul.epilogue import Finish, finish_rows
from gelite.backends.cpu.kernels.matmul.gemm import BLOCK_DEPTH, Left, Target, even_block
from gelite.backends.cpu.kernels.matmul.packing import Right
from gelite.backends.cpu.runtime.launch import Launch, Scratch, kernel
from gelite.backends.cpu.simd import LANES, Pointer, fma, inline, spans, sum_lanes, zeros
from gelite.core.dtypes import float32
from gelite.core.rules import ceil_div
from gelite.core.settings import get_num_threads

_MOST_COLUMNS = 2048  # whose two rows of sums stay in the first-level cache


@inline
def _add_rows(
    part: Pointer, v: Pointer, matrix: Pointer, down: int, depth: int, width: int
) -> None:
    fours = depth - depth % 4
    for k in range(0, fours, 4):
        row, v0, v1, v2, v3 = matrix + k * down, v[k], v[k + 1], v[k + 2], v[k + 3]
        for at in spans(width):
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
    for j in range(0, width, 2):
        one, other = matrix + j * across, matrix + min(j + 1, width - 1) * across
        first = second = 0.0
        for k in range(0, depth, 4 * BLOCK_DEPTH):
            s0 = s1 = zeros(sums)
            for at in spans(k, min(k + 4 * BLOCK_DEPTH, depth)):
                s0, s1 = fma(one[at], v[at], s0), fma(other[at], v[at], s1)
            first, second = first + sum_lanes(s0), second + sum_lanes(s1)
        sums[j], sums[j + 1] = first, second


@kernel
def _vector_products(
    start: int,
    stop: int,
    vectors: Pointer,
    matrices: Pointer,
    y: Pointer,
    batches: Pointer,
    depth: int,
    columns: int,
    block: int,
    down: int,
    across: int,
    sums: Pointer,
    part: Pointer,
    scale: Pointer,
    bias: Pointer,
    residual: Pointer,
    parts: int,
    activate: Any,
) -> None:
    """An item is a block of columns. `batches` has the three starts of each batch."""
    for item in range(start, stop):
        batch, index = divmod(item, (columns + block - 1) // block)
        own, j = batches + 3 * batch, index * block
        v, matrix, width = (
            vectors + own[0],
            matrices + (own[1] + j * across),
            min(block, columns - j),
        )
        if down == 1:
            _dot_columns(sums, v, matrix, across, depth, width)
        else:
            _weigh_rows(sums, part, v, matrix, down, depth, width)
        finish_rows(y, j, own + 2, sums, 0, 1, width, j, scale, bias, residual, parts, activate)


def vector_products(left: Left, right: Right, y: Target, finish: Finish) -> Launch:
    """`contract`, for floats, one contiguous row, and a matrix contiguous along either axis."""
    batches, depth, columns = len(y.batches), len(left.inner), right.columns
    share = ceil_div(batches * columns, get_num_threads())
    block = even_block(columns, 4 * LANES if right.down == 1 else min(share, _MOST_COLUMNS), LANES)
    starts = np.stack([left.batches, right.batches, y.batches], axis=1)
    return _vector_products.over(batches * ceil_div(columns, block), cost=depth * block)(
        *(left.operand, right.operand, y.operand, starts),
        *(depth, columns, block, right.down, right.across),
        *(Scratch(float32, block), Scratch(float32, block)),
        *finish.arguments(y.operand),
    )
