"""Kernels of the products and distances between vectors."""

import math
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.groups import SUM_BLOCK
from gelite.backends.cpu.kernels.reductions.reduce import sum_over
from gelite.backends.cpu.kernels.strides import offsets, strides_of
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    cast,
    exp,
    fma,
    inline,
    log,
    mask_to_bits,
    max_lanes,
    maximum,
    spans,
    sum_lanes,
    zeros,
)
from gelite.core.dtypes import float64, is_float
from gelite.core.rules import ceil_div
from gelite.ops.reductions.statistics import norm_order


@inline
def _norm_of_difference(a: Pointer, b: Pointer, width: int, p: float) -> Any:
    total = cast(0.0, np.float64)
    for at in spans(width):
        size: Vector = abs(cast(a[at], np.float64) - cast(b[at], np.float64))
        if p == 2:
            total = fma(size, size, total)
        elif p == math.inf:
            total = maximum(total, size)
        elif p == 0:
            total += cast(size != 0.0, total)
        else:
            total += size if p == 1 else size * size * size if p == 3 else exp(log(size) * p)
    if p == math.inf:
        return math.nan if mask_to_bits(total != total) else max_lanes(total)
    whole = sum_lanes(total)
    return math.sqrt(whole) if p == 2 else whole if p == 0 or p == 1 else whole ** (1 / p)


@kernel
def _distances(
    start: int,
    stop: int,
    x1: Pointer,
    x2: Pointer,
    y: Pointer,
    rows: Pointer,
    matrices: Pointer,
    count: int,
    width: int,
    p: float,
) -> None:
    """An item is a row of `y`, for which the tables have a row of `x1` and a matrix of `x2`."""
    for row in range(start, stop):
        for i in range(count):
            other = x2 + (matrices[row] + i * width)
            y[row * count + i] = _norm_of_difference(x1 + rows[row], other, width, p)


@plans("Cdist")
def _cdist(x1: Operand, x2: Operand, y: Operand, *, p: float) -> Actions:
    count, width = x2.shape[-2:]
    rows = offsets(y.shape[:-1], strides_of(x1.shape, y.rank)[:-1])
    matrices = offsets(y.shape[:-1], (*strides_of(x2.shape, y.rank)[:-2], 0))
    yield _distances.over(y.size // count, cost=4 * count * (width + LANES))(
        x1, x2, y, rows, matrices, count, width, float(norm_order(p))
    )


@kernel
def _block_products(
    start: int, stop: int, x: Pointer, y: Pointer, sums: Pointer, size: int
) -> None:
    for block in range(start, stop):
        total = zeros(x)
        for at in spans(block * SUM_BLOCK, min((block + 1) * SUM_BLOCK, size)):
            total = fma(x[at], y[at], total)
        sums[block] = sum_lanes(total)


@plans("Dot")
def _dot(x: Operand, y: Operand, output: Operand) -> Actions:
    if not is_float(x.dtype):
        raise NoKernel
    sums = temporary((ceil_div(x.size, SUM_BLOCK),), float64)
    yield _block_products.over(sums.size, cost=SUM_BLOCK)(x, y, sums, x.size)
    yield from sum_over(sums, (0,), output)
