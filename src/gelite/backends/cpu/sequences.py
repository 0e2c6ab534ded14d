"""Kernels of LinSpace and ShuffleChannel."""

import math

import numpy as np

from gelite.backends.cpu.direct import FEW_ELEMENTS
from gelite.backends.cpu.kernels import Operand, kernel
from gelite.backends.cpu.planning import NoKernel, Steps, plans
from gelite.backends.cpu.shapes import as_bits, copy_row
from gelite.backends.cpu.simd import LANES, Pointer, cast, lane_numbers, offset_of, spans


@kernel
def _space_evenly(
    start: int, stop: int, assist: Pointer, low: Pointer, high: Pointer, y: Pointer, count: int
) -> None:
    first, last = cast(low[0], y), cast(high[0], y)
    step = (last - first) / (count - 1)
    for at in spans(start, stop):
        if assist is None:
            y[at] = cast(cast(lane_numbers(), np.float64) + offset_of(at), y) * step + first
        else:
            y[at] = assist[at] * step + first
    if assist is None and start == 0:
        y[0] = first[0]
    if assist is None and stop == count:
        y[count - 1] = last[0]


@plans("LinSpaceD")
def _lin_space_d(
    assist: Operand | None, start: Operand, stop: Operand, num: Operand, y: Operand
) -> Steps:
    if y.size < FEW_ELEMENTS:
        raise NoKernel
    yield _space_evenly.over(y.size)(assist, start, stop, y, y.size)


@plans("LinSpace")
def _lin_space(*operands: Operand) -> Steps:
    return _lin_space_d(None, *operands)


@kernel
def _deal_channels(
    start: int, stop: int, x: Pointer, y: Pointer, group: int, run: int, width: int
) -> None:
    """An item is `group` channels of `y` in a row: one from each run of `x`."""
    image, channel = divmod(start, run)
    for item in range(start, stop):
        source, target = x + (image * group * run + channel) * width, y + item * group * width
        if width == 1:
            for i in range(group):
                target[i] = source[i * run]
        else:
            for i in range(group):
                copy_row(target + i * width, source + i * run * width, width)
        image, channel = (image, channel + 1) if channel + 1 < run else (image + 1, 0)


@plans("ShuffleChannel")
def _shuffle_channel(x: Operand, y: Operand, *, group: int) -> Steps:
    if y.size < FEW_ELEMENTS:
        raise NoKernel
    run, width = x.shape[1] // group, math.prod(x.shape[2:])
    yield _deal_channels.over(x.shape[0] * run, cost=group * (width + LANES))(
        as_bits(x), as_bits(y), group, run, width
    )
