"""Group normalisation. A group is read twice in turn, the second time from the cache."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    cast,
    fma,
    inline,
    load,
    offset_of,
    prefetch,
    spans,
    sum_lanes,
    zeros,
)
from gelite.core.dtypes import DEVICE_FLOATS


class _Tensors(NamedTuple):
    x: Pointer
    gamma: Pointer
    beta: Pointer
    y: Pointer
    mean: Pointer
    spread: Pointer


@inline
def _moments(x: Pointer, count: int) -> tuple[float, float]:
    """Measured from the first value, the variance survives a mean that dwarfs it."""
    pivot = np.float64(x[0]) if abs(x[0]) < math.inf else 0.0
    sums = squares = zeros(np.float64)
    for at in spans(count):
        prefetch(x, offset_of(at) + 32 * LANES)
        distance = cast(load(x, at, pivot), np.float64) - pivot
        sums, squares = sums + distance, fma(distance, distance, squares)
    shift = sum_lanes(sums) / count
    variance = sum_lanes(squares) / count - shift * shift
    return pivot + shift, 0.0 if variance < 0 else variance


@kernel
def _normalize_groups(
    start: int,
    stop: int,
    t: _Tensors,
    groups: int,
    channels: int,
    cells: int,
    eps: float,
    gives_rstd: int,
) -> None:
    """An item is one sample's group of `channels` planes."""
    for item in range(start, stop):
        x = t.x + item * channels * cells
        y = t.y + item * channels * cells
        first = item % groups * channels
        mean, variance = _moments(x, channels * cells)
        rstd, centre = 1 / math.sqrt(variance + eps), np.float32(mean)
        t.mean[item], t.spread[item] = mean, rstd if gives_rstd else variance
        for at in spans(channels if cells == 1 else 0):  # a lane for each channel
            factors = t.gamma[at + first] * rstd
            y[at] = fma(x[at] - centre, factors, fma(factors, centre - mean, t.beta[at + first]))
        for channel in range(channels if cells > 1 else 0):
            factor = t.gamma[first + channel] * rstd
            # The offset makes up for what the mean loses in float32.
            offset = t.beta[first + channel] + (centre - mean) * factor
            for at in spans(channel * cells, (channel + 1) * cells):
                y[at] = fma(x[at] - centre, factor, offset)


def _group_norm(
    gives_rstd: int, *operands: Operand, num_groups: int, eps: float, **_: Any
) -> Actions:
    x = operands[0]
    if x.dtype not in DEVICE_FLOATS:
        raise NoKernel
    channels, cells = x.shape[1] // num_groups, math.prod(x.shape[2:])
    yield _normalize_groups.over(x.shape[0] * num_groups, cost=2 * channels * (cells + LANES))(
        _Tensors(*operands), num_groups, channels, cells, eps, gives_rstd
    )


plans("GroupNorm")(partial(_group_norm, 0))
plans("GroupNormV2")(partial(_group_norm, 1))
