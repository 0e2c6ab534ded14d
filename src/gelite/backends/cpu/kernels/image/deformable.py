"""The kernel of 2-D deformable convolution: gather the moved taps, then convolve over them."""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.image.convolution import convolve
from gelite.backends.cpu.kernels.matmul.epilogue import Finish
from gelite.backends.cpu.kernels.matmul.staging import in_order, transposed, widened
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import Pointer, fma, inline, spans, zeros
from gelite.core.dtypes import DEVICE_FLOATS, float32
from gelite.ops.image.convolutions.convolution import convolution
from gelite.ops.image.onnx_windows import sweeps


class _Axis(NamedTuple):
    size: int
    outputs: int
    taps: int
    stride: int
    dilation: int
    before: int


class _Moves(NamedTuple):
    """Both are NCHW. The `mask` is read only if `is_masked`."""

    offsets: Pointer
    mask: Pointer
    is_masked: int
    groups: int


@inline
def _neighbours(axis: _Axis, output: int, tap: int, move: float) -> tuple[int, float, float]:
    """The first of two cells, and the weight of each; 0 for one outside the image."""
    position = output * axis.stride + tap * axis.dilation - axis.before + np.float64(move)
    if not -1.0 < position < axis.size:
        return 0, 0.0, 0.0
    first = int(position + 1.0) - 1
    share = position - first
    return first, (1.0 - share) * (first >= 0), share * (first + 1 < axis.size)


@kernel
def _gather(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    moves: _Moves,
    down: _Axis,
    across: _Axis,
    channels: int,
) -> None:
    """An item is an output pixel. `x` is NHWC, and `y` gets its channels for each tap."""
    plane, taps, width = (
        down.outputs * across.outputs,
        down.taps * across.taps,
        channels // moves.groups,
    )
    line = across.size * channels
    for item in range(start, stop):
        image, pixel = divmod(item, plane)
        row, column = divmod(pixel, across.outputs)
        for part in range(moves.groups * taps):
            group, tap = divmod(part, taps)
            index = image * moves.groups * taps + part
            move = moves.offsets + (2 * index * plane + pixel)
            top, high, low = _neighbours(down, row, tap // across.taps, move[0])
            left, near, far = _neighbours(across, column, tap % across.taps, move[plane])
            mask = np.float64(moves.mask[index * plane + pixel]) if moves.is_masked else 1.0
            corner = x + ((image * down.size + top) * line + left * channels + group * width)
            target = y + ((item * taps + tap) * channels + group * width)
            for at in spans(width):
                total = zeros(y)
                if high * near != 0:
                    total = corner[at] * (high * near)
                if high * far != 0:
                    total = fma(corner[at + channels], high * far, total)
                if low * near != 0:
                    total = fma(corner[at + line], low * near, total)
                if low * far != 0:
                    total = fma(corner[at + (line + channels)], low * far, total)
                target[at] = total * mask


@plans("internal.OnnxDeformConv")
def _deform_conv(
    x: Operand,
    filter: Operand,
    offset: Operand,
    bias: Operand | None,
    mask: Operand | None,
    y: Operand,
    *,
    group: int,
    offset_group: int,
    **placement: Any,
) -> Actions:
    if x.rank != 4 or x.dtype not in DEVICE_FLOATS or not x.size:
        raise NoKernel
    (batch, channels, *sizes), taps = x.shape, filter.shape[2:]
    along = sweeps(tuple(sizes), taps, **placement)
    axes = (_Axis(a.size, a.places, a.taps, a.stride, a.dilation, a.before) for a in along)
    pixels = math.prod(y.shape[2:])
    image = yield from transposed(x, (0, 2, 3, 1))
    # As an image in which the windows lie one below another.
    windows = temporary((batch, pixels * taps[0], taps[1], channels), float32)
    moves = _Moves(offset, mask or offset, int(mask is not None), offset_group)
    yield _gather.over(batch * pixels, cost=4 * math.prod(taps) * channels)(
        image, windows, moves, *axes, channels
    )
    weights = yield from widened(filter)
    draft, afterwards = in_order(y, (0, 3, 1, 2))
    stacked = convolution(
        windows.shape,
        weights.shape,
        strides=(1, *taps, 1),
        pads=(0,) * 4,
        dilations=(1,) * 4,
        groups=group,
        data_format="NHWC",
        filter_format="NCHW",
    )
    yield from convolve(windows, weights, draft, stacked, Finish(bias=bias))
    yield from afterwards
