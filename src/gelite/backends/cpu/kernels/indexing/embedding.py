"""Kernels of EmbeddingBag and of the gradient of a look-up."""

from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.indexing.scatter import Buckets, buckets_of
from gelite.backends.cpu.kernels.shapes.copying import constant, fill
from gelite.backends.cpu.kernels.shapes.transpose import copy_row
from gelite.backends.cpu.runtime.launch import Operand, Scratch, fixed, kernel
from gelite.backends.cpu.runtime.planning import (
    Steps,
    plans,
)
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    fma,
    inline,
    prefetch,
    select,
    spans,
)
from gelite.core.dtypes import (
    compute_dtype,
)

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
) -> Steps:
    buckets, width = (yield from buckets_of(indices, num_weights, padding_idx)), y.shape[1]
    yield _sum_buckets.over(num_weights, cost=(width + LANES) * (1 + grad.size / y.size))(
        grad, y, buckets, width, int(scale_grad_by_freq), Scratch(compute_dtype(y.dtype), width)
    )


class _Bags(NamedTuple):
    """Bag `b` starts at `offsets[b]`. The last of `listed` offsets is followed by `count`."""

    indices: Pointer
    offsets: Pointer
    listed: int
    count: int
    padding: int


class _Pooled(NamedTuple):
    y: Pointer
    owners: Pointer
    sizes: Pointer
    winners: Pointer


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
    held: Pointer,
) -> None:
    for bag in range(start, stop):
        size, winners = 0, out.winners + bag * width
        for at in spans(width):
            held[at] = 0
        for i in range(
            bags.offsets[bag], bags.offsets[bag + 1] if bag + 1 < bags.listed else bags.count
        ):
            out.owners[i], index = bag, bags.indices[i]
            _fetch(table + bags.indices[min(i + _ROWS_AHEAD, bags.count - 1)] * width, width)
            if index == bags.padding:
                continue
            row, size = table + index * width, size + 1
            for at in spans(width):
                if mode == _MAX:
                    best = held[at]
                    wins = (~(row[at] <= best) & (best == best)) | (size == 1)
                    held[at], winners[at] = (
                        select(wins, row[at], best),
                        select(wins, index, winners[at]),
                    )
                else:
                    held[at] = (
                        held[at] + row[at]
                        if factors is None
                        else fma(row[at], factors[i], held[at])
                    )
        out.sizes[bag] = size
        for at in spans(width):
            out.y[at + bag * width] = held[at] / size if mode == _MEAN and size else held[at]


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
) -> Steps:
    out = _Pooled(*outputs)
    count, width = out.y.shape
    offsets = offsets or fixed(np.arange(0, indices.size, indices.shape[1], indices.dtype))
    for cleared in (out.owners, out.winners):
        yield from fill(constant(0, cleared.dtype), cleared)
    bags = _Bags(indices, offsets, offsets.size, indices.size, padding_idx)
    yield _pool_bags.over(count, cost=(width + LANES) * (1 + indices.size / count))(
        table,
        factors,
        bags,
        out,
        width,
        _MODES.index(mode),
        Scratch(compute_dtype(table.dtype), width),
    )
