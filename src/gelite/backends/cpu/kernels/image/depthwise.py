"""Depthwise convolution of channel-last images: each channel by its own taps."""

import math
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.epilogue import Epilogue, Finish, finish_rows
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions
from gelite.backends.cpu.simd import LANES, Pointer, fma, inline, prefetch, span, spans, zeros
from gelite.core.dtypes import Array, DType, float32, is_float
from gelite.core.rules import ceil_div
from gelite.ops.image.convolution import Convolution
from gelite.ops.image.windows import Sweep

MOST_MASKED_TAPS = 63
_MOST_TAPS = 256  # the sums are not cut into blocks
_PIXELS, _CHANNELS = 16, 128  # of a block, whose cells and weights fit the first-level cache
_ALL_TAPS = np.array([-1])


class Windows(NamedTuple):
    """Window `i` has the cells of `image` at `starts[i] + cells[tap]`, each a row of channels."""

    image: Pointer
    starts: Pointer
    cells: Pointer
    pixels: int
    taps: int
    channels: int

    @staticmethod
    def of(image: Operand, starts: Array, cells: Array) -> "Windows":
        return Windows(image, starts, cells, starts.size, cells.size, image.shape[-1])


@inline
def _sum_taps(
    sums: Pointer, x: Pointer, weights: Pointer, windows: Windows, width: int, inside: int
) -> None:
    """A pixel's `width` channels. Four vectors at a time hide the latency of their sums. Padding
    is multiplied too, for the sake of weights that are not finite."""
    channels, zero = windows.channels, zeros(sums)
    fours = width - width % (4 * LANES)
    for first in range(0, fours, 4 * LANES):
        a, b, c, d = span(0), span(LANES), span(2 * LANES), span(3 * LANES)
        s0 = s1 = s2 = s3 = zero
        for tap in range(windows.taps):
            cell, w = x + (windows.cells[tap] + first), weights + (tap * channels + first)
            if inside >> min(tap, MOST_MASKED_TAPS) & 1:
                s0, s1 = fma(cell[a], w[a], s0), fma(cell[b], w[b], s1)
                s2, s3 = fma(cell[c], w[c], s2), fma(cell[d], w[d], s3)
            else:
                s0, s1 = fma(zero, w[a], s0), fma(zero, w[b], s1)
                s2, s3 = fma(zero, w[c], s2), fma(zero, w[d], s3)
        sums[a + first], sums[b + first], sums[c + first], sums[d + first] = s0, s1, s2, s3
    for at in spans(fours, width):
        total = zero
        for tap in range(windows.taps):
            real = inside >> min(tap, MOST_MASKED_TAPS) & 1
            cell = x + windows.cells[tap]
            total = fma(cell[at] if real else zero, weights[at + tap * channels], total)
        sums[at] = total


@kernel
def _depthwise(
    start: int,
    stop: int,
    windows: Windows,
    masks: Pointer,
    period: int,
    weights: Pointer,
    y: Pointer,
    y_rows: Pointer,
    sums: Pointer,
    epilogue: Epilogue,
) -> None:
    """An item is a few output pixels. A pixel's mask has a bit for each tap that is no padding."""
    newest = windows.cells[windows.taps - 1]  # the last tap alone meets cells for the first time
    for first in range(start * _PIXELS, stop * _PIXELS, _PIXELS):
        count = min(_PIXELS, windows.pixels - first)
        for channel in range(0, windows.channels, _CHANNELS):
            width, place = min(_CHANNELS, windows.channels - channel), first % period
            for i in range(count):
                x = windows.image + (windows.starts[first + i] + channel)
                for line in range(0, width, LANES):
                    prefetch(x, newest + _PIXELS * windows.channels + line)
                    prefetch(y, y_rows[first + i] + channel + line)
                _sum_taps(sums + i * _CHANNELS, x, weights + channel, windows, width, masks[place])
                place = place + 1 if place + 1 < period else 0
            finish_rows(
                y, channel, y_rows + first, sums, _CHANNELS, count, width, channel, epilogue
            )


def is_depthwise(sizes: Convolution, dtype: DType) -> bool:
    taps = math.prod(along.taps for along in sizes.sweeps)
    separate = sizes.inputs == sizes.groups == sizes.outputs > 1
    return separate and is_float(dtype) and taps <= _MOST_TAPS


@lru_cache(64)
def tap_masks(sweeps: tuple[Sweep, ...]) -> Array:
    """For each output pixel of an image, a bit for each tap that meets a real cell."""

    def along(sweep: Sweep) -> Array:
        starts = np.arange(sweep.places) * sweep.stride - sweep.before
        cells = np.add.outer(starts, np.arange(sweep.taps) * sweep.dilation)
        return (cells >= 0) & (cells < sweep.size)

    inside = reduce(np.kron, map(along, sweeps))
    return np.asarray(inside @ (1 << np.arange(inside.shape[1])))


def depthwise(
    windows: Windows,
    by_tap: Operand,
    y: Operand,
    y_rows: Array,
    finish: Finish,
    masks: Array = _ALL_TAPS,
) -> Actions:
    """The channels of output pixel `i` start at `y_rows[i]`."""
    yield _depthwise.over(
        ceil_div(windows.pixels, _PIXELS), cost=2 * windows.taps * windows.channels
    )(
        *(windows, masks, masks.size, by_tap, y, y_rows),
        *(Scratch(float32, _PIXELS * _CHANNELS), finish.epilogue(y)),
    )
