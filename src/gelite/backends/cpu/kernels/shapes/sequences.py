"""Kernels of LinSpace and ShuffleChannel."""

import math

import numpy as np

from gelite.backends.cpu.kernels.rows import as_rows_of_bits, copy_row
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import Pointer, cast, lane_numbers, offset_of, spans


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
) -> Actions:
    if is_small(y.size):
        raise NoKernel
    yield _space_evenly.over(y.size)(assist, start, stop, y, y.size)


@plans("LinSpace")
def _lin_space(*operands: Operand) -> Actions:
    return _lin_space_d(None, *operands)


@kernel
def _deal_channels(
    start: int, stop: int, x: Pointer, y: Pointer, group: int, run: int, width: int
) -> None:
    """An item is `group` channels of `y` in a row: one from each run of `x`."""
    while start < stop:
        image, channel = divmod(start, run)
        count = min(run - channel, stop - start)
        for i in range(group):
            source = x + ((image * group + i) * run + channel) * width
            target = y + (start * group + i) * width
            if width == 1:
                for j in range(count):
                    target[j * group] = source[j]
            else:
                for j in range(count):
                    copy_row(target + j * group * width, source + j * width, width)
        start += count


@plans("ShuffleChannel")
def _shuffle_channel(x: Operand, y: Operand, *, group: int) -> Actions:
    if is_small(y.size):
        raise NoKernel
    run, width = x.shape[1] // group, math.prod(x.shape[2:])
    source, target, together = as_rows_of_bits(x, y, width)
    yield _deal_channels.over(x.shape[0] * run, cost=group * (width + 2))(
        source, target, group, run, width // together
    )
