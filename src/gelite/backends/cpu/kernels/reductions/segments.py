"""Kernels of the sums over groups of rows, and of the counts in bins."""

from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.reductions.reduce import sum_over
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, computes, host, plans, temporary
from gelite.backends.cpu.simd import LANES, Pointer, cast, span
from gelite.core.dtypes import Array, float64, int64, is_float
from gelite.core.rules import ceil_div
from gelite.ops.reductions.segments import bin_count

_ROWS_AT_ONCE = 8  # summed in float32, before they join the total


@kernel
def _sum_groups(start: int, stop: int, x: Pointer, y: Pointer, ends: Pointer, width: int) -> None:
    """An item is a vector of columns in one group."""
    for item in range(start, stop):
        group, column = divmod(item * LANES, (width + LANES - 1) & -LANES)
        first, end = ends[group - 1] if group else 0, ends[group]
        at, total = span(column, width - column), cast(0.0, np.float64)
        while first + _ROWS_AT_ONCE <= end:
            part = x[at + first * width]
            for row in range(1, _ROWS_AT_ONCE):
                part += x[at + (first + row) * width]
            first, total = first + _ROWS_AT_ONCE, total + cast(part, total)
        for row in range(first, end):
            total += cast(x[at + row * width], total)
        y[at + group * width] = total


@plans("GroupedBiasAddGrad")
def _group_sums(x: Operand, ends: Operand | None, y: Operand, *, group_idx_type: int) -> Actions:
    if ends is None:
        yield from sum_over(x, (1,), y)
        return
    if group_idx_type:
        counts, ends = ends, temporary(ends.shape, int64)
        yield host(lambda given, sums: given.cumsum(out=sums), counts, ends)
    groups, width = y.shape
    yield _sum_groups.over(groups * ceil_div(width, LANES), cost=LANES * x.shape[0] / groups)(
        x, y, ends, width
    )


@kernel
def _count(
    start: int, stop: int, bins: Pointer, weights: Pointer, sums: Pointer, size: int, step: int
) -> None:
    for i in range(size):
        sums[bins[i]] += weights[i * step]


@computes("Bincount")
def _bincount(array: Array, size: Array, weights: Array) -> Any:
    sums = np.zeros(bin_count(array, size), float64 if is_float(weights.dtype) else int64)
    added = weights if weights.size else np.ones(1, weights.dtype)
    _count.over(1)(array, added, sums, array.size, min(weights.size, 1)).run()
    return sums.astype(weights.dtype)
