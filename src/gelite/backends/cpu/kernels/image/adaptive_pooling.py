"""The kernel of the maxima over adaptive bins."""

import math
from typing import Any

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    active,
    cast,
    inline,
    lane_numbers,
    mask_to_bits,
    max_lanes,
    min_lanes,
    offset_of,
    select,
    spans,
)
from gelite.core.dtypes import DEVICE_FLOATS


@inline
def _bin(place: int, old: int, new: int) -> tuple[int, int]:
    return place * old // new, ((place + 1) * old + new - 1) // new


@kernel
def _bin_maxima(
    start: int, stop: int, x: Pointer, y: Pointer, indices: Pointer, old: Pointer, new: Pointer
) -> None:
    """An item is a bin. Each lane finds its own winner, and then the lanes compete."""
    for item in range(start, stop):
        row = item // new[2]
        volume, layer = divmod(row // new[1], new[0])
        front, back = _bin(layer, old[0], new[0])
        top, bottom = _bin(row % new[1], old[1], new[1])
        left, right = _bin(item % new[2], old[2], new[2])
        source = x + volume * old[0] * old[1] * old[2]
        best, cells = cast(-np.inf, x), cast((front * old[1] + top) * old[2] + left, np.int32)
        for d in range(front, back):
            for h in range(top, bottom):
                first = (d * old[1] + h) * old[2]
                for at in spans(first + left, first + right):
                    seen = source[at]
                    wins = active(at) & ((seen > best) | (seen != seen))
                    best = select(wins, seen, best)
                    cells = select(wins, lane_numbers() + offset_of(at), cells)
        if mask_to_bits(best != best):
            winner = max_lanes(select(best != best, cells, -1))
        else:
            winner = min_lanes(select(best == max_lanes(best), cells, 2**31 - 1))
        y[item], indices[item] = source[winner], winner


@plans("AdaptiveMaxPool3d")
def _maxima(x: Operand, y: Operand, indices: Operand, **_: Any) -> Actions:
    if x.dtype not in DEVICE_FLOATS or math.prod(x.shape[-3:]) >= 2**31 - LANES:
        raise NoKernel
    yield _bin_maxima.over(y.size, cost=4 * x.size / y.size + 8 * LANES)(
        x, y, indices, np.array(x.shape[-3:]), np.array(y.shape[-3:])
    )
