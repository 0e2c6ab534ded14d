"""Sending rows to their experts, and bringing the results back."""

from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.staging import widened
from gelite.backends.cpu.kernels.rows import as_bits, copy_row, fill_row
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    fma,
    inline,
    offset_of,
    prefetch_far,
    spans,
    zeros,
)
from gelite.core.dtypes import float32, int32, int64

_DIGITS = 256


@inline
def _running_totals(counts: Pointer, size: int) -> None:
    for index in range(1, size):
        counts[index] += counts[index - 1]


@kernel
def _sort_choices(
    start: int,
    stop: int,
    row_idx: Pointer,
    experts: Pointer,
    places: Pointer,
    sorted_experts: Pointer,
    sources: Pointer,
    size: int,
    order: Pointer,
    spare: Pointer,
    counts: Pointer,
) -> None:
    """A radix sort, which needs one pass for up to 256 experts."""
    low = high = experts[0]
    for i in range(size):
        order[i], low, high = i, min(low, experts[i]), max(high, experts[i])
    shift = 0
    while (high - low) >> shift:
        for at in spans(_DIGITS):
            counts[at] = 0
        for i in range(size):
            counts[(experts[i] - low) >> shift & _DIGITS - 1] += 1
        _running_totals(counts, _DIGITS)
        for i in range(size - 1, -1, -1):
            digit = (experts[order[i]] - low) >> shift & _DIGITS - 1
            counts[digit] -= 1
            spare[counts[digit]] = order[i]
        order, spare, shift = spare, order, shift + 8
    for i in range(size):
        sources[i], sorted_experts[i] = row_idx[order[i]], experts[order[i]]
        places[sources[i]] = i


@kernel
def _copy_rows(
    start: int, stop: int, x: Pointer, y: Pointer, sources: Pointer, rows: int, width: int
) -> None:
    for row in range(start, stop):
        copy_row(y + row * width, x + sources[row] % rows * width, width)


@plans("MoeInitRouting")
def _init_routing(
    x: Operand,
    row_idx: Operand,
    expert_idx: Operand,
    y: Operand,
    places: Operand,
    sorted_experts: Operand,
    *,
    active_num: int,
) -> Actions:
    size, sources = places.size, temporary(places.shape, int32)
    yield _sort_choices.over(1)(
        *(row_idx, expert_idx, places, sorted_experts, sources, size),
        *(Scratch(int32, size), Scratch(int32, size), Scratch(int64, _DIGITS)),
    )
    yield _copy_rows.over(y.shape[0], cost=y.shape[1] + LANES)(
        as_bits(x), as_bits(y), sources, *x.shape
    )


@kernel
def _count_tokens(
    start: int, stop: int, experts: Pointer, totals: Pointer, size: int, count: int
) -> None:
    for at in spans(count):
        totals[at] = 0
    run = 0  # of one expert, whose total would otherwise wait for each of its own stores
    for i in range(size):
        run += 1
        if i + 1 == size or experts[i + 1] != experts[i]:
            if experts[i] < count:
                totals[max(experts[i], 0)] += run
            run = 0
    _running_totals(totals, count)


@plans("MoeComputeExpertTokens")
def _compute_expert_tokens(experts: Operand, totals: Operand, *, num_experts: int) -> Actions:
    yield _count_tokens.over(1)(experts, totals, experts.size, num_experts)


class Choices(NamedTuple):
    """Choice c of row r has `indices[r * down + c * across]`, and the others at `r * k + c`."""

    indices: Pointer
    down: int
    across: int
    scales: Pointer
    experts: Pointer
    k: int


_X1, _X2, _BIAS, _SCALES = 1, 2, 4, 8


@kernel
def _finalize(
    start: int,
    stop: int,
    expanded: Pointer,
    x1: Pointer,
    x2: Pointer,
    bias: Pointer,
    y: Pointer,
    choices: Choices,
    given: int,
    width: int,
    sums: Pointer,
) -> None:
    indices, down, across, scales, experts, k = choices
    for row in range(start, stop):
        fill_row(sums, 0, width)
        for choice in range(k):
            index = indices[row * down + choice * across]
            coming = expanded + indices[min(row + 1, stop - 1) * down + choice * across] * width
            scale = scales[row * k + choice] if given & _SCALES else np.float32(1)
            own_bias = bias + (experts[row * k + choice] * width if given & _BIAS else 0)
            for at in spans(width):
                prefetch_far(coming, offset_of(at))
                term = expanded[at + index * width] if index >= 0 else zeros(y)
                sums[at] = fma(term + own_bias[at] if given & _BIAS else term, scale, sums[at])
        for at in spans(width):
            place = at + row * width
            total = sums[at] + x1[place] if given & _X1 else sums[at]
            y[place] = total + x2[place] if given & _X2 else total


@plans("MoeFinalizeRoutingV2")
def _finalize_routing(
    expanded: Operand,
    indices: Operand,
    x1: Operand | None,
    x2: Operand | None,
    bias: Operand | None,
    scales: Operand | None,
    experts: Operand | None,
    y: Operand,
    *,
    drop_pad_mode: int,
) -> Actions:
    rows, width = y.shape
    k = scales.shape[1] if scales else 1
    weights = (yield from widened(scales)) if scales else y.view(dtype=float32)
    down, across = (k, 1) if drop_pad_mode >= 2 else (1, rows)
    given = sum(1 << index for index, operand in enumerate((x1, x2, bias, scales)) if operand)
    yield _finalize.over(rows, cost=(width + LANES) * (k + 1))(
        *(expanded, x1 or y, x2 or y, bias or y, y),
        Choices(indices, down, across, weights, experts or indices, k),
        *(given, width, Scratch(float32, width)),
    )
