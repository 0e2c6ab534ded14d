"""Depthwise convolution of channel-last images: each channel by its own taps."""

import math
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.epilogue import Epilogue, Finish, finish_rows
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions
from gelite.backends.cpu.simd import (
    Pointer,
    Span,
    fma,
    inline,
    offset_of,
    prefetch,
    spans,
    zeros,
)
from gelite.core.dtypes import Array, DType, float32, is_float
from gelite.core.rules import ceil_div
from gelite.core.sizes import opaque
from gelite.ops.image.convolutions.convolution import Convolution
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


class _Padding(NamedTuple):
    """A pixel's mask has a bit for each tap that is no padding; the other taps read `zeros`. The
    masks repeat after `period` pixels, and the table goes on for a block more."""

    masks: Pointer
    period: int
    zeros: Pointer


@inline
def _sum_taps(
    sums: Pointer, x: Any, masks: Any, weights: Pointer, windows: Windows, blank: Pointer, at: Span
) -> None:
    """A vector of channels of four pixels, which share their loads of the weights. Padding is
    multiplied too, for the sake of weights that are not finite."""
    (x0, x1, x2, x3), (m0, m1, m2, m3) = x, masks
    s0 = s1 = s2 = s3 = zeros(sums)
    if m0 & m1 & m2 & m3 == -1:
        for tap in range(windows.taps):
            cell, w = at + windows.cells[tap], weights[at + tap * windows.channels]
            s0, s1 = fma(x0[cell], w, s0), fma(x1[cell], w, s1)
            s2, s3 = fma(x2[cell], w, s2), fma(x3[cell], w, s3)
    else:
        for tap in range(windows.taps):
            cell, w = windows.cells[tap], weights[at + tap * windows.channels]
            s0 = fma((x0 + cell if m0 >> tap & 1 else blank)[at], w, s0)
            s1 = fma((x1 + cell if m1 >> tap & 1 else blank)[at], w, s1)
            s2 = fma((x2 + cell if m2 >> tap & 1 else blank)[at], w, s2)
            s3 = fma((x3 + cell if m3 >> tap & 1 else blank)[at], w, s3)
    sums[at], sums[at + _CHANNELS] = s0, s1
    sums[at + 2 * _CHANNELS], sums[at + 3 * _CHANNELS] = s2, s3


@kernel
def _depthwise(
    start: int,
    stop: int,
    windows: Windows,
    padding: _Padding,
    weights: Pointer,
    y: Pointer,
    y_rows: Pointer,
    sums: Pointer,
    epilogue: Epilogue,
) -> None:
    """An item is a block of output pixels."""
    # The last tap alone meets cells for the first time.
    coming = windows.cells[windows.taps - 1] + _PIXELS * windows.channels
    for first in range(start * _PIXELS, stop * _PIXELS, _PIXELS):
        last = min(_PIXELS, windows.pixels - first) - 1
        starts, masks = windows.starts + first, padding.masks + first % padding.period
        for channel in range(0, windows.channels, _CHANNELS):
            width, image = min(_CHANNELS, windows.channels - channel), windows.image + channel
            for a in range(0, last + 1, 4):
                b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
                x = image + starts[a], image + starts[b], image + starts[c], image + starts[d]
                inside = masks[a], masks[b], masks[c], masks[d]
                for at in spans(width):
                    for pixel in x:
                        prefetch(pixel, coming + offset_of(at))
                    _sum_taps(sums, x, inside, weights + channel, windows, padding.zeros, at)
                rows, count = y_rows + (first + a), d - a + 1
                finish_rows(y, channel, rows, sums, _CHANNELS, count, width, channel, epilogue)


def is_depthwise(sizes: Convolution, dtype: DType) -> bool:
    taps = math.prod(along.taps for along in sizes.sweeps)
    separate = sizes.inputs == sizes.groups == sizes.outputs > 1
    return separate and is_float(dtype) and taps <= _MOST_TAPS


@opaque
@lru_cache(64)
def tap_masks(sweeps: tuple[Sweep, ...]) -> Array:
    """For each output pixel of an image, a bit for each tap, which is clear if it meets padding."""
    taps = np.indices([sweep.taps for sweep in sweeps]).reshape(len(sweeps), -1)

    def along(sweep: Sweep, own: Array) -> Any:
        cells = np.add.outer(np.arange(sweep.places) * sweep.stride, own * sweep.dilation)
        outside = (cells < sweep.before) | (cells >= sweep.before + sweep.size)
        return ~(outside @ (1 << np.arange(len(own))))

    return np.ravel(reduce(np.bitwise_and.outer, map(along, sweeps, taps)))


@opaque
def _with_one_more_block(masks: Array) -> Array:
    return np.concatenate([masks, masks.take(np.arange(_PIXELS), mode="wrap")])


def depthwise(
    windows: Windows,
    by_tap: Operand,
    y: Operand,
    y_rows: Array,
    finish: Finish,
    masks: Array = _ALL_TAPS,
) -> Actions:
    """The channels of output pixel `i` start at `y_rows[i]`."""
    blank = np.zeros(_CHANNELS, windows.image.dtype)
    padding = _Padding(_with_one_more_block(masks), masks.size, blank)
    cost = 2 * windows.taps * windows.channels
    yield _depthwise.over(ceil_div(windows.pixels, _PIXELS), cost=cost)(
        windows, padding, by_tap, y, y_rows, Scratch(float32, 4 * _CHANNELS), finish.epilogue(y)
    )
