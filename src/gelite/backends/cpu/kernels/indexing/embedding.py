"""Kernels of EmbeddingBag and of the gradient of a look-up."""

from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.indexing.scatter import Buckets, buckets_of
from gelite.backends.cpu.kernels.rows import copy_row
from gelite.backends.cpu.kernels.shapes.copying import constant, fill
from gelite.backends.cpu.runtime.launch import Operand, Scratch, fixed, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    fma,
    inline,
    offset_of,
    prefetch,
    prefetch_far,
    select,
    span,
    spans,
    zeros,
)
from gelite.core.dtypes import compute_dtype

_MODES = ("sum", "mean", "max")
_MEAN, _MAX = 1, 2
_ROWS_AHEAD = 16


@inline
def _fetch(row: Pointer, width: int) -> None:
    for i in range(0, min(width, 8 * LANES), LANES):
        prefetch(row, i)


@kernel
def _sum_buckets(
    start: int,
    stop: int,
    grad: Pointer,
    y: Pointer,
    buckets: Buckets,
    width: int,
    averages: int,
    sums: Pointer,
) -> None:
    """An item is a row of `y`."""
    ends, order, rows, _ = buckets
    for row in range(start, stop):
        first, end, target = ends[row], ends[row + 1], y + row * width
        if first == end:
            for at in spans(width):
                target[at] = 0
            continue
        copy_row(sums, grad + order[first] * width, width)
        for i in range(first + 1, end):
            _fetch(grad + order[min(i + _ROWS_AHEAD, ends[rows] - 1)] * width, width)
            for at in spans(width):
                sums[at] += grad[at + order[i] * width]
        for at in spans(width):
            target[at] = sums[at] / (end - first) if averages else sums[at]


@plans("EmbeddingDenseGrad")
def _gradient(
    grad: Operand,
    indices: Operand,
    y: Operand,
    *,
    num_weights: int,
    padding_idx: int,
    scale_grad_by_freq: bool,
) -> Actions:
    buckets, width = (yield from buckets_of(indices, num_weights, padding_idx)), y.shape[1]
    yield _sum_buckets.over(num_weights, cost=(width + LANES) * (1 + grad.size / y.size))(
        grad, y, buckets, width, int(scale_grad_by_freq), Scratch(compute_dtype(y.dtype), width)
    )


class _Bags(NamedTuple):
    """Bag `b` starts at `offsets[b]`. The last of `listed` offsets is followed by `total`."""

    indices: Pointer
    offsets: Pointer
    listed: int
    total: int
    padding: int


class _Pooled(NamedTuple):
    y: Pointer
    owners: Pointer
    sizes: Pointer
    winners: Pointer


@inline
def _sum_bag(
    y: Pointer,
    table: Pointer,
    factors: Pointer,
    bags: _Bags,
    first: int,
    end: int,
    width: int,
    divisor: int,
) -> None:
    """Four vectors of columns at a time stay in registers."""
    for column in range(0, width, 4 * LANES):
        left = width - column
        a = span(0, left)
        b = span(LANES, left - LANES)
        c = span(2 * LANES, left - 2 * LANES)
        d = span(3 * LANES, left - 3 * LANES)
        s0 = s1 = s2 = s3 = zeros(table)
        for i in range(first, end):
            coming = bags.indices[min(i + _ROWS_AHEAD, bags.total - 1)] * width + column
            for line in range(0, 5 * LANES, LANES):  # one more, as rows need not be aligned
                prefetch_far(table, coming + line)
            if bags.indices[i] != bags.padding:
                row = table + (bags.indices[i] * width + column)
                factor = 1.0 if factors is None else factors[i]
                s0, s1 = fma(row[a], factor, s0), fma(row[b], factor, s1)
                s2, s3 = fma(row[c], factor, s2), fma(row[d], factor, s3)
        target = y + column
        target[a] = s0 / divisor
        target[b] = s1 / divisor
        target[c] = s2 / divisor
        target[d] = s3 / divisor


@inline
def _max_bag(
    y: Pointer, winners: Pointer, table: Pointer, bags: _Bags, first: int, end: int, width: int
) -> None:
    for at in spans(width):
        best, winner, is_first = zeros(table), zeros(winners), True
        for i in range(first, end):
            prefetch(
                table, bags.indices[min(i + _ROWS_AHEAD, bags.total - 1)] * width + offset_of(at)
            )
            if bags.indices[i] != bags.padding:
                seen = table[at + bags.indices[i] * width]
                wins = (~(seen <= best) & (best == best)) | is_first
                best = select(wins, seen, best)
                winner = select(wins, bags.indices[i], winner)
                is_first = False
        y[at], winners[at] = best, winner


@kernel
def _pool_bags(
    start: int,
    stop: int,
    table: Pointer,
    factors: Pointer,
    bags: _Bags,
    out: _Pooled,
    width: int,
    mode: int,
) -> None:
    for bag in range(start, stop):
        first, size = bags.offsets[bag], 0
        end = bags.offsets[bag + 1] if bag + 1 < bags.listed else bags.total
        for i in range(first, end):
            out.owners[i], size = bag, size + (bags.indices[i] != bags.padding)
        out.sizes[bag], y = size, out.y + bag * width
        if mode == _MAX:
            _max_bag(y, out.winners + bag * width, table, bags, first, end, width)
        else:
            _sum_bag(
                y, table, factors, bags, first, end, width, max(size, 1) if mode == _MEAN else 1
            )


@plans("EmbeddingBag")
def _bag(
    table: Operand,
    indices: Operand,
    offsets: Operand | None,
    factors: Operand | None,
    *outputs: Operand,
    mode: str,
    padding_idx: int,
    **_: bool,
) -> Actions:
    out = _Pooled(*outputs)
    count, width = out.y.shape
    offsets = offsets or fixed(np.arange(0, indices.size, indices.shape[1], dtype=indices.dtype))
    for cleared in (out.owners, out.winners):
        yield from fill(constant(0, cleared.dtype), cleared)
    bags = _Bags(indices, offsets, offsets.size, indices.size, padding_idx)
    yield _pool_bags.over(count, cost=(width + LANES) * (1 + indices.size / count))(
        table, factors, bags, out, width, _MODES.index(mode)
    )
